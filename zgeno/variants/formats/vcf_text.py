"""Kernels that print VCF lines. Each may store eight bytes past the text that it has written."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, PADDING, Block, expand_variant
from zgeno.codecs.cells import END_BITS, END_INTEGER, MISSING_BITS, MISSING_INTEGER
from zgeno.kernels import Array, bare_kernel, bits_of_float, float_of_bits, int64, move, store_word, uint64
from zgeno.store.lines import NEWLINE, TAB

INTEGERS, FLOATS, STRINGS, FLAGS = range(4)
FIXED_COLUMNS = 7
NUMBER_BYTES = 21  # the most that a number and its comma take

_ZERO, _DOT, _COLON, _COMMA, _MINUS, _SEMICOLON, _BAR, _SLASH, _E = b"0.:,-;|/e"
_NAN, _INF = (uint64(int.from_bytes(word, "little")) for word in (b"nan", b"inf"))
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(60)])
# The digits of each small number, with their count in the last byte.
_DIGITS = np.arange(10_000).astype("S8")
_SMALL = _DIGITS.view(np.uint64) | np.strings.str_len(_DIGITS).astype(np.uint64) << np.uint64(56)


class Stack(NamedTuple):
    """Several fields' cells, in arrays that one kernel can take however many fields there are."""

    forms: Array
    first: Array  # (fields, variants + 1): planes of `values`
    values: Array
    letters: Array  # of all words
    word_starts: Array


@bare_kernel
def _put_integer(out: Array, position: int, value: int) -> int:
    if value < 0:
        out[position], position = _MINUS, position + 1
    end, rest = position + 1, uint64(abs(value))
    while rest >= uint64(10):
        end, rest = end + 1, rest // uint64(10)
    rest = uint64(abs(value))
    for at in range(end - 1, position - 1, -1):
        out[at], rest = uint64(_ZERO) + rest % uint64(10), rest // uint64(10)
    return end


@bare_kernel
def _scaled(value: float, exponent: int) -> float:
    return value * _POWERS[exponent] if exponent >= 0 else value / _POWERS[-exponent]


@bare_kernel
def put_float(out: Array, position: int, bits: int) -> int:
    """The fewest digits that read back as the same float32. Any six are safe, so six are tried first."""
    if bits < 0:
        out[position], position, bits = _MINUS, position + 1, bits & 0x7FFF_FFFF
    if bits >= 0x7F80_0000:
        store_word(out, position, _INF if bits == 0x7F80_0000 else _NAN)
        return position + 3
    value = np.float64(float_of_bits(np.int32(bits)))
    if value < 1e7 and value == int64(value):
        return _put_integer(out, position, int64(value))
    places = 5 - (((bits >> 23) - 127) * 1233 >> 12)
    places -= _scaled(value, places) >= 1e6
    digits = int64(_scaled(value, places) + 0.5)
    while bits_of_float(np.float32(_scaled(np.float64(digits), -places))) != bits and digits < 10**10:
        places += 1
        digits = int64(_scaled(value, places) + 0.5)
    while digits % 10 == 0:
        digits, places = digits // 10, places - 1
    end = _put_integer(out, position, digits)
    whole = end - position - places  # digits before the point
    if whole > 12 or whole < -4:
        if end > position + 1:
            move(out, position + 2, out, position + 1, end - position - 1)
            out[position + 1], end = _DOT, end + 1
        out[end] = _E
        return _put_integer(out, end + 1, whole - 1)
    if places <= 0:
        out[end : end - places] = _ZERO
        return end - places
    shift, point = max(1, 2 - whole), position + max(whole, 0)
    for at in range(end - 1, point - 1, -1):
        out[at + shift] = out[at]
    out[point : point + shift] = _ZERO
    out[position + max(whole, 1)] = _DOT
    return end + shift


@bare_kernel
def _put_value(out: Array, position: int, value: int, form: int, letters: Array, word_starts: Array) -> int:
    if value == (MISSING_BITS if form == FLOATS else MISSING_INTEGER):
        out[position] = _DOT
        return position + 1
    if form == STRINGS:
        length = word_starts[value + 1] - word_starts[value]
        move(out, position, letters, word_starts[value], length)
        return position + length
    return put_float(out, position, value) if form == FLOATS else _put_integer(out, position, value)


@bare_kernel
def write_sites(stack: Stack, prefixes: Array, has_format: bool, out: Array, ends: Array) -> None:
    """Print the fixed columns, then the INFO fields, each after the word in `prefixes`, and then perhaps FORMAT."""
    forms, first, values, letters, word_starts = stack
    position, last = 0, forms.size - has_format
    for variant in range(ends.size):
        entries = 0
        for field in range(forms.size + 1):
            if field == last and not entries:
                out[position], out[position + 1], position = TAB, _DOT, position + 2
            if field == forms.size:
                break
            form, start, stop = forms[field], first[field, variant], first[field, variant + 1]
            if FIXED_COLUMNS <= field < last:
                if start == stop:
                    continue
                out[position], entries = _SEMICOLON if entries else TAB, entries + 1
                position = _put_value(out, position + 1, prefixes[field], STRINGS, letters, word_starts)
            elif field:
                out[position], position = TAB, position + 1
            if start == stop:
                out[position], position = _DOT, position + 1
            for plane in range(start, start if form == FLAGS else stop):
                if values[plane, 0] == (END_BITS if form == FLOATS else END_INTEGER):
                    break
                out[position] = _COMMA
                position = _put_value(out, position + (plane > start), values[plane, 0], form, letters, word_starts)
        ends[variant] = position


