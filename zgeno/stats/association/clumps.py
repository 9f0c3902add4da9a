"""Lead variants, by LD clumping."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, require_result
from zgeno.kernels import Array
from zgeno.stats.association.columns import TRAITS
from zgeno.stats.correlations import r2_between
from zgeno.stats.linkage import read_planes
from zgeno.variants import columns
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.views import narrow

GENOME_WIDE = 5e-8
_SITE = ("chromosome", "base_pair_location", "variant_id", "effect_allele", "other_allele", "variant_index")
_EFFECT = ("beta", "standard_error", "effect_allele_frequency", "p_value", "neg_log_10_p_value", "variance_explained")


def check_clumping(p: float | None, r2: float, window_kb: float) -> None:
    if not ((p is None or 0 < p <= 1) and 0 <= r2 <= 1 and window_kb >= 0):
        raise InputError("Clumping needs a p-value above 0 and up to 1, an r2 from 0 to 1, and a window of 0 or more.")


def clump(
    ds: xr.Dataset, result: xr.Dataset, *, p: float | None = None, r2: float = 0.1, window_kb: float = 1000
) -> pd.DataFrame:
    """The lead variants of a scan: from the strongest down, each takes the significant ones that are in LD with it.

    Parameters
    ----------
    ds, result
        The dataset, and what `gwas` found in it. LD comes from the calls of each trait's analysed samples.
    p
        The greatest significant p-value. By default the threshold from permutations, or without one 5e-8.
    r2, window_kb
        A lead takes the variants of at least this r2 with it that lie within this distance.
        Those of no position count as close to all on their chromosome, and lead only if nothing takes them.

    Returns
    -------
    A row for each trait and lead, strongest first: its columns from `result`, and the ``markers``, ``start`` and
    ``end`` of its clump.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> leads = zgeno.clump(ds, zgeno.gwas(ds, "height", pheno="phenotypes.tsv"), p=0.01)
    >>> bool(leads.p_value.is_monotonic_increasing)
    True
    """
    check_clumping(p, r2, window_kb)
    require_result(result, "effect_allele_frequency", "gwas")
    result = result if TRAITS in result.dims else result.expand_dims(TRAITS, axis=-1)
    same_samples = np.array_equal(columns.sample_ids(ds), result["sample_id"].values)
    if not same_samples or result["variant_index"].values.max(initial=0) >= ds.sizes[VARIANTS]:
        raise InputError("The result is not from this dataset. Give clump the one that gwas was given.")
    tables = []
    for number, trait in enumerate(result[TRAITS].values):
        bound = p or (result["threshold"].values[number] if "threshold" in result else GENOME_WIDE)
        strengths = result["neg_log_10_p_value"].values[:, number]
        rows = np.flatnonzero(strengths >= -np.log10(bound))
        own = {name: result[name].values[rows] for name in (*_SITE, "allele_index")}
        own |= {name: result[name].values[rows, number] for name in _EFFECT}
        samples = narrow(ds, {SAMPLES: np.flatnonzero(result["analysed"].values[:, number])}) if len(rows) else ds
        leads, *extents = _clumps(samples, own, r2, 1000 * window_kb).T
        table = {"trait": np.full(len(leads), trait, object)} | {name: own[name][leads] for name in (*_SITE, *_EFFECT)}
        tables.append(pd.DataFrame(table | dict(zip(("markers", "start", "end"), extents, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _clumps(ds: xr.Dataset, found: dict[str, Array], r2: float, window: float) -> Array:
    """For each clump: the row of its lead, its size, and its first and last positions."""
    positions, strengths, clumps = found["base_pair_location"], found["neg_log_10_p_value"], []
    if not len(positions):
        return np.empty((0, 4), np.int64)
    planes = read_planes(ds, found["variant_index"], found["allele_index"])
    for contig in pd.unique(found["chromosome"]):
        rows = np.flatnonzero(found["chromosome"] == contig)
        rows = rows[np.argsort(positions[rows], kind="stable")]
        places, free = positions[rows], np.ones(len(rows), bool)
        unplaced = np.flatnonzero(places <= 0)
        # Rounding lets position decide between markers that differ only in their last digits.
        for lead in np.lexsort((-strengths[rows].round(7), places <= 0)):
            if not free[lead]:
                continue
            low, high = (
                np.searchsorted(places, max(1, places[lead] - window)),
                np.searchsorted(places, places[lead] + window, "right"),
            )
            near = np.append(unplaced, np.arange(low, high))
            free[lead] = False
            near = near[free[near]]
            members = np.append(lead, near[r2_between(planes, rows[lead], rows[near]) >= r2])
            free[members] = False
            placed = places[members][places[members] > 0]
            clumps.append((rows[lead], len(members), *((placed.min(), placed.max()) if len(placed) else (-1, -1))))
    return np.array(sorted(clumps, key=lambda own: -strengths[own[0]]), np.int64)
