"""Narrowing and filtering a dataset, so that statistics still read the compact chunks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.arrays import sorted_distinct
from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions
from zgeno.variants import columns
from zgeno.variants.batch import require_distinct
from zgeno.variants.conditions import parse_conditions
from zgeno.variants.dosages import absences_in
from zgeno.variants.evidence import DosagePart, Evidence, MarkerPart, call_parts
from zgeno.variants.filters import ROUNDING, Bounds, allele_statistics, report_dropped
from zgeno.variants.hardy_weinberg import Panel
from zgeno.variants.masking import mask_calls, report_masked
from zgeno.variants.pedigrees import Pedigree
from zgeno.variants.regions import Regions, variants_in
from zgeno.variants.sample_tables import listed_samples
from zgeno.variants.schema import GENOTYPE, SAMPLES, VARIANTS
from zgeno.variants.site_filters import Listed, Names, SiteFilters, listed_types
from zgeno.variants.variant_lists import listed_variants
from zgeno.variants.views import narrow


def select(
    ds: xr.Dataset,
    *,
    regions: Regions | None = None,
    samples: Any = None,
    variants: Any = None,
    ids: Names | os.PathLike[str] | None = None,
    filters: Names | None = None,
    types: Names | None = None,
    min_alleles: int | None = None,
    max_alleles: int | None = None,
    where: str | Sequence[str] = (),
    min_dp: float | None = None,
    min_gq: float | None = None,
    min_sample_call_rate: float = 0.0,
    min_call_rate: float = 0.0,
    min_maf: float = 0.0,
    max_maf: float | None = None,
    min_mac: int = 0,
    max_mac: int | None = None,
    min_af: float = 0.0,
    max_af: float | None = None,
    min_ac: int = 0,
    max_ac: int | None = None,
    min_hwe: float = 0.0,
    autosomes: int | None = None,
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
        Names, indices or the ``Path`` of a list, kept in the order given; or a boolean mask.
    variants
        A boolean mask over the variants of `ds`, their indices, or a table of them (a path or a DataFrame) such as
        ``zgeno prune`` and ``zgeno qc`` write, where a ``^`` before the path leaves them out. They keep their order.
    ids, filters, types
        Keep variants that have any of these IDs (or those in the file at a ``Path``), FILTER values (``"."`` is
        none), or types (``snps``, ``mnps``, ``indels``, ``bnd``, ``overlap``, ``other``, ``ref``). Each is a list or a
        comma-separated string, and a leading ``^`` leaves those variants out instead.
    min_alleles, max_alleles
        Bounds on the alleles that a site lists, REF included.
    where
        Conditions on site or sample columns, such as ``"R2>0.8 && !DB"`` or ``"sex=2"``, which must all hold.
    min_dp, min_gq
        Make a call missing if its FORMAT/DP or FORMAT/GQ is lower.
    min_sample_call_rate
        Keep samples that have a whole call at this share of the variants that the options above leave.
    min_call_rate
        Keep variants with a whole call in this share of the samples that are left.
    min_maf, max_maf, min_mac, max_mac
        Bounds on the share and the count of a variant's called alleles that are not its commonest.
    min_af, max_af, min_ac, max_ac
        The same for those that are not REF.
    min_hwe
        The least p-value of the exact Hardy-Weinberg test, as `qc` makes it: in founders, and on X in females.
    autosomes
        For that test, the four contig numbers after this one are X, Y, XY and MT. It is 22 for PLINK input.
    storage_options
        Options for the fsspec file system of a file of regions, IDs or variants.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> zgeno.select(ds, regions="2", samples=["S0007", "S0003"]).call_genotype.shape
    (300, 2, 2)
    """
    bounds = Bounds.of(
        min_call_rate=min_call_rate,
        min_maf=min_maf,
        max_maf=max_maf,
        min_mac=min_mac,
        max_mac=max_mac,
        min_af=min_af,
        max_af=max_af,
        min_ac=min_ac,
        max_ac=max_ac,
        min_hwe=min_hwe,
    )
    Bounds.of(min_call_rate=min_sample_call_rate)
    sites = SiteFilters(
        None if ids is None else Listed.of(ids, storage_options),
        None if filters is None else Listed.of(filters),
        None if types is None else listed_types(types),
        min_alleles,
        max_alleles,
    )
    least = {key: value for key, value in (("DP", min_dp), ("GQ", min_gq)) if value is not None}
    sizes, conditions = columns.genotypes(ds).sizes, list(parse_conditions(ds, () if where is None else where))
    on_sites, on_samples = ([own for own in conditions if own.dim == dim] for dim in (VARIANTS, SAMPLES))
    indices, dropped = {}, {dim: Counter[str]() for dim in (VARIANTS, SAMPLES)}
    if isinstance(samples, os.PathLike):
        samples = listed_samples(ds, Location.of(samples, storage_options))
    if samples is not None:
        indices[SAMPLES] = sample_indices(ds, samples)
        dropped[SAMPLES]["not selected"] = sizes[SAMPLES] - len(indices[SAMPLES])
    if regions is not None or variants is not None or sites != SiteFilters():
        indices[VARIANTS] = sites.apply(
            ds, _variants_among(ds, regions, variants, storage_options, dropped[VARIANTS]), dropped[VARIANTS]
        )
    given, ds = ds.variables.get(GENOTYPE), narrow(ds, indices) if indices else ds
    for condition in conditions:
        ds = _kept(ds, condition.dim, condition.passing(ds), f"failing {condition.text}", dropped)

    # Masks are laid over the stored arrays last, so that narrowing keeps those provably stored.
    if min_sample_call_rate:
        passing = _call_rates(mask_calls(ds, least)) >= min_sample_call_rate - ROUNDING
        ds = _kept(ds, SAMPLES, passing, f"with call rate below {min_sample_call_rate:g}", dropped)
    report_masked(ds, least)
    if bounds:
        ds = narrow(ds, {VARIANTS: _within(mask_calls(ds, least), bounds, autosomes, dropped[VARIANTS])})
    ds, sizes = mask_calls(ds, least), columns.genotypes(ds).sizes
    chose_samples = samples is not None or bool(on_samples) or min_sample_call_rate > 0
    if chose_samples:
        report_dropped("Kept", sizes[SAMPLES], SAMPLES, dropped[SAMPLES])
    if VARIANTS in indices or on_sites or bounds:
        report_dropped("Kept", sizes[VARIANTS], VARIANTS, dropped[VARIANTS])
    if (samples is not None or least) and GENOTYPE in ds.variables:
        ds = ds.copy() if ds.variables[GENOTYPE] is given else ds
        ds.variables[GENOTYPE].encoding[columns.COUNTED_SAMPLES] = -1
    return ds


