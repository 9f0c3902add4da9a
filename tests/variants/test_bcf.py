"""A BCF file gives the store of its VCF, a BCF export reads as the VCF export, and indexes find every record."""

import gzip
import io
import os
import pickle
import re
import struct
import sys
import threading

import numpy as np
import pysam
import pytest
import xarray as xr

import zgeno
from tests.twins import records_in
from tests.zoo import COLUMNS, HEADER, KINDS, calls_of, dataset_of, random_vcf, small_vcf, vcf_of, write_bgzip
from zgeno import InputError
from zgeno.store.locations import Location
from zgeno.variants.batch import join_batches
from zgeno.variants.definitions import FieldChoice
from zgeno.variants.formats import bcf, bcf_framing, bcf_writer
from zgeno.variants.formats.hints import Hints

NO_HINTS = Hints.of(FieldChoice(), None, None, None, None, None, None)
DECLARED = """##contig=<ID=1>
##FILTER=<ID=low,Description="">
##INFO=<ID=DB,Number=0,Type=Flag,Description="">
##INFO=<ID=DP,Number=1,Type=Integer,Description="">
##INFO=<ID=AF,Number=.,Type=Float,Description="">
##INFO=<ID=S,Number=.,Type=String,Description="">
##INFO=<ID=END,Number=1,Type=Integer,Description="">
##FORMAT=<ID=AD,Number=.,Type=Integer,Description="">
##FORMAT=<ID=S,Number=.,Type=String,Description="">
"""
GT, DB, DP, AF, S, END, AD = 1, 3, 4, 5, 6, 7, 8  # their numbers under `declared`


@pytest.fixture
def tinier(tiny, monkeypatch):
    monkeypatch.setattr(bcf_framing, "RUN_BYTES", 4000)
    monkeypatch.setattr(bcf, "BATCH_SLOTS", 700)
    monkeypatch.setattr(bcf_writer, "RUN_BYTES", 3000)


@pytest.fixture
def converted(peer, tmp_path):
    """The BCF file that bcftools makes of a text. Uncompressed, unless the options say otherwise."""

    def run(text, *options):
        source = tmp_path / f"source{len(list(tmp_path.glob('source*')))}.vcf"
        source.write_text(text)
        peer("bcftools", "view", "--no-version", "-Ob", *options, "-o", path := source.with_suffix(".bcf"), source)
        path.write_bytes(gzip.decompress(path.read_bytes()))
        return path

    return run


def declared(*records, version="4.3", samples="A B"):
    return small_vcf(*records, samples=samples).replace("#CHROM", DECLARED + "#CHROM").replace("4.3", version, 1)


def made(path, *records, version=b"\2\2", header=None):
    """A file of records given as bytes."""
    text = (header or declared()).encode() + b"\0"
    path.write_bytes(b"BCF" + version + struct.pack("<I", len(text)) + text + b"".join(records))
    return path


def record(info=(), calls=None, site=b"\x07\x17A\x17C\x00", contig=0, alleles=2, samples=2):
    calls = [keyed(GT, b"\x21\2\4\4\5")] if calls is None else calls
    counts = len(info), alleles, len(calls) << 24 | samples
    site = struct.pack("<iiiIHHI", contig, 9, 1, 0x7F800001, *counts) + site + b"".join(info)
    return struct.pack("<II", len(site), sum(map(len, calls))) + site + b"".join(calls)


def keyed(key, vector):
    return bytes([0x11, key]) + vector


def assert_same_store(found, expected):
    xr.testing.assert_equal(found.compute(), expected.compute())
    assert {name: own.dtype for name, own in found.variables.items()} == {
        name: own.dtype for name, own in expected.variables.items()
    }


def lines_of(path):
    return [line for line in path.read_text().splitlines() if not line.startswith("#")]


def pysam_text(path):
    with pysam.VariantFile(path) as file:
        return records_in("".join(map(str, file)))


@pytest.mark.parametrize("packing", ["plain", "bgzip", "gzip"])
@pytest.mark.parametrize("seed", range(2))
def test_a_random_file_gives_the_store_of_its_vcf(seed, packing, imported, exported, converted, tinier):
    text = random_vcf(seed + 10 * len(packing))
    data = (path := converted(text)).read_bytes()
    if packing != "plain":
        write_bgzip(path, data, 333) if packing == "bgzip" else path.write_bytes(gzip.compress(data))
    found, expected = imported(path), imported(text)
    assert_same_store(found, expected)
    assert records_in(exported(found).read_text()) == records_in(exported(expected).read_text())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", ["4.2", "4.4"])
