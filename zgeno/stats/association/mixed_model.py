"""GEMMA's exact linear mixed model (Zhou and Stephens 2012), with its Wald, likelihood-ratio and score tests.

The model is y = W a + x b + u + e, with Var(u + e) proportional to H = lambda K + I. Once K is a narrow band, a
solve with H costs O(n) for any lambda. Every sum in a marker's likelihood is analytic in log lambda within a strip
of half-width pi, so its values at Chebyshev nodes fix it to about 1e-9 over GEMMA's whole range. All markers
share the nodes, which turns the search for each one's lambda into matrix products and a short polynomial.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from zgeno.kernels import Array, kernel
from zgeno.stats.association.bands import Roots, best_width
from zgeno.stats.association.columns import AT_BOUND, LRT, SCORE, WALD, Columns, side_by_side
from zgeno.stats.association.tails import chi_squared_tail, f_tail, tail_of_share
from zgeno.stats.lapack import Banded

LOG_LAMBDA_BOUND = np.log(1e5)
NODE_COUNT = 80
_NODES = chebyshev.chebpts2(NODE_COUNT)
_LAMBDAS = np.exp(LOG_LAMBDA_BOUND * _NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, NODE_COUNT - 1)).T
_TO_SLOPES = chebyshev.chebder(_TO_COEFFICIENTS, axis=1)
_BARYCENTRIC = (-1.0) ** np.arange(NODE_COUNT) * np.where(np.abs(_NODES) < 1, 1, 0.5)
# Rounding a marker is not magnified by lambda, as rounding K would be: it moves log10 p by a few millionths.
SINGLE_FROM = 1024  # samples, from which markers are rotated in single precision
_TINY = 1e-15
_TRAITS_AT_ONCE = 16
_KEPT_BYTES = 1 << 28  # of solved traits; any more are solved again for each slab of markers


class _Peak(NamedTuple):
    """Where each of some functions, known at the nodes, is greatest."""

    place: Array  # from -1 to 1
    weights: Array  # which give any function's value there from those at the nodes

    @classmethod
    def of(cls, values: Array) -> _Peak:
        place = _climb((values - values[:, :1]) @ _TO_SLOPES, values.argmax(axis=1), _NODES)
        weights = _BARYCENTRIC / (place[:, None] - _NODES + 1e-100)
        return cls(place, weights / weights.sum(axis=1, keepdims=True))

    @property
    def ratio(self) -> Array:
        return np.exp(LOG_LAMBDA_BOUND * self.place)

    @property
    def is_at_bound(self) -> Array:
        return np.abs(self.place) > 1 - 1e-8

    def value(self, values: Array) -> Array:
        return np.einsum("mn,mn->m", self.weights, values)


class MixedModel:
    """One kinship matrix with its covariates and traits, ready to test markers from any thread."""

    def __init__(self, kinship: Array, covariates: Array, traits: Array, markers: int = 0) -> None:
        """`kinship` is overwritten. Orthonormal covariates, with the intercept, and traits are columns.

        The number of `markers` to be tested matters only to speed.
        """
        self._size, fixed = covariates.shape
        self._freedom, self.dtype = self._size - fixed, np.float32 if self._size >= SINGLE_FROM else np.float64
        rotated = np.ascontiguousarray(np.vstack([covariates.T, traits.T]), float)
        self._basis = Banded(kinship, best_width(self._size, markers), self.dtype, rotated)
        spare = kinship.ravel() if self.dtype == np.float32 else np.empty(0)  # or else Q is still in the matrix
        self._roots = Roots(self._basis.band, _LAMBDAS, spare)
        self._orthonormal, triangle = np.linalg.qr(self._roots.whiten(rotated[:fixed]))
        self._log_h = self._roots.log_determinants
        self._log_h_and_w = self._log_h + 2 * np.log(np.abs(triangle.diagonal(0, 1, 2))).sum(axis=1)
        self._covariates = self._roots.unwhiten(self._orthonormal)
        self._groups = [rotated[at : at + _TRAITS_AT_ONCE] for at in range(fixed, len(rotated), _TRAITS_AT_ONCE)]
        self._kept: list[Array] = []
        squares = []
        for number, group in enumerate(self._groups):
            squares.append(np.square(residuals := self._residuals(group)).sum(axis=1).T)
            if number * _TRAITS_AT_ONCE * residuals[:, :, 0].nbytes < _KEPT_BYTES:
                self._kept.append(self._roots.unwhiten(residuals))
        self._yy = np.concatenate(squares)
        self._reml = _Peak.of(-self._log_h_and_w - self._freedom * np.log(self._yy))
        self._ml = _Peak.of(likelihoods := -self._log_h - self._size * np.log(self._yy))
        self._ml_heights = self._ml.value(likelihoods)

    @property
    def ratios(self) -> Array:
        """Each trait's lambda with no marker, by REML."""
        return self._reml.ratio

    def _residuals(self, traits: Array) -> Array:
        """Whitened, and with the covariates projected out: (nodes, samples, traits)."""
        whitened = self._roots.whiten(traits)
        return whitened - self._orthonormal @ (self._orthonormal.transpose(0, 2, 1) @ whitened)

    def test(self, markers: Array, tests: Collection[str]) -> Columns:
        """Test each row of `markers`, which may be overwritten.

        At the null model's lambda, `variance` is x' P x and `share` is (x' P y)^2 / (x' P x  y' P y).
        """
        rotated = self._basis.rotate(markers)
        shape = len(rotated), -1, NODE_COUNT
        whole, explained = self._roots.squares(rotated), (rotated @ self._covariates).reshape(shape)
        xx = np.maximum(whole - np.einsum("mcn,mcn->mn", explained, explained), _TINY * whole)
        log_xx, results, scores = np.log(xx), list[Columns](), []
        for number, group in enumerate(self._groups):
            solved = self._kept[number] if number < len(self._kept) else self._roots.unwhiten(self._residuals(group))
            for xy in (rotated @ solved).reshape(shape).transpose(1, 0, 2):
                scores.append(xy @ self._reml.weights[len(results)])
                results.append(self._test_trait(len(results), xx, log_xx, xy, tests))
        variances = xx @ self._reml.weights.T
        shares = np.column_stack(scores) ** 2 / variances / self._reml.value(self._yy)
        return side_by_side(results) | {"variance": variances, "share": shares}

    def _test_trait(self, trait: int, xx: Array, log_xx: Array, xy: Array, tests: Collection[str]) -> Columns:
        size, freedom, yy = self._size, self._freedom - 1, self._yy[trait]
        found: Columns = {}
        if SCORE in tests:
            own_xx, own_xy, own_yy = (own @ self._ml.weights[trait] for own in (xx, xy, yy))
            found["beta"] = beta = own_xy / own_xx
            found["standard_error"] = np.sqrt(np.maximum(own_yy - beta * own_xy, _TINY * own_yy) / own_xx / freedom)
            found[SCORE] = tail_of_share(SCORE, beta * own_xy / own_yy, size, freedom)
            at_bound = np.full(len(xx), self._ml.is_at_bound[trait])
        if WALD in tests or LRT in tests:
            slopes = xy / xx
            log_left = np.log(np.maximum(yy - slopes * xy, _TINY * yy))
            likelihoods = -freedom * log_left - log_xx - self._log_h_and_w
            peak = _Peak.of(likelihoods)
            found["beta"] = peak.value(slopes)
            found["standard_error"] = np.sqrt(np.exp(peak.value(log_left) - peak.value(log_xx)) / freedom)
            at_bound = peak.is_at_bound
        if WALD in tests:
            found[WALD] = f_tail((found["beta"] / found["standard_error"]) ** 2, freedom)
            found["lambda_reml"] = peak.ratio
            found["log_likelihood"] = _log_likelihood(peak.value(likelihoods) + log_xx[:, 0], freedom)
        if LRT in tests:
            peak = _Peak.of(likelihoods := -size * log_left - self._log_h)
            height = peak.value(likelihoods)
            found[LRT] = chi_squared_tail(height - self._ml_heights[trait])
            found["lambda_ml"], found["log_likelihood"] = peak.ratio, _log_likelihood(height, size)
            at_bound = at_bound | peak.is_at_bound
        return found | {"flag": at_bound * np.uint8(AT_BOUND)}


def _log_likelihood(height: Array, freedom: int) -> Array:
    """With the constant that GEMMA prints."""
    return (height + freedom * (np.log(freedom / (2 * np.pi)) - 1)) / 2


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
