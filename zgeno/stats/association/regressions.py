"""Linear and logistic regression without kinship, as plink2 --glm fits them: a marker's missing calls drop out."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
from scipy import special

from zgeno.kernels import Array, bits_of_float, float_of_bits, kernel, summing_kernel
from zgeno.stats.association.columns import FIRTH, LRT, NOT_CONVERGED, NOT_ESTIMABLE, OK, WALD, Columns
from zgeno.stats.association.sieves import MOST_COVARIATE_R2, Batch
from zgeno.stats.association.tails import chi_squared_tail, tail_of_share
from zgeno.stats.markers import Markers
from zgeno.variants.dosages import Dosages

_SINGULAR = 1e-10  # of a column's sum of squares, once those before it are projected out
_MOST_STEPS = 50
_LONGEST_MOVE = 4.0  # of a logit in one step
_SETTLED = 0.01  # a fit that moved no logit so far since its last matrix is within a tenth of the square of this
_SEPARATED = 1e5  # the variance of beta times the marker's own, from which beta is on its way to infinity


def linear_tests(batch: Batch, covariates: Array, traits: Array, tests: Collection[str]) -> Columns:
    """The covariates are orthonormal, and the traits are what they leave. The batch has its products with both."""
    (size, fixed), called = covariates.shape, batch.dosages.called[batch.keep][:, None]
    squares, loads = batch.dosages.sum_of_squares[batch.keep], np.ascontiguousarray(batch.products[:, :fixed])
    xx, xy = squares - np.einsum("mc,mc->m", loads, loads), batch.products[:, fixed:].copy()
    totals = np.square(traits).sum(axis=0)
    yy, freedom = np.tile(totals, (len(xx), 1)), called - fixed - 1
    if (rows := np.flatnonzero(called < size)).size:
        absences = Markers.of_absences(batch.dosages, batch.keep & (batch.dosages.called < size))
        _drop_absent(absences, rows, covariates, traits, loads, squares, xx, xy, yy, freedom[:, 0])
    usable = (xx > (1 - MOST_COVARIATE_R2) * squares)[:, None] & (freedom > 0) & (yy > _SINGULAR * totals)
    xx, freedom = np.where(usable, xx[:, None], np.nan), np.maximum(freedom, 1)
    share = (beta := xy / xx) * xy / yy
    return {
        "beta": beta,
        "standard_error": np.sqrt(yy * np.maximum(1 - share, 1e-15) / xx / freedom),
        "flag": ~usable * np.uint8(NOT_ESTIMABLE),
        **{test: tail_of_share(test, share, called, freedom) for test in tests},
    }


class Logistic:
    """Maximum likelihood for each marker, or Firth's (1993) penalised likelihood where it separates the cases."""

    def __init__(self, covariates: Array, cases: Array, logits: Array) -> None:
        self._rows = np.vstack([covariates.T, np.zeros(len(cases))]).copy(order="C")
        self._cases = np.ascontiguousarray(cases)
        self._starts = np.zeros((2, len(self._rows)))  # plain and penalised
        self._starts[0, :-1] = logits @ covariates
        self._starts[1, :-1] = np.clip(logits, -8, 8) @ covariates
        fitted = special.expit(self._starts[0] @ self._rows)
        self._known = self._rows[:-1] * (fitted * (1 - fitted)) @ self._rows.T  # the covariates' information there
        called, free = np.ones(len(cases)), len(self._known)
        _fit(self._rows, self._cases, called, self._starts[1], self._known[:0], True, free, False)

    def test(self, batch: Batch, tests: Collection[str]) -> Columns:
        kept = np.flatnonzero(batch.keep)
        found, flags = np.empty((3, len(kept))), np.empty(len(kept), np.uint8)
        null = self._rows.copy(), self._cases, self._starts, self._known
        _fit_markers(batch.dosages, kept, *null, LRT in tests, found, flags)
        beta, variance, deviance = found
        tails = {WALD: chi_squared_tail(beta**2 / variance), LRT: chi_squared_tail(deviance)}
        columns = {"beta": beta, "standard_error": np.sqrt(variance), "flag": flags}
        return columns | {test: own for test, own in tails.items() if test in tests}


@kernel
def _invert_root(matrix: Array, inverse: Array) -> int:
    """The inverse of the Cholesky factor of a lower triangle, with a row of zeros for each dependent column."""
    rank = 0
    for i in range(len(matrix)):
        pivot = matrix[i, i]
        for k in range(len(matrix)):
            inverse[i, k] = 0.0
        for j in range(i):
            entry = 0.0
            for k in range(j + 1):
                entry += inverse[j, k] * matrix[i, k]
            pivot -= entry**2
            for k in range(j + 1):
                inverse[i, k] -= entry * inverse[j, k]
        independent = pivot > _SINGULAR * matrix[i, i] and pivot > 1e-14
        inverse[i, i], scale = 1.0, pivot**-0.5 if independent else 0.0
        for k in range(i + 1):
            inverse[i, k] *= scale
        rank += independent
    return rank


