"""Filters on a site's fixed columns: its IDs, FILTER, and the number and types of its alleles."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import xarray as xr

from zgeno.codecs.cells import Cells
from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.arrays import by_chunk
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.texts import read_names
from zgeno.variants import schema
from zgeno.variants.filters import drop
from zgeno.variants.sites import Sites
from zgeno.variants.sources import SourceReader

log = logging.getLogger(__name__)

Names: TypeAlias = str | Iterable[str]
TYPES = SNP, MNP, INDEL, BREAKEND, OVERLAP, OTHER, REFERENCE = (
    "snps",
    "mnps",
    "indels",
    "bnd",
    "overlap",
    "other",
    "ref",
)
_NO_VARIANT = (".", "<*>", "<NON_REF>", "<X>", "X")
_TASK_VARIANTS = 1 << 16


@dataclass(frozen=True)
class Listed:
    """Names of which a site must have one, or with `excludes`, none."""

    names: frozenset[str]
    excludes: bool

    @classmethod
    def of(cls, given: Names | os.PathLike[str], storage_options: StorageOptions = None) -> Listed:
        """From `A,B` or `^A,B`, a sequence whose first name may start with `^`, or the `Path` of a file."""
        if isinstance(given, os.PathLike):
            return cls(frozenset(read_names(Location.of(given, storage_options))), False)
        words = [
            word.strip()
            for word in (
                given.split(",")
                if isinstance(given, str)
                else map(str, given.values if isinstance(given, xr.DataArray) else given)
            )
        ]
        excludes = any(word.startswith("^") for word in words[:1])
        return cls(frozenset(word.removeprefix("^") for word in words) - {""}, excludes)

    def failing(self, groups: list[set[str]]) -> Array:
        return np.array([self.names.isdisjoint(group) != self.excludes for group in groups], bool)

    def reason(self, what: str) -> str:
        return f"{'with' if self.excludes else 'without'} {what}"


@dataclass(frozen=True)
class SiteFilters:
    ids: Listed | None = None
    filters: Listed | None = None
    types: Listed | None = None
    min_alleles: int | None = None
    max_alleles: int | None = None

    def apply(self, ds: xr.Dataset, indices: Array, dropped: Counter[str]) -> Array:
        """Those of the variants that pass."""
        if self == SiteFilters():
            return indices
        sites = Sites.of(ds)
        for name in sorted(self.filters.names) if self.filters else ():
            if name not in (known := [schema.MISSING_TEXT, schema.PASS, *sites.filter_names]):
                raise unknown_name("filter", name, known)
        pieces = [indices[places] for _, places, _ in by_chunk(indices, _TASK_VARIANTS)]
        results = parallel.run(partial(self._passing, sites), pieces, "Filtering")
        for _, own, _ in results:
            dropped.update(own)
        if self.ids and (unseen := self.ids.names.difference(*(seen for _, _, seen in results))):
            log.warning(
                "%s of the %s IDs were not found: %s.",
                f"{len(unseen):,}",
                f"{len(self.ids.names):,}",
                examples(sorted(unseen)),
            )
        return np.concatenate([indices[:0], *(kept for kept, _, _ in results)])

    def _passing(self, sites: Sites, variants: Array) -> tuple[Array, Counter[str], set[str]]:
        keep, dropped, seen, reader = np.ones(len(variants), bool), Counter[str](), set[str](), SourceReader()
        if self.ids:
            ids = sites.cells(reader, schema.ID, variants)
            found, seen = _with_ids(ids, self.ids.names)
            drop(keep, found == self.ids.excludes, self.ids.reason("a listed ID"), dropped)
        if self.filters:
            codes, texts = sites.filters(reader, variants)
            failing = self.filters.failing([set(schema.filters_in(text) or schema.MISSING_TEXT) for text in texts])
            drop(
                keep, failing[codes], self.filters.reason(f"FILTER {' or '.join(sorted(self.filters.names))}"), dropped
            )
        if self.types or (self.min_alleles, self.max_alleles) != (None, None):
            alleles = sites.cells(reader, schema.ALLELE, variants)
            if self.types:
                wanted = sum(1 << TYPES.index(name) for name in self.types.names)
                failing = (site_types(alleles) & wanted > 0) == self.types.excludes
                drop(keep, failing, self.types.reason(f"the type {' or '.join(sorted(self.types.names))}"), dropped)
            if self.min_alleles is not None:
                drop(keep, alleles.widths < self.min_alleles, f"with fewer than {self.min_alleles} alleles", dropped)
            if self.max_alleles is not None:
                drop(keep, alleles.widths > self.max_alleles, f"with more than {self.max_alleles} alleles", dropped)
        return variants[keep], dropped, seen


def listed_types(given: Names) -> Listed:
    listed = Listed.of(given)
    aliases = {alias: name for name in TYPES for alias in (name, name.removesuffix("s"))}
    for name in sorted(listed.names):
        if name.lower() not in aliases:
            raise InputError(f"Unknown type {name!r}. Choose from {', '.join(TYPES)}.")
    return Listed(frozenset(aliases[name.lower()] for name in listed.names), listed.excludes)


def _with_ids(ids: Cells, names: frozenset[str]) -> tuple[Array, set[str]]:
    """The variants that have one of the names, alone or between semicolons; and the names that were seen."""
    assert ids.words is not None
    words = ids.words.to_objects()
    matches, seen = np.fromiter(map(names.__contains__, words), bool, len(words)), set(names.intersection(words))
    for code in np.unique(np.searchsorted(ids.words.offsets, np.flatnonzero(ids.words.data == ord(";")), "right") - 1):
        seen |= (own := names.intersection(words[code].split(";")))
        matches[code] |= bool(own)
    found = np.zeros(ids.variants, bool)
    found[ids.widths > 0] = np.append(matches, False)[np.maximum(ids.values[:, 0], -1)]
    return found, seen


def site_types(alleles: Cells) -> Array:
    """For each site, a bit for each of TYPES that one of its ALTs is. It is `ref` only if it is nothing else."""
    assert alleles.words is not None
    words, codes, (variants, _) = alleles.words, alleles.values[:, 0].astype(np.int64), alleles.places()
    pairs, inverse = np.unique(codes[alleles.first[variants]] * len(words) + codes, return_inverse=True)
    found = (type_of(words[ref], words[alt]) for ref, alt in zip(*np.divmod(pairs, len(words)), strict=True))
    bits = np.array([0 if own == REFERENCE else 1 << TYPES.index(own) for own in found], int)
    types = np.bitwise_or.reduceat(bits[inverse], alleles.first[:-1])
    return np.where(types > 0, types, 1 << TYPES.index(REFERENCE))


def type_of(ref: str, alt: str) -> str:
    """As bcftools, by what is left of two alleles without the bases that they start or end with alike."""
    ref, alt = ref.upper(), alt.upper()
    if alt == ref or alt in _NO_VARIANT:
        return REFERENCE
    if alt == "*" or alt.startswith("<"):
        return OVERLAP if alt == "*" else OTHER
    if "[" in alt or "]" in alt or "." in (alt[:1], alt[-1:]):
        return BREAKEND
    for _ in range(2):
        shared = len(os.path.commonprefix([ref, alt]))  # noqa: RUF071
        ref, alt = ref[shared:][::-1], alt[shared:][::-1]
    return INDEL if not (ref and alt) else OTHER if len(ref) != len(alt) else SNP if len(ref) == 1 else MNP
