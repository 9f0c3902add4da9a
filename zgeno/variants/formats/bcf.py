"""Reading BCF in batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from zgeno.codecs.block import MAX_ALLELE, Block
from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.kernels import Array, offsets_from
from zgeno.store import parallel
from zgeno.store.locations import Location
from zgeno.store.scanning import survey_all
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import FORMAT, GT, INFO, Definition, FieldChoice
from zgeno.variants.formats import bcf_fields, bcf_framing, bcf_values, lengths
from zgeno.variants.formats.bcf_fields import DAMAGED, Records
from zgeno.variants.formats.bcf_framing import RecordFile
from zgeno.variants.formats.bcf_header import read_dictionaries
from zgeno.variants.formats.bcf_layout import FIRST_BITS_MARK, INT32, OLD_VERSION, SAMPLE_BITS, TYPE_BYTES
from zgeno.variants.formats.bcf_values import Entries, Vectors
from zgeno.variants.formats.hints import Hints
from zgeno.variants.formats.vcf_fields import with_dots_missing
from zgeno.variants.formats.vcf_header import read_header, version_of
from zgeno.variants.formats.vcf_sites import with_calls
from zgeno.variants.formats.vcf_tokens import GENOTYPES, MIXED_PHASES, PHASES

BATCH_SLOTS = 1 << 23
_PARTS = "ID", "list of alleles", "FILTER", INFO, FORMAT


def open_bcfs(sources: Sequence[Location | None], scratch: Location, hints: Hints) -> list[tuple[Header, BcfReader]]:
    opened = []
    for pieces, walks in survey_all(sources, scratch, bcf_framing.survey):
        version, text, first = bcf_framing.read_preamble(pieces)
        text, _, ending = text.partition(b"\0")
        lines = [(number, line.rstrip(b"\r")) for number, line in enumerate(text.split(b"\n"), 1) if line.strip()]
        header, _ = read_header(pieces.name, lines)
        contigs, keys = read_dictionaries(pieces.name, lines)
        info, formats = (
            {keys[own.key]: own for own in header.fields.values() if own.category == category and own.key in keys}
            for category in (INFO, FORMAT)
        )
        reader = BcfReader(
            RecordFile.chain(pieces, walks, first),
            header.samples,
            {number: name for name, number in contigs.items()},
            {keys[name]: name for name in (schema.PASS, *header.filters) if name in keys},
            info,
            formats,
            hints.choice,
            version == OLD_VERSION,
        )
        _estimate_sizes(header, reader)
        if version_of(header) >= "VCFv4.4" and header.samples:
            reader = replace(reader, first_bits=ending == FIRST_BITS_MARK or _uses_first_bits(reader))
        opened.append((header, reader))
    return opened


def _estimate_sizes(header: Header, reader: BcfReader) -> None:
    """From the same few records as in a VCF file."""
    site_bytes = []
    for row in np.unique(np.linspace(0, reader.variants - 1, 5).astype(int)) if reader.variants else ():
        records = next(reader.runs(row, row + 1))
        site_bytes.append(records.fixed["site_bytes"][0])
        header.has_call_fields |= any(name != GT and name in reader.choice for name in reader.split(records)[1])
    header.site_bytes = int(np.median(site_bytes or [0]))


def _uses_first_bits(reader: BcfReader) -> bool:
    """Whether a file of VCF 4.4 or later phases its first alleles.

    Before 1.22, htslib left their bit unset whatever the version, and each `0|1` that it wrote would read as `/0|1`.
    """
    if reader.phases_a_first_allele((0, min(reader.variants, 100))):
        return True
    bounds = np.linspace(0, reader.variants, 8 * parallel.worker_count()).astype(int).tolist()
    return any(parallel.run(reader.phases_a_first_allele, list(pairwise(bounds)), "Checking phase"))


@dataclass(frozen=True, eq=False)
class BcfReader:
    file: RecordFile
    names: list[str]
    contigs: dict[int, str]  # these four go by their numbers in the records
    filters: dict[int, str]
    info: dict[int, Definition]
    formats: dict[int, Definition]
    choice: FieldChoice
    is_old: bool
    first_bits: bool = False  # whether a call's first allele has a phase of its own

    @property
    def variants(self) -> int:
        return self.file.records

    @property
    def samples(self) -> int:
        return len(self.names)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        for records in self.runs(start, stop):
            yield from self._batches(records)

    def runs(self, start: int, stop: int) -> Iterator[Records]:
        for data, starts in self.file.read(start, stop):
            yield self._records(start, data, starts)
            start += len(starts)

    def split(self, records: Records) -> tuple[list[Vectors], dict[str, tuple[Definition, Vectors]]]:
        """The vectors of ID, the alleles, FILTER and INFO, and those of each FORMAT key."""
        fixed = records.fixed
        keys, samples = np.divmod(fixed["samples_and_keys"].astype(np.int64), 1 << SAMPLE_BITS)
        keys[(samples == 0) | (fixed["call_bytes"] == 0)] = 0  # htslib can leave the count after dropping the samples
        if (others := (samples != self.samples) & (keys > 0)).any():
            row = int(np.argmax(others))
            raise records.error(row, f"{samples[row]:,} samples, but the header names {self.samples:,}. {DAMAGED}")
        records.refuse((keys == 0) & (samples > 0) & (fixed["call_bytes"] > 0), f"its FORMAT is malformed. {DAMAGED}")
        records.refuse(fixed["alleles"] == 0, f"it has no REF. {DAMAGED}")
        shapes = np.column_stack([np.ones_like(keys), fixed["alleles"], np.ones_like(keys), fixed["entries"], keys])
        records.refuse(shapes[:, :-1].sum(axis=1) > fixed["site_bytes"], f"its counts exceed its length. {DAMAGED}")
        bounds = offsets_from(shapes.sum(axis=0))
        table = np.empty((len(Vectors._fields), bounds[-1]), np.int64)
        row, part = bcf_values.split_records(records.text, records.starts[:, 0], shapes, self.samples, table)
        if row >= 0:
            raise records.error(row, f"its {_PARTS[part]} is malformed. {DAMAGED}")
        *of_sites, of_calls = (Vectors(*table[:, start:stop]) for start, stop in pairwise(bounds))
        keyed = {own.name: (own, found) for own, found in bcf_fields.by_key(records, of_calls, FORMAT, self.formats)}
        for own, found in keyed.values():
            records.refuse(bcf_fields.repeats(found), f"FORMAT has {own.key!r} twice.", found.rows)
        if GT in keyed:
            found = keyed[GT][1]
            records.refuse((found.types > INT32) & (found.counts > 0), f"its GT is not integers. {DAMAGED}", found.rows)
        return of_sites, keyed

    def phases_a_first_allele(self, bounds: tuple[int, int]) -> bool:
        return any(
            GT in (keyed := self.split(records)[1])
            and bcf_values.phases_a_first_allele(records.text, keyed[GT][1], self.samples)
            for records in self.runs(*bounds)
        )

    def _records(self, number: int, data: Array, starts: Array) -> Records:
        return Records.of(self.file.pieces.name, number, data, starts, self.contigs, self.is_old)

    def _batches(self, records: Records) -> Iterator[Batch]:
        of_sites, keyed = self.split(records)
        count = len(records.fixed)
        table = np.zeros((len(Vectors._fields), count), np.int64)  # a record without GT has an empty vector
        has_gt = np.full(count, not self.samples)
        if GT in keyed:
            found = keyed.pop(GT)[1]
            table[:, found.rows], has_gt[found.rows] = found, True
        genotypes = Vectors(*table)
        ploidies = bcf_values.greatest_ploidy(records.text, genotypes, self.samples)
        if (ploidy := int(ploidies.max())) > schema.MAX_PLOIDY:
            raise records.error(ploidies.argmax(), f"a call of {ploidy:,} alleles; the limit is {schema.MAX_PLOIDY:,}.")
        empty = sum(np.count_nonzero(found.counts == 0) for _, found in keyed.values())
        if count > 1 and (count * ploidy + empty) * self.samples > BATCH_SLOTS:  # a batch pads what the file does not
            for rows in np.array_split(np.arange(count), 2):
                before = records.line_numbers[rows[0]] - 1
                yield from self._batches(self._records(before, records.text, records.starts[rows, 0]))
            return

        calls = self._calls(records, genotypes, ploidy)
        fields: dict[str, Cells] = {}
        verbatim: dict[str, Cells] = {}
        for own, found in bcf_fields.by_key(records, of_sites[bcf_values.INFO], INFO, self.info):
            if own.name in self.choice or own.name in lengths.SOURCES:
                fields[own.name], text = bcf_fields.info_cells(records, own, found)
                verbatim |= {own.name: text} if text else {}
        for name, (own, found) in keyed.items():
            if name in self.choice or name in lengths.SOURCES:
                fields[name] = bcf_fields.call_cells(records, own, found, self.samples)
        positions, alleles = records.positions, _alleles(records, of_sites[bcf_values.ALLELE])
        columns = {
            schema.CONTIG: self._contigs(records),
            schema.POSITION: positions,
            schema.LENGTH: lengths.reference_lengths(positions, alleles, fields),
            schema.ID: _ids(records, of_sites[bcf_values.ID]),
            schema.ALLELE: alleles,
            schema.QUALITY: Cells.of_sites(Kind.FLOAT, records.fixed["quality"].copy()),
            schema.FILTER: self._filters(records, of_sites[bcf_values.FILTER]),
            schema.WITHOUT_GT: ~has_gt,
        }
        chosen = ({name: own for name, own in part.items() if name in self.choice} for part in (fields, verbatim))
        yield with_calls(Batch(columns, {}, *chosen), calls)

    def _calls(self, records: Records, genotypes: Vectors, ploidy: int) -> dict[str, Block]:
        alleles = np.maximum(records.fixed["alleles"].astype(np.int64), 2)
        if alleles.max() > MAX_ALLELE + 1:
            raise records.error(alleles.argmax(), f"{alleles.max() - 1:,} ALT alleles; the limit is {MAX_ALLELE:,}.")
        room, zeros = Entries.empty(len(alleles), self.samples, ploidy), np.zeros(len(alleles))
        row, sample = bcf_values.read_genotypes(records.text, genotypes, alleles, self.first_bits, room)
        if row >= 0:
            raise records.error(
                row,
                f"sample {self.names[sample]!r} has an allele index out of range for "
                f"the record's {records.fixed['alleles'][row]:,} alleles.",
            )

        def block(kind: int, ploidy: int, usual: Array) -> Block:
            return Block.from_entries(
                self.samples, ploidy, usual, room.first[kind], room.slots[kind], room.values[kind]
            )

        return {
            schema.GENOTYPE: block(GENOTYPES, ploidy, zeros),
            schema.PHASED: block(PHASES, 1, room.usually_phased[:-1]),
            schema.MIXED_PHASE: block(MIXED_PHASES, ploidy, zeros),
        }

    def _contigs(self, records: Records) -> Categories:
        numbers, rows, codes = np.unique(records.fixed["contig"], return_index=True, return_inverse=True)
        for number, row in zip(numbers.tolist(), rows, strict=True):
            if number not in self.contigs:
                raise records.error(row, f"the header declares no contig number {number}. {DAMAGED}")
        return Categories(codes.astype(np.int32), [self.contigs[number] for number in numbers.tolist()])

    def _filters(self, records: Records, vectors: Vectors) -> Categories:
        cells = bcf_fields.numbers(records, Kind.INTEGER, vectors, 1)
        lists = Strings(cells.values.reshape(-1).view(np.uint8), cells.first * TYPE_BYTES[INT32])
        codes, distinct = lists.distinct(np.arange(cells.variants))
        texts: list[str] = []
        for start, stop in pairwise(distinct.offsets):
            own = distinct.data[start:stop].view(np.int32).tolist()
            own = [number for number in own if number not in (cells.kind.missing, cells.kind.end)]
            if unknown := set(own) - self.filters.keys():
                raise records.error(
                    np.argmax(codes == len(texts)), f"the header declares no FILTER number {min(unknown)}. {DAMAGED}"
                )
            texts.append(schema.filter_text(self.filters[number] for number in own))
        return Categories(codes, texts).merged()


def _ids(records: Records, vectors: Vectors) -> Cells:
    starts, stops = bcf_values.text_spans(records.text, vectors, 1)
    cells = with_dots_missing(Cells.of_words(records.spans(starts, stops)))
    cells.values[stops == starts] = cells.kind.missing
    return cells


def _alleles(records: Records, vectors: Vectors) -> Cells:
    starts, stops = bcf_values.text_spans(records.text, vectors, 1)
    records.refuse(stops == starts, "an allele is empty.", vectors.rows)
    return Cells.of_words(records.spans(starts, stops), records.fixed["alleles"])
