"""A damaged or hostile store gives its own values or an error, in little memory."""

import json
import random
import shutil
import tracemalloc
from collections import Counter
from contextlib import contextmanager
from itertools import product

import dask
import numcodecs
import numpy as np
import pytest

import zgeno
from tests.store.roots import reseal
from tests.zoo import calls_of, dataset_of, random_vcf
from zgeno import CorruptChunkError, StoreError
from zgeno.cli.main import run
from zgeno.codecs.framing import seal, unseal
from zgeno.store import compressors, manifest
from zgeno.store.locations import Location
from zgeno.store.metadata import MANIFEST, chunk_key
from zgeno.store.reading import open_store
from zgeno.variants import schema
from zgeno.variants.stored_cells import read_dense

CALLS = calls_of("missing", 90, 30)


@pytest.fixture
def store(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(manifest, "PAGE_ENTRIES", 20)
    zgeno.save(dataset_of(CALLS), tmp_path / "s.zarr")
    return reseal(tmp_path / "s.zarr")


def files_of(store):
    return sorted(path for path in store.rglob("*") if path.is_file())


def test_verify_counts_a_whole_store_and_names_every_damaged_object(store, capsys):
    files = files_of(store)
    assert zgeno.verify(store) == {"objects": len(files), "bytes": sum(path.stat().st_size for path in files)}
    assert run(["verify", str(store)]) == 0
    (store / "call_genotype/c.0.0.0").unlink()
    (store / "call_genotype/c.1.1.0").write_bytes(b"")
    (store / "sample_id/zarr.json").write_bytes((store / "sample_id/zarr.json").read_bytes().replace(b"30", b"31"))
    (store / "variant_position/c.2").write_bytes(bytes(1 << 20))
    assert run(["verify", str(store)]) == 1
    lines = capsys.readouterr().err.splitlines()[1:-1]
    assert [line.split(":")[0].strip() for line in lines] == [
        "call_genotype/c.0.0.0",
        "call_genotype/c.1.1.0",
        "sample_id/zarr.json",
        "variant_position/c.2",
    ]


def corrupted(rng, data, others):
    """Other bytes than `data`, or None for a lost file."""
    at, digits = rng.randrange(len(data)), [at for at, byte in enumerate(data) if 48 <= byte < 58]
    digit = rng.choice(digits or [at])
    changed = rng.choice(
        [
            None,
            data[:at],
            data + rng.randbytes(rng.randint(1, 9)),
            data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
            data[:at] + bytes(len(data) - at),
            data[:at] + b"\xff" * 8 + data[at + 8 :],
            data[:digit] + rng.choice([b"0", b"7", b"99999999999999"]) + data[digit + 1 :],
            rng.choice(others),
        ]
    )
    return corrupted(rng, data, others) if changed == data else changed


def values_of(store, first=""):
    """All that a store holds. Starting with a damaged array saves reading the others."""
    opened = open_store(store)
    specs = sorted(opened.arrays.values(), key=lambda spec: spec.path != first)
    arrays = {spec.name: read_dense(opened, spec, [np.arange(size) for size in spec.shape]) for spec in specs}
    found = {name: own.tolist() if own.dtype == object else (own.shape, own.tobytes()) for name, own in arrays.items()}
    return found, opened.attrs, {spec.name: spec.attrs for spec in specs}


@pytest.mark.parametrize("codecs", ["compact", "archive", "portable", "zip"])
def test_a_thousand_corruptions_give_an_error_or_the_right_values(codecs, tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "chunk_shape", lambda *sizes: (12, 5))
    monkeypatch.setattr(manifest, "PAGE_ENTRIES", 40)
    (tmp_path / "in.vcf").write_text(random_vcf(1, 24, 8))
    store, zipped = tmp_path / "s.zarr", codecs == "zip"
    fields = None if codecs == "compact" else "FORMAT/DP,FORMAT/AD"
    zgeno.import_variants(tmp_path / "in.vcf", store, codecs=None if zipped else codecs, fields=fields)
    files = files_of(reseal(store))
    if zipped:
        shutil.make_archive(tmp_path / "s", "zip", store)
        files = [store := tmp_path / "s.zip"]
    expected, originals, outcomes = values_of(store), [path.read_bytes() for path in files], Counter()
    groups = [
        [path for path in files if own in str(path)] or files for own in ("/c.", "/c.", "s.zarr/zarr", "/manifest/")
    ]
    for seed in range(250):
        rng = random.Random(f"{codecs} {seed}")
        path = rng.choice(rng.choice(groups) if seed % 25 else files)
        key, data = str(path.relative_to(store)), path.read_bytes()
        changed = corrupted(rng, data, originals)
        path.unlink() if changed is None else path.write_bytes(changed)
        try:
            assert values_of(store, key.rpartition("/")[0]) == expected, seed
            assert "/c." not in key, seed
            outcomes["same"] += 1
        except StoreError as error:
            assert key in str(error) or key in (".", "zarr.json"), seed
            outcomes["refused"] += 1
        if not zipped and seed % 5 == 0:
            with pytest.raises(StoreError, match=key):
                zgeno.verify(store)
        path.write_bytes(data)
    assert outcomes["refused"] > 150


@contextmanager
def little_memory():
    """On one thread, since Python 3.11 can crash if tracing stops while another is inside lzma."""
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="synchronous"):
            yield
        assert tracemalloc.get_traced_memory()[1] < 1 << 23
    finally:
        tracemalloc.stop()


