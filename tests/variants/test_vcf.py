import gzip
import io
import subprocess
import sys

import numpy as np
import pytest

import zgeno
from tests import twins
from tests.zoo import KINDS, calls_of, small_vcf, vcf_of, write_bgzip
from zgeno import InputError

REAL = ["1kg_phase3_chr21_start", "CEU_Exon", "gatk_100_samples", "gatk_2535_samples"]
EDGE = [
    "mixed_ploidy.vcf.gz",
    "triploid.vcf.gz",
    "sample.vcf.gz",
    "sample_missing_contig.vcf.gz",
    "CEUTrio.20.21.gatk3.4.g.vcf.bgz",
]


def assert_equals_htslib(ds, path):
    calls, phased, records = twins.htslib_calls(path)
    np.testing.assert_array_equal(ds.call_genotype, calls)
    several = (calls != -2).sum(axis=2) > 1
    np.testing.assert_array_equal(ds.call_genotype_phased.values[several], phased[several])
    assert list(ds.contig_id.values[ds.variant_contig.values]) == [record.chrom for record in records]
    assert list(ds.variant_position.values) == [record.pos for record in records]
    assert list(ds.variant_length.values) == [record.rlen for record in records]
    assert list(ds.variant_id.values) == [record.id or "." for record in records]
    assert [tuple(filter(None, row)) for row in ds.variant_allele.values] == [record.alleles for record in records]
    assert [set(ds.filter_id.values[row]) for row in ds.variant_filter.values] == [
        set(record.filter) for record in records
    ]
    np.testing.assert_array_equal(
        ds.variant_quality, [np.nan if record.qual is None else record.qual for record in records]
    )


@pytest.mark.parametrize("name", ["1kg", *REAL])
def test_real_files_equal_htslib_and_bcftools(name, imported, request, peer, tmp_path):
    path = request.getfixturevalue("thousand_genomes" if name == "1kg" else "public")
    path = path if name == "1kg" else path / f"vcf/real/{name}.vcf.gz"
    ds = imported(path)
    indexed = write_bgzip(tmp_path / "indexed.vcf.gz", gzip.decompress(path.read_bytes()), 60_000)
    assert_equals_htslib(ds, indexed)
    peer("tabix", indexed)  # bcftools needs an index where the header declares no contigs
    peer("bcftools", "+fill-tags", indexed, "-o", tmp_path / "counted.vcf", "--", "-t", "AN,AC")
    lines = peer("bcftools", "query", "-f", "%AN,%AC\n", tmp_path / "counted.vcf").split()
    counts = zgeno.allele_frequencies(ds).variant_allele_count.values
    for line, row in zip(lines, counts, strict=True):
        number, *alts = (int(word) for word in line.split(",") if word != ".")
        assert [row.sum(), *row[1 : 1 + len(alts)]] == [number, *alts]

    script = "import sys, numpy, xarray; numpy.save(sys.argv[2], xarray.open_zarr(sys.argv[1]).call_genotype.values)"
    subprocess.run(
        [sys.executable, "-W", "error", "-c", script, tmp_path / "imported0.zarr", tmp_path / "plain.npy"], check=True
    )
    np.testing.assert_array_equal(np.load(tmp_path / "plain.npy"), ds.call_genotype)


@pytest.mark.parametrize("name", EDGE)
def test_edge_files_equal_htslib(name, imported, public):
    assert_equals_htslib(imported(public / "vcf/edge" / name), public / "vcf/edge" / name)


def test_every_valid_file_of_the_specification_imports(imported, public, peer):
    for path in sorted((public / "vcf/spec/passed").glob("*.vcf")):
        expected = peer("bcftools", "query", "-f", "%POS\n", path).split()
        assert list(imported(path).variant_position.values) == list(map(int, expected)), path.name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("suffix", ["", ":17"])
