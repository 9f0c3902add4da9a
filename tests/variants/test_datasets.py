import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.zoo import KINDS, calls_of, dataset_of, small_vcf, vcf_of
from zgeno import InputError
from zgeno.variants.parts import StoredPart, parts_of
from zgeno.variants.views import view_of

CALLS = calls_of("mixed_ploidy", 120, 50)


@pytest.fixture
def ds(imported, tiny):
    return imported(vcf_of(CALLS, np.arange(50) % 2 == 0))


def is_compact(ds):
    return all(isinstance(part, StoredPart) for part in parts_of(ds))


def test_zgeno_its_back_end_and_plain_zarr_agree(ds, tmp_path):
    path = tmp_path / "imported0.zarr"
    plain, lazy = xr.open_zarr(path), xr.open_dataset(path, engine="zgeno")
    assert lazy.equals(ds)
    assert xr.open_dataset(path, engine="zgeno", chunks={}).call_genotype.chunks == ds.call_genotype.chunks
    for name in set(ds.variables) - {"samples"}:
        np.testing.assert_array_equal(np.array(plain[name].values, ds[name].dtype), ds[name].values)
    picked = xr.open_dataset(path, engine="zgeno").call_genotype.isel(variants=[90, 3, 3], samples=-1)
    np.testing.assert_array_equal(picked, CALLS[[90, 3, 3], -1])
    np.testing.assert_array_equal(ds.call_genotype.sel(samples="S30")[100:20:-7], CALLS[100:20:-7, 30])
    np.testing.assert_array_equal(zgeno.read_genotypes(ds), CALLS)


def test_only_provably_stored_genotypes_take_the_compact_route(ds):
    assert is_compact(ds)
    assert is_compact(zgeno.select(zgeno.select(ds, regions="2"), samples=["S9", "S1"], min_maf=0.1))
    assert is_compact(ds.assign(sample_height=("samples", np.arange(50.0))))
    assert is_compact(pickle.loads(pickle.dumps(ds)))
    edited = ds.copy(deep=True)
    edited["call_genotype"][0, 0, 0] = 1
    swapped = ds[["call_genotype"]].rename(variants="x").rename(samples="variants").rename(x="samples")
    for changed in (ds.isel(samples=slice(1, None)), ds.where(ds.call_genotype >= 0), edited, swapped):
        assert not is_compact(changed)


def test_select_narrows_every_variable_alike(ds):
    mask = np.arange(120) % 3 > 0
    chosen = zgeno.select(ds, variants=mask, samples=["S40", "S2", "S41"], regions=["1", "3:900-"])
    variants = [i for i in np.flatnonzero(mask) if i < 40 or i >= 89]
    assert chosen.equals(ds.isel(variants=variants, samples=[40, 2, 41]))
    np.testing.assert_array_equal(zgeno.read_genotypes(chosen), CALLS[variants][:, [40, 2, 41]])
    again = zgeno.select(chosen, samples=[True, False, True], regions="3")
    assert again.equals(ds.isel(variants=[i for i in variants if i >= 89], samples=[40, 41]))
    assert zgeno.select(ds, samples=pd.Series({"S9": True, "S1": False, "S3": True})).sample_id.values.tolist() == [
        "S3",
        "S9",
    ]


def test_thresholds_apply_to_the_selected_samples(ds):
    calls = CALLS[:, :20]
    counts = twins.allele_counts(calls, 2)
    maf, rate = counts.min(axis=1) / np.maximum(counts.sum(axis=1), 1), 1 - (calls == -1).any(axis=2).mean(axis=1)
    chosen = zgeno.select(ds, samples=range(20), min_maf=0.1, min_call_rate=0.95)
    assert list(chosen.variant_id.values) == list(ds.variant_id.values[(maf >= 0.1) & (rate >= 0.95)])