def test_genotypes_go_both_ways(kind, version, imported, exported, converted, tmp_path, tinier):
    calls = calls_of(kind, 60, 70)
    phased = np.random.default_rng(0).random(calls.shape[:2]) < np.repeat([0, 1, 0.98, 0.5], 15)[:, None]
    text = vcf_of(calls, phased).replace("4.3", version, 1)
    expected = imported(text)
    assert_same_store(imported(converted(text)), expected)  # an old htslib leaves each first allele unphased
    with (
        pysam.VariantFile(tmp_path / "imported0.vcf") as source,
        pysam.VariantFile(tmp_path / "new.bcf", "wb", header=source.header) as copy,
    ):
        for own in source:
            copy.write(own)
    assert_same_store(imported(tmp_path / "new.bcf"), expected)
    assert pysam_text(exported(expected, ".bcf")) == pysam_text(tmp_path / "imported0.vcf")


def test_each_allele_keeps_its_phase(imported, exported, tmp_path):
    calls = ["/0|1 |0/1", "/1 1", "0/1|1 /0|1|1", ". ./.", ".|. |1|0", "0|1 0/1"]
    ds = imported(declared(*(f"1 1 . A C . . . GT {own}" for own in calls), version="4.4"))
    path = exported(ds, ".bcf")
    assert pysam_text(path) == pysam_text(tmp_path / "imported0.vcf")
    assert_same_store(imported(path), ds)
    never_first = imported(declared("1 1 . A C . . . GT /0|1 0/1", version="4.4"))
    assert_same_store(imported(exported(never_first, ".bcf")), never_first)
    with pytest.raises(InputError, match=r"at 1:1: a first allele .* Export VCF"):
        exported(imported(declared("1 1 . A C . . . GT |0/1 0/1")), ".bcf")


def test_public_files_go_both_ways(public, imported, exported, viewed):
    paths = [path for folder in ("real", "edge", "spec/passed") for path in sorted((public / "vcf" / folder).iterdir())]
    for path in paths:
        ds = imported(path)
        copy = exported(ds, ".bcf")
        assert viewed(copy) == viewed(exported(ds)), path.name
        assert records_in(exported(imported(copy)).read_text()) == records_in(exported(ds).read_text()), path.name


def test_odd_entries_go_both_ways(imported, exported, converted, viewed):
    infos = ["DB=0", "DB;DB", "DP", "DP=1;DP=2", "DP=.", "S", "S=a,,b;AF=1,.,2", "S=.,x", "S=x;S=y;DB=yes", "AF;AF=1"]
    text = declared(
        *(f"1 {at} . A C . . {info} GT:S:AD 0/1:a,b:1,2 ." for at, info in enumerate(infos)),
        "1 20 a;b A . 0 low;PASS . GT 0/1 0/0",
        "1 21 . A . . . . . . .",
        "1 22 . A <DEL> . . END=900 S:AD . .",
        "1 23 . A C . . DP=-120 AD -121,127 -120,128",
        "1 24 . A C . . DP=-32761 AD -32760 32767",
        f"1 25 {'x' * 200} {'A' * 40_000} C . . . AD {','.join(['1'] * 15)} 2",
    )
    ds = imported(text)
    assert_same_store(imported(converted(text)), ds)
    assert lines_of(exported(imported(converted(text)))) == lines_of(exported(ds))
    assert viewed(exported(ds, ".bcf")) == viewed(exported(ds))
    assert lines_of(exported(imported(exported(ds, ".bcf")))) == lines_of(exported(ds))


@pytest.mark.parametrize("options", [["-s", "S1,S3", "-I", "-t", "X"], ["-h"], ["-t", "2"]])
def test_what_bcftools_leaves_of_a_file(options, imported, converted, peer):
    path = converted(random_vcf(5), *options)
    assert_same_store(imported(path), imported(peer("bcftools", "view", "--no-version", path)))


def test_a_file_without_samples(imported, exported, converted, viewed):
    path = converted(random_vcf(5), "-G")
    assert viewed(exported(imported(path))) == viewed(path)


