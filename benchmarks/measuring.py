"""Running both sides of a comparison, and printing its row."""

import os
import statistics
import subprocess
import sys
import time

THREADS = 2
ZGENO = [sys.executable, "-m", "zgeno"]
PLINK2 = ["plink2", "--threads", THREADS]
# In `--glm` and `--pca approx`, BLAS's threads would fight plink2's own, and slow it up to fourfold.
PLINK2_ONE_BLAS = ["env", "OPENBLAS_NUM_THREADS=1", *PLINK2]
rows, peaks = [], {}


def restart_without_handicaps():
    """These variables slow one side or both. They are read when a process starts, so start again without them."""
    handicaps = "PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
    settings = {"OPENBLAS_NUM_THREADS": str(THREADS), "DASK_NUM_WORKERS": str(THREADS)}
    environment = {key: value for key, value in os.environ.items() if key not in handicaps} | settings
    if dict(os.environ) != environment:
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)


def command(*words):
    """A runner of a whole process, which notes its peak memory in bytes."""

    def run():
        # GNU time is a small parent, so the child's peak does not start from this process's memory.
        done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, words)], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{words} failed:\n{done.stdout}{done.stderr}")
        if run in peaks and "Compiling kernels" in done.stderr:
            sys.exit(f"{words} compiled again on a later run.")
        peaks[run] = 1024 * int(done.stderr.split()[-1])

    return run


def medians(*jobs, repeats):
    """Take turns, after one untimed round that fills caches."""
    times = [[] for _ in jobs]
    for _ in range(1 + repeats):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def report(work, ours, peer, theirs, target, unit="s"):
    shown = {"s": "{:.3g} s", "bytes": "{:,.0f} bytes", "GB": "{:.2f} GB"}[unit].format
    rows.append(target is None or theirs / ours >= target)
    goal = "" if target is None else f"{target:g}x" + ("" if rows[-1] else ", missed")
    print(f"| {work} | {shown(ours)} | {peer} {shown(theirs)} | {theirs / ours:.2f}x | {goal} |", flush=True)
