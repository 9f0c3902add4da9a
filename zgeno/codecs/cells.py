"""Cells: one field's values at some variants, as ragged as the variants need. Readers, codecs and writers share it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from zgeno.codecs.strings import Strings
from zgeno.kernels import Array, offsets_from

# BCF's two marks, which no value can be: a missing value, and the end of a list that is shorter than its neighbours.
MISSING_INTEGER, END_INTEGER = -(1 << 31), -(1 << 31) + 1
MISSING_BITS, END_BITS = 0x7F800001, 0x7F800002
LEAST_INTEGER = MISSING_INTEGER + 8


class Kind(Enum):
    """What a value is, under VCF's name for it."""

    INTEGER = "Integer"
    FLOAT = "Float"  # the bits of a float32, as int32
    TEXT = "String"  # an index into `words`
    FLAG = "Flag"  # 1

    @property
    def missing(self) -> int:
        return MISSING_BITS if self is Kind.FLOAT else MISSING_INTEGER

    @property
    def end(self) -> int:
        return END_BITS if self is Kind.FLOAT else END_INTEGER


@dataclass(frozen=True)
class Cells:
    """A list of values for each variant and sample. A site's own field, such as an INFO key, has one sample.

    Variant v owns `widths[v]` consecutive *planes*, the rows of `values`. Its k-th plane holds the k-th value of
    every sample. A width of 0 means that the record lacks the field.
    """

    kind: Kind
    widths: Array  # int32, for each variant
    values: Array  # (planes, samples), contiguous; int32, or int64 for a site's integers
    words: Strings | None = None  # for text; they may repeat, or be unused

    @property
    def variants(self) -> int:
        return len(self.widths)

    @property
    def samples(self) -> int:
        return self.values.shape[1]

    @cached_property
    def width(self) -> int:
        return int(self.widths.max(initial=0))

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (self.words.data.nbytes + self.words.offsets.nbytes if self.words else 0)

    @cached_property
    def first(self) -> Array:
        """Each variant's first plane, followed by the number of planes."""
        return offsets_from(self.widths)

    @property
    def known(self) -> Array:
        """Which of `values` are neither missing nor past the end of their list."""
        return (self.values != self.kind.missing) & (self.values != self.kind.end)

    def blank(self, mark: int) -> Array:
        """The variants at which every list is just one `mark`."""
        found = self.widths == 1
        found[found] = self.values[self.first[:-1][found], :1].ravel() == mark if self.samples else False
        found[found] = (self.values[self.first[:-1][found]] == mark).all(axis=1)
        return found

    def places(self) -> tuple[Array, Array]:
        """Each plane's variant, and its place in that variant's lists."""
        variants = np.repeat(np.arange(self.variants), self.widths)
        return variants, np.arange(len(variants)) - self.first[variants]

    @classmethod
    def absent(cls, kind: Kind, variants: int, samples: int = 1) -> Cells:
        words = Strings.empty() if kind is Kind.TEXT else None
        return cls(kind, np.zeros(variants, np.int32), np.empty((0, samples), np.int32), words)

    @classmethod
    def of_sites(cls, kind: Kind, values: Array, widths: Array | None = None) -> Cells:
        """A site's numbers, end to end: by default one for each variant."""
        widths = np.ones(len(values), np.int32) if widths is None else widths.astype(np.int32)
        return cls(kind, widths, np.ascontiguousarray(values).reshape(-1, 1))

    @classmethod
    def of_words(cls, words: Strings, widths: Array | None = None) -> Cells:
        """A site's strings, end to end: by default one for each variant."""
        return replace(cls.of_sites(Kind.TEXT, np.arange(len(words), dtype=np.int32), widths), words=words)

    def take_variants(self, indices: Array | slice) -> Cells:
        """A run of variants, or any in any order, where -1 gives one that lacks the field."""
        if isinstance(indices, slice):
            start, stop, _ = indices.indices(self.variants)
            return replace(self, widths=self.widths[indices], values=self.values[self.first[start] : self.first[stop]])
        return self._take_planes(self.first[indices], np.append(self.widths, np.int32(0))[indices])

    def take_samples(self, indices: Array | slice) -> Cells:
        """The given samples. A variant is left no wider than they need, but keeps the field if it had it."""
        values = self.values[:, indices].copy() if isinstance(indices, slice) else self.values.take(indices, axis=1)
        return replace(self, values=values).trimmed()

    def trimmed(self) -> Cells:
        """Without the planes, after each variant's first, that every list has ended before."""
        if self.width < 2 or not self.samples:
            return self
        used = self.values[:, 0] != self.kind.end
        if used.all():
            return self
        variants, places = self.places()
        used |= places == 0
        used[~used] = (self.values[~used] != self.kind.end).any(axis=1)
        if used.all():
            return self
        widths = np.zeros(self.variants, np.int32)
        widths[variants[used]] = places[used] + 1
        return self._take_planes(self.first[:-1], widths)

    def layers(self, start: int, stop: int) -> Cells:
        """Only the values from place `start` up to `stop` of each list."""
        if start == 0 and stop >= self.width:
            return self
        return self._take_planes(self.first[:-1] + start, np.clip(self.widths - start, 0, stop - start))

    def widened(self, widths: Array) -> Cells:
        """The same lists, in variants at least as wide. A variant that lacked the field has it missing."""
        if np.array_equal(widths, self.widths):
            return self
        values = np.empty((widths.sum(), self.samples), self.values.dtype)
        self._fill(values, widths, np.arange(self.variants))
        return replace(self, widths=widths.astype(np.int32), values=values)

    def _fill(self, values: Array, widths: Array, rows: Array) -> None:
        """Write the planes of variants of other `widths`, among which these are at `rows`."""
        first, (variants, places) = offsets_from(widths), self.places()
        planes, others = first[rows[variants]] + places, np.ones(len(values), bool)
        values[planes], others[planes] = self.values, False
        marks = np.full((len(values), 1), self.kind.end, values.dtype)
        marks[first[:-1][widths > 0]] = self.kind.missing
        values[others] = marks[others]

    def only(self, kept: Array) -> Cells:
        """Without the field at the variants that are not `kept`."""
        return self if kept.all() else self._take_planes(self.first[:-1], self.widths * kept)

    def compacted(self) -> Cells:
        """With only the words that are used, each once, in order of first use."""
        if self.words is None:
            return self
        values, words = self.words.distinct(self.values)
        return replace(self, values=values, words=words)

    def _take_planes(self, starts: Array, widths: Array) -> Cells:
        first = offsets_from(widths)
        planes = np.repeat(starts - first[:-1], widths) + np.arange(first[-1])
        return Cells(self.kind, widths.astype(np.int32, copy=False), self.values.take(planes, axis=0), self.words)


