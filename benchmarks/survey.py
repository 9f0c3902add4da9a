"""Time every command and public function on shapes that nothing was tuned on, and add the rows to survey.tsv.

    python benchmarks/survey.py [--jobs NAME ...] [--shapes NAME ...] [--sizes NAME ...] [--ways NAME ...]

Each shape (surveyed/shapes.py) has three sizes, a factor of ten apart. A job is run in three ways:

    call     the function, on every shape of its kind at every size, beside its peer, with a check that both agree
    command  the command with its tables and plots, at every size of one shape, which changes from job to job
    cluster  the function on MinIO with two workers, at every size of one other shape

--crossed gives the last two every shape as well. `demo` makes its own input. Rows that the table already has are
skipped, so a run resumes; delete the table to measure afresh. The exit status is 1 if a row notes a failure.

zgeno, its commands too, and the peers that are libraries run in this warm process, which opens the store anew for each
run. Their memory is the peak above what the process held before, summed with the workers'. Other peers are whole
processes. A figure is of one run, repeated if it was a job's first or if it imported, compiled or prepared anything.
Either side is stopped after some CPU seconds, which its row then notes. Needs Linux, and the peers that run.py names.
"""

import argparse
import csv
import ctypes
import gc
import io
import logging
import os
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from itertools import groupby, product
from pathlib import Path

import measuring

measuring.restart_without_handicaps()

import dask  # noqa: E402
import psutil  # noqa: E402
import pyarrow  # noqa: E402
from cases.cloud import uploaded  # noqa: E402
from cases.cluster import _cluster  # noqa: E402
from numba.core.event import install_recorder  # noqa: E402
from surveyed import cohorts, contacts, sequences, shapes  # noqa: E402
from surveyed.jobs import Job  # noqa: E402

import zgeno  # noqa: E402
from zgeno.cli.main import run  # noqa: E402
from zgeno.store.locations import Location  # noqa: E402

TABLE = Path(__file__).with_name("survey.tsv")
KEYS = "way", "shape", "size", "job"
COLUMNS = *KEYS, "seconds", "cpu", "MB", "peer", "peer_seconds", "peer_cpu", "peer_MB", "note"
WAYS = "call", "command", "cluster"
KINDS = {
    shapes.Cohort: (cohorts.Genotypes, cohorts.JOBS),
    shapes.Map: (contacts.Pairs, contacts.JOBS),
    shapes.Records: (sequences.Texts, sequences.JOBS),
}
OUR_CAP, PEER_CAP = 60, 8  # CPU seconds
processes, clients, warm = [psutil.Process()], [], set()


class Capped(BaseException):
    pass


def stop(*_):
    raise Capped


def cells(crossed):
    for way, (kind, (_, jobs)) in product(WAYS, KINDS.items()):
        names = [name for name, shape in shapes.SHAPES.items() if isinstance(shape(1), kind)]
        own = [name for name, job in jobs.items() if (job.command if way == "command" else job.call)]
        for shape, size, (turn, job) in product(names, shapes.SIZES, enumerate(own, WAYS.index(way))):
            whole = [name for name in names if jobs[job].suits(shapes.SHAPES[name](shapes.SIZES["large"]))]
            chosen = crossed or way == "call" or shape == whole[turn % len(whole)]
            if chosen and jobs[job].suits(shapes.SHAPES[shape](shapes.SIZES[size])):
                yield way, shape, size, job


def used():
    """CPU seconds so far, with those of the children that have ended."""
    return time.process_time() + sum(os.times()[2:4]) + sum(sum(own.cpu_times()[:2]) for own in processes[1:])


def peak():
    return sum(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{own.pid}/status").read_text())[1]) for own in processes)


def measured(job, cap):
    """The job's result, or `Capped`; then its seconds, CPU seconds and megabytes."""
    gc.collect()
    gc.freeze()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    for own in processes:
        Path(f"/proc/{own.pid}/clear_refs").write_text("5")  # resets the peak
    held, spent, start = peak(), used(), time.perf_counter()
    signal.setitimer(signal.ITIMER_PROF, cap)
    try:
        result = job()
    except Capped:
        result = Capped
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return result, time.perf_counter() - start, used() - spent, (peak() - held) * 1024 / 1e6


def imported():
    """How many modules this process and the workers hold."""
    return len(sys.modules), [client.run(lambda: len(sys.modules)) for client in clients]


def warmly(job, given, key, cap):
    for _ in range(5):
        before = imported(), len(vars(given)), key in warm
        if clients:
            given.clear()
        with install_recorder("numba:compile") as compiled:
            figures = measured(partial(job, given), cap)
        warm.add(key)
        if not compiled.buffer and before == (imported(), len(vars(given)), True):
            return figures
    raise RuntimeError("Each run compiles or imports again.")


def commands(lines, given):
    for line in lines.format(i=given).split(";"):
        with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()) as said:
            assert not run(line.split()), said.getvalue()


