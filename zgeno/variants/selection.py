"""Narrowing a dataset to regions, samples and masks, so that statistics still read the compact chunks."""

from __future__ import annotations

import logging
from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.tables import read_lines
from zgeno.variants import columns
from zgeno.variants.dosages import Dosages
from zgeno.variants.filters import Thresholds, report_dropped
from zgeno.variants.parts import Part, parts_of
from zgeno.variants.regions import Regions, variants_in
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.views import narrow

log = logging.getLogger(__name__)


def select(
    ds: xr.Dataset,
    *,
    regions: Regions | None = None,
    samples: Any = None,
    variants: Any = None,
    min_maf: float = 0.0,
    min_call_rate: float = 0.0,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Narrow a dataset. Unlike ``isel`` or ``where``, this keeps statistics on their fast path.

    Parameters
    ----------
    ds
        Any dataset in zgeno's schema.
    regions
        Keep variants that overlap these: strings such as ``"20"``, ``"20:1000"`` or ``"20:1000-2000"`` (1-based,
        inclusive), the path of a BED file, or a DataFrame of ``chrom``, ``start`` and ``end`` (0-based, as BED).
    samples
        Names or indices, kept in the order given, or a boolean mask.
    variants
        A boolean mask over the variants of `ds`, or their indices. Variants always keep their order.
    min_maf, min_call_rate
        Keep variants whose alleles other than the commonest, and whose whole calls, reach these shares among
        the selected samples.
    storage_options
        Options for the fsspec file system of a BED file.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> zgeno.select(ds, regions="2", samples=["S0007", "S0003"]).call_genotype.shape
    (300, 2, 2)
    """
    sizes = columns.genotypes(ds).sizes
    thresholds = Thresholds(min_maf, min_call_rate)
    indices = {}
    if samples is not None:
        indices[SAMPLES] = _sample_indices(ds, samples)
        log.info("Kept %s of %s samples.", f"{len(indices[SAMPLES]):,}", f"{sizes[SAMPLES]:,}")
    if regions is not None or variants is not None:
        indices[VARIANTS] = variant_indices(ds, regions, variants, storage_options)
    if indices:
        ds = narrow(ds, indices)
    if min_maf or min_call_rate:
        passing = partial(_passing, thresholds, columns.genotypes(ds).sizes[SAMPLES], columns.allele_width(ds))
        results = parallel.run(passing, parts_of(ds), "Filtering")
        kept = np.concatenate([np.empty(0, np.int64), *(own for own, _ in results)])
        report_dropped("Kept", len(kept), "variants", sum((dropped for _, dropped in results), Counter()))
        ds = narrow(ds, {VARIANTS: kept})
    return ds


def variant_indices(ds: xr.Dataset, regions: Regions | None, variants: Any, storage_options: StorageOptions) -> Array:
    """The ascending indices of the variants that are both in the regions and in the mask or list."""
    size = columns.genotypes(ds).sizes[VARIANTS]
    indices = None if variants is None else np.unique(_indices(variants, size, VARIANTS))
    dropped = Counter({"not selected": 0 if indices is None else size - len(indices)})
    if regions is not None:
        inside = variants_in(ds, regions, storage_options)
        indices = inside if indices is None else np.intersect1d(indices, inside, assume_unique=True)
        dropped["outside the regions"] = size - len(indices) - dropped.total()
    indices = np.arange(size) if indices is None else indices
    report_dropped("Selected", len(indices), "variants", dropped)
    return indices


def _indices(chosen: Any, size: int, dim: str) -> Array:
    if isinstance(chosen, slice):
        return np.arange(size)[chosen]
    values = np.atleast_1d(np.asarray(chosen))
    if values.dtype == bool:
        if values.shape != (size,):
            raise InputError(f"The mask of {dim} has the shape {values.shape}, but the dataset has {size:,} {dim}.")
        return np.flatnonzero(values)
    if values.size and (values.ndim != 1 or values.dtype.kind not in "iu"):
        raise InputError(
            f"Choose {dim} by a boolean mask or by indices, not by {values.dtype} of shape {values.shape}."
        )
    if values.size and not -size <= values.min() <= values.max() < size:
        raise InputError(f"An index of {dim} is out of range: the dataset has {size:,}.")
    return values.astype(np.int64) % max(size, 1)


def _sample_indices(ds: xr.Dataset, samples: Any) -> Array:
    names = columns.sample_ids(ds)
    if isinstance(samples, set | frozenset):
        return np.sort(_sample_indices(ds, list(samples)))
    if isinstance(samples, pd.Series) and samples.dtype == bool and not pd.api.types.is_integer_dtype(samples.index):
        return np.sort(_sample_indices(ds, list(samples.index[samples])))  # labelled, so perhaps in another order
    if isinstance(samples, slice) or np.asarray(samples).dtype.kind not in "OUST":
        indices = _indices(samples, len(names), SAMPLES)
    else:
        wanted = np.atleast_1d(columns.as_text(samples))
        indices = positions_of(wanted, names)
        if (indices < 0).any():
            error = unknown_name("sample", wanted[np.argmin(indices)], names)
            raise InputError(f"{error} ({np.sum(indices < 0):,} of the {len(wanted):,} names are unknown.)")
    if (repeated := np.flatnonzero(np.bincount(indices, minlength=1) > 1)).size:
        raise InputError(f"Some samples are chosen more than once: {examples(names[repeated])}.")
    return indices


def other_samples(ds: xr.Dataset, names: list[str]) -> Array:
    """The indices of all samples but those named."""
    return np.delete(np.arange(columns.genotypes(ds).sizes[SAMPLES]), _sample_indices(ds, set(names)))


def positions_of(wanted: Array, names: Array) -> Array:
    """Where each wanted name is among the dataset's, or -1."""
    index = pd.Index(names, object)
    if not index.is_unique:
        raise InputError(f"The dataset names some samples more than once: {examples(index[index.duplicated()])}.")
    return index.get_indexer(pd.Index(wanted, object))


def read_sample_names(url: Url, storage_options: StorageOptions = None) -> list[str]:
    """A file of one name on each line."""
    return [name for line in read_lines(Location.of(url, storage_options)) if (name := line.strip())]


def _passing(thresholds: Thresholds, samples: int, width: int, part: Part) -> tuple[Array, Counter[str]]:
    counts, called = np.zeros((len(part.variants), width), np.int64), np.zeros(len(part.variants))
    for places, tile in part.tiles(counts_suffice=not thresholds.min_call_rate):
        block = tile if places.min(initial=0) >= 0 else tile.take_samples(np.flatnonzero(places >= 0))
        counts += block.allele_counts(width)
        called += Dosages.of(block).called if thresholds.min_call_rate else 0
    total, dropped = counts.sum(axis=1), Counter[str]()
    keep = thresholds.passing((total - counts.max(axis=1)) / np.maximum(total, 1), called / max(1, samples), dropped)
    return np.asarray(part.variants)[keep], dropped
