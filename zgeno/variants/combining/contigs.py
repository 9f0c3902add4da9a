"""Refusing inputs that call one chromosome by different names, whose sites would otherwise never meet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import TypeAlias

import numpy as np

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.variants import columns
from zgeno.variants.combining.inputs import Input

_PLINK_CODES = {"23": "x", "24": "y", "25": "x", "26": "mt", "xy": "x", "par1": "x", "par2": "x"}

_Name: TypeAlias = tuple[str, list[int]]  # with the inputs that use it


def check_contig_names(
    inputs: Sequence[Input], used: Sequence[Collection[str]], positions_on: Callable[[int, str], Array]
) -> None:
    """For a merge. `used` holds the contigs on which each input has records."""
    for (one, these), (other, those) in _rivals(used, lambda name: _PLINK_CODES.get(_plain(name), _plain(name))):
        # An input that has both shows them to be two: cattle have a chromosome 23 as well as an X.
        declaring = (own.header.contigs.keys() >= {one, other} for own in inputs)
        if not (set(these) & set(those) or (_plain(one) != _plain(other) and any(declaring))):
            raise _two_names(inputs[these[0]], one, inputs[those[0]], other)
        # But what PLINK sets apart from X must be so in every input that has those sites.
        for (apart, holders), (whole, others) in permutations([(one, these), (other, those)]):
            for first, second in product(holders, set(others) - set(holders)):
                if (
                    _is_part_of_x(apart, inputs[first])
                    and np.isin(positions_on(first, apart), positions_on(second, whole)).any()
                ):
                    raise _two_names(inputs[first], apart, inputs[second], whole)


def check_spellings(inputs: Sequence[Input]) -> None:
    """For a concatenation, where PLINK's parts of X may well come in inputs of their own."""
    if not any(_rivals([own.reader.sites.contig_names for own in inputs], _plain)):
        return
    found = (columns.contigs(own.reader.ds) for own in inputs)
    used = [[names[code] for code in np.unique(codes)] for codes, names in found]
    for (one, these), (other, those) in _rivals(used, _plain):
        if not set(these) & set(those):
            raise _two_names(inputs[these[0]], one, inputs[those[0]], other)


def _rivals(used: Sequence[Collection[str]], meaning: Callable[[str], str]) -> Iterator[tuple[_Name, _Name]]:
    """The pairs of names that have one meaning."""
    users: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, names in enumerate(used):
        for name in names:
            users[meaning(name)][name].append(number)
    for spellings in users.values():
        yield from combinations(spellings.items(), 2)


def _is_part_of_x(name: str, own: Input) -> bool:
    if _plain(name) == "25":  # which is an autosome in a species that has a 27
        return own.header.plink_codes and "27" not in map(_plain, own.header.contigs)
    return _plain(name) in ("xy", "par1", "par2")


def _two_names(first: Input, one: str, second: Input, other: str) -> InputError:
    return InputError(
        f"{first.name} has records on contig {one!r} and {second.name} on {other!r}. "
        "These are two names for one chromosome, whose sites would be kept apart. If both use the same "
        "reference genome, rename the contigs of one: assign its contig_id in Python, or use "
        "`bcftools annotate --rename-chrs`, or `plink2 --output-chr` or `--merge-par`, and import it again."
    )


def _plain(name: str) -> str:
    name = name.casefold().removeprefix("chr").lstrip("0")
    return "mt" if name == "m" else name
