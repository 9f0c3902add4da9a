"""Datasets with fields, after the user has edited them."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests.twins import records_in
from tests.zoo import calls_of, dataset_of, declaring, random_vcf, small_vcf
from zgeno import InputError
from zgeno.variants.formats import dataset
from zgeno.variants.sources import field_names, field_of


def test_real_negatives_survive_edits_or_are_missed_loudly(imported, exported, stored):
    header = declaring("INFO/CI:2:Integer", "FORMAT/CN:1:Integer", "FORMAT/PS:1:Integer", "FORMAT/AD:R:Integer")
    ds = imported(
        header
        + small_vcf(
            "1 1 . A C . . CI=-1,2 GT:CN:PS:AD 0/1:-1:123456789:5,5 0/0:7:.:.",
            "1 2 . A C,G . . . GT:AD 0/1:1,2,3 0/0:4,5,6",
        )
    )

    def first(own):
        return records_in(exported(own).read_text())[0]

    assert first(stored(ds.rename(variant_CI="variant_AROUND")))[7] == ["AROUND=-1,2"]
    assert [call["CN"] for call in first(ds.assign(call_CN=ds.call_CN.where(ds.call_CN < 5, -1)))[8]] == ["-1", "."]
    as_floats = ds.assign({f"call_{key}": zgeno.masked(ds, key) for key in ("CN", "PS", "AD")})
    assert first(as_floats) == first(stored(as_floats)) == first(ds)
    found = zgeno.map_blocks(lambda block: zgeno.masked(block, "CI"), ds, "variant_CI")
    np.testing.assert_array_equal(found, [[-1, 2], [np.nan, np.nan]])
    with pytest.raises(InputError, match="variant_CI_real"):
        stored(ds[["call_genotype", "variant_CI"]].compute())


def test_the_users_floats(imported, exported, stored):
    ds = imported(small_vcf("1 1 . A C . . . GT 0/1 ./."))
    assert [
        call["DS"] for call in records_in(exported(stored(ds.assign(call_DS=zgeno.dosage(ds)))).read_text())[0][8]
    ] == ["1", "."]
    with pytest.raises(InputError, match="variant_P holds 1e-60"):
        exported(ds.assign(variant_P=("variants", [1e-60])))
    with pytest.raises(InputError, match="more than once"):
        exported(ds.isel(samples=[0, 0]))


@pytest.mark.parametrize(("written", "renews"), [("AC=1;AN=4", True), ("AC=90;AN=400", False)])
def test_counts_follow_any_edit_if_they_were_the_calls_own(written, renews, imported, exported, stored):
    ds = imported(
        declaring("INFO/AC:A:Integer", "INFO/AN:1:Integer") + small_vcf(f"1 1 . A C . . {written} GT 0/1 0/0")
    ).load()
    assert records_in(exported(ds).read_text())[0][7] == written.split(";")
    ds.call_genotype.values[0, 0] = -1
    assert records_in(exported(stored(ds)).read_text())[0][7] == (["AC=0", "AN=2"] if renews else written.split(";"))


def test_datasets_of_different_sites_cannot_be_joined_by_xarray(imported, exported):
    parts = [imported(small_vcf(f"1 {at} . A C . . . GT 0/1", samples=name)) for at, name in ((10, "A"), (99, "B"))]
    with pytest.raises(InputError, match=r"variant_position must not vary along samples.*zgeno\.merge"):
        exported(xr.concat(parts, "samples", data_vars="minimal", coords="different", compat="equals"))


def test_one_sample_can_be_masked(imported):
    ds = imported(declaring("FORMAT/DP:1:Integer") + small_vcf("1 1 . A C . . . GT:DP 0/1:3 1/1:9"))
    assert zgeno.select(ds.sel(samples="A"), min_dp=5).call_genotype.values.tolist() == [[[-1, -1]]]


def test_edits_reach_the_export_and_the_copy(imported, exported, stored):
    header = declaring(
        "INFO/AA:1:String", "INFO/DB:0:Flag", "INFO/AF:A:Float", "FORMAT/DP:1:Integer", "FORMAT/AD:R:Integer"
    )
    ds = imported(
        header
        + small_vcf(
            "1 1 . A C . . AA=.;DB=1;AF=0.5 GT:DP:AD 0/1:9:4,5 0/0:20:20,0", "1 2 . A C,G . . AA=T GT:DP 0/0:3 0/2:30"
        )
    )
    edited = ds.where(ds.call_DP >= 10).assign(variant_AA=ds.variant_AA.copy(data=np.array(["a;b\tc", "."], object)))
    for own in (edited, stored(edited)):
        first, second = records_in(exported(own).read_text())
        assert (first[7], second[7]) == (["AA=a%3Bb%09c", "AF=0.5", "DB=1"], ["."])
        assert first[8] == [{"GT": "./.", "DP": ".", "AD": "."}, {"GT": "0/0", "DP": "20", "AD": "20,0"}]
    halved = stored(ds.assign(call_DP=ds.call_DP.copy(data=ds.call_DP.values / 2), variant_AA2=ds.variant_AA))
    assert halved.call_DP.values.tolist() == [[4.5, 10], [1.5, 15]]
    assert records_in(exported(halved).read_text())[1][7:] == (
        ["AA2=T", "AA=T"],
        [{"GT": "0/0", "DP": "1.5"}, {"GT": "0/2", "DP": "15"}],
    )


def test_a_dataset_built_from_arrays_is_exported(exported, viewed):
    ds = dataset_of(calls_of("phased", 2, 2)).assign(
        variant_strand=("variants", [-1, 1]),
        variant_gene=("variants", ["A B", "."]),
        call_DP=(("variants", "samples"), [[5, -1], [7, 8]]),
        call_DS=(("variants", "samples"), [[0.5, np.nan], [1, 2]]),
    )
    records = viewed(exported(ds))
    assert [record[7] for record in records] == [["gene=A B", "strand=-1"], ["strand=1"]]
    assert [(call["DP"], call["DS"]) for call in records[0][8]] == [("5", "0.5"), (".", ".")]
    assert viewed(exported(xr.Dataset({"call_genotype": ds.call_genotype})))[0][:5] == (".", "0", ".", ".", ".")
    with pytest.raises(InputError, match="cannot hold the sample names"):
        exported(ds.assign(sample_id=("samples", ["a\tb", "c"])))


def test_a_text_column_from_pandas_can_be_selected(imported):
    ds = imported(small_vcf("1 1 . A C . . . GT 0/1 1/1")).assign(
        sample_pop=("samples", pd.array(["x", "y"], "string"))
    )
    assert zgeno.select(ds, where="pop=y").sample_id.values.tolist() == ["B"]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_small_query_across_chunks_is_the_same_in_one_batch(threads, tiny, monkeypatch, imported, exported):
    part = zgeno.select(imported(random_vcf(3)), variants=np.arange(30, 80), samples=[27, 2, 24, 5])
    in_pieces = exported(part).read_text()
    monkeypatch.setattr(dataset, "BATCH_VALUES", 1 << 24)
    fields = {field: field_of(part, field, name) for field, name in field_names(part).items()}
    with dask.config.set(num_workers=threads):
        assert len(list(dataset.open_as_source(part, fields)[1].batches(0, 50))) == 1
        assert exported(part).read_text() == in_pieces
