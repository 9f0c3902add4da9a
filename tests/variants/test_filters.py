"""Each filter keeps what bcftools keeps."""

import logging
import random
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zgeno
from tests.zoo import calls_of, dataset_of, random_vcf, small_vcf
from zgeno import InputError

SOME = ["S9", "S2", "S4", "S17", "S11"]


@pytest.fixture
def both(imported, tmp_path, tiny):
    """A store and its file."""
    return imported(random_vcf(11, variants=150)), tmp_path / "imported0.vcf"


def places(records):
    return [int(record[1]) for record in records]


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"ids": "rs3,rs4,b7,rs140,a20;b20"}, ["-i", 'ID="rs3" || ID="rs4" || ID~"b7$" || ID="rs140" || ID="a20;b20"']),
        ({"ids": ["^rs3", *(f"rs{n}" for n in range(10))]}, ["-e", 'ID~"^rs.$"']),
        ({"filters": "PASS"}, ["-f", "PASS"]),
        ({"filters": "s50,."}, ["-f", "s50,."]),
        ({"filters": "^q10"}, ["-e", 'FILTER~"q10"']),
        ({"types": "snps"}, ["-v", "snps"]),
        ({"types": "^Indel,other"}, ["-V", "indels,other"]),
        ({"types": ["mnps", "other"]}, ["-v", "mnps,other"]),
        ({"min_alleles": 2, "max_alleles": 3}, ["-m2", "-M3"]),
        ({"where": "QUAL>30"}, ["-i", "QUAL>30"]),
        ({"where": "QUAL <= 1234.56 and DB"}, ["-i", "QUAL<=1234.56 && DB=1"]),
        ({"where": ["!DB", "INFO/AD>30"]}, ["-i", "DB=0 && INFO/AD>30"]),
        ({"where": "DP<10 || GQ>=20 && CHROM=2"}, ["-i", 'INFO/DP<10 || (INFO/GQ>=20 && CHROM="2")']),
        ({"where": "ALT='AT' || REF=GG || POS=3001"}, ["-i", 'ALT="AT" || REF="GG" || POS=3001']),
        ({"where": "FILTER=PASS && ID!=."}, ["-i", 'FILTER="PASS" && ID!="."']),
        ({"where": "FILTER=q10 || FILTER=."}, ["-f", "q10,."]),
        ({"where": "FILTER!=s50 && DB=."}, ["-i", 'FILTER!~"s50" && DB=0']),
        ({"where": "DP=."}, ["-i", 'INFO/DP="."']),
    ],
)
def test_site_filters(options, theirs, both, viewed):
    ds, path = both
    expected = places(viewed(path, *theirs))
    assert 0 < len(expected) < 150
    for own in (ds, ds.compute()):
        assert zgeno.select(own, **options).variant_position.values.tolist() == expected


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"min_ac": 3, "max_ac": 4}, "-c3 -C4"),
        ({"min_mac": 2, "max_mac": 3}, "-c2:nonmajor -C3:nonmajor"),
        ({"min_af": 0.26, "max_af": 0.51}, "-q0.26 -Q0.51"),
        ({"min_maf": 0.11, "max_maf": 0.34}, "-q0.11:nonmajor -Q0.34:nonmajor"),
    ],
)
def test_counts_are_of_the_chosen_samples_and_are_exported(options, theirs, both, viewed, exported):
    ds, path = both
    expected = [record for record in viewed(path, "-s", ",".join(SOME), *theirs.split()) if "GT" in record[8][0]]
    assert expected
    assert viewed(exported(zgeno.select(ds, samples=SOME, **options))) == expected


def test_a_subset_is_exported_as_bcftools_views_it(gatk, imported, exported, viewed, stored):
    path = gatk
    ds = imported(path)
    names = list(ds.sample_id.values[::-7])
    part = zgeno.select(ds, samples=names)
    expected = viewed(path, "-s", ",".join(names))
    for own in (part, stored(part), stored(part, codecs="archive")):
        assert viewed(exported(own)) == expected
    assert [record[:8] for record in viewed(exported(ds.sel(samples=names)))] == [record[:8] for record in expected]
    assert viewed(exported(part, renew_counts=False)) == viewed(path, "-I", "-s", ",".join(names))
    assert viewed(exported(ds.isel(variants=slice(5, 9)))) == viewed(path)[5:9]


