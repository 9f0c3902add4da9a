"""The tabix or CSI index of a bgzipped VCF or a BCF file, built from what its writer knows."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from zgeno.kernels import Array
from zgeno.store import bgzf
from zgeno.store.compression import BGZF_END
from zgeno.variants import schema
from zgeno.variants.batch import Categories

TABIX, CSI = ".tbi", ".csi"
_WINDOW_BITS, _TABIX_DEPTH, _MOST_DEPTH = 14, 5, 9
_VCF_PRESET = 2, 1, 2, 0, ord("#"), 0


class Runs(NamedTuple):
    """Consecutive records of one contig and bin. A bin is an aligned span of 8^height windows."""

    contigs: Categories
    table: Array  # rows of: height, span, first begin, last begin, greatest end, records, start and stop offsets
    ascends: bool

    @classmethod
    def of(cls, columns: dict[str, Any], offsets: Array) -> Runs:
        """`offsets` holds the virtual offset of each record, and of the end of the last."""
        contigs, positions, lengths = (columns[name] for name in (schema.CONTIG, schema.POSITION, schema.LENGTH))
        begins = np.maximum(positions, 1) - 1
        lasts = np.maximum(begins, positions + lengths - 2)
        differing = (begins ^ lasts) >> _WINDOW_BITS
        heights = np.searchsorted(8 ** np.arange(17), differing, "right")
        spans = begins >> (_WINDOW_BITS + 3 * heights)
        other_contig = np.diff(contigs.codes) != 0
        starts = np.flatnonzero(np.append(True, other_contig | (np.diff(heights) != 0) | (np.diff(spans) != 0)))
        stops = np.append(starts[1:], len(begins))
        own = heights[starts], spans[starts], begins[starts], begins[stops - 1], np.maximum.reduceat(lasts, starts)
        table = np.column_stack([*own, stops - starts, offsets[starts], offsets[stops]])
        return cls(
            Categories(contigs.codes[starts], contigs.names),
            table,
            bool((other_contig | (np.diff(positions) >= 0)).all()),
        )


class IndexBuilder:
    def __init__(self, contigs: list[str] | None) -> None:
        """BCF numbers `contigs` as its header does. For VCF they are None, and the index names them."""
        self._for_bcf = contigs is not None
        self._contigs = {name: number for number, name in enumerate(contigs or ())}
        self._codes, self._tables, self._ascends = [np.empty(0, np.int32)], [np.empty((0, 8), np.int64)], True

    def add(self, runs: Runs, file_offset: int) -> None:
        used, first = np.unique(runs.contigs.codes, return_index=True)
        numbers = np.zeros(len(runs.contigs.names), np.int32)
        for code in used[np.argsort(first)]:
            numbers[code] = self._contigs.setdefault(runs.contigs.names[code], len(self._contigs))
        self._codes.append(numbers[runs.contigs.codes])
        self._tables.append(runs.table + np.array([0] * 6 + [file_offset << 16] * 2))
        self._ascends &= runs.ascends

    def finish(self) -> tuple[str, bytes] | None:
        """The index's suffix and bytes, or None if the records are not sorted. Tabix's own ends at 2^29."""
        codes, table = np.concatenate(self._codes), np.concatenate(self._tables)
        changes = np.flatnonzero(np.diff(codes, prepend=-1))
        in_order = ((np.diff(codes) != 0) | (table[1:, 2] >= table[:-1, 3])).all()
        depth = max(_TABIX_DEPTH, -(-(int(table[:, 4].max(initial=0)).bit_length() - _WINDOW_BITS) // 3))
        if not (self._ascends and in_order) or len(changes) > len(set(codes[changes])) or depth > _MOST_DEPTH:
            return None
        is_csi = self._for_bcf or depth > _TABIX_DEPTH
        names = b"".join(name.encode() + b"\0" for name in self._contigs)
        about = b"" if self._for_bcf else struct.pack("<7i", *_VCF_PRESET, len(names)) + names
        count = struct.pack("<i", len(self._contigs))
        head = (
            b"CSI\1" + struct.pack("<3i", _WINDOW_BITS, depth, len(about)) + about + count
            if is_csi
            else b"TBI\1" + count + about
        )
        sections = dict(zip(codes[changes].tolist(), np.split(table, changes[1:]), strict=False))
        body = (
            _contig(sections[code], depth, is_csi) if code in sections else bytes(4) for code in self._contigs.values()
        )
        return CSI if is_csi else TABIX, bgzf.compress(b"".join([head, *body, bytes(8)])) + BGZF_END


def _contig(table: Array, depth: int, is_csi: bool) -> bytes:
    heights, spans, _, _, lasts, records, starts, stops = table.T
    reach = np.maximum.accumulate(lasts) >> _WINDOW_BITS

    def first_offsets(windows: Array) -> Array:
        """No record before this offset reaches each window."""
        return starts[np.searchsorted(reach, windows)]

    bins: dict[int, list[int]] = {}
    numbers = (8 ** (depth - heights) - 1) // 7 + spans
    for number, start, stop in zip(numbers.tolist(), starts.tolist(), stops.tolist(), strict=True):
        chunks = bins.setdefault(number, [])
        chunks[-1:] = [stop] if chunks and chunks[-1] >> 16 == start >> 16 else [*chunks[-1:], start, stop]
    least = dict(zip(numbers.tolist(), first_offsets(spans << 3 * heights).tolist(), strict=True))
    bins[(8 ** (depth + 1) - 1) // 7 + 1] = [starts[0], stops[-1], records.sum(), 0]  # what `bcftools index -s` reads
    parts = [struct.pack("<i", len(bins))]
    for number, chunks in bins.items():
        parts.append(
            struct.pack(
                f"<I{'Q' * is_csi}i{len(chunks)}Q", number, *[least.get(number, 0)] * is_csi, len(chunks) // 2, *chunks
            )
        )
    if not is_csi:
        parts += [struct.pack("<i", reach[-1] + 1), first_offsets(np.arange(reach[-1] + 1)).astype("<u8").tobytes()]
    return b"".join(parts)
