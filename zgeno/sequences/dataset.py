"""A store of sequences as a lazy xarray dataset."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from zgeno.arrays import Array
from zgeno.sequences import schema
from zgeno.sequences.columns import Columns
from zgeno.sequences.records import description_of, text_of
from zgeno.store.lazy import lazy_array

BLOCK_RECORDS = 1 << 18
BLOCK_RESIDUES = 1 << 26


def as_dataset(columns: Columns) -> xr.Dataset:
    def lazy(name: str, read: Callable[..., Array], dtype: Any) -> tuple[str, da.Array]:
        spec = columns.store.arrays[name if name in columns.texts else schema.LAYOUT]
        block = BLOCK_RESIDUES if name in columns.texts else BLOCK_RECORDS
        token = f"{name}-{columns.store.generation}"
        return spec.dims[0], lazy_array(partial(read, columns), spec.shape, dtype, block, token)

    variables = {
        "description": lazy("description", partial(_strings, schema.DESCRIPTIONS, description_of), object),
        "length": lazy("length", _lengths, np.int64),
        "offset": lazy("offset", _offsets, np.int64),
    }
    for name in schema.RESIDUES, schema.QUALITIES:
        if name in columns.texts:
            variables[name] = lazy(name, partial(_letters, name), np.uint8)
    ids = lazy("id", partial(_strings, schema.IDS, text_of), object)
    return xr.Dataset(variables, {"id": ids}, {"format": columns.format})


def _strings(name: str, decode: Callable[[bytes], str], columns: Columns, span: range) -> Array:
    return np.fromiter(map(decode, columns.each(name, span.start, span.stop)), object)


def _lengths(columns: Columns, span: range) -> Array:
    return np.diff(columns.offsets[schema.RESIDUES].between(span.start, span.stop))


def _offsets(columns: Columns, span: range) -> Array:
    return columns.offsets[schema.RESIDUES].between(span.start, span.stop)[:-1]


def _letters(name: str, columns: Columns, span: range) -> Array:
    return columns.texts[name].run(span.start, span.stop)
