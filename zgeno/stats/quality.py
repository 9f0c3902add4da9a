"""Quality control of variants and samples."""

from __future__ import annotations

import logging
from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError, counted, examples
from zgeno.kernels import Array
from zgeno.stats.outliers import outliers
from zgeno.stats.quality_counts import CALL_NAMES, Counts, count_calls, ratio
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import TableSource
from zgeno.variants import columns
from zgeno.variants import tallies as tl
from zgeno.variants.chromosomes import AUTOSOME, MITOCHONDRIAL, X, Y
from zgeno.variants.filters import ROUNDING, Bounds, allele_statistics, drop, report_dropped
from zgeno.variants.hardy_weinberg import Panel
from zgeno.variants.pedigrees import FEMALE, LEAST_EXPECTED_HET, UNKNOWN, Pedigree, inbreeding, inferred_sex
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.views import narrow

log = logging.getLogger(__name__)

TRIOS = "trios"
_SEX_NAMES = np.array([None, "male", "female"], object)


def qc(
    ds: xr.Dataset,
    *,
    pedigree: TableSource | None = None,
    nonfounders: bool = False,
    autosomes: int | None = None,
    par: str | None = None,
    min_sample_call_rate: float = 0.0,
    max_inbreeding: float | None = None,
    max_mendel_rate: float | None = None,
    check_sex: bool = False,
    max_mendel_errors: int | None = None,
    storage_options: StorageOptions = None,
    **bounds: float | None,
) -> xr.Dataset:
    """Measure the quality of every variant and sample, in one pass.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``. Its columns ``sex``, ``father`` and ``mother``, and FORMAT/DP and GQ, are used
        if it has them.
    pedigree
        A table or ``.fam`` file with those columns, in place of the dataset's.
    nonfounders
        Count the samples that have a named parent in the Hardy-Weinberg test too.
    autosomes
        The four contig numbers after this one are X, Y, XY and MT. It is 22 for PLINK input unless given.
    par
        The pseudoautosomal part of X: a human assembly such as ``"GRCh38"``, regions, or ``"none"``. By default it is
        that of the assembly whose length X has, if any.
    min_sample_call_rate, max_inbreeding, max_mendel_rate, check_sex
        Thresholds for samples. They fail with a lower call rate; with inbreeding further from 0; as the child in a trio
        with errors at a greater share of variants; or if X contradicts their recorded sex.
    max_mendel_errors, **bounds
        Thresholds for variants, among the samples that pass: ``min_call_rate``, ``min_maf``, ``min_hwe`` and the other
        bounds of `select`.
    storage_options
        Options for the fsspec file system of `pedigree`.

    Returns
    -------
    Variables named ``variant_*``, ``sample_*`` and ``trio_*``, as the columns of ``zgeno qc``. With any threshold,
    ``sample_keep`` and ``variant_keep`` are masks for `select`.

    Examples
    --------
    >>> calls = [[[0, 0], [0, 1], [1, 1]], [[0, 0], [0, 0], [-1, -1]]]
    >>> result = zgeno.qc(xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)}), min_maf=0.1)
    >>> result.sample_call_rate.values, result.variant_keep.values
    (array([1. , 1. , 0.5]), array([ True, False]))
    """
    limits, sizes = Bounds.of(**bounds), columns.genotypes(ds).sizes
    Bounds.of(min_call_rate=min_sample_call_rate)
    most = {
        "max_inbreeding": max_inbreeding,
        "max_mendel_rate": max_mendel_rate,
        "max_mendel_errors": max_mendel_errors,
    }
    if negative := [name for name, value in most.items() if value is not None and not value >= 0]:
        raise InputError(f"{negative[0]} is {most[negative[0]]}, but must not be negative.")
    if empty := [dim for dim in (VARIANTS, SAMPLES) if not sizes[dim]]:
        raise InputError(f"There are no {empty[0]} to check.")
    family = Pedigree.of(ds, pedigree, storage_options)
    if not len(family.trios) and (max_mendel_rate, max_mendel_errors) != (None, None):
        raise InputError(
            "Mendelian errors need a child and both its parents. Name them in the columns father and mother."
        )
    panel, ids = Panel.of(ds, family, autosomes, nonfounders, par), columns.sample_ids(ds)
    if check_sex and not (family.sex.any() and panel.kinds is not None and (panel.kinds == X).any()):
        raise InputError("The sex check needs variants on X, and a column named sex.")

    counts = count_calls(ds, panel, family.trios)
    samples, trios = _of_samples(counts, family, panel), _of_trios(counts, family, ids)
    samples["outlier"] = outliers(samples)
    apart = ids[samples["outlier"].astype(bool)]
    log.info(
        "Outliers among %s: %s.",
        counted(len(ids), "samples"),
        f"{len(apart):,} ({examples(apart, 3)})" if len(apart) else "none",
    )
    attrs: dict[str, Any] = {"founders": int(panel.founders.sum())}
    given = {"min_sample_call_rate": min_sample_call_rate or None, "check_sex": check_sex or None, **most}
    given |= {
        f"{side}_{name}": own
        for side, held in (("min", limits.least), ("max", limits.most))
        for name, own in held.items()
    }
    if thresholds := {name: value for name, value in given.items() if value is not None}:
        samples["keep"], attrs["samples_left_out"] = _passing_samples(samples, thresholds)
        kept, again = np.flatnonzero(samples["keep"]), counts.variants
        if not len(kept):
            raise InputError("No sample passes the thresholds. Look at the report without them first.")
        if len(kept) < len(ids) and (limits or max_mendel_errors is not None):
            founders = panel.founders[kept] | ~panel.founders[kept].any()
            rest = Panel(panel.kinds, panel.sex[kept], founders), family.among(kept).trios
            again = count_calls(narrow(ds, {SAMPLES: kept}), *rest, with_fields=False).variants
        counts.variants["keep"], attrs["variants_left_out"] = _passing_variants(again, limits, max_mendel_errors)
        attrs["thresholds"] = thresholds
    by_dim = {VARIANTS: counts.variants, SAMPLES: samples, TRIOS: trios}
    variables = {
        f"{dim[:-1]}_{name}": xr.Variable(dim, own, fastpath=True)
        for dim, held in by_dim.items()
        for name, own in held.items()
    }
    return xr.Dataset(variables, {SAMPLES: ids}, attrs)


