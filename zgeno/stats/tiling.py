"""A kinship matrix in square tiles, each a task that makes one pass over the genotypes."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from zgeno.kernels import Array
from zgeno.stats.crews import Crew
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.sums import Estimator, Outcome, Sums, Tile, Use, conclude
from zgeno.store import parallel
from zgeno.store.machine import limit_blas

log = logging.getLogger(__name__)

MOST_CHUNK = 2048  # samples on a side, which is 32 MiB


class Tiling(NamedTuple):
    """Tiles of `side` samples, which are whole numbers of a store's chunks."""

    samples: int
    side: int
    chunk: int

    @classmethod
    def of(cls, samples: int, bands: int) -> Tiling:
        side = -(-samples // bands)
        chunks = -(-side // MOST_CHUNK)
        chunk = -(-side // chunks)
        return cls(samples, chunks * chunk, chunk)

    @classmethod
    def fitting(
        cls, crew: Crew, plan: MarkerPlan, estimator: Estimator, taken: float = 0, most: float = np.inf
    ) -> Tiling:
        """The largest tiles that fit, in at `most` so many bytes each, and that leave no thread without one."""
        side = max(1, math.isqrt(int(min(most, crew.memory_of_a_thread(taken)) / estimator.need(1).each)))
        bands = max(2, -(-plan.samples // side), math.ceil(math.sqrt(2 * parallel.worker_count())))
        tiling = cls.of(plan.samples, bands)
        log.info("Working in %s tiles of %s samples a side.", f"{len(tiling.tiles()):,}", f"{tiling.side:,}")
        return tiling

    def tiles(self) -> list[Tile]:
        """The lower triangle. Those on the diagonal are half the work, and come last."""
        bands = [range(at, min(at + self.side, self.samples)) for at in range(0, self.samples, self.side)]
        below = [Tile(rows, columns) for number, rows in enumerate(bands) for columns in bands[:number]]
        return below + [Tile(band, band) for band in bands]


def with_each_tile(
    plan: MarkerPlan, estimator: Estimator, tiling: Tiling, use: Use, task: Callable[..., Outcome] = call
) -> tuple[list[Any], int]:
    """Call `use` on each tile's sums, in the task that made them. Also gives the number of markers.

    `task` takes the function that does that and a tile, and need not call it if it knows the outcome.
    """
    summing = estimator.by_tile(plan, tiling.tiles())
    with limit_blas(1):
        outcomes = parallel.run(partial(task, partial(_compute, summing, use)), tiling.tiles(), "Kinship")
    plan.report(*outcomes[0][1:])
    return [outcome[0] for outcome in outcomes], outcomes[0][1]


def assemble(plan: MarkerPlan, estimator: Estimator, tiling: Tiling) -> tuple[dict[str, Array], int]:
    """The matrices in this process, filled as the tiles arrive, and the number of markers."""
    matrices, tiles = {name: np.empty((plan.samples, plan.samples)) for name in estimator.names}, tiling.tiles()
    deliver = partial(_deliver, estimator.by_tile(plan, tiles))
    with limit_blas(1):
        for outcome in parallel.in_order(deliver, tiles, "Kinship", 1):
            placed, markers, dropped = outcome
            if not markers:
                break
            rows, columns = (slice(own.start, own.stop) for own in placed[0])
            for name, values in placed[1].items():
                matrices[name][rows, columns], matrices[name][columns, rows] = values, values.T
    plan.report(markers, dropped)
    return matrices, markers


def _compute(summing: Callable[[Tile], Sums], use: Use, tile: Tile) -> Outcome:
    return conclude(use, summing(tile))


def _deliver(summing: Callable[[Tile], Sums], tile: Tile) -> Iterator[Outcome]:
    yield _compute(summing, lambda sums: (tile, sums.finish()), tile)
