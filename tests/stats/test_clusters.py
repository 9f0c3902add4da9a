"""Statistics on worker processes equal the local ones, keep their matrices there, and survive faults."""

import os
import platform
import resource
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import get_worker
from threadpoolctl import threadpool_info

import zgeno
from tests import twins
from tests.stats.clusters import fetched_sizes, kill_at, limit_memory, running_cluster, with_traits
from tests.zoo import calls_of
from zgeno.cli.main import run
from zgeno.stats import crews
from zgeno.stats.association.mixed_model import MixedModel
from zgeno.stats.products import CrossGram, Gram
from zgeno.store import parallel
from zgeno.store.cluster import Job
from zgeno.variants import schema

CALLS = calls_of("missing", 250, 300)
AUTOSOMAL = CALLS[:200]
MATRIX = 8 * 300**2
AMPLE = 1 << 32


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "cohort.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "chunk_shape", lambda *sizes: (31, 110))
        zgeno.save(with_traits(CALLS), path)
    return path


@pytest.fixture
def ds(store):
    return zgeno.open_dataset(store)


@pytest.fixture(scope="module")
def cluster():
    with running_cluster(threads=2) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=60)
    limit_memory(cluster, AMPLE, AMPLE)
    with cluster.as_current(), dask.config.set(scheduler="distributed"):
        yield cluster


def locally(function, *arguments, **options):
    with dask.config.set(scheduler="threads"):
        return function(*arguments, **options)


def assert_same_scan(found, expected):
    xr.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)


def test_only_final_results_reach_the_client(client, ds, tmp_path):
    with fetched_sizes(client) as sizes:
        scan = zgeno.gwas(ds, "x")
        whole = zgeno.gwas(ds, "x", loco=False)
        components = zgeno.pca(ds, 3)
        stored = zgeno.kinship(ds, store=tmp_path / "k.zarr")
    assert 0 < sum(sizes) < MATRIX / 4
    with fetched_sizes(client) as sizes:
        matrix = zgeno.kinship(ds)
    assert MATRIX < sum(sizes) < 1.1 * MATRIX
    assert_same_scan(scan, locally(zgeno.gwas, ds, "x"))
    assert_same_scan(whole, locally(zgeno.gwas, ds, "x", loco=False))
    xr.testing.assert_allclose(components, locally(zgeno.pca, ds, 3), atol=1e-5)
    np.testing.assert_allclose(matrix, twins.kinship(AUTOSOMAL, "gcta"), atol=2e-6)
    xr.testing.assert_allclose(stored, matrix)


def _note_models():
    """Have this worker keep the size of each model that it makes."""
    sizes = get_worker_notes()
    if not hasattr(MixedModel, "unwatched"):
        MixedModel.unwatched = MixedModel.__init__
        MixedModel.__init__ = lambda self, kinship, *rest: (sizes.append(len(kinship)), self.unwatched(kinship, *rest))[
            1
        ]


def get_worker_notes():
    return sys.__dict__.setdefault("models_made", [])


def test_traits_and_chromosomes_spread_over_workers(client, ds):
    client.run(_note_models)
    found = zgeno.gwas(ds, ["y", "z", "x"])
    assert_same_scan(found, locally(zgeno.gwas, ds, ["y", "z", "x"]))
    made = [Counter(sizes) for sizes in client.run(get_worker_notes).values()]
    assert sum(made, Counter()) == {290: 5, 257: 5, 300: 5}
    assert {own.most_common(1)[0][0] for own in made} == {290, 257}
    assert all(own[300] for own in made)


