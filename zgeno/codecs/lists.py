"""Rows coded as the gaps between their carriers: rare alleles, missing calls and padding.

A row's *form* says what its gaps count. Missing calls usually fill whole samples, and an unphased rare allele
always sits in the last copy, so counting samples saves about a bit for each carrier, or half of the carriers.
"""

import numpy as np

from zgeno.codecs import entropy
from zgeno.codecs.block import PADDING, Block
from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import Array, bit, bit_length, int64, kernel, lowest_one, uint32, without_lowest_one

SLOTS, WHOLE_CALLS, FIRST_COPY, LAST_COPY, REPEAT = range(5)
_FORM_CONTEXTS = 4  # padding, missing, one carrier, more carriers
CONTEXTS = _FORM_CONTEXTS + 33


def encode(block: Block, rows: Array) -> bytes:
    """Code the carriers of the given rows."""
    most = len(rows) + int(np.diff(block.first_carrier)[rows].sum())
    values, contexts = np.empty(most, np.uint32), np.empty(most, np.uint8)
    size = _encode(block, rows, values, contexts)
    return entropy.encode(values[:size], contexts[:size], CONTEXTS)


def decode(stream: Bytes, block: Block, rows: Array) -> None:
    """Fill in the carriers of the given rows."""
    values, offsets = entropy.decode(stream, CONTEXTS, len(block.allele) + len(block.carriers))
    require(_decode(values, offsets, block, rows), "its carrier lists are malformed")


@kernel
def _form_context(allele: int, count: int) -> int:
    return allele - PADDING if allele < 0 else 2 + (count > 1)


@kernel
def _gap_context(room: int, left: int) -> int:
    return _FORM_CONTEXTS + bit_length(uint32(room) // uint32(left))


@kernel
def _ascending(carriers: Array, marks: Array) -> None:
    """Sort in place, through `marks`, which is left clear."""
    descents = 0
    for i in range(1, carriers.size):
        descents += carriers[i] < carriers[i - 1]
    if not descents:
        return
    for slot in carriers:
        marks[slot >> 6] |= bit(slot)
    size = 0
    for word in range(marks.size):
        while marks[word]:
            carriers[size] = 64 * word + lowest_one(marks[word])
            marks[word] = without_lowest_one(marks[word])
            size += 1


@kernel
def _form(carriers: Array, previous: Array, ploidy: int) -> int:
    same = carriers.size == previous.size
    for i in range(carriers.size if same else 0):
        same &= carriers[i] == previous[i]
    if same:
        return REPEAT
    first = last = ploidy > 1
    whole = first and carriers.size % ploidy == 0
    place = 0
    for i in range(carriers.size):
        copy = carriers[i] % uint32(ploidy)
        first &= copy == 0
        last &= copy == ploidy - 1
        whole &= copy == place and (place == 0 or carriers[i] == carriers[i - 1] + 1)
        place = place + 1 if place + 1 < ploidy else 0
    return WHOLE_CALLS if whole else FIRST_COPY if first else LAST_COPY if last else SLOTS


@kernel
def _encode(block: Block, rows: Array, values: Array, contexts: Array) -> int:
    ploidy, size = block.ploidy, 0
    marks = np.zeros(block.samples * ploidy // 64 + 1, np.uint64)
    previous = np.zeros((3, 2), np.int64)  # the span of the last row of padding, of missing calls, of an allele
    for row in rows:
        start, stop = block.first_carrier[row], block.first_carrier[row + 1]
        carriers = block.carriers[start:stop]
        _ascending(carriers, marks)
        kind = min(block.allele[row], 0) - PADDING
        form = _form(carriers, block.carriers[previous[kind, 0] : previous[kind, 1]], ploidy)
        previous[kind, 0], previous[kind, 1] = start, stop
        values[size], contexts[size] = form, _form_context(block.allele[row], carriers.size)
        size += 1
        if form == REPEAT:
            continue
        unit, step = (1 if form == SLOTS else ploidy), (ploidy if form == WHOLE_CALLS else 1)
        units, left, position = block.samples * ploidy // unit, carriers.size // step, 0
        for i in range(0, carriers.size, step):
            index = int64(carriers[i] // uint32(unit))
            values[size], contexts[size] = index - position, _gap_context(units - position, left)
            position, left, size = index + 1, left - 1, size + 1
    return size


@kernel
def _decode(values: Array, offsets: Array, block: Block, rows: Array) -> bool:
    ploidy, carriers, cursor = block.ploidy, block.carriers, offsets.copy()
    previous = np.zeros((3, 2), np.int64)
    for row in rows:
        start, stop = block.first_carrier[row], block.first_carrier[row + 1]
        kind = min(block.allele[row], 0) - PADDING
        before, count = previous[kind, 0], previous[kind, 1]
        previous[kind, 0], previous[kind, 1] = start, stop - start
        context = _form_context(block.allele[row], stop - start)
        if cursor[context] == offsets[context + 1]:
            return False
        form = values[cursor[context]]
        cursor[context] += 1
        if form >= REPEAT:
            if form > REPEAT or count != stop - start:
                return False
            for i in range(count):
                carriers[start + i] = carriers[before + i]
            continue
        unit, units = (1, block.samples * ploidy) if form == SLOTS else (ploidy, block.samples)
        step, copy = (ploidy if form == WHOLE_CALLS else 1), (ploidy - 1 if form == LAST_COPY else 0)
        listed, position = (stop - start) // step, 0
        if listed * step != stop - start:
            return False
        for left in range(listed, 0, -1):
            context = _gap_context(units - position, left)
            if cursor[context] == offsets[context + 1]:
                return False
            position += values[cursor[context]]
            cursor[context] += 1
            if position >= units:
                return False
            for i in range(step):
                carriers[start + i] = position * unit + copy + i
            start, position = start + step, position + 1
    return True
