"""Reading the sizes of chromosomes, and tables of bins."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from zgeno.contacts import schema
from zgeno.contacts.bins import Bins
from zgeno.contacts.formats.records import Records
from zgeno.contacts.levels import Column, weight_attrs
from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.texts import read_lines
from zgeno.store.words import basepairs


def _records(source: Any, numeric: list[int], storage_options: StorageOptions) -> tuple[list[str], Records]:

    file = Location.of(source, storage_options)
    header, records = Records.of("\n".join(read_lines(file)).encode(), file.name).without_headings(numeric)
    if not len(records):
        raise InputError(f"{file.name} lists no chromosomes.")
    if records.cells(len(records) - 1)[0].casefold() in ("total", "sum"):
        raise records.error(len(records) - 1, "this is a total, not a chromosome. Remove the line.")
    return header, records


def read_sizes(source: Any, storage_options: StorageOptions) -> dict[str, int]:
    """From a mapping, a Series, or a file whose first two columns are names and lengths, such as a .fai."""
    if not isinstance(source, str | os.PathLike):
        return {str(name): basepairs(size, f"The length of {name}") for name, size in dict(source).items()}
    _, records = _records(source, [1], storage_options)
    names, lengths = np.array(records.words(0).to_pylist(), object), records.integers(1)
    records.refuse(lengths <= 0, "the length of {} is {}, but must be positive.", 0, 1)
    repeats = np.ones(len(names), bool)
    repeats[np.unique(names, return_index=True)[1]] = False
    records.refuse(repeats, "{} is listed a second time. Is this a file of chromosomes' names and lengths?", 0)
    return dict(zip(names.tolist(), lengths.tolist(), strict=True))


def read_bins(
    source: Any, sizes: dict[str, int] | None, storage_options: StorageOptions
) -> tuple[Bins, dict[str, Column]]:
    """From a BED file, or a DataFrame of `chrom`, `start` and `end`. Further columns come along."""
    if isinstance(source, str | os.PathLike):
        header, records = _records(source, [1, 2], storage_options)
        names = header or [f"column{at + 1}" * bool(cell) for at, cell in enumerate(records.cells(0))]
        owner, others = records.name, {name: _typed(records, at) for at, name in enumerate(names) if at > 2 and name}
        words, starts, ends = records.words(0).to_pylist(), records.integers(1), records.integers(2)
    else:
        if not (hasattr(source, "keys") and set(source.keys()) >= set(schema.COORDINATES)):
            raise InputError("The table of bins must be a BED file, or a DataFrame with chrom, start and end.")
        owner, others = "the table of bins", {str(name): np.asarray(source[name]) for name in source}
        chromosomes, starts, ends = map(others.pop, schema.COORDINATES)
        words = list(map(str, chromosomes))
        others = {
            name: own if own.dtype.kind in "biuf" else own.astype(str).astype(object) for name, own in others.items()
        }
    known = {name: number for number, name in enumerate(sizes or dict.fromkeys(words))}
    if unknown := set(words) - known.keys():
        raise unknown_name(f"chromosome in {owner}:", min(unknown), known)
    numbers, lengths = np.array([known[word] for word in words], np.int64), np.zeros(len(known), np.int64)
    np.maximum.at(lengths, numbers, ends)
    lengths = np.array(list(sizes.values())) if sizes else lengths
    bins = Bins.from_edges(list(known), lengths, [numbers, starts, ends], int((ends - starts).max(initial=0)), owner)
    return bins, {name: Column(own, weight_attrs(name)) for name, own in others.items()}


def _typed(records: Records, place: int) -> Array:
    try:
        return records.numbers(place)
    except InputError:
        return np.array(records.words(place).to_pylist(), object)
