"""Kernels that write BCF's typed vectors.

A `put_` kernel writes one part of each record from `start` on, at the record's cursor, and moves that cursor. Its
vectors are as `measure_` kernels found them, and a record whose count is ABSENT has none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, PADDING, Block, expand_variant
from zgeno.codecs.cells import END_INTEGER, LEAST_INTEGER, MISSING_INTEGER
from zgeno.kernels import Array, int64, kernel, move, store_word, uint64
from zgeno.variants.formats.bcf_layout import FLOAT, INT8, INT16, INT32, LONG, MARKS, TYPE_BYTES

ABSENT = NO_KEY = -1
TOO_WIDE = 4  # not a type of BCF
_COMMA, _DOT = b",."


class Shapes(NamedTuple):
    """The vectors of one key."""

    key: int
    samples: int
    types: Array
    counts: Array


@kernel
def _narrowest(least: int, greatest: int) -> int:
    for kind in (INT8, INT16, INT32):
        limit = 1 << 8 * TYPE_BYTES[kind] - 1
        if MARKS - limit <= least and greatest < limit:
            return kind
    return TOO_WIDE


@kernel
def _put(out: Array, position: int, value: int, size: int) -> int:
    for byte in range(size):
        out[position + byte] = value >> 8 * byte
    return position + size


@kernel
def _put_integer(out: Array, position: int, value: int) -> int:
    kind = _narrowest(0, value)
    out[position] = 1 << 4 | kind
    return _put(out, position + 1, value, TYPE_BYTES[kind])


@kernel
def _open_vector(out: Array, position: int, shapes: Shapes, variant: int) -> int:
    count = shapes.counts[variant]
    if shapes.key != NO_KEY:
        position = _put_integer(out, position, shapes.key)
    out[position] = min(count, LONG) << 4 | shapes.types[variant]
    return _put_integer(out, position + 1, count) if count >= LONG else position + 1


@kernel
def vector_bytes(shapes: Shapes) -> Array:
    sizes, opening = np.zeros(shapes.counts.size, np.int64), np.empty(16, np.uint8)
    for variant, count in enumerate(shapes.counts):
        if count != ABSENT:
            values = count * shapes.samples * abs(TYPE_BYTES[shapes.types[variant]])
            sizes[variant] = _open_vector(opening, 0, shapes, variant) + values
    return sizes


@kernel
def put_bytes(data: Array, offsets: Array, start: int, out: Array, cursors: Array) -> None:
    for row in range(cursors.size):
        size = offsets[start + row + 1] - offsets[start + row]
        move(out, cursors[row], data, offsets[start + row], size)
        cursors[row] += size


@kernel
def measure_integers(first: Array, values: Array) -> Array:
    """The narrowest type for each variant. `first` counts in `values`, which are flat."""
    types, zero = np.empty(first.size - 1, np.int64), values.dtype.type(0)
    for variant in range(types.size):
        least = greatest = zero
        for i in range(uint64(first[variant]), uint64(first[variant + 1])):
            is_mark = (values[i] == MISSING_INTEGER) | (values[i] == END_INTEGER)
            least, greatest = min(least, zero if is_mark else values[i]), max(greatest, values[i])
        types[variant] = _narrowest(int64(least), int64(greatest))
    return types


@kernel
def put_numbers(shapes: Shapes, first: Array, planes: Array, start: int, out: Array, cursors: Array) -> None:
    samples = shapes.samples
    for row in range(cursors.size):
        count, kind = shapes.counts[start + row], shapes.types[start + row]
        if count == ABSENT:
            continue
        position, size = _open_vector(out, cursors[row], shapes, start + row), TYPE_BYTES[kind]
        shift = 0 if kind == FLOAT else -(1 << 8 * size - 1) - MISSING_INTEGER
        for place in range(count):
            plane, own, step = planes[first[start + row] + place], out[position + place * size :], count * size
            for sample in range(samples):
                value, at = int64(plane[uint64(sample)]), uint64(sample * step)
                value += shift * (value < LEAST_INTEGER)
                own[at] = value
                if size > 1:
                    own[at + uint64(1)] = value >> 8
                if size > 2:
                    own[at + uint64(2)], own[at + uint64(3)] = value >> 16, value >> 24
        cursors[row] = position + count * size * samples


@kernel
def measure_texts(first: Array, planes: Array, word_starts: Array) -> Array:
    """The length of each variant's longest list, joined by commas."""
    counts = np.zeros(first.size - 1, np.int64)
    for variant in range(counts.size):
        for sample in range(planes.shape[1]):
            length = -1
            for plane in range(first[variant], first[variant + 1]):
                word = planes[plane, sample]
                if word == END_INTEGER:
                    break
                length += 1 + (1 if word < 0 else word_starts[word + 1] - word_starts[word])
            counts[variant] = max(counts[variant], length)
    return counts


