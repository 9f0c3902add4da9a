"""A dataset's genotypes as blocks, a part for each task: straight from the chunks if they are provably the
stored ones, and otherwise from whatever values the dataset now holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np
import xarray as xr

from zgeno.codecs.bitmaps import Bitmaps
from zgeno.codecs.block import MAX_ALLELE, MISSING, PADDING, Block, join_samples, join_variants
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.arrays import by_chunk, read_block
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.parallel import compute_within_task
from zgeno.store.reading import Store
from zgeno.variants import columns, schema
from zgeno.variants.views import AHEAD_STRIPES, view_of

BLOCK_CARRIERS = 1 << 26  # a stripe with more is handed out in pieces
_SMALL_CARRIERS = 1 << 20  # for each tile: enough to outweigh the calls, and few enough to stay in the cache
_DENSE_SLOTS = 1 << 22

Indices: TypeAlias = Array | range
Cache: TypeAlias = dict[Any, Block]


def as_array(indices: Indices) -> Array:
    """NumPy would take a range's items one by one."""
    return np.arange(indices.start, indices.stop) if isinstance(indices, range) else indices


class Part(Protocol):
    """The calls of some variants, which one task reads. `StoredPart` says what each method gives."""

    @property
    def variants(self) -> Indices: ...

    def tiles(self, counts_suffice: bool = False) -> Iterator[tuple[Array, Block]]: ...

    def blocks(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, Block]]: ...


@dataclass(frozen=True, eq=False)
class SampleTiles:
    """Which stored samples a view holds: for each chunk of them, their places in the view and in the chunk."""

    store: Store
    spec: ArraySpec
    tiles: list[tuple[int, Array, Array | None]]  # None stands for all of the chunk's samples, in order
    order: Array | None  # what puts the tiles, side by side, in the view's order

    @classmethod
    def of(cls, store: Store, spec: ArraySpec, samples: Array) -> SampleTiles:
        tiles = []
        for number, places, own in by_chunk(samples, spec.chunks[1]):
            whole = np.array_equal(own, np.arange(spec.extent(1, number)))
            tiles.append((number, places, None if whole else own))
        order = np.argsort(np.concatenate([np.empty(0, int), *(tile[1] for tile in tiles)]))
        return cls(store, spec, tiles, None if (np.diff(order) == 1).all() else order)


