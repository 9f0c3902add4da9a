"""Columns of sample data, from a table joined by ID or from the dataset, as numbers or as labels."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from zgeno.errors import InputError, counted, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store.column_types import BOOLEAN, CATEGORY, DATE, NUMBER, TEXT, Column, arrow_cells
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.plain_arrays import TYPE
from zgeno.store.tables import Table, TableSource, find_column, is_number, read_table
from zgeno.store.texts import names_in, read_lines
from zgeno.store.words import is_key_heading, phenotype_names, simplified
from zgeno.variants import columns
from zgeno.variants.batch import require_distinct
from zgeno.variants.schema import SAMPLE_ID, SAMPLES

log = logging.getLogger(__name__)

_DAY = np.timedelta64(1, "D")


class Join(NamedTuple):
    """How a table lies along an axis of a dataset."""

    rows: Array  # the table's row for each sample or variant, or -1
    names: dict[int, str]  # the columns that are not keys, by their place in the table

    def find(self, table: Table, name: str) -> int | None:
        """The place of a column. Where there is no header, a number counts from the first that is not a key."""
        if not any(table.header) and name.isdecimal() and 0 < int(name) <= len(self.names):
            return list(self.names)[int(name) - 1]
        index = find_column(self.names.values(), name, table.name)
        return None if index is None else list(self.names)[index]

    def column(self, table: Table, place: int, name: str, missing: Collection[str]) -> SampleColumn:
        return SampleColumn(name, table.column(place, self.names[place], missing), self.rows)


class NoMatchError(InputError):
    """No row of a table belongs to the axis."""


@dataclass(frozen=True)
class SampleColumn:
    """One value for each of the dataset's samples."""

    name: str
    column: Column
    rows: Array

    @property
    def type(self) -> str:
        return self.column.type

    @property
    def values(self) -> Array:
        """`numbers` if the column is numeric, and otherwise `labels`."""
        return self.numbers() if self.is_numeric() else self.labels()

    def is_numeric(self) -> bool:
        """True of booleans and dates too."""
        return self.type not in (CATEGORY, TEXT)

    def labels(self) -> Array:
        """Text, with None where a value is missing."""
        return np.append(self.column.labels(), np.array([None]))[self.rows]

    def numbers(self) -> Array:
        """Floats, with NaN where a value is missing. Booleans are 0 and 1, and dates are days since 1970."""
        values = self.column.values() if self.is_numeric() else self.column.numbers()
        values = (values - np.datetime64("1970")) / _DAY if self.type == DATE else values
        values = np.append(values, np.nan)[self.rows]
        if np.isinf(values).any():
            raise self.column.error(self.rows[np.isinf(values)], "is not finite")
        return values


def sample_columns(
    ds: xr.Dataset,
    names: Sequence[str | None],
    table: TableSource | None = None,
    missing: Collection[str] = (),
    storage_options: StorageOptions = None,
) -> list[SampleColumn]:
    """Find each name in the table, or else in the dataset, with or without `sample_`. None is the table's only one.

    The columns of a table without a header are `phenotype`, `phenotype2` and so on, or just 1, 2 and so on.
    """
    read, join = None, Join(np.empty(0, int), {})
    if table is not None:
        ids = columns.sample_ids(ds)
        read = read_table(table, [name for name in names if name], ids, storage_options=storage_options)
        join = join_samples(read, ds)
    owner, own, found = read.name if read else "the table", stored_names(ds), []
    for name in names:
        if name is None and len(join.names) != 1:
            raise InputError(f"Say which column of {owner} to use: {examples(join.names.values())}.")
        name = name or next(iter(join.names.values()))
        if read and (place := join.find(read, name)) is not None:
            found.append(join.column(read, place, name, missing))
        elif (
            index := find_column(own, name if name in own else name.removeprefix("sample_"), "The dataset")
        ) is not None:
            found.append(stored_column(ds, list(own.values())[index], name, missing))
        else:
            raise unknown_name("column", name, [*join.names.values(), *(key for key in own if key != "id")])
    return found


