"""Each sample's copies of an allele, as exceptions to the usual number: the form that statistics multiply."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from zgeno.codecs.block import MAX_ALLELE, MISSING, PADDING, Block
from zgeno.kernels import Array, int64, kernel, offsets_from, uint32, uint64
from zgeno.variants.dosage_block import DosageBlock

AnyBlock: TypeAlias = Block | DosageBlock

ANY_ALT = 0
# A call's counted, missing and padded slots are summed as three fields of one integer.
_FIELD = 20
_MASK = (1 << _FIELD) - 1


class Dosages(NamedTuple):
    """A *marker* is one ALT of a variant, or all of them together. NaN stands for a call with any allele missing.

    A call of lower ploidy than others at its site is scaled up, so a male's X counts 0 or 2 beside females.
    """

    samples: int
    usual: Array  # for each marker, the dosage of the samples that are not listed
    first: Array  # marker m owns entries first[m] to first[m + 1]
    sample: Array
    value: Array
    ploidy: Array  # the greatest among a marker's whole calls
    called: Array  # how many samples have a whole call
    total: Array  # the sum of their dosages
    squares: Array  # and of the squares

    @classmethod
    def of(cls, block: AnyBlock, variants: Array | None = None, alleles: Array | None = None) -> Dosages:
        """Markers of the given variants and ALT indices; by default, one for all ALTs of each variant."""
        variants = np.arange(block.variants) if variants is None else variants
        alleles = np.full(len(variants), ANY_ALT) if alleles is None else alleles
        most = np.minimum(_most_entries(block)[variants], block.samples).sum() + 1
        usual, ploidy, called, total, squares = np.empty((5, len(variants)))
        entries = np.zeros(len(variants) + 1, np.int64), np.empty(most, np.uint32), np.empty(most)
        dosages = cls(block.samples, usual, *entries, ploidy, called, total, squares)
        if isinstance(block, Block):
            _count_copies(block, variants, alleles, dosages)
        else:
            planes, rows, ploidy[:] = block.scaled(variants, alleles)
            _list_fractions(planes, rows, dosages)
        return dosages

    @property
    def mean(self) -> Array:
        return self.total / np.maximum(self.called, 1)

    @property
    def frequency(self) -> Array:
        return self.mean / np.maximum(self.ploidy, 1)

    @property
    def sum_of_squares(self) -> Array:
        """About the mean."""
        return np.maximum(self.squares - self.total * self.mean, 0)


def absences_in(block: AnyBlock) -> Dosages:
    """Markers that serve only to tell missing calls. They count an allele that none has, and so skip the carriers."""
    return Dosages.of(block, None, np.full(block.variants, MAX_ALLELE + 1) if isinstance(block, Block) else None)


def _most_entries(block: AnyBlock) -> Array:
    if isinstance(block, Block):
        return np.diff(block.first_carrier[block.first_row])
    return np.full(block.variants, block.samples)


def runs_of(block: AnyBlock, entries: int) -> list[Array]:
    """A block's variants, in runs whose `Dosages` have about so many entries at most."""
    ends = offsets_from(_most_entries(block))[1:]
    return np.split(np.arange(block.variants), np.flatnonzero(np.diff(ends // entries)) + 1)


def alt_markers(block: AnyBlock) -> tuple[Array, Array]:
    """The variant and allele of each ALT that some sample carries, in order; and ALT 1 of variants with none."""
    if isinstance(block, Block):
        variants = np.append(block.row_variants, np.arange(block.variants))
        alleles = np.append(block.allele, block.background).astype(np.int64)
    else:
        variants = block.plane_variants
        alleles = 1 + np.arange(len(variants)) - block.first[variants]
        if len(variants) > block.variants:
            alleles *= (block.values > 0).any(axis=1)
    carried = alleles > 0
    bare = np.flatnonzero(np.bincount(variants[carried], minlength=block.variants) == 0)
    variants, alleles = np.append(variants[carried], bare), np.append(alleles[carried], np.ones(len(bare), np.int64))
    order = np.lexsort((alleles, variants))
    return variants[order], alleles[order]


@kernel
def _contribution(value: int, allele: int) -> int:
    if value == MISSING:
        return 1 << _FIELD
    if value == PADDING:
        return 1 << 2 * _FIELD
    return int(value == allele if allele != ANY_ALT else value > 0)


@kernel
def _whole_ploidy(fields: int, ploidy: int) -> int:
    return 0 if fields >> _FIELD & _MASK else ploidy - (fields >> 2 * _FIELD)


@kernel
def _dosage(fields: int, ploidy: int, site_ploidy: int) -> float:
    if fields <= _MASK:
        return float(fields)
    own = _whole_ploidy(fields, ploidy)
    return (fields & _MASK) * site_ploidy / own if own > 0 else np.nan


@kernel
def _count_copies(block: Block, variants: Array, alleles: Array, out: Dosages) -> None:
    ploidy, listed, values = uint32(block.ploidy), out.sample, out.value
    changes, size = np.zeros(block.samples, np.int64), uint64(0)  # a call's changes never cancel
    for marker, variant in enumerate(variants):
        background = _contribution(block.background[variant], alleles[marker])
        start = size
        for row in range(block.first_row[variant], block.first_row[variant + 1]):
            change = _contribution(block.allele[row], alleles[marker]) - background
            for slot in block.carriers[block.first_carrier[row] : block.first_carrier[row + 1] if change else 0]:
                sample = uint32(slot >> 1) if ploidy == 2 else uint32(slot // ploidy)
                before = changes[sample]
                listed[size], changes[sample] = sample, before + change
                size += uint64(before == 0)
        fields, unlisted = background * block.ploidy, block.samples - int64(size - start)
        site_ploidy = _whole_ploidy(fields, block.ploidy) if unlisted else 0
        for entry in range(start, size if site_ploidy < block.ploidy else start):
            site_ploidy = max(site_ploidy, _whole_ploidy(fields + changes[listed[entry]], block.ploidy))
        usual = out.usual[marker] = _dosage(fields, block.ploidy, site_ploidy)
        called, total, squares = (0, 0.0, 0.0) if np.isnan(usual) else (unlisted, unlisted * usual, unlisted * usual**2)
        for entry in range(start, size):
            sample = listed[entry]
            value = values[entry] = _dosage(fields + changes[sample], block.ploidy, site_ploidy)
            changes[sample] = 0
            if not np.isnan(value):
                called, total, squares = called + 1, total + value, squares + value * value
        out.first[marker + 1], out.ploidy[marker] = size, site_ploidy
        out.called[marker], out.total[marker], out.squares[marker] = called, total, squares


@kernel
def _list_fractions(planes: Array, rows: Array, out: Dosages) -> None:
    """A marker's usual dosage is 0 or its ploidy, whichever more samples have."""
    listed, values, size = out.sample, out.value, uint64(0)
    for marker, row in enumerate(rows):
        plane, full, lead = planes[row], np.float32(out.ploidy[marker]), 0
        for sample in range(plane.size):
            lead += int64(plane[sample] == full) - int64(plane[sample] == 0)
        usual, start = full if lead > 0 else np.float32(0), size
        for sample in range(plane.size):
            listed[size], values[size] = sample, plane[sample]
            size += uint64(plane[sample] != usual)
        called = plane.size - int64(size - start)
        total, squares = called * np.float64(usual), called * np.float64(usual) ** 2
        for entry in range(start, size):
            value = values[entry]
            if not np.isnan(value):
                called, total, squares = called + 1, total + value, squares + value * value
        out.usual[marker], out.first[marker + 1] = usual, size
        out.called[marker], out.total[marker], out.squares[marker] = called, total, squares
