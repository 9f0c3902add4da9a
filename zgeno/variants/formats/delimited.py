"""Text with a line for each variant: a few words, then perhaps a dosage for each sample.

Words are parted by spaces, tabs, quotes and the file's own separator. The rare line that needs more care, because it
has an empty cell or a decimal comma, is rewritten first.
"""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from zgeno.codecs.cells import MISSING_BITS
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import (
    WIDTH,
    Array,
    bare_kernel,
    compress_16,
    count_16,
    float_of_bits,
    int64,
    kernel,
    load_word,
    low_bits,
    lowest_one,
    match_64,
    numbered_16,
    store_16,
    uint32,
    uint64,
    without_lowest_one,
)
from zgeno.store import parallel
from zgeno.store.lines import NEWLINE, RETURN, SLACK, Lines, TextFile
from zgeno.variants.dosage_block import OVERSHOOT
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.vcf_values import parse_float

MISSING_WORDS = ("NA", "NaN", "N/A", "#N/A", ".")
_FILLERS, _COMMENTS = b' \t\r,;"', (b"#", b"@")
_TASK_BYTES = 1 << 25
_CACHE_BITS = 14
_BAD_WIDTH = -1


class Codes(NamedTuple):
    """What the words in the samples' columns mean."""

    letters: Array
    offsets: Array
    bits: Array  # of each word's float32
    least: float  # the range of any other number, which is empty if none is allowed
    most: float

    @classmethod
    def of(cls, given: Mapping[str, float], most: float) -> Codes:
        """Letter case matters only between two codes. Once a number is a code, the others mean nothing."""
        if beyond := [word for word, value in given.items() if value > most + OVERSHOOT]:
            raise InputError(
                f"The code {beyond[0]!r} stands for {given[beyond[0]]:g}, but a dosage lies from 0 to {most:.3g}. "
                "Change --codes or --dosage-scale."
            )
        given = dict.fromkeys(MISSING_WORDS, np.nan) | dict(given)
        known = {form(word): value for word, value in given.items() for form in (str.lower, str.upper)} | given
        values, words = np.array(list(known.values()), np.float32), Strings.from_objects(list(known))
        recoded = any(re.fullmatch(r"-?[0-9.]*[0-9]", word) and value >= 0 for word, value in given.items())
        bits = np.where(np.isnan(values), np.int32(MISSING_BITS), values.view(np.int32))
        return cls(words.data, words.offsets, bits, np.inf if recoded else -OVERSHOOT, most + OVERSHOOT)

    def knows(self, word: str) -> bool:
        text = np.frombuffer(bytearray(word.encode() + bytes(8)), np.uint8)
        return bool(_meaning(text, 0, len(text) - 8, self)[0])


def separator_of(line: bytes) -> bytes:
    """The commonest, so that decimal commas lose to the semicolons between them."""
    return max((b";", b"\t", b","), key=line.count) if re.search(b"[;\t,]", line) else b" "


def leading_lines(file: TextFile) -> Iterator[tuple[int, int, bytes]]:
    """Each record with its number among the records and among the lines, for finding a header."""
    for record, (number, line) in enumerate(file.numbered_lines()):
        if b"\r" in line:
            raise InputError(f"{file.name} has the line ends of old Macs (CR alone). Save it with LF or CRLF.")
        yield record, number, line.removeprefix(BOM_UTF8)


def is_data(line: bytes) -> bool:
    """Neither blank nor a comment."""
    return bool(own := line.lstrip(_FILLERS)) and not own.startswith(_COMMENTS)


def cells_in(line: bytes, separator: bytes) -> list[bytes]:
    """A line's cells, empty ones included."""
    cells = line.replace(b'"', b" ").split(separator.strip(b" ") or None)
    return cells if separator == b" " else [word for cell in cells for word in cell.split() or [b""]]


