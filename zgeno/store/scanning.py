"""The scan: count the records in each piece of an input, so that any task can start at any record.

Plain and bgzipped files are scanned in parallel where they lie. Standard input, pipes, ordinary gzip, zstd and xz can
only be read from the start, so they are counted while they are spooled into pieces.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numcodecs import zstd

from zgeno.kernels import Array, offsets_from
from zgeno.store import compression, parallel, streams
from zgeno.store.compression import BGZF_BLOCK_BYTES, BGZF_END, BGZF_HEADER, Packing, Pieces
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
            spooling = partial(spool, source, scratch / str(number), lambda head: survey)
            files[number] = (parallel.near(source, spooling) if source else spooling()).surveyed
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


def _packing(source: Location) -> Packing | None:
    """How the file is packed, or None if it must be read from its start."""
    if streams.is_stream(source):
        return None
    size = source.size()
    with source.as_input():
        head = source.read(0, min(size, _HEAD_BYTES))
    if not BGZF_HEADER.match(head):
        return None if streams.is_compressed(head) else Packing.PLAIN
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


def _pieces_of(source: Location | None) -> Generator[Array, None, None]:
    text, size = np.empty(PIECE_BYTES, np.uint8), 0
    for block in streams.blocks_of(source, parallel.worker_count()):
        rest = np.frombuffer(block, np.uint8)
        while size + len(rest) >= PIECE_BYTES:
            text[size:], rest = np.split(rest, [PIECE_BYTES - size])
            yield text
            text, size = np.empty(PIECE_BYTES, np.uint8), 0
        text[size : (size := size + len(rest))] = rest
    if size:
        yield text[:size]


def spool(source: Location | None, place: Location, survey_for: Callable[[bytes], Survey]) -> Spool:
    """Read a stream into `place`. Its first bytes, once inflated, choose the survey."""
    name, texts, pieces = streams.name_of(source), _pieces_of(source), list[_Piece]()
    with closing(texts), place.fs.open(place.path, "wb") as file, parallel.here():
        first = list(islice(texts, 1))
        head = first[0][:_HEAD_BYTES].tobytes() if first else b""
        pack = partial(_pack, survey_for(head))
        for size, found, packed in parallel.in_order(pack, chain(first, texts), "Spooling", 2):
            start = pieces[-1].stop if pieces else 0
            pieces.append(_Piece(start, start + file.write(packed), size, found))
    return Spool(place.fs, place.path, name, head, _tabulated(place, name, Packing.SPOOL, pieces))


def _pack(survey: Survey, text: Array) -> Iterator[tuple[int, Any, bytes]]:
    yield len(text), survey(text), zstd.compress(text, 1)
