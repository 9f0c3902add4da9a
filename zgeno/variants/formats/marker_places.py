"""The places of BIMBAM's markers, from an annotation that may list them in any order, in bounded memory.

If the orders differ, both lists are dealt to scratch files by the digests of their IDs, joined a part at a time, and
dealt back by row.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xxhash import xxh3_64_intdigest

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.locations import Location
from zgeno.store.words import PLINK_MISSING, is_missing
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, join_batches
from zgeno.variants.formats.delimited import Delimited

log = logging.getLogger(__name__)

Places: TypeAlias = Callable[[int, int], Batch]  # the columns of a range of markers
POSITION, CHROMOSOME, CENTIMORGANS = range(1, 4)
PART_ROWS = 1 << 17
_SHOWN = 6
_RECORD = np.dtype([("key", "<u8"), ("row", "<i8"), ("contig", "<u8"), ("position", "<i8"), ("centimorgans", "<f8")])
_NO_CONTIG = xxh3_64_intdigest(schema.MISSING_TEXT.encode())


def nowhere(start: int, stop: int) -> Batch:
    contigs = Categories(np.zeros(stop - start, np.int32), [schema.MISSING_TEXT])
    return Batch({schema.CONTIG: contigs, schema.POSITION: np.full(stop - start, schema.MISSING_POSITION)}, {})


def find_places(annotation: Delimited, markers: Delimited, scratch: Location) -> Places:
    """Markers that the annotation lacks are counted, and have no place."""
    ranges = _ranges(markers)
    if annotation.rows == markers.rows and all(parallel.run(partial(_agree, annotation, markers), ranges)):
        return partial(_listed, annotation)
    parts = max(annotation.rows, markers.rows) // PART_ROWS + 1
    listed = parallel.run(partial(_deal_places, annotation, scratch, parts), _ranges(annotation))
    wanted = parallel.run(partial(_deal_markers, markers, scratch, parts), ranges)
    join = partial(_join, [pile for pile, _ in listed], wanted, ranges[0][1], len(ranges), scratch)
    piles, counts, absent, doubled = zip(*parallel.run(join, range(parts)), strict=True)

    def shown(found: Iterable[Array]) -> str:
        rows = np.sort(np.concatenate([*found]))[:_SHOWN].tolist()
        return examples(markers.first_words(row, row + 1)[0] for row in rows)

    name = annotation.file.name
    if sum(counts) == markers.rows:
        raise InputError(f"{name} lists none of the markers of {markers.file.name}: {shown(absent)}.")
    if any(map(len, doubled)):
        raise InputError(f"{name} gives more than one place for {shown(doubled)}. Rename them.")
    if sum(counts):
        log.warning(
            "%s markers are not in %s, and are kept with no place: %s.", f"{sum(counts):,}", name, shown(absent)
        )
    contigs = {_NO_CONTIG: schema.MISSING_TEXT} | {key: own for _, names in listed for key, own in names.items()}
    ordered = parallel.run(partial(_put_in_order, list(piles), scratch), range(len(ranges)))
    return _Joined(ordered, ranges[0][1], contigs, annotation.width > CENTIMORGANS)


def _ranges(text: Delimited) -> list[tuple[int, int]]:
    step = min(PART_ROWS, text.rows // (2 * parallel.worker_count()) + 1)
    return list(pairwise([*range(0, text.rows, step), text.rows]))


def _agree(annotation: Delimited, markers: Delimited, bounds: tuple[int, int]) -> bool:
    listed, wanted = annotation.first_words(*bounds), markers.first_words(*bounds)
    return np.array_equal(listed.offsets, wanted.offsets) and np.array_equal(listed.data, wanted.data)


def _listed(annotation: Delimited, start: int, stop: int) -> Batch:
    parts = []
    for fields, _ in annotation.read(start, stop, annotation.width):
        codes, names = fields.strings(CHROMOSOME).factorize()
        contigs: dict[str, int] = {}
        codes = Categories(codes, list(map(_contig, names))).recoded(contigs)
        columns = {schema.CONTIG: Categories(codes, list(contigs)), schema.POSITION: fields.base_pairs(POSITION)}
        if annotation.width > CENTIMORGANS:
            columns[schema.CENTIMORGANS] = fields.centimorgans(CENTIMORGANS)
        parts.append(Batch(columns, {}))
    return join_batches(parts)


def _contig(word: str) -> str:
    """pandas writes 1 as 1.0 in a column that has a gap."""
    name = re.sub(r"^(-?\d+)\.0+$", r"\1", word)
    return schema.MISSING_TEXT if is_missing(name) or name == str(PLINK_MISSING) else name


class _Pile(NamedTuple):
    """A file of records, part by part."""

    file: Location
    bounds: Array

    @classmethod
    def of(cls, file: Location, records: Array, owners: Array, parts: int) -> _Pile:
        order = np.argsort(owners, kind="stable")
        file.write(records[order].tobytes())
        return cls(file, np.searchsorted(owners[order], np.arange(parts + 1)))


def _read(file: Location, start: int, stop: int) -> Array:
    return np.frombuffer(file.read(start * _RECORD.itemsize, stop * _RECORD.itemsize), _RECORD)


def _part(piles: list[_Pile], part: int) -> Array:
    return np.concatenate([_read(pile.file, *pile.bounds[part : part + 2].tolist()) for pile in piles])


def _unplaced(text: Delimited, bounds: tuple[int, int]) -> Array:
    words, records = text.first_words(*bounds), np.zeros(bounds[1] - bounds[0], _RECORD)
    data = words.data.tobytes()
    records["key"] = [xxh3_64_intdigest(data[start:stop]) for start, stop in pairwise(words.offsets.tolist())]
    records["row"], records["contig"], records["position"] = np.arange(*bounds), _NO_CONTIG, schema.MISSING_POSITION
    return records


def _deal_markers(markers: Delimited, scratch: Location, parts: int, bounds: tuple[int, int]) -> _Pile:
    records = _unplaced(markers, bounds)
    return _Pile.of(scratch / f"wanted{bounds[0]}", records, records["key"] % parts, parts)


def _deal_places(
    annotation: Delimited, scratch: Location, parts: int, bounds: tuple[int, int]
) -> tuple[_Pile, dict[int, str]]:
    """With the names of the contigs, by their digests."""
    records, columns = _unplaced(annotation, bounds), _listed(annotation, *bounds).columns
    codes, names = columns[schema.CONTIG]
    digests = [xxh3_64_intdigest(name.encode()) for name in names]
    records["contig"], records["position"] = np.array(digests, np.uint64)[codes], columns[schema.POSITION]
    records["centimorgans"] = columns.get(schema.CENTIMORGANS, 0)
    pile = _Pile.of(scratch / f"listed{bounds[0]}", records, records["key"] % parts, parts)
    return pile, dict(zip(digests, names, strict=True))


def _join(
    places: list[_Pile], markers: list[_Pile], step: int, ranges: int, scratch: Location, part: int
) -> tuple[_Pile, int, Array, Array]:
    """The placed markers by range of rows, how many have no place, and the first rows of those and of any with two."""
    listed, wanted = _part(places, part), _part(markers, part)
    listed = listed[np.argsort(listed["key"], kind="stable")]
    keys, spots = listed["key"].copy(), listed[["contig", "position"]]
    doubled = np.isin(wanted["key"], keys[1:][(keys[1:] == keys[:-1]) & (spots[1:] != spots[:-1])])
    first = np.searchsorted(keys, wanted["key"])
    found = first < len(keys)
    found[found] = keys[first[found]] == wanted["key"][found]
    rows = wanted["row"].copy()
    wanted[found] = listed[first[found]]
    wanted["row"] = rows
    pile = _Pile.of(scratch / f"joined{part}", wanted, rows // step, ranges)
    return pile, int(np.count_nonzero(~found)), rows[~found][:_SHOWN].copy(), rows[doubled][:_SHOWN].copy()


def _put_in_order(piles: list[_Pile], scratch: Location, number: int) -> Location:
    records = _part(piles, number)
    (file := scratch / f"ordered{number}").write(records[np.argsort(records["row"])].tobytes())
    return file


@dataclass(frozen=True, eq=False)
class _Joined:
    files: list[Location]
    step: int  # rows in a file
    contigs: dict[int, str]
    has_centimorgans: bool

    def __call__(self, start: int, stop: int) -> Batch:
        bases = range(start // self.step * self.step, stop, self.step)
        records = np.concatenate([_read(self.files[at // self.step], max(0, start - at), stop - at) for at in bases])
        digests, codes = np.unique(records["contig"], return_inverse=True)
        columns: dict[str, Any] = {
            schema.CONTIG: Categories(codes, [self.contigs[digest] for digest in digests.tolist()]),
            schema.POSITION: records["position"].copy(),
        }
        return Batch(
            columns | {schema.CENTIMORGANS: records["centimorgans"].copy()} if self.has_centimorgans else columns, {}
        )
