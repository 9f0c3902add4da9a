import io
import re
from collections import Counter
from fractions import Fraction
from math import factorial

import numpy as np
import pandas as pd
import pytest
import s3fs

import zgeno
from tests.stats.clusters import running_cluster
from tests.zoo import KINDS, calls_of, dataset_of
from zgeno import qc
from zgeno.cli.main import run
from zgeno.variants.hardy_weinberg import exact_p_value

CALLS = ["hom_ref", "het", "hom_alt", "haploid_ref", "haploid_alt", "missing"]
CONTIGS = np.array(["1", "X", "Y", "MT", "XY"], object)
TRIOS, FOUNDERS = 12, 40


def slow_p_value(first, het, second):
    size, copies = first + het + second, 2 * first + het
    chances = {
        own: Fraction(2**own, factorial(own) * factorial((copies - own) // 2) * factorial(size - (copies + own) // 2))
        for own in range(copies % 2, min(copies, 2 * size - copies) + 1, 2)
    }
    return float(sum(own for own in chances.values() if own <= chances[het]) / sum(chances.values()))


def slow_qc(calls, alleles):
    """A call at a time."""
    variants, samples = [Counter() for _ in calls], [Counter() for _ in calls[0]]
    for row, names, variant in zip(calls.tolist(), alleles, variants, strict=True):
        seen = Counter(allele for call in row for allele in call if allele >= 0)
        diploid, carriers = [], []
        for call, sample in zip(row, samples, strict=True):
            call = [allele for allele in call if allele != -2]
            kind = (
                "het"
                if len(set(call)) > 1
                else f"{'haploid' if len(call) == 1 else 'hom'}_{'alt' if any(call) else 'ref'}"
            )
            kind = "missing" if -1 in call or not call else kind
            variant[kind] += 1
            sample[kind] += 1
            carriers += [sample] * (kind in ("het", "hom_alt", "haploid_alt"))
            for allele in set(call) if kind != "missing" else ():
                if allele and len(names[allele]) == 1:
                    sample["transitions" if {names[0], names[allele]} in ({*"AG"}, {*"CT"}) else "transversions"] += 1
            if kind != "missing" and len(call) == 2:
                diploid.append(call)
                sample["observed"] += kind == "het"
                sample["expected"] += 1 - sum(count**2 for count in seen.values()) / seen.total() ** 2
        if len(carriers) == 1:
            carriers[0]["singletons"] += 1
        tests = [Counter(call.count(allele) for call in diploid) for allele in {*np.ravel(diploid)}]
        variant["hwe_p"] = min((slow_p_value(own[2], own[1], own[0]) for own in tests), default=np.nan)
    return variants, samples


@pytest.mark.parametrize("kind", KINDS)
def test_counts_equal_their_slow_twin(kind, tiny, stored):
    calls = calls_of(kind, 90, 31)
    calls[:, 3] = np.where(np.arange(calls.shape[2]) < 2, -1, -2)
    ds = dataset_of(calls)
    ds.variant_allele.values[::3, 1] = "G"
    for chosen in (slice(None), [3, 30, 7]):
        result = qc(zgeno.select(stored(ds), samples=chosen))
        variants, samples = slow_qc(calls[:, chosen], ds.variant_allele.values)
        for name in [*CALLS, "hwe_p"]:
            np.testing.assert_allclose(result[f"variant_{name}"], [own[name] for own in variants], 1e-12, err_msg=name)
        for name in [*CALLS, "singletons", "transitions", "transversions"]:
            np.testing.assert_array_equal(result[f"sample_{name}"], [own[name] for own in samples], name)
        inbreeding = [1 - own["observed"] / own["expected"] if own["expected"] else np.nan for own in samples]
        np.testing.assert_allclose(result.sample_inbreeding, inbreeding, atol=1e-9)
        assert result.sample_call_rate.sel(samples=result.samples[0 if chosen != slice(None) else 3]) == 0


def test_a_block_longer_than_the_running_totals_reach():
    calls = np.tile(np.array([[[0, 0], [1, 1], [0, 0], [0, 1]]], np.int8), (70_000, 1, 1))
    result = qc(dataset_of(calls).chunk())
    assert [list(result[f"sample_{name}"].values // 70_000) for name in CALLS[:3]] == [
        [1, 0, 1, 0],
        [0, 0, 0, 1],
        [0, 1, 0, 0],
    ]


def test_the_exact_test_holds_for_ties_and_far_tails():
    cases = [*np.random.default_rng(0).integers(0, 12, (150, 3)).tolist(), [300, 0, 300], [0, 700, 0], [1, 2, 2000]]
    for case in cases:
        assert exact_p_value(*np.int32(case)) == pytest.approx(slow_p_value(*case), rel=1e-11)
    assert exact_p_value(*np.int32([250_000, 0, 250_000])) == 0


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Founders and children on 1, X, Y and MT, with errors and gaps. Males are homozygous on X, as on an array."""
    rng, size = np.random.default_rng(1), FOUNDERS + TRIOS
    calls = (rng.random((1600, size, 2)) < rng.uniform(0.1, 0.9, (1600, 1, 1))).astype(np.int8)
    contigs, male = np.repeat([0, 1, 2, 3], [800, 760, 20, 20]), np.arange(size) % 2 == 0
    x, children = np.flatnonzero(contigs == 1), np.arange(FOUNDERS, size)
    parents = [np.arange(TRIOS) // 2 * 2, np.arange(TRIOS) // 3 * 2 + 1]
    calls[np.ix_(x, male, [0])] = calls[np.ix_(x, male, [1])]
    for copy, own in enumerate(parents):
        calls[:, children, copy] = np.where(rng.random((1600, TRIOS)) < 0.5, calls[:, own, 0], calls[:, own, 1])
    calls[rng.random(calls.shape) < 0.004] ^= 1
    haploid = (contigs[:, None] > 1) | ((contigs[:, None] == 1) & male)
    calls[haploid, 0] = calls[haploid, 1]
    calls[(rng.random(calls.shape[:2]) < 0.02) | ((contigs[:, None] == 2) & ~male)] = -1
    names = np.array([f"s{number}" for number in range(size)], object)
    ds = dataset_of(calls, ["1", "X", "Y", "MT"]).assign(
        variant_contig=("variants", contigs),
        sample_id=("samples", names),
        sample_sex=("samples", np.where(male, 1.0, 2.0)),
        sample_father=("samples", ["0"] * FOUNDERS + list(names[parents[0]])),
        sample_mother=("samples", ["0"] * FOUNDERS + list(names[parents[1]])),
        sample_family=("samples", ["f"] * size),
    )
    folder = tmp_path_factory.mktemp("family")
    zgeno.save(ds, folder / "family.zarr")
    zgeno.export(folder / "family.zarr", folder / "family.bed")
    return folder / "family"


def read(path):
    return pd.read_csv(path, sep=r"\s+")


def assert_mendel_equals_plink(result, peer, prefix, out):
    peer("plink1.9", "--bfile", prefix, "--mendel", "--out", out)
    by_variant, by_sample = read(f"{out}.lmendel").set_index("SNP").N, read(f"{out}.imendel")
    ids = pd.read_csv(f"{prefix}.bim", sep=r"\s+", header=None)[1]
    assert by_variant.sum() > 0
    np.testing.assert_array_equal(result.variant_mendel_errors, by_variant.reindex(ids, fill_value=0))
    theirs = by_sample.groupby("IID").N.sum().reindex(result.samples.values, fill_value=0)
    np.testing.assert_array_equal(result.sample_mendel_errors, theirs)


def test_a_pedigree_with_sex_chromosomes_gives_plinks_results(family, peer, tmp_path):
    ds, out = zgeno.open_dataset(f"{family}.zarr"), tmp_path / "out"
    result = qc(ds)
    assert_mendel_equals_plink(result, peer, family, out)
    peer("plink2", "--bfile", family, "--hardy", "cols=+femalep", "--missing", "--out", out)
    theirs = [*read(f"{out}.hardy").P[:800], *read(f"{out}.hardy.x").FEMALE_ONLY_P, *[np.nan] * 40]
    np.testing.assert_allclose(result.variant_hwe_p, theirs, rtol=1e-5)
    np.testing.assert_allclose(1 - result.variant_call_rate, read(f"{out}.vmiss").F_MISS, atol=1e-6)
    np.testing.assert_allclose(1 - result.sample_call_rate, read(f"{out}.smiss").F_MISS, atol=1e-6)
    peer("plink2", "--bfile", family, "--nonfounders", "--hardy", "--het", "--out", out)
    np.testing.assert_allclose(qc(ds, nonfounders=True).variant_hwe_p[:800], read(f"{out}.hardy").P[:800], rtol=1e-5)
    np.testing.assert_allclose(result.sample_inbreeding, read(f"{out}.het").F, atol=1e-5)
    peer("plink1.9", "--bfile", family, "--nonfounders", "--check-sex", "--out", out)
    np.testing.assert_allclose(result.sample_x_inbreeding, read(f"{out}.sexcheck").F, atol=0.02)
    assert set(result.sample_sex_check.values) == {"ok"}


def test_x_is_tested_in_females_whether_males_are_haploid_or_sexes_unknown(family):
    ds = zgeno.open_dataset(f"{family}.zarr").compute()
    expected, haploid = qc(ds), ds.copy(deep=True)
    haploid.call_genotype.values[800:1560, ::2, 1] = -2
    for changed in (haploid, ds.drop_vars("sample_sex"), haploid.drop_vars("sample_sex")):
        for name in ("variant_hwe_p", "variant_mendel_errors", "sample_inferred_sex"):
            np.testing.assert_array_equal(qc(changed)[name], expected[name])
        kept = zgeno.select(changed, min_hwe=0.1).variant_id.values
        assert list(kept) == list(ds.variant_id.values[~(expected.variant_hwe_p.values < 0.1)])
    assert 1300 < len(kept) < 1590


def test_pseudoautosomal_variants_on_x_count_as_if_split_from_it(family):
    ds = zgeno.open_dataset(f"{family}.zarr").compute()
    contigs, positions = ds.variant_contig.values.copy(), 3_000_000 + np.arange(1600)
    contigs[400:800], positions[400:600], positions[600:800] = 1, 2_781_479 - np.arange(200), 155_701_383
    ds = ds.drop_dims("contigs").assign(variant_position=("variants", positions), contig_id=("contigs", CONTIGS))
    split = ds.assign(variant_contig=("variants", np.where(np.arange(1600) // 400 == 1, 4, contigs)))
    ds, expected = ds.assign(variant_contig=("variants", contigs)), qc(split)
    known = ds.assign(contig_length=("contigs", [-1, 156_040_895, -1, -1, -1]))
    for found in qc(known), qc(ds, par="hg38"), qc(ds, par="X:1-2781479,X:155701383-"):
        assert found.equals(expected)
    assert zgeno.select(known, min_hwe=0.1).sizes["variants"] == 1600 - (expected.variant_hwe_p < 0.1).sum()
    assert qc(known, par="none").equals(qc(ds))
    assert set(expected.sample_sex_check.values) == {"ok"} != set(qc(ds).sample_sex_check.values)
    with pytest.raises(zgeno.InputError, match="grch38"):
        qc(ds, par="GRCh39")


def test_a_childs_allele_must_come_from_each_parent_among_many():
    trios = [[(1, 2), (0, 1), (2, 2)], [(1, 2), (1, 2), (0, 3)], [(1, 2), (0, 1), (1, 1)], [(2, 2), (-1, -1), (0, 1)]]
    table = pd.DataFrame({"id": ["0"], "sire": ["1"], "dam": ["2"]})
    result = qc(dataset_of(np.array(trios)).assign(sample_id=("samples", ["0", "1", "2"])), pedigree=table)
    assert list(result.variant_mendel_errors.values) == [0, 1, 1, 1]
    assert list(result.sample_mendel_errors.values) == [3, 1, 3]


@pytest.mark.parametrize("source", ["hapmap", "thousand_genomes"])
def test_real_counts_equal_bcftools_and_plink2(source, public, peer, imported, exported, request, tmp_path):
    ds = imported(public / "hapmap/hapmap.bed" if source == "hapmap" else request.getfixturevalue(source))
    result, vcf, out = qc(ds), exported(ds, ".vcf.gz"), tmp_path / "out"
    options = (
        "--missing",
        "--hardy",
        "--het",
        "--geno-counts",
        "--sample-counts",
        "cols=homref,het,homalt,ts,tv,single,missing",
    )
    peer("plink2", "--vcf", vcf, "--const-fid", *options, "--out", out)
    names = ["hom_ref", "hom_alt", "het", "transitions", "transversions", "singletons", "missing"]
    for name, (_, theirs) in zip(names, read(f"{out}.scount").iloc[:, 1:].items(), strict=True):
        np.testing.assert_array_equal(result[f"sample_{name}"], theirs, name)
    for name, (_, theirs) in zip(CALLS, read(f"{out}.gcount").iloc[:, 4:].items(), strict=True):
        np.testing.assert_array_equal(result[f"variant_{name}"], theirs, name)
    np.testing.assert_allclose(result.variant_hwe_p, read(f"{out}.hardy").P, rtol=1e-5)
    np.testing.assert_allclose(result.sample_inbreeding, read(f"{out}.het").F, atol=1e-5)

    snps = zgeno.select(ds, types="snps")
    lines = re.findall(r"^PSC\t.*", peer("bcftools", "stats", "-s", "-", exported(snps, ".bcf")), re.MULTILINE)
    theirs, ours = np.array([line.split("\t")[3:] for line in lines], float).T, qc(snps)
    for name, column in zip(names, [0, 1, 2, 3, 4, 7, 10], strict=True):
        np.testing.assert_array_equal(ours[f"sample_{name}"], theirs[column], name)


def test_hapmaps_mendelian_errors_equal_plinks(public, peer, tmp_path):
    zgeno.import_variants(public / "hapmap/hapmap.bed", store := tmp_path / "hapmap.zarr")
    zgeno.annotate(store, public / "hapmap/samples.tsv")
    zgeno.export(store, tmp_path / "family.bed")
    result = qc(zgeno.open_dataset(store))
    assert_mendel_equals_plink(result, peer, tmp_path / "family", tmp_path / "out")
    peer("plink2", "--bfile", tmp_path / "family", "--hardy", "--out", tmp_path / "out")
    np.testing.assert_allclose(result.variant_hwe_p, read(tmp_path / "out.hardy").P, rtol=1e-5)


def test_depths_and_qualities_are_means_of_the_stored_values(gatk, imported):
    result = qc(ds := imported(gatk))
    for name, key in (("mean_depth", "DP"), ("mean_gq", "GQ")):
        values = pd.DataFrame(zgeno.masked(ds, key).values.astype(float))
        np.testing.assert_allclose(result[f"sample_{name}"], values.mean(axis=0))
        np.testing.assert_allclose(result[f"variant_{name}"], values.mean(axis=1))


def test_the_command_names_outliers_and_writes_lists_that_others_take(family, tmp_path, capsys):
    ds = zgeno.open_dataset(f"{family}.zarr").compute()
    ds.call_genotype.values[::3, 30] = -1
    ds.call_genotype.values[:800, 41] = ds.call_genotype.values[:800, 35]
    ds.sample_sex.values[32] = 2
    names = np.where(ds.sample_id == "s30", "<b>$x^$&", ds.sample_id)
    zgeno.save(
        ds.drop_vars(["variant_id", "samples"]).assign(sample_id=("samples", names)), store := tmp_path / "a.zarr"
    )
    bounds, prefix = ["--min-hwe", "0.05", "--min-maf", "0.15", "--min-call-rate", "0.97", "-r", "1,X"], tmp_path / "qc"
    on_samples = ["--min-sample-call-rate", "0.9", "--check-sex", "--max-mendel-rate", "0.03"]
    assert run(["qc", str(store), "-o", str(prefix), *bounds, *on_samples]) == 0

    samples = pd.read_csv(f"{prefix}.samples.tsv", sep="\t", index_col="sample")
    reasons = {"<b>$x^$&": "low call rate", "s32": "sex mismatch", "s41": "Mendelian errors"}
    assert dict(samples.outlier[~samples.keep]) == reasons
    assert len(pd.read_csv(f"{prefix}.variants.tsv", sep="\t")) == 1560
    assert read(f"{prefix}.mendel.tsv").set_index("child").errors.idxmax() == "s41"
    page = (tmp_path / "qc.html").read_text()
    assert "<td>&lt;b&gt;$x^$&amp;</td><td>low call rate</td>" in page
    assert page.count('src="data:image/png') == page.count("src=") > 5

    def frequencies(*options):
        assert run(["freq", str(store), "-S", f"{prefix}.keep.samples.txt", *options]) == 0
        return capsys.readouterr().out

    listed = frequencies("--variants-file", f"{prefix}.keep.variants.tsv")
    assert listed == frequencies(*bounds)
    assert 500 < listed.count("\n") < 1400
    assert run(["qc", str(store), "-o", str(prefix), "--no-plots", "--overwrite"]) == 0
    assert sorted(path.name for path in tmp_path.glob("qc.*")) == ["qc.mendel.tsv", "qc.samples.tsv", "qc.variants.tsv"]


@pytest.mark.parametrize(
    ("chosen", "options", "message"),
    [
        ({"variants": []}, {}, "no variants to check"),
        ({"samples": []}, {}, "no samples to check"),
        ({"regions": "1"}, {"check_sex": True}, "needs variants on X"),
        ({"samples": [0, 1]}, {"max_mendel_rate": 0.1}, "need a child and both its parents"),
        ({}, {"min_sample_call_rate": 1}, "No sample passes"),
        ({}, {"min_hw": 0.1}, "Did you mean 'min_hwe'"),
        ({}, {"pedigree": pd.DataFrame({"id": ["s1"], "age": [3]})}, "needs the columns father and mother"),
    ],
)
def test_what_cannot_be_checked_is_a_clear_error(chosen, options, message, family):
    with pytest.raises(zgeno.InputError, match=message):
        qc(zgeno.select(zgeno.open_dataset(f"{family}.zarr"), **chosen), **options)


def test_of_several_columns_for_a_role_the_plainest_that_has_values_counts(family):
    ds = zgeno.open_dataset(f"{family}.zarr")
    blank = ("samples", ["0"] * ds.sizes["samples"])
    more = ds.assign(sample_gender=("samples", ["F"] * ds.sizes["samples"]), sample_sire=blank)
    assert qc(more.assign(sample_mother=blank, sample_dam=ds.sample_mother)).equals(qc(ds))


def test_parents_are_found_among_samples_that_are_named_by_family_and_id():
    ds = dataset_of(calls_of("phased", 9, 6))
    ds = ds.assign(sample_id=("samples", ["a_1", "a_2", "a_3", "b_1", "b_2", "other"]))
    table = pd.DataFrame({"FID": [*"aaabb"], "IID": [*"12312"], "PAT": [*"00100"], "MAT": [*"00200"]})
    result = qc(ds, pedigree=table)
    assert [result[f"trio_{role}"].item() for role in ("child", "father", "mother")] == ["a_3", "a_1", "a_2"]


def test_a_study_on_object_storage_and_a_cluster_gives_the_local_results(family, s3, tmp_path):
    ds, store, prefix = zgeno.open_dataset(f"{family}.zarr"), f"{s3}/study/a.zarr", f"{s3}/study/qc"
    zgeno.save(ds.drop_vars(["sample_family", "sample_sex", "sample_father", "sample_mother"]), store)
    bounds, remote = ["--min-hwe", "0.05", "--max-mendel-rate", "0.01"], s3fs.S3FileSystem(skip_instance_cache=True)
    assert run(["qc", f"{family}.zarr", "-o", str(tmp_path / "qc"), "--no-plots", *bounds]) == 0
    with running_cluster() as client:
        there = ["--scheduler", client.scheduler.address]
        assert run(["annotate", store, f"{family}.fam", *there]) == 0
        assert run(["kinship", store, "-o", str(tmp_path / "k.npy"), "--save-as", "K", *there]) == 0
        assert run(["qc", store, "-o", prefix, *bounds, *there]) == 0
    np.testing.assert_array_equal(zgeno.get_data(store, "K"), np.load(tmp_path / "k.npy"))
    for ending in ("samples.tsv", "variants.tsv", "mendel.tsv", "keep.variants.tsv"):
        found = pd.read_csv(io.BytesIO(remote.cat(f"{prefix}.{ending}")), sep="\t")
        pd.testing.assert_frame_equal(found, pd.read_csv(tmp_path / f"qc.{ending}", sep="\t"))
    assert b"<h2>Mendelian errors</h2>" in remote.cat(f"{prefix}.html")
