import gzip
import logging
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests.zoo import calls_of, dataset_of
from zgeno.cli.main import run
from zgeno.variants.annotating import annotate, list_columns, remove_columns
from zgeno.variants.sample_tables import sample_columns

IDS = ["007", "1E5", "c", "d", "e"]
ROWS = [
    ["id", "height", "visits", "smoker", "site", "born", "zip", "note"],
    ["c", 1.5, 2, True, "north", date(1980, 1, 31), "01234", 'said "hi", left'],
    ["007", -2.25, 0, False, "south", date(1969, 12, 1), "90210", "b"],
    ["1E5", None, 3, None, "north", None, "00501", "c"],
    ["stranger", 9, 9, True, "south", date(2000, 1, 1), "10001", "d"],
    ["d", 4, 1, False, None, date(2001, 2, 3), None, None],
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
EXPECTED = {
    "height": ("number", [-2.25, np.nan, 1.5, 4, np.nan]),
    "visits": ("number", [0, 3, 2, 1, np.nan]),
    "smoker": ("boolean", [0, np.nan, 1, 0, np.nan]),
    "site": ("category", ["south", "north", "north", ".", "."]),
    "born": ("date", np.array(["1969-12-01", "NaT", "1980-01-31", "2001-02-03", "NaT"], "M8[us]")),
    "zip": ("text", ["90210", "00501", "01234", ".", "."]),
    "note": ("text", ["b", "c", 'said "hi", left', ".", "."]),
}


@pytest.fixture
def store(tmp_path):
    ds = dataset_of(calls_of("phased", 6, 5)).assign(sample_id=("samples", IDS))
    zgeno.save(ds, tmp_path / "study.zarr")
    return tmp_path / "study.zarr"


def assert_expected(store):
    ds, listed = zgeno.open_dataset(store), list_columns(store)
    assert dict(listed.type) == {f"sample_{name}": kind for name, (kind, _) in EXPECTED.items()}
    for name, (_, values) in EXPECTED.items():
        np.testing.assert_array_equal(ds[f"sample_{name}"].values, values)


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Exported by", "the clinic"])
    sheet = book.create_sheet("visits")
    for row in [["Height study"], [], *ROWS[:3], [], *ROWS[3:]]:
        sheet.append([None, *row])
    book.save(path)


WRITERS = {
    "t.csv": lambda path: FRAME.to_csv(path),
    "t.tsv.gz": lambda path: FRAME.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "t.txt": lambda path: FRAME.to_csv(path, sep=" ", index=False, na_rep="."),
    "german.csv": lambda path: FRAME.astype({"born": "M8[s]"}).to_csv(
        path, sep=";", decimal=",", index=False, date_format="%d.%m.%Y", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "t.parquet": lambda path: FRAME.set_index("id").to_parquet(path),
    "t.xlsx": workbook,
    "frame": None,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_of_a_table_gives_the_same_typed_columns(name, store, tmp_path, caplog):
    if WRITERS[name]:
        WRITERS[name](tmp_path / name)
    with caplog.at_level(logging.INFO, "zgeno"):
        annotate(store, tmp_path / name if WRITERS[name] else FRAME)
    assert "No sample matches 1 of its rows: 'stranger'" in caplog.text
    assert_expected(store)


def test_columns_survive_copies_and_joins_and_serve_as_conditions_and_covariates(store, tmp_path):
    annotate(store, FRAME)
    ds = zgeno.open_dataset(store)
    zgeno.save(ds, tmp_path / "copy.zarr", codecs="portable")
    zgeno.merge([zgeno.select(ds, samples=IDS[:2]), zgeno.select(ds, samples=IDS[2:])], tmp_path / "merged.zarr")
    assert_expected(tmp_path / "copy.zarr")
    assert_expected(tmp_path / "merged.zarr")
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "copy.zarr").sample_born.values, EXPECTED["born"][1])
    for where, kept in [("smoker", "c"), ("!smoker", "007 d"), ("smoker=no", "007 d"), ("born>1970-01-01", "c d")]:
        assert list(zgeno.select(ds, where=where).samples.values) == kept.split()
    smoker, born, code = sample_columns(ds, ["Smoker", "sample_born", "zip"])
    assert list(smoker.labels()) == ["false", None, "true", "false", None]
    assert (born.numbers()[0], born.labels()[0], code.is_numeric()) == (-31, "1969-12-01", False)


def test_columns_are_replaced_and_removed_without_touching_genotypes(store, tmp_path, capsys):
    chunks = {path: path.stat().st_mtime_ns for path in (store / "call_genotype").iterdir()}
    FRAME.to_csv(table := tmp_path / "t.csv", index=False)
    assert run(["annotate", str(store), str(table), "--columns", "visits,cm=height", "--types", "visits=category"]) == 0
    with pytest.raises(zgeno.InputError, match=r"already has 'sample_cm'.*--overwrite"):
        annotate(store, pd.DataFrame({"id": IDS, "new": 1, "CM": 2}))
    annotate(store, pd.DataFrame({"id": IDS, "cm": range(5), "well": True}), overwrite=True)
    ds = zgeno.open_dataset(store)
    assert (ds.sample_cm.dtype, ds.sample_well.dtype, ds.sample_visits.values[0]) == (np.int64, bool, "0")
    assert run(["annotate", str(store), "--remove", "cm,sample_well", "--list"]) == 0
    assert capsys.readouterr().out == "name\ttype\tmissing\nsample_visits\tcategory\t1\n"
    for name, message in [("id", "part of the genotype data"), ("visit", "Did you mean 'visits'")]:
        with pytest.raises(zgeno.InputError, match=message):
            remove_columns(store, name)
    assert chunks == {path: path.stat().st_mtime_ns for path in (store / "call_genotype").iterdir()}
    zgeno.verify(store)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\nc,1\nd,two\ne,3\n007,4\n1E5,five\n", r"line 3: 'two' in 'x' is not a number.*'five'"),
        ("id,x\nc,1\nd,2\nc,3\n", r"more than one row for 'c' \(see lines 2 and 4\)"),
        ("id,x\nC,1\nD,2\n", r"No ID in the column 'id' .*'C', 'D'.*'007'.*--id-column"),
        ("id,x\nc,1\nd,-9\n", "line 3: '-9' in 'x' looks like a code.*--missing=-9.*--missing=NA"),
        ("id,x\nc,EUR\nd,-9\ne,AFR\n", "'-9' in 'x' looks like a code"),
        ("id,x\nc,01/02/2020\nd,03/02/2020\n", r"day or the month first.*x=date:%d/%m/%Y"),
        ("id,x\nc,2020-02-01\nd,2020-02-30\n", "line 3: '2020-02-30'"),
        ("id,x\nc,2020-02-01\nd,2020-02-03\ne,soon\n", "'soon' in 'x' is not a date"),
        ("id;x;y\nc;1.234;0,5\nd;12;1\n", "'1.234' in 'x' could be a decimal or thousands"),
        ("id,x\nc,12%\nd,5%\n", "'12%' in 'x' is not a number"),
        ("id,x,X\nc,1,2\n", "More than one column"),
        ("SNP,position\nrs1,1\n", "variant_position is part of the genotype data"),
        ("1.5 2\n2.5 3\n", "needs a row for each of the 5 samples.*has 2"),
    ],
)
def test_a_bad_table_says_why_and_changes_nothing(text, message, store, tmp_path):
    (tmp_path / "t.txt").write_text(text)
    root = (store / "zarr.json").read_bytes()
    with pytest.raises(zgeno.InputError, match=message):
        annotate(store, tmp_path / "t.txt")
    assert (store / "zarr.json").read_bytes() == root


