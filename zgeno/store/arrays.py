"""Between arrays and a store's chunks, in each encoding."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numcodecs import zstd
from numcodecs.vlen import VLenUTF8

from zgeno.codecs import dense, integers, text
from zgeno.codecs.framing import require
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.metadata import ZSTD_LEVEL, ArraySpec, Encoding
from zgeno.store.reading import Store


def encode_chunk(encoding: Encoding, values: Array, chunks: tuple[int, ...], fill: Any) -> bytes:
    """Code one chunk's values, which fall short of `chunks` at an array's edge."""
    if encoding is Encoding.GENOTYPES:
        return dense.encode_genotypes(values)
    if encoding is Encoding.INTEGERS:
        return integers.encode(values)
    values = dense.pad(values, chunks, fill)
    if encoding is Encoding.PLAIN:
        return zstd.compress(values.astype(values.dtype.newbyteorder("<")).tobytes(), ZSTD_LEVEL)
    strings = Strings.from_objects(values)
    return encode_text(strings) if encoding is Encoding.TEXT else zstd.compress(strings.to_vlen(), ZSTD_LEVEL)


def encode_text(strings: Strings) -> bytes:
    """Code a whole chunk's strings, padding included."""
    if len(strings.data) + 4 * len(strings) >= text.MAX_BYTES:
        raise InputError(f"The IDs or alleles of one chunk exceed the limit of {text.MAX_BYTES:,} bytes.")
    return text.encode(strings)


def _decode(spec: ArraySpec, chunk: bytes) -> Array:
    """The whole chunk, padding included."""
    size = math.prod(spec.chunks)
    if spec.encoding is Encoding.INTEGERS:
        return dense.decode_integers(chunk, spec.chunks, spec.dtype, spec.fill)
    if spec.encoding is Encoding.PLAIN:
        values = np.empty(size, spec.dtype.newbyteorder("<"))
        zstd.decompress(chunk, values)
    elif spec.encoding is Encoding.TEXT:
        values = text.decode(chunk, size).to_objects()
    else:
        values = VLenUTF8().decode(zstd.decompress(chunk))
    require(values.size == size, "it has the wrong number of values")
    return values.reshape(spec.chunks)


def by_chunk(indices: Array, chunk: int) -> Iterator[tuple[int, Array, Array]]:
    """For each chunk that `indices` touch: its number, where they are in `indices`, and where in the chunk."""
    numbers = indices // chunk
    order = np.argsort(numbers, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(indices) else ():
        number = int(numbers[places[0]])
        yield number, places, indices[places] - number * chunk


def outer(indices: Sequence[Array]) -> tuple[Any, ...]:
    """An index for the outer product of `indices`, with slices for runs."""
    runs = [slice(own[0], own[-1] + 1) if len(own) and (np.diff(own) == 1).all() else own for own in indices]
    return (*runs, ...) if sum(not isinstance(own, slice) for own in runs) < 2 else np.ix_(*indices)


def read_array(store: Store, spec: ArraySpec, indices: Sequence[Array] | None = None) -> Array:
    """Read the outer product of `indices`, one for each axis, or the whole array."""
    indices = [np.arange(size) for size in spec.shape] if indices is None else indices
    shape, pieces = [len(own) for own in indices], list(product(*map(by_chunk, indices, spec.chunks)))
    values = np.empty(shape, spec.dtype)
    for piece in pieces:
        numbers, places, within = zip(*piece, strict=True) if piece else ((), (), ())
        found = store.read_chunk(spec, numbers, partial(_decode_some, spec, within))
        if found is not None and len(pieces) == 1:
            return found
        values[outer(places)] = spec.fill if found is None else found
    return values


def _decode_some(spec: ArraySpec, indices: Sequence[Array], chunk: bytes) -> Array:
    if spec.encoding is Encoding.GENOTYPES:  # only the variants asked for are made dense
        values = dense.decode_genotypes(chunk, spec.chunks, spec.dtype, indices[0])
        indices = [np.arange(len(values)), *indices[1:]]
    else:
        values = _decode(spec, chunk)
    found = values[outer(indices)]
    return found if found.size == values.size else found.copy()
