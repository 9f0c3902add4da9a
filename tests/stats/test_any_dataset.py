"""Every statistic equals its twin on the values that a dataset holds, however it came to hold them."""

import numpy as np
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.zoo import KINDS, calls_of, dataset_of, vcf_of

CALLS = calls_of("missing", 150, 60)
RNG = np.random.default_rng(5)
KEEP = xr.DataArray(RNG.random((150, 60)) < 0.985, dims=("variants", "samples"))
SAMPLES, VARIANTS = RNG.permutation(60)[:45], RNG.permutation(150)[:120]


def edited_in_place(ds):
    ds = ds.copy(deep=True)
    ds["call_genotype"][10:60, :7] = 1
    return ds


def as_data_variables(ds):
    return ds.reset_coords().drop_vars(["contig_length", "filter_description"])


EDITS = {
    "stored": lambda ds: ds,
    "select": lambda ds: zgeno.select(ds, samples=SAMPLES, variants=VARIANTS),
    "isel": lambda ds: ds.isel(samples=SAMPLES, variants=VARIANTS),
    "isel_then_select": lambda ds: zgeno.select(
        ds.isel(variants=slice(None, None, -1)), samples=SAMPLES, regions="1,3"
    ),
    "one_copy": lambda ds: ds.isel(ploidy=[1]),
    "where": lambda ds: ds.where(KEEP),
    "where_drop": lambda ds: ds.where(ds.variant_position.compute() % 70 > 0, drop=True),
    "where_broadcasting": lambda ds: as_data_variables(ds).where(KEEP),
    "assign": lambda ds: ds.assign(call_genotype=ds.call_genotype.roll(samples=3).variable),
    "assign_contigs": lambda ds: ds.assign_coords(variant_contig=ds.variant_contig.roll(variants=20).variable),
    "in_place": edited_in_place,
    "concat_variants": lambda ds: xr.concat(
        [ds.isel(variants=slice(70, None)), ds.isel(variants=slice(50))], "variants"
    ),
    "concat_samples": lambda ds: xr.concat(
        [ds.isel(samples=slice(30, None)), ds.isel(samples=slice(25))], "samples", data_vars="all"
    ),
    "concat_broadcasting": lambda ds: xr.concat([as_data_variables(ds)] * 2, "variants", data_vars="all"),
    "transposed": lambda ds: ds.transpose("ploidy", "samples", ...),
    "loaded": lambda ds: ds.compute(),
    "built": lambda ds: dataset_of(CALLS[::-1].astype(np.int64)),
}


def check_all(ds, contigs):
    calls = twins.integer_calls(ds)
    counted = zgeno.allele_frequencies(ds)
    counts = twins.allele_counts(calls, ds.sizes["alleles"])
    np.testing.assert_array_equal(counted.variant_allele_count, counts)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(counted.variant_allele_frequency, counts / counts.sum(axis=1, keepdims=True))
    groups = np.arange(calls.shape[1]) % 3
    by_group = zgeno.allele_frequencies(ds, by=groups).variant_allele_count
    np.testing.assert_array_equal(
        by_group.sel(groups=2), twins.allele_counts(calls[:, groups == 2], ds.sizes["alleles"])
    )

    for method in ("gcta", "patterson", "centered", "standardized"):
        np.testing.assert_allclose(zgeno.kinship(ds, method), twins.kinship(calls, method), atol=2e-6)

    z, _, used = twins.standardised(calls, "patterson", min_maf=0.01)
    left, singular, right = np.linalg.svd(z, full_matrices=False)
    for method in ("exact", "iterative"):
        result = zgeno.pca(ds, 3, method=method, tolerance=1e-8)
        signs = np.sign(np.sum(result.scores.values * right[:3].T, axis=0))
        np.testing.assert_allclose(result.scores * signs, right[:3].T, atol=1e-4)
        np.testing.assert_allclose(result.loadings * signs, left[:, :3], atol=1e-4)
        np.testing.assert_allclose(result.variance_explained, singular[:3] ** 2 / np.sum(singular**2), rtol=1e-5)
        np.testing.assert_array_equal(result.variant_index, used)

    rng = np.random.default_rng(0)
    age, trait = rng.normal(size=calls.shape[1]), 0.2 * rng.normal(size=len(z)) @ z + rng.normal(size=calls.shape[1])
    trait[:3] = np.nan
    scan = zgeno.gwas(ds.assign(sample_y=("samples", trait), sample_age=("samples", age)), "y", "age")
    expected = twins.gwas(calls, contigs, trait, [age], every=7)
    own = scan.isel(variants=scan.variant_index.values % 7 == 0, traits=0)
    assert own.variant_index.values.tolist() == [variant for variant, _ in sorted(expected)]
    found = np.column_stack([own.beta, own.standard_error, own.neg_log_10_p_value])
    np.testing.assert_allclose(found, [expected[key] for key in sorted(expected)], atol=2e-5)


@pytest.mark.parametrize("edit", EDITS)
def test_after_any_edit(edit, imported, tiny):
    ds = EDITS[edit](imported(vcf_of(CALLS)))
    contigs = ds.variant_contig.max("samples") if "samples" in ds.variant_contig.dims else ds.variant_contig
    check_all(ds, contigs.values.astype(int))


@pytest.mark.parametrize("kind", KINDS)
def test_on_every_kind_of_genotype(kind, stored, tiny):
    ds = stored(dataset_of(calls_of(kind, 150, 60)))
    check_all(ds, ds.variant_contig.values)


def test_concat_of_stores_that_number_their_contigs_differently(imported):
    stores = [imported(vcf_of(CALLS[50 * i : 50 * i + 50], contigs=[name])) for i, name in enumerate(("7", "8", "X"))]
    ds = xr.concat(stores, "variants", data_vars="all", coords="different", compat="equals")
    np.testing.assert_allclose(zgeno.kinship(ds), twins.kinship(CALLS[:100], "gcta"), atol=2e-6)
    np.testing.assert_array_equal(zgeno.select(ds, regions="8").call_genotype, CALLS[50:100])


def test_the_back_end_gives_the_same_results(imported, tmp_path):
    ds = imported(vcf_of(CALLS))
    check_all(xr.open_dataset(tmp_path / "imported0.zarr", engine="zgeno"), ds.variant_contig.values)


def test_on_a_cluster_of_processes(imported, tiny):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        ds = imported(vcf_of(CALLS))
        check_all(ds, ds.variant_contig.values)
        np.testing.assert_array_equal(zgeno.read_genotypes(ds), CALLS)
        np.testing.assert_allclose(zgeno.kinship(ds.where(KEEP).persist()), zgeno.kinship(ds.where(KEEP)))
