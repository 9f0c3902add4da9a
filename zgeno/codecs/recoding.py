"""Numbers as integers that are cheaper to code: floats as decimals, and scattered values as places in a table."""

from typing import NamedTuple

import numpy as np

from zgeno.codecs.cells import END_INTEGER, MISSING_BITS, MISSING_INTEGER, Kind
from zgeno.codecs.framing import require
from zgeno.kernels import Array, bits_of_float, float_of_bits, int64, kernel, uint64

PLAIN, TABLE, DECIMAL = range(3)  # DECIMAL + d has d decimals
MOST_DECIMALS = 12
_LIMIT = 1 << 30  # of a decimal's digits, which leaves room for the table after them
_INEXACT = END_INTEGER + 1
_SAMPLE = 8192
_NO_TABLE = np.empty(0, np.int32)


class Recoding(NamedTuple):
    """What codes mean. The two marks are those of integers, and the codes from `first` on are places in `table`."""

    form: int = PLAIN
    first: int = 0
    table: Array = _NO_TABLE


def candidates(kind: Kind, values: Array) -> list[int]:
    """The forms that may suit some values, with the likeliest first."""
    if values.dtype != np.int32 or kind not in (Kind.INTEGER, Kind.FLOAT):
        return [PLAIN]
    sample = values.reshape(-1)[:: (values.size // _SAMPLE) | 1]
    sample = np.sort(sample[(sample != kind.missing) & (sample != kind.end)])
    if not len(sample):
        return [PLAIN]
    different = _distinct(sample)
    distinct = len(different)
    forms, spread = [PLAIN], int(sample[-1]) - int(sample[0])
    if kind is Kind.FLOAT:
        decimals, inexact = _choose_decimals(different[:: 1 + distinct // 256].copy())
        if inexact < 0.5:
            forms = [DECIMAL + decimals] if inexact < 0.05 else [DECIMAL + decimals, PLAIN]
            codes = _to_decimals(sample, 10.0**decimals)
            spread = int(np.ptp(codes[codes != _INEXACT].astype(np.int64)))
            if spread >> 26:  # such decimals are exact only because they are finer than the floats
                forms = [PLAIN, forms[0]]
    if not 1 < distinct <= len(sample) // 2:
        return forms
    if kind is Kind.INTEGER and abs(int(sample[len(sample) // 2])) < 16:
        return forms
    # Contexts make good use of the sizes of integers, which a table would hide.
    scattered = spread > (16 * distinct if kind is Kind.FLOAT else max(64 * distinct, 1 << 16))
    return [TABLE, *forms] if scattered and 4 * distinct < len(sample) else [*forms, TABLE]


def _choose_decimals(sample: Array) -> tuple[int, float]:
    """The best number of decimals, and the share of values that it does not give."""
    best = 99.0, 0, 1.0
    for decimals in range(MOST_DECIMALS + 1):
        inexact = np.count_nonzero(_to_decimals(sample, 10.0**decimals) == _INEXACT) / len(sample)
        best = min(best, (3.3 * decimals + 40 * inexact, decimals, inexact))
        if not inexact:
            break
    return best[1:]


def recode(kind: Kind, values: Array, form: int) -> tuple[Recoding, Array]:
    """Codes for values, in one of their `candidates`."""
    if form == PLAIN:
        return Recoding(), values + _shift(kind) if kind is Kind.FLOAT else values
    flat = values.reshape(-1)
    if form == TABLE:
        table = _distinct(flat[(flat != kind.missing) & (flat != kind.end)])
        return Recoding(form, 0, table), _look_up(flat, table, kind.missing).reshape(values.shape)
    codes = _to_decimals(flat, 10.0 ** (form - DECIMAL))
    inexact = np.flatnonzero(codes == _INEXACT)
    first, table = max(0, int(codes.max()) + 1), _distinct(flat[inexact])
    if len(table):
        codes[inexact] = first + _look_up(flat[inexact], table, kind.missing)
    return Recoding(form, first, table), codes.reshape(values.shape)


def commonest_first(recoding: Recoding, codes: Array) -> tuple[Recoding, Array]:
    """Reorder a TABLE for value streams, in which only the first 16 values have a token each."""
    known = codes >= 0
    counts = np.bincount(codes[known])
    order = np.argsort(counts < max(np.sort(counts)[-17:][0] + 1, 8), kind="stable")
    return recoding._replace(table=recoding.table[order]), np.where(
        known, np.argsort(order).astype(np.int32).take(codes, mode="clip"), codes
    )


def restore(kind: Kind, codes: Array, recoding: Recoding) -> Array:
    """The inverse of `recode`, in place."""
    form, first, table = recoding
    if form == PLAIN:
        return np.subtract(codes, _shift(kind), out=codes) if kind is Kind.FLOAT else codes
    require(form == TABLE or (kind is Kind.FLOAT and form <= DECIMAL + MOST_DECIMALS), "its form is unknown")
    require(first < 1 << 31, "its table is malformed")
    scale = float(10 ** (form - DECIMAL)) if form != TABLE else 0.0
    require(_restore(codes.reshape(-1), scale, first, table, kind.missing), "a code is not in its table")
    return codes


def _shift(kind: Kind) -> np.int32:
    """What turns a kind's marks into those of integers, when sums wrap."""
    return np.int32((MISSING_INTEGER - kind.missing) % (1 << 32))


def _distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


@kernel
def _to_decimals(values: Array, scale: float) -> Array:
    codes = np.empty(values.size, np.int32)
    for i in range(values.size):
        digits = np.rint(float_of_bits(values[i]) * scale)
        code = np.int32(digits if abs(digits) < _LIMIT else 0.0)
        code = code if bits_of_float(code / scale) == values[i] else np.int32(_INEXACT)
        mark = values[i] - MISSING_BITS
        codes[i] = MISSING_INTEGER + mark if 0 <= mark < 2 else code
    return codes


@kernel
def _look_up(values: Array, table: Array, missing: int) -> Array:
    """Each value's place in a sorted table that is not empty. A hash remembers the latest places."""
    codes, recent = np.empty(values.size, np.int32), np.zeros(1 << 14, np.uint32)
    for i in range(values.size):
        value = int64(values[i])
        if 0 <= value - missing < 2:
            codes[i] = MISSING_INTEGER + value - missing
            continue
        slot = uint64(value) * uint64(0x9E3779B97F4A7C15) >> uint64(50)
        if table[recent[slot]] != value:
            place, size = 0, table.size
            while size > 1:
                place += size // 2 * (table[place + size // 2] <= value)
                size -= size // 2
            recent[slot] = place
        codes[i] = recent[slot]
    return codes


@kernel
def _restore(codes: Array, scale: float, first: int, table: Array, missing: int) -> bool:
    for i in range(codes.size):
        code = int64(codes[i])
        if code <= END_INTEGER:
            codes[i] = missing + code - MISSING_INTEGER
        elif code < first and scale:
            codes[i] = bits_of_float(code / scale)
        elif 0 <= code - first < table.size:
            codes[i] = table[uint64(code - first)]
        else:
            return False
    return True
