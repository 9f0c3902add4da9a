"""Between files and the values that a store holds under keys."""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Iterable, Iterator
from datetime import date
from itertools import chain, count, product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from zgeno.errors import InputError, unknown_name
from zgeno.reports.files import windows
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.store.tables import read_table
from zgeno.store.texts import read_lines, read_npy


def read_value(url: str, missing: Collection[str], storage_options: StorageOptions) -> Any:
    """JSON or a NumPy array if the file's name says so, and otherwise a table."""
    file = Location.of(url, storage_options)
    try:
        if file.name.lower().endswith((".json", ".json.gz")):
            return json.loads("\n".join(read_lines(file)))
        if file.name.lower().endswith(".npy"):
            return read_npy(file)
    except (ValueError, RecursionError) as error:
        raise error if isinstance(error, InputError) else InputError(f"Cannot read {file.name}: {error}.") from None
    table = read_table(url, storage_options=storage_options)
    names = {at: name or f"column{at + 1}" for at, name in enumerate(table.header) if name or not table.is_empty(at)}
    found = [pd.Series(table.column(at, name, missing).values(), name=name) for at, name in names.items()]
    return pd.concat(found, axis=1)


def write_value(value: Any, variable: str | None, url: str, overwrite: bool, storage_options: StorageOptions) -> None:
    """Labelled values as a table, an array as `.npy` if the name says so, and all else as JSON."""
    if variable is not None:
        known: list[Any] = list(value) if isinstance(value, xr.Dataset | pd.DataFrame | dict) else []
        if variable not in known:
            raise unknown_name("variable", variable, known)
        value = value[variable]
    with Outputs([url], overwrite, storage_options) as outputs:
        is_labelled = isinstance(value, xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series)
        if url.lower().endswith(".npy"):
            if not isinstance(value, np.ndarray | xr.DataArray) or value.dtype == object:
                raise InputError("Only an array of numbers can be written as .npy. --variable chooses one of a result.")
            with outputs.open(url) as file:
                np.save(file, np.asarray(value), allow_pickle=False)
        elif is_labelled and not url.lower().endswith(".json"):
            outputs.write_table(url, _pieces(value))
        else:
            with outputs.open(url) as file:
                file.write(json.dumps(_as_json(value), indent=2).encode() + b"\n")


def _pieces(value: Any) -> Iterator[dict[str, Any]]:
    """Of xarray, the variables along the first one's first axis, with a column for each place on their other axes."""
    if isinstance(value, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(value).reset_index(drop=isinstance(value.index, pd.RangeIndex), allow_duplicates=True)
        yield _distinct((str(name), pa.array(own.astype(object), from_pandas=True)) for name, own in frame.items())
        return
    ds = (
        value
        if isinstance(value, xr.Dataset)
        else value.to_dataset(name="value" if value.name in (None, *value.coords) else value.name)
    )
    if not len(ds):
        raise InputError("The value has only coordinates. Write it to a file named .json.")
    ds = ds if any(own.dims for own in ds.values()) else ds.expand_dims("row")
    dim = next(own.dims[0] for own in ds.values() if own.dims)
    ds = ds[[name for name, own in ds.items() if dim in own.dims]].transpose(dim, ...)
    for rows in windows(ds.sizes[dim], sum(own.size for own in ds.values())):
        part = ds.isel({dim: rows}).compute()
        piece = [(str(name), own.values) for name, own in part.coords.items() if own.dims == (dim,)]
        for name, own in part.items():
            labels = product(
                [str(name)] * (len(ds) > 1 or own.ndim == 1) or [""], *(own[at].values for at in own.dims[1:])
            )
            names = ["_".join(map(str, label)).removeprefix("_") for label in labels]
            piece += zip(names, own.values.reshape(len(own), len(names)).T, strict=True)
        yield _distinct(piece)


def _distinct(columns: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated heading gets `.2`, `.3` and so on after it."""
    table: dict[str, Any] = {}
    for name, values in columns:
        numbered = (f"{name}.{number}" for number in count(2))
        table[next(own for own in chain([name], numbered) if own not in table)] = values
    if not table:
        raise InputError("The value has no columns. Write it to a file named .json.")
    return table


def _as_json(value: Any) -> Any:
    """What any parser of JSON takes: keys are text, and NaN and the infinities are null."""
    if isinstance(value, xr.Dataset | xr.DataArray):
        return _as_json(value.to_dict())
    if isinstance(value, pd.DataFrame | pd.Series):
        return json.loads(value.to_json(orient="split", date_format="iso", double_precision=15))
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if isinstance(value, dict):
        return {str(_as_json(key)): _as_json(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_as_json, value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, int) else str(value)
