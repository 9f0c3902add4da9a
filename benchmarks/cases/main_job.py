"""Genotypes: their size, import and decoding, and the statistics."""

import shutil
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from measuring import PLINK2, ZGENO, command, medians, peaks, report

import zgeno

# SeqArray 1.53 with LZMA, which is not packaged for Debian: genotype bytes, and seconds to decode on one core.
SEQARRAY_BYTES = {"wgs": 11_750_000, "thousand_genomes": 183_772, "reads": 633_739}
SEQARRAY_DECODE = 1.8


def size(inputs):
    for name, label, target in (("wgs", "wgs", 2.5), ("thousand_genomes", "1kg", 1.6), ("reads", "reads", 1.2)):
        arrays = zgeno.info(inputs.store(getattr(inputs, name)))["arrays"]
        stored = sum(array["bytes"] for key, array in arrays.items() if key.startswith("call_genotype"))
        report(f"Genotypes and phase, `{label}`", stored, "SeqArray", SEQARRAY_BYTES[name], target, "bytes")


def importing(inputs):
    ours = command(*ZGENO, "import", inputs.wgs, "-o", "imported.zarr", "--overwrite")
    times = medians(ours, command(*PLINK2, "--vcf", inputs.wgs, "--out", "imported"), repeats=7)
    command(*PLINK2, "--pfile", "imported", "--freq", "--out", "imported")()
    same_frequencies(zgeno.allele_frequencies(zgeno.open_dataset("imported.zarr")), "imported.afreq")
    report("Import `wgs`, command", times[0], "plink2", times[1], 2)
    report("Import `wgs`, memory", peaks[ours] / 1e9, "limit", 1, 1, "GB")


def million(inputs):
    ours = command(*ZGENO, "import", inputs.million, "-o", "million.zarr", "--overwrite")
    ours()
    ds = zgeno.open_dataset("million.zarr")
    assert (zgeno.allele_frequencies(ds).variant_allele_number.values == 2_000_000).sum() == 2000
    report("Import 1,000,000 x 2,000, memory", peaks[ours] / 1e9, "limit", 4, 1, "GB")


def decode(inputs):
    ds = zgeno.open_dataset(inputs.wgs_store)
    with dask.config.set(num_workers=1):
        direct = medians(lambda: zgeno.read_genotypes(ds), repeats=7)[0]
        through_dask = medians(lambda: ds.call_genotype.values, repeats=3)[0]
    assert np.array_equal(zgeno.read_genotypes(ds), ds.call_genotype.values)
    report("Decode `wgs` to int8, one core, `read_genotypes`", direct, "SeqArray", SEQARRAY_DECODE, 5)
    report("The same through Dask, `.values`", through_dask, "SeqArray", SEQARRAY_DECODE, None)


def same_frequencies(ours, path):
    theirs = pd.read_csv(path, sep="\t", dtype={"ALT_FREQS": str}).ALT_FREQS.str.partition(",")[0].astype(float)
    np.testing.assert_allclose(ours.variant_allele_frequency[:, 1], theirs, atol=1e-6)


def frequencies(inputs):
    half = zgeno.open_dataset(inputs.wgs_store).sample_id.values[::2]
    Path("half.txt").write_text("\n".join(half))
    for label, samples, options, target in (("", None, [], 2), (", half the samples", half, ["--keep", "half.txt"], 1)):

        def ours(samples=samples):
            return zgeno.allele_frequencies(
                zgeno.select(zgeno.open_dataset(inputs.wgs_store), samples=samples)
            ).compute()

        times = medians(
            ours, command(*PLINK2, "--pfile", inputs.wgs_pgen, "--freq", *options, "--out", "f"), repeats=21
        )
        same_frequencies(ours(), "f.afreq")
        report(f"Frequencies, `wgs`{label}, call", times[0], "plink2", times[1], target)
    ours = command(*ZGENO, "freq", inputs.wgs_store, "-o", "f.tsv", "--overwrite")
    times = medians(ours, command(*PLINK2, "--pfile", inputs.wgs_pgen, "--freq", "--out", "f"), repeats=3)
    report("Frequencies, `wgs`, command", times[0], "plink2", times[1], None)