def test_random_files_equal_htslib(kind, suffix, imported, tmp_path, tiny):
    calls = calls_of(kind, 100, 70)
    phased = {"phased": True, "noise": np.random.default_rng(0).random((100, 70)) < 0.5}.get(
        kind, np.arange(100)[:, None] % 9 < 4
    )
    path = write_bgzip(tmp_path / "random.vcf.gz", vcf_of(calls, phased, suffix).encode())
    ds = imported(path)
    np.testing.assert_array_equal(ds.call_genotype, calls)
    assert_equals_htslib(ds, path)


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: gzip.compress(data[:999]) + gzip.compress(data[999:]),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data[:-1],
    ],
)
@pytest.mark.parametrize("piped", [False, True])
def test_however_a_file_is_saved_or_piped_the_store_is_the_same(save, piped, imported, tmp_path, tiny, monkeypatch):
    text = vcf_of(calls_of("missing", 60, 40))
    (tmp_path / "saved.VCF").write_bytes(save(text.encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(save(text.encode()))))
    assert imported(["-" if piped else tmp_path / "saved.VCF"]).equals(imported(text))
    assert not list(tmp_path.rglob("scratch"))


def test_phase_that_one_flag_cannot_hold_is_kept(imported):
    ds = imported(small_vcf("1 1 . A C,G . . . GT 0/1|2 0|1/2 0|1|2 |0/1 /0|1 |1 /1 0/1", samples="A B C D E F G H"))
    assert ds.call_genotype_phased.values[0].tolist() == [False, False, True, False, True, True, False, False]
    marks = ds.call_genotype_phased.values[0, :, None] ^ ds.call_genotype_mixed_phase.values[0]
    written = [
        "".join("/|"[int(mark)] + str(allele) for mark, allele in zip(*own, strict=True) if allele >= 0)
        for own in zip(marks, ds.call_genotype.values[0], strict=True)
    ]
    assert written == ["/0/1|2", "/0|1/2", "|0|1|2", "|0/1", "/0|1", "|1", "/1", "/0/1"]
    assert "call_genotype_mixed_phase" not in imported(small_vcf("1 1 . A C . . . GT 0/1 0|1"))


def test_gt_may_be_absent_or_come_later(imported):
    ds = imported(
        small_vcf("1 1 . A C . . X=1;FLAG DP 3 4", "1 2 . A C . . . DP:GT 3:0/1 4", "1 3 . A . . . . GT:DP 0/0 .:2")
    )
    assert ds.call_genotype.values.tolist() == [[[-1, -2], [-1, -2]], [[0, 1], [-1, -2]], [[0, 0], [-1, -2]]]
    assert ds.variant_without_genotypes.values.tolist() == [True, False, False]


def test_files_without_records_or_samples(imported):
    assert imported(small_vcf()).call_genotype.shape == (0, 2, 2)
    ds = imported(
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\r\nB\t5000000000\t.\tA\t<DEL>\t1e2\tq1;q2\tEND=5000000009\r\n"
    )
    assert (ds.sizes["samples"], *ds.variant_position.values, *ds.variant_length.values) == (0, 5_000_000_000, 10)
    assert list(ds.filter_id.values[ds.variant_filter.values[0]]) == ["q1", "q2"]
    assert zgeno.allele_frequencies(ds).variant_allele_count.values.tolist() == [[0, 0]]


