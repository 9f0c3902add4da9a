"""Any value as Zarr groups and plain arrays that other programs can read, and back."""

from __future__ import annotations

import json
import math
import re
import uuid
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from zgeno.arrays import Array
from zgeno.errors import InputError
from zgeno.store.arrays import read_array
from zgeno.store.documents import class_name, from_document, plain_document, to_document, unsupported
from zgeno.store.lazy import lazy_array
from zgeno.store.metadata import SUBGROUP, ArraySpec, Encoding
from zgeno.store.plain_arrays import DATE_UNITS, TYPE, date_attrs, date_type
from zgeno.store.reading import Store

LAZY_VALUES = 1 << 26  # an xarray variable with more comes back as a Dask array
_LAYOUT, _DTYPE, _MASK, _CATEGORIES = "zgeno_layout", "zgeno_dtype", "zgeno_mask", "zgeno_categories"
_CHUNK_VALUES = 1 << 20
_SAFE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_TYPES = {"array": np.ndarray | da.Array, "DataFrame": pd.DataFrame, "Series": pd.Series}
_TYPES |= {"Dataset": xr.Dataset, "DataArray": xr.DataArray}
_ROWS = ("rows",)


def type_of(value: object) -> str:
    found = (name for name, kind in _TYPES.items() if isinstance(value, kind))
    return next(found, "dataclass" if class_name(value) else "json")


