"""What planning a merge knows of each record: its place, and a digest of its alleles."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from zgeno.codecs.cells import Cells
from zgeno.codecs.strings import Strings
from zgeno.kernels import Array, kernel, uint64
from zgeno.store import parallel
from zgeno.store.arrays import by_chunk
from zgeno.variants import schema
from zgeno.variants.batch import Categories
from zgeno.variants.combining.alleles import Record, allele_lists
from zgeno.variants.combining.inputs import Input
from zgeno.variants.formats.lengths import ref_lengths
from zgeno.variants.sites import Sites
from zgeno.variants.sources import SourceReader

NAMELESS = 0
UNKNOWN_CONTIGS = ("0", schema.MISSING_TEXT)  # the first only in PLINK
_READ_RECORDS = 1 << 13


class Keys(NamedTuple):
    """A marker of no known position has instead a negative digest of its ID, or NAMELESS if no ID is its alone."""

    contigs: Array
    positions: Array
    digests: Array

    def equals(self, other: Keys) -> bool:
        """Whether two inputs provably have the same sites in the same order."""
        return all(map(np.array_equal, self, other)) and NAMELESS not in self.positions


def read_keys(own: Input, contigs: dict[str, int]) -> tuple[Keys, list[str]]:
    """An input's keys and the contigs that it uses, which are added to `contigs` in order of appearance."""
    size, ranges = own.reader.variants, own.reader.ranges()
    parts = parallel.run(
        partial(_read_range, own.reader.sites, own.header.has_provisional_ref), ranges, "Reading sites"
    )
    keys = Keys(np.empty(size, np.int32), np.empty(size, np.int64), np.empty(size, np.uint64))
    for (start, stop), (names, positions, digests) in zip(ranges, parts, strict=True):
        keys.contigs[start:stop], keys.positions[start:stop] = names.recoded(contigs), positions
        keys.digests[start:stop] = digests
    named = np.flatnonzero(keys.positions < 0)
    _, codes, counts = np.unique(keys.positions[named], return_inverse=True, return_counts=True)
    keys.positions[named[counts[codes] > 1]] = NAMELESS
    return keys, list(dict.fromkeys(name for part in parts for name in part[0].names))


def _read_range(sites: Sites, plink: bool, bounds: tuple[int, int]) -> tuple[Categories, Array, Array]:
    reader, variants = SourceReader(), np.arange(*bounds)
    contigs, alleles = sites.contigs(variants), sites.cells(reader, schema.ALLELE, variants)
    positions = sites.integers(schema.POSITION, variants, schema.MISSING_POSITION)
    unknown = np.array([name in UNKNOWN_CONTIGS[not plink :] for name in contigs.names])
    unplaced = np.flatnonzero((positions <= 0) | unknown[contigs.codes])
    if len(unplaced):
        ids = sites.cells(reader, schema.ID, variants[unplaced])
        labels = -1 - (digests_of(ids) >> np.uint64(2)).astype(np.int64)
        positions[unplaced] = np.where(is_named(ids), labels, NAMELESS)
    order = np.argsort(np.unique(contigs.codes, return_index=True)[1])
    codes = np.argsort(order).astype(np.min_scalar_type(len(order)))[contigs.codes]
    digests = digests_of(alleles) + _spans(sites, alleles, variants).astype(np.uint64)
    return Categories(codes, [contigs.names[code] for code in order]), positions, digests


def read_records(sites: Sites, provisional: bool, variants: Array) -> list[Record]:
    """The records at some ascending variants."""
    reader, records = SourceReader(), []
    view = sites.sources[schema.ALLELE].view if schema.ALLELE in sites.sources else None
    for _, places, _ in by_chunk(variants, view.spec.chunks[0] if view else _READ_RECORDS):
        alleles = sites.cells(reader, schema.ALLELE, variants[places])
        lists, spans = allele_lists(alleles, [provisional] * len(places)), _spans(sites, alleles, variants[places])
        records += [Record(own, provisional, span) for own, span in zip(lists, spans.tolist(), strict=True)]
    return records


def place_of(sites: Sites, variant: int) -> str:
    """A record's contig, position and ID, for a message."""
    variants = np.array([variant])
    ids = sites.cells(SourceReader(), schema.ID, variants)
    name = f" ({ids.words[ids.values[0, 0]]})" if ids.words and is_named(ids)[0] else ""
    position = sites.integers(schema.POSITION, variants, schema.MISSING_POSITION)[0]
    return f"{sites.contigs(variants).names[0]}:{position}{name}"


def _spans(sites: Sites, alleles: Cells, variants: Array) -> Array:
    lengths = sites.integers(schema.LENGTH, variants, 0)
    return np.where(lengths > ref_lengths(alleles), lengths, 0)


def is_named(ids: Cells) -> Array:
    """Which variants have an ID."""
    nothing = digests_of(cells_of_lists([[schema.MISSING_TEXT], [""]]))
    return (ids.widths > 0) & ~ids.blank(ids.kind.missing) & ~np.isin(digests_of(ids), nothing)


def cells_of_lists(lists: Sequence[Sequence[str]]) -> Cells:
    words = Strings.from_objects([word for own in lists for word in own])
    return Cells.of_words(words, np.array([len(own) for own in lists], np.int32))


def digests_of(cells: Cells) -> Array:
    """64 bits for each variant's list of words."""
    assert cells.words is not None
    return _digest(cells.first, cells.values.reshape(-1), cells.words.data, cells.words.offsets)


@kernel
def _digest(first: Array, codes: Array, text: Array, offsets: Array) -> Array:
    digests = np.empty(first.size - 1, np.uint64)
    for variant in range(digests.size):
        digest = uint64(1)
        for code in codes[first[variant] : first[variant + 1]]:
            if code >= 0:
                for letter in text[offsets[code] : offsets[code + 1]]:
                    digest = _mix(digest, uint64(letter))
            digest = _mix(digest, uint64(256))
        digests[variant] = digest
    return digests


@kernel
def _mix(digest: int, value: int) -> int:
    digest = (digest ^ value) * uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> uint64(29))
