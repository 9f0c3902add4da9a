"""How columns are read, supplied kinship, permutations, resuming and lead variants."""

import dask
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import zgeno
from tests.stats.families import null_traits, sibships
from tests.zoo import calls_of, dataset_of
from zgeno import InputError
from zgeno.cli.main import run
from zgeno.stats.association import clump, mixed_model, studies
from zgeno.stats.association.marker_tests import MarkerTests
from zgeno.stats.association.nulls import Whitened

SIZE = 100
RNG = np.random.default_rng(0)
COHORT = sibships(25, 4, np.linspace(0.1, 0.5, 300)).assign(null_traits(25, 4, 1.2, 3))
ILL = RNG.random(SIZE) < 0.3


def with_columns(**values):
    return COHORT.assign({f"sample_{name}": ("samples", np.asarray(own)) for name, own in values.items()})


def words(*choices, by=ILL):
    return np.array(choices, object)[np.asarray(by, int)]


@pytest.mark.parametrize(
    ("values", "options", "case"),
    [
        (ILL + 1, {}, "2"),
        (words("control", "case"), {}, "case"),
        (words("Unaffected", "Affected"), {}, "Affected"),
        (words("healthy", "asthma"), {}, "asthma"),
        (words("well", "sick"), {}, "sick"),
        (words("Non-diabetic", "diabetic"), {}, "diabetic"),
        (words("non diabetic", "Diabetic"), {}, "Diabetic"),
        (words("east", "West"), {}, "West"),
        (words("tall", "short"), {"case": "Short"}, "short"),
        (1 - ILL, {"case": 0}, "0"),
        (words("Control", "Case", "control", "CASE", by=ILL + 2 * (np.arange(SIZE) > 50)), {}, "Case"),
    ],
)
def test_two_values_are_cases_and_controls(values, options, case, caplog):
    caplog.set_level("INFO")
    scan = zgeno.gwas(with_columns(ill=values), "ill", loco=False, **options)
    assert (scan.model.item(), scan.case.item(), scan.cases.item()) == ("glmm", case, ILL.sum())
    assert f"{case!r} is a case" in caplog.text
    np.testing.assert_allclose(scan.beta, zgeno.gwas(with_columns(ill=ILL * 1), "ill", loco=False).beta)


def test_zero_one_and_two_need_their_coding():
    ds = with_columns(code=np.where(np.arange(SIZE) < 7, 0, ILL + 1))
    with pytest.raises(InputError, match="--coding plink"):
        zgeno.gwas(ds, "code")
    binary, counts = (zgeno.gwas(ds, "code", coding=own, kinship=False) for own in ("plink", "quantitative"))
    assert (binary.model.item(), binary.samples_analysed.item()) == ("logistic", SIZE - 7)
    assert (counts.model.item(), counts.samples_analysed.item()) == ("linear", SIZE)


@pytest.mark.parametrize("name", ["sex", "phenotype"])
def test_the_unknown_of_a_plink_covariate_is_no_amount(name):
    codes = np.where(np.arange(SIZE) < 7, 0, ILL + 1)
    ds = with_columns(**{name: codes}, code=codes, known=np.where(codes, codes, np.nan))
    for options, same in (({}, {"categorical": "code"}), ({"coding": "plink"}, {"covariates": "known"})):
        found, expected = (zgeno.gwas(ds, "t0", kinship=False, **own) for own in ({"covariates": name} | options, same))
        np.testing.assert_allclose(found.beta, expected.beta)


def test_categories_components_and_ranks_equal_columns_made_by_hand():
    site = RNG.integers(3, size=SIZE)
    scores = zgeno.pca(COHORT, 2, prune=True).scores.values
    normal = stats.norm.ppf((stats.rankdata(COHORT.sample_t0) - 3 / 8) / (SIZE + 1 / 4))
    ds = with_columns(site=site * 7, a=site == 1, b=site == 2, pc1=scores[:, 0], pc2=scores[:, 1], normal=normal)
    found = zgeno.gwas(ds, "t0", categorical="site", pcs=2, rank_normalize=True)
    np.testing.assert_allclose(found.beta, zgeno.gwas(ds, "normal", ["a", "b", "pc1", "pc2"]).beta, atol=1e-6)