@dataclass
class Nodes:
    """What is to be written: groups' attributes by path, and arrays with their values."""

    groups: dict[str, dict[str, Any]] = field(default_factory=dict)
    arrays: list[tuple[ArraySpec, Any]] = field(default_factory=list)
    _uses: dict[str, int] = field(default_factory=dict)  # how often each path was asked for again

    def add(self, path: str, value: Any) -> None:
        self.groups[path] = {TYPE: (kind := type_of(value))}
        if kind == "array":
            self._array(path, "values", tuple(f"dim_{axis}" for axis in range(value.ndim)), value)
        elif kind in ("DataFrame", "Series"):
            self._frame(path, value if kind == "DataFrame" else value.to_frame(value.name))
        elif kind in ("Dataset", "DataArray"):
            self._labelled(path, value)
        else:
            numbers = map(str, count())

            def child(own: Any) -> Any:
                if type_of(own) not in _TYPES:
                    raise unsupported(own)
                self.add(f"{path}/{(name := next(numbers))}", own)
                return {"$group": name}

            self._array(path, "json", ("json",), np.array([json.dumps(to_document(value, child))], object))

    def _frame(self, path: str, frame: pd.DataFrame) -> None:
        index = frame.index
        counted = isinstance(index, pd.RangeIndex) and index.name is None and index.equals(pd.RangeIndex(len(index)))
        levels = [] if counted else [(name, index.get_level_values(at)) for at, name in enumerate(index.names)]
        layout = {
            key: [[plain_document(label), self._array(path, label, _ROWS, own.array)] for label, own in items]
            for key, items in (("index", levels), ("columns", frame.items()))
        }
        more = {"rows": len(frame), "column_levels": list(frame.columns.names), "attrs": frame.attrs}
        self.groups[path][_LAYOUT] = layout | plain_document(more)

    def _labelled(self, path: str, value: xr.Dataset | xr.DataArray) -> None:
        if stacked := [dim for dim, index in value.indexes.items() if isinstance(index, pd.MultiIndex)]:
            raise InputError(f"Cannot save the stacked axis {stacked[0]!r}. Use reset_index or unstack first.")
        held = {value.name: value} if isinstance(value, xr.DataArray) else value.data_vars
        layout: dict[str, list[Any]] = {"coordinates": [], "variables": []}
        for key, variables in zip(layout, (value.coords, held), strict=True):
            for label, own in variables.items():
                data = own.data if own.chunks else own.values
                name = self._array(path, label, tuple(map(str, own.dims)), data, _attributes(own.attrs))
                layout[key].append([plain_document(label), name])
        named = " ".join(name for _, name in layout["coordinates"])
        attrs = _attributes(value.attrs) if isinstance(value, xr.Dataset) else {}
        self.groups[path] = {"coordinates": named} | attrs | self.groups[path] | {_LAYOUT: layout | {"attrs": [*attrs]}}

    def _array(
        self, group: str, label: Hashable, dims: tuple[str, ...], values: Any, attrs: dict[str, Any] | None = None
    ) -> str:
        """Add an array and any companion, and return its name: the label, if that suits a path."""
        name = label if isinstance(label, str) and _SAFE_NAME.fullmatch(label) else "values"
        while (key := f"{group}/{name}".lower()) in self._uses:
            self._uses[key] += 1
            name = f"{name}_{self._uses[key]}"
        self._uses[key] = 0
        attrs = {**(attrs or {}), _DTYPE: _type_name(values.dtype)}
        if isinstance(values, pd.Categorical):
            own = self._array(group, f"{name}_categories", (f"{name}_categories",), values.categories.array)
            values, attrs[_CATEGORIES] = values.codes, {"array": own, "ordered": values.ordered}
        values, mask = _unmasked(values)
        if mask is not None and mask.any():
            attrs[_MASK] = self._array(group, f"{name}_missing", dims, mask)
        kind = values.dtype.kind
        if kind == "M":
            values = values if np.datetime_data(values.dtype)[0] in DATE_UNITS else values.astype("M8[s]")
            attrs |= date_attrs(values.dtype)
        elif kind not in "biufmOUST" or values.dtype.itemsize > 8 * (kind == "f") > 0:
            raise InputError(f"Cannot save {label!r}, of type {values.dtype}. Make it real numbers, dates or text.")
        elif kind == "S" and not np.asarray(values).tobytes().isascii():
            raise InputError(f"Cannot save {label!r}, whose bytes are not ASCII. Decode them, or view them as uint8.")
        values = values.view(np.int64) if kind in "mM" else values
        chunks = [max(1, size) for size in values.shape]
        while math.prod(chunks) > _CHUNK_VALUES:
            chunks[chunks.index(max(chunks))] = -(-max(chunks) // 2)
        dtype = np.dtype(object) if kind in "OUST" else values.dtype.newbyteorder("=")
        encoding, fill = (
            (Encoding.PLAIN_TEXT, "") if dtype.kind == "O" else (Encoding.PLAIN, np.zeros((), dtype).item())
        )
        spec = ArraySpec(f"{group}/{name}", dims, values.shape, tuple(chunks), dtype, encoding, fill, attrs)
        self.arrays.append((spec, values))
        return name


def _type_name(dtype: Any) -> str:
    """A time zone that pandas would not know again by its name, as dateutil's, becomes UTC."""
    if isinstance(dtype, pd.DatetimeTZDtype):
        try:
            pd.DatetimeTZDtype.construct_from_string(str(dtype))
        except TypeError:
            dtype = pd.DatetimeTZDtype(dtype.unit, "UTC")
    return str(dtype)


def _attributes(attrs: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): plain_document(own) for key, own in attrs.items() if not str(key).startswith("zgeno_")}


def _unmasked(values: Any) -> tuple[Any, Array | None]:
    """A NumPy or Dask array, and where it is missing, if it has no NaN or NaT to say so."""
    if isinstance(values, np.ma.MaskedArray):
        return values.data, np.ma.getmaskarray(values)
    if isinstance(values, da.Array):
        return _unmasked(values.compute()) if values.dtype == object else (values, None)
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return np.asarray(values.tz_convert(None)), None
    plain = getattr(values.dtype, "numpy_dtype", values.dtype)
    if plain is not values.dtype and plain.kind in "biuf" and not isinstance(values, pd.arrays.NumpyExtensionArray):
        return values.to_numpy(plain, na_value=plain.type(0)), np.asarray(values.isna())
    if (values := np.asarray(values)).dtype != object:
        return values, None
    mask = np.asarray(pd.isna(values))
    if (found := pd.api.types.infer_dtype(values[~mask])) not in ("string", "empty"):
        raise InputError(f"Cannot save objects of the kind {found!r} in an array. Make them numbers, dates or text.")
    return values, mask


