"""Products with the standardised markers of a PCA, which each lane keeps in memory from pass to pass."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter, methodcaller
from typing import NamedTuple

import numpy as np

from zgeno.kernels import Array, offsets_from
from zgeno.stats.crews import Crew, Held, Need
from zgeno.stats.krylov import leading_eigenpairs
from zgeno.stats.markers import Markers
from zgeno.stats.plans import MarkerPlan, Scaling, dosages_in, mark_called
from zgeno.stats.products import add_combination, project
from zgeno.stats.ternary import Ternary, are_whole
from zgeno.store import parallel
from zgeno.store.progress import progress_bar, while_wanted
from zgeno.variants.dosages import Dosages
from zgeno.variants.evidence import MarkerPart

log = logging.getLogger(__name__)

SINGLE_FROM = 1e-5  # the tolerance from which common markers are multiplied in single precision
_PACKED_SHARE = 0.05  # of samples listed
_SLAB_MARKERS = 4096
_RUN_ENTRIES = 1 << 20  # so few that they stay in cache until they are packed


class Weighed(NamedTuple):
    """Markers' products with some vectors, and what it takes to standardise them again."""

    variants: Array
    frequency: Array
    ploidy: Array
    products: Array


def iterated(crew: Crew, plan: MarkerPlan, count: int, tolerance: float) -> tuple[Array, Array, Array, int, list[Held]]:
    """Eigenvalues, eigenvectors, whether each sample has a call, the number of markers, and the lanes holding them."""
    shares = crew.lanes(
        partial(_Share, plan.scaling, plan.samples, crew.memory_of_a_thread() / 2), plan.parts, "Reading", Need()
    )
    tallies = crew.fetch([crew.call(attrgetter("trace", "markers", "called", "dropped"), own) for own in shares])
    trace, markers, called, dropped = (sum(own[1:], own[0]) for own in zip(*tallies, strict=True))
    plan.report(markers, dropped)
    dtype = np.float32 if tolerance >= SINGLE_FROM else np.float64
    with progress_bar("PCA", None):
        values, vectors, passes = leading_eigenpairs(
            lambda block: crew.summed(methodcaller("times", block, dtype), shares), plan.samples, count, tolerance
        )
    log.info("The components reached the tolerance %g in %d passes.", tolerance, passes)
    return values * ((plan.samples - 1) / (trace or 1)), vectors, called, markers, shares


def weighed(crew: Crew, plan: MarkerPlan, shares: list[Held], vectors: Array) -> Weighed:
    """The markers times the vectors, in order of variant: from the lanes that hold them, or else in one more pass."""
    if shares:
        pieces = crew.summed(methodcaller("weighed", vectors), shares)
    else:
        lanes = parallel.run_in_lanes(partial(_weigh, plan.scaling, vectors), plan.parts, "Loadings")
        pieces = [piece for lane in lanes for piece in lane]
    joined = [np.concatenate(own) for own in zip(*pieces, strict=True)]
    order = np.argsort(joined[0])
    return Weighed(*(own[order] for own in joined))


