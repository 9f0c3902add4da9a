"""The samples of a format that keeps them in a file of their own: `.psam`, `.fam`, `.sample`, or a list."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.store.lines import TextFile
from zgeno.store.locations import Location
from zgeno.store.texts import decoded, names_in, read_lines
from zgeno.store.words import PLINK_MISSING, SEXES, is_key_heading, is_missing, phenotype_names, simplified
from zgeno.variants import schema
from zgeno.variants.batch import Header, require_distinct
from zgeno.variants.numbers import parse_numbers

_KEYS = {"fid": "family", "sid": "sid"}
_IDS = ("iid", "id2", "id", "id1", "sample", "sampleid")
INDIVIDUAL = "sample_individual"  # the IID, where IIDs repeat and so cannot be the names


def named_samples(given: Location | Sequence[str] | None, own: list[str] | None, count: int, owner: str) -> Header:
    """The samples of an input that has so many, and perhaps its `own` names, which those `given` replace in order."""
    if given is None:
        return Header(own or [f"sample_{number + 1}" for number in range(count)])
    header = read_samples(given, count) if isinstance(given, Location) else Header(list(given))
    name = given.name if isinstance(given, Location) else "The list of sample IDs"
    if len(header.samples) != count:
        raise InputError(f"{name} has {len(header.samples):,} samples, but {owner} has {count:,}.")
    require_distinct(header.samples, name)
    places = {sample: place for place, sample in enumerate(header.samples)}
    if (
        own is None
        or own == header.samples
        or not (moved := [a for at, a in enumerate(own) if places.get(a, at) != at])
    ):
        return header
    if places.keys() != set(own):
        raise InputError(f"{name} and {owner} put {examples(moved)} in different places, and differ in other samples.")
    order = np.array([places[sample] for sample in own])
    return Header(own, sample_columns={key: values[order] for key, values in header.sample_columns.items()})


def read_samples(file: Location, count: int | None = None) -> Header:
    """A plain list is told from one with a heading by the expected `count`.

    The reader of tables is imported late, since loading pandas would add a tenth to the import of a chromosome.
    """
    if file.name.lower().endswith(".sample"):
        return _from_oxford(file)
    if not file.name.lower().removesuffix(".gz").endswith((".psam", ".fam", ".xlsx", ".xls", ".parquet")):
        given = read_lines(file)
        lines = [own for line in given if (own := line.strip(" \t,;"))]
        rows = [line.split() for line in lines]
        if _has_types(rows) and len(rows) != count:
            return _from_oxford(file)
        if sum(bool(re.search("[\t,;]", line)) for line in lines) <= 1 and min(map(len, rows), default=1) == 1:
            names = names_in(given, file)
            surplus = len(names) - (count or len(names))
            has_heading = surplus > 0 and is_key_heading(names[surplus - 1])
            return Header(names[surplus:] if has_heading else names)
    from zgeno.store.tables import read_table

    table = read_table(file)
    key = table.find(*_IDS)
    if key is None and not any(table.header) and len(table.header) > 1:
        raise InputError(f"{table.name} has several columns and no header. Give one ID on each line, or a .fam file.")
    columns: dict[str, Array] = {}
    for place, heading in enumerate(table.header if table.is_plink else ()):
        name = _KEYS.get(simplified(heading), heading)
        column = table.column(place, name, declared="text" if name in _KEYS.values() else None)
        if place != key and (len(column.known[0]) or name == "sex"):
            columns[name] = column.numbers() if column.type == "number" else _texts(column.labels())
    return _header(np.array(table.words(key or 0).to_pylist(), object), columns)


def read_fam(file: TextFile) -> Header:
    """The `.fam` file of a `.bed`, which must be as PLINK wrote it, and so needs no reader of tables."""
    rows: list[list[str]] = []
    for number, line in file.numbered_lines():
        row = decoded(line, file.name, number).split()
        if row and (len(row) < 5 or len(row) != len(rows[0] if rows else row)):
            raise InputError(
                f"{file.name}, line {number}: {len(row)} columns, but each line needs the same six or more, "
                "separated by spaces or tabs: family, sample, father, mother, sex and phenotype."
            )
        if row and not rows and row[1].upper() == "IID":
            raise InputError(f"{file.name}, line {number}: a .fam file has no header. Remove that line.")
        rows += [row] if row else []
    if not rows:
        raise InputError(f"{file.name} lists no samples.")
    family, sample, father, mother, sex, *phenotypes = (np.array(column, object) for column in zip(*rows, strict=True))
    columns = {"family": family, "father": father, "mother": mother, "sex": _sexes(sex)}
    for name, words in zip(phenotype_names(len(phenotypes)), phenotypes, strict=True):
        known = ~_missing(words) & (words != str(PLINK_MISSING))
        try:
            values = np.where(known, words, "nan").astype(float)
            values[values == PLINK_MISSING] = np.nan
        except ValueError:
            values = np.where(known, words, schema.MISSING_TEXT)
        if known.any():
            columns[name] = values
    return _header(sample, columns)


def _has_types(rows: list[list[str]]) -> bool:
    return len(rows) > 1 and rows[1][0] == "0" and set(rows[1]) <= set("0DBCP")


def _from_oxford(file: Location) -> Header:
    """A `.sample` file, whose second line gives each column's type: 0 for an ID, D for text, and B, C or P."""
    if not _has_types(rows := [row for line in read_lines(file) if (row := line.split())]):
        raise InputError(f"{file.name} needs a header and then a line of types, such as 'ID_1 ID_2' and '0 0'.")
    if uneven := [row[0] for row in rows if len(row) != len(rows[0])]:
        raise InputError(f"{file.name}: the line of {uneven[0]!r} has not the header's {len(rows[0])} columns.")
    cells, key = np.array(rows[2:], object).reshape(-1, len(rows[0])).T, int(rows[0][1:2] in (["ID_2"], ["IID"]))
    columns = {"family": cells[0]} if key else {}
    for name, kind, words in zip(rows[0], rows[1], cells, strict=True):
        unknown = _missing(words)
        if name.lower() == "sex":
            columns["sex"] = _sexes(words)
        elif kind == "D" or name.lower() in ("father", "mother"):
            columns[name] = np.where(unknown, schema.MISSING_TEXT, words)
        elif kind != "0":
            columns[name] = parse_numbers(words)
            if len(stray := words[np.isnan(columns[name]) & ~unknown]):
                raise InputError(f"{file.name}: {name!r} is of type {kind}, but has {examples(stray)}. Write NA.")
    return _header(cells[key], columns)


def _missing(words: Array) -> Array:
    return np.fromiter(map(is_missing, words), bool)


def _sexes(words: Array) -> Array:
    return np.array([SEXES.get(word.lower(), np.nan) for word in words], float)


def _texts(labels: Array) -> Array:
    return np.array([own or schema.MISSING_TEXT for own in labels], object)


def _header(names: Array, columns: dict[str, Array]) -> Header:
    """IDs that repeat are joined to their families."""
    variables = {f"sample_{name}" + "_" * (f"sample_{name}" in schema.RESERVED): own for name, own in columns.items()}
    if len(set(names)) < len(names) and "family" in columns:
        names, variables[INDIVIDUAL] = columns["family"] + "_" + names, names
    return Header(list(names), sample_columns=variables)
