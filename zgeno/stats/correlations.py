"""r2 between markers: the squared correlation of their copies, over the samples that are called at both."""

from __future__ import annotations

import numpy as np

from zgeno.kernels import Array, bare_kernel, count_ones, kernel, uint64
from zgeno.stats.planes import Planes

_SPARSE_SHARE = 6  # a marker with copies in at most one of so many words is multiplied at those alone
_CACHE_BYTES = 1 << 21  # of markers in a window, above which they are read once for each group of later ones
_GROUP = 64


def r2_between(planes: Planes, left: Array, right: Array) -> Array:
    """For each pair of markers, or NaN if one is constant where both are called. Runs of one `left` are quickest."""
    left, right = (np.array(own, np.int64).reshape(-1) for own in np.broadcast_arrays(left, right))
    return _r2_between(planes, left, right)


@kernel
def _r2_between(planes: Planes, left: Array, right: Array) -> Array:
    values, words, start = np.empty(left.size), np.empty(planes.bits.shape[2], np.uint64), 0
    for stop in range(1, left.size + 1):
        if stop == left.size or left[stop] != left[start]:
            _any_above(planes, left[start], right[start:stop], np.inf, words, values[start:stop])
            start = stop
    return values


@kernel
def untagged(planes: Planes, held: int, first: Array, most: float) -> Array:
    """The first `held` markers, and each later one of r2 at most `most` with all that are kept from its `first` on."""
    kept, start, size = np.arange(first.size), 0, held
    values, words = np.empty(first.size), np.empty(planes.bits.shape[2], np.uint64)
    cleared = np.zeros(first.size, np.int64)  # how many of the kept cannot tag each marker, or -1 if one does
    for at in range(held, first.size, _GROUP):
        if size - start > max(4 * _GROUP, _CACHE_BYTES // planes.bits[at].nbytes):
            _look_ahead(planes, at, first, kept[:size], most, words, values, cleared)
        for marker in range(at, min(at + _GROUP, first.size)):
            while start < size and kept[start] < first[marker]:
                start += 1
            if cleared[marker] >= 0:
                kept[size] = marker
                size += not _any_above(planes, marker, kept[max(start, cleared[marker]) : size], most, words, values)
    return kept[:size]


@kernel
def _look_ahead(
    planes: Planes, at: int, first: Array, kept: Array, most: float, words: Array, values: Array, cleared: Array
) -> None:
    """Compare the next group of markers with the kept, a group of those at a time, so that memory is read once for all.

    A marker that an earlier one of its group may tag is left for its turn, when that is likely to be found at once.
    """
    hopeful, count = np.empty(_GROUP, np.int64), 0
    for marker in range(at, min(at + _GROUP, first.size)):
        hopeful[count] = marker
        count += not _any_above(planes, marker, hopeful[:count], most, words, values)
    for marker in hopeful[:count]:
        cleared[marker] = kept.size
    for stop in range(kept.size, 0, -_GROUP):
        if kept[stop - 1] < first[at]:
            break
        for marker in hopeful[:count]:
            start = max(0, stop - _GROUP)
            while start < stop and kept[start] < first[marker]:
                start += 1
            if cleared[marker] >= 0 and _any_above(planes, marker, kept[start:stop], most, words, values):
                cleared[marker] = -1


@bare_kernel
def _common(bits: Array, one: int, level: int, other: int, other_level: int) -> int:
    count = 0
    for word in range(uint64(bits.shape[2])):
        count += count_ones(bits[one, level, word] & bits[other, other_level, word])
    return count


@bare_kernel
def _product(x1: int, x2: int, y1: int, y2: int) -> int:
    return count_ones(x1 & y1) + count_ones(x1 & y2 ^ x2 & y1) + 3 * count_ones(x2 & y2)


@bare_kernel
def _any_above(planes: Planes, marker: int, others: Array, most: float, words: Array, values: Array) -> bool:
    """Put a marker's r2 with others in `values`, from the last back, until one is above `most`."""
    bits, samples, one, listed = planes.bits, planes.samples, uint64(marker), uint64(0)
    for word in range(uint64(words.size)):
        words[listed] = word
        listed += uint64(bits[one, 1, word] != 0)
    depth, is_sparse = bits.shape[1], listed * _SPARSE_SHARE <= words.size
    for place in range(others.size - 1, -1, -1):
        other, product = uint64(others[uint64(place)]), 0
        if depth > 3:
            for level in range(1, depth):
                for other_level in range(1, depth):
                    product += _common(bits, one, level, other, other_level)
        elif is_sparse:
            at = uint64(0)
            while at < listed:
                word, at = words[at], at + uint64(1)
                product += _product(bits[one, 1, word], bits[one, 2, word], bits[other, 1, word], bits[other, 2, word])
        else:
            for word in range(uint64(words.size)):
                product += _product(bits[one, 1, word], bits[one, 2, word], bits[other, 1, word], bits[other, 2, word])
        x, xx, y, yy = planes.total[one], planes.squares[one], planes.total[other], planes.squares[other]
        both = planes.called[one] + planes.called[other] - samples
        if both < samples:
            both += _common(bits, one, 0, other, 0)
            for level in range(1, depth):
                lost, other_lost = _common(bits, one, level, other, 0), _common(bits, one, 0, other, level)
                x, xx = x - lost, xx - (2 * level - 1) * lost
                y, yy = y - other_lost, yy - (2 * level - 1) * other_lost
        covariance, variances = float(both * product - x * y), float(both * xx - x * x) * float(both * yy - y * y)
        values[uint64(place)] = r2 = covariance * covariance / variances
        if r2 > most:
            return True
    return False
