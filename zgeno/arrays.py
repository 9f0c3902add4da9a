"""Small steps on NumPy arrays, for code that must start without Numba too."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def offsets_from(lengths: Array) -> Array:
    """Where each of several adjacent runs starts, followed by where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def sorted_distinct(numbers: Array) -> Array:
    """As `np.unique`, whose hash table takes a hundred times as long over millions of distinct integers."""
    ordered = np.sort(numbers, axis=None)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def pad(values: Array, shape: tuple[int, ...], fill: Any) -> Array:
    """Extend each axis to `shape`."""
    if values.shape == shape:
        return values
    padded = np.full(shape, np.asarray(fill, values.dtype))
    padded[tuple(map(slice, values.shape))] = values
    return padded


def aligned_zeros(rows: int, width: int, dtype: type = np.float64) -> Array:
    """A matrix whose vectors do not straddle lines of the cache, which would halve a kernel's speed."""
    room: Array = np.zeros(rows * width + 64, dtype)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * width].reshape(rows, width)
