"""The inner loops of the plane coder: rANS with interleaved states and a table chosen for every value.

A plane's contexts depend only on earlier planes, and neighbouring samples use different states, or *lanes*. So
sixteen values are coded at once, and several such groups are under way together.

Arrays are read and written sixteen items at a time, so a row's last group runs into the next row, or into spare room
after the last. Those places are computed like any others, but leave the states alone.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from zgeno.codecs.entropy import PRECISION, TOTAL
from zgeno.kernels import (
    WIDTH,
    Array,
    bare_kernel,
    compress_16,
    count_16,
    expand_16,
    gather_16,
    int64,
    kernel,
    load_16,
    move,
    numbered_16,
    store_16,
    uint64,
    where_16,
)

TOKENS = 256
ESCAPE = 2  # the token that covers all values, after those of the two marks
MODELS = 4
KNOWN = 1 + MODELS  # rows of a grid's source that are not tokens: zeros, and each model's sample levels
LOW = 1 << 16  # a state stays within [LOW, LOW << 16)


class Grid(NamedTuple):
    """What contexts are made from. Feature f of plane p and sample s is `source[rows[f, p], s] + adds[f, p]`."""

    models: Array  # uint8, for each plane
    rows: Array  # int64
    adds: Array  # uint8
    source: Array  # uint8: KNOWN rows, then the tokens of each plane; in the decoder, of one segment at a time


class Book(NamedTuple):
    """The models of a chunk, joined for the kernels."""

    bases: Array  # int32 (models, TOKENS)
    lengths: Array  # int32 (models, TOKENS): how many further bits follow each token
    first_step: Array  # int64: model m owns steps first_step[m] to first_step[m + 1]
    features: Array  # int64, for each step
    first_map: Array  # int64, for each step: where its part of `maps` starts
    maps: Array  # uint16: 256 times the next context, for each context and value of the feature
    first_table: Array  # int64, for each model


def roomy(rows: int, samples: int, dtype: type) -> Array:
    """An empty matrix, with the spare room that the kernels need after it."""
    return np.empty(rows * samples + WIDTH, dtype)[:-WIDTH].reshape(rows, samples)


@kernel
def _step(contexts: Array, source: Array, row: int, add: int, maps: Array, first: int) -> None:
    """Take the contexts of one plane through one step. They are kept multiplied by 256."""
    for sample in range(0, source.shape[1], WIDTH):
        feature = (load_16(source, row * source.shape[1] + sample) + add) & 255
        store_16(contexts, sample, load_16(contexts, sample) | feature)
    for sample in range(0, source.shape[1], WIDTH):
        for i in range(WIDTH):
            contexts[uint64(sample + i)] = maps[uint64(first) + uint64(contexts[uint64(sample + i)])]


@bare_kernel
def _find_contexts(grid: Grid, book: Book, plane: int, contexts: Array, kept: Array, is_kept: Array) -> None:
    """Each sample's context in one plane, which the encoder and the decoder must find alike.

    A first step that looks at no tokens is the same for all of a model's planes of one level, so its result is `kept`.
    """
    models, rows, adds, source = grid
    _, _, first_step, features, first_map, maps, _ = book
    start = first_step[models[plane]]
    for sample in range(0, source.shape[1], WIDTH):
        store_16(contexts, sample, numbered_16() & 0)
    for step in range(start, first_step[models[plane] + 1]):
        row, add = rows[features[step], plane], int64(adds[features[step], plane])
        key, repeats = 256 * int64(models[plane]) + add, step == start and row < KNOWN
        if repeats and is_kept[key]:
            move(contexts, 0, kept, key * contexts.size, contexts.size)
            continue
        _step(contexts, source, row, add, maps, first_map[step])
        if repeats:
            move(kept, key * contexts.size, contexts, 0, contexts.size)
            is_kept[key] = 1


@kernel
def _room_for_contexts(samples: int) -> tuple[Array, Array, Array]:
    size = samples + WIDTH
    return np.empty(size, np.uint16), np.empty(256 * MODELS * size, np.uint16), np.zeros(256 * MODELS, np.uint16)


@kernel
def count_tokens(grid: Grid, book: Book, cells: Array, counts: Array) -> None:
    """Put the context and token of every value in `cells`, and count the tokens of each table."""
    models, source, first_table = grid.models, grid.source, book.first_table
    samples = source.shape[1]
    contexts, kept, is_kept = _room_for_contexts(samples)
    for plane in range(models.size):
        model = models[plane]
        _find_contexts(grid, book, plane, contexts, kept, is_kept)
        for sample in range(0, samples, WIDTH):
            tokens = load_16(source, (KNOWN + plane) * samples + sample)
            store_16(cells, plane * samples + sample, load_16(contexts, sample) | tokens)
        first = uint64(first_table[model] * TOKENS)
        for sample in range(samples):
            counts[first + uint64(cells[plane, sample]), sample & 1] += 1


@kernel
def _first_ranges(lengths: Array) -> Array:
    """For each model, the first token after ESCAPE that has further bits."""
    firsts = np.empty(len(lengths), np.int64)
    for model in range(len(lengths)):
        token = ESCAPE + 1
        while token < TOKENS and not lengths[model, token]:
            token += 1
        firsts[model] = token
    return firsts


@kernel
def _may_have_bits(tokens: Any, first_range: int) -> int:
    return count_16((tokens > first_range - 1) | (tokens - ESCAPE < 1))


@kernel
def _spill(states: Any, full: Any, words: Array, size: int) -> tuple[Any, int]:
    """Move a word out of the states that are `full`, and note how many there were after them."""
    count = count_16(full)
    store_16(words, size, compress_16(states, full))
    words[uint64(size + count)] = count
    return where_16(full, states >> 16, states), size + count + 1


@kernel
def _put_bits(states: Any, bits: Any, lengths: Any, words: Array, size: int) -> tuple[Any, int]:
    states, size = _spill(states, states >> 16 >> (16 - lengths) > 0, words, size)
    return states << lengths | bits & ((1 << lengths) - 1), size


@kernel
def encode_segments(
    values: Array, cells: Array, models: Array, book: Book, shares: Array, bounds: Array, lanes: int, out: Array
) -> Array:
    """Code each run of planes between `bounds` into the 16-bit words of `out`, and return their sizes."""
    bases, lengths, first_table, samples = book.bases, book.lengths, book.first_table, values.shape[1]
    entries, first_range = np.empty(shares.size, np.uint32), _first_ranges(lengths)
    for table in range(len(shares)):
        start = 0
        for token in range(TOKENS):
            entries[table * TOKENS + token] = shares[table, token] << 16 | start
            start += shares[table, token]
    longest = 0
    for segment in range(bounds.size - 1):
        longest = max(longest, bounds[segment + 1] - bounds[segment])
    words = np.empty(3 * longest * (samples + samples // WIDTH + 1) + 2 * WIDTH, np.uint16)
    states, last = np.empty(lanes, np.uint32), np.zeros(WIDTH, np.int32)
    sizes, written = np.empty(bounds.size - 1, np.uint32), 0
    for segment in range(bounds.size - 1):
        for lane in range(lanes):
            states[lane] = LOW
        size = 0
        for plane in range(bounds[segment + 1] - 1, bounds[segment] - 1, -1):
            model = int64(models[plane])
            first, ranges = first_table[model] * TOKENS, first_range[model]
            for sample in range((samples - 1) & -WIDTH, -1, -WIDTH):
                at = plane * samples + sample
                token = load_16(cells, at) & 255 & (numbered_16() < samples - sample)
                if not _may_have_bits(token, ranges):
                    continue
                if at + WIDTH > values.size:
                    move(last, 0, values, at, values.size - at)
                value = load_16(last, 0) if at + WIDTH > values.size else load_16(values, at)
                bits = value - gather_16(bases, model * TOKENS, token)
                length = gather_16(lengths, model * TOKENS, token)
                state, long = load_16(states, sample & (lanes - 1)), length > 16
                if count_16(long):
                    state, size = _put_bits(state, bits >> 16, (length - 16) & long, words, size)
                state, size = _put_bits(state, bits, where_16(long, 16, length), words, size)
                store_16(states, sample & (lanes - 1), state)
            for sample in range((samples - 1) & -WIDTH, -1, -WIDTH):
                active, state = numbered_16() < samples - sample, load_16(states, sample & (lanes - 1))
                cell = load_16(cells, plane * samples + sample) & active
                entry = where_16(active, gather_16(entries, first, cell), TOTAL << 16)
                share = entry >> 16
                state, size = _spill(state, state >> 20 > share - 1, words, size)
                store_16(states, sample & (lanes - 1), state + (entry & 0xFFFF) + state // share * (TOTAL - share))
        start = written
        for lane in range(min(lanes, samples)):
            out[written], out[written + 1] = states[lane], states[lane] >> 16
            written += 2
        # The decoder takes the groups of words in the opposite order.
        while size:
            count = int64(words[uint64(size - 1)])
            size -= count + 1
            store_16(out, written, load_16(words, size))
            written += count
        sizes[segment] = written - start
    return sizes


@kernel
def _refill(states: Any, words: Array, position: int) -> tuple[Any, int]:
    empty = states < LOW
    return where_16(empty, states << 16 | expand_16(load_16(words, position), empty), states), position + count_16(
        empty
    )


@intrinsic
def _entries_16(_: Any, tokens: Any, entries: Any, slots: Any) -> Any:
    """`entries[slots // TOTAL * TOKENS + tokens[slots]]`, which as two gathers would take twice as long."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def load(which: int, index: Any) -> Any:
            array = context.make_array(signature.args[which])(context, builder, args[which])
            return builder.load(builder.gep(array.data, [index]))

        found, word = args[2].type(None), ir.IntType(64)
        for place in map(word, range(WIDTH)):
            slot = builder.zext(builder.extract_element(args[2], place), word)
            table = builder.mul(builder.lshr(slot, word(PRECISION)), word(TOKENS))
            found = builder.insert_element(found, load(1, builder.add(table, builder.zext(load(0, slot), word))), place)
        return found

    return slots(tokens, entries, slots), generate