def test_fields_are_chosen_and_still_give_lengths(imported, converted):
    text = declared("1 5 . A <DEL> . . END=90;DP=3;DB GT:AD:S 0/1:1,2:x 0/0:3:y")
    for fields in ("GT", "DP,FORMAT/S", "^INFO"):
        ds = imported(converted(text), fields=fields)
        assert_same_store(ds, imported(text, fields=fields))
        assert ds.variant_length.values.tolist() == [86]


def test_the_header_numbers_its_names_with_idx(imported, exported, tmp_path):
    lines = ['##INFO=<ID=DP,Number=1,Type=Integer,Description="IDX=1",IDX=90>', "##contig=<ID=b,IDX=7>"]
    lines += ['##FILTER=<ID=low,Description="">', "##contig=<ID=a,IDX=2>"]
    header = small_vcf().replace("#CHROM", "\n".join([*lines, "#CHROM"]))
    first = record([keyed(90, b"\x11\5")], site=b"\x07\x17A\x17C\x11\x5b", contig=7)
    ds = imported(made(tmp_path / "a.bcf", first, record(contig=2), header=header))
    assert lines_of(exported(ds)) == [
        "b\t10\t.\tA\tC\t.\tlow\tDP=5\tGT\t0/1\t1|1",
        "a\t10\t.\tA\tC\t.\t.\t.\tGT\t0/1\t1|1",
    ]


def test_bcf_2_1_pads_with_missing_values(imported, exported, tmp_path):
    info = [keyed(DB, b"\x11\1"), keyed(DP, b"\x11\x81"), keyed(S, b"\x47,a,b")]
    calls = [keyed(GT, b"\x21\2\4\4\x80"), keyed(AD, b"\x31\x80\2\x80\x80\x80\x80")]
    ds = imported(made(tmp_path / "old.bcf", record(info, calls), version=b"\2\1"))
    assert lines_of(exported(ds)) == ["1\t10\t.\tA\tC\t.\t.\tDB;DP=-127;S=a,b\tGT:AD\t0/1:.,2\t1:."]


def test_info_of_another_type_than_its_header_gives_is_read_as_its_text(imported, exported, tmp_path):
    info = [keyed(DP, b"\x15" + struct.pack("<f", 1.5)), keyed(AF, b"\x21\1\x80"), keyed(S, b"\x11\7")]
    ds = imported(made(tmp_path / "a.bcf", record(info)))
    assert records_in(exported(ds).read_text())[0][7] == ["AF=1,.", "DP=1.5", "S=7"]


def test_bcf_and_vcf_are_imported_together(imported, converted, tmp_path):
    texts = random_vcf(1, contigs=["1"]), random_vcf(2, contigs=["2"])
    paths = [converted(text) for text in texts]
    expected = imported([path.with_suffix(".vcf") for path in paths])
    assert_same_store(imported([paths[0], paths[1].with_suffix(".vcf")]), expected)
    assert_same_store(imported([paths[0].rename(tmp_path / "nameless"), paths[1]], format="bcf"), expected)


@pytest.mark.parametrize("packing", ["plain", "bgzip", "text"])
def test_a_stream_is_known_by_its_first_bytes(packing, imported, converted, tmp_path, monkeypatch, tinier):
    path = converted(text := random_vcf(3))
    data = text.encode() if packing == "text" else path.read_bytes()
    data = write_bgzip(path, data).read_bytes() if packing == "bgzip" else data
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    expected = imported(text)
    assert_same_store(imported(["-"]), expected)
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    assert_same_store(imported(pipe), expected)


