"""Common rows of unphased or array data, as exceptions to what a few earlier variants predict.

Each copy of a row is a *plane* of one bit for each sample. A plane names up to three recent planes as its
parents. Their bits sort the samples into classes, and each class stores its majority and the gaps between the
samples that differ from it. Under linkage most classes are pure. Samples with no call belong to no class.
"""

import numpy as np

from zgeno.codecs import entropy
from zgeno.codecs.bitmaps import list_ones
from zgeno.codecs.block import Block
from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import (
    WIDTH,
    Array,
    bare_kernel,
    bit,
    bit_length,
    count_ones,
    count_ones_16,
    deposit,
    int64,
    kernel,
    load_16,
    low_bits,
    lowest_one,
    match_64,
    numbered_16,
    store_16,
    uint32,
    uint64,
    without_lowest_one,
)

HISTORY = 256
MOST_PARENTS = 3
_PARENT_COUNT, _DISTANCE, _CLASS, _GAP = 0, 2, 2 + 2 * MOST_PARENTS, 2 + 2 * MOST_PARENTS + 12
CONTEXTS = _GAP + 24
_BIT = 64  # the unit of information
_PARENT_COST = 9 * _BIT  # roughly, besides the bits of its distance
_SEARCHED_WORDS = 16


def encode(block: Block, rows: Array) -> bytes:
    """Code the given rows."""
    most = _most_values(block, rows)
    values, contexts = np.empty(most, np.uint32), np.empty(most, np.uint8)
    sizes = np.arange(64 * _SEARCHED_WORDS + 1)
    information = np.rint(_BIT * sizes * np.log2(np.maximum(sizes, 1))).astype(np.int32)
    size = _encode(block, rows, block.row_variants, information, values, contexts)
    return entropy.encode(values[:size], contexts[:size], CONTEXTS)


def decode(stream: Bytes, block: Block, rows: Array) -> None:
    """Fill in the carriers of the given rows. Those of missing calls and padding must be there already."""
    values, offsets = entropy.decode(stream, CONTEXTS, _most_values(block, np.arange(len(block.allele))))
    require(_decode(values, offsets, block, rows, block.row_variants), "its exceptions are malformed")


def _most_values(block: Block, rows: Array) -> int:
    for_each_plane = 1 + MOST_PARENTS + 2**MOST_PARENTS
    return len(rows) * block.ploidy * for_each_plane + int(np.diff(block.first_carrier)[rows].sum())


@kernel
def _class_context(size: int) -> int:
    return _CLASS + min(bit_length(size), 12) - 1


