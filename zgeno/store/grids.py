"""A delimited text or a spreadsheet as rows of cells, before anything is known of its header or its types."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array, bare_kernel, gather_runs, offsets_from
from zgeno.store.extras import optional_module

HEAD_ROWS = 200  # in which the separator and the header are looked for
_SEPARATORS = "\t;, |"
_HEAD_BYTES = 1 << 22
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\t\n\r "#'
_NO_BREAK_0, _NO_BREAK_1 = "\N{NO-BREAK SPACE}".encode()


@dataclass(frozen=True)
class Grid:
    """The rows that are not blank. Row r owns the stripped, unquoted cells `first[r]` to `first[r + 1]`."""

    cells: pa.LargeStringArray
    first: Array
    lines: Array  # the number of each row in its file
    separator: str = ""

    @property
    def widths(self) -> Array:
        return np.diff(self.first)

    def row(self, number: int) -> list[str]:
        return list(self.cells[self.first[number] : self.first[number + 1]].to_pylist())

    def column(self, rows: Array, place: int) -> pa.LargeStringArray:
        """Empty in the rows that end before it. Arrow's `take` is half as fast on cells that lie so far apart."""
        _, ends, text = self.cells.buffers()
        starts, stops = np.empty((2, len(rows)), np.int64)
        _find_cells(np.frombuffer(ends, np.int64), self.first, rows, place, starts, stops)
        data, offsets = gather_runs(np.frombuffer(text, np.uint8), starts, stops)
        return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(data))

    def usual_width(self) -> int:
        widths = Counter(self.widths[:HEAD_ROWS].tolist())
        return max(widths, key=lambda width: (widths[width], width), default=0)


def split_text(text: bytes, separator: str | None = None) -> Grid:
    """Split at a separator, by default the one that gives the most regular rows. A space stands for any white space."""
    if separator is None:
        stop = text.find(b"\n", _HEAD_BYTES + text.rfind(b"\n##", 0, 16 * _HEAD_BYTES) + 1)
        head = text if stop < 0 else text[:stop]
        separator = max(_SEPARATORS, key=lambda own: _regularity(split_text(head, own)))
    source = np.frombuffer(text, np.uint8)
    breaks = _count(source, _NEWLINE, _RETURN) + 2
    # The offsets' pages are touched only as far as there are cells.
    offsets = np.zeros(_count(source, ord(separator), _TAB) + breaks, np.int64)
    data, first, lines = np.empty(len(text), np.uint8), np.zeros(breaks, np.int64), np.empty(breaks, np.int64)
    rows = _split(source, ord(separator), data, offsets, first, lines)
    cells = pa.LargeStringArray.from_buffers(int(first[rows]), pa.py_buffer(offsets), pa.py_buffer(data))
    return Grid(cells, first[: rows + 1], lines[:rows], separator)


def _regularity(grid: Grid) -> tuple[bool, int]:
    """Tabs and semicolons win if they split most lines; the others, of which commas may be decimal, compete."""
    width, widths = grid.usual_width(), grid.widths[:HEAD_ROWS]
    regular = int(np.sum(widths == width)) if width > 1 else 0
    return grid.separator in "\t;" and 2 * regular > len(widths), regular


def read_sheet(data: bytes, name: str, sheet: str | None, ids: Collection[str]) -> Grid:
    """The named sheet of a workbook; or else the first that holds one of `ids`, or the largest if none does."""
    calamine = optional_module("python_calamine", f"Reading {name}")
    grids, known = [], pa.array(ids, pa.large_string())
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown_name("sheet", sheet, book.sheet_names)
        for own in [sheet] if sheet else book.sheet_names:
            grids.append(_from_rows(book.get_sheet_by_name(own, load_merged_cells=False).to_python(False)))
            if pc.any(pc.is_in(grids[-1].cells, known)).as_py():
                return grids[-1]
    except calamine.CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}.") from None
    return max(grids, key=lambda grid: len(grid.cells), default=_from_rows([]))


