"""Clusters and large cohorts: two worker processes beside one, a graph of many chunks, and 20,000 samples."""

import pickle
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from operator import attrgetter

import numpy as np
import xarray as xr
from measuring import ZGENO, command, medians, peaks, report

import zgeno
from zgeno.store import parallel
from zgeno.variants.views import view_of


@contextmanager
def _cluster(workers):
    """Workers are started by their own command, since ones that were spawned would run the main script again."""
    from distributed import Client, LocalCluster  # not at the top, or local cases would look for a client

    scheduler = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, **scheduler) as cluster, Client(cluster, set_as_default=False) as client:
        options = f"--nworkers {workers} --nthreads 1 --memory-limit 4GB --host 127.0.0.1 --no-dashboard"
        words = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, *options.split()]
        with subprocess.Popen([*words, "--dashboard-address", "127.0.0.1:0"], stderr=subprocess.DEVNULL) as process:
            try:
                client.wait_for_workers(workers, timeout=60)
                yield client
            finally:
                process.terminate()


def two_workers(inputs):
    """Beside each ratio is the machine's own ceiling: two workers that each do the whole job alone, against one."""
    import dask

    wgs, mouse = zgeno.open_dataset(inputs.wgs_store), zgeno.open_dataset(inputs.store(inputs.mouse))
    source, pheno = inputs.wgs, inputs.mouse.with_suffix(".tsv")

    def importing(name):
        zgeno.import_variants(source, name, overwrite=True)
        return zgeno.open_dataset(name)

    # Each job, and the numbers by which its two results are compared.
    jobs = {
        "Import `wgs`": (importing, lambda ds: zgeno.allele_frequencies(ds).variant_allele_count),
        "GCTA kinship, `wgs`": (lambda name: zgeno.kinship(wgs), np.asarray),
        "LOCO scan, `mouse`": (lambda name: zgeno.gwas(mouse, "trait1", pheno=pheno), attrgetter("neg_log_10_p_value")),
    }
    with ExitStack() as stack:
        clients = {workers: stack.enter_context(_cluster(workers)) for workers in (2, 1)}
        for label, (job, numbers) in jobs.items():
            results = {}

            def on(workers, job=job, results=results):
                with clients[workers].as_current(), dask.config.set(scheduler="distributed"):
                    results[workers] = job(f"workers{workers}.zarr")

            def alone(number, job=job):
                with dask.config.set(scheduler="synchronous"):
                    job(f"copy{number}.zarr")

            def copies(count, alone=alone):
                with clients[2].as_current(), dask.config.set(scheduler="distributed"):
                    parallel.run(alone, range(count))

            times = medians(lambda: on(2), lambda: on(1), lambda: copies(2), lambda: copies(1), repeats=3)
            np.testing.assert_allclose(numbers(results[2]), numbers(results[1]), atol=1e-6)
            report(f"{label}, two workers", times[0], "one worker", times[1], 1.7)
            report("The ceiling: two copies side by side", times[2], "in turn", 2 * times[3], None)


def frequency_graph(inputs):
    """The graph depends only on metadata, so a small store is described as a large one."""
    view = view_of(zgeno.open_dataset(inputs.store(inputs.mouse)).call_genotype.variable)
    spec = replace(view.spec, shape=(8192 * 100_000, 4000, 2), chunks=(8192, 4000, 2))

    def build():
        calls = replace(view, spec=spec, token="many").to_dask()
        ds = xr.Dataset({"call_genotype": (spec.dims, calls)}, {"alleles": [0, 1]})
        return dict(zgeno.allele_frequencies(ds).__dask_graph__())

    size = sum(len(pickle.dumps(task)) for task in build().values())
    report("Frequency graph of 100,000 chunks, building", medians(build, repeats=3)[0], "limit", 2, 1)
    report("The same, each task pickled apart", size, "limit", 10_000_000, 1, "bytes")


def _write_cohort(path, samples=20_000, variants=16_384):
    """Common, unlinked variants in three populations: far more carriers in a chunk than sequence has."""
    rng, populations = np.random.default_rng(2), np.arange(2 * samples) // 2 % 3
    with open(path, "wb") as file, subprocess.Popen(["bgzip", "-l1", "-@2"], stdin=subprocess.PIPE, stdout=file) as out:
        names = "\t".join(f"S{number}" for number in range(samples))
        out.stdin.write(
            f"##fileformat=VCFv4.3\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n".encode()
        )
        reference = np.frombuffer(b"\t0|0" * samples, np.uint8)
        for variant in range(variants):
            frequencies = (rng.uniform(0.05, 0.5) + rng.normal(0, 0.05, 3)).astype(np.float32)
            text = reference.copy()
            text[1::2] += rng.random(2 * samples, np.float32) < frequencies[populations]
            out.stdin.write(f"1\t{variant + 1}\t.\tA\tC\t.\t.\t.\tGT".encode() + text.tobytes() + b"\n")


def large_cohort(inputs):
    source = inputs._made("twenty_thousand.vcf.gz", _write_cohort)
    importing = command(*ZGENO, "import", source, "-o", "large.zarr", "--overwrite")
    components = command(*ZGENO, "pca", "large.zarr", "-k", 2, "-o", "large", "--overwrite")
    importing()
    components()
    scores = np.loadtxt("large.scores.tsv", skiprows=1, usecols=(1, 2))
    within = sum(scores[population::3].var(axis=0) for population in range(3)) / 3
    assert (within < 0.05 * scores.var(axis=0)).all()
    report("Import 20,000 x 16,384, memory", peaks[importing] / 1e9, "limit", 4, 1, "GB")
    report("Its PCs, memory", peaks[components] / 1e9, "limit", 4, 1, "GB")


CASES = two_workers, frequency_graph, large_cohort
