import logging

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from zgeno.cli.main import run
from zgeno.store.outputs import Outputs
from zgeno.variants import variant_lists
from zgeno.variants.variant_lists import variant_list

SITES = [
    ("chr1", 5, ".", "A", "C"),
    ("chr1", 5, ".", "A", "C"),
    ("chr1", 5, ".", "A", "G"),
    ("chr1", 5, "rs1", "A", "G"),
    ("chr1", 9, "rs1", "AT", "A,ATT"),
    ("chr1", 12, "NA", "T", "."),
    ("chr2", 5, ".", "A", "C"),
]
VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\n" + "".join(
    "\t".join(map(str, site)) + f"\t{number}\t.\t.\tGT\t0/0\n" for number, site in enumerate(SITES)
)


def numbers(ds):
    return ds.variant_quality.values.astype(int).tolist()


def written(ds, variants, path):
    with Outputs([str(path)], True, None) as outputs:
        outputs.write_table(str(path), variant_list(ds, np.array(variants, int)))
    return path


@pytest.mark.parametrize("name", ["list.tsv", "list.tsv.gz", "list.parquet"])
def test_any_subset_comes_back_though_ids_and_whole_records_repeat(name, imported, tmp_path, monkeypatch):
    monkeypatch.setattr(variant_lists, "_PIECE_VARIANTS", 3)
    ds, random = imported(VCF), np.random.default_rng(0)
    for wanted in [[], [1], *(np.flatnonzero(random.random(7) < 0.5).tolist() for _ in range(4))]:
        path = written(ds, wanted, tmp_path / name)
        assert numbers(zgeno.select(ds, variants=path)) == wanted
        assert numbers(zgeno.select(ds, variants=f"^{path}")) == sorted({*range(7)} - {*wanted})


def test_a_list_of_a_selection_names_the_stored_variants(imported, tmp_path, capsys):
    path = written(zgeno.select(imported(VCF), variants=[1, 3, 4]), [0, 2], tmp_path / "list.tsv")
    assert run(["export", str(tmp_path / "imported0.zarr"), "-H", "--variants-file", str(path)]) == 0
    assert [line.split("\t")[5] for line in capsys.readouterr().out.splitlines()] == ["1", "4"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"CHR": [1, 2], "BP": [9, 5]}, [4, 6]),
        ({"#CHROM": ["chr1"], "POS": [5], "REF": ["A"], "ALT": ["G"]}, [2, 3]),
        ({"chrom": ["1", "1"], "pos": [5, 9], "id": ["rs1", "renamed"]}, [3, 4]),
        ({"SNP": ["rs1", ".", "rs1"]}, [3, 4]),
    ],
)
def test_other_programs_tables_match_by_what_they_have(table, expected, imported):
    assert numbers(zgeno.select(imported(VCF), variants=pd.DataFrame(table))) == expected


def test_unmatched_rows_are_counted_and_no_match_is_an_error(imported, caplog):
    ds = imported(VCF)
    with caplog.at_level(logging.INFO, "zgeno"):
        zgeno.select(ds, variants=pd.DataFrame({"chrom": [1, 3], "pos": [9, 9]}))
    assert "Matched 1 of 7 variants to the table. No variant matches 1 of its rows: '3:9'" in caplog.text
    with pytest.raises(zgeno.InputError, match=r"No variant .*'chr1:6'.*'chr1:5'"):
        zgeno.select(ds, variants=pd.DataFrame({"chrom": [1], "pos": [6]}))


THREE = xr.Dataset(
    {
        "call_genotype": (("variants", "samples", "ploidy"), np.zeros((3, 2, 2), np.int8)),
        "variant_id": ("variants", np.array(["rs1", "rs2", "rs3"], object)),
    }
)


@pytest.mark.parametrize("text", ["rs1\nrs3\n", "rs1\tgene\nrs3\tgene\n", "SNP\nrs1\nrs3\n", "hit\nrs1\nrs3\n"])
def test_a_list_of_ids_keeps_its_first_whether_or_not_it_has_a_heading(text, tmp_path):
    (path := tmp_path / "ids.txt").write_text(text)
    assert zgeno.select(THREE, variants=path).variant_id.values.tolist() == ["rs1", "rs3"]


def test_a_variant_is_not_taken_for_the_header_of_a_table(tmp_path):
    zgeno.save(THREE, tmp_path / "s.zarr")
    (path := tmp_path / "genes.tsv").write_text("rs1\tAPOE\nrs3\tLDLR\n")
    with pytest.raises(zgeno.InputError, match="starts with the variant rs1"):
        zgeno.annotate(tmp_path / "s.zarr", path, on="variants")