def test_options_settle_what_is_ambiguous(store, tmp_path):
    (tmp_path / "t.csv").write_text("day,who,x\n01/02/2020,c,-9\n03/02/2020,d,1\n")
    annotate(store, tmp_path / "t.csv", id_column="who", types={"day": "date:%d/%m/%Y"}, missing="NA")
    ds = zgeno.open_dataset(store)
    assert ds.sample_day.values[2] == np.datetime64("2020-02-01")
    assert sample_columns(ds, ["x"])[0].numbers()[2] == -9
    annotate(store, tmp_path / "t.csv", id_column="who", columns="x", missing=-9, overwrite=True)
    assert list_columns(store).missing["sample_x"] == 4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fam", "f 007 0 0 1 -9\nf\tc 007 0 F 2.5\r\n9 d 0 1E5 0 0.5\n"),
        ("a.psam.gz", "##x=y\n#FID\tIID\tPAT\tMAT\tSEX\tphenotype\nf 007 0 0 M NA\nf c 007 0 2 2.5\n9 d 0 1E5 NA .5\n"),
    ],
)
def test_plink_files_give_the_columns_that_an_import_does(name, text, store, tmp_path):
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(text.encode()))
    annotate(store, tmp_path / name)
    ds = zgeno.open_dataset(store).sel(samples=["007", "c", "d"])
    assert [" ".join(ds[f"sample_{own}"].values) for own in ("family", "father", "mother")] == [
        "f f 9",
        "0 007 0",
        "0 0 1E5",
    ]
    np.testing.assert_array_equal([ds.sample_sex, ds.sample_phenotype], [[1, 2, np.nan], [np.nan, 2.5, 0.5]])