def test_every_sample_and_marker_is_accounted_for():
    ds = dataset_of(calls_of("missing", 300, SIZE).clip(-1, 1), ("1", "2", "X"))
    ds = ds.assign(
        sample_y=COHORT.sample_t0.where(np.arange(SIZE) > 4), sample_age=COHORT.sample_t1.where(np.arange(SIZE) > 7)
    )
    scan = zgeno.gwas(ds, "y", "age", regions=["1", "X"])
    counts = scan.left_out[:, 0].to_dataframe().set_index(["what", "reason"]).left_out
    assert counts["samples"].to_dict() == {"without the trait": 5, "without the covariate 'age'": 3}
    assert counts["markers"].sum() + scan.sizes["variants"] == 300
    assert counts["kinship markers", "not on an autosome ('X')"] == counts["markers", "not selected"] == 100


def test_variance_explained_is_the_partial_correlation():
    scan = zgeno.gwas(COHORT, "t0", model="linear")
    dosages = COHORT.call_genotype.values.sum(axis=2)[scan.variant_index]
    np.testing.assert_allclose(scan.variance_explained[:, 0], np.corrcoef(COHORT.sample_t0, dosages)[0, 1:] ** 2)


def test_lambda_at_its_bound_is_said_and_flagged(caplog):
    scan = zgeno.gwas(with_columns(y=np.tile([1.0, -1, 2, -2], 25)), "y", loco=False)
    assert "lambda is at its lower bound" in caplog.text
    assert (scan.flag == "lambda_at_bound").all()
    assert scan.p_value.notnull().all()


def test_many_traits_equal_their_own_scans(monkeypatch):
    monkeypatch.setattr(mixed_model, "_TRAITS_AT_ONCE", 2)
    monkeypatch.setattr(mixed_model, "_KEPT_BYTES", 1)
    monkeypatch.setattr(studies, "_TRAITS_BYTES", 100_000)
    ds, traits = with_columns(ill=ILL, well=~ILL), ["t0", "ill", "t1", "t2", "well"]
    together = zgeno.gwas(ds, traits, test="all", permutations=40)
    for trait in traits:
        own, alone = together.sel(traits=trait), zgeno.gwas(ds, trait, test="all", permutations=40).sel(traits=trait)
        np.testing.assert_allclose(own.p_score[own.n > 0], alone.p_score, rtol=1e-6)
        assert own.threshold.item() == pytest.approx(alone.threshold.item(), rel=1e-4)


def test_each_test_alone_equals_its_column_of_all():
    every = zgeno.gwas(COHORT, "t0", test="all")
    for test in ("wald", "lrt", "score"):
        alone = zgeno.gwas(COHORT, "t0", test=test)
        np.testing.assert_allclose(alone.p_value, every[f"p_{test}"])
        assert (
            np.corrcoef((alone.beta / alone.standard_error)[:, 0], (every.beta / every.standard_error)[:, 0]).min()
            > 0.999
        )


@pytest.mark.parametrize("name", ["k.npy", "k.tsv", "k.zarr", "k.cXX.txt"])
def test_a_supplied_matrix(name, stored, tmp_path):
    ds, path = stored(COHORT), tmp_path / name
    if name.endswith(".txt"):
        np.savetxt(path, zgeno.kinship(ds, "centered"), "%.10g", "\t", "\t\n")
    else:
        assert run(["kinship", str(tmp_path / "stored0.zarr"), "--method", "centered", "-o", str(path)]) == 0
    some = zgeno.select(ds, samples=ds.sample_id.values[:20:-1])
    found = zgeno.gwas(some, "t0", kinship=path, loco=False)
    np.testing.assert_allclose(found.beta, zgeno.gwas(some, "t0", loco=False).beta, atol=1e-5)


def test_a_matrix_with_names_may_lack_samples_and_chosen_markers_make_the_same():
    matrix = zgeno.kinship(COHORT.isel(variants=slice(0, None, 3), samples=slice(None, 9, -1)), "centered")
    found = zgeno.gwas(COHORT, "t0", kinship=matrix, loco=False)
    assert found.left_out.sel(reasons=found.reason == "not in the kinship matrix") == 10
    for chosen in (COHORT.variant_id.values[::3], np.arange(300) % 3 == 0):
        made = zgeno.gwas(COHORT.isel(samples=slice(10, None)), "t0", kinship_markers=chosen, loco=False)
        np.testing.assert_allclose(found.beta, made.beta, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinship": np.eye(SIZE)}, "--no-loco"),
        ({"kinship": np.eye(7), "loco": False}, "has 7 rows"),
        ({"kinship": np.triu(np.ones((SIZE, SIZE))), "loco": False}, "not symmetric"),
        ({"kinship": 1 - np.eye(SIZE), "loco": False}, "distances"),
        ({"kinship": np.eye(SIZE) * np.nan, "loco": False}, "missing or infinite"),
        ({"kinship": False, "model": "lmm"}, "needs kinship"),
        ({"model": "logistic"}, "the logistic model needs two"),
        ({"traits": "ill", "test": "lrt"}, "only the score test"),
        ({"traits": "ill", "case": "maybe"}, "exactly one value"),
        ({"case": 1}, "trait of two values, but 't0' has more"),
        ({"traits": "ill", "covariates": "sign"}, "tell all cases"),
        ({"traits": "ill", "coding": "plink"}, "only 0 and 1"),
        ({"traits": "site"}, "numbers, or two words"),
        ({"covariates": ["t1", "site", "t2", "north"]}, r"'north' is collinear with 'site' \(category 'n'\) among"),
        ({"permutations": 5}, "from 19"),
        ({"test": "walt"}, "Did you mean 'wald'"),
    ],
)
def test_what_cannot_be_done_says_why(options, message):
    site = words("e", "n", "s", by=np.arange(SIZE) % 3)
    ds = with_columns(ill=ILL, site=site, north=site == "n", sign=(ILL - 0.5) * np.arange(1, SIZE + 1))
    with pytest.raises(InputError, match=message):
        zgeno.gwas(ds, **{"traits": "t0"} | options)


