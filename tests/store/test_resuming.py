"""Writers that are killed, that meet one another, or that run out of disk."""

import errno
import json
import logging
import os
import random
import signal
import threading
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

import zgeno
from tests.store.kills import count_steps, files_of, killed_at, steps_of
from tests.zoo import random_vcf
from zgeno import StoreError
from zgeno.store import claims
from zgeno.store.locations import Location
from zgeno.store.writing import create_store
from zgeno.variants import stripes
from zgeno.variants.formats import vcf

# A forked child has the kernels and the tiny budgets already, so it starts at once.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def source(tmp_path, tiny):
    """A file with an undeclared key, whose chunks the commit moves, and the store that it gives."""
    path = tmp_path / "source.vcf"
    path.write_text(random_vcf(3, 150, 6).replace("\tDB\t", "\tDB;NEW=1\t"))
    zgeno.import_variants(path, tmp_path / "expected", fields=FIELDS)
    return path


FIELDS = "AD,DB,INFO/NEW"


def encoded_stripes(monkeypatch):
    seen, write_sites = [], stripes._StripeWriter.write_sites
    monkeypatch.setattr(stripes._StripeWriter, "write_sites", lambda *own: seen.append(write_sites(*own)))
    return seen


def test_an_import_killed_anywhere_does_not_open_and_then_resumes(source, tmp_path, monkeypatch):
    total = steps_of(lambda: zgeno.import_variants(source, tmp_path / "counted", fields=FIELDS))
    encoded, redone = encoded_stripes(monkeypatch), []
    for point in [1, 2, *random.Random(0).sample(range(3, total - 3), 20)]:
        store = tmp_path / f"killed{point}"

        def job(store=store):
            zgeno.import_variants(source, store, fields=FIELDS)

        killed_at(point, job)
        with pytest.raises(StoreError):
            zgeno.open_dataset(store)
        encoded.clear()
        job()
        redone.append(len(encoded))
        assert files_of(store) == files_of(tmp_path / "expected"), point
    assert min(redone) == 0 < len(set(redone)) - 2


