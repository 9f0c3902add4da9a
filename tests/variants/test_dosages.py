import logging

import numpy as np
import pytest
import xarray as xr
import zarr

import zgeno
from tests.imputed import HEADER, assert_dosages, dosages, haplotypes, imputed_vcf, names, vcf_of, write_bimbam
from zgeno.variants import evidence

NAN = np.nan


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(evidence, "BLOCK_VALUES", 700)


@pytest.mark.parametrize("keys", ["GT:DS", "DS", "GT:GP", "GP"])
def test_vcf_gives_dosages_from_either_field(tiny, imported, keys):
    values = haplotypes(1)
    ds = imported(imputed_vcf(values, keys))
    assert_dosages(ds, values.sum(axis=2), 3e-6)
    assert zgeno.allele_frequencies(ds).used == ("calls" if "GT" in keys else "dosages")
    np.testing.assert_allclose(zgeno.dosage(ds, 0), 2 - values.sum(axis=2), atol=3e-6)


def test_calls_that_look_alike_are_not_taken_for_one_another(imported):
    lists = np.full((3, 40, 5), 0.125)
    lists[:, :, 2] = np.random.default_rng(0).choice([0.125, 0.625], (3, 40))
    rows = [("C", "GT:GP", [f"{at % 2}|.:" + ",".join(map(str, own)) for at, own in enumerate(row)]) for row in lists]
    ds = imported(vcf_of(rows, 40).replace("\n", "\r\n"))
    assert np.array_equal(ds.call_GP, lists)
    assert ds.call_genotype.values.tolist() == [[[0, -1], [1, -1]] * 20] * 3


@pytest.mark.parametrize("codecs", ["compact", "archive", "portable"])
def test_dosages_survive_every_way_through_a_store(tmp_path, imported, stored, exported, codecs):
    values = dosages(2, variants=300, samples=260)
    ds = imported(write_bimbam(tmp_path, values), codecs=codecs)
    np.testing.assert_array_equal(zarr.open(tmp_path / "imported0.zarr")["call_DS"][:, :, 0], values.astype("f4"))
    assert_dosages(stored(zgeno.select(ds, regions="2", samples=["S9", "S2"]), codecs=codecs), values[150:, [9, 2]])
    for suffix in (".vcf", ".bcf"):
        assert_dosages(again := imported(exported(ds, suffix)), values)
        assert zgeno.allele_frequencies(again).used == "dosages"
    zgeno.concat([zgeno.select(ds, regions="2"), zgeno.select(ds, regions="1")], tmp_path / "c.zarr", codecs=codecs)
    assert_dosages(zgeno.open_dataset(tmp_path / "c.zarr"), np.roll(values, 150, axis=0))
    zgeno.merge(
        [ds.isel(samples=slice(100)), ds.isel(samples=slice(100, None), variants=slice(200))], tmp_path / "m.zarr"
    )
    values[200:, 100:] = NAN
    assert_dosages(zgeno.open_dataset(tmp_path / "m.zarr"), values)


def test_a_merge_counts_the_other_allele_where_it_swaps_them(tmp_path, imported):
    first, second = haplotypes(3, variants=6, samples=4), dosages(4, variants=6, samples=3)
    path = write_bimbam(tmp_path, second)
    path.write_text(path.read_text().replace("m1, C, A", "m1, A, C").replace("m2, C, A", "m2, G, A"))
    cohorts = imported(imputed_vcf(first, "GT")), imported(path, sample_ids=["x", "y", "z"])
    assert zgeno.merge(cohorts, tmp_path / "m.zarr")["swapped"] == 1
    ds, second[1] = zgeno.open_dataset(tmp_path / "m.zarr"), 2 - second[1]
    expected = np.hstack([first.round().sum(axis=2), second])
    assert_dosages(ds, expected, 1e-6)
    np.testing.assert_allclose(zgeno.dosage(ds, 2)[2], expected[2] * (np.arange(7) >= 4), atol=1e-6)
    assert zgeno.allele_frequencies(ds).used == "dosages"


