"""The layout of dosages: what a sample usually has, and the exceptions as places in a table.

Most imputed dosages are exactly 0, 1 or 2, so time and bytes go to the rest. Where nearly all are, they are coded as
calls, which lets the genotype codec use the linkage between variants.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numcodecs import zstd

from zgeno.codecs import genotypes
from zgeno.codecs.block import MISSING, Block
from zgeno.codecs.cells import MISSING_BITS
from zgeno.codecs.frames import deflate_each, require_size
from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import (
    WIDTH,
    Array,
    compress_16,
    count_16,
    count_ones,
    int64,
    kernel,
    load_16,
    load_word,
    low_bits,
    lowest_one,
    matches,
    offsets_from,
    store_16,
    store_word,
    uint32,
    uint64,
    without_lowest_one,
)

MOST_WORDS = 1 << 18  # in a table
_SEGMENT = 1 << 18  # values that decode on their own
_SAMPLE = 1 << 13
_HASH_BITS = 13, 17, 20
_RAW = 3  # the further bytes of a code that is the value itself
_PAIRS = np.array([[0, 0], [0, 1], [1, 1], [MISSING, MISSING]], np.int8).view(np.int16).ravel()
_MALFORMED = "its dosages are malformed"


def encode(values: Array) -> tuple[list[int], list[Bytes]]:
    """Numbers and streams for the bits of float32 planes. There is at least one value."""
    levels, calls = _levels(values), b""
    if len(levels):
        pairs, values = _split_calls(values, levels, _PAIRS)
        calls = genotypes.encode(Block.from_dense(pairs.view(np.int8).reshape(*values.shape, 2)))
    planes, samples = values.shape
    row_bytes, span = (samples + 7) // 8, max(1, _SEGMENT // samples)
    usual = np.full(planes, levels[0]) if len(levels) else _usual_values(values)
    marks, listed = np.empty(planes * row_bytes + 8, np.uint8), np.empty(values.size + WIDTH, np.uint32)
    first = _list_exceptions(values, usual, marks, listed)
    table, short, further, codes = _tabulated(listed[: first[-1]])
    frames = []
    for start, stop in pairwise([*range(0, planes, span), planes]):
        own = listed[first[start] : first[stop]]
        parts = np.empty((1 + further, len(own) + 1), np.uint8)
        long = _split_codes(own, codes, short, parts)
        frames += [marks[start * row_bytes : stop * row_bytes], parts[0, : len(own)], *parts[1:, :long]]
    words = np.concatenate([levels if len(levels) else usual, table.view(np.int32)])
    steps = np.diff(words, prepend=np.int32(0)).astype("<i4").view(np.uint8).reshape(-1, 4).T.copy()
    head, *packed = deflate_each([steps, *frames])
    sizes = np.array(list(map(len, packed)), "<u4").tobytes()
    return [span, len(table), short, further], [calls, head, sizes, b"".join(packed)]


def decode(numbers: list[int], streams: Sequence[Bytes], planes: int, samples: int, start: int, stop: int) -> Array:
    """The planes from `start` up to `stop`, of which there is at least one."""
    require(len(numbers) == len(streams) == 4, "it is not a chunk of dosages")
    (span, size, short, further), (calls, steps, sizes, body) = numbers, streams
    require(span and size <= MOST_WORDS and short <= 256 and further <= _RAW, _MALFORMED)
    span, row_bytes, count = min(span, planes), (samples + 7) // 8, len(_PAIRS) if len(calls) else planes
    require(len(sizes) == 4 * (2 + further) * -(-planes // span), _MALFORMED)
    offsets = offsets_from(np.frombuffer(sizes, "<u4")).tolist()
    require(offsets[-1] == len(body), _MALFORMED)
    differences = _unpacked(steps, np.zeros((4, count + size), np.uint8)).T.copy().view("<i4")
    usual, table = np.split(np.cumsum(differences, dtype=np.int32), [count])

    low, high = start // span * span, min(planes, -(-stop // span) * span)
    values = (
        _of_calls(calls, usual, planes, samples, low, high) if len(calls) else usual[low:high, None].repeat(samples, 1)
    )
    for at in range(low, high, span):
        own, frame = values[at - low :][:span], at // span * (2 + further)
        packed = [body[begin:end] for begin, end in pairwise(offsets[frame : frame + 3 + further])]
        marks = np.zeros(len(own) * row_bytes + 8, np.uint8)
        listed = int(np.bitwise_count(_unpacked(packed[0], marks[:-8])).sum())
        parts = np.zeros((1 + further, listed + 1), np.uint8)
        long = np.count_nonzero(_unpacked(packed[1], parts[0, :listed]) >= short)
        for part, data in zip(parts[1:], packed[2:], strict=True):
            _unpacked(data, part[:long])
        require(_put_exceptions(marks, parts, short, table, own), _MALFORMED)
    return values[start - low : stop - low]


def _unpacked(frame: Bytes, room: Array) -> Array:
    try:
        if room.size:
            require_size(frame, room.size)
            zstd.decompress(frame, room)
    except (RuntimeError, ValueError):
        require(False, _MALFORMED)
    return room


def _levels(values: Array) -> Array:
    """The values that stand for 0, 1 and 2 copies and for a missing call, or none if too many others occur."""
    flat = values.reshape(-1)
    distinct, counts = np.unique(flat[:: flat.size // _SAMPLE | 1], return_counts=True)
    distinct, counts = distinct[distinct != MISSING_BITS], counts[distinct != MISSING_BITS]
    order = np.argsort(-counts, kind="stable")
    if len(order) < 2 or 4 * counts[order[3:]].sum() > counts[order[1:3]].sum():
        return flat[:0]
    levels = np.sort(distinct[order[:3]])
    return np.array([levels[0], levels[1], levels[-1], MISSING_BITS], np.int32)


def _of_calls(chunk: Bytes, levels: Array, planes: int, samples: int, start: int, stop: int) -> Array:
    block = genotypes.decode(chunk, (planes, samples, 2), needed=stop)
    require((block.variants, block.samples, block.ploidy) == (planes, samples, 2), _MALFORMED)
    block = block if stop - start == planes else block.take_variants(np.arange(start, stop))
    return _join_calls(block.to_dense(np.int8).view(np.int16).reshape(-1, samples), levels, _PAIRS)


def _tabulated(listed: Array) -> tuple[Array, int, int, Array]:
    """A table, how many of its codes take one byte, how many more the others take, and the code of each number.

    The values in `listed` become those numbers, unless they are too varied for a table.
    """
    for bits in _HASH_BITS:
        words, counts = np.empty((2, 1 << bits - 2), np.uint32)
        if (size := _number_values(listed, bits, words, counts)) >= 0:
            break
    else:
        return listed[:0], 0, _RAW, listed[:0]
    words, counts = words[:size], counts[:size]
    further = (size > 256) + (size > 1 << 16)
    short = min(256 - -(-size >> 8 * further), int(np.count_nonzero(counts > len(listed) / 512))) if further else 256
    # The commonest values get a byte each. The others stay in order, so that a first byte says their rough size.
    rare = np.ones(size, bool)
    rare[np.argsort(counts, kind="stable")[::-1][:short]] = False
    order = np.argsort(words | rare.astype(np.uint64) << 32)
    codes = np.empty(size, np.uint32)
    codes[order] = np.arange(size)
    return words[order], short, further, codes


@kernel
def _split_calls(values: Array, levels: Array, pairs: Array) -> tuple[Array, Array]:
    """The call that each value stands for, and the values with the first level wherever that is enough."""
    calls, rest = np.empty(values.size, np.int16), np.empty_like(values)
    flat, others = values.reshape(-1), rest.reshape(-1)
    none, one, two, missing = levels[0], levels[1], levels[2], levels[3]
    of_one, of_two, of_missing = pairs[1], pairs[2], pairs[3]
    for i in range(flat.size):
        value = flat[i]
        call = of_one if value == one else of_two if value == two else of_missing if value == missing else np.int16(0)
        calls[i], others[i] = call, none if call else value
    return calls, rest


@kernel
def _join_calls(calls: Array, levels: Array, pairs: Array) -> Array:
    values = np.empty(calls.shape, np.int32)
    flat, given = values.reshape(-1), calls.reshape(-1)
    none, one, two, missing, of_one, of_two = levels[0], levels[1], levels[2], levels[3], pairs[1], pairs[2]
    for i in range(flat.size):
        call = given[i]
        flat[i] = none if call == 0 else one if call == of_one else two if call == of_two else missing
    return values


@kernel
def _usual_values(values: Array) -> Array:
    """Of 0 and a few of each plane's values, the one that its first samples have most."""
    planes, samples = values.shape
    flat, usual = values.reshape(-1), np.zeros(planes, np.int32)
    for plane in range(planes):
        start, most = plane * samples, 1
        for trial in range(4):
            value, count = flat[start + (samples - 1) * (trial - 1) // 2] if trial else usual[plane], 0
            for base in range(start, start + min(samples, 256), 64):
                count += count_ones(matches(flat, base, start + samples, value))
            if count > most:
                usual[plane], most = value, count
    return usual


@kernel
def _list_exceptions(values: Array, usual: Array, marks: Array, listed: Array) -> Array:
    """Set a bit for each value that is not its plane's usual one, list them, and return where each plane's start."""
    planes, samples = values.shape
    flat, first, size = values.reshape(-1), np.zeros(planes + 1, np.int64), 0
    for plane in range(planes):
        start, own = plane * samples, usual[plane]
        for base in range(0, samples, 64):
            others = ~matches(flat, start + base, start + samples, own) & low_bits(samples - base)
            store_word(marks, plane * ((samples + 7) // 8) + base // 8, others)
            if others and base + 64 <= samples:
                for at in range(start + base, start + base + 64, WIDTH):
                    differs = (load_16(flat, at) - own) > 0
                    store_16(listed, size, compress_16(load_16(flat, at), differs))
                    size += count_16(differs)
            else:
                while others:
                    listed[size], size = flat[start + base + lowest_one(others)], size + 1
                    others = without_lowest_one(others)
        first[plane + 1] = size
    return first


@kernel
def _number_values(listed: Array, bits: int, words: Array, counts: Array) -> int:
    """Replace each value by its place in `words`, and return how many there are; or leave them, and return -1."""
    slots, size, mask = np.zeros(1 << bits, np.uint64), 0, uint64((1 << bits) - 1)
    for i in range(listed.size):
        value = uint64(listed[i])
        slot = value * uint64(0x9E3779B97F4A7C15) >> uint64(64 - bits)
        held = slots[slot]  # a value, above its place plus one
        while held >> uint64(32) != value or not held:
            if held:
                slot = (slot + uint64(1)) & mask
            elif size == words.size:
                for earlier in range(i):
                    listed[earlier] = words[listed[earlier]]
                return -1
            else:
                words[size], counts[size], size = value, 0, size + 1
                slots[slot] = value << uint64(32) | uint64(size)
            held = slots[slot]
        listed[i] = place = uint32(held - uint64(1))
        counts[place] += 1
    return size


@kernel
def _split_codes(numbers: Array, codes: Array, short: int, parts: Array) -> int:
    """Put the codes' first bytes in one row, and each further byte in another. Return how many have further bytes."""
    further, long = len(parts) - 1, uint64(0)
    for i in range(numbers.size):
        code = int64(codes[numbers[i]] if codes.size else numbers[i])
        rest = code - short
        parts[0, i] = code if rest < 0 else short + (rest >> 8 * further)
        for byte in range(further):
            parts[1 + byte, long] = rest >> 8 * byte
        long += uint64(rest >= 0)
    return int64(long)


@kernel
def _put_exceptions(marks: Array, parts: Array, short: int, table: Array, values: Array) -> bool:
    planes, samples = values.shape
    further, entry, long = len(parts) - 1, uint64(0), uint64(0)
    for plane in range(planes):
        for base in range(0, samples, 64):
            others = load_word(marks, plane * ((samples + 7) // 8) + base // 8) & low_bits(samples - base)
            while others:
                code = int64(parts[0, entry])
                rest, is_long = (code - short) << 8 * further, code >= short
                for byte in range(further):
                    rest |= int64(parts[1 + byte, long]) << 8 * byte
                code, entry, long = short + rest if is_long else code, entry + uint64(1), long + uint64(is_long)
                if table.size and code >= table.size:
                    return False
                values[plane, uint64(base + lowest_one(others))] = table[uint64(code)] if table.size else code
                others = without_lowest_one(others)
    return int64(entry) == parts.shape[1] - 1
