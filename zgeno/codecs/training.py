"""How the plane coder chooses its tokens and contexts. None of this is part of the format.

Choices are made on a sample of the values. Contexts grow like a decision tree: each step takes the feature that
tells most, and cuts every context along it for as long as a cut saves more than its table costs.
"""

import math

import numpy as np

from zgeno.codecs.cells import END_INTEGER, MISSING_INTEGER
from zgeno.codecs.lanes import ESCAPE, TOKENS, Grid
from zgeno.kernels import Array, bit_length, int64, kernel, uint64

MOST_STEPS = 4
MOST_CONTEXTS = 256
_SAMPLE = 1 << 14
_RUN = 4  # neighbours that are sampled together
_NEAR = 1 << 14  # values closer to zero than this have their tokens looked up
_UNIT = 1024  # costs are integers, in this fraction of a bit
_COUNTS = np.arange(_SAMPLE + 2)
_N_LOG_N = np.rint(_UNIT * _COUNTS * np.log2(np.maximum(_COUNTS, 1))).astype(np.int64)


@kernel
def survey(values: Array, planes: Array) -> tuple[int, int, Array, Array]:
    """The least and the greatest value, and the sum and number of the positive ones in each plane and sample."""
    samples = values.shape[1]
    by_plane, by_sample = np.empty((2, planes.size)), np.zeros((2, samples), np.uint32)
    least, greatest = np.int32(0x7FFFFFFF), np.int32(MISSING_INTEGER)
    for i in range(planes.size):
        plane, total, count = uint64(planes[i]), np.int32(0), np.int32(0)
        for sample in range(samples):
            value = values[plane, sample]
            least, greatest = min(least, value if value > END_INTEGER else np.int32(0x7FFFFFFF)), max(greatest, value)
            size = min(max(value, np.int32(0)), np.int32(0x7FFF))
            total, count = np.int32(total + size), np.int32(count + (size > 0))
            by_sample[0, sample] += size
            by_sample[1, sample] += size > 0
        by_plane[0, i], by_plane[1, i] = np.uint32(total), count
    return int64(min(least, greatest)), int64(greatest), by_plane, by_sample


def levels(by_plane: Array, by_sample: Array) -> tuple[Array, Array, Array]:
    """From a survey: logarithms of each plane's and sample's mean, and a class for each plane's share of positives."""
    samples = by_sample.shape[1]
    fineness = min(16, 1.5 * math.sqrt(samples))  # a mean of few samples is not worth many bits
    planes, columns = (np.log2((sums + 1.0) / (counts + 0.05)) * fineness for sums, counts in (by_plane, by_sample))
    odds = np.log2((by_plane[1] + 0.5) / (samples - by_plane[1] + 0.5))
    return _small(planes, 159), _small(columns, 96), _small(odds, 255)


def _small(levels: Array, most: int) -> Array:
    """Levels as bytes that start from 0, and keep the greatest apart if they do not all fit."""
    return (levels - max(levels.min(), levels.max() - most)).clip(0).astype(np.uint8)


@kernel
def pick(planes: Array, samples: int) -> Array:
    """The plane and sample of all the values, or of some that are spread over them."""
    total = planes.size * samples
    picked = np.empty((2, min(total, _SAMPLE)), np.int64)
    stride = total // (_SAMPLE // _RUN)
    row = sample = 0
    for i in range(picked.shape[1]):
        if total > _SAMPLE and i % _RUN == 0:
            start = i // _RUN * total // (_SAMPLE // _RUN) + (i * 0x9E3779B1 >> 12) % (stride - _RUN + 1)
            row, sample = start // samples, start % samples
        picked[0, i], picked[1, i] = planes[row], sample
        sample += 1
        if sample == samples:
            row, sample = row + 1, 0
    return picked


