"""Blocks that wait to be used, with a bit for each slot of a common row in place of 32 for each of its carriers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import Block
from zgeno.kernels import (
    WIDTH,
    Array,
    bare_kernel,
    compress_16,
    count_ones,
    kernel,
    lowest_one,
    match_64,
    move,
    numbered_16,
    offsets_from,
    store_16,
    uint64,
    without_lowest_one,
)

_FEW = 4  # ones in a word, which are quicker to list one by one


class Bitmaps(NamedTuple):
    counts: Block  # without carriers
    common: Array  # (common rows, words)
    rare: Array  # the carriers of the other rows
    place: Array  # for each row: which of `common` it is, or where it starts in `rare`

    @classmethod
    def of(cls, block: Block) -> Bitmaps:
        sizes, words = np.diff(block.first_carrier), -(-block.slots // 64)
        is_common = sizes > 2 * words
        common, rare = offsets_from(is_common), offsets_from(sizes * ~is_common)
        counts, place = block._replace(carriers=np.empty(0, np.uint32)), np.where(is_common, common[:-1], rare[:-1])
        bitmaps = cls(counts, np.empty((common[-1], words), np.uint64), np.empty(rare[-1], np.uint32), place)
        _pack(block, bitmaps)
        return bitmaps

    def take_variants(self, variants: Array) -> Block:
        """The block of some consecutive variants."""
        block = self.counts.take_variants(variants)
        block = block._replace(carriers=np.empty(block.first_carrier[-1], np.uint32))
        _unpack(self, self.counts.first_row[variants[0]], block)
        return block


@bare_kernel
def list_ones(word: int, first: int, step: int, slots: Array, size: int) -> int:
    """Append `first + step * i` for each set bit i to the `size` slots, and return their new number."""
    if count_ones(word) > _FEW and size + 64 <= slots.size:
        for at in range(0, 64, WIDTH):
            ones = word >> uint64(at) & uint64(0xFFFF)
            is_set = (ones & (1 << numbered_16())) > 0
            store_16(slots, size, compress_16((numbered_16() + at) * step + first, is_set))
            size += count_ones(ones)
        return size
    while word:
        slots[uint64(size)] = first + step * lowest_one(word)
        size, word = size + 1, without_lowest_one(word)
    return size


@kernel
def _pack(block: Block, out: Bitmaps) -> None:
    words = out.common.shape[1]
    flags = np.zeros(64 * words, np.uint8)
    for row, place in enumerate(out.place):
        slots = block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]
        if slots.size > 2 * words:
            for slot in slots:
                flags[slot] = 1
            for word in range(words):
                out.common[place, word] = match_64(flags, 64 * word, 1)
            flags[:] = 0
        else:
            move(out.rare, place, slots, 0, slots.size)


@bare_kernel
def _unpack(bitmaps: Bitmaps, first_row: int, out: Block) -> None:
    words = bitmaps.common.shape[1]
    for row in range(out.allele.size):
        place, start, stop = bitmaps.place[first_row + row], out.first_carrier[row], out.first_carrier[row + 1]
        if stop - start > 2 * words:
            for word in range(words):
                start = list_ones(bitmaps.common[place, word], 64 * word, 1, out.carriers, start)
        else:
            move(out.carriers, start, bitmaps.rare, place, stop - start)
