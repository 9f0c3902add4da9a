"""Adding a table's columns to a store as typed variables, and listing and removing them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, counted, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store import compressors, parallel
from zgeno.store.arrays import read_array, write_array
from zgeno.store.column_types import BOOLEAN, CATEGORY, DATE, DATES, NUMBER, TEXT, Column, declared_type
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.manifest import Entry
from zgeno.store.metadata import SUBGROUP, ArraySpec
from zgeno.store.plain_arrays import TYPE, date_attrs, dates_as_floats
from zgeno.store.reading import Store, open_store
from zgeno.store.tables import Table, TableSource, is_sample_heading, read_table
from zgeno.store.updating import Update, update_store
from zgeno.store.words import simplified
from zgeno.variants import columns as dataset_columns
from zgeno.variants import schema
from zgeno.variants.dataset import build_dataset
from zgeno.variants.definitions import NAME_ATTRIBUTE
from zgeno.variants.layout import Layout
from zgeno.variants.sample_tables import Join, NoMatchError, join_samples
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.settling import named
from zgeno.variants.variant_lists import has_places, join_variants
from zgeno.variants.views import View
from zgeno.variants.writer import plain_spec

log = logging.getLogger(__name__)

_AXES = {"sample": SAMPLES, "variant": VARIANTS}
_COMPRESSOR = compressors.describe("zstd:2", np.dtype(float))  # on measurements, as small as level 3 in half the time


def annotate(
    store: Url,
    table: TableSource,
    *,
    on: str | None = None,
    columns: str | Sequence[str] | Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    missing: str | float | Collection[Any] = (),
    id_column: str | None = None,
    by_order: bool = False,
    sheet: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Join a table to a store's samples or variants, and keep its columns as typed variables. Return their names.

    The genotypes are not touched, and a failure leaves the store as it was.

    Parameters
    ----------
    store
        Path or URL of the store.
    table
        A DataFrame, or the path or URL of delimited text, a workbook, Parquet, or PLINK's ``.fam`` or ``.psam``.
    on
        ``"samples"`` or ``"variants"``. By default, whichever the table's IDs or places match.
    columns
        The columns to keep, or a mapping from their headings to new names. By default, all.
    types
        For some columns: ``"number"``, ``"boolean"``, ``"category"``, ``"text"``, ``"date"`` or ``"date:%d/%m/%Y"``.
    missing
        Further codes for a missing value, such as -9. With ``"NA"`` among them, -9 is a real value.
    id_column
        The heading of the IDs, if they are not found by themselves.
    by_order
        The table has no IDs, but a row for each sample in order.
    sheet
        Of a workbook; by default the first that names a sample, or else the largest.
    overwrite
        Replace columns of the same names. One that holds no value is replaced anyway.
    storage_options
        Options for the fsspec file systems.

    Examples
    --------
    >>> zgeno.annotate("cohort.zarr", "phenotypes.tsv", columns=["height"])
    ['sample_height']
    >>> zgeno.open_dataset("cohort.zarr").sample_height.dtype
    dtype('float64')
    """
    if on is not None and (on := _AXES.get(on.lower().removesuffix("s"), on)) not in _AXES.values():
        raise unknown_name("axis", on, _AXES.values())
    columns = [columns] if isinstance(columns, str) else columns
    wanted = dict(columns) if isinstance(columns, Mapping) else dict.fromkeys(columns or (), "")
    codes = [str(code) for code in ([missing] if isinstance(missing, str | int | float) else missing)]
    with update_store(store, storage_options, schema.KIND) as update:
        ds = build_dataset(update.store, View.to_dask)
        read = read_table(table, list(wanted), dataset_columns.sample_ids(ds), sheet, storage_options)
        dim, join = _join(read, ds, on, id_column, by_order)
        chosen = {_place(read, join, name): new for name, new in wanted.items()} or dict.fromkeys(join.names, "")
        if not chosen:
            raise InputError(f"{read.name} has no columns besides its IDs.")
        prefix, declared = (
            f"{dim[:-1]}_",
            {_place(read, join, name): declared_type(str(own)) for name, own in (types or {}).items()},
        )
        names = [prefix + (new or join.names[place]).removeprefix(prefix) for place, new in chosen.items()]
        paths, replaced = _make_room(update, names, dim, overwrite)
        tasks = [
            (place, name, path, declared.get(place)) for place, name, path in zip(chosen, names, paths, strict=True)
        ]
        written = parallel.run_here(partial(_write_column, update, read, join, dim, codes), tasks)
        for spec, entries in written:
            update.add([spec], entries)
    kinds = Counter(spec.attrs[TYPE] for spec, _ in written)
    log.info("Added %s (%s).", examples(names, 8), ", ".join(f"{kind}: {count}" for kind, count in kinds.items()))
    if replaced:
        lacking = int(np.sum(join.rows < 0))
        gone = f", now missing for the {counted(lacking, dim)} with no row" * bool(lacking)
        log.info("Replaced %s%s.", examples(replaced, 8), gone)
    return names


