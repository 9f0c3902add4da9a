"""The scan: count the records in each piece of an input, so that any task can start at any record.

Plain and bgzipped files are scanned in parallel where they lie. Standard input, pipes and ordinary gzip can
only be read from the start, so they are counted while they are spooled into pieces.
"""

import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numcodecs import zstd

from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.store import compression, parallel
from zgeno.store.compression import BGZF_BLOCK_BYTES, BGZF_END, BGZF_HEADER, GZIP_MAGIC, Packing, Pieces
from zgeno.store.lines import NEWLINE, RETURN, TextFile, find_record
from zgeno.store.locations import Location

PIECE_BYTES = 1 << 21  # of text: small enough to stay in cache between inflating and parsing
_RANGE_BYTES = 1 << 18, 1 << 25
_HEAD_BYTES = 64

Survey: TypeAlias = Callable[[Array], Any]  # what to note of a piece, knowing nothing of its neighbours
Surveyed: TypeAlias = tuple[Pieces, list[Any]]


class _Piece(NamedTuple):
    start: int  # in the file
    stop: int
    size: int  # unpacked
    found: Any


@dataclass(frozen=True)
class Spool(Location):
    """A stream that has been read and surveyed. It stands in for its source."""

    head: bytes
    surveyed: Surveyed


def scan(sources: Sequence[Location | None], scratch: Location) -> list[TextFile]:
    """Index the lines of each input. None stands for standard input."""
    return [_index(*own) for own in survey_all(sources, scratch, count_lines)]


def survey_all(sources: Sequence[Location | None], scratch: Location, survey: Survey) -> list[Surveyed]:
    """Each input's pieces, and what `survey` says of each."""
    files: dict[int, Surveyed] = {}
    ranges: list[tuple[Location, Packing, int, int]] = []
    seekable: dict[int, tuple[Location, Packing, int, slice]] = {}
    for number, source in enumerate(sources):
        if isinstance(source, Spool):
            files[number] = source.surveyed
            continue
        packing = _packing(source) if source else None
        if source is None or packing is None:
            files[number] = spool(source, scratch / str(number), lambda head: survey).surveyed
            continue
        size = source.size()
        step = int(np.clip(size // (8 * parallel.worker_count()), *_RANGE_BYTES))
        first = len(ranges)
        ranges += [(source, packing, start, min(start + step, size)) for start in range(0, size, step)]
        seekable[number] = source, packing, size, slice(first, len(ranges))
    scanned = parallel.run(partial(_scan_range, survey), ranges, "Counting records")
    for number, (source, packing, size, own) in seekable.items():
        pieces = [piece for part in scanned[own] for piece in part]
        if [0, *(piece.stop for piece in pieces)] != [*(piece.start for piece in pieces), size]:
            raise compression.damaged(source.name, "its blocks do not follow one another")
        files[number] = _tabulated(source, source.name, packing, pieces)
    return [files[number] for number in range(len(sources))]


def is_stream(source: Location | None) -> bool:
    """Standard input, a pipe or a device, which can be read only once."""
    return source is None or (
        source.is_local
        and os.path.exists(source.path)
        and not (os.path.isfile(source.path) or os.path.isdir(source.path))
    )


def _packing(source: Location) -> Packing | None:
    """How the file is packed, or None if it must be read from its start."""
    if is_stream(source):
        return None
    size = source.size()
    with source.as_input():
        head = source.read(0, min(size, _HEAD_BYTES))
    if not BGZF_HEADER.match(head):
        return None if head.startswith(GZIP_MAGIC) else Packing.PLAIN
    compression.check_bgzf_end(source.read(max(0, size - len(BGZF_END)), size), source.name)
    return Packing.BGZF


def _scan_range(survey: Survey, task: tuple[Location, Packing, int, int]) -> list[_Piece]:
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
    text = np.empty(max(PIECE_BYTES, BGZF_BLOCK_BYTES), np.uint8)
    pieces = []
    for at, end, size in spans:
        compression.unpack(packing, memoryview(data)[at:end], text.data[:size], source.name)
        pieces.append(_Piece(start + at, start + end, size, survey(text[:size]) if size else None))
    return pieces


def _tabulated(data: Location, name: str, packing: Packing, pieces: list[_Piece]) -> Surveyed:
    pieces = [piece for piece in pieces if piece.size]
    table = np.array([piece[:3] for piece in pieces], np.int64).reshape(-1, 3)
    return Pieces(data, name, packing, *table.T), [piece.found for piece in pieces]


def count_lines(text: Array) -> tuple[int, int, int, int]:
    """A piece's newlines, the records that start after one of them, and its first and last bytes."""
    _, records, newlines = find_record(text, 0, len(text), False, len(text))
    return newlines, records, int(text[0]), int(text[-1])


def _index(pieces: Pieces, counts: list[Any]) -> TextFile:
    newlines, records, first_byte, last_byte = np.array(counts, np.int64).reshape(-1, 4).T
    opens_line = np.append(True, last_byte == NEWLINE)
    records = records + (opens_line[:-1] & (first_byte != NEWLINE) & (first_byte != RETURN))
    return TextFile(
        **vars(pieces), opens_line=opens_line, lines_before=offsets_from(newlines), records_before=offsets_from(records)
    )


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
    with nullcontext(sys.stdin.buffer) if source is None else source.stream() as stream:
        head = stream.read(_HEAD_BYTES)
        raw = _Tail(head, stream)
        with compression.reporting_damage(name):
            yield io.BufferedReader(compression.inflating(raw) if head.startswith(GZIP_MAGIC) else raw)
        if BGZF_HEADER.match(head):
            compression.check_bgzf_end(raw.tail, name)


def spool(source: Location | None, place: Location, survey_for: Callable[[bytes], Survey]) -> Spool:
    """Read a stream into `place`. Its first bytes, once inflated, choose the survey."""
    name, head = source.name if source else "standard input", b""
    pieces: list[_Piece] = []
    pending: deque[Future[tuple[int, Any, bytes]]] = deque()

    def pack(text: Array) -> tuple[int, Any, bytes]:
        return len(text), survey_for(head)(text), zstd.compress(text, 1)

    with (
        _open_text(source, name) as stream,
        place.fs.open(place.path, "wb") as file,
        ThreadPoolExecutor(2) as packers,
        parallel.progress_bar("Spooling", None),
    ):
        while True:
            text = np.empty(PIECE_BYTES, np.uint8)
            if size := stream.readinto(text.data):
                head = head or text[: min(size, _HEAD_BYTES)].tobytes()
                pending.append(packers.submit(pack, text[:size]))
            while len(pending) > (4 if size else 0):
                unpacked, found, packed = pending.popleft().result()
                start = pieces[-1].stop if pieces else 0
                pieces.append(_Piece(start, start + file.write(packed), unpacked, found))
            if not size:
                break
    return Spool(place.fs, place.path, name, head, _tabulated(place, name, Packing.SPOOL, pieces))
