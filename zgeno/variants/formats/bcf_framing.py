"""Finding the records of a BCF file without an index, and reading any range of them.

Only the lengths of the record before it tell where a record starts. To count in parallel all the same, each piece is
walked from the first place that looks like a record. The walks are then chained from the header, and a piece whose
guess was wrong is walked again, so a guess costs time at worst.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zgeno.errors import InputError
from zgeno.kernels import Array, int64, kernel, offsets_from
from zgeno.store import compression
from zgeno.store.compression import Pieces
from zgeno.store.lines import SLACK
from zgeno.variants.formats.bcf_layout import (
    CHARACTER,
    FIXED_BYTES,
    LENGTH_BYTES,
    LONG,
    MAGIC,
    MAX_RECORD_BYTES,
    OLD_VERSION,
    VERSION,
)

RUN_BYTES = 1 << 23
_PREAMBLE_BYTES = len(MAGIC + VERSION) + 4
_A, _Z = b"az"


class Walk(NamedTuple):
    """The records that start in a piece, if one starts at `first`."""

    first: int
    records: int
    end: int  # where the next starts, or the last if the piece cuts its lengths; -1 after impossible lengths
    head: bytes  # the piece's own edges, for lengths that lie across two
    tail: bytes


def is_bcf(head: bytes) -> bool:
    return head.startswith(MAGIC)


def survey(data: Array, first: int | None = None) -> Walk:
    first = _guess_first(data) if first is None else first
    bounds, end = _walk(data, first, len(data), len(data))
    records = len(bounds) - 1 + (bounds[-1] < len(data))
    return Walk(first, int(records), end, data[:LENGTH_BYTES].tobytes(), data[-LENGTH_BYTES:].tobytes())


def read_preamble(pieces: Pieces) -> tuple[bytes, bytes, int]:
    """The version, the text of the header, and where the records start."""
    data, unpacked = bytearray(), map(pieces.unpacked, range(len(pieces.sizes)))

    def read(size: int) -> bytes:
        while len(data) < size and (piece := next(unpacked, None)) is not None:
            data.extend(piece.data)
        return bytes(data[:size])

    opening = read(_PREAMBLE_BYTES)
    version, size = opening[len(MAGIC) : -4], _PREAMBLE_BYTES + int.from_bytes(opening[-4:], "little")
    if not is_bcf(opening):
        hint = " If it is VCF, say --format vcf." if opening else " It is empty."
        raise InputError(f"{pieces.name} is not BCF: it does not start with 'BCF'.{hint}")
    if len(opening) == _PREAMBLE_BYTES and version not in (VERSION, OLD_VERSION):
        raise InputError(f"{pieces.name} is not BCF 2.1 or 2.2. Convert it to VCF with the program that wrote it.")
    if size > pieces.sizes.sum():
        raise InputError(f"{pieces.name} is cut short within its header. Copy or download it again.")
    return version, read(size)[_PREAMBLE_BYTES:], size


@dataclass(frozen=True, eq=False)
class RecordFile:
    pieces: Pieces
    firsts: Array  # where each piece's first record starts, if it has one
    records_before: Array

    @classmethod
    def chain(cls, pieces: Pieces, walks: list[Walk], position: int) -> RecordFile:
        """Follow the records from `position`, the end of the header."""
        firsts, counts = np.zeros((2, len(walks)), np.int64)
        recent = b""
        for piece, (walk, size) in enumerate(zip(walks, pieces.sizes.tolist(), strict=True)):
            if position < 0 and len(lengths := (recent[position:] + walk.head)[:LENGTH_BYTES]) == LENGTH_BYTES:
                if (whole := _record_bytes(np.frombuffer(bytearray(lengths), np.uint8), 0)) < 0:
                    raise _impossible(pieces, counts.sum())
                position += whole
            if 0 <= position < size:
                own = walk if walk.first == position else survey(pieces.unpacked(piece), position)
                firsts[piece], counts[piece], position = own.first, own.records, own.end
                if position < 0:
                    raise _impossible(pieces, counts.sum())
            position, recent = position - size, (recent + walk.tail)[-LENGTH_BYTES:]
        if position:
            raise InputError(
                f"{pieces.name}, record {counts.sum()}: the file ends within it, and is cut short or damaged. "
                "Copy or download it again."
            )
        return cls(pieces, firsts, offsets_from(counts))

    @property
    def records(self) -> int:
        return int(self.records_before[-1])

    def read(self, start: int, stop: int) -> Iterator[tuple[Array, Array]]:
        """Runs of the records from `start` up to `stop`: a buffer, which is reused, and where in it each starts."""
        if start >= stop:
            return
        pieces = self.pieces
        first, last = (int(piece) - 1 for piece in np.searchsorted(self.records_before, [start, stop], "right"))
        last, position, number = min(last, len(pieces.sizes) - 1), int(self.firsts[first]), self.records_before[first]
        data, held = np.empty(RUN_BYTES + SLACK, np.uint8), 0
        for piece, packed in pieces.packed(first, last + 1):
            end = held + int(pieces.sizes[piece])
            if end + SLACK > len(data):
                data, old = np.empty(2 * end + SLACK, np.uint8), data
                data[:held] = old[:held]
            compression.unpack(pieces.packing, packed, data.data[held:end], pieces.name)
            held = end
            if piece < last and held + pieces.sizes[piece + 1] <= RUN_BYTES:
                continue
            bounds, _ = _walk(data, position, held, stop - number)
            if len(starts := bounds[max(0, start - number) : -1]):
                yield data, starts
            if len(bounds) > 1:
                number, position, held = number + len(bounds) - 1, 0, held - int(bounds[-1])
                data[:held] = data[bounds[-1] : end]
        if number < stop:
            raise InputError(f"{pieces.name} changed while it was being read.")


def _impossible(pieces: Pieces, record: int) -> InputError:
    return InputError(
        f"{pieces.name}, record {record}: its length is impossible, so it or the one before it is damaged. "
        "Copy or download the file again."
    )


@kernel
def _record_bytes(data: Array, start: int) -> int:
    """The whole size of a record, or -1 if its lengths are impossible."""
    site = calls = 0
    for byte in range(4):
        site |= int64(data[start + byte]) << 8 * byte
        calls |= int64(data[start + 4 + byte]) << 8 * byte
    size = LENGTH_BYTES + site + calls
    return size if LENGTH_BYTES + site >= FIXED_BYTES and size <= MAX_RECORD_BYTES else -1


@kernel
def _walk(data: Array, position: int, stop: int, most: int) -> tuple[Array, int]:
    """The bounds of at `most` so many whole records, and the `end` of a `Walk`."""
    bounds, count = np.empty(min(most, (stop - position) // FIXED_BYTES) + 1, np.int64), 0
    bounds[0] = position
    while count < most and position + LENGTH_BYTES <= stop:
        size = _record_bytes(data, position)
        if size < 0:
            return bounds[: count + 1], -1
        position += size
        if position <= stop:
            count += 1
            bounds[count] = position
    return bounds[: count + 1], position


@kernel
def _guess_first(data: Array) -> int:
    """The first place with a modest contig and count of alleles, and then an ID and a REF that are text."""
    for start in range(data.size - 2 * FIXED_BYTES):
        name = start + FIXED_BYTES
        if data[name] & 15 != CHARACTER or data[start + 11] or data[start + 27] or not data[start + 26]:
            continue
        is_long = data[name] >> 4 == LONG
        ref = name + (3 + int64(data[name + 2]) if is_long else 1 + int64(data[name] >> 4))
        if ref + 4 > data.size or data[ref] & 15 != CHARACTER or _record_bytes(data, start) < ref - start:
            continue
        is_base = data[ref] >> 4 == LONG or (data[ref] >> 4 > 0 and _A <= data[ref + 1] | 32 <= _Z)
        has_keys, has_calls = data[name - 1] > 0, data[start + 4 : start + LENGTH_BYTES].any()
        if is_base and not data[start + 3] and (has_keys or not has_calls):
            return start
    return data.size
