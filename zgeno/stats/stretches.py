"""Walking along contigs in order of position, with the markers of a window at hand."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.stats.planes import Planes, passing_planes
from zgeno.store import parallel
from zgeno.store.progress import while_wanted
from zgeno.variants import columns
from zgeno.variants.evidence import CALLS, Evidence
from zgeno.variants.filters import Thresholds
from zgeno.variants.parts import Part
from zgeno.variants.schema import SAMPLES

WINDOW_KB = 500
_CONTIG_SPAN = 1 << 38  # a *locus* is a position, plus this for each contig before its own


@dataclass(frozen=True)
class Window:
    """How far apart two markers of a contig may be."""

    bases: float = 1000 * WINDOW_KB
    steps: float = np.inf

    @classmethod
    def of(cls, kb: float | None, variants: int | None) -> Window:
        if kb is not None and not kb > 0:
            raise InputError(f"The window is {kb} kb, but must be more than 0.")
        if variants is not None and variants < 2:
            raise InputError(f"A window of {variants} variants holds no pair. Give at least 2.")
        if kb is None and variants is None:
            return cls()
        return cls(np.inf if kb is None else round(1000 * kb, 6), np.inf if variants is None else variants - 1)

    def attributes(self) -> dict[str, float]:
        sizes = {"window_kb": self.bases / 1000, "window_variants": self.steps + 1}
        return {name: size for name, size in sizes.items() if size < np.inf}

    def firsts(self, loci: Array, ranks: Array) -> Array:
        """The first of some ordered markers that shares a window with each."""
        by_bases = np.searchsorted(loci, loci - int(min(self.bases, _CONTIG_SPAN // 2)))
        return np.maximum(by_bases, np.searchsorted(ranks, ranks - int(min(self.steps, _CONTIG_SPAN))))


@dataclass(frozen=True, eq=False)
class Stretch:
    """Whole contigs, for one task."""

    parts: list[Part]
    contigs: Array  # of the parts' variants
    positions: Array

    def markers(self, thresholds: Thresholds, dropped: Counter[str]) -> Iterator[tuple[Array, Planes]]:
        """Runs of markers in order of locus, with a row each of their variants, their loci and their ranks."""
        loci = pd.factorize(self.contigs)[0] * _CONTIG_SPAN + np.maximum(self.positions, -1)
        runs, rank = self._as_stored(loci, thresholds, dropped), 0
        if (loci[1:] < loci[:-1]).any():
            places, pieces = zip(*runs, strict=True)
            joined = np.hstack(places)
            order = np.argsort(joined[1], kind="stable")
            runs = iter([(joined[:, order], Planes.join(pieces).take(order))])
        for own, planes in runs:
            yield np.vstack([own, rank + np.arange(own.shape[1])]), planes
            rank += own.shape[1]

    def _as_stored(self, loci: Array, thresholds: Thresholds, dropped: Counter[str]) -> Iterator[tuple[Array, Planes]]:
        start = 0
        for part in while_wanted(self.parts):
            for variants, block in part.blocks(small=True):
                for kept, planes in passing_planes(block, thresholds, dropped):
                    yield np.stack([variants[kept], loci[start + kept]]), planes
                start += len(variants)


def on_stretches(
    ds: xr.Dataset, wanted: Array | None, work: Callable[[Stretch], tuple[Any, Counter[str]]], label: str
) -> tuple[list[Any], Counter[str]]:
    """What `work` finds in each stretch of all variants or of the `wanted`, and all that it left out."""
    if (samples := columns.genotypes(ds).sizes[SAMPLES]) < 2:
        raise InputError(f"LD needs at least two samples, but the dataset has {samples}.")
    codes, positions = columns.contigs(ds).codes, columns.positions(ds)
    if positions.max(initial=0) >= _CONTIG_SPAN // 2 - 1:
        raise InputError(f"A variant lies at {positions.max():,}, but LD is limited to positions below 2^37.")
    own, wanted = (codes, np.arange(len(codes))) if wanted is None else (codes[wanted], wanted)
    # Small contigs share a task, or each would decode the same chunk.
    sizes = np.bincount(own)
    tasks = offsets_from(sizes)[:-1] // max(1, len(wanted) // (4 * parallel.worker_count()))
    if (own[1:] < own[:-1]).any():
        wanted = wanted[np.argsort(tasks[own], kind="stable")]
    shares = [
        wanted[start:stop]
        for start, stop in pairwise(offsets_from(np.bincount(tasks, sizes).astype(int)))
        if start < stop
    ]
    calls: Any = Evidence.of(ds, CALLS)
    found = parallel.run(work, [Stretch(calls.parts(share), codes[share], positions[share]) for share in shares], label)
    return [result for result, _ in found], sum((dropped for _, dropped in found), Counter())


class Trail:
    """The markers that later ones may share a window with."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._held: tuple[Array, Planes] | None = None

    def before(self, places: Array, planes: Planes) -> tuple[Array, Planes, Array]:
        """These markers behind those that are held, and the first of them all in the window of each."""
        if self._held:
            places, planes = np.hstack([self._held[0], places]), Planes.join([self._held[1], planes])
        return places, planes, self._window.firsts(places[1], places[2])

    def hold(self, places: Array, planes: Planes, firsts: Array, kept: Array) -> None:
        near = kept[kept >= firsts.max(initial=0)]
        self._held = places[:, near], planes.take(near)
