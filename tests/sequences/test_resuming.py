"""A killed writer of sequences keeps the shards that it had finished."""

from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

import zgeno
from tests.sequences import zoo
from tests.servers import Server
from tests.store.kills import assert_ever_less, files_of, killed_at, work_left_by_kills
from zgeno.sequences import writer

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

WRITING = writer, "_write_shard"


@pytest.fixture
def reads(small, tmp_path):
    (path := tmp_path / "reads.fq").write_bytes(zoo.plain_text(zoo.records_of(0, 60, True)))
    return path


def test_an_import_killed_anywhere_resumes(reads, tmp_path):
    assert_ever_less(*work_left_by_kills(partial(zgeno.import_sequences, reads), tmp_path, 8, WRITING))


def test_an_import_from_a_web_server_resumes(reads, tmp_path):
    with Server(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        job = partial(zgeno.import_sequences, f"{server.url}/reads.fq")
        (calls,) = work_left_by_kills(job, tmp_path, 2, WRITING)
    assert calls[-1] < calls[0]


def test_a_copy_resumes(reads, store_of, tmp_path):
    job = partial(zgeno.copy_sequences, store_of(reads), codecs="portable")
    assert_ever_less(*work_left_by_kills(job, tmp_path, 6, WRITING))


def test_nothing_is_kept_once_the_input_has_changed(reads, store_of, tmp_path):
    job = partial(zgeno.import_sequences, reads, tmp_path / "store")
    killed_at(30, job)
    with pytest.raises(zgeno.StoreError, match="different command"):
        job(level=5)
    reads.write_bytes(zoo.plain_text(zoo.records_of(1, 60, True)))
    job()
    assert files_of(tmp_path / "store") == files_of(store_of(reads))
