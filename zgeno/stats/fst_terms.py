"""Each variant's numerators and denominators of Fst, from its carriers.

Weir and Cockerham's analysis of variance is written for each call's share x of an allele, summed over alleles. The
variance between groups is (MSP - MSI) / nc, and the total adds MSI and the mean of x (1 - x). For diploids these
are their a and a + b + c, and the same holds for calls of any other ploidy.

Every term is a sum over alleles. So alleles are counted one at a time, and then estimated in batches, as vectors.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, PADDING, Block
from zgeno.kernels import Array, bare_kernel, bit, count_ones, int64, match_64, summing_kernel, uint32, uint64

OF_CALLS, OF_ALLELES, OF_DIFFERENCES = range(3)
_SIZE, _SHARE, _WITHIN, _INSIDE = range(4)
_BATCH, _BATCH_CELLS = 256, 1 << 18
_FEW = 64  # classes, which are quicker to count by their bits


class Terms(NamedTuple):
    """A variant that some group has too few calls of has NaN."""

    denominator: Array  # (variants)
    numerators: Array  # (variants, 1), with a column more for each group if they have values of their own
    pairs: Array  # (2, groups, groups): numerators and denominators, summed over variants, in the lower triangle

    @classmethod
    def of(cls, block: Block, groups: Array, count: int, estimator: int, by_group: bool) -> Terms:
        """`groups` has each sample's, which is `count` if it has none."""
        terms = cls(
            np.zeros(block.variants), np.zeros((block.variants, 1 + count * by_group)), np.zeros((2, count, count))
        )
        classes = _Classes.of(groups, block.ploidy * count + 1)
        _estimate(block, classes, _Batch.of(len(classes.sizes), count), estimator, terms)
        return terms