@pytest.mark.parametrize(
    "text", ["9 NA\n1.5 1\nNA 2\n4 3\n4 4\n", "x 9 9\nd 4 3\ne 4 4\n1E5 1.5 1\nc NA 2\n", "e e 4 4\nc c . 2\nd d 4 3\n"]
)
def test_a_table_without_a_header_has_numbered_phenotypes(text, store, tmp_path):
    (tmp_path / "t.txt").write_text(text)
    assert annotate(store, tmp_path / "t.txt") == ["sample_phenotype", "sample_phenotype2"]
    second = sample_columns(zgeno.open_dataset(store), ["2"], tmp_path / "t.txt")[0]
    assert list(second.numbers()[2:]) == list(zgeno.open_dataset(store).sample_phenotype2.values[2:]) == [2, 3, 4]


def test_variants_are_annotated_by_id_or_by_place_and_still_export(store, tmp_path, exported):
    annotate(store, pd.DataFrame({"marker": ["rs4", "rs1"], "p value": [1e-300, 0.5], "coding": [True, False]}))
    annotate(store, pd.DataFrame({"CHR": ["chr3"], "POS": [50], "REF": ["A"], "ALT": ["C"], "gene": ["ABO"]}))
    ds = zgeno.open_dataset(store)
    assert list(ds.variant_gene.values) == [".", ".", ".", ".", "ABO", "."]
    assert ds["variant_p value"].values[4] == 1e-300
    for where in ("gene=ABO", "coding", "'p value'<1e-200"):
        assert list(zgeno.select(ds, where=where).variant_id.values) == ["rs4"]
    assert (store / "zgeno/variant_gene").is_dir()
    assert "ABO" not in exported(ds).read_text()
    assert "gene=ABO" in exported(ds, fields="gene").read_text()
    zgeno.save(zgeno.select(ds, regions="3"), tmp_path / "copy.zarr")
    assert list(zgeno.open_dataset(tmp_path / "copy.zarr")["variant_p value"].values[:1]) == [1e-300]


def test_a_chromosome_may_be_written_as_pandas_does_beside_a_gap(store):
    annotate(store, pd.DataFrame({"CHR": ["3.0"], "POS": [50], "gene": ["ABO"]}))
    assert zgeno.open_dataset(store).variant_gene.values[4] == "ABO"


def test_a_missing_reader_of_workbooks_gives_its_install_command(store, tmp_path, monkeypatch):
    workbook(tmp_path / "t.xlsx")
    with pytest.raises(zgeno.InputError, match="Did you mean 'visits'"):
        annotate(store, tmp_path / "t.xlsx", sheet="visit")
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(zgeno.InputError, match=r"pip install 'zgeno\[xlsx\]'"):
        annotate(store, tmp_path / "t.xlsx")


def test_a_series_is_a_table_and_no_column_is_chosen_twice(store, tmp_path, capsys):
    assert annotate(store, FRAME.set_index("id").height) == ["sample_height"]
    np.testing.assert_array_equal(zgeno.open_dataset(store).sample_height, EXPECTED["height"][1])
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    assert run(["annotate", str(store), str(tmp_path / "a.csv"), "--columns", "a=visits,b=visits"]) == 1
    assert "more than once" in capsys.readouterr().err


def test_unknown_samples_are_not_taken_for_variants_with_the_same_ids(store):
    ids = zgeno.open_dataset(store).variant_id.values[:2]
    with pytest.raises(zgeno.InputError, match="is a sample of the dataset"):
        annotate(store, pd.DataFrame({"Subject ID": ids, "y": [1.5, 2.5]}))
    assert annotate(store, pd.DataFrame({"ID": ids, "y": [1.5, 2.5]})) == ["variant_y"]
    with pytest.raises(zgeno.InputError, match="Choose from number"):
        annotate(store, FRAME, types={"height": float})