@kernel
def choose_tokens(ordered: Array, least: int, greatest: int, total: int) -> tuple[Array, Array]:
    """The bases and lengths of tokens for `total` values, given a sorted sample of them.

    After the marks comes a token that covers everything. The others are ranges whose width grows with their distance
    from zero, and single values that stand out from their range.
    """
    distinct, counts, size = np.empty(ordered.size, np.int64), np.zeros(ordered.size, np.int64), 0
    for value in ordered:
        if value > END_INTEGER:
            if not size or value != distinct[size - 1]:
                distinct[size] = value
                size += 1
            counts[size - 1] += 1
    bases, lengths = np.empty(2 * size + 3, np.int64), np.zeros(2 * size + 3, np.int64)
    bases[0], bases[1], bases[2], lengths[2] = MISSING_INTEGER, END_INTEGER, least, bit_length(greatest - least)
    digits = min(5, max(2, bit_length(total) // 2 - 3))
    worth = 16.0 if total > ordered.size else 28.0
    if size <= 160 and 200 * size <= total and greatest - least < 256:
        digits = 8
    while True:
        tokens, start = 3, 0
        while start < size:
            length = max(0, bit_length(max(distinct[start], ~distinct[start])) - digits)
            stop, inside = start, 0
            while stop < size and distinct[stop] >> length == distinct[start] >> length:
                inside += counts[stop]
                stop += 1
            bases[tokens], lengths[tokens] = max(distinct[start] >> length << length, least), length
            tokens += 1
            for i in range(start, stop if length else start):
                ratio = counts[i] * (1 << length) / inside
                if ratio > 1.5 and (counts[i] - 1) * math.log2(ratio) - 1.44 * counts[i] * (1 - 1 / ratio) > worth:
                    bases[tokens], lengths[tokens] = distinct[i], 0
                    tokens += 1
            start = stop
        if tokens <= TOKENS:
            return bases[:tokens], lengths[:tokens]
        worth *= 1.5
        if worth > 50:
            digits = max(digits - 1, 2)


@kernel
def _search(bases: Array, lengths: Array, value: int) -> int:
    """The last token that covers a value."""
    token, step = 0, TOKENS // 2
    while step:
        token += step * (bases[min(token + step, bases.size - 1)] <= value)
        step >>= 1
    token = min(token, bases.size - 1)
    while (value - bases[token]) >> lengths[token]:
        token -= 1
    return token


@kernel
def tokenize(values: Array, planes: Array, bases: Array, lengths: Array, tokens: Array) -> None:
    """Give each value of some planes the last token that covers it."""
    near = np.empty(2 * _NEAR, np.uint8)
    for token in range(ESCAPE, bases.size):
        for value in range(max(bases[token], -_NEAR), min(bases[token] + (1 << lengths[token]), _NEAR)):
            near[uint64(value + _NEAR)] = token
    for plane in planes:
        for sample in range(values.shape[1]):
            value = int64(values[uint64(plane), sample])
            if uint64(value + _NEAR) < uint64(2 * _NEAR):
                tokens[uint64(plane), sample] = near[uint64(value + _NEAR)]
            elif value <= END_INTEGER:
                tokens[uint64(plane), sample] = value - MISSING_INTEGER
            else:
                tokens[uint64(plane), sample] = _search(bases, lengths, value)


def choose_steps(grid: Grid, picked: Array, total: int, prices: dict[int, float]) -> list[tuple[int, Array]]:
    """Steps, each a feature and where it cuts, for `total` values. `prices` has the bits that each feature costs."""
    size = picked.shape[1]
    seen, contexts = _observe(grid, picked), np.zeros(size, np.uint8)
    # Each token of a table costs something for fitting the sample's noise, and the sample's part of its stored weight.
    penalty = int(_UNIT * (1.7 + 3.3 * size / total))
    prices, count = dict(prices), 1
    steps: list[tuple[int, Array]] = []
    while prices and len(steps) < MOST_STEPS:
        gains = {
            feature: _cut(seen, feature, contexts, count, penalty, 2, _N_LOG_N)[0] / _UNIT - price * size / total
            for feature, price in prices.items()
        }
        feature = max(gains, key=gains.__getitem__)
        # A step slows decoding, so it must earn its place.
        if gains[feature] < 32 + 0.03 * size:
            break
        _, cuts = _cut(seen, feature, contexts, count, penalty, 16, _N_LOG_N)
        following = (np.cumsum(cuts) - 1).astype(np.uint8)
        contexts, count = following[contexts.astype(np.intp) << 8 | seen[feature]], int(following[-1]) + 1
        steps.append((feature, cuts))
        prices = {other: price for other, price in prices.items() if other != feature and gains[other] > 0}
    return steps


@kernel
def _observe(grid: Grid, picked: Array) -> Array:
    """Every feature of the picked values, and then their tokens."""
    models, rows, adds, source = grid
    seen = np.empty((len(rows) + 1, picked.shape[1]), np.uint8)
    for i in range(picked.shape[1]):
        plane, sample = uint64(picked[0, i]), uint64(picked[1, i])
        for feature in range(len(rows)):
            seen[feature, i] = source[uint64(rows[feature, plane]), sample] + adds[feature, plane]
        seen[len(rows), i] = source[uint64(len(source) - models.size) + plane, sample]
    return seen


@kernel
def _cut(
    seen: Array, feature: int, contexts: Array, count: int, penalty: int, depth: int, n_log_n: Array
) -> tuple[int, Array]:
    """Halve contexts along a feature, `depth` times at most. Return the saving, and which cells open a context.

    A *cell* is a context and a value of the feature.
    """
    size = contexts.size
    ends = np.zeros(256 * count + 1, np.uint16)
    for i in range(size):
        ends[uint64(256 * contexts[i] + seen[feature, i] + 1)] += 1
    cuts = np.zeros(256 * count, np.bool_)
    # The cells that are used, where their values start in `tokens`, and a queue of runs of them with their depths.
    cells, starts = np.empty(size, np.int64), np.empty(size + 1, np.int64)
    queue, used, waiting = np.zeros((2 * MOST_CONTEXTS, 3), np.int64), 0, count
    for context in range(count):
        cuts[256 * context], queue[context, 0] = True, used
        for cell in range(256 * context, 256 * context + 256):
            if ends[uint64(cell + 1)]:
                cells[used], starts[used] = cell, ends[uint64(cell)]
                used += 1
            ends[uint64(cell + 1)] += ends[uint64(cell)]
        queue[context, 1] = used
    starts[used] = size
    tokens = np.empty(size, np.uint8)
    for i in range(size):
        cell = uint64(256 * contexts[i] + seen[feature, i])
        tokens[ends[cell]] = seen[len(seen) - 1, i]
        ends[cell] += 1
    growth = np.empty(size + 1, np.int32)  # what one more of a token takes off the cost
    for i in range(size + 1):
        growth[i] = n_log_n[i + 1] - n_log_n[i]
    growth[0] = -penalty
    before, counts = np.empty(used + 1, np.int64), np.empty(TOKENS, np.uint16)
    saving = done = 0
    while done < waiting and count < MOST_CONTEXTS:
        first, last, level = queue[done, 0], queue[done, 1], queue[done, 2]
        done += 1
        if level == depth or last - first < 2:
            continue
        counts[:], taken = 0, 0
        for run in range(first, last):
            for i in range(uint64(starts[run]), uint64(starts[run + 1])):
                taken += growth[counts[tokens[i]]]
                counts[tokens[i]] += 1
            before[run + 1] = n_log_n[starts[run + 1] - starts[first]] - taken
        counts[:], taken = 0, 0
        best, where = 16 * _UNIT, 0
        for run in range(last - 1, first, -1):
            for i in range(uint64(starts[run]), uint64(starts[run + 1])):
                taken += growth[counts[tokens[i]]]
                counts[tokens[i]] += 1
            gain = before[last] - before[run] - (n_log_n[starts[last] - starts[run]] - taken)
            if gain > best:
                best, where = gain, run
        if where:
            cuts[cells[where]] = True
            queue[waiting, 0], queue[waiting, 1], queue[waiting, 2] = first, where, level + 1
            queue[waiting + 1, 0], queue[waiting + 1, 1], queue[waiting + 1, 2] = where, last, level + 1
            saving, waiting, count = saving + best - 16 * _UNIT, waiting + 2, count + 1
    return saving, cuts