def resized(dim, size, chunk=None):
    def change(root):
        for node in root["consolidated_metadata"]["metadata"].values():
            if dim in node.get("dimension_names", ()):
                axis = node["dimension_names"].index(dim)
                node["shape"][axis] = size
                if chunk is not None:
                    node["chunk_grid"]["configuration"]["chunk_shape"][axis] = chunk

    return change


def with_node(path, **values):
    return lambda root: root["consolidated_metadata"]["metadata"][path].update(values)


def with_anchor(place, value):
    return lambda root: root["attributes"]["zgeno"]["manifest"][0].__setitem__(place, value)


HOSTILE_ROOTS = {
    "endless variants": resized("variants", 10**18),
    "one endless chunk": resized("variants", 10**12, 10**12),
    "endless samples": resized("samples", 10**9, 8192),
    "a table that its chunk does not bear out": resized("contigs", 1 << 26, 1 << 26),
    "endless ploidy": resized("ploidy", 10**9, 10**9),
    "empty chunks": resized("variants", 90, 0),
    "a negative size": resized("samples", -1),
    "a fractional size": resized("samples", 30.5),
    "sizes that disagree": with_node("variant_position", shape=[91]),
    "a huge type": with_node("variant_position", data_type="S2000000000"),
    "a fill out of range": with_node("call_genotype", fill_value=1 << 70),
    "a node of another kind": lambda root: root["consolidated_metadata"]["metadata"].update(sample_id=[]),
    "no genotypes": lambda root: root["consolidated_metadata"]["metadata"].pop("call_genotype"),
    "an endless page": with_anchor(1, 1 << 60),
    "a long page": with_anchor(1, 1 << 30),
    "a page outside the store": with_anchor(2, "../../../in.vcf"),
    "a page that starts elsewhere": with_anchor(0, "a"),
}


@pytest.mark.parametrize("case", HOSTILE_ROOTS)
def test_hostile_metadata_is_refused_in_little_memory(case, store):
    zgeno.open_dataset(store).load()
    reseal(store, HOSTILE_ROOTS[case])
    with little_memory(), pytest.raises(StoreError, match=r"s\.zarr"):
        zgeno.open_dataset(store).load()


@pytest.mark.parametrize(
    "page",
    [
        b" " * (1 << 25),
        b"[" * 100_000,
        b"[]",
        json.dumps([["../outside", 1, "0" * 16]]).encode(),
        json.dumps([["a", 1 << 40, "0" * 16]]).encode(),
    ],
    ids=["bomb", "nested", "empty", "outside", "endless"],
)
def test_a_hostile_page_is_refused_in_little_memory(page, store):
    anchor = manifest.Entry.of("a", data := numcodecs.Zstd().encode(page))
    (Location.of(store) / MANIFEST / anchor.digest).write(data)
    reseal(store, lambda root: root["attributes"]["zgeno"].update(manifest=[anchor]))
    with little_memory(), pytest.raises(StoreError, match=anchor.digest):
        zgeno.info(store)


@pytest.mark.parametrize("name", ["blosc", "zstd", "gzip", "zlib", "bz2", "lzma:0", "lz4"])
def test_a_chunk_that_would_inflate_past_its_shape_is_refused(name, tmp_path):
    zgeno.save(dataset_of(CALLS), store := tmp_path / "s.zarr", codecs="portable", compressor=name)
    codec = compressors.build(compressors.describe(name, np.dtype(np.int8)))
    np.testing.assert_array_equal(zgeno.open_dataset(store).call_genotype, CALLS)
    whole = (store / "call_genotype/c.0.0.0").read_bytes()
    for chunk in (bytes(codec.encode(bytes(1 << 24))), bytes(codec.encode(bytes(7))), whole[:-9], b""):
        calls = zgeno.open_dataset(reseal(store, objects={"call_genotype/c.0.0.0": chunk})).call_genotype
        with little_memory(), pytest.raises(CorruptChunkError, match=r"call_genotype/c\.0\.0\.0"):
            calls.load()


@pytest.mark.parametrize("codecs", ["compact", "archive"])
def test_huge_numbers_in_the_headers_of_compact_chunks_take_little_memory(codecs, tmp_path):
    (tmp_path / "in.vcf").write_text(random_vcf(1, 24, 8))
    zgeno.import_variants(tmp_path / "in.vcf", store := tmp_path / "s.zarr", codecs=codecs)
    values_of(store)
    specs = {(own.encoding, own.dtype.kind, len(own.dims)): own for own in open_store(store).arrays.values()}
    refused = 0
    for spec in (spec for spec in specs.values() if not spec.encoding.is_plain):
        key = chunk_key(spec.path, [0] * len(spec.dims))
        numbers, streams = unseal(whole := (store / key).read_bytes())
        for place, huge in product(range(len(numbers)), (1 << 29, 1 << 64)):
            reseal(store, objects={key: seal([*numbers[:place], huge, *numbers[place + 1 :]], streams)})
            opened = open_store(store)
            with little_memory():
                try:
                    read_dense(opened, spec, [np.arange(size) for size in spec.shape])
                except CorruptChunkError as error:
                    refused += key in str(error)
        reseal(store, objects={key: whole})
    assert refused > 50


def test_text_that_claims_more_strings_than_its_chunk_is_refused(store):
    reseal(store, objects={"contig_id/c.0": numcodecs.Zstd().encode(b"\xff\xff\xff\x7f" + bytes(40))})
    with pytest.raises(CorruptChunkError, match=r"contig_id/c\.0.*wrong number"):
        zgeno.open_dataset(store)
