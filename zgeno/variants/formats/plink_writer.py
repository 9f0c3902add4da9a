"""Writing a PLINK 1 fileset: `.bed`, `.bim` and `.fam`."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from zgeno.codecs.block import MISSING, PADDING, Block
from zgeno.codecs.cells import Cells
from zgeno.errors import InputError
from zgeno.kernels import Array, bit, count_ones, int64, kernel, low_bits, store_word, uint64
from zgeno.store import parallel
from zgeno.store.lines import SPACE
from zgeno.store.locations import StorageOptions
from zgeno.store.outputs import STANDARD_OUTPUT, Outputs
from zgeno.variants import schema
from zgeno.variants.batch import Batch
from zgeno.variants.evidence import CALLS, Evidence, lacks_calls, with_rounded
from zgeno.variants.formats.bed_rows import FIRST_SLOTS
from zgeno.variants.formats.dataset import open_as_source
from zgeno.variants.formats.dosage_runs import Runs
from zgeno.variants.formats.plink import MAGIC, SUFFIXES
from zgeno.variants.formats.plink_samples import NO_ONE, UNKNOWN, fam_text
from zgeno.variants.formats.refusals import cannot_hold, refuse

log = logging.getLogger(__name__)

PIECE_CALLS = 1 << 23
_AHEAD = 16
_MOST_POSITION = (1 << 31) - 2
_UNREAD = schema.PHASED, schema.MIXED_PHASE, schema.FILTER, schema.QUALITY


class _Piece(NamedTuple):
    bed: Array
    bim: bytes
    haploid_calls: int
    half_calls: int


def fileset_names(url: str, suffixes: tuple[str, ...]) -> list[str]:
    """`url` names one of the files, or is what their names start with."""
    if url == STANDARD_OUTPUT or url.startswith(("/dev/stdout", "/dev/null", "/dev/fd/")):
        raise InputError(
            f"A PLINK fileset is three files, so it cannot go to a stream. Name one, as in -o study{suffixes[0]}."
        )
    given = url[-len(suffixes[0]) :] if url.lower().endswith(suffixes) else ""
    return [url.removesuffix(given) + (own.upper() if given.isupper() else own) for own in suffixes]


def write_fileset(ds: xr.Dataset, url: str, overwrite: bool, storage_options: StorageOptions) -> None:
    bed, bim, fam = names = fileset_names(url, SUFFIXES)
    outputs = Outputs(names, overwrite, storage_options)
    header, reader = open_as_source(ds.drop_vars(_UNREAD, errors="ignore"), {})
    samples, haploid, half = fam_text(ds, header.samples), 0, 0
    runs = Runs(reader, Evidence.of(ds, CALLS, say=lacks_calls(ds)).source)
    pieces = parallel.in_order(partial(_pieces, runs, header.plink_codes), reader.ranges(), "Exporting", _AHEAD)
    with outputs, outputs.open(bed) as calls, outputs.open(bim) as sites, outputs.open(fam) as people, closing(pieces):
        people.write(samples)
        calls.write(MAGIC)
        for piece in pieces:
            calls.write(piece.bed.data)
            sites.write(piece.bim)
            haploid, half = haploid + piece.haploid_calls, half + piece.half_calls
    report_changes(haploid, half)


def report_changes(haploid: int, half: int) -> None:
    if haploid:
        log.warning("PLINK has no haploid calls, so %s were written as homozygous.", f"{haploid:,}")
    if half:
        log.warning("PLINK has no half calls, such as 0/., so %s were written as missing.", f"{half:,}")


def _batches(runs: Runs, bounds: tuple[int, int]) -> Iterator[Batch]:
    if runs.source is None:
        yield from runs.reader.batches(*bounds)
        return
    for _, batch, dosages in runs.within(*bounds, PIECE_CALLS):
        assert dosages
        yield replace(batch, calls={schema.GENOTYPE: with_rounded(batch.calls[schema.GENOTYPE], dosages)})


def _pieces(runs: Runs, from_plink: bool, bounds: tuple[int, int]) -> Iterator[_Piece]:
    for batch in _batches(runs, bounds):
        block, bim = batch.calls[schema.GENOTYPE], _bim(batch, from_plink)
        step, row_bytes = max(1, PIECE_CALLS // block.samples), (block.samples + 3) // 4
        for start in range(0, batch.variants, step):
            stop = min(start + step, batch.variants)
            own, first = (block, start) if block.ploidy <= 2 else (diploid(batch, start, stop), 0)
            bed = np.empty((stop - start) * row_bytes + 8, np.uint8)
            counts = _pack(own, first, stop - start, bed)
            yield _Piece(bed[:-8], b"" if start else bim, *counts)


def diploid(batch: Batch, start: int, stop: int) -> Block:
    """Some variants of a block that has room for longer calls."""
    calls = batch.calls[schema.GENOTYPE].take_variants(np.arange(start, stop)).to_dense()
    if (longer := (calls[:, :, 2:] != PADDING).any(axis=(1, 2))).any():
        problem = "it has a call of more than two alleles. Leave out such samples or regions, or export VCF."
        raise cannot_hold("PLINK", batch, start + int(np.argmax(longer)), problem)
    return Block.from_dense(calls[:, :, :2])


def _bim(batch: Batch, from_plink: bool) -> bytes:
    """What came from PLINK gets back PLINK 1's marks for no ALT and no position."""
    alleles, contigs, positions = (batch.columns[name] for name in (schema.ALLELE, schema.CONTIG, schema.POSITION))

    unfit = partial(refuse, "PLINK", batch)

    def words(what: str, cells: Cells, missing: str) -> pa.Array:
        cells = cells.widened(np.ones(batch.variants, np.int32))
        assert cells.words is not None
        own = cells.words.take(np.maximum(cells.values[:, 0], -1))
        spaced = np.zeros(batch.variants, bool)
        spaced[np.searchsorted(own.offsets, np.flatnonzero(own.data <= SPACE), "right") - 1] = True
        unfit(spaced, f"its {what} {own[int(np.argmax(spaced))][:60]!r} has white space. Rename it, or export VCF.")
        text = pa.LargeStringArray.from_buffers(len(own), pa.py_buffer(own.offsets), pa.py_buffer(own.data))
        return pc.if_else(np.diff(own.offsets) > 0, text, missing)

    unfit(alleles.widths > 2, "it has more than one ALT. Leave such sites out with --max-alleles 2.")
    unfit(positions > _MOST_POSITION, f"its position is beyond {_MOST_POSITION:,}. Export VCF instead.")
    names = contigs.to_cells()
    numbers = (
        np.nan_to_num(batch.columns.get(schema.CENTIMORGANS, np.zeros(batch.variants, int))),
        np.where(positions < 0, int(UNKNOWN) * from_plink, positions),
    )
    lines = pc.binary_join_element_wise(
        words("contig", names, NO_ONE),
        words("ID", batch.columns[schema.ID].layers(0, 1), schema.MISSING_TEXT),
        *(pa.array(own).cast(pa.large_string()) for own in numbers),
        words("ALT", alleles.layers(1, 2), NO_ONE if from_plink else schema.MISSING_TEXT),
        words("REF", alleles.layers(0, 1), schema.MISSING_TEXT),
        pa.scalar("\t", pa.large_string()),
    )
    whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", pa.large_string()))
    return bytes(whole[0].as_buffer()) + b"\n"