def test_ploidy_several_alts_and_calls_that_stand_in(imported):
    rows = [
        ("C", "GT:DS", ["0/1:0.9", "1:0.8", "0:0.25", "./.:."]),
        ("C,G", "GT:DS", ["1/2:0.9,1", "0/0:0.1,.", "2/2:.", "./.:.,."]),
        ("C", "GT", ["0/1", "1/1", "0/.", "0/0"]),
        ("C", "GT:DS", [".:1.5", "0/0:0", ".:0.5", "1/1:2"]),
        ("C,G", "GT:GP", ["0/1:0,0.5,0,0.5,0,0", "2:0,0.25,0.75", "0/0:0,0,0,0,0,0", "./.:."]),
        ("C", "GT:GP", ["0/1:10,0.4576,999", "./.:0.3,0.3,0", "1/1:.", "0/0:1,0,0"]),
    ]
    ds = imported(vcf_of(rows, 4))
    totals = [
        [0.9, 0.8, 0.25, NAN],
        [1.9, 0.1, 2, NAN],
        [1, 2, NAN, 0],
        [1.5, 0, 0.5, 2],
        [1, 1, 0, NAN],
        [0.9, 0.5, 2, 0],
    ]
    assert_dosages(ds, totals, 1e-4)
    found = zgeno.allele_frequencies(ds, use="dosages")
    assert found.variant_allele_number.values.tolist() == [4, 6, 6, 8, 5, 8]
    expected = [[1.95, 0], [1, 3], [3, 0], [4, 0], [0.75, 1.25], [3.4, 0]]
    np.testing.assert_allclose(found.variant_allele_count[:, 1:], expected, atol=1e-4)
    ((_, block),) = evidence.Evidence.of(ds, "dosages").parts()[0].blocks()
    planes, _, ploidy = block.scaled(np.array([0, 4]), np.array([1, 2]))
    np.testing.assert_allclose(planes, [[0.9, 1.6, 0.5, NAN], [0.5, 1.5, 0, NAN]])
    assert ploidy.tolist() == [2, 2]
    assert block.rounded()[1].tolist() == [[1, 2], [0, 0], [2, 2], [-1, -1]]


def test_a_field_that_is_not_declared_or_has_another_number(imported):
    header = "##fileformat=VCFv4.3\n"
    assert_dosages(imported(vcf_of([("C,G", "DS", ["0.5,1", "."])], 2, header)), [[1.5, NAN]])
    assert_dosages(imported(vcf_of([("C", "DS", ["1.5,0.5"])], 1, HEADER.replace("Number=A", "Number=R"))), [[0.5]])


@pytest.mark.parametrize("value", ["-1", "3.5"])
def test_a_value_that_is_no_dosage_is_kept_but_not_used(imported, value):
    ds = imported(vcf_of([("C", "GT:DS", [f"0/1:{value}", "0/0:0"])], 2))
    assert ds.call_DS.values[0, 0, 0] == float(value)
    with pytest.raises(zgeno.InputError, match=f"holds {value} at a site of ploidy 2"):
        zgeno.dosage(ds).compute()


@pytest.mark.parametrize(("bits", "steps"), [(8, 127), (16, 32767)])
def test_rounding_records_its_largest_error(tiny, tmp_path, imported, stored, bits, steps):
    values = dosages(5)
    exact, ds = imported(path := write_bimbam(tmp_path, values)), imported(path, dosage_bits=bits)
    rounded = zgeno.dosage(ds).values
    np.testing.assert_allclose(rounded * steps, np.rint(rounded * steps), atol=0.01)
    assert np.array_equal(rounded[values % 1 == 0], values[values % 1 == 0])
    error = ds.call_DS.attrs["largest_rounding_error"]
    assert error == pytest.approx(np.nanmax(abs(rounded - values.astype("f4")))) and error <= 0.5 / steps + 2e-7
    assert "largest_rounding_error" not in exact.call_DS.attrs
    assert_dosages(stored(exact, dosage_bits=bits), rounded)
    zgeno.concat([zgeno.select(exact, regions="1"), zgeno.select(ds, regions="2")], tmp_path / "c.zarr")
    assert zgeno.open_dataset(tmp_path / "c.zarr").call_DS.attrs["largest_rounding_error"] == error


def test_dosages_are_made_from_probabilities_on_request(imported):
    values = haplotypes(6)
    ds = imported(imputed_vcf(values, "GT:GP"), dosages_from="GP", fields="DS")
    assert "call_GP" not in ds
    np.testing.assert_allclose(zgeno.masked(ds, "DS")[:, :, 0], values.sum(axis=2), atol=3e-6)
    assert_dosages(imported(imputed_vcf(values, "GT:GP"), dosage_bits=8), values.sum(axis=2), 0.004)


