from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.stats.pedigrees import admixed_families
from tests.zoo import calls_of, dataset_of
from zgeno import InputError
from zgeno.stats import crews, relatives, sharing, tiling
from zgeno.stats.unrelated import independent_set
from zgeno.store import parallel

METHODS = ("king", "ibs", "ibd", "beta")


def shared(calls, method):
    """Pair by pair, from each call's share of ALT copies."""
    values, ploidy = twins.dosages(calls)
    shares = (values / np.maximum(ploidy, 1))[twins._passing(values, ploidy, 0, 0) & (ploidy[:, 0] <= 2)]
    matrix = np.full((calls.shape[1],) * 2, np.nan)
    for i, j in np.ndindex(matrix.shape):
        x, y = shares[~np.isnan(shares[:, [i, j]]).any(axis=1)][:, [i, j]].T
        if len(x) and method == "king":
            fewer = min(np.sum(x == 0.5), np.sum(y == 0.5)) or np.nan
            matrix[i, j] = 0.5 if i == j else 0.5 - np.sum((x - y) ** 2) / fewer
        elif len(x):
            matching = np.mean(x * y + (1 - x) * (1 - y))
            matrix[i, j] = 1 - np.mean(abs(x - y)) if method == "ibs" else 2 * matching - 1 if i == j else matching
    baseline = np.nanmean(matrix[np.triu_indices(len(matrix), 1)]) if method == "beta" else 0
    return (matrix - baseline) / (1 - baseline)


@pytest.fixture
def cramped(monkeypatch):
    def shrink():
        monkeypatch.setattr(tiling, "MOST_CHUNK", 9)
        monkeypatch.setattr(crews, "machine_memory", lambda: 4.4 * 8 * 45**2)
        monkeypatch.setattr(parallel, "worker_count", lambda: 1)
        monkeypatch.setattr(relatives, "TILE_BYTES", 20_000)

    return shrink


@pytest.mark.parametrize("kind", ["phased", "missing", "many_alleles", "haploid", "mixed_ploidy"])
def test_bits_and_lists_equal_the_twin(kind, stored, tiny, monkeypatch):
    calls = calls_of(kind, 150, 37)[:, :, :2]
    calls[:, 5] = calls[:, 5] if kind == "phased" else -1
    ds = stored(dataset_of(calls))
    for method in "king", "ibs", "beta":
        expected = shared(calls, method)
        for rare in 0, 0.5:
            monkeypatch.setattr(sharing, "_RARE_SHARE", rare)
            np.testing.assert_allclose(zgeno.kinship(ds, method), expected, atol=1e-12)


