"""The pairs of samples whose kinship is high, found a tile at a time."""

from __future__ import annotations

import logging
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from zgeno.errors import InputError, counted, examples
from zgeno.kernels import Array
from zgeno.stats.crews import hire
from zgeno.stats.linkage import PAIRS
from zgeno.stats.relatedness import Estimate
from zgeno.stats.saved_components import UNRELATED
from zgeno.stats.sums import KINSHIP, Sums, Tile, with_whole_matrix
from zgeno.stats.tiling import Tiling, with_each_tile
from zgeno.stats.unrelated import independent_set
from zgeno.store.locations import StorageOptions
from zgeno.variants import columns
from zgeno.variants.schema import SAMPLES

log = logging.getLogger(__name__)

THIRD_DEGREE = 2**-4.5
# What each method gives for a kinship coefficient of 1, where it has such a scale.
_SCALES = {"king": 1, "ibd": 1, "pcrelate": 1, "beta": 1, "gcta": 2, "patterson": 2, "standardized": 2}
TILE_BYTES = 1 << 29


def related_pairs(
    ds: xr.Dataset,
    method: str = "king",
    threshold: float | None = None,
    *,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    prune: bool = False,
    autosomes: int | None = None,
    all_contigs: bool = False,
    use: str | None = None,
    pca: Any = None,
    components: int | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """The pairs whose `kinship` is above a threshold, and a large set of samples that holds none of them.

    The matrix is made in tiles of at most 512 MiB, of which only these pairs are kept.

    Parameters
    ----------
    ds, method, min_maf, min_call_rate, prune, autosomes, all_contigs, use, pca, components, storage_options
        As for `kinship`.
    threshold
        On the method's own scale. By default it lies between relatives of the third and fourth degrees: 0.0442, or
        twice that for ``"gcta"``, ``"patterson"`` and ``"standardized"``. ``"ibs"`` and ``"centered"`` have no default.

    Returns
    -------
    ``kinship`` (pairs) of ``sample_0`` and ``sample_1``, with the method's other estimates; and ``unrelated``
    (samples), for ``select(ds, samples=...)``. A sample whose kinships are all NaN is not among the unrelated.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr").isel(samples=[0, 1, 2, 0])
    >>> found = zgeno.related_pairs(ds.assign_coords(samples=["A", "B", "C", "twin"]), threshold=0.4)
    >>> found.sample_1.values, found.kinship.values, found.unrelated.values
    (array(['twin'], dtype=object), array([0.5]), array([ True,  True,  True, False]))
    """
    estimate = Estimate.of(
        ds, method, min_maf, min_call_rate, prune, autosomes, all_contigs, use, pca, components, storage_options
    )
    return relatives_of(estimate, threshold)


def relatives_of(estimate: Estimate, threshold: float | None, divergent_first: bool = False) -> xr.Dataset:
    """With `divergent_first`, of two relatives the one is kept that has more kinships below minus the threshold."""
    plan, estimator = estimate
    if threshold is None and plan.method not in _SCALES:
        raise InputError(f"{plan.method!r} is not on the scale of a kinship coefficient. Give a threshold.")
    threshold = _SCALES[plan.method] * THIRD_DEGREE if threshold is None else threshold
    if not np.isfinite(threshold):
        raise InputError(f"The threshold is {threshold}, but must be a number.")
    need, find = estimator.need(plan.samples), partial(_find, threshold)
    with hire() as crew:
        if need.each <= TILE_BYTES and crew.fits(need):
            whole, markers = with_whole_matrix(crew, plan, estimator, find)
            tiles = [whole]
        else:
            tiles, markers = with_each_tile(plan, estimator, Tiling.fitting(crew, plan, estimator, 0, TILE_BYTES), find)
    known, divergent = tallies = np.zeros((2, plan.samples), np.int64)
    for own in tiles:
        tallies[:, own.tile.rows] += own.down
        tallies[:, own.tile.columns] += own.across
    pairs = {name: np.concatenate([own.pairs[name] for own in tiles]) for name in tiles[0].pairs}
    first, second, names = pairs.pop("first"), pairs.pop("second"), columns.sample_ids(plan.evidence.ds)
    if not known.all():
        log.warning(
            "%s samples have no kinship with any other, for want of %scalls: %s.",
            *(f"{np.sum(known == 0):,}", "heterozygous " * (plan.method == "king"), examples(names[known == 0])),
        )
    ranks = np.argsort(np.argsort(-divergent * divergent_first, kind="stable"))
    unrelated, order = independent_set(first, second, ranks, known > 0), np.lexsort((second, first))
    log.info(
        "Found %s above %.3g. Keeping %s of the %s samples leaves no such pair.",
        *(counted(len(first), "pairs"), threshold, f"{unrelated.sum():,}", f"{plan.samples:,}"),
    )
    return xr.Dataset(
        {name: (PAIRS, values[order]) for name, values in pairs.items()} | {UNRELATED: (SAMPLES, unrelated)},
        {"sample_0": (PAIRS, names[first[order]]), "sample_1": (PAIRS, names[second[order]]), SAMPLES: names},
        plan.attributes(markers) | {"threshold": threshold},
    )


class _Found(NamedTuple):
    tile: Tile
    pairs: dict[str, Array]
    down: Array  # for each row, its kinships that are known, and those below minus the threshold
    across: Array


def _find(threshold: float, sums: Sums) -> _Found:
    matrices, tile = sums.finish(), sums.tile
    values = matrices[KINSHIP]
    below = np.tri(len(values), k=-1, dtype=bool) if tile.is_diagonal else True
    rows, columns = np.nonzero((values > threshold) & below)
    pairs = {"first": tile.columns.start + columns, "second": tile.rows.start + rows}
    pairs |= {name: matrix[rows, columns] for name, matrix in matrices.items()} | sums.details(rows, columns)
    flags = ~np.isnan(values) & below, (values < -threshold) & below
    down, across = (np.array([own.sum(axis, np.int32) for own in flags]) for axis in (1, 0))
    return _Found(tile, pairs, down, across)
