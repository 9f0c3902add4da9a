"""Principal components, with Patterson's scaling (Patterson, Price and Reich 2006)."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import xarray as xr

from zgeno.errors import InputError, examples, one_of
from zgeno.kernels import Array
from zgeno.stats.covariances import Covariance, Products
from zgeno.stats.crews import hire
from zgeno.stats.iterating import iterated, weighed
from zgeno.stats.krylov import leading_eigenpairs
from zgeno.stats.linkage import pruned_plan
from zgeno.stats.matching import site_frame
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.saved_components import COMPONENTS
from zgeno.stats.sums import with_whole_matrix
from zgeno.variants import columns
from zgeno.variants.filters import Thresholds
from zgeno.variants.schema import SAMPLES, VARIANTS

log = logging.getLogger(__name__)

METHODS = ("auto", "exact", "iterative")
EXACT_UP_TO = 8000
_REGIONAL_EXCESS = 0.3  # by which a region's share of a component exceeds twice its share of the markers


def pca(
    ds: xr.Dataset,
    components: int | None = None,
    *,
    min_maf: float = 0.01,
    min_call_rate: float = 0.0,
    prune: bool = False,
    method: str = "auto",
    tolerance: float = 1e-5,
    loadings: bool = True,
    autosomes: int | None = None,
    all_contigs: bool = False,
    use: str | None = None,
) -> xr.Dataset:
    """Principal components of the samples: the eigenvectors of ``kinship(method="patterson")``.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``.
    components
        How many. By default 10, or one fewer than the samples if that is less.
    min_maf, min_call_rate, autosomes, all_contigs, use
        Which variants to use, as for `kinship`. Missing calls take the mean.
    prune
        Use only the variants that `prune` keeps with its default r2 and window.
    method
        ``"exact"`` forms the n x n covariance; ``"iterative"`` never does. ``"auto"`` is exact up to 8,000 samples,
        if the memory allows.
    tolerance
        The iterative method ends when each component's residual is at most this share of its eigenvalue.
    loadings
        Whether to keep the loadings, which `project` needs.

    Returns
    -------
    ``scores`` (samples, components), of unit length, and NaN for a sample with no calls; ``eigenvalues``, on a scale
    where all n would sum to n - 1; ``variance_explained``, as a share; ``singular_values`` of the standardised markers;
    ``region``, where a component's loadings sit in one, and otherwise empty; and ``loadings`` (variants, components),
    of unit length, for the variants that were used, whose places in `ds` are ``variant_index``.

    Examples
    --------
    >>> result = zgeno.pca(zgeno.open_dataset("cohort.zarr"), components=3)
    >>> result.scores.shape
    (60, 3)
    """
    method = one_of("PCA method", method, METHODS)
    if not 0 < tolerance < 1:
        raise InputError(f"The tolerance is {tolerance}, but must lie between 0 and 1.")
    plan = MarkerPlan.of(ds, "patterson", Thresholds(min_maf, min_call_rate), autosomes, all_contigs, use)
    size, names = plan.samples, columns.sample_ids(ds)
    count = min(10, size - 1) if components is None else components
    if not 0 < count < size:
        raise InputError(f"Cannot find {count} components: {size:,} samples have from 1 to {size - 1:,}.")
    plan, shares = pruned_plan(plan, prune), list[Any]()
    with hire() as crew:
        need = (estimator := Covariance(plan.scaling)).need(size)
        exact = method == "exact" or (method == "auto" and size <= EXACT_UP_TO and crew.fits(need))
        if exact:
            crew.require(need, f"Exact PCA of {size:,} samples", "Use the iterative method.")
            (values, vectors, called), markers = with_whole_matrix(crew, plan, estimator, partial(_decompose, count))
        else:
            values, vectors, called, markers, shares = iterated(crew, plan, count, tolerance)
        if not (rank := int(np.sum(values > 1e-6 * max(values[0], 1e-6)))):
            raise InputError(f"The samples that have calls do not differ at any of the {markers:,} variants used.")
        if rank < count:
            if components is not None:
                raise InputError(
                    f"The {markers:,} variants used give only {rank} components, not {count}. Ask for fewer."
                )
            values, vectors, count = values[:rank], vectors[:, :rank], rank
        vectors = np.ascontiguousarray(vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)]))
        variants, frequency, ploidy, products = weighed(crew, plan, shares, vectors)
    if not called.all():
        log.warning("%s samples have no calls, and so no scores: %s.", f"{np.sum(~called):,}", examples(names[~called]))
    singular = np.linalg.norm(products, axis=0)
    products /= singular

    result = xr.Dataset(
        {
            "scores": ((SAMPLES, COMPONENTS), np.where(called[:, None], vectors, np.nan)),
            "eigenvalues": (COMPONENTS, values),
            "variance_explained": (COMPONENTS, values / (size - 1)),
            "singular_values": (COMPONENTS, singular),
            "region": (COMPONENTS, _regions(ds, variants, products, prune)),
        },
        {SAMPLES: names, COMPONENTS: [f"PC{number + 1}" for number in range(count)]},
        plan.attributes(markers) | {"method": "exact" if exact else "iterative"},
    )
    if loadings:
        sites = {name: (VARIANTS, own.to_numpy()) for name, own in site_frame(ds, variants).items()}
        result = result.assign(
            loadings=((VARIANTS, COMPONENTS), products),
            frequency=(VARIANTS, frequency),
            ploidy=(VARIANTS, ploidy.astype(np.int16)),
        ).assign_coords(sites | {"variant_index": (VARIANTS, variants)})
    return result


def _decompose(count: int, sums: Products) -> tuple[Array, Array, Array]:
    size = len(matrix := sums.imputed())
    if size > 100 * max(10, count):  # a few products then cost less than reducing the whole matrix
        # The matrix is symmetric, and BLAS is quicker with the narrow factor on the left.
        return *leading_eigenpairs(lambda block: (block.T @ matrix).T, size, count, 1e-8)[:2], sums.called
    wanted = size - count, size - 1
    values, vectors = scipy.linalg.eigh(matrix.T, subset_by_index=wanted, overwrite_a=True, check_finite=False)
    return values[::-1], vectors[:, ::-1], sums.called


def _regions(ds: xr.Dataset, variants: Array, loadings: Array, pruned: bool) -> Array:
    """For each component, the stretch of one contig that stands out most in its squared loadings, if that is far."""
    contigs, regions = columns.contigs(ds), np.full(loadings.shape[1], "", object)
    codes, positions = contigs.codes[variants], columns.positions(ds)[variants]
    order = np.lexsort((positions, codes))
    order, notes = order[positions[order] > 0], []
    for number, weights in enumerate(np.square(loadings[order].T) if len(order) else ()):
        excess = weights - 2 / len(variants)
        ends = np.cumsum(excess) - 2.0 * codes[order]  # no stretch gains by crossing into another contig
        gains = ends - np.minimum.accumulate(ends - excess)
        last = int(np.argmax(gains))
        if gains[last] >= _REGIONAL_EXCESS:
            first = int(np.argmin((ends - excess)[: last + 1]))
            start, end = positions[order[[first, last]]]
            regions[number] = f"{contigs.names[codes[order[last]]]}:{start}-{end}"
            share, markers = weights[first : last + 1].sum(), (last + 1 - first) / len(variants)
            notes.append(f"PC{number + 1} has {share:.0%} in {regions[number]} ({markers:.1%} of the variants)")
    if notes:
        log.warning(
            "Some loadings sit in one region, and so may follow local LD, not ancestry: %s. %s",
            "; ".join(notes),
            "Consider leaving such regions out." if pruned else "Consider --prune (prune=True).",
        )
    return regions
