"""Linear and logistic scans against plink2, and the logistic mixed model against its twin."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import zgeno
from tests.stats.families import null_traits, sibships
from tests.zoo import calls_of, dataset_of, names_of, vcf_of, write_plink

SIZE = 200
CALLS = calls_of("missing", 200, SIZE)
CALLS[(CALLS < 0).any(axis=2)] = -1
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "IID": names_of(SIZE),
        "SEX": RNG.integers(1, 3, SIZE),
        "y": np.where(RNG.random(SIZE) < 0.05, np.nan, RNG.normal(size=SIZE)),
        "ill": 1 + (RNG.random(SIZE) < 0.25),
        "age": RNG.normal(0, 2, SIZE),
    }
)
EVERY_MARKER = {"pheno": TABLE, "kinship": False, "min_mac": 1, "min_call_rate": 0}


def beside_plink2(peer, folder, scan, trait, *options):
    TABLE.rename(columns={"IID": "#IID"}).to_csv(folder / "table.tsv", sep="\t", index=False, na_rep="NA")
    columns = "--pheno", "table.tsv", "--pheno-name", trait, "--covar", "table.tsv", "--covar-name", "age"
    peer("plink2", *options, *columns, "--glm", "hide-covar", "omit-ref", "no-x-sex", "--threads", 1, cwd=folder)
    theirs = pd.read_csv(next(folder.glob(f"plink2.{trait}.glm.*")), sep="\t").query("ERRCODE == '.'")
    ours = scan[["beta", "standard_error", "p_value", "n", "flag"]].isel(traits=0).to_dataframe()
    both = ours.merge(theirs, left_on="variant_id", right_on="ID")
    assert len(both) == len(theirs) > 0.5 * scan.sizes["variants"]
    assert (both.n == both.OBS_CT).all()
    return both


def without_families(bed):
    bed.with_suffix(".fam").write_text(bed.with_suffix(".fam").read_text().replace("F ", "0 "))


def test_linear_equals_plink2(peer, tmp_path):
    without_families(write_plink(tmp_path / "study", CALLS))
    scan = zgeno.gwas(dataset_of(CALLS), "y", "age", **EVERY_MARKER)
    both = beside_plink2(peer, tmp_path, scan, "y", "--bfile", "study")
    assert both.n.min() < SIZE / 2
    np.testing.assert_allclose(both[["beta", "standard_error", "p_value"]], both[["BETA", "SE", "P"]], rtol=1e-5)


def test_logistic_and_firth_equal_plink2(peer, tmp_path):
    without_families(write_plink(tmp_path / "study", CALLS))
    scan = zgeno.gwas(dataset_of(CALLS), "ill", "age", **EVERY_MARKER)
    assert (scan.model.item(), scan.case.item()) == ("logistic", "2")
    both = beside_plink2(peer, tmp_path, scan, "ill", "--bfile", "study")
    assert ((both.flag == "firth") == (both["FIRTH?"] == "Y")).all()
    assert (both.flag == "firth").sum() > 5
    # plink2 fits in single precision.
    np.testing.assert_allclose(both.beta, np.log(both.OR), atol=1e-3)
    whole = both[both.n == SIZE]
    np.testing.assert_allclose(whole[["standard_error", "p_value"]], whole[["LOG(OR)_SE", "P"]], rtol=2e-3)
    # After a missing call, plink2 2.00a3.5 can give too small an error. Given only the called samples, it does not.
    for _, row in both.loc[(both.standard_error / both["LOG(OR)_SE"]).nlargest(3).index].iterrows():
        TABLE.IID[CALLS[row.variant_index, :, 0] >= 0].to_csv(tmp_path / "called", index=False, header=False)
        options = "--bfile", "study", "--keep", "called", "--snp", row.ID
        alone = beside_plink2(peer, tmp_path, scan.isel(variants=scan.variant_id == row.ID), "ill", *options)
        np.testing.assert_allclose(alone[["standard_error", "p_value"]], alone[["LOG(OR)_SE", "P"]], rtol=2e-3)


@pytest.mark.parametrize("males_alone", [False, True])
def test_male_x_is_coded_as_plink2_codes_it(males_alone, peer, imported, tmp_path):
    calls, males = calls_of("phased", 30, SIZE), (TABLE.SEX == 1).to_numpy()
    calls[:, males, 1] = -2
    (tmp_path / "x.vcf").write_text(vcf_of(calls, contigs=("X",)))
    TABLE[["IID", "SEX"]].rename(columns={"IID": "#IID"}).to_csv(tmp_path / "x.psam", sep="\t", index=False)
    ds = dataset_of(calls, ("X",)).isel(samples=males if males_alone else slice(None))
    options = "--vcf", "x.vcf", "--psam", "x.psam", *["--keep-males"] * males_alone
    both = beside_plink2(peer, tmp_path, zgeno.gwas(ds, "y", "age", **EVERY_MARKER), "y", *options)
    np.testing.assert_allclose(both[["beta", "standard_error"]], both[["BETA", "SE"]], rtol=1e-5)


def deviance(design, cases, firth, free):
    """Of the best fit in which only the first `free` coefficients move."""

    def loss(beta):
        fitted = special.expit(design[:, :free] @ beta)
        penalty = np.linalg.slogdet(design.T * (fitted * (1 - fitted)) @ design)[1] if firth else 0
        return -2 * stats.bernoulli.logpmf(cases, fitted).sum() - penalty

    return optimize.minimize(loss, np.zeros(free)).fun


def test_likelihood_ratios_equal_direct_fits():
    calls = calls_of("phased", 25, SIZE)
    scan = zgeno.gwas(dataset_of(calls), ["ill", "y"], "age", test="all", **EVERY_MARKER)
    assert set(scan.flag.values[:, 0]) == {"ok", "firth"}
    known, cases = TABLE.y.notna(), TABLE.ill - 1
    for row, variant in enumerate(scan.variant_index.values):
        design, own = np.column_stack([np.ones(SIZE), TABLE.age, calls[variant].sum(axis=1)]), scan.isel(variants=row)
        null, full = (deviance(design, cases, own.flag[0] == "firth", free) for free in (2, 3))
        assert own.p_lrt[0] == pytest.approx(stats.chi2.sf(null - full, 1), rel=1e-4)
        if own.n[1]:
            null, full = (np.linalg.lstsq(design[known, :free], TABLE.y[known])[1][0] for free in (2, 3))
            assert own.p_lrt[1] == pytest.approx(stats.chi2.sf(known.sum() * np.log(null / full), 1))


def test_logistic_fits_equal_newtons_method_run_to_its_end():
    calls = calls_of("phased", 60, SIZE)
    table = TABLE.assign(alike=calls[7].sum(axis=1) + TABLE.age / 9)
    scan = zgeno.gwas(dataset_of(calls), "ill", ["age", "alike"], **EVERY_MARKER | {"pheno": table}).isel(traits=0)
    for row in np.flatnonzero(scan.flag == "ok"):
        marker, beta = calls[scan.variant_index[row]].sum(axis=1), np.zeros(4)
        design = np.column_stack([np.ones(SIZE), table.age, table.alike, marker])
        for _ in range(20):
            fitted = special.expit(design @ beta)
            covariance = np.linalg.inv(design.T * (fitted * (1 - fitted)) @ design)
            beta += covariance @ ((table.ill - 1 - fitted) @ design)
        found = scan.beta[row], scan.standard_error[row]
        assert found == pytest.approx((beta[-1], covariance[-1, -1] ** 0.5), rel=2e-5, abs=1e-6)


def test_a_marker_that_cannot_be_fitted_is_flagged_and_its_neighbours_are_not():
    calls = calls_of("phased", 40, SIZE)[[5, 5, 5]]
    calls[:] = np.random.default_rng(1).random(calls.shape) < 0.3
    calls[1, TABLE.ill == 2] = -1
    scan = zgeno.gwas(dataset_of(calls), "ill", "age", **EVERY_MARKER).isel(traits=0)
    assert list(scan.flag.values) == ["ok", "not_estimable", "ok"]
    assert list(scan.p_value.isnull().values) == [False, True, False]


def test_a_category_without_cases_changes_nothing():
    ds, site = dataset_of(calls_of("phased", 60, SIZE)), np.where((TABLE.ill == 1) & (TABLE.age > 2), "far", "near")
    options = {"kinship": False, "min_maf": 0.1, "test": "all"}
    whole = zgeno.gwas(ds, "ill", "site", pheno=TABLE.assign(site=site), **options)
    near = zgeno.gwas(ds, "ill", pheno=TABLE[site == "near"], **options)
    whole, near = (
        own.sel(variants=np.isin(own.variant_index, other.variant_index))
        for own, other in ((whole, near), (near, whole))
    )
    np.testing.assert_allclose(whole.beta, near.beta, atol=1e-5)
    np.testing.assert_allclose(whole.p_lrt, near.p_lrt, rtol=1e-4)


def pql_twin(kinship, fixed, cases):
    """Tau by a direct search of the working response's restricted likelihood; then P y and P."""

    def projection(weights, tau):
        inverse = np.linalg.inv(np.diag(1 / weights) + tau * kinship)
        inner = fixed.T @ inverse @ fixed
        determinants = np.linalg.slogdet(inner)[1] - np.linalg.slogdet(inverse)[1]
        return inverse - inverse @ fixed @ np.linalg.solve(inner, fixed.T @ inverse), determinants

    def loss(tau, weights, response):
        matrix, determinants = projection(weights, tau)
        return determinants + response @ matrix @ response

    logits = np.zeros(len(cases))
    for _ in range(14):
        fitted = special.expit(logits)
        response = logits + (cases - fitted) / (weights := fitted * (1 - fitted))
        tau = optimize.minimize_scalar(loss, bounds=(0, 20), args=(weights, response)).x
        matrix = projection(weights, tau)[0]
        logits = response - matrix @ response / weights
    return tau, matrix @ response, matrix


