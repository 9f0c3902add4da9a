"""Small counts that are mostly alike, such as widths, as exceptions to the usual one."""

import numpy as np

from zgeno.codecs import entropy
from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import Array


def gaps_between(positions: Array) -> Array:
    """How many places are skipped before each of some ascending positions."""
    gaps = positions.astype(np.int64)
    gaps[1:] -= positions[:-1] + 1
    return gaps


def positions_after(gaps: Array, size: int) -> Array:
    """The inverse of `gaps_between`, for positions that must be below `size`."""
    positions = np.cumsum(gaps.astype(np.int64) + 1) - 1
    require(not len(positions) or positions[-1] < size, "a position is out of range")
    return positions


def encode(counts: Array) -> tuple[int, bytes]:
    """The usual count, and a stream that is empty if there is no other."""
    if not len(counts):
        return 0, b""
    usual = int(np.bincount(counts[:: 1 + len(counts) // 1000]).argmax())
    positions = np.flatnonzero(counts != usual)
    return usual, entropy.encode_columns([gaps_between(positions), counts[positions]]) if len(positions) else b""


def decode(usual: int, stream: Bytes, size: int, greatest: int) -> Array:
    """`size` counts of at most `greatest`, as int32."""
    greatest = min(greatest, (1 << 31) - 1)
    require(usual <= greatest, "it is larger than its array's chunks")
    counts = np.full(size, usual, np.int32)
    if len(stream):
        gaps, others = entropy.decode_columns(stream, 2, 2 * size)
        require(len(gaps) == len(others), "a stream has the wrong length")
        require(others.max(initial=0) <= greatest, "it is larger than its array's chunks")
        counts[positions_after(gaps, size)] = others
    return counts
