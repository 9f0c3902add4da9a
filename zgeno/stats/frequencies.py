"""Allele counts and frequencies."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.errors import InputError
from zgeno.kernels import WIDTH, Array, bare_kernel, count_16, gather_16, load_16
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import TableSource
from zgeno.variants import columns
from zgeno.variants.evidence import DOSAGES, DosagePart, Evidence, MarkerPart
from zgeno.variants.parts import SampleTiles, StoredPart
from zgeno.variants.sample_tables import sample_groups
from zgeno.variants.schema import ALLELES, VARIANTS
from zgeno.variants.views import AHEAD_STRIPES

GROUPS = "groups"
COUNT, NUMBER, FREQUENCY = "variant_allele_count", "variant_allele_number", "variant_allele_frequency"
_TASK_CELLS = 1 << 22


def allele_frequencies(
    ds: xr.Dataset,
    by: Any = None,
    *,
    groups: TableSource | None = None,
    use: str | None = None,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """Count every allele, lazily. Each called allele counts, as in bcftools, so a half call counts once.

    Parameters
    ----------
    ds
        A dataset with calls or dosages. Use `select` first for a subset.
    by
        Count each group of samples apart: the name of a column in `groups` or of a sample variable, a label
        for each sample in order, or a mapping or Series from sample names to labels. Unlabelled samples are left out.
    groups
        A table whose first column holds sample IDs. If it has just one more column, `by` may be omitted.
    use
        ``"calls"`` or ``"dosages"``; by default calls if the dataset has them. Dosages give fractional counts.
    storage_options
        Options for the fsspec file system of `groups`.

    Returns
    -------
    ``variant_allele_count`` and ``variant_allele_frequency`` over (variants, alleles), and their denominator
    ``variant_allele_number``; with groups, (variants, groups, alleles). Frequencies are NaN where nothing is called.

    Examples
    --------
    >>> calls = [[[0, 1], [1, 1], [0, -1]]]
    >>> ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})
    >>> zgeno.allele_frequencies(ds).variant_allele_frequency.values
    array([[0.4, 0.6]])
    """
    size = columns.genotypes(ds).sizes[VARIANTS]
    counting, parts = Counting.of(ds, by, groups, use, storage_options)
    codes, labels, width = counting.codes, counting.labels, columns.allele_width(ds)
    # Two tasks for each worker, or one if it can fetch all of its share at once, unless their results would be large.
    share = -(-len(parts) // parallel.worker_count())
    share = share if share <= 2 * AHEAD_STRIPES else -(-share // 2)
    step = max(1, min(share, _TASK_CELLS * len(parts) // max(1, size * len(labels) * width)))
    shares = [parts[start : start + step] for start in range(0, len(parts), step)] or [[]]
    # What every task needs is in the graph once: the groups, and the store and samples behind the parts.
    name = "allele-counts-" + uuid.uuid4().hex
    source, shared = parts[0].source if parts and isinstance(parts[0], StoredPart) else None, f"shared-{name}"
    graph: dict[Any, Any] = {shared: (partial(_Tally, source, counting, width),)}
    graph |= {(name, i, 0, 0): (partial(_count_share, _unbound(share)), shared) for i, share in enumerate(shares)}
    chunks = (tuple(sum(len(part.variants) for part in share) for share in shares), (len(labels),), (width,))
    counts = da.Array(graph, name, chunks, meta=np.empty((0, 0, 0), counting.dtype))

    dims = (VARIANTS, ALLELES) if codes is None else (VARIANTS, GROUPS, ALLELES)
    counts = counts[:, 0] if codes is None else counts
    variables = {
        COUNT: (dims, counts),
        NUMBER: (
            dims[:-1],
            counts.map_blocks(_numbers, drop_axis=counts.ndim - 1, meta=np.empty((0,) * (counts.ndim - 1), np.int32)),
        ),
        FREQUENCY: (dims, counts.map_blocks(_frequencies, meta=np.empty((0,) * counts.ndim))),
    }
    return xr.Dataset(variables, {} if codes is None else {GROUPS: np.array(labels, object)}, {"used": counting.used})


def _numbers(counts: Array) -> Array:
    numbers = np.einsum("...a->...", counts)  # far quicker than `sum` along a short axis
    return np.rint(numbers).astype(np.int32) if counts.dtype.kind == "f" else numbers


def _frequencies(counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return counts / _numbers(counts)[..., None]


class Counting(NamedTuple):
    """What is counted, and in which groups."""

    used: str
    codes: Array | None  # each sample's group, or -1, if there are groups
    labels: list[Any]

    @classmethod
    def of(
        cls, ds: xr.Dataset, by: Any, groups: TableSource | None, use: str | None, options: StorageOptions
    ) -> tuple[Counting, list[MarkerPart]]:
        codes, labels = (None, [""]) if by is None and groups is None else sample_groups(ds, by, groups, options)
        evidence = Evidence.of(ds, use)
        return cls(evidence.used, codes, labels), evidence.parts()

    @property
    def dtype(self) -> type:
        return np.float64 if self.used == DOSAGES else np.int32

    def in_part(self, part: MarkerPart, first: Array) -> Array:
        """As (alleles, groups), where the part's variant v has the alleles `first[v]` to `first[v + 1]`."""
        if isinstance(part, DosagePart):
            return self._sum_dosages(part, np.diff(first))
        counts = np.zeros((first[-1], groups := len(self.labels)), np.int32)
        for places, block in part.tiles(counts_suffice=self.codes is None):
            group = np.where(places < 0, -1, 0 if self.codes is None else self.codes[places])
            of_slots = np.repeat(np.where(group < 0, groups, group), block.ploidy).astype(np.uint32)
            sizes = np.bincount(of_slots, minlength=groups + 1)
            if (odd := _count_in_groups(block, of_slots, sizes, np.empty_like(sizes), first, counts)) >= 0:
                raise InputError(
                    f"A call holds allele {block.greatest_alleles()[odd]}, "
                    f"but its variant has only {first[odd + 1] - first[odd]} alleles."
                )
        return counts

    def _sum_dosages(self, part: DosagePart, widths: Array) -> Array:
        members = [] if self.codes is None else [np.flatnonzero(self.codes == own) for own in range(len(self.labels))]
        pieces = []
        for variants, block in part.blocks():
            own, widths = widths[: len(variants), None], widths[len(variants) :]
            listed, blocks = np.arange(own.max()) < own, map(block.take_samples, members) if members else [block]
            pieces.append(np.column_stack([some.allele_counts(listed.shape[1])[listed] for some in blocks]))
        return np.concatenate(pieces)


