"""Reading BGEN: its header, and the records that say where each variant's probabilities lie."""

from __future__ import annotations

import logging
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, int64, kernel, load_word, low_bits
from zgeno.store import parallel
from zgeno.store.locations import Location
from zgeno.store.streams import is_stream
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import Definition
from zgeno.variants.formats.bare import bare_sites, dosage_batch, with_dosages
from zgeno.variants.formats.bgen_dosages import HEAD, Form, read_dosages
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.hints import FIRST, LAST, Hints, sibling
from zgeno.variants.formats.sample_lists import named_samples

log = logging.getLogger(__name__)

SUFFIXES = (".bgen",)
BATCH_VALUES = 1 << 23
WINDOW_BYTES = 1 << 18  # that are searched for records at once; 32 times as many over a network
_VARID = Definition("INFO/VARID", "1", Kind.TEXT, "The variant's first identifier in BGEN, if it is not its rsID")
_NAMES_SAMPLES = 1 << 31
_FIRST_ID, _RSID, _CHROMOSOME = range(3)


class _Records(NamedTuple):
    starts: Array  # of each record, and then where the last one ends
    blocks: Array  # where each one's probabilities start
    names: Array  # (2, records, 3): where its two IDs and its chromosome start and stop
    positions: Array
    counts: Array  # of alleles
    alleles: Array  # (2, alleles)


def sample_file(source: Location | None, hints: Hints) -> Location | Sequence[str] | None:
    return hints.sample_ids or (source and sibling(source, SUFFIXES, [".sample"]))


def open_bgens(sources: Sequence[Location | None], scratch: Location, hints: Hints) -> list[tuple[Header, BgenReader]]:
    if any(map(is_stream, sources)):
        raise InputError("BGEN cannot be read from a pipe. Name its file.")
    if hints.ref_allele is None:
        log.info("BGEN does not say which allele is REF, so the first stands in. --ref-allele first or last says.")
    return parallel.run(partial(_open, hints), [source for source in sources if source], "Counting records")


def _open(hints: Hints, source: Location) -> tuple[Header, BgenReader]:
    size, head = source.size(), source.read(0, HEAD.size)
    offset, length, variants, samples, magic = HEAD.unpack(head.ljust(HEAD.size, b"\xff"))
    if magic not in (b"bgen", bytes(4)) or not HEAD.size <= length <= offset <= size - 4:
        raise InputError(f"{source.name} is not a BGEN file, or is cut short: its header is wrong.")
    rest = source.read(length, offset + 4)
    flags = int.from_bytes(rest[:4], "little")
    form = Form(source.name, samples, flags >> 2 & 15, flags & 3)
    if form.layout not in (1, 2) or form.compression > 2 or not 0 < samples <= 1 << 26:
        raise InputError(f"{source.name} has no samples, or a layout or compression that BGEN 1.1 to 1.3 lack.")
    offsets, before = _checkpoints(source, form, offset + 4, size)
    if before[-1] != variants:
        raise _damaged(source.name, f"it has {before[-1]:,} variants, but its header says {variants:,}")
    own = _sample_names(rest[12:], samples, source.name) if flags & _NAMES_SAMPLES else None
    if not (given := sample_file(source, hints)) and own is None:
        log.info("%s names no samples, so they are sample_1 and so on. --sample-ids names them.", source.name)
    header = with_dosages(named_samples(given, own, samples, source.name), hints.ref_allele not in (FIRST, LAST))
    header.fields[_VARID.name] = _VARID
    return header, BgenReader(source, form, offsets, before, hints.ref_allele == LAST, _VARID.name in hints.choice)


def _sample_names(data: bytes, count: int, name: str) -> list[str]:
    names, at = [], 0
    try:
        for _ in range(count):
            (length,) = struct.unpack_from("<H", data, at)
            names.append(data[at + 2 : (at := at + 2 + length)].decode())
    except (struct.error, UnicodeDecodeError):
        raise _damaged(name, "its samples' names cannot be read") from None
    return names


def _damaged(name: str, problem: str) -> InputError:
    return InputError(f"{name} is cut short or damaged: {problem}.")


def _checkpoints(source: Location, form: Form, start: int, size: int) -> tuple[Array, Array]:
    """Where some records start, and how many come before each. Each tells only its own length, so this is serial."""
    offsets, before = [start], [0]
    window = least = WINDOW_BYTES * (32 if source.is_distant else 1)
    while (at := offsets[-1]) < size:
        starts = _find_records(source.read(at, at + window), form)[1].starts
        if len(starts) > 1:
            offsets.append(at + int(starts[-1]))
            before.append(before[-1] + len(starts) - 1)
        elif at + window >= size or window > 1 << 28:
            break
        window = least if len(starts) > 1 else 4 * window
    if offsets[-1] != size:
        raise _damaged(source.name, f"variant {before[-1] + (offsets[-1] < size):,} runs past its end")
    return np.array(offsets), np.array(before)