@pytest.mark.parametrize("method", ["gcta", "patterson", "centered", "standardized"])
def test_kinship_is_tiled_by_the_workers_memory(method, client, ds, tmp_path, caplog):
    caplog.set_level("INFO")
    expected = locally(zgeno.kinship, ds, method)
    limit_memory(client, 2 * MATRIX, 2 * MATRIX)
    with fetched_sizes(client) as sizes:
        zgeno.kinship(ds, method, store=tmp_path / "k.zarr")
    assert sum(sizes) < MATRIX / 50
    assert "Working in" in caplog.text
    xr.testing.assert_allclose(xr.open_zarr(tmp_path / "k.zarr").kinship, expected, atol=2e-6)
    xr.testing.assert_allclose(zgeno.kinship(ds, method), expected, atol=2e-6)


def test_small_workers_refuse_a_model_and_iterate_for_components(client, ds):
    limit_memory(client, 2 * MATRIX, 2 * MATRIX)
    with pytest.raises(zgeno.InputError, match="the largest worker can spare"):
        zgeno.gwas(ds, "x")
    with pytest.raises(zgeno.InputError, match="Use the iterative method"):
        zgeno.pca(ds, method="exact")
    found = zgeno.pca(ds, 3, tolerance=1e-8)
    assert found.attrs["method"] == "iterative"
    xr.testing.assert_allclose(found, locally(zgeno.pca, ds, 3), atol=1e-4)


