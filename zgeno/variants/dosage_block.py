"""The counterpart of a block of calls for dosages: dense, with a plane for each ALT."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, PADDING, Block
from zgeno.codecs.cells import Cells
from zgeno.kernels import Array, gather_runs
from zgeno.variants.numbers import as_floats, floats_in

CALL_THRESHOLD = 0.1  # how far from a whole number a dosage may be to count as that call, as in PLINK 2
USUAL_PLOIDY = 2
OVERSHOOT = 0.01  # of a dosage beyond its range, which rounding can explain


class DosageBlock(NamedTuple):
    """Variant v owns the planes `first[v]` to `first[v + 1]`: at least one, and one for each ALT that has dosages."""

    first: Array
    values: Array  # float32 (planes, samples); a missing call is NaN in all of its variant's planes
    ploidy: Array  # int16 (variants, samples), or (variants, 1) if no variant's samples differ

    @property
    def variants(self) -> int:
        return len(self.first) - 1

    @property
    def samples(self) -> int:
        return self.values.shape[1]

    @property
    def plane_variants(self) -> Array:
        return np.repeat(np.arange(self.variants), np.diff(self.first))

    @classmethod
    def of(cls, cells: Cells, calls: Block, without_calls: Array) -> DosageBlock:
        """From a field with a value for each ALT. The calls give the ploidy, and stand in where it is missing."""
        greatest = calls.greatest_alleles()
        cells, without_calls = as_floats(cells), without_calls & (greatest < 0)
        cells = cells.widened(np.maximum(cells.widths, np.maximum(greatest, 1)).astype(np.int32))
        values, first = floats_in(cells), cells.first
        block = cls(first, values, np.where(without_calls, USUAL_PLOIDY, calls.ploidy).astype(np.int16)[:, None])
        if not values.size:
            return block
        gaps = np.logical_or.reduceat(np.isnan(values.min(axis=1)), first[:-1])
        if (uneven := np.flatnonzero(gaps & ((greatest >= 0) | (cells.widths > 1)))).size:
            block = block._filled(uneven, calls.take_variants(uneven).to_dense())
        short = (calls.background == PADDING) | (calls.ploidy == 1)
        short[calls.row_variants[calls.allele == PADDING]] = True
        if (short := np.flatnonzero(short & ~without_calls)).size:
            ploidy = np.repeat(block.ploidy, block.samples, axis=1)
            ploidy[short] = _ploidies(calls.take_variants(short).to_dense(), block.take_variants(short).totals())
            block = block._replace(ploidy=ploidy)
        return block

    def take_variants(self, indices: Array) -> DosageBlock:
        planes, first = self._planes(indices)
        return DosageBlock(first, self.values[planes], self.ploidy[indices])

    def take_samples(self, indices: Array) -> DosageBlock:
        ploidy = self.ploidy if self.ploidy.shape[1] == 1 else self.ploidy.take(indices, axis=1)
        return DosageBlock(self.first, self.values.take(indices, axis=1), ploidy)

    def totals(self) -> Array:
        """The dosages of all ALTs together, as (variants, samples)."""
        return self.values if len(self.values) == self.variants else np.add.reduceat(self.values, self.first[:-1])

    def of_alleles(self, variants: Array, alleles: Array) -> Array:
        """The dosages of one allele at each of some variants, where 0 is REF."""
        planes = self.first[variants] + alleles - 1
        lacking = planes >= self.first[variants + 1]
        values = self.values[np.where(lacking | (alleles == 0), self.first[variants], planes)]
        values[lacking] *= 0
        if (ref := variants[alleles == 0]).size:
            values[alleles == 0] = self.ploidy[ref] - self.totals()[ref]
        return values

    def scaled(self, variants: Array, alts: Array) -> tuple[Array, Array, Array]:
        """Markers of one ALT each, or of all for 0, with every call scaled to the greatest ploidy at its site.

        Returns a matrix, each marker's row of it, and each marker's ploidy.
        """
        ploidy = self.ploidy[variants]
        if len(self.values) == self.variants and alts.max(initial=0) <= 1 and ploidy.shape[1] == 1:
            return self.values, variants, ploidy[:, 0]
        planes = self.of_alleles(variants, np.maximum(alts, 1))
        planes[alts == 0] = self.totals()[variants[alts == 0]]
        greatest = np.where(np.isnan(planes), 0, ploidy).max(axis=1, initial=0)
        planes *= greatest[:, None] / ploidy
        return planes, np.arange(len(planes)), greatest

    def called(self) -> Array:
        """How many samples have a dosage at each variant."""
        return self.samples - np.count_nonzero(np.isnan(self.totals()), axis=1)

    def allele_counts(self, width: int) -> Array:
        """The expected count of each allele below `width`, as (variants, width)."""
        counts, variants = (
            np.zeros((self.variants, max(width, np.diff(self.first).max(initial=0) + 1))),
            self.plane_variants,
        )
        sums, copies = self.values.sum(axis=1, dtype=float), self.ploidy.sum(axis=1, dtype=float)
        copies *= self.samples if self.ploidy.shape[1] == 1 else 1
        if (gaps := np.flatnonzero(np.isnan(sums))).size:
            own = self.values[gaps]
            sums[gaps] = np.nansum(own, axis=1, dtype=float)
            copies[variants[gaps]] = (self.ploidy[variants[gaps]] * ~np.isnan(own)).sum(axis=1)
        counts[variants, 1 + np.arange(len(variants)) - self.first[variants]] = sums
        counts[:, 0] = np.maximum(copies - counts.sum(axis=1), 0)
        return counts[:, :width]

    def rounded(self, threshold: float = CALL_THRESHOLD) -> Array:
        """Calls, as (variants, samples, ploidy), which are missing unless every dosage is near a whole number."""
        copies, starts = np.rint(self.values), self.first[:-1]
        sure = abs(self.values - copies) <= np.float32(threshold + 1e-6)
        copies = np.where(sure, copies, 0).astype(np.int16)
        if len(copies) > self.variants:  # from here on, a plane counts its ALT and all later ones
            sure, later = np.logical_and.reduceat(sure, starts), np.cumsum(copies[::-1], axis=0)[::-1]
            copies = later - np.append(later, np.zeros_like(later[:1]), axis=0)[self.first[1:]][self.plane_variants]
        sure &= copies[starts] <= self.ploidy
        calls = np.empty((self.variants, self.samples, self.ploidy.max(initial=1)), np.int16)
        for copy in range(calls.shape[2]):
            reached = copies >= self.ploidy[self.plane_variants] - copy
            alleles = np.add.reduceat(reached, starts, dtype=np.int16) if len(copies) > self.variants else reached
            calls[:, :, copy] = np.where(copy < self.ploidy, np.where(sure, alleles, np.int16(MISSING)), PADDING)
        return calls

    def misfit(self) -> tuple[int, str] | None:
        """A variant that has a dosage which is no number of copies, and that dosage in words."""
        variants = self.plane_variants
        ploidy = self.ploidy.max(axis=1, initial=0)[variants]
        for extremes in (own.reduce(self.values, axis=1, initial=0) for own in (np.fmin, np.fmax)):
            for plane in np.flatnonzero((extremes < -OVERSHOOT) | (extremes > ploidy + OVERSHOOT))[:1]:
                return int(variants[plane]), f"{extremes[plane]:g} at a site of ploidy {ploidy[plane]}"
        return None

    def _planes(self, variants: Array) -> tuple[Array, Array]:
        return gather_runs(np.arange(len(self.values)), self.first[variants], self.first[variants + 1])

    def _filled(self, variants: Array, calls: Array) -> DosageBlock:
        """An ALT that a sample's list omits has the dosage 0, and a sample with no list takes its call's."""
        planes, first = self._planes(variants)
        owners = np.repeat(np.arange(len(variants)), np.diff(first))
        alleles, own = (1 + np.arange(len(planes)) - first[owners])[:, None], self.values[planes]
        counted, whole = np.zeros(own.shape, np.float32), calls[:, :, 0] >= 0
        for copy in np.moveaxis(calls, 2, 0):
            counted += copy[owners] == alleles
            whole &= copy != MISSING
        counted[~whole[owners]] = np.nan
        if len(planes) > len(variants):
            counted[np.logical_or.reduceat(~np.isnan(own), first[:-1])[owners]] = 0
        values = self.values.copy()
        values[planes] = np.where(np.isnan(own), counted, own)
        return self._replace(values=values)


def _ploidies(calls: Array, totals: Array) -> Array:
    """A lone `.` is haploid, unless its site has a longer whole call, or one such sample has a dosage over 1."""
    ploidy = np.zeros(totals.shape, np.int16)
    for copy in np.moveaxis(calls, 2, 0):
        ploidy += copy != PADDING
    hidden = (ploidy <= 1) & (calls[:, :, 0] < 0)
    longest = np.where(calls[:, :, 0] >= 0, ploidy, 1).max(axis=1)
    longest = np.maximum(longest, np.where((hidden & (totals > 1 + OVERSHOOT)).any(axis=1), USUAL_PLOIDY, 1))
    return np.where(hidden, longest[:, None], ploidy)