@summing_kernel
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@summing_kernel
def _drop_absent(
    absences: Markers,
    rows: Array,
    covariates: Array,
    traits: Array,
    loads: Array,
    squares: Array,
    xx: Array,
    xy: Array,
    yy: Array,
    freedom: Array,
) -> None:
    """Redo the sums of some markers over their called samples alone, by taking the others out of the totals."""
    fixed, count = covariates.shape[1], traits.shape[1]
    gram, inverse, cross = np.empty((fixed, fixed)), np.empty((fixed, fixed)), np.empty((count, fixed))
    for marker, row in enumerate(rows):
        whole = 1 - absences.usual[marker]
        for j in range(fixed):
            for k in range(fixed):
                gram[j, k] = whole * (j == k)
        for trait in range(count):
            yy[row, trait] *= whole
            for k in range(fixed):
                cross[trait, k] = 0.0
        for entry in range(absences.first[marker], absences.first[marker + 1]):
            own, values, sign = (
                covariates[absences.sample[entry]],
                traits[absences.sample[entry]],
                absences.change[entry],
            )
            for j in range(fixed):
                for k in range(fixed):
                    gram[j, k] -= sign * own[j] * own[k]
            for trait in range(count):
                yy[row, trait] -= sign * values[trait] ** 2
                for k in range(fixed):
                    cross[trait, k] -= sign * values[trait] * own[k]
        freedom[row] += fixed - _invert_root(gram, inverse)
        xx[row] = squares[row]
        for j in range(fixed):
            x = _dot(inverse[j], loads[row])
            xx[row] -= x * x
            for trait in range(count):
                y = _dot(inverse[j], cross[trait])
                xy[row, trait] -= x * y
                yy[row, trait] -= y * y


@summing_kernel
def _probabilities(logits: Array, fitted: Array) -> None:
    """The exponential is a series and eight squarings, since a call to `exp` would not vectorise."""
    for i in range(logits.size):
        x = min(max(logits[i], -36.0), 36.0) / -256
        e = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880)))
        e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * e)))))
        for _ in range(8):
            e *= e
        fitted[i] = 1 / (1 + e)


@summing_kernel
def _weigh(logits: Array, cases: Array, called: Array, fitted: Array, weights: Array, left: Array) -> None:
    _probabilities(logits, fitted)
    for i in range(logits.size):
        weights[i], left[i] = called[i] * fitted[i] * (1 - fitted[i]), called[i] * (cases[i] - fitted[i])


@summing_kernel
def _inform(rows: Array, weights: Array, scratch: Array, known: Array, inverse: Array) -> Array:
    """Find the inverse root of the information, whose first rows may be `known`, and give the gradient.

    The last row of `scratch` holds the residuals.
    """
    count, sums = len(rows), np.empty((len(rows) + 1, len(rows)))
    for k in range(count):
        for j in range(count if k < len(known) else 0):
            sums[k, j] = known[k, j]
        for i in range(0 if k < len(known) else weights.size):
            scratch[k, i] = rows[k, i] * weights[i]
    np.dot(scratch[len(known) :], rows.T, sums[len(known) :])
    _invert_root(sums[:count], inverse)
    return sums[count]


@kernel
def _reach(values: Array) -> float:
    """The greatest size. It is sought among their bits, since a maximum of floats would not vectorise."""
    most = 0
    for i in range(values.size):
        most = max(most, bits_of_float(abs(values[i])))
    return float_of_bits(most)


@summing_kernel
def _advance(beta: Array, logits: Array, step: Array, moves: Array, length: float, reach: float) -> float:
    """Go so far along a step that moves no logit beyond `reach`, within a bound. Gives the greatest move."""
    length /= max(1, abs(length) * reach / _LONGEST_MOVE)
    for k in range(beta.size):
        beta[k] += length * step[k]
    for i in range(logits.size):
        logits[i] += length * moves[i]
    return abs(length) * reach


