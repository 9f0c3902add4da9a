"""The alleles of some merged sites, and how each input's own alleles map onto them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from zgeno.codecs.cells import Cells, join_variants
from zgeno.kernels import Array, offsets_from
from zgeno.variants.combining.alleles import Record, allele_lists, unite
from zgeno.variants.combining.keys import cells_of_lists, digests_of


class Mapping(NamedTuple):
    indices: tuple[int, ...]  # the new index of each old allele, or -1 for one that no sample showed
    alleles: int

    @property
    def only_adds(self) -> bool:
        return self.indices == tuple(range(len(self.indices)))


Changes: TypeAlias = dict[Mapping, Array]  # an input's records whose alleles change, by how they do


class Stack:
    """The records of all inputs for some rows, end to end. Every row has at least one."""

    def __init__(self, rows: Sequence[Array], variants: int) -> None:
        self.variants = variants
        self.rows = np.concatenate(rows)
        self.bounds = offsets_from(np.array([len(own) for own in rows]))
        self.leaders = self.first_of(np.ones(len(self.rows), bool))

    def first_of(self, eligible: Array) -> Array:
        """For each row, its first eligible record, or -1."""
        found = np.full(self.variants, len(self.rows))
        np.minimum.at(found, self.rows[eligible], np.flatnonzero(eligible))
        return np.where(found < len(self.rows), found, -1)

    def at(self, rows: Array, eligible: Array | bool = True) -> Array:
        """The records of some rows, by row and then by input."""
        wanted = np.zeros(self.variants, bool)
        wanted[rows] = True
        records = np.flatnonzero(wanted[self.rows] & eligible)
        return records[np.argsort(self.rows[records], kind="stable")]


def with_rows(cells: Cells, rows: Array, new: Cells) -> Cells:
    """With other lists at some variants."""
    order = np.arange(cells.variants)
    order[rows] = cells.variants + np.arange(len(rows))
    return join_variants([cells, new]).take_variants(order)


def align(
    stack: Stack, parts: Sequence[Cells], provisional: Sequence[bool], carried: Array | None = None
) -> tuple[Cells, list[Changes]]:
    """Each row's alleles, and each input's changes. A REF that is `carried` is an allele, even if its name is 0."""
    alleles = join_variants(parts)
    digests, united = digests_of(alleles), alleles.take_variants(stack.leaders)
    records = stack.at(stack.rows[digests != digests[stack.leaders][stack.rows]])
    if not len(records):
        return united, [{} for _ in parts]
    owners = np.searchsorted(stack.bounds, records, "right") - 1
    loose = np.array(provisional)[owners]
    lists = allele_lists(
        alleles.take_variants(records), (loose if carried is None else loose & ~carried[records]).tolist()
    )
    entries = list(map(Record, lists, loose.tolist()))
    sources, places = owners.tolist(), (records - stack.bounds[owners]).tolist()
    rows, starts = np.unique(stack.rows[records], return_index=True)
    changes: list[dict[Mapping, list[int]]] = [defaultdict(list) for _ in parts]
    solve, new = cache(_mappings), []
    for start, stop in pairwise([*starts.tolist(), len(records)]):
        own, mappings = solve(tuple(entries[start:stop]))
        new.append(own)
        for at, mapping in mappings:
            changes[sources[start + at]][mapping].append(places[start + at])
    found = [{mapping: np.array(places) for mapping, places in own.items()} for own in changes]
    return with_rows(united, rows, cells_of_lists(new)), found


def _mappings(records: tuple[Record, ...]) -> tuple[tuple[str, ...], list[tuple[int, Mapping]]]:
    """A site's alleles, and the mapping of each record that they change."""
    alleles, maps = unite(records)
    same = tuple(range(len(alleles)))
    return alleles, [(at, Mapping(own, len(alleles))) for at, own in enumerate(maps) if own != same]
