"""A mixed-model scan as Dask tasks: kinship from all markers, then a model for each group of contigs left out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import Block
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.stats.crews import Crew, Held, Need, hire
from zgeno.stats.designs import Design
from zgeno.stats.markers import Markers
from zgeno.stats.mixed_model import Effects, MixedModel
from zgeno.stats.products import Gram, project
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


class Genome(NamedTuple):
    """What every scan reads: `whole` is tested against the kinship of all markers, and each fold against its own."""

    kinship_parts: list[Part]
    not_autosomal: Counter[str]
    whole: list[Part]
    folds: list[Fold]


class _Outcome(NamedTuple):
    pieces: list[Tests]
    dropped: Counter[str]
    heritability: Array | None  # from the model of all markers


@dataclass
class _Products:
    gram: Gram
    dropped: Counter[str]

    def __sizeof__(self) -> int:
        return self.gram.__sizeof__()

    def absorb(self, other: _Products) -> _Products:
        self.gram.absorb(other.gram)
        self.dropped += other.dropped
        return self


@dataclass(frozen=True)
class _Background:
    """All markers' products, for folds to subtract from; or, with no folds, the one model that they give."""

    markers: int
    dropped: Counter[str]
    products: Array
    model: MixedModel | None

    def __sizeof__(self) -> int:
        return self.products.nbytes


def run_scans(designs: list[Design], thresholds: Thresholds, genome: Genome) -> list[tuple[Tests, Array]]:
    """Each design's tests and heritabilities. On a cluster, designs run side by side on workers of their own."""
    scans = [Scan(design, thresholds) for design in designs]
    results: list[tuple[Tests, Array]] = []
    largest = max(scans, key=lambda scan: len(scan.design.samples))
    with hire() as everyone:
        work = f"An exact mixed model of {len(largest.design.samples):,} samples"
        for need in (largest.summing, largest.testing):
            everyone.require(need, work, "Select fewer samples.")
        while waiting := scans[len(results) :]:
            results += _run_together(
                list(zip(waiting, everyone.divided(len(waiting), largest.summing), strict=False)), genome
            )
    return results


def _run_together(scans: list[tuple[Scan, Crew]], genome: Genome) -> list[tuple[Tests, Array]]:
    backgrounds = [scan.start_kinship(crew, genome) for scan, crew in scans]
    lanes = [scan.start_tests(crew, genome, own) for (scan, crew), own in zip(scans, backgrounds, strict=True)]
    return [_collect(crew.fetch(own)) for (_, crew), own in zip(scans, lanes, strict=True)]


def _collect(lanes: list[list[_Outcome]]) -> tuple[Tests, Array]:
    outcomes = [outcome for lane in lanes for outcome in lane]
    pieces = [piece for outcome in outcomes for piece in outcome.pieces]
    dropped = sum((outcome.dropped for outcome in outcomes), Counter[str]())
    if not pieces:
        raise InputError(f"No marker is left to test: {describe_dropped(dropped) or 'none was selected'}.")
    tests = Tests(*map(np.concatenate, zip(*pieces, strict=True)))
    report_dropped("Tested", len(tests.variant), "markers", dropped)
    return tests, next(own.heritability for own in outcomes if own.heritability is not None)


@dataclass(frozen=True)
class Scan:
    design: Design
    thresholds: Thresholds

    @property
    def summing(self) -> Need:
        return Need.of_matrices(len(self.design.samples), 1.25, kept=1)

    @property
    def testing(self) -> Need:
        return Need.of_matrices(len(self.design.samples), 1.25, shared=1)

    def start_kinship(self, crew: Crew, genome: Genome) -> Held:
        finish = partial(self._background, bool(genome.folds))
        return crew.total(self._sum_products, genome.kinship_parts, "Kinship", self.summing, finish)

    def start_tests(self, crew: Crew, genome: Genome, background: Held) -> list[Held]:
        ((markers, dropped),) = crew.fetch([crew.call(attrgetter("markers", "dropped"), background)])
        dropped = genome.not_autosomal + dropped
        if not markers:
            raise InputError(
                f"No variant is left for the kinship matrix: {describe_dropped(dropped) or 'the dataset has none'}."
            )
        report_dropped("Kinship used", markers, "variants", dropped)
        if not genome.folds:
            need = Need(shared=self.testing.shared)
            return crew.lanes(self._run_whole, genome.whole, "Testing", need, background)
        # The model of all markers, which gives the heritability, is one more task beside the folds.
        folds = [*genome.folds, Fold("", [], genome.whole)]
        return crew.lanes(self._run_folds, folds, "Testing", self.testing, background)

    def _background(self, for_folds: bool, sums: _Products) -> _Background:
        products, markers = sums.gram.finish(), sums.gram.markers
        model = None if for_folds or not markers else self._model(products, markers, many_markers=True)
        return _Background(markers, sums.dropped, products, model)

    def _run_whole(self, background: _Background, parts: Iterator[Part]) -> list[_Outcome]:
        assert background.model
        return [_Outcome(*self._test(background.model, None, parts), background.model.heritability())]

    def _run_folds(self, background: _Background, folds: Iterator[Fold]) -> list[_Outcome]:
        total, markers = background.products, background.markers
        cache: Cache = {}
        outcomes = []
        for fold in folds:
            own = self._sum_products(fold.left_out, cache).gram
            if own.markers == markers:
                raise InputError(SINGLE_CHROMOSOME.format(fold.name))
            kinship = own.finish()
            many = sum(len(part.variants) for part in fold.tested) > 4 * len(total)
            model = self._model(np.subtract(total, kinship, out=kinship), markers - own.markers, many)
            heritability = None if fold.name else model.heritability()
            outcomes.append(_Outcome(*self._test(model, cache, fold.tested), heritability))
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

    def _sum_products(self, parts: Iterable[Part], cache: Cache | None = None) -> _Products:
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
        return _Products(gram, dropped)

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
