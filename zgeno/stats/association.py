"""Genome-wide association with a linear mixed model."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.designs import build_designs
from zgeno.stats.markers import autosomal, read_contigs
from zgeno.stats.scans import SINGLE_CHROMOSOME, Fold, Genome, Tests, run_scans
from zgeno.store.locations import StorageOptions
from zgeno.variants import columns
from zgeno.variants.batch import Categories
from zgeno.variants.filters import Thresholds
from zgeno.variants.parts import parts_of
from zgeno.variants.regions import Regions
from zgeno.variants.sample_tables import SampleTable, sample_columns
from zgeno.variants.schema import VARIANTS
from zgeno.variants.selection import variant_indices
from zgeno.variants.views import narrow

log = logging.getLogger(__name__)

TRAITS = "traits"
SITE_COLUMNS = ("chromosome", "base_pair_location", "effect_allele", "other_allele")
_SMALL_CONTIG = 0.01  # of the autosomal variants
_POOLS = 20


def gwas(
    ds: xr.Dataset,
    traits: str | Sequence[str],
    covariates: str | Sequence[str] = (),
    *,
    pheno: SampleTable | None = None,
    loco: bool = True,
    regions: Regions | None = None,
    variants: Any = None,
    ids: Any = None,
    min_maf: float = 0.01,
    min_call_rate: float = 0.95,
    missing: str | Sequence[str] = (),
    autosomes: int | None = None,
    all_contigs: bool = False,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Test each ALT for association, with GEMMA's exact mixed model: REML for each marker, and a Wald test.

    Parameters
    ----------
    ds
        The whole genome, from which the kinship matrix (GEMMA's ``centered``) is made.
    traits, covariates
        Names of columns of `pheno`, or of sample variables, with or without their ``sample_`` prefix.
        A covariate of text is coded as categories. A sample is analysed if it has the trait and every covariate.
    pheno
        A file or DataFrame with sample IDs in its first column, or as its index.
    loco
        Leave each tested chromosome out of the kinship matrix. Many small contigs are left out in pools.
    regions, variants, ids
        Test only these, given as for `select`. Kinship still comes from all of `ds`.
    min_maf, min_call_rate
        Leave out markers below these shares among the analysed samples. Missing calls take the mean.
    missing
        Further codes for a missing value, such as ``"-9"``.
    autosomes, all_contigs
        Which contigs kinship uses, as for `kinship`. All are tested.
    storage_options
        Options for the fsspec file system of `pheno` and `regions`.

    Returns
    -------
    Over (variants, traits): ``beta`` for each copy of ALT, ``standard_error``, ``p_value``,
    ``neg_log_10_p_value``, ``effect_allele_frequency`` and ``n``. There is a row for each ALT tested, named by
    GWAS-SSF's site columns and by ``variant_index``, its place in `ds`. Over traits: ``heritability``,
    ``genomic_inflation`` and ``samples_analysed``.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> result = zgeno.gwas(ds, traits=["height"], covariates=["sex"], pheno="phenotypes.tsv")
    >>> result.p_value.dims
    ('variants', 'traits')
    """
    traits, covariates, missing = (
        [own] if isinstance(own, str) else list(map(str, own)) for own in (traits, covariates, missing)
    )
    if not traits:
        raise InputError("Name at least one trait.")
    if repeated := [name for name, count in Counter([*traits, *covariates]).items() if count > 1]:
        raise InputError(f"Named more than once among the traits and covariates: {examples(repeated)}.")
    thresholds = Thresholds(min_maf, min_call_rate)
    contigs, not_autosomal = read_contigs(ds), Counter[str]()
    found = sample_columns(ds, [*traits, *covariates], pheno, missing, storage_options)
    designs = build_designs(found[: len(traits)], found[len(traits) :], minus_nine_is_real=bool(missing))

    for_kinship = np.ones(len(contigs.codes), bool) if all_contigs else autosomal(ds, contigs, autosomes, not_autosomal)
    tested = np.full(len(for_kinship), regions is None and variants is None and ids is None)
    if not tested.all():
        tested[variant_indices(ds, regions, variants, ids, storage_options)] = True
    folds = _folds(ds, contigs, for_kinship, tested) if loco else []
    whole = parts_of(ds, np.flatnonzero(tested & ~for_kinship if loco else tested))
    kinship_parts = parts_of(ds, np.flatnonzero(for_kinship))
    scans = run_scans(designs, thresholds, Genome(kinship_parts, not_autosomal, whole, folds))

    result = _assemble(ds, contigs, [tests for tests, _ in scans])
    result.coords[TRAITS] = np.array([name for design in designs for name in design.names], object)
    result["heritability"] = TRAITS, np.concatenate([heritability for _, heritability in scans])
    result["genomic_inflation"] = (
        TRAITS,
        special.chdtri(1, np.nanmedian(result.p_value.values, axis=0)) / special.chdtri(1, 0.5),
    )
    result["samples_analysed"] = TRAITS, [len(design.samples) for design in designs for _ in design.names]
    return result.sel({TRAITS: traits}).assign_attrs(loco=int(loco))