def kinship(inputs):
    ours = command(*ZGENO, "kinship", inputs.wgs_store, "-o", "k.npy", "--overwrite")
    theirs = command(*PLINK2, "--pfile", inputs.wgs_pgen, "--mac", 1, "--make-rel", "square", "bin", "--out", "k")
    times = medians(ours, theirs, repeats=1)
    # The two differ only at the few sites of three or more alleles, where plink2 treats each allele apart.
    assert np.corrcoef(np.load("k.npy").ravel(), np.fromfile("k.rel.bin"))[0, 1] > 0.99999
    report("GCTA kinship, `wgs`, command", times[0], "plink2", times[1], 5)


def pca(inputs):
    ours = command(*ZGENO, "pca", inputs.wgs_store, "-o", "p", "--overwrite")
    theirs = command(*PLINK2, "--pfile", inputs.wgs_pgen, "--maf", 0.01, "--pca", 10, "--out", "p")
    times = medians(lambda: zgeno.pca(zgeno.open_dataset(inputs.wgs_store)), ours, theirs, repeats=5)
    scores = [pd.read_csv(name, sep="\t").filter(like="PC").to_numpy() for name in ("p.scores.tsv", "p.eigenvec")]
    assert abs(np.sum(scores[0] * scores[1], axis=0)[:2]).min() > 0.9999
    report("10 exact PCs with loadings, `wgs`, call", times[0], "plink2", times[2], 2.5)
    report("10 exact PCs and their plot, `wgs`, command", times[1], "plink2", times[2], 1.5)


def loco(inputs):
    options = "--pheno", inputs.mouse.with_suffix(".tsv"), "--trait", "trait1", "--no-plots", "--overwrite"
    ours = command(*ZGENO, "gwas", inputs.store(inputs.mouse), "-o", "g", *options)
    theirs = command("jamma", "-bfile", inputs.mouse.with_suffix(""), "-lmm", 1, "-loco", "--no-telemetry", "-o", "g")
    times = medians(ours, theirs, repeats=5)
    both = pd.read_csv("g.trait1.tsv", sep="\t").merge(
        pd.read_csv("output/g.assoc.txt", sep="\t"), left_on="variant_id", right_on="rs"
    )
    assert len(both) == 10_768
    np.testing.assert_allclose(both.neg_log_10_p_value, -np.log10(both.p_wald), atol=1e-3)
    report("LOCO scan, `mouse`, command", times[0], "JAMMA", times[1], 2)


def demo(inputs):
    shutil.rmtree("kernels", ignore_errors=True)
    job = command("env", f"NUMBA_CACHE_DIR={Path('kernels').resolve()}", *ZGENO, "demo")
    for label, limit in (("first run, compiling", 90), ("later runs", 10)):
        start = time.perf_counter()
        job()
        report(f"`zgeno demo`, {label}", time.perf_counter() - start, "limit", limit, 1)


def start_up(inputs):
    ds = zgeno.open_dataset(store := inputs.wgs_store)
    middle = ds.isel(variants=ds.sizes["variants"] // 2)
    site = f"{ds.contig_id.values[middle.variant_contig.values]}:{middle.variant_position.values}"
    for label, words, limit in (
        ("`import zgeno`", (sys.executable, "-c", "import zgeno"), 0.2),
        ("`zgeno --help`", (*ZGENO, "--help"), 0.2),
        ("`zgeno info`, `wgs`", (*ZGENO, "info", store), 0.6),
        ("`zgeno export` of one site, `wgs`", (*ZGENO, "export", store, "-r", site), 1),
    ):
        report(label, *medians(command(*words), repeats=9), "limit", limit, 1)


CASES = size, importing, million, decode, frequencies, kinship, pca, loco, demo, start_up
