"""GEMMA's exact linear mixed model (Zhou and Stephens 2012): REML for each marker, and the Wald test.

The model is y = W a + x b + u + e, with Var(u + e) proportional to H = lambda K + I. Once K is tridiagonal, a
solve with H costs O(n) for any lambda. Every sum in a marker's likelihood is analytic in log lambda within a strip
of half-width pi, so its values at Chebyshev nodes fix it to about 1e-9 over GEMMA's whole range. All markers
share the nodes, which turns the search for each one's lambda into matrix products and a short polynomial.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from zgeno.kernels import Array, kernel, summing_kernel
from zgeno.stats.lapack import Tridiagonal

LOG_LAMBDA_BOUND = np.log(1e5)
NODE_COUNT = 80
_NODES = chebyshev.chebpts2(NODE_COUNT)
_LAMBDAS = np.exp(LOG_LAMBDA_BOUND * _NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, NODE_COUNT - 1)).T
_TO_SLOPES = chebyshev.chebder(_TO_COEFFICIENTS, axis=1)
_TINY = 1e-15


class Effects(NamedTuple):
    """Each is (markers, traits)."""

    beta: Array
    standard_error: Array
    neg_log_10_p_value: Array


class MixedModel:
    """One kinship matrix with its covariates and traits, ready to test markers from any thread."""

    def __init__(self, kinship: Array, covariates: Array, traits: Array, many_markers: bool) -> None:
        """`kinship` is overwritten. Covariates, with the intercept, and traits are columns."""
        size, fixed = covariates.shape
        self._mean_variance = np.trace(kinship) / size
        self._basis = Tridiagonal(kinship, many_markers)
        self._freedom = size - fixed
        # H = L D L' at each node, with L unit lower bidiagonal.
        self._multipliers, self._weights = _factorise(self._basis.diagonal, self._basis.off_diagonal, _LAMBDAS)
        columns = self._basis.rotate(np.ascontiguousarray(np.column_stack([covariates, traits]).T))
        whitened = _whiten(columns, self._multipliers, self._weights).transpose(2, 0, 1)
        orthonormal, triangle = np.linalg.qr(whitened[:, :, :fixed])
        residuals = whitened[:, :, fixed:] - orthonormal @ (orthonormal.transpose(0, 2, 1) @ whitened[:, :, fixed:])
        self._yy = np.square(residuals).sum(axis=1).T
        self._log_determinants = 2 * np.log(np.abs(triangle.diagonal(0, 1, 2))).sum(axis=1) - np.log(self._weights).sum(
            axis=0
        )
        # A marker times these gives its whitened products with each covariate and each trait's residual.
        self._solved = np.ascontiguousarray(np.concatenate([orthonormal, residuals], axis=2).transpose(1, 2, 0))
        _unwhiten(self._solved, self._multipliers, self._weights)

    def heritability(self) -> Array:
        """For each trait, the share of variance that kinship explains with no marker: GEMMA's PVE."""
        best = _maximise(-self._log_determinants - self._freedom * np.log(self._yy))
        genetic = np.exp(LOG_LAMBDA_BOUND * best) * self._mean_variance
        return genetic / (1 + genetic)

    def test(self, markers: Array) -> Effects:
        """Test each row of `markers`, which may be overwritten."""
        rotated = self._basis.rotate(markers)
        size, columns, _ = self._solved.shape
        fixed, freedom = columns - len(self._yy), self._freedom - 1
        products = (rotated @ self._solved.reshape(size, -1)).reshape(len(rotated), columns, NODE_COUNT)
        whole = _whitened_squares(rotated, self._multipliers, self._weights)
        xx = np.maximum(whole - np.einsum("mcn,mcn->mn", products[:, :fixed], products[:, :fixed]), _TINY * whole)
        log_xx = np.log(xx)
        effects = Effects(*np.empty((3, len(rotated), len(self._yy))))
        for trait, yy in enumerate(self._yy):
            correlation = products[:, fixed + trait] / np.sqrt(xx * yy)
            log_left = np.log(np.maximum(1 - correlation**2, _TINY))
            best = _maximise(-(self._log_determinants + freedom * np.log(yy)) - log_xx - freedom * log_left)
            weights = chebyshev.chebvander(best, NODE_COUNT - 1) @ _TO_COEFFICIENTS.T
            ratio = np.exp(np.einsum("mn,mn->m", weights, np.log(yy) - log_xx) / 2)
            beta = np.einsum("mn,mn->m", weights, correlation) * ratio
            error = ratio * np.sqrt(np.exp(np.einsum("mn,mn->m", weights, log_left)) / freedom)
            effects.beta[:, trait], effects.standard_error[:, trait] = beta, error
            effects.neg_log_10_p_value[:, trait] = _neg_log_10_tail((beta / error) ** 2, freedom)
        return effects