@kernel
def put_texts(
    shapes: Shapes,
    first: Array,
    planes: Array,
    letters: Array,
    word_starts: Array,
    start: int,
    out: Array,
    cursors: Array,
) -> None:
    for row in range(cursors.size):
        variant, count = start + row, shapes.counts[start + row]
        if count == ABSENT:
            continue
        opening = _open_vector(out, cursors[row], shapes, variant)
        cursors[row] = opening + count * shapes.samples
        out[opening : cursors[row]] = 0
        for sample in range(shapes.samples if count else 0):
            position = opening + sample * count
            for plane in range(first[variant], first[variant + 1]):
                word = planes[plane, sample]
                if word == END_INTEGER:
                    break
                if plane > first[variant]:
                    out[position], position = _COMMA, position + 1
                if word < 0:
                    out[position], position = _DOT, position + 1
                else:
                    move(out, position, letters, word_starts[word], word_starts[word + 1] - word_starts[word])
                    position += word_starts[word + 1] - word_starts[word]


@kernel
def _is_padded(calls: Block, variant: int) -> bool:
    start, stop = calls.first_row[variant], calls.first_row[variant + 1]
    return calls.background[variant] == PADDING or (start < stop and calls.allele[start] == PADDING)


@kernel
def measure_genotypes(calls: Block, greatest: Array) -> tuple[Array, Array]:
    """Each variant's narrowest type, given its `greatest` allele, and the ploidy of its longest call."""
    types, counts = np.empty(greatest.size, np.int64), np.full(greatest.size, calls.ploidy)
    alleles = np.empty(calls.samples * calls.ploidy, np.int16)
    for variant in range(greatest.size):
        types[variant] = _narrowest(0, 2 * int64(greatest[variant]) + 3)
        if _is_padded(calls, variant):
            expand_variant(calls, variant, alleles)
            while counts[variant] > 1 and alleles[counts[variant] - 1 :: calls.ploidy].max() == PADDING:
                counts[variant] -= 1
    return types, counts


@kernel
def _put_plain_calls(out: Array, position: int, calls: Block, phases: Block, first_bits: bool, variant: int) -> None:
    """Repeat the usual diploid call, and then overwrite the exceptions."""
    code, phased = 2 * int64(calls.background[variant]) + 2, phases.background[variant] != 0
    call = uint64((code | (phased and first_bits)) | (code | phased) << 8)
    word, own = call * uint64(0x0001_0001_0001_0001), out[position : position + 2 * calls.samples]
    for at in range(own.size >> 3):
        store_word(own, 8 * at, word)
    for at in range(own.size & ~7, own.size):
        own[at] = call >> uint64(8 * (at & 1))
    for row in range(calls.first_row[variant], calls.first_row[variant + 1]):
        change = code ^ (2 * int64(calls.allele[row]) + 2)
        for slot in calls.carriers[calls.first_carrier[row] : calls.first_carrier[row + 1]]:
            own[slot] ^= change
    for row in range(phases.first_row[variant], phases.first_row[variant + 1]):
        flips = (phases.allele[row] != 0) != phased
        for sample in phases.carriers[phases.first_carrier[row] : phases.first_carrier[row + 1]]:
            own[uint64(2) * sample] ^= flips and first_bits
            own[uint64(2) * sample + uint64(1)] ^= flips


@kernel
def put_genotypes(
    shapes: Shapes, calls: Block, phases: Block, mixed: Block, first_bits: bool, start: int, out: Array, cursors: Array
) -> int:
    """Without `first_bits`, returns a variant where a first allele's phase is not that of the others. Otherwise -1."""
    samples, ploidy = calls.samples, calls.ploidy
    alleles, phased = np.empty(samples * ploidy, np.int16), np.empty(samples, np.int16)
    differing = np.empty(samples * mixed.ploidy, np.int16)
    for row in range(cursors.size):
        variant, count = start + row, shapes.counts[start + row]
        if count == ABSENT:
            continue
        position, size = _open_vector(out, cursors[row], shapes, variant), TYPE_BYTES[shapes.types[variant]]
        cursors[row] = position + count * size * samples
        is_mixed = mixed.background[variant] != 0 or mixed.first_row[variant] < mixed.first_row[variant + 1]
        if ploidy == 2 and size == 1 and not is_mixed and not _is_padded(calls, variant):
            _put_plain_calls(out, position, calls, phases, first_bits, variant)
            continue
        expand_variant(calls, variant, alleles)
        expand_variant(phases, variant, phased)
        expand_variant(mixed, variant, differing)
        for sample in range(samples):
            slot, ended = sample * ploidy, False
            for copy in range(count):
                allele = int64(alleles[slot + copy])
                differs = copy < mixed.ploidy and differing[sample * mixed.ploidy + copy] != 0
                ended |= copy > 0 and allele == PADDING
                is_phased = (phased[sample] != 0) != differs
                if copy == 0:
                    if differs and not first_bits:
                        return variant
                    is_haploid = ploidy == 1 or alleles[slot + 1] == PADDING
                    is_phased &= first_bits and not (is_haploid and allele < 0)
                code = 1 - (1 << 8 * size - 1) if ended else 2 * max(allele, MISSING) + 2 + is_phased
                position = _put(out, position, code, size)
    return -1