def sample_groups(
    ds: xr.Dataset, by: Any, table: TableSource | None = None, storage_options: StorageOptions = None
) -> tuple[Array, list[Any]]:
    """Each sample's group, or -1, and the groups' labels in order.

    `by` names a column of the table or the dataset, or gives labels: by sample name, or one for each sample in order.
    """
    if by is None or isinstance(by, str):
        labels = sample_columns(ds, [by], table, storage_options=storage_options)[0].labels()
    elif (named := pd.Series(by) if isinstance(by, dict) else columns.by_sample_name(by)) is not None:
        labels = sample_columns(ds, [None], named.to_frame("group").rename_axis("sample"))[0].labels()
    else:
        labels = np.asarray(by)
        if labels.shape != (size := columns.genotypes(ds).sizes[SAMPLES],):
            raise InputError(f"There are {labels.size:,} group labels, but {size:,} samples.")
    codes, distinct = pd.factorize(labels, sort=True)
    if not len(distinct):
        raise InputError("No sample has a group.")
    if (codes < 0).any():
        log.info("Left out %s samples that have no group.", f"{np.sum(codes < 0):,}")
    return codes, list(distinct)


def listed_samples(ds: xr.Dataset, file: Location) -> list[str]:
    """The names in a file that has one on each line, or FID and IID as for PLINK's --keep."""
    known, lines = set(columns.sample_ids(ds)), read_lines(file)
    rows = [[line] if line in known else line.split() for line in map(str.strip, lines) if line]
    if rows and rows[0][0] == "#IID":
        return [cells[0] for cells in rows[1:]]
    if has_header := bool(rows) and rows[0][0] in ("#FID", "FID"):
        rows = rows[1:]
    names = [both if (both := "_".join(cells[:2])) in known else cells[1] for cells in rows if len(cells) > 1]
    if len(names) == len(rows) and not known.isdisjoint(names):
        return names
    return names_in(lines, file)[has_header:]


def stored_names(ds: xr.Dataset) -> dict[str, str]:
    """The dataset's variables of sample data, by their names without `sample_`."""
    return {
        name.removeprefix("sample_"): name
        for name, variable in ((str(name), variable) for name, variable in ds.variables.items())
        if name != SAMPLES and (name.startswith("sample_") or variable.dims == (SAMPLES,))
    }


def stored_column(ds: xr.Dataset, key: str, name: str, missing: Collection[str] = ()) -> SampleColumn:
    variable = columns.column(ds, key, (SAMPLES,))
    assert variable is not None
    values, declared = pd.Series(columns.values_of(variable), name=key), ds.variables[key].attrs.get(TYPE, "")
    # The attribute may have come along with values that were computed from the column.
    holds = {BOOLEAN: values.dropna().isin([0, 1]).all(), NUMBER: values.dtype.kind in "iuf"}
    holds |= dict.fromkeys((CATEGORY, TEXT), values.dtype.kind == "O")
    declared = TEXT if key == SAMPLE_ID else declared if holds.get(declared) else None
    # Whether a -9 is real was settled when the column was stored.
    column = Column(
        name, arrow_cells(values), "the dataset", None, declared, [*missing, *["NA"] * bool(declared)], False
    )
    return SampleColumn(name, column, np.arange(len(values)))


def join_samples(table: Table, ds: xr.Dataset, id_column: str | None = None, by_order: bool = False) -> Join:
    """Match rows to samples by the column of IDs that finds the most, with or without a family's before it."""
    samples, header = columns.sample_ids(ds), table.header
    if not table.rows:
        raise InputError(f"{table.name} needs a header, and rows with a sample ID and at least one value.")
    if by_order or (id_column is None and _lacks_ids(table)):
        return _join_by_order(table, len(samples))
    known = pa.array(samples, pa.large_string())
    if len(pc.unique(known)) < len(known):
        require_distinct(samples.tolist(), "The dataset")
    trials = []
    if accented := not pc.all(pc.string_is_ascii(known)).as_py():  # which programs spell in two ways
        known = pc.utf8_normalize(known, "NFC")
    for keys in _possible_keys(table, id_column):
        own = table.words(keys[-1])
        joined = [pc.binary_join_element_wise(table.words(keys[0]), own, pa.scalar("_", own.type))] * (len(keys) > 1)
        for ids in (own, *joined):
            places = pc.index_in(pc.utf8_normalize(ids, "NFC") if accented else ids, known).fill_null(-1).to_numpy()
            trials.append((np.count_nonzero(np.bincount(places + 1)[1:]), keys, ids, places))
    found, keys, ids, places = max(trials, key=lambda trial: trial[0])
    if not found:
        where = f"the column {header[keys[-1]]!r}" if header[keys[-1]] else f"column {keys[-1] + 1}"
        raise NoMatchError(
            f"No ID in {where} of {table.name} ({examples(ids[:4].to_pylist(), 3)}) "
            f"is a sample of the dataset ({examples(samples, 3)})."
        )
    rows = rows_by_place(table, np.flatnonzero(places >= 0), places[places >= 0], len(samples), ids, SAMPLES)
    names = data_columns(table, keys)
    if table.is_plink and len(keys) > 1:
        names = {keys[0]: "family", **names}
    return Join(rows, names)