@kernel
def _gap_context(size: int, exceptions: int) -> int:
    """Half-octaves of a class's mean gap."""
    return _GAP + min(bit_length(size * size // max(1, exceptions * exceptions)), 23)


@bare_kernel
def _toggle(block: Block, row: int, planes: Array) -> None:
    ploidy = uint32(block.ploidy)
    for slot in block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]:
        sample = slot >> 1 if ploidy == 2 else slot // ploidy
        planes[slot - sample * ploidy, sample >> 6] ^= bit(sample)


@bare_kernel
def _mark_called(block: Block, variant: int, called: Array) -> None:
    """Set the bit of each slot that is in no row of missing calls or padding."""
    for copy in range(block.ploidy):
        for word in range(called.shape[1]):
            called[copy, word] = low_bits(block.samples - 64 * word)
    for row in range(block.first_row[variant], block.first_row[variant + 1]):
        if block.allele[row] < 0:
            _toggle(block, row, called)


@bare_kernel
def _class_members(history: Array, parents: Array, index: int, called: Array, members: Array, own: Array) -> int:
    """Fill `members` with all the samples of one class and `own` with the called ones; count the latter."""
    members[:] = ~uint64(0)
    for i in range(parents.size):
        flip = uint64(0) if index >> i & 1 else ~uint64(0)
        for word in range(members.size):
            members[word] &= history[parents[i], word] ^ flip
    size = 0
    for word in range(members.size):
        own[word] = members[word] & called[word]
        size += count_ones(own[word])
    return size


@bare_kernel
def _count_shared(by_half: Array, places: Array, members: Array, plane: Array, counts: Array) -> None:
    """For each recent plane, how many of a class's members it has, and how many of those are in `plane`."""
    for base in range(0, HISTORY, 2 * WIDTH):
        inside = carrying = more_inside = more_carrying = numbered_16() & 0
        for i in range(places.size):
            at = uint64(places[i] * HISTORY + base)
            some, more = load_16(by_half, at) & members[i], load_16(by_half, at + WIDTH) & members[i]
            inside, carrying = inside + count_ones_16(some), carrying + count_ones_16(some & plane[i])
            more_inside, more_carrying = (
                more_inside + count_ones_16(more),
                more_carrying + count_ones_16(more & plane[i]),
            )
        store_16(counts, base, inside | carrying << 16)
        store_16(counts, base + WIDTH, more_inside | more_carrying << 16)


@bare_kernel
def _choose_parents(
    plane: Array, called: Array, by_half: Array, newest: int, information: Array, room: Array, parents: Array
) -> int:
    """Greedily pick the planes that most lower the plane's entropy, judged on the words that hold most carriers.

    All planes come as halves of words, since sixteen of those make a vector.
    """
    searched, size = min(plane.size, 2 * _SEARCHED_WORDS), 0
    places, own, counts, classes = room[0, :searched], room[1], room[2], room[4:]
    gains = room[3].view(np.int32)
    for half in range(0, plane.size, 2):
        if size < searched and (plane[half] or plane[half + 1] or plane.size - half <= searched - size):
            for at in range(half, half + 2):
                places[size], own[size], classes[0, size], size = at, plane[at], called[at], size + 1
    for chosen in range(MOST_PARENTS):
        gains[:] = 0
        for index in range(1 << chosen):
            total = ones = 0
            for i in range(searched):
                total += count_ones(classes[index, i])
                ones += count_ones(classes[index, i] & own[i])
            whole = information[total] - information[ones] - information[total - ones]
            if whole < _PARENT_COST:
                continue
            _count_shared(by_half, places, classes[index], own, counts)
            for candidate in range(HISTORY):
                a, b = uint64(counts[candidate] & 0xFFFF), uint64(counts[candidate] >> 16)
                c, d = uint64(total) - a, uint64(ones) - b
                split = information[a] - information[b] - information[a - b]
                gains[candidate] += whole - split - (information[c] - information[d] - information[c - d])
        most = np.int32(0)  # the best gain, less the cost of its distance; the low bits say whose it is
        for candidate in range(HISTORY):
            distance = np.int32((newest - candidate) & (HISTORY - 1))
            most = max(
                most, np.int32((gains[candidate] - _BIT * bit_length(distance)) * HISTORY + HISTORY - 1 - distance)
            )
        if most < _PARENT_COST * HISTORY:
            return chosen
        best = (newest + 1 + most) & (HISTORY - 1)
        parents[chosen] = best
        for index in range(1 << chosen):
            for i in range(searched):
                parent = by_half[places[i] * HISTORY + best]
                classes[index + (1 << chosen), i] = classes[index, i] & parent
                classes[index, i] &= ~parent
    return MOST_PARENTS


@kernel
def _encode(block: Block, rows: Array, row_variants: Array, information: Array, values: Array, contexts: Array) -> int:
    words = (block.samples + 63) // 64
    history, by_half = np.zeros((HISTORY, words), np.uint64), np.zeros(2 * words * HISTORY, np.uint32)
    planes, called = np.empty((block.ploidy, words), np.uint64), np.empty((block.ploidy, words), np.uint64)
    members, own, kept = np.empty(words, np.uint64), np.empty(words, np.uint64), np.empty(words, np.uint64)
    parents, room = np.empty(MOST_PARENTS, np.int64), np.empty((4 + (1 << MOST_PARENTS), HISTORY), np.uint32)
    size, newest = 0, HISTORY - 1
    for row in rows:
        planes[:] = 0
        _toggle(block, row, planes)
        _mark_called(block, row_variants[row], called)
        for copy in range(block.ploidy - 1, -1, -1):
            plane, later = planes[copy], int(copy < block.ploidy - 1)
            halves = plane.view(np.uint32), called[copy].view(np.uint32)
            count = _choose_parents(*halves, by_half, newest, information, room, parents)
            values[size], contexts[size] = count, _PARENT_COUNT + later
            size += 1
            for i in range(count):
                values[size], contexts[size] = (newest - parents[i]) & (HISTORY - 1), _DISTANCE + 2 * i + later
                size += 1
            kept[:] = 0
            for index in range(1 << count):
                total = _class_members(history, parents[:count], index, called[copy], members, own)
                if not total:
                    continue
                ones = 0
                for word in range(words):
                    ones += count_ones(own[word] & plane[word])
                majority = 2 * ones > total
                left, flip = (total - ones, ~uint64(0)) if majority else (ones, uint64(0))
                values[size], contexts[size] = 2 * left + majority, _class_context(total)
                size += 1
                passed = position = 0
                contexts[size : size + left] = _gap_context(total, left)
                for word in range(words):
                    exceptions = own[word] & (plane[word] ^ flip)
                    kept[word] |= members[word] & flip ^ exceptions
                    while exceptions:
                        rank = passed + count_ones(own[word] & (bit(lowest_one(exceptions)) - uint64(1)))
                        values[size] = rank - position
                        position, size = rank + 1, size + 1
                        exceptions = without_lowest_one(exceptions)
                    passed += count_ones(own[word])
            newest = (newest + 1) & (HISTORY - 1)
            for word in range(words):
                history[newest, word] = by_half[2 * word * HISTORY + newest] = kept[word]
                by_half[(2 * word + 1) * HISTORY + newest] = kept[word] >> uint64(32)
    return size


@kernel
def _decode(values: Array, offsets: Array, block: Block, rows: Array, row_variants: Array) -> bool:
    words, cursor = (block.samples + 63) // 64, offsets.copy()
    history, called = np.zeros((HISTORY, words), np.uint64), np.empty((block.ploidy, words), np.uint64)
    members, own, kept = np.empty(words, np.uint64), np.empty(words, np.uint64), np.empty(words, np.uint64)
    parents, newest = np.empty(MOST_PARENTS, np.int64), HISTORY - 1
    # A class's exceptions: a byte for each of its members, since those are set without waiting, and then a bit.
    flags, by_rank = np.zeros(64 * words, np.uint8), np.zeros(words + 2, np.uint64)

    def take(context: int) -> int:
        """The context's next value, or -1 if it has none left."""
        if cursor[context] == offsets[context + 1]:
            return -1
        cursor[context] += 1
        return int64(values[cursor[context] - 1])

    for row in rows:
        _mark_called(block, row_variants[row], called)
        carriers, size = block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]], 0
        for copy in range(block.ploidy - 1, -1, -1):
            later = int(copy < block.ploidy - 1)
            count = take(_PARENT_COUNT + later)
            if not 0 <= count <= MOST_PARENTS:
                return False
            for i in range(count):
                distance = take(_DISTANCE + 2 * i + later)
                if not 0 <= distance < HISTORY:
                    return False
                parents[i] = (newest - distance) & (HISTORY - 1)
            kept[:] = 0
            for index in range(1 << count):
                total = _class_members(history, parents[:count], index, called[copy], members, own)
                if not total:
                    continue
                summary = take(_class_context(total))
                if summary < 0:
                    return False
                context = _gap_context(total, summary >> 1)
                start, cursor[context] = cursor[context], cursor[context] + (summary >> 1)
                if cursor[context] > offsets[context + 1]:
                    return False
                rank = -1
                for gap in values[start : cursor[context]]:
                    rank += 1 + gap
                    if rank >= total:
                        return False
                    flags[uint64(rank)] = 1
                for word in range((total + 63) >> 6):
                    by_rank[word] = match_64(flags, 64 * word, 1)
                flags[: rank + 1] = 0
                rank = 0
                for word in range(words):
                    shift = uint64(rank & 63)
                    marks = by_rank[rank >> 6] >> shift | by_rank[(rank >> 6) + 1] << uint64(1) << uint64(63) - shift
                    kept[word] |= members[word] * uint64(summary & 1) ^ deposit(marks, own[word])
                    rank += count_ones(own[word])
            newest = (newest + 1) & (HISTORY - 1)
            for word in range(words):
                history[newest, word] = kept[word]
                found = kept[word] & called[copy, word] & low_bits(block.samples - 64 * word)
                if size + count_ones(found) > carriers.size:
                    return False
                size = list_ones(found, 64 * word * block.ploidy + copy, block.ploidy, carriers, size)
        if size != carriers.size:
            return False
    return True