def variant_indices(
    ds: xr.Dataset, regions: Regions | None, variants: Any, ids: Any, storage_options: StorageOptions
) -> Array:
    """The ascending indices of the variants that `select` would keep for these three."""
    dropped, sites = Counter[str](), SiteFilters(None if ids is None else Listed.of(ids, storage_options))
    indices = sites.apply(ds, _variants_among(ds, regions, variants, storage_options, dropped), dropped)
    report_dropped("Selected", len(indices), VARIANTS, dropped)
    return indices


def _variants_among(
    ds: xr.Dataset, regions: Regions | None, variants: Any, storage_options: StorageOptions, dropped: Counter[str]
) -> Array:
    size = columns.genotypes(ds).sizes[VARIANTS]
    if isinstance(variants, str | os.PathLike | pd.DataFrame):
        variants = listed_variants(ds, variants, storage_options)
    indices = None if variants is None else sorted_distinct(checked_indices(variants, size, VARIANTS))
    dropped["not selected"] = 0 if indices is None else size - len(indices)
    if regions is not None:
        inside = variants_in(ds, regions, storage_options)
        indices = inside if indices is None else np.intersect1d(indices, inside, assume_unique=True)
        dropped["outside the regions"] = size - len(indices) - dropped.total()
    return np.arange(size) if indices is None else indices


def _kept(ds: xr.Dataset, dim: str, passing: Array, reason: str, dropped: dict[str, Counter[str]]) -> xr.Dataset:
    dropped[dim][reason] += int(np.count_nonzero(~passing))
    return ds if passing.all() else narrow(ds, {dim: np.flatnonzero(passing)})


def checked_indices(chosen: Any, size: int, dim: str) -> Array:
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


