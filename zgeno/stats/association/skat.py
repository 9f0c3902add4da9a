"""SKAT (Wu et al. 2011) and SKAT-O (Lee et al. 2012), from a set's weighted scores and their covariance."""

from __future__ import annotations

import numpy as np
from scipy import special
from scipy.linalg import lapack

from zgeno.kernels import Array
from zgeno.stats.association.tails import LOG_10, chi_squared_tail, mixture_tail
from zgeno.stats.lapack import Banded

# The share of burden in each of SKAT-O's statistics, as in the SKAT package.
_RHOS = np.array([0, 0.01, 0.04, 0.09, 0.16, 0.25, 0.5, 0.999])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


class _Spectra:
    """A covariance in a basis that begins with the burden and makes it tridiagonal.

    Weighting the burden, or taking it out, then changes only a corner, so one reduction gives every spectrum.
    """

    def __init__(self, covariance: Array) -> None:
        # The reduction turns the first column, here a border of ones, into its second basis vector.
        band = Banded(np.pad(covariance, (1, 0), constant_values=1), 1, np.float64).band
        self._diagonal, self._beside = band[1:, 1], band[2:, 0]

    def mixed(self, rho: float) -> Array:
        """Of the statistic with this share of burden."""
        scales = np.full(len(self._diagonal), 1 - rho)
        scales[0] += len(scales) * rho
        return self._of(self._diagonal * scales, self._beside * np.sqrt(scales[:-1] * scales[1:]))

    def given_burden(self) -> Array:
        diagonal = self._diagonal[1:].copy()
        diagonal[:1] -= self._beside[:1] ** 2 / self._diagonal[0]
        return self._of(diagonal, self._beside[1:])

    def _of(self, diagonal: Array, beside: Array) -> Array:
        values = lapack.dsterf(diagonal, beside)[0] if len(beside) else diagonal
        return values[values > 1e-9 * self._diagonal.sum()]


def skat_tail(scores: Array, covariance: Array) -> float:
    """NaN if the scores are not known, or cannot vary."""
    if not (np.isfinite(scores).all() and np.trace(covariance) > 0):
        return np.nan
    return float(mixture_tail(scores @ scores, _Spectra(covariance).mixed(0.0))[0])


def skat_o_tail(scores: Array, covariance: Array) -> float:
    """The tail of the least p-value among mixtures of SKAT and the burden test. The burden must vary."""
    sums, reduced = covariance.sum(axis=1), _Spectra(covariance)
    total = sums.sum()
    if not len(rest := reduced.given_burden()):
        return float(chi_squared_tail(scores.sum() ** 2 / total))
    spectra = [reduced.mixed(rho) for rho in _RHOS]
    statistics = (1 - _RHOS) * (scores @ scores) + _RHOS * scores.sum() ** 2
    strongest = max(mixture_tail(*own)[0] for own in zip(statistics, spectra, strict=True))
    least = strongest - np.log10(len(_RHOS))  # Bonferroni's
    if not 1e-9 < strongest < 250:
        return float(max(least, 0))
    # Each statistic is (1 - rho) kappa + tau z^2, where z is the burden's score and kappa is nearly independent of it.
    quantiles = np.array([_quantile(own, 10**-strongest) for own in spectra])
    taus = _RHOS * total + (1 - _RHOS) * (sums @ sums) / total
    mean, variance = rest.sum(), 2 * rest @ rest
    shared = sums @ covariance @ sums - (sums @ sums) ** 2 / total
    shrink = np.sqrt(variance / (variance + 4 * shared / total))
    heights, slopes = (quantiles / (1 - _RHOS) - mean) * shrink + mean, taus / (1 - _RHOS) * shrink
    return float(np.clip(_beyond_envelope(heights, slopes, rest), max(least, 0), strongest))


def _quantile(weights: Array, p: float) -> float:
    """Of the chi-square with the same mean, variance and kurtosis (Liu et al. 2009)."""
    squares = weights @ weights
    freedom = squares**2 / np.sum(weights**4)
    return float((special.chdtri(freedom, p) - freedom) * np.sqrt(squares / freedom) + weights.sum())


def _beyond_envelope(heights: Array, slopes: Array, weights: Array) -> float:
    """The tail of kappa exceeding any line `height - slope z^2`, integrated over z between the envelope's corners."""
    end = max(0.0, (heights / slopes).min())
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = (heights[:, None] - heights) / (slopes[:, None] - slopes)
    rows, _ = np.nonzero(inside := np.triu((crossings > 0) & (crossings < end), 1))
    x = crossings[inside]
    lowest = (heights - x[:, None] * slopes).min(axis=1)
    corners = x[heights[rows] - x * slopes[rows] <= lowest + 1e-9 * heights.max()]
    edges = np.sqrt(np.unique([0, *corners, end]))
    halves = np.diff(edges)[:, None] / 2
    z = (edges[:-1, None] + halves * (1 + _NODES)).ravel()
    logs = -LOG_10 * mixture_tail((heights - z[:, None] ** 2 * slopes).min(axis=1), weights) - z**2 / 2
    inner = np.exp(logs) @ (halves * _WEIGHTS).ravel() * np.sqrt(2 / np.pi)
    return float(-np.log10(inner + special.chdtrc(1, end) + 1e-300))
