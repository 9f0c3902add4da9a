"""Running tasks as a Dask graph: on threads, or on the active `distributed.Client`."""

from __future__ import annotations

import os
import sys
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext, suppress
from functools import cache, partial
from itertools import islice
from queue import Empty, Queue
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.system import CPU_COUNT

from zgeno.store.cluster import Job, active_client, active_scheduler, seats
from zgeno.store.locations import Location
from zgeno.store.machine import limit_blas
from zgeno.store.progress import Progress, heeding, progress_bar, while_wanted

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()


def scheduler_fixed() -> Any:
    """A context in which Dask's own `compute` does not import `distributed` to look for a client either."""
    return nullcontext() if active_client() else dask.config.set(scheduler=active_scheduler())


def worker_count() -> int:
    """How many tasks can run at once."""
    if client := active_client():
        return max(1, sum(client.nthreads().values()))
    return 1 if active_scheduler() is dask.local.get_sync else int(dask.config.get("num_workers", None) or CPU_COUNT)


def run(function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None) -> list[Result]:
    """Call `function` on each item, a task for each, and return the results in order."""
    if items and (job := Job.on_cluster()):
        with job:
            return job.fetch(job.map(function, items), label)
    return _run_on_threads(partial(_on_each, function), [[item] for item in items], label, None)


def run_here(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `run`, but in this process even if there is a cluster, for tasks that fill an array in its memory."""
    with here():
        return run(function, items)


def here() -> Any:
    """A context in which tasks run in this process, even if there is a cluster."""
    return dask.config.set(scheduler="threads") if active_client() else nullcontext()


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
    function: Callable[[Item], Iterator[Result]],
    items: Iterable[Item],
    label: str | None,
    ahead: int,
    most_workers: int | None = None,
) -> Generator[Result, None, None]:
    """Yield all that `function` yields for each item, in order, while later items are worked on.

    A graph would keep every result until its end. Here a task waits once it is so many results `ahead` of the reader.
    Items are taken in the caller's thread, only as tasks are started for them.
    """
    job = Job.on_cluster()
    total, waiting = len(items) if isinstance(items, Sized) else None, iter(items)
    if total == 1 and not job:
        yield from function(next(waiting))
        return
    produce, workers = job.streaming(function) if job else function, min(worker_count(), most_workers or sys.maxsize)
    with progress_bar(label, total) as progress, ThreadPoolExecutor(workers) as pool, job or nullcontext():

        def fill(queue: Queue[Any], item: Item) -> None:
            try:
                with heeding(lambda: progress.cancelled):
                    for result in while_wanted(produce(item)):
                        queue.put(result)
            finally:
                queue.put(_END)

        def start(item: Item) -> tuple[Queue[Any], Future[None]]:
            queue: Queue[Any] = Queue(ahead)
            return queue, pool.submit(fill, queue, item)

        running: deque[tuple[Queue[Any], Future[None]]] = deque()
        try:
            running.extend(map(start, islice(waiting, workers + 1)))
            for _ in while_wanted(progress.each(iter(running.__len__, 0))):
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


def near(place: Location, function: Callable[[], Result]) -> Result:
    """Call a function that streams bulk data to a place. If that is distant storage, a cluster's worker makes the call.

    The function may start tasks of its own. What it logs is logged here once it ends.
    """
    if not (place.is_distant and (job := Job.on_cluster())):
        return function()
    with job:
        return job.delegate(function)


def side_by_side(functions: Sequence[Callable[[], Any]], is_alone: bool) -> list[Any]:
    """Call the steps of one task, in order. If it is a local job's only task, idle cores take some of them."""
    helpers = min(worker_count(), len(functions)) - 1 if is_alone and not active_client() else 0
    results, waiting = [None] * len(functions), iter(list(enumerate(functions)))

    def work() -> None:
        for at, function in waiting:
            results[at] = function()

    others = [_helpers(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        wait(others := [other for other in others if not other.cancel()])
    for other in others:
        other.result()
    return results


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """A new thread takes a millisecond to start and to reach an idle core. A forked process needs its own."""
    return ThreadPoolExecutor(CPU_COUNT)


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
    scheduler = active_scheduler()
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
    with heeding(lambda: progress.cancelled):
        return function(progress.each(items))
