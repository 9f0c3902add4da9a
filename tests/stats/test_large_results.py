"""Kinship in tiles and as Zarr, and frequencies of very many chunks."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.zoo import calls_of, dataset_of
from zgeno.cli.main import run
from zgeno.reports import files
from zgeno.stats import crews, plans, tiling
from zgeno.variants.parts import parts_of
from zgeno.variants.views import view_of

METHODS = ("gcta", "patterson", "centered", "standardized")


@pytest.fixture
def cramped(monkeypatch):
    """Room for one matrix of 61 samples but not for its sums, and chunks of 7 samples at most."""
    monkeypatch.setattr(tiling, "MOST_CHUNK", 7)
    return lambda matrices=1.4: monkeypatch.setattr(crews, "machine_memory", lambda: matrices * 8 * 61**2)


@pytest.mark.parametrize("kind", ["phased", "missing", "mixed_ploidy"])
@pytest.mark.parametrize("method", METHODS)
def test_tiles_equal_the_whole(method, kind, stored, tiny, cramped, tmp_path, caplog):
    caplog.set_level("INFO")
    calls = calls_of(kind, 90, 61)
    calls[:, 40] = -1 if kind == "missing" else calls[:, 40]
    ds = stored(dataset_of(calls))
    whole = zgeno.kinship(ds, method)
    assert "tiles" not in caplog.text
    cramped()
    for store in (None, tmp_path / "k.zarr"):
        caplog.clear()
        found = zgeno.kinship(ds, method, store=store)
        assert "tiles" in caplog.text
        assert found.attrs == whole.attrs
        xr.testing.assert_allclose(found, whole, atol=2e-6)
        np.testing.assert_array_equal(found.values, found.values.T)


def test_a_block_of_many_carriers_is_taken_in_runs(monkeypatch):
    calls = calls_of("missing", 90, 61)
    ds = dataset_of(calls)
    expected = zgeno.pca(ds, 3)
    monkeypatch.setattr(plans, "MOST_CARRIERS", 100)
    assert len(list(plans.dosages_in(parts_of(ds)))) > 10
    np.testing.assert_allclose(zgeno.kinship(ds), twins.kinship(calls, "gcta"), atol=2e-6)
    xr.testing.assert_allclose(zgeno.pca(ds, 3, method="iterative", tolerance=1e-8), expected, atol=1e-4)


def test_a_matrix_too_large_for_memory_can_only_be_stored(cramped, tmp_path):
    calls = calls_of("missing", 60, 61)
    cramped(0.5)
    with pytest.raises(zgeno.InputError, match="Write it as Zarr"):
        zgeno.kinship(dataset_of(calls))
    found = zgeno.kinship(dataset_of(calls), store=tmp_path / "k.zarr")
    np.testing.assert_allclose(found, twins.kinship(calls, "gcta"), atol=2e-6)


@pytest.mark.parametrize("matrices", [1.4, 100])
def test_no_usable_variant_leaves_no_store(matrices, cramped, tmp_path):
    cramped(matrices)
    for store in (None, tmp_path / "k.zarr"):
        with pytest.raises(zgeno.InputError, match="No variant is left to use: 9 monomorphic"):
            zgeno.kinship(dataset_of(np.zeros((9, 61, 2), np.int8)), store=store)
    assert not list(tmp_path.iterdir())


def test_the_command_commits_a_store_that_xarray_opens(stored, cramped, tmp_path, capsys):
    ds = stored(dataset_of(calls_of("missing", 60, 61)))
    command = ["kinship", str(tmp_path / "stored0.zarr"), "-o", str(tmp_path / "k.zarr")]
    assert run(command) == 0
    assert run([*command, "--method", "centered"]) == 1
    assert "already exists" in capsys.readouterr().err
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "k.zarr").kinship, zgeno.kinship(ds))
    assert run([*command, "--method", "centered", "--overwrite"]) == 0
    found = xr.open_zarr(tmp_path / "k.zarr").kinship.sel(samples_0="S3", samples_1="S50")
    assert found.values == pytest.approx(zgeno.kinship(ds, "centered").values[3, 50])


def test_a_lost_chunk_is_an_error_and_never_zeros(cramped, tmp_path):
    found = zgeno.kinship(dataset_of(calls_of("phased", 60, 61)), store=tmp_path / "k.zarr")
    (tmp_path / "k.zarr/kinship/c.1.0").unlink()
    with pytest.raises(zgeno.CorruptChunkError, match=r"kinship/c\.1\.0"):
        found.load()
    assert np.isnan(xr.open_zarr(tmp_path / "k.zarr").kinship.values).sum() == 49


def test_a_store_on_s3(s3, cramped):
    calls = calls_of("missing", 60, 61)
    cramped()
    zgeno.kinship(dataset_of(calls), store=f"{s3}/kinship.zarr")
    np.testing.assert_allclose(xr.open_zarr(f"{s3}/kinship.zarr").kinship, twins.kinship(calls, "gcta"), atol=2e-6)


def test_the_frequency_graph_of_100_000_chunks_is_small(stored):
    view = view_of(stored(dataset_of(calls_of("phased", 10, 10))).call_genotype.variable)
    spec = replace(view.spec, shape=(8192 * 100_000, 4000, 2), chunks=(8192, 4000, 2))
    calls = replace(view, spec=spec, token="many").to_dask()
    ds = xr.Dataset({"call_genotype": (spec.dims, calls)}, {"alleles": [0, 1]})
    graph = dict(zgeno.allele_frequencies(ds).__dask_graph__())
    assert len(graph) < 2000
    assert sum(len(pickle.dumps(task)) for task in graph.values()) < 10e6


def test_each_site_has_rows_for_its_own_alts_in_each_group(stored, tiny, tmp_path):
    calls = calls_of("missing", 80, 30).astype(np.int16)
    calls[40, :, 0], calls[41] = np.arange(270, 300), 0
    ds = dataset_of(calls).assign(sample_team=("samples", np.arange(30) % 3))
    ds.variant_allele.values[41, 1] = ""
    expected = zgeno.allele_frequencies(stored(ds), "team")
    assert run(["freq", str(tmp_path / "stored0.zarr"), "--by", "team", "-o", str(tmp_path / "f.tsv")]) == 0
    table = pd.read_csv(tmp_path / "f.tsv", sep="\t")
    variants, alts = table.id.str[2:].astype(int), table.alt.str.len()
    assert (len(table), set(table.alt[variants == 41])) == (3 * (79 + 299), {"."})
    np.testing.assert_array_equal(table.alt_count, expected.variant_allele_count.values[variants, table.group, alts])
    np.testing.assert_array_equal(table.allele_number, expected.variant_allele_number.values[variants, table.group])


def test_frequencies_are_written_across_parts_and_windows(stored, tiny, monkeypatch, tmp_path):
    calls = calls_of("missing", 150, 30)
    stored(dataset_of(calls))
    monkeypatch.setattr(files, "_PIECE_CELLS", 22)
    assert run(["freq", str(tmp_path / "stored0.zarr"), "-o", str(tmp_path / "f.tsv")]) == 0
    table = pd.read_csv(tmp_path / "f.tsv", sep="\t")
    assert table.id.tolist() == [f"rs{number}" for number in range(150)]
    np.testing.assert_array_equal(table.alt_count, twins.allele_counts(calls, 2)[:, 1])
