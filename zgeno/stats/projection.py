"""Scores of samples on components that were found in others."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.crews import Need, hire
from zgeno.stats.markers import Markers
from zgeno.stats.matching import SITE_COLUMNS, match
from zgeno.stats.plans import dosages_in
from zgeno.stats.products import add_combination
from zgeno.stats.saved_components import COMPONENTS, read_components
from zgeno.store.locations import StorageOptions, Url
from zgeno.variants import columns
from zgeno.variants.evidence import Evidence, MarkerPart
from zgeno.variants.filters import describe_dropped, report_dropped
from zgeno.variants.schema import SAMPLES, VARIANTS

log = logging.getLogger(__name__)

_LOW_CALL_RATE = 0.9


def project(
    ds: xr.Dataset,
    pca: xr.Dataset | Url,
    *,
    least_squares: bool = False,
    use: str | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Place samples on saved principal components. The samples that those came from get their own scores back.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``. Its variants are matched by place and alleles, also if REF and ALT are
        swapped or on the other strand. The scores are fitted by least squares to the variants that match.
    pca
        A result of `zgeno.pca` or `pc_air` with loadings, or the prefix of the files that their commands wrote.
    least_squares
        Fit each sample to its own calls. By default a missing call takes the saved mean, as in PCA, which draws
        a sample that lacks many towards 0.
    use
        ``"calls"`` or ``"dosages"``; by default calls if the dataset has them.
    storage_options
        Options for the fsspec file system of `pca`.

    Returns
    -------
    ``scores`` (samples, components), NaN for a sample with no calls; and each sample's ``call_rate`` at the variants
    that match.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> panel = zgeno.pca(zgeno.select(ds, samples=range(45)), components=2)
    >>> zgeno.project(zgeno.select(ds, samples=range(45, 60)), panel).scores.shape
    (15, 2)
    """
    pca = read_components(pca, storage_options) if isinstance(pca, str | os.PathLike) else pca
    if not isinstance(pca, xr.Dataset) or "loadings" not in pca:
        raise InputError("Projection needs a result of pca or pc_air with its loadings, or the prefix of their files.")
    if empty := [dim for dim in (SAMPLES, VARIANTS) if not columns.genotypes(ds).sizes[dim]]:
        raise InputError(f"The dataset has no {empty[0]} to project.")
    evidence, dropped = Evidence.of(ds, use), Counter[str]()
    saved = pd.DataFrame({name: pca[name].values for name in SITE_COLUMNS})
    variants, rows, swapped, remark = match(saved, ds, dropped)
    if len(variants) < pca.sizes[COMPONENTS]:
        raise InputError(
            f"Only {len(variants)} of the components' {len(saved):,} variants match: {describe_dropped(dropped)}. "
            "Are both on the same genome assembly, with the same names of contigs?"
        )
    report_dropped("Matched", len(variants), "variants", dropped)
    if remark:
        log.info("Of those, %s", remark)
    if len(variants) < len(saved) / 2:
        log.warning("Under half of the components' variants match. Scores are more exact from a PCA of just those.")
    scores, call_rate = scores_on(evidence, pca.isel({VARIANTS: rows}), variants, swapped, least_squares)
    names = columns.sample_ids(ds)
    if not least_squares and (low := (call_rate > 0) & (call_rate < _LOW_CALL_RATE)).any():
        log.warning(
            "%s samples lack over %.0f%% of the calls, which draws their scores towards 0: %s. "
            "--least-squares (least_squares=True) fits each to its own calls.",
            *(f"{low.sum():,}", 100 * (1 - _LOW_CALL_RATE), examples(names[low])),
        )
    return xr.Dataset(
        {
            "scores": ((SAMPLES, COMPONENTS), scores),
            "call_rate": (SAMPLES, call_rate),
            "variance_explained": pca["variance_explained"].variable,
        },
        {SAMPLES: names, COMPONENTS: pca[COMPONENTS].values},
        {"method": "projection", "markers": len(variants), "used": evidence.used, "least_squares": int(least_squares)},
    )


def scores_on(
    evidence: Evidence, pca: xr.Dataset, variants: Array, swapped: Array, least_squares: bool
) -> tuple[Array, Array]:
    """Scores and call rates, where the variants of `pca` are the dataset's ascending `variants`."""
    frequency, loadings = pca["frequency"].values, pca["loadings"].transpose(VARIANTS, COMPONENTS).values
    scale = np.sqrt(pca["ploidy"].values / (frequency * (1 - frequency))) * np.where(swapped, -1, 1)
    model = _Model(variants, np.where(swapped, 1 - frequency, frequency), scale, loadings, least_squares)
    lane = partial(_Sums, model, columns.genotypes(evidence.ds).sizes[SAMPLES])
    with hire() as crew:
        held = crew.total(lane, evidence.parts(variants), "Projecting", Need(), attrgetter("products", "absences"))
        ((products, absences),) = crew.fetch([held])
    normal, calls, count = loadings.T @ loadings, len(variants) - np.rint(absences[:, 0]), loadings.shape[1]
    if least_squares:
        normal = normal - absences[:, 1:].reshape(-1, count, count)
    scores = (np.linalg.pinv(normal, hermitian=True) @ products[:, :, None])[:, :, 0] / pca["singular_values"].values
    scores[calls < (count if least_squares else 1)] = np.nan
    return scores, calls / len(variants)


@dataclass(frozen=True, eq=False)
class _Model:
    variants: Array
    frequency: Array
    scale: Array  # of a call's share of ALT copies
    loadings: Array
    least_squares: bool

    def of_absence(self, rows: Array) -> Array:
        """What a missing call takes away: one call, and for least squares, its loadings' outer product."""
        own = self.loadings[rows, : None if self.least_squares else 0]
        return np.column_stack(
            [np.ones(len(own)), (own[:, :, None] * own[:, None]).reshape(len(own), own.shape[1] ** 2)]
        )


class _Sums:
    def __init__(self, model: _Model, samples: int, parts: Iterable[MarkerPart]) -> None:
        self.products = np.zeros((samples, model.loadings.shape[1]))
        self.absences = np.zeros((samples, model.of_absence(np.arange(0)).shape[1]))
        for variants, dosages in dosages_in(parts):
            rows, ploidy = np.searchsorted(model.variants, variants), np.maximum(dosages.ploidy, 1)
            markers = Markers.of(dosages, rows >= 0, model.frequency[rows] * ploidy, model.scale[rows] / ploidy)
            add_combination(markers, model.loadings[rows], self.products)
            if (incomplete := dosages.called < samples).any():
                add_combination(
                    Markers.of_absences(dosages, incomplete), model.of_absence(rows[incomplete]), self.absences
                )

    def absorb(self, other: Self) -> Self:
        self.products += other.products
        self.absences += other.absences
        return self
