"""The compact codecs on whole, dense Zarr chunks.

A compact chunk records its own shape, which may be smaller than its array's chunks; the rest is padding.
"""

from typing import Any

import numpy as np

from zgeno.codecs import genotypes, integers
from zgeno.codecs.block import MAX_ALLELE, PADDING, Block
from zgeno.codecs.framing import Bytes, require
from zgeno.errors import InputError
from zgeno.kernels import Array


def encode_genotypes(calls: Array) -> bytes:
    """Code a (variants, samples) or (variants, samples, ploidy) array."""
    if calls.size and not PADDING <= calls.min() <= calls.max() <= MAX_ALLELE:
        raise InputError(f"Genotypes must lie from {PADDING} to {MAX_ALLELE}; found {calls.min()} to {calls.max()}.")
    return genotypes.encode(Block.from_dense(np.atleast_3d(calls)))


def decode_genotypes(chunk: Bytes, shape: tuple[int, ...], dtype: np.dtype, variants: Array | None = None) -> Array:
    """The whole chunk, or only some of its `variants`."""
    block = genotypes.decode(chunk, (*shape, 1)[:3])
    if variants is not None:
        require(variants.max() < block.variants, "it holds too few variants")
        shape = (len(variants), *shape[1:])
        if not np.array_equal(variants, np.arange(block.variants)):
            block = block.take_variants(variants)
    require(block.greatest_allele <= (1 if dtype.kind == "b" else np.iinfo(dtype).max), "its values exceed its type")
    calls = block.to_dense(dtype)
    return pad(calls if len(shape) == 3 else calls[:, :, 0], shape, False if dtype.kind == "b" else PADDING)


def decode_integers(chunk: Bytes, shape: tuple[int, ...], dtype: np.dtype, fill: Any) -> Array:
    values = integers.decode(chunk, shape)
    narrow = values.astype(dtype)
    require(np.array_equal(narrow.astype(np.int64), values), "its values exceed its type")
    return pad(narrow, shape, fill)


def pad(values: Array, shape: tuple[int, ...], fill: Any) -> Array:
    """Extend each axis to `shape`."""
    if values.shape == shape:
        return values
    padded = np.full(shape, fill, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded
