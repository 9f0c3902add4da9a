"""Running tasks as a Dask graph: on threads, or on the active `distributed.Client`."""

from __future__ import annotations

import logging
import os
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import cycle, islice
from queue import Empty, Queue
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

from zgeno.errors import ZgenoError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()
_USABLE_SHARE = 0.6  # of a worker's memory limit, above which Dask starts to spill
_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=bool)


class Progress:
    """Counts a job's steps for its bar, and stops its long tasks once another has failed."""

    def __init__(self, advance: Callable[[], None] | None = None) -> None:
        self._advance = advance
        self.cancelled = False

    def each(self, items: Sequence[Item]) -> Iterator[Item]:
        for item in items:
            if self.cancelled:
                raise CancelledError
            yield item
            if self._advance:
                self._advance()


def while_wanted(items: Iterable[Item]) -> Iterator[Item]:
    """The steps of a long task, which end in an error once its job has failed or been interrupted."""
    for item in items:
        if _is_cancelled.get()():
            raise CancelledError
        yield item


@contextmanager
def _heeding(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


@contextmanager
def progress_bar(label: str | None, total: int | None) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    if not (label and sys.stderr and sys.stderr.isatty()):
        yield Progress()
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        yield Progress(partial(bar.advance, bar.add_task(label, total=total)))


def _scheduler() -> Any:
    # To look for a client, Dask would import `distributed`, which is slow. If nothing has yet, there is none.
    chosen = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return (chosen and get_scheduler()) or dask.threaded.get


def _client() -> Any:
    return getattr(_scheduler(), "__self__", None)


def scheduler_fixed() -> Any:
    """A context in which Dask's own `compute` does not import `distributed` to look for a client either."""
    return nullcontext() if _client() else dask.config.set(scheduler=_scheduler())


def worker_count() -> int:
    """How many tasks can run at once."""
    if client := _client():
        return max(1, sum(client.nthreads().values()))
    return 1 if _scheduler() is dask.local.get_sync else int(dask.config.get("num_workers", None) or CPU_COUNT)


def machine_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


def run(function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None) -> list[Result]:
    """Call `function` on each item, a task for each, and return the results in order."""
    if items and (job := Job.on_cluster()):
        with job:
            return job.fetch(job.map(function, items), label)
    return _run_on_threads(partial(_on_each, function), [[item] for item in items], label, None)


def run_here(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `run`, but in this process even if there is a cluster, for tasks that fill an array in its memory."""
    with dask.config.set(scheduler="threads") if _client() else nullcontext():
        return run(function, items)


def run_in_lanes(
    function: Callable[[Iterator[Item]], Result],
    items: Sequence[Item],
    label: str | None,
    most_lanes: int | None = None,
) -> list[Result]:
    """Deal the items to one long task for each worker, or to `most_lanes`, and return each task's result.

    A task can add to its own n x n matrix in place. BLAS gets the cores that the tasks leave idle.
    """
    workers = worker_count()
    lanes = max(1, min(workers, len(items), workers if most_lanes is None else most_lanes))
    if job := Job.on_cluster():
        with job:
            return job.fetch(job.lanes(function, items, seats(job.workers())[:lanes]), label)
    return _run_on_threads(function, [items[lane::lanes] for lane in range(lanes)], label, max(1, workers // lanes))


def in_order(
    function: Callable[[Item], Iterator[Result]], items: Sequence[Item], label: str | None, ahead: int
) -> Generator[Result, None, None]:
    """Yield all that `function` yields for each item, in order, while later items are worked on.

    A graph would keep every result until its end. Here a task waits once it is so many results `ahead` of the reader.
    """
    job = Job.on_cluster()
    if len(items) == 1 and not job:
        yield from function(items[0])
        return
    produce, workers = job.streaming(function) if job else function, worker_count()
    with progress_bar(label, len(items)) as progress, ThreadPoolExecutor(workers) as pool, job or nullcontext():

        def fill(queue: Queue[Any], item: Item) -> None:
            try:
                with _heeding(lambda: progress.cancelled):
                    for result in while_wanted(produce(item)):
                        queue.put(result)
            finally:
                queue.put(_END)

        def start(item: Item) -> tuple[Queue[Any], Future[None]]:
            queue: Queue[Any] = Queue(ahead)
            return queue, pool.submit(fill, queue, item)

        waiting = iter(items)
        running = deque(map(start, islice(waiting, workers + 1)))
        try:
            for _ in progress.each(items):
                yield from iter(running[0][0].get, _END)
                running.popleft()[1].result()
                running.extend(map(start, islice(waiting, 1)))
        finally:
            progress.cancelled = True
            if job and running:
                job.stop()
            for queue, task in running:
                while not task.cancel() and not task.done():
                    with suppress(Empty):
                        queue.get(timeout=0.01)


@contextmanager
def meanwhile(function: Callable[[], Result], is_alone: bool) -> Iterator[Callable[[], Result]]:
    """Give what gets the function's result. For a job of one local task, another thread works on it during the body."""
    if not is_alone or _client() or worker_count() < 2:
        yield function
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(function).result


def compute_within_task(collection: Any) -> Any:
    """Compute a Dask collection in the calling task's own thread, unless a cluster already holds its data."""
    if not dask.is_dask_collection(collection):
        return collection
    futures_of = getattr(sys.modules.get("distributed"), "futures_of", None)  # another thread may be importing it
    return collection.compute(scheduler=None if futures_of and futures_of(collection) else "synchronous")


def _on_each(function: Callable[[Item], Result], items: Iterator[Item]) -> Result:
    (result,) = map(function, items)
    return result


def _run_on_threads(
    function: Callable[[Iterator[Item]], Result], shares: list[Any], label: str | None, blas_threads: int | None
) -> list[Result]:
    name = f"zgeno-{uuid.uuid4().hex}"
    scheduler = _scheduler()
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar(label, sum(map(len, shares))))
        # Under a scheduler of processes, the bar stays in the one that draws it.
        watcher = progress if scheduler in (dask.threaded.get, dask.local.get_sync) else Progress()
        graph = {(name, i): (partial(_lane, function, share, watcher),) for i, share in enumerate(shares)}
        if scheduler is dask.threaded.get:
            if blas_threads:
                stack.enter_context(limit_blas(blas_threads))
            # Dask reports a failure while other tasks still run. Leaving a pool of our own waits for them,
            # so that none writes after its caller has cleaned up.
            scheduler = partial(scheduler, pool=stack.enter_context(ThreadPoolExecutor(worker_count())))
        stack.callback(setattr, progress, "cancelled", True)
        return list(scheduler(graph, list(graph)))


def _lane(function: Callable[..., Result], items: Sequence[Item], progress: Progress) -> Result:
    with _heeding(lambda: progress.cancelled):
        return function(progress.each(items))


def limit_blas(threads: int) -> Any:
    """Limit this process's BLAS threads, from now to the end of the context that is returned."""
    return _libraries(len(sys.modules)).limit(limits=threads, user_api="blas")


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them is slow, and only an import can bring another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
        return cls(client) if (client := _client()) else None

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
_blas = _BlasLimit()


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
        _running.append(task)
    try:
        with _heeding(lambda: task.job in _stopped):
            return task.function(*held)
    finally:
        with _changed:
            _running.remove(task)
            if not _running:
                _blas.lift()
            _changed.notify_all()


async def _stop_here(job: str) -> None:
    import asyncio

    with _changed:
        _stopped.append(job)
    while any(task.job == job for task in list(_running)):
        await asyncio.sleep(0.01)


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