@pytest.mark.parametrize("method", [*METHODS, "pcrelate", "gcta"])
def test_tiles_and_pairs_equal_the_whole(method, stored, cramped, monkeypatch, tmp_path, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(sharing, "_RARE_SHARE", 0.3)
    calls = calls_of("missing", 200, 45)
    calls[:, 40] = -1
    ds = stored(dataset_of(calls))
    options = {"pca": zgeno.pca(ds, 1)} if method == "pcrelate" else {}
    whole = zgeno.kinship(ds, method, **options)
    threshold = np.nanquantile(whole, 0.9) + 1e-4
    pairs = zgeno.related_pairs(ds, method, threshold, **options)
    first, second = np.nonzero(np.triu(whole.values > threshold, 1))
    assert (list(pairs.sample_0), list(pairs.sample_1)) == tuple([f"S{i}" for i in own] for own in (first, second))
    np.testing.assert_allclose(pairs.kinship, whole.values[first, second])
    assert np.isnan(whole[40]).all()
    assert not pairs.unrelated[40]
    assert not (pairs.unrelated.values[first] & pairs.unrelated.values[second]).any()
    assert "tiles" not in caplog.text
    cramped()
    monkeypatch.setattr(sharing.Sharing, "need", lambda self, samples: sharing.Need.of_matrices(samples, 5))
    for expected, job in [
        (whole, lambda: zgeno.kinship(ds, method, store=tmp_path / "k.zarr", **options)),
        (whole, lambda: zgeno.kinship(ds, method, **options)),
        (pairs, lambda: zgeno.related_pairs(ds, method, threshold, **options)),
    ]:
        caplog.clear()
        xr.testing.assert_allclose(job(), expected, atol=1e-5)
        assert "tiles" in caplog.text or method == "gcta"


def test_hapmap_equals_snprelate(imported, public):
    def stored(name):
        return pd.read_csv(public / f"hapmap/first90.{name}.tsv.gz", sep="\t", index_col=0)

    ds = zgeno.select(imported(public / "hapmap/hapmap.bed"), samples=range(90))
    found = {method: zgeno.kinship(ds, method) for method in METHODS}
    ibd = found.pop("ibd")
    for name, matrix in (found | {"ibd_k0": ibd.k0, "ibd_k1": ibd.k1}).items():
        np.testing.assert_allclose(matrix, stored(name), atol=1e-9, rtol=0)
    np.testing.assert_allclose(ibd, (1 - ibd.k0 - ibd.k1) / 2 + ibd.k1 / 4, atol=1e-12)


@pytest.mark.parametrize("name", ["hapmap", "1kg"])
def test_pairs_equal_plink2s_and_as_many_samples_are_kept(name, imported, public, thousand_genomes, peer, tmp_path):
    ds = imported(public / "hapmap/hapmap.bed" if name == "hapmap" else thousand_genomes)
    zgeno.export(ds := zgeno.select(ds, max_alleles=2, min_mac=1), tmp_path / "in.bed")
    for options in "--king-cutoff 0.0442", "--make-king-table --king-table-filter 0.0442":
        peer("plink2", "--bfile", "in", *options.split(), cwd=tmp_path)
    found, kept = zgeno.related_pairs(ds, threshold=0.0442), (tmp_path / "plink2.king.cutoff.in.id").read_text()
    assert found.unrelated.sum() >= len(kept.splitlines()) - 1
    expected = pd.read_csv(tmp_path / "plink2.kin0", sep="\t").set_index(["IID2", "IID1"]).sort_index()
    found = found.drop_dims("samples").to_pandas().set_index(["sample_0", "sample_1"]).sort_index()
    assert list(found.index) == list(expected.index)
    assert len(found) > 50
    ours, theirs = ["kinship", "het_het", "ibs0", "markers"], ["KINSHIP", "HETHET", "IBS0", "NSNP"]
    np.testing.assert_allclose(found[ours], expected[theirs], atol=1e-6)


def test_the_unrelated_set_is_the_largest_in_small_graphs():
    rng, short = np.random.default_rng(0), 0
    for _ in range(40):
        first, second = np.nonzero(np.triu(rng.random((10, 10)) < rng.uniform(0.1, 0.6), 1))
        chosen = independent_set(first, second, np.arange(10), np.ones(10, bool))
        sets = (np.arange(1024)[:, None] >> np.arange(10) & 1).astype(bool)
        assert not (chosen[first] & chosen[second]).any()
        short += sets[~(sets[:, first] & sets[:, second]).any(axis=1)].sum(axis=1).max() - chosen.sum()
    assert short == 0
    clique = np.array(list(combinations(range(4), 2))).T
    assert independent_set(*clique, np.array([3, 2, 1, 0]), np.array([1, 1, 1, 0], bool)).tolist() == [0, 0, 1, 0]


@pytest.fixture(scope="module")
def families():
    return admixed_families(founders=160, families=3, children=14, variants=8000)


def test_pc_air_follows_ancestry_where_pca_follows_families(families):
    ds = dataset_of(families.calls)
    plain, found = zgeno.pca(ds, 3), zgeno.pc_air(ds, 3, threshold=0.04)
    kept = found.unrelated.values
    assert kept.sum() >= 156
    assert not np.triu(families.kinship[np.ix_(kept, kept)], 1).any()
    assert abs(np.corrcoef(found.scores[:, 0], families.ancestry)[0, 1]) > 0.998

    def share_of_families(scores):
        labels = (families.kinship[:, [0, 3, 6]] > 0).astype(float)
        return 1 - np.linalg.lstsq(np.c_[labels, np.ones(len(labels))], scores)[1] / (len(scores) * scores.var(axis=0))

    assert share_of_families(plain.scores.values[:, 1:]).min() > 0.7
    assert share_of_families(found.scores.values[:, 1:]).max() < 0.2
    xr.testing.assert_allclose(zgeno.pc_air(ds, 3, unrelated=found.unrelated), found)


def test_pc_relate_recovers_the_kinship_that_king_misses(families):
    ds, truth = dataset_of(families.calls), families.kinship
    king = zgeno.kinship(ds, "king").values
    found = zgeno.kinship(ds, "pcrelate", pca=zgeno.pc_air(ds, 3, threshold=0.04), components=1)
    apart = abs(np.subtract.outer(*[families.ancestry] * 2)) > 0.35
    for degree in 0, 0.125, 0.25:
        pairs = (truth == degree) & apart
        assert abs(found.values[pairs].mean() - degree) < 0.01
        assert king[pairs].mean() - degree < -0.02
    assert np.sqrt(np.mean((found.values - truth) ** 2)) < 0.011
    children, parents = zip(*((child, couple[0]) for child, couple in families.parents.items()), strict=True)
    assert found.k0.values[children, parents].max() == 0
    assert found.k0.values[*np.add(np.triu_indices(14, 1), 160)].min() > 0.15  # of siblings


def test_pc_relate_equals_its_formula():
    calls, rng = calls_of("missing", 120, 30), np.random.default_rng(1)
    pcs = pd.DataFrame({"id": [f"S{i}" for i in range(30)], "PC1": rng.normal(size=30), "unrelated": np.arange(30) > 4})
    values, ploidy = twins.dosages(calls)
    g = values[twins._passing(values, ploidy, 0.01, 0)]
    design, imputed = np.c_[np.ones(30), pcs.PC1], np.where(np.isnan(g), twins._mean(g), g)
    mu = (design @ np.linalg.lstsq(design[5:], imputed.T[5:])[0]).T / 2
    used = ~np.isnan(g) & (mu >= 0.01) & (mu <= 0.99)
    residuals, deviations = np.where(used, g - 2 * mu, 0), np.sqrt(np.where(used, mu * (1 - mu), 0))
    found = zgeno.kinship(dataset_of(calls), "PC-Relate", pca=pcs[::-1])
    np.testing.assert_allclose(found, residuals.T @ residuals / (4 * deviations.T @ deviations), atol=1e-6)
    variances, inbreeding = deviations**2, 2 * np.diag(found) - 1
    dominance = np.where(used, np.select([g == 0, g == 2], [mu, 1 - mu]) - variances, 0)
    k2 = dominance.T @ dominance / (variances.T @ variances) - np.outer(inbreeding, inbreeding)
    opposite, expected = (used * (g == 0) * 1.0).T @ (used * (g == 2)), (used * mu**2).T @ (used * (1 - mu) ** 2)
    k0 = np.where(found > 2**-2.5, (opposite + opposite.T) / (expected + expected.T), 1 - 4 * found + k2)
    below = np.tril_indices(30, -1)
    np.testing.assert_allclose([found.k0.values[below], found.k2.values[below]], [k0[below], k2[below]], atol=1e-5)


def test_impossible_requests_say_why():
    ds = dataset_of(calls_of("phased", 60, 8))
    pcs = zgeno.pca(ds, 7)
    for message, job in {
        "Give a threshold": lambda: zgeno.related_pairs(ds, "ibs"),
        "must be a number": lambda: zgeno.related_pairs(ds, threshold=np.nan),
        "at least two samples": lambda: zgeno.related_pairs(ds.isel(samples=[0])),
        "No variant is left": lambda: zgeno.related_pairs(ds.isel(variants=slice(0))),
        "polyploid": lambda: zgeno.kinship(dataset_of(calls_of("tetraploid", 20, 8)), "king"),
        "cannot use dosages": lambda: zgeno.kinship(ds, "king", use="dosages"),
        "needs components": lambda: zgeno.kinship(ds, "pcrelate"),
        "Only the method 'pcrelate'": lambda: zgeno.kinship(ds, pca=pcs),
        "too few to fit 7": lambda: zgeno.kinship(ds, "pcrelate", pca=pcs),
        "no components for 1 samples: 'S0'": lambda: zgeno.kinship(ds, "pcrelate", pca=pcs.isel(samples=slice(1, 8))),
        "two unrelated samples": lambda: zgeno.pc_air(ds, threshold=-50),
    }.items():
        with pytest.raises(InputError, match=message):
            job()
