import json
import shutil
import uuid

import numpy as np
import pytest

import zgeno
from tests.zoo import calls_of, dataset_of, small_vcf, vcf_of
from zgeno import CorruptChunkError, InputError, StoreError
from zgeno.store import manifest
from zgeno.store.locations import Location, redact
from zgeno.store.writing import create_store

CALLS = calls_of("missing", 90, 30)


@pytest.fixture
def store(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(manifest, "PAGE_ENTRIES", 7)
    zgeno.save(dataset_of(CALLS), tmp_path / "old.zarr")
    return tmp_path / "old.zarr"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_existing_store_is_refused_and_survives_a_failed_overwrite(store, tmp_path):
    (tmp_path / "bad.vcf").write_text(vcf_of(CALLS)[:-40] + "\n")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match=r"already exists.*--overwrite"):
        zgeno.import_variants(tmp_path / "bad.vcf", store)
    with pytest.raises(InputError, match=r"sample columns.*is unchanged"):
        zgeno.import_variants(tmp_path / "bad.vcf", store, overwrite=True)
    assert contents(tmp_path) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.vcf", "old.zarr"]


def test_a_store_can_be_saved_over_itself_and_old_readers_are_told(store):
    old = zgeno.open_dataset(store)
    zgeno.save(old.isel(variants=slice(None, None, -1)), store, overwrite=True)
    np.testing.assert_array_equal(zgeno.open_dataset(store).call_genotype, CALLS[::-1])
    assert [path.name for path in store.parent.iterdir()] == ["old.zarr"]
    with pytest.raises(CorruptChunkError, match="replaced"):
        old.call_genotype.load()


@pytest.mark.parametrize("name", ["thesis.txt", "zarr.json"])
def test_overwrite_leaves_anything_but_a_store_alone(name, tmp_path):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(StoreError, match="not a zgeno store"):
            zgeno.save(dataset_of(CALLS), target, overwrite=True)
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_a_draft_does_not_open_and_keeps_other_writers_out(tmp_path):
    with create_store(tmp_path / "s", {}, False, None):
        with pytest.raises(StoreError, match="incomplete"):
            zgeno.open_dataset(tmp_path / "s")
        for overwrite in (False, True):
            with pytest.raises(StoreError, match="being written"):
                zgeno.save(dataset_of(CALLS), tmp_path / "s", overwrite=overwrite)


@pytest.mark.parametrize("damage", ["lost", "cut", "swapped", "changed"])
def test_a_damaged_chunk_is_named_and_never_read_as_values(damage, store):
    chunk = store / "call_genotype/c.1.0.0"
    data = chunk.read_bytes()
    chunk.unlink()
    if damage == "swapped":
        shutil.copy(store / "call_genotype/c.0.0.0", chunk)
    elif damage != "lost":
        chunk.write_bytes(data[:-1] + (b"" if damage == "cut" else bytes([data[-1] ^ 1])))
    ds = zgeno.open_dataset(store)
    for read in (ds.call_genotype.load, zgeno.allele_frequencies(ds).load, lambda: zgeno.kinship(ds)):
        with pytest.raises(CorruptChunkError, match=r"call_genotype/c\.1\.0\.0"):
            read()


def test_a_newer_format_asks_for_an_upgrade(store):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["zgeno"]["format_version"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(StoreError, match="Upgrade"):
        zgeno.open_dataset(store)


def test_info_accounts_for_every_byte(store):
    summary = zgeno.info(store)
    assert (summary["variants"], summary["samples"], summary["contigs"]) == (90, 30, 3)
    assert summary["bytes"] == sum(map(len, contents(store).values()))


def test_inputs_and_stores_can_be_any_fsspec_url():
    home = f"memory://{uuid.uuid4().hex}"
    Location.of(f"{home}/in.vcf").write(small_vcf("1 5 . A C . . . GT 0/1 1/1").encode())
    zgeno.import_variants(f"{home}/in.vcf", f"{home}/out.zarr")
    assert zgeno.allele_frequencies(zgeno.open_dataset(f"{home}/out.zarr")).variant_allele_count.values.tolist() == [
        [1, 3]
    ]
    with pytest.raises(StoreError, match="no rename"):
        zgeno.import_variants(f"{home}/in.vcf", f"{home}/out.zarr", overwrite=True)


def test_credentials_in_a_url_are_not_shown():
    assert redact("Cannot read 'ftp://me:p@ss@host/a.vcf?token=abc' now") == "Cannot read 'ftp://host/a.vcf' now"