@pytest.mark.parametrize("block", [5, 90, 4000])
def test_any_range_is_read_even_where_values_look_like_records(block, tmp_path, monkeypatch, tinier):
    monkeypatch.setattr("zgeno.store.scanning.PIECE_BYTES", block)
    decoy = record() * 2
    vector = b"\xf1\x11" + bytes([len(decoy)]) + decoy
    records = [record([keyed(DP, bytes([0x11, row]))], [keyed(AD, vector + decoy)] * (row % 2)) for row in range(40)]
    path = write_bgzip(tmp_path / "a.bcf", made(tmp_path / "a.bcf", *records).read_bytes(), block)
    ((_, reader),) = bcf.open_bcfs([Location.of(path)], Location.of(tmp_path / "scratch"), NO_HINTS)
    reader, rng = pickle.loads(pickle.dumps(reader)), np.random.default_rng(block)
    assert reader.variants == 40
    for start in range(40):
        stop = int(rng.integers(start, 40)) + 1
        batch = join_batches(list(reader.batches(start, stop)))
        assert batch.fields["INFO/DP"].values.ravel().tolist() == list(range(start, stop))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (record()[:-1], "ends within it"),
        (record()[:5], "ends within it"),
        (bytes(40), "length is impossible"),
        (record(contig=1), "no contig number 1"),
        (record(contig=-1), "no contig number -1"),
        (record(samples=3), "3 samples, but the header names 2"),
        (record(alleles=0), "no REF"),
        (record(alleles=3), "FILTER is malformed"),
        (record(alleles=60_000), "counts exceed its length"),
        (record(site=b"\x07\x17A\x07\x00"), "an allele is empty"),
        (record(site=b"\x07\x17A\x11\1\x00"), "alleles is malformed"),
        (record(site=b"\x17\xff\x17A\x17C\x00"), "not UTF-8"),
        (record(site=b"\x07\x17A\x17C\x11\4"), "no FILTER number 4"),
        (record([keyed(AD, b"\x11\1")]), "no INFO key number 8"),
        (record([keyed(DP, b"\x21\1")]), "INFO is malformed"),
        (record([keyed(DP, b"\x14" + bytes(8))]), "INFO is malformed"),
        (record([keyed(DP, b"\xf1\x11\xff")]), "INFO is malformed"),
        (record([keyed(DP, b"\x13\3\0\0\x80")]), "BCF reserves"),
        (record([keyed(S, b"\x17\xe9")]), "not UTF-8"),
        (record(calls=[keyed(S, b"\x17a\xe9")]), "not UTF-8"),
        (record(calls=[keyed(GT, b"\x21\2\2\2\6")]), "sample 'B' has an allele index out of range"),
        (record(calls=[keyed(GT, b"\x21\xf0\2\2\2")]), "sample 'A' has an allele index out of range"),
        (record(calls=[keyed(GT, b"\x1701")]), "GT is not integers"),
        (record(calls=[keyed(GT, b"\x21\2\2\2")]), "FORMAT is malformed"),
        (record(calls=[keyed(GT, b"\xf1\x12\1\4" + b"\2" * 2050)]), "1,025 alleles"),
        (record(calls=[keyed(AD, b"\x11\1\1")] * 2), "'AD' twice"),
        (record(calls=[keyed(AD, b"\x17ab")]), "not of the type Integer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_named_and_leaves_nothing(second, message, imported, tmp_path):
    with pytest.raises(InputError, match=rf"bad\.bcf, record 2\b.*{message}"):
        imported(made(tmp_path / "bad.bcf", record(), second))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_bad_header_is_refused(imported, tmp_path):
    whole = made(path := tmp_path / "bad.bcf", record()).read_bytes()
    for data, message in [
        (b"", "is empty"),
        (declared().encode(), "--format vcf"),
        (whole[:6], "within its header"),
        (whole[:60], "within its header"),
        (whole.replace(b"BCF\2\2", b"BCF\4\0"), "not BCF 2.1 or 2.2"),
        (whole.replace(b"ID=low", b"ID=l\xffw"), "not UTF-8"),
        (whole.replace(b'low,Description=""', b'low,IDX=0,Note="1"'), "IDX is '0'"),
        (write_bgzip(path, whole).read_bytes()[:-30], "cut short"),
    ]:
        path.write_bytes(data)
        with pytest.raises(InputError, match=f"bad.bcf.*{message}"):
            imported(path)


def test_random_damage_is_read_or_refused(converted, tmp_path):
    whole, rng = (path := converted(random_vcf(4, 6, 3))).read_bytes(), np.random.default_rng(0)
    first, refused = 9 + int.from_bytes(whole[5:9], "little"), 0
    for _ in range(300):
        data = bytearray(whole)
        data[rng.integers(first, len(data))] = rng.choice([0, 0x7F, 0x80, 0xF1, 0xF7, rng.integers(256)])
        path.write_bytes(data)
        try:
            ((_, reader),) = bcf.open_bcfs([Location.of(path)], Location.of(tmp_path / "scratch"), NO_HINTS)
            assert sum(batch.variants for batch in reader.batches(0, reader.variants)) == reader.variants
        except InputError as error:
            refused += 1
            assert re.search(r"\.bcf, record [1-7]", str(error))
    assert 50 < refused < 300


@pytest.mark.parametrize("seed", range(3))
def test_a_random_export_reads_as_the_vcf_export(seed, imported, exported, viewed, converted, tinier):
    ds = imported(random_vcf(seed))
    for own in (ds, zgeno.select(ds, samples=["S7", "S1"]), ds.isel(samples=[]), ds.isel(variants=[])):
        path, text = exported(own, ".bcf"), exported(own)
        assert viewed(path) == viewed(text)
        assert pysam_text(path) == pysam_text(text)
        assert len(gzip.decompress(path.read_bytes())) <= len(converted(text.read_text()).read_bytes())


@pytest.mark.parametrize("suffix", [".vcf", ".bcf"])
def test_sites_are_exported_without_their_calls(suffix, imported, exported, viewed, peer):
    ds = imported(declared("1 5 . A C . . DP=3 GT:AD 0/1:1,2 1/1:0,3"))
    path = exported(ds, suffix, genotypes=False)
    assert viewed(path) == viewed(exported(ds), "-G")
    assert "FORMAT" not in peer("bcftools", "view", "-h", path)
    subset = exported(zgeno.select(ds, samples=["B"]), suffix, genotypes=False)
    assert viewed(subset) == viewed(exported(ds), "-G", "-s", "B")


def test_header_lines_that_htslib_would_drop_are_made_anew(imported, exported, viewed, peer):
    text = declared("1 5 . A C . low DP=3 GT 0/1 1/1")
    odd = text.replace("<ID=1>", "<ID=1,length=unknown>").replace("ID=low,", "ID=low,stray,")
    path = exported(imported(odd.replace("ID=DP,", "ID=DP,IDX=1,").replace("ID=AF,", "ID=AF,Source=x,")), ".bcf")
    assert viewed(path) == records_in(text)
    assert "Source=x" in peer("bcftools", "view", "-h", path)
    with pytest.raises(InputError, match="cannot declare the contig name 'a,b'"):
        exported(imported(declared("a,b 5 . A C . . . GT 0 0")), ".bcf")


def test_a_dataset_built_in_memory_is_exported(exported, viewed):
    ds = dataset_of(calls_of("many_alleles", 20, 5))
    ds["variant_note"] = "variants", np.array(["a;b", "c\td"] * 10, object)
    ds["call_dose"] = ("variants", "samples"), np.linspace(0, 2, 100).reshape(20, 5)
    assert viewed(exported(ds, ".bcf")) == viewed(exported(ds))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2147483648 . A C . . . GT 0 0", "1:2147483648: its position"),
        ("1 7 . A C . . DP=2147483648 GT 0 0", "1:7: INFO/DP has an integer beyond 32 bits"),
        ("1 7 . A C . . DP=1;DP=-3000000000 GT 0 0", "1:7: INFO/DP has an integer beyond 32 bits"),
        ("1 7 . A C . . DP=many GT 0 0", "1:7: 'DP=many' is not of the type Integer"),
        ("1 7 . A C . . S=a\0b GT 0 0", "1:7: INFO/S has a NUL"),
        (f"1 7 . A C . . . {':'.join(f'K{key}' for key in range(256))} 1 1", "1:7: it has over 255 FORMAT keys"),
    ],
    ids=lambda value: value[:24],
)
def test_what_bcf_cannot_hold_is_refused(line, message, imported, tmp_path):
    ds = imported(declared("1 5 . A C . . DP=1;DP=2 GT 0 0", line))
    with pytest.raises(InputError, match=f"{message}.*Export VCF"):
        zgeno.export(ds, tmp_path / "out" / "x.bcf")
    assert not list((tmp_path / "out").iterdir())


