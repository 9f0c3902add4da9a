"""The models of a chunk of planes, and their stored form: a few numbers, and columns of small integers."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from zgeno.codecs.cells import END_INTEGER, MISSING_INTEGER
from zgeno.codecs.framing import require
from zgeno.codecs.lanes import ESCAPE, MODELS, TOKENS, Book, Grid
from zgeno.codecs.sparse import gaps_between
from zgeno.codecs.training import MOST_CONTEXTS, MOST_STEPS
from zgeno.kernels import Array, bare_kernel, int64

EXPECTED, CLASS, PREVIOUS, SECOND_PREVIOUS, ABOVE = FEATURES = range(5)
COLUMNS = 8
MALFORMED = "its model is malformed"
_MOST_WEIGHT = 255


class Model(NamedTuple):
    bases: Array
    lengths: Array
    steps: list[tuple[int, Array]]  # a feature, and which of 256 cells for each context open the next context

    @property
    def tables(self) -> int:
        return int(np.count_nonzero(self.steps[-1][1])) if self.steps else 1

    def uses(self, feature: int) -> bool:
        return any(feature == own for own, _ in self.steps)


def describe(models: list[Model], grid: Grid, weights: list[Array]) -> tuple[list[int], list[Array]]:
    """The numbers and columns that `read` takes."""
    numbers: list[int] = []
    columns: list[list[Array]] = [[np.empty(0, np.int64)] for _ in range(COLUMNS)]
    rises, lengths, cuts, gaps, positive, levels, classes, sample_levels = columns
    for index, model in enumerate(models):
        least = int(model.bases[ESCAPE])
        numbers += [len(model.bases), least << 1 ^ least >> 63, len(model.steps)]
        rises.append(np.diff(model.bases[ESCAPE:]))
        lengths.append(model.lengths[ESCAPE:])
        for feature, opens in model.steps:
            cuts.append(gaps_between(np.flatnonzero(opens.reshape(-1, 256)[:, 1:])))
            numbers += [feature, len(cuts[-1])]
        own = weights[index][:, : len(model.bases)].ravel()
        gaps.append(gaps_between(np.flatnonzero(own)))
        positive.append(own[own > 0])
        numbers.append(len(gaps[-1]))
        if model.uses(EXPECTED):
            levels.append(grid.adds[EXPECTED, grid.models == index])
            sample_levels.append(grid.source[1 + index])
        if model.uses(CLASS):
            classes.append(grid.adds[CLASS, grid.models == index])
    return numbers, [np.concatenate(parts) for parts in columns]


def read(numbers: list[int], columns: list[Array], widths: Array, start: int, grid: Grid) -> tuple[Book, Array]:
    """The models, and the weights of all their tables. `grid` gets the levels of the variants from `start` on."""
    heads, features, cuts, first_step, first_map, first_table, rest = [], [], [], [0], [0], [0], iter(numbers)
    for _ in range(min(int(widths.max()), MODELS)):
        (tokens, least, steps), tables = _take(rest, 3), 1
        require(ESCAPE < tokens <= TOKENS and least < 1 << 32 and steps <= MOST_STEPS, MALFORMED)
        for _ in range(steps):
            feature, opened = _take(rest, 2)
            features.append(feature)
            cuts.append(opened)
            first_map.append(first_map[-1] + 256 * tables)
            require(feature in FEATURES and (tables := tables + opened) <= MOST_CONTEXTS, MALFORMED)
        heads.append((tokens, least >> 1 ^ -(least & 1), *_take(rest, 1)))
        first_step.append(len(features))
        first_table.append(first_table[-1] + tables)
    ranges, listed = sum(head[0] - ESCAPE for head in heads), sum(head[2] for head in heads)
    sizes = [ranges - len(heads), ranges, sum(cuts), listed, listed]
    require(next(rest, None) is None and list(map(len, columns[:5])) == sizes, MALFORMED)

    bases, lengths = np.zeros((2, len(heads), TOKENS), np.int32)
    maps, weights = np.empty(first_map[-1], np.uint16), np.zeros((first_table[-1], TOKENS), np.int16)
    book = Book(
        bases,
        lengths,
        np.array(first_step),
        np.array(features, np.int64),
        np.array(first_map),
        maps,
        np.array(first_table),
    )
    require(
        _fill_tables(np.array(heads), columns[0], columns[1], columns[3], columns[4], book, weights)
        and _fill_maps(np.array(cuts, np.int64), columns[2], book)
        and _fill_levels(book, (columns[5], columns[6]), columns[7], widths, start, grid),
        MALFORMED,
    )
    return book, weights


def _take(numbers: Iterator[int], count: int) -> list[int]:
    taken = list(islice(numbers, count))
    require(len(taken) == count, MALFORMED)
    return taken


@bare_kernel
def _fill_tables(
    heads: Array, rises: Array, lengths: Array, gaps: Array, positive: Array, book: Book, weights: Array
) -> bool:
    """Each model's tokens and weights. Its head has its number of tokens, its least value and its number of weights."""
    ranges = listed = 0
    for model in range(len(heads)):
        tokens, base = heads[model, 0], heads[model, 1]
        book.bases[model, 0], book.bases[model, 1] = MISSING_INTEGER, END_INTEGER
        for token in range(ESCAPE, tokens):
            if lengths[ranges] > 32:
                return False
            if token > ESCAPE:
                base += rises[ranges - model - 1]
            book.bases[model, token], book.lengths[model, token] = base, lengths[ranges]
            ranges += 1
        position, table, last = -1, book.first_table[model] - 1, book.first_table[model + 1] - 1
        for _ in range(heads[model, 2]):
            position += gaps[listed] + 1
            own = book.first_table[model] + position // tokens
            if own > min(table + 1, last) or positive[listed] > _MOST_WEIGHT:
                return False
            weights[own, position % tokens] = positive[listed]
            table = own if positive[listed] else table  # the last that has a weight, as each must
            listed += 1
        if table != last:
            return False
    return True


