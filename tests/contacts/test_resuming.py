"""A killed writer of contacts keeps the runs, shards and resolutions that it had finished."""

from functools import partial

import dask
import pytest

import zgeno
from tests.contacts import zoo
from tests.store.kills import assert_ever_less, files_of, killed_at, work_left_by_kills
from zgeno.contacts import runs, summing, writing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

WRITING = writing, "_write_shard"


@pytest.fixture
def pairs(small, tmp_path):
    (path := tmp_path / "a.pairs").write_text(zoo.pairs_text(zoo.pairs(6000)) + ".\t!\t0\tchr1\t5\t+\t-\n")
    return path


def test_an_import_killed_anywhere_resumes_and_still_says_what_it_dropped(pairs, tmp_path, caplog):
    def job(store):
        caplog.clear()
        zgeno.import_contacts(pairs, store, resolution=1000)
        assert caplog.text.count("Dropped 1 of the 6,001 records") == 1

    steps = (runs, "sort_into_runs"), (runs, "_mirror"), (runs, "_merge_band"), WRITING
    for calls in work_left_by_kills(job, tmp_path, 20, *steps):
        assert_ever_less(calls)


def test_an_import_of_several_resolutions_resumes(store, tmp_path, cooler):
    zgeno.zoomify(store, [2000])
    zgeno.export_contacts(store, source := tmp_path / "a.mcool")
    job = partial(zgeno.import_contacts, source)
    for calls in work_left_by_kills(job, tmp_path, 8, (runs, "sort_into_runs"), WRITING):
        assert_ever_less(calls)


@pytest.mark.parametrize(
    "job",
    [
        lambda old, new: zgeno.merge_contacts([old, old], new),
        lambda old, new: zgeno.zoomify(old, [2000, 4000], output=new),
    ],
    ids=["merge", "zoomify"],
)
def test_a_new_matrix_from_stored_ones_resumes(job, store, tmp_path):
    for calls in work_left_by_kills(partial(job, store), tmp_path, 8, (summing, "_sum_band"), WRITING):
        assert_ever_less(calls)


@pytest.mark.parametrize("change", ["input", "genome", "runs", "threads"])
def test_nothing_stale_or_damaged_is_kept(change, pairs, tmp_path):
    store, sizes = tmp_path / "store", zoo.SIZES

    def job(store=store, resolution=1000):
        zgeno.import_contacts(pairs, store, resolution=resolution, chrom_sizes=sizes)

    with dask.config.set(num_workers=1):
        killed_at(40, job)
    with pytest.raises(zgeno.StoreError, match="different command"):
        job(resolution=2000)
    left = [path for path in store.glob("zgeno/scratch/runs*/*") if path.is_file()]
    assert left
    if change == "input":
        pairs.write_text(zoo.pairs_text(zoo.pairs(6000, seed=1)))
    sizes = dict(reversed(sizes.items())) if change == "genome" else sizes
    for path in left[::2] if change == "runs" else ():
        path.write_bytes(path.read_bytes()[::-1])
    with dask.config.set(num_workers=3 if change == "threads" else 1):
        job()
    job(tmp_path / "fresh")
    assert files_of(store) == files_of(tmp_path / "fresh")