def _neg_log_10_tail(statistic: Array, freedom: int) -> Array:
    """For F(1, freedom). Where p underflows, the series of the incomplete beta function is nearly geometric."""
    p = special.fdtrc(1, freedom, statistic)
    result = 0.0 - np.log10(np.maximum(p, 1e-300))
    if (small := p < 1e-300).any():
        a, x = freedom / 2, freedom / (freedom + statistic[small])
        log_p = (
            a * np.log(x) + np.log1p(-x) / 2 - np.log(a) - special.betaln(a, 0.5) - np.log1p(-x * (a + 0.5) / (a + 1))
        )
        result[small] = -log_p / np.log(10)
    return result


def _maximise(values: Array) -> Array:
    """Where in [-1, 1] each row's interpolant is greatest."""
    return _climb((values - values.mean(axis=1, keepdims=True)) @ _TO_SLOPES, values.argmax(axis=1), _NODES)


@kernel
def _climb(slopes: Array, best_nodes: Array, nodes: Array) -> Array:
    """Newton's method on each Chebyshev series of slopes, kept between the best node's neighbours by bisection."""
    best = np.empty(len(slopes))
    for row, node in enumerate(best_nodes):
        low, x, high = nodes[max(node - 1, 0)], nodes[node], nodes[min(node + 1, nodes.size - 1)]
        for _ in range(60):
            b1 = b2 = d1 = d2 = 0.0  # Clenshaw's recurrence, and its derivative
            for k in range(slopes.shape[1] - 1, 0, -1):
                b1, b2, d1, d2 = slopes[row, k] + 2 * x * b1 - b2, b1, 2 * b1 + 2 * x * d1 - d2, d1
            slope, curvature = slopes[row, 0] + x * b1 - b2, b1 + x * d1 - d2
            low, high = (x, high) if slope > 0 else (low, x)
            following = x - slope / curvature
            if not (curvature < 0 and low <= following <= high):
                following = (low + high) / 2
            x, step = following, abs(following - x)
            if step < 1e-10:
                break
        best[row] = x
    return best


@kernel
def _factorise(diagonal: Array, off_diagonal: Array, lambdas: Array) -> tuple[Array, Array]:
    """L's entries below the diagonal, and the inverse of D, each as (samples, nodes)."""
    multipliers, weights = np.zeros((diagonal.size, lambdas.size)), np.empty((diagonal.size, lambdas.size))
    for i in range(diagonal.size):
        for node, ratio in enumerate(lambdas):
            pivot = ratio * diagonal[i] + 1
            if i:
                multipliers[i, node] = ratio * off_diagonal[i - 1] * weights[i - 1, node]
                pivot -= multipliers[i, node] * ratio * off_diagonal[i - 1]
            weights[i, node] = 1 / pivot
    return multipliers, weights


@kernel
def _whiten(rows: Array, multipliers: Array, weights: Array) -> Array:
    """Solve with L and the root of D, giving (samples, rows, nodes)."""
    size, nodes = weights.shape
    whitened, solved = np.empty((size, len(rows), nodes)), np.zeros((len(rows), nodes))
    for i in range(size):
        for row in range(len(rows)):
            for node in range(nodes):
                solved[row, node] = rows[row, i] - multipliers[i, node] * solved[row, node]
                whitened[i, row, node] = solved[row, node] * np.sqrt(weights[i, node])
    return whitened


@kernel
def _unwhiten(columns: Array, multipliers: Array, weights: Array) -> None:
    """Apply the transpose of `_whiten` in place."""
    size, count, nodes = columns.shape
    for i in range(size - 1, -1, -1):
        for column in range(count):
            for node in range(nodes):
                later = multipliers[i + 1, node] * columns[i + 1, column, node] if i + 1 < size else 0.0
                columns[i, column, node] = columns[i, column, node] * np.sqrt(weights[i, node]) - later


@summing_kernel
def _whitened_squares(rows: Array, multipliers: Array, weights: Array) -> Array:
    """x' H^-1 x for each row and node. Sixteen rows share each load of L and D."""
    squares, solved = np.zeros((len(rows), NODE_COUNT)), np.empty((16, NODE_COUNT))
    for start in range(0, len(rows), 16):
        solved[:] = 0
        own = squares[start : start + 16]
        for i in range(len(weights)):
            for row in range(len(own)):
                value = rows[start + row, i]
                for node in range(NODE_COUNT):
                    z = solved[row, node] = value - multipliers[i, node] * solved[row, node]
                    own[row, node] += z * z * weights[i, node]
    return squares
