"""The fixed columns and INFO of some merged sites, by the default rules of `bcftools merge`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.kernels import offsets_from
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Categories, join_batches
from zgeno.variants.combining.alignment import Stack, with_rows
from zgeno.variants.combining.keys import digests_of, is_named
from zgeno.variants.combining.remapping import BY_ALLELE
from zgeno.variants.counting import AC, AN
from zgeno.variants.definitions import Definition
from zgeno.variants.formats.lengths import END, ref_lengths

_SUM, _GREATEST, _FIRST, _LAST = "sum", "greatest", "first", "last"
# The sums of AC and AN stand only where a record has no genotypes to count.
_RULES = {"INFO/DP": _SUM, "INFO/DP4": _SUM, AC: _SUM, AN: _SUM, END: _GREATEST}
_SEMICOLON = ord(";")


def join_sites(stack: Stack, parts: Sequence[Batch], alleles: Cells, definitions: dict[str, Definition]) -> Batch:
    """`parts` hold the sites of the stack's records, with their fields already remapped to `alleles`."""
    records = join_batches(parts)
    fields, verbatim = {}, {}
    for name, cells in records.fields.items():
        text, rule = records.verbatim.get(name), _rule(definitions[name])
        valued = stack.first_of((cells.widths > 0) & ~cells.blank(cells.kind.missing))
        chosen = np.where(valued < 0, stack.first_of(cells.widths > 0), valued)
        fields[name] = cells.take_variants(chosen) if rule is None else _combined(stack, cells, rule)
        if text is not None:  # it stands for its record's value, so it cannot stand for a value that others add to
            alone = np.bincount(stack.rows[cells.widths > 0], minlength=stack.variants) < 2
            own = np.where(alone | (rule is None), chosen, -1)
            verbatim[name] = text.take_variants(np.where(chosen < 0, stack.first_of(text.widths > 0), own))
    return Batch(_columns(stack, records.columns, alleles), {}, fields, verbatim)


def _rule(definition: Definition) -> str | None:
    """How values combine, place by place; or None if the first list that holds any is kept whole."""
    numeric = definition.kind in (Kind.INTEGER, Kind.FLOAT)
    if numeric and definition.name in _RULES:
        return _RULES[definition.name]
    return (_LAST if numeric else _FIRST) if definition.number in BY_ALLELE else None


def _columns(stack: Stack, records: dict[str, Any], alleles: Cells) -> dict[str, Any]:
    contigs, lengths = records[schema.CONTIG], records[schema.LENGTH]
    spans = np.zeros(stack.variants, np.int64)
    np.maximum.at(spans, stack.rows, lengths * (lengths > ref_lengths(records[schema.ALLELE])))
    same_ref = ref_lengths(alleles) == ref_lengths(records[schema.ALLELE])[stack.leaders]
    found = {
        schema.CONTIG: Categories(contigs.codes[stack.leaders], contigs.names),
        schema.POSITION: records[schema.POSITION][stack.leaders],
        schema.LENGTH: np.maximum(spans, np.where(same_ref, lengths[stack.leaders], ref_lengths(alleles))),
        schema.ID: _identifiers(stack, records[schema.ID]),
        schema.ALLELE: alleles,
        schema.QUALITY: _combined(stack, records[schema.QUALITY], _GREATEST),
        schema.FILTER: _filters(stack, records[schema.FILTER]),
    }
    if (without := records.get(schema.WITHOUT_GT)) is not None:
        found[schema.WITHOUT_GT] = stack.first_of(~without) < 0
    if (distances := records.get(schema.CENTIMORGANS)) is not None:
        known = stack.first_of((distances != 0) & ~np.isnan(distances))
        found[schema.CENTIMORGANS] = distances[np.where(known < 0, stack.leaders, known)]
    return found