@summing_kernel
def _fit(
    rows: Array, cases: Array, called: Array, beta: Array, known: Array, firth: bool, free: int, height_too: bool
) -> tuple[float, float]:
    """Newton's method on the first `free` coefficients, in place. Some rows of the first information may be `known`.

    Gives the last coefficient's variance, which is NaN if the fit failed, and twice the log likelihood.

    Nearly all that a step leaves undone lies along the marker, less its projection on the covariates. Steps in that
    one direction need no matrix, and the curvature there is the inverse of the variance.
    """
    count, size = rows.shape
    scratch, inverse = np.empty((count + 1, size)), np.empty((count, count))
    logits, fitted, weights, left = np.dot(beta, rows), np.empty(size), np.empty(size), scratch[-1]
    for _ in range(_MOST_STEPS * (1 + 3 * firth)):
        _weigh(logits, cases, called, fitted, weights, left)
        gradient, known = _inform(rows, weights, scratch, known, inverse), known[:0]
        variance, height = inverse[-1, -1] ** 2, 0.0
        if firth:
            for k in range(count):
                height -= 2 * math.log(inverse[k, k]) if inverse[k, k] else 0.0
            whitened, leverages = np.dot(inverse, rows, scratch[:count]), np.zeros(size)
            for k in range(count):
                for i in range(size):
                    leverages[i] += whitened[k, i] ** 2 * weights[i]
            for i in range(size):
                left[i] += leverages[i] * (0.5 - fitted[i])
                weights[i] *= 1 + leverages[i]
            gradient = _inform(rows, weights, scratch, known, inverse)
        steps, gain = np.zeros((2, count)), 0.0  # Newton's, and the one along the marker
        for j in range(count):
            along = _dot(inverse[j], gradient) if j < free else 0.0
            gain, steps[1, j] = gain + along**2, inverse[-1, j]
            for k in range(j + 1):
                steps[0, k] += along * inverse[j, k]
        moves = np.dot(steps, rows)
        moved, is_done = _advance(beta, logits, steps[0], moves[0], 1.0, _reach(moves[0])), gain < 1e-10
        if free == count and variance and not (firth or is_done):
            marker, reach, curvature = moves[1], _reach(moves[1]), 1.0
            for _ in range(3):
                _weigh(logits, cases, called, fitted, weights, left)
                slope = curvature = 0.0
                for i in range(size):
                    slope, curvature = slope + left[i] * marker[i], curvature + weights[i] * marker[i] ** 2
                last = _advance(beta, logits, steps[1], marker, slope / curvature, reach)
                moved += last
                if last < 10 * _SETTLED:
                    break
            variance, is_done = variance / curvature, moved < _SETTLED
        if is_done:
            for i in range(size if height_too else 0):
                height += 2 * called[i] * math.log(fitted[i] if cases[i] else 1 - fitted[i])
            return variance, height
    return np.nan, np.nan


@kernel
def _fit_markers(
    dosages: Dosages,
    kept: Array,
    rows: Array,
    cases: Array,
    starts: Array,
    known: Array,
    lrt: bool,
    found: Array,
    flags: Array,
) -> None:
    count, size = rows.shape
    genotypes, called = rows[-1], np.empty(size)
    for row, marker in enumerate(kept):
        usual, mean = dosages.usual[marker], dosages.total[marker] / dosages.called[marker]
        for i in range(size):
            genotypes[i], called[i] = (0.0, 0.0) if math.isnan(usual) else (usual - mean, 1.0)
        for entry in range(dosages.first[marker], dosages.first[marker + 1]):
            i, value = dosages.sample[entry], dosages.value[entry]
            genotypes[i], called[i] = (0.0, 0.0) if math.isnan(value) else (value - mean, 1.0)
        affected, ploidy = _dot(cases, called), dosages.ploidy[marker]
        in_cases, spread = _dot(cases, genotypes) + mean * affected, _dot(genotypes, genotypes) / size
        in_controls, unaffected = dosages.total[marker] - in_cases, dosages.called[marker] - affected
        least = min(in_cases, in_controls, ploidy * affected - in_cases, ploidy * unaffected - in_controls)
        found[0, row] = found[1, row] = found[2, row] = np.nan
        flags[row] = NOT_CONVERGED if affected and unaffected else NOT_ESTIMABLE
        for firth in range(int(least < 1e-9), 2 if affected and unaffected else 0):
            beta, null = starts[firth].copy(), 0.0
            own = known[: 0 if firth or dosages.called[marker] < size else count]
            if lrt:
                null = _fit(rows, cases, called, beta, own, firth == 1, count - 1, lrt)[1]
            variance, height = _fit(rows, cases, called, beta, own, firth == 1, count, lrt)
            if variance == 0 and firth:
                flags[row] = NOT_ESTIMABLE
            elif variance > 0 and (firth or variance * spread * size < _SEPARATED) and not math.isnan(null):
                found[0, row], found[1, row], found[2, row] = beta[-1], variance, height - null
                flags[row] = FIRTH if firth else OK
                break
