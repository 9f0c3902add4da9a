"""Reading small tables as people save them: any common separator, a BOM, CRLF, blank rows, a title on top."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from zgeno.errors import InputError
from zgeno.store.compression import GZIP_MAGIC, inflating, reporting_damage
from zgeno.store.locations import Location

MAX_TABLE_BYTES = 1 << 32
_SEPARATORS = "\t;, "
_SNIFFED_LINES = 200


@dataclass(frozen=True)
class Table:
    """Cells as stripped text."""

    name: str
    separator: str
    header: list[str]
    rows: list[list[str]]
    line_numbers: list[int]


def read_lines(file: Location) -> list[str]:
    """The lines of a UTF-8 text, which may be gzipped."""
    if file.size() > MAX_TABLE_BYTES:
        raise InputError(f"{file.name} is larger than the limit of {MAX_TABLE_BYTES:,} bytes for a table.")
    with file.as_input(), reporting_damage(file.name):
        data = file.read()
        data = inflating(data).readall() if data.startswith(GZIP_MAGIC) else data
    try:
        return re.split(r"\r*\n|\r", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file.name}, line {line}: not UTF-8 text. Save the table as UTF-8 CSV or TSV.") from None


def read_names(file: Location) -> list[str]:
    """A file of one name on each line. A spreadsheet may have quoted it, or added empty columns."""
    names = []
    for number, line in enumerate(read_lines(file), 1):
        name = line.strip(_SEPARATORS + "\N{NO-BREAK SPACE}")
        if "\t" in name:
            raise InputError(
                f"{file.name}, line {number}: {name[:60]!r} has several columns. Give one name on each line."
            )
        if name := name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name:
            names.append(name)
    return names


def read_table(file: Location, wanted: Collection[str] = ()) -> Table:
    """Read a table that has a header. Naming some `wanted` columns helps to tell the header from a title."""
    lines = read_lines(file)
    start = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    separator = max(_SEPARATORS, key=lambda separator: _regularity(_split(start, separator, file.name), separator))
    numbered = _split(lines, separator, file.name)
    width = _usual_width(numbered)
    if width < 2:
        raise InputError(f"{file.name} needs a header and at least two columns, separated by tabs, commas or spaces.")
    # R leaves the column of row names without a heading.
    headings = [i for i, (_, row) in enumerate(numbered[:_SNIFFED_LINES]) if len(row) >= width - 1]
    folded = {name.casefold() for name in wanted}
    naming = [
        i for i in headings if folded & {cell.casefold() for cell in numbered[i][1][len(numbered[i][1]) >= width :]}
    ]
    full = [i for i in headings if len(numbered[i][1]) == width]
    first = next(
        iter([i for i in naming if i in full] or naming or [i for i in full if any(numbered[i][1][1:])] or full)
    )
    header = [""] * (width - len(numbered[first][1])) + numbered[first][1]
    body = [
        (number, row)
        for number, row in numbered[first + 1 :]
        if not (row[0].startswith("#") and not any(row[1:]) and len(row) < width)
    ]
    for number, row in body:
        if any(row[len(header) :]) or any(header[len(row) :]):
            raise InputError(
                f"{file.name}, line {number}: {len(row)} columns, but the header on line {numbered[first][0]} has "
                f"{len(header)}. Write NA for a missing value, and quote any text that holds the separator."
            )
    return Table(file.name, separator, header, [row for _, row in body], [number for number, _ in body])


def find_column(names: Collection[str], wanted: str, owner: str) -> int | None:
    """The index of the column of that name, or failing that, of that name in another letter case."""
    for matches in (lambda name: name == wanted, lambda name: name.casefold() == wanted.casefold()):
        found = [index for index, name in enumerate(names) if matches(name)]
        if len(found) > 1:
            raise InputError(f"{owner} has more than one column named {wanted!r}. Rename one.")
        if found:
            return found[0]
    return None


def _split(lines: list[str], separator: str, name: str) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error:
        raise InputError(f"{name}, line {reader.line_num}: a cell is far too long. Is a quote left open?") from None
    return [(number, row) for number, row in rows if any(row)]


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(row) for _, row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(rows: list[tuple[int, list[str]]], separator: str) -> tuple[bool, int]:
    """Tabs and semicolons win if they split most lines; commas (which may be decimal) and spaces compete."""
    width = _usual_width(rows)
    regular = sum(len(row) == width for _, row in rows) if width > 1 else 0
    return separator in "\t;" and 2 * regular > len(rows), regular
