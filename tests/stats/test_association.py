import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import zgeno
from tests import twins
from tests.zoo import calls_of, dataset_of, write_plink
from zgeno import InputError
from zgeno.stats.association import mixed_model
from zgeno.stats.association.genomes import pool_contigs
from zgeno.stats.association.tails import f_tail

CALLS = calls_of("missing", 300, 90)
CALLS[(CALLS < 0).any(axis=2)] = -1


def with_trait(ds, heritable=1.0, seed=0):
    rng, calls = np.random.default_rng(seed), ds.call_genotype.values
    genetic = rng.normal(size=len(calls)) @ calls.clip(0).sum(axis=2)
    trait = heritable * genetic / genetic.std() + rng.normal(size=len(genetic))
    return ds.assign(sample_y=("samples", trait), sample_age=("samples", rng.normal(50, 9, len(trait))))


def assert_equals_gemma(scan, expected):
    scan = scan.isel(traits=0)
    assert list(scan.variant_id.values) == list(expected.rs)
    assert list(scan.effect_allele.values) == list(expected.allele1)
    for test in ("p_wald", "p_lrt", "p_score"):
        np.testing.assert_allclose(scan[f"neg_log_10_{test}"], -np.log10(expected[test]), atol=1e-4, rtol=0)
    np.testing.assert_allclose(scan.log_likelihood, expected.logl_H1, rtol=1e-6)
    np.testing.assert_allclose(scan.beta.values / expected.se, expected.beta / expected.se, atol=1e-4, rtol=0)
    np.testing.assert_allclose(scan.standard_error, expected.se, rtol=1e-4)
    np.testing.assert_allclose(scan.effect_allele_frequency, expected.af, atol=6e-4)


def assert_equals_twin(scan, expected):
    own = scan.isel(variants=np.isin(scan.variant_index, [variant for variant, _ in expected]), traits=0)
    found = np.column_stack([own.beta / own.standard_error, own.neg_log_10_p_value])
    np.testing.assert_allclose(
        found, [(beta / error, p) for _, (beta, error, p) in sorted(expected.items())], atol=2e-5
    )


def test_mouse_loco_equals_gemma(mouse, imported, public):
    scan = zgeno.gwas(imported(mouse), "trait1", pheno=public / "mouse/trait1.tsv", test="all")
    expected = pd.read_csv(public / "mouse/loco_from_bed.assoc.txt.gz", sep="\t")
    assert len(expected) == 10_768
    assert_equals_gemma(scan, expected)
    np.testing.assert_array_equal(scan.base_pair_location, expected.ps.clip(lower=-1))


def test_no_loco_with_covariates_and_gaps_equals_gemma(imported, peer, tmp_path):
    bed = write_plink(tmp_path / "study", CALLS)
    ds = with_trait(imported(bed)).assign(sample_site=("samples", np.array(["a", "b", "c"] * 30, object)))
    ds.sample_y[::11] = np.nan
    bed.with_suffix(".fam").write_text(
        "".join(f"F S{i} 0 0 1 {y}\n".replace("nan", "NA") for i, y in enumerate(ds.sample_y.values))
    )
    np.savetxt(
        tmp_path / "covariates",
        np.column_stack([np.ones(90), ds.sample_age, ds.sample_site == "b", ds.sample_site == "c"]),
    )
    peer("gemma", "-bfile", "study", "-c", "covariates", "-gk", 1, "-o", "k", cwd=tmp_path)
    peer("gemma", "-bfile", "study", "-c", "covariates", "-k", "output/k.cXX.txt", "-lmm", 4, "-o", "out", cwd=tmp_path)
    scan = zgeno.gwas(ds, "y", ["age", "site"], loco=False, test="all")
    assert_equals_gemma(scan, pd.read_csv(tmp_path / "output/out.assoc.txt", sep="\t"))
    heritability = re.search(r"pve estimate in the null model = (\S+)", (tmp_path / "output/out.log.txt").read_text())[
        1
    ]
    assert scan.heritability.item() == pytest.approx(float(heritability), abs=1e-4)
    assert scan.heritability.item() == pytest.approx(zgeno.gwas(ds, "y", ["age", "site"]).heritability.item())
    assert scan.genomic_inflation.item() == pytest.approx(
        np.median(stats.chi2.isf(scan.p_value, 1)) / 0.454936, rel=1e-3
    )


@pytest.mark.parametrize("heritable", [0, 3, 1000])
def test_any_heritability_and_a_sex_chromosome(heritable):
    ds = with_trait(dataset_of(CALLS, ("1", "2", "X")), heritable)
    folds = np.where(ds.variant_contig == 2, -1, ds.variant_contig)
    assert_equals_twin(zgeno.gwas(ds, "y"), twins.gwas(CALLS, folds, ds.sample_y.values, [], every=9))


def test_markers_rotated_in_single_precision(monkeypatch):
    ds = with_trait(dataset_of(calls_of("phased", 300, 170)), 3)  # so many that the factors reuse the matrix
    expected = zgeno.gwas(ds, "y", "age", test="all")
    monkeypatch.setattr(mixed_model, "SINGLE_FROM", 1)
    np.testing.assert_allclose(zgeno.gwas(ds, "y", "age").neg_log_10_p_value, expected.neg_log_10_p_wald, atol=1e-5)


