import numpy as np
import pandas as pd
import pytest

import zgeno
from tests import twins
from tests.zoo import calls_of, dataset_of, write_plink
from zgeno import InputError
from zgeno.stats.krylov import leading_eigenpairs


@pytest.mark.parametrize(("method", "name"), [("gcta", "gcta"), ("patterson", "pca_covariance")])
def test_hapmap_kinship_equals_snprelate(method, name, imported, public):
    expected = pd.read_csv(public / f"hapmap/first90.{name}.tsv.gz", sep="\t", index_col=0)
    found = zgeno.kinship(zgeno.select(imported(public / "hapmap/hapmap.bed"), samples=expected.index), method)
    assert found.attrs["markers"] == 8695
    assert list(found.samples_1.values) == list(expected.columns)
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("method", ["exact", "iterative"])
def test_hapmap_components_equal_plink2_and_snprelate(method, imported, public, peer, tmp_path):
    peer("plink2", "--bfile", public / "hapmap/hapmap", "--maf", 0.01, "--pca", "meanimpute", "--out", tmp_path / "out")
    expected = pd.read_csv(tmp_path / "out.eigenvec", sep="\t").filter(like="PC").to_numpy()
    ds = imported(public / "hapmap/hapmap.bed")
    scores = zgeno.pca(ds, method=method).scores.values
    assert all(abs(np.corrcoef(ours, theirs)[0, 1]) > 0.9999 for ours, theirs in zip(scores.T, expected.T, strict=True))
    first = zgeno.pca(zgeno.select(ds, samples=range(90)), 3, min_maf=0, method=method)
    np.testing.assert_allclose(first.eigenvalues, [11.29135910, 5.55147016, 1.55349622], rtol=1e-6)


@pytest.mark.parametrize(("mode", "method", "suffix"), [(1, "centered", "cXX"), (2, "standardized", "sXX")])
def test_kinship_equals_gemma(mode, method, suffix, imported, peer, tmp_path):
    bed = write_plink(tmp_path / "study", calls_of("missing", 400, 90))
    bed.with_suffix(".fam").write_text(bed.with_suffix(".fam").read_text().replace("-9", "1.5"))
    peer("gemma", "-bfile", "study", "-gk", mode, "-o", "out", cwd=tmp_path)
    found = zgeno.kinship(imported(bed), method, min_maf=0.01, min_call_rate=0.95)
    np.testing.assert_allclose(found, np.loadtxt(tmp_path / f"output/out.{suffix}.txt"), atol=1e-5)


def test_only_autosomes_are_used_unless_asked(imported, tmp_path, caplog):
    caplog.set_level("INFO")
    calls = calls_of("unphased", 120, 30)
    named = dataset_of(calls, ("chr1", "chrX", "23", "mt"))
    numbered = imported(write_plink(tmp_path / "study", calls, ("1", "20", "23", "27")))
    cases = [(named, {}, [0, 2]), (named, {"all_contigs": True}, [0, 1, 2, 3]), (numbered, {}, [0, 1, 3])]
    for ds, options, used in [
        *cases,
        (numbered, {"autosomes": 29}, [0, 1, 2, 3]),
        (numbered, {"autosomes": 19}, [0, 3]),
    ]:
        expected = twins.kinship(calls[np.isin(np.arange(120) // 30, used)], "gcta")
        np.testing.assert_allclose(zgeno.kinship(ds, **options), expected, atol=2e-6)
    assert "60 not on an autosome ('chrX', 'mt')" in caplog.text
    with pytest.raises(InputError, match="--all-contigs"):
        zgeno.kinship(zgeno.select(named, regions="chrX"))


def test_a_sample_with_no_calls_spoils_no_other():
    calls = calls_of("unphased", 100, 20)
    calls[:, 0] = -1
    found = zgeno.kinship(dataset_of(calls)).values
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(found[1:, 1:], twins.kinship(calls[:, 1:], "gcta"), atol=2e-6)


def test_exact_components_of_a_cohort_large_enough_for_lanczos():
    calls = calls_of("missing", 500, 1100)
    values = np.linalg.eigvalsh(twins.kinship(calls, "patterson", min_maf=0.01))[::-1]
    np.testing.assert_allclose(zgeno.pca(dataset_of(calls)).eigenvalues, values[:10], rtol=1e-6)


@pytest.mark.parametrize(
    "spectrum", [np.linspace(1, 2, 600), np.repeat([0.0, 1, 5], [300, 296, 4]), np.repeat([0.0, 3], [597, 3])]
)
def test_the_iterative_method_reaches_its_tolerance(spectrum):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(600, 600)))[0]
    matrix = basis * spectrum @ basis.T
    values, vectors, _ = leading_eigenpairs(matrix.__matmul__, 600, 8, 1e-7)
    np.testing.assert_allclose(values, spectrum[::-1][:8], atol=1e-9)
    assert (np.linalg.norm(matrix @ vectors - vectors * values, axis=0) <= 1e-7 * values + 1e-11).all()


def test_impossible_requests_say_why():
    ds = dataset_of(calls_of("phased", 60, 8))
    assert zgeno.pca(ds).sizes["components"] == 7
    with pytest.raises(InputError, match="from 1 to 7"):
        zgeno.pca(ds, 8)
    with pytest.raises(InputError, match="at least two samples"):
        zgeno.kinship(zgeno.select(ds, samples="S1"))
    with pytest.raises(InputError, match="Did you mean 'centered'"):
        zgeno.kinship(ds, "centred")
    with pytest.raises(InputError, match="needs about"):
        zgeno.kinship(dataset_of(np.zeros((1, 1_000_000, 1), np.int8)))


def test_groups_by_name_label_or_mapping():
    calls = calls_of("missing", 20, 6)
    labels = ["b", "a", None, "a", "b", "b"]
    ds = dataset_of(calls).assign(sample_team=("samples", np.array(labels, object)))
    table = pd.DataFrame({"id": ds.sample_id.values, "club": labels})[::-1]
    for options in ({"by": "team"}, {"by": labels}, {"groups": table}, {"by": table.set_index("id").club.to_dict()}):
        counts = zgeno.allele_frequencies(ds, **options).variant_allele_count
        assert list(counts.groups.values) == ["a", "b"]
        np.testing.assert_array_equal(counts.sel(groups="b"), twins.allele_counts(calls[:, [0, 4, 5]], 2))
