"""Genome-wide association, a marker at a time."""

from __future__ import annotations

import logging
from collections import Counter
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError, one_of
from zgeno.kernels import Array
from zgeno.stats.association.checkpoints import Outcome
from zgeno.stats.association.columns import AS_PERMUTED, GLMM, SCORE, TESTS, TRAITS, WALD
from zgeno.stats.association.designs import Design
from zgeno.stats.association.marker_tests import MarkerTests
from zgeno.stats.association.results import STRENGTH, Findings, describe_traits, lined_up, with_p_values
from zgeno.stats.association.sieves import Sieve
from zgeno.stats.association.studies import KINSHIP_SIEVE, Names, Options, Study
from zgeno.variants import columns
from zgeno.variants.chromosomes import X, contig_kinds
from zgeno.variants.filters import report_dropped
from zgeno.variants.schema import ALLELE, ID, POSITION, VARIANTS
from zgeno.variants.views import narrow, view_of

log = logging.getLogger(__name__)

BINARY_MIN_MAC = 10
FAMILY_WISE_ERROR = 0.05
_PRINTED_STEP = 1e-4  # in log10 p, which keeps two p-values apart in a table
FEWEST_PERMUTATIONS, MOST_PERMUTATIONS = 19, 1_000_000


def gwas(
    ds: xr.Dataset,
    traits: Names,
    covariates: Names = (),
    *,
    test: str | None = None,
    permutations: int = 0,
    seed: int = 0,
    min_maf: float | None = None,
    min_mac: float | None = None,
    min_call_rate: float = 0.95,
    **options: Any,
) -> xr.Dataset:
    """Test each ALT for association, by default with a mixed model that leaves out one chromosome at a time.

    Parameters
    ----------
    ds
        The whole genome, from which the kinship matrix (GEMMA's ``centered``) is made.
    traits, covariates
        Names of columns of `pheno`, or of sample variables, with or without their ``sample_`` prefix.
        A sample is analysed if it has the trait and every covariate. Traits with the same samples share their work.
    test
        ``"wald"``, ``"lrt"``, ``"score"`` or ``"all"``. By default Wald's, but ``"glmm"`` has only the score test.
    permutations, seed
        Find a genome-wide threshold from so many permutations that respect relatedness.
    min_maf, min_mac, min_call_rate
        Leave out markers below these among the analysed samples. By default the minor allele needs a frequency of
        0.01, or under a binary model a count of 10.

    Other Parameters
    ----------------
    pheno
        A file or DataFrame with sample IDs in its first column, or as its index.
    covariates_file
        A further such table. If `covariates` names none of its columns, all that vary are covariates.
    model
        ``"lmm"`` (GEMMA's exact linear mixed model), ``"glmm"`` (a logistic one, with a saddlepoint correction),
        ``"linear"`` or ``"logistic"``. By default a trait of two values gets ``"glmm"``, and any other ``"lmm"``.
    categorical
        Covariates whose numbers are codes. One of text is always read as categories.
    pcs
        Add so many principal components of LD-pruned markers as covariates.
    rank_normalize
        Replace each quantitative trait by the normal scores of its ranks.
    case
        The value of a binary trait that marks a case.
    coding
        For a trait of only 0, 1 and 2: ``"plink"`` (missing, control, case) or ``"quantitative"``.
    missing
        Further codes for a missing value, such as ``"-9"``.
    loco
        Leave each tested chromosome out of the kinship matrix, as by default.
    kinship
        False for none. Or, with ``loco=False``, a matrix or its file: any from `kinship`, or GEMMA's text.
    kinship_markers
        Make the matrix from these alone: IDs, indices, a mask such as `prune` gives, or a file of IDs or variants.
    autosomes, all_contigs
        Which contigs kinship uses, as for `kinship`. All are tested.
    regions, variants, ids
        Test only these, given as for `select`. Kinship still comes from all of `ds`.
    use
        ``"calls"`` or ``"dosages"``; by default dosages if the dataset has them.
    checkpoint
        A folder in which finished chromosomes are kept, and from which the same scan resumes.
    storage_options
        Options for the fsspec file system of any file named here.

    Returns
    -------
    Over (variants, traits): ``beta`` for each copy of ALT, ``standard_error``, ``p_value``, ``neg_log_10_p_value``,
    ``effect_allele_frequency``, ``n``, ``variance_explained`` and ``flag``. There is a row for each ALT tested, named
    by GWAS-SSF's site columns and by ``variant_index``, its place in `ds`. Over traits: ``model``, ``case``,
    ``heritability``, ``genomic_inflation`` and, from permutations, ``threshold``. ``left_out`` counts the samples
    and markers that were left out for each reason.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> result = zgeno.gwas(ds, traits=["height"], covariates=["sex"], pheno="phenotypes.tsv")
    >>> result.p_value.dims
    ('variants', 'traits')
    """
    test = test and one_of("test", test, (*TESTS, "all"))
    if permutations and not FEWEST_PERMUTATIONS <= permutations <= MOST_PERMUTATIONS:
        raise InputError(f"A threshold needs from {FEWEST_PERMUTATIONS} to {MOST_PERMUTATIONS:,} permutations.")
    permutations = int(permutations)  # which people write as 1e3
    if seed < 0:
        raise InputError(f"The seed is {seed}, but cannot be negative.")
    kinship_sieve = Sieve(KINSHIP_SIEVE.min_maf if min_maf is None else min_maf, min_call_rate)
    study = Study(ds, traits, covariates, Options(**options))
    if test not in (None, SCORE, "all") and (binary := [own.name for own in study.traits if own.model == GLMM]):
        raise InputError(
            f"{binary[0]!r} is binary, and the logistic mixed model has only the score test. "
            "Leave out --test (test=), or choose --model lmm or logistic."
        )

    genome = study.genome(study.tested)
    per_model = int(study.tested.sum()) // (max(1, len(genome.units) - 1) if genome.loco else 1)

    def tests_of(design: Design) -> MarkerTests:
        by_count = design.is_binary or min_mac is not None
        least_maf = (0 if by_count else KINSHIP_SIEVE.min_maf) if min_maf is None else min_maf
        sieve = Sieve(least_maf, min_call_rate, BINARY_MIN_MAC * design.is_binary if min_mac is None else min_mac)
        tests = (SCORE,) if design.model == GLMM else TESTS if test == "all" else (test or WALD,)
        return MarkerTests(design, sieve, tests, permutations, seed, per_model)

    analyses = study.analyses(tests_of)
    scans = study.scan(analyses, genome, kinship_sieve)
    findings = [_findings(study, *pair) for pair in zip(analyses, scans, strict=True)]
    keys = [found.columns.pop("variant") << 16 | found.columns.pop("allele") for found in findings]
    rows, found = lined_up(study, findings, keys)
    result = xr.Dataset(
        {
            name: xr.Variable((VARIANTS, TRAITS), own, fastpath=True)
            for name, own in with_p_values(found, TESTS, test == "all").items()
        },
        {
            name: xr.Variable(VARIANTS, own, fastpath=True)
            for name, own in _sites(study, rows >> 16, rows & 0xFFFF).items()
        },
    )
    result = describe_traits(result, study, findings)
    main_tests = {name: own.tests[0] for own in analyses for name in own.design.names}
    result["test"] = TRAITS, np.array([main_tests[trait.name] for trait in study.traits], object)
    if permutations:
        maxima = {name: own for f in findings for name, own in zip(f.design.names, f.about["maxima"], strict=True)}
        result = _with_thresholds(result, np.column_stack([maxima[trait.name] for trait in study.traits]))
    return result.assign_attrs(permutations=permutations, seed=seed)