def test_too_many_samples_are_refused_with_the_size(monkeypatch):
    monkeypatch.setattr(zgeno.stats.crews.Crew, "memory", lambda self: 1000)
    with pytest.raises(InputError, match="100 samples needs about"):
        zgeno.gwas(COHORT, "t0", pcs=1000)
    assert zgeno.gwas(COHORT, "t0", kinship=False).sizes["variants"]


def test_draws_have_the_null_covariance():
    size, rng = 12, np.random.default_rng(1)
    root, covariates = rng.normal(size=(size, size)), np.column_stack([np.ones(size), rng.normal(size=size)])
    total = np.zeros((size, size))
    for trait in rng.normal(size=(300, size)) @ np.linalg.cholesky(np.eye(size) + 2 * root @ root.T).T:
        fit = Whitened(covariates, trait, np.ones(size), root @ root.T, 2.0)
        draws = fit.draws(50, 0, gaussian=False)
        total += draws @ draws.T * (size - 2) / 15_000
    precision, basis = fit.projection()
    assert np.abs(covariates.T @ draws).max() < 1e-5
    np.testing.assert_allclose(total, precision - basis @ basis.T, atol=0.08 * precision.max())


def test_thresholds_hold_the_family_wise_error_at_high_heritability():
    ds = sibships(80, 5, np.linspace(0.1, 0.5, 6000), contigs=("1", "2")).assign(null_traits(80, 5, 0.8, 300))
    scan = zgeno.gwas(ds, [f"t{number}" for number in range(300)], permutations=59, ids=ds.variant_id.values[::60])
    significant = scan.p_value.min("variants") < scan.threshold
    assert 0.02 < significant.mean() < 0.09
    assert np.mean(significant == (scan.family_wise_p_value.min("variants") < 0.0501)) > 0.99


def test_refitting_lambda_does_not_raise_the_family_wise_error_of_a_small_study():
    ds = sibships(24, 5, np.linspace(0.1, 0.5, 8000), contigs=("1", "2")).assign(null_traits(24, 5, 0.8, 600))
    scan = zgeno.gwas(ds, [f"t{number}" for number in range(600)], permutations=59, ids=ds.variant_id.values[::20])
    naive = scan.neg_log_10_p_value.max("variants") > np.sort(scan.permutation_maxima, axis=0)[-3]
    significant, passing = scan.family_wise_p_value < 0.0501, scan.p_value <= scan.threshold
    assert 0.03 < passing.any("variants").mean() <= significant.any("variants").mean() < 0.075 < naive.mean()
    assert (significant | ~passing).all()


@pytest.mark.parametrize("options", [{}, {"kinship": False}, {"model": "linear"}])
def test_family_wise_p_values_find_a_true_effect_under_each_model(options):
    dosages = COHORT.call_genotype.values[250].sum(axis=1)
    ds = with_columns(ill=(dosages > 0) ^ (np.arange(SIZE) % 10 == 0), y=dosages + COHORT.sample_t0.values / 2)
    scan = zgeno.gwas(ds, ["ill", "y"], permutations=99, **options)
    top = scan.isel(variants=scan.variant_index == 250)
    assert (top.p_value < top.threshold).all()
    np.testing.assert_allclose(top.family_wise_p_value, 0.01)
    assert (scan.family_wise_p_value.where(scan.n > 0).median("variants") == 1).all()