def test_dosages_that_never_exceed_one_are_pointed_out(tmp_path, imported, stored, caplog):
    values = dosages(7)
    halved = imported(path := write_bimbam(tmp_path, values / 2))
    assert "--dosage-scale 2" in caplog.text
    caplog.clear()
    assert_dosages(imported(path, dosage_scale=2), values)
    assert_dosages(stored(halved, dosage_scale=2), values)
    assert "exceeds" not in caplog.text


@pytest.mark.parametrize(("call", "value"), [("0/1:1.5", "3 at a site of ploidy 2"), ("1:0.9", "1.8 .* ploidy 1")])
def test_a_scale_that_makes_too_many_copies_is_refused(tmp_path, imported, call, value):
    with pytest.raises(zgeno.InputError, match=rf"--dosage-scale 2 .* {value} \(2:20\)"):
        imported(vcf_of([("C", "GT:DS", ["1/1/1:1.5"]), ("C", "GT:DS", [call])], 1), dosage_scale=2)
    assert not (tmp_path / "imported0.zarr").exists()


def test_an_array_of_dosages_is_a_dataset(stored, exported, imported):
    values = dosages(8)
    for dtype in (np.float32, np.float64):
        ds = xr.Dataset({"call_DS": (("variants", "samples"), values.astype(dtype))}, {"samples": names(50)})
        again = stored(ds)
        np.testing.assert_array_equal(again.call_DS, ds.call_DS)
        assert_dosages(zgeno.select(ds, samples=["S3"]), values[:, 3:4])
        assert_dosages(imported(exported(ds)), values)
        frequencies = zgeno.allele_frequencies(again).variant_allele_frequency[:, 1]
        np.testing.assert_allclose(frequencies, np.nanmean(values, axis=1) / 2, atol=1e-7)


def test_edits_filters_and_masks_reach_the_dosages(tmp_path, imported):
    values = dosages(9)
    ds, frequencies = imported(write_bimbam(tmp_path, values)), np.nanmean(values, axis=1) / 2
    assert_dosages(zgeno.select(ds, min_maf=0.2), values[np.minimum(frequencies, 1 - frequencies) >= 0.2])
    assert_dosages(ds.isel(variants=[5, 2], samples=[7, 1]), values[[5, 2]][:, [7, 1]])
    assert_dosages(ds.assign(call_DS=ds.call_DS.where(ds.call_DS < 1.5)), np.where(values < 1.5, values, NAN))
    header = HEADER + '##FORMAT=<ID=GQ,Number=1,Type=Integer,Description="">\n'
    both = imported(vcf_of([("C", "GT:DS:GQ", ["0/1:0.9:5", "1/1:1.9:50"])], 2, header))
    assert_dosages(zgeno.select(both, min_gq=20), [[NAN, 1.9]])


def test_calls_are_rounded_where_there_are_none(tiny, tmp_path, imported, exported, caplog):
    values, _ = dosages(10), caplog.set_level(logging.INFO)
    ds = imported(write_bimbam(tmp_path, values))
    calls = np.where(abs(values - values.round()) <= 0.1001, values.round(), NAN)
    np.testing.assert_array_equal(zgeno.dosage(ds, use="calls"), calls)
    assert np.array_equal(
        zgeno.allele_frequencies(ds, use="calls").variant_allele_count[:, 1], np.nansum(calls, axis=1)
    )
    caplog.clear()
    assert_dosages(imported(exported(ds, ".bed")), calls)
    assert "rounded from dosages" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dosage_bits": 4}, "8 or 16"),
        ({"dosage_scale": 0}, "above 0"),
        ({"dosages_from": "PL"}, "Unknown field"),
        ({"dosage_bits": 8, "fields": "GT"}, "need FORMAT/DS"),
        ({"codes": "A=0"}, "is for bimbam and geno"),
    ],
)
def test_options_that_cannot_apply_are_refused(imported, options, message):
    with pytest.raises(zgeno.InputError, match=message):
        imported(imputed_vcf(haplotypes(1, 2, 2)), **options)