def _findings(study: Study, analysis: MarkerTests, outcomes: list[Outcome]) -> Findings:
    findings = Findings.of(analysis.design, outcomes, Counter({"not selected": int(np.sum(~study.tested))}))
    found = findings.columns
    report_dropped("Tested", len(found["n"]), "markers", findings.dropped["markers"])
    # Where every analysed sample is male, there is no diploid call to scale X by.
    if (haploid := np.flatnonzero(found.pop("ploidy") == 1)).size:
        kinds = contig_kinds(study.ds, study.contigs.names, study.options.autosomes)
        on_x = haploid[kinds[study.contigs.codes[found["variant"][haploid]]] == X]
        found["beta"][on_x] /= 2
        found["standard_error"][on_x] /= 2
    found[STRENGTH], found["n"] = found[analysis.tests[0]], found["n"].astype(np.int32)
    statistics = (found["beta"] / found["standard_error"]) ** 2
    used = len(analysis.design.samples) if analysis.design.is_mixed else found["n"][:, None]
    found["variance_explained"] = statistics / (statistics + used - analysis.design.covariates.shape[1] - 1)
    if analysis.permutations:
        findings.about["maxima"] = np.max([outcome.about["maxima"] for outcome in outcomes], axis=0)
    return findings


def _sites(study: Study, variants: Array, alleles: Array) -> dict[str, Array]:
    is_new = np.diff(variants, prepend=-1) > 0
    sites, rows = narrow(study.ds, {VARIANTS: variants[is_new]}), np.cumsum(is_new) - 1
    # A Dask graph with a task for each chunk would take as long as a linear scan, and threads would fight for the GIL.
    for name in (ALLELE, ID, POSITION):
        if name in sites and (view := view_of(sites.variables[name])):
            sites = sites.assign({name: xr.Variable(sites[name].dims, view[:], fastpath=True)})
    names = columns.alleles(sites)
    if alleles.max() >= names.shape[1]:
        raise InputError(f"A call holds allele {alleles.max()}, but the dataset names only {names.shape[1]} alleles.")
    return {
        "chromosome": np.array(study.contigs.names, object)[study.contigs.codes[variants]],
        "base_pair_location": columns.positions(sites)[rows],
        "effect_allele": names[rows, alleles],
        "other_allele": names[rows, 0],
        "variant_id": columns.identifiers(sites)[rows],
        "variant_index": variants,
        "allele_index": alleles,
    }


def _with_thresholds(result: xr.Dataset, maxima: Array) -> xr.Dataset:
    """The observed scan counts as one more permutation, so no p-value is 0 and the error rate is not exceeded.

    It is one only by the permutations' own statistic: a test that refits the model for each marker has heavier
    tails. So the threshold is tightened until it passes no marker that this statistic fails.
    """
    count, ascending, reported = len(maxima), np.sort(maxima, axis=0), result[STRENGTH].values
    strengths = result[AS_PERMUTED].values
    beaten = np.column_stack([np.searchsorted(*pair) for pair in zip(ascending.T, strengths.T, strict=True)])
    bounds = ascending[-int(FAMILY_WISE_ERROR * (count + 1) + 1e-9)]
    failing = np.fmax.reduce(reported, axis=0, where=~(strengths > bounds), initial=0)
    return result.drop_vars(AS_PERMUTED).assign(
        threshold=(TRAITS, 10 ** -np.maximum(bounds, failing + _PRINTED_STEP)),
        family_wise_p_value=((VARIANTS, TRAITS), np.where(np.isnan(strengths), np.nan, 1 - beaten / (count + 1))),
        permutation_maxima=(("permutations", TRAITS), maxima),
    )
