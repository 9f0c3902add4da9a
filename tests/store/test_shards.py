"""Sharded arrays: Zarr reads them, each chunk is checked alone, and distant reads are few."""

import multiprocessing
import pickle
import random

import numpy as np
import pytest
import zarr

import zgeno
from tests.servers import Proxy, round_trips
from zgeno.store.arrays import read_array, write_array
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.reading import open_store
from zgeno.store.writing import create_store, describe

VALUES = np.random.default_rng(0).integers(0, 1000, (1003, 2)).astype(np.int32)
SPEC = ArraySpec("level/pairs", ("pixels", "parts"), VALUES.shape, (10, 2), VALUES.dtype, Encoding.PLAIN, -1, shard=8)


def made(url):
    with create_store(url, "job", False, None) as draft:
        draft.commit(describe("test", [], profile="portable"), [SPEC], write_array(draft, SPEC, VALUES), {})
    return url


@pytest.mark.parametrize("name", ["s.zarr", "s.zip"])
def test_any_rows_are_read_back(name, tmp_path):
    store = pickle.loads(pickle.dumps(open_store(made(tmp_path / name))))
    assert store.arrays == {"level/pairs": SPEC}
    assert (read_array(store, SPEC) == VALUES).all()
    for count in 1, 5, 400:
        rows = np.random.default_rng(count).integers(0, len(VALUES), count)
        assert (read_array(store, SPEC, [rows, np.arange(2)]) == VALUES[rows]).all()
    assert zgeno.verify(tmp_path / name)["objects"] == 20


def test_zarr_reads_shards_and_their_unwritten_chunks(tmp_path):
    with create_store(tmp_path / "s.zarr", "job", False, None) as draft:
        entries = write_array(draft, SPEC, VALUES)
        entries[1] = draft.put_shard(SPEC, 1, [None, None])
        draft.commit(describe("test", []), [SPEC], entries, {})
    expected = VALUES.copy()
    expected[80:160] = -1
    assert (zarr.open_group(tmp_path / "s.zarr", mode="r")["level/pairs"][:] == expected).all()
    assert (read_array(open_store(tmp_path / "s.zarr"), SPEC) == expected).all()


def test_damage_to_a_shard_is_named_and_never_read(tmp_path):
    path, rng = made(tmp_path / "s.zarr") / "level/pairs/c.3.0", random.Random(0)
    data, other = path.read_bytes(), path.with_name("c.4.0").read_bytes()
    flips = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in rng.sample(range(len(data)), 100)]
    for damaged in [*flips, data[:-1], data + b"0", data[:10], b"", other, None]:
        path.unlink() if damaged is None else path.write_bytes(damaged)
        with pytest.raises(zgeno.CorruptChunkError, match=r"level/pairs/c\.3\.0"):
            read_array(open_store(tmp_path / "s.zarr"), SPEC)


def test_a_chunk_that_does_not_decode_is_named_by_its_shard(tmp_path):
    with create_store(tmp_path / "s.zarr", "job", False, None) as draft:
        entries = write_array(draft, SPEC, VALUES)
        entries[1] = draft.put_shard(SPEC, 1, [b"not zstd"] * 8)
        draft.commit(describe("test", []), [SPEC], entries, {})
    for indices in None, [np.array([85]), np.arange(2)]:
        with pytest.raises(zgeno.CorruptChunkError, match=r"level/pairs/c\.1\.0"):
            read_array(open_store(tmp_path / "s.zarr"), SPEC, indices)


def test_a_distant_batch_is_one_round_trip_also_after_a_fork(s3):
    url = made(f"{s3}/shards.zarr")
    with Proxy(delay=0.1) as proxy:
        store = open_store(url, None, proxy.options)
        expected = store.read_chunks(SPEC, range(101), bytes)
        proxy.taken()
        assert store.read_chunks(SPEC, [50, 3, 1, 99, 3], bytes) == [expected[at] for at in (50, 3, 1, 99, 3)]
        assert (len(requests := proxy.taken()), round_trips(requests)) == (3, 1)

        def read():
            assert store.read_chunks(SPEC, [7, 70], bytes) == [expected[7], expected[70]]

        child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
        read()