@dataclass(frozen=True, eq=False)
class Delimited:
    """The rows of a scanned text."""

    file: TextFile
    separator: bytes
    skipped: Array  # the records that are no rows, ascending
    width: int  # of a row
    gaps: bytes  # the four bytes that end a word

    @classmethod
    def of(cls, file: TextFile, first: int, separator: bytes, width: int, gaps: bytes = b' \t"') -> Delimited:
        """The rows start at the record `first`, or later."""
        step = max(1, file.records * _TASK_BYTES // max(1, int(file.sizes.sum())))
        ranges = [(start, min(start + step, file.records)) for start in range(first, file.records, step)]
        skipped = np.concatenate([np.arange(first), *parallel.run(partial(_skipped, file), ranges)])
        return cls(file, separator, skipped, width, gaps.ljust(4, separator))

    @property
    def rows(self) -> int:
        return self.file.records - len(self.skipped)

    def read(self, start: int, stop: int, words: int, codes: Codes | None = None) -> Iterator[tuple[Fields, Array]]:
        """Runs of rows: their first `words`, and the float32 bits of the rest. The text is reused for the next run."""
        codes = codes or Codes.of({}, 0.0)
        for rows in self._lines(start, stop):
            fields, values, row, column = self._split(rows, words, codes)
            if row < len(values):
                rows = self._mended(rows, words)
                fields, values, row, column = self._split(rows, words, codes)
            if row < len(values):
                cells = cells_in(rows.text[rows.starts[row] : rows.stops[row]].tobytes(), self.separator)
                raise rows.error(row, self._problem(cells, column, codes))
            yield fields, values

    def first_words(self, start: int, stop: int) -> Strings:
        gaps, parts = np.isin(np.arange(256), list(self.gaps)), []
        for rows in self._lines(start, stop):
            _keep_first_words(rows.text, rows.starts, rows.stops, gaps)
            parts.append(Strings.from_spans(rows.text, rows.starts, rows.stops))
        return Strings.join(parts)

    def _lines(self, start: int, stop: int) -> Iterator[Fields]:
        """Runs of rows, each as one field."""
        before = self.skipped - np.arange(len(self.skipped))
        for lines in self.file.read(*(row + int(np.searchsorted(before, row, "right")) for row in (start, stop))):
            starts, stops, numbers, kept = _bounds(lines)
            if kept.any():
                yield Fields(self.file.name, numbers[kept], lines.text, starts[kept], stops[kept])

    def _split(self, rows: Fields, words: int, codes: Codes) -> tuple[Fields, Array, int, int]:
        starts, stops = np.empty((2, len(rows.starts), words), np.int64)
        values, gaps = np.empty((len(starts), self.width - words), np.int32), np.array(list(self.gaps), np.uint8)
        row, column = _split_rows(rows.text, rows.starts, rows.stops, gaps, codes, starts, stops, values)
        return replace(rows, starts=starts, stops=stops), values, row, column

    def _mended(self, rows: Fields, words: int) -> Fields:
        lines = []
        for start, stop in zip(rows.starts.tolist(), rows.stops.tolist(), strict=True):
            cells = cells_in(rows.text[start:stop].tobytes(), self.separator)
            while len(cells) > self.width and not cells[-1]:
                cells.pop()
            cells = [cell or b"." for cell in cells]
            lines.append(self.separator.join([*cells[:words], *(cell.replace(b",", b".") for cell in cells[words:])]))
        stops = np.cumsum([len(line) + 1 for line in lines])
        text = np.frombuffer(bytearray(b"\n".join(lines) + bytes(SLACK)), np.uint8)
        return replace(rows, text=text, starts=np.append(0, stops[:-1]), stops=stops - 1)

    def _problem(self, cells: list[bytes], column: int, codes: Codes) -> str:
        if column == _BAD_WIDTH:
            advice = "The file may be cut short." if len(cells) < self.width else "Does a name hold a space?"
            return f"{len(cells):,} columns, but each line needs {self.width:,}. {advice}"
        word = cells[column].decode(errors="replace")[:40]
        if codes.least < codes.most and codes._replace(least=-np.inf, most=np.inf).knows(word):
            return (
                f"column {column + 1} has {word}, but a dosage lies from 0 to {codes.most - OVERSHOOT:.3g}. "
                f"If that means missing, say --codes={word}=NA. For another range, use --dosage-scale."
            )
        return (
            f"column {column + 1} has {word!r}, which is neither a dosage nor a known code. "
            "Say what each code means, as in --codes A=0,H=1,B=2,U=NA."
        )


def _bounds(lines: Lines) -> tuple[Array, Array, Array, Array]:
    """Where each record starts and stops, its line number, and whether it is data."""
    text = lines.text
    stops = _find_newlines(text, lines.start, lines.stop)
    starts = np.append(lines.start, stops[:-1] + 1)
    records = np.flatnonzero((text[starts] != NEWLINE) & (text[starts] != RETURN))
    starts, stops = starts[records], stops[records]
    if len(starts) and text[starts[0] :][: len(BOM_UTF8)].tobytes() == BOM_UTF8:
        starts[0] += len(BOM_UTF8)
    while (returns := (stops > starts) & (text[stops - 1] == RETURN)).any():
        stops -= returns
    kept = starts < stops
    for row in np.flatnonzero(np.isin(text[starts], list(b"".join([_FILLERS, *_COMMENTS])))):
        kept[row] = is_data(text[starts[row] : stops[row]].tobytes())
    return starts, stops, lines.number + records, kept


def _skipped(file: TextFile, bounds: tuple[int, int]) -> Array:
    return bounds[0] + np.flatnonzero(~np.concatenate([_bounds(lines)[3] for lines in file.read(*bounds)]))


@kernel
def _find_newlines(text: Array, start: int, stop: int) -> Array:
    places, size = np.empty(stop - start, np.int64), 0  # its pages are touched only as far as there are lines
    for base in range(start, stop, 64):
        found = match_64(text, base, NEWLINE) & low_bits(stop - base)
        while found:
            places[size], size, found = base + lowest_one(found), size + 1, without_lowest_one(found)
    return places[:size].copy()


@bare_kernel
def _keep_first_words(text: Array, starts: Array, stops: Array, is_gap: Array) -> None:
    for row in range(starts.size):
        at = starts[row]
        while at < stops[row] and is_gap[text[at]]:
            at += 1
        starts[row] = at
        while at < stops[row] and not is_gap[text[at]]:
            at += 1
        stops[row] = at


@bare_kernel
def _meaning(text: Array, start: int, stop: int, codes: Codes) -> tuple[bool, int]:
    for code in range(codes.bits.size):
        same = codes.offsets[code + 1] - codes.offsets[code] == stop - start
        for i in range(stop - start if same else 0):
            same &= codes.letters[codes.offsets[code] + i] == text[start + i]
        if same:
            return True, int64(codes.bits[code])
    bits, end = parse_float(text, start)
    return end == stop and codes.least <= float_of_bits(np.int32(bits)) <= codes.most, bits


@kernel
def _split_rows(
    text: Array, starts: Array, stops: Array, gaps: Array, codes: Codes, begins: Array, ends: Array, values: Array
) -> tuple[int, int]:
    """Fill in each row's words and values. Return the first row that does not fit, and the column at fault."""
    words, width = begins.shape[1], begins.shape[1] + values.shape[1]
    edges, places = np.empty(2 * width + 64 + WIDTH, np.uint32), numbered_16()
    # Most files repeat a few short words, so each is parsed once.
    seen, meanings = np.full(1 << _CACHE_BITS, uint64(NEWLINE)), np.empty(1 << _CACHE_BITS, np.int32)
    for row in range(starts.size):
        size, follows_gap = 0, uint64(1)
        for base in range(starts[row], stops[row] + 1, 64):
            if size > 2 * width:
                return row, _BAD_WIDTH
            parted = ~low_bits(stops[row] - base)
            for gap in range(4):
                parted |= match_64(text, base, gaps[gap])
            changes, follows_gap = parted ^ (parted << uint64(1) | follows_gap), parted >> uint64(63)
            for at in range(0, 64, WIDTH):
                is_edge = (uint32(changes >> uint64(at)) >> places & 1) > 0
                store_16(edges, size, compress_16(places + (base + at), is_edge))
                size += count_16(is_edge)
        if size != 2 * width:
            return row, _BAD_WIDTH
        for word in range(words):
            begins[row, word], ends[row, word] = edges[2 * word], edges[2 * word + 1]
        own, bounds = values[row], edges[2 * words :]
        for sample in range(own.size):
            start, stop = int64(bounds[uint64(2 * sample)]), int64(bounds[uint64(2 * sample + 1)])
            letters = load_word(text, start) << uint64(8 * (start - stop) & 63)  # the word alone, if it fits
            slot = letters * uint64(0x9E3779B97F4A7C15) >> uint64(64 - _CACHE_BITS)
            if seen[slot] != letters or stop - start > 8:
                known, bits = _meaning(text, start, stop, codes)
                if not known:
                    return row, words + sample
                seen[slot], meanings[slot] = letters if stop - start <= 8 else uint64(NEWLINE), bits
            own[sample] = meanings[slot]
    return starts.size, 0
