"""Kernels that take BCF records apart. Each may load 64 bytes past the last record.

`split_records` checks that every vector lies within its record, and the others rely on that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, PADDING
from zgeno.codecs.cells import END_BITS, END_INTEGER, LEAST_INTEGER, MISSING_BITS, MISSING_INTEGER
from zgeno.kernels import Array, int64, kernel, load_word, low_bits, lowest_one, match_64, uint64, without_lowest_one
from zgeno.variants.formats.bcf_layout import (
    CHARACTER,
    FIXED_BYTES,
    INT8,
    INT32,
    LENGTH_BYTES,
    LONG,
    TYPE_BYTES,
)
from zgeno.variants.formats.vcf_tokens import GENOTYPES, MIXED_PHASES, PHASES

ID, ALLELE, FILTER, INFO, FORMAT = range(5)

# Thirty-two diploid calls of REF: unphased, phased, and phased with the first allele's bit set as well.
_ALL_REFERENCE = np.array([[2, 2] * 32, [2, 3] * 32, [3, 3] * 32], np.uint8)


class Vectors(NamedTuple):
    """Typed vectors in a buffer. One of FORMAT has `count` values for each sample."""

    rows: Array  # of their records
    keys: Array
    types: Array
    counts: Array
    starts: Array  # of their values

    def take(self, chosen: Array) -> Vectors:
        return Vectors(*(column[chosen] for column in self))


@kernel
def _signed(data: Array, position: int, size: int) -> int:
    return int64(load_word(data, position) << uint64(64 - 8 * size)) >> (64 - 8 * size)


@kernel
def _typed_integer(data: Array, position: int, stop: int) -> tuple[int, int]:
    """A key or a count, which is negative if there is none before `stop`, and where it ends."""
    kind = data[position] & 15
    if data[position] >> 4 != 1 or not INT8 <= kind <= INT32 or position + 1 + TYPE_BYTES[kind] > stop:
        return -1, position
    return _signed(data, position + 1, TYPE_BYTES[kind]), position + 1 + TYPE_BYTES[kind]


@kernel
def split_records(data: Array, starts: Array, shapes: Array, samples: int, table: Array) -> tuple[int, int]:
    """Fill `table` with the columns of `Vectors`, part after part. `shapes` counts each record's vectors by part.

    Returns the first record that is malformed and the part at fault, or -1.
    """
    entries = np.zeros(FORMAT + 1, np.int64)
    for part in range(FORMAT):
        entries[part + 1] = entries[part] + shapes[:, part].sum()
    for row, start in enumerate(starts):
        position, stop = start + FIXED_BYTES, start + LENGTH_BYTES + _signed(data, start, 4)
        for part in range(FORMAT + 1):
            if part == FORMAT and shapes[row, part]:
                stop += _signed(data, start + 4, 4)
            for _ in range(shapes[row, part]):
                key = 0
                if part >= INFO:
                    key, position = _typed_integer(data, position, stop)
                if key < 0 or position >= stop:
                    return row, part
                kind, count, position = int64(data[position] & 15), int64(data[position] >> 4), position + 1
                if count == LONG:
                    count, position = _typed_integer(data, position, stop)
                size = TYPE_BYTES[kind] * count * (samples if part == FORMAT else 1)
                if count < 0 or TYPE_BYTES[kind] < (count > 0) or position + size > stop:
                    return row, part
                if count and (kind != CHARACTER if part < FILTER else part == FILTER and kind > INT32):
                    return row, part
                entry = entries[part]
                table[0, entry], table[1, entry], table[2, entry] = row, key, kind
                table[3, entry], table[4, entry] = count, position
                position, entries[part] = position + size, entry + 1
            if part >= INFO and position != stop:
                return row, part
    return -1, 0


@kernel
def read_numbers(data: Array, vectors: Vectors, samples: int, is_float: bool, has_ends: bool, planes: Array) -> int:
    """Fill the planes of cells, at least one for each vector. Returns a vector that holds a reserved value, or -1.

    BCF 2.1 has no mark for the end of a list, and its integers use that value.
    """
    missing, end = (MISSING_BITS, END_BITS) if is_float else (MISSING_INTEGER, END_INTEGER)
    first = 0
    for vector, count in enumerate(vectors.counts):
        size, reserved = TYPE_BYTES[vectors.types[vector]], False
        if not count:
            planes[first, :] = missing
        for place in range(count):
            plane, start = planes[first + place], vectors.starts[vector] + place * size
            least, marks = -(1 << 8 * size - 1), 0 if is_float else 1 + has_ends
            for sample in range(samples):
                value = _signed(data, start + sample * count * size, size)
                plane[uint64(sample)] = value - least + MISSING_INTEGER if value < least + marks else value
            for sample in range(samples if size == 4 and not is_float else 0):
                reserved |= MISSING_INTEGER + marks <= plane[uint64(sample)] < LEAST_INTEGER
            before = planes[first + max(0, place - 1)]
            for sample in range(samples if place else 0):
                plane[uint64(sample)] = end if before[uint64(sample)] == end else plane[uint64(sample)]
        if reserved:
            return vector
        first += max(1, count)
    return -1


@kernel
def text_spans(data: Array, vectors: Vectors, samples: int) -> tuple[Array, Array]:
    """Where each sample's string starts, and where it ends or its padding begins."""
    starts, stops = np.empty((2, vectors.counts.size * samples), np.int64)
    for vector, count in enumerate(vectors.counts):
        for sample in range(samples):
            start = stop = vectors.starts[vector] + sample * count
            while stop < start + count and data[stop]:
                stop += 1
            starts[vector * samples + sample], stops[vector * samples + sample] = start, stop
    return starts, stops