@bare_kernel
def _fill_maps(cuts: Array, gaps: Array, book: Book) -> bool:
    """Each context opens the next, and so does each of a step's `cuts`, which are among the 255 other cells of each."""
    taken = 0
    for step in range(cuts.size):
        stop, context, skipped = taken + cuts[step], -1, 0
        for cell in range(book.first_map[step], book.first_map[step + 1]):
            if not cell & 255:
                context += 1
            elif taken < stop and skipped == gaps[taken]:
                context, taken, skipped = context + 1, taken + 1, 0
            else:
                skipped += 1
            book.maps[cell] = context << 8
        if taken < stop:
            return False
    return True


@bare_kernel
def _fill_levels(
    book: Book, of_planes: tuple[Array, Array], of_samples: Array, widths: Array, start: int, grid: Grid
) -> bool:
    """Levels and classes are stored for the planes of each model that uses them, and levels for its samples too."""
    samples, given = grid.source.shape[1], 0
    for feature in range(2):
        column, taken = of_planes[feature], 0
        for model in range(len(book.bases)):
            is_used = False
            for step in range(book.first_step[model], book.first_step[model + 1]):
                is_used |= book.features[step] == feature
            if not is_used:
                continue
            at = taken
            for variant in range(widths.size):
                at = taken if variant == start else at
                taken += max(0, widths[variant] - model) if model == MODELS - 1 else int64(widths[variant] > model)
            if taken > column.size or (feature == EXPECTED and given + samples > of_samples.size):
                return False
            for plane in range(grid.models.size):
                if grid.models[plane] == model:
                    grid.adds[feature, plane], at = column[at], at + 1
            for sample in range(samples if feature == EXPECTED else 0):
                grid.source[1 + model, sample], given = of_samples[given], given + 1
        if taken != column.size or not _are_bytes(column):
            return False
    return given == of_samples.size and _are_bytes(of_samples)


@bare_kernel
def _are_bytes(column: Array) -> bool:
    bits = 0
    for value in column:
        bits |= value
    return bits < 256
