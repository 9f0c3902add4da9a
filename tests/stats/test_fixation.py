from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import zgeno
from tests.zoo import KINDS, calls_of, dataset_of
from zgeno import InputError


def terms(calls, labels, method):
    """One variant's numerator and denominator, and for Hudson's each group's numerator."""
    whole = [[call[call >= 0] for call in calls[labels == name] if -1 not in call] for name in np.unique(labels)]
    if method != "wc":
        whole = [[np.array([allele]) for call in group for allele in call] for group in whole]
    n = np.array([len(group) for group in whole])
    if n.min() < 1 + (method == "wh") or n.sum() == len(n):
        return np.full(2 + len(n), np.nan)
    alleles = np.unique(calls[calls >= 0])
    x = [np.array([(call[:, None] == alleles).mean(axis=0) for call in group]) for group in whole]
    p = np.array([own.mean(axis=0) for own in x])
    if method == "wh":
        within = (1 - np.sum(p**2, axis=1)) * n / (n - 1)
        between = np.mean([1 - one @ other for one, other in combinations(p, 2)])
        return np.r_[between - within.mean(), between, between - within]
    msp = n @ np.sum((p - n @ p / n.sum()) ** 2, axis=1) / (len(n) - 1)
    msi = sum(np.sum((own - own.mean(axis=0)) ** 2) for own in x) / (n.sum() - len(n))
    nc = (n.sum() - n @ n / n.sum()) / (len(n) - 1)
    if method == "wc-alleles":
        return np.r_[msp - msi, msp + (nc - 1) * msi, n * 0]
    a = (msp - msi) / nc
    return np.r_[a, a + msi + sum(np.sum(own * (1 - own)) for own in x) / n.sum(), n * 0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["wc", "wc-alleles", "wh"])
