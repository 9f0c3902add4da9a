"""Linkage disequilibrium: r2 within windows, and pruning."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from zgeno.arrays import sorted_distinct
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.stats.correlations import r2_between, untagged
from zgeno.stats.planes import Planes
from zgeno.stats.plans import MarkerPlan, report_markers
from zgeno.stats.stretches import Stretch, Trail, Window, on_stretches
from zgeno.store import parallel
from zgeno.variants import columns
from zgeno.variants.evidence import call_parts
from zgeno.variants.filters import Thresholds
from zgeno.variants.parts import Part
from zgeno.variants.schema import VARIANTS

PAIRS = "pairs"
R2 = 0.2
_MOST_PAIRS = 1 << 20  # correlated at once


def prune(
    ds: xr.Dataset,
    r2: float = R2,
    *,
    window_kb: float | None = None,
    window_variants: int | None = None,
    min_maf: float = 0.01,
    min_call_rate: float = 0.0,
) -> xr.DataArray:
    """Choose variants of which no two within a window are in linkage disequilibrium.

    Along each contig, a variant is kept unless its r2 with one that was kept in the window before it is too high.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``.
    r2
        The greatest r2, as `ld` finds it, that two kept variants may have.
    window_kb, window_variants
        Two variants share a window if they are at most so many kilobases apart, and among so many consecutive
        variants that pass the filters. With neither, it is 500 kb.
    min_maf, min_call_rate
        Leave out variants below these shares, as well as monomorphic ones.

    Returns
    -------
    Whether each variant is kept, for ``select(ds, variants=...)``.

    Examples
    --------
    >>> calls = [[[0, 0], [0, 1], [1, 1]], [[1, 1], [0, 1], [0, 0]], [[0, 1], [0, 0], [0, 1]]]
    >>> zgeno.prune(xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})).values
    array([ True, False,  True])
    """
    window, thresholds = Window.of(window_kb, window_variants), Thresholds(min_maf, min_call_rate)
    kept, dropped = np.zeros(columns.genotypes(ds).sizes[VARIANTS], bool), Counter[str]()
    kept[_pruned(ds, None, _share(r2), window, thresholds, dropped)] = True
    report_markers(int(kept.sum()), dropped, "Kept")
    return xr.DataArray(kept, dims=VARIANTS, name="kept", attrs={"r2": r2, **window.attributes(), **vars(thresholds)})


def ld(
    ds: xr.Dataset,
    min_r2: float = R2,
    *,
    window_kb: float | None = None,
    window_variants: int | None = None,
    min_maf: float = 0.01,
    min_call_rate: float = 0.0,
) -> xr.Dataset:
    """r2 of the pairs of variants within a window: the squared correlation of their counts of non-reference alleles.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``. Each pair uses the samples that are called at both.
    min_r2
        Leave out pairs of lower r2. Those that have none, since one is constant in those samples, are always left out.
    window_kb, window_variants, min_maf, min_call_rate
        As for `prune`.

    Returns
    -------
    ``r2`` (pairs), and the places in `ds` of the earlier and the later variant, ``variant_0`` and ``variant_1``.

    Examples
    --------
    >>> calls = [[[0, 0], [0, 1], [1, 1]], [[0, 0], [0, 0], [0, 1]]]
    >>> zgeno.ld(xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})).r2.values
    array([0.75])
    """
    window, thresholds = Window.of(window_kb, window_variants), Thresholds(min_maf, min_call_rate)
    found, dropped = on_stretches(ds, None, partial(_pairs, _share(min_r2), window, thresholds), "LD")
    report_markers(sum(used for _, used in found), dropped)
    first, second, values = map(np.concatenate, zip(*(piece for own in found for piece in own[0]), strict=True))
    return xr.Dataset(
        {"r2": (PAIRS, values)},
        {"variant_0": (PAIRS, first), "variant_1": (PAIRS, second)},
        {"min_r2": min_r2, **window.attributes(), **vars(thresholds)},
    )


def pruned_plan(plan: MarkerPlan, wanted: bool) -> MarkerPlan:
    """If that is `wanted`, with only the variants that `prune` keeps by default."""
    if wanted not in (True, False, None):
        raise InputError(
            "prune= is True or False. For another r2 or window, select the variants that zgeno.prune keeps."
        )
    if not wanted:
        return plan
    dropped = plan.dropped.copy()
    kept = _pruned(plan.evidence.ds, plan.wanted, R2, Window(), plan.scaling.thresholds, dropped)
    return replace(plan, wanted=kept, dropped=dropped, options=plan.options | {"prune": 1})


def _pruned(
    ds: xr.Dataset, wanted: Array | None, r2: float, window: Window, thresholds: Thresholds, dropped: Counter[str]
) -> Array:
    """The ascending variants that pruning keeps, of all or of the `wanted`."""
    found, own = on_stretches(ds, wanted, partial(_prune, r2, window, thresholds), "Pruning")
    dropped.update(own)
    return np.sort(np.concatenate([np.empty(0, np.int64), *found]))


def read_planes(ds: xr.Dataset, variants: Array, alleles: Array | None = None) -> Planes:
    """The markers of some variants and ALT indices (all ALTs by default), in the order given, for `r2_between`."""
    order = np.argsort(variants, kind="stable")
    read = partial(_read_part, variants[order], None if alleles is None else alleles[order].astype(np.int64))
    pieces = parallel.run(read, call_parts(ds, sorted_distinct(variants), say=False))
    return Planes.join([piece for own in pieces for piece in own]).take(np.argsort(order))


def _read_part(variants: Array, alleles: Array | None, part: Part) -> list[Planes]:
    pieces = []
    for own, block in part.blocks():
        chosen = slice(*np.searchsorted(variants, [own[0], own[-1] + 1]))
        pieces.append(
            Planes.of(block, np.searchsorted(own, variants[chosen]), None if alleles is None else alleles[chosen])
        )
    return pieces


def _share(r2: float) -> float:
    if not 0 <= r2 <= 1:
        raise InputError(f"The bound on r2 is {r2}, but must lie from 0 to 1.")
    return float(r2)


def _prune(r2: float, window: Window, thresholds: Thresholds, stretch: Stretch) -> tuple[Array, Counter[str]]:
    trail, found, dropped = Trail(window), [], Counter[str]()
    for new, markers in stretch.markers(thresholds, dropped):
        places, planes, firsts = trail.before(new, markers)
        held = len(firsts) - new.shape[1]
        kept = untagged(planes, held, firsts, r2)
        found.append(places[0, kept[held:]])
        dropped[f"with r2 above {r2:g}"] += len(firsts) - len(kept)
        trail.hold(places, planes, firsts, kept)
    return np.concatenate(found), dropped


def _pairs(
    least: float, window: Window, thresholds: Thresholds, stretch: Stretch
) -> tuple[tuple[list[tuple[Array, Array, Array]], int], Counter[str]]:
    trail, found, used, dropped = Trail(window), [], 0, Counter[str]()
    for new, markers in stretch.markers(thresholds, dropped):
        places, planes, firsts = trail.before(new, markers)
        fresh = np.arange(len(firsts) - new.shape[1], len(firsts))
        for own in np.split(fresh, np.flatnonzero(np.diff(np.cumsum(fresh - firsts[fresh]) // _MOST_PAIRS)) + 1):
            later = np.repeat(own, counts := own - firsts[own])
            earlier = np.arange(len(later)) + np.repeat(firsts[own] - offsets_from(counts)[:-1], counts)
            values = r2_between(planes, later, earlier)
            high = np.flatnonzero(values >= least)
            found.append((places[0, earlier[high]], places[0, later[high]], values[high]))
        used += len(fresh)
        trail.hold(places, planes, firsts, np.arange(len(firsts)))
    return (found, used), dropped