@kernel
def decode_segments(
    stream: Array,
    offsets: Array,
    grid: Grid,
    book: Book,
    shares: Array,
    bounds: Array,
    lanes: int,
    picks: Array,
    values: Array,
) -> bool:
    """The inverse of `encode_segments`. `values` gets only the samples in `picks`, if there are any."""
    models, source, bases, lengths, first_table = grid.models, grid.source, book.bases, book.lengths, book.first_table
    samples, first_range, longest = source.shape[1], _first_ranges(lengths), 0
    for segment in range(bounds.size - 1):
        longest = max(longest, offsets[segment + 1] - offsets[segment])
    words = np.empty(longest + 3 * samples + 4 * lanes, np.uint16)  # a damaged segment may overrun by a plane
    # A token for each remainder, and then its share and start: one table of all three would not stay in cache.
    tokens, entries = np.empty(len(shares) * TOTAL + WIDTH, np.uint8), np.empty(shares.size, np.uint32)
    start = 0
    for table in range(len(shares)):
        for token in range(TOKENS):
            share = shares[table, token]
            entries[table * TOKENS + token] = (share - 1) << 20 | (start & (TOTAL - 1)) << 8 | token
            for rank in range(0, share, WIDTH):
                store_16(tokens, start + rank, numbered_16() & 0 | token)
            start += share
    (contexts, kept, is_kept), states = _room_for_contexts(samples), np.empty(lanes, np.uint32)
    further = np.empty(samples + WIDTH, np.int32)
    for segment in range(bounds.size - 1):
        position, stop, known = 0, offsets[segment + 1] - offsets[segment], KNOWN - bounds[segment]
        move(words, 0, stream, offsets[segment], stop)
        for lane in range(lanes):
            states[lane] = LOW
            if lane < samples:
                states[lane] = words[position] | words[position + 1] << 16
                position += 2
        for plane in range(bounds[segment], bounds[segment + 1]):
            if position > stop:
                return False
            model = int64(models[plane])
            first, ranges, ranged = first_table[model], first_range[model], 0
            _find_contexts(grid, book, plane, contexts, kept, is_kept)
            for sample in range(0, samples, WIDTH):
                active, state = numbered_16() < samples - sample, load_16(states, sample & (lanes - 1))
                slot = load_16(contexts, sample) << (PRECISION - 8) | state & (TOTAL - 1)
                entry = _entries_16(tokens, entries, slot + first * TOTAL)
                token = entry & 255 & active
                stepped = ((entry >> 20) + 1) * (state >> PRECISION) + (state - (entry >> 8) & (TOTAL - 1))
                state, position = _refill(where_16(active, stepped, state), words, position)
                store_16(states, sample & (lanes - 1), state)
                store_16(source, (known + plane) * samples + sample, token)
                ranged += _may_have_bits(token, ranges)
            for column in range(picks.size):
                values[uint64(plane), column] = bases[uint64(model), source[uint64(known + plane), picks[column]]]
            for sample in range(0 if picks.size else samples):
                values[uint64(plane), sample] = bases[uint64(model), source[uint64(known + plane), sample]]
            for sample in range(0, samples if ranged else 0, WIDTH):
                token, bits = load_16(source, (known + plane) * samples + sample), numbered_16() & 0
                if _may_have_bits(token, ranges):
                    length = gather_16(lengths, model * TOKENS, token) & (numbered_16() < samples - sample)
                    state, long = load_16(states, sample & (lanes - 1)), length > 16
                    low = where_16(long, 16, length)
                    bits = state & ((1 << low) - 1)
                    state, position = _refill(state >> low, words, position)
                    if count_16(long):
                        bits = bits + ((state & ((1 << (length - low)) - 1)) << 16)
                        state, position = _refill(state >> (length - low), words, position)
                    store_16(states, sample & (lanes - 1), state)
                    if not picks.size:
                        store_16(values, plane * samples + sample, load_16(values, plane * samples + sample) + bits)
                store_16(further, sample, bits)
            for column in range(picks.size if ranged else 0):
                values[uint64(plane), column] += further[picks[column]]
        for lane in range(lanes):
            if states[lane] != LOW:
                return False
        if position != stop:
            return False
    return True
