"""Reading an array of a store as cells, which stay ragged whatever the array's width."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from zgeno.codecs import dense, fields, predicted
from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells, join_layers, join_samples, join_variants
from zgeno.codecs.framing import require
from zgeno.kernels import Array
from zgeno.store.arrays import by_chunk, decode_whole, read_array, read_block
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.reading import Chunk, Store
from zgeno.variants import schema
from zgeno.variants.definitions import FORMAT, NAME_ATTRIBUTE, key_of
from zgeno.variants.schema import SAMPLES

CELL_ENCODINGS = (Encoding.FIELDS, Encoding.TEXT, Encoding.PREDICTED)
HELD_BYTES = 1 << 28


class CellReader:
    """One task's reads. It keeps chunks' bytes, and the fields that others are predicted from, for the next read."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: dict[str, bytes] = {}
        self._stripe = -1

    def read(self, specs: Sequence[ArraySpec], variants: Array, samples: Array | None = None) -> list[Cells]:
        """Some arrays of sites, or of calls, at the given stored indices."""
        if not specs:
            return []
        tiles = (
            [(0, np.zeros(1, int), np.zeros(1, int))]
            if samples is None
            else list(by_chunk(samples, specs[0].chunks[1]))
        )
        stripes = list(by_chunk(variants, specs[0].chunks[0]))
        if not tiles or not stripes:
            return [
                Cells.absent(dense.kind_of(spec.dtype), len(variants), len(tiles if samples is None else samples))
                for spec in specs
            ]
        by_stripe = []
        for stripe, _, rows in stripes:
            by_tile, run = [], slice(int(rows.min()), int(rows.max()) + 1)
            for number, _, own in self._store.reading_ahead(tiles, partial(_chunks_of, specs, stripe)):
                tile = self._tile(stripe, number, run)
                by_tile.append([_of_variants(tile.cells(spec, own), rows - run.start) for spec in specs])
            by_stripe.append([join_samples(parts) for parts in zip(*by_tile, strict=True)])
        if len(stripes) == len(tiles) == 1:
            return by_stripe[0]
        by_variant, by_sample = (
            np.argsort(np.concatenate([piece[1] for piece in pieces]), kind="stable") for pieces in (stripes, tiles)
        )
        return [
            _of_variants(_of_samples(join_variants(parts), by_sample), by_variant)
            for parts in zip(*by_stripe, strict=True)
        ]

    def layers(
        self, spec: ArraySpec, stripe: int, tile: int, like: ArraySpec
    ) -> Iterator[tuple[tuple[int, ...], Cells]]:
        """One tile of an array, cut as the chunks of `like` are, with each chunk's index."""
        cells = self._tile(stripe, tile, slice(0, spec.extent(0, stripe))).cells(spec)
        listed = schema.is_listed(like.dims)
        step = like.chunks[-1] if listed else 1
        for layer in range(like.grid[-1] if listed else 1):
            yield (
                (stripe, *[tile] * (SAMPLES in like.dims), *[layer] * listed),
                cells.layers(layer * step, (layer + 1) * step),
            )

    def _tile(self, stripe: int, number: int, rows: slice) -> _Tile:
        if stripe != self._stripe:
            self._stripe, self._held = stripe, {}
        room = sum(map(len, self._held.values())) < HELD_BYTES
        return _Tile(self._store, self._held if room else dict(self._held), stripe, number, rows)


def read_dense(store: Store, spec: ArraySpec, indices: Sequence[Array]) -> Array:
    """The outer product of `indices`, for an array of any encoding."""
    if spec.encoding not in CELL_ENCODINGS:
        return read_array(store, spec, indices)
    (cells,) = CellReader(store).read([spec], indices[0], indices[1] if SAMPLES in spec.dims else None)
    places = indices[-1] if schema.is_listed(spec.dims) else np.zeros(1, int)
    start, stop = (int(places.min()), int(places.max()) + 1) if len(places) else (0, 0)
    values = dense.array_of(cells.layers(start, stop), stop - start, spec.dtype, leading=not start)
    return schema.squeezed(values if _is_all(places - start, stop - start) else values[:, :, places - start], spec.dims)


def _chunks_of(specs: Sequence[ArraySpec], stripe: int, tile: tuple[int, Array, Array]) -> list[Chunk]:
    return [(spec, (stripe, *[tile[0]] * (SAMPLES in spec.dims))) for spec in specs]


def _is_all(indices: Array, size: int) -> bool:
    return len(indices) == size and bool((indices[1:] > indices[:-1]).all())


