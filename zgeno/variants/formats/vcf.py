"""Reading VCF text in batches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zgeno.codecs.block import MAX_ALLELE, Block
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel, offsets_from
from zgeno.store.lines import Lines, TextFile
from zgeno.store.locations import Location
from zgeno.store.scanning import scan
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Column, Header, Ragged
from zgeno.variants.formats import vcf_tokens as tk
from zgeno.variants.formats.fields import Fields, parse_integers
from zgeno.variants.formats.vcf_header import COLUMNS, read_header
from zgeno.variants.formats.vcf_tokens import Tokens

BATCH_ENTRIES = 1 << 22
BATCH_SITE_BYTES = 1 << 23
_COMMA, _DOT, _SEMICOLON, _EQUALS, _E, _N, _D = b",.;=END"


def open_vcfs(sources: Sequence[Location | None], scratch: Location) -> list[tuple[Header, VcfReader]]:
    opened = []
    for file in scan(sources, scratch):
        header, records = read_header(file)
        opened.append((header, VcfReader(file, records, len(header.samples))))
    return opened


@dataclass(frozen=True)
class VcfReader:
    file: TextFile
    header_records: int
    samples: int

    @property
    def variants(self) -> int:
        return self.file.records - self.header_records

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        def room(ploidy: int, site_bytes: int = 0) -> Tokens:
            return Tokens.empty(self.samples, ploidy, stop - start, BATCH_ENTRIES, max(BATCH_SITE_BYTES, site_bytes))

        tokens, held = room(1), 0
        for lines in self.file.read(self.header_records + start, self.header_records + stop):
            position, number = lines.start, lines.number
            while True:
                status, position, number, held, detail = tk.tokenise(
                    lines.text, position, lines.stop, number, tokens, held
                )
                if status == tk.DONE:
                    break
                if status > tk.WIDER or (status == tk.WIDER and detail > schema.MAX_PLOIDY):
                    raise self._error(lines, position, number, status, detail)
                if held:
                    yield self._batch(tokens, held)
                tokens, held = room(detail) if status == tk.WIDER else room(tokens.ploidy, detail), 0
            if lines.unterminated:
                self._check_last_line(lines, tokens.ploidy)
        if held:
            yield self._batch(tokens, held)

    def _batch(self, tokens: Tokens, count: int) -> Batch:
        bounds = tokens.bounds[:count]
        fields = Fields(self.file.name, tokens.line_numbers, tokens.sites, bounds[:, :-1], bounds[:, 1:] - 1)
        widths = fields.stops - fields.starts
        for column in (tk.CHROM, tk.ID, tk.REF, tk.ALT):
            fields.require(widths[:, column] > 0, column, COLUMNS[column], "a value or '.'")
        positions = fields.integers(tk.POS)
        fields.require(positions >= 0, tk.POS, "POS", "a position")
        quality, unknown = fields.floats(tk.QUAL, "QUAL", (schema.MISSING_TEXT, ""))
        with np.errstate(over="ignore"):
            quality = np.where(unknown, schema.MISSING_FLOAT, quality.astype(np.float32))

        calls = self._calls(tokens, count)
        counts, starts, stops = _split_alleles(tokens.sites, bounds, calls[schema.GENOTYPE].allele_counts(2)[:, 1] > 0)
        offsets = offsets_from(counts)
        fields.require(np.minimum.reduceat(stops - starts, offsets[:-1]) > 0, tk.ALT, "ALT", "a list of alleles")
        info_keys, key_offsets, end_starts, end_stops = _scan_info(tokens.sites, bounds)
        ends = parse_integers(tokens.sites, end_starts, end_stops)
        columns: dict[str, Column] = {
            schema.CONTIG: Categories(*fields.strings(tk.CHROM).factorize()),
            schema.POSITION: positions,
            schema.LENGTH: np.where(ends >= positions, ends - positions + 1, widths[:, tk.REF]),
            schema.ID: fields.strings(tk.ID),
            schema.ALLELE: Ragged(fields.spans(starts, stops), offsets),
            schema.QUALITY: quality,
            schema.FILTER: Categories(*fields.strings(tk.FILTER).factorize()),
        }
        left_out = {f"INFO/{key}" for key in _keys(Strings(info_keys, key_offsets), ";")}
        left_out |= {f"FORMAT/{key}" for key in _keys(fields.strings(tk.FORMAT), ":") - {"GT"}}
        return Batch(columns, calls, left_out)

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
            problem = (
                f"sample {read_header(self.file)[0].samples[detail]!r} has {columns[tk.SITE_COLUMNS + detail][:40]!r}, "
            )
            if status == tk.BAD_ALLELE:
                problem += f"an allele index out of range for ALT {columns[tk.ALT][:40]!r}."
            else:
                problem += "which is not a genotype such as 0/1, 1|0 or ./. ."
        return InputError(f"{self.file.name}, line {number}{site}: {problem}")


def _columns(lines: Lines, position: int) -> list[str]:
    line = lines.text[position : lines.stop].tobytes().partition(b"\n")[0]
    return line.rstrip(b"\r").decode(errors="replace").split("\t")


def _keys(lists: Strings, separator: str) -> set[str]:
    return {key for keys in lists.factorize()[1] for key in keys.split(separator)} - {"", schema.MISSING_TEXT}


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


@kernel
def _scan_info(text: Array, bounds: Array) -> tuple[Array, Array, Array, Array]:
    """Each line's INFO without its values, as strings, and the span of its END."""
    keys, offsets = np.empty(bounds[-1, -1], np.uint8), np.zeros(len(bounds) + 1, np.int64)
    end_starts, end_stops = np.zeros(len(bounds), np.int64), np.zeros(len(bounds), np.int64)
    size = 0
    for row, line in enumerate(bounds):
        position, stop = line[tk.INFO], line[tk.INFO + 1] - 1
        while position < stop:
            key = position
            while position < stop and text[position] != _EQUALS and text[position] != _SEMICOLON:
                keys[size] = text[position] & 127
                size, position = size + 1, position + 1
            is_end = position == key + 3 and text[key] == _E and text[key + 1] == _N and text[key + 2] == _D
            while position < stop and text[position] != _SEMICOLON:
                position += 1
            if is_end:
                end_starts[row], end_stops[row] = key + 4, position
            keys[size] = _SEMICOLON
            size, position = size + 1, position + 1
        offsets[row + 1] = size
    return keys[:size], offsets, end_starts, end_stops
