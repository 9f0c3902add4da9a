import numpy as np
import pytest
import xarray as xr

import zgeno
from tests.zoo import calls_of, dataset_of, random_vcf, small_vcf, vcf_of, write_plink
from zgeno import InputError
from zgeno.variants.formats import plink_writer
from zgeno.variants.formats.plink import SUFFIXES
from zgeno.variants.formats.plink_samples import fam_text, psam_text
from zgeno.variants.sources import SourceReader


@pytest.fixture
def tinier(tiny, monkeypatch):
    monkeypatch.setattr(plink_writer, "PIECE_CALLS", 500)


def contents(bed):
    return [bed.with_suffix(suffix).read_bytes() for suffix in SUFFIXES]


@pytest.mark.parametrize("samples", [1, 4, 32, 33, 101])
@pytest.mark.parametrize("kind", ["phased", "missing", "haploid", "mixed_ploidy"])
def test_the_fileset_is_what_plink2_makes(kind, samples, imported, exported, peer, tmp_path, caplog, tinier):
    calls = calls_of(kind, 90, samples)
    ds = imported(vcf_of(calls[:, :, :2]))
    options = "--vcf-half-call", "missing", "--make-bed", "--threads", 1, "--memory", 640
    peer("plink2", "--vcf", tmp_path / "imported0.vcf", *options, "--out", tmp_path / "peer")
    assert contents(exported(ds, ".bed")) == contents(tmp_path / "peer.bed")
    known, padded = (calls[:, :, :2] >= 0).sum(axis=2), (calls[:, :, 1:2] == -2).all(axis=2)
    for count, outcome in (((known == 1) & padded).sum(), "homozygous"), (((known == 1) & ~padded).sum(), "missing"):
        assert (f"so {count:,} were written as {outcome}" in caplog.text) == (count > 0)
    assert contents(exported(ds.compute(), ".bed")) == contents(tmp_path / "peer.bed")


def test_a_fileset_comes_back_byte_for_byte(imported, exported, tmp_path, tinier):
    calls = calls_of("unphased", 4, 3)
    calls[2] = 0
    bed = write_plink(tmp_path / "study", calls)
    bim = "1 a 0 5 C A\n1 . 0.11751 -9 CT A\nX b 12.5 7 0 G\n23 é 100 0 T G\n"
    bed.with_suffix(".bim").write_text(bim.replace(" ", "\t"))
    for fam in (
        "f1 007 0 0 1 2.5 -9 case\nf2 007 0 0 2 -9 -9 -9\nf2 b 007 0 0 1 -9 control\n",
        "f f_1 0 0 1 0.224991591484104\ng g_1 0 0 2 -1\nf f_2 f_1 0 0 2\n",
    ):
        bed.with_suffix(".fam").write_text(fam.replace(" ", "\t"))
        ds = imported(bed)
        copy = contents(exported(ds, ".bed"))
        assert copy[:2] == contents(bed)[:2]
        assert copy[2] == contents(bed)[2]


def test_hapmap_comes_back_byte_for_byte(public, imported, exported):
    assert contents(exported(imported(public / "hapmap/hapmap.bed"), ".bed")) == contents(public / "hapmap/hapmap.bed")


def test_a_subset_keeps_its_sample_columns(imported, exported, tmp_path):
    ds = dataset_of(calls := calls_of("unphased", 9, 3)).assign(
        sample_sex=("samples", ["female", "M", "other"]), sample_phenotype=("samples", [True, False, True])
    )
    zgeno.export(ds.isel(samples=[2, 1, 0], variants=[7, 2]), tmp_path / "a.b", format="bed")
    assert (tmp_path / "a.b.fam").read_text() == "0\tS2\t0\t0\t0\t2\n0\tS1\t0\t0\t1\t1\n0\tS0\t0\t0\t2\t2\n"
    np.testing.assert_array_equal(imported(tmp_path / "a.b.bed").call_genotype, calls[[7, 2], ::-1])


def test_no_field_is_read(imported, exported, monkeypatch):
    ds = zgeno.select(imported(random_vcf(0)), max_alleles=2, samples=["S1", "S2"])
    names, read = set(), SourceReader.read
    monkeypatch.setattr(SourceReader, "read", lambda self, own, *rest: names.update(own) or read(self, own, *rest))
    exported(ds, ".bed")
    assert names == {"variant_id", "variant_allele"}


def test_room_for_longer_calls_is_no_obstacle(imported, exported):
    ds = imported(small_vcf("1 1 . A C . . . GT 0/1 1", "1 2 . A C . . . GT 0/1/1 0/0"))
    assert exported(ds.isel(variants=[0]), ".bed").read_bytes()[3:] == bytes([0b0010])
    assert exported(ds.isel(samples=[1]), ".bed").read_bytes()[3:] == bytes([0b00, 0b11])
    assert exported(ds.isel(variants=[]), ".bed").read_bytes()[3:] == b""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\tG\t", "\tG,T\t", "1:20: it has more than one ALT.*--max-alleles 2"),
        ("1/1", "1/1/1", "1:20: it has a call of more than two alleles"),
        ("rs2", "rs 2", "1:20: its ID 'rs 2' has white space"),
        ("1\t20", "chr 1\t20", "its contig 'chr 1' has white space"),
        ("\t20", "\t3000000000", "1:3000000000: its position"),
        ("\tB", "\tB 2", "sample_id has 'B 2'"),
    ],
)
def test_what_plink_cannot_hold_is_refused_and_leaves_nothing(old, new, message, imported, tmp_path):
    ds = imported(small_vcf("1 10 . A C . . . GT 0/1 0/0", "1 20 rs2 A G . . . GT 0/1 1/1").replace(old, new))
    with pytest.raises(InputError, match=message):
        zgeno.export(ds, tmp_path / "x.bed")
    assert not list(tmp_path.glob("*x.*"))


def test_the_three_files_need_names_that_are_free(tmp_path):
    ds = dataset_of(calls_of("phased", 3, 2))
    (tmp_path / "x.fam").write_text("precious")
    with pytest.raises(InputError, match=r"x\.fam already exists"):
        zgeno.export(ds, tmp_path / "x.bed")
    with pytest.raises(InputError, match="three files"):
        zgeno.export(ds, format="bed")
    with pytest.raises(InputError, match="at least one sample"):
        zgeno.export(ds.isel(samples=[]), tmp_path / "y.bed")
    assert [path.name for path in tmp_path.iterdir()] == ["x.fam"]


@pytest.mark.parametrize("heading", ["Sex", "SEX", "gender"])
def test_the_pedigree_is_found_under_any_of_its_headings(heading):
    ds = xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), np.zeros((1, 2, 2), np.int8)),
            f"sample_{heading}": ("samples", ["M", "female"]),
            "sample_father": ("samples", ["0", "0"]),
            "sample_PAT": ("samples", [".", "A"]),
        }
    )
    assert fam_text(ds, ["A", "B"]) == b"0\tA\t0\t0\t1\t-9\n0\tB\tA\t0\t2\t-9\n"
    assert psam_text(ds, ["A", "B"]) == b"#IID\tPAT\tMAT\tSEX\nA\t0\t0\t1\nB\tA\t0\t2\n"