def _of_samples(cells: Cells, samples: Array | None) -> Cells:
    return cells if samples is None or _is_all(samples, cells.samples) else cells.take_samples(samples)


def _of_variants(cells: Cells, variants: Array) -> Cells:
    return cells if _is_all(variants, cells.variants) else cells.take_variants(variants)


class _Tile:
    """A run of variants in one chunk of samples."""

    def __init__(self, store: Store, held: dict[str, bytes], stripe: int, number: int, rows: slice) -> None:
        self._store, self._held, self._stripe, self._number, self._rows = store, held, stripe, number, rows
        self._decoded: dict[str, Cells] = {}
        self._genotypes: Block | None = None

    def cells(self, spec: ArraySpec, samples: Array | None = None) -> Cells:
        if spec.encoding is Encoding.PREDICTED:
            if spec.path not in self._decoded:
                self._decoded[spec.path] = self._joined(spec, None)
            return _of_samples(self._decoded[spec.path], samples)
        if spec.encoding.is_plain:  # where a field that a record lacks reads as missing
            cells = self._joined(spec, None)
            return _of_samples(cells.only(~cells.blank(cells.kind.missing)), samples)
        return self._joined(spec, samples)

    def _joined(self, spec: ArraySpec, samples: Array | None) -> Cells:
        picks = None if samples is None or _is_all(samples, self._shape(spec)[1]) else samples
        parts = list(self._layers(spec, picks))
        if not parts:
            return _of_samples(Cells.absent(dense.kind_of(spec.dtype), *self._shape(spec)), samples)
        return parts[0] if len(parts) == 1 and picks is None else join_layers(parts).trimmed()

    def _shape(self, spec: ArraySpec) -> tuple[int, int]:
        return self._rows.stop - self._rows.start, spec.extent(1, self._number) if SAMPLES in spec.dims else 1

    def _layers(self, spec: ArraySpec, picks: Array | None) -> Iterator[Cells]:
        listed = schema.is_listed(spec.dims)
        reaching = np.arange(self._shape(spec)[0])  # the variants whose lists may reach the next layer
        for layer in range(spec.grid[-1] if listed else 1):
            index = (self._stripe, *[self._number] * (SAMPLES in spec.dims), *[layer] * listed)
            cells = self._store.read_chunk(spec, index, partial(self._decode, spec, index, reaching, picks), self._held)
            if cells is None:
                return
            yield cells
            reaching = np.flatnonzero(cells.widths == spec.chunks[-1])
            if not len(reaching):
                return

    def _decode(
        self, spec: ArraySpec, index: tuple[int, ...], reaching: Array, picks: Array | None, chunk: bytes
    ) -> Cells:
        shape = self._shape(spec)
        width = spec.extent(-1, index[-1]) if schema.is_listed(spec.dims) else 1
        most = spec.extent(0, self._stripe), shape[1], width
        if spec.encoding.is_plain:
            places = np.full(shape[0], -1)
            places[reaching] = np.arange(len(reaching))
            return self._from_plain(spec, index, chunk, self._rows.start + reaching, most).take_variants(places)
        if spec.encoding is Encoding.PREDICTED:
            key = key_of(spec.attrs[NAME_ATTRIBUTE])
            cells = predicted.decode(key, chunk, most, self._rows, self._block, self._other)
        else:
            cells = fields.decode(chunk, most, self._rows, picks)
            shape = shape if picks is None else (shape[0], len(picks))
        require(
            (cells.variants, cells.samples) == shape and cells.kind is dense.kind_of(spec.dtype),
            "it does not fit its array",
        )
        return cells

    def _from_plain(
        self, spec: ArraySpec, index: tuple[int, ...], chunk: bytes, rows: Array, most: tuple[int, int, int]
    ) -> Cells:
        def within(values: Array) -> Array:
            return schema.unsqueezed(values, spec.dims)[rows, : most[1], : most[2]]

        owner = self._store.arrays.get(spec.name + schema.REAL)
        real = self._store.read_chunk(owner, index, partial(decode_whole, owner)) if owner else None
        return dense.cells_of(within(decode_whole(spec, chunk)), None if real is None else within(real))

    def _block(self) -> Block:
        if self._genotypes is None:
            spec, rows = self._store.arrays[schema.GENOTYPE], np.arange(self._rows.start, self._rows.stop)
            self._genotypes = read_block(self._store, spec, self._stripe, self._number, rows=rows)
        return self._genotypes

    def _other(self, key: str) -> Cells | None:
        specs = (spec for spec in self._store.arrays.values() if spec.attrs.get(NAME_ATTRIBUTE) == f"{FORMAT}/{key}")
        return next(map(self.cells, specs), None)
