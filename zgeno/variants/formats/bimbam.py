"""Reading BIMBAM's mean genotypes, with the annotation that places their markers."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.errors import InputError
from zgeno.store.lines import TextFile
from zgeno.store.locations import Location
from zgeno.store.scanning import scan
from zgeno.store.texts import decoded
from zgeno.store.words import is_missing
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.formats.bare import bare_sites, dosage_batch, with_dosages
from zgeno.variants.formats.delimited import Codes, Delimited, cells_in, is_data, leading_lines, separator_of
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.hints import Hints, sibling
from zgeno.variants.formats.marker_places import CHROMOSOME, Places, find_places, nowhere
from zgeno.variants.formats.sample_lists import named_samples
from zgeno.variants.formats.vcf_fields import with_dots_missing

log = logging.getLogger(__name__)

SUFFIXES = tuple(
    name + packing for name in (".bimbam", ".bimbam.txt", ".geno.txt", "_geno.txt") for packing in (".gz", "")
)
ANNOTATION, SAMPLES = ".anno.txt", ".samples.txt"
_ID, _ALT, _REF = _WORDS = range(3)
_HEAD_LINES = 20


def companions(source: Location | None, hints: Hints) -> tuple[Location | None, Location | Sequence[str] | None]:
    """The annotation and the samples that are given, or else those that lie beside a file of genotypes."""
    found = [source and sibling(source, SUFFIXES, [own, own + ".gz"]) for own in (ANNOTATION, SAMPLES)]
    return hints.annotation or found[0], hints.sample_ids or found[1]


def open_bimbams(
    sources: Sequence[Location | None], scratch: Location, hints: Hints
) -> list[tuple[Header, BimbamReader]]:
    codes, opened = Codes.of(hints.codes, hints.most), []
    annotations: dict[str, Delimited] = {}
    for source, file in zip(sources, scan(sources, scratch), strict=True):
        (annotation, samples), (rows, names) = companions(source, hints), _find_rows(file, codes)
        header = with_dosages(named_samples(samples, names, rows.width - len(_WORDS), file.name), True)
        if isinstance(samples, Location) and not hints.sample_ids:
            log.info("The samples are named in %s.", samples.name)
        elif not (samples or names):
            log.info("%s names no samples, so they are sample_1 and so on. --sample-ids names them.", file.name)
        if annotation is None:
            log.warning("The markers of %s have no chromosome or position. --annotation gives them.", file.name)
            opened.append((header, BimbamReader(rows, codes, nowhere)))
            continue
        if annotation.path not in annotations:
            annotations[annotation.path] = _open_annotation(annotation, scratch / f"annotation{len(annotations)}")
        places = find_places(annotations[annotation.path], rows, scratch / f"places{len(opened)}")
        opened.append((header, BimbamReader(rows, codes, places)))
    return opened


def _head(file: TextFile, least: int, what: str) -> tuple[bytes, list[tuple[int, int, list[bytes]]]]:
    """The separator, and the record, line and cells of the first rows. Titles are too narrow to be among them."""
    head = list(islice((own for own in leading_lines(file) if is_data(own[2])), _HEAD_LINES))
    separator = separator_of(max((line for _, _, line in head), key=len, default=b""))
    rows = [(record, number, cells_in(line, separator)) for record, number, line in head]
    for _, _, line in head:
        is_title = sum(map(bool, rows[0][2])) < least or (separator != b" " and separator not in line)
        if not is_title or _has_bases(rows[0][2]):
            break
        rows.pop(0)
    if not rows:
        raise InputError(f"{file.name} does not start with lines of {what}.")
    return separator, rows


def _has_bases(cells: list[bytes]) -> bool:
    """Then the line is a marker's, however odd its dosages, and no title or header."""
    return len(cells) > _REF and all(re.fullmatch(b"[ACGT]+", cells[place]) for place in (_ALT, _REF))


def _used_width(cells: list[bytes]) -> int:
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def _find_rows(file: TextFile, codes: Codes) -> tuple[Delimited, list[str] | None]:
    """The rows, and the samples' names if a line above them is mostly different words that are no dosages."""
    separator, head = _head(file, len(_WORDS) + 1, "a marker, two alleles and a dosage for each sample")
    names = None
    while len(head) > 1 and not _has_bases(head[0][2]):
        _, number, first = head[0]
        given = [decoded(cell, file.name, number) for cell in first[len(_WORDS) : _used_width(first)]]
        words = [own.replace(",", ".") for own in given if own]
        if 2 * len({word for word in words if not codes.knows(word)}) <= len(words):
            break
        names, head = given, head[1:]
    # A line may end in a separator, or in an empty cell. Cells that no line fills are the former.
    width = min(len(head[0][2]), max(_used_width(cells) for _, _, cells in head))
    if not names and width <= len(_WORDS):
        raise InputError(f"{file.name}, line {head[0][1]}: a marker needs a dosage for each sample after its alleles.")
    names = names if names and len(names) + len(_WORDS) >= width else None
    return Delimited.of(file, head[0][0], separator, len(_WORDS) + len(names) if names else width), names


def _open_annotation(source: Location, scratch: Location) -> Delimited:
    (file,) = scan([source], scratch)
    separator, head = _head(file, 2, "a marker, its position and its chromosome")
    while len(head) > 1 and not (head[0][2][1][-1:].isdigit() or is_missing(head[0][2][1].decode("latin1"))):
        head.pop(0)
    if (width := min(len(head[0][2]), max(_used_width(cells) for _, _, cells in head))) <= CHROMOSOME:
        raise InputError(f"{file.name}, line {head[0][1]}: each line needs a marker, its position and its chromosome.")
    return Delimited.of(file, head[0][0], separator, width)


@dataclass(frozen=True, eq=False)
class BimbamReader:
    rows: Delimited
    codes: Codes
    places: Places

    @property
    def variants(self) -> int:
        return self.rows.rows

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        places, done = self.places(start, stop), 0
        for fields, values in self.rows.read(start, stop, len(_WORDS), self.codes):
            own = places.take_variants(slice(done, done := done + len(values))).columns
            yield dosage_batch(own | _sites(fields, own), Cells(Kind.FLOAT, np.ones(len(values), np.int32), values))


def _sites(fields: Fields, places: dict[str, Any]) -> dict[str, Any]:
    spans = (own[:, [_REF, _ALT]].ravel() for own in (fields.starts, fields.stops))
    alleles = Cells.of_words(fields.spans(*spans), np.full(len(fields.starts), 2))
    used, firsts, codes = np.unique(places[schema.CONTIG].codes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # contigs are numbered as they appear
    contigs = Categories(np.argsort(order)[codes], [places[schema.CONTIG].names[code] for code in used[order]])
    return bare_sites(contigs, places[schema.POSITION], with_dots_missing(Cells.of_words(fields.strings(_ID))), alleles)
