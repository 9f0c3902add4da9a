"""Solves with H = lambda B + I for a banded B, at many values of lambda."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from zgeno.arrays import aligned_zeros
from zgeno.errors import InputError
from zgeno.kernels import Array, bare_kernel, summing_kernel
from zgeno.stats import lapack

_MARKERS = 64  # solved side by side
_WIDEST = 31
_CACHED = 2000  # samples, up to which a matrix stays in the processor's cache


def best_width(samples: int, markers: int) -> int:
    """Reducing a matrix to a band waits on memory for samples^3 / width, and each marker costs samples * width."""
    width = min(_WIDEST, int(0.4 * samples / max(1, markers) ** 0.5))
    return width if width >= 12 and samples > _CACHED else 1  # LAPACK's way to a width of 1 beats any narrow band


class Roots:
    """The Cholesky factor C of H at each lambda. Whitened columns are (lambdas, samples, columns)."""

    def __init__(self, band: Array, lambdas: Array, spare: Array) -> None:
        """Each row of the band ends at the diagonal. The factors go in the `spare` array, if they fit."""
        size = len(lambdas) * band.size
        room = spare[:size].reshape(-1, *band.shape) if size <= len(spare) else None
        self._roots = np.multiply(lambdas[:, None, None], band, out=room)
        self._roots[:, :, -1] += 1
        if not all(map(lapack.banded_cholesky, self._roots)):
            raise InputError("The kinship matrix has values too large to work with. Scale its diagonal to about 1.")
        self.log_determinants = 2 * np.log(self._roots[:, :, -1]).sum(axis=1)
        self._roots[:, :, -1] = 1 / self._roots[:, :, -1]  # so that solves need no division

    def whiten(self, rows: Array) -> Array:
        """C^-1 times each row."""
        whitened = np.tile(rows.T, (len(self._roots), 1, 1))
        _forwards(self._roots, whitened)
        return whitened

    def unwhiten(self, whitened: Array) -> Array:
        """A row times this gives its whitened product with each column, at each lambda."""
        _backwards(self._roots, solved := whitened.copy())
        return solved.transpose(1, 2, 0).reshape(solved.shape[1], -1)

    def squares(self, rows: Array) -> Array:
        """x' H^-1 x for each row x, and each lambda."""
        count, size, reach = self._roots.shape
        squares, given = np.empty((len(rows), count)), aligned_zeros(size, _MARKERS)
        recent, sums = aligned_zeros(1 << (reach - 1).bit_length(), _MARKERS), aligned_zeros(count, _MARKERS)
        for start in range(0, len(rows), _MARKERS):
            own = rows[start : start + _MARKERS]
            given[:, : len(own)], sums[:] = own.T, 0
            _add_squares(self._roots, given, recent, sums)
            squares[start : start + _MARKERS] = sums.T[: len(own)]
        return squares


@summing_kernel
def _forwards(roots: Array, columns: Array) -> None:
    width = roots.shape[2] - 1
    for node in range(len(roots)):
        root, own = roots[node], columns[node]
        for i in range(len(root)):
            for back in range(1, min(i, width) + 1):
                for column in range(own.shape[1]):
                    own[i, column] -= root[i, width - back] * own[i - back, column]
            for column in range(own.shape[1]):
                own[i, column] *= root[i, width]


@summing_kernel
def _backwards(roots: Array, columns: Array) -> None:
    width = roots.shape[2] - 1
    for node in range(len(roots)):
        root, own = roots[node], columns[node]
        for i in range(len(root) - 1, -1, -1):
            for column in range(own.shape[1]):
                own[i, column] *= root[i, width]
            for back in range(1, min(i, width) + 1):
                for column in range(own.shape[1]):
                    own[i - back, column] -= root[i, width - back] * own[i, column]


@intrinsic
def _substitute(_: Any, factors: Any, given: Any, recent: Any, row: Any, squares: Any) -> Any:
    """One row of `_forwards` for 64 columns, held in registers, which LLVM would not do by itself.

    `recent` is a ring of solved rows, as long as some power of two. The new row's squares are added to `squares`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, flags, row = ir.VectorType(ir.DoubleType(), _MARKERS), ["contract"], args[3]
        root, source, ring, sums = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 2, 4)
        )
        width, mask = (builder.sub(builder.extract_value(own.shape, 0), row.type(1)) for own in (root, ring))

        def at(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])

        def scaled(values: Any, index: Any) -> Any:
            factor = builder.insert_element(vector(None), builder.load(builder.gep(root.data, [index])), row.type(0))
            repeated = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), _MARKERS)(None))
            return builder.fmul(values, repeated, flags=flags)

        left = cgutils.alloca_once_value(builder, builder.load(at(source, row), align=8))
        with cgutils.for_range(builder, width) as loop:
            earlier = at(ring, builder.and_(builder.add(builder.sub(row, width), loop.index), mask))
            term = scaled(builder.load(earlier, align=8), loop.index)
            builder.store(builder.fsub(builder.load(left), term, flags=flags), left)
        solved, total = scaled(builder.load(left), width), at(sums, row.type(0))
        builder.store(solved, at(ring, builder.and_(row, mask)), align=8)
        square = builder.fmul(solved, solved, flags=flags)
        builder.store(builder.fadd(builder.load(total, align=8), square, flags=flags), total, align=8)

    return types.void(factors, given, recent, types.int64, squares), generate


@bare_kernel
def _add_squares(roots: Array, given: Array, recent: Array, squares: Array) -> None:
    """What `recent` holds at first does not matter, since the first rows have factors of 0 for it."""
    for node in range(len(roots)):
        for i in range(len(given)):
            _substitute(roots[node, i], given, recent, i, squares[node])