def test_call_masks_keep_ploidy_and_are_counted(both, caplog):
    ds, _ = both
    caplog.set_level(logging.INFO)
    part = zgeno.select(ds, min_dp=8, min_gq=5)
    low = (zgeno.masked(ds, "DP") < 8) | (zgeno.masked(ds, "GQ") < 5)
    low = low.any(low.dims[2:]).values
    calls = ds.call_genotype.values
    np.testing.assert_array_equal(part.call_genotype, np.where(low[:, :, None] & (calls != -2), -1, calls))
    assert f"Made {np.sum(low & (calls[:, :, 0] >= 0)):,} calls missing, with DP below 8 or GQ below 5" in caplog.text


def test_masked_calls_are_exported_as_bcftools_writes_them(gatk, imported, peer, viewed, exported, tmp_path):
    path = gatk
    peer("bcftools", "filter", "-S", ".", "-e", "FMT/DP<15 | FMT/GQ<50", "-o", tmp_path / "masked.vcf", path)
    peer("bcftools", "+fill-tags", tmp_path / "masked.vcf", "-o", tmp_path / "counted.vcf", "--", "-t", "AC,AN")
    ours = viewed(exported(zgeno.select(imported(path), min_dp=15, min_gq=50)))
    assert [(*row[:6], *row[7:]) for row in ours] == [(*row[:6], *row[7:]) for row in viewed(tmp_path / "counted.vcf")]


def test_filters_apply_in_order_and_say_what_they_dropped(stored, caplog, tiny):
    rng, calls = np.random.default_rng(0), calls_of("missing", 120, 40)
    depth = rng.poisson(rng.uniform(8, 30, 40), (120, 40))
    ds = dataset_of(calls).assign(call_DP=(("variants", "samples"), depth), sample_age=("samples", np.arange(40) - 2))
    caplog.set_level(logging.INFO)
    calls = np.where(depth[:, :, None] < 10, -1, calls)[40:, 1:]
    rates = (calls >= 0).all(axis=2).mean(axis=0)
    calls = calls[:, rates >= 0.8]
    kept = ((calls >= 0).all(axis=2).mean(axis=1) >= 0.9) & ((calls > 0).sum(axis=(1, 2)) >= 2)
    for own in (ds, stored(ds)):
        found = zgeno.select(
            own, regions="2,3", where="age>=-1", min_dp=10, min_sample_call_rate=0.8, min_call_rate=0.9, min_ac=2
        )
        np.testing.assert_array_equal(found.call_genotype, calls[kept])
    assert f"left out 1 failing age>=-1, {np.sum(rates < 0.8)} with call rate below 0.8" in caplog.text
    assert f"Kept {kept.sum()} variants; left out 40 outside the regions" in caplog.text


def test_types_equal_bcftools(imported, peer, tmp_path):
    rng = random.Random(0)
    alleles = ["".join(rng.choices("AC", k=rng.randint(1, 4))) for _ in range(600)]
    pairs = [*pairwise(alleles), *(("A", alt) for alt in ("<DEL>", "<*>", "<NON_REF>", "*", "A]2:5]", ".", "C,AT"))]
    ds = imported(small_vcf(*(f"1 {at} . {ref} {alt} . . . GT 0 0" for at, (ref, alt) in enumerate(pairs))))
    theirs = peer("bcftools", "query", "-f", "%TYPE\n", tmp_path / "imported0.vcf").split()
    for name in ("SNP", "MNP", "INDEL", "OTHER", "REF", "BND", "OVERLAP"):
        expected = [at for at, own in enumerate(theirs) if name in own]
        assert zgeno.select(ds, types=name).variant_position.values.tolist() == expected != [], name


