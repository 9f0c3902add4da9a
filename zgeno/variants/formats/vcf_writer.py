"""Batches as VCF text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError, examples
from zgeno.kernels import Array, offsets_from
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, Header
from zgeno.variants.definitions import GT, is_per_sample, key_of
from zgeno.variants.formats import vcf_text
from zgeno.variants.formats.vcf_header import header_lines, version_of
from zgeno.variants.formats.vcf_text import NUMBER_BYTES, Lines, Stack
from zgeno.variants.sites import distinct_rows

_FORMS = {
    Kind.INTEGER: vcf_text.INTEGERS,
    Kind.FLOAT: vcf_text.FLOATS,
    Kind.TEXT: vcf_text.STRINGS,
    Kind.FLAG: vcf_text.FLAGS,
}
_TEXT_BYTES = 1 << 19  # small enough to stay in cache until it is compressed
_STACK_VALUES = 1 << 20
_BREAKS = "\t\r\n"


@dataclass(frozen=True)
class VcfEncoder:
    """Turns batches into records. `exporting` takes any encoder of this shape."""

    header: Header

    def __post_init__(self) -> None:
        check_names(self.header)

    def preamble(self) -> bytes:
        return "".join(line + "\n" for line in header_lines(self.header)).encode()

    def records(self, batch: Batch) -> Iterator[tuple[memoryview, Array]]:
        """Runs of whole records, each with where its records end. The buffer is reused for the next run."""
        has_gt = ~batch.columns.get(schema.WITHOUT_GT, np.zeros(batch.variants, bool))
        of_calls = {
            name: escaped(cells, ":")
            for name, cells in batch.fields.items()
            if is_per_sample(name) and cells.width and batch.samples
        }
        sites, calls = _site_text(batch, has_gt, of_calls), batch.calls[schema.GENOTYPE]
        bounds = np.diff(sites.offsets) + 16 + batch.samples * (2 + 7 * calls.ploidy)
        for cells in of_calls.values():
            bounds += _most_bytes(cells)
        mixed = batch.calls.get(schema.MIXED_PHASE) or Block.uniform(np.zeros(batch.variants), batch.samples, 1)
        blocks, marks_haploids = (calls, batch.calls[schema.PHASED], mixed), version_of(self.header) >= "VCFv4.4"
        alleles, phased, differing = (np.empty(block.slots, np.int16) for block in blocks)
        present = np.empty((sum(cells.width for cells in of_calls.values()), 4), np.int64)
        lines = Lines(
            sites.data, sites.offsets, bounds, has_gt, *blocks, marks_haploids, alleles, phased, differing, present
        )
        out, ends = np.empty(_TEXT_BYTES + bounds.max(), np.uint8), np.empty(batch.variants, np.int64)
        step = max(
            1,
            batch.variants * _STACK_VALUES // max(_STACK_VALUES, sum(cells.values.size for cells in of_calls.values())),
        )
        for offset in range(0, batch.variants, step):
            start, stop = offset, min(offset + step, batch.variants)
            stack = _stack([cells.take_variants(slice(start, stop)) for cells in of_calls.values()], np.int32)
            while start < stop:
                reached = vcf_text.write_lines(lines, stack, offset, start, stop, out, ends)
                yield out.data[: ends[reached - 1]], ends[start:reached]
                start = reached


def check_names(header: Header) -> None:
    """Refuse a name that would break its line, since names have no escapes."""
    keys = {True: [], False: []}  # type: dict[bool, list[str]]
    for name in header.fields:
        keys[is_per_sample(name)].append(key_of(name))
    for what, names, forbidden in (
        ("sample", header.samples, ""),
        ("contig", header.contigs, ""),
        ("filter", header.filters, ""),
        ("INFO", keys[False], ";="),
        ("FORMAT", keys[True], ":"),
    ):
        breaks = re.compile(f"^$|[{_BREAKS}{forbidden}]")
        if bad := list(filter(breaks.search, names)):
            raise InputError(f"VCF cannot hold the {what} names {examples(bad)}. Rename them.")


def escaped(cells: Cells, forbidden: str) -> Cells:
    """Percent-encode, as VCF 4.3 says, the rare text that would otherwise end its field."""
    if cells.words is None or not any(map(cells.words.data.tobytes().__contains__, (_BREAKS + forbidden).encode())):
        return cells
    codes = {ord(letter): f"%{ord(letter):02X}" for letter in _BREAKS + forbidden}
    return replace(
        cells,
        words=Strings.from_objects([word.translate(codes) for word in cells.words.to_objects()]),
    )


def _site_text(batch: Batch, has_gt: Array, of_calls: dict[str, Cells]) -> Strings:
    columns, alleles = batch.columns, escaped(batch.columns[schema.ALLELE], "")
    positions = np.maximum(columns[schema.POSITION], 0)  # VCF's own number for an unplaced record
    parts = [
        columns[schema.CONTIG].to_cells(),
        Cells.of_sites(Kind.INTEGER, positions),
        escaped(columns[schema.ID], ""),
        alleles.layers(0, 1),
        escaped(alleles.layers(1, alleles.width), ","),
        columns[schema.QUALITY],
        columns[schema.FILTER].to_cells(),
    ]
    prefixes = [""] * len(parts)
    for name, cells in batch.fields.items():
        if not is_per_sample(name) and cells.width:
            cells = cells.only(batch.verbatim[name].widths == 0) if name in batch.verbatim else cells
            parts.append(escaped(cells, ";"))
            prefixes.append(key_of(name) + "=" * (cells.kind is not Kind.FLAG))
    parts += [escaped(text, "") for text in batch.verbatim.values()]
    if batch.samples:
        codes, rows = distinct_rows(np.column_stack([has_gt, *(cells.widths > 0 for cells in of_calls.values())]))
        keys = np.array([key_of(name) for name in (GT, *of_calls)], object)
        parts.append(Categories(codes, [":".join(keys[row]) or schema.MISSING_TEXT for row in rows]).to_cells())
    prefixes += [""] * (len(parts) - len(prefixes))
    stack = _stack(parts, np.int64, Strings.from_objects(prefixes))
    size = sum(
        int(_most_bytes(cells).sum()) + (3 + 4 * len(prefix)) * batch.variants
        for cells, prefix in zip(parts, prefixes, strict=True)
    )
    text, offsets = np.empty(size + 8, np.uint8), np.zeros(batch.variants + 1, np.int64)
    vcf_text.write_sites(stack, np.arange(len(parts)), batch.samples > 0, text, offsets[1:])
    return Strings(text, offsets)


def _most_bytes(cells: Cells) -> Array:
    """For each variant, a bound on the text of its values and their separators."""
    if cells.words is None:
        return cells.widths.astype(np.int64) * cells.samples * NUMBER_BYTES
    lengths = np.append(np.diff(cells.words.offsets), 0)[np.maximum(cells.values, -1)]
    return np.diff(offsets_from(lengths.sum(axis=1) + 2 * cells.samples)[cells.first])


def _stack(parts: Sequence[Cells], dtype: type, leading_words: Strings | None = None) -> Stack:
    words, planes = (
        [leading_words or Strings.empty()],
        offsets_from(np.array([len(cells.values) for cells in parts], int)),
    )
    values = np.empty((planes[-1], parts[0].samples if parts else 0), dtype)
    first = np.empty((len(parts), parts[0].variants + 1 if parts else 0), np.int64)
    for number, cells in enumerate(parts):
        own = values[planes[number] : planes[number + 1]]
        own[:], first[number] = cells.values, cells.first + planes[number]
        if cells.words is not None:
            np.add(own, sum(map(len, words)), out=own, where=own >= 0)
            words.append(cells.words)
    joined = Strings.join(words)
    return Stack(
        np.array([_FORMS[cells.kind] for cells in parts], np.int64), first, values, joined.data, joined.offsets
    )