def _combined(stack: Stack, cells: Cells, rule: str) -> Cells:
    """At each place of a row's lists, the sum, greatest, first or last of the values that are known."""
    widths = np.zeros(stack.variants, np.int32)
    np.maximum.at(widths, stack.rows, cells.widths)
    first, (records, places), known = offsets_from(widths), cells.places(), cells.known[:, 0]
    targets = (first[stack.rows[records]] + places)[known]
    order = np.argsort(targets, kind="stable")
    targets, values = targets[order], cells.values[known, 0][order]
    starts = np.flatnonzero(np.diff(targets, prepend=-1))
    if rule in (_FIRST, _LAST):
        values = values[starts if rule == _FIRST else np.append(starts, len(values))[1:] - 1]
    elif cells.kind is Kind.FLOAT:
        with np.errstate(all="ignore"):
            values = (np.add if rule == _SUM else np.fmax).reduceat(values.view(np.float32), starts).view(np.int32)
    else:
        values = (np.add if rule == _SUM else np.maximum).reduceat(values.astype(np.int64), starts)
        values = values.astype(np.int32) if abs(values).max(initial=0) < 1 << 30 else values
    combined = np.full((first[-1], 1), cells.kind.missing, values.dtype)
    combined[targets[starts], 0] = values
    return replace(cells, widths=widths, values=combined)


def _identifiers(stack: Stack, ids: Cells) -> Cells:
    """Each row's different IDs, in order of appearance."""
    named, digests = is_named(ids), digests_of(ids)
    chosen = stack.first_of(named)
    found = ids.take_variants(np.where(chosen < 0, stack.leaders, chosen))
    records = stack.at(stack.rows[named & (digests != digests[chosen][stack.rows])], named)
    if not len(records):
        return found
    assert ids.words is not None
    texts = ids.words.take(ids.values[ids.first[records], 0])
    breaks = np.flatnonzero(texts.data == _SEMICOLON)
    starts, stops = np.sort(np.append(texts.offsets[:-1], breaks + 1)), np.sort(np.append(texts.offsets[1:], breaks))
    starts, stops = starts[starts < stops], stops[starts < stops]
    owners = stack.rows[records][np.searchsorted(texts.offsets, starts, "right") - 1]
    codes, _ = Strings.from_spans(texts.data, starts, stops).distinct(np.arange(len(starts)))
    new = np.sort(np.unique(owners * len(codes) + codes, return_index=True)[1])
    # Each ID is copied with the byte after it, which becomes its semicolon, and the last of each row is cut off.
    words = Strings.from_spans(np.append(texts.data, np.uint8(0)), starts[new], stops[new] + 1)
    words.data[words.offsets[1:] - 1] = _SEMICOLON
    rows, firsts = np.unique(owners[new], return_index=True)
    bounds = words.offsets[np.append(firsts, len(new))]
    return with_rows(found, rows, Cells.of_words(Strings.from_spans(words.data, bounds[:-1], bounds[1:] - 1)))


def _filters(stack: Stack, filters: Categories) -> Categories:
    """Each filter that any record fails; or else PASS, if any has it."""
    codes, names = np.zeros(stack.variants, np.int64), {schema.MISSING_TEXT: 0}
    for start, stop in pairwise(stack.bounds):
        rows, texts, count = stack.rows[start:stop], list(names), len(filters.names)
        pairs, own = np.unique(codes[rows] * count + filters.codes[start:stop], return_inverse=True)
        united = [_united_filters(texts[pair // count], filters.names[pair % count]) for pair in pairs.tolist()]
        codes[rows] = Categories(own, united).recoded(names)
    return Categories(codes, list(names))


def _united_filters(one: str, other: str) -> str:
    if one in (schema.MISSING_TEXT, other) or other == schema.MISSING_TEXT:
        return other if one == schema.MISSING_TEXT else one
    names = dict.fromkeys(schema.filters_in(one) + schema.filters_in(other))
    return schema.filter_text([name for name in names if name != schema.PASS] or names)
