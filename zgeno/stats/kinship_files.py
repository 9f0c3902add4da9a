"""Reading a kinship matrix: any that zgeno writes, or GEMMA's text."""

from __future__ import annotations

import numpy as np

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.stats.kinship_store import DIMS, KIND
from zgeno.store.arrays import read_array
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.reading import open_store
from zgeno.store.tables import read_table
from zgeno.store.texts import read_npy


def read_kinship(url: Url, storage_options: StorageOptions) -> tuple[Array, Array | None]:
    """The matrix, and its samples if it names them."""
    file = Location.of(url, storage_options)
    if file.basename.lower().endswith((".zarr", ".zip")) or file.fs.isdir(file.path):
        store = open_store(url, KIND, storage_options)
        if KIND not in store.arrays:
            raise InputError(f"{file.name} holds no matrix named {KIND!r}. Make one with another method.")
        return read_array(store, store.arrays[KIND]), read_array(store, store.arrays[DIMS[0]])
    if file.basename.lower().endswith(".npy"):
        if (matrix := read_npy(file)).dtype.kind not in "biuf":
            raise InputError(f"{file.name} is not a NumPy array of numbers, but of {matrix.dtype}.")
        return np.asarray(matrix, float), None
    table = read_table(url, storage_options=storage_options)
    names = np.array(table.words(0).to_pylist(), object) if any(table.header) else None
    width = len(table.header)
    while width > table.rows and not table.header[width - 1] and table.is_empty(width - 1):  # after a trailing tab
        width -= 1
    places = range(names is not None, width)
    if len(places) != table.rows:
        raise InputError(
            f"{file.name} has {table.rows:,} rows and {len(places):,} columns of values, but must be square."
        )
    if names is not None and list(names) != table.header[1:width]:
        raise InputError(f"{file.name} must have the same samples, in the same order, as its rows and its columns.")
    matrix = np.empty((table.rows, table.rows))
    for row, place in enumerate(places):
        matrix[row] = table.column(place, f"column {place + 1}").numbers()
    return matrix, names
