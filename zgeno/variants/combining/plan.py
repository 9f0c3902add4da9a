"""The plan of a merge: the row of the new store that each record goes to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from zgeno.errors import InputError
from zgeno.kernels import Array, gather_runs, kernel, offsets_from
from zgeno.store import parallel
from zgeno.variants.combining.alleles import PLINK_UNSEEN, Record, unite
from zgeno.variants.combining.contigs import check_contig_names
from zgeno.variants.combining.inputs import Input
from zgeno.variants.combining.keys import NAMELESS, Keys, place_of, read_keys, read_records
from zgeno.variants.combining.pairing import Contradiction, Entry, pair_up
from zgeno.variants.combining.rows import Rows
from zgeno.variants.sites import Sites

TASK_RECORDS = 1 << 16

_REMEDIES = {
    Contradiction.REFERENCE: "Their REF alleles contradict each other, so the inputs may use different reference "
    "genomes, or one may have REF and ALT swapped. Check each with `bcftools norm -c`, or leave out such sites.",
    Contradiction.STRAND: "They seem to be on opposite strands, and merge flips none, since it could not tell at A/T "
    "and C/G markers. Put the inputs on one strand, as with `plink --flip`, or leave out such markers.",
    Contradiction.ALLELES: "They share no allele, so the inputs may use different reference genomes or allele codes. "
    "Make those the same, or leave out such markers.",
}


@dataclass(frozen=True)
class Plan:
    variants: int
    rows: list[Rows]  # for each input
    joined: int = 0  # sites whose records have different alleles
    swapped: int = 0  # those of them at which a provisional REF changes
    most_alleles: int = 0  # at any of them


@dataclass
class _Source:
    """An input, and any later ones with just the same sites, which are planned once."""

    name: str
    sites: Sites
    provisional: bool
    copies: int = 0


class _Conflict(NamedTuple):
    cause: str
    records: tuple[tuple[int, int, Record], ...]  # each with its source and its place there


@dataclass
class _Outcome:
    """Of pairing the records at some positions."""

    slots: Array  # for each record, the number of its site among those at its position
    counts: Counter[str] = field(default_factory=Counter)
    most_alleles: int = 0
    conflict: _Conflict | None = None  # the first


def plan_merge(inputs: Sequence[Input]) -> Plan:
    """Inputs that all have the same sites keep their order. Otherwise sites are sorted by contig and position."""
    sources, keys, source_of = _read_sources(inputs)
    if all(keys[0].equals(other) for other in keys[1:]):
        return Plan(len(keys[0].digests), [Rows(range(len(keys[0].digests)))] * len(inputs))
    bounds = offsets_from(np.array([len(own.digests) for own in keys]))
    order, starts, slots, differs = _by_position(keys, bounds)

    tasks = _tasks(starts, np.flatnonzero(differs))
    places = [gather_runs(order, starts[own], starts[own + 1]) for own in tasks]
    outcomes = parallel.run(partial(_pair_positions, sources, bounds), places, "Matching" if tasks else None)
    counts = sum((outcome.counts for outcome in outcomes), Counter[str]())
    for (records, _), outcome in zip(places, outcomes, strict=True):
        if outcome.conflict:
            raise _refusal(sources, outcome.conflict, counts[outcome.conflict.cause])
        slots[records] = outcome.slots

    variants = _number_sites(order, starts, slots)
    rows = [Rows.of(slots[start:stop]) for start, stop in pairwise(bounds)]
    most = max((outcome.most_alleles for outcome in outcomes), default=0)
    return Plan(variants, [rows[source] for source in source_of], counts["joined"], counts["swapped"], most)


def _read_sources(inputs: Sequence[Input]) -> tuple[list[_Source], list[Keys], list[int]]:
    """The distinct sources, their keys, and the source of each input."""
    sources: list[_Source] = []
    keys: list[Keys] = []
    contigs: dict[str, int] = {}
    source_of, used = [], []
    for own in inputs:
        found, names = read_keys(own, contigs)
        provisional = own.header.has_provisional_ref
        same = (at for at, source in enumerate(sources) if source.provisional == provisional and keys[at].equals(found))
        source_of.append(next(same, len(sources)))
        if source_of[-1] == len(sources):
            sources.append(_Source(own.name, own.reader.sites, provisional))
            keys.append(found)
        sources[source_of[-1]].copies += 1
        used.append(names)

    def positions_on(number: int, contig: str) -> Array:
        own = keys[source_of[number]]
        return own.positions[(own.contigs == contigs[contig]) & (own.positions > 0)]

    check_contig_names(inputs, used, positions_on)
    return sources, keys, source_of


def _by_position(keys: list[Keys], bounds: Array) -> tuple[Array, Array, Array, Array]:
    """Sort all records, numbered end to end, and pair those at the positions where all sources that have any agree.

    Return the order, where each position starts in it, each record's slot, and the positions left to do. This empties
    `keys`, to free them.
    """
    contigs, positions, digests = (np.concatenate(column) for column in zip(*keys, strict=True))
    keys.clear()
    # Markers of no known position come first on their contig, in order of appearance, each at a position of its own.
    unplaced = np.flatnonzero(positions <= 0)
    labels = np.where(positions[unplaced] == NAMELESS, unplaced, positions[unplaced])
    positions[unplaced] = pd.factorize(labels)[0] - len(unplaced)
    order = np.lexsort((positions, contigs))
    slots = np.empty(len(order), np.int64)
    opens, differs = np.zeros((2, len(order) + 1), bool)
    _pair_equals(order, contigs, positions, digests, bounds, slots, opens, differs)
    del contigs, positions, digests
    return order, np.flatnonzero(opens), slots, differs[opens]


def _tasks(starts: Array, positions: Array) -> list[Array]:
    """Runs of positions that lie close together, so that few chunks are read twice."""
    return np.split(positions, np.flatnonzero(np.diff(starts[positions] // TASK_RECORDS)) + 1) if len(positions) else []


def _pair_positions(sources: list[_Source], bounds: Array, task: tuple[Array, Array]) -> _Outcome:
    numbers, first = task
    owners = np.searchsorted(bounds, numbers, "right") - 1
    places = numbers - bounds[owners]
    entries: list = [None] * len(numbers)
    for number, source in enumerate(sources):
        own = np.flatnonzero(owners == number)
        own = own[np.argsort(places[own])]
        for at, record in zip(own.tolist(), read_records(source.sites, source.provisional, places[own]), strict=True):
            entries[at] = Entry(number, source.copies, record)
    outcome, solve = _Outcome(np.zeros(len(numbers), np.int32)), cache(_solve)
    for start, stop in pairwise(first.tolist()):
        try:
            outcome.slots[start:stop], joined, swapped, most = solve(tuple(entries[start:stop]))
        except Contradiction as error:
            cause, *pair = error.args
            outcome.counts[cause] += 1
            records = tuple(
                (int(owners[start + at]), int(places[start + at]), entries[start + at].record) for at in pair
            )
            outcome.conflict = outcome.conflict or _Conflict(cause, records)
        else:
            outcome.counts["joined"] += joined
            outcome.counts["swapped"] += swapped
            outcome.most_alleles = max(outcome.most_alleles, most)
    return outcome


def _solve(entries: tuple[Entry, ...]) -> tuple[list[int], int, int, int]:
    """Each entry's slot, the sites that are joined and swapped, and the most alleles at one."""
    slots, unions = [0] * len(entries), []
    for slot, site in enumerate(pair_up(entries)):
        for at in site:
            slots[at] = slot
        records = [entries[at].record for at in site]
        if len({record.alleles for record in records}) > 1:
            unions.append(unite(records))
    most = max((len(union.alleles) for union in unions), default=0)
    return slots, len(unions), sum(union.swaps for union in unions), most