def test_regions_overlap_as_in_bcftools(imported, peer, tmp_path, tiny):
    rng = np.random.default_rng(0)
    sites = [(contig, at) for contig in ("chr1", "chr2") for at in np.sort(rng.integers(1, 3000, 150))]
    records = [
        f"{contig} {at} v{i} {'A' * rng.choice([1, 1, 9, 400])} C . . . GT 0/1 0/0"
        for i, (contig, at) in enumerate(sites)
    ]
    ds, shuffled = imported(small_vcf(*records)), imported(small_vcf(*rng.permutation(records)))
    peer("bgzip", tmp_path / "imported0.vcf")
    peer("tabix", tmp_path / "imported0.vcf.gz")
    starts = rng.integers(1, 3000, 12)
    table = pd.DataFrame(
        {"chrom": rng.choice(["chr1", "chr2"], 12), "start": starts, "end": starts + rng.integers(1, 40, 12)}
    )
    table.to_csv(tmp_path / "some.bed", sep="\t", header=False, index=False)
    texts = ["chr2", f"chr1:{sites[70][1]}", "chr1:2500-", "chr2:100-300,chr1:7-90,chr2:200-350"]
    cases = [(("-r", text), text) for text in texts] + [
        (("-R", tmp_path / "some.bed"), own) for own in (table, tmp_path / "some.bed")
    ]
    for option, regions in cases:
        expected = set(peer("bcftools", "query", *option, "-f", "%ID\n", tmp_path / "imported0.vcf.gz").split())
        for own in (ds, shuffled, ds.compute()):
            assert set(zgeno.select(own, regions=regions).variant_id.values) == expected


def test_regions_follow_edited_positions_and_odd_names(imported):
    ds = imported(small_vcf("HLA-A*01:01 1500 a A C . . . GT 0/1 0/0", "HLA-A*01 1 b A C . . . GT 0/1 0/0"))
    for regions, expected in [
        ("HLA-A*01:01", "a"),
        ("{HLA-A*01}:01", "b"),
        ("HLA-A*01:01:1,000-2,000", "a"),
        ("HLA-A*01:5-6", ""),
    ]:
        assert "".join(zgeno.select(ds, regions=regions).variant_id.values) == expected
    moved = ds.assign_coords(variant_position=ds.variant_position + 10**6)
    assert zgeno.select(moved, regions="HLA-A*01:1000001").variant_id.values.tolist() == ["b"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"regions": "chr2:1-5"}, "Unknown contig 'chr2'. Did you mean '2'"),
        ({"regions": "2:9-5"}, "START <= END"),
        ({"samples": ["S1", "s12"]}, "Unknown sample 's12'. Did you mean 'S12'"),
        ({"samples": ["S1", "S1"]}, "more than once"),
        ({"variants": [True, False]}, "the dataset has 120"),
        ({"min_maf": 5}, "from 0 to 0.5"),
    ],
)
def test_a_bad_selection_says_why(choice, message, ds):
    with pytest.raises(InputError, match=message):
        zgeno.select(ds, **choice)


def test_renamed_samples_go_by_their_new_names(ds):
    names = [f"new{number}" for number in range(50)]
    for renamed in (ds.assign_coords(samples=names), ds.assign_coords(sample_id=("samples", names))):
        assert list(zgeno.kinship(zgeno.select(renamed, samples=["new7", "new1", "new2"])).samples_0) == [
            "new7",
            "new1",
            "new2",
        ]


def test_dosage_counts_alleles_with_nan_for_missing(ds):
    missing = (CALLS == -1).any(axis=2)
    np.testing.assert_array_equal(zgeno.dosage(ds), np.where(missing, np.nan, (CALLS > 0).sum(axis=2)))
    np.testing.assert_array_equal(
        zgeno.dosage(ds, 0).sel(samples="S4"), np.where(missing, np.nan, (CALLS == 0).sum(axis=2))[:, 4]
    )
    assert zgeno.dosage(ds).chunks == ds.call_genotype.chunks[:2]


