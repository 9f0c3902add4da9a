"""Joining stores of the same samples."""

import numpy as np
import pytest
import xarray as xr

import zgeno
from tests.zoo import calls_of, dataset_of, random_vcf, small_vcf, write_plink
from zgeno import InputError


@pytest.fixture
def joined(tmp_path):
    def run(*sources, **options):
        path = tmp_path / f"joined{len(list(tmp_path.glob('joined*')))}.zarr"
        zgeno.concat(sources, path, **options)
        return zgeno.open_dataset(path)

    return run


@pytest.mark.parametrize("profile", ["compact", "archive", "portable"])
def test_as_bcftools(profile, joined, imported, exported, viewed, peer, tmp_path, tiny):
    first, second = (imported(random_vcf(seed, 50, contigs=own)) for seed, own in enumerate([("1", "X"), ("2",)]))
    peer("bcftools", "concat", "-o", tmp_path / "all.vcf", tmp_path / "imported0.vcf", tmp_path / "imported1.vcf")
    ds = joined(
        tmp_path / "imported0.zarr", zgeno.select(second, samples=second.sample_id.values[::-1]), codecs=profile
    )
    assert viewed(exported(ds)) == viewed(tmp_path / "all.vcf")
    assert list(ds.sample_id.values) == list(first.sample_id.values)


def test_headers_are_united_and_fields_chosen(joined, imported):
    info = '##INFO=<ID={},Number=1,Type={},Description="">\n'.format
    first = imported(info("X", "Integer") + small_vcf("1 1 . A C . . X=1 GT 0 1"))
    second = imported(info("X", "Float") + info("Y", "Integer") + small_vcf("2 1 . A C,G . q Y=3;X=0.5 GT 0/2 1"))
    ds = joined(first, second)
    assert (ds.variant_X.values.tolist(), ds.variant_Y.values.tolist()) == ([1, 0.5], [-1, 3])
    assert ds.call_genotype.values.tolist() == [[[0, -2], [1, -2]], [[0, 2], [1, -2]]]
    assert {"variant_X", "variant_Y"} & set(joined(first, second, fields="Y")) == {"variant_Y"}
    with pytest.raises(InputError, match="Unknown field 'Z'"):
        joined(first, second, fields="Z")


def test_nothing_is_lost(joined, stored, tiny):
    rng = np.random.default_rng(0)
    first = dataset_of(calls_of("missing", 50, 30), ("1",)).assign(
        sample_height=("samples", np.append(np.nan, np.arange(1, 30))),
        variant_rank=("variants", np.arange(50)),
        variant_gene=("variants", ["g"] * 50),
        variant_centimorgans=("variants", np.full(50, 0.5)),
        call_weight=(("variants", "samples"), rng.random((50, 30))),
        contig_note=("contigs", ["one"]),
        version=((), 3),
    )
    second = dataset_of(calls_of("phased", 40, 30), ("2",)).assign(
        sample_height=("samples", np.append(np.arange(29), np.nan)),
        variant_rank=("variants", np.arange(50, 90)),
        variant_flag=("variants", np.ones(40, bool)),
        call_weight=(("variants", "samples"), rng.random((40, 30))),
        contig_note=("contigs", ["two"]),
        eigenvalues=("components", [2.0, 1.0]),
        version=((), 3),
    )
    ds = joined(stored(first), second.isel(samples=rng.permutation(30)).chunk(variants=7))
    np.testing.assert_array_equal(ds.call_genotype, np.concatenate([first.call_genotype, second.call_genotype]))
    np.testing.assert_array_equal(ds.call_weight, np.concatenate([first.call_weight, second.call_weight]))
    np.testing.assert_array_equal(ds.sample_height, np.arange(30))
    np.testing.assert_array_equal(ds.variant_rank, np.arange(90), strict=True)
    np.testing.assert_array_equal(ds.variant_flag, [np.nan] * 50 + [1] * 40)
    assert list(ds.variant_gene.values) == ["g"] * 50 + ["."] * 40
    assert list(ds.variant_centimorgans.values) == [0.5] * 50 + [0] * 40
    assert (list(ds.contig_note.values), list(ds.eigenvalues.values), int(ds.version)) == (["one", "two"], [2, 1], 3)


def test_plink_columns_come_along(joined, imported, tmp_path):
    parts = [write_plink(tmp_path / name, calls_of("unphased", 9, 5), (name,)) for name in ("1", "23")]
    xr.testing.assert_identical(joined(*map(imported, parts)).compute(), imported(parts).compute())


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (("samples", [1, 2]), ("samples", [1, 3]), "disagree on x: dataset 1 has 2 where dataset 2 has 3"),
        (((), "a"), ((), "b"), "disagree on x"),
        (("variants", [1]), ("variants", ["a"]), "x is int64 over"),
        (("variants", [1]), ("samples", [1, 2]), "Rename or drop one"),
        (("variants", [2**60]), None, "too large"),
    ],
)
def test_conflicts(one, other, message, joined):
    first, second = (dataset_of(np.zeros((1, 2, 2), int), (name,)) for name in "12")
    with pytest.raises(InputError, match=message):
        joined(first.assign(x=one), second.assign(x=other) if other else second)


def test_refusals(joined, imported, tmp_path):
    ds = imported(small_vcf("1 1 . A C . . . GT 0 1"))
    (tmp_path / "link.zarr").symlink_to(tmp_path / "imported0.zarr")
    memory = ds.compute()
    for twice in ([ds, ds], [memory, memory], [tmp_path / "imported0.zarr", tmp_path / "link.zarr"]):
        with pytest.raises(InputError, match="more than once"):
            joined(*twice)
    with pytest.raises(InputError, match=r"different samples.*zgeno merge"):
        joined(zgeno.select(ds, samples=["A"]), zgeno.select(ds, samples=["B"]))
    with pytest.raises(InputError, match="one or more"):
        joined()
    assert not list(tmp_path.glob("*joined*"))


def test_a_source_can_be_replaced(imported, tmp_path):
    imported(small_vcf("1 1 . A C . . . GT 0 1"))
    store = tmp_path / "imported0.zarr"
    zgeno.concat([store, imported(small_vcf("2 1 . A C . . . GT 1 0"))], store, overwrite=True)
    assert zgeno.open_dataset(store).call_genotype.values.ravel().tolist() == [0, 1, 1, 0]


def test_two_spellings_of_a_chromosome(joined, imported):
    plain, prefixed, other = (imported(small_vcf(f"{own} 1 . A C . . . GT 0 1")) for own in ("1", "chr1", "chr2"))
    with pytest.raises(InputError, match="contig '1' and dataset 2 on 'chr1'"):
        joined(plain, prefixed)
    declaring = imported("##contig=<ID=chr1>\n" + small_vcf("chr3 1 . A C . . . GT 0 1"))
    assert joined(plain, other, declaring).sizes["variants"] == 3


def test_no_store_is_made_inside_another(imported, tmp_path):
    ds = imported(small_vcf("1 1 . A C . . . GT 0 1"))
    with pytest.raises(zgeno.StoreError, match=r"inside the store imported0\.zarr"):
        zgeno.save(ds, tmp_path / "imported0.zarr" / "more" / "copy.zarr")
    assert not (tmp_path / "imported0.zarr" / "more").exists()
