"""What genotypes and other fields say about a call's values, and the reversible edits that take it out of them.

Every kernel is exact for any input: a poor guess costs bytes, never data.
"""

import numpy as np

from zgeno.codecs.block import PADDING
from zgeno.codecs.cells import END_INTEGER, MISSING_INTEGER
from zgeno.kernels import Array, int64, kernel, uint64

PHRED_UNIT = 16  # the price of a read is a whole number of these parts of a phred
MOST_READS = 0xFFFF  # a guess counts no more for one allele
MOST_PRICE = 0xFFF
_HALF = 3 * PHRED_UNIT  # the price of a read that only one of two copies explains
_GREATEST = (1 << 31) - 1
_RING = (1 << 32) - 2  # how many int32 are not marks


@kernel
def swap(values: Array, first: Array, place: int, others: Array) -> None:
    """Exchange each call's value at `place` with that at its place in `others`, if that is later in its list."""
    for variant in range(len(others)):
        start, width = first[variant], first[variant + 1] - first[variant]
        for sample in range(values.shape[1]):
            if place < others[variant, sample] < width:
                own, other = uint64(start + place), uint64(start + others[variant, sample])
                values[own, sample], values[other, sample] = values[other, sample], values[own, sample]


@kernel
def shift(values: Array, planes: Array, guesses: Array, sign: int) -> None:
    """Add `sign * guesses[i]` to plane `planes[i]`, unless that is -1. Sums wrap past the marks, which stay.

    A guess that is a mark instead exchanges that mark with 0.
    """
    for i in range(planes.size):
        plane = uint64(planes[i])
        for sample in range(values.shape[1] if planes[i] >= 0 else 0):
            value, guess = int64(values[plane, sample]), int64(guesses[i, sample])
            moved = value + sign * guess
            moved += _RING * (int64(moved <= END_INTEGER) - int64(moved > _GREATEST))
            exchanged = 0 if value == guess else (guess if value == 0 else value)
            values[plane, sample] = exchanged if guess <= END_INTEGER else (value if value <= END_INTEGER else moved)


@kernel
def called(calls: Array) -> tuple[Array, Array, Array]:
    """Each call's lesser and greater allele, and the place of its genotype among all the possible ones.

    They are -1 unless the call has one or two alleles and none is missing.
    """
    variants, samples, ploidy = calls.shape
    low, high = np.empty((variants, samples), np.int32), np.empty((variants, samples), np.int32)
    places = np.empty((variants, samples), np.int32)
    for variant in range(variants):
        for sample in range(samples):
            one = calls[variant, sample, 0] if ploidy > 0 else PADDING
            two = calls[variant, sample, 1] if ploidy > 1 else PADDING
            if ploidy > 2 and calls[variant, sample, 2] != PADDING:
                one = PADDING
            least, greatest = (one, one) if two == PADDING else (min(one, two), max(one, two))
            place = one if two == PADDING else greatest * (greatest + 1) // 2 + least
            if least < 0:
                least = greatest = place = -1
            low[variant, sample], high[variant, sample], places[variant, sample] = least, greatest, place
    return low, high, places


@kernel
def _reads(value: int) -> int:
    return min(max(value, 0), MOST_READS)


@kernel
def totals(values: Array, first: Array, skipped: int) -> Array:
    """The reads of each call, apart from those at its first `skipped` places, up to MOST_READS."""
    sums = np.zeros((first.size - 1, values.shape[1]), np.int32)
    for variant in range(len(sums)):
        for plane in range(first[variant] + skipped, first[variant + 1]):
            for sample in range(values.shape[1]):
                sums[variant, sample] = _reads(sums[variant, sample] + _reads(values[uint64(plane), sample]))
    return sums


@kernel
def qualities(values: Array, first: Array) -> Array:
    """The gap between the two least likelihoods of each call, up to 99, or missing if it has fewer."""
    gaps, least = np.empty((first.size - 1, values.shape[1]), np.int32), np.empty(values.shape[1], np.int32)
    for variant in range(len(gaps)):
        for sample in range(least.size):
            least[sample] = gaps[variant, sample] = _GREATEST
        for plane in range(first[variant], first[variant + 1]):
            for sample in range(least.size):
                value = values[uint64(plane), sample]
                value = value if value > END_INTEGER else np.int32(_GREATEST)
                gaps[variant, sample] = min(gaps[variant, sample], max(least[sample], value))
                least[sample] = min(least[sample], value)
        for sample in range(least.size):
            second = gaps[variant, sample]
            gaps[variant, sample] = MISSING_INTEGER if second == _GREATEST else min(second - least[sample], 99)
    return gaps


@kernel
def likelihoods(first: Array, depths: Array, first_depth: Array, low: Array, high: Array, price: int) -> Array:
    """Diploid phred likelihoods from allele depths, where a read that no copy explains has a `price`.

    They are relative to the genotype of alleles `low` and `high`, and 0 where those are negative.
    """
    samples = low.shape[1]
    guesses, best = np.empty((first[-1], samples), np.int32), np.empty(samples, np.int32)
    for variant in range(len(low)):
        start, alleles = first_depth[variant], first_depth[variant + 1] - first_depth[variant]
        for sample in range(samples):
            one, two = low[variant, sample], high[variant, sample]
            ones = _reads(depths[uint64(start + one), sample]) if 0 <= one < alleles else 0
            twos = _reads(depths[uint64(start + two), sample]) if one < two < alleles else 0
            best[sample] = (ones + twos) * (price if one == two else price - _HALF)
        one = two = 0
        for plane in range(first[variant], first[variant + 1]):
            worth = price if one == two else price - _HALF
            for sample in range(samples):
                ones = _reads(depths[uint64(start + one), sample]) if one < alleles else 0
                twos = _reads(depths[uint64(start + two), sample]) if one < two < alleles else 0
                guess = (best[sample] - (ones + twos) * worth + PHRED_UNIT // 2) // PHRED_UNIT
                guesses[uint64(plane), sample] = max(guess, 0) if low[variant, sample] >= 0 else 0
            one, two = (0, two + 1) if one == two else (one + 1, two)
    return guesses