def test_several_files_in_any_order_of_chromosomes_and_samples(imported, tmp_path, tiny):
    (tmp_path / "x.vcf").write_text(small_vcf(*[f"X {at} . A C . low . GT 1 0" for at in range(50)]))
    (tmp_path / "none.vcf").write_text(small_vcf())
    (tmp_path / "one.vcf").write_text(
        small_vcf(*[f"1 {at} . A C . PASS . GT 0|1 ./." for at in range(50)], samples="B A")
    )
    ds = imported([tmp_path / name for name in ("x.vcf", "none.vcf", "one.vcf")])
    assert list(ds.contig_id.values[ds.variant_contig.values]) == ["X"] * 50 + ["1"] * 50
    assert ds.call_genotype.values.tolist() == [[[1, -2], [0, -2]]] * 50 + [[[-1, -1], [0, 1]]] * 50
    assert ds.variant_filter.values.tolist() == [[False, True]] * 50 + [[True, False]] * 50
    (tmp_path / "other.vcf").write_text(small_vcf(samples="A C"))
    with pytest.raises(InputError, match=r"different samples.*'B', 'C'"):
        imported([tmp_path / "x.vcf", tmp_path / "other.vcf"])
    with pytest.raises(InputError, match="more than once"):
        imported([tmp_path / "x.vcf", tmp_path / "x.vcf"])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("1 7 . A C . . . GT 0/0", r"line 5 \(1:7\): 1 sample columns, but the header names 2"),
        ("1 7 . A C . . . GT 0/0 0/0 0/0", "3 sample columns"),
        ("1 7 . A C", "5 columns"),
        ("1 7 . A C . . . GT 0/0 0/2", r"line 5 \(1:7\): sample 'B' has '0/2', an allele index out of range"),
        ("1 7 . A . . . . GT 0/2 0/0", "out of range"),
        ("1 7 . A C . . . GT 0/0 0/99999999999999999999", "out of range"),
        ("1 7 . A C . . . GT 0/0 0/", "not a genotype"),
        ("1 7 . A C . . . GT 0/0 -1/0", "not a genotype"),
        ("1 7 . A C . . . GT 0.5 0/0", "not a genotype"),
        ("1 x7 . A C . . . GT 0/0 0/0", "line 5: POS is 'x7'"),
        ("1 7 . A C high . . GT 0/0 0/0", "line 5: QUAL is 'high'"),
        ("1 7 . A C,,G . . . GT 0/0 0/0", "line 5: ALT is 'C,,G'"),
        ("##fileformat=VCFv4.3", "header line among the records"),
        ("1 7 . A C . . . GT 0/0 " + "/".join("0" * 2000), "limit is 1,024"),
    ],
)
def test_a_bad_record_is_named_and_leaves_nothing(record, message, imported, tmp_path):
    with pytest.raises(InputError, match=message + ".*Nothing was written"):
        imported(small_vcf("1 5 . A C . . . GT 0/0 0/1", record, "1 9 . A C . . . GT 0/0 0/1"))
    assert [path.suffix for path in tmp_path.iterdir()] == [".vcf"]


@pytest.mark.parametrize(
    ("call", "message"), [("0|2", "out of range"), ("0|x", "not a genotype"), ("0|\t", "sample columns")]
)
def test_a_bad_call_in_a_long_line_is_found(call, message, imported):
    names = " ".join(f"S{number}" for number in range(100))
    with pytest.raises(InputError, match=message):
        imported(small_vcf("1 5 . A C . . . GT " + " ".join(["0|0"] * 40 + [call] + ["0|1"] * 59), samples=names))


@pytest.mark.parametrize("packing", ["plain", "gzip", "bgzip"])
def test_a_file_cut_anywhere_within_a_line_is_refused(packing, imported, tmp_path, tiny):
    data, path = vcf_of(calls_of("phased", 40, 30)).encode(), tmp_path / "cut.vcf.gz"
    whole = (
        write_bgzip(path, data).read_bytes()
        if packing == "bgzip"
        else gzip.compress(data)
        if packing == "gzip"
        else data
    )
    for size in [0, 30, *range(300, len(whole), len(whole) // 20), *range(len(whole) - 30, len(whole) - 1)]:
        if packing != "plain" or b"\n" not in whole[size - 1 : size + 1]:
            path.write_bytes(whole[:size])
            with pytest.raises(InputError, match=r"cut short|not a genotype"):
                imported(path)
            assert list(tmp_path.iterdir()) == [path]


def test_a_changed_byte_in_a_bgzip_file_is_refused(imported, tmp_path):
    path = write_bgzip(tmp_path / "changed.vcf.gz", vcf_of(calls_of("phased", 40, 30)).encode())
    data = bytearray(path.read_bytes())
    data[60] ^= 16
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"damaged|cut short"):
        imported(path)
