"""The sums over markers behind a kinship matrix, or behind one tile of it."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from zgeno.kernels import Array
from zgeno.stats.crews import Crew, Need
from zgeno.stats.markers import Markers
from zgeno.stats.plans import MarkerPlan, Scaling, dosages_in
from zgeno.stats.products import CrossGram, Gram
from zgeno.variants.parts import Part

Result = TypeVar("Result")


class Sums:
    """The markers' products and, for GCTA's denominators, those of the indicators of a missing call."""

    def __init__(self, scaling: Scaling, samples: int, rows: range, columns: range, parts: Iterable[Part]) -> None:
        self.markers, self.dropped = 0, Counter[str]()
        self._method, self._samples, self._rows, self._columns = scaling.method, samples, rows, columns
        self._products: Any = None
        self._absences: Any = None
        self._missing, self._trace = np.zeros(samples), 0.0
        for _, dosages in dosages_in(parts):
            keep, markers = scaling.markers(dosages, self.dropped)
            self.markers += len(markers.usual)
            self._products = self._added(self._products, markers)
            if self._method == "patterson" and len(rows) < samples:
                self._trace += markers.sum_of_squares
            if self._method == "gcta" and (incomplete := keep & (dosages.called < samples)).any():
                markers = Markers.of_absences(dosages, incomplete)
                self._absences = self._added(self._absences, markers)
                if len(rows) < samples:
                    self._missing += markers.sample_sums()

    def __sizeof__(self) -> int:
        return sys.getsizeof(self._products) + sys.getsizeof(self._absences)

    def _added(self, gram: Any, markers: Markers) -> Any:
        diagonal = self._rows == self._columns
        gram = gram or (Gram(len(self._rows)) if diagonal else CrossGram(self._rows, self._columns))
        gram.add(markers.within(self._rows) if diagonal else markers)
        return gram

    def absorb(self, other: Sums) -> Sums:
        """Add another lane's sums for the whole matrix, leaving them as they are."""
        self.markers += other.markers
        self.dropped += other.dropped
        if other._products:
            self._products = (self._products or Gram(self._samples)).absorb(other._products)
        if other._absences:
            self._absences = (self._absences or Gram(self._samples)).absorb(other._absences)
        return self

    def finish(self) -> Array:
        """The kinships, in this object's own memory. A tile lacks the diagonal, so it has summed that apart."""
        matrix, whole = self._products.finish(), len(self._rows) == self._samples
        if self._method == "patterson":
            matrix *= (self._samples - 1) / ((np.trace(matrix) if whole else self._trace) or 1)
        elif self._absences:
            shared, self._absences = self._absences.finish(), None
            missing = shared.diagonal().copy() if whole else self._missing
            shared += self.markers - missing[self._columns]
            shared -= missing[self._rows, None]
            shared[shared == 0] = np.nan
            matrix /= shared
        else:
            matrix /= self.markers
        return matrix


def need_of(method: str, samples: int) -> Need:
    """Each sum is a matrix of doubles, with one of singles beside it while it grows."""
    sums = 2 if method == "gcta" else 1
    return Need.of_matrices(samples, 1.5 * sums, sums)


def with_whole_matrix(crew: Crew, plan: MarkerPlan, use: Callable[[Array], Result]) -> tuple[Result, int]:
    """Call `use` on the matrix, in the place that holds it. Also gives the number of markers."""
    everyone = range(plan.samples)
    lane = partial(Sums, plan.scaling, plan.samples, everyone, everyone)
    held = crew.total(lane, plan.parts, "Kinship", need_of(plan.method, plan.samples), partial(conclude, use))
    ((result, markers, dropped),) = crew.fetch([held])
    plan.report(markers, dropped)
    return result, markers


def conclude(use: Callable[[Array], Result], sums: Sums) -> tuple[Result | None, int, Counter[str]]:
    """What `use` makes of the kinships, if any marker was left for them, and the counts to report."""
    return use(sums.finish()) if sums.markers else None, sums.markers, sums.dropped
