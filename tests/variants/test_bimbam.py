import gzip

import numpy as np
import pytest

import zgeno
from tests.imputed import assert_dosages, dosages, haplotypes, imputed_vcf, names, vcf_of, write_bimbam
from zgeno.variants.formats import marker_places

NAN = np.nan
SPELLINGS = {
    "clean": lambda text: text,
    "commas": lambda text: text.replace(", ", ","),
    "spaces": lambda text: text.replace(", ", "  ").replace("\t", " "),
    "tabs": lambda text: text.replace(", ", "\t").replace("NA", "."),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("NA", "na"),
    "semicolons": lambda text: text.replace(", ", ";").replace("\t", ";").replace(".", ","),
    "empty cells": lambda text: text.replace(", ", ",").replace("NA", ""),
    "spreadsheet": lambda text: "Study 7,,,\n,,,\n" + text.replace(", ", ",").replace("\t", ",").replace("\n", ",,\n"),
    "blank rows": lambda text: "# made today\n" + text.replace("\nm1", "\n \n\nm1") + ",,,\n",
    "quoted": lambda text: text.replace(", C, A,", ',"C","A",'),
    "unterminated": str.rstrip,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_gives_the_same_store(tiny, tmp_path, imported, spelling):
    values = dosages(1, missing=0.1)
    values[0, -1] = NAN
    for path in (genotypes := write_bimbam(tmp_path, values), tmp_path / "study.anno.txt"):
        path.write_bytes(SPELLINGS[spelling](path.read_text()).encode())
    ds = imported(genotypes)
    assert_dosages(ds, values)
    assert ds.variant_position.values.tolist() == list(range(10, 810, 10))
    assert ds.contig_id.values[ds.variant_contig].tolist() == ["1"] * 40 + ["2"] * 40
    assert ds.variant_allele.values.tolist() == [["A", "C"]] * 80
    assert (ds.variant_id.values[7], list(ds.sample_id.values)) == ("m7", names(50))


def test_codes_a_header_and_long_numbers(tmp_path, imported):
    (path := tmp_path / "x.bimbam.gz").write_bytes(
        gzip.compress(b"snp,a1,a0,007,1E5,x\nm1,T,C,a,heterozygote,B\nm2,T,C,-,0.123456789012,1e-3\n")
    )
    ds = imported(path, codes="A=0, heterozygote=1,B=2,-=NA")
    assert_dosages(ds, [[0, 1, 2], [NAN, 0.123456789012, 0.001]])
    assert ds.sample_id.values.tolist() == ["007", "1E5", "x"] and ds.variant_position.values.tolist() == [-1, -1]
    path.write_bytes(b"m1 T C -1 0 1\n")
    assert_dosages(imported(path, codes={-1: 0, 0: 1, 1: 2}), [[0, 1, 2]])


def test_a_first_marker_with_only_empty_cells_is_no_title(tmp_path, imported):
    (path := tmp_path / "x.bimbam").write_text("m1,A,C,,\nm2,A,C,0,2\n")
    assert_dosages(imported(path), [[NAN, NAN], [0, 2]])


@pytest.mark.parametrize("part", [3, 1000])
def test_an_annotation_is_joined_by_id(tiny, tmp_path, imported, caplog, monkeypatch, part):
    monkeypatch.setattr(marker_places, "PART_ROWS", part)
    path = write_bimbam(tmp_path, dosages(2, variants=4, samples=2))
    (other := tmp_path / "map.csv").write_text(
        "SNP,pos,chr,cM\nm3,5,X,0.5\nextra,9,9,9\nm0,NA,2,1.5\nm1,1e+05,2.0,NA\n"
    )
    ds = imported(path, annotation=other)
    assert ds.variant_position.values.tolist() == [-1, 100_000, -1, 5]
    assert ds.contig_id.values[ds.variant_contig].tolist() == ["2", "2", ".", "X"]
    assert ds.variant_centimorgans.values.tolist() == [1.5, 0, 0, 0.5]
    assert "1 markers are not in" in caplog.text and "'m2'" in caplog.text


def test_a_shuffled_annotation_gives_the_same_sites(tiny, tmp_path, imported, monkeypatch):
    monkeypatch.setattr(marker_places, "PART_ROWS", 13)
    ordered = imported(path := write_bimbam(tmp_path, dosages(2, samples=2)))
    lines = (places := tmp_path / "study.anno.txt").read_text().splitlines(True)
    places.write_text("".join(np.random.default_rng(0).permutation(lines + lines[:9])))
    assert imported(path).equals(ordered)


@pytest.mark.parametrize(
    "text", ["a\nb\n", "\ufeffIID\r\na\r\n\r\nb\r\n", "ID_1 ID_2 missing\n0 0 0\nf a 0\nf b 0\n", "FID,IID\nf,a\nf,b\n"]
)
def test_lists_of_samples(tmp_path, imported, text):
    (ids := tmp_path / "ids.txt").write_text(text)
    path = write_bimbam(tmp_path, dosages(3, variants=2, samples=2))
    assert imported(path, sample_ids=ids).sample_id.values.tolist() == ["a", "b"]


def test_a_list_of_samples_through_a_pipe(tmp_path, imported, piped):
    path = write_bimbam(tmp_path, dosages(3, variants=2, samples=2))
    assert imported(path, sample_ids=piped(["a", "b"])).sample_id.values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("m1,A,C,0,1\nm2,A,C,0\n", {}, "line 2: 4 columns, but each line needs 5"),
        ("m1,A,C,0,1\n\nm2,A,C,0,AB\n", {}, "line 3: column 5 has 'AB'.*--codes"),
        ("m1,A,C,AA,AA,AB,AA\nm2,A,C,AB,AB,BB,AB\n", {}, "line 1: column 4 has 'AA'"),
        ("m1,A,C,0,-9,0\n", {}, "--codes=-9=NA"),
        ("m1,A,C,10,55,90\nm2,A,C,0,1,2\n", {}, "line 1: column 4 has 10"),
        ("m1,A,C\nm2,A,C,0,1\n", {}, "line 1: a marker needs a dosage"),
        ("m1,A,C,0,B\n", {"codes": "B=2", "dosage_scale": 2}, "'B' stands for 2, but .* 0 to 1"),
        ("m1,A,C,0,3,0\n", {}, "from 0 to 2"),
        ("m1,A,C,0,2,0\n", {"dosage_scale": 2}, "from 0 to 1"),
        ("m1,A,C,-1,2,0\n", {"codes": "-1=0,0=1,1=2"}, "'2', which is neither"),
        ("m1,A,C,0,1\n", {"sample_ids": ["a"]}, "has 1 samples, but .* has 2"),
        ("m1,A,C,0,1\n", {"sample_ids": ["a", "a"]}, "more than once"),
        ("m1,A,C,0,1\n", {"annotation": "other 1 1\n"}, "lists none of the markers .*'m1'"),
        ("m1,A,C,0,1\n", {"annotation": "m1 1 1\nm1 2 1\n"}, "more than one place for 'm1'"),
        ("m1,A,C,0,1\n", {"annotation": "m1 1 1\nm1 2 1\nm1 1 1\n"}, "more than one place for 'm1'"),
        ("m1,A,C,0,1\n", {"annotation": "m1 1.5 1\n"}, "not a whole number"),
        ("m1,A,C,0,1\n", {"codes": "A:0"}, "Cannot use the code"),
        ("m1,A,C,0,1\n", {"fields": "GT"}, "must keep DS"),
        ("m1,A,C,0,1\rm2,A,C,0,1\r", {}, "CR alone"),
        ("", {}, "does not start with"),
    ],
)
def test_mistakes_are_named(tmp_path, text, options, message):
    (path := tmp_path / "x.bimbam").write_text(text)
    if "annotation" in options:
        (tmp_path / "places").write_text(options["annotation"])
        options = {"annotation": tmp_path / "places"}
    with pytest.raises(zgeno.InputError, match=message):
        zgeno.import_variants(path, tmp_path / "x.zarr", **options)
    assert not (tmp_path / "x.zarr").exists()


