"""Kinship matrices."""

from __future__ import annotations

import numpy as np
import xarray as xr

from zgeno.errors import unknown_name
from zgeno.kernels import Array
from zgeno.stats import tiling
from zgeno.stats.crews import Crew, Need, hire
from zgeno.stats.kinship_store import DIMS, NAME, write_kinship
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.sums import need_of, with_whole_matrix
from zgeno.store.locations import StorageOptions, Url
from zgeno.variants import columns
from zgeno.variants.filters import Thresholds

METHODS = ("gcta", "patterson", "centered", "standardized")


def kinship(
    ds: xr.Dataset,
    method: str = "gcta",
    *,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    autosomes: int | None = None,
    all_contigs: bool = False,
    store: Url | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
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
    store
        Write the matrix to this path or URL as Zarr, and return a lazy view of it. It need not fit in memory.
    overwrite
        Replace a store that is there.
    storage_options
        Options for the fsspec file system of `store`.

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
    names = columns.sample_ids(ds)
    matrix, markers = (
        _in_memory(plan) if store is None else write_kinship(plan, names, store, overwrite, storage_options)
    )
    attrs = {"method": plan.method, "markers": markers}
    return xr.DataArray(matrix, dict.fromkeys(DIMS, names), DIMS, name=NAME, attrs=attrs)


def _in_memory(plan: MarkerPlan) -> tuple[Array, int]:
    result = Need.of_matrices(plan.samples, 1.1)  # with some room for tiles
    advice = "Write it as Zarr, with -o NAME.zarr (store=), or select fewer samples."
    Crew().require(result, f"Kinship of {plan.samples:,} samples", advice)
    with hire() as crew:
        if crew.fits(need_of(plan.method, plan.samples)):
            return with_whole_matrix(crew, plan, np.asarray)
        return tiling.assemble(plan, tiling.Tiling.fitting(crew, plan, 8 * plan.samples**2))
