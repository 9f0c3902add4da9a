"""Tasks on the workers of a `distributed` cluster, within their memory and their threads."""

from __future__ import annotations

import logging
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle
from logging.handlers import BufferingHandler
from queue import Queue
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import dask
import dask.threaded
from dask.base import get_scheduler

from zgeno.errors import ZgenoError
from zgeno.store.allocator import reusing_memory
from zgeno.store.machine import limit_blas, machine_memory
from zgeno.store.progress import heeding, progress_bar, while_wanted

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_USABLE_SHARE = 0.6  # of a worker's memory limit, above which Dask starts to spill


def active_scheduler() -> Any:
    # To look for a client, Dask would import `distributed`, which is slow. If nothing has yet, there is none.
    chosen = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (chosen and get_scheduler()) or dask.threaded.get


def active_client() -> Any:
    return getattr(active_scheduler(), "__self__", None)


class Worker(NamedTuple):
    address: str
    threads: int
    memory: float  # the bytes that its tasks may hold


def seats(workers: Sequence[Worker]) -> list[Worker]:
    """Each worker once for each of its threads, in turns, so that the first few seats are on different workers."""
    return [own for turn in range(max(own.threads for own in workers)) for own in workers if turn < own.threads]


class Job:
    """Tasks on a cluster, whose results stay there until they are fetched.

    No task changes its inputs, so the scheduler can repeat any that a lost worker took with it. A task's worker is
    only a preference, for the same reason. If the job's context ends in an error, none of its tasks outlives it.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._name = client, uuid.uuid4().hex
        self._futures: WeakSet[Any] = WeakSet()
        self._lock, self._stopped = threading.Lock(), False

    @classmethod
    def on_cluster(cls) -> Job | None:
        return cls(client) if (client := active_client()) else None

    def __enter__(self) -> Job:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind:
            self.stop()

    def stop(self) -> None:
        with self._lock, suppress(Exception):  # a cluster that is gone must not hide the first error
            if not self._stopped:
                self._stopped = True
                self._client.cancel(list(self._futures))
                self._client.run(_stop_here, self._name, on_error="ignore")

    def workers(self) -> list[Worker]:
        """The workers that are there now, once there is one."""
        while not (found := self._client.scheduler_info(n_workers=-1)["workers"]):
            log.info("Waiting for the cluster's first worker.")
            self._client.submit(int, pure=False).result()  # an adaptive cluster grows only for a task
        unlimited = [address for address, own in found.items() if not own["memory_limit"]]
        machines = self._client.run(machine_memory, workers=unlimited, on_error="ignore") if unlimited else {}
        limits = {address: own["memory_limit"] or machines.get(address, 0) for address, own in found.items()}
        return [Worker(address, own["nthreads"], _USABLE_SHARE * limits[address]) for address, own in found.items()]

    def call(
        self,
        function: Callable[..., Any],
        *held: Any,
        worker: Worker | None = None,
        memory: float = 0,
        peers: int | None = None,
    ) -> Any:
        """Start a task on the results of others. It needs so much `memory`, and shares its worker among `peers`."""
        task = _Task(self._name, memory, peers, function)
        place = {"workers": [worker.address], "allow_other_workers": True} if worker else {}
        with self._lock:
            if self._stopped:
                raise CancelledError
            future = self._client.submit(_attend, task, *held, key=f"zgeno-{uuid.uuid4().hex}", **place)
            self._futures.add(future)
        return future

    def lanes(
        self, function: Callable[..., Any], items: Sequence[Any], places: list[Worker], *held: Any, memory: float = 0
    ) -> list[Any]:
        """Start `function(*held, some_items)` in each place."""
        shared = self._share(function)
        deals = (partial(_deal, items[lane :: len(places)]) for lane in range(len(places)))
        return [
            self.call(deal, shared, *held, worker=worker, memory=memory, peers=places.count(worker))
            for deal, worker in zip(deals, places, strict=True)
        ]

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Start a task for each item. What they have in common goes to each worker once."""
        workers = self.workers()
        places = seats(workers)
        if _pickled_size(items) * len(workers) < _pickled_size(items[0]) * len(items):
            function, items = partial(_on_numbered, function, items), range(len(items))
        shared, calls = self._share(function), [partial(_apply, item) for item in items]
        if len(calls) <= 2 * len(places):  # so few that Dask would put them all beside what they share
            return [self.call(own, shared, worker=worker) for own, worker in zip(calls, cycle(places))]
        name, tasks = f"zgeno-{uuid.uuid4().hex}", [_Task(self._name, 0, None, own) for own in calls]
        futures = self._client.map(_attend, tasks, [shared] * len(tasks), key=[(name, i) for i in range(len(tasks))])
        self._futures.update(futures)
        return futures

    def streaming(self, function: Callable[[Item], Iterator[Result]]) -> Callable[[Item], list[Result]]:
        """A stand-in for `function` that several threads may call, each call taking a free seat."""
        shared, free = self._share(partial(_listed, function)), Queue[Worker]()
        for worker in seats(self.workers()):
            free.put(worker)

        def produce(item: Item) -> list[Result]:
            worker = free.get()
            try:
                return self.fetch([self.call(partial(_apply, item), shared, worker=worker)])[0]
            finally:
                free.put(worker)

        return produce

    def delegate(self, function: Callable[[], Result]) -> Result:
        """Call a function on a worker, as if that were the client."""
        ((result, notes),) = self.fetch([self.call(partial(_as_client, function))])
        for level, note in notes:
            log.log(level, "%s", note)
        return result

    def fetch(self, futures: list[Any], label: str | None = None) -> list[Any]:
        from distributed import KilledWorker

        try:
            with progress_bar(label, None):
                return list(self._client.gather(futures))
        except KilledWorker:
            raise ZgenoError(
                "Several workers in turn died while running the same task. They may need more memory, "
                "or fewer threads each; their logs will say."
            ) from None

    def _share(self, value: Any) -> Any:
        return self.call(partial(_same, value))


