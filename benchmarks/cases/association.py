"""Association: mixed models beside JAMMA, regressions beside plink2, and calibration on simulated families."""

import gzip
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from inputs import EXAMPLES, PUBLIC_DATA
from measuring import PLINK2_ONE_BLAS, ZGENO, command, medians, peaks, report, rows

import zgeno

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.stats.families import null_traits, sibships

JAMMA = "jamma", "--no-telemetry"
MODES = {"wald": 1, "lrt": 2, "score": 3}
COVARIATES = [f"c{number}" for number in range(10)]


def _same_as_jamma(ours, test, markers):
    both = ours.merge(pd.read_csv("output/g.assoc.txt", sep="\t"), left_on="variant_id", right_on="rs")
    assert len(both) == markers
    np.testing.assert_allclose(both.neg_log_10_p_value, -np.log10(both[f"p_{test}"]), atol=1e-3)


def _loco(label, bed, store, markers, tests, time):
    for test in tests:
        options = "--pheno", bed.with_suffix(".tsv"), "--trait", "trait1", "--test", test, "--no-plots", "--overwrite"
        ours = command(*ZGENO, "gwas", store, "-o", "g", *options)
        theirs = command(*JAMMA, "-bfile", bed.with_suffix(""), "-lmm", MODES[test], "-loco", "-o", "g")
        times = time(ours, theirs)
        _same_as_jamma(pd.read_csv("g.trait1.tsv", sep="\t"), test, markers)
        report(f"LOCO scan, {label}, {test}, command", times[0], "JAMMA", times[1], 2)
        report("The same, memory", peaks[ours] / 1e9, "JAMMA", peaks[theirs] / 1e9, 1, "GB")


def _once(*jobs):
    """For jobs so long that a round to fill caches would change nothing."""
    times = []
    for job in jobs:
        start = perf_counter()
        job()
        times.append(perf_counter() - start)
    return times


def loco_tests(inputs):
    _loco("`mouse`", inputs.mouse, inputs.store(inputs.mouse), 10_768, MODES, partial(medians, repeats=3))


def families(inputs, chromosomes):
    """1,000 sibships of five at 5,000 common markers a chromosome, with a trait of heritability 0.5, as PLINK files."""
    bed = inputs.folder / f"families{chromosomes}.bed"
    if not bed.with_suffix(".tsv").exists():
        frequencies = np.random.default_rng(0).uniform(0.05, 0.5, 5000)
        with bed.open("wb") as calls, bed.with_suffix(".bim").open("w") as sites:
            calls.write(b"\x6c\x1b\x01")
            for number in range(1, chromosomes + 1):
                dosages = sibships(1000, 5, frequencies, number).call_genotype.values.sum(axis=2, dtype="u1")
                codes = np.array([3, 2, 0], "u1")[dosages].reshape(5000, -1, 4) << np.array([0, 2, 4, 6], "u1")
                calls.write(codes.sum(axis=2, dtype="u1").tobytes())
                sites.writelines(f"{number}\tv{number}_{at}\t0\t{1000 * at}\tC\tA\n" for at in range(1, 5001))
        trait = list(enumerate(null_traits(1000, 5, 0.5, 1)["sample_t0"][1]))
        bed.with_suffix(".fam").write_text("".join(f"F S{i} 0 0 1 {value}\n" for i, value in trait))
        bed.with_suffix(".tsv").write_text("sample\ttrait1\n" + "".join(f"S{i}\t{value}\n" for i, value in trait))
    return bed


def _large_loco(inputs, chromosomes, tests):
    store = inputs.store(bed := families(inputs, chromosomes))
    zgeno.gwas(zgeno.open_dataset(store).isel(samples=slice(100)), "trait1", pheno=bed.with_suffix(".tsv"))  # compiles
    _loco(f"5,000 x {5000 * chromosomes:,}", bed, store, 5000 * chromosomes, tests, _once)


def loco_large(inputs):
    """About seven minutes for each test, most of them JAMMA's."""
    _large_loco(inputs, 20, MODES)


def loco_large_briefly(inputs):
    """Three of the same chromosomes, each of which costs what it does among twenty."""
    _large_loco(inputs, 3, ["wald"])


def one_scan(inputs):
    store, prefix, found = inputs.store(inputs.mouse), inputs.mouse.with_suffix(""), []

    def ours():
        found[:] = [zgeno.gwas(zgeno.open_dataset(store), "trait1", pheno=prefix.with_suffix(".tsv"), loco=False)]

    kinship = command(*JAMMA, "-bfile", prefix, "-gk", 1, "-o", "k")
    scan = command(*JAMMA, "-bfile", prefix, "-k", "output/k.cXX.npy", "-lmm", 1, "-o", "g")
    times = medians(ours, kinship, scan, repeats=3)
    _same_as_jamma(found[0][["neg_log_10_p_value"]].to_dataframe(), "wald", 10_768)
    report("Kinship and one scan, `mouse`, call", times[0], "JAMMA", times[1] + times[2], 3)


