"""The inner loops of the plane coder: rANS with interleaved states and a table chosen for every value.

A plane's contexts depend only on earlier planes, so they are found in passes of their own, and neighbouring samples
use different states, or *lanes*. No value then waits for the one before it, and no loop branches on the data.
"""

from typing import NamedTuple

import numpy as np

from zgeno.codecs.entropy import PRECISION, TOTAL
from zgeno.kernels import Array, int64, kernel, load_word, store_word, uint32, uint64

TOKENS = 256
LOW = 1 << 16  # a state stays within [LOW, LOW << 16)


class Grid(NamedTuple):
    """What contexts are made from. Feature f of plane p and sample s is `source[rows[f, p], s] + adds[f, p]`."""

    models: Array  # uint8, for each plane
    rows: Array  # int64
    adds: Array  # uint8
    source: Array  # uint8: some rows that are known from the start, then the tokens of each plane


class Book(NamedTuple):
    """The models of a chunk, joined for the kernels."""

    bases: Array  # int32 (models, TOKENS)
    lengths: Array  # uint8 (models, TOKENS): how many further bits follow each token
    first_step: Array  # int64: model m owns steps first_step[m] to first_step[m + 1]
    features: Array  # int64, for each step
    first_map: Array  # int64, for each step: where its part of `maps` starts
    maps: Array  # uint8: the next context, for each context and value of the feature
    first_table: Array  # int64, for each model


@kernel
def _refine(contexts: Array, at: int, source: Array, row: int, add: int, maps: Array, first: int) -> None:
    """Take the contexts of one plane through one step."""
    for sample in range(source.shape[1]):
        feature = (uint64(source[uint64(row), sample]) + uint64(add)) & uint64(255)
        context = uint64(contexts[uint64(at), sample])
        contexts[uint64(at), sample] = maps[uint64(first) + (context << uint64(8)) + feature]


@kernel
def count_tokens(grid: Grid, book: Book, contexts: Array, counts: Array) -> None:
    """Turn `contexts` from zeros into those of every value, and count the tokens of each table."""
    models, rows, adds, source = grid
    _, _, first_step, features, first_map, maps, first_table = book
    for plane in range(models.size):
        model, own = models[plane], uint64(len(source) - models.size + plane)
        for step in range(first_step[model], first_step[model + 1]):
            feature = features[step]
            _refine(contexts, plane, source, rows[feature, plane], int64(adds[feature, plane]), maps, first_map[step])
        first = uint64(first_table[model] * TOKENS)
        for sample in range(source.shape[1]):
            counts[first + (uint64(contexts[plane, sample]) << uint64(8)) + uint64(source[own, sample])] += 1


@kernel
def encode_segments(
    values: Array, grid: Grid, book: Book, contexts: Array, shares: Array, bounds: Array, lanes: int, out: Array
) -> Array:
    """Code each run of planes between `bounds` into `out`; return the sizes of its words and of its further bits."""
    models, source, bases, lengths, first_table = grid.models, grid.source, book.bases, book.lengths, book.first_table
    samples, known, last_lane = values.shape[1], len(source) - models.size, uint64(lanes - 1)
    entries, inverses = np.empty(shares.size, np.uint32), np.empty(shares.size, np.uint64)
    for table in range(len(shares)):
        start = 0
        for token in range(TOKENS):
            share = shares[table, token]
            if share:
                entries[table * TOKENS + token] = share << 16 | start
                # Exact for the states that occur, which are below share << 20.
                inverses[table * TOKENS + token] = ((1 << 44) + share - 1) // share
                start += share
    longest = 0
    for segment in range(bounds.size - 1):
        longest = max(longest, bounds[segment + 1] - bounds[segment])
    words, states = np.empty(longest * samples + 1, np.uint16), np.empty(lanes, np.uint32)
    sizes, size = np.empty((bounds.size - 1, 2), np.uint32), 0
    for segment in range(bounds.size - 1):
        for lane in range(lanes):
            states[lane] = LOW
        free = uint64(words.size - 1)
        for plane in range(bounds[segment + 1] - 1, bounds[segment] - 1, -1):
            first, at, own = uint64(first_table[models[plane]] * TOKENS), uint64(plane), uint64(known + plane)
            for back in range(samples):
                sample = uint64(samples - 1 - back)
                index = first + (uint64(contexts[at, sample]) << uint64(8)) + uint64(source[own, sample])
                state, entry = uint64(states[sample & last_lane]), uint64(entries[index])
                share = entry >> uint64(16)
                full = uint64(state >> uint64(20) >= share)
                words[free] = state
                free -= full
                state >>= full << uint64(4)
                quotient = state * inverses[index] >> uint64(44)
                states[sample & last_lane] = state + (entry & uint64(0xFFFF)) + quotient * (uint64(TOTAL) - share)
        start = size
        for lane in range(lanes):
            store_word(out, size, uint64(states[lane]))
            size += 4
        for word in range(int64(free) + 1, words.size):
            store_word(out, size, uint64(words[uint64(word)]))
            size += 2
        sizes[segment, 0] = size - start
        pending, position = uint64(0), uint64(8 * size)
        for plane in range(bounds[segment], bounds[segment + 1]):
            model, at, own = models[plane], uint64(plane), uint64(known + plane)
            for sample in range(samples):
                token = source[own, sample]
                used, length = position & uint64(7), uint64(lengths[model, token])
                pending |= uint64(uint32(values[at, sample] - bases[model, token])) << used
                store_word(out, int64(position >> uint64(3)), pending)
                pending >>= (used + length) & uint64(56)
                position += length
        sizes[segment, 1] = (int64(position) + 7) // 8 - size
        size += sizes[segment, 1]
    return sizes


