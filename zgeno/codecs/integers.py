"""The integer codec: values, or their differences down the first axis, entropy coded a column at a time."""

import math

import numpy as np

from zgeno.codecs import entropy
from zgeno.codecs.framing import Bytes, require, seal, unseal
from zgeno.kernels import Array

VALUES, DIFFERENCES = range(2)
_CONTEXTS = 8  # later columns share the last


def encode(array: Array) -> bytes:
    """Code an array of integers or booleans of any type and shape."""
    values = array.ravel(order="F").astype(np.int64)
    columns = np.minimum(np.arange(math.prod(array.shape[1:])), _CONTEXTS - 1).astype(np.uint8)
    contexts = np.repeat(columns, array.shape[0] if array.ndim else 1)
    candidates = [values]
    if values.size and int(values.max()) - int(values.min()) > 1:
        candidates.append(np.diff(values, prepend=0))
    chunks = []
    for mode, candidate in enumerate(candidates):
        magnitudes = np.abs(candidate).view(np.uint64)
        parts = magnitudes.astype(np.uint32), magnitudes >> 32, candidate < 0
        streams = [entropy.encode(part, contexts, _CONTEXTS) if part.any() else b"" for part in parts]
        chunks.append(seal([mode, *array.shape], streams))
    return min(chunks, key=len)


def decode(chunk: Bytes, most: tuple[int, ...]) -> Array:
    """Check and decode a chunk whose shape is at most `most`, as int64."""
    numbers, streams = unseal(chunk)
    require(len(numbers) == 1 + len(most) and len(streams) == 3, "it is not an integer chunk")
    mode, *shape = numbers
    require(mode in (VALUES, DIFFERENCES), "its mode is unknown")
    require(all(own <= limit for own, limit in zip(shape, most, strict=True)), "it is larger than its array's chunks")
    values = np.zeros(math.prod(shape), np.int64)
    low, high, negative = (_decode_part(stream, values.size) for stream in streams)
    if low is not None:
        values[:] = low
    if high is not None:
        values |= high.astype(np.int64) << 32
    if negative is not None:
        np.negative(values, out=values, where=negative != 0)
    if mode == DIFFERENCES:
        np.cumsum(values, out=values)
    return values.reshape(shape, order="F")


def _decode_part(stream: Bytes, size: int) -> Array | None:
    if not len(stream):
        return None
    part, _ = entropy.decode(stream, _CONTEXTS, size)
    require(part.size == size, "a stream has the wrong length")
    return part
