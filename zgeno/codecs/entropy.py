"""Entropy coding of 32-bit unsigned values, with one distribution for each context.

A value is a token (itself below 16, otherwise its length and two more leading bits) and its remaining bits.
Tokens are coded with static range asymmetric numeral systems (rANS; Duda 2013) and the rest stored as they are.
Values are grouped by context, so a stream decodes in one tight loop whatever model chose the contexts.
General compressors lose here: they spend at least a bit on a symbol and have no use for the contexts.
"""

from collections.abc import Sequence

import numpy as np

from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import Array, bit_length, int64, kernel, load_word, uint32, uint64

TOKENS = 128
PRECISION = 12
TOTAL = 1 << PRECISION
LOW = 1 << 31  # the coder's state stays within [LOW, LOW << 32)


def encode(values: Array, contexts: Array, context_count: int) -> bytes:
    """Code `values`, each under the context of the same index."""
    grouped = np.empty(len(values), np.uint32)
    counts = np.zeros((context_count, TOKENS), np.int64)
    _group(np.ascontiguousarray(values, np.uint32), np.ascontiguousarray(contexts, np.uint8), grouped, counts)
    if not len(values):
        return b""
    table = np.empty(context_count * (TOKENS + 1) * 5, np.uint8)
    words = np.empty(len(values) // 2 + 3, "<u4")
    rest = np.empty(len(values) + 1, "<u4")
    first_word = _encode_tokens(grouped, counts, words)
    rest_bits = _pack_rest(grouped, rest)
    table = table[: _write_table(counts, table)]
    return b"".join([table.data, rest.view(np.uint8)[: (rest_bits + 7) // 8].data, words[first_word:].data])


def decode(stream: Bytes, context_count: int, most: int) -> tuple[Array, Array]:
    """Return the values grouped by context, and each context's offset. There may be `most` values at most."""
    if not len(stream):
        return np.empty(0, np.uint32), np.zeros(context_count + 1, np.int64)
    # Eight bytes of slack let the kernels load whole words anywhere in the stream.
    data = np.frombuffer(bytearray(stream) + bytes(8), np.uint8)
    counts = np.zeros((context_count, TOKENS), np.int64)
    offsets = np.zeros(context_count + 1, np.int64)
    rest_start, words_start = _read_table(data, len(stream), counts, offsets)
    require(0 <= words_start <= len(stream) - 8 and offsets[-1] <= most, "a stream's table is malformed")
    values = np.empty(offsets[-1], np.uint32)
    require(_decode(data, len(stream), rest_start, words_start, counts, values), "a stream is malformed")
    return values, offsets


def encode_columns(columns: Sequence[Array]) -> bytes:
    """Code several arrays as one stream, each as a context."""
    contexts = np.repeat(np.arange(len(columns), dtype=np.uint8), [len(column) for column in columns])
    return encode(np.concatenate(columns, dtype=np.uint32, casting="unsafe"), contexts, len(columns))


def decode_columns(stream: Bytes, count: int, most: int) -> list[Array]:
    """The inverse of `encode_columns`."""
    values, offsets = decode(stream, count, most)
    return [values[offsets[column] : offsets[column + 1]] for column in range(count)]


@kernel
def _token(value: int) -> int:
    if value < 16:
        return value
    rest = bit_length(value) - 3
    return 4 + 4 * rest + (value >> rest)


@kernel
def _rest_length(token: int) -> int:
    return 0 if token < 16 else (token >> 2) - 2


@kernel
def _total(counts: Array) -> int:
    """Loading a kernel that calls `sum` makes Numba import SciPy's linear algebra, which slows every command."""
    total = 0
    for count in counts:
        total += count
    return total


@kernel
def _group(values: Array, contexts: Array, grouped: Array, counts: Array) -> None:
    for i in range(values.size):
        counts[contexts[i], _token(int64(values[i]))] += 1
    cursor = np.zeros(len(counts), np.uint64)
    for context in range(1, len(counts)):
        cursor[context] = cursor[context - 1] + _total(counts[context - 1])
    for i in range(values.size):
        grouped[cursor[contexts[i]]] = values[i]
        cursor[contexts[i]] += uint64(1)


@kernel
def _scale(counts: Array, starts: Array) -> int:
    """Give each token that occurs a share of TOTAL, as cumulative `starts`; return the number of values."""
    values = used = commonest = 0
    for token in range(TOKENS):
        values += counts[token]
        used += counts[token] > 0
        if counts[token] > counts[commonest]:
            commonest = token
    starts[0] = 0
    for token in range(TOKENS):
        starts[token + 1] = starts[token] + (1 + counts[token] * (TOTAL - used) // values if counts[token] else 0)
    spare = TOTAL - starts[TOKENS]
    for token in range(commonest + 1, TOKENS + 1):
        starts[token] += spare
    return values


@kernel
def _encode_tokens(grouped: Array, counts: Array, words: Array) -> int:
    """Fill `words` from its end, since rANS decodes in the opposite order; return the first one used."""
    starts = np.empty(TOKENS + 1, np.int64)
    state = uint64(LOW)
    first_word, stop = words.size, grouped.size
    for context in range(len(counts) - 1, -1, -1):
        start = stop - _scale(counts[context], starts)
        for i in range(stop - 1, start - 1, -1):
            token = _token(int64(grouped[i]))
            share = uint64(starts[token + 1] - starts[token])
            if share == TOTAL:
                break
            if state >= share << uint64(63 - PRECISION):
                first_word -= 1
                words[first_word] = state
                state >>= uint64(32)
            state = (state // share << uint64(PRECISION)) + state % share + uint64(starts[token])
        stop = start
    words[first_word - 2] = state
    words[first_word - 1] = state >> uint64(32)
    return first_word - 2


@kernel
def _pack_rest(grouped: Array, rest: Array) -> int:
    pending = position = 0
    for value in grouped:
        length = bit_length(value) - 3 if value >= 16 else 0
        pending |= (value & ((1 << length) - 1)) << (position & 31)
        rest[position >> 5] = pending
        pending >>= (position ^ (position + length)) & 32
        position += length
    rest[position >> 5] = pending
    return position


@kernel
def _write_table(counts: Array, table: Array) -> int:
    size = 0
    for context in range(len(counts)):
        listed = TOKENS
        while listed and not counts[context, listed - 1]:
            listed -= 1
        table[size] = listed
        size += 1
        for count in counts[context, :listed]:
            while count > 127:
                table[size] = count & 127 | 128
                count >>= 7
                size += 1
            table[size] = count
            size += 1
    return size


@kernel
def _read_table(data: Array, size: int, counts: Array, offsets: Array) -> tuple[int, int]:
    """Fill `counts` and `offsets`; return where the remaining bits and the rANS words start, or -1."""
    position = rest_bits = 0
    for context in range(len(counts)):
        if position >= size or data[position] > TOKENS:
            return -1, -1
        listed = data[position]
        position += 1
        offsets[context + 1] = offsets[context]
        for token in range(listed):
            for shift in range(0, 42, 7):
                if position >= size or shift == 35:
                    return -1, -1
                counts[context, token] |= (data[position] & 127) << shift
                position += 1
                if data[position - 1] < 128:
                    break
            offsets[context + 1] += counts[context, token]
            rest_bits += counts[context, token] * _rest_length(token)
    return position, position + (rest_bits + 7) // 8


@kernel
def _decode(data: Array, size: int, rest_start: int, words_start: int, counts: Array, values: Array) -> bool:
    """`_read_table` has counted the remaining bits, but a damaged stream may hold other tokens than it says."""
    starts, least, lengths = np.empty(TOKENS + 1, np.int64), np.empty(TOKENS, np.uint32), np.empty(TOKENS, np.uint8)
    for token in range(TOKENS):
        lengths[token] = _rest_length(token)
        least[token] = (token if token < 16 else 4 | token & 3) << lengths[token]
    # For each remainder of the state: its token, its rank in that, and the token's share.
    tokens, ranks, shares = np.empty(TOTAL, np.uint8), np.empty(TOTAL, np.uint16), np.empty(TOTAL, np.uint16)
    state = int64(load_word(data, words_start))
    position, rest, done = words_start + 8, 8 * rest_start, 0
    for context in range(len(counts)):
        group = values[done : done + _scale(counts[context], starts)]
        done += group.size
        if not group.size:
            continue
        for token in range(TOKENS):
            start, share = starts[token], starts[token + 1] - starts[token]
            for rank in range(share):
                at = uint64(start + rank)
                tokens[at], ranks[at], shares[at] = token, rank, share
        if shares[0] == TOTAL and tokens[0] < 16:
            group[:] = tokens[0]
            continue
        # Each state waits for the last, which leaves time to add the remaining bits.
        for i in range(group.size):
            slot = uint64(state & (TOTAL - 1))
            state, token = shares[slot] * (state >> PRECISION) + ranks[slot], tokens[slot]
            if state < LOW:
                if position + 4 > size:
                    return False
                state = state << 32 | int64(uint32(load_word(data, position)))
                position += 4
            if rest > 8 * words_start:
                return False
            group[i] = least[token] | int64(load_word(data, rest >> 3)) >> (rest & 7) & ((1 << lengths[token]) - 1)
            rest += lengths[token]
    return state == LOW and position == size
