"""Many zstd frames at a time, which share one context; inflating them is one call that holds no GIL."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import numpy as np
from numcodecs.zstd import compress, decompress

from zgeno.arrays import Array
from zgeno.codecs.framing import Bytes, require
from zgeno.errors import CorruptChunkError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FASTEST = 1  # finds the fewest false matches, so it is also the smallest on data without repeats


def deflate(data: Array | Bytes, level: int = FASTEST) -> bytes:
    return bytes(compress(data, level))


def deflate_each(parts: Sequence[Array]) -> list[bytes]:
    """A frame for each part that is not empty, of bytes that have few repeats. One context serves them all."""
    options = {zstd.CompressionParameter.compression_level: FASTEST, zstd.CompressionParameter.min_match: 7}
    compressor = zstd.ZstdCompressor(options=dict(options.items()))
    return [compressor.compress(part.data, compressor.FLUSH_FRAME) if part.size else b"" for part in parts]


def inflated_size(frame: Bytes, most: int) -> int:
    """The size that a frame declares, which may be `most` at most."""
    try:
        size = zstd.get_frame_info(frame).decompressed_size
    except zstd.ZstdError:
        size = None
    if size is None or not 0 < size <= most:
        raise CorruptChunkError("a frame's size is impossible")
    return int(size)


def require_size(frame: Bytes, size: int) -> None:
    require(inflated_size(frame, size) == size, "a frame has the wrong size")


def inflate(frames: Sequence[Bytes], size: int) -> Array:
    """The contents of frames whose declared sizes have been checked, and add up to `size`."""
    data = np.empty(size, np.uint8)
    try:
        if frames:
            decompress(frames[0] if len(frames) == 1 else b"".join(frames), data)
    except (RuntimeError, ValueError):
        raise CorruptChunkError("a frame is malformed") from None
    return data
