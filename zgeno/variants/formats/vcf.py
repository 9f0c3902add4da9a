"""Reading VCF text in batches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zgeno.codecs.block import MAX_ALLELE, Block
from zgeno.codecs.cells import Cells, Kind
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel
from zgeno.store.lines import Lines, TextFile
from zgeno.store.locations import Location
from zgeno.store.scanning import scan
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import FORMAT, GT, Definition, FieldChoice, is_per_sample
from zgeno.variants.formats import lengths
from zgeno.variants.formats import vcf_tokens as tk
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.vcf_fields import CallFields, Declared, read_info, with_dots_missing
from zgeno.variants.formats.vcf_header import COLUMNS, read_header
from zgeno.variants.formats.vcf_tokens import Tokens
from zgeno.variants.formats.vcf_values import FLOATS, parse_lists

BATCH_ENTRIES = 1 << 22
BATCH_SITE_BYTES = 1 << 23
BATCH_FIELD_BYTES = 1 << 27
_COMMA, _DOT = b",."


def open_vcfs(
    sources: Sequence[Location | None], scratch: Location, choice: FieldChoice
) -> list[tuple[Header, VcfReader]]:
    opened = []
    for file in scan(sources, scratch):
        header, records = read_header(file.name, file.numbered_lines())
        _estimate_sizes(header, file, records, choice)
        opened.append((header, VcfReader(file, records, header.samples, dict(header.fields), choice)))
    return opened


def _estimate_sizes(header: Header, file: TextFile, first: int, choice: FieldChoice) -> None:
    """Look at a few records from all through the file, since a header often declares fields that are never used."""
    site_bytes = []
    for record in np.unique(np.linspace(first, file.records - 1, 5).astype(int)) if file.records > first else ():
        lines = next(file.read(record, record + 1))
        columns = (
            lines.text[lines.start : lines.stop].tobytes().rstrip().split(b"\t", tk.SITE_COLUMNS)[: tk.SITE_COLUMNS]
        )
        site_bytes.append(sum(map(len, columns)))
        keys = b"".join(columns[tk.FORMAT :]).decode(errors="replace").split(":")
        header.has_call_fields |= any(f"{FORMAT}/{key}" in choice for key in keys if key not in ("GT", ".", ""))
    header.site_bytes = int(np.median(site_bytes or [0]))
    if any(is_per_sample(name) and name != GT and name in choice for name in header.fields):  # in the records between
        header.has_call_fields |= int(file.sizes.sum()) / max(
            1, file.records - first
        ) > 2 * header.site_bytes + 5 * len(header.samples)


@dataclass(frozen=True)
class VcfReader:
    file: TextFile
    header_records: int
    names: list[str]
    definitions: dict[str, Definition]
    choice: FieldChoice

    @property
    def variants(self) -> int:
        return self.file.records - self.header_records

    @property
    def samples(self) -> int:
        return len(self.names)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        def room(ploidy: int, site_bytes: int = 0) -> Tokens:
            return Tokens.empty(self.samples, ploidy, stop - start, BATCH_ENTRIES, max(BATCH_SITE_BYTES, site_bytes))

        declared = Declared(self.definitions, lambda name: name in self.choice or name in lengths.SOURCES)
        tokens, held, others = room(1), 0, CallFields(declared, self.names)
        for lines in self.file.read(self.header_records + start, self.header_records + stop):
            position, number = lines.start, lines.number
            while True:
                first = held
                status, position, number, held, detail = tk.tokenise(
                    lines.text, position, lines.stop, number, tokens, held
                )
                if held > first and (starts := tokens.calls_start[first:held]).max() >= 0:
                    others.add(first, self._columns(tokens, first, held), tk.FORMAT, lines.text, starts)
                if status == tk.DONE and others.nbytes < BATCH_FIELD_BYTES:
                    break
                if status > tk.WIDER or (status == tk.WIDER and detail > schema.MAX_PLOIDY):
                    raise self._error(lines, position, number, status, detail)
                if held:
                    yield self._batch(tokens, held, declared, others.take(held))
                tokens, held = room(detail) if status == tk.WIDER else room(tokens.ploidy, detail), 0
            if lines.unterminated:
                self._check_last_line(lines, tokens.ploidy)
        if held:
            yield self._batch(tokens, held, declared, others.take(held))

    def _columns(self, tokens: Tokens, start: int, stop: int) -> Fields:
        bounds = tokens.bounds[start:stop]
        return Fields(self.file.name, tokens.line_numbers[start:stop], tokens.sites, bounds[:, :-1], bounds[:, 1:] - 1)

    def _batch(self, tokens: Tokens, count: int, declared: Declared, call_fields: dict[str, Cells]) -> Batch:
        lines = self._columns(tokens, 0, count)
        widths = lines.stops - lines.starts
        for column in (tk.CHROM, tk.ID, tk.REF, tk.ALT, tk.FILTER):
            lines.require(widths[:, column] > 0, column, COLUMNS[column], "a value or '.'")
        positions = lines.integers(tk.POS)
        lines.require(positions >= 0, tk.POS, "POS", "a position")
        found, quality, _ = parse_lists(
            lines.text, lines.starts[:, tk.QUAL].copy(), lines.stops[:, tk.QUAL].copy(), FLOATS
        )
        lines.require((found == 1) | (widths[:, tk.QUAL] == 0), tk.QUAL, "QUAL", "a number")

        calls = self._calls(tokens, count)
        carried = calls[schema.GENOTYPE].allele_counts(2)[:, 1] > 0
        counts, starts, stops = _split_alleles(tokens.sites, tokens.bounds[:count], carried)
        alleles = Cells.of_words(lines.spans(starts, stops), counts)
        lines.require(np.minimum.reduceat(stops - starts, alleles.first[:-1]) > 0, tk.ALT, "ALT", "a list of alleles")
        info, verbatim = read_info(lines, tk.INFO, declared)
        columns = {
            schema.CONTIG: Categories(*lines.strings(tk.CHROM).factorize()),
            schema.POSITION: positions,
            schema.LENGTH: lengths.reference_lengths(positions, alleles, info | call_fields),
            schema.ID: with_dots_missing(Cells.of_words(lines.strings(tk.ID))),
            schema.ALLELE: alleles,
            schema.QUALITY: Cells.of_sites(Kind.FLOAT, quality.astype(np.int32), found),
            schema.FILTER: Categories(*lines.strings(tk.FILTER).factorize()),
            schema.WITHOUT_GT: ~tokens.has_gt[:count],
        }
        chosen = (
            {name: own for name, own in part.items() if name in self.choice} for part in (info | call_fields, verbatim)
        )
        return Batch(columns, calls, *chosen)

    def _calls(self, tokens: Tokens, count: int) -> dict[str, Block]:
        def block(kind: int, ploidy: int, usual: Array) -> Block:
            entries = tokens.first[kind, : count + 1], tokens.slots[kind], tokens.values[kind]
            return Block.from_entries(self.samples, ploidy, usual, *entries)

        return {
            schema.GENOTYPE: block(tk.GENOTYPES, tokens.ploidy, np.zeros(count)),
            schema.PHASED: block(tk.PHASES, 1, tokens.usually_phased[:count]),
            schema.MIXED_PHASE: block(tk.MIXED_PHASES, tokens.ploidy, np.zeros(count)),
        }

    def _check_last_line(self, lines: Lines, ploidy: int) -> None:
        """A file cut inside its very last call still has all of its columns, and `0|1` would become `0`."""
        last = _columns(lines, lines.start)[-1]
        if self.samples and ":" not in last and len(re.split("[/|]", last)) < ploidy:
            raise InputError(
                f"{self.file.name}, line {lines.number}: the file ends at {last!r} with no newline, and may be cut "
                "short. If it is whole, add a newline to its end."
            )

    def _error(self, lines: Lines, position: int, number: int, status: int, detail: int) -> InputError:
        columns = _columns(lines, position)
        site = f" ({columns[0][:40]}:{columns[1][:20]})" if len(columns) > tk.POS else ""
        expected = tk.SITE_COLUMNS + self.samples
        if columns[0].startswith("#"):
            site, problem = "", "a header line among the records. Give joined files as separate inputs."
        elif len(columns) != expected or status == tk.BAD_COLUMNS:
            if len(columns) >= tk.SITE_COLUMNS:
                problem = f"{len(columns) - tk.SITE_COLUMNS:,} sample columns, but the header names {self.samples:,}."
            else:
                problem = (
                    f"{len(columns)} columns separated by tabs, but the header names {expected - (not self.samples):,}."
                )
            problem += " The file may be cut short." if len(columns) < expected else ""
        elif status == tk.WIDER:
            problem = f"a call of {detail:,} alleles; the limit is {schema.MAX_PLOIDY:,}."
        elif status == tk.TOO_MANY_ALLELES:
            problem = f"{columns[tk.ALT].count(',') + 1:,} ALT alleles; the limit is {MAX_ALLELE:,}."
        else:
            problem = f"sample {self.names[detail]!r} has {columns[tk.SITE_COLUMNS + detail][:40]!r}, "
            if status == tk.BAD_ALLELE:
                problem += f"an allele index out of range for ALT {columns[tk.ALT][:40]!r}."
            else:
                problem += "which is not a genotype such as 0/1, 1|0 or ./. ."
        return InputError(f"{self.file.name}, line {number}{site}: {problem}")


def _columns(lines: Lines, position: int) -> list[str]:
    line = lines.text[position : lines.stop].tobytes().partition(b"\n")[0]
    return line.rstrip(b"\r").decode(errors="replace").split("\t")


@kernel
def _split_alleles(text: Array, bounds: Array, carried: Array) -> tuple[Array, Array, Array]:
    """Each line's number of alleles, and the span of every allele. An ALT of `.` is one only if it is carried."""
    most = 0
    for line in bounds:
        most += 1 + line[tk.ALT + 1] - line[tk.ALT]
    counts, starts, stops = np.ones(len(bounds), np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    size = 0
    for row, line in enumerate(bounds):
        start, stop = line[tk.ALT], line[tk.ALT + 1] - 1
        starts[size], stops[size] = line[tk.REF], start - 1
        size += 1
        if stop == start + 1 and text[start] == _DOT and not carried[row]:
            continue
        for position in range(start, stop + 1):
            if position == stop or text[position] == _COMMA:
                starts[size], stops[size] = start, position
                counts[row] += 1
                size, start = size + 1, position + 1
    return counts, starts[:size], stops[:size]
