"""Between arrays and a store's chunks, in each encoding. Plain arrays and sequences do not load Numba."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numcodecs.vlen import VLenUTF8

from zgeno.arrays import Array, pad
from zgeno.codecs.framing import require
from zgeno.errors import CorruptChunkError
from zgeno.store import compressors
from zgeno.store.manifest import Entry
from zgeno.store.metadata import MAX_CHUNK_BYTES, ArraySpec, Encoding
from zgeno.store.reading import Store

if TYPE_CHECKING:
    from zgeno.codecs.block import Block
    from zgeno.store.writing import Draft

_SHARDED_READS = 1024  # chunks at once
_FLAT_CODECS = {Encoding.NUMBERS: "numbers", Encoding.RESIDUES: "letters", Encoding.QUALITIES: "letters"}


def encode_plain(spec: ArraySpec, values: Array) -> bytes:
    """Code one chunk of a plain array, whose values fall short of its chunks at an edge."""
    values = np.ascontiguousarray(pad(values, spec.chunks, spec.fill)).reshape(-1)
    data = (
        VLenUTF8().encode(values) if spec.dtype == object else values.astype(spec.dtype.newbyteorder("<"), copy=False)
    )
    return bytes(compressors.build(spec.compressor).encode(data))


def write_array(draft: Draft, spec: ArraySpec, values: Array) -> list[Entry]:
    """Put every chunk of an array that is plain or has the integer codec."""

    def encode(index: Sequence[int]) -> bytes:
        own = np.asarray(values[chunk_slices(spec, index)])
        if spec.encoding.is_plain:
            return encode_plain(spec, own)
        from zgeno.codecs import integers

        return integers.encode(own)

    indices = list(product(*map(range, spec.grid)))
    if not spec.shard:
        return [draft.put_chunk(spec.path, index, encode(index)) for index in indices]
    starts = enumerate(range(0, len(indices), spec.shard))
    return [draft.put_shard(spec, number, list(map(encode, indices[at : at + spec.shard]))) for number, at in starts]


def decode_whole(spec: ArraySpec, chunk: bytes) -> Array:
    """A chunk that needs no other, padding included."""
    if spec.encoding.is_plain:
        return _decode_plain(spec, chunk)
    if module := _FLAT_CODECS.get(spec.encoding):
        return pad(import_module(f"zgeno.codecs.{module}").decode(chunk, spec.chunks[0]), spec.chunks, spec.fill)
    from zgeno.codecs import dense

    if spec.encoding is Encoding.INTEGERS:
        return dense.decode_integers(chunk, spec.chunks, spec.dtype, spec.fill)
    if spec.encoding is Encoding.GENOTYPES:
        return dense.decode_genotypes(chunk, spec.chunks, spec.dtype)
    return dense.decode_cells(chunk, spec.chunks, spec.dtype)


def _decode_plain(spec: ArraySpec, chunk: bytes) -> Array:
    size, text = math.prod(spec.chunks), spec.encoding is Encoding.PLAIN_TEXT
    most = MAX_CHUNK_BYTES if text else size * spec.dtype.itemsize
    data = compressors.decompress(spec.compressor["name"], chunk, most)
    fits = int.from_bytes(data[:4], "little") == size < len(data) // 4 if text else len(data) == most
    require(fits, "it has the wrong number of values")
    if not text:
        values = np.frombuffer(data, spec.dtype.newbyteorder("<")).reshape(spec.chunks)
        return values if values.flags.writeable else values.copy()
    try:
        return VLenUTF8().decode(data).reshape(spec.chunks)
    except ValueError:
        raise CorruptChunkError("its text is malformed") from None


def chunk_slices(spec: ArraySpec, index: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(i * chunk, (i + 1) * chunk) for i, chunk in zip(index, spec.chunks, strict=True))


def by_chunk(indices: Array, chunk: int) -> Iterator[tuple[int, Array, Array]]:
    """For each chunk that `indices` touch: its number, where they are in `indices`, and where in the chunk."""
    if len(indices) and (number := int(indices.min()) // chunk) == int(indices.max()) // chunk:
        yield number, np.arange(len(indices)), indices - number * chunk
        return
    if len(indices) and (indices[1:] >= indices[:-1]).all():
        bounds = np.searchsorted(indices, chunk * np.arange(number, int(indices[-1]) // chunk + 2)).tolist()
        for own, (start, stop) in enumerate(pairwise(bounds), number):
            if start < stop:
                yield own, np.arange(start, stop), indices[start:stop] - own * chunk
        return
    numbers = indices // chunk
    order = np.argsort(numbers, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(indices) else ():
        number = int(numbers[places[0]])
        yield number, places, indices[places] - number * chunk


def outer(indices: Sequence[Array]) -> tuple[Any, ...]:
    """An index for the outer product of `indices`, with slices for runs."""
    runs = [slice(own[0], own[-1] + 1) if len(own) and (own[1:] - own[:-1] == 1).all() else own for own in indices]
    return (*runs, ...) if sum(not isinstance(own, slice) for own in runs) < 2 else np.ix_(*indices)


def read_array(store: Store, spec: ArraySpec, indices: Sequence[Array] | None = None) -> Array:
    """Read the outer product of `indices`, one for each axis, or the whole array."""
    if indices is None:
        return _read_whole(store, spec)
    shape, pieces = [len(own) for own in indices], list(product(*map(by_chunk, indices, spec.chunks)))
    values = np.empty(shape, spec.dtype)
    chunks = [tuple(own[0] for own in piece) for piece in pieces]
    decoders = [partial(_decode_some, spec, [own[2] for own in piece]) for piece in pieces]
    for piece, found in zip(pieces, _each_chunk(store, spec, chunks, decoders), strict=True):
        places = [own[1] for own in piece]
        if found is not None and len(pieces) == 1:
            return found
        values[outer(places)] = spec.fill if found is None else found
    return values


def _each_chunk(
    store: Store, spec: ArraySpec, indices: Sequence[tuple[int, ...]], decoders: Sequence[Callable[[bytes], Array]]
) -> Iterator[Array | None]:
    """Each of some distinct chunks, under its own decoder."""
    if not spec.shard:
        for index, decode in zip(store.reading_ahead(indices, lambda index: [(spec, index)]), decoders, strict=True):
            yield store.read_chunk(spec, index, decode)
        return
    for start in range(0, len(indices), _SHARDED_READS):
        some = slice(start, start + _SHARDED_READS)
        numbers = [index[0] for index in indices[some]]
        yield from map(store.read_each(spec, dict(zip(numbers, decoders[some], strict=True))).get, numbers)


def _read_whole(store: Store, spec: ArraySpec) -> Array:
    """The chunks are decoded first, so that they bear out the shape before it is allocated."""
    indices = list(product(*map(range, spec.grid)))
    found = list(_each_chunk(store, spec, indices, [partial(decode_whole, spec)] * len(indices)))
    values = np.empty(spec.shape, spec.dtype)
    for index, chunk in zip(indices, found, strict=True):
        place: Any = (*chunk_slices(spec, index), ...)
        part = values[place]
        part[...] = spec.fill if chunk is None else chunk[tuple(map(slice, part.shape))]
    return values


def read_block(
    store: Store, spec: ArraySpec, stripe: int, tile: int, carriers: bool = True, rows: Array | None = None
) -> Block:
    """One chunk of genotypes or of flags on them, or some of its variants; only their counts, without `carriers`."""
    from zgeno.codecs.block import Block

    shape = spec.extent(0, stripe), spec.extent(1, tile), (*spec.chunks, 1)[2]
    needed = None if rows is None else int(rows.max(initial=0)) + 1
    block = store.read_chunk(
        spec, (stripe, tile, 0)[: len(spec.shape)], partial(_decode_exactly, shape, carriers, needed)
    )
    block = Block.uniform(np.full(shape[0], spec.fill), shape[1], 1) if block is None else block
    return block if rows is None else block.take_variants(rows)


def _decode_exactly(shape: tuple[int, int, int], carriers: bool, needed: int | None, chunk: bytes) -> Block:
    from zgeno.codecs import genotypes

    block = genotypes.decode(chunk, shape, carriers, needed)
    require((block.variants, block.samples) == shape[:2], "its shape is not its array's")
    return block


def _decode_some(spec: ArraySpec, indices: Sequence[Array], chunk: bytes) -> Array:
    if spec.encoding is Encoding.GENOTYPES:  # only the variants asked for are made dense
        from zgeno.codecs import dense

        values = dense.decode_genotypes(chunk, spec.chunks, spec.dtype, indices[0])
        indices = [np.arange(len(values)), *indices[1:]]
    else:
        values = decode_whole(spec, chunk)
    found = values[outer(indices)]
    return found if found.size == values.size else found.copy()
