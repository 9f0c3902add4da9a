"""Running tasks as a Dask graph: on threads, or on the active `distributed.Client`."""

from __future__ import annotations

import sys
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from queue import Empty, Queue
from typing import Any, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

Item = TypeVar("Item")
Result = TypeVar("Result")

_END = object()


class Progress:
    """Counts a job's steps for its bar, and stops its long tasks once another has failed."""

    def __init__(self, advance: Callable[[], None] | None = None) -> None:
        self._advance = advance
        self.cancelled = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()  # the bar stays in the process that draws it

    def each(self, items: Sequence[Item]) -> Iterator[Item]:
        for item in items:
            if self.cancelled:
                raise CancelledError
            yield item
            if self._advance:
                self._advance()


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


def worker_count() -> int:
    """How many tasks can run at once."""
    if client := _client():
        return max(1, sum(client.nthreads().values()))
    return 1 if _scheduler() is dask.local.get_sync else int(dask.config.get("num_workers", None) or CPU_COUNT)


def run(function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None) -> list[Result]:
    """Call `function` on each item, a task for each, and return the results in order."""
    return _run_tasks(partial(_on_each, function), [[item] for item in items], label, None)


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
    return _run_tasks(function, [items[lane::lanes] for lane in range(lanes)], label, max(1, workers // lanes))


def in_order(
    function: Callable[[Item], Iterator[Result]], items: Sequence[Item], label: str | None, ahead: int
) -> Generator[Result, None, None]:
    """Yield all that `function` yields for each item, in order, while later items are worked on.

    A graph would keep every result until its end. Here a task waits once it is so many results `ahead` of the reader.
    """
    client, workers = _client(), worker_count()
    if len(items) == 1 and not client:
        yield from function(items[0])
        return
    with progress_bar(label, len(items)) as progress, ThreadPoolExecutor(workers) as pool:

        def fill(queue: Queue[Any], item: Item) -> None:
            try:
                results = client.submit(_listed, function, item, pure=False).result() if client else function(item)
                for result in results:
                    if progress.cancelled:
                        break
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
            for queue, task in running:
                while not task.cancel() and not task.done():
                    with suppress(Empty):
                        queue.get(timeout=0.01)


def _listed(function: Callable[[Item], Iterator[Result]], item: Item) -> list[Result]:
    return list(function(item))


def compute_within_task(collection: Any) -> Any:
    """Compute a Dask collection in the calling task's own thread, unless a cluster already holds its data."""
    if not dask.is_dask_collection(collection):
        return collection
    futures_of = getattr(sys.modules.get("distributed"), "futures_of", None)  # another thread may be importing it
    return collection.compute(scheduler=None if futures_of and futures_of(collection) else "synchronous")


def _on_each(function: Callable[[Item], Result], items: Iterator[Item]) -> Result:
    (result,) = map(function, items)
    return result


def _task(function: Callable[[Iterator[Item]], Result], items: Sequence[Item], progress: Progress) -> Result:
    return function(progress.each(items))


def _run_tasks(
    function: Callable[[Iterator[Item]], Result], shares: list[Any], label: str | None, blas_threads: int | None
) -> list[Result]:
    name = f"zgeno-{uuid.uuid4().hex}"
    scheduler = _scheduler()
    with ExitStack() as stack:
        total = None if _client() else sum(map(len, shares))
        progress = stack.enter_context(progress_bar(label, total))
        graph = {(name, i): (partial(_task, function, share, progress),) for i, share in enumerate(shares)}
        if scheduler is dask.threaded.get:
            if blas_threads:
                from threadpoolctl import threadpool_limits

                stack.enter_context(threadpool_limits(blas_threads, user_api="blas"))
            # Dask reports a failure while other tasks still run. Leaving a pool of our own waits for them,
            # so that none writes after its caller has cleaned up.
            scheduler = partial(scheduler, pool=stack.enter_context(ThreadPoolExecutor(worker_count())))
        stack.callback(setattr, progress, "cancelled", True)
        return list(scheduler(graph, list(graph)))
