"""Reading pairs, and pixels as COO or bedGraph2 text."""

from __future__ import annotations

import logging
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zgeno.contacts import runs, schema
from zgeno.contacts.bins import Bins
from zgeno.contacts.formats.records import MISSING, Records, is_number
from zgeno.contacts.formats.source import Options, Source, Tally, Triangles
from zgeno.contacts.levels import Level
from zgeno.contacts.sorting import Pixels
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.grids import HEAD_ROWS
from zgeno.store.lines import TextFile
from zgeno.store.words import basepairs, simplified

log = logging.getLogger(__name__)

UNMAPPED, UNKNOWN, BETWEEN = "unmapped", "on unknown chromosomes", "outside every bin"
_UNMAPPED_NAME = "!"
_NAMED_EXAMPLES = 6


class _Format(NamedTuple):
    headings: tuple[str, ...]  # patterns for those of the columns that are needed
    places: tuple[int, ...]  # where they usually are
    numeric: tuple[int, ...]  # which of them hold coordinates
    meaning: str


_COUNT = "counts?|values?"
_FORMATS = {
    "pairs": _Format(
        ("chr(om)?1", "pos1", "chr(om)?2", "pos2"),
        (1, 2, 3, 4),
        (1, 3),
        "chromosome 1, position 1, chromosome 2, position 2",
    ),
    "coo": _Format(("bin1(id)?", "bin2(id)?", _COUNT), (0, 1, 2), (0, 1), "bin 1, bin 2, count"),
    "bg2": _Format(
        ("chr(om)?1", "start1", "end1", "chr(om)?2", "start2", "end2", _COUNT),
        tuple(range(7)),
        (1, 2, 4, 5),
        "the chromosome, start and end of each side, count",
    ),
}


class _Head(NamedTuple):
    comments: list[str]
    records: Records  # the first few lines that are not comments
    numbers: list[int]  # of those lines, in the file


def _read_head(file: TextFile) -> _Head:
    comments, lines, numbers = [], [], []
    for number, line in file.numbered_lines():
        line = line.removeprefix(BOM_UTF8)
        if b"\r" in line or b"\0" in line:
            raise InputError(f"{file.name}, line {number}: not text in UTF-8 whose lines end in LF or CRLF.")
        if line.startswith(b"#"):
            comments += [line.decode(errors="replace")] * (not line.startswith(b"#samheader"))
        else:
            lines.append(line)
            numbers.append(number)
        if len(lines) == HEAD_ROWS:
            break
    if not (comments or lines):
        raise InputError(f"{file.name} is empty.")
    return _Head(comments, Records.of(b"\n".join(lines), file.name), numbers)


