"""A store's arrays, opened for reading: the parts of its records, and their numbers by ID."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from zgeno.arrays import Array, offsets_from
from zgeno.errors import InputError, unknown_name
from zgeno.sequences import schema
from zgeno.sequences.names import FASTQ, FORMATS
from zgeno.sequences.records import text_of
from zgeno.sequences.texts import Text
from zgeno.store.metadata import Encoding
from zgeno.store.offsets import Offsets
from zgeno.store.pages import Values
from zgeno.store.reading import Store, damaged_root

BATCH_RECORDS = 1 << 15
_DISTANT_SCALE = 8  # of batches, each of which waits for several round trips
_SUGGESTED_AMONG = 4096  # records
_CHECK = (1 << schema.CHECK_BITS) - 1


class Columns:
    """Every array of a store. A copy that is pickled starts with nothing decoded."""

    def __init__(self, store: Store) -> None:
        self.store, self.name = store, store.root.name
        self.format, self.records = _checked(store)
        self.final_newline = bool(store.about.get("final_newline"))
        self.scale = _DISTANT_SCALE if store.root.is_distant else 1
        specs = store.arrays
        self.texts = {name: Text(store, specs[name]) for name in schema.TEXTS[: 3 + (self.format == FASTQ)]}
        self.layouts, self.index = Values(store, specs[schema.LAYOUT]), Values(store, specs[schema.INDEX])
        self.offsets = {
            name: Offsets(store, specs[own], specs[name].shape[0])
            for name, own in schema.OFFSETS_OF.items()
            if name != schema.QUALITIES
        }
        self.offsets[schema.QUALITIES] = self.offsets[schema.RESIDUES]
        self._shift = 64 - schema.bucket_bits(self.records) - schema.CHECK_BITS

    def __reduce__(self) -> tuple[type, tuple[Store]]:
        return Columns, (self.store,)

    def letters(self, qualities: bool) -> Text:
        if qualities and self.format != FASTQ:
            raise InputError(f"{self.name} was imported from FASTA, so it has no qualities.")
        return self.texts[schema.QUALITIES if qualities else schema.RESIDUES]

    def take(self, name: str, numbers: Array) -> list[bytes]:
        """One text of each of these records."""
        return self.texts[name].slices(*self.offsets[name].spans(numbers))

    def between(self, name: str, first: int, stop: int) -> tuple[Array, Array]:
        """One text of consecutive records, end to end, with offsets from 0."""
        offsets = self.offsets[name].between(first, stop)
        return self.texts[name].run(int(offsets[0]), int(offsets[-1])), offsets - offsets[0]

    def each(self, name: str, first: int, stop: int) -> list[bytes]:
        text, offsets = self.between(name, first, stop)
        data = text.tobytes()
        return [data[start:end] for start, end in pairwise(offsets.tolist())]

    def batches(self, residues: int | None = None) -> Iterator[tuple[int, int]]:
        """Ranges of records that cover the store. Each has at most so many residues, or else one record."""
        for first in range(0, self.records, self.scale * BATCH_RECORDS):
            stop = min(first + self.scale * BATCH_RECORDS, self.records)
            if residues is None:
                yield first, stop
            else:
                offsets = self.offsets[schema.RESIDUES].between(first, stop)
                yield from ((first + start, first + end) for start, end in ranges_of(offsets, residues))

    def find(self, name: bytes) -> list[int]:
        """The records that have an ID, in order. The index only suggests them: each one's own ID is compared."""
        key, ids, offsets = schema.hash_of(name) >> self._shift, self.texts[schema.IDS], self.offsets[schema.IDS]
        entries = self.index.run(*self.offsets[schema.INDEX].span(key >> schema.CHECK_BITS)).tolist()
        numbers = sorted(entry >> schema.CHECK_BITS for entry in entries if not (entry ^ key) & _CHECK)
        self.index.check(not numbers or 0 <= numbers[0] <= numbers[-1] < self.records)
        return [number for number in numbers if ids.slice(*offsets.span(number)) == name]

    def find_all(self, names: Sequence[bytes]) -> list[list[int]]:
        """As `find` for each ID, with each step's reads made together."""
        if len(names) < 2:
            return list(map(self.find, names))
        found: dict[bytes, list[int]] = {name: [] for name in names}
        keys = (np.fromiter(map(schema.hash_of, found), np.uint64) >> self._shift).view(np.int64)
        starts, stops = self.offsets[schema.INDEX].spans(keys >> schema.CHECK_BITS)
        seekers, before = np.repeat(np.arange(len(keys)), stops - starts), offsets_from(stops - starts)
        entries = self.index.at((starts - before[:-1])[seekers] + np.arange(before[-1]))
        numbers = np.unique(entries[(entries ^ keys[seekers]) & _CHECK == 0] >> schema.CHECK_BITS)
        self.index.check(not len(numbers) or 0 <= numbers[0] <= numbers[-1] < self.records)
        for number, name in zip(numbers.tolist(), self.take(schema.IDS, numbers), strict=True):
            found.get(name, []).append(number)
        return [found[name] for name in names]

    def only(self, id: str, numbers: list[int]) -> int:
        """The one record that was found for an ID."""
        if len(numbers) == 1:
            return numbers[0]
        if numbers:
            shown = ", ".join(map(str, numbers[:5])) + ", ..." * (len(numbers) > 5)
            raise InputError(
                f"The ID {id!r} is ambiguous: {len(numbers):,} records of {self.name} have it. "
                f"In Python, fetch one by its number from 0: {shown}."
            )
        if self.records > _SUGGESTED_AMONG:
            raise InputError(f"Unknown ID {id!r}: none of the {self.records:,} records of {self.name} has it.")
        raise unknown_name("ID", id, map(text_of, self.each(schema.IDS, 0, self.records)))

    def pieces(self) -> Iterator[tuple[str, Array]]:
        """All values of every array, a part at a time."""
        for name, text in self.texts.items():
            yield from ((name, run) for run in text.runs(0, text.spec.shape[0]))
        for values in chain([self.layouts, self.index], dict.fromkeys(self.offsets.values())):
            pages = enumerate(values.pages(range(values.spec.grid[0])))
            yield from ((values.spec.name, page[: values.spec.extent(0, number)]) for number, page in pages)


def ranges_of(offsets: Array, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of consecutive items, each of at most `most` values or else of one item."""
    start = 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + most, "right")) - 1)
        yield start, stop
        start = stop


def _checked(store: Store) -> tuple[str, int]:
    """The format and the number of records, if the arrays are those of a sequence store."""
    format, specs = store.about.get("format"), store.arrays
    for name, dim in schema.DIMS.items():
        if name == schema.QUALITIES and format != FASTQ:
            continue
        own = (Encoding.RESIDUES, Encoding.QUALITIES) if name in schema.TEXTS else (Encoding.NUMBERS,)
        spec, dtype = specs.get(name), np.uint8 if name in schema.TEXTS else np.int64
        if not spec or spec.dims != (dim,) or spec.dtype != dtype or spec.encoding not in (Encoding.PLAIN, *own):
            raise damaged_root(store.root, f"its array {name} is missing, or of another kind")
        if spec.chunks[0] % 4:
            raise damaged_root(store.root, f"the chunks of {name} are not a multiple of four long")
    (records,) = specs[schema.LAYOUT].shape
    shapes = specs[schema.ID_OFFSETS].shape, specs[schema.INDEX_OFFSETS].shape
    if format not in FORMATS or shapes != ((records + 1,), ((1 << schema.bucket_bits(records)) + 1,)):
        raise damaged_root(store.root, "its format or its number of records is impossible")
    return format, records