@dataclass(frozen=True, eq=False)
class StoredPart:
    """Some variants of one stripe of chunks."""

    variants: Indices  # their places in the dataset
    source: SampleTiles
    stripe: int
    rows: Array | None  # their places in the stripe, unless they are all of it
    following: Sequence[int] = ()  # the stripes of the next few parts

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return StoredPart, (self.variants, self.source, self.stripe, self.rows)  # the next may go to other workers

    def tiles(self, counts_suffice: bool = False) -> Iterator[tuple[Array, Block]]:
        """For each chunk of samples: its block, and each sample's place in the dataset, or -1 if it is left out."""
        for number, places, own in self._arriving():
            block = self._decode(number, self.rows, not (counts_suffice and own is None))
            if own is not None:
                places, picked = np.full(block.samples, -1), places
                places[own] = picked
            yield places, block

    def blocks(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, Block]]:
        """Blocks across all samples, each with its variants' places in the dataset.

        A `cache` keeps the last chunk decoded, for a task that comes back to it. Work that gains nothing from having
        many variants at once asks for `small` blocks.
        """
        variants, tiles = as_array(self.variants), self.source.tiles
        most = min(BLOCK_CARRIERS, _SMALL_CARRIERS * len(tiles)) if small else BLOCK_CARRIERS
        carriers = np.zeros(1, int)  # up to the end of each variant
        if len(tiles) > 1:
            counts = (self._decode(tile[0], self.rows, False) for tile in self._arriving())
            carriers = np.sum([block.first_carrier[block.first_row[1:]] for block in counts], axis=0)
        if not len(cuts := np.flatnonzero(np.diff(carriers // most)) + 1):
            yield variants, self._joined([self._picked(tile, cache) for tile in self._arriving()])
            return
        decoded = (self._picked(tile, cache) for tile in self._arriving())
        waiting: list[Block | Bitmaps] = list(map(Bitmaps.of, decoded) if carriers[-1] > BLOCK_CARRIERS else decoded)
        for piece in np.split(np.arange(len(variants)), cuts):
            yield variants[piece], self._joined([tile.take_variants(piece) for tile in waiting])

    def _picked(self, tile: tuple[int, Array, Array | None], cache: Cache | None) -> Block:
        block = self._decode(tile[0], self.rows, True, cache)
        return block if tile[2] is None else block.take_samples(tile[2])

    def _joined(self, blocks: list[Block]) -> Block:
        block = join_samples(blocks) if blocks else Block.uniform(np.zeros(len(self.variants)), 0, 1)
        return block if self.source.order is None else block.take_samples(self.source.order)

    def _arriving(self) -> Iterator[tuple[int, Array, Array | None]]:
        """The tiles, while they and those of the next parts are on their way."""
        store, spec, tiles = self.source.store, self.source.spec, self.source.tiles
        store.fetch((spec, (stripe, tile[0])) for stripe in (self.stripe, *self.following) for tile in tiles)
        return store.reading_ahead(tiles, lambda tile: [(spec, (self.stripe, tile[0]))])

    def _decode(self, tile: int, rows: Array | None, carriers: bool, cache: Cache | None = None) -> Block:
        if cache is None:
            return read_block(self.source.store, self.source.spec, self.stripe, tile, carriers, rows)
        key = self.stripe, tile
        if key not in cache:
            cache.clear()
            cache[key] = read_block(self.source.store, self.source.spec, self.stripe, tile, carriers)
        return cache[key] if rows is None else cache[key].take_variants(rows)


@dataclass(frozen=True, eq=False)
class DensePart:
    """Some variants of a NumPy or Dask array of any numeric type, in which NaN is missing."""

    variants: Indices
    calls: Any
    rows: Array | None
    alleles: int

    def tiles(self, counts_suffice: bool = False) -> Iterator[tuple[Array, Block]]:
        for _, block in self.blocks():
            yield np.arange(block.samples), block

    def blocks(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, Block]]:
        calls = compute_within_task(self.calls)
        calls = calls if self.rows is None else calls[self.rows]
        step = max(1, _DENSE_SLOTS // max(1, calls[:1].size))
        blocks = [
            Block.from_dense(checked_calls(calls[at : at + step], self.alleles)) for at in range(0, len(calls), step)
        ]
        yield as_array(self.variants), join_variants(blocks)


def checked_calls(calls: Array, alleles: int = MAX_ALLELE + 1) -> Array:
    """Allele indices as integers, with MISSING for NaN."""
    if calls.dtype.kind == "f":
        calls = np.where(np.isnan(calls), MISSING, calls)
    for value in (calls.min(initial=0).item(), calls.max(initial=0).item()):
        if not PADDING <= value < min(alleles, MAX_ALLELE + 1):
            raise InputError(
                f"{schema.GENOTYPE} holds {value}, but a call is an allele index below {alleles}, "
                f"{MISSING} or NaN for missing, or {PADDING} for padding."
            )
    if calls.dtype.kind == "f" and not np.array_equal(calls, whole := calls.astype(np.int16)):
        raise InputError(f"{schema.GENOTYPE} holds {calls[calls != whole][0]}, but allele indices are whole numbers.")
    return calls


def parts_of(ds: xr.Dataset, wanted: Array | None = None, variable: xr.Variable | None = None) -> list[Part]:
    """The parts that hold the `wanted` variants (ascending; all by default) of the genotypes, or of other calls."""
    variable = columns.genotypes(ds) if variable is None else variable
    view = view_of(variable)
    if view is None or view.spec.encoding is not Encoding.GENOTYPES:
        return _dense_parts(variable, wanted, ds.sizes.get(schema.ALLELES, MAX_ALLELE + 1))
    source = SampleTiles.of(view.store, view.spec, view.stored(1))
    chunk = view.spec.chunks[0]
    if wanted is None and schema.VARIANTS not in view.picks:
        size = view.shape[0]
        pieces: list[tuple[Indices, int, Array | None]] = [
            (range(at, min(at + chunk, size)), at // chunk, None) for at in range(0, size, chunk)
        ]
    else:
        wanted = np.arange(view.shape[0]) if wanted is None else wanted
        pieces = [
            (wanted[places], stripe, None if len(rows) == view.spec.extent(0, stripe) else rows)
            for stripe, places, rows in by_chunk(view.stored(0, wanted), chunk)
        ]
    stripes = tuple(piece[1] for piece in pieces) if view.store.root.is_distant else ()
    return [
        StoredPart(variants, source, stripe, rows, stripes[at : at + 2 * AHEAD_STRIPES])
        for at, (variants, stripe, rows) in enumerate(pieces, 1)
    ]


def _dense_parts(variable: xr.Variable, wanted: Array | None, alleles: int) -> list[Part]:
    calls = variable.data if variable.ndim == 3 else variable.data[:, :, None]
    # Parts end where Dask's chunks do, so that no chunk is computed twice, unless they would be too large.
    step = max(1, min(8192, (1 << 26) // max(1, calls.shape[1] * calls.shape[2])))
    most = max(step, (1 << 30) // max(1, calls.shape[1] * calls.shape[2] * calls.dtype.itemsize))
    bounds = [0]
    for end in accumulate(variable.chunks[0]) if variable.chunks else [*range(0, len(calls), step), len(calls)]:
        if end - bounds[-1] >= step // 4 + 1 or end == len(calls):
            bounds += [*range(bounds[-1] + most, end, most), end]
    parts: list[Part] = []
    for start, stop in pairwise(bounds):
        own: Indices = range(start, stop) if wanted is None else wanted[slice(*np.searchsorted(wanted, [start, stop]))]
        if len(own):
            rows = None if len(own) == stop - start else as_array(own) - start
            parts.append(DensePart(own, calls[start:stop], rows, alleles))
    return parts
