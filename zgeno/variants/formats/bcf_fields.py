"""The INFO and FORMAT fields of BCF records, as the cells that the same records would give as VCF."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from zgeno.codecs.cells import Cells, Kind, join_layers
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.variants import schema
from zgeno.variants.definitions import Definition
from zgeno.variants.formats import bcf_values, vcf_values
from zgeno.variants.formats.bcf_layout import CHARACTER, FIXED, FLOAT, INT8, INT16, INT32
from zgeno.variants.formats.bcf_values import Vectors
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.vcf_fields import MAX_LINE_VALUES, Declared, read_info, with_dots_missing

DAMAGED = "The file is damaged: copy or download it again."
_TYPES = {Kind.INTEGER: (INT8, INT16, INT32), Kind.FLOAT: (FLOAT,), Kind.TEXT: (CHARACTER,), Kind.FLAG: ()}
_COMMA, _MISSING_LETTER = b",\7"


@dataclass(frozen=True)
class Records(Fields):
    """Records in a buffer, each as one field. Its errors name the record, where those of `Fields` name a line."""

    fixed: Array
    contigs: Mapping[int, str]
    is_old: bool  # BCF 2.1

    @classmethod
    def of(
        cls, file: str, number: int, data: Array, starts: Array, contigs: Mapping[int, str], is_old: bool
    ) -> Records:
        """`number` records come before these."""
        fixed = data[starts[:, None] + np.arange(FIXED.itemsize)].view(FIXED)[:, 0]
        numbers, bounds = number + 1 + np.arange(len(starts)), starts[:, None]
        return cls(file, numbers, data, bounds, bounds, fixed, contigs, is_old)

    @property
    def positions(self) -> Array:
        return (self.fixed["position"] + np.uint32(1)).astype(np.int64)

    def error(self, row: int | np.integer, problem: str) -> InputError:
        contig = self.contigs.get(int(self.fixed["contig"][row]))
        site = f" ({contig[:40]}:{self.positions[row]})" if contig else ""
        return InputError(f"{self.file}, record {self.line_numbers[row]}{site}: {problem}")

    def refuse(self, faulty: Array, problem: str, rows: Array | None = None) -> None:
        """Raise the error for the first of the records, or of the given `rows`, that is `faulty`."""
        if faulty.any():
            raise self.error(np.argmax(faulty) if rows is None else rows[np.argmax(faulty)], problem)

    def widths(self, rows: Array, counts: Array | int) -> Array:
        widths = np.zeros(len(self.fixed), np.int32)
        widths[rows] = counts
        return widths


def by_key(
    records: Records, vectors: Vectors, category: str, definitions: Mapping[int, Definition]
) -> Iterator[tuple[Definition, Vectors]]:
    order = np.argsort(vectors.keys, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(vectors.keys[order])) + 1) if len(order) else ():
        if (key := int(vectors.keys[own[0]])) not in definitions:
            raise records.error(vectors.rows[own[0]], f"the header declares no {category} key number {key}. {DAMAGED}")
        yield definitions[key], vectors.take(own)


def repeats(vectors: Vectors) -> Array:
    """Which vectors of one key are not their record's first."""
    return np.diff(vectors.rows, prepend=-1) == 0


def info_cells(records: Records, definition: Definition, vectors: Vectors) -> tuple[Cells, Cells | None]:
    """A key's cells, and its entries as text where the cells cannot give them back."""
    name, kind = definition.name, definition.kind
    if kind is Kind.FLAG:  # some programs give a flag the value 1
        fits = (vectors.counts == 0) | (
            (vectors.types == INT8) & (vectors.counts == 1) & (records.text[vectors.starts] == 1)
        )
    else:
        fits = (vectors.counts > 0) & np.isin(vectors.types, _TYPES[kind])
    odd = np.zeros(len(records.fixed), bool)
    odd[vectors.rows[~fits | repeats(vectors)]] = True
    cells = _cells(records, definition, vectors.take(~odd[vectors.rows]) if odd.any() else vectors, 1)
    odd |= cells.blank(kind.end)
    if not odd.any():
        return cells, None

    # An entry that is empty, repeated or of another type is rare. It is printed, and read as VCF.
    vectors = vectors.take(odd[vectors.rows])
    entries: list[list[str]] = [[] for _ in odd]
    for number, row in enumerate(vectors.rows):
        value = _printed(records, vectors.take(np.array([number])))
        entries[row].append(f"{definition.key}={value}" if value else definition.key)
    lines = Strings.from_objects([";".join(own) + "\n" for own in entries])
    text, bounds = np.append(lines.data, np.zeros(8, np.uint8)), lines.offsets[:, None]
    printed = replace(records, text=text, starts=bounds[:-1], stops=bounds[1:] - 1)
    fields, verbatim = read_info(printed, 0, Declared({name: definition}, name.__eq__))
    return join_layers([cells.only(~odd), *fields.values()]), verbatim.get(name)