@kernel
def _copies(data: Array, start: int, size: int, count: int) -> int:
    """How many alleles a call has. Either mark ends it, since BCF 2.1 pads with the missing one."""
    copies = 0
    while copies < count and _signed(data, start + copies * size, size) > 1 - (1 << 8 * size - 1):
        copies += 1
    return copies


@kernel
def greatest_ploidy(data: Array, calls: Vectors, samples: int) -> Array:
    """For each vector of GT. It is less than the count if the samples that needed more have been dropped."""
    greatest = np.ones(calls.counts.size, np.int64)
    for vector, count in enumerate(calls.counts):
        size = TYPE_BYTES[calls.types[vector]]
        for sample in range(samples):
            if greatest[vector] >= count:
                break
            copies = _copies(data, calls.starts[vector] + sample * count * size, size, count)
            greatest[vector] = max(greatest[vector], copies)
    return greatest


@kernel
def phases_a_first_allele(data: Array, calls: Vectors, samples: int) -> bool:
    for vector, count in enumerate(calls.counts):
        step, start = count * TYPE_BYTES[calls.types[vector]], calls.starts[vector]
        for sample in range(samples if count else 0):
            if data[start + sample * step] & 1 and _copies(data, start + sample * step, step // count, 1):
                return True
    return False


class Entries(NamedTuple):
    """Room for the exceptions to each record's usual allele (REF), phase, and mixed phase (none)."""

    samples: int
    ploidy: int
    usually_phased: Array
    first: Array  # (3, records + 1)
    slots: Array  # (3, entries)
    values: Array

    @classmethod
    def empty(cls, records: int, samples: int, ploidy: int) -> Entries:
        shape = 3, records * samples * ploidy + 1
        room = np.zeros((3, records + 1), np.int64), np.empty(shape, np.uint32), np.empty(shape, np.int16)
        return cls(samples, ploidy, np.ones(records + 1, np.int16), *room)


@kernel
def read_genotypes(data: Array, calls: Vectors, alleles: Array, first_bits: bool, room: Entries) -> tuple[int, int]:
    """Read a vector of GT for each record. Returns the record and sample of an allele out of range, or -1.

    Unless `first_bits` count, a first allele is phased if all the others are.
    """
    samples, ploidy, slots, values = room.samples, room.ploidy, room.slots, room.values
    listed = phases = mixed = 0
    for row, count in enumerate(calls.counts):
        size, start, usual = max(1, TYPE_BYTES[calls.types[row]]), calls.starts[row], room.usually_phased[row]
        is_plain, limit = size == 1 and count == 2 and ploidy == 2, min(2 * alleles[row] + 2, 128)
        pattern = _ALL_REFERENCE[usual * (1 + (first_bits or data[start] & 1 != 0))]
        for base in range(0, samples, 32):
            if is_plain:
                position, entry = start + 2 * base, uint64(listed)
                different = ~match_64(data, position, pattern) & low_bits(2 * (samples - base))
                while different:
                    offset = lowest_one(different)
                    code = data[uint64(position + offset)]
                    if code >= limit or (code ^ pattern[uint64(offset)]) & 1:
                        break
                    slots[GENOTYPES, entry], values[GENOTYPES, entry] = 2 * base + offset, (code >> 1) - 1
                    entry += uint64(1)
                    different = without_lowest_one(different)
                if not different:
                    listed = int64(entry)
                    continue
            for sample in range(base, min(base + 32, samples)):
                position, slot = start + sample * count * size, sample * ploidy
                copies, phased = _copies(data, position, size, count), True
                for copy in range(ploidy):
                    allele = PADDING if copy else MISSING
                    if copy < copies:
                        code = _signed(data, position + copy * size, size)
                        allele = (code >> 1) - 1
                        if not MISSING <= allele < alleles[row]:
                            return row, sample
                        if copy or (first_bits and copies == 1 and allele != MISSING):
                            phased &= code & 1 != 0
                    slots[GENOTYPES, uint64(listed)], values[GENOTYPES, uint64(listed)] = slot + copy, allele
                    listed += allele != 0
                slots[PHASES, uint64(phases)], values[PHASES, uint64(phases)] = sample, phased
                phases += phased != usual
                for copy in range(0 if first_bits else 1, copies if copies > 1 else 0):
                    if data[uint64(position + copy * size)] & 1 != phased:
                        slots[MIXED_PHASES, mixed], values[MIXED_PHASES, mixed] = slot + copy, 1
                        mixed += 1
        room.usually_phased[row + 1] = usual ^ (2 * (phases - room.first[PHASES, row]) > samples)
        room.first[GENOTYPES, row + 1], room.first[PHASES, row + 1] = listed, phases
        room.first[MIXED_PHASES, row + 1] = mixed
    return -1, 0
