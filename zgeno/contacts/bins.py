"""How a genome is cut into bins, and which bins a region covers."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from zgeno.contacts import schema
from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array, offsets_from
from zgeno.store.words import basepairs

Region: TypeAlias = str | tuple[str, int | None, int | None] | slice | range | None


class Bins:
    """Bins of one `size`, or else those in `edges`: each one's chromosome's number, start and end, in order."""

    def __init__(self, names: Sequence[str], lengths: Array, size: int | None, edges: Sequence[Array] = ()) -> None:
        self.names, self.lengths, self.size, self.edges = list(names), np.asarray(lengths, np.int64), size, edges
        self.numbers = {name: number for number, name in enumerate(self.names)}
        if len(self.numbers) < len(self.names):
            repeated = (name for name, count in Counter(self.names).items() if count > 1)
            raise InputError(f"Chromosomes are listed more than once: {examples(repeated)}.")
        if not self.names or self.lengths.min() < 0 or sum(self.lengths.tolist()) > schema.MAX_GENOME:
            raise InputError("There must be chromosomes, with lengths that are neither negative nor absurdly great.")
        counts = -(-self.lengths // size) if size else np.bincount(edges[0], minlength=len(self.names))
        self.offsets = offsets_from(counts)  # of each chromosome's bins
        if len(self) > schema.MAX_ROWS:
            raise InputError(f"{len(self):,} bins are past the limit of {schema.MAX_ROWS:,}. Choose larger bins.")

    @classmethod
    def from_edges(cls, names: list[str], lengths: Array, edges: Sequence[Array], size: int | None, owner: str) -> Bins:
        """Check a table of bins. They get the `size` that they seem to have only if every one bears it out."""
        numbers, starts, ends = edges = [np.asarray(own, np.int64) for own in edges]
        if not len(numbers) or numbers.min() < 0 or numbers.max() >= len(names):
            raise InputError(f"{owner} has no bins, or some on unknown chromosomes.")
        steps = np.diff(numbers, prepend=-1)
        wrong = (steps < 0) | (starts < np.where(steps, 0, np.roll(ends, 1))) | (ends <= starts)
        if (wrong := wrong | (ends > np.asarray(lengths)[numbers])).any():
            at = int(wrong.argmax())
            raise InputError(
                f"{owner}: the bin {names[numbers[at]]}:{starts[at]}-{ends[at]} is empty, out of order, "
                "overlaps the one before it or ends past its chromosome."
            )
        if size and (-(-np.asarray(lengths) // size)).sum() == len(numbers):
            even = cls(names, lengths, size)
            if all(map(np.array_equal, even.table(), edges)):
                return even
        return cls(names, lengths, None, edges)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def same_genome(self, other: Bins) -> bool:
        return self.names == other.names and np.array_equal(self.lengths, other.lengths)

    def same_as(self, other: Bins) -> bool:
        return self.same_genome(other) and self.size == other.size and all(map(np.array_equal, self.edges, other.edges))

    def chromosomes_of(self, bins: Array) -> Array:
        return np.searchsorted(self.offsets, bins, "right") - 1

    def table(self, bins: Array | None = None) -> list[Array]:
        """The chromosomes' numbers, the starts and the ends of some bins, or of all."""
        bins = np.arange(len(self)) if bins is None else bins
        if not self.size:
            return [own[bins] for own in self.edges]
        numbers = self.chromosomes_of(bins)
        starts = (bins - self.offsets[numbers]) * self.size
        return [numbers, starts, np.minimum(starts + self.size, self.lengths[numbers])]

    def containing(self, numbers: Array, positions: Array) -> Array:
        """The bins of 0-based positions that lie within their chromosomes, or -1 where there is none."""
        if self.size:
            return self.offsets[numbers] + positions // self.size
        before, (own, starts, ends) = offsets_from(self.lengths), self.edges
        found = np.searchsorted(before[own] + starts, before[numbers] + positions, "right") - 1
        return np.where((found >= 0) & (own[found] == numbers) & (positions < ends[found]), found, -1)

    def coarsened(self, factor: int) -> tuple[Bins, Array]:
        """Bins that each join so many of these, and the one that each of these falls in."""
        numbers, starts, ends = self.table()
        opens = (np.arange(len(self)) - self.offsets[numbers]) % factor == 0
        edges = [] if self.size else [numbers[opens], starts[opens], ends[np.roll(opens, -1)]]
        return Bins(self.names, self.lengths, self.size and self.size * factor, edges), np.cumsum(opens) - 1

    def extent(self, region: Any) -> tuple[int, int]:
        """The first bin that a region overlaps, and the one after its last."""
        name, start, end = self._parsed(region)
        if name not in self.numbers:
            raise unknown_name("chromosome", name, self.names)
        number = self.numbers[name]
        length, first, stop = self.lengths.item(number), self.offsets.item(number), self.offsets.item(number + 1)
        start, end = start or 0, length if end is None else end
        if not 0 <= start <= end <= length:
            raise InputError(
                f"The region {name}:{start:,}-{end:,} runs backwards, or lies outside the {length:,} bp of {name}."
            )
        if self.size:
            return first + start // self.size, first - (-end // self.size)
        _, starts, ends = (own[first:stop] for own in self.edges)
        return first + int(np.searchsorted(ends, start, "right")), first + int(np.searchsorted(starts, end))

    def _parsed(self, region: Any) -> tuple[str, int | None, int | None]:
        if not isinstance(region, str):
            try:
                name, start, end = region
                return str(name), start and operator.index(start), end and operator.index(end)
            except (TypeError, ValueError):
                raise InputError(
                    f"{region!r} is no region. Write 'chr1:0-2,000,000', ('chr1', 0, 2000000) or a slice of bins."
                ) from None
        name, _, span = region.rpartition(":")
        start, dash, end = span.partition("-")
        if region in self.numbers or not name or not (dash or name in self.numbers):
            return region if region in self.numbers else region.strip(), None, None
        if not dash:
            raise InputError(
                f"The region {region!r} has no end. Write {name}:START-END, or {name}:START- for the rest."
            )
        return (
            name if name in self.numbers else name.strip(),
            basepairs(start, f"The start of {region!r}"),
            basepairs(end, f"The end of {region!r}") if end.strip() else None,
        )