@kernel
def decode_segments(
    data: Array, offsets: Array, grid: Grid, book: Book, shares: Array, bounds: Array, lanes: int, values: Array
) -> bool:
    """The inverse of `encode_segments`. After the last of `offsets`, `data` has room for a plane of any values."""
    models, rows, adds, source = grid
    bases, lengths, first_step, features, first_map, maps, first_table = book
    samples, known, last_lane = values.shape[1], len(source) - models.size, uint64(lanes - 1)
    entries, slots = np.empty(shares.size, np.uint32), np.empty(len(shares) * TOTAL, np.uint8)
    for table in range(len(shares)):
        start = 0
        for token in range(TOKENS):
            share = shares[table, token]
            entries[table * TOKENS + token] = share << 16 | start
            for rank in range(share):
                slots[uint64(table * TOTAL + start + rank)] = token
            start += share
    contexts, states = np.empty((1, samples), np.uint8), np.empty(lanes, np.uint32)
    for segment in range(bounds.size - 1):
        word, position = offsets[2 * segment] + 4 * lanes, uint64(8 * offsets[2 * segment + 1])
        if word > offsets[2 * segment + 1]:
            return False
        for lane in range(lanes):
            states[lane] = load_word(data, offsets[2 * segment] + 4 * lane)
        for plane in range(bounds[segment], bounds[segment + 1]):
            model, at, own = models[plane], uint64(plane), uint64(known + plane)
            for sample in range(samples):
                contexts[0, sample] = 0
            for step in range(first_step[model], first_step[model + 1]):
                feature = features[step]
                _refine(contexts, 0, source, rows[feature, plane], int64(adds[feature, plane]), maps, first_map[step])
            first = uint64(first_table[model])
            for sample in range(samples):
                state, table = uint64(states[uint64(sample) & last_lane]), first + uint64(contexts[0, sample])
                slot = state & uint64(TOTAL - 1)
                token = slots[(table << uint64(PRECISION)) + slot]
                source[own, sample] = token
                entry = uint64(entries[(table << uint64(8)) + uint64(token)])
                state = (entry >> uint64(16)) * (state >> uint64(PRECISION)) + slot - (entry & uint64(0xFFFF))
                empty = (state - uint64(LOW)) >> uint64(63)
                shift = empty << uint64(4)
                refill = load_word(data, word) & ((uint64(1) << shift) - uint64(1))
                states[uint64(sample) & last_lane] = state << shift | refill
                word += 2 * int64(empty)
            for sample in range(samples):
                token = source[own, sample]
                length = uint64(lengths[model, token])
                bits = load_word(data, int64(position >> uint64(3))) >> (position & uint64(7))
                values[at, sample] = bases[model, token] + int64(bits & ((uint64(1) << length) - uint64(1)))
                position += length
            if word > offsets[2 * segment + 1] or int64(position) > 8 * offsets[2 * segment + 2]:
                return False
        for lane in range(lanes):
            if states[lane] != LOW:
                return False
        if word != offsets[2 * segment + 1]:
            return False
    return True
