"""Relatedness and population structure: KING, pruning, Fst, and the components of 20,000 samples."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from cases.cluster import _write_cohort
from measuring import PLINK2, PLINK2_ONE_BLAS, ZGENO, command, medians, peaks, report

import zgeno


def king(inputs):
    store, plink2 = inputs.wgs_store, (*PLINK2, "--pfile", inputs.wgs_pgen, "--out", "k")

    def ours():
        return zgeno.kinship(zgeno.open_dataset(store), "king")

    whole = command(*ZGENO, "kinship", store, "--method", "king", "-o", "k.npy", "--overwrite")
    times = medians(ours, whole, command(*plink2, "--make-king", "square", "bin"), repeats=3)
    np.testing.assert_allclose(ours().values.ravel(), np.fromfile("k.king.bin"), atol=1e-9)
    report("KING, `wgs`, call", times[0], "plink2", times[2], 2)
    report("KING, `wgs`, command", times[1], "plink2", times[2], None)


def pruning(inputs):
    """Each side may keep other variants, so both sets are checked against the threshold."""
    store, ids = inputs.wgs_store, zgeno.open_dataset(inputs.wgs_store).variant_id.values
    for label, options, words in [
        ("500 kb, MAF 1%", {}, "--maf 0.01 --indep-pairwise 500kb 0.2"),
        ("50 variants, MAF 1%", {"window_variants": 50}, "--maf 0.01 --indep-pairwise 50 1 0.2"),
        ("50 variants, all", {"window_variants": 50, "min_maf": 0}, "--indep-pairwise 50 1 0.2"),
    ]:

        def ours(options=options):
            return zgeno.prune(zgeno.open_dataset(store), **options)

        times = medians(ours, command(*PLINK2, "--pfile", inputs.wgs_pgen, *words.split(), "--out", "l"), repeats=5)
        kept = ours().values, pd.Index(ids).isin(Path("l.prune.in").read_text().split())
        assert kept[0].sum() > 0.9 * kept[1].sum()
        for own in kept if not options else ():
            chosen = zgeno.select(zgeno.open_dataset(store), variants=own, max_alleles=2)
            assert not zgeno.ld(chosen, 0.200001).sizes["pairs"]
        report(f"Pruning `wgs`, {label}, call", times[0], "plink2", times[1], 1)


def fst(inputs):
    names = zgeno.open_dataset(store := inputs.wgs_store).sample_id.values
    labels = np.array(["AFR", "EUR", "EAS"])[3 * np.arange(len(names)) // len(names)]
    pd.DataFrame({"#IID": names, "population": labels}).to_csv("populations.tsv", sep="\t", index=False)
    for method, label in ("wc", "Weir and Cockerham's"), ("hudson", "Hudson's"):

        def ours(method=method, **options):
            return zgeno.fst(
                zgeno.select(zgeno.open_dataset(store), **options), groups="populations.tsv", method=method
            )

        words = f"--pheno populations.tsv --fst population method={method} --out f"
        times = medians(ours, command(*PLINK2, "--pfile", inputs.wgs_pgen, *words.split()), repeats=9)
        # For Weir and Cockerham's, plink2 gives a site of three or more alleles twice the weight that their paper does.
        command(*PLINK2, "--pfile", inputs.wgs_pgen, "--max-alleles", 2, *words.split())()
        paired = ours(max_alleles=2).pair_fst.to_pandas()
        for one, other, value in pd.read_csv("f.fst.summary", sep="\t").to_numpy():
            np.testing.assert_allclose(paired.loc[one, other], value, rtol=1e-5)
        report(f"{label} Fst, `wgs`, call", times[0], "plink2", times[1], 1)


def _large(inputs):
    """The store and the PGEN files of 20,000 samples."""
    source, pgen = inputs._made("twenty_thousand.vcf.gz", _write_cohort), inputs.folder / "twenty_thousand"
    if not pgen.with_suffix(".pgen").exists():
        command(*PLINK2, "--vcf", source, "--make-pgen", "--out", pgen)()
    return inputs.store(source), pgen


def large_pca(inputs):
    store, pgen = _large(inputs)
    ours = command(*ZGENO, "pca", store, "-o", "p", "--overwrite")
    theirs = command(*PLINK2_ONE_BLAS, "--pfile", pgen, "--maf", 0.01, "--pca", 10, "approx", "--out", "p")
    times = medians(ours, theirs, repeats=1)
    report("10 PCs of 20,000 x 16,384 and their plot, command", times[0], "plink2 `approx`", times[1], 2)
    report("The same, memory", peaks[ours] / 1e9, "limit", 4, 1, "GB")

    # Each side's relative residuals |Kv - (v'Kv) v| / v'Kv, with K applied in plain NumPy.
    vectors = np.hstack([pd.read_csv(name, sep="\t").filter(like="PC") for name in ("p.scores.tsv", "p.eigenvec")])
    ds, images = zgeno.open_dataset(store), np.zeros(vectors.shape)
    for start in range(0, ds.sizes["variants"], 4096):
        calls = zgeno.read_genotypes(zgeno.select(ds, variants=slice(start, start + 4096)))
        for own in np.array_split(calls[:, :, 0] + calls[:, :, 1], 16):
            p = own.mean(axis=1, keepdims=True) / 2
            common = abs(p[:, 0] - 0.5) <= 0.49 + 1e-12
            z = (own[common] - 2 * p[common]) / np.sqrt(p[common] * (1 - p[common]))
            images += z.T @ (z @ vectors)
    values = np.sum(vectors * images, axis=0) / np.sum(vectors**2, axis=0)
    residuals = np.linalg.norm(images / values - vectors, axis=0)
    assert residuals[:10].max() < min(1.1e-5, residuals[10:].max())
    assert (values[:10] >= values[10:] * (1 - 1e-9)).all()
    print(
        f"| The same, greatest relative residual | {residuals[:10].max():.1e} | plink2 {residuals[10:].max():.1e} | | |"
    )


def large_pairs(inputs):
    """The pairs come from tiles, and are checked against the whole matrix of every tenth sample."""
    store = _large(inputs)[0]
    ours, start = (
        command(*ZGENO, "kinship", store, "--pairs", "pairs.tsv", "--threshold", 0.02, "--overwrite"),
        time.time(),
    )
    ours()
    print(f"| KING pairs of 20,000 x 16,384, command | {time.time() - start:.3g} s | | | |")
    some = zgeno.select(zgeno.open_dataset(store), samples=slice(None, None, 10))
    expected, found = np.triu(zgeno.kinship(some, "king"), 1), pd.read_csv("pairs.tsv", sep="\t")
    among = found[["sample_0", "sample_1"]].isin(set(some.sample_id.values)).all(axis=1)
    assert among.any()
    np.testing.assert_allclose(found.kinship[among], expected[expected > 0.02])
    report("The same, memory", peaks[ours] / 1e9, "one matrix", 8 * 20_000**2 / 1e9, 1, "GB")


CASES = king, pruning, fst, large_pca, large_pairs
