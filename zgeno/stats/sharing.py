"""Kinship from the alleles that two samples share: KING-robust, IBS, PLINK's IBD and Weir and Goudet's beta."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from zgeno.codecs.block import Block
from zgeno.kernels import Array
from zgeno.stats.coincidences import Coincidences, Shared
from zgeno.stats.crews import Need
from zgeno.stats.planes import Planes, in_runs
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.products import mirror
from zgeno.stats.sums import KINSHIP, Estimator, Sums, Tile
from zgeno.store import parallel
from zgeno.store.progress import while_wanted
from zgeno.variants.dosages import Dosages
from zgeno.variants.evidence import call_parts
from zgeno.variants.filters import Thresholds, drop
from zgeno.variants.parts import Part
from zgeno.variants.schema import SAMPLES
from zgeno.variants.views import narrow

METHODS = KING, IBS, IBD, BETA = "king", "ibs", "ibd", "beta"
IBD_NAMES = KINSHIP, "k0", "k1"
_RARE_SHARE = 0.02  # of samples listed, below which visiting the pairs beats counting bits
_STRIP_CELLS = 1 << 15


@dataclass(frozen=True)
class Sharing(Estimator):
    method: str
    thresholds: Thresholds

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        return IBD_NAMES if self.method == IBD else (KINSHIP,)

    def need(self, samples: int) -> Need:
        return Need.of_matrices(samples, 2.5 + len(self.names), 2.5)

    def sums(self, samples: int, tile: Tile, parts: Iterable[Part]) -> Sums:
        sums = Counts(self, samples, tile, Survey())
        for _, markers in _markers_in(parts):
            sums.add(markers, sums.survey.add(markers, self.thresholds))
        sums.dropped = sums.survey.dropped
        return sums

    def by_tile(self, plan: MarkerPlan, tiles: list[Tile]) -> Callable[[Tile], Sums]:
        """One pass chooses the markers, so that each tile need read only its own samples."""
        survey, chosen = Survey(), [np.empty(0, np.int64)]
        for own, variants in parallel.run_in_lanes(self._survey, plan.parts, "Filtering"):
            survey.absorb(own)
            chosen += variants
        summing = partial(self._of_tile, plan.evidence.ds, np.sort(np.concatenate(chosen)))
        if self.method == BETA:
            matching = parallel.run(partial(_matching, partial(summing, survey)), tiles, "Mean matching")
            survey.matching = np.sum(matching, axis=0)
        return partial(summing, survey)

    def _survey(self, parts: Iterable[Any]) -> tuple[Survey, list[Array]]:
        survey = Survey()
        return survey, [variants[survey.add(markers, self.thresholds)] for variants, markers in _markers_in(parts)]

    def _of_tile(self, ds: Any, variants: Array, survey: Survey, tile: Tile) -> Counts:
        samples = np.union1d(tile.columns, tile.rows)
        sums = Counts(self, len(samples), tile, survey)
        parts = call_parts(narrow(ds, {SAMPLES: samples}), variants, say=False)
        for own, markers in _markers_in(while_wanted(parts)):
            sums.add(markers, np.ones(len(own), bool))
        sums.dropped = survey.dropped
        return sums


def _markers_in(parts: Iterable[Part]) -> Iterator[tuple[Array, Dosages | Planes]]:
    for part in parts:
        for variants, block in part.blocks():
            is_rare = _is_rare(block)
            yield variants[is_rare], Dosages.of(block, np.flatnonzero(is_rare))
            for own in in_runs(block, np.flatnonzero(~is_rare)):
                yield variants[own], Planes.of(block, own)


def _is_rare(block: Block) -> Array:
    return (np.diff(block.first_carrier[block.first_row]) < _RARE_SHARE * block.samples) & (block.background >= 0)


class Survey:
    """What the estimators need to know of all samples."""

    def __init__(self) -> None:
        self.dropped = Counter[str]()
        # The markers that have four alleles to draw, and their summed chances of IBS 0 and 1 if a pair shares no
        # allele by descent, and of IBS 1 if it shares one.
        self.chances = np.zeros(4)
        self.matching: Array | None = None  # the sum over all pairs, and their number

    def add(self, markers: Any, thresholds: Thresholds) -> Array:
        """Which of the markers are used."""
        keep = thresholds.passing_markers(markers, self.dropped)
        drop(keep, markers.ploidy > 2, "polyploid", self.dropped)
        alleles = (markers.called * markers.ploidy).astype(float)
        n, x = (own[keep & (alleles > 3)] for own in (alleles, markers.total))
        y, draws = n - x, (n - 2) * (n - 3)
        differ = 2 * x * y / (n * (n - 1))  # drawing without replacement, as Purcell et al. 2007
        alike = (x - 1) * (x - 2) + (y - 1) * (y - 2)
        self.chances += (
            len(n),
            np.sum(differ * (x - 1) * (y - 1) / draws),
            np.sum(2 * differ * alike / draws),
            differ.sum(),
        )
        return keep

    def absorb(self, other: Survey) -> None:
        self.dropped += other.dropped
        self.chances += other.chances


class Counts(Sums):
    def __init__(self, estimator: Sharing, samples: int, tile: Tile, survey: Survey) -> None:
        super().__init__(tile)
        self._estimator, self.survey = estimator, survey
        self._pairs = Coincidences(samples, len(tile.rows), len(tile.columns))

    def __sizeof__(self) -> int:
        return self._pairs.__sizeof__()

    def add(self, markers: Dosages | Planes, keep: Array) -> None:
        self.markers += int(np.count_nonzero(keep))
        if isinstance(markers, Dosages):
            self._pairs.add_rare(markers, keep)
        elif keep.any():
            self._pairs.add_common(markers if keep.all() else markers.take(keep))

    def absorb(self, other: Self) -> Self:
        self._pairs.absorb(other._pairs)
        self.survey.chances += other.survey.chances
        return super().absorb(other)

    def finish(self) -> dict[str, Array]:
        method, (height, width) = self._estimator.method, map(len, self.tile)
        matrices = {name: np.empty((height, width)) for name in self._estimator.names}
        estimate = _ESTIMATES.get(method) or partial(_descent, self._mean_chances())
        with np.errstate(divide="ignore", invalid="ignore"):
            for rows, columns in self._strips():
                for matrix, values in zip(matrices.values(), estimate(self._pairs.at(rows, columns)), strict=True):
                    matrix[rows, columns] = values
            if self.tile.is_diagonal:
                for matrix in matrices.values():
                    mirror(matrix)
                own = self._pairs.at(np.arange(height), np.arange(height))
                if method in (KING, BETA):
                    itself = 0.5 * own.markers if method == KING else own.markers - own.both_het
                    np.fill_diagonal(matrices[KINSHIP], itself / own.markers)
            if method == BETA:
                total, pairs = self.matching() if self.survey.matching is None else self.survey.matching
                matrices[KINSHIP] -= total / pairs
                matrices[KINSHIP] /= 1 - total / pairs
        return matrices

    def details(self, rows: Array, columns: Array) -> dict[str, Array]:
        shared = self._pairs.at(rows, columns)
        shares = {"het_het": shared.both_het / shared.markers, "ibs0": shared.opposite / shared.markers}
        return {**shares, "markers": shared.markers.astype(np.int64)}

    def matching(self) -> Array:
        """The sum of the chances of matching over the tile's pairs of two samples, and their number."""
        sums = np.zeros(2)
        for rows, columns in self._strips():
            with np.errstate(invalid="ignore", divide="ignore"):
                (values,) = _chance_of_matching(self._pairs.at(rows, columns))
            below = np.tri(len(values), columns.stop, rows.start - 1, bool) | (not self.tile.is_diagonal)
            counted = below & ~np.isnan(values)
            sums += values.sum(where=counted), np.count_nonzero(counted)
        return sums

    def _mean_chances(self) -> Array:
        return self.survey.chances[1:] / (self.survey.chances[0] or np.nan)

    def _strips(self) -> Iterator[tuple[slice, slice]]:
        """Blocks small enough for the cache, which cover the tile or its lower triangle."""
        height, width = map(len, self.tile)
        step = max(1, _STRIP_CELLS // width)
        for start in range(0, height, step):
            stop = min(start + step, height)
            yield slice(start, stop), slice(0, stop if self.tile.is_diagonal else width)


def _matching(summing: Callable[[Tile], Counts], tile: Tile) -> Array:
    return summing(tile).matching()


def _king(shared: Shared) -> list[Array]:
    """The estimator between families, of Manichaikul et al. 2010."""
    fewer = np.minimum(shared.row_het, shared.column_het)
    return [0.5 - (shared.opposite + 0.25 * shared.one_het) / np.where(fewer > 0, fewer, np.nan)]


def _state(shared: Shared) -> list[Array]:
    return [1 - (shared.opposite + 0.5 * shared.one_het) / shared.markers]


def _chance_of_matching(shared: Shared) -> list[Array]:
    """That an allele drawn from each sample is the same (Weir and Goudet 2017)."""
    return [1 - (shared.opposite + 0.5 * (shared.one_het + shared.both_het)) / shared.markers]


def _descent(chances: Array, shared: Shared) -> list[Array]:
    """PLINK's method of moments, with its way of bringing the three probabilities within bounds."""
    k0 = shared.opposite / shared.markers / chances[0]
    k1 = (shared.one_het / shared.markers - k0 * chances[1]) / chances[2]
    shares = np.stack([k0, k1, 1 - k0 - k1])
    for number in range(3):
        np.copyto(shares, np.eye(3)[number, :, None, None], where=shares[number] > 1)
    np.maximum(shares, 0, out=shares)
    k0, k1, k2 = shares / shares.sum(axis=0)
    return [0.5 * k2 + 0.25 * k1, k0, k1]


_ESTIMATES: dict[str, Callable[[Shared], list[Array]]] = {KING: _king, IBS: _state, BETA: _chance_of_matching}