@bare_kernel
def _is_plain(calls: Block, mixed: Block, variant: int) -> bool:
    """Whether each call is diploid, and takes three letters."""
    start, stop, usual = calls.first_row[variant], calls.first_row[variant + 1], calls.background[variant]
    if calls.ploidy != 2 or mixed.background[variant] or mixed.first_row[variant] < mixed.first_row[variant + 1]:
        return False
    return MISSING <= usual <= 9 and (start == stop or (calls.allele[start] >= MISSING and calls.allele[stop - 1] <= 9))


@bare_kernel
def _put_plain_calls(out: Array, position: int, calls: Block, phases: Block, variant: int) -> int:
    """Repeat the usual call, and then overwrite the exceptions."""
    letter = _DOT if calls.background[variant] == MISSING else _ZERO + calls.background[variant]
    call = uint64(TAB | letter << 8 | (_BAR if phases.background[variant] else _SLASH) << 16 | letter << 24)
    for at in range((calls.samples + 1) >> 1):
        store_word(out, position + 8 * at, call | call << uint64(32))
    text = out[position + 1 :]
    for row in range(calls.first_row[variant], calls.first_row[variant + 1]):
        letter = _DOT if calls.allele[row] == MISSING else _ZERO + calls.allele[row]
        for slot in calls.carriers[calls.first_carrier[row] : calls.first_carrier[row + 1]]:
            text[uint64(2) * slot] = letter
    for row in range(phases.first_row[variant], phases.first_row[variant + 1]):
        for sample in phases.carriers[phases.first_carrier[row] : phases.first_carrier[row + 1]]:
            text[uint64(4) * sample + uint64(1)] = _BAR if phases.allele[row] else _SLASH
    return position + 4 * calls.samples


class Lines(NamedTuple):
    """What `write_lines` prints."""

    sites: Array  # the text of the columns before the calls
    site_starts: Array
    bounds: Array  # the most that each line can take
    has_gt: Array
    calls: Block
    phases: Block
    mixed: Block
    marks_haploids: bool  # whether an unphased haploid call may be written `/1`
    alleles: Array  # room for one variant's slots in each of the three blocks,
    phased: Array
    differing: Array
    present: Array  # and for each plane of its fields: its number, separator and form, and where its field ends here


@bare_kernel
def write_lines(lines: Lines, stack: Stack, offset: int, start: int, stop: int, out: Array, ends: Array) -> int:
    """Print from variant `start` until `stop` or one that may not fit, and return it. `stack` begins at `offset`."""
    forms, first, values, letters, word_starts = stack
    samples, ploidy, mixed_ploidy = lines.calls.samples, lines.calls.ploidy, lines.mixed.ploidy
    alleles, phased, mixed, present = lines.alleles, lines.phased, lines.differing, lines.present
    position = 0
    for variant in range(start, stop):
        if position + lines.bounds[variant] > out.size:
            return variant
        length, count = lines.site_starts[variant + 1] - lines.site_starts[variant], 0
        move(out, position, lines.sites, lines.site_starts[variant], length)
        position += length
        for field in range(forms.size):
            low, high = first[field, variant - offset], first[field, variant - offset + 1]
            for plane in range(low, high):
                present[count, 0], present[count, 1] = plane, _COMMA if plane > low else _COLON
                present[count, 2], present[count, 3] = forms[field], count + high - plane
                count += 1
        has_gt, general = lines.has_gt[variant], samples
        if has_gt and not count and _is_plain(lines.calls, lines.mixed, variant):
            position, general = _put_plain_calls(out, position, lines.calls, lines.phases, variant), 0
        else:
            expand_variant(lines.calls, variant, alleles)
            expand_variant(lines.phases, variant, phased)
            expand_variant(lines.mixed, variant, mixed)
        for sample in range(general):
            out[uint64(position)], position = TAB, position + has_gt
            for copy in range(ploidy if has_gt else 0):
                allele = alleles[uint64(sample * ploidy + copy)]
                if allele == PADDING and copy:
                    break
                differs = copy < mixed_ploidy and mixed[uint64(sample * mixed_ploidy + copy)] != 0
                out[uint64(position)] = _BAR if (phased[uint64(sample)] != 0) != differs else _SLASH
                if copy or differs:
                    position += 1
                elif lines.marks_haploids and not phased[sample]:
                    position += ploidy == 1 or alleles[sample * ploidy + 1] == PADDING
                if allele <= 9:
                    out[uint64(position)], position = _ZERO + allele if allele >= 0 else _DOT, position + 1
                else:
                    position = _put_integer(out, position, int64(allele))
            at, opening = uint64(0), position
            while at < uint64(count):
                value, separator = int64(values[uint64(present[at, 0]), uint64(sample)]), present[at, 1]
                form = present[at, 2]
                if form == INTEGERS and uint64(value) < uint64(_SMALL.size):
                    store_word(out, position, _SMALL[uint64(value)] << uint64(8) | uint64(separator))
                    position += 1 + int64(_SMALL[uint64(value)] >> uint64(56))
                elif value == (END_BITS if form == FLOATS else END_INTEGER):
                    out[position], position, at = _COLON, position + (separator == _COLON), uint64(present[at, 3] - 1)
                else:
                    out[position] = separator
                    position = _put_value(out, position + 1, value, form, letters, word_starts)
                at += uint64(1)
            if not has_gt:
                out[opening] = TAB
                if not count:
                    out[position + 1], position = _DOT, position + 2
        out[position], position = NEWLINE, position + 1
        ends[variant] = position
    return stop
