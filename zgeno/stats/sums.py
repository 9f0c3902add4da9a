"""What every estimator of kinship offers: sums over markers, for the whole matrix or for one tile of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

from zgeno.kernels import Array
from zgeno.stats.crews import Crew, Need
from zgeno.stats.plans import MarkerPlan
from zgeno.store.progress import while_wanted

KINSHIP = "kinship"


class Tile(NamedTuple):
    rows: range
    columns: range

    @property
    def is_diagonal(self) -> bool:
        return self.rows == self.columns


class Sums(ABC):
    def __init__(self, tile: Tile) -> None:
        self.tile, self.markers, self.dropped = tile, 0, Counter[str]()

    def absorb(self, other: Self) -> Self:
        """Add another lane's sums for the whole matrix, leaving them as they are."""
        self.markers += other.markers
        self.dropped += other.dropped
        return self

    @abstractmethod
    def finish(self) -> dict[str, Array]:
        """The tile of each of the estimator's matrices, perhaps in this object's own memory."""

    def details(self, rows: Array, columns: Array) -> dict[str, Array]:
        """What else a list of pairs says of these places in the lower triangle."""
        return {}


class Estimator(ABC):
    names: tuple[str, ...] = (KINSHIP,)  # of its matrices

    @abstractmethod
    def need(self, samples: int) -> Need: ...

    @abstractmethod
    def sums(self, samples: int, tile: Tile, parts: Iterable[Any]) -> Sums: ...

    def by_tile(self, plan: MarkerPlan, tiles: list[Tile]) -> Callable[[Tile], Sums]:
        """What a task calls for a tile's sums over all markers."""
        return partial(_over_all, self, plan.samples, plan.parts)


Use: TypeAlias = Callable[[Any], Any]  # takes `Sums`
Outcome: TypeAlias = tuple[Any, int, Counter[str]]  # what it gave, the markers used, and those left out


def with_whole_matrix(crew: Crew, plan: MarkerPlan, estimator: Estimator, use: Use) -> tuple[Any, int]:
    """Call `use` on the sums, in the place that holds them. Also gives the number of markers."""
    everyone = range(plan.samples)
    lane = partial(estimator.sums, plan.samples, Tile(everyone, everyone))
    held = crew.total(lane, plan.parts, "Kinship", estimator.need(plan.samples), partial(conclude, use))
    ((result, markers, dropped),) = crew.fetch([held])
    plan.report(markers, dropped)
    return result, markers


def conclude(use: Use, sums: Sums) -> Outcome:
    """What `use` makes of the sums, if any marker was left for them, and the counts to report."""
    return use(sums) if sums.markers else None, sums.markers, sums.dropped


def _over_all(estimator: Estimator, samples: int, parts: list[Any], tile: Tile) -> Sums:
    return estimator.sums(samples, tile, while_wanted(parts))
