"""The exact test of Hardy-Weinberg equilibrium (Wigginton, Cutler and Abecasis 2005), and whom it counts."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.kernels import Array, kernel
from zgeno.variants.chromosomes import AUTOSOME, MITOCHONDRIAL, X, Y, by_kind, contig_kinds, variant_kinds
from zgeno.variants.evidence import call_parts
from zgeno.variants.pedigrees import FEMALE, Pedigree
from zgeno.variants.sites import Sites
from zgeno.variants.tallies import DIPLOID, Tally

log = logging.getLogger(__name__)

_TIED = 1 + 1e-10  # outcomes that differ in probability by less are equally likely, but for rounding
_NEGLIGIBLE = 1e-16


@dataclass(frozen=True, eq=False)
class Panel:
    """Which samples count on each kind of chromosome."""

    kinds: Array | None  # of each variant; None if every contig is an autosome
    sex: Array
    founders: Array

    @classmethod
    def of(
        cls,
        ds: xr.Dataset,
        pedigree: Pedigree,
        autosomes: int | None,
        nonfounders: bool = False,
        par: str | None = None,
    ) -> Panel:
        kinds, sex, founders = None, pedigree.sex, pedigree.founders
        if par or contig_kinds(ds, Sites.of(ds).contig_names, autosomes).any():
            kinds = variant_kinds(ds, autosomes, par)
            sex = pedigree.working_sex(call_parts(ds, np.flatnonzero(kinds == X), say=False))
        if nonfounders or not founders.any():
            founders = np.ones(len(sex), bool)
        if not founders.all():
            log.info("Hardy-Weinberg counts the %s founders of %s samples.", f"{founders.sum():,}", f"{len(sex):,}")
        if kinds is not None and (kinds == X).any() and not (founders & (sex == FEMALE)).any():
            log.warning("No sample that Hardy-Weinberg counts is known to be female, so X is not tested.")
        return cls(kinds, sex, founders)

    def kinds_of(self, variants: Array) -> Array:
        return np.full(len(variants), AUTOSOME) if self.kinds is None else self.kinds[variants]

    def p_values(self, variants: Array, block: Block) -> Array:
        found = np.empty(block.variants)
        for kind, places, own in by_kind(block, self.kinds_of(variants)):
            found[places] = self.test(kind, own)
        return found

    def test(self, kind: int, block: Block, tally: Tally | None = None) -> Array:
        """Of variants of one kind, given any tally of all samples. NaN where there is no diploid call to test."""
        found, counted = np.full(block.variants, np.nan), self.founders & (kind != X or self.sex == FEMALE)
        if kind in (Y, MITOCHONDRIAL) or not counted.any():
            return found
        if not counted.all():
            block, tally = block.take_samples(np.flatnonzero(counted)), None
        tally = tally or Tally.of(block)
        _test_variants(block.first_row, tally.entries, np.ascontiguousarray(tally.variants[:, DIPLOID]), found)
        return found


@kernel
def exact_p_value(first: int, het: int, second: int) -> float:
    """The chance of a count of heterozygotes that is no likelier than this one, given the counts of the two alleles."""
    tail, centre = 1.0, 0.0  # as multiples of the observed outcome's chance
    hets, homs, others = float(het), 2.0 * first, 2.0 * second
    # With two more heterozygotes, and with two fewer, an outcome is ab / cd times as likely as the last.
    for a, b, c, d in (homs, others, hets + 1, hets + 2), (hets, hets - 1, homs + 2, others + 2):
        term = 1.0
        while _NEGLIGIBLE < term < np.inf:
            term *= a * b / (c * d)
            a, b, c, d = a - 2, b - 2, c + 2, d + 2
            if term < _TIED:
                tail += term
            else:
                centre += term
    return tail / (tail + centre)


@kernel
def _test_variants(first_row: Array, entries: Array, diploid: Array, found: Array) -> None:
    """Test each allele against all others, and keep the least p-value. Of two alleles, one says it all."""
    for variant in range(found.size):
        least, start, stop, alleles = 1.0, first_row[variant], first_row[variant + 1], 0
        for row in range(start, stop + 1):
            entry = row if row < stop else first_row[-1] + variant
            hom, het = entries[entry, 0], entries[entry, 1]
            alleles += hom + het > 0
            if 2 * hom + het > 1 and (row < stop or alleles > 2):
                least = min(least, exact_p_value(hom, het, diploid[variant] - hom - het))
        if diploid[variant]:
            found[variant] = least