@pytest.mark.parametrize(("by", "other"), [("variants", "samples"), ("samples", "variants")])
def test_map_blocks_joins_what_the_function_returns(by, other, ds):
    expected = zgeno.dosage(ds).sum(other).values
    for wrap in (
        lambda own: own,
        lambda own: own.to_dataset(),
        lambda own: own.values,
        lambda own: pd.Series(own.values),
    ):
        result = zgeno.map_blocks(
            lambda block, wrap=wrap: wrap(zgeno.dosage(block).sum(other)), ds, "call_genotype", by=by
        )
        np.testing.assert_array_equal(result.call_dosage if isinstance(result, xr.Dataset) else result, expected)
    sizes = zgeno.map_blocks(lambda block: (block.sizes[by], block.call_genotype.chunks), ds, by=by, block_size=45)
    assert sizes[0] == (45, None)
    assert sum(size for size, _ in sizes) == ds.sizes[by]


@pytest.mark.parametrize("kind", KINDS)
def test_a_dataset_built_from_arrays_is_saved_whole(kind, stored, tiny):
    built = dataset_of(calls_of(kind, 80, 50))
    saved = stored(built)
    for name in built.variables:
        np.testing.assert_array_equal(saved[name], built[name])


def test_save_keeps_an_imported_store_and_every_added_variable(imported, stored, tmp_path):
    ds = imported(small_vcf("1 1 . A C,G 3.5 q1 . GT 0/1|2 0|1", "2 1 x AT . . PASS . GT 0 ./."))
    ds = ds.assign(
        {
            "sample_height": ("samples", [1.5, np.nan], {"units": "m"}),
            "sample_Height": ("samples", ["tall", "\u00e9"]),
            "call_DP": (("variants", "samples"), np.array([[1, 2], [3, -1]], np.int16)),
            "../variant/score": (("variants", "alleles"), np.arange(6).reshape(2, 3)),
            "manifest": ((), 7),
        }
    ).assign_attrs(study="mine")
    xr.testing.assert_identical(stored(ds), ds)
    assert {path.name for path in tmp_path.iterdir()} == {"imported0.vcf", "imported0.zarr", "stored0.zarr"}


def test_masked_genotypes_are_saved_as_missing(ds, stored):
    keep = xr.DataArray(np.random.default_rng(0).random((120, 50)) < 0.8, dims=("variants", "samples"))
    saved = stored(ds.where(keep))
    np.testing.assert_array_equal(saved.call_genotype, np.where(keep.values[:, :, None], CALLS, -1))
    np.testing.assert_array_equal(saved.call_genotype_phased, ds.call_genotype_phased & keep)
    np.testing.assert_array_equal(saved.variant_position, ds.variant_position)


@pytest.mark.parametrize(("value", "message"), [(0.5, "whole numbers"), (2, "allele index below 2"), (-3, "holds -3")])
def test_values_that_are_not_alleles_are_refused(value, message, stored, tmp_path):
    ds = dataset_of(calls_of("phased", 5, 4))
    ds["call_genotype"] = ds.call_genotype.where(ds.variant_position != 30, value)
    for use in (stored, zgeno.kinship):
        with pytest.raises(InputError, match=message):
            use(ds)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "use",
    [
        lambda own: own,
        lambda own: own.copy(deep=True),
        lambda own: pickle.loads(pickle.dumps(own)),
        lambda own: own.rename(call_genotype="calls").rename(calls="call_genotype"),
        lambda own: own.persist(),
        lambda own: zgeno.select(own, variants=slice(None)),
    ],
)
def test_a_selection_builds_its_dask_arrays_when_they_are_needed(use, stored):
    ds = stored(dataset_of(calls_of("phased", 20, 6)))
    part = use(zgeno.select(ds, variants=[3, 4, 9], samples=[5, 0]))
    assert part.chunks["samples"] == (2,) and type(part.call_genotype.variable) is xr.Variable
    xr.testing.assert_identical(part, ds.isel(variants=[3, 4, 9], samples=[5, 0]))
    edited = zgeno.select(ds, variants=[3])
    edited.call_genotype.data = np.ones((1, 6, 2), np.int8)
    assert view_of(edited.call_genotype.variable) is None
