"""Columns of a line-based format, parsed a batch at a time, with errors that name the line."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel
from zgeno.store.words import is_missing
from zgeno.variants.schema import MISSING_POSITION

NOT_A_NUMBER = np.iinfo(np.int64).min
_ZERO, _MINUS, _PLUS = b"0-+"


@dataclass(frozen=True)
class Fields:
    """Field c of line i is `text[starts[i, c]:stops[i, c]]`."""

    file: str
    line_numbers: Array
    text: Array
    starts: Array
    stops: Array
    unit: str = field(default="line", kw_only=True)  # what the numbers count

    def strings(self, column: int) -> Strings:
        return self.spans(self.starts[:, column], self.stops[:, column])

    def spans(self, starts: Array, stops: Array) -> Strings:
        strings = Strings.from_spans(self.text, starts, stops)
        if strings.data.max(initial=0) > 127:
            for i in np.unique(np.searchsorted(strings.offsets, np.flatnonzero(strings.data > 127), "right") - 1):
                if strings[i].encode() != self.text[starts[i] : stops[i]].tobytes():
                    row = int(np.searchsorted(self.starts[:, 0], starts[i], "right")) - 1
                    raise self.error(row, f"{strings[i][:60]!r} is not UTF-8 text. Convert the file to UTF-8.")
        return strings

    def integers(self, column: int) -> Array:
        """Whole numbers, with NOT_A_NUMBER for anything else."""
        return parse_integers(self.text, self.starts[:, column].copy(), self.stops[:, column].copy())

    def floats(self, column: int, what: str, commas: bool = False) -> tuple[Array, Array]:
        """Numbers, perhaps with decimal `commas`, and whether each is unknown."""
        codes, words = self.strings(column).factorize()
        values = np.empty(len(words))
        for code, word in enumerate(words):
            try:
                values[code] = float(word.replace(",", ".") if commas else word)
            except ValueError:
                if not is_missing(word):
                    raise self.error(int(np.argmax(codes == code)), f"{what} is {word!r}, not a number.") from None
                values[code] = np.nan
        unknown = np.isnan(values)
        return np.where(unknown, 0, values)[codes], unknown[codes]

    def base_pairs(self, column: int) -> Array:
        """Base pairs, or MISSING_POSITION for a negative number or an unknown one."""
        positions = self.integers(column)
        if (positions == NOT_A_NUMBER).any():  # a word for "unknown", or a number as R writes it: 1e+05
            numbers, unknown = self.floats(column, "the position")
            whole = (numbers == np.rint(numbers)) & (abs(numbers) < 2**53)
            self.require(whole, column, "the position", "a whole number")
            positions = np.where(unknown, MISSING_POSITION, numbers.astype(np.int64))
        return np.maximum(positions, MISSING_POSITION)

    def centimorgans(self, column: int) -> Array:
        return self.floats(column, "the genetic position", commas=True)[0]

    def require(self, valid: Array, column: int, what: str, expected: str) -> None:
        if not valid.all():
            row = int(np.argmin(valid))
            raise self.error(row, f"{what} is {self.strings(column)[row][:40]!r}, not {expected}.")

    def error(self, row: int | np.integer, problem: str) -> InputError:
        return InputError(f"{self.file}, {self.unit} {self.line_numbers[row]}: {problem}")


@kernel
def parse_integers(text: Array, starts: Array, stops: Array) -> Array:
    values = np.empty(starts.size, np.int64)
    for i in range(starts.size):
        negative = stops[i] > starts[i] and text[starts[i]] == _MINUS
        first = starts[i] + (negative or (stops[i] > starts[i] and text[starts[i]] == _PLUS))
        value, valid = 0, 0 < stops[i] - first <= 18
        for position in range(first, stops[i] if valid else first):
            valid &= _ZERO <= text[position] <= _ZERO + 9
            value = 10 * value + (text[position] - _ZERO)
        values[i] = NOT_A_NUMBER if not valid else -value if negative else value
    return values
