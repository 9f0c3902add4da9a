"""Common rows of phased data, as run lengths in positional Burrows-Wheeler order (Durbin 2014).

Slots are kept sorted by the alleles that they carried last, so haplotypes that share a stretch are neighbours
and a row's carriers fall into a few runs.
"""

import numpy as np

from zgeno.codecs import entropy
from zgeno.codecs.block import Block
from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import (
    Array,
    bare_kernel,
    bit_length,
    int64,
    kernel,
    lowest_one,
    match_64,
    move,
    uint64,
    without_lowest_one,
)

_LEVELS = 12
CONTEXTS = 5 * _LEVELS
_SHORT = 128  # few runs and gaps are longer


def encode(block: Block, rows: Array, sorts_from: int) -> bytes:
    """Code the given rows. Only those with at least `sorts_from` carriers change the order."""
    most = 2 * int(np.diff(block.first_carrier)[rows].sum())
    values, contexts = np.empty(most, np.uint32), np.empty(most, np.uint8)
    size = _encode(block, rows, sorts_from, _first_order(block), values, contexts)
    return entropy.encode(values[:size], contexts[:size], CONTEXTS)


def decode(stream: Bytes, block: Block, rows: Array, sorts_from: int) -> None:
    """Fill in the carriers of the given rows."""
    values, offsets = entropy.decode(stream, CONTEXTS, 2 * len(block.carriers))
    require(_decode(values, offsets, block, rows, sorts_from, _first_order(block)), "its runs are malformed")


def _first_order(block: Block) -> Array:
    return np.arange(block.slots, dtype=np.uint16 if block.slots <= 1 << 16 else np.uint32)


@kernel
def _gap_context(left: int, last_run: int) -> int:
    """For the slots before a run, given the carriers left and the length of the run before (0 at the start)."""
    return min(last_run, 2) * _LEVELS + min(bit_length(left), _LEVELS) - 1


@kernel
def _run_context(left: int, gap: int) -> int:
    return (3 + (gap > 4)) * _LEVELS + min(bit_length(left), _LEVELS) - 1


@kernel
def _encode(block: Block, rows: Array, sorts_from: int, order: Array, values: Array, contexts: Array) -> int:
    slots, size = order.size, 0
    marks, ordered = np.zeros(slots, np.uint8), np.zeros(slots + 64, np.uint8)
    edges, ones = np.empty(slots + 2, np.int64), np.empty(slots, order.dtype)
    for row in rows:
        carriers = block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]
        for slot in carriers:
            marks[slot] = 1
        for i in range(slots):
            ordered[i] = marks[order[i]]
        marks[:] = 0
        found, carry = 0, uint64(0)
        for start in range(0, slots + 1, 64):
            word = match_64(ordered, start, 1)
            changes = word ^ (word << uint64(1) | carry)
            carry = word >> uint64(63)
            while changes:
                edges[found] = start + lowest_one(changes)
                found += 1
                changes = without_lowest_one(changes)
        position = moved = run = 0
        for edge in range(0, found, 2):
            gap, left = edges[edge] - position, carriers.size - moved
            values[size], contexts[size] = gap - (run > 0), _gap_context(left, run)
            size += 1
            run = edges[edge + 1] - edges[edge]
            if left > 1:
                values[size], contexts[size] = run - 1, _run_context(left, gap)
                size += 1
            if carriers.size >= sorts_from:
                move(ones, moved, order, position + gap, run)
                move(order, position - moved, order, position, gap)
            position, moved = position + gap + run, moved + run
        if carriers.size >= sorts_from:
            move(order, position - moved, order, position, slots - position)
            move(order, slots - moved, ones, 0, moved)
    return size


@bare_kernel
def _take(values: Array, cursor: Array, heads: Array, context: int) -> int:
    """A context's next value. Each is fetched a turn early, since every step of decoding waits for the last."""
    own = uint64(context)
    value, cursor[own] = heads[own], cursor[own] + 1
    heads[own] = values[uint64(min(cursor[own], values.size - 1))]
    return int(int64(value))


@bare_kernel
def _copy(orders: Array, to: int, start: int, count: int) -> None:
    """Copy at least _SHORT items: a constant length takes a few instructions, and no branch to mispredict."""
    move(orders, to, orders, start, _SHORT)
    if count > _SHORT:
        move(orders, to + _SHORT, orders, start + _SHORT, count - _SHORT)


@kernel
def _decode(values: Array, offsets: Array, block: Block, rows: Array, sorts_from: int, order: Array) -> bool:
    slots, cursor, heads = order.size, offsets[:-1].copy(), np.zeros(CONTEXTS, np.uint32)
    if not values.size:
        return not rows.size
    for context in range(CONTEXTS):
        heads[context] = values[min(cursor[context], values.size - 1)]
    # The order, the next one and the row's carriers, each with room for `_copy` to overshoot.
    orders = np.empty(3 * (slots + _SHORT), order.dtype)
    old, new, ones = 0, slots + _SHORT, 2 * (slots + _SHORT)
    move(orders, old, order, 0, slots)
    for row in rows:
        first, count = block.first_carrier[row], block.first_carrier[row + 1] - block.first_carrier[row]
        position = moved = run = 0
        while moved < count:
            left = count - moved
            gap = _take(values, cursor, heads, _gap_context(left, run)) + (run > 0)
            run = 1 + _take(values, cursor, heads, _run_context(left, gap)) if left > 1 else 1
            if run > left or position + gap + run > slots:
                return False
            _copy(orders, ones + moved, old + position + gap, run)
            if count >= sorts_from:
                _copy(orders, new + position - moved, old + position, gap)
            position, moved = position + gap + run, moved + run
        if count >= sorts_from:
            move(orders, new + position - moved, orders, old + position, slots - position)
            move(orders, new + slots - moved, orders, ones, moved)
            old, new = new, old
        carriers, found = block.carriers[first : first + count], orders[ones:]
        for i in range(count):
            carriers[i] = found[i]
    return bool((cursor <= offsets[1:]).all())
