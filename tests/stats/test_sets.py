"""Set tests against the SKAT package's published values, and against direct calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import zgeno
from tests.stats.families import null_traits, sibships
from tests.zoo import dataset_of
from zgeno import InputError
from zgeno.stats.association import sets, settest
from zgeno.stats.association.skat import _Spectra, skat_o_tail
from zgeno.stats.association.tails import f_tail, mixture_tail

FREQUENCIES = np.random.default_rng(0).choice([0.005, 0.01, 0.03, 0.3, 0.97], 450)
COHORT = sibships(30, 4, FREQUENCIES).assign(null_traits(30, 4, 1.2, 2))


def test_the_skat_example(public):
    table = pd.read_csv(public / "skat/example.tsv.gz", sep="\t")
    dosages = table.filter(regex=r"^g\d").to_numpy().T
    ds = dataset_of(np.stack([dosages > 0, dosages > 1], axis=2).astype(np.int8), ("1",))
    ds = ds.assign({f"sample_{name}": ("samples", table[name]) for name in ("continuous", "binary", "x1", "x2")})
    result = settest(ds, ["continuous", "binary"], ["x1", "x2"], window_kb=1, step_kb=1, kinship=False).isel(sets=0)
    found = result.p_skat[0], result.p_skat[1], result.p_burden[1], result.p_skato[1]
    published = 0.002877041, 0.1401991, 0.06095529, 0.1008976
    assert [f"{own.item():.3g}" for own in found] == [f"{own:.3g}" for own in published]
    np.testing.assert_allclose(found[:3], published[:3], rtol=2e-5)


@pytest.mark.parametrize("count", [1, 2, 7, 400])
def test_tails_of_equal_weights_at_any_depth(count):
    statistics = stats.chi2.isf([1 - 1e-9, 0.99, 0.6, 0.4, 1e-3, 1e-30, 1e-250], count)
    expected = -np.log10(stats.chi2.sf(statistics, count))
    np.testing.assert_allclose(mixture_tail(3 * statistics, np.full(count, 3.0)), expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("count", "small"), [(1, 0.3), (2000, 1e-3), (30, 1e-7), (300, 0.05)])
def test_tails_of_one_great_weight_among_small_ones(count, small):
    for statistic in count * small + np.array([0.01, 0.9, 1.1, 8, 60]):
        top = min(statistic / small, stats.chi2.isf(1e-40, count))
        inner = integrate.quad(
            lambda x, q=statistic: stats.chi2.pdf(x, count) * stats.chi2.sf(q - small * x, 1),
            0,
            top,
            points=[count],
            epsabs=0,
            limit=200,
        )[0]
        expected = -np.log10(inner + stats.chi2.sf(top, count))
        assert mixture_tail(statistic, np.array([1, *[small] * count]))[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("freedom", [3, 99, 101, 400, 50_000])
def test_f_tails_equal_scipy(freedom):
    statistics = np.geomspace(1e-9, 1000, 200)
    np.testing.assert_allclose(f_tail(statistics, freedom), -np.log10(stats.f.sf(statistics, 1, freedom)), atol=1e-8)


@pytest.mark.parametrize(("markers", "rank"), [(1, 1), (2, 5), (12, 30), (40, 7)])
def test_one_reduction_gives_every_spectrum(markers, rank):
    root = np.random.default_rng(markers).normal(size=(markers, rank))
    spectra, burden = _Spectra(root @ root.T), root.sum(axis=0)
    rest = root - np.outer(root @ burden, burden) / (burden @ burden)
    pairs = [(spectra.mixed(rho), root.T @ ((1 - rho) * np.eye(markers) + rho) @ root) for rho in (0, 0.3, 0.999)]
    for found, matrix in [*pairs, (spectra.given_burden(), rest.T @ rest)]:
        values = np.linalg.eigvalsh(matrix)
        np.testing.assert_allclose(found, values[values > 1e-9], rtol=1e-7)


def test_skat_o_is_calibrated():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(6, 6)) * 0.2 + np.diag(rng.uniform(0.5, 2, 6))
    p = 10 ** -np.array([skat_o_tail(root @ own, root @ root.T) for own in rng.normal(size=(400, 6))])
    assert 0.06 < np.mean(p < 0.1) < 0.14


def test_mixed_sets_equal_direct_calculations(stored, monkeypatch):
    monkeypatch.setattr(sets, "_GROUP_VARIANTS", 50)
    result = settest(stored(COHORT), ["t0", "t1"], window_kb=0.4, max_maf=0.1)
    dosages, trait = COHORT.call_genotype.values.sum(axis=2), COHORT.sample_t1.values
    frequency = dosages.mean(axis=1) / 2
    maf, centred = np.minimum(frequency, 1 - frequency), dosages - 2 * frequency[:, None]
    others = centred[(maf >= 0.01) & (COHORT.variant_contig.values != 0)]
    kinship = others.T @ others / len(others)
    share = zgeno.gwas(COHORT, "t1", kinship=kinship, loco=False).heritability.item()
    inverse = np.linalg.inv(share / (1 - share) * kinship / kinship.diagonal().mean() + np.eye(120))
    projection = inverse - np.outer(inverse.sum(axis=0), inverse.sum(axis=0)) / inverse.sum()
    projection /= trait @ projection @ trait / 119
    weighted = centred * (stats.beta.pdf(maf, 1, 25) * np.sign(0.5 - frequency))[:, None]
    positions, usable = COHORT.variant_position.values, (maf > 0) & (maf <= 0.1)
    for number in range(6):
        own = result.isel(sets=number, traits=1)
        assert own["set"] == f"1:{200 * number + 1}-{200 * number + 400}"
        markers = weighted[(positions >= own.start.item()) & (positions <= own.end.item()) & usable]
        scores, covariance = markers @ projection @ trait, markers @ projection @ markers.T
        assert own.markers == len(markers)
        assert own.beta == pytest.approx(scores.sum() / covariance.sum(), rel=1e-5)
        assert own.p_burden == pytest.approx(stats.chi2.sf(scores.sum() ** 2 / covariance.sum(), 1), rel=1e-5)
        assert own.neg_log_10_p_skat == pytest.approx(
            mixture_tail(scores @ scores, np.linalg.eigvalsh(covariance).clip(1e-12))[0], rel=1e-5
        )
    assert result.left_out.sel(reasons=result.what == "markers", traits="t1").sum() == np.sum(~usable)


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_genes_from_a_bed_file(separator, tmp_path):
    lines = [
        "track name=genes",
        "1 0 100 A",
        "2 1600 1700 B",
        "1 290 400 A",
        "1 1 5 empty",
        "Y 0 9 absent",
        "3 3100 3300",
    ]
    (tmp_path / "genes.bed").write_text("\r\n".join([lines[0], *(line.replace(" ", separator) for line in lines[1:])]))
    result = settest(COHORT, "t0", genes=tmp_path / "genes.bed", kinship=False, test="burden")
    assert list(result["set"].values) == ["A", "B", "3:3101-3300"]
    alone = settest(COHORT, "t0", window_kb=0.4, step_kb=0.4, variants=np.r_[0:10, 29:40], kinship=False, test="burden")
    assert result.p_value[0] == alone.p_value[0]
    counts = dict(zip(result.reason.values, result.left_out.values[:, 0], strict=True))
    assert (counts["with no variant"], counts["on a contig that the dataset lacks"], counts["in no set"]) == (1, 1, 399)
    table = pd.DataFrame({"chrom": ["1", "1"], "start": [0, 290], "end": [100, 400], "gene": "A"})
    assert settest(COHORT, "t0", genes=table, kinship=False, test="burden").p_value[0] == alone.p_value[0]


def test_one_marker_gives_its_own_score_test():
    ds = COHORT.assign(null_traits(30, 4, 0.8, 1, prevalence=0.15))
    result = settest(ds, "t0", window_kb=0.01, step_kb=0.01, regions="1", loco=False)
    scan = zgeno.gwas(ds, "t0", min_mac=1, regions="1", loco=False)
    assert (scan.p_value < 0.04).any()
    for test in ("p_burden", "p_skat", "p_skato"):
        np.testing.assert_allclose(result[test], scan.p_value, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either --genes"),
        ({"window_kb": 0.01, "step_kb": 0.02}, "times its step"),
        ({"window_kb": 0.01, "weights": (0, 1)}, "beta density"),
        ({"genes": pd.DataFrame({"chrom": ["chr1"], "start": 0, "end": 99})}, "Did you mean '1'"),
        ({"genes": pd.DataFrame({"chrom": ["1"], "start": 0, "end": 5})}, "1 with no variant"),
    ],
)
def test_sets_that_cannot_be_tested(options, message):
    with pytest.raises(InputError, match=message):
        settest(COHORT, "t0", **options)


def test_sets_are_calibrated_with_one_case_in_fifty():
    ds = sibships(100, 5, np.tile([0.002, 0.005, 0.01], 1000)).assign(null_traits(100, 5, 0.5, 4, prevalence=0.02))
    pedigree = (np.kron(np.eye(100), np.ones((5, 5))) + np.eye(500)) / 2
    result = settest(ds, ["t0", "t1", "t2", "t3"], window_kb=0.2, step_kb=0.2, kinship=pedigree, loco=False)
    for test in ("p_burden", "p_skat", "p_skato"):
        assert 0 < np.mean(result[test].values < 0.03) < 0.045
