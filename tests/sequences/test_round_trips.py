import gzip
import io
import logging
import lzma
import random
import sys

import pytest
import zarr

import zgeno
from tests.sequences.zoo import plain_text, ragged_text, records_of, regular_text
from zgeno.cli.main import run
from zgeno.codecs.frames import zstd
from zgeno.sequences import schema
from zgeno.sequences.records import Record
from zgeno.sequences.writer import Writer
from zgeno.store import bgzf, streams
from zgeno.store.compression import BGZF_END
from zgeno.store.locations import Location
from zgeno.store.outputs import Outputs

pytestmark = pytest.mark.usefixtures("small")
both_formats = pytest.mark.parametrize("fastq", [False, True])
PACKERS = {
    "gz": gzip.compress,
    "bgz": lambda text: b"".join(bgzf.compress(text[at : at + 40]) for at in range(0, len(text), 40)) + BGZF_END,
    "zst": zstd.compress,
    "xz": lzma.compress,
}


@both_formats
@pytest.mark.parametrize("seed", range(12))
def test_regular_files_come_back_byte_for_byte(store_of, text_of, caplog, seed, fastq):
    caplog.set_level(logging.INFO)
    records = records_of(seed, [1, 16, 46, 70][seed % 4], fastq)
    store = store_of(text := regular_text(records, seed))
    assert list(zgeno.open_sequences(store)) == records
    assert text_of(store) == text
    assert "ragged" not in caplog.text


@both_formats
@pytest.mark.parametrize("seed", range(8))
def test_ragged_files_keep_their_records(store_of, text_of, caplog, seed, fastq):
    caplog.set_level(logging.INFO)
    records = records_of(seed, 30, fastq)
    store = store_of(ragged_text(records, seed))
    assert "ragged lines" in caplog.text
    assert list(zgeno.open_sequences(store)) == records
    assert list(zgeno.open_sequences(store_of(text_of(store)))) == records


@pytest.mark.parametrize(
    ("text", "is_exact"),
    [
        (b">a", True),
        (b">\nAC\n>\n", True),
        (b">a\r\nACG\r\nT", True),
        (b">a caf\xe9\nAC\n>\xe9\nG\n", True),
        (b">a\nAC\n\n\n", True),
        (b"@a\nAC\n+\n@+\n@b\n\n+\n\n", True),
        (b"@a\nAC\nGT\n+\n@I\n+I", True),
        (b"\n>a\nAC\n", False),
        (b">a\nAC\nG\nT\n", False),
        (b">a\nAC\nGTA\n", False),
        (b">a\nAC\n\nGT\n", False),
        (b">a\n\nAC\n", False),
        (b">a\nAC \n", False),
        (b">a\nAC\r\n", False),
        (b">\ta\nAC\n", False),
        (b">a\nAC\r", False),
        (b"@a\n+\n@b\nA\n+\nI\n", False),
        (b"@a\nACGT\n+\nII\n@I\n", False),
        (b"@a\n\n+\n", False),
        (b"@a\nAAAAAAAAAA\n+\nII\n@I\nII\n+I\nII\n", False),
    ],
)
def test_a_note_tells_of_every_file_that_will_not_come_back_exactly(store_of, text_of, caplog, text, is_exact):
    caplog.set_level(logging.INFO)
    store = store_of(text)
    assert (text_of(store) == text) == is_exact == ("ragged" not in caplog.text)
    assert text_of(store).translate(None, b" \t\r\n") == text.translate(None, b" \t\r\n")


@pytest.mark.parametrize("packing", PACKERS)
def test_compressed_inputs_and_outputs(store_of, text_of, monkeypatch, packing):
    text = regular_text(records_of(1, 20, True), 1)
    packed = PACKERS[packing](text[:1000]) + PACKERS[packing](text[1000:])
    assert text_of(store_of(packed)) == text
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    store = store_of("-")
    unpack = {"zst": zstd.decompress, "xz": lzma.decompress}.get(packing, gzip.decompress)
    assert unpack(text_of(store, f"out.fq.{packing}")) == text


@pytest.mark.parametrize(("packing", "length"), [("zst", 50_000), ("gz", 9), ("bgz", 9), ("xz", 9)])
def test_standard_input_is_known_by_its_first_bytes(text_of, tmp_path, monkeypatch, packing, length):
    text = b">a\n%s\n" % bytes(random.Random(0).choices(b"ACGT", k=length))
    monkeypatch.setattr(streams, "_GLIMPSE_BYTES", 1 << 15)
    packed = PACKERS[packing](text) * 3
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(packed), 8)))
    assert run(["import", "-", "-o", str(tmp_path / "a.zarr")]) == 0
    assert text_of(tmp_path / "a.zarr") == text * 3