def list_columns(store: Url, *, storage_options: StorageOptions = None) -> pd.DataFrame:
    """A store's sample and variant columns, by ``name``: each one's ``type``, and how many values are ``missing``.

    Examples
    --------
    >>> _ = zgeno.annotate("cohort.zarr", "phenotypes.tsv", columns=["height"])
    >>> zgeno.list_columns("cohort.zarr").loc["sample_height", "type"]
    'number'
    """
    opened = open_store(store, schema.KIND, storage_options)
    rows = parallel.run_here(partial(_describe, opened), list(filter(_is_column, opened.arrays.values())))
    return pd.DataFrame(rows, columns=["name", "type", "missing"]).set_index("name")


def remove_columns(store: Url, names: str | Sequence[str], *, storage_options: StorageOptions = None) -> None:
    """Remove sample or variant columns, named with or without their ``sample_`` or ``variant_``.

    Examples
    --------
    >>> _ = zgeno.annotate("cohort.zarr", "phenotypes.tsv", columns=["height"])
    >>> zgeno.remove_columns("cohort.zarr", "height")
    >>> "sample_height" in zgeno.open_dataset("cohort.zarr")
    False
    """
    with update_store(store, storage_options, schema.KIND) as update:
        known = [name for name, spec in update.store.arrays.items() if _is_column(spec)]
        for name in [names] if isinstance(names, str) else names:
            found = [name] if name in known else [own for own in known if own.partition("_")[2] == name]
            if len(found) > 1:
                raise InputError(f"{name!r} could mean {' or '.join(found)}. Say which.")
            if not found and not {name, f"sample_{name}", f"variant_{name}"}.isdisjoint(update.store.arrays):
                raise InputError(f"{name!r} is part of the genotype data. `zgeno copy --fields ^NAME` drops a field.")
            if not found:
                raise unknown_name("column", name, [own.partition("_")[2] for own in known])
            update.remove(found[0])


def _join(table: Table, ds: xr.Dataset, on: str | None, id_column: str | None, by_order: bool) -> tuple[str, Join]:
    if by_order and on == VARIANTS:
        raise InputError("Variants are matched by place or by ID, never by order.")
    if not on and any(is_sample_heading(own) and simplified(own) != "id" for own in table.header):
        on = SAMPLES
    if on == VARIANTS or (not (on or by_order) and has_places(table)):
        return VARIANTS, join_variants(table, ds, id_column)
    try:
        return SAMPLES, join_samples(table, ds, id_column, by_order)
    except NoMatchError as error:
        if not on:
            with suppress(NoMatchError):
                return VARIANTS, join_variants(table, ds, id_column)
        also = "" if on else " Nor is any a variant's."
        raise InputError(
            f"{error}{also} --id-column names the IDs, and --by-order takes a table that has none."
        ) from None


def _place(table: Table, join: Join, name: str) -> int:
    if (place := join.find(table, name)) is None:
        raise unknown_name("column", name, join.names.values())
    return place