def test_a_killed_overwrite_leaves_the_old_store_or_the_new(source, tmp_path):
    store, expected = tmp_path / "store", zgeno.open_dataset(tmp_path / "expected")

    def old():
        zgeno.save(expected.isel(variants=slice(3)), store, overwrite=True)

    def job():
        zgeno.save(tmp_path / "expected", store, overwrite=True)

    old()
    total = steps_of(job)
    for point in [5, total // 2, *range(total - 7, total + 1)]:
        old()
        killed_at(point, job)
        assert not store.exists() or zgeno.open_dataset(store).call_genotype.values.shape[0] in (3, 150)
        job()
        assert zgeno.open_dataset(store).equals(expected)
        assert not list(tmp_path.glob(".*")) + list(store.glob("zgeno/claim*"))


def test_nothing_is_reused_once_an_input_or_an_option_changes(source, tmp_path, monkeypatch):
    store = tmp_path / "store"
    killed_at(150, lambda: zgeno.import_variants(source, store, fields=FIELDS))
    with pytest.raises(StoreError, match="different command"):
        zgeno.import_variants(source, store)
    source.write_text(random_vcf(4, 60, 6))
    zgeno.import_variants(source, store, fields=FIELDS)
    zgeno.import_variants(source, tmp_path / "fresh", fields=FIELDS)
    assert files_of(store) == files_of(tmp_path / "fresh")


def test_a_chunk_that_was_damaged_meanwhile_is_written_again(source, tmp_path):
    store = tmp_path / "store"
    killed_at(150, lambda: zgeno.import_variants(source, store, fields=FIELDS))
    (store / "call_genotype/c.0.0.0").write_bytes(b"")
    zgeno.import_variants(source, store, fields=FIELDS)
    assert files_of(store) == files_of(tmp_path / "expected")


@pytest.mark.parametrize("codecs", ["compact", "portable"])
def test_a_full_disk_leaves_a_copy_that_resumes(codecs, source, tmp_path, monkeypatch, caplog):
    def fill(step):
        if step > 120:
            raise OSError(errno.ENOSPC, "No space left on device")

    def job():
        zgeno.save(zgeno.select(zgeno.open_dataset(tmp_path / "expected"), min_ac=1), tmp_path / "copy", codecs=codecs)

    with pytest.MonkeyPatch.context() as patch:
        count_steps(patch, fill)
        with pytest.raises(OSError, match="No space"):
            job()
    assert "Run the same command again" in caplog.text
    with pytest.raises(StoreError, match="incomplete"):
        zgeno.open_dataset(tmp_path / "copy")
    caplog.set_level(logging.INFO)
    encoded = encoded_stripes(monkeypatch)
    job()
    ds = zgeno.open_dataset(tmp_path / "copy")
    assert "Resuming" in caplog.text
    assert len(encoded) < len(ds.call_genotype.chunks[0])
    assert ds.call_AD.equals(zgeno.select(zgeno.open_dataset(tmp_path / "expected"), min_ac=1).call_AD)


def test_of_several_writers_one_wins_and_the_others_are_told(source, tmp_path):
    outcomes, start = [], threading.Barrier(4)

    def write():
        start.wait()
        try:
            outcomes.append(zgeno.import_variants(source, tmp_path / "store", fields=FIELDS))
        except StoreError as error:
            outcomes.append(error)

    writers = [threading.Thread(target=write) for _ in range(4)]
    for action in ("start", "join"):
        for writer in writers:
            getattr(writer, action)()
    assert (len(outcomes), outcomes.count(None)) == (4, 1)
    assert files_of(tmp_path / "store") == files_of(tmp_path / "expected")


def test_a_writer_on_another_machine_is_known_by_its_heartbeat(source, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.1)
    store, stalled = tmp_path / "store", threading.Event()
    holds = claims.Claim.holds
    monkeypatch.setattr(claims.Claim, "holds", lambda own: holds(own) and not (stalled.is_set() and not own.number))
    with pytest.raises(StoreError, match="took over"), create_store(store, "first", False, None) as draft:
        claim = store / "zgeno/claim.json"
        claim.write_text(json.dumps(json.loads(claim.read_text()) | {"machine": "elsewhere"}))
        with pytest.raises(StoreError, match="being written"):
            zgeno.import_variants(source, store, fields=FIELDS, overwrite=True)
        stalled.set()
        zgeno.import_variants(source, store, fields=FIELDS, overwrite=True)
        stalled.clear()
        with pytest.raises(StoreError, match="took over"):
            draft.put("call_genotype/c.0.0.0", b"late")
        draft.commit({}, [], [], {})
    assert files_of(store) == files_of(tmp_path / "expected")


def test_a_zip_is_packed_from_the_finished_store(source, tmp_path):
    zgeno.import_variants(source, tmp_path / "store.zip", fields=FIELDS)
    with zipfile.ZipFile(tmp_path / "store.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != "zarr.json"}
    assert members == files_of(tmp_path / "expected")
    with zarr.storage.ZipStore(tmp_path / "store.zip") as packed:
        np.testing.assert_array_equal(
            zarr.open_group(packed, mode="r")["call_AD"][:], zgeno.open_dataset(tmp_path / "expected").call_AD
        )
    assert not list(tmp_path.glob(".*"))
    (tmp_path / "photos.zip").write_bytes(b"mine")
    with pytest.raises(StoreError, match="left alone"):
        zgeno.import_variants(source, tmp_path / "photos.zip", overwrite=True)


def test_an_import_to_object_storage_resumes(source, tmp_path, s3, monkeypatch):
    def fail(step):
        if step > 50:
            raise ConnectionResetError

    with pytest.MonkeyPatch.context() as patch:
        count_steps(patch, fail)
        with pytest.raises(ConnectionResetError):
            zgeno.import_variants(source, f"{s3}/store", fields=FIELDS)
    with pytest.raises(StoreError, match="incomplete"):
        zgeno.open_dataset(f"{s3}/store")
    encoded = encoded_stripes(monkeypatch)
    zgeno.import_variants(source, f"{s3}/store", fields=FIELDS)
    assert len(encoded) < 5
    assert zgeno.open_dataset(f"{s3}/store").equals(zgeno.open_dataset(tmp_path / "expected"))
    home = Location.of(f"{s3}/store")
    assert {path.removeprefix(f"{home.path}/") for path in home.fs.find(home.path)} == {
        "zarr.json",
        *files_of(tmp_path / "expected"),
    }


@dataclass(frozen=True)
class Fatal(vcf.VcfReader):
    """Kills the first process that is in the middle of the third stripe."""

    def batches(self, start, stop):
        for batch in super().batches(start, stop):
            yield batch
            if start == 74 and not (marker := Path(self.file.name).with_name("killed")).exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)


def test_an_import_outlives_a_worker(source, tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.setattr(vcf, "VcfReader", Fatal)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        zgeno.import_variants(source, tmp_path / "store", fields=FIELDS)
    assert (tmp_path / "killed").exists()
    assert zgeno.open_dataset(tmp_path / "store").equals(zgeno.open_dataset(tmp_path / "expected"))


def test_an_import_of_no_fields_is_not_resumed_as_one_of_all(source, tmp_path):
    killed_at(40, lambda: zgeno.import_variants(source, tmp_path / "store", fields=[]))
    with pytest.raises(StoreError, match="different command"):
        zgeno.import_variants(source, tmp_path / "store")
