"""One column of a user's table as numbers, booleans, dates, categories or text."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.store.words import MISSING_WORDS, PLINK_MISSING

NUMBER, BOOLEAN, DATE, CATEGORY, TEXT = TYPES = "number", "boolean", "date", "category", "text"
DATES = np.dtype("datetime64[us]")

_DECIMAL = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity)$"
_NUMBER_LIKE = rf"{_DECIMAL}|^[-+\x{{2212}}<>($€£ ]*\d[\d.,'\x{{2019}}\pZ]*(e[+-]?\d+)?[%)€ ]*$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}([MARK]\d{3})+([^\dMARK]\d*)?$"
_TRUE, _FALSE = ("true", "yes", "t", "y", "1"), ("false", "no", "f", "n", "0")  # only the first two unless told
_TIME = r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_DATE_LIKE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[- ][a-z]{{3,9}}[- ](\d\d)?\d\d|[a-z]{{3,9}} \d\d?, \d{{4}})({_TIME}( ?[ap]m|Z|[+-]\d\d:?\d\d)?)?$"
)
_NAMED_MONTHS = ("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
_DAYS = ("%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", *_NAMED_MONTHS)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_TRIED = 1000  # values, which show whether a whole column is worth parsing in some way
_MOST_CATEGORIES = 1000


@dataclass(frozen=True, eq=False)
class Column:
    """Cells as they were written, or as a DataFrame or a dataset typed them."""

    name: str
    cells: pa.Array
    owner: str
    lines: Array | None = None
    declared: str | None = None  # one of TYPES, or `date:FORMAT`
    missing: Collection[str] = ()  # further codes. With one of the usual words among them, -9 is real
    commas: bool | None = None  # True if the table has decimal commas, False if it has none, None if it could have

    @cached_property
    def known(self) -> tuple[Array, pa.Array]:
        """The rows that have a value, and those values."""
        cells, codes = self.cells, [own for word in self.missing if (own := _as_number(word)) is not None]
        absent = cells.is_null(nan_is_null=True)
        if self._is_text:
            words = sorted(MISSING_WORDS | {word.lower() for word in self.missing})
            short = pc.less_equal(pc.binary_length(cells), max(len(word.encode()) for word in words))
            found = pc.is_in(pc.utf8_lower(cells.filter(short)), pa.array(words))
            absent = pc.replace_with_mask(absent, short.fill_null(False), found)
        if codes and self._is_text:  # -9 covers -9.0 too
            spelled = "|".join(re.escape(f"{code:.15g}").replace(r"\.", "[.,]") for code in codes)
            absent = pc.or_kleene(absent, pc.match_substring_regex(cells, f"^({spelled})([.,]0*)?$"))
        elif codes and _is_number(cells.type):
            absent = pc.or_kleene(absent, pc.is_in(cells.cast(pa.float64(), safe=False), pa.array(codes)))
        rows = np.flatnonzero(~absent.to_numpy(zero_copy_only=False))
        return rows, cells if len(rows) == len(cells) else cells.filter(pc.invert(absent))

    @cached_property
    def type(self) -> str:
        """Where most values are of one type, a stray word among them is an error, not another category."""
        if self.declared:
            return self.declared.partition(":")[0]
        if not self._is_text:
            kind = self.cells.type
            return BOOLEAN if pa.types.is_boolean(kind) else DATE if pa.types.is_timestamp(kind) else NUMBER
        words = self.known[1]
        tried = words.take(np.arange(0, len(words), len(words) // _TRIED + 1))
        if 2 * _matching(tried, _DATE_LIKE).sum() >= len(tried) > 0:
            return DATE
        if 2 * _matching(tried, _NUMBER_LIKE).sum() >= len(tried) and not _are_codes(words):
            return NUMBER
        distinct = pc.unique(words)
        if pc.all(pc.is_in(pc.utf8_lower(distinct), pa.array(_TRUE[:2] + _FALSE[:2]))).as_py():
            return BOOLEAN
        return CATEGORY if len(distinct) <= min(_MOST_CATEGORIES, max(2, len(words) // 2)) else TEXT

    def values(self) -> Array:
        """By its type: floats with NaN (of booleans, 0 and 1), dates with NaT, or `str` objects with None."""
        if self.type == DATE:
            return self._spread(self._dates(), np.datetime64("NaT", "us"))
        if self.type == BOOLEAN:
            return self._spread(self._booleans(), np.nan)
        return self.numbers() if self.type == NUMBER else self.labels()

    def numbers(self) -> Array:
        words = self.known[1]
        values = self._parse(words) if self._is_text else words.to_numpy(zero_copy_only=False).astype(float)
        self._check_minus_nine(values == PLINK_MISSING, values)
        return self._spread(values, np.nan)

    def labels(self, missing: str | None = None) -> Array:
        """Text as it was written, and anything else as text."""
        words = self.known[1]
        if pa.types.is_timestamp(words.type):
            words = pc.replace_substring_regex(words.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
        elif pa.types.is_floating(words.type):
            flags = self.declared == BOOLEAN
            words = words.cast(pa.bool_()) if flags else pa.array([f"{own:.15g}" for own in words.to_pylist()])
        words = words.cast(pa.large_string())
        if (coded := pc.equal(words, str(PLINK_MISSING)).to_numpy(zero_copy_only=False)).any():
            numeric = _matching(words, _DECIMAL).all() and not _matching(words, ",").any()
            self._check_minus_nine(coded, words.cast(pa.float64()).to_numpy() if numeric else None)
        codes, distinct = (both := words.dictionary_encode()).indices.to_numpy(), both.dictionary.to_pylist()
        return np.array([*distinct, missing], object)[self._spread(codes, -1)]

    def error(self, rows: Array, problem: str) -> InputError:
        """About the values in some rows."""
        where = "" if self.lines is None else f", line {self.lines[rows[0]]}"
        first, *others = (str(own)[:60] for own in pc.unique(self.cells.take(rows))[:5].to_pylist())
        more = f" The same goes for {examples(others, 3)}." if others else ""
        return InputError(f"{self.owner}{where}: {first!r} in {self.name!r} {problem}.{more}")

    @property
    def _is_text(self) -> bool:
        return bool(pa.types.is_large_string(self.cells.type))

    def _spread(self, values: Array, missing: Any) -> Array:
        if len(values) == len(self.cells):
            return values
        spread = np.full(len(self.cells), missing, values.dtype)
        spread[self.known[0]] = values
        return spread

    def _refuse(self, failing: Array, problem: str) -> None:
        if failing.any():
            raise self.error(self.known[0][failing], problem)

    def _refuse_strays(self, failing: Array, expected: str) -> None:
        self._refuse(
            failing,
            f"is not {expected}. Write NA for a missing value, or name its code with --missing. "
            f"If the column is text, store it by `zgeno annotate --types {self.name}=text`",
        )

    def _parse(self, words: pa.Array) -> Array:
        data = _buffers(words)[1].tobytes()
        if not data.isascii() or b" " in data or b"'" in data:
            words = pc.replace_substring(words, "\N{MINUS SIGN}", "-")
            words = pc.replace_substring_regex(words, r"[\pZ'\x{2019}](\d{3})\b", r"\1")  # between thousands
        if b"," in data or (self.commas and b"." in data):
            words = self._with_points(words, [mark for mark in ",." if mark.encode() in data])
        with suppress(pa.ArrowInvalid):
            return np.asarray(words.cast(pa.float64()).to_numpy())
        self._refuse_strays(~_matching(words, _DECIMAL), "a number")
        raise AssertionError("Arrow parses all that the pattern matches")

    def _with_points(self, words: pa.Array, marks: list[str]) -> pa.Array:
        """A mark groups thousands if it could in every value, and some value has it twice or before the other mark."""
        doubted = len(marks) > 1
        for mark in marks:
            marked, pattern = words.filter(pc.match_substring(words, mark)), _GROUPED.replace("MARK", mark)
            if not _matching(marked[:_TRIED], r"^[+-]?[\d.,]+$").any():  # stray words
                return words
            if _matching(marked[:_TRIED], pattern).all() and _matching(marked, pattern).all():
                if _matching(marked, "[.,].*[.,]").any():
                    return pc.replace_substring(pc.replace_substring(words, mark, ""), ",", ".")
                doubted |= mark == "." or self.commas is False
        if doubted:
            problem = "could be a decimal or thousands. Write the column with one decimal mark and no grouping"
            self._refuse(_matching(words, f"[{marks[0]}]"), problem)
        return pc.replace_substring(words, ",", ".")

    def _check_minus_nine(self, coded: Array, values: Array | None) -> None:
        """It looks like a code if it lies far below all else, or recurs among fractions, or stands among words."""
        if not coded.any() or not MISSING_WORDS.isdisjoint(word.lower() for word in self.missing):
            return
        others = np.empty(0) if values is None else values[~coded & np.isfinite(values)]
        far = not len(others) or others.min() - PLINK_MISSING > min(8.0, others.std())
        if far or (coded.sum() > 1 and np.mean(others != np.rint(others)) > 0.95):
            self._refuse(
                coded,
                "looks like a code for a missing value. Pass --missing=-9 if it is, or --missing=NA if it is real",
            )

    def _booleans(self) -> Array:
        words = pc.utf8_lower(self.known[1].cast(pa.large_string()))
        true, false = (pc.is_in(words, pa.array(own)).to_numpy(zero_copy_only=False) for own in (_TRUE, _FALSE))
        self._refuse_strays(~true & ~false, "true or false")
        return np.asarray(true, float)

    def _dates(self) -> Array:
        if pa.types.is_timestamp(self.cells.type):
            return np.asarray(self.known[1].to_numpy(zero_copy_only=False), DATES)
        coded = self.known[1].cast(pa.large_string()).dictionary_encode()
        codes, words = coded.indices.to_numpy(), coded.dictionary.to_numpy(zero_copy_only=False)
        if not len(words):
            return np.empty(0, DATES)
        stated, option = (self.declared or "").partition(":")[2], f"`zgeno annotate --types {self.name}=date:"
        if not stated:
            self._refuse_strays(~_matching(coded.dictionary, _DATE_LIKE)[codes], "a date")
        forms = [stated] if stated else ["ISO8601", *(day + clock for day in _DAYS for clock in _CLOCKS)]
        readings = {form: _read_dates(words, form) for form in forms if not np.isnat(_read_dates(words[:1], form))}
        whole = [own for own in readings.values() if not np.isnat(own).any()]
        if not whole:
            best = min(map(np.isnat, readings.values()), key=np.sum, default=np.ones(len(words), bool))
            problem = f"does not fit {stated}" if stated else f"needs its form stated, as by {option}%d/%m/%y`"
            self._refuse(best[codes], problem)
        self._refuse(
            (whole[0] != whole[-1])[codes],
            f"could have the day or the month first. Write dates as YYYY-MM-DD, or state their form, "
            f"as by {option}%d/%m/%Y`",
        )
        return np.asarray(whole[0][codes])


def declared_type(text: str) -> str:
    """Check a type that the user names."""
    name, colon, form = text.partition(":")
    name = {"string": TEXT, "bool": BOOLEAN, "categorical": CATEGORY}.get(name.lower(), name.lower())
    if name not in TYPES or (colon and name != DATE):
        raise InputError(f"Unknown type {text!r}. Choose from {', '.join(TYPES)}, or date:FORMAT.")
    return name + colon + form


def arrow_cells(series: pd.Series) -> pa.Array:
    """Numbers, booleans and dates (in UTC) as they are, and anything else as stripped text."""
    try:
        cells = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types
        cells = pa.array([None if own is None else str(own) for own in series], pa.large_string())
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return cells.cast(pa.timestamp("us"), safe=False)
    if pa.types.is_decimal(cells.type) or pa.types.is_float16(cells.type):
        return cells.cast(pa.float64())
    too_long = pa.types.is_integer(cells.type) and abs(series.astype(float)).max() > 2**53
    if pa.types.is_boolean(cells.type) or (_is_number(cells.type) and not too_long):
        return cells
    if pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type):
        raise InputError(f"The column {series.name!r} holds {cells.type}. Make it numbers, text or dates, or drop it.")
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _as_number(word: str) -> float | None:
    return float(word) if re.fullmatch(r"[+-]?\d+\.?\d*", word) else None


def _matching(words: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(words, pattern, ignore_case=True).to_numpy(zero_copy_only=False))


def _buffers(words: pa.Array) -> tuple[Array, Array]:
    """Where each word starts and the last ends, and their bytes."""
    offsets = np.frombuffer(words.buffers()[1], np.int64)[words.offset : words.offset + len(words) + 1]
    return offsets - offsets[0], np.frombuffer(words.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def _are_codes(words: pa.Array) -> bool:
    """Digits that a number would not keep: with a leading zero, as in 007, or too many for a float."""
    if not len(words):
        return False
    offsets, data = _buffers(words)
    lengths = np.diff(offsets)
    suspect = ((data[offsets[:-1]] == ord("0")) & (lengths > 1)) | (lengths > 15)
    return bool(data.min() >= ord("0") and suspect.any() and pc.any(pc.ascii_is_decimal(words.filter(suspect))).as_py())


def _read_dates(words: Array, form: str) -> Array:
    """NaT where a word does not fit."""
    try:
        return np.asarray(pd.to_datetime(words, format=form, errors="coerce", utc=True).tz_localize(None), DATES)
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use {form!r} as the form of a date: {error}.") from None