GENO = """# A cross
@name:BXD
@mat:B6
@pat:D
@het:H
@unk:U
Chr\tLocus\tcM\tMb\tBXD1\tBXD2\tBXD 5
1\trs1\t1.5\t3.010274\tB6\tD\tH
#1\tdropped\t1.6\t3.2\tB6\tD\tH
X\trs2\t2\t100.5\tU\td\tB6
"""


@pytest.mark.parametrize("spelling", ["clean", "windows", "semicolons"])
def test_genenetwork(tmp_path, imported, spelling):
    (path := tmp_path / "BXD.geno").write_bytes(SPELLINGS[spelling](GENO).encode())
    ds = imported(path)
    assert_dosages(ds, [[0, 2, 1], [NAN, 2, 0]])
    assert ds.sample_id.values.tolist() == ["BXD1", "BXD2", "BXD 5"]
    assert ds.variant_position.values.tolist() == [3_010_274, 100_500_000]
    assert ds.variant_centimorgans.values.tolist() == [1.5, 2]
    assert ds.variant_allele.values.tolist() == [["B6", "D"]] * 2


@pytest.mark.parametrize(("pat", "codes"), [("D", "B=2,D=0"), ("D", "b=2,d=0"), ("b", "B=2,b=0")])
def test_codes_override_genenetworks_with_their_alleles(tmp_path, imported, pat, codes):
    (path := tmp_path / "x.geno").write_text(f"@mat:B\n@pat:{pat}\nChr Locus cM a b\n1 m 0.5 B {pat}\n")
    assert_dosages(ds := imported(path, codes=codes), [[2, 0]])
    assert ds.variant_allele.values.tolist() == [[pat, "B"]]


