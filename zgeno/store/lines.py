"""Reading any range of records from a scanned text input. A record is a line that is not empty."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zgeno.errors import InputError
from zgeno.kernels import Array, kernel, lowest_one, match_64, matches, without_lowest_one
from zgeno.store import compression
from zgeno.store.compression import Pieces

NEWLINE, RETURN, TAB, SPACE = b"\n\r\t "
MAX_LINE_BYTES = 1 << 30
SLACK = 128  # bytes past the last line that a kernel may load


class Lines(NamedTuple):
    """Whole lines, each ending in a newline, in `text[start:stop]`. The buffer is reused for the next ones."""

    text: Array
    start: int
    stop: int
    number: int  # of the first line, from 1
    unterminated: bool  # the last line had no newline in the file


@dataclass(frozen=True, eq=False)
class TextFile(Pieces):
    """A text in pieces, with the counts that the scan found."""

    opens_line: Array  # whether a piece, or the end of the text, follows a newline
    lines_before: Array
    records_before: Array

    @property
    def records(self) -> int:
        return int(self.records_before[-1])

    def read(self, start: int, stop: int) -> Iterator[Lines]:
        """Yield the records from `start` up to `stop`, a few megabytes at a time."""
        if start >= stop:
            return
        first, last = (int(piece) - 1 for piece in np.searchsorted(self.records_before, [start, stop], "right"))
        text, held = np.empty(0, np.uint8), 0
        for piece, packed in self.packed(first, min(last + 1, len(self.sizes))):
            number, begin, end = int(self.lines_before[piece]) + 1, 0, held + int(self.sizes[piece])
            if held > MAX_LINE_BYTES:
                raise InputError(f"{self.name}, line {number}: longer than the limit of {MAX_LINE_BYTES:,} bytes.")
            if end + SLACK > len(text):
                text, old = np.empty(2 * end + SLACK, np.uint8), text
                text[:held] = old[:held]
            compression.unpack(self.packing, packed, text.data[held:end], self.name)
            opens, before = bool(self.opens_line[piece]), int(self.records_before[piece])
            if piece == first:
                begin, _, passed = find_record(text, 0, end, opens, start - before)
                number += passed
            if piece == last:
                end = find_record(text, held, end, opens, stop - before)[0]
            whole = _after_last_newline(text, max(begin, held), end) or begin
            if whole > begin:
                yield Lines(text, begin, whole, number, False)
            held = end - whole
            if whole:
                text[:held] = text[whole:end]
        if held:
            text[held] = NEWLINE
            yield Lines(text, 0, held + 1, int(self.lines_before[-1]) + 1, True)

    def numbered_lines(self) -> Iterator[tuple[int, bytes]]:
        """Each record with its line number, for headers and other small texts."""
        for lines in self.read(0, self.records):
            for number, line in enumerate(lines.text[lines.start : lines.stop].tobytes().split(b"\n"), lines.number):
                if line and line[0] != RETURN:
                    yield number, line.rstrip(b"\r")


@kernel
def find_record(text: Array, start: int, stop: int, opens_line: bool, wanted: int) -> tuple[int, int, int]:
    """Where the record numbered `wanted` starts (or `stop`), and how many records and newlines come before it."""
    records = newlines = 0
    if opens_line and start < stop and text[start] != NEWLINE and text[start] != RETURN:
        if wanted == 0:
            return start, 0, 0
        records = 1
    for base in range(start, stop, 64):
        found = match_64(text, base, NEWLINE) if base + 64 <= stop else matches(text, base, stop, NEWLINE)
        while found:
            position = base + lowest_one(found) + 1
            found = without_lowest_one(found)
            newlines += 1
            if position < stop and text[position] != NEWLINE and text[position] != RETURN:
                if records == wanted:
                    return position, records, newlines
                records += 1
    return stop, records, newlines


@kernel
def _after_last_newline(text: Array, start: int, stop: int) -> int:
    for position in range(stop, start, -1):
        if text[position - 1] == NEWLINE:
            return position
    return 0
