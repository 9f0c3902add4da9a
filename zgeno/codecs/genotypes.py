"""The genotype codec: a block as three streams, so that a reader decodes only what it needs.

The first holds each variant's values and their counts, the second the carriers of rare rows, and the third
the common rows, in whichever mode makes the chunk smaller.
"""

import numpy as np

from zgeno.codecs import entropy, lists, parents, pbwt
from zgeno.codecs.block import MAX_ALLELE, MISSING, PADDING, Block
from zgeno.codecs.framing import Bytes, require, seal, unseal
from zgeno.kernels import Array, int64, kernel

PBWT, PARENTS = range(2)
_LISTED_UP_TO = 4
_SORTS_FROM = 10  # rarer rows disturb the PBWT order more than they inform it
_TRIAL_ROWS = 400
# Phased sequence costs about a tenth of its order-0 entropy as runs, which the other mode never beats.
_GOOD_RUNS = 0.22


def encode(block: Block) -> bytes:
    """Code a block. The order of carriers within its rows may change."""
    counts = np.diff(block.first_carrier)
    listed, common = _split_rows(block, _LISTED_UP_TO, len(counts))
    mode, stream = _encode_common(block, common)
    padded = counts[block.allele == PADDING]
    summary = [
        block.background.astype(np.int32) - PADDING,
        np.diff(block.first_row),
        block.allele.astype(np.int32) - PADDING,
        padded ^ np.append(0, padded[:-1]),
        counts[block.allele == MISSING],
        counts[block.allele >= 0],
    ]
    numbers = [block.variants, block.samples, block.ploidy, mode, _LISTED_UP_TO, _SORTS_FROM]
    return seal(numbers, [entropy.encode_columns(summary), lists.encode(block, listed), stream])


def decode(chunk: Bytes, shape: tuple[int, ...], carriers: bool = True, needed: int | None = None) -> Block:
    """Check and decode a chunk of at most `shape` (variants, samples, ploidy); only its counts, without `carriers`.

    The carriers of variants after the first `needed` are left undefined.
    """
    numbers, streams = unseal(chunk)
    require(len(numbers) == 6 and len(streams) == 3, "it is not a genotype chunk")
    variants, samples, ploidy, mode, listed_up_to, sorts_from = numbers
    fits = all(own <= most for own, most in zip(numbers, shape, strict=False))
    require(fits and ploidy and samples * ploidy < 1 << 31, "it is larger than its array's chunks")
    require(mode in (PBWT, PARENTS) and max(listed_up_to, sorts_from) < 1 << 31, "its mode is unknown")

    values, offsets = entropy.decode(streams[0], 6, 2 * variants * (1 + min(samples * ploidy, MAX_ALLELE + 2)))
    rows = int(offsets[3] - offsets[2])
    tables = np.empty(variants + 1, np.int64), np.empty(rows, np.int16), np.empty(rows + 1, np.int64)
    block = Block(samples, ploidy, np.empty(variants, np.int16), *tables, np.empty(0, np.uint32))
    require(_read_summary(values, offsets, block), "its allele counts are malformed")
    if not carriers:
        return block

    block = block._replace(carriers=np.empty(block.first_carrier[-1], np.uint32))
    listed, common = _split_rows(block, listed_up_to, block.first_row[: (needed or variants) + 1][-1])
    lists.decode(streams[1], block, listed)
    if mode == PBWT:
        pbwt.decode(streams[2], block, common, sorts_from)
    else:
        parents.decode(streams[2], block, common)
    return block


def _encode_common(block: Block, rows: Array) -> tuple[int, bytes]:
    """Choose the mode by a trial on the first rows."""
    trial = rows if len(rows) <= 2 * _TRIAL_ROWS else rows[:_TRIAL_ROWS]
    best = _encode_as(PBWT, block, trial)
    share = np.diff(block.first_carrier)[trial] / max(1, block.slots)
    bits = -block.slots * np.sum(share * np.log2(share) + (1 - share) * np.log2(np.maximum(1 - share, 1e-9)))
    if 8 * len(best[1]) > _GOOD_RUNS * bits:
        best = min(best, _encode_as(PARENTS, block, trial), key=lambda coded: len(coded[1]))
    return best if trial is rows else _encode_as(best[0], block, rows)


def _encode_as(mode: int, block: Block, rows: Array) -> tuple[int, bytes]:
    return mode, pbwt.encode(block, rows, _SORTS_FROM) if mode == PBWT else parents.encode(block, rows)


@kernel
def _split_rows(block: Block, listed_up_to: int, stop: int) -> tuple[Array, Array]:
    """The rows before `stop` that are coded as lists, and the others."""
    listed, common, size = np.empty(stop, np.int64), np.empty(stop, np.int64), 0
    for row in range(stop):
        listed[size] = common[row - size] = row
        size += (block.first_carrier[row + 1] - block.first_carrier[row] <= listed_up_to) | (block.allele[row] < 0)
    return listed[:size], common[: stop - size]


@kernel
def _read_summary(values: Array, offsets: Array, block: Block) -> bool:
    variants, rows = block.background.size, block.allele.size
    if offsets[1] != variants or offsets[2] != 2 * variants or offsets[6] - offsets[3] != rows:
        return False
    cursor = offsets.copy()
    row = padded = block.first_row[0] = block.first_carrier[0] = 0
    for variant in range(variants):
        background, stop = int64(values[variant]) + PADDING, row + int64(values[variants + variant])
        if background > MAX_ALLELE or stop > rows:
            return False
        block.background[variant], block.first_row[variant + 1] = background, stop
        previous, left = PADDING - 1, block.samples * block.ploidy
        while row < stop:
            allele = int64(values[2 * variants + row]) + PADDING
            column = 3 + min(allele, 0) - PADDING
            if (
                allele <= previous
                or allele > MAX_ALLELE
                or allele == background
                or cursor[column] == offsets[column + 1]
            ):
                return False
            count = int64(values[cursor[column]])
            cursor[column] += 1
            if allele == PADDING:
                count = padded = count ^ padded
            if not 0 < count <= left:
                return False
            block.allele[row], block.first_carrier[row + 1] = allele, block.first_carrier[row] + count
            previous, left, row = allele, left - count, row + 1
    return row == rows
