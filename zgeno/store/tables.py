"""Reading tables as people save them: any common separator, a BOM, CRLF, blank rows, a title on top, or no header."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.column_types import CATEGORY, NUMBER, TEXT, Column, arrow_cells
from zgeno.store.grids import HEAD_ROWS, Grid, read_sheet, split_text
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.texts import decoded, read_bytes
from zgeno.store.words import PLINK_MISSING, SEXES, is_key_heading, is_missing, phenotype_names, simplified

TableSource: TypeAlias = Url | pd.DataFrame | pd.Series
_WORKBOOK_MAGIC, _PARQUET_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"
_PLINK_NAMES = {"pat": "father", "mat": "mother", "sex": "sex"}
_FAM = ["FID", "IID", *_PLINK_NAMES.values()]
# Headings, once `simplified`, that tell a header from a title or from data.
_SAMPLE_KEY = re.compile(r"[ie]?id|(sample|subject|individual|participant)(id|name)?")
_IDENTIFIER = re.compile(r"(?i:(.*[_. ])?[fis]?id|family|father|mother)|.*[a-z]I[Dd]")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = r"^[+-]?(0,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))$"  # and no grouping of thousands


@dataclass(frozen=True, eq=False)
class Table:
    """Columns that are cut out and typed only when they are asked for."""

    name: str
    header: list[str]  # all empty if there is none
    rows: int
    cells: Callable[[int], pa.Array]
    lines: Array | None = None
    commas: bool | None = False
    types: dict[int, str] = field(default_factory=dict)  # those that the format states
    is_plink: bool = False

    def column(self, place: int, name: str, missing: Collection[str] = (), declared: str | None = None) -> Column:
        cells = self.cells(place)
        parents = {"pat", "mat"} if {"pat", "mat"} <= set(map(simplified, self.header)) else ()
        if not declared and (_IDENTIFIER.fullmatch(name) or is_sample_heading(name) or simplified(name) in parents):
            declared = TEXT
        missing = [*missing, *[str(PLINK_MISSING), "NONE"] * self.is_plink]
        if self.is_plink and name == _PLINK_NAMES["sex"]:
            codes = pc.index_in(pc.utf8_lower(cells), pa.array(SEXES))
            cells, declared = pa.array(SEXES.values()).take(codes), declared or NUMBER
        return Column(name, cells, self.name, self.lines, declared or self.types.get(place), missing, self.commas)

    def words(self, place: int) -> pa.LargeStringArray:
        """A column of keys, as text."""
        cells = self.cells(place)
        if pa.types.is_floating(cells.type):  # as whole numbers become beside a gap
            cells = pa.array([own if own is None else f"{own:.15g}" for own in cells.to_pylist()])
        return cells.cast(pa.large_string()).fill_null("")

    def is_empty(self, place: int) -> bool:
        return not pc.any(pc.not_equal(self.words(place), "")).as_py()

    def find(self, *headings: str) -> int | None:
        """The column with the first of these `simplified` headings that there is."""
        own = [simplified(name) for name in self.header]
        return next((own.index(heading) for heading in headings if heading in own), None)


def is_sample_heading(heading: str) -> bool:
    return bool(_SAMPLE_KEY.fullmatch(simplified(heading)))


def is_number(word: str) -> bool:
    """Or the lack of one."""
    return bool(_NUMBER.fullmatch(word)) or is_missing(word)


def read_table(
    source: TableSource | Location,
    wanted: Collection[str] = (),
    ids: Collection[str] = (),
    sheet: str | None = None,
    storage_options: StorageOptions = None,
) -> Table:
    """Read text, a workbook, Parquet or a DataFrame.

    Naming some `wanted` columns helps to tell the header from a title, and known `ids` to tell it from data.
    """
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame(pd.DataFrame(source), "the table")
    file = source if isinstance(source, Location) else Location.of(source, storage_options)
    data, ending = read_bytes(file), file.name.lower().removesuffix(".gz").rpartition(".")[2]
    if data.startswith(_WORKBOOK_MAGIC):
        return _from_grid(read_sheet(data, file.name, sheet, ids), file.name, wanted, ids)
    if sheet is not None:
        raise InputError(f"{file.name} is not a workbook, so it has no sheets.")
    if ending == "parquet" or data[:4] == data[-4:] == _PARQUET_MAGIC:
        try:
            return _from_frame(pd.read_parquet(io.BytesIO(data)), file.name)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file.name} is not a Parquet file that can be read: {error}") from None
    if not data.isascii():
        decoded(data, file.name)
    if ending in ("fam", "psam"):
        return _from_plink(split_text(data, " "), file.name)
    return _from_grid(split_text(data), file.name, wanted, ids)


def find_column(names: Collection[str], wanted: str, owner: str) -> int | None:
    """The index of the column of that name, or failing that, of that name in another letter case."""
    for matches in (lambda name: name == wanted, lambda name: name.casefold() == wanted.casefold()):
        found = [index for index, name in enumerate(names) if matches(name)]
        if len(found) > 1:
            raise InputError(f"{owner} has more than one column named {wanted!r}. Rename one.")
        if found:
            return found[0]
    return None


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    types = {place: CATEGORY for place, own in enumerate(frame.dtypes) if isinstance(own, pd.CategoricalDtype)}
    header = [str(heading).strip() for heading in frame.columns]
    return Table(name, header, len(frame), lambda place: arrow_cells(frame.iloc[:, place]), types=types)


def _from_plink(grid: Grid, name: str) -> Table:
    """A .psam file, or a .fam file, which has no header."""
    leading = [grid.row(row) for row in range(min(HEAD_ROWS, len(grid.lines)))]
    start = next((row for row, cells in enumerate(leading) if cells[0].upper() in ("#FID", "#IID", "FID", "IID")), -1)
    if start >= 0:
        header = [_PLINK_NAMES.get(heading.lower(), heading) for heading in leading[start]]
    else:
        header = _FAM + phenotype_names(grid.usual_width() - len(_FAM))
    return _with_body(grid, name, header, start + 1, is_plink=True)


def _from_grid(grid: Grid, name: str, wanted: Collection[str], ids: Collection[str]) -> Table:
    if not len(grid.lines):
        raise InputError(f"{name} is empty, but needs a header and a row for each ID.")
    width, head = grid.usual_width(), [grid.row(row) for row in range(min(HEAD_ROWS, len(grid.lines)))]
    folded, known = {own.casefold() for own in wanted if not own.isdigit()}, set(ids)
    used = max(sum(map(bool, cells)) for cells in head if len(cells) == width)

    def likeness(cells: list[str]) -> tuple[bool, ...]:
        """To a header rather than a title. R leaves the column of row names without a heading."""
        filled = sum(map(bool, cells))
        fits = len(cells) >= width - 1 and filled <= width and (2 * filled > used or any(cells[1:]) or len(cells) == 1)
        named = not folded.isdisjoint(cell.casefold() for cell in cells[len(cells) >= width :])
        keyed = filled > 1 and any(map(is_key_heading, cells))
        return fits, named or keyed, len(cells) >= width, filled >= used - 1, filled >= used or not cells[0]

    # A header comes before the first row that has a known ID, or that has numbers and no telling heading.
    data = next(
        (
            row
            for row, cells in enumerate(head)
            if len(cells) >= width
            and not likeness(cells)[1]
            and (not known.isdisjoint(cells[:2]) or (_is_data(cells) and all(likeness(cells)[2:4])))
        ),
        len(head),
    )
    start = max(range(data), key=lambda row: likeness(head[row]), default=None)
    if start is None or not likeness(head[start])[0]:
        return _with_body(grid, name, [""] * width, data if data < len(head) else 0)
    lacks_first = len(head[start]) == width - 1 and any(cells[-1] for cells in head if len(cells) == width)
    return _with_body(grid, name, [""] * lacks_first + head[start], start + 1)


def _is_data(cells: list[str]) -> bool:
    cells = cells if cells[-1] else cells[:-1]  # a separator may end each line
    values = cells[2:] or cells[-1:]
    return any(values) and all(map(is_number, values))


def _with_body(grid: Grid, name: str, header: list[str], start: int, is_plink: bool = False) -> Table:
    """The rows from `start` on, without comments."""
    rows, named = np.arange(start, len(grid.lines)), max((at + 1 for at, own in enumerate(header) if own), default=0)
    widths, leading = grid.widths[rows], grid.column(rows, 0)
    noted, spaced = (
        pc.match_substring_regex(leading, pattern).to_numpy(zero_copy_only=False) for pattern in ("^#", "^#( |$)")
    )
    kept = ~(spaced | (noted & (widths != len(header))))
    rows, widths = rows[kept], widths[kept]
    ends = np.frombuffer(grid.cells.buffers()[1], np.int64)
    spilling = ends[grid.first[rows + 1]] > ends[grid.first[rows] + np.minimum(widths, len(header))]
    if len(uneven := rows[spilling | (widths < (named or len(header)))]):
        expected = f"the header on line {grid.lines[start - 1]} has" if start and named else "other lines have"
        raise InputError(
            f"{name}, line {grid.lines[uneven[0]]}: {grid.widths[uneven[0]]} columns, but {expected} {len(header)}. "
            "Write NA for a missing value, and quote any text that holds the separator."
        )
    head = grid.cells[: grid.first[min(HEAD_ROWS, len(grid.lines))]]
    pattern = r"^[+-]?\d+,\d+$" if grid.separator == ";" else _DECIMAL_COMMA
    commas = pc.any(pc.match_substring_regex(head, pattern)).as_py() or (None if grid.separator == ";" else False)
    return Table(name, header, len(rows), partial(grid.column, rows), grid.lines[rows], commas, is_plink=is_plink)
