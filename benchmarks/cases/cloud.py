"""Stores on MinIO behind a proxy: scans with 30 ms added to each request, and a query's requests beside vcztools'.

Needs minio and vcztools on the PATH.
"""

import gc
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from measuring import ZGENO, command, report

import zgeno
from zgeno.store.locations import Location

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from tests.servers import Proxy, round_trips, running_minio

DELAY, REPEATS = 0.03, 5
REGION = "1:500001-510000"
SCANS = {
    "export": lambda ds: zgeno.export(ds, "/dev/null"),
    "kinship": zgeno.kinship,
    "frequencies": lambda ds: zgeno.allele_frequencies(ds).variant_allele_count.values,
    "mean DP through Dask": lambda ds: zgeno.masked(ds, "DP").mean().values,
}


@contextmanager
def uploaded(store):
    with tempfile.TemporaryDirectory() as folder, running_minio(Path(folder)) as endpoint:
        place = Location.of("s3://benchmark/store.zarr", {"endpoint_url": endpoint})
        place.fs.mkdir("benchmark")
        place.fs.put(f"{store}/", place.path, recursive=True)
        yield place.name


def time_scan(name, url, *options):
    """For each set of options in turn, the median seconds of the scan alone and with the opening."""

    def timed(own):
        gc.collect()  # a dataset that still lived would share what it has fetched
        began = time.perf_counter()
        ds = zgeno.open_dataset(url, storage_options=own)
        opened = time.perf_counter()
        SCANS[name](ds)
        return time.perf_counter() - np.array([opened, began])

    return np.median([list(map(timed, options)) for _ in range(1 + REPEATS)][1:], axis=0)


def latency(inputs):
    with (
        uploaded(inputs.store(inputs.reads)) as url,
        Proxy() as near,
        Proxy(DELAY) as far,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart,  # from the proxies' threads
    ):
        for name in SCANS:
            times = apart.submit(time_scan, name, url, far.options, near.options).result()
            for work, (delayed, direct) in zip(("Scan", "Open and scan"), times.T, strict=True):
                report(f"{work} `reads` with 30 ms a request, {name}", delayed, "without", direct, 1 / 1.5)


def requests(inputs):
    for name in ("reads", "wgs"):
        with uploaded(inputs.store(getattr(inputs, name))) as url, Proxy(0.3) as proxy:
            query = [url, "-H", "-r", REGION, "--storage-option", f"endpoint_url={proxy.url}"]
            command(*ZGENO, "export", *query, "-o", "ours.vcf", "--overwrite")()
            ours = proxy.taken()
            command("vcztools", "view", *query, "--backend-storage", "fsspec", "-o", "theirs.vcf")()
            theirs = proxy.taken()
        places = [
            [line.split()[:5] for line in Path(own).read_text().splitlines()] for own in ("ours.vcf", "theirs.vcf")
        ]
        assert places[0] == places[1] != []
        work = f"Open `{name}` and export 10 kb"
        report(f"{work}, bytes", *_beside(ours, theirs, lambda own: sum(request.bytes for request in own)), "bytes")
        for label, measure in (("requests", len), ("round trips", round_trips)):
            print(f"| {work}, {label} | {measure(ours)} | vcztools {measure(theirs)} | | |", flush=True)


def _beside(ours, theirs, measure):
    return measure(ours), "vcztools", measure(theirs), None


CASES = (latency, requests)