def _of_samples(counts: Counts, family: Pedigree, panel: Panel) -> dict[str, Array]:
    """Call rates leave out Y for females, and inbreeding is that of the autosomes."""
    total, none = np.sum(list(counts.samples.values()), axis=0), np.zeros((len(family.sex), tl.SAMPLE_COLUMNS))
    autosomal, on_y = counts.samples.get(AUTOSOME, none), counts.samples.get(Y, none)
    found = {"call_rate": _call_rates(total - on_y * (panel.sex == FEMALE)[:, None])}
    more = {"singletons": tl.SINGLETONS, "transitions": tl.TRANSITIONS, "transversions": tl.TRANSVERSIONS}
    found |= {name: total[:, column].astype(np.int64) for name, column in (CALL_NAMES | more).items()}
    found["ti_tv"] = ratio(found["transitions"], found["transversions"])
    found["heterozygosity"] = ratio(autosomal[:, tl.HET], autosomal[:, [tl.HOM_REF, tl.HET, tl.HOM_ALT]].sum(axis=1))
    found["inbreeding"] = inbreeding(autosomal)
    inferred = inferred_sex(on_x := counts.samples.get(X, none))
    checks = np.where(inferred == UNKNOWN, "unclear", np.where(inferred == family.sex, "ok", "mismatch")).astype(object)
    checks[(family.sex == UNKNOWN) | (X not in counts.samples)] = None
    found |= {"sex": _SEX_NAMES[family.sex], "x_inbreeding": inbreeding(on_x, LEAST_EXPECTED_HET)}
    found |= {"y_call_rate": _call_rates(on_y), "inferred_sex": _SEX_NAMES[inferred], "sex_check": checks}
    if len(family.trios):
        blamed = np.bincount(family.trios.ravel(), counts.blamed.ravel(), len(family.sex))
        found |= {"mendel_errors": blamed.astype(np.int64), "mendel_rate": np.full(len(blamed), np.nan)}
        found["mendel_rate"][family.trios[:, 0]] = _mendel_rates(counts)
    return found | counts.means


def _call_rates(counts: Array) -> Array:
    return 1 - ratio(counts[:, tl.ABSENT], counts[:, tl.CALL_KINDS].sum(axis=1))


def _mendel_rates(counts: Counts) -> Array:
    checked = sum(own[0, tl.CALL_KINDS].sum() for kind, own in counts.samples.items() if kind not in (Y, MITOCHONDRIAL))
    return ratio(counts.blamed[:, 0], checked)


def _of_trios(counts: Counts, family: Pedigree, ids: Array) -> dict[str, Array]:
    if not len(family.trios):
        return {}
    found = dict(zip(("child", "father", "mother"), ids[family.trios.T], strict=True))
    found |= {"errors": counts.blamed[:, 0], "error_rate": _mendel_rates(counts)}
    return found | {"father_errors": counts.blamed[:, 1], "mother_errors": counts.blamed[:, 2]}


def _passing_samples(samples: dict[str, Array], thresholds: dict[str, Any]) -> tuple[Array, dict[str, int]]:
    keep, dropped = np.ones(len(samples["call_rate"]), bool), Counter[str]()
    if (least := thresholds.get("min_sample_call_rate")) is not None:
        drop(keep, samples["call_rate"] < least - ROUNDING, f"with call rate below {least:g}", dropped)
    if (most := thresholds.get("max_inbreeding")) is not None:
        drop(keep, abs(samples["inbreeding"]) > most, f"with inbreeding beyond ±{most:g}", dropped)
    if "check_sex" in thresholds:
        drop(keep, samples["sex_check"] == "mismatch", "whose X contradicts their sex", dropped)
    if (most := thresholds.get("max_mendel_rate")) is not None:
        drop(keep, samples["mendel_rate"] > most, f"with a rate of Mendelian errors above {most:g}", dropped)
    report_dropped("Passed", int(keep.sum()), SAMPLES, dropped)
    return keep, dict(+dropped)


def _passing_variants(found: dict[str, Array], limits: Bounds, most_errors: int | None) -> tuple[Array, dict[str, int]]:
    statistics = allele_statistics(found["allele_number"], found["minor_count"], found["alt_count"])
    dropped = Counter[str]()
    keep = limits.passing(statistics | {"call_rate": found["call_rate"], "hwe": found["hwe_p"]}, dropped)
    if most_errors is not None and "mendel_errors" in found:
        drop(
            keep, found["mendel_errors"] > most_errors, f"with over {counted(most_errors, 'Mendelian errors')}", dropped
        )
    report_dropped("Passed", int(keep.sum()), VARIANTS, dropped)
    return keep, dict(+dropped)
