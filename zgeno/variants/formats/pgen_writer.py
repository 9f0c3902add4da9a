"""Writing a PLINK 2 fileset: `.pgen`, `.pvar` and `.psam`.

pgenlib codes each task's calls. It cannot write phase and dosages in one record, so their tracks are added here.
"""

from __future__ import annotations

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr

from zgeno.codecs.block import PADDING, Block
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.extras import optional_module
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import HDS, FieldChoice
from zgeno.variants.dosage_block import DosageBlock
from zgeno.variants.formats import pgen_index
from zgeno.variants.formats.dataset import open_as_source
from zgeno.variants.formats.dosage_runs import Runs
from zgeno.variants.formats.pgen_index import BLOCK, DOSAGES, ENTRY_BYTES, HEAD, PHASED_DOSAGES, Index
from zgeno.variants.formats.plink_samples import psam_text
from zgeno.variants.formats.plink_writer import diploid, fileset_names, report_changes
from zgeno.variants.formats.refusals import refuse
from zgeno.variants.formats.vcf_writer import VcfEncoder
from zgeno.variants.numbers import floats_in
from zgeno.variants.sources import Field

log = logging.getLogger(__name__)

PIECE_CALLS = 1 << 21
_SUFFIXES = ".pgen", ".pvar", ".psam"
_AHEAD = 8
_MOST_ALLELES = 255
_NO_CALL, _UNPLACED = -9, "0"
_ONE = 1 << 14  # copy, in the units of a dosage


class _Piece(NamedTuple):
    types: Array
    lengths: Array
    records: bytes
    pvar: bytes
    changes: Counter[str]


