"""The encode step: one repeatable task reads a stripe of variants and writes all of its chunks."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np

from zgeno.codecs import fields, genotypes, integers, predicted
from zgeno.codecs.block import MISSING, PADDING, Block
from zgeno.codecs.cells import LEAST_INTEGER, MISSING_INTEGER, Cells, Kind, join_layers
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel
from zgeno.store.arrays import encode_plain
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.receipts import Finished
from zgeno.store.writing import Draft
from zgeno.variants import layout, schema
from zgeno.variants.adjusting import note_dosages
from zgeno.variants.batch import Batch, Categories, Reader, join_batches
from zgeno.variants.counting import miscounted
from zgeno.variants.definitions import FORMAT, Definition, is_per_sample, key_of
from zgeno.variants.findings import FieldReport, StripeReport
from zgeno.variants.layout import Layout, Placement
from zgeno.variants.tiles import Tiles


def write_stripe(draft: Draft, reader: Reader, chunks: tuple[int, int], places: Layout, stripe: int) -> StripeReport:
    _, report = draft.once([chunks, stripe], partial(_encode_stripe, draft, reader, chunks, places, stripe))
    return StripeReport.from_json(report)


def _encode_stripe(draft: Draft, reader: Reader, chunks: tuple[int, int], places: Layout, stripe: int) -> Finished:
    start, stop = stripe * chunks[0], min((stripe + 1) * chunks[0], reader.variants)
    writer, parts = _StripeWriter(draft, places, stripe, chunks[0]), []
    with tempfile.TemporaryFile() as spill:
        tiles = Tiles(chunks[1], spill)
        for batch in reader.batches(start, stop):
            sites, calls = batch.apart()
            parts.append(replace(sites, verbatim=_with_blanks(batch)))
            tiles.add(calls)
            note_dosages(writer.report, batch)
            writer.report.miscounted = sorted({*writer.report.miscounted, *miscounted(batch)})
        if sum(part.variants for part in parts) != stop - start:
            raise InputError("An input changed while it was being read.")
        for number, tile in enumerate(tiles.joined()):
            writer.write_calls(number, tile)
    writer.write_sites(join_batches(parts))
    return writer.report.all_entries, writer.report.to_json()


def _with_blanks(batch: Batch) -> dict[str, Cells]:
    """Add the keys that a record names but gives no value, since in an array they look like keys that it lacks."""
    verbatim = dict(batch.verbatim)
    for name, cells in batch.fields.items():
        blank = cells.blank(cells.kind.missing) | (cells.blank(cells.kind.end) if is_per_sample(name) else False)
        blank &= verbatim[name].widths == 0 if name in verbatim else True
        if blank.any():
            text = Strings.from_objects([blank_entry(name)])
            found = Cells(Kind.TEXT, blank.astype(np.int32), np.zeros((blank.sum(), 1), np.int32), text)
            verbatim[name] = join_layers([verbatim[name], found]) if name in verbatim else found
    return verbatim


def blank_entry(name: str) -> str:
    return f"{key_of(name)}={schema.MISSING_TEXT}"


def write_cells(draft: Draft, place: Placement, stripe: int, tile: int, cells: Cells) -> FieldReport:
    """Write a chunk for each layer of the lists."""
    report = _measured(cells)
    step = place.layer or max(1, cells.width)
    for layer, start in enumerate(range(0, cells.width, step)):
        chunk = fields.encode(cells.layers(start, start + step), not layer, place.dosages, place.thorough)
        report.chunks[stripe, tile, layer] = draft.put(place.key(stripe, tile, layer), chunk)
    return report


def _measured(cells: Cells) -> FieldReport:
    magnitude, collides = _extent(cells.values.reshape(-1)) if cells.kind is Kind.INTEGER else (0, False)
    return FieldReport({}, cells.width, magnitude, collides)


class _StripeWriter:
    def __init__(self, draft: Draft, places: Layout, stripe: int, size: int) -> None:
        self._draft, self._places, self._stripe, self._size = draft, places, stripe, size
        self.report = StripeReport()

    def write_calls(self, number: int, tile: Batch) -> None:
        for name, block in tile.calls.items():
            self._write_block(name, number, block)
        for name, cells in tile.fields.items():
            place = self._place(name)
            if place.predicted and cells.width:
                found = _measured(cells)
                chunk = predicted.encode(key_of(name), cells, tile.calls[schema.GENOTYPE], partial(_predictor, tile))
                found.chunks[self._stripe, number, 0] = self._draft.put(place.key(self._stripe, number, 0), chunk)
            else:
                found = write_cells(self._draft, place, self._stripe, number, cells)
            self.report.fields[name].add(found)

    def write_sites(self, sites: Batch) -> None:
        columns, report = sites.columns, self.report
        for name, column in {**columns, **sites.fields}.items():
            if isinstance(column, Categories):
                report.categories[name] = integers.encode(column.codes), column.names
            elif isinstance(column, Cells):
                report.fields[name] = write_cells(self._draft, self._place(name), self._stripe, 0, column)
            else:
                self._write_array(name, column)
        for name, text in sites.verbatim.items():
            report.verbatim[name] = write_cells(
                self._draft, self._place(name).companion(schema.VERBATIM), self._stripe, 0, text
            )
            if name in sites.fields and sites.fields[name].kind in (Kind.INTEGER, Kind.FLOAT):
                lost = text.only(sites.fields[name].widths == 0).compacted().words
                if lost:
                    report.misfits[name] = lost[0]
        report.regions = _region_rows(
            self._stripe, *(columns[name] for name in (schema.CONTIG, schema.POSITION, schema.LENGTH))
        )

    def _place(self, name: str) -> Placement:
        known = layout.COLUMNS.get(name) or self._places.placements.get(name)
        return known or self._places.provisional(Definition.undeclared(name))

    def _write_block(self, name: str, tile: int, block: Block) -> None:
        own = schema.ARRAYS[name]
        if own.in_vcf_zarr or block.greatest_allele > 0:
            self.report.note(name, block.ploidy, block.greatest_allele)
            index = (self._stripe, tile, 0)[: len(own.dims)]
            self.report.entries.append(self._draft.put_chunk(schema.array_path(name), index, genotypes.encode(block)))

    def _write_array(self, name: str, values: Array) -> None:
        own, path = schema.ARRAYS[name], schema.array_path(name)
        if own.in_vcf_zarr or (values != own.fill).any():
            self.report.note(name, greatest=int(values.max()) if values.dtype.kind == "i" else 0)
            spec = ArraySpec(path, own.dims, values.shape, (self._size,), values.dtype, own.encoding, own.fill)
            chunk = integers.encode(values) if own.encoding is Encoding.INTEGERS else encode_plain(spec, values)
            self.report.entries.append(self._draft.put_chunk(path, [self._stripe], chunk))


def _predictor(tile: Batch, key: str) -> Cells | None:
    cells = tile.fields.get(f"{FORMAT}/{key}")
    return cells if cells and cells.width and cells.kind is not Kind.TEXT else None


def _region_rows(stripe: int, contigs: Categories, positions: Array, lengths: Array) -> Array:
    """Least and greatest positions, rather than first and last, keep the index true for unsorted records."""
    order = np.argsort(contigs.codes, kind="stable")
    codes, starts, counts = np.unique(contigs.codes[order], return_index=True, return_counts=True)
    positions, ends = positions[order], (positions + np.maximum(lengths, 1) - 1)[order]
    bounds = np.minimum.reduceat(positions, starts), *(np.maximum.reduceat(own, starts) for own in (positions, ends))
    return np.column_stack([np.full(len(codes), stripe), codes, *bounds, counts])


@kernel
def _extent(values: Array) -> tuple[int, bool]:
    zero = values.dtype.type(0)
    magnitude = collisions = zero
    for i in range(values.size):
        value = values[i]
        is_mark = (value >= MISSING_INTEGER) & (value < LEAST_INTEGER)
        magnitude = max(magnitude, zero if is_mark else max(value, ~value))
        collisions = max(collisions, values.dtype.type((value == MISSING) | (value == PADDING)))
    return magnitude, collisions > 0
