"""Reading cooler's HDF5 files, of one resolution or several."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zgeno.contacts import runs, schema
from zgeno.contacts.bins import Bins
from zgeno.contacts.formats.source import Options, Source, Tally, Triangles
from zgeno.contacts.levels import Column, Level, weight_attrs
from zgeno.contacts.sorting import Pixels
from zgeno.contacts.stored import widened
from zgeno.errors import InputError, ZgenoError, examples
from zgeno.kernels import Array
from zgeno.store.extras import optional_module
from zgeno.store.metadata import OWN_NAME

IDS = "bin1_id", "bin2_id"
CHROMOSOME_COLUMNS = "chromosome-columns"  # the attribute that keeps them, as lists by name
# Attributes that describe the file and its pixels, and so are not carried along.
_DERIVED = {"bin-size", "bin-type", "creation-date", "generated-by", "storage-mode", "nbins", "nchroms", "nnz", "sum"}
_DERIVED |= {"format", "format-url", "format-version", "cis", "id", "library-version"}


@contextmanager
def _opened(path: str, name: str) -> Iterator[Any]:
    h5py = optional_module("h5py", f"Reading {name}")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except ZgenoError:
        raise
    except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not a cooler file, or is damaged: {str(error).replace(path, name)}") from None


def open_cool(path: str, group: str, name: str, options: Options) -> list[Source]:
    with _opened(path, name) as file:
        if (root := file.get(group or "/")) is None:
            raise InputError(f"{name} has no group {group}. At its top it holds {examples(file)}.")
        if "pixels" in root:
            size = _bin_size(root) or (int(own) if (own := root.name.rpartition("/")[2]).isdigit() else 1)
            groups = {size: root}
        elif schema.RESOLUTIONS in root and len(root[schema.RESOLUTIONS]):
            groups = {int(key): own for key, own in root[schema.RESOLUTIONS].items()}
        else:
            raise InputError(f"{name} holds no matrix there, but {examples(root)}. Name its group as FILE::/GROUP.")
        chosen = [schema.choose_resolution(name, sorted(groups), own) for own in options.resolutions or sorted(groups)]
        return [_source(path, groups[own], name, own) for own in chosen]


def _bin_size(group: Any) -> int | None:
    size = str(_plain(group.attrs.get("bin-size")))
    return int(size) or None if size.isdigit() else None


def _source(path: str, group: Any, name: str, resolution: int) -> Source:
    names, table = _values(group["chroms/name"]).tolist(), group["bins"]
    edges = [table[own][:] for own in schema.COORDINATES]
    bins = Bins.from_edges(names, group["chroms/length"][:], edges, _bin_size(group), name)
    pixels = group["pixels"]
    fields = {key: pixels[key].dtype for key in sorted(pixels, key=lambda key: key != schema.COUNT) if key not in IDS}
    if wrong := [key for key, dtype in fields.items() if dtype.kind not in "biuf"]:
        raise InputError(f"{name}: the pixels' column {wrong[0]!r} does not hold numbers.")
    columns = {key: _column(key, own) for key, own in table.items() if key not in schema.COORDINATES}
    size = len(pixels[IDS[0]])
    if not fields or any(own.shape != (size,) for own in pixels.values()) or size < int(group.attrs.get("nnz", 0)):
        raise InputError(f"{name} is damaged: its pixels' columns are missing or cut short.")
    if any(own.values.shape != (len(bins),) for own in columns.values()):
        raise InputError(f"{name} is damaged: its bins' columns differ in length.")
    symmetric = _plain(group.attrs.get("storage-mode")) != "square"
    attrs = {key: _plain(value) for key, value in group.attrs.items() if key not in _DERIVED}
    if others := {key: _plain(_values(own)) for key, own in group["chroms"].items() if key not in ("name", "length")}:
        attrs[CHROMOSOME_COLUMNS] = others
    level = Level.on(bins, symmetric, fields, columns=columns, attrs=attrs)
    read = partial(_read, path, group.name, name, list(fields), len(bins), level.bits)
    pieces = [partial(read, slice(at, at + runs.RUN_PIXELS)) for at in range(0, size, runs.RUN_PIXELS)]
    triangles = Triangles.MIRRORED if symmetric else Triangles.AS_GIVEN
    return Source(name, replace(level, resolution=bins.size or resolution), triangles, pieces)


def _column(name: str, dataset: Any) -> Column:
    attrs = {key: _plain(value) for key, value in dataset.attrs.items() if key != OWN_NAME}
    marked = {schema.DIVISIVE: False} if "converged" in attrs else {}  # all that older coolers say of their weights
    return Column(_values(dataset), marked | weight_attrs(name) | attrs)


def _values(dataset: Any) -> Array:
    """Text and enumerations become strings."""
    if dataset.dtype.kind in "SO":
        return np.array(dataset.asstr("utf-8")[:], object)
    if labels := (dataset.dtype.metadata or {}).get("enum"):
        words = {code: word for word, code in labels.items()}
        return np.array([words.get(code, "") for code in dataset[:].tolist()], object)
    if dataset.dtype.kind not in "biuf":
        raise TypeError(f"{dataset.name} holds neither numbers nor text")
    return dataset[:].astype(dataset.dtype.newbyteorder("="))


def _plain(value: Any) -> Any:
    """An attribute as strict JSON, in which a number that is not finite is null."""
    text = json.dumps(
        value, default=lambda own: own.decode(errors="replace") if isinstance(own, bytes) else _listed(own)
    )
    return json.loads(text, parse_constant=lambda _: None)


def _listed(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else None


def _read(
    path: str, group: str, name: str, fields: list[str], size: int, bits: int, span: slice, tally: Tally
) -> Iterator[Pixels]:
    with _opened(path, name) as file:
        rows, columns, *values = (file[group]["pixels"][key][span] for key in (*IDS, *fields))
    for ids in rows, columns:
        if ids.min() < 0 or ids.max() >= size:
            at = int(((ids < 0) | (ids >= size)).argmax())
            raise InputError(f"{name}: pixel {span.start + at:,} is in bin {ids[at]}, but there are {size:,} bins.")
    found = Pixels.at(rows, columns, bits, list(map(widened, values)))
    del rows, columns, values, ids
    yield found
