"""The plane coder: 32-bit integers of many samples, each coded under a context that the chunk has learned.

The first three places of a list have a model each, and later ones share a fourth. A model has its own *tokens*, which
are ranges of values, and *steps*, which choose each value's table from features that the decoder has by then.
Variants are coded in *segments* that share the models and decode on their own.
"""

from collections.abc import Sequence

import numpy as np

from zgeno.codecs import entropy, lanes, plane_models, training
from zgeno.codecs.entropy import TOTAL
from zgeno.codecs.framing import Bytes, require
from zgeno.codecs.lanes import KNOWN, MODELS, TOKENS, Book, Grid
from zgeno.codecs.plane_models import (
    ABOVE,
    CLASS,
    COLUMNS,
    EXPECTED,
    FEATURES,
    MALFORMED,
    PREVIOUS,
    SECOND_PREVIOUS,
    Model,
)
from zgeno.codecs.training import MOST_CONTEXTS
from zgeno.kernels import Array, bare_kernel, int64, kernel, offsets_from

_SEGMENT = 48_000  # calls
_LANES = 16, 64  # more are faster, but each costs bytes in every segment


def encode(widths: Array, values: Array) -> tuple[list[int], list[Bytes]]:
    """Numbers and streams for the int32 planes of variants whose widths are not 0. There is at least one value."""
    samples, span = values.shape[1], max(1, _SEGMENT // values.shape[1])
    grid, bounds = _lay_out(widths, samples, span, whole=True)
    models = [_train(values, grid, index) for index in range(min(int(widths.max()), MODELS))]
    book = _bind(models)
    cells = lanes.roomy(len(values), samples, np.uint16)
    # Odd and even samples are counted apart, so that a run of one token does not wait on one counter.
    halves = np.zeros((book.first_table[-1] * TOKENS, 2), np.uint32)
    lanes.count_tokens(grid, book, cells, halves)
    counts = (halves[:, 0] + halves[:, 1]).reshape(-1, TOKENS)
    # The noise in a count's square root is the same for every count, so this rounds them all equally well.
    scales = np.minimum(0.7, 16384 / counts.sum(axis=1, keepdims=True))
    weights = np.maximum(np.sqrt(counts * scales) + 0.5, counts > 0).astype(np.int16)
    shares = _shares(weights)
    bits = (counts * np.log2(TOTAL / np.maximum(shares, 1))).sum()
    lane_count = _LANES[bool(bits > 32_000 * len(bounds))]
    out = np.empty(3 * values.size + 2 * lane_count * len(bounds), "<u2")
    sizes = lanes.encode_segments(values, cells, grid.models, book, shares, bounds, lane_count, out)
    numbers, columns = plane_models.describe(models, grid, np.split(weights, book.first_table[1:-1]))
    streams: list[Bytes] = [
        entropy.encode_columns(columns),
        sizes.astype("<u4").tobytes(),
        out[: sizes.sum()].view(np.uint8).data,
    ]
    return [span, lane_count, *numbers], streams


def decode(
    numbers: list[int],
    streams: Sequence[Bytes],
    widths: Array,
    samples: int,
    start: int,
    stop: int,
    picks: Array | None = None,
) -> Array:
    """The planes of the variants from `start` up to `stop`, of which there is at least one; perhaps of some samples."""
    require(len(numbers) > 2 and len(streams) == 3, "it is not a chunk of planes")
    span, lane_count = min(numbers[0], len(widths)), numbers[1]
    require(span and lane_count in _LANES, MALFORMED)
    require(len(streams[1]) == 4 * -(-len(widths) // span), "its segments are malformed")
    offsets = offsets_from(np.frombuffer(streams[1], "<u4"))
    require(2 * offsets[-1] == len(streams[2]), "its segments are malformed")

    first, low, high = offsets_from(widths), start // span, -(-stop // span)
    most = 2 * int(first[-1]) + MODELS * (samples + 4 * MOST_CONTEXTS * TOKENS)
    columns = entropy.decode_columns(streams[0], COLUMNS, most)
    grid, bounds = _lay_out(widths[low * span : high * span], samples, span, whole=False)
    book, weights = plane_models.read(numbers[2:], columns, widths, low * span, grid)

    words, offsets = np.frombuffer(memoryview(streams[2]).toreadonly(), "<u2"), offsets[low : high + 1]
    picks = np.asarray(() if picks is None else picks, np.uint32)
    values = lanes.roomy(bounds[-1], len(picks) or samples, np.int32)
    shares = _shares(weights)
    intact = lanes.decode_segments(words, offsets, grid, book, shares, bounds, lane_count, picks, values)
    require(intact, "a segment is malformed")
    return values[first[start] - first[low * span] : first[stop] - first[low * span]]


def _lay_out(widths: Array, samples: int, span: int, whole: bool) -> tuple[Grid, Array]:
    """A grid that lacks only its levels and tokens, and the planes at which its segments start and end.

    Unless it is to hold the `whole` chunk's tokens, each segment's take the same rows, which so stay in cache.
    """
    first = offsets_from(widths)
    bounds, shape = np.concatenate([first[:-1:span], first[-1:]]), (len(FEATURES), first[-1])
    source = lanes.roomy(KNOWN + (first[-1] if whole else (bounds[1:] - bounds[:-1]).max()), samples, np.uint8)
    source[:KNOWN] = 0
    grid = Grid(np.empty(first[-1], np.uint8), np.empty(shape, np.int64), np.zeros(shape, np.uint8), source)
    _place(np.ascontiguousarray(widths, np.int32), span, whole, grid)
    return grid, bounds


@bare_kernel
def _place(widths: Array, span: int, whole: bool, grid: Grid) -> None:
    plane, row, rows = 0, KNOWN, grid.rows
    for variant in range(widths.size):
        earlier = widths[variant - 1] if variant % span else 0
        row = row if whole or variant % span else KNOWN
        for place in range(widths[variant]):
            grid.models[plane] = model = min(place, MODELS - 1)
            rows[EXPECTED, plane], rows[CLASS, plane] = 1 + model, 0
            rows[PREVIOUS, plane], rows[SECOND_PREVIOUS, plane] = (row - 1) * (place > 0), (row - 2) * (place > 1)
            rows[ABOVE, plane] = (row - earlier) * (place < earlier)
            plane, row = plane + 1, row + 1


def _train(values: Array, grid: Grid, index: int) -> Model:
    """Choose one model, and put the levels and tokens of its planes in the grid."""
    planes, samples = np.flatnonzero(grid.models == index), values.shape[1]
    total, picked = len(planes) * samples, training.pick(planes, samples)
    least, greatest, by_plane, by_sample = training.survey(values, planes)
    bases, lengths = training.choose_tokens(np.sort(values[picked[0], picked[1]]), least, greatest, total)
    training.tokenize(values, planes, bases, lengths, grid.source[KNOWN:])
    prices = dict.fromkeys([PREVIOUS, SECOND_PREVIOUS][:index], 0.0)
    if len(planes) > 1:
        levels, sample_levels, classes = training.levels(by_plane, by_sample)
        grid.adds[EXPECTED, planes], grid.source[1 + index], grid.adds[CLASS, planes] = levels, sample_levels, classes
        prices |= {ABOVE: 0.0, CLASS: _bits(classes), EXPECTED: _bits(levels) + _bits(sample_levels)}
    return Model(bases, lengths, training.choose_steps(grid, picked, total, prices))


def _bits(levels: Array) -> float:
    counts = np.bincount(levels)
    return float(counts @ np.log2(len(levels) / np.maximum(counts, 1))) + 8 * len(counts) ** 0.75


def _bind(models: list[Model]) -> Book:
    bases, lengths = np.zeros((2, len(models), TOKENS), np.int32)
    for index, model in enumerate(models):
        bases[index, : len(model.bases)], lengths[index, : len(model.bases)] = model.bases, model.lengths
    steps = [step for model in models for step in model.steps]
    maps = [np.cumsum(cuts, dtype=np.uint16) - 1 << 8 for _, cuts in steps]
    first_step, first_map, first_table = (
        offsets_from(np.array(sizes, np.int64))
        for sizes in ([len(model.steps) for model in models], list(map(len, maps)), [model.tables for model in models])
    )
    features = np.array([feature for feature, _ in steps], np.int64)
    return Book(
        bases, lengths, first_step, features, first_map, np.concatenate([*maps, np.empty(0, np.uint16)]), first_table
    )


@kernel
def _shares(weights: Array) -> Array:
    """Each token's part of the states, by the rule of value streams, where its count is its weight squared."""
    shares = np.zeros(weights.shape, np.int16)
    for table in range(len(weights)):
        total, spare, left, commonest = 0, TOTAL, TOTAL, 0
        for token in range(TOKENS):
            weight = int64(weights[table, token])
            total, spare = total + weight * weight, spare - (weight > 0)
            commonest = max(commonest, weight << 8 | 255 - token)
        for token in range(TOKENS):
            if weights[table, token]:
                shares[table, token] = 1 + weights[table, token] * weights[table, token] * spare // total
                left -= shares[table, token]
        shares[table, 255 - (commonest & 255)] += left
    return shares
