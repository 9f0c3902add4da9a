"""Worker processes on loopback, and ways to watch and to break them."""

import os
import pickle
import signal
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import dask
import numpy as np
from distributed import Client

from tests.zoo import dataset_of

# Workers then take their limit as a budget to plan by, and nothing enforces it: a test can make it tiny.
UNENFORCED = {f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause", "terminate")}


@contextmanager
def running_cluster(threads=1, **options):
    with (
        dask.config.set(UNENFORCED),
        Client(
            n_workers=2,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            set_as_default=False,
            **options,
        ) as client,
    ):
        yield client


def _set_limit(limits, dask_worker):
    dask_worker.memory_manager.memory_limit = limits[dask_worker.address]


def _tell_limits(limits, dask_scheduler):
    for address, limit in limits.items():
        dask_scheduler.workers[address].memory_limit = limit


def limit_memory(client, *limits):
    """As if the workers had been started with these limits."""
    limits = dict(zip(sorted(client.nthreads()), limits, strict=True))
    client.run(_set_limit, limits)
    client.run_on_scheduler(_tell_limits, limits)


@contextmanager
def fetched_sizes(client):
    """The bytes of each set of results that reaches the client."""
    sizes, gather = [], client.gather

    def measured(*arguments, **options):
        results = gather(*arguments, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    client.gather = measured
    try:
        yield sizes
    finally:
        del client.gather


def _strike_once(flag):
    try:
        Path(flag).touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)


def _arm(owner, function, call, flag):
    original, calls = getattr(owner, function), count(1)

    def fatal(*arguments, **options):
        if next(calls) == call:
            _strike_once(flag)
        return original(*arguments, **options)

    setattr(owner, function, fatal)


def kill_at(client, owner, function, call, flag):
    """The first worker to call a function so many times sends itself SIGKILL, and leaves a file to say so."""
    client.run(_arm, owner, function, call, flag)


def with_traits(calls):
    """Three traits, each with other samples."""
    rng, samples = np.random.default_rng(0), np.arange(calls.shape[1])
    genetic = rng.normal(size=len(calls)) @ calls.clip(0).sum(axis=2)
    traits = genetic / genetic.std() + rng.normal(size=(3, len(samples)))
    known = samples >= 0, samples > 9, samples % 7 > 0
    return dataset_of(calls, ("1", "2", "3", "4", "X")).assign(
        {
            f"sample_{name}": ("samples", np.where(own, y, np.nan))
            for name, y, own in zip("xyz", traits, known, strict=True)
        }
    )
