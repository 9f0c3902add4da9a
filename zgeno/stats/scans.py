"""A mixed-model scan as Dask tasks: kinship from all markers, then a model for each group of contigs left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import Block
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.stats import lapack
from zgeno.stats.designs import Design
from zgeno.stats.markers import Markers
from zgeno.stats.mixed_model import Effects, MixedModel
from zgeno.stats.products import Gram, project
from zgeno.store import parallel
from zgeno.variants.dosages import Dosages, alt_markers
from zgeno.variants.filters import Thresholds, describe_dropped, drop, report_dropped
from zgeno.variants.parts import Cache, Part

MOST_COVARIATE_R2 = 0.9999
SINGLE_CHROMOSOME = (
    "A LOCO scan leaves each chromosome out of the kinship matrix, but all the usable autosomal variants are on "
    "{}. Import the other chromosomes too; or give the whole dataset and narrow the test with -r (regions=); or "
    "pass --no-loco (loco=False) to keep the tested chromosome in the matrix, at some cost in power."
)
_SLAB_CELLS = 1 << 22


class Fold(NamedTuple):
    """Variants to test, against the kinship of all markers but those left out."""

    name: str
    left_out: list[Part]
    tested: list[Part]


class Tests(NamedTuple):
    """Markers that were tested. The last three are (markers, traits)."""

    variant: Array
    allele: Array
    frequency: Array
    called: Array
    beta: Array
    standard_error: Array
    neg_log_10_p_value: Array


@dataclass(frozen=True)
class Scan:
    design: Design
    thresholds: Thresholds

    def run(
        self, kinship_parts: list[Part], not_autosomal: Counter[str], whole: list[Part], folds: list[Fold]
    ) -> tuple[Tests, Array]:
        """Test `whole` against the kinship of all markers, and each fold against its own. Also gives heritabilities."""
        size = len(self.design.samples)
        lanes = lapack.lanes_for(size, 1, 1.25, "An exact mixed model", "Select fewer samples.")
        sums = parallel.run_in_lanes(self._sum_products, kinship_parts, "Kinship", lanes)
        gram, dropped = reduce(Gram.absorb, [own for own, _ in sums]), sum((own for _, own in sums), not_autosomal)
        del sums
        if not gram.markers:
            raise InputError(
                f"No variant is left for the kinship matrix: {describe_dropped(dropped) or 'the dataset has none'}."
            )
        report_dropped("Kinship used", gram.markers, "variants", dropped)
        total = gram.finish()

        if folds:
            # The model of all markers, which gives the heritability, is one more task beside the folds.
            task = partial(self._run_folds, total, gram.markers)
            outcomes = [
                own
                for lane in parallel.run_in_lanes(task, [*folds, Fold("", [], whole)], "Testing", lanes)
                for own in lane
            ]
            heritability = next(own for _, _, own in outcomes if own is not None)
            results = [(tests, left_out) for tests, left_out, _ in outcomes]
        else:
            model = self._model(total, gram.markers, many_markers=True)
            heritability = model.heritability()
            results = parallel.run_in_lanes(partial(self._test, model, None), whole, "Testing")
        pieces = [piece for own, _ in results for piece in own]
        dropped = sum((own for _, own in results), Counter[str]())
        if not pieces:
            raise InputError(f"No marker is left to test: {describe_dropped(dropped) or 'none was selected'}.")
        tests = Tests(*map(np.concatenate, zip(*pieces, strict=True)))
        report_dropped("Tested", len(tests.variant), "markers", dropped)
        return tests, heritability

    def _run_folds(
        self, total: Array, markers: int, folds: Iterator[Fold]
    ) -> list[tuple[list[Tests], Counter[str], Array | None]]:
        cache: Cache = {}
        outcomes = []
        for fold in folds:
            own, _ = self._sum_products(fold.left_out, cache)
            if own.markers == markers:
                raise InputError(SINGLE_CHROMOSOME.format(fold.name))
            kinship = own.finish()
            many = sum(len(part.variants) for part in fold.tested) > 4 * len(total)
            model = self._model(np.subtract(total, kinship, out=kinship), markers - own.markers, many)
            outcomes.append((*self._test(model, cache, fold.tested), None if fold.name else model.heritability()))
            del own, kinship, model
        return outcomes

    def _model(self, products: Array, markers: int, many_markers: bool) -> MixedModel:
        """As GEMMA, centre the matrix again over the analysed samples."""
        means = products.mean(axis=1)
        products -= means
        products -= (means - means.mean())[:, None]
        products /= markers
        return MixedModel(products, self.design.covariates, self.design.traits, many_markers)

    def _analysed(self, block: Block) -> Block:
        return block if len(self.design.samples) == block.samples else block.take_samples(self.design.samples)

    def _usable(self, dosages: Dosages, dropped: Counter[str]) -> Array:
        """GEMMA's filters."""
        keep = self.thresholds.passing_markers(dosages, dropped)
        drop(keep, dosages.sum_of_squares < 1e-6, "constant", dropped)
        if self.design.covariates.shape[1] > 1:
            explained = np.zeros(len(keep))
            centred = Markers.of(dosages, keep, dosages.mean, np.ones(len(keep)))
            explained[keep] = np.square(project(centred, self.design.covariates)).sum(axis=1)
            drop(keep, explained > MOST_COVARIATE_R2 * dosages.sum_of_squares, "collinear with the covariates", dropped)
        return keep

    def _sum_products(self, parts: Iterable[Part], cache: Cache | None = None) -> tuple[Gram, Counter[str]]:
        gram, dropped = Gram(len(self.design.samples), np.float64), Counter[str]()
        for part in parts:
            for _, block in part.blocks(cache):
                dosages = Dosages.of(self._analysed(block))
                keep, centre = self._usable(dosages, dropped), dosages.mean
                # GEMMA imputes kinship's missing calls with the mean of all samples, analysed or not.
                if (
                    dosages.samples < block.samples
                    and (gaps := np.flatnonzero(keep & (dosages.called < dosages.samples))).size
                ):
                    centre[gaps] = Dosages.of(block, gaps).frequency * dosages.ploidy[gaps]
                gram.add(Markers.of(dosages, keep, centre, np.ones(len(keep))))
        return gram, dropped

    def _test(self, model: MixedModel, cache: Cache | None, parts: Iterable[Part]) -> tuple[list[Tests], Counter[str]]:
        pieces, dropped = [], Counter[str]()
        step = max(256, _SLAB_CELLS // len(self.design.samples))
        for part in parts:
            for places, block in part.blocks(cache):
                block = self._analysed(block)
                variants, alleles = alt_markers(block)
                dosages = Dosages.of(block, variants, alleles)
                keep = self._usable(dosages, dropped)
                markers = Markers.of(dosages, keep, dosages.mean, np.ones(len(keep)))
                if count := len(markers.usual):
                    slabs = [
                        model.test(markers.rows(own)) for own in np.array_split(np.arange(count), -(-count // step))
                    ]
                    effects = Effects(*map(np.concatenate, zip(*slabs, strict=True)))
                    described = places[variants], alleles, dosages.frequency, dosages.called
                    pieces.append(Tests._make([*(own[keep] for own in described), *effects]))
        return pieces, dropped