def peer_figures(job, given):
    if callable(job.peer):
        return job.peer.__name__, *warmly(job.peer, given, job.peer, PEER_CAP)
    runner = measuring.command("bash", "-ec", f"ulimit -t {PEER_CAP}; {job.peer.format(i=given)}")

    def whole():
        try:
            runner()
        except SystemExit as failure:
            if not re.search("status 137|signal 9", str(failure)):
                raise RuntimeError(failure) from None
            return Capped

    return job.peer.split()[0], *measured(whole, 0)[:3], measuring.peaks.get(runner, 0) / 1e6 or None


def figures_of(job, given, way, with_peer):
    """Yield the row's columns as they are measured, so that a failure keeps those before it."""
    work = partial(commands, job.command) if way == "command" else job.call
    ours, *figures = warmly(work, given, (way, job), OUR_CAP)
    yield from zip(("seconds", "cpu", "MB"), figures, strict=True)
    if ours is Capped:
        yield "note", f"stopped at {OUR_CAP} CPU s"
    elif with_peer and way == "call" and job.peer and job.peer_suits(given.shape):
        name, theirs, *figures = peer_figures(job, given)
        yield from zip(("peer", "peer_seconds", "peer_cpu", "peer_MB"), (name, *figures), strict=True)
        if theirs is Capped:
            yield "note", f"peer stopped at {PEER_CAP} CPU s"
        else:
            job.agree(given, ours, *[theirs] * callable(job.peer))


def record(table, cell, figures):
    row = dict(zip(KEYS, cell, strict=True))
    try:
        row.update(figures)
    except Exception as error:
        traceback.print_exc(-2)
        row["note"] = f"failed: {type(error).__name__}"
    texts = [f"{float(f'{own:.3g}'):g}" if isinstance(own := row.get(name), float) else own or "" for name in COLUMNS]
    with table.open("a") as file:
        print(*texts, sep="\t", file=file)
    print(*texts, sep="\t", flush=True)


@contextmanager
def on_cluster():
    """Give a bucket, with two workers at hand."""
    with ExitStack() as stack:
        bucket = stack.enter_context(uploaded(Path(__file__).with_name("surveyed")))
        client = stack.enter_context(_cluster(2))
        stack.enter_context(client.as_current())
        stack.enter_context(dask.config.set(scheduler="distributed"))
        processes.extend(map(psutil.Process, client.run(os.getpid).values()))
        clients.append(client)
        yield bucket


def input_of(data, shape, size, place):
    own = shapes.SHAPES[shape](shapes.SIZES[size])
    make, jobs = KINDS[type(own)]
    name = re.sub(r"\W+", "_", f"{shape} {size}")
    return make(own, data / "survey" / name, f"{place}/{name}"), jobs


def survey(wanted, data, table, with_peers):
    for way, own in groupby(wanted, lambda cell: cell[0]):
        with on_cluster() if way == "cluster" else tempfile.TemporaryDirectory(dir=data) as place:
            for (shape, size), some in groupby(own, lambda cell: cell[1:3]):
                if shape == "its own":
                    demo = Job(lambda _: zgeno.demo(overwrite=True), "demo --overwrite")
                    record(table, next(some), figures_of(demo, demo, way, False))
                    continue
                given, jobs = input_of(data, shape, size, place)
                if way == "cluster":
                    given.source = f"{given.place}/{given.file.name}"
                    Location.of(given.source).fs.put(str(given.file), given.source)
                else:
                    Path(given.place).mkdir()
                for cell in some:
                    record(table, cell, figures_of(jobs[cell[3]], given, way, with_peers))
                shutil.rmtree(given.place, ignore_errors=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for key in KEYS:
        parser.add_argument(f"--{key}s", nargs="+", default=[""], metavar="NAME", help="those that begin so")
    parser.add_argument("--crossed", action="store_true", help="run commands and the cluster on every shape")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--prepare", action="store_true", help="only make the inputs")
    parser.add_argument("--data", type=Path, default=Path(__file__).with_name("data"), help="where to keep inputs")
    parser.add_argument("--table", type=Path, default=TABLE)
    arguments = parser.parse_args()
    data, table = arguments.data.resolve(), arguments.table.resolve()
    every = [*cells(arguments.crossed), *((way, "its own", "usual", "demo") for way in WAYS[:2])]
    starts = [tuple(getattr(arguments, f"{key}s")) for key in KEYS]
    wanted = sorted(
        (cell for cell in every if all(map(str.startswith, cell, starts))), key=lambda own: WAYS.index(own[0])
    )
    if arguments.prepare:
        for shape, size in {cell[1:3] for cell in wanted if cell[1] in shapes.SHAPES}:
            input_of(data, shape, size, None)
        sys.exit()
    if not table.exists():
        table.write_text("\t".join(COLUMNS) + "\n")
    done = {tuple(row[:4]) for row in csv.reader(table.read_text().splitlines(), delimiter="\t")}
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGPROF, stop)
    data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        os.chdir(scratch)
        survey([cell for cell in wanted if cell not in done], data, table, not arguments.no_peers)
    sys.exit("\tfailed: " in table.read_text())
