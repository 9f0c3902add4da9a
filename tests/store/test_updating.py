"""Updates of a finished store lose nothing, whenever they stop and however many run."""

import itertools
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import zarr

import zgeno
from tests.store.roots import reseal
from zgeno.store import claims, manifest
from zgeno.store.arrays import read_array, write_array
from zgeno.store.locations import Location
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.reading import open_store
from zgeno.store.updating import update_store
from zgeno.store.writing import Draft, create_store, describe


def column(draft, path, value):
    spec = ArraySpec(path, ("rows",), (5,), (2,), np.dtype(np.int64), Encoding.PLAIN, 0)
    return [spec], write_array(draft, spec, np.full(5, value))


def made(url):
    with create_store(url, "job", False, None) as draft:
        specs, entries = zip(*(column(draft, name, 1) for name in ("a", "m", "zgeno/g/x")), strict=True)
        chain = itertools.chain.from_iterable
        draft.commit(describe("test", []), chain(specs), chain(entries), {}, {"zgeno/g": {"note": 1}})
    return url


def contents(url):
    store = open_store(url)
    zgeno.verify(url)
    return {name: int(read_array(store, spec).mean()) for name, spec in store.arrays.items()}


def change(url):
    with update_store(url) as update:
        update.add(*column(update.draft, "a", 2))
        update.add(*column(update.draft, "zgeno/h/y", 3), {"zgeno/h": {"note": 2}})
        update.remove("zgeno/g")


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "PAGE_ENTRIES", 4)
    return made(f"{request.getfixturevalue('s3') if request.param == 's3' else tmp_path}/{uuid.uuid4().hex}.zarr")


def test_arrays_are_added_replaced_and_removed(store):
    before = open_store(store)
    change(store)
    assert contents(store) == {"a": 2, "m": 1, "h/y": 3}
    after, root = open_store(store), Location.of(store)
    assert after.groups == {"zgeno/h": {"note": 2}}
    assert after.generation != before.generation
    keys = {path.removeprefix(f"{root.path}/") for path in root.fs.find(root.path)}
    assert {key for key in keys - {entry.key for entry in after.manifest} if "/manifest/" not in key} == {"zarr.json"}
    assert read_array(before, before.arrays["m"]).tolist() == [1] * 5
    with pytest.raises(zgeno.CorruptChunkError, match="open it again"):
        read_array(before, before.arrays["a"])
    if root.is_local:
        assert zarr.open_group(store, mode="r")["a"][:].tolist() == [2] * 5


@pytest.mark.parametrize("fails", [False, True])
def test_a_slow_beat_leaves_no_file_behind(fails, tmp_path, monkeypatch):
    url, write, beating = made(tmp_path / "a.zarr"), Location.write, threading.Event()

    def slowly(place, data):
        if place.basename == "claim.beat":
            beating.set()
            time.sleep(0.2)
        write(place, data)

    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.001)
    monkeypatch.setattr(Location, "write", slowly)
    writer = create_store(tmp_path / "b.zarr", "job", False, None) if fails else update_store(url)
    with suppress(zgeno.InputError), writer:
        assert beating.wait(60)
        if fails:
            raise zgeno.InputError("Bad input.")
    assert not list(tmp_path.rglob("claim.*"))


def test_updaters_take_turns(store):
    def add(number):
        with update_store(store) as update:
            update.add(*column(update.draft, f"n{number}", number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert contents(store) == {"a": 1, "m": 1, "g/x": 1, "n0": 0, "n1": 1, "n2": 2, "n3": 3}


def test_a_root_that_changed_meanwhile_is_kept(store):
    with pytest.raises(zgeno.StoreError, match="meanwhile"), update_store(store) as update:
        update.add(*column(update.draft, "late", 5))
        reseal(store, lambda root: root["attributes"]["zgeno"].update(generation="another"))
    assert contents(store) == {"a": 1, "m": 1, "g/x": 1}


def test_a_group_and_an_array_replace_each_other(store):
    with update_store(store) as update:
        update.remove("a")
        update.remove("zgeno/g")
        update.add(*column(update.draft, "a/z", 4), {"a": {"note": 3}})
        update.add(*column(update.draft, "zgeno/g", 5))
    assert contents(store) == {"a/z": 4, "m": 1, "g": 5}
    assert open_store(store).groups == {"a": {"note": 3}}
    assert not Location.of(f"{store}/a/c.0").exists()


def test_an_updater_that_dies_at_any_step_leaves_the_old_or_the_new(tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(step):
        def run(*arguments):
            if next(steps) >= last:
                raise Killed
            return step(*arguments)

        return run

    seen = []
    for last in itertools.count():
        store, steps = made(tmp_path / f"{last}.zarr"), itertools.count()
        with monkeypatch.context() as patch:
            for owner, name in (Location, "write"), (Location, "remove"), (Draft, "swap_root"):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            try:
                change(store)
                break
            except Killed:
                pass
        seen.append(contents(store))
        change(store)
        assert contents(store) == {"a": 2, "m": 1, "h/y": 3}
    assert [own for own, _ in itertools.groupby(seen)] == [{"a": 1, "m": 1, "g/x": 1}, {"a": 2, "m": 1, "h/y": 3}]


def test_an_update_is_not_lost_to_a_replacement_that_began_before_it(tmp_path):
    store = made(tmp_path / "s.zarr")
    with pytest.raises(zgeno.StoreError, match="meanwhile"), create_store(store, "job", True, None) as draft:
        change(store)
        draft.commit(describe("test", []), [], [], {})
    assert contents(store) == {"a": 2, "m": 1, "h/y": 3}
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]


def test_a_zip_is_read_only(tmp_path):
    with pytest.raises(zgeno.StoreError, match="read-only"):
        change(made(tmp_path / "s.zip"))