@kernel
def _pack(block: Block, start: int, count: int, out: Array) -> tuple[int, int]:
    """Write rows of the `.bed`, and up to eight bytes more. Returns how many calls were haploid, and how many half.

    A diploid block's slots are numbered as a row's bits are. So each value's slots are marked in a bitmap, and the
    codes of 32 calls follow from one word of each.
    """
    row_bytes, bits, shift = (block.samples + 3) // 4, 2 * block.samples, uint64(2 - block.ploidy)
    marks = np.empty((2 - PADDING, (bits + 63) // 64), np.uint64)  # by value, from PADDING to ALT
    haploid = half = 0
    for row in range(count):
        variant = start + row
        marks[:] = 0
        for own in range(block.first_row[variant], block.first_row[variant + 1]):
            marked = marks[block.allele[own] - PADDING]
            for slot in block.carriers[block.first_carrier[own] : block.first_carrier[own + 1]]:
                marked[(slot << shift) >> uint64(6)] |= bit(int64(slot << shift))
        if block.background[variant]:
            for word in range(marks.shape[1]):
                listed = marks[0, word] | marks[1, word] | marks[2, word] | marks[3, word]
                marks[min(block.background[variant], 1) - PADDING, word] |= ~listed
        padding, missing, alt = marks[0], marks[MISSING - PADDING], marks[1 - PADDING]
        for word in range(marks.shape[1]):
            used = low_bits(bits - 64 * word) & FIRST_SLOTS
            single = used if shift else padding[word] >> uint64(1) & used
            no_first, no_second = (missing[word] | padding[word]) & used, missing[word] >> uint64(1) & used & ~single
            first = alt[word] & used
            second = first & single | alt[word] >> uint64(1) & used & ~single
            absent = no_first | no_second
            haploid += count_ones(single & ~absent)
            half += count_ones((no_first ^ no_second) & ~single)
            low, high = absent | used & ~(first | second), used & ~absent & ~(first & second)
            store_word(out, row * row_bytes + 8 * word, low | high << uint64(1))
    return haploid, half