@pytest.mark.parametrize("width", [2, 16, 29, 31])
def test_any_width_of_band_gives_the_same_scan(monkeypatch, width):
    ds = with_trait(dataset_of(CALLS[:100]), 1000)  # each kinship matrix is singular, and lambda is great
    expected = zgeno.gwas(ds, "y", "age", test="all")
    monkeypatch.setattr(mixed_model, "best_width", lambda *_: width)
    scan = zgeno.gwas(ds, "y", "age", test="all")
    for name in ("beta", "heritability", "neg_log_10_p_wald", "neg_log_10_p_lrt", "neg_log_10_p_score"):
        np.testing.assert_allclose(scan[name], expected[name], atol=1e-7)


def test_a_kinship_matrix_of_absurd_scale_is_refused():
    matrix = 1e30 * np.cov(CALLS[:20].sum(axis=2).T)
    with pytest.raises(InputError, match="too large"):
        zgeno.gwas(with_trait(dataset_of(CALLS)), "y", kinship=matrix, loco=False)


def test_thousands_of_scaffolds_are_pooled():
    folds = pool_contigs(np.array([5000, 0, *[3] * 4000, 900]))
    assert folds[1] == -1
    assert np.sum(folds == folds[0]) == np.sum(folds == folds[-1]) == 1
    assert 10 < folds.max() < 22
    np.testing.assert_array_equal(pool_contigs(np.array([1000] * 22 + [5, 7])), np.arange(24))
    ds = with_trait(dataset_of(CALLS, [f"scaffold{number}" for number in range(150)]))
    pooled = pool_contigs(np.full(150, 2))[ds.variant_contig]
    assert_equals_twin(zgeno.gwas(ds, "y"), twins.gwas(CALLS, pooled, ds.sample_y.values, [], every=9))


def test_regions_narrow_only_what_is_tested(stored):
    ds = stored(with_trait(dataset_of(CALLS)))
    whole, part = zgeno.gwas(ds, "y"), zgeno.gwas(ds, "y", regions="2:1200-1500")
    inside = (whole.base_pair_location >= 1200) & (whole.base_pair_location <= 1500)
    np.testing.assert_allclose(part.p_value, whole.p_value[inside.values], rtol=1e-7)


def test_traits_with_different_samples_equal_their_own_scans():
    ds = with_trait(dataset_of(CALLS))
    ds = ds.assign(sample_z=ds.sample_y.where(np.arange(90) > 30) ** 2, sample_w=-2 * ds.sample_y + ds.sample_age)
    together = zgeno.gwas(ds, ["y", "z", "w"])
    assert together.samples_analysed.values.tolist() == [90, 59, 90]
    for trait in "yzw":
        own = together.sel(traits=trait).dropna("variants", subset=["beta"])
        np.testing.assert_allclose(own.beta, zgeno.gwas(ds, trait).beta[:, 0], atol=1e-7)


def test_a_marker_used_as_a_covariate_is_left_out():
    ds = with_trait(dataset_of(CALLS))
    scan = zgeno.gwas(ds, "y")
    lead = scan.variant_index.values[scan.n.values[:, 0] == 90][5]
    assert (
        lead not in zgeno.gwas(ds.assign(sample_lead=("samples", CALLS[lead].sum(axis=1))), "y", "lead").variant_index
    )


def test_p_values_beyond_the_range_of_floats():
    statistic, freedom = 9000.0, 5000
    peak = stats.t.logpdf(statistic**0.5, freedom)
    tail = integrate.quad(lambda t: np.exp(stats.t.logpdf(t, freedom) - peak), statistic**0.5, statistic**0.5 + 5)[0]
    assert f_tail(np.array([statistic]), freedom)[0] == pytest.approx(-(peak + np.log(2 * tail)) / np.log(10), abs=1e-5)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda ds: zgeno.select(ds, regions="2"), ["y"], "all the usable autosomal variants are on '2'.*--no-loco"),
        (lambda ds: ds.assign(call_genotype=ds.call_genotype * (ds.variant_contig == 0)), ["y"], "are on '1'"),
        (lambda ds: ds.assign(sample_y=ds.sample_y * 0 + 0.1), ["y"], "'y' is constant"),
        (
            lambda ds: ds.assign(sample_months=ds.sample_age * 12),
            ["y", ["age", "months"]],
            "'months' is collinear with 'age'",
        ),
        (lambda ds: ds.assign(sample_y=ds.sample_y.where(np.arange(90) < 3)), ["y"], "Only 3 samples"),
        (lambda ds: ds, ["agee"], "Did you mean 'age'"),
        (lambda ds: ds, ["y", "y"], "more than once"),
    ],
)
def test_a_scan_that_cannot_be_done_says_why(change, arguments, message):
    with pytest.raises(InputError, match=message):
        zgeno.gwas(change(with_trait(dataset_of(CALLS))), *arguments)