def sample_indices(ds: xr.Dataset, samples: Any) -> Array:
    names = columns.sample_ids(ds)
    if isinstance(samples, set | frozenset):
        return np.sort(sample_indices(ds, list(samples)))
    if (labelled := columns.by_sample_name(samples)) is not None and labelled.dtype == bool:
        return np.sort(sample_indices(ds, np.array(labelled.index[labelled], object)))
    if isinstance(samples, slice) or np.asarray(samples).dtype.kind not in "OUST":
        indices = checked_indices(samples, len(names), SAMPLES)
    else:
        wanted = np.atleast_1d(columns.as_text(samples))
        indices = _positions_of(wanted, names)
        if (indices < 0).any():
            error = unknown_name("sample", wanted[np.argmin(indices)], names)
            raise InputError(f"{error} ({np.sum(indices < 0):,} of the {len(wanted):,} names are unknown.)")
    if (repeated := np.flatnonzero(np.bincount(indices, minlength=1) > 1)).size:
        raise InputError(f"Some samples are chosen more than once: {examples(names[repeated])}.")
    return indices


def other_samples(ds: xr.Dataset, names: list[str]) -> Array:
    """The indices of all samples but those named."""
    return np.delete(np.arange(columns.genotypes(ds).sizes[SAMPLES]), sample_indices(ds, set(names)))


def _positions_of(wanted: Array, names: Array) -> Array:
    """Where each wanted name is among the dataset's, or -1."""
    places = dict(zip(names.tolist(), range(len(names)), strict=True))
    if len(places) < len(names):
        require_distinct(names.tolist(), "The dataset")
    return np.array([places.get(name, -1) for name in wanted], np.int64)


def _within(ds: xr.Dataset, bounds: Bounds, autosomes: int | None, dropped: Counter[str]) -> Array:
    panel = Panel.of(ds, Pedigree.of(ds), autosomes) if "hwe" in bounds.least else None
    passing = partial(_passing, bounds, columns.genotypes(ds).sizes[SAMPLES], columns.allele_width(ds), panel)
    parts = Evidence.of(ds, say=False).parts()
    results = parallel.run(
        passing, list(zip(parts, call_parts(ds, say=False) if panel else parts, strict=True)), "Filtering"
    )
    for _, own in results:
        dropped.update(own)
    return np.concatenate([np.empty(0, np.int64), *(kept for kept, _ in results)])


def _passing(
    bounds: Bounds, samples: int, width: int, panel: Panel | None, parts: tuple[MarkerPart, Any]
) -> tuple[Array, Counter[str]]:
    """`parts` are the same variants twice: as they are counted, and as calls."""
    counts, called = _counts(parts[0], width, "call_rate" in bounds.least)
    total, dropped = counts.sum(axis=1), Counter[str]()
    statistics = allele_statistics(total, total - counts.max(axis=1), total - counts[:, 0])
    statistics["call_rate"] = called / max(1, samples)
    if panel:
        statistics["hwe"] = np.concatenate([panel.p_values(*own) for own in parts[1].blocks()])
    return np.asarray(parts[0].variants)[bounds.passing(statistics, dropped)], dropped


def _counts(part: MarkerPart, width: int, needs_calls: bool) -> tuple[Array, Array]:
    """Of each variant's alleles, and of its whole calls if they are needed."""
    if isinstance(part, DosagePart):
        found = [(dosages.allele_counts(width), dosages.called()) for _, dosages in part.blocks()]
        return np.concatenate([own for own, _ in found]), np.concatenate([own for _, own in found])
    counts, called = np.zeros((len(part.variants), width), np.int64), np.zeros(len(part.variants))
    for places, tile in part.tiles(counts_suffice=not needs_calls):
        block = tile if places.min(initial=0) >= 0 else tile.take_samples(np.flatnonzero(places >= 0))
        counts += block.allele_counts(width)
        called += absences_in(block).called if needs_calls else 0
    return counts, called


def _call_rates(ds: xr.Dataset) -> Array:
    """Each sample's share of whole calls."""
    variants, samples, _ = columns.genotypes(ds).shape
    missing = parallel.run_in_lanes(
        partial(_count_missing, samples), Evidence.of(ds, say=False).parts(), "Filtering samples"
    )
    return 1 - np.sum(missing, axis=0) / max(1, variants)


def _count_missing(samples: int, parts: Iterator[MarkerPart]) -> Array:
    missing = np.zeros(samples)
    for dosages in (absences_in(block) for part in parts for _, block in part.blocks()):
        usual, listed = np.isnan(dosages.usual), slice(dosages.first[-1])
        changes = np.isnan(dosages.value[listed]).astype(np.int8) - np.repeat(usual, np.diff(dosages.first))
        missing += usual.sum() + np.bincount(dosages.sample[listed], changes, samples)
    return missing