@dataclass(frozen=True)
class NodeReader:
    store: Store
    classes: Sequence[type] = ()

    def value(self, path: str) -> Any:
        attrs = self.store.groups[path]
        kind, layout = attrs[TYPE], attrs.get(_LAYOUT, {})
        if kind == "array":
            return self._array(path, "values")
        if kind in ("DataFrame", "Series"):
            frame = self._frame(path, layout)
            return frame if kind == "DataFrame" else frame.iloc[:, 0].rename(from_document(layout["columns"][0][0]))
        if kind in ("Dataset", "DataArray"):
            coords, held = (
                {from_document(label): self._variable(path, name) for label, name in layout[key]}
                for key in ("coordinates", "variables")
            )
            if kind == "DataArray":
                ((label, variable),) = held.items()
                return xr.DataArray(variable, coords, name=label)
            return xr.Dataset(held, coords, {key: from_document(attrs[key]) for key in layout["attrs"]})
        document = json.loads(self._array(path, "json")[0])
        return from_document(document, lambda name: self.value(f"{path}/{int(name)}"), self.classes)

    def _spec(self, group: str, name: str) -> ArraySpec:
        return self.store.arrays[f"{group}/{name}".removeprefix(f"{SUBGROUP}/")]

    def _frame(self, path: str, layout: dict[str, Any]) -> pd.DataFrame:
        levels, columns = (
            [self._series(path, name).rename(from_document(label)) for label, name in layout[key]]
            for key in ("index", "columns")
        )
        frame = pd.DataFrame(dict(enumerate(columns)), None if columns else pd.RangeIndex(layout["rows"]))
        labels, names = [own.name for own in columns], from_document(layout["column_levels"])
        frame.columns = (
            pd.MultiIndex.from_tuples(labels, names=names)
            if len(names) > 1
            else pd.Index(labels, name=names[0], tupleize_cols=False)
        )
        if levels:
            frame.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0], levels[0].dtype)
        frame.attrs = from_document(layout["attrs"])
        return frame

    def _series(self, group: str, name: str) -> pd.Series:
        attrs, values = self._spec(group, name).attrs, self._array(group, name)
        if own := attrs.get(_CATEGORIES):
            categories = pd.Series(self._array(group, own["array"]))
            return pd.Series(pd.Categorical.from_codes(values, categories, own["ordered"]))
        dtype = pd.api.types.pandas_dtype(attrs[_DTYPE])
        if isinstance(dtype, pd.DatetimeTZDtype):
            return pd.Series(values).dt.tz_localize("UTC").dt.tz_convert(dtype.tz)
        series = pd.Series(np.asarray(values), dtype=dtype)
        return series.mask(values.mask) if np.ma.isMaskedArray(values) else series

    def _variable(self, group: str, name: str) -> xr.Variable:
        spec = self._spec(group, name)
        hidden = ("units", "calendar") if date_type(spec.attrs) else ()
        attrs = {key: from_document(own) for key, own in spec.attrs.items() if not key.startswith("zgeno_")}
        if math.prod(spec.shape) > LAZY_VALUES and spec.dtype.name == spec.attrs[_DTYPE] != "object":
            read = partial(_read_box, self.store, spec)
            data = lazy_array(read, spec.shape, spec.dtype, spec.chunks, uuid.uuid4().hex)
        else:
            data = self._array(group, name)
        return xr.Variable(
            spec.dims, data, {key: own for key, own in attrs.items() if key not in hidden}, fastpath=True
        )

    def _array(self, group: str, name: str) -> Array:
        spec = self._spec(group, name)
        values, dtype = read_array(self.store, spec), spec.attrs[_DTYPE]
        if (dates := date_type(spec.attrs)) is not None:
            values = values.view(dates)
        if re.fullmatch(r"(datetime|timedelta)64\[\w+\]|[<>|][US]\d+", dtype):
            values = (
                np.char.encode(values.astype(str)) if "|S" in dtype else values.astype(str if "U" in dtype else dtype)
            )
        if _MASK not in spec.attrs:
            return values
        mask = read_array(self.store, self._spec(group, spec.attrs[_MASK]))
        return np.where(mask, np.array(None), values) if values.dtype == object else np.ma.MaskedArray(values, mask)


def _read_box(store: Store, spec: ArraySpec, *box: range) -> Array:
    return read_array(store, spec, [np.arange(own.start, own.stop) for own in box])
