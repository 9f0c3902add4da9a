import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.zoo import KINDS, calls_of, dataset_of
from zgeno import InputError
from zgeno.stats.correlations import r2_between
from zgeno.stats.linkage import ld, prune, read_planes


def all_r2(calls, allele=None):
    return pd.DataFrame(np.floor(twins.dosages(calls, allele)[0].T + 0.5)).corr().to_numpy() ** 2


def check_ld(ds, window_kb=None, window_variants=None, min_maf=0.01):
    """The pairs, and pruning, against loops over the whole matrix."""
    calls, options = twins.integer_calls(ds), {"window_kb": window_kb, "window_variants": window_variants}
    contigs, positions, r2 = ds.variant_contig.values, ds.variant_position.values, all_r2(calls)
    values, ploidy = twins.dosages(calls)
    used = np.flatnonzero(twins._passing(np.floor(values + 0.5), ploidy, min_maf, 0))
    used = used[np.lexsort((positions[used], contigs[used]))]
    pairs, kept = {}, []
    for rank, later in enumerate(used):
        near = [
            earlier
            for earlier in used[max(0, rank + 1 - (window_variants or rank + 1)) : rank]
            if contigs[earlier] == contigs[later] and positions[later] - positions[earlier] <= 1000 * (window_kb or 500)
        ]
        pairs |= {(earlier, later): r2[earlier, later] for earlier in near if r2[earlier, later] >= 0.0123}
        kept += [later] * (not (r2[later, np.intersect1d(near, kept).astype(int)] > 0.2345).any())
    found = ld(ds, 0.0123, min_maf=min_maf, **options)
    assert dict(
        zip(zip(found.variant_0.values, found.variant_1.values, strict=True), found.r2.values, strict=True)
    ) == (pytest.approx(pairs))
    assert np.flatnonzero(prune(ds, 0.2345, min_maf=min_maf, **options)).tolist() == sorted(kept)
    assert 0 < len(kept) < len(used)


@pytest.mark.parametrize("kind", KINDS)
def test_on_every_kind_of_genotype(kind, stored, tiny):
    check_ld(stored(dataset_of(calls_of(kind, 200, 25 if kind == "noise" else 70))), window_kb=0.4)


@pytest.mark.parametrize("window", [{}, {"window_variants": 5}, {"window_variants": 20, "window_kb": 0.25}])
def test_windows_follow_positions_in_any_order(window, stored, tiny):
    ds = stored(dataset_of(calls_of("missing", 200, 40), tuple("abcdefghij")))
    check_ld(ds, **window)
    check_ld(ds.isel(variants=np.random.default_rng(0).permutation(200)), **window)


def test_rare_variants_of_many_samples():
    calls = calls_of("missing", 120, 1100)
    calls[1::3] = np.where(np.arange(1100)[:, None] < 40, calls[:-1:3], np.minimum(calls[1::3], 0))
    check_ld(dataset_of(calls), min_maf=0)


@pytest.mark.parametrize("window", [None, 300])
def test_pruning_in_a_window_that_outgrows_the_cache(window):
    """Each variant after the first 400 is a noisy copy of an earlier one, near or far, so that tags form chains."""
    rng = np.random.default_rng(0)
    calls = rng.integers(2, size=(800, 30_000, 1), dtype=np.int8)
    for later in range(400, 800):
        calls[later] = calls[later - rng.integers(1, rng.choice([5, 400]))] ^ (rng.random((30_000, 1)) < 0.2)
    kept, r2 = [], np.corrcoef(calls[:, :, 0], dtype=np.float32) ** 2
    for later in range(800):
        kept += [later] * all(r2[later, earlier] < 0.2 for earlier in kept if later - earlier < (window or 800))
    ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})
    assert np.flatnonzero(prune(ds, window_variants=window)).tolist() == kept
    assert 500 < len(kept) < 750


def test_r2_of_single_alts_in_any_order(stored, tiny):
    calls = calls_of("many_alleles", 90, 50)
    variants = np.array([80, 3, 41, 3, 60, 12, 13])
    planes = read_planes(stored(dataset_of(calls)), variants, np.array([1, 1, 1, 2, 1, 1, 1]))
    single = np.where(calls[variants] < 0, calls[variants], calls[variants] == np.c_[[1, 1, 1, 2, 1, 1, 1]][..., None])
    np.testing.assert_allclose(r2_between(planes, *np.indices((7, 7))).reshape(7, 7), all_r2(single), atol=1e-12)


@pytest.mark.parametrize("name", ["hapmap", "1kg"])
def test_plink_finds_the_same_r2_and_none_above_the_threshold(name, imported, public, thousand_genomes, peer, tmp_path):
    ds = imported(public / "hapmap/hapmap.bed" if name == "hapmap" else thousand_genomes)
    ds, kb = zgeno.select(ds, max_alleles=2), 2000 if name == "hapmap" else 10
    ds = ds.assign_coords(variant_id=("variants", np.arange(ds.sizes["variants"]).astype(str).astype(object)))

    def plink_pairs(ds):
        zgeno.export(ds, tmp_path / "in.bed", overwrite=True)
        options = f"--bfile in --maf 0.01 --r2 --ld-window 99999 --ld-window-kb {kb} --ld-window-r2 0.2000001"
        peer("plink1.9", *options.split(), cwd=tmp_path)
        return pd.read_csv(tmp_path / "plink.ld", sep=r"\s+").sort_values(["SNP_B", "SNP_A"])

    expected, found = plink_pairs(ds), ld(ds, 0.2000001, window_kb=kb)
    np.testing.assert_array_equal([found.variant_0, found.variant_1], [expected.SNP_A, expected.SNP_B])
    np.testing.assert_allclose(found.r2, expected.R2, atol=1e-6)
    assert len(expected) > 500
    assert plink_pairs(zgeno.select(ds, variants=prune(ds, window_kb=kb))).empty


def test_impossible_requests_say_why():
    ds = dataset_of(calls_of("phased", 30, 8))
    for job in prune, ld:
        for arguments, options, message in [
            ((ds, 2), {}, "from 0 to 1"),
            ((ds,), {"window_kb": 0}, "more than 0"),
            ((ds,), {"window_variants": 1}, "holds no pair"),
            ((ds.isel(samples=[0]),), {}, "at least two samples"),
            ((ds.isel(variants=slice(0)),), {}, "No variant is left"),
            ((dataset_of(np.zeros((4, 8, 2), int)),), {}, "4 with MAF below"),
        ]:
            with pytest.raises(InputError, match=message):
                job(*arguments, **options)
