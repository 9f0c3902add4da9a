"""Cells as numbers, whatever their kind: a field that its header did not declare is text that may hold them."""

from contextlib import suppress

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.kernels import Array


def numbers_in(cells: Cells) -> Array:
    """Each value as a float64, or NaN if it is missing or is no number."""
    known, numbers = cells.known, np.full(cells.values.shape, np.nan)
    values = cells.values[known]
    if cells.words is not None:
        numbers[known] = parse_numbers(cells.words.to_objects())[values]
    else:
        numbers[known] = values.view(np.float32) if cells.kind is Kind.FLOAT else values
    return numbers


def parse_numbers(words: Array) -> Array:
    numbers = np.full(len(words), np.nan)
    for place, word in enumerate(words):
        with suppress(ValueError):
            numbers[place] = float(word)
    return numbers