def open_text(file: TextFile, format: str, options: Options) -> Source:
    head, known = _read_head(file), _FORMATS[format]
    said = [found.groups() for line in head.comments if (found := re.fullmatch(r"# ?(\w+):\s*(.*?)[\s,;]*", line))]
    sizes = [value.rsplit(None, 1) for key, value in said if key.lower() == "chromsize" and len(value.split()) > 1]
    own_sizes: dict[str, int] = {}
    for name, size in sizes if not (options.sizes or options.bins) else ():
        length = basepairs(size, f"In {file.name}, the length of {name}")
        if own_sizes.setdefault(name, length) != length:
            raise InputError(f"The header of {file.name} gives {name} two lengths. Mend it, or give --chrom-sizes.")
    bins = options.genome(file.name, own_sizes)
    if options.columns and (len(options.columns) != len(known.places) or min(options.columns) < 1):
        raise InputError(f"--columns needs {len(known.places)} numbers, counting from 1: {known.meaning}.")
    candidates = [value.split() for key, value in said if key.lower() == "columns"]
    candidates += [
        line.lstrip("# ").split(head.records.grid.separator.strip(" ") or None) for line in head.comments[-1:]
    ]
    candidates += [head.records.cells(at) for at in range(len(head.records))]
    header, named = next(((own, at) for own in candidates if (at := _named(own, known))), ([], None))
    places = [own - 1 for own in options.columns] if options.columns else named or list(known.places)
    above, body = head.records.without_headings([places[at] for at in known.numeric])
    fields = {schema.COUNT: places[-1]}
    if format != "pairs" and len(body):
        fields |= _further_fields(body, header or above, places)
    level = Level.on(
        bins,
        options.symmetric is not False,
        dict.fromkeys(fields),
        columns=options.bin_columns,
        attrs={key.replace("_", "-"): value for key, value in said if key == "genome_assembly"},
    )
    advice = f" Columns {','.join(str(own + 1) for own in places)} are read as {known.meaning}; --columns names others."
    parser = _Parser(
        file,
        format,
        head.records.grid.separator,
        head.numbers[body.lines[0] - 1] if len(body) else max(head.numbers, default=0) + 1,
        places,
        list(fields.values()),
        int(format == "pairs" if options.zero_based is None else not options.zero_based),
        bins,
        level.bits,
        advice,
    )
    rounds = -(-file.records // (runs.RUN_PIXELS * parallel.worker_count()))
    tasks = min(rounds * parallel.worker_count(), len(file.sizes))
    bounds = np.unique(np.linspace(0, file.records, tasks + 1).astype(np.int64)).tolist()
    triangles = Triangles.MIRRORED if level.symmetric else Triangles.AS_GIVEN
    if format != "pairs" and options.symmetric is None:
        triangles = Triangles.ONE_OR_BOTH
    return Source(file.name, level, triangles, [partial(parser.read, *span) for span in pairwise(bounds)])


def _named(cells: list[str], known: _Format) -> list[int] | None:
    """Where the columns that are needed lie, if these cells are headings that name them all."""
    plain = list(map(simplified, cells))
    found = [[at for at, cell in enumerate(plain) if re.fullmatch(pattern, cell)] for pattern in known.headings]
    return [own[0] for own in found] if all(found) else None


def _further_fields(body: Records, header: list[str], taken: list[int]) -> dict[str, int]:
    fields: dict[str, int] = {}
    head = [body.cells(at) for at in range(len(body))]
    for place in sorted(set(range(len(head[0]))) - set(taken)):
        name = header[place].strip() if place < len(header) else ""
        cells = {own[place] for own in head if place < len(own)}
        if not all(is_number(cell) or cell in MISSING for cell in cells):
            log.warning("Leaving out column %d of %s, which does not hold numbers.", place + 1, body.name)
        elif name or any(cells):
            fields[name if name and name not in (*fields, schema.COUNT) else f"column{place + 1}"] = place
    return fields


@dataclass(frozen=True)
class _Parser:
    file: TextFile
    format: str
    separator: str
    first_line: int
    places: list[int]
    fields: list[int]
    origin: int  # the number that the file gives to a chromosome's first base, or to the first bin
    bins: Bins
    bits: int
    advice: str

    def read(self, start: int, stop: int, tally: Tally) -> Iterator[Pixels]:
        names = pa.array([*self.bins.names, _UNMAPPED_NAME], pa.large_string())
        for lines in self.file.read(start, stop):
            text = lines.text[lines.start : lines.stop].tobytes()
            records = Records.of(text, self.file.name, self.separator, lines.number - 1, self.advice)
            if lines.number < self.first_line:
                records = records.take(records.lines >= self.first_line)
            tally.records += len(records)
            if self.format == "coo":
                rows, columns = (self._numbered(records, place) for place in self.places[:2])
            else:
                records, rows, columns = self._placed(records, names, tally)
            values = [np.ones(len(rows), np.int64)] if self.format == "pairs" else self._values(records)
            yield Pixels.at(rows, columns, self.bits, values)

    def _values(self, records: Records) -> list[Array]:
        return [records.numbers(self.fields[0], ["NA"]), *map(records.numbers, self.fields[1:])]

    def _numbered(self, records: Records, place: int) -> Array:
        ids, size = records.integers(place) - self.origin, len(self.bins)
        problem = f"there is no bin {{}} among the {size:,}, which are numbered from {self.origin}."
        remedy = " Check the resolution and the chromosomes' sizes, and --one-based."
        records.refuse((ids < 0) | (ids >= size), problem + remedy, place)
        return ids

    def _placed(self, records: Records, names: pa.Array, tally: Tally) -> tuple[Records, Array, Array]:
        """The records that have a bin on both sides, and those bins."""
        half, known = len(self.places) // 2, len(self.bins.names)
        sides = self.places[:half], self.places[half : 2 * half]
        words = [records.words(side[0]) for side in sides]
        numbers = [pc.index_in(own, names).fill_null(known + 1).to_numpy() for own in words]
        if (dropped := np.maximum(*numbers) >= known).any():
            unmapped = int(np.count_nonzero((numbers[0] == known) | (numbers[1] == known)))
            tally.dropped.update({UNMAPPED: unmapped, UNKNOWN: int(dropped.sum()) - unmapped})
            for own, found in zip(words, numbers, strict=True) if len(tally.unknown) < _NAMED_EXAMPLES else ():
                some = own.filter(found > known).unique()[:_NAMED_EXAMPLES].cast(pa.large_binary()).to_pylist()
                tally.unknown.update(name.decode(errors="replace")[:40] for name in some)
            records, numbers = records.take(~dropped), [own[~dropped] for own in numbers]
        rows, columns = map(partial(self._binned, records), numbers, sides)
        if not self.bins.size and (between := np.minimum(rows, columns) < 0).any():
            tally.dropped[BETWEEN] += int(between.sum())
            return records.take(~between), rows[~between], columns[~between]
        return records, rows, columns

    def _binned(self, records: Records, numbers: Array, side: list[int]) -> Array:
        starts, lengths = records.integers(side[1]) - self.origin, self.bins.lengths[numbers]
        remedy = " If the file counts from 0, give --zero-based." * self.origin
        records.refuse(starts < 0, "position {1} lies before the start of {0}." + remedy, *side)
        if (past := starts >= lengths).any():
            problem = f"position {{1}} lies past the end of {{0}}, which has {lengths[past.argmax()]:,} bp."
            records.refuse(past, problem + " Are the chromosomes' sizes those of the same assembly?", *side)
        found = self.bins.containing(numbers, starts)
        if len(side) > 2:
            lasts = np.clip(records.integers(side[2]), starts + 1, lengths) - 1
            problem = "{}:{}-{} spans more than one bin. Give the resolution or the bins that the file was made with."
            records.refuse(self.bins.containing(numbers, lasts) != found, problem, *side)
        return found