class _Tally(NamedTuple):
    source: SampleTiles | None
    counting: Counting
    width: int


def _unbound(parts: Sequence[MarkerPart]) -> list[Any]:
    """Of a stored part, only what sets it apart, and how many stripes it reads ahead."""
    return [
        (own.variants, own.stripe, own.rows, len(own.following)) if isinstance(own, StoredPart) else own
        for own in parts
    ]


def _count_share(parts: list[Any], tally: _Tally) -> Array:
    if tally.source:
        stripes = [own[1] for own in parts]
        parts = [
            StoredPart(variants, tally.source, stripe, rows, stripes[at : at + ahead])
            for at, (variants, stripe, rows, ahead) in enumerate(parts, 1)
        ]
    counting, width = tally.counting, tally.width
    counts = [counting.in_part(part, width * np.arange(len(part.variants) + 1)) for part in parts]
    joined = np.concatenate([np.empty((0, len(counting.labels)), counting.dtype), *counts])
    return joined.reshape(-1, width, len(counting.labels)).transpose(0, 2, 1)


@bare_kernel
def _sum_at(values: Array, places: Array) -> int:
    """Of values that are 0 or 1."""
    total, whole = 0, places.size - places.size % WIDTH
    for start in range(0, whole, WIDTH):
        total += count_16(gather_16(values, 0, load_16(places, start)) > 0)
    for place in places[whole:]:
        total += values[place]
    return total


@bare_kernel
def _count_in_groups(block: Block, of_slots: Array, sizes: Array, tally: Array, first: Array, counts: Array) -> int:
    """Add to `counts`, and give -1, or else a variant with too few alleles. Slots left out have a last group."""
    groups = counts.shape[1]
    for variant in range(first.size - 1):
        background, width = block.background[variant], first[variant + 1] - first[variant]
        start, stop = block.first_row[variant], block.first_row[variant + 1]
        if background >= width or (start < stop and block.allele[stop - 1] >= width):
            return variant
        for group in range(groups if background >= 0 else 0):
            counts[first[variant] + background, group] += sizes[group]
        for row in range(start, stop):
            carriers = block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]
            if groups == 1:  # which needs no carriers unless some are left out
                tally[0] = block.first_carrier[row + 1] - block.first_carrier[row]
                tally[0] -= _sum_at(of_slots, carriers) if sizes[1] else 0
            else:
                tally[:] = 0
                for slot in carriers:
                    tally[of_slots[slot]] += 1
            for group in range(groups):
                if block.allele[row] >= 0:
                    counts[first[variant] + block.allele[row], group] += tally[group]
                if background >= 0:
                    counts[first[variant] + background, group] -= tally[group]
    return -1