def many_traits(inputs):
    ds, table = zgeno.open_dataset(inputs.store(inputs.mouse)), pd.read_csv(inputs.mouse.with_suffix(".tsv"), sep="\t")
    noise = np.random.default_rng(0).normal(size=(len(table), 100)) * np.geomspace(0.1, 3, 100)
    table = table.join(pd.DataFrame(table.trait1.to_numpy()[:, None] + noise).add_prefix("t"))
    for label, loco in (("LOCO", True), ("one matrix", False)):
        found = {}

        def scan(traits, permutations, loco=loco, found=found):
            names = [f"t{number}" for number in range(traits)]
            found[traits] = zgeno.gwas(ds, names, pheno=table, loco=loco, permutations=permutations)

        one, hundred, permuted = medians(*(partial(scan, *own) for own in ((1, 0), (100, 0), (1, 1000))), repeats=1)
        np.testing.assert_allclose(found[100].neg_log_10_p_value[:, 0], found[1].neg_log_10_p_value[:, 0], atol=1e-6)
        report(f"100 traits, `mouse`, {label}, call", hundred, "ten times one trait", 10 * one, 1)
        report(f"1,000 permutations, `mouse`, {label}, call", permuted, "ten times one scan", 10 * one, 1)


def _regression(inputs, trait, least, region, time):
    """Gives the biallelic variants' results side by side. At any other, plink2 fits the ALTs together."""
    samples, rng = zgeno.open_dataset(inputs.wgs_store).sample_id.values, np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(len(samples), 11)), pd.Index(samples, name="#IID"), ["linear", *COVARIATES])
    table.assign(logistic=1 + (rng.random(len(samples)) < 0.3)).to_csv("traits.tsv", sep="\t")
    found, options = (
        [],
        {"pheno": "traits.tsv", "model": trait, "min_mac": least, "regions": region and f"1:1-{region}"},
    )

    def ours():
        found[:] = [zgeno.gwas(zgeno.open_dataset(inputs.wgs_store), trait, COVARIATES, **options)]

    chosen = ["--mac", least] * (least > 1) + ["--chr", 1, "--to-bp", region] * bool(region)
    columns = "--pheno", "traits.tsv", "--pheno-name", trait, "--covar", "traits.tsv", "--covar-name", *COVARIATES
    glm = "--glm", "hide-covar", "omit-ref"
    theirs = command(*PLINK2_ONE_BLAS, "--pfile", inputs.wgs_pgen, *chosen, *columns, *glm, "--out", "g")
    times = time(ours, theirs)
    expected = pd.read_csv(next(Path().glob(f"g.{trait}.glm.*")), sep="\t").query("ERRCODE == '.' and A1 == ALT")
    own = found[0][["beta", "standard_error", "p_value"]].to_dataframe()
    both = own.merge(expected, left_on=["variant_id", "effect_allele"], right_on=["ID", "A1"])
    assert len(both) > 0.95 * len(own)
    where = f"first {region / 1e6:g} Mb of " if region else ""
    report(
        f"{trait.title()} regression, {where}`wgs`, allele count {least} or more, call", times[0], "plink2", times[1], 2
    )
    return both


def linear(inputs):
    for least in (1, 50):
        both = _regression(inputs, "linear", least, None, partial(medians, repeats=5))
        np.testing.assert_allclose(both[["beta", "standard_error", "p_value"]], both[["BETA", "SE", "P"]], rtol=1e-5)


def _logistic(inputs, least, region, time):
    both = _regression(inputs, "logistic", least, region, time)
    np.testing.assert_allclose(both.beta, np.log(both.OR), atol=2e-3)
    np.testing.assert_allclose(both.standard_error, both["LOG(OR)_SE"], rtol=2e-3)


def logistic(inputs):
    _logistic(inputs, 1, 100_000, partial(medians, repeats=1))
    _logistic(inputs, 10, 1_000_000, partial(medians, repeats=1))


def logistic_whole(inputs):
    """About three minutes, most of them in Firth's method."""
    for least in (10, 1):
        _logistic(inputs, least, None, _once)