def _where_and_blas(items):
    return get_worker().address, max(own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas")


def test_lanes_follow_each_workers_memory_and_blas_takes_only_idle_threads(client):
    first, second = sorted(client.nthreads())
    for limits, expected in [
        ((AMPLE, AMPLE), [(first, 1), (first, 1), (second, 1), (second, 1)]),
        ((2000, 4000), [(first, 2), (second, 1), (second, 1)]),
        ((1000, 2000), [(second, 2)]),
    ]:
        limit_memory(client, *limits)
        with crews.hire() as crew:
            lanes = crew.fetch(crew.lanes(_where_and_blas, range(10), "", crews.Need(each=1000)))
        assert sorted(lanes) == expected, lanes


def _occupy(folder, items):
    """Whether this lane had its worker to itself."""
    (own := folder / str(threading.get_ident())).touch()
    time.sleep(0.2)
    alone = len(list(folder.iterdir())) == 1
    own.unlink()
    return alone


def test_a_lane_that_lands_on_a_full_worker_waits(client, tmp_path):
    limit_memory(client, 2000, 2000)
    with Job.on_cluster() as job:
        worker = job.workers()[0]
        assert all(job.fetch(job.lanes(partial(_occupy, tmp_path), range(2), [worker] * 2, memory=1000)))


class Counted:
    """Leaves a line in a file whenever a worker receives it."""

    def __init__(self, path):
        self.path, self.bulk = path, np.arange(50_000)

    def __setstate__(self, state):
        self.__dict__.update(state)
        with open(self.path, "a") as file:
            print(os.getpid(), file=file)


def _look_up(table, item):
    return table.bulk[item[1]] + item[0].bulk[1]


def test_what_tasks_share_goes_to_each_worker_once(client, tmp_path):
    table, common = Counted(tmp_path / "function"), Counted(tmp_path / "items")
    assert parallel.run(partial(_look_up, table), [(common, i) for i in range(60)]) == list(range(1, 61))
    for own in (table, common):
        received = Counter(own.path.read_text().split())
        assert 0 < max(received[str(pid)] for pid in client.run(os.getpid).values()) <= 2


def _fail_or_write(folder, item):
    if not item:
        while not list(folder.iterdir()):
            time.sleep(0.01)
        raise zgeno.InputError("The first task fails.")
    (folder / f"{item}.started").touch()
    time.sleep(0.5)
    (folder / f"{item}.ended").touch()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these settings")
def test_a_task_reuses_freed_memory_and_leaves_the_nannys_setting(client):
    def page_faults(_):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(50):
            np.ones(3 << 20, np.uint8)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    assert 5 * max(parallel.run(page_faults, range(2))) < max(client.run(page_faults, 0).values())


def test_no_task_outlives_a_failure(client, tmp_path):
    with pytest.raises(zgeno.InputError, match="first task"):
        parallel.run(partial(_fail_or_write, tmp_path), range(4))
    suffixes = Counter(path.suffix for path in tmp_path.iterdir())
    assert suffixes[".started"] == suffixes[".ended"] > 0


def test_the_command_takes_a_scheduler(cluster, store, ds, tmp_path):
    assert run(["kinship", str(store), "-o", str(tmp_path / "k.zarr"), "--scheduler", cluster.scheduler.address]) == 0
    xr.testing.assert_allclose(xr.open_zarr(tmp_path / "k.zarr").kinship, zgeno.kinship(ds), atol=2e-6)


@pytest.fixture
def killing(client, tmp_path):
    yield lambda *where: kill_at(client, *where, tmp_path / "killed")
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize(
    "where", [(Gram, "add", 3), (Gram, "absorb", 1), (MixedModel, "test", 2)], ids=lambda own: own[1]
)
def test_a_worker_killed_during_a_scan(where, killing, ds):
    killing(*where)
    assert_same_scan(zgeno.gwas(ds, "x"), locally(zgeno.gwas, ds, "x"))


def test_a_worker_killed_during_a_tile(killing, client, ds, tmp_path):
    limit_memory(client, 2 * MATRIX, 2 * MATRIX)
    killing(CrossGram, "add", 9)
    found = zgeno.kinship(ds, store=tmp_path / "k.zarr")
    np.testing.assert_allclose(found, twins.kinship(AUTOSOMAL, "gcta"), atol=2e-6)


def _python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def test_two_workers_compile_into_one_cache(store, tmp_path):
    expected, cache = twins.allele_counts(CALLS, 2), {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    with running_cluster(env=cache) as client:
        assert not list(tmp_path.rglob("*.nbc"))
        tables = {address: tmp_path / f"{number}.tsv" for number, address in enumerate(client.nthreads())}
        statuses = client.run(lambda dask_worker: _count_alleles(store, tables[dask_worker.address]))
    assert list(statuses.values()) == [0, 0]
    later = _python("-m", "zgeno", "freq", store, env=os.environ | cache)
    assert "Compiling" not in later.stderr
    for table in (later.stdout, *(path.read_text() for path in tables.values())):
        assert _alt_counts(table) == expected[:, 1].tolist()


def _count_alleles(store, table):
    with dask.config.set(scheduler="synchronous"):
        return run(["freq", str(store), "-o", str(table)])


def _alt_counts(table):
    return [int(line.split("\t")[5]) for line in table.splitlines()[1:]]


def test_an_install_with_nowhere_to_cache(store, tmp_path):
    """Permissions do not bind root, so a file stands wherever Numba would make a folder."""
    package = shutil.copytree(
        Path(zgeno.__file__).parent, tmp_path / "site/zgeno", ignore=shutil.ignore_patterns("__pycache__")
    )
    for blocked in [tmp_path / "home", *(path.with_name("__pycache__") for path in package.rglob("__init__.py"))]:
        blocked.touch()
    before = sorted(tmp_path.rglob("*"))
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    done = _python("-m", "zgeno", "freq", store, cwd=package.parent, env=os.environ | places)
    assert "Compiling" in done.stderr
    assert _alt_counts(done.stdout) == twins.allele_counts(CALLS, 2)[:, 1].tolist()
    assert sorted(tmp_path.rglob("*")) == before


def test_local_statistics_do_not_import_distributed(store, tmp_path):
    commands = [
        ["kinship", "-o", "k.zarr"],
        ["pca", "-o", "p", "--no-plots"],
        ["gwas", "--trait", "x", "-o", "g", "--no-plots"],
    ]
    commands = [[*own, str(store)] for own in (*commands, ["freq", "-o", "f.tsv"])]
    code = f"import sys; from zgeno.cli.main import run; print([*map(run, {commands})], 'distributed' in sys.modules)"
    assert _python("-c", code, cwd=tmp_path).stdout.splitlines()[-1] == "[0, 0, 0, 0] False"
