"""Testing markers one at a time under any model, and the greatest statistic of each permutation."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from zgeno.kernels import Array
from zgeno.stats.association.checkpoints import Outcome
from zgeno.stats.association.columns import (
    AS_PERMUTED,
    GLMM,
    LINEAR,
    LMM,
    LOGISTIC,
    NOT_CONVERGED,
    SCORE,
    Columns,
    joined,
    side_by_side,
)
from zgeno.stats.association.designs import Design
from zgeno.stats.association.genomes import Unit
from zgeno.stats.association.mixed_model import NODE_COUNT, MixedModel
from zgeno.stats.association.models import NullFit, ratios_of
from zgeno.stats.association.nulls import Null, changes_of, slabs, times
from zgeno.stats.association.regressions import Logistic, linear_tests
from zgeno.stats.association.saddlepoint import widening_of
from zgeno.stats.association.sieves import Batch, Sieve
from zgeno.stats.association.tails import chi_squared_tail, tail_of_share
from zgeno.variants.parts import Cache


@dataclass
class _Model:
    """The lists have an item for each trait, or are empty where the tests do not need them."""

    mixed: MixedModel | None = None
    nulls: list[Null] = field(default_factory=list)
    logistics: list[Logistic] = field(default_factory=list)
    draws: list[Array] = field(default_factory=list)


@dataclass(frozen=True)
class MarkerTests:
    design: Design
    sieve: Sieve
    tests: tuple[str, ...]  # the first gives the p-value
    permutations: int
    seed: int
    markers: int  # about how many each model tests

    @property
    def trait_bytes(self) -> float:
        size = len(self.design.samples)
        fits = {GLMM: 8 * size**2, LOGISTIC: 40 * self.design.covariates.size}.get(self.design.model, 0)
        return fits + 4 * size * self.permutations

    @property
    def model_bytes(self) -> float:
        copies = 2 * bool(self.permutations) if self.design.model == LMM else self.design.is_mixed
        return len(self.design.names) * self.trait_bytes + copies * 8 * len(self.design.samples) ** 2

    def fit(self, kinship: Array | None, taus: Array | None) -> tuple[_Model, Array]:
        design, model = self.design, _Model()
        if design.model == LMM:
            assert kinship is not None
            own = kinship.copy() if self.permutations else kinship
            model.mixed = MixedModel(own, design.covariates, design.traits, self.markers)
        ratios = model.mixed.ratios if model.mixed else ratios_of(design, kinship, taus)
        for trait, ratio in enumerate(ratios if design.is_binary or self.permutations else ()):
            fit = NullFit.of(design, trait, kinship, ratio)
            if self.permutations:
                model.draws.append(fit.whitened.draws(self.permutations, self.seed, gaussian=design.is_binary))
            if fit.logistic and not design.is_mixed and self.tests != (SCORE,):
                model.logistics.append(Logistic(design.covariates, design.traits[:, trait], fit.logistic.logits))
            if not model.mixed and (self.permutations or SCORE in self.tests):
                model.nulls.append(fit.null(design, trait))
            del fit
        return model, ratios

    def run(self, model: _Model, unit: Unit, cache: Cache | None) -> Outcome:
        pieces, dropped, maxima = [], Counter[str](), np.zeros((len(model.draws), self.permutations))
        for batch in self.sieve.batches(self.design, unit.tested, cache, dropped, self.design.model == LINEAR):
            found, dosages = self._test(model, batch), batch.dosages
            variances, shares = found.pop("variance", None), found.pop("share", None)
            if model.draws and shares is not None:
                found[AS_PERMUTED] = self._tails(shares)
            for trait, draws in enumerate(model.draws):
                assert variances is not None
                _raise_maxima(batch, variances[:, trait], draws, maxima[trait])
            described = {"variant": batch.variant, "allele": batch.allele, "ploidy": dosages.ploidy}
            described |= {"effect_allele_frequency": dosages.frequency, "n": dosages.called}
            pieces.append({name: own[batch.keep] for name, own in described.items()} | found)
        return Outcome(joined(pieces), dropped, {"maxima": self._tails(maxima).tolist()} if model.draws else {})

    def _test(self, model: _Model, batch: Batch) -> Columns:
        design, markers = self.design, batch.markers
        if model.mixed:
            # With few samples, a marker's many sums at the nodes outweigh its dosages.
            rows, width = np.arange(len(markers.usual)), max(markers.samples, 5 * NODE_COUNT)
            runs = (markers.rows(rows[own], model.mixed.dtype) for own in slabs(len(rows), width))
            return joined([model.mixed.test(own, self.tests) for own in runs])
        found = side_by_side([self._score(null, batch) for null in model.nulls]) if model.nulls else {}
        if design.model == LINEAR:
            found |= linear_tests(batch, design.covariates, design.traits, self.tests)
        elif model.logistics:
            fitted = side_by_side([own.test(batch, self.tests) for own in model.logistics])
            found |= fitted | {"flag": np.maximum(fitted["flag"], found.get("flag", 0))}
        return found

    def _score(self, null: Null, batch: Batch) -> Columns:
        """Beta is one Newton step from 0, and its standard error is the one that gives the corrected p-value."""
        variances = null.variances(changes := changes_of(batch.markers))
        found, scores = {"variance": variances}, null.scores(changes)
        if not null.saddlepoint:
            size, fixed = self.design.covariates.shape
            return found | {"share": scores**2 / variances / (size - fixed)}
        tails = null.saddlepoint.tails(changes, scores, variances)
        if self.permutations:
            found[AS_PERMUTED] = tails
        if SCORE in self.tests:
            widening = widening_of(scores, variances, tails)
            found |= {"beta": scores / variances, "standard_error": np.sqrt(widening / variances), SCORE: tails}
        return found | {"flag": np.isnan(tails) * np.uint8(NOT_CONVERGED)}

    def _tails(self, statistics: Array) -> Array:
        """Of shares of the trait, or for a binary one of chi-squares."""
        size, fixed = self.design.covariates.shape
        if self.design.is_binary:
            return chi_squared_tail(statistics)
        return tail_of_share(self.tests[0], statistics, size, size - fixed - 1)


def _raise_maxima(batch: Batch, variances: Array, draws: Array, maxima: Array) -> None:
    changes = changes_of(batch.markers)
    for own in slabs(len(variances), max(draws.shape)):
        statistics = np.square(times(changes[own], draws))
        statistics /= variances[own, None].astype(np.float32)
        np.maximum(maxima, statistics.max(axis=0), out=maxima)
