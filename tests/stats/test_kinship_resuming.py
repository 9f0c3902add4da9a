"""A tiled kinship store that was interrupted keeps its finished tiles, unless what they depend on has changed."""

import subprocess
import sys

import dask
import numpy as np
import pytest
import xarray as xr

import zgeno
from tests.store.kills import assert_ever_less, work_left_by_kills
from tests.zoo import calls_of, dataset_of
from zgeno.stats import kinship_store
from zgeno.stats.crews import Crew
from zgeno.stats.digests import digest_genotypes
from zgeno.variants.evidence import Evidence

CALLS = calls_of("missing", 90, 40)
FINISHED = 3


@pytest.fixture
def after_a_failure(monkeypatch, tmp_path):
    """Fail during one request and then make another, whose result is checked. Gives how many tiles that kept."""
    write, written, url = kinship_store._write_tile, [], tmp_path / "k.zarr"

    def counted(draft, specs, sums):
        written.append(sums.tile)
        if len(written) == FINISHED + 1:
            raise OSError("The disk is full.")
        return write(draft, specs, sums)

    def run(ds, options, later=None, changes=(), between=lambda url: None):
        later, later_options = ds if later is None else later, options | dict(changes)
        expected = zgeno.kinship(later, **later_options)
        monkeypatch.setattr(Crew, "fits", lambda crew, need: False)
        monkeypatch.setattr(kinship_store.Tiling, "fitting", lambda *_: kinship_store.Tiling.of(ds.sizes["samples"], 3))
        monkeypatch.setattr(kinship_store, "_write_tile", counted)
        with dask.config.set(scheduler="synchronous"):
            with pytest.raises((OSError, zgeno.ZgenoError), match="disk is full"):
                zgeno.kinship(ds, store=url, **options)
            between(url)
            before = len(written)
            found = zgeno.kinship(later, store=url, **later_options)
        xr.testing.assert_allclose(found, expected, atol=2e-6)
        assert found.attrs == expected.attrs
        return 6 - (len(written) - before)

    return run


def _scores(ds, seed):
    scores = np.random.default_rng(seed).normal(size=(ds.sizes["samples"], 1))
    return xr.DataArray(scores, {"samples": zgeno.kinship(ds).samples_0.values}, ("samples", "components"))


@pytest.mark.parametrize("method", ["gcta", "ibd", "beta"])
def test_finished_tiles_are_kept(method, after_a_failure, stored):
    assert after_a_failure(stored(dataset_of(CALLS)), {"method": method, "min_maf": 0.1}) >= FINISHED


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_killed_writer_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Crew, "fits", lambda crew, need: False)
    monkeypatch.setattr(kinship_store.Tiling, "fitting", lambda *_: kinship_store.Tiling.of(40, 3))
    ds = dataset_of(CALLS)
    steps = kinship_store, "_write_tile"
    assert_ever_less(*work_left_by_kills(lambda store: zgeno.kinship(ds, store=store), tmp_path, 6, steps))


def test_a_damaged_tile_is_made_again(after_a_failure):
    def damage(url):
        min(url.glob("kinship/c.*")).write_bytes(b"damaged")

    assert after_a_failure(dataset_of(CALLS), {}, between=damage) == FINISHED - 1


@pytest.mark.parametrize("changes", [{"min_maf": 0.2}, {"min_call_rate": 0.9}, {"prune": True}])
def test_other_options_keep_nothing(changes, after_a_failure):
    assert not after_a_failure(dataset_of(CALLS), {}, changes=changes)


def test_other_components_keep_nothing(after_a_failure):
    ds = dataset_of(CALLS)
    assert not after_a_failure(ds, {"method": "pcrelate", "pca": _scores(ds, 0)}, changes={"pca": _scores(ds, 1)})


@pytest.mark.parametrize("edit", [{"samples": slice(None, None, -1)}, {"variants": slice(1, None)}])
def test_another_selection_keeps_nothing(edit, after_a_failure, stored):
    ds = stored(dataset_of(CALLS))
    assert not after_a_failure(ds, {}, ds.isel(edit))


def test_other_genotypes_keep_nothing(after_a_failure):
    edited = CALLS.copy()
    edited[0, 0] = edited[0, 0] != 1
    assert not after_a_failure(dataset_of(CALLS), {}, dataset_of(edited))


def test_another_process_knows_the_same_genotypes(tmp_path):
    zgeno.save(dataset_of(CALLS), path := str(tmp_path / "a.zarr"))
    code = (
        "import sys, zgeno; from zgeno.stats.digests import Evidence, digest_genotypes;"
        "print(digest_genotypes(Evidence.of(zgeno.open_dataset(sys.argv[1]).isel(samples=[3, 1]))))"
    )
    theirs = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert theirs.strip() == digest_genotypes(Evidence.of(zgeno.open_dataset(path).isel(samples=[3, 1])))
