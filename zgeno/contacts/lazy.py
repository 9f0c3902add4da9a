"""A contact matrix as a dense xarray over Dask blocks of rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from zgeno.contacts import schema
from zgeno.contacts.matrix import Contacts
from zgeno.errors import InputError
from zgeno.store.lazy import lazy_array

BLOCK_BYTES = 1 << 26
DIMS = "bin1", "bin2"


def view(contacts: Contacts, block_rows: int | None, **options: Any) -> xr.DataArray:
    matrix, scale = contacts.matrix, contacts.scales.get(*options.values())
    if block_rows is None:
        block_rows = max(1, BLOCK_BYTES // (scale.dtype.itemsize * max(1, contacts.shape[1])))
    if block_rows < 1:
        raise InputError(f"A block must have a row or more, not {block_rows}.")
    name = f"contacts-{tokenize(matrix.store.generation, matrix.resolution, block_rows, options)}"
    coordinates: dict[str, Any] = {}
    if bins := matrix.level.bins:
        numbers, *bounds = bins.table()
        columns = dict(zip(schema.COORDINATES, [np.array(bins.names, object)[numbers], *bounds], strict=True))
        coordinates = {name + dim[-1]: (dim, own) for dim in DIMS for name, own in columns.items()}
    blocks = lazy_array(partial(contacts.fetch, **options), contacts.shape, scale.dtype, (block_rows, -1), name)
    label = scale.label or scale.field or contacts.fields[0]
    return xr.DataArray(blocks, coordinates, DIMS, label, {"resolution": matrix.resolution})
