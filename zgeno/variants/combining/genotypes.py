"""The genotypes and phase of some merged sites."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from zgeno.codecs.block import MISSING, PADDING, Block, join_samples, join_variants
from zgeno.kernels import Array
from zgeno.variants import schema
from zgeno.variants.combining.alignment import Changes

DENSE_SLOTS = 1 << 22  # how much of a block is made dense at a time
_VALUES = 1 << 16  # more than a slot can hold
_GAP_WEIGHT = 0.25  # a whole input's missing calls are one run, which is cheap to list and to store


def renumbered(calls: dict[str, Block], changes: Changes, provisional: bool) -> dict[str, Block]:
    """One input's calls, with the new indices of their alleles."""
    changes = {mapping: records for mapping, records in changes.items() if not mapping.only_adds}
    if not changes:
        return calls
    block = calls[schema.GENOTYPE]
    table: list[int] = []
    starts = np.zeros(block.variants, np.int32)
    for mapping, records in changes.items():
        starts[records] = len(table) - PADDING
        table += [PADDING, MISSING, *mapping.indices]
    indices = np.array(table, np.int16)

    def renumber(records: Array, dense: Array) -> Array:
        dense = indices[dense + starts[records, None, None]]
        if provisional and block.ploidy == 2:  # PLINK's heterozygotes have no order, and read 0/1 on both sides
            unphased = calls[schema.PHASED].take_variants(records).to_dense(bool)[:, :, 0] == 0
            turned = unphased & (dense[:, :, 0] > dense[:, :, 1]) & (dense[:, :, 1] >= 0)
            dense[turned] = dense[turned][:, ::-1]
        return dense

    return calls | {schema.GENOTYPE: _rebuilt(block, np.concatenate(list(changes.values())), renumber)}


def ploidies_of(block: Block, variants: Array) -> Array:
    """Each call's ploidy at some variants, as an array that broadcasts to (variants, samples)."""
    block = block.take_variants(variants)
    if PADDING not in block.allele and PADDING not in block.background:
        return np.full((1, 1), block.ploidy)
    return (block.to_dense() != PADDING).sum(axis=2, dtype=np.int16)


def join_calls(
    parts: Sequence[dict[str, Block] | None], rows: Sequence[Array], samples: Sequence[int], variants: int
) -> dict[str, Block]:
    """All inputs' calls, side by side. Where one lacks a site, its calls are missing, at the site's greatest ploidy."""
    ploidy = max(part[schema.GENOTYPE].ploidy for part in parts if part)
    ploidies = np.ones(variants, np.int16)
    incomplete = np.bincount(np.concatenate(rows), minlength=variants) < len(parts)
    for part, own in zip(parts, rows, strict=True):
        if part and (records := np.flatnonzero(incomplete[own])).size:
            found = _greatest_ploidies(part[schema.GENOTYPE], records)
            ploidies[own[records]] = np.maximum(ploidies[own[records]], found)
    joined = {}
    for name in dict.fromkeys(name for part in parts if part for name in part):
        width, fill = 1 if name == schema.PHASED else ploidy, int(schema.ARRAYS[name].fill)
        blocks = [part[name].widened(width, fill) if part and name in part else None for part in parts]
        absent = np.where(np.arange(width) < ploidies[:, None], MISSING, PADDING) * (name == schema.GENOTYPE)
        background = _shared_background(blocks, rows, samples, absent)
        joined[name] = join_samples(
            [_spread(*own, absent, background) for own in zip(blocks, rows, samples, strict=True)]
        )
    return joined


def _shared_background(
    blocks: Sequence[Block | None], rows: Sequence[Array], samples: Sequence[int], absent: Array
) -> Array:
    """For each row, the value that is the background of the most slots, so that the fewest need listing."""
    gaps, keys, votes = np.full(len(absent), sum(samples)), [], []
    for block, own in zip(blocks, rows, strict=True):
        if block is not None:
            gaps[own] -= block.samples
            keys.append(own * _VALUES + block.background - PADDING)
            votes.append(block.slots - np.diff(block.first_carrier[block.first_row]))
    keys.append(np.arange(len(absent)) * _VALUES + absent[:, 0] - PADDING)
    votes.append(gaps * absent.shape[1] * _GAP_WEIGHT)
    distinct, codes = np.unique(np.concatenate(keys), return_inverse=True)
    ranked = distinct[np.lexsort((-np.bincount(codes, np.concatenate(votes)), distinct // _VALUES))]
    return (ranked[np.diff(ranked // _VALUES, prepend=-1) > 0] % _VALUES + PADDING).astype(np.int16)


def _spread(block: Block | None, rows: Array, samples: int, absent: Array, background: Array) -> Block:
    """An input's records at their rows, and the call that is `absent` at each other row, on a given background."""
    order, pieces = np.full(len(background), -1), []
    if block is not None:
        wanted = background[rows]
        pieces.append(_rebuilt(block, np.flatnonzero(block.background != wanted), background=wanted))
        order[rows] = np.arange(len(rows))
    if (gaps := np.flatnonzero(order < 0)).size:
        forms = (absent[gaps] == MISSING).sum(axis=1) * _VALUES + background[gaps]
        _, models, choice = np.unique(forms, return_index=True, return_inverse=True)
        order[gaps] = len(order) - len(gaps) + choice
        dense = np.repeat(absent[gaps[models], None].astype(np.int8), samples, axis=1)
        pieces.append(Block.from_dense(dense, background[gaps[models]]))
    elif np.array_equal(order, np.arange(len(order))):
        return pieces[0]
    return join_variants(pieces).take_variants(order)


def _greatest_ploidies(block: Block, variants: Array) -> Array:
    padded = np.zeros(block.variants, np.int64)
    listed = block.allele == PADDING
    padded[block.row_variants[listed]] = np.diff(block.first_carrier)[listed]
    found = np.full(len(variants), block.ploidy * (block.samples > 0))
    unsure = np.flatnonzero(((padded >= block.samples) | (block.background == PADDING))[variants])
    for piece in _pieces(unsure, block):
        found[piece] = ploidies_of(block, variants[piece]).max(axis=1, initial=0)
    return found


def _rebuilt(
    block: Block, variants: Array, edit: Callable[[Array, Array], Array] | None = None, background: Array | None = None
) -> Block:
    """With some variants made dense, perhaps edited, and made sparse again, by default on their commonest value."""
    if not len(variants):
        return block
    new = []
    for own in _pieces(variants, block):
        dense = block.take_variants(own).to_dense()
        new.append(
            Block.from_dense(edit(own, dense) if edit else dense, None if background is None else background[own])
        )
    order = np.arange(block.variants)
    order[variants] = block.variants + np.arange(len(variants))
    return join_variants([block, *new]).take_variants(order)


def _pieces(variants: Array, block: Block) -> list[Array]:
    step = max(1, DENSE_SLOTS // max(1, block.slots))
    return [variants[start : start + step] for start in range(0, len(variants), step)]
