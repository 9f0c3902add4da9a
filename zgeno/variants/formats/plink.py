"""Reading PLINK 1 filesets: `.bed`, `.bim` and `.fam`."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel
from zgeno.store.lines import NEWLINE, RETURN, SPACE, Lines, TextFile
from zgeno.store.locations import Location
from zgeno.store.scanning import scan
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.formats.bare import bare_sites
from zgeno.variants.formats.bed_rows import block_of_rows
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.hints import Hints
from zgeno.variants.formats.sample_lists import read_fam

SUFFIXES = (".bed", ".bim", ".fam")
MAGIC = b"\x6c\x1b\x01"
BATCH_CALLS = 1 << 24
_CHROMOSOME, _ID, _CENTIMORGANS, _POSITION, _ALT, _REF = range(6)


def open_filesets(
    sources: Sequence[Location | None], scratch: Location, hints: Hints
) -> list[tuple[Header, PlinkReader]]:
    members = [member(source, suffix) for source in sources for suffix in SUFFIXES]
    beds = members[::3]
    for bed in beds:
        with bed.as_input():
            if bed.read(0, len(MAGIC)) != MAGIC:
                raise InputError(
                    f"{bed.name} is not a variant-major PLINK .bed file: its first bytes are wrong. "
                    "If it is an old PLINK file, `plink --make-bed` rewrites it."
                )
    texts = scan(members[1::3] + members[2::3], scratch)
    opened = []
    for bed, bim, fam in zip(beds, texts, texts[len(beds) :], strict=False):
        header = replace(read_fam(fam), attrs={schema.PROVISIONAL_REF: True}, plink_codes=True)
        reader = PlinkReader(bed, bim, len(header.samples))
        if bed.size() != (expected := len(MAGIC) + bim.records * reader.row_bytes):
            raise InputError(
                f"{bed.name} holds {bed.size():,} bytes, but the {bim.records:,} variants of {bim.name} and the "
                f"{reader.samples:,} samples of {fam.name} need {expected:,}. "
                "A file is cut short, or the three do not belong together."
            )
        opened.append((header, reader))
    return opened


def member(source: Location | None, suffix: str) -> Location:
    if source is None:
        raise InputError("A PLINK fileset is three files, so it cannot come from standard input.")
    given = source.path[-4:]
    cut = -4 if given.lower() in SUFFIXES else None
    suffix = suffix.upper() if cut and given.isupper() else suffix
    return Location(source.fs, source.path[:cut] + suffix, source.name[:cut] + suffix)


@dataclass(frozen=True)
class PlinkReader:
    bed: Location
    bim: TextFile
    samples: int

    @property
    def variants(self) -> int:
        return self.bim.records

    @property
    def row_bytes(self) -> int:
        return (self.samples + 3) // 4

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        step = max(1, BATCH_CALLS // self.samples)
        for lines in self.bim.read(start, stop):
            numbers, starts, stops = self._split(lines)
            for first in range(0, len(numbers), step):
                own = slice(first, first + step)
                fields = Fields(self.bim.name, numbers[own], lines.text, starts[own], stops[own])
                yield _batch(fields, self._genotypes(start, start + len(fields.starts)))
                start += len(fields.starts)

    def _split(self, lines: Lines) -> tuple[Array, Array, Array]:
        start = lines.start + len(BOM_UTF8) * (lines.text[lines.start :][: len(BOM_UTF8)].tobytes() == BOM_UTF8)
        most = np.count_nonzero(lines.text[start : lines.stop] == NEWLINE)
        numbers, starts, stops = np.empty(most, np.int64), np.empty((most, 6), np.int64), np.empty((most, 6), np.int64)
        count, number, columns = _split_words(lines.text, start, lines.stop, lines.number, numbers, starts, stops)
        if columns != 6:
            raise InputError(
                f"{self.bim.name}, line {number}: {columns} columns, but each line needs six, separated by spaces "
                "or tabs: chromosome, ID, centimorgans, position and two alleles."
            )
        return numbers[:count], starts[:count], stops[:count]

    def _genotypes(self, start: int, stop: int) -> Block:
        data = self.bed.read(len(MAGIC) + start * self.row_bytes, len(MAGIC) + stop * self.row_bytes)
        if len(data) != (stop - start) * self.row_bytes:
            raise InputError(f"{self.bed.name} changed while it was being read.")
        return block_of_rows(np.frombuffer(data, np.uint8).reshape(stop - start, -1), self.samples)


def _batch(fields: Fields, block: Block) -> Batch:
    starts, stops = fields.starts[:, [_REF, _ALT]], fields.stops[:, [_REF, _ALT]]
    # PLINK writes 0 or . for an allele that no sample carries.
    unnamed = (stops[:, 1] == starts[:, 1] + 1) & np.isin(fields.text[starts[:, 1]], list(b"0."))
    named = np.column_stack([np.ones(block.variants, bool), ~unnamed | (block.allele_counts(2)[:, 1] > 0)])
    columns = bare_sites(
        Categories(*fields.strings(_CHROMOSOME).factorize()),
        fields.base_pairs(_POSITION),
        Cells.of_words(fields.strings(_ID)),
        Cells.of_words(fields.spans(starts[named], stops[named]), named.sum(axis=1)),
    )
    columns[schema.CENTIMORGANS] = fields.centimorgans(_CENTIMORGANS)
    unphased = Block.uniform(np.zeros(block.variants), block.samples, 1)
    return Batch(columns, {schema.GENOTYPE: block, schema.PHASED: unphased})


@kernel
def _split_words(
    text: Array, start: int, stop: int, number: int, numbers: Array, starts: Array, stops: Array
) -> tuple[int, int, int]:
    """Split records at white space. Return how many, and the number and width of any line not six wide."""
    row = column = 0
    word = line = start
    for position in range(start, stop):
        if text[position] > SPACE:
            continue
        if position > word:
            if column < 6:
                starts[row, column], stops[row, column] = word, position
            column += 1
        word = position + 1
        if text[position] == NEWLINE:
            if column == 6:
                numbers[row] = number
                row += 1
            elif column or position > line + (text[line] == RETURN):
                return row, number, column
            column, number, line = 0, number + 1, position + 1
    return row, number, 6