def test_standard_output_gets_bcf_and_no_index(imported, exported, capsysbinary):
    ds = imported(random_vcf(0))
    zgeno.export(ds, format="bcf")
    assert capsysbinary.readouterr().out == exported(ds, ".bcf").read_bytes()


def spanning_vcf(seed, contigs, farthest, count=1500):
    """Sorted records, among them long deletions and gVCF blocks, and the span of each. IDs count them."""
    rng = np.random.default_rng(seed)
    names = [f"c{number}" for number in rng.permutation(contigs)]
    lines = [HEADER + DECLARED + "".join(f"##contig=<ID=c{number}>\n" for number in range(contigs)) + COLUMNS + "\tA"]
    positions = rng.choice([40_000, 3_000_000, farthest], count) * rng.random(count)
    spans = []
    for code, position in sorted(
        zip(rng.integers(max(1, contigs - 1), size=count), 1 + positions.astype(int), strict=True)
    ):
        length = int(rng.choice([1, 1, 1, 1, 1, 300, 20_000, 2_000_000]))
        alleles = (
            ("A" * length, "C", ".")
            if length < 999
            else ("A", rng.choice(["<DEL>", "<*>"]), f"END={position + length - 1}")
        )
        noise = rng.bytes(100).hex()  # so that the file has many blocks
        lines.append(
            f"{names[code]}\t{position}\t{len(spans)}\t{alleles[0]}\t{alleles[1]}\t.\t.\t{alleles[2]}\tGT:S\t0/1:{noise}"
        )
        spans.append((names[code], position, position + length - 1))
    return "\n".join(lines) + "\n", spans