def _printed(records: Records, vector: Vectors) -> str:
    if not vector.counts[0]:
        return ""
    kind = next(kind for kind, types in _TYPES.items() if vector.types[0] in types)
    if kind is Kind.TEXT:
        return records.spans(*bcf_values.text_spans(records.text, vector, 1))[0].replace(";", "%3B")
    cells = Definition.undeclared("").conform(numbers(records, kind, vector, 1))
    assert cells.words is not None
    values = [value for value in cells.values[:, 0] if value != cells.kind.end]
    return ",".join(cells.words[value] if value >= 0 else schema.MISSING_TEXT for value in values)


def call_cells(records: Records, definition: Definition, vectors: Vectors, samples: int) -> Cells:
    name, kind = definition.name, definition.kind
    records.refuse(
        (vectors.counts > 0) & ~np.isin(vectors.types, _TYPES[kind]),
        f"{name} is not of the type {kind.value} that the header gives it. "
        f"Mend the header, or leave the field out with --fields ^{name}.",
        vectors.rows,
    )
    cells = _cells(records, definition, vectors, samples)
    if records.is_old and kind is not Kind.TEXT:  # which pads a short list with missing values
        places = cells.places()[1]
        is_last = np.append(places[1:] == 0, True)
        for place in range(cells.width - 1, 0, -1):
            planes = np.flatnonzero(places == place)
            ended = is_last[planes, None] | (cells.values[planes + ~is_last[planes]] == kind.end)
            cells.values[planes] = np.where(
                ended & (cells.values[planes] == kind.missing), kind.end, cells.values[planes]
            )
    return cells.trimmed()


def _cells(records: Records, definition: Definition, vectors: Vectors, samples: int) -> Cells:
    if definition.kind is Kind.FLAG:
        return Cells.of_sites(Kind.FLAG, np.ones(len(vectors.rows), np.int32), records.widths(vectors.rows, 1))
    if definition.kind is Kind.TEXT:
        return _strings(records, vcf_values.form_of(definition.kind, definition.number), vectors, samples)
    cells = numbers(records, definition.kind, vectors, samples)
    return cells if definition.per_sample else cells.trimmed()


def numbers(records: Records, kind: Kind, vectors: Vectors, samples: int) -> Cells:
    """A vector of no values gives a missing one."""
    widths = records.widths(vectors.rows, np.maximum(vectors.counts, 1))
    planes = np.empty((widths.sum(), samples), np.int32)
    faulty = bcf_values.read_numbers(records.text, vectors, samples, kind is Kind.FLOAT, not records.is_old, planes)
    if faulty >= 0:
        raise records.error(vectors.rows[faulty], f"it holds an integer that BCF reserves. {DAMAGED}")
    return Cells(kind, widths, planes)


def _strings(records: Records, form: int, vectors: Vectors, samples: int) -> Cells:
    data, kind = records.text, Kind.TEXT
    starts, stops = bcf_values.text_spans(data, vectors, samples)
    missing = np.repeat(vectors.counts == 0, samples) | ((stops == starts + 1) & (data[starts] == _MISSING_LETTER))
    if records.is_old and form == vcf_values.STRINGS:  # which opens a list with a comma
        starts += (stops > starts) & (data[starts] == _COMMA)
    lengths, starts, stops = vcf_values.parse_lists(data, starts, np.where(missing, starts, stops), form)
    words = with_dots_missing(Cells.of_words(records.spans(starts, stops)))
    counts = lengths.reshape(-1, samples).max(axis=1, initial=1)
    records.refuse(
        counts > MAX_LINE_VALUES // samples,
        f"its longest list times its samples exceeds the limit of {MAX_LINE_VALUES:,} values.",
        vectors.rows,
    )
    first = offsets_from(counts)
    values = np.full(first[-1] * samples, kind.end, np.int32)
    heads = (first[:-1, None] * samples + np.arange(samples)).reshape(-1)
    values[heads[missing]] = kind.missing
    shifts = np.repeat(heads - offsets_from(lengths)[:-1] * samples, lengths)
    values[shifts + np.arange(len(starts)) * samples] = words.values[:, 0]
    return Cells(kind, records.widths(vectors.rows, counts), values.reshape(-1, samples), words.words).compacted()
