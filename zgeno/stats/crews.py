"""Lanes whose large results stay where they were made: in this process, or on a cluster's workers."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import add, call
from typing import Any, NamedTuple, TypeAlias

from zgeno.errors import InputError
from zgeno.store import parallel
from zgeno.store.cluster import Job, Worker, seats
from zgeno.store.machine import limit_blas, machine_memory

Held: TypeAlias = Any  # a value in this process, or the future of one on a cluster

_SPARE_BYTES = 1 << 30  # what threads beyond the first may take, all together


class Need(NamedTuple):
    """Bytes: that each lane works in, that its result keeps for adding to the others', and that all lanes read."""

    each: float = 0
    kept: float = 0
    shared: float = 0

    @classmethod
    def of_matrices(cls, samples: int, each: float, kept: float = 0, shared: float = 0) -> Need:
        return cls(*(8 * samples**2 * count for count in (each, kept, shared)))


class Crew:
    """This process's threads. Each step is done by the time that it returns."""

    place = "this machine has"

    def memory(self) -> float:
        """The bytes of the largest worker."""
        return machine_memory()

    def memory_of_a_thread(self, taken: float = 0) -> float:
        """The bytes that any task may count on while all threads work, and this process holds `taken` more."""
        return (self.memory() - taken) / 2 / parallel.worker_count()

    def each(self, need: Need) -> float:
        return need.each

    def fits(self, need: Need) -> bool:
        return need.shared + self.each(need) <= self.memory()

    def require(self, need: Need, work: str, advice: str) -> None:
        if not self.fits(need):
            raise InputError(
                f"{work} needs about {(need.shared + self.each(need)) / 1e9:,.1f} GB, "
                f"but {self.place} {self.memory() / 1e9:,.1f} GB. {advice}"
            )

    def divided(self, most: int, need: Need) -> list[Crew]:
        """Crews that can work side by side."""
        return [self]

    def lanes(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, need: Need, *held: Held
    ) -> list[Held]:
        """Deal the items to as many calls of `function(*held, some_items)` as the threads and the memory allow."""
        most = 1 + int(_SPARE_BYTES // max(1, need.each))
        return parallel.run_in_lanes(partial(function, *held), items, label, most)

    def total(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, need: Need, finish: Callable[[Any], Any]
    ) -> Held:
        """Run lanes, add their results with `absorb`, and give the sum to `finish`, which may overwrite it."""
        return finish(reduce(_absorb, self.lanes(function, items, label, need)))

    def summed(self, function: Callable[[Any], Any], held: list[Held]) -> Any:
        """The sum of `function` of each lane's result, worked out where that lies. They are left as they are."""
        with limit_blas(1):
            return reduce(add, parallel.run(function, held))

    def call(self, function: Callable[..., Any], *held: Held) -> Held:
        """A small step, which must leave its arguments as they are."""
        return function(*held)

    def fetch(self, held: list[Held]) -> list[Any]:
        return held


class ClusterCrew(Crew):
    """Some of a cluster's workers. Steps only start tasks, and `fetch` waits for them."""

    place = "the largest worker can spare"

    def __init__(self, job: Job, workers: list[Worker]) -> None:
        self._job, self._workers = job, workers
        self._label: str | None = None

    def memory(self) -> float:
        return max(worker.memory for worker in self._workers)

    def memory_of_a_thread(self, taken: float = 0) -> float:
        return min(worker.memory / worker.threads for worker in self._workers)

    def each(self, need: Need) -> float:
        return max(need.each, 3 * need.kept)  # two results, and their sum apart from both

    def divided(self, most: int, need: Need) -> list[Crew]:
        able = self._able(need)
        count = min(most, len(able))
        return [ClusterCrew(self._job, able[number::count]) for number in range(count)]

    def lanes(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, need: Need, *held: Held
    ) -> list[Held]:
        self._label = label
        return self._job.lanes(function, items, self._places(need, len(items)), *held, memory=self.each(need))

    def total(
        self, function: Callable[..., Any], items: Sequence[Any], label: str, need: Need, finish: Callable[[Any], Any]
    ) -> Held:
        sums, places = self.lanes(function, items, label, need), self._places(need, len(items))
        start = partial(self._job.call, memory=self.each(need))
        while len(sums) > 2:
            half = len(sums) // 2
            pairs = zip(sums[:half], sums[-half:], places, strict=False)
            sums = [start(_sum, left, right, worker=worker) for left, right, worker in pairs] + sums[half:-half]
        return start(partial(_finished_sum, finish), *sums, worker=places[0], peers=1)

    def summed(self, function: Callable[[Any], Any], held: list[Held]) -> Any:
        shared = self._job.call(partial(partial, function))
        terms = [self._job.call(call, shared, own) for own in held]
        while len(terms) > 1:
            terms = [*terms[2:], self._job.call(add, *terms[:2])]
        return self.fetch(terms)[0]

    def call(self, function: Callable[..., Any], *held: Held) -> Held:
        return self._job.call(function, *held)

    def fetch(self, held: list[Held]) -> list[Any]:
        return self._job.fetch(held, self._label)

    def _able(self, need: Need) -> list[Worker]:
        least = min(need.shared + self.each(need), self.memory())
        return [worker for worker in self._workers if worker.memory >= least]

    def _places(self, need: Need, items: int) -> list[Worker]:
        each = max(1, self.each(need))
        workers = [
            worker._replace(threads=max(1, int(min(worker.threads, (worker.memory - need.shared) // each))))
            for worker in self._able(need)
        ]
        return seats(workers)[: max(1, items)]


@contextmanager
def hire() -> Iterator[Crew]:
    """All workers of the active cluster, or else this process."""
    if job := Job.on_cluster():
        with job:
            yield ClusterCrew(job, job.workers())
    else:
        yield Crew()


def _absorb(total: Any, other: Any) -> Any:
    return total.absorb(other)


def _sum(first: Any, *others: Any) -> Any:
    """In a copy, since the scheduler may hand the same inputs to a second attempt."""
    return reduce(_absorb, others, copy.deepcopy(first))


def _finished_sum(finish: Callable[[Any], Any], *sums: Any) -> Any:
    return finish(_sum(*sums))
