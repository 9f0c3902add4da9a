"""Batches as BCF records, which read as the VCF text of the same batches does."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells, Kind, join_layers
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import GT, is_per_sample, key_of
from zgeno.variants.formats import bcf_bytes, vcf_values
from zgeno.variants.formats import bcf_layout as layout
from zgeno.variants.formats.bcf_bytes import ABSENT, NO_KEY, Shapes
from zgeno.variants.formats.bcf_header import numbered_header
from zgeno.variants.formats.refusals import cannot_hold
from zgeno.variants.formats.vcf_fields import with_dots_missing
from zgeno.variants.formats.vcf_header import version_of
from zgeno.variants.formats.vcf_writer import check_names, escaped

RUN_BYTES = 1 << 20
_MOST_ALLELES = _MOST_ENTRIES = 0xFFFF
_MOST_KEYS, _MOST_POSITION = 0xFF, (1 << 31) - 1


class _Part(NamedTuple):
    """Some bytes of each record."""

    sizes: Array
    put: Callable[[int, Array, Array], Any]

    @classmethod
    def of_bytes(cls, own: Strings) -> _Part:
        return cls(np.diff(own.offsets), partial(bcf_bytes.put_bytes, own.data, own.offsets))

    def to_bytes(self) -> Strings:
        offsets = offsets_from(self.sizes)
        data = np.empty(offsets[-1], np.uint8)
        self.put(0, data, offsets[:-1].copy())
        return Strings(data, offsets)


class _UnfitError(Exception):
    """A row of some cells, and what it has that BCF cannot hold."""


def _refuse(faulty: Array, problem: str) -> None:
    if faulty.any():
        raise _UnfitError(int(np.argmax(faulty)), problem)


class BcfEncoder:
    """Turns batches into records, with the narrowest types that each record allows."""

    def __init__(self, header: Header) -> None:
        check_names(header)
        if len(header.samples) >> layout.SAMPLE_BITS:
            raise InputError(f"BCF holds at most {(1 << layout.SAMPLE_BITS) - 1:,} samples. Export VCF instead.")
        self._text, (self._contigs, self._keys) = numbered_header(header)
        self._first_bits = version_of(header) >= "VCFv4.4"

    def preamble(self) -> bytes:
        text = self._text.encode() + b"\0" + layout.FIRST_BITS_MARK * self._first_bits
        return layout.MAGIC + layout.VERSION + struct.pack("<I", len(text)) + text

    def records(self, batch: Batch) -> Iterator[tuple[memoryview, Array]]:
        """Runs of whole records, each with where its records end. The buffer is reused for the next run."""
        try:
            parts = self._parts(batch)
            bounds = offsets_from(np.sum([part.sizes for part in parts], axis=0))
            out, start = np.empty(max(RUN_BYTES, np.diff(bounds).max()), np.uint8), 0
            while start < batch.variants:
                stop = max(start + 1, int(np.searchsorted(bounds, bounds[start] + RUN_BYTES, "right")) - 1)
                cursors = bounds[start:stop] - bounds[start]
                for part in parts:
                    part.put(start, out, cursors)
                yield out.data[: cursors[-1]], cursors
                start = stop
        except _UnfitError as unfit:
            row, problem = unfit.args
            raise cannot_hold("BCF", batch, row, f"{problem}. Export VCF instead.") from None

    def _parts(self, batch: Batch) -> list[_Part]:
        columns, alleles = batch.columns, _written_alleles(batch.columns[schema.ALLELE])
        positions, lengths = np.maximum(columns[schema.POSITION], 0), np.maximum(columns[schema.LENGTH], 0)
        _refuse(positions > _MOST_POSITION, f"its position is beyond {_MOST_POSITION:,}")
        _refuse(alleles.widths > _MOST_ALLELES, f"it has over {_MOST_ALLELES:,} alleles")
        info, entries = self._info(batch)
        site = [_ids(columns[schema.ID]), _alleles(alleles), self._filters(columns[schema.FILTER]), *info]
        calls = self._calls(batch) if batch.samples else []
        _refuse(lengths > _MOST_POSITION, f"it is longer than {_MOST_POSITION:,} bases")

        zeros = np.zeros(batch.variants, np.int64)
        site_bytes, call_bytes = (sum((part.sizes for part in own), zeros) for own in (site, calls))
        keys = sum((part.sizes > 0 for part in calls), zeros)
        _refuse(entries > _MOST_ENTRIES, f"it has over {_MOST_ENTRIES:,} INFO entries")
        _refuse(keys > _MOST_KEYS, f"it has over {_MOST_KEYS} FORMAT keys")
        _refuse(layout.FIXED_BYTES + site_bytes + call_bytes > layout.MAX_RECORD_BYTES, "it would take over 2 GiB")
        quality = columns[schema.QUALITY].layers(0, 1).widened(np.ones(batch.variants, np.int32)).values[:, 0]
        fixed = np.empty(batch.variants, layout.FIXED)
        for name, values in {
            "site_bytes": layout.FIXED_BYTES - layout.LENGTH_BYTES + site_bytes,
            "call_bytes": call_bytes,
            "contig": np.array([self._contigs[name] for name in columns[schema.CONTIG].names])[
                columns[schema.CONTIG].codes
            ],
            "position": positions - 1,
            "length": lengths,
            "quality": np.where(quality == Kind.FLOAT.end, Kind.FLOAT.missing, quality),
            "entries": entries,
            "alleles": alleles.widths,
            "samples_and_keys": keys << layout.SAMPLE_BITS | batch.samples,
        }.items():
            fixed[name] = values
        opening = Strings(fixed.view(np.uint8), np.arange(batch.variants + 1) * layout.FIXED_BYTES)
        return [_Part.of_bytes(opening), *site, *calls]

    def _filters(self, column: Categories) -> _Part:
        lists = [[self._keys[name] for name in schema.filters_in(text)] for text in column.names]
        widths = np.array(list(map(len, lists)), np.int64)
        cells = Cells.of_sites(Kind.INTEGER, np.array([key for own in lists for key in own], np.int32), widths)
        return _Part.of_bytes(_vectors(cells, "FILTER", NO_KEY).to_bytes().take(column.codes))

    def _info(self, batch: Batch) -> tuple[list[_Part], Array]:
        """The parts, and how many entries each record has."""
        parts, entries = [], np.zeros(batch.variants, np.int64)
        for name, cells in batch.fields.items():
            if not is_per_sample(name) and cells.width:
                cells = cells.only(batch.verbatim[name].widths == 0) if name in batch.verbatim else cells
                parts.append(_vectors(escaped(cells, ";"), name, self._keys[key_of(name)]))
                entries += cells.widths > 0
        for name, text in batch.verbatim.items():
            part, counts = self._verbatim(name, batch.fields[name].kind, escaped(text, ""))
            parts.append(part)
            entries += counts
        return parts, entries

    def _verbatim(self, name: str, kind: Kind, text: Cells) -> tuple[_Part, Array]:
        """Repeated keys, keys without a value and flags with one, all of which htslib keeps as they are."""
        assert text.words is not None
        words = text.words.to_objects()
        lists = [words[word].split(";") for word in text.values[:, 0]]
        counts = np.zeros(text.variants, np.int64)
        counts[text.widths > 0] = list(map(len, lists))
        entries = [entry for own in lists for entry in own]
        try:
            part = _vectors(_entry_cells(entries, name, kind), name, self._keys[key_of(name)])
        except _UnfitError as unfit:
            raise _UnfitError(np.repeat(np.arange(text.variants), counts)[unfit.args[0]], unfit.args[1]) from None
        return _grouped(part, counts), counts

    def _calls(self, batch: Batch) -> list[_Part]:
        calls = batch.calls[schema.GENOTYPE]
        mixed = batch.calls.get(schema.MIXED_PHASE) or Block.uniform(np.zeros(batch.variants), batch.samples, 1)
        shapes = Shapes(
            self._keys[key_of(GT)], batch.samples, *bcf_bytes.measure_genotypes(calls, calls.greatest_alleles())
        )
        shapes.counts[batch.columns.get(schema.WITHOUT_GT, slice(0))] = ABSENT

        def put(start: int, out: Array, cursors: Array) -> None:
            row = bcf_bytes.put_genotypes(
                shapes, calls, batch.calls[schema.PHASED], mixed, self._first_bits, start, out, cursors
            )
            if row >= 0:
                raise _UnfitError(row, "a first allele has a phase of its own, which needs a header of VCF 4.4")

        others = (
            _vectors(escaped(cells, ":"), name, self._keys[key_of(name)])
            for name, cells in batch.fields.items()
            if is_per_sample(name) and cells.width
        )
        return [_Part(bcf_bytes.vector_bytes(shapes), put), *others]


def _vectors(cells: Cells, name: str, key: int) -> _Part:
    """A typed vector for each variant. With a `key` it follows that, and a variant that lacks the field has neither."""
    cells, kind = cells.trimmed(), cells.kind
    counts, types = cells.widths.astype(np.int64), np.full(cells.variants, layout.NOTHING)
    if kind is Kind.TEXT:
        words = cells.words or Strings.empty()
        if not words.data.all():
            holds = np.append(np.diff(offsets_from(words.data == 0)[words.offsets]) > 0, False)
            planes = holds[np.maximum(cells.values, -1)].sum(axis=1)
            _refuse(np.diff(offsets_from(planes)[cells.first]) > 0, f"{name} has a NUL character")
        counts, types[:] = bcf_bytes.measure_texts(cells.first, cells.values, words.offsets), layout.CHARACTER
        counts = np.maximum(counts, is_per_sample(name))  # no letters at all would read as missing, not as empty
    elif kind is Kind.FLAG:
        counts[:] = 0
    else:
        if kind is Kind.INTEGER:
            types = bcf_bytes.measure_integers(cells.first * cells.samples, cells.values.reshape(-1))
            _refuse(types == bcf_bytes.TOO_WIDE, f"{name} has an integer beyond 32 bits")
        counts[cells.blank(kind.end) & (not is_per_sample(name))] = 0
        types = np.where(counts == 0, layout.NOTHING, types if kind is Kind.INTEGER else layout.FLOAT)
    counts[(cells.widths == 0) & (key != NO_KEY)] = ABSENT
    shapes = Shapes(key, cells.samples, types, counts)
    if kind is Kind.TEXT:
        put = partial(bcf_bytes.put_texts, shapes, cells.first, cells.values, words.data, words.offsets)
    else:
        put = partial(bcf_bytes.put_numbers, shapes, cells.first, cells.values.astype(np.int32, copy=False))
    return _Part(bcf_bytes.vector_bytes(shapes), put)


def _grouped(part: _Part, counts: Array) -> _Part:
    """Give each record so many consecutive vectors."""
    each = part.to_bytes()
    return _Part.of_bytes(Strings(each.data, each.offsets[offsets_from(counts)]))


def _ids(cells: Cells) -> _Part:
    return _vectors(escaped(cells.only(~cells.blank(cells.kind.missing)), ""), "ID", NO_KEY)


def _written_alleles(cells: Cells) -> Cells:
    """Without an ALT that is only `.`."""
    dotted = cells.widths == 2
    dotted[dotted] = with_dots_missing(cells).values[cells.first[:-1][dotted] + 1, 0] < 0
    return join_layers([cells.layers(0, 1), escaped(cells.layers(1, cells.width), ",").only(~dotted)])


def _alleles(cells: Cells) -> _Part:
    each = replace(escaped(cells, ""), widths=np.ones(len(cells.values), np.int32))
    try:
        return _grouped(_vectors(each, "an allele", NO_KEY), cells.widths)
    except _UnfitError as unfit:
        raise _UnfitError(cells.places()[0][unfit.args[0]], unfit.args[1]) from None


def _entry_cells(entries: Sequence[str], name: str, kind: Kind) -> Cells:
    """The values of INFO entries, as if each were a record's. One without a value has an empty list."""
    values = [entry.partition("=")[2] for entry in entries]
    if kind in (Kind.TEXT, Kind.FLAG):
        return Cells.of_words(Strings.from_objects(values))
    filled = [",".join(item or schema.MISSING_TEXT for item in value.split(",")) + "\n" for value in values]
    lines = Strings.from_objects(filled)
    text, form = np.append(lines.data, np.zeros(8, np.uint8)), vcf_values.form_of(kind, schema.MISSING_TEXT)
    widths, numbers, _ = vcf_values.parse_lists(text, lines.offsets[:-1], lines.offsets[1:] - 1, form)
    _refuse(widths == 0, f"{entries[int(widths.argmin())][:60]!r} is not of the type {kind.value} that {name} has")
    cells = Cells.of_sites(kind, numbers, widths)
    cells.values[cells.first[:-1][["=" not in entry for entry in entries]]] = kind.end
    return cells
