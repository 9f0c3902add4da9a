"""Columns of sample data, from a table joined by ID or from the dataset, as numbers or as labels."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.tables import find_column, read_table
from zgeno.variants import columns
from zgeno.variants.schema import SAMPLES
from zgeno.variants.selection import positions_of

log = logging.getLogger(__name__)

SampleTable: TypeAlias = Url | pd.DataFrame
MISSING_WORDS = frozenset({"", ".", "na", "nan", "n/a", "#n/a", "null", "<na>"})
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_PLINK_MISSING = -9


@dataclass(frozen=True)
class SampleColumn:
    """One value for each of the dataset's samples: floats with NaN, or text with None."""

    name: str
    values: Array
    owner: str
    line_numbers: Array | None = None
    decimal_commas: bool = False  # certain, as between semicolons

    def labels(self) -> Array:
        if self.values.dtype == object:
            return self.values
        return np.array([None if np.isnan(value) else f"{value:.15g}" for value in self.values], object)

    def is_numeric(self) -> bool:
        """Whether most values are numbers. A stray word among them is then an error, not another category."""
        known = self.values[pd.notna(self.values)]
        return self.values.dtype != object or 2 * sum(bool(_NUMBER.fullmatch(word)) for word in known) >= len(known)

    def numbers(self, minus_nine_is_real: bool) -> Array:
        values = self._parse() if self.values.dtype == object else self.values
        if np.isinf(values).any():
            raise self._error(int(np.argmax(np.isinf(values))), "is not finite")
        others = values[(values != _PLINK_MISSING) & ~np.isnan(values)]
        coded = np.flatnonzero(values == _PLINK_MISSING)
        if len(coded) and len(others) and not minus_nine_is_real:
            far = others.min() - _PLINK_MISSING > min(8.0, others.std())
            if far or (len(coded) > 1 and np.mean(others != np.rint(others)) > 0.95):
                raise self._error(
                    int(coded[0]),
                    "looks like a code for a missing value. Pass --missing=-9 if it is, or --missing=NA if it is real",
                )
        return values

    def _parse(self) -> Array:
        rows = np.flatnonzero(pd.notna(self.values))
        words = [word.replace("\N{MINUS SIGN}", "-") for word in self.values[rows]]
        for row, word in zip(rows, words, strict=True):
            if not _NUMBER.fullmatch(word):
                raise self._error(row, "is not a number. Write NA for a missing value, or name its code with --missing")
        commas = [i for i, word in enumerate(words) if "," in word]
        grouped = not self.decimal_commas and all(_GROUPED.fullmatch(words[i]) for i in commas)
        if commas and (grouped or any("." in word for word in words)):
            raise self._error(
                rows[commas[0]], "could be a decimal or thousands. Write the column without grouping digits"
            )
        values = np.full(len(self.values), np.nan)
        values[rows] = [float(word.replace(",", ".")) for word in words]
        return values

    def _error(self, row: int | np.integer, problem: str) -> InputError:
        where = "" if self.line_numbers is None else f", line {self.line_numbers[row]}"
        return InputError(f"{self.owner}{where}: {str(self.values[row])!r} in {self.name!r} {problem}.")


def sample_columns(
    ds: xr.Dataset,
    names: Sequence[str | None],
    table: SampleTable | None = None,
    missing: Collection[str] = (),
    storage_options: StorageOptions = None,
) -> list[SampleColumn]:
    """Find each name in the table, or else in the dataset, with or without `sample_`. None is the table's first."""
    frame, owner, lines, separator = _read(table, [name for name in names if name], storage_options)
    rows = np.empty(0, int) if table is None else _join(frame, owner, columns.sample_ids(ds))
    own = {str(name): name for name, variable in ds.variables.items() if SAMPLES in variable.dims}
    found = []
    for name in names:
        if name is None and len(frame.columns) != 1:
            raise InputError(f"Say which column of {owner} to use: {examples(frame.columns)}.")
        name = name or frame.columns[0]
        if (index := find_column(frame.columns, name, owner)) is not None:
            values = _typed(frame.iloc[:, index], missing)
            values = values[rows]
            values[rows < 0] = None if values.dtype == object else np.nan
            found.append(SampleColumn(name, values, owner, None if lines is None else lines[rows], separator == ";"))
        elif (key := own.get(name, own.get(f"sample_{name}"))) and not str(key).startswith(("call_", "variant_")):
            variable = columns.column(ds, str(key), (SAMPLES,))
            assert variable is not None
            found.append(SampleColumn(name, _typed(pd.Series(variable.values), missing), "the dataset"))
        else:
            known = [key.removeprefix("sample_") for key in own if key.startswith("sample_") and key != "sample_id"]
            raise unknown_name("column", name, [*frame.columns, *known])
    return found


