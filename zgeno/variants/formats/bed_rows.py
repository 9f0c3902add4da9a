"""Blocks from the rows of a `.bed` file: two bits a call, for two ALT, missing, one of each, and two REF.

A diploid block's slots are numbered as a row's bits are, so 32 calls are read at a time and none is made dense.
"""

import numpy as np

from zgeno.codecs.block import MISSING, Block
from zgeno.kernels import (
    WIDTH,
    Array,
    bare_kernel,
    compress_16,
    count_16,
    count_ones,
    kernel,
    load_word,
    low_bits,
    numbered_16,
    offsets_from,
    store_16,
    uint32,
    uint64,
)

FIRST_SLOTS = uint64(0x5555_5555_5555_5555)
_VALUES = np.array([MISSING, 0, 1], np.int16)


def block_of_rows(rows: Array, samples: int) -> Block:
    """From the bytes of (variants, at least a quarter of the samples)."""
    data, counts = np.append(rows, np.zeros(8, np.uint8)), np.empty((len(rows), len(_VALUES)), np.int64)
    _count_slots(data, rows.shape[1], 2 * samples, counts)
    usual = np.argmax(2 * counts + (_VALUES == 0), axis=1)
    counts[np.arange(len(rows)), usual] = 0
    variants, places = np.nonzero(counts)
    first_row, first_carrier = np.searchsorted(variants, np.arange(len(rows) + 1)), offsets_from(counts[counts > 0])
    carriers = np.empty(first_carrier[-1] + WIDTH, np.uint32)
    _list_slots(data, variants * rows.shape[1], _VALUES[places], 2 * samples, first_carrier, carriers)
    return Block(samples, 2, _VALUES[usual], first_row, _VALUES[places], first_carrier, carriers[:-WIDTH])


@kernel
def rows_of_counts(fours: Array) -> Array:
    """From pgenlib's bytes, four to an item: each is a number of ALTs, or -9, whose low bits are 3."""
    rows = np.empty(fours.size, np.uint8)
    for i in range(fours.size):
        codes = uint32(uint32(fours[i] & 0x03030303) * uint32(0x01041040)) >> 24
        rows[i] = ~(codes ^ codes >> 1 & 0x55)
    return rows


@bare_kernel
def _slots_with(value: int, word: np.uint64) -> np.uint64:
    low, high, one = word & FIRST_SLOTS, word >> uint64(1) & FIRST_SLOTS, uint64(1)
    if value == MISSING:
        return uint64((low & ~high) * uint64(3))
    return uint64((FIRST_SLOTS ^ (low | high)) | (FIRST_SLOTS ^ low) << one if value else high | (low & high) << one)


@bare_kernel
def _count_slots(data: Array, row_bytes: int, slots: int, counts: Array) -> None:
    whole, rest = slots >> 6, low_bits(slots & 63)
    for variant in range(len(counts)):
        start = variant * row_bytes
        last = load_word(data, start + 8 * whole)
        missing, alt = count_ones(_slots_with(MISSING, last) & rest), count_ones(_slots_with(1, last) & rest)
        for word in range(whole):
            calls = load_word(data, start + 8 * word)
            missing, alt = missing + count_ones(_slots_with(MISSING, calls)), alt + count_ones(_slots_with(1, calls))
        counts[variant, 0], counts[variant, 1], counts[variant, 2] = missing, slots - missing - alt, alt


@bare_kernel
def _list_slots(data: Array, starts: Array, values: Array, slots: int, first: Array, carriers: Array) -> None:
    places = numbered_16()
    for row in range(starts.size):
        start, value, size, stop = starts[row], values[row], first[row], first[row + 1]
        for base in range(0, slots, 64):
            # What lies past the last sample comes last, and the next row overwrites it.
            found = _slots_with(value, load_word(data, start + (base >> 3)))
            if found:
                for at in range(0, 64, WIDTH):
                    held = (uint32(found >> uint64(at)) >> places & 1) > 0
                    store_16(carriers, size, compress_16(places + (base + at), held))
                    size = min(size + count_16(held), stop)
                if size == stop:
                    break