def pool_contigs(counts: Array) -> Array:
    """The fold of each contig, given its variants, or -1 if it has none.

    If there are many small contigs, neighbours share a fold, which costs the matrix a twentieth of its markers.
    """
    present = counts > 0
    small = present & (counts < _SMALL_CONTIG * counts.sum())
    labels = np.arange(len(counts))
    if small.sum() > _POOLS:
        before = np.cumsum(counts[small]) - counts[small]
        labels[small] = len(counts) + before * _POOLS // counts.sum()
        log.info("Pooled %s small contigs into %d groups to leave out.", f"{small.sum():,}", len(set(labels[small])))
    folds = np.full(len(counts), -1)
    folds[present] = np.unique(labels[present], return_inverse=True)[1]
    return folds


def _folds(ds: xr.Dataset, contigs: Categories, for_kinship: Array, tested: Array) -> list[Fold]:
    fold_of_contig = pool_contigs(np.bincount(contigs.codes[for_kinship], minlength=len(contigs.names)))
    fold_of_variant = fold_of_contig[contigs.codes]
    folds = []
    for number in np.unique(fold_of_variant[tested & for_kinship]):
        inside = fold_of_variant == number
        name = examples(contigs.names[code] for code in np.flatnonzero(fold_of_contig == number))
        if not fold_of_contig.max():
            raise InputError(SINGLE_CHROMOSOME.format(name))
        folds.append(Fold(name, parts_of(ds, np.flatnonzero(inside)), parts_of(ds, np.flatnonzero(inside & tested))))
    return folds


def _assemble(ds: xr.Dataset, contigs: Categories, scans: list[Tests]) -> xr.Dataset:
    """Line up the scans, each of which may have tested other markers, in the dataset's order."""
    keys = [tests.variant << 16 | tests.allele for tests in scans]
    markers = np.unique(np.concatenate(keys))
    variants, alleles = markers >> 16, markers & 0xFFFF

    def lined_up(field: str, fill: float = np.nan) -> tuple[tuple[str, str], Array]:
        blocks = []
        for tests, own in zip(scans, keys, strict=True):
            blocks.append(np.full((len(markers), tests.beta.shape[1]), fill))
            blocks[-1][np.searchsorted(markers, own)] = getattr(tests, field).reshape(len(own), -1)
        return (VARIANTS, TRAITS), np.hstack(blocks)

    distinct, rows = np.unique(variants, return_inverse=True)
    sites = narrow(ds, {VARIANTS: distinct})
    names = columns.alleles(sites)
    if alleles.max() >= names.shape[1]:
        raise InputError(f"A call holds allele {alleles.max()}, but the dataset names only {names.shape[1]} alleles.")
    described = (
        np.array(contigs.names, object)[contigs.codes[variants]],
        columns.positions(sites)[rows],
        names[rows, alleles],
        names[rows, 0],
    )
    coords = dict(zip(SITE_COLUMNS, described, strict=True)) | {
        "variant_id": columns.identifiers(sites)[rows],
        "variant_index": variants,
    }
    result = xr.Dataset(
        {name: lined_up(name) for name in ("beta", "standard_error", "neg_log_10_p_value")},
        {name: (VARIANTS, values) for name, values in coords.items()},
    )
    return result.assign(
        p_value=10**-result.neg_log_10_p_value, effect_allele_frequency=lined_up("frequency"), n=lined_up("called", 0)
    )