def test_on_every_kind_of_genotype(method, kind, stored, tiny):
    calls, labels = calls_of(kind, 45, 30), np.array([*"abc" * 7, *"a" * 6, "", "", ""])
    ds = stored(dataset_of(calls))
    found = zgeno.fst(ds, np.where(labels == "", None, labels), method, window_kb=0.05, step_kb=0.02)

    def of(names):
        chosen = np.isin(labels, list(names))
        values = np.array([terms(row[chosen], labels[chosen], method) for row in calls])
        return np.where(values[:, 1:2] > 1e-9, values, np.nan).T

    numerator, denominator, *each = of("abc")
    np.testing.assert_allclose(found.variant_fst, numerator / denominator, atol=1e-9)
    assert found.fst == pytest.approx(np.nansum(numerator) / np.nansum(denominator))
    assert found.mean_fst == pytest.approx(np.nanmean(numerator / denominator))
    assert found.pair_fst.sel(groups_0="a", groups_1="c") == pytest.approx(np.divide(*np.nansum(of("ac")[:2], axis=1)))
    if method == "wh":
        np.testing.assert_allclose(found.group_fst, np.nansum(each, axis=1) / np.nansum(denominator))
    contigs, positions, expected = ds.variant_contig.values, ds.variant_position.values, {}
    for contig, start in np.ndindex(3, 25):
        inside = (contigs == contig) & (positions > 20 * start) & (positions <= 20 * start + 50) & (denominator > 0)
        if inside.any():
            expected[str(contig + 1), 20 * start + 1] = numerator[inside].sum() / denominator[inside].sum()
    places = zip(found.window_chromosome.values, found.window_start.values, strict=True)
    assert dict(zip(places, found.window_fst.values, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("groups", [2, 40, 70])
def test_many_groups_and_a_site_of_more_alleles_than_a_batch(groups):
    calls, labels = calls_of("missing", 12, 350).astype(np.int16), np.arange(350) % groups
    calls[5, :, 0] = np.arange(350)
    numerator, denominator = np.array([terms(row, labels, "wc")[:2] for row in calls]).T
    expected = numerator / np.where(denominator > 1e-9, denominator, np.nan)
    assert np.isfinite(expected[5])
    np.testing.assert_allclose(zgeno.fst(dataset_of(calls), labels).variant_fst, expected, atol=1e-9)


def test_hapmap_equals_snprelate(imported, public):
    ds = imported(public / "hapmap/hapmap.bed")
    found = zgeno.fst(ds, "population", "wc-alleles", groups=public / "hapmap/samples.tsv")
    np.testing.assert_allclose([found.fst, found.mean_fst], [0.144314514, 0.124511601], atol=1e-9)


@pytest.mark.parametrize("name", ["hapmap", "1kg"])
def test_equals_vcftools_and_plink2(name, imported, public, thousand_genomes, peer, tmp_path):
    ds = imported(public / "hapmap/hapmap.bed" if name == "hapmap" else thousand_genomes)
    ds = zgeno.select(ds, variants=slice(4000))
    labels = pd.read_csv(public / "hapmap/samples.tsv", sep="\t").population if name == "hapmap" else [*"ABC" * 100]
    table = pd.DataFrame({"#IID": ds.sample_id.values, "group": labels})
    table.to_csv(tmp_path / "groups.tsv", sep="\t", index=False)
    zgeno.export(ds, tmp_path / "in.vcf")
    for method in "wc", "hudson":
        peer("plink2", *f"--vcf in.vcf --pheno groups.tsv --fst group method={method}".split(), cwd=tmp_path)
        paired = zgeno.fst(ds, groups=table, method=method).pair_fst.to_pandas()
        for one, other, value in pd.read_csv(tmp_path / "plink2.fst.summary", sep="\t").to_numpy():
            assert paired.loc[one, other] == pytest.approx(value, rel=1e-5)

    options = ["--vcf", "in.vcf"]
    (tmp_path / "in.vcf").write_text((tmp_path / "in.vcf").read_text().replace("VCFv4.3", "VCFv4.2"))
    for label, members in table.groupby("group"):
        (tmp_path / label).write_text("\n".join(members["#IID"]))
        options += ["--weir-fst-pop", label]
    peer("vcftools", *options, cwd=tmp_path)
    peer("vcftools", *options, "--fst-window-size", 50_000, "--fst-window-step", 25_000, cwd=tmp_path)
    found = zgeno.fst(ds, groups=table, window_kb=50, step_kb=25)
    variants, windows = (pd.read_csv(tmp_path / f"out.{own}weir.fst", sep="\t") for own in ("", "windowed."))
    np.testing.assert_allclose(found.variant_fst, variants.WEIR_AND_COCKERHAM_FST, atol=1e-6)
    ours = [found[f"window_{own}"] for own in ("start", "end", "variants", "fst", "mean_fst")]
    np.testing.assert_allclose(np.transpose(ours), windows.iloc[:, 1:], atol=1e-6, rtol=0)


def test_a_sample_with_no_calls_spoils_nothing():
    calls, labels = calls_of("missing", 60, 21), [*"ab" * 10, "a"]
    calls[:, 20] = -1
    assert zgeno.fst(dataset_of(calls), labels).fst == zgeno.fst(dataset_of(calls[:, :20]), labels[:20]).fst


def test_impossible_requests_say_why():
    ds, labels = dataset_of(calls_of("phased", 30, 6)), [*"aabbcc"]
    for message, job in {
        "needs groups": lambda: zgeno.fst(ds),
        "only one in 'c'": lambda: zgeno.fst(ds, [*"aabbbc"]),
        "every sample is in 'a'": lambda: zgeno.fst(ds, [*"aaaaaa"]),
        "No variant is left": lambda: zgeno.fst(ds.isel(variants=slice(0)), labels),
        "--all-contigs": lambda: zgeno.fst(dataset_of(ds.call_genotype.values, ["X"]), labels),
        "Did you mean 'hudson'": lambda: zgeno.fst(ds, labels, "hudsen"),
        "needs a window": lambda: zgeno.fst(ds, labels, step_kb=1),
        "at least a base": lambda: zgeno.fst(ds, labels, window_kb=0),
    }.items():
        with pytest.raises(InputError, match=message):
            job()