def gemma_agreement(inputs):
    """All three tests on `mouse` from BIMBAM: LOCO, and a tenth of the markers with covariates and missing calls."""
    source = EXAMPLES / "gemma/example/mouse_hs1940"
    lines = gzip.decompress(source.with_suffix(".geno.txt.gz").read_bytes()).decode().splitlines()
    rng, trait = np.random.default_rng(0), source.with_suffix(".pheno.txt.gz")
    cells = np.array([line.split(", ") for line in lines[::10]], object)
    cells[:, 3:][rng.random(cells[:, 3:].shape) < rng.uniform(0, 0.06, (len(cells), 1))] = "NA"
    Path("gaps.geno.txt").write_text("".join(", ".join(row) + "\n" for row in cells))
    Path("gaps.pheno.txt").write_bytes(gzip.decompress(trait.read_bytes()))
    np.savetxt("gaps.covariates", covariates := np.column_stack([np.ones(1940), rng.normal(size=(1940, 2))]))
    given = "gemma", "-g", "gaps.geno.txt", "-p", "gaps.pheno.txt", "-c", "gaps.covariates", "-o", "gaps"
    command(*given, "-gk", 1)()
    command(*given, "-k", "output/gaps.cXX.txt", "-lmm", 4)()
    for label, geno, names, path in (
        ("LOCO", source.with_suffix(".geno.txt.gz"), [], PUBLIC_DATA / "mouse/loco_from_bimbam.assoc.txt.gz"),
        ("covariates and gaps", "gaps.geno.txt", ["a", "b"], "output/gaps.assoc.txt"),
    ):
        zgeno.import_variants(geno, "bimbam.zarr", annotation=source.with_suffix(".anno.txt.gz"), overwrite=True)
        ds = zgeno.open_dataset("bimbam.zarr")
        ds = ds.assign(sample_a=("samples", covariates[:, 1]), sample_b=("samples", covariates[:, 2]))
        scan = zgeno.gwas(ds, "1", names, pheno=trait, test="all", loco=not names)
        tests, theirs = [f"p_{test}" for test in MODES], pd.read_csv(path, sep="\t").set_index("rs")
        ours = scan[tests].to_dataframe().set_index("variant_id")
        assert set(ours.index) == set(theirs.index)
        worst = np.abs(np.log10(ours[tests] / theirs[tests])).max(axis=None)
        rows.append(worst <= 1e-4)
        goal = "1e-4" + ("" if rows[-1] else ", missed")
        print(f"| Greatest difference in log10 p, `mouse`, {label} | {worst:.1e} | GEMMA | | {goal} |", flush=True)


def _report_rate(work, hits, trials, nominal, least=0.0):
    """A rate passes if it is neither above the nominal one, nor below `least` of it, by more than chance."""
    slack = 3 * np.sqrt(nominal * trials)
    rows.append(least * nominal * trials - slack <= hits <= 1.2 * nominal * trials + slack)
    verdict = "calibrated" + ("" if rows[-1] else ", missed")
    rate = hits / trials
    print(f"| {work} | {rate:.3g} of {trials:,} | nominal {nominal:g} | {rate / nominal:.2f} | {verdict} |", flush=True)


def calibration(inputs):
    """Null traits of heritability 0.5 in 200 sibships of five. Three quarters of the tested markers are rare.

    Others serve for kinship alone: from only a few times as many markers as samples, it is too noisy to be a null.
    """
    rng, names = np.random.default_rng(1), [f"t{number}" for number in range(16)]
    tested = np.arange(80_000) % 10_000 < 2000
    rare = tested & (rng.random(80_000) < 0.75)
    cohort = sibships(200, 5, np.where(rare, 10 ** rng.uniform(-3, -1.5, 80_000), rng.uniform(0.05, 0.5, 80_000)))
    for label, prevalence in (("quantitative", None), ("1 case in 50", 0.02)):
        ds = cohort.assign(null_traits(200, 5, 0.5, len(names), prevalence=prevalence))
        scan = zgeno.gwas(ds, names, test="all", variants=tested)
        sets = zgeno.settest(ds, names, window_kb=0.4, step_kb=0.4, max_maf=0.02, variants=rare)
        for result, levels in ((scan, (1e-2, 1e-3, 1e-4)), (sets, (1e-2, 1e-3))):
            for name in (name for name in result if name.startswith("p_") and name != "p_value"):
                p = result[name].values[result.n > 0]
                assert not np.isnan(p).any()
                for level in levels:
                    _report_rate(f"Null traits, {label}, {name[2:]}", np.sum(p < level), len(p), level, 0.2)


def family_wise_error(inputs):
    cohort, names = sibships(100, 5, np.linspace(0.05, 0.5, 12_000)), [f"t{number}" for number in range(100)]
    pedigree = {"kinship": (np.kron(np.eye(100), np.ones((5, 5))) + np.eye(500)) / 2, "loco": False}
    for heritability, prevalence, options in ((0.8, None, pedigree), (0.2, None, {}), (0.8, None, {}), (0.8, 0.2, {})):
        hits, rounds = 0, 2 if prevalence else 8
        for seed in range(rounds):
            ds = cohort.assign(null_traits(100, 5, heritability, len(names), seed, prevalence))
            scan = zgeno.gwas(ds, names, permutations=199, seed=seed, variants=np.arange(0, 12_000, 12), **options)
            hits += int((scan.p_value.min("variants") < scan.threshold).sum())
        work = f"Family-wise error, sibships, heritability {heritability}" + ", binary" * bool(prevalence)
        _report_rate(work + ", the pedigree's kinship" * bool(options), hits, rounds * len(names), 0.05, 1)


CASES = loco_tests, one_scan, many_traits, linear, logistic, gemma_agreement, calibration, family_wise_error
CASES += loco_large_briefly, loco_large, logistic_whole
