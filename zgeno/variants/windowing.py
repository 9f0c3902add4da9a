"""Sliding windows of markers, as views of decoded chunks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from zgeno.arrays import sorted_distinct
from zgeno.codecs.block import PADDING
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.arrays import by_chunk
from zgeno.variants import columns
from zgeno.variants.dense import count_copies
from zgeno.variants.dosage_block import DosageBlock
from zgeno.variants.evidence import Evidence, MarkerPart
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.selection import checked_indices, sample_indices
from zgeno.variants.views import narrow


def windows(
    ds: xr.Dataset,
    size: int | None = None,
    *,
    base_pairs: int | None = None,
    step: int | None = None,
    samples: Any = None,
    variants: Any = None,
    use: str | None = None,
) -> Iterator[Window]:
    """Slide a window along each contig. Each chunk is decoded once, and held only until the last window on it.

    Parameters
    ----------
    ds
        Any dataset in zgeno's schema.
    size, base_pairs
        A window's width, in markers or in base pairs; give one. By count, a contig's last window may be short.
        By base pairs, windows start at 1, ``1 + step`` and so on, and empty ones are skipped.
    step
        From one window to the next, in the same unit. By default, the width.
    samples
        Names, indices or a mask; the columns come in that order.
    variants
        Indices of the markers, in the order wanted, or a mask. A window ends where the contig changes.
    use
        ``"calls"`` or ``"dosages"``; by default calls if the dataset has them.

    Returns
    -------
    Windows, each with its ``contig``, ``start`` and ``end`` (1-based, inclusive), its ``variants`` (indices in `ds`)
    and their ``positions``, its ``samples``, and ``genotypes()``, ``dosages()`` and ``dataset``.
    ``window[markers, samples]`` is a view of some of them, in any order.

    Examples
    --------
    >>> first = next(zgeno.windows(zgeno.open_dataset("cohort.zarr"), 50, step=25, samples=["S0007", "S0003"]))
    >>> first.contig, first.dosages().shape, first[[3, 0], ["S0003"]].genotypes().shape
    ('1', (50, 2), (2, 1, 2))
    """
    if (size is None) == (base_pairs is None):
        raise InputError("Give a window's width as `size`, in markers, or as `base_pairs`, and not both.")
    width: Any = base_pairs if size is None else size
    step = width if step is None else step
    if not all(isinstance(own, int | np.integer) and own > 0 for own in (width, step)):
        raise InputError(f"A window's width and step are {width} and {step}, but must be whole numbers from 1.")
    count = columns.genotypes(ds).sizes[VARIANTS]
    ds = ds if samples is None else narrow(ds, {SAMPLES: sample_indices(ds, samples)})
    order = np.arange(count) if variants is None else checked_indices(variants, count, VARIANTS)
    contigs, positions = columns.contigs(ds), columns.positions(ds)
    breaks = np.flatnonzero(np.diff(contigs.codes[order], prepend=-1, append=-1)).tolist()
    runs = [(contigs.names[contigs.codes[order[start]]], start, stop) for start, stop in pairwise(breaks)]
    if base_pairs is not None:
        _require_sorted(runs, positions[order])
    source = _Source.of(Evidence.of(ds, use), order, positions)
    return _slide(source, order, runs, int(width), int(step), base_pairs is not None)


@dataclass(frozen=True, eq=False)
class Window:
    """Some markers in some samples. It keeps the chunks that it lies on, which are decoded when first read."""

    contig: str
    start: int
    end: int
    variants: Array
    _source: _Source = field(repr=False)
    _chunks: dict[int, _Chunk] = field(repr=False)
    _columns: Any = field(repr=False)

    def __len__(self) -> int:
        return len(self.variants)

    def __getitem__(self, key: Any) -> Window:
        """Markers by their places in the window, and samples by those or by name."""
        markers, samples = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(samples, slice) and np.asarray(samples).dtype.kind in "OUST":
            samples = sample_indices(self.dataset, samples)
        own = np.arange(len(self._source.names))[self._columns]
        variants = self.variants[checked_indices(markers, len(self), VARIANTS)]
        return replace(self, variants=variants, _columns=own[checked_indices(samples, len(own), SAMPLES)])

    @property
    def positions(self) -> Array:
        return np.asarray(self._source.positions[self.variants])

    @property
    def samples(self) -> Array:
        return np.asarray(self._source.names[self._columns])

    @property
    def dataset(self) -> xr.Dataset:
        """The lazy dataset of these markers and samples, for their other variables."""
        distinct, order = np.unique(self.variants, return_inverse=True)
        return narrow(self._source.ds, {VARIANTS: distinct}).isel({VARIANTS: order, SAMPLES: self._columns})

    def genotypes(self) -> Array:
        """Allele indices as (variants, samples, ploidy), with -1 for missing. From dosages, they are rounded."""
        calls = columns.genotypes(self._source.ds)
        dtype = calls.dtype if calls.dtype.kind == "i" else np.int16
        found = np.full((len(self), len(self._source.names), calls.shape[2]), PADDING, dtype)
        for places, block in self._blocks():
            own = block.rounded() if isinstance(block, DosageBlock) else block.to_dense(dtype)
            found[places, :, : own.shape[2]] = own
        return np.asarray(found[:, self._columns])

    def dosages(self) -> Array:
        """Copies of all ALTs together as (variants, samples), with NaN for missing."""
        found = np.empty((len(self), len(self._source.names)), np.float32)
        for places, block in self._blocks():
            found[places] = block.totals() if isinstance(block, DosageBlock) else count_copies(block.to_dense(), None)
        return np.asarray(found[:, self._columns])

    def _blocks(self) -> Iterator[tuple[Array, Any]]:
        for number, places, _ in by_chunk(self._source.numbers(self.variants), 1):
            for variants, block in self._chunks[number].blocks():
                own = places[(self.variants[places] >= variants[0]) & (self.variants[places] <= variants[-1])]
                if len(own):
                    yield own, block.take_variants(np.searchsorted(variants, self.variants[own]))


class _Chunk:
    def __init__(self, part: MarkerPart) -> None:
        self._part, self._blocks = part, list[tuple[Array, Any]]()

    def blocks(self) -> list[tuple[Array, Any]]:
        self._blocks = self._blocks or list(self._part.blocks())
        return self._blocks


@dataclass(frozen=True, eq=False)
class _Source:
    ds: xr.Dataset
    names: Array
    positions: Array
    parts: list[MarkerPart]
    firsts: Array  # each part's first variant

    @classmethod
    def of(cls, evidence: Evidence, order: Array, positions: Array) -> _Source:
        parts = evidence.parts(sorted_distinct(order))
        firsts = np.array([part.variants[0] for part in parts], np.int64)
        return cls(evidence.ds, columns.sample_ids(evidence.ds), positions, parts, firsts)

    def numbers(self, variants: Array) -> Array:
        """The part that holds each."""
        return np.searchsorted(self.firsts, variants, "right") - 1


def _require_sorted(runs: list[tuple[str, int, int]], positions: Array) -> None:
    seen = set()
    for contig, start, stop in runs:
        placed = positions[start:stop][positions[start:stop] > 0]
        if len(placed) and (contig in seen or (np.diff(placed) < 0).any()):
            raise InputError(
                f"The variants of contig {contig!r} are not in order of position, which windows by base pairs need. "
                "Give that order as variants=np.lexsort([ds.variant_position, ds.variant_contig])."
            )
        seen |= {contig} if len(placed) else set()


def _slide(
    source: _Source, order: Array, runs: list[tuple[str, int, int]], width: int, step: int, by_position: bool
) -> Iterator[Window]:
    last_use, held = np.zeros(len(source.parts), np.int64), dict[int, _Chunk]()
    np.maximum.at(last_use, source.numbers(order), np.arange(len(order)))
    for contig, first, stop in runs:
        places = np.arange(first, stop)
        places = places[source.positions[order[places]] > 0] if by_position else places
        positions = source.positions[order[places]]
        for own, start, end in (_by_position if by_position else _by_count)(positions, width, step):
            held = {number: chunk for number, chunk in held.items() if last_use[number] >= places[own.start]}
            numbers = np.unique(source.numbers(variants := order[places[own]])).tolist()
            chunks = {number: held.setdefault(number, _Chunk(source.parts[number])) for number in numbers}
            yield Window(contig, start, end, variants, source, chunks, slice(None))


def _by_count(positions: Array, width: int, step: int) -> Iterator[tuple[slice, int, int]]:
    """The last window is the first that reaches the end."""
    for start in range(0, min(len(positions), max(1, len(positions) - width + step)), step):
        own = slice(start, start + width)
        yield own, int(positions[own].min()), int(positions[own].max())


def _by_position(positions: Array, width: int, step: int) -> Iterator[tuple[slice, int, int]]:
    start = 1
    while (first := int(np.searchsorted(positions, start))) < len(positions):
        if (gap := int(positions[first]) - (start + width - 1)) > 0:
            start += -(-gap // step) * step
        else:
            yield slice(first, int(np.searchsorted(positions, start + width))), start, start + width - 1
            start += step