def _with_shared_words(parts: Sequence[Cells]) -> Sequence[Cells]:
    if all(part.words is parts[0].words for part in parts):
        return parts
    parts = [part.compacted() if part.words and len(part.words) > part.values.size else part for part in parts]
    own = [part.words or Strings.empty() for part in parts]
    words, starts = Strings.join(own), offsets_from(np.array([len(words) for words in own])).astype(np.int32)
    return [
        replace(part, values=np.where(part.values < 0, part.values, part.values + start), words=words)
        for part, start in zip(parts, starts, strict=False)
    ]


def join_variants(parts: Sequence[Cells]) -> Cells:
    """Cells of one kind and the same samples, one after another."""
    if len(parts) == 1:
        return parts[0]
    parts = _with_shared_words(parts)
    widths, values = np.concatenate([part.widths for part in parts]), np.concatenate([part.values for part in parts])
    return replace(parts[0], widths=widths, values=values)


def join_samples(parts: Sequence[Cells]) -> Cells:
    """Cells of one kind and the same variants, side by side. Samples that lack the field have it missing."""
    if len(parts) == 1:
        return parts[0]
    return join_at_rows(parts, [np.arange(parts[0].variants)] * len(parts), parts[0].variants)


def join_at_rows(parts: Sequence[Cells], rows: Sequence[Array], variants: int) -> Cells:
    """As `join_samples`, for parts that each hold only some `rows` of the variants."""
    parts, widths = _with_shared_words(parts), np.zeros(variants, np.int32)
    for part, own in zip(parts, rows, strict=True):
        widths[own] = np.maximum(widths[own], part.widths)
    bounds = list(accumulate((part.samples for part in parts), initial=0))
    values = np.empty((widths.sum(), bounds[-1]), np.result_type(*{part.values.dtype for part in parts}))
    for part, own, (start, stop) in zip(parts, rows, pairwise(bounds), strict=True):
        part._fill(values[:, start:stop], widths, own)
    return replace(parts[0], widths=widths, values=values)


def join_layers(parts: Sequence[Cells]) -> Cells:
    """The inverse of cutting cells into consecutive `layers`."""
    parts = [part for part in parts if len(part.values)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    parts = _with_shared_words(parts)
    widths = np.array([part.widths for part in parts]).sum(axis=0).astype(np.int32)
    first = offsets_from(widths)
    values = np.empty((first[-1], parts[0].samples), np.result_type(*(part.values.dtype for part in parts)))
    for part in parts:
        variants, places = part.places()
        values[first[variants] + places] = part.values
        first[:-1] += part.widths
    return replace(parts[0], widths=widths, values=values)
