"""Reading GeneNetwork's `.geno` files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.store.lines import TextFile
from zgeno.store.locations import Location
from zgeno.store.scanning import scan
from zgeno.store.texts import decoded
from zgeno.store.words import simplified
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.formats.bare import bare_sites, dosage_batch, with_dosages
from zgeno.variants.formats.delimited import Codes, Delimited, leading_lines, separator_of
from zgeno.variants.formats.hints import Hints
from zgeno.variants.formats.sample_lists import named_samples

SUFFIXES = (".geno", ".geno.gz")
_DOSAGES = {"mat": 0.0, "het": 1.0, "pat": 2.0, "unk": np.nan}
_CHROMOSOME, _LOCUS = "chr", "locus"
_CENTIMORGANS, _MEGABASES = "cm", "mb"
_MOST_HEADER_LINES = 1000


def open_genos(sources: Sequence[Location | None], scratch: Location, hints: Hints) -> list[tuple[Header, GenoReader]]:
    return [_open(file, hints) for file in scan(sources, scratch)]


def _open(file: TextFile, hints: Hints) -> tuple[Header, GenoReader]:
    said: dict[str, str] = {}
    for record, number, line in islice(leading_lines(file), _MOST_HEADER_LINES):
        if (line := line.strip(b' \t,;"')).startswith(b"@"):
            key, _, value = decoded(line[1:], file.name, number).partition(":")
            said[key.strip().lower()] = value.strip()
            continue
        separator = separator_of(line)
        cells = [cell.strip(b' "') for cell in line.split(separator.strip(b" ") or None)]
        if [cell.lower() for cell in cells[:2]] == [_CHROMOSOME.encode(), _LOCUS.encode()]:
            words = [decoded(cell, file.name, number) for cell in cells]
            return _with_header(file, record, separator, words, said, hints)
    raise InputError(
        f"{file.name} has no header of Chr, Locus, cM, Mb and the samples, as a GeneNetwork .geno file has. "
        "If it is BIMBAM, say --format bimbam."
    )


def _with_header(
    file: TextFile, record: int, separator: bytes, cells: list[str], said: dict[str, str], hints: Hints
) -> tuple[Header, GenoReader]:
    headings = map(simplified, cells[2:4])
    columns = [_CHROMOSOME, _LOCUS, *takewhile({_CENTIMORGANS, _MEGABASES}.__contains__, headings)]
    if len(columns) == 2 or not (names := cells[len(columns) :]):
        raise InputError(f"{file.name}: after Chr and Locus, the header needs cM or Mb or both, and then the samples.")
    stated = {said[key]: value for key, value in _DOSAGES.items() if said.get(key)}
    meanings = _overridden(_overridden({"U": np.nan}, stated), hints.codes)
    codes = Codes.of(meanings, hints.most)
    # The alleles are named by the codes of the two homozygotes, where those are known.
    named = {value: word for word, value in meanings.items()}
    alleles = named.get(0, "mat"), named.get(hints.most, "pat")
    header = with_dosages(named_samples(hints.sample_ids, names, len(names), file.name), True)
    header.attrs[schema.META_INFORMATION] = [[key, value] for key, value in said.items() if key not in _DOSAGES]
    return header, GenoReader(Delimited.of(file, record + 1, separator, len(cells)), columns, codes, alleles)


def _overridden(codes: dict[str, float], others: dict[str, float]) -> dict[str, float]:
    """A word overrides the same in another letter case, unless only case tells two codes apart."""
    spellings = {word.lower(): word for word in codes.keys() - others.keys()}
    return codes | {word if word in codes else spellings.pop(word.lower(), word): own for word, own in others.items()}


@dataclass(frozen=True, eq=False)
class GenoReader:
    rows: Delimited
    columns: list[str]
    codes: Codes
    alleles: tuple[str, str]

    @property
    def variants(self) -> int:
        return self.rows.rows

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        for fields, values in self.rows.read(start, stop, len(self.columns), self.codes):
            ones, positions = np.ones(len(values), np.int32), np.full(len(values), schema.MISSING_POSITION)
            if _MEGABASES in self.columns:
                at = self.columns.index(_MEGABASES)
                megabases, unknown = fields.floats(at, "the position", commas=True)
                fields.require(abs(megabases) < 1e9, at, "the position", "a number of megabases")
                positions = np.where(unknown | (megabases < 0), positions, np.rint(megabases * 1e6).astype(np.int64))
            alleles = Cells.of_sites(Kind.TEXT, np.tile(np.arange(2, dtype=np.int32), len(values)), 2 * ones)
            columns = bare_sites(
                Categories(*fields.strings(0).factorize()),
                positions,
                Cells.of_words(fields.strings(1)),
                replace(alleles, words=Strings.from_objects(self.alleles)),
            )
            if _CENTIMORGANS in self.columns:
                columns[schema.CENTIMORGANS] = fields.centimorgans(self.columns.index(_CENTIMORGANS))
            yield dosage_batch(columns, Cells(Kind.FLOAT, ones, values))