@pytest.mark.parametrize("chunks", [0.5, 1, 2])
def test_chunks_as_large_as_a_shard(store_of, text_of, chunks):
    text = b">a\n%s\n" % (b"A" * int(chunks * schema.SHARD_BYTES))
    assert text_of(store_of(text, chunk_size=schema.SHARD_BYTES)) == text


def test_bgzip_followed_by_gzip(store_of, text_of):
    text = plain_text(records_of(2, 20, False))
    assert text_of(store_of(PACKERS["bgz"](text[:900]) + gzip.compress(text[900:]) + bytes(9))) == text


def test_several_files_follow_one_another(store_of, text_of, tmp_path):
    for name, text in {"a": b"\xef\xbb\xbf>a\nAC", "empty": b"", "b": gzip.compress(b">b\nGT\n")}.items():
        (tmp_path / name).write_bytes(text)
    assert text_of(store_of([tmp_path / "a", tmp_path / "empty", tmp_path / "b"])) == b">a\nAC\n>b\nGT\n"


@both_formats
@pytest.mark.parametrize("width", [0, 1, 60, 5000])
def test_export_can_rewrap_and_drop_qualities(store_of, text_of, fastq, width):
    records = records_of(3, 20, fastq)
    store = store_of(plain_text(records, 7))
    assert text_of(store, width=width) == plain_text(records, width)
    assert text_of(store, "out.fa", width=width) == plain_text([Record(*own[:3]) for own in records], width)


@pytest.mark.parametrize(
    "options",
    [{}, {"level": 15, "chunk_size": 100}, {"codecs": "portable"}, {"compressor": "lzma:1"}, {"compressor": "blosc"}],
)
def test_every_coding_is_read_by_zgeno_and_by_zarr(store_of, text_of, tmp_path, options):
    records = records_of(4, 30, True)
    text = regular_text(records, 4)
    zgeno.copy_sequences(store_of(text, compressor="gzip"), tmp_path / "copy.zarr", **options)
    for store in store_of(text, **options), tmp_path / "copy.zarr":
        assert text_of(store) == text
        assert zgeno.open_sequences(store).records(own.id for own in records) == records
        assert zgeno.verify(store)["bytes"] == zgeno.info(store)["bytes"]
        group = zarr.open_group(store, mode="r")
        for name, offsets, field in ("ids", "id", 0), ("residues", "residue", 2), ("qualities", "residue", 3):
            data, bounds = group[name][:].tobytes(), group[f"{offsets}_offsets"][:]
            assert [data[bounds[i] : bounds[i + 1]].decode() for i in range(30)] == [own[field] for own in records]
    codecs = {codec for own in zgeno.info(store)["arrays"].values() for codec in own["codecs"]}
    assert any(codec.startswith("zgeno.") for codec in codecs) == (not {"codecs", "compressor"} & set(options))


@pytest.mark.parametrize("name", ["chr17.hg19.part.fa", "example_dos.fastq", "tricky.fastq", "zero_length.fastq"])
def test_public_files(public, store_of, text_of, name):
    assert text_of(store_of(public / "sequences" / name)) == (public / "sequences" / name).read_bytes()


def test_on_a_cluster(s3, store_of, text_of, monkeypatch):
    from distributed import Client

    text = regular_text(records_of(5, 12, True), 5)
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        store = store_of(text)
        assert text_of(store) == text
        zgeno.copy_sequences(store, f"{s3}/clustered.zarr")
        monkeypatch.delattr(Outputs, "open")  # so the client can write nothing
        monkeypatch.delattr(Writer, "write")
        zgeno.export_sequences(f"{s3}/clustered.zarr", f"{s3}/clustered.fq.gz")
        zgeno.import_sequences(f"{s3}/clustered.fq.gz", f"{s3}/imported.zarr")
        zgeno.copy_sequences(f"{s3}/imported.zarr", f"{s3}/copied.zarr")
    monkeypatch.undo()
    assert text_of(f"{s3}/copied.zarr") == text
    assert gzip.decompress(Location.of(f"{s3}/clustered.fq.gz").read()) == text


def test_a_copy_keeps_saved_data(store_of, text_of):
    store = store_of(b">a\nAC\n")
    zgeno.put_data(store, "labels", {"a": [1, 2]})
    zgeno.copy_sequences(store, store, codecs="portable", overwrite=True)
    assert zgeno.get_data(store, "labels") == {"a": [1, 2]}
    assert text_of(store) == b">a\nAC\n"
    zgeno.verify(store)