def test_genenetwork_without_megabases_or_stated_codes(tmp_path, imported):
    (path := tmp_path / "x.geno").write_text("Chr Locus cM a b\n1 m 0.5 A B\n")
    with pytest.raises(zgeno.InputError, match="line 2: column 4 has 'A'"):
        imported(path)
    assert_dosages(imported(path, codes="A=0,H=1,B=2"), [[0, 2]])
    path.write_text("m1, A, C, 0, 1\n")
    with pytest.raises(zgeno.InputError, match="--format bimbam"):
        imported(path)


@pytest.mark.parametrize("suffix", [".bimbam", ".geno.txt.gz"])
def test_export_comes_back(tiny, imported, exported, suffix):
    values = haplotypes(4)
    ds = imported(imputed_vcf(values))
    again = imported(exported(ds, suffix))
    assert_dosages(again, values.sum(axis=2).round(3))
    for name in ("variant_id", "variant_allele", "variant_position", "variant_contig", "sample_id"):
        assert np.array_equal(again[name], ds[name])
    assert_dosages(imported(exported(ds, suffix, fields="GT")), values.round().sum(axis=2))


def test_export_gives_each_alt_a_line_and_each_marker_a_name(tmp_path, imported):
    text = vcf_of([("C,G", "GT", ["1/2", "2", "./."]), (".", "GT", ["0/0", "0/0", "0/0"])], 3).replace("m1", ".")
    zgeno.export(imported(text), tmp_path / "x.bimbam")
    assert (tmp_path / "x.bimbam").read_text() == "m0:C,C,A,1,0,NA\nm0:G,G,A,1,2,NA\n2:20:A:.,.,A,0,0,0\n"
    assert (tmp_path / "x.anno.txt").read_text() == "m0:C\t10\t1\nm0:G\t10\t1\n2:20:A:.\t20\t2\n"
