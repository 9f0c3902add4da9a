"""Kinship matrices."""

from __future__ import annotations

from operator import methodcaller
from typing import Any, NamedTuple

import xarray as xr

from zgeno.errors import InputError, one_of
from zgeno.kernels import Array
from zgeno.stats import covariances, pc_relate, sharing, tiling
from zgeno.stats.crews import Crew, Need, hire
from zgeno.stats.kinship_store import DIMS, write_kinship
from zgeno.stats.linkage import pruned_plan
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.sums import KINSHIP, Estimator, with_whole_matrix
from zgeno.store.locations import StorageOptions, Url
from zgeno.variants import columns
from zgeno.variants.evidence import CALLS, DOSAGES
from zgeno.variants.filters import Thresholds

METHODS = (*covariances.METHODS, *sharing.METHODS, pc_relate.METHOD)


def kinship(
    ds: xr.Dataset,
    method: str = "gcta",
    *,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    prune: bool = False,
    autosomes: int | None = None,
    all_contigs: bool = False,
    use: str | None = None,
    pca: Any = None,
    components: int | None = None,
    store: Url | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> xr.DataArray:
    """The samples' relatedness, from counts of non-reference alleles at polymorphic autosomal sites.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``. A sample with no calls has NaN throughout.
    method
        ``"gcta"``: markers scaled by their binomial variance, averaged over those called in both samples.
        ``"patterson"``: the PCA covariance, with means imputed, scaled to a trace of n - 1.
        ``"centered"`` and ``"standardized"``: GEMMA's ``-gk 1`` and ``-gk 2``, with means imputed.
        ``"king"``: the KING-robust kinship coefficient. ``"ibs"``: the share of alleles identical by state.
        ``"ibd"``: PLINK's method of moments, with ``k0`` and ``k1`` as coordinates.
        ``"beta"``: Weir and Goudet's individual beta, with inbreeding on the diagonal.
        ``"pcrelate"``: PC-Relate, with ``k0`` and ``k2`` as coordinates. It needs `pca`.
    min_maf, min_call_rate
        Leave out variants below these shares. GEMMA's own defaults are 0.01 and 0.95.
    prune
        Use only the variants that `prune` keeps with its default r2 and window.
    autosomes
        The species' number of autosomes, where the four numbers after it stand for X, Y, XY and MT.
        It is 22 for PLINK input unless given.
    all_contigs
        Use sex chromosomes and mitochondria too.
    use
        ``"calls"`` or ``"dosages"``; by default calls if the dataset has them. The last five methods need calls.
    pca, components
        For PC-Relate: a result of `pc_air`, the prefix of its files or any table of scores; and how many of its
        components to use, if not all.
    store
        Write the matrix to this path or URL as Zarr, and return a lazy view of it. It need not fit in memory.
    overwrite
        Replace a store that is there.
    storage_options
        Options for the fsspec file system of `store` and `pca`.

    Examples
    --------
    >>> ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), [[[0, 0], [1, 1]]])})
    >>> zgeno.kinship(ds, method="centered").values
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    plan, estimator = Estimate.of(
        ds, method, min_maf, min_call_rate, prune, autosomes, all_contigs, use, pca, components, storage_options
    )
    names = columns.sample_ids(ds)
    matrices, markers = (
        _in_memory(plan, estimator)
        if store is None
        else write_kinship(plan, estimator, names, store, overwrite, storage_options)
    )
    coords = dict.fromkeys(DIMS, names) | {name: (DIMS, matrices[name]) for name in estimator.names[1:]}
    return xr.DataArray(matrices[KINSHIP], coords, DIMS, name=KINSHIP, attrs=plan.attributes(markers))


class Estimate(NamedTuple):
    """The markers and the estimator that `kinship`'s arguments stand for."""

    plan: MarkerPlan
    estimator: Estimator

    @classmethod
    def of(
        cls,
        ds: xr.Dataset,
        method: str,
        min_maf: float,
        min_call_rate: float,
        prune: bool,
        autosomes: int | None,
        all_contigs: bool,
        use: str | None = None,
        pca: Any = None,
        components: int | None = None,
        storage_options: StorageOptions = None,
    ) -> Estimate:
        if (name := _known(method)) not in covariances.METHODS:
            if use is not None and use.lower() == DOSAGES:
                raise InputError(f"The method {name!r} counts calls, and cannot use dosages.")
            use = use or CALLS
        thresholds = Thresholds(min_maf, min_call_rate)
        if name == pc_relate.METHOD:
            thresholds = Thresholds(max(min_maf, pc_relate.LEAST_FREQUENCY), min_call_rate)
        elif pca is not None or components is not None:
            raise InputError(f"Only the method {pc_relate.METHOD!r} takes principal components, not {name!r}.")
        plan = MarkerPlan.of(ds, name, thresholds, autosomes, all_contigs, use)
        estimator: Estimator
        if name == pc_relate.METHOD:
            estimator = pc_relate.PcRelate.of(ds, thresholds, pca, components, storage_options)
            plan.options["components"] = estimator.design.shape[1] - 1
        else:
            estimator = (
                sharing.Sharing(name, thresholds) if name in sharing.METHODS else covariances.Covariance(plan.scaling)
            )
        return cls(pruned_plan(plan, prune), estimator)


def matrix_names(method: str) -> tuple[str, ...]:
    """What a method estimates, kinship first."""
    return {sharing.IBD: sharing.IBD_NAMES, pc_relate.METHOD: pc_relate.PcRelate.names}.get(_known(method), (KINSHIP,))


def _known(method: str) -> str:
    return one_of("kinship method", str(method).replace("-", ""), METHODS)


def _in_memory(plan: MarkerPlan, estimator: Estimator) -> tuple[dict[str, Array], int]:
    result = Need.of_matrices(plan.samples, len(estimator.names) + 0.1)  # with some room for tiles
    advice = "Write it as Zarr, with -o NAME.zarr (store=), list only the related pairs, or select fewer samples."
    Crew().require(result, f"Kinship of {plan.samples:,} samples", advice)
    with hire() as crew:
        if crew.fits(estimator.need(plan.samples)):
            return with_whole_matrix(crew, plan, estimator, methodcaller("finish"))
        taken = 8 * len(estimator.names) * plan.samples**2
        return tiling.assemble(plan, estimator, tiling.Tiling.fitting(crew, plan, estimator, taken))