def test_the_logistic_mixed_model_equals_its_twin():
    ds = sibships(20, 6, np.linspace(0.1, 0.5, 600)).assign(null_traits(20, 6, 1.4, 1, prevalence=0.4))
    scan = zgeno.gwas(ds.assign(sample_age=("samples", TABLE.age[:120])), "t0", "age", loco=False).isel(traits=0)
    dosages = ds.call_genotype.values.sum(axis=2)
    centred = dosages - dosages.mean(axis=1, keepdims=True)
    kinship = centred.T @ centred / len(centred)
    tau, residuals, matrix = pql_twin(kinship, np.column_stack([np.ones(120), TABLE.age[:120]]), ds.sample_t0.values)
    variance = tau * kinship.diagonal().mean()
    assert variance > 0.3
    assert scan.heritability == pytest.approx(variance / (variance + np.pi**2 / 3), rel=1e-3)
    tested = centred[scan.variant_index]
    scores, variances = tested @ residuals, np.sum(tested @ matrix * tested, axis=1)
    np.testing.assert_allclose(scan.beta, scores / variances, atol=1e-3)
    plain = scores**2 / variances < 3.9
    np.testing.assert_allclose(scan.p_value[plain], stats.chi2.sf(scores**2 / variances, 1)[plain], rtol=1e-3)


def test_the_saddlepoint_follows_the_exact_tail():
    """With no covariate the count of carriers among the cases is hypergeometric."""
    size, cases, carriers = 3000, 60, 40
    calls = np.zeros((6, size, 2), np.int8)
    for row, ill in enumerate(range(3, 9)):
        calls[row, cases - ill : cases - ill + carriers, 0] = 1
    ds = dataset_of(calls).assign(sample_ill=("samples", np.arange(size) < cases))
    scan = zgeno.gwas(ds, "ill", model="logistic", test="score").isel(traits=0)
    exact = stats.hypergeom(size, cases, carriers)
    assert (scan.p_value < exact.sf(np.arange(3, 9) - 1)).all()
    assert (scan.p_value > exact.sf(np.arange(3, 9))).all()
    np.testing.assert_allclose(stats.chi2.sf((scan.beta / scan.standard_error) ** 2, 1), scan.p_value)
