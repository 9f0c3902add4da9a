"""Kinship matrices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import xarray as xr

from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array
from zgeno.stats import lapack
from zgeno.stats.markers import Markers, autosomal
from zgeno.stats.products import Gram
from zgeno.store import parallel
from zgeno.variants import columns
from zgeno.variants.dosages import Dosages
from zgeno.variants.filters import Thresholds, describe_dropped, drop, report_dropped
from zgeno.variants.parts import Part, parts_of
from zgeno.variants.schema import SAMPLES

METHODS = ("gcta", "patterson", "centered", "standardized")
DIMS = ("samples_0", "samples_1")


def kinship(
    ds: xr.Dataset,
    method: str = "gcta",
    *,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    autosomes: int | None = None,
    all_contigs: bool = False,
) -> xr.DataArray:
    """The samples' genomic relationship matrix, from counts of non-reference alleles at polymorphic autosomal sites.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``.
    method
        ``"gcta"``: markers scaled by their binomial variance, averaged over those called in both samples.
        ``"patterson"``: the PCA covariance, with means imputed, scaled to a trace of n - 1.
        ``"centered"`` and ``"standardized"``: GEMMA's ``-gk 1`` and ``-gk 2``, with means imputed.
    min_maf, min_call_rate
        Leave out variants below these shares. GEMMA's own defaults are 0.01 and 0.95.
    autosomes
        The species' number of autosomes, where the four numbers after it stand for X, Y, XY and MT.
        It is 22 for PLINK input unless given.
    all_contigs
        Use sex chromosomes and mitochondria too.

    Examples
    --------
    >>> ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), [[[0, 0], [1, 1]]])})
    >>> zgeno.kinship(ds, method="centered").values
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    if method.lower() not in METHODS:
        raise unknown_name("kinship method", method, METHODS)
    plan = MarkerPlan.of(ds, method.lower(), Thresholds(min_maf, min_call_rate), autosomes, all_contigs)
    matrix, markers = kinship_matrix(plan)
    names = columns.sample_ids(ds)
    attrs = {"method": plan.method, "markers": markers}
    return xr.DataArray(matrix, dict.fromkeys(DIMS, names), DIMS, name="kinship", attrs=attrs)


@dataclass(frozen=True)
class Scaling:
    """Which markers a method keeps, and how it standardises them."""

    method: str
    thresholds: Thresholds

    def markers(self, dosages: Dosages, dropped: Counter[str]) -> tuple[Array, Markers]:
        keep = self.thresholds.passing_markers(dosages, dropped)
        if self.method in ("gcta", "patterson"):
            variance = dosages.mean * (1 - dosages.frequency)
        else:
            drop(keep, dosages.sum_of_squares < 1e-6, "constant", dropped)
            variance = dosages.sum_of_squares / dosages.samples if self.method == "standardized" else np.ones(len(keep))
        return keep, Markers.of(dosages, keep, dosages.mean, np.where(keep, variance, 1) ** -0.5)


@dataclass(frozen=True)
class MarkerPlan:
    """The parts of a dataset that kinship or PCA reads."""

    samples: int
    parts: list[Part]
    scaling: Scaling
    dropped: Counter[str]  # before any genotype is read

    @classmethod
    def of(
        cls, ds: xr.Dataset, method: str, thresholds: Thresholds, autosomes: int | None, all_contigs: bool
    ) -> MarkerPlan:
        samples, dropped = columns.genotypes(ds).sizes[SAMPLES], Counter[str]()
        if samples < 2:
            raise InputError(f"Kinship and PCA need at least two samples, but the dataset has {samples}.")
        wanted = None if all_contigs else autosomal(ds, columns.contigs(ds), autosomes, dropped)
        parts = parts_of(ds, None if wanted is None or wanted.all() else np.flatnonzero(wanted))
        return cls(samples, parts, Scaling(method, thresholds), dropped)

    @property
    def method(self) -> str:
        return self.scaling.method

    def report(self, markers: int, dropped: list[Counter[str]]) -> None:
        total = sum(dropped, self.dropped)
        if not markers:
            advice = " To use every contig, pass --all-contigs (all_contigs=True)." if +self.dropped else ""
            raise InputError(f"No variant is left to use: {describe_dropped(total) or 'the dataset has none'}.{advice}")
        report_dropped("Used", markers, "variants", total)


def kinship_matrix(plan: MarkerPlan) -> tuple[Array, int]:
    """The matrix, and the number of markers behind it."""
    each = 3 if plan.method == "gcta" else 1.5
    lanes = lapack.lanes_for(plan.samples, 0, each, "Kinship", "Select fewer samples.")
    results = parallel.run_in_lanes(partial(_sum_products, plan.scaling, plan.samples), plan.parts, "Kinship", lanes)
    products = reduce(Gram.absorb, [result[0] for result in results])
    plan.report(products.markers, [result[2] for result in results])
    matrix = products.finish()
    if plan.method == "patterson":
        matrix *= (plan.samples - 1) / (np.trace(matrix) or 1)
    elif absences := [result[1] for result in results if result[1]]:
        shared = reduce(Gram.absorb, absences).finish()
        missing = shared.diagonal().copy()
        shared += products.markers - missing
        shared -= missing[:, None]
        shared[shared == 0] = np.nan
        matrix /= shared
    else:
        matrix /= products.markers
    return matrix, products.markers


def _sum_products(scaling: Scaling, samples: int, parts: Iterator[Part]) -> tuple[Gram, Gram | None, Counter[str]]:
    """The markers' products and, for GCTA's denominators, those of the indicators of a missing call."""
    products, absences, dropped = Gram(samples), None, Counter[str]()
    for part in parts:
        for _, block in part.blocks():
            dosages = Dosages.of(block)
            keep, markers = scaling.markers(dosages, dropped)
            products.add(markers)
            if scaling.method == "gcta" and (incomplete := keep & (dosages.called < samples)).any():
                absences = absences or Gram(samples)
                absences.add(Markers.of_absences(dosages, incomplete))
    return products, absences, dropped
