import csv
import io
import lzma

import numpy as np
import pandas as pd
import pytest

import zgeno
from zgeno.store import bgzf, tables, texts
from zgeno.store.grids import split_text
from zgeno.store.tables import read_table


def rows_of(grid):
    return [grid.row(row) for row in range(len(grid.lines))]


@pytest.mark.parametrize("separator", ",;\t ")
def test_what_pythons_csv_writes_is_split_into_the_same_cells(separator):
    rng, letters = np.random.default_rng(0), list('ab1é ,;\t"\n')
    for _ in range(100):
        rows = [
            ["x", *("".join(rng.choice(letters, rng.integers(5))).strip() or "y" for _ in range(rng.integers(4)))]
            for _ in range(rng.integers(1, 5))
        ]
        quoting = csv.QUOTE_ALL if separator == " " or rng.random() < 0.3 else csv.QUOTE_MINIMAL
        ending = str(rng.choice(["\n", "\r\n"]))
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=ending).writerows(rows)
        grid = split_text(text.getvalue().encode()[: -len(ending) if rng.random() < 0.5 else None], separator)
        assert rows_of(grid) == rows
        assert list(np.diff(grid.lines)) == [1 + "".join(row).count("\n") for row in rows[:-1]]


def test_any_text_is_split_within_its_buffers():
    rng, letters = np.random.default_rng(1), list('a ,\t"\n\r#\N{NO-BREAK SPACE}')
    for _ in range(500):
        text = "".join(rng.choice(letters, rng.integers(12)))
        grid = split_text(text.encode(), str(rng.choice(list(", \t"))))
        grid.cells.validate(full=True)
        assert "#" in text or "".join(grid.cells.to_pylist()).count("a") == text.count("a")


@pytest.mark.parametrize(
    ("words", "kind", "values"),
    [
        ("1|+2.5|-.5e1|Inf|na", "number", [1, 2.5, -5, np.inf, np.nan]),
        ("1,5|\N{MINUS SIGN}2|1,234", "number", [1.5, -2, 1.234]),
        ("12,500.25|1,000|3.5", "number", [12500.25, 1000, 3.5]),
        ("12.500,25|1.000|3,5", "number", [12500.25, 1000, 3.5]),
        ("1 234 567|1'000", "number", [1234567, 1000]),
        ("-9|-12|4|-3", "number", [-9, -12, 4, -3]),
        ("007|12|13", "text", ["007", "12", "13"]),
        ("12345678901234567890|1|2", "text", ["12345678901234567890", "1", "2"]),
        ("F|F|.", "category", ["F", "F", None]),
        ("Yes|no|N/A", "boolean", [1, 0, np.nan]),
        ("13/01/2020|02/03/2020", "date", ["2020-01-13", "2020-03-02"]),
        ("1/13/2020 4:05 PM|2/3/2020 1:00 AM", "date", ["2020-01-13T16:05", "2020-02-03T01:00"]),
        ("5 Jan 2020|NA", "date", ["2020-01-05", "NaT"]),
        ("2020-01-05T10:00:00+02:00|2020-01-06", "date", ["2020-01-05T08:00", "2020-01-06"]),
    ],
)
def test_a_columns_type_follows_from_its_values(words, kind, values, tmp_path):
    (tmp_path / "t.tsv").write_text("id\tx\n" + "".join(f"s\t{word}\n" for word in words.split("|")))
    column = read_table(tmp_path / "t.tsv").column(1, "x")
    assert column.type == kind
    np.testing.assert_array_equal(column.values(), np.array(values, "M8[us]") if kind == "date" else values)


def test_a_table_past_the_limit_is_refused_even_if_it_is_compressed(tmp_path, monkeypatch):
    pd.DataFrame({"id": ["a"] * 1000}).to_csv(tmp_path / "t.csv.gz", index=False)
    monkeypatch.setattr(texts, "MAX_BYTES", 1000)
    with pytest.raises(zgeno.InputError, match="larger than the limit of 1,000 bytes"):
        read_table(tmp_path / "t.csv.gz")


def test_a_table_may_be_under_xz_and_a_bgzipped_one_must_be_whole(tmp_path):
    text = b"id\theight\nA\t1\nB\t2\n"
    (tmp_path / "table.tsv.xz").write_bytes(lzma.compress(text))
    assert tables.read_table(tmp_path / "table.tsv.xz").rows == 2
    (tmp_path / "cut.tsv.gz").write_bytes(bgzf.compress(text))
    with pytest.raises(zgeno.InputError, match="cut short"):
        tables.read_table(tmp_path / "cut.tsv.gz")