def _from_rows(values: Sequence[Sequence[object]]) -> Grid:
    rows = {number: row for number, own in enumerate(values, 1) if any(row := list(map(_as_typed, own)))}
    cells = pa.array([cell for row in rows.values() for cell in row], pa.large_string())
    return Grid(cells, offsets_from(np.array([len(row) for row in rows.values()], int)), np.array(list(rows), int))


def _as_typed(value: object) -> str:
    """A spreadsheet's value as someone would type it."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value).strip()


@bare_kernel
def _find_cells(offsets: Array, first: Array, rows: Array, place: int, starts: Array, stops: Array) -> None:
    for i in range(rows.size):
        cell, end = first[rows[i]] + place, first[rows[i] + 1]
        starts[i], stops[i] = offsets[min(cell, end)], offsets[min(cell + 1, end)]


@bare_kernel
def _count(text: Array, one: int, other: int) -> int:
    count = 0
    for at in range(text.size):
        count += (text[at] == np.uint8(one)) | (text[at] == np.uint8(other))
    return count


@bare_kernel
def _after_blanks(text: Array, at: int, separator: int) -> int:
    while at < text.size:
        if text[at] == _SPACE or (text[at] == _TAB and separator != _TAB):
            at += 1
        elif text[at] == _NO_BREAK_0 and at + 1 < text.size and text[at + 1] == _NO_BREAK_1:
            at += 2
        else:
            break
    return at


@bare_kernel
def _closing_quote(text: Array, at: int, separator: int) -> int:
    """Where the quoted cell that opens here closes, or -1 if its quotes are only part of its text."""
    at += 1
    while at < text.size:
        if text[at] == _QUOTE:
            if at + 1 == text.size or text[at + 1] != _QUOTE:
                after = _after_blanks(text, at + 1, separator)
                if after == text.size or (separator == _SPACE and after > at + 1):
                    return at
                return at if text[after] == separator or text[after] == _NEWLINE or text[after] == _RETURN else -1
            at += 1
        at += 1
    return -1


@bare_kernel
def _split(text: Array, separator: int, data: Array, offsets: Array, first: Array, lines: Array) -> int:
    """Copy the cells end to end, and return the number of rows. Lines that start with ## are left out."""
    size, also = text.size, _TAB if separator == _SPACE else separator
    at = 3 if size > 2 and text[0] == 0xEF and text[1] == 0xBB and text[2] == 0xBF else 0
    rows = cells = used = 0
    line = 1
    while at < size:
        lines[rows], is_note = line, at + 1 < size and text[at] == _HASH and text[at + 1] == _HASH
        while is_note and at < size and text[at] != _NEWLINE and text[at] != _RETURN:
            at += 1
        while True:
            if at < size and (text[at] <= _SPACE or text[at] == _NO_BREAK_0):
                at = _after_blanks(text, at, separator)
            if separator == _SPACE and (at == size or text[at] == _NEWLINE or text[at] == _RETURN):
                break
            start = used
            close = _closing_quote(text, at, separator) if at < size and text[at] == _QUOTE else -1
            if close >= 0:
                at = min(close, _after_blanks(text, at + 1, _SPACE))
                while at < close:
                    data[used] = text[at]
                    used, line, at = used + 1, line + (text[at] == _NEWLINE), at + 1 + (text[at] == _QUOTE)
                at += 1
            while at < size:
                byte = text[np.uint64(at)]
                if byte == separator or (byte <= _RETURN and (byte == also or byte == _NEWLINE or byte == _RETURN)):  # noqa: SIM109
                    break
                data[np.uint64(used)] = byte
                used, at = used + 1, at + 1
            while used > start:
                if data[used - 1] <= _SPACE:
                    used -= 1
                elif data[used - 1] == _NO_BREAK_1 and used > start + 1 and data[used - 2] == _NO_BREAK_0:
                    used -= 2
                else:
                    break
            cells += 1
            offsets[cells] = used
            if at == size or text[at] == _NEWLINE or text[at] == _RETURN:
                break
            at += 1
        if used > offsets[first[rows]]:
            rows += 1
            first[rows] = cells
        cells = first[rows]
        at += 2 if at + 1 < size and text[at] == _RETURN and text[at + 1] == _NEWLINE else 1
        line += 1
    return rows
