"""The encode step: one repeatable task reads a stripe of variants and writes all of its chunks."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from zgeno.codecs import genotypes, integers
from zgeno.codecs.block import Block, join_variants
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.arrays import encode_chunk, encode_text
from zgeno.store.manifest import Entry
from zgeno.store.writing import Draft
from zgeno.variants import schema
from zgeno.variants.batch import Categories, Column, Ragged, Reader, join_columns

SPILL_CARRIERS = 1 << 25


@dataclass
class StripeReport:
    """What the commit needs to know of a stripe, to settle types, widths and the codes of names."""

    entries: list[Entry] = field(default_factory=list)
    widths: dict[str, int] = field(default_factory=dict)  # of each array written: its alleles or ploidy, or 1
    greatest: dict[str, int] = field(default_factory=dict)
    categories: dict[str, tuple[bytes, list[str]]] = field(default_factory=dict)
    regions: Array = field(default_factory=lambda: np.empty(0))  # rows of the region index, by the stripe's codes
    left_out: set[str] = field(default_factory=set)

    def note(self, name: str, width: int = 1, greatest: int = 0) -> None:
        self.widths[name] = max(self.widths.get(name, 0), width)
        self.greatest[name] = max(self.greatest.get(name, 0), greatest)


def write_stripe(draft: Draft, reader: Reader, chunks: tuple[int, int], stripe: int) -> StripeReport:
    start, stop = stripe * chunks[0], min((stripe + 1) * chunks[0], reader.variants)
    report = StripeReport()
    parts: dict[str, list[Column]] = defaultdict(list)
    with tempfile.TemporaryFile() as spill:
        calls: dict[str, _Tiles] = {}
        for batch in reader.batches(start, stop):
            report.left_out |= batch.left_out
            for name, column in batch.columns.items():
                parts[name].append(column)
            for name, block in batch.calls.items():
                calls.setdefault(name, _Tiles(chunks[1], int(schema.FIELDS[name].fill), spill)).add(block)
        columns: dict[str, Any] = {name: join_columns(own) for name, own in parts.items()}
        if any(len(columns.get(name, ())) != stop - start for name in (schema.POSITION, schema.ID)):
            raise InputError("An input changed while it was being read.")
        for name, tiles in calls.items():
            for number, tile in enumerate(tiles.joined()):
                _write_calls(draft, name, (stripe, number), tile, report)
    for name, column in columns.items():
        _write_column(draft, name, stripe, chunks[0], column, report)
    report.regions = _region_rows(stripe, columns[schema.CONTIG], columns[schema.POSITION], columns[schema.LENGTH])
    return report


def _write_calls(draft: Draft, name: str, index: tuple[int, int], tile: Block, report: StripeReport) -> None:
    own = schema.FIELDS[name]
    if own.in_vcf_zarr or tile.greatest_allele > 0:
        report.note(name, tile.ploidy, tile.greatest_allele)
        place = (*index, 0)[: len(own.dims)]
        report.entries.append(draft.put_chunk(schema.field_path(name), place, genotypes.encode(tile)))


def _write_column(draft: Draft, name: str, stripe: int, size: int, column: Column, report: StripeReport) -> None:
    own = schema.FIELDS[name]
    chunks: dict[tuple[int, ...], bytes] = {}
    if isinstance(column, Categories):
        report.categories[name] = integers.encode(column.codes), column.names
    elif isinstance(column, Ragged):
        lengths = np.pad(np.diff(column.offsets), (0, size + 1 - len(column.offsets)))
        report.note(name, int(lengths.max()))
        for first in range(0, lengths.max(), schema.ALLELE_CHUNK):
            places = first + np.arange(schema.ALLELE_CHUNK)
            cells = np.where(places < lengths[:, None], np.resize(column.offsets, size)[:, None] + places, -1)
            chunks[stripe, first // schema.ALLELE_CHUNK] = encode_text(column.strings.take(cells.ravel()))
    elif isinstance(column, Strings):
        report.note(name)
        chunks[stripe,] = encode_text(column.take(np.where(np.arange(size) < len(column), np.arange(size), -1)))
    elif own.in_vcf_zarr or (column != own.fill).any():
        report.note(name, greatest=int(column.max()) if column.dtype.kind == "i" else 0)
        chunks[stripe,] = encode_chunk(own.encoding, column, (size,), own.fill)
    report.entries += [draft.put_chunk(schema.field_path(name), index, data) for index, data in chunks.items()]


def _region_rows(stripe: int, contigs: Categories, positions: Array, lengths: Array) -> Array:
    """Least and greatest positions, rather than first and last, keep the index true for unsorted records."""
    order = np.argsort(contigs.codes, kind="stable")
    codes, starts, counts = np.unique(contigs.codes[order], return_index=True, return_counts=True)
    positions, ends = positions[order], (positions + np.maximum(lengths, 1) - 1)[order]
    bounds = np.minimum.reduceat(positions, starts), *(np.maximum.reduceat(own, starts) for own in (positions, ends))
    return np.column_stack([np.full(len(codes), stripe), codes, *bounds, counts])


class _Tiles:
    """Gathers a stripe's calls by chunk of samples, spilling to disk so that memory is bounded for any cohort."""

    def __init__(self, width: int, fill: int, spill: IO[bytes]) -> None:
        self._width, self._fill, self._spill = width, fill, spill
        self._held: list[Block] = []
        self._size = 0
        self._spilled: dict[int, list[tuple[int, int, int]]] = defaultdict(list)  # offset, samples, ploidy

    def add(self, block: Block) -> None:
        if self._size > SPILL_CARRIERS and block.samples > self._width:
            self._spill.seek(0, 2)
            for number, tile in enumerate(self._split()):
                self._spilled[number].append((self._spill.tell(), tile.samples, tile.ploidy))
                for array in tile[2:]:
                    np.save(self._spill, array, allow_pickle=False)
        self._held.append(block)
        self._size += len(block.carriers)

    def joined(self) -> Iterator[Block]:
        for number, last in enumerate(self._split()):
            if last.samples:
                yield join_variants([*(self._load(*place) for place in self._spilled[number]), last], self._fill)

    def _split(self) -> list[Block]:
        block, self._held, self._size = join_variants(self._held, self._fill), [], 0
        return block.split_samples(self._width)

    def _load(self, offset: int, samples: int, ploidy: int) -> Block:
        self._spill.seek(offset)
        return Block(samples, ploidy, *(np.load(self._spill, allow_pickle=False) for _ in Block._fields[2:]))
