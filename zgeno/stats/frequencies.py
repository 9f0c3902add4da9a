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
from zgeno.kernels import Array, kernel
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions
from zgeno.variants import columns
from zgeno.variants.evidence import DOSAGES, DosagePart, Evidence, MarkerPart
from zgeno.variants.parts import SampleTiles, StoredPart
from zgeno.variants.sample_tables import SampleTable, sample_groups
from zgeno.variants.schema import ALLELES, VARIANTS
from zgeno.variants.views import AHEAD_STRIPES

GROUPS = "groups"
COUNT, NUMBER, FREQUENCY = "variant_allele_count", "variant_allele_number", "variant_allele_frequency"
_TASK_CELLS = 1 << 22


def allele_frequencies(
    ds: xr.Dataset,
    by: Any = None,
    *,
    groups: SampleTable | None = None,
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
    codes, labels = (None, [""]) if by is None and groups is None else sample_groups(ds, by, groups, storage_options)
    evidence = Evidence.of(ds, use)
    width, parts = columns.allele_width(ds), evidence.parts()
    dtype = np.float64 if evidence.used == DOSAGES else np.int32
    # Two tasks for each worker, or one if it can fetch all of its share at once, unless their results would be large.
    share = -(-len(parts) // parallel.worker_count())
    share = share if share <= 2 * AHEAD_STRIPES else -(-share // 2)
    step = max(1, min(share, _TASK_CELLS * len(parts) // max(1, size * len(labels) * width)))
    shares = [parts[start : start + step] for start in range(0, len(parts), step)] or [[]]
    # What every task needs is in the graph once: the groups, and the store and samples behind the parts.
    name = "allele-counts-" + uuid.uuid4().hex
    source, shared = parts[0].source if parts and isinstance(parts[0], StoredPart) else None, f"shared-{name}"
    graph: dict[Any, Any] = {shared: (partial(_Tally, source, codes, len(labels), width, dtype),)}
    graph |= {(name, i, 0, 0): (partial(_count_share, _unbound(share)), shared) for i, share in enumerate(shares)}
    chunks = (tuple(sum(len(part.variants) for part in share) for share in shares), (len(labels),), (width,))
    counts = da.Array(graph, name, chunks, meta=np.empty((0, 0, 0), dtype))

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
    return xr.Dataset(variables, {} if codes is None else {GROUPS: np.array(labels, object)}, {"used": evidence.used})


def _numbers(counts: Array) -> Array:
    numbers = np.einsum("...a->...", counts)  # far quicker than `sum` along a short axis
    return np.rint(numbers).astype(np.int32) if counts.dtype.kind == "f" else numbers


def _frequencies(counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return counts / _numbers(counts)[..., None]


class _Tally(NamedTuple):
    source: SampleTiles | None
    codes: Array | None
    groups: int
    width: int
    dtype: type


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
    return _count(parts, tally.codes, tally.groups, tally.width, tally.dtype)


def _count(parts: Sequence[MarkerPart], codes: Array | None, groups: int, width: int, dtype: type) -> Array:
    counts: Array = np.zeros((sum(len(part.variants) for part in parts), groups, width), dtype)
    start = 0
    for part in parts:
        own = counts[start : start + len(part.variants)]
        start += len(own)
        if isinstance(part, DosagePart):
            own[:] = _sum_dosages(part, codes, groups, width)
            continue
        for places, block in part.tiles(counts_suffice=codes is None):
            if block.greatest_allele >= width:
                raise InputError(
                    f"A call holds allele {block.greatest_allele}, but the dataset has only {width} alleles."
                )
            if codes is None and places.min(initial=0) >= 0:
                own[:, 0] += block.allele_counts(width)
            else:
                group = np.where(places < 0, -1, 0 if codes is None else codes[places])
                _count_in_groups(
                    block, np.repeat(np.where(group < 0, groups, group), block.ploidy).astype(np.uint32), own
                )
    return counts


def _sum_dosages(part: DosagePart, codes: Array | None, groups: int, width: int) -> Array:
    members = [] if codes is None else [np.flatnonzero(codes == group) for group in range(groups)]
    return np.concatenate(
        [
            np.stack(
                [own.allele_counts(width) for own in (map(block.take_samples, members) if members else [block])], 1
            )
            for _, block in part.blocks()
        ]
    )


@kernel
def _count_in_groups(block: Block, group_of_slot: Array, counts: Array) -> None:
    """Add to (variants, groups, alleles). Slots that are left out have the group one past the last."""
    groups = counts.shape[1]
    sizes, tally = np.zeros(groups + 1, np.int64), np.empty(groups + 1, np.int64)
    for group in group_of_slot:
        sizes[group] += 1
    for variant in range(len(counts)):
        background = block.background[variant]
        for group in range(groups if background >= 0 else 0):
            counts[variant, group, background] += sizes[group]
        for row in range(block.first_row[variant], block.first_row[variant + 1]):
            carriers = block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]
            if groups == 1:  # a sum in a register, not increments that wait for one another
                left_out = 0
                for i in range(carriers.size):
                    left_out += group_of_slot[carriers[i]]
                tally[0] = carriers.size - left_out
            else:
                tally[:] = 0
                for slot in carriers:
                    tally[group_of_slot[slot]] += 1
            for group in range(groups):
                if block.allele[row] >= 0:
                    counts[variant, group, block.allele[row]] += tally[group]
                if background >= 0:
                    counts[variant, group, background] -= tally[group]
