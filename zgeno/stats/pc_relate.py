"""PC-Relate (Conomos et al. 2016): kinship about the allele frequencies that each sample's ancestry predicts."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.crews import Need
from zgeno.stats.markers import Markers
from zgeno.stats.plans import dosages_in
from zgeno.stats.products import project
from zgeno.stats.saved_components import read_scores
from zgeno.stats.sums import KINSHIP, Estimator, Sums, Tile
from zgeno.store.locations import StorageOptions
from zgeno.variants import columns
from zgeno.variants.dosages import Dosages
from zgeno.variants.evidence import MarkerPart
from zgeno.variants.filters import Thresholds, drop

log = logging.getLogger(__name__)

METHOD = "pcrelate"
LEAST_FREQUENCY = 0.01  # a call is left out where its own predicted frequency is nearer than this to 0 or 1
_FIRST_DEGREE = 2**-2.5
_SLAB_ROWS = 512


@dataclass(frozen=True, eq=False)
class PcRelate(Estimator):
    thresholds: Thresholds
    design: Array  # (samples, 1 + components)
    fit: Array  # the same shape: a marker times this gives its coefficients, by least squares in the unrelated

    names = (KINSHIP, "k0", "k2")

    @classmethod
    def of(
        cls, ds: xr.Dataset, thresholds: Thresholds, pca: Any, components: int | None, storage: StorageOptions
    ) -> Self:
        if pca is None:
            raise InputError("PC-Relate needs components: give --pca PREFIX, of pcair's files, or pca=pc_air(ds).")
        scores, training = read_scores(ds, pca, storage)
        if training is None:
            log.warning("The components do not say which samples are unrelated, as PC-AiR's do. Taking all to be.")
            training = np.ones(len(scores), bool)
        if components is not None and not 0 <= components <= scores.shape[1]:
            raise InputError(f"Cannot use {components} components: there are {scores.shape[1]}.")
        design = np.column_stack([np.ones(len(scores)), scores[:, :components]])
        if (unknown := np.isnan(design).any(axis=1)).any():
            names = examples(columns.sample_ids(ds)[unknown])
            log.warning("%s samples have no scores, and so no kinship: %s.", f"{unknown.sum():,}", names)
        training &= ~unknown
        if training.sum() <= design.shape[1]:
            raise InputError(
                f"{training.sum()} unrelated samples are too few to fit {design.shape[1] - 1} components. Use fewer."
            )
        log.info("Fitting %d components in %s samples.", design.shape[1] - 1, f"{training.sum():,}")
        design[:, 1:] -= design[training, 1:].mean(axis=0)
        fit = np.zeros(design.shape)
        fit[training] = np.linalg.pinv(design[training]).T
        return cls(thresholds, design, fit)

    def need(self, samples: int) -> Need:
        return Need.of_matrices(samples, 7.5, 6)

    def sums(self, samples: int, tile: Tile, parts: Iterable[MarkerPart]) -> Sums:
        sums = Residuals(tile)
        for _, dosages in dosages_in(parts):
            keep = self.thresholds.passing_markers(dosages, sums.dropped)
            drop(keep, dosages.ploidy > 2, "polyploid", sums.dropped)
            self._add(dosages, keep, sums)
        return sums

    def _add(self, dosages: Dosages, keep: Array, sums: Residuals) -> None:
        centred = Markers.of(dosages, keep, dosages.mean, 1 / np.maximum(dosages.ploidy, 1))
        frequency, absences = dosages.frequency[keep, None], Markers.of_absences(dosages, keep)
        coefficients = project(centred, self.fit)
        coefficients[:, :1] += frequency
        sides = [(centred.within(own), absences.within(own), self.design[own].T) for own in dict.fromkeys(sums.tile)]
        for start in range(0, len(frequency), _SLAB_ROWS):
            slab = np.arange(start, min(start + _SLAB_ROWS, len(frequency)))
            sums.add(
                [
                    _terms(calls.rows(slab) + frequency[slab], absent.rows(slab) > 0, coefficients[slab] @ design)
                    for calls, absent, design in sides
                ]
            )


def _terms(shares: Array, absent: Array, predicted: Array) -> list[Array]:
    """From each call's share of ALT copies, the matrices whose products are summed. A call left out is 0 in all."""
    used = ~absent & (np.abs(predicted - 0.5) <= 0.5 - LEAST_FREQUENCY)
    ref, alt = (own.astype(np.float32) for own in (used & (shares < 0.25), used & (shares > 0.75)))
    p, q, observed = (np.where(used, own, 0).astype(np.float32) for own in (predicted, 1 - predicted, shares))
    return [observed - p, np.sqrt(p * q), ref * p + alt * q - p * q, p * q, ref, alt, p * p, q * q]


class Residuals(Sums):
    """The numerator and the denominator of kinship, of k2 and of k0."""

    def __init__(self, tile: Tile) -> None:
        super().__init__(tile)
        self._sums = np.zeros((6, *map(len, tile)))
        self._own = [np.zeros((2, len(samples))) for samples in dict.fromkeys(tile)]  # of kinship with oneself

    def __sizeof__(self) -> int:
        return self._sums.nbytes

    def add(self, sides: list[list[Array]]) -> None:
        """The terms of the rows, and of the columns if they are other samples."""
        left, right = sides[0], sides[-1]
        self.markers += len(left[0])
        for number in range(4):
            self._sums[number] += left[number].T @ right[number]
        for sums, one, other in (self._sums[4], 4, 5), (self._sums[5], 6, 7):
            sums += (product := left[one].T @ right[other])
            sums += product.T if left is right else left[other].T @ right[one]
        for own, terms in zip(self._own, sides, strict=True):
            own += [np.square(term).sum(axis=0, dtype=float) for term in terms[:2]]

    def absorb(self, other: Self) -> Self:
        self._sums += other._sums
        self._own[0] += other._own[0]
        return super().absorb(other)

    def finish(self) -> dict[str, Array]:
        with np.errstate(invalid="ignore"):
            kinship, k2, k0 = np.divide(self._sums[::2], self._sums[1::2], out=self._sums[::2])
            inbreeding = [2 * own[0] / own[1] - 1 for own in self._own]
        k2 -= np.outer(inbreeding[0], inbreeding[-1])
        np.copyto(k0, 1 - 4 * kinship + k2, where=kinship <= _FIRST_DEGREE)
        if self.tile.is_diagonal:
            np.fill_diagonal(k2, np.where(np.isnan(inbreeding[0]), np.nan, 1))
        return {KINSHIP: kinship, "k0": k0, "k2": k2}