@pytest.mark.parametrize("suffix", [".vcf.gz", ".bcf"])
@pytest.mark.parametrize(("contigs", "farthest"), [(3, 2**28), (3, 2**31 - 2**22), (900, 10**7)])
def test_a_query_through_the_index_equals_a_scan(suffix, contigs, farthest, imported, exported, peer, monkeypatch):
    monkeypatch.setattr("zgeno.variants.schema.chunk_shape", lambda *sizes: (400, 1))
    text, spans = spanning_vcf(contigs, contigs, farthest)
    path, rng = exported(imported(text), suffix), np.random.default_rng(0)
    kind = ".tbi" if suffix == ".vcf.gz" and farthest < 2**29 else ".csi"
    assert [own.name for own in path.parent.glob(path.name + ".*")] == [path.name + kind]
    assert peer("bcftools", "index", "-n", path) == f"{len(spans)}\n"
    counts = {row.split()[0]: int(row.split()[2]) for row in peer("bcftools", "index", "-s", path).splitlines()}
    assert counts == dict(zip(*np.unique([span[0] for span in spans], return_counts=True), strict=True))
    with pysam.VariantFile(path) as file:
        for number in range(200):
            contig, *edges = spans[rng.integers(len(spans))]
            start = max(1, rng.choice(edges) + rng.choice([-20_000, -1, 0, 0, 1, 70_000]))
            stop = min(2**31 - 1, start + rng.choice([0, 1, 500, 10**5, 10**8]))
            expected = [
                str(row) for row, own in enumerate(spans) if own[0] == contig and own[1] <= stop and own[2] >= start
            ]
            assert [own.id for own in file.fetch(contig, start - 1, stop)] == expected
            if number < 8:
                region = f"{contig}:{start}-{stop}"
                assert [row[2] for row in records_in(peer("bcftools", "view", "-r", region, path))] == expected
                assert [row[2] for row in records_in(peer("tabix", path, region))] == expected


def test_a_vcf_index_reaches_beyond_32_bits(imported, exported, peer):
    path = exported(imported(declared(*(f"1 {at} . A C . . . GT 0 0" for at in (0, 5, 2**33, 2**35)))), ".vcf.gz")
    assert [row[1] for row in records_in(peer("tabix", path, f"1:{2**32}-{2**34}"))] == [str(2**33)]
    assert len(records_in(peer("tabix", path, "1"))) == 4


@pytest.mark.parametrize("suffix", [".vcf.gz", ".bcf"])
def test_a_file_without_records_has_an_index(suffix, imported, exported, peer, viewed):
    path = exported(imported(declared()), suffix)
    assert peer("bcftools", "index", "-n", path) == "0\n"
    assert viewed(path, "-r", "1:1-100") == []


@pytest.mark.parametrize("suffix", [".vcf.gz", ".bcf"])
@pytest.mark.parametrize("order", [[1, 0], [0, 50, 1], [*range(5, 42), 0], [*range(30, 38), 29]])
def test_unsorted_records_get_no_index(suffix, order, stored, exported, viewed, caplog, tiny):
    ds = stored(dataset_of(calls_of("phased", 90, 2), contigs=("1", "2")))
    path = exported(ds, suffix)
    assert len(list(path.parent.glob(path.name + ".*"))) == 1
    zgeno.export(stored(ds.isel(variants=order)), path, overwrite=True)
    assert not list(path.parent.glob(path.name + ".*"))
    assert "not sorted" in caplog.text
    assert [row[2] for row in viewed(path)] == [f"rs{number}" for number in order]
