"""The scan: count the records in each piece of a text input, so that any task can start at any record.

Plain and bgzipped files are scanned in parallel where they lie. Standard input, pipes and ordinary gzip can
only be read from the start, so they are counted while they are spooled into pieces.
"""

import io
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numcodecs import zstd

from zgeno.errors import InputError
from zgeno.kernels import offsets_from
from zgeno.store import compression, parallel
from zgeno.store.compression import BGZF_BLOCK_BYTES, BGZF_END, BGZF_HEADER, GZIP_MAGIC, Packing
from zgeno.store.lines import NEWLINE, RETURN, TextFile, find_record
from zgeno.store.locations import Location

PIECE_BYTES = 1 << 21  # of text: small enough to stay in cache between inflating and parsing
_RANGE_BYTES = 1 << 18, 1 << 25


class _Piece(NamedTuple):
    start: int  # in the file
    stop: int
    size: int  # of its text
    newlines: int
    records: int  # that start after one of its own newlines
    first_byte: int
    last_byte: int


def scan(sources: Sequence[Location | None], scratch: Location) -> list[TextFile]:
    """Index each input. None stands for standard input."""
    files: dict[int, TextFile] = {}
    ranges: list[tuple[Location, Packing, int, int]] = []
    seekable: dict[int, tuple[Location, Packing, int, slice]] = {}
    for number, source in enumerate(sources):
        packing = _packing(source) if source else None
        if source is None or packing is None:
            files[number] = _spool(source, scratch / str(number))
            continue
        size = source.size()
        step = int(np.clip(size // (8 * parallel.worker_count()), *_RANGE_BYTES))
        first = len(ranges)
        ranges += [(source, packing, start, min(start + step, size)) for start in range(0, size, step)]
        seekable[number] = source, packing, size, slice(first, len(ranges))
    scanned = parallel.run(_scan_range, ranges, "Counting records")
    for number, (source, packing, size, own) in seekable.items():
        pieces = [piece for part in scanned[own] for piece in part]
        if [0, *(piece.stop for piece in pieces)] != [*(piece.start for piece in pieces), size]:
            raise compression.damaged(source.name, "its blocks do not follow one another")
        files[number] = _index(source, source.name, packing, pieces)
    return [files[number] for number in range(len(sources))]


def _packing(source: Location) -> Packing | None:
    """How the file is packed, or None if it must be read from its start."""
    if (
        source.is_local
        and os.path.exists(source.path)
        and not (os.path.isfile(source.path) or os.path.isdir(source.path))
    ):
        return None
    size = source.size()
    with source.as_input():
        head = source.read(0, min(size, 64))
    if not BGZF_HEADER.match(head):
        return None if head.startswith(GZIP_MAGIC) else Packing.PLAIN
    compression.check_bgzf_end(source.read(max(0, size - len(BGZF_END)), size), source.name)
    return Packing.BGZF


def _scan_range(task: tuple[Location, Packing, int, int]) -> list[_Piece]:
    source, packing, start, stop = task
    spans: list[tuple[int, int, int]] = []
    if packing is Packing.PLAIN:
        data = source.read(start, stop)
        spans = [(at, end := min(at + PIECE_BYTES, len(data)), end - at) for at in range(0, len(data), PIECE_BYTES)]
    else:
        data = source.read(start, stop + BGZF_BLOCK_BYTES)
        for at, end, size in compression.bgzf_blocks(data, stop - start, start == 0, source.name):
            if spans and spans[-1][2] + size <= PIECE_BYTES:
                spans[-1] = spans[-1][0], end, spans[-1][2] + size
            else:
                spans.append((at, end, size))
    text = np.empty(PIECE_BYTES, np.uint8)
    pieces = []
    for at, end, size in spans:
        compression.unpack(packing, memoryview(data)[at:end], text.data[:size], source.name)
        pieces.append(_count(start + at, start + end, text[:size]))
    return pieces


def _count(start: int, stop: int, text: np.ndarray) -> _Piece:
    _, records, newlines = find_record(text, 0, len(text), False, len(text))
    return _Piece(start, stop, len(text), newlines, records, *(map(int, text[[0, -1]]) if len(text) else (0, 0)))


def _index(data: Location, name: str, packing: Packing, pieces: list[_Piece]) -> TextFile:
    table = np.array([piece for piece in pieces if piece.size], np.int64).reshape(-1, len(_Piece._fields))
    start, stop, size, newlines, records, first_byte, last_byte = table.T
    opens_line = np.append(True, last_byte == NEWLINE)
    records = records + (opens_line[:-1] & (first_byte != NEWLINE) & (first_byte != RETURN))
    return TextFile(data, name, packing, start, stop, size, opens_line, offsets_from(newlines), offsets_from(records))


class _Tail(io.RawIOBase):
    """Gives back the bytes that were read to recognise a stream, and remembers how the stream ends."""

    def __init__(self, head: bytes, stream: IO[bytes]) -> None:
        self._head, self._stream, self.tail = head, stream, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        data = data or self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self.tail = (self.tail + data[-len(BGZF_END) :])[-len(BGZF_END) :]
        return len(data)


@contextmanager
def _open_text(source: Location | None, name: str) -> Iterator[Any]:
    if source is None and sys.stdin.isatty():
        raise InputError("Standard input is a terminal. Pipe a file into it, or name one.")
    stream = sys.stdin.buffer if source is None else source.fs.open(source.path, "rb")
    try:
        head = stream.read(64)
        raw = _Tail(head, stream)
        with compression.reporting_damage(name):
            yield io.BufferedReader(compression.inflating(raw) if head.startswith(GZIP_MAGIC) else raw)
        if BGZF_HEADER.match(head):
            compression.check_bgzf_end(raw.tail, name)
    finally:
        if source is not None:
            stream.close()


def _spool(source: Location | None, spool: Location) -> TextFile:
    name = source.name if source else "standard input"
    pieces: list[_Piece] = []
    pending: deque[Future[tuple[_Piece, bytes]]] = deque()

    def pack(text: np.ndarray) -> tuple[_Piece, bytes]:
        return _count(0, 0, text), zstd.compress(text, 1)

    with (
        _open_text(source, name) as stream,
        spool.fs.open(spool.path, "wb") as file,
        ThreadPoolExecutor(2) as packers,
        parallel.progress_bar("Spooling", None),
    ):
        while True:
            text = np.empty(PIECE_BYTES, np.uint8)
            if size := stream.readinto(text.data):
                pending.append(packers.submit(pack, text[:size]))
            while len(pending) > (4 if size else 0):
                piece, packed = pending.popleft().result()
                start = pieces[-1].stop if pieces else 0
                pieces.append(piece._replace(start=start, stop=start + file.write(packed)))
            if not size:
                break
    return _index(spool, name, Packing.SPOOL, pieces)