def rows_by_place(
    table: Table, rows: Array, places: Array, size: int, ids: pa.Array, dim: str, may_repeat: bool = False
) -> Array:
    """From pairs of a row and a place along an axis: each place's row, or -1."""
    by_place = np.full(size, -1)
    by_place[places] = rows
    if not may_repeat and len(repeated := rows[by_place[places] != rows]):
        again = by_place[places[by_place[places] != rows][0]]
        lines = "" if table.lines is None else f" (see lines {table.lines[repeated[0]]} and {table.lines[again]})"
        raise InputError(
            f"{table.name} has more than one row for {examples(pc.unique(ids.take(repeated))[:6].to_pylist())}{lines}. "
            f"Keep one for each {dim[:-1]}."
        )
    matched = np.count_nonzero(by_place >= 0)
    strangers = np.flatnonzero(np.bincount(rows, minlength=table.rows) == 0)
    shown = examples(ids.take(strangers[:4]).to_pylist(), 3)
    unknown = f" No {dim[:-1]} matches {len(strangers):,} of its rows: {shown}." * bool(len(strangers))
    log.info("Matched %s of %s to %s.%s", f"{matched:,}", counted(size, dim), table.name, unknown)
    return by_place


def data_columns(table: Table, keys: Collection[int]) -> dict[int, str]:
    """Without keys, row numbers and empty columns. Any other column that has no heading is named by its place."""
    places = [at for at, name in enumerate(table.header) if at not in keys and (name or not table.is_empty(at))]
    if not any(table.header):
        return dict(zip(places, phenotype_names(len(places)), strict=True))
    return {at: table.header[at] or f"column{at + 1}" for at in places if at or not _counts_rows(table)}


def _possible_keys(table: Table, id_column: str | None) -> list[tuple[int, ...]]:
    """Columns of IDs, each perhaps after one of families; the likeliest first."""
    header, family = table.header, table.find("fid", "familyid", "famid")
    if id_column is not None:
        if (place := find_column(header, id_column, table.name)) is None:
            raise unknown_name("column", id_column, header)
        return [(family, place) if family is not None and simplified(id_column) == "iid" else (place,)]
    if (place := table.find("iid")) is not None:
        return [(place,) if family is None else (family, place)]
    first = next(at for at in range(len(header)) if header[at] or not table.is_empty(at))
    if not any(header):
        return [(first, first + 1)] * (len(header) > first + 2) + [(first,)]
    named: list[tuple[int, ...]] = [(at,) for at, name in enumerate(header) if is_key_heading(name) and at != family]
    if _counts_rows(table) and len(header) > 2:  # which may equal IDs that are numbers, so they come last
        return named or [(1,), (0,)]
    return named if named and header[first] and table.words(first)[:1].to_pylist() == ["1"] else [*named, (first,)]


def _counts_rows(table: Table) -> bool:
    """R and pandas write row numbers first, under no heading."""
    if table.header[0] not in ("", "Unnamed: 0"):
        return False
    return any(table.words(0).equals(pa.array(np.arange(table.rows) + base).cast(pa.large_string())) for base in (0, 1))


def _lacks_ids(table: Table) -> bool:
    """As GEMMA's phenotypes and covariates: no header, and only numbers, of which the first could not be IDs."""
    if any(table.header):
        return False
    leading = [pc.unique(table.words(place)).to_pylist() for place in range(min(2, len(table.header)))]
    if not all(is_number(word) for words in leading for word in words):
        return False
    return len(leading) == 1 or not any(
        2 * sum(word.isdecimal() for word in words) > table.rows for words in leading[: len(table.header) - 1]
    )


def _join_by_order(table: Table, samples: int) -> Join:
    if table.rows != samples:
        raise InputError(
            f"{table.name} has no IDs, so it needs a row for each of the {samples:,} samples, in their order, but it "
            f"has {table.rows:,}. If only some samples were chosen, first `zgeno annotate` the whole store with it."
        )
    log.info("%s has no IDs, so its %s rows are taken in the order of the samples.", table.name, f"{samples:,}")
    return Join(np.arange(samples), data_columns(table, ()))
