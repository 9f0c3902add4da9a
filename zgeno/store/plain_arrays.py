"""Writing a user's arrays, lazy or not, under standard codecs; and dates, which are numbers with CF's attributes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from zgeno.arrays import Array
from zgeno.store import parallel
from zgeno.store.arrays import chunk_slices, encode_plain
from zgeno.store.manifest import Entry
from zgeno.store.metadata import OWN_NAME, ArraySpec
from zgeno.store.writing import Draft

TYPE = "zgeno_type"  # the attribute that says what a column, an array or a group stands for
DATE_UNITS = {"D": "days", "s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH = " since 1970-01-01"


def date_attrs(dtype: np.dtype) -> dict[str, Any]:
    """Of the numbers that stand for dates of this type."""
    return {TYPE: "date", "units": DATE_UNITS[np.datetime_data(dtype)[0]] + _EPOCH, "calendar": "proleptic_gregorian"}


def date_type(attrs: Mapping[str, Any]) -> np.dtype | None:
    """The type of the dates that an array's numbers stand for, if they do."""
    units = [unit for unit, name in DATE_UNITS.items() if attrs.get("units") == name + _EPOCH]
    return np.dtype(f"datetime64[{units[0]}]") if units and attrs.get(TYPE) == "date" else None


def dates_as_floats(dates: Any) -> Any:
    """Microseconds, with NaN where a date is missing, as a dataset's dates are stored."""
    return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "us")


def without_units(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of an array once its dates are dates."""
    hidden = (OWN_NAME, *("units", "calendar") * (date_type(attrs) is not None))
    return {key: value for key, value in attrs.items() if key not in hidden}


def as_text(values: Any, missing: str) -> Array:
    """An array of `str` objects from any kind of array."""
    values = np.asarray(values)
    objects = np.char.decode(values).astype(object) if values.dtype.kind == "S" else values.astype(object)
    if pd.api.types.infer_dtype(objects.reshape(-1), skipna=False) in ("string", "empty"):
        return objects
    return np.asarray(np.frompyfunc(str, 1, 1)(np.where(pd.isna(objects), np.array(missing, object), objects)), object)


def write_arrays(draft: Draft, arrays: Iterable[tuple[ArraySpec, Any]], missing_text: str = "") -> list[Entry]:
    """Put NumPy or Dask arrays, with a task for each chunk."""
    tasks = [
        (spec, index, values[(*chunk_slices(spec, index), ...)])
        for spec, values in arrays
        for index in product(*map(range, spec.grid))
    ]
    return parallel.run(partial(_write_chunk, draft, missing_text), tasks, "Writing" if tasks else None)


def _write_chunk(draft: Draft, missing_text: str, task: tuple[ArraySpec, tuple[int, ...], Any]) -> Entry:
    spec, index, values = task
    values = np.asarray(parallel.compute_within_task(values))
    return draft.put_chunk(
        spec.path, index, encode_plain(spec, as_text(values, missing_text) if spec.dtype == object else values)
    )
