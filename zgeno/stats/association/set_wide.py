"""Association of genes or windows, by their rare variants together."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, one_of
from zgeno.stats.association.columns import TRAITS
from zgeno.stats.association.genomes import Unit
from zgeno.stats.association.results import STRENGTH, Findings, describe_traits, lined_up, with_p_values
from zgeno.stats.association.set_tests import SET_TESTS, SetTests
from zgeno.stats.association.sets import MOST_VARIANTS, Places, VariantSet, grouped, read_genes, sliding_windows
from zgeno.stats.association.sieves import Sieve
from zgeno.stats.association.studies import KINSHIP_SIEVE, Names, Options, Study
from zgeno.store.locations import Url
from zgeno.variants import columns
from zgeno.variants.filters import describe_dropped, report_dropped

SETS = "sets"


def settest(
    ds: xr.Dataset,
    traits: Names,
    covariates: Names = (),
    *,
    genes: Url | pd.DataFrame | None = None,
    window_kb: float | None = None,
    step_kb: float | None = None,
    test: str = "all",
    weights: tuple[float, float] = (1, 25),
    min_maf: float = 0.0,
    max_maf: float | None = None,
    min_mac: float = 0,
    max_mac: float | None = None,
    min_call_rate: float = 0.0,
    **options: Any,
) -> xr.Dataset:
    """Test genes or windows with the burden test, SKAT and SKAT-O.

    Parameters
    ----------
    ds, traits, covariates, **options
        As for `gwas`: by default a mixed model, logistic for a binary trait; ``kinship=False`` leaves kinship out.
    genes
        A BED file, or a DataFrame of chrom, start, end and name. Lines with one name, such as exons, make one set.
    window_kb, step_kb
        Or windows of so many kilobases, by default overlapping by half.
    test
        ``"burden"``, ``"skat"``, ``"skato"`` or ``"all"``, whose ``p_value`` is SKAT-O's.
    weights
        The parameters of the beta density that weights a marker by its MAF. ``(1, 1)`` weights all alike.
    min_maf, max_maf, min_mac, max_mac, min_call_rate
        Bounds on the markers of a set, among the analysed samples. They do not narrow the kinship matrix.

    Returns
    -------
    Over (sets, traits): ``p_value``, ``neg_log_10_p_value``, the burden's ``beta`` and ``standard_error``,
    ``markers``, ``minor_allele_count`` and ``flag``; with all tests, ``p_burden``, ``p_skat`` and ``p_skato`` too.
    Over traits: as from `gwas`, with Bonferroni's ``threshold``.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> result = zgeno.settest(ds, "height", pheno="phenotypes.tsv", window_kb=500)
    >>> result.p_skato.dims
    ('sets', 'traits')
    """
    tests = SET_TESTS if one_of("test", test, (*SET_TESTS, "all")) == "all" else (test.lower(),)
    if (genes is None) == (window_kb is None) or (window_kb is None and step_kb is not None):
        raise InputError("Give either --genes (genes=), or --window-kb (window_kb=) with perhaps its --step-kb.")
    if len(weights) != 2 or not all(0 < own <= 1000 for own in weights):
        raise InputError("The weights are two numbers above 0 and up to 1000: the parameters of a beta density.")
    sieve, shape = Sieve(min_maf, min_call_rate, min_mac, max_maf, max_mac), (float(weights[0]), float(weights[1]))
    study, sets_dropped = Study(ds, traits, covariates, Options(**options)), Counter[str]()
    sets = _sets(study, genes, window_kb, step_kb, sets_dropped)
    tested = np.zeros(len(study.tested), bool)
    for own in sets:
        tested[own.variants] = True
    unread = Counter({"not selected": int(np.sum(~study.tested)), "in no set": int(np.sum(study.tested & ~tested))})

    genome, groups = study.genome(tested), list(grouped(sets, study.evidence, len(tested)))
    if genome.loco:
        owners = np.zeros(len(tested), int)
        for unit in genome.units:
            for part in unit.tested:
                owners[part.variants] = unit.number
        units = [own._replace(tested=[], sets=[]) for own in genome.units]
        for group in groups:
            units[owners[group.members[0][0]]].sets.append(group)
    else:
        units = [Unit(number, "", [], [], [group]) for number, group in enumerate(groups)]
    analyses = study.analyses(lambda design: SetTests(design, sieve, tests, shape))
    scans = study.scan(analyses, genome._replace(units=units), KINSHIP_SIEVE)

    findings = [Findings.of(own.design, outcomes, unread) for own, outcomes in zip(analyses, scans, strict=True)]
    for design, found, dropped, _ in findings:
        count = len(found["set"])
        dropped[SETS] = sets_dropped + Counter({"with no marker that passes": len(sets) - count})
        report_dropped("Tested", count, SETS, dropped[SETS])
        found |= {STRENGTH: found[tests[0]], "n": np.full(count, len(design.samples))}
    rows, found = lined_up(study, findings, [own.columns.pop("set") for own in findings])
    names, contigs, starts, ends = zip(*(sets[row][:4] for row in rows), strict=True)
    places = {"set": np.array(names, object), "chromosome": np.array(study.contigs.names, object)[list(contigs)]}
    result = xr.Dataset(
        {name: ((SETS, TRAITS), own) for name, own in with_p_values(found, tests, len(tests) > 1).items()},
        {name: (SETS, np.asarray(own)) for name, own in (places | {"start": starts, "end": ends}).items()},
    )
    return (
        describe_traits(result, study, findings)
        .assign(
            test=(TRAITS, np.full(len(study.traits), tests[0], object)),
            threshold=0.05 / (result["n"] > 0).sum(SETS),
        )
        .assign_attrs(weights=list(shape))
    )


def _sets(
    study: Study, genes: Any, window_kb: float | None, step_kb: float | None, dropped: Counter[str]
) -> list[VariantSet]:
    places = Places(study.contigs, columns.positions(study.ds), study.tested)
    if window_kb is None:
        sets = read_genes(genes, places, study.options.storage_options, dropped)
    else:
        sets = list(sliding_windows(places, window_kb, step_kb))
    if not sets:
        raise InputError(f"No set is left to test: {describe_dropped(dropped) or 'no variant has a position'}.")
    if len((largest := max(sets, key=lambda own: len(own.variants))).variants) > MOST_VARIANTS:
        raise InputError(
            f"The set {largest.name!r} holds {len(largest.variants):,} variants, but the limit is {MOST_VARIANTS:,}. "
            "Use smaller sets, or choose among their variants."
        )
    return sets