def write_pgen(
    ds: xr.Dataset,
    url: str,
    fields: dict[str, Field],
    renewed: frozenset[str],
    choice: FieldChoice,
    overwrite: bool,
    storage_options: StorageOptions,
) -> None:
    """`fields` are those of INFO, and perhaps HDS."""
    optional_module("pgenlib", "A .pgen file")
    pgen, pvar, psam = names = fileset_names(url, _SUFFIXES)
    outputs = Outputs(names, overwrite, storage_options)
    header, reader = open_as_source(ds, fields, renewed)
    samples, changes = psam_text(ds, header.samples), Counter[str]()
    sites = replace(header, samples=[], fields={name: own for name, own in header.fields.items() if not own.per_sample})
    encoder, distances = VcfEncoder(sites), schema.CENTIMORGANS in ds.variables
    task = partial(_pieces, Runs.of(ds, reader, choice), encoder, distances)
    pieces = parallel.in_order(task, reader.ranges(), "Exporting", _AHEAD)
    entries = HEAD.size + 8 * -(-reader.variants // BLOCK)
    with outputs, outputs.open(pgen) as file, outputs.open(pvar) as text, outputs.open(psam) as people, closing(pieces):
        people.write(samples)
        text.write(encoder.preamble()[:-1] + b"\tCM" * distances + b"\n")
        file.write(pgen_index.head_of(reader.variants, len(header.samples), _provisional(header)))
        done, end = 0, entries + ENTRY_BYTES * reader.variants
        for piece in pieces:
            block, within = divmod(done, BLOCK)
            types, count = entries + block * BLOCK * ENTRY_BYTES, min(BLOCK, reader.variants - block * BLOCK)
            parts = {
                types + within: piece.types.tobytes(),
                types + count + 4 * within: piece.lengths.tobytes(),
                end: piece.records,
            }
            for place, data in (
                parts if within else parts | {HEAD.size + 8 * block: end.to_bytes(8, "little")}
            ).items():
                file.seek(place)
                file.write(data)
            text.write(piece.pvar)
            done, end, changes = done + len(piece.types), end + len(piece.records), changes + piece.changes
    report_changes(changes["haploid"], changes["half"])
    if changes["far"]:
        log.warning("%s calls are over 0.5 from their dosages, so were written as missing.", f"{changes['far']:,}")


def _provisional(header: Header) -> int:
    if header.has_provisional_ref:
        return pgen_index.ALL
    return pgen_index.AS_MARKED if "INFO/PR" in header.fields else pgen_index.NONE


def _pieces(runs: Runs, encoder: VcfEncoder, distances: bool, bounds: tuple[int, int]) -> Iterator[_Piece]:
    """A block of the file must start with a record that stands alone, as the first of a piece does."""
    for start, batch, dosages in runs.within(*bounds, PIECE_CALLS):
        for low, high in pairwise([0, *range(BLOCK - start % BLOCK, batch.variants, BLOCK), batch.variants]):
            own, changes = batch.take_variants(slice(low, high)), Counter[str]()
            calls, phased = _calls(own, changes)
            types, tracks = np.zeros(own.variants, np.uint8), [b""] * own.variants
            if dosages:
                types, tracks = _tracks(own, dosages.take_variants(np.arange(low, high)), calls, phased, changes)
            more, records = _coded(calls, phased, np.maximum(own.columns[schema.ALLELE].widths, 2))
            records = [record + track for record, track in zip(records, tracks, strict=True)]
            lengths = np.array(list(map(len, records)), "<u4")
            yield _Piece(types | more, lengths, b"".join(records), _pvar(own, encoder, distances), changes)


def _calls(batch: Batch, changes: Counter[str]) -> tuple[Array, Array]:
    """Diploid calls that are whole or missing, and which are phased."""
    problem = f"it has more than {_MOST_ALLELES} alleles. Leave such sites out with --max-alleles."
    refuse("PLINK", batch, batch.columns[schema.ALLELE].widths > _MOST_ALLELES, problem)
    block = batch.calls[schema.GENOTYPE]
    calls = (block if block.ploidy <= 2 else diploid(batch, 0, batch.variants)).to_dense(ploidy=2)
    if block.ploidy != 2 or min(block.allele.min(initial=0), block.background.min()) < 0:
        first, second = calls[:, :, 0], calls[:, :, 1]
        single = second == PADDING
        np.copyto(second, first, where=single)
        changes["haploid"] += int(np.count_nonzero(single & (first >= 0)))
        changes["half"] += int(np.count_nonzero((first < 0) != (second < 0)))
        absent = (first < 0) | (second < 0)
        first[absent] = second[absent] = _NO_CALL
    return calls, batch.calls[schema.PHASED].to_dense(np.int8)[:, :, 0]


def _coded(calls: Array, phased: Array, alleles: Array) -> tuple[Array, list[bytes]]:
    """Each record's type and bytes."""
    variants, samples, _ = calls.shape
    with tempfile.NamedTemporaryFile(suffix=".pgen") as file:
        options = {"allele_ct_limit": int(alleles.max()), "hardcall_phase_present": True}
        pgenlib = optional_module("pgenlib", "A .pgen file")
        with pgenlib.PgenWriter(file.name.encode(), samples, variants, False, **options) as writer:
            codes = calls.reshape(variants, -1).astype(np.int32)
            writer.append_partially_phased_batch(codes, np.ascontiguousarray(phased), alleles.astype(np.uint32))
        written = Location.of(file.name)
        (types, offsets), data = Index.of(written).block(0), written.read()
    return types, [data[start:stop] for start, stop in pairwise(offsets.tolist())]


def _tracks(
    batch: Batch, dosages: DosageBlock, calls: Array, phased: Array, changes: Counter[str]
) -> tuple[Array, list[bytes]]:
    """The bits of each record's type, and its tracks: which samples have a dosage that is not their call, and those.

    Calls are edited to agree, as PLINK 2 demands. Where none was made, they are rounded from the dosages.
    """
    refuse("PLINK", batch, dosages.ploidy.max(axis=1) > 2, "it has dosages of more than two alleles a call.")
    values = dosages.totals() * (2 / dosages.ploidy).astype(np.float32)
    known, first, second = ~np.isnan(values), calls[:, :, 0], calls[:, :, 1]
    units = np.rint(np.where(known, values, 0).clip(0, 2) * _ONE).astype(np.int32)
    if len(uncalled := np.flatnonzero(batch.calls[schema.GENOTYPE].greatest_alleles() < 0)):
        rounded = dosages.take_variants(uncalled).rounded()
        first[uncalled], second[uncalled] = rounded[:, :, 0], rounded[:, :, :2].max(axis=2)
        calls[calls < 0] = _NO_CALL
    counted = ((first > 0).view(np.int8) + (second > 0)) * np.int32(_ONE)
    if (far := known & (first >= 0) & (abs(units - counted) > _ONE // 2)).any():
        first[far] = second[far] = _NO_CALL
        changes["far"] += int(np.count_nonzero(far))
    listed = known & ((first < 0) | (units != counted))
    split, differences = _phased_dosages(batch, calls, phased, units)
    listed |= (split := split & known)
    problem = "it has dosages and more than one ALT. Leave such sites out with --max-alleles 2."
    refuse("PLINK", batch, listed.any(axis=1) & (batch.columns[schema.ALLELE].widths > 2), problem)
    types, tracks = DOSAGES * listed.any(axis=1) | PHASED_DOSAGES * split.any(axis=1), [b""] * batch.variants
    for row in np.flatnonzero(types).tolist():
        parts = [np.packbits(listed[row], bitorder="little"), units[row, listed[row]].astype("<u2")]
        if types[row] & PHASED_DOSAGES:
            parts += [
                np.packbits(split[row, listed[row]], bitorder="little"),
                differences[row, split[row]].astype("<i2"),
            ]
        tracks[row] = b"".join(part.tobytes() for part in parts)
    return types.astype(np.uint8), tracks


def _phased_dosages(batch: Batch, calls: Array, phased: Array, units: Array) -> tuple[Array, Array]:
    """Where the first haplotype's dosage less the second's is not what PLINK 2 would assume, and those differences."""
    split, differences = np.zeros(units.shape, bool), np.zeros(units.shape, np.int32)
    if (cells := batch.fields.get(HDS)) is not None and (rows := np.flatnonzero(cells.widths == 2)).size:
        pairs, room = floats_in(cells.take_variants(rows)), _ONE - abs(units[rows] - _ONE)
        found = np.rint((pairs[::2] - pairs[1::2]) * _ONE).clip(-room, room)
        assumed = room * phased[rows] * (calls[rows, :, 0] - calls[rows, :, 1])
        split[rows], differences[rows] = ~np.isnan(found) & (found != assumed), np.nan_to_num(found)
    return split, differences


def _pvar(batch: Batch, encoder: VcfEncoder, distances: bool) -> bytes:
    nobody = dict.fromkeys(batch.calls, Block.uniform(np.zeros(batch.variants), 0, 1))
    codes, names = batch.columns[schema.CONTIG]
    contigs = {schema.CONTIG: Categories(codes, [_UNPLACED if own == schema.MISSING_TEXT else own for own in names])}
    sites = replace(batch, columns=batch.columns | contigs, calls=nobody)
    text = b"".join(bytes(own) for own, _ in encoder.records(sites))
    if not distances:
        return text
    numbers = np.nan_to_num(batch.columns[schema.CENTIMORGANS]).tolist()
    return b"".join(b"%s\t%r\n" % pair for pair in zip(text.splitlines(), numbers, strict=True))