class _Slab(NamedTuple):
    """Standardised markers as the sum of a sparse matrix and, for the common ones, a packed one."""

    variants: Array
    frequency: Array
    ploidy: Array
    scale: Array  # of the packed matrix's rows, and 0 for any other marker
    listed: Markers
    packed: Ternary | None

    @classmethod
    def of(cls, variants: Array, dosages: Dosages, keep: Array, scale: Array) -> _Slab:
        tallies = variants[keep], dosages.frequency[keep], dosages.ploidy[keep], np.zeros(np.count_nonzero(keep))
        return cls(*tallies, Markers.of(dosages, keep, dosages.mean, scale), None)

    @classmethod
    def packing(cls, variants: Array, dosages: Dosages, keep: Array, scale: Array) -> _Slab:
        """What is left to list is minus the mean, wherever there is a call."""
        absences, shift = Markers.of_absences(dosages, keep), (dosages.mean * scale)[keep]
        changes = absences.change * np.repeat(shift, np.diff(absences.first))
        listed = absences._replace(usual=(absences.usual - 1) * shift, change=changes)
        tallies = variants[keep], dosages.frequency[keep], dosages.ploidy[keep], scale[keep]
        return cls(*tallies, listed, Ternary.of(dosages, np.flatnonzero(keep)))

    @classmethod
    def join(cls, slabs: list[_Slab]) -> _Slab:
        lists, packed = [own.listed for own in slabs], [own.packed for own in slabs if own.packed]
        listed = Markers(
            lists[0].samples,
            np.concatenate([own.usual for own in lists]),
            offsets_from(np.concatenate([np.diff(own.first) for own in lists])),
            np.concatenate([own.sample[: own.first[-1]] for own in lists]),
            np.concatenate([own.change for own in lists]),
        )
        tallies = map(np.concatenate, zip(*(own[:4] for own in slabs), strict=True))
        return cls._make([*tallies, listed, Ternary.join(packed) if packed else None])

    @property
    def nbytes(self) -> int:
        return 12 * len(self.listed.change) + (2 * self.packed.of_markers.nbytes if self.packed else 0)

    def project(self, vectors: Array, dtype: type = np.float64) -> Array:
        products = project(self.listed, vectors)
        products += self.packed.project(vectors, dtype) * self.scale[:, None] if self.packed else 0
        return products

    def add_covariance_times(self, vectors: Array, dtype: type, sums: Array) -> None:
        add_combination(self.listed, weights := self.project(vectors, dtype), sums)
        if self.packed:
            sums += self.packed.combine(weights * self.scale[:, None], dtype)

    def weighed(self, vectors: Array) -> Weighed:
        return Weighed(self.variants, self.frequency, self.ploidy, self.project(vectors))


def _streamed(scaling: Scaling, parts: Iterable[MarkerPart]) -> Iterator[_Slab]:
    return (_Slab.of(variants, own, *scaling.scales(own, Counter())) for variants, own in dosages_in(parts))


def _weigh(scaling: Scaling, vectors: Array, parts: Iterable[MarkerPart]) -> list[Weighed]:
    return [slab.weighed(vectors) for slab in _streamed(scaling, parts)]


class _Share:
    """A lane's markers, as far as they fit in `room` bytes. The parts that do not are read again in each pass."""

    def __init__(self, scaling: Scaling, samples: int, room: float, parts: Iterable[MarkerPart]) -> None:
        self.trace, self.markers, self.called, self.dropped = 0.0, 0, np.zeros(samples, bool), Counter[str]()
        self._scaling, self._bytes = scaling, 0
        self._held: list[_Slab] = []
        self._unheld: list[MarkerPart] = []
        waiting: list[list[_Slab]] = [[], []]  # those that are just listed, and those that are packed
        for part in parts:
            slabs = list(self._read(part))
            if self._bytes + (size := sum(slab.nbytes for slab in slabs)) > room:
                self._unheld.append(part)
                continue
            self._bytes += size
            for slab in slabs:
                (alike := waiting[bool(slab.packed)]).append(slab)
                if sum(len(own.variants) for own in alike) >= _SLAB_MARKERS:
                    self._held.append(_Slab.join(alike))
                    alike.clear()
        self._held += [_Slab.join(alike) for alike in waiting if alike]

    def __sizeof__(self) -> int:
        return self._bytes

    def _read(self, part: MarkerPart) -> Iterator[_Slab]:
        for variants, dosages in dosages_in([part], max(_RUN_ENTRIES, 16 * len(self.called))):
            keep, scale = self._scaling.scales(dosages, self.dropped)
            self.trace += float(dosages.sum_of_squares[keep] @ scale[keep] ** 2)
            self.markers += int(np.count_nonzero(keep))
            mark_called(dosages, keep, self.called)
            packs = keep & (np.diff(dosages.first) > _PACKED_SHARE * dosages.samples)
            packs[packs] = are_whole(dosages, np.flatnonzero(packs))
            for make, chosen in (_Slab.packing, packs), (_Slab.of, keep & ~packs):
                if chosen.any():
                    yield make(variants, dosages, chosen, scale)

    def _slabs(self) -> Iterator[_Slab]:
        yield from while_wanted(self._held)
        yield from _streamed(self._scaling, while_wanted(self._unheld))

    def times(self, vectors: Array, dtype: type) -> Array:
        """The unscaled covariance of these markers times some vectors."""
        sums = np.zeros(vectors.shape)
        for slab in self._slabs():
            slab.add_covariance_times(vectors, dtype, sums)
        return sums

    def weighed(self, vectors: Array) -> list[Weighed]:
        return [slab.weighed(vectors) for slab in self._slabs()]