def _find_records(data: bytes, form: Form) -> tuple[Array, _Records]:
    text = np.frombuffer(bytearray().join([data, bytes(8)]), np.uint8)
    unpacked = 6 * form.samples if form.layout == 1 and not form.compression else -1
    return text, _Records(*_walk(text, len(data), form.layout, unpacked))


@dataclass(frozen=True, eq=False)
class BgenReader:
    source: Location
    form: Form
    offsets: Array
    before: Array
    ref_last: bool
    keeps_varid: bool

    @property
    def variants(self) -> int:
        return int(self.before[-1])

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        step = max(1, BATCH_VALUES // self.form.samples)
        while start < stop:
            low = int(np.searchsorted(self.before, start, "right")) - 1
            high = int(np.searchsorted(self.before, min(stop, start + step)))
            text, records = _find_records(self.source.read(*self.offsets[[low, high]].tolist()), self.form)
            if records.starts[-1] != len(text) - 8 or len(records.blocks) != self.before[high] - self.before[low]:
                raise InputError(f"{self.source.name} changed while it was being read.")
            end = min(stop, int(self.before[high]))
            for at in range(start, end, step):
                yield self._batch(
                    text, records, slice(at - self.before[low], min(at + step, end) - self.before[low]), at
                )
            start = end

    def _batch(self, text: Array, records: _Records, own: slice, number: int) -> Batch:
        counts, first = records.counts[own], np.cumsum(records.counts) - records.counts
        numbers, (starts, stops) = number + 1 + np.arange(len(counts)), records.names[:, own]
        names = Fields(self.source.name, numbers, text, starts, stops, unit="variant")
        if counts.min() < 1:
            raise names.error(np.argmin(counts), "it has no alleles.")
        places = np.arange(counts.sum()) - np.repeat(first[own] - first[own.start], counts)
        listed = np.repeat(first[own], counts) + (places - self.ref_last) % np.repeat(counts, counts)
        alleles = Cells.of_words(names.spans(*records.alleles[:, listed]), counts)

        lengths = names.stops - names.starts
        unnamed = (lengths == 0) | ((lengths == 1) & (text[names.starts] == ord(schema.MISSING_TEXT)))
        rows, chosen = np.arange(len(counts)), np.where(unnamed[:, _RSID], _FIRST_ID, _RSID)
        ids, others = names.spans(names.starts[rows, chosen], names.stops[rows, chosen]), names.strings(_FIRST_ID)
        contigs, words = names.strings(_CHROMOSOME).factorize()
        columns = bare_sites(
            Categories(contigs, [word or schema.MISSING_TEXT for word in words]),
            records.positions[own],
            Cells.of_words(ids).only(~unnamed[rows, chosen]),
            alleles,
        )
        bounds = records.starts[own], records.blocks[own], records.starts[1:][own]
        batch = dosage_batch(columns, *read_dosages(self.form, text, *bounds, counts, self.ref_last, names.error))
        if self.keeps_varid:
            codes, _ = Strings.join([ids, others]).distinct(np.arange(2 * len(rows)))
            differs = ~unnamed[:, _FIRST_ID] & (codes[rows] != codes[len(rows) :])
            batch.fields[_VARID.name] = Cells.of_words(others).only(differs)
        return batch


@kernel
def _walk(text: Array, size: int, layout: int, unpacked: int) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The records whose names and alleles lie within `size` bytes. `unpacked` is a block's length, if that is fixed."""
    for filling in range(2):
        if not filling:
            records = alleles = 0
        numbers, names = np.zeros((4, records + 1), np.int64), np.empty((2, records + 1, 3), np.int64)
        spans, most = np.empty((2, alleles + 1), np.int64), alleles
        records = alleles = at = 0
        while True:
            row, at = records * filling, at + 4 * (layout == 1)
            for name in range(3):
                stop = at + 2 + int64(load_word(text, min(at, size)) & low_bits(16))
                names[0, row, name], names[1, row, name], at = at + 2, stop, stop
            word = load_word(text, min(at, size))
            count = 2 if layout == 1 else int64(word >> np.uint64(32) & low_bits(16))
            at += 4 if layout == 1 else 6
            for allele in range(count):
                stop = at + 4 + int64(load_word(text, min(at, size)) & low_bits(32))
                spans[0, min(alleles + allele, most)], spans[1, min(alleles + allele, most)], at = at + 4, stop, stop
            if at + 4 * (unpacked < 0) > size:
                break
            numbers[1, row], numbers[2, row], numbers[3, row] = at, int64(word & low_bits(32)), count
            at += unpacked if unpacked >= 0 else 4 + int64(load_word(text, at) & low_bits(32))
            records, alleles = records + 1, alleles + count
            numbers[0, records * filling] = at
    return numbers[0], numbers[1, :-1], names[:, :-1], numbers[2, :-1], numbers[3, :-1], spans