def _is_column(spec: ArraySpec) -> bool:
    """A variable along one axis that is not the genotype file's."""
    prefix = spec.name.partition("_")[0]
    imported = spec.name in schema.RESERVED or NAME_ATTRIBUTE in spec.attrs or schema.OWNER in spec.attrs
    return spec.dims == (_AXES.get(prefix),) and not imported


def _make_room(update: Update, names: list[str], dim: str, overwrite: bool) -> tuple[list[str], list[str]]:
    """Remove the columns that new ones replace. Give each new one's path, and those removed that held values."""
    arrays, rename = update.store.arrays, "Rename it, as by --columns NEW=OLD, or leave it out."
    if repeated := [name for name, count in Counter(map(str.casefold, names)).items() if count > 1]:
        raise InputError(f"More than one column would be {examples(repeated)}. Rename one in the table.")
    own, known = {name.casefold(): name for name, spec in arrays.items() if _is_column(spec)}, {*arrays, *names}
    for name in names:
        if name in schema.RESERVED or (name in arrays and name not in own.values()):
            raise InputError(f"{name} is part of the genotype data, so no column can have that name. {rename}")
        if dim == VARIANTS and name.endswith(schema.COMPANIONS) and name.rpartition("_")[0] in known:
            raise InputError(f"{name} would be read as the flags of {name.rpartition('_')[0]}. {rename}")
    replaced = [own[name.casefold()] for name in names if name.casefold() in own]
    held = [name for name in replaced if not _is_blank(update.store, arrays[name])]
    if held and not overwrite:
        raise InputError(
            f"{update.store.root.name} already has {examples(held)}. "
            "Pass --overwrite to replace whole columns, or choose and rename others with --columns."
        )
    for name in replaced:
        update.remove(name)
    places = Layout(False)
    for name, spec in arrays.items():
        if name not in replaced and not spec.group:
            places.folder(name)
    return [f"{SUBGROUP}/" * (dim == VARIANTS) + places.folder(name) for name in names], held


def _write_column(
    update: Update, table: Table, join: Join, dim: str, missing: list[str], task: tuple[int, str, str, str | None]
) -> tuple[ArraySpec, list[Entry]]:
    place, name, path, declared = task
    column = table.column(place, join.names[place], missing, declared)
    values, attrs = _stored_values(column, join.rows), {TYPE: column.type} | named(name, path)
    attrs |= date_attrs(DATES) if column.type == DATE else {}
    calls = update.store.arrays[schema.GENOTYPE]
    spec = plain_spec(path, (dim,), values.shape, values.dtype, dict(zip(calls.dims, calls.chunks, strict=True)), attrs)
    spec = replace(spec, compressor=_COMPRESSOR)
    return spec, write_array(update.draft, spec, values)


def _stored_values(column: Column, rows: Array) -> Array:
    """Along the axis. Booleans and counts keep those types if none is missing; -1 and -2 would read as marks."""
    if (kind := column.type) in (CATEGORY, TEXT):
        return np.append(column.labels(schema.MISSING_TEXT), np.array(schema.MISSING_TEXT, object))[rows]
    values = np.append(dates_as_floats(column.values()) if kind == DATE else column.values(), np.nan)[rows]
    if kind == DATE or not (values.min() >= 0 and values.max() < 2**53 and (values == np.rint(values)).all()):
        return values
    return values.astype(bool if kind == BOOLEAN else np.int64)


def _describe(store: Store, spec: ArraySpec) -> tuple[str, str, int]:
    kind = spec.attrs.get(TYPE) or {"O": TEXT, "b": BOOLEAN}.get(spec.dtype.kind, NUMBER)
    return spec.name, kind, int(np.count_nonzero(_absent(read_array(store, spec))))


def _is_blank(store: Store, spec: ArraySpec) -> bool:
    """As the pedigree of a PLINK fileset that has none."""
    values = read_array(store, spec)
    return bool((_absent(values) | (values.dtype == object and TYPE not in spec.attrs and values == "0")).all())


def _absent(values: Array) -> Array:
    return (values == schema.MISSING_TEXT) | (values == "") if values.dtype == object else pd.isna(values)