class _Task:
    """A plain class, since Dask would search a tuple or a dataclass for futures."""

    def __init__(self, job: str, memory: float, peers: int | None, function: Callable[..., Any]) -> None:
        self.job, self.memory, self.function = job, memory, function
        self.peers = peers  # how many tasks divide the worker's threads; by default, one for each


class _BlasLimit:
    """A limit that only falls while tasks overlap. One thread makes every change: threadpoolctl heeds no other."""

    def __init__(self) -> None:
        self._threads, self._limits, self._keeper = 0, ExitStack(), ThreadPoolExecutor(1)

    def lower(self, threads: int) -> None:
        if not 0 < self._threads <= threads:
            self._keeper.submit(lambda: self._limits.enter_context(limit_blas(threads))).result()
            self._threads = threads

    def lift(self) -> None:
        self._keeper.submit(self._limits.close).result()
        self._threads = 0


# What runs in a worker's process, across all of its threads and clients.
_changed = threading.Condition()
_running: list[_Task] = []
_stopped: deque[str] = deque(maxlen=1000)
_blas, _allocator = _BlasLimit(), ExitStack()


def _attend(task: _Task, *held: Any) -> Any:
    """Run a task once this worker has the memory for it, with BLAS kept within the worker's threads."""
    from distributed import get_worker

    worker = get_worker()
    room, threads = _USABLE_SHARE * (worker.memory_manager.memory_limit or machine_memory()), worker.state.nthreads

    def has_room() -> bool:
        taken = sum(own.memory for own in _running)
        return not (taken and task.memory) or taken + task.memory <= room

    with _changed:
        _changed.wait_for(has_room)
        if task.job in _stopped:
            raise CancelledError
        _blas.lower(max(1, threads // max(len(_running) + 1, task.peers or threads)))
        if not _running:
            _allocator.enter_context(reusing_memory())
        _running.append(task)
    try:
        with heeding(lambda: task.job in _stopped):
            return task.function(*held)
    finally:
        with _changed:
            _running.remove(task)
            if not _running:
                _blas.lift()
                _allocator.close()
            _changed.notify_all()


async def _stop_here(job: str) -> None:
    import asyncio

    with _changed:
        _stopped.append(job)
    while any(task.job == job for task in list(_running)):
        await asyncio.sleep(0.01)


def _as_client(function: Callable[[], Result]) -> tuple[Result, list[tuple[int, str]]]:
    from distributed import worker_client

    notes, thread, logger = BufferingHandler(sys.maxsize), threading.get_ident(), logging.getLogger("zgeno")
    notes.addFilter(lambda record: record.thread == thread)
    logger.setLevel(logging.INFO)
    logger.addHandler(notes)
    try:
        with worker_client() as client, client.as_current():
            return function(), [(record.levelno, record.getMessage()) for record in notes.buffer]
    finally:
        logger.removeHandler(notes)


def _deal(items: Sequence[Item], function: Callable[..., Result], *held: Any) -> Result:
    return function(*held, while_wanted(items))


def _same(value: Item) -> Item:
    return value


def _apply(item: Item, function: Callable[[Item], Result]) -> Result:
    return function(item)


def _on_numbered(function: Callable[[Item], Result], items: Sequence[Item], number: int) -> Result:
    return function(items[number])


def _listed(function: Callable[[Item], Iterator[Result]], item: Item) -> list[Result]:
    return list(function(item))


def _pickled_size(value: object) -> int:
    import cloudpickle

    buffers: list[Any] = []
    return len(cloudpickle.dumps(value, 5, buffers.append)) + sum(memoryview(own).nbytes for own in buffers)