def _refusal(sources: list[_Source], conflict: _Conflict, count: int) -> InputError:
    one, other = (
        f"{sources[source].name} has {'/'.join(_short(allele) for allele in record.alleles[:6])}"
        for source, _, record in conflict.records
    )
    source, variant, _ = conflict.records[-1]
    more = f" There are {count:,} such positions." if count > 1 else ""
    return InputError(
        f"At {place_of(sources[source].sites, variant)}, {one} and {other}. {_REMEDIES[conflict.cause]}{more}"
    )


def _short(allele: str) -> str:
    return allele[:30] + "..." * (len(allele) > 30) or PLINK_UNSEEN[0]


@kernel
def _pair_equals(
    order: Array,
    contigs: Array,
    positions: Array,
    digests: Array,
    bounds: Array,
    slots: Array,
    opens: Array,
    differs: Array,
) -> None:
    """Mark where each position opens, and whether its sources' records differ. A slot is a rank within a source."""
    start = 0
    while start < order.size:
        first, stop, width = order[start], start, 0
        while (
            stop < order.size and positions[order[stop]] == positions[first] and contigs[order[stop]] == contigs[first]
        ):
            end, rank = bounds[np.searchsorted(bounds, order[stop], "right")], 0
            for record in order[stop:]:
                if (
                    not first <= record < end
                    or positions[record] != positions[first]
                    or contigs[record] != contigs[first]
                ):
                    break
                slots[record] = rank
                differs[start] |= digests[record] != digests[order[start + rank]]
                rank += 1
            width, stop = width or rank, stop + rank
            differs[start] |= rank != width
        opens[start], start = True, stop
    opens[order.size] = True


@kernel
def _number_sites(order: Array, starts: Array, slots: Array) -> int:
    """Turn slots into rows, and return the number of rows."""
    rows = 0
    for position in range(starts.size - 1):
        base = rows
        for record in order[starts[position] : starts[position + 1]]:
            slots[record] += base
            rows = max(rows, slots[record] + 1)
    return rows
