"""A Dask array over a function that reads any box of it."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from zgeno.arrays import Array


def lazy_array(read: Callable[..., Array], shape: tuple[int, ...], dtype: Any, chunks: Any, name: str) -> da.Array:
    """`read` takes a range for each axis. Dask passes slices of the array down, so only what is asked for is read."""
    boxes, meta = _Boxes(read, shape, np.dtype(dtype)), np.empty((0,) * len(shape), dtype)
    return da.from_array(boxes, chunks, name, asarray=False, fancy=False, meta=meta)


class _Boxes:
    def __init__(self, read: Callable[..., Array], shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._read, self.shape, self.dtype, self.ndim = read, shape, dtype, len(shape)

    def __getitem__(self, key: Any) -> Any:
        key = (*(key if isinstance(key, tuple) else (key,)), *[slice(None)] * self.ndim)
        picked = [range(size)[own] for size, own in zip(self.shape, key, strict=False)]
        spans = [range(own, own + 1) if isinstance(own, int) else own for own in picked]
        steps = tuple(0 if isinstance(own, int) else slice(None, None, own.step) for own in picked)
        if not all(spans):
            return np.empty([len(own) for own in picked if not isinstance(own, int)], self.dtype)
        return self._read(*(range(min(own[0], own[-1]), max(own[0], own[-1]) + 1) for own in spans))[steps]
