"""The BLAS and LAPACK routines that work in place on a task's own matrix.

SciPy's Python wrappers hold the GIL and would run Dask's threads one at a time, so these call the same
library through the function pointers that SciPy publishes for Cython. Matrices are C-ordered: the lower
triangle here is Fortran's upper one.
"""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loaded now, so that limits on BLAS threads reach it)
from numba.extending import get_cython_function_address

from zgeno.kernels import Array

_BLOCK = 64


@cache
def _routine(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def _call(library: str, name: str, *arguments: bytes | int | Array) -> None:
    arrays = [np.array(own, np.intc) if isinstance(own, int) else own for own in arguments]
    _routine(library, name)(*(own if isinstance(own, bytes) else ctypes.c_void_p(own.ctypes.data) for own in arrays))


def add_gram(rows: Array, gram: Array, keep: bool) -> None:
    """Put `rows.T @ rows` in the lower triangle of `gram`, or add it to what is there."""
    count, size = rows.shape
    name, one, kept = (
        "ssyrk" if rows.dtype == np.float32 else "dsyrk",
        np.ones(1, rows.dtype),
        np.full(1, keep, rows.dtype),
    )
    _call("blas", name, b"U", b"N", size, count, one, rows, size, kept, gram, size)


def cholesky(matrix: Array) -> bool:
    """Overwrite the lower triangle with C, where C C' is the matrix, and say whether it is positive definite."""
    failed = np.zeros(1, np.intc)
    _call("lapack", "dpotrf", b"U", len(matrix), matrix, len(matrix), failed)
    return not failed[0]


def solve_rows(root: Array, rows: Array, transposed: bool) -> None:
    """Overwrite each row with the inverse of a Cholesky factor, or of its transpose, times that row."""
    count, size = rows.shape
    turn = b"N" if transposed else b"T"
    _call("blas", "dtrsm", b"L", b"U", turn, b"N", size, count, np.ones(1), root, size, rows, size)


def invert(root: Array) -> None:
    """Overwrite a Cholesky factor with the whole inverse of its matrix."""
    size = len(root)
    _call("lapack", "dpotri", b"U", size, root, size, 0)
    for start in range(0, size, _BLOCK):
        own, later = slice(start, start + _BLOCK), slice(start + _BLOCK, size)
        root[own, own] = np.tril(root[own, own]) + np.tril(root[own, own], -1).T
        root[own, later] = root[later, own].T


def banded_cholesky(band: Array) -> bool:
    """As `cholesky`, for the rows of a band, each of which ends at the diagonal."""
    (size, reach), failed = band.shape, np.zeros(1, np.intc)
    _call("lapack", "dpbtrf", b"U", size, reach - 1, band, reach, failed)
    return not failed[0]


def _product(left: Array, right: Array, target: Array | None = None, factor: float = 1) -> Array:
    """`factor * left @ right`, added to `target` if there is one. Any of them may be a window on a larger matrix.

    NumPy's BLAS has threads of its own, which would go on spinning while SciPy's work.
    """
    (rows, depth), columns, dtype = left.shape, right.shape[1], left.dtype
    scales = np.array([[factor], [target is not None]], dtype)
    target = np.empty((rows, columns), dtype) if target is None else target
    turns = [b"N" if own.strides[1] == own.itemsize else b"T" for own in (right, left)]
    terms = *_laid_out(right), *_laid_out(left), scales[1], *_laid_out(target)
    _call("blas", "sgemm" if dtype == np.float32 else "dgemm", *turns, columns, rows, depth, scales[0], *terms)
    return target


def _laid_out(matrix: Array) -> tuple[Array, int]:
    """With the distance between its rows, or if it is transposed its columns."""
    own = matrix if matrix.strides[1] == matrix.itemsize else matrix.T
    return own, max(own.strides[0] // own.itemsize, own.shape[1])


def _reduce(matrix: Array, width: int) -> Array:
    """Leave a band in the upper triangle, with each row's Householder reflector beyond it, and give their scales.

    A width of 1 reads the matrix once for each row, and so waits on memory. A wider band reads it once for a panel.
    """
    size, scales = len(matrix), np.zeros(len(matrix))
    work, one = np.empty(size * _BLOCK), np.ones(1)
    if width == 1:
        _call("lapack", "dsytrd", b"L", size, matrix, size, np.empty(size), np.empty(size), scales, work, len(work), 0)
        return scales
    for start in range(0, size - width, width):
        panel, rest = matrix[start : start + width, start + width :], matrix[start + width :, start + width :]
        length, count = len(rest), min(len(rest), width)
        mixing, pulled = np.zeros((count, count)), np.empty((count, length))
        _call("lapack", "dgeqrt", length, width, count, panel, size, mixing, count, work, 0)
        scales[start : start + count], reflectors = mixing.diagonal(), _completed(panel[:count].copy())
        _call("blas", "dsymm", b"L", b"L", length, count, one, rest, size, reflectors, length, 0 * one, pulled, length)
        pulled = _product(mixing, pulled)
        _product(_product(mixing, _product(reflectors, pulled.T)), reflectors, pulled, -0.5)
        _call("blas", "dsyr2k", b"L", b"N", length, count, -one, reflectors, length, pulled, length, one, rest, size)
    return scales


def _completed(reflectors: Array) -> Array:
    """LAPACK leaves out the zeros and the 1 that each begins with."""
    count = len(reflectors)
    reflectors[:, :count] = np.triu(reflectors[:, :count], 1) + np.eye(count)
    return reflectors


def _reflect(rows: Array, reflectors: Array, mixing: Array) -> None:
    own = rows[:, -reflectors.shape[1] :]
    _product(_product(_product(own, reflectors.T), mixing), reflectors, own, -1)


class Banded:
    """A symmetric matrix as Q B Q', where B is a band. That serves as well as eigenvectors, in a fraction of the time.

    Q stays a product of blocks I - V' S V of Householder reflectors, which any thread may apply.
    """

    def __init__(self, matrix: Array, width: int, dtype: type, rows: Array | None = None) -> None:
        """Overwrite `matrix`, and rotate any `rows` in place, in double precision. Later rows get that of `dtype`."""
        size, scales, self.dtype = len(matrix), _reduce(matrix, width), dtype
        self.band = np.zeros((size, width + 1))  # each row ends at the diagonal
        for offset in range(width + 1):
            self.band[offset:, width - offset] = matrix.diagonal(offset)
        self._blocks: list[tuple[Array, Array]] = []
        step = _BLOCK * min(4, 1 + size // 1000)
        for start in range(0, size - width, step):
            count = min(step, size - width - start)
            reflectors, own = _completed(matrix[start : start + count, start + width :]), scales[start : start + count]
            mixing = np.triu(_product(reflectors, reflectors.T) * own[:, None], 1)
            _call("lapack", "dtrtri", b"L", b"U", count, mixing, count, 0)
            mixing[np.diag_indices(count)] = 1
            mixing *= own
            if rows is not None:
                _reflect(rows, reflectors, mixing)
            self._blocks.append((reflectors.astype(dtype, copy=False), mixing.astype(dtype, copy=False)))

    def rotate(self, rows: Array) -> Array:
        """Q' times each row, in double precision. The argument may be overwritten."""
        rows = np.ascontiguousarray(rows, self.dtype)
        for block in self._blocks:
            _reflect(rows, *block)
        return rows.astype(np.float64, copy=False)