class _Classes(NamedTuple):
    """Samples by group, and by how many slots of their call are padding. The last class is for those left out."""

    groups: Array
    lacking: Array
    own: Array
    sizes: Array
    usual_sizes: Array  # where every call is whole
    members: Array  # of the first classes, as bits
    seen: Array  # each sample's copies of the allele that is being counted
    holders: Array  # those with one copy, and with two, as bits

    @classmethod
    def of(cls, groups: Array, count: int) -> _Classes:
        """With every sample in the first class."""
        words, sizes = -(-len(groups) // 64), np.zeros(count, np.int64)
        sizes[0] = len(groups)
        places = np.zeros(len(groups), np.int32), np.zeros(len(groups), np.uint32)
        members, holders = np.zeros((min(count, _FEW), words), np.uint64), np.empty((2, words), np.uint64)
        return cls(groups, *places, sizes, sizes.copy(), members, np.zeros(64 * words, np.uint16), holders)


class _Batch(NamedTuple):
    """Some alleles, along the last axis."""

    variant: Array
    times: Array  # that each counts
    sizes: Array  # of each class
    tallies: Array  # each class's copies in the low half of a word, and its pairs within a call in the high half
    sums: Array  # (4, groups, alleles): sizes, shares, and sums of squares within groups and within calls
    totals: Array  # (6, alleles): room for sums over the groups

    @classmethod
    def of(cls, classes: int, groups: int) -> _Batch:
        size = max(1, min(_BATCH, _BATCH_CELLS // classes))
        counts = np.empty((classes, size)), np.empty((classes, size), np.uint64)
        return cls(np.empty(size, np.int64), np.empty(size), *counts, np.empty((4, groups, size)), np.empty((6, size)))


@bare_kernel
def _sample(slot: int, ploidy: int) -> int:
    return uint32(slot >> 1) if ploidy == 2 else uint32(slot // uint32(ploidy))


@bare_kernel
def _lack(value: int, ploidy: int) -> int:
    return ploidy if value == MISSING else int(value == PADDING)


@bare_kernel
def _move(classes: _Classes, sample: int, count: int, ploidy: int) -> None:
    lacking, group = classes.lacking[sample], classes.groups[sample]
    old, new = classes.own[sample], lacking * count + group if lacking < ploidy and group < count else ploidy * count
    classes.own[sample] = new
    classes.sizes[old] -= 1
    classes.sizes[new] += 1
    if old < _FEW:
        classes.members[old, sample >> 6] &= ~bit(sample)
    if new < _FEW:
        classes.members[new, sample >> 6] |= bit(sample)


@bare_kernel
def _reclassify(block: Block, variant: int, stop: int, classes: _Classes, count: int, sign: int) -> None:
    """For the variant's rows before `stop`; or back again, with a `sign` of -1."""
    ploidy, start, usual = block.ploidy, block.first_row[variant], _lack(block.background[variant], block.ploidy)
    for row in range(start, stop):
        for slot in block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]:
            classes.lacking[_sample(slot, ploidy)] += sign * (_lack(block.allele[row], ploidy) - usual)
    for sample in range(block.samples if usual else 0):
        classes.lacking[sample] += sign * usual * ploidy
        _move(classes, sample, count, ploidy)
    for slot in block.carriers[block.first_carrier[start] : block.first_carrier[start if usual else stop]]:
        _move(classes, _sample(slot, ploidy), count, ploidy)


@bare_kernel
def _tally(slots: Array, ploidy: int, classes: _Classes, used: int, tallies: Array, at: int) -> None:
    own, seen, once, twice = classes.own, classes.seen, classes.holders[0], classes.holders[1]
    if ploidy == 2 and used <= _FEW and slots.size > 2 * once.size:  # additions to a few tallies wait on one another
        for slot in slots:
            seen[slot >> uint32(1)] += 1
        for word in range(once.size):
            once[word], twice[word] = match_64(seen, 64 * word, 1), match_64(seen, 64 * word, 2)
        seen[:] = 0
        for kind in range(used):
            members, singles, pairs = classes.members[kind], 0, 0
            for word in range(once.size):
                singles += count_ones(once[word] & members[word])
                pairs += count_ones(twice[word] & members[word])
            tallies[kind, at] = singles + 2 * pairs + (pairs << 32)
        return
    for slot in slots:
        sample = _sample(slot, ploidy)
        tallies[own[sample], uint64(at)] += uint64(1) + (uint64(seen[sample]) << uint64(32))
        seen[sample] += 1
    for slot in slots:
        seen[_sample(slot, ploidy)] = 0


@bare_kernel
def _estimate(block: Block, classes: _Classes, batch: _Batch, estimator: int, out: Terms) -> None:
    ploidy, count, held = block.ploidy, out.pairs.shape[1], int64(0)
    for sample in range(block.samples):
        _move(classes, sample, count, ploidy)
    for kind in range(classes.sizes.size):
        classes.usual_sizes[kind] = classes.sizes[kind]
    _empty(batch, classes.usual_sizes)
    for variant in range(block.background.size):
        first, stop, is_allele = block.first_row[variant], block.first_row[variant + 1], block.background[variant] >= 0
        while first < stop and block.allele[first] < 0:
            first += 1
        irregular = first > block.first_row[variant] or not is_allele
        if irregular:
            _reclassify(block, variant, first if is_allele else stop, classes, count, 1)
        # The background varies just as all other alleles do together, so one other allele counts twice.
        twice = is_allele and stop - first == 1
        for row in range(first, stop + (first == stop or (is_allele and not twice))):
            start, end = (row, row + 1) if row < stop else (first, stop)
            slots = block.carriers[block.first_carrier[start] : block.first_carrier[end]]
            _tally(slots, ploidy, classes, (ploidy if irregular else 1) * count, batch.tallies, held)
            for kind in range(classes.sizes.size if irregular else 0):
                batch.sizes[kind, held] = classes.sizes[kind]
            batch.variant[held], batch.times[held], held = variant, 1 + twice, held + 1
            if held == batch.times.size:
                _settle(batch, held, ploidy, estimator, out)
                _empty(batch, classes.usual_sizes)
                held = 0
        if irregular:
            _reclassify(block, variant, first if is_allele else stop, classes, count, -1)
    _settle(batch, held, ploidy, estimator, out)


@bare_kernel
def _settle(batch: _Batch, held: int, ploidy: int, estimator: int, out: Terms) -> None:
    """Add the terms of the alleles that are held."""
    _sum_squares(batch, held, ploidy, estimator == OF_CALLS)
    if estimator == OF_DIFFERENCES:
        _differences(batch, held, out)
    else:
        _variances(batch, held, estimator == OF_ALLELES, out)


@bare_kernel
def _empty(batch: _Batch, usual_sizes: Array) -> None:
    batch.totals[:] = 0
    for kind in range(usual_sizes.size):
        batch.sizes[kind], batch.tallies[kind] = usual_sizes[kind], 0


@bare_kernel
def _sum_squares(batch: _Batch, held: int, ploidy: int, of_calls: bool) -> None:
    sums, count = batch.sums, batch.sums.shape[1]
    for group in range(count):
        size, share, within, inside = (
            sums[_SIZE, group],
            sums[_SHARE, group],
            sums[_WITHIN, group],
            sums[_INSIDE, group],
        )
        size[:], share[:], within[:] = 0, 0, 0
        for kind in range(ploidy):
            sizes, tallies = batch.sizes[kind * count + group], batch.tallies[kind * count + group]
            members, unit = (1, 1 / (ploidy - kind)) if of_calls else (ploidy - kind, 1.0)
            for i in range(held):
                copies, pairs = float(uint32(tallies[i])), float(uint32(tallies[i] >> uint64(32))) * of_calls
                size[i] += members * sizes[i]
                share[i] += copies * unit
                within[i] += (copies + 2 * pairs) * unit * unit
        for i in range(held):
            total, squares = share[i], within[i]
            share[i] = total / size[i]
            within[i], inside[i] = squares - total * share[i], total - squares


@summing_kernel
def _variances(batch: _Batch, held: int, by_size: bool, out: Terms) -> None:
    """With `by_size`, the terms are mean squares, as SNPRelate sums them, and so nc times the variances."""
    size, share, within, inside = batch.sums[_SIZE], batch.sums[_SHARE], batch.sums[_WITHIN], batch.sums[_INSIDE]
    count, times = len(size), batch.times
    everyone, squared, pooled = batch.totals[0], batch.totals[1], batch.totals[2]
    spread, error, mixed = batch.totals[3], batch.totals[4], batch.totals[5]
    for group in range(count):
        for i in range(held):
            everyone[i] += size[group, i]
            squared[i] += size[group, i] * size[group, i]
            pooled[i] += size[group, i] * share[group, i]
        for i in range(held):
            spread[i] += size[group, i] * share[group, i] * share[group, i]
            error[i] += within[group, i]
            mixed[i] += inside[group, i]
        for other in range(group):
            numerator = denominator = 0.0
            for i in range(held):
                both, product = size[group, i] + size[other, i], size[group, i] * size[other, i]
                own = (within[group, i] + within[other, i]) / (both - 2)
                between = ((share[group, i] - share[other, i]) ** 2 - own * both / product) / 2
                total = between + own + (inside[group, i] + inside[other, i]) / both
                weight, is_known = times[i] * (product / both if by_size else 1), (product > 0) & (both > 2)
                numerator += weight * between if is_known else 0
                denominator += weight * total if is_known else 0
            out.pairs[0, group, other] += numerator
            out.pairs[1, group, other] += denominator
    for i in range(held):
        own = error[i] / (everyone[i] - count) if everyone[i] > count else np.nan
        effective = (everyone[i] - squared[i] / everyone[i]) / (count - 1)
        between = ((spread[i] - pooled[i] * pooled[i] / everyone[i]) / (count - 1) - own) / effective
        weight = times[i] * (effective if by_size else 1)
        spread[i], error[i] = weight * between, weight * (between + own + mixed[i] / everyone[i])
    for i in range(held):
        out.numerators[batch.variant[i], 0] += spread[i]
        out.denominator[batch.variant[i]] += error[i]


@summing_kernel
def _differences(batch: _Batch, held: int, out: Terms) -> None:
    """The chances that two alleles differ: in two groups, and drawn without replacement in one."""
    size, share, within, inside = batch.sums[_SIZE], batch.sums[_SHARE], batch.sums[_WITHIN], batch.sums[_INSIDE]
    count, times = len(size), batch.times
    alone, between = batch.totals[0], batch.totals[1]
    for group in range(count):
        for i in range(held):
            members, squares = size[group, i], within[group, i]
            inside[group, i], within[group, i] = squares / members, squares / (members - 1) if members > 1 else np.nan
            alone[i] += within[group, i]
        for other in range(group):
            numerator = denominator = 0.0
            for i in range(held):
                apart = ((share[group, i] - share[other, i]) ** 2 + inside[group, i] + inside[other, i]) / 2
                between[i] += apart
                excess = apart - (within[group, i] + within[other, i]) / 2
                numerator += 0 if np.isnan(excess) else times[i] * excess
                denominator += 0 if np.isnan(excess) else times[i] * apart
            out.pairs[0, group, other] += numerator
            out.pairs[1, group, other] += denominator
    for i in range(held):
        variant, apart = batch.variant[i], np.nan if np.isnan(alone[i]) else between[i] / (count * (count - 1) // 2)
        out.numerators[variant, 0] += times[i] * (apart - alone[i] / count)
        out.denominator[variant] += times[i] * apart
        for group in range(out.numerators.shape[1] - 1):
            out.numerators[variant, 1 + group] += times[i] * (apart - within[group, i])