def test_a_seed_fixes_the_threshold():
    first, second = (zgeno.gwas(COHORT, "t0", permutations=50, seed=seed).threshold.item() for seed in (1, 2))
    with dask.config.set(num_workers=1):
        assert (
            zgeno.gwas(COHORT, "t0", permutations=50, seed=1).threshold.item()
            == pytest.approx(first, rel=1e-5)
            != second
        )


def test_rare_variants_are_calibrated_with_one_case_in_fifty():
    ds = sibships(100, 5, np.repeat([0.01, 0.02, 0.01, 0.2], 500)[RNG.permutation(2000)])
    ds = ds.assign(null_traits(100, 5, 0.5, 6, prevalence=0.02))
    scan = zgeno.gwas(ds, [f"t{number}" for number in range(6)], loco=False, min_mac=5)
    p, variances = scan.p_value.values[scan.n > 0], scan.standard_error.values[scan.n > 0] ** 2
    assert np.isfinite(variances).all()
    assert 0.3 < np.mean(p < 0.01) / 0.01 < 1.3
    assert np.mean(p < 0.001) / 0.001 < 1.6


@pytest.fixture
def units_run(monkeypatch):
    """The units that were tested. Putting None in the list makes the third fail."""
    seen, original = [], MarkerTests.run

    def watched(self, model, unit, cache):
        if None in seen and len(seen) == 3:
            raise KeyboardInterrupt
        seen.append(unit.number)
        return original(self, model, unit, cache)

    monkeypatch.setattr(MarkerTests, "run", watched)
    with dask.config.set(scheduler="synchronous"):
        yield seen


def test_a_killed_scan_resumes(units_run, stored, tmp_path):
    ds, options = stored(COHORT), {"checkpoint": tmp_path / "kept", "permutations": 20}
    units_run.append(None)
    with pytest.raises(KeyboardInterrupt):
        zgeno.gwas(ds, "t0", **options)
    units_run.clear()
    resumed = zgeno.gwas(ds, "t0", **options)
    assert units_run == [2, 3]
    xr.testing.assert_identical(resumed, zgeno.gwas(ds, "t0", permutations=20))
    cut = max((tmp_path / "kept").iterdir(), key=lambda path: path.stat().st_size)
    cut.write_bytes(cut.read_bytes()[:-30])
    units_run.clear()
    xr.testing.assert_identical(resumed, zgeno.gwas(ds, "t0", **options))
    assert len(units_run) == 1


@pytest.mark.parametrize("is_stored", [True, False])
def test_nothing_is_reused_after_a_change(is_stored, units_run, stored, tmp_path):
    ds = stored(COHORT) if is_stored else COHORT
    edited = COHORT.copy(deep=True)
    edited.call_genotype[0, 0] = 1 - edited.call_genotype[0, 0]
    changes = [
        (ds, {}),
        (ds.isel(samples=slice(1, None)), {}),
        (ds.isel(variants=slice(None, -1)), {}),
        (stored(edited) if is_stored else edited, {}),
        (ds.assign(sample_t0=ds.sample_t0 * 2), {}),
        *((ds, own) for own in ({"covariates": "t1"}, {"test": "lrt"}, {"min_maf": 0.2}, {"permutations": 20})),
        (ds, {"kinship_markers": np.arange(0, 300, 2)}),
    ]
    for changed, options in changes:
        units_run.clear()
        zgeno.gwas(changed, "t0", checkpoint=tmp_path / "kept", **options)
        assert len(units_run) == 4
    zgeno.gwas(ds, "t0", checkpoint=tmp_path / "kept")
    assert len(units_run) == 4


def test_leads_equal_their_twin():
    calls = calls_of("phased", 400, SIZE)
    ds = dataset_of(calls).assign(sample_y=COHORT.sample_t0)
    scan = zgeno.gwas(ds, "y", kinship=False)
    leads = clump(ds, scan, p=0.3, r2=0.2, window_kb=0.3)
    # The slow way: every marker against every stronger lead.
    dosages, table, members = calls.sum(axis=2), scan[["p_value"]].to_dataframe().query("p_value <= 0.3"), {}
    for row in table.assign(rank=np.log10(table.p_value).round(7)).sort_values("rank", kind="stable").itertuples():
        for lead, own in members.items():
            close = lead.chromosome == row.chromosome and abs(lead.base_pair_location - row.base_pair_location) <= 300
            if close and np.corrcoef(dosages[[lead.variant_index, row.variant_index]])[0, 1] ** 2 >= 0.2:
                own.append(row)
                break
        else:
            members[row] = [row]
    assert dict(zip(leads.variant_id, leads.markers, strict=True)) == {
        lead.variant_id: len(own) for lead, own in members.items()
    }
    assert leads.markers.max() > 2
    assert clump(ds, scan).empty