def _typed(series: pd.Series, missing: Collection[str]) -> Array:
    codes = [float(word) for word in missing if _NUMBER.fullmatch(word) and "," not in word]
    if pd.api.types.is_numeric_dtype(series):
        values = series.to_numpy(float, na_value=np.nan)
        return np.where(np.isin(values, codes), np.nan, values)
    absent = MISSING_WORDS | {word.casefold() for word in missing}

    def is_missing(word: str) -> bool:
        return word.casefold() in absent or bool(
            codes and _NUMBER.fullmatch(word) and float(word.replace(",", ".")) in codes
        )

    return np.array(
        [None if is_missing(word) else word for word in map(str.strip, columns.as_text(series, ""))], object
    )


def _read(
    table: SampleTable | None, wanted: list[str], storage_options: StorageOptions
) -> tuple[pd.DataFrame, str, Array | None, str]:
    """The table indexed by its ID columns, its name, its line numbers and its separator."""
    lines, separator = None, ""
    if table is None:
        return pd.DataFrame(), "the table", lines, separator
    if isinstance(table, pd.DataFrame):
        labelled = table.index.name is not None or not pd.api.types.is_integer_dtype(table.index)
        frame, owner = table.reset_index(allow_duplicates=True) if labelled else table, "the table"
    else:
        read = read_table(Location.of(table, storage_options), wanted)
        frame = pd.DataFrame([row[: len(read.header)] for row in read.rows], dtype=object).reindex(
            columns=range(len(read.header))
        )
        frame, owner, lines, separator = (
            frame.set_axis(read.header, axis=1),
            read.name,
            np.array(read.line_numbers),
            read.separator,
        )
        frame = frame.loc[:, [bool(name) or frame.iloc[:, i].fillna("").any() for i, name in enumerate(read.header)]]
    header = [str(name) for name in frame.columns]
    lowered = [name.lstrip("#").lower() for name in header]
    keys = 2 if lowered[:2] == ["fid", "iid"] else 1
    # R and pandas write row numbers first, under no heading.
    counted = lowered[:1] == [""] and len(header) > 2 and header[1] not in wanted
    if counted and list(map(str, frame.iloc[:, 0])) in ([str(i + base) for i in range(len(frame))] for base in (0, 1)):
        frame, header = frame.iloc[:, 1:], header[1:]
    if not len(frame) or len(header) <= keys:
        raise InputError(f"{owner} needs a header, and rows with a sample ID and at least one value.")
    index = pd.MultiIndex.from_arrays([columns.as_text(frame.iloc[:, key], "") for key in range(keys)])
    return frame.iloc[:, keys:].set_axis(header[keys:], axis=1).set_axis(index), owner, lines, separator


def _join(frame: pd.DataFrame, owner: str, samples: Array) -> Array:
    """The table's row for each sample, or -1."""
    spellings = [np.array([key[-1].strip() for key in frame.index], object)]
    if frame.index.nlevels == 2:
        spellings.append(np.array(["_".join(key) for key in frame.index], object))
    ids, places = max(((own, positions_of(own, samples)) for own in spellings), key=lambda pair: np.sum(pair[1] >= 0))
    matched = np.flatnonzero(places >= 0)
    if not len(matched):
        raise InputError(
            f"No ID in the first column of {owner} ({examples(ids, 3)}) "
            f"is a sample of the dataset ({examples(samples, 3)})."
        )
    if (repeated := np.flatnonzero(np.bincount(places[matched]) > 1)).size:
        raise InputError(f"{owner} has more than one row for {examples(samples[repeated])}. Keep one for each sample.")
    rows = np.full(len(samples), -1)
    rows[places[matched]] = matched
    log.info(
        "Matched %s samples to %s; %s of its rows and %s samples have no match.",
        *(f"{len(matched):,}", owner, f"{len(ids) - len(matched):,}", f"{len(samples) - len(matched):,}"),
    )
    return rows