def test_a_threshold_is_compared_in_the_columns_precision(imported):
    header = '##INFO=<ID=R2,Number=1,Type=Float,Description="">\n##INFO=<ID=L,Number=1,Type=Integer,Description="">\n'
    ds = imported(header + small_vcf("1 1 . A C . . R2=0.8;L=-1;U=9 GT 0 0", "1 2 . A C . . R2=0.81;U=10 GT 0 0"))
    ds = ds.assign(
        variant_p=("variants", [1e-60, 1e-70]), variant_strand=("variants", [1, -1]), sample_sex=("samples", ["F", "."])
    )
    for condition, expected in [
        ("R2>0.8", [2]),
        ("R2=0.8", [1]),
        ("L<0", [1]),
        ("U>9", [2]),
        ("p<1e-65", [2]),
        ("strand<0", [2]),
    ]:
        assert zgeno.select(ds, where=condition).variant_position.values.tolist() == expected, condition
    assert zgeno.select(ds, where="sex!=M").sample_id.values.tolist() == ["A"]


def test_ids_from_a_file_as_people_save_it(both, tmp_path, caplog):
    ds, _ = both
    wanted = [name for name in ds.variant_id.values if name.startswith("rs")][:2]
    Path(tmp_path / "ids.txt").write_bytes(f'\ufeffID\r\n"{wanted[0]}"\r\n\r\n{wanted[1]},,\r\n'.encode())
    assert zgeno.select(ds, ids=tmp_path / "ids.txt").variant_id.values.tolist() == wanted
    assert "1 of the 3 IDs were not found: 'ID'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "QAUL>3"}, "Did you mean 'QUAL'"),
        ({"where": "QUAL>high"}, "'high' is not a number"),
        ({"where": "REF>3"}, "holds text"),
        ({"where": "FMT/DP>3"}, "for each call"),
        ({"where": "__import__('os')"}, "Cannot read the condition"),
        ({"where": "QUAL>3 &&"}, "Cannot read the condition"),
        ({"where": "id=S1"}, "sample_id or variant_id"),
        ({"where": "DB || sample_id=S1"}, "Test them apart"),
        ({"filters": "pass"}, "Did you mean 'PASS'"),
        ({"types": "snv"}, "Choose from snps"),
        ({"max_af": 5}, "share from 0 to 1"),
        ({"min_ac": -1}, "not be negative"),
    ],
)
def test_a_mistake_is_named(options, message, both):
    with pytest.raises(InputError, match=message):
        zgeno.select(both[0], **options)


def test_a_mask_needs_its_field():
    with pytest.raises(InputError, match="no FORMAT/GQ"):
        zgeno.select(dataset_of(calls_of("phased", 3, 3)), min_gq=3)


@pytest.mark.parametrize(
    "line", ["1\t1,500\t4,001", "1 1,500 4,001", '1,"1,500","4,001"', "1;1500;4001", "1, 1500, 4001,x"]
)
def test_a_regions_file_may_group_its_digits(line, both, tmp_path):
    (tmp_path / "regions.txt").write_text(line)
    assert zgeno.select(both[0], regions=tmp_path / "regions.txt").variant_position.values.tolist() == [
        2001,
        3001,
        4001,
    ]


def test_masks_and_ids_with_labels_go_by_them(imported):
    ds = imported(small_vcf("1 1 a;b A C . . . GT 0 0 1 1", "1 2 c A C . . . GT 0 0 1 1", samples="101 102 103 104"))
    mask = pd.Series([False, False, False, True], [104, 103, 102, 101])
    for own in (
        mask,
        (ds.sample_id == "101")[::-1],
        [True, False, False, False],
        pd.Series([True, False, False, False]),
    ):
        assert zgeno.select(ds, samples=own).sample_id.values.tolist() == ["101"]
    for options in ({"ids": ds.variant_id[:1]}, {"where": "ID=b"}, {"where": "ID!=c"}):
        assert zgeno.select(ds, **options).variant_position.values.tolist() == [1]
    groups = zgeno.allele_frequencies(ds, by=pd.Series(["b", "b", "a", "a"], mask.index))
    assert groups.variant_allele_frequency.values[0, :, 1].tolist() == [0, 1]
