"""Writers that are killed at a chosen change to the file system."""

import json
import multiprocessing
import os
import random
import signal

import dask
import pytest

import zgeno
from zgeno.store.locations import Location


def files_of(store):
    """All but the root, which has the time and the generation."""
    found = {str(path.relative_to(store)): path.read_bytes() for path in store.rglob("*") if path.is_file()}
    del found["zarr.json"]
    return found


def count_steps(monkeypatch, action):
    """Call `action` with the number of each change to the file system, just before the change."""
    steps = []

    def counted(function):
        def step(*arguments, **options):
            steps.append(None)
            action(len(steps))
            return function(*arguments, **options)

        return step

    for owner, name in (
        (Location, "write"),
        (Location, "create"),
        (Location, "remove"),
        (os, "replace"),
        (os, "rename"),
    ):
        monkeypatch.setattr(owner, name, counted(getattr(owner, name)))
    return steps


def killed_at(point, job):
    def child():
        count_steps(pytest.MonkeyPatch(), lambda step: step == point and os.kill(os.getpid(), signal.SIGKILL))
        job()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL


def steps_of(job):
    with pytest.MonkeyPatch.context() as patch:
        steps = count_steps(patch, lambda step: None)
        job()
    return len(steps)


def work_left_by_kills(job, folder, kills, *steps):
    """Kill `job(store)` at seeded points, and check that running it again gives the bytes of an undisturbed run.

    `steps` are modules and their functions' names. Gives the calls of each: undisturbed, and then after each kill.
    """
    calls = []

    def counted(number, function):
        def call(*arguments):
            calls[-1][number] += 1
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="synchronous"):
        for number, (module, name) in enumerate(steps):
            patch.setattr(module, name, counted(number, getattr(module, name)))
        calls.append([0] * len(steps))
        total, rng = steps_of(lambda: job(folder / "whole.zarr")), random.Random(0)
        for point in (1 + int((kill + rng.random()) * (total - 4) / kills) for kill in range(kills)):
            store = folder / f"killed{len(calls)}.zarr"
            killed_at(point, lambda store=store: job(store))
            with pytest.raises(zgeno.StoreError):
                zgeno.info(store)
            calls.append([0] * len(steps))
            job(store)
            assert files_of(store) == files_of(folder / "whole.zarr"), point
            assert _described(store) == _described(folder / "whole.zarr")
    return list(zip(*calls, strict=True))


def _described(store):
    return json.loads((store / "zarr.json").read_text())["consolidated_metadata"]


def assert_ever_less(calls):
    """The later the kill, the less is left: from all, through a part, to nothing."""
    assert list(calls) == sorted(calls, reverse=True) and calls[-1] == 0 < len(set(calls)) - 2, calls
