import gzip
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests.conftest import DEBIAN_EXAMPLES, need
from tests.stats.clusters import running_cluster
from tests.stats.families import null_traits, sibships
from zgeno.cli.main import run


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        assert run(line.split()) == status
        return capfd.readouterr()

    return call


@pytest.fixture
def cohort(command):
    ds = sibships(25, 4, np.tile([0.02, 0.3], 150)).assign(null_traits(25, 4, 1.2, 1))
    strong = ds.call_genotype[1].sum("ploidy") + 1e-3 * ds.sample_t0
    status = np.where(ds.sample_t0 > 0.3, "case", "control").astype(object)
    zgeno.save(ds.assign(sample_strong=strong, sample_status=("samples", status)), "c.zarr")
    return zgeno.open_dataset("c.zarr")


def read(path):
    return pd.read_csv(path, sep="\t")


@pytest.mark.parametrize(("test", "mode"), [("wald", 1), ("lrt", 2), ("score", 3), ("all", 4)])
def test_gemma_format_on_bxd(test, mode, peer, command):
    """With covariates, missing traits, missing and fractional genotypes, and by turns GEMMA's own kinship file."""
    source, rng = DEBIAN_EXAMPLES / "gemma/example", np.random.default_rng(0)
    need((source / "BXD_geno.txt.gz").exists(), "Debian's gemma-doc")
    lines = gzip.decompress((source / "BXD_geno.txt.gz").read_bytes()).decode().splitlines()
    cells = np.array([line.split(", ") for line in lines[::6]], object)
    cells[:, 3:][rng.random(cells[:, 3:].shape) < 0.02] = "NA"
    Path("bxd.geno.txt").write_text("".join(", ".join(row) + "\n" for row in cells))
    trait, covariates, places = source / "BXD_pheno.txt", source / "BXD_covariates2.txt", Path("places.txt")
    places.write_bytes(gzip.decompress((source / "BXD_snps.txt.gz").read_bytes()))
    inputs = "-g", "bxd.geno.txt", "-p", trait, "-c", covariates, "-a", places
    peer("gemma", *inputs, "-gk", 1, "-o", "k")
    peer("gemma", *inputs, "-k", "output/k.cXX.txt", "-lmm", mode, "-o", "out")
    np.savetxt("table.txt", np.column_stack([np.genfromtxt(trait), np.loadtxt(covariates)]))
    command(f"import bxd.geno.txt --annotation {places} -o bxd.zarr")
    kinship = "--kinship output/k.cXX.txt" if mode % 2 else "--all-contigs"
    options = f"--no-loco {kinship} --no-plots --format gemma --test {test}"
    command(f"gwas bxd.zarr --pheno table.txt --trait 1 --covariates 2,3 {options} -o ours")
    ours, theirs = read("ours.1.assoc.txt"), read("output/out.assoc.txt")
    assert list(ours)[: theirs.shape[1]] == list(theirs)
    assert {"beta", "se"} <= set(ours)
    assert ours.iloc[:, :6].astype(str).equals(theirs.iloc[:, :6].astype(str))
    solved = theirs.filter(like="p_").notna().all(axis=1)  # GEMMA's search fails at a marker under some BLAS kernels
    assert (~solved).sum() <= 2
    assert ours.filter(like="p_").notna().all(axis=None)
    ours, theirs = ours[solved], theirs[solved]
    np.testing.assert_allclose(np.log10(ours.filter(like="p_")), np.log10(theirs.filter(like="p_")), atol=1e-4, rtol=0)
    shared = theirs.columns.intersection(["af", "beta", "se", "logl_H1"])
    np.testing.assert_allclose(ours[shared], theirs[shared], atol=1.1e-3)


def test_a_scan_of_both_kinds_of_trait(command, cohort):
    printed = command("gwas c.zarr --trait strong,status --permutations 20 --test all --no-plots --save-as scan -o g")
    assert "status: 'case' is a case" in printed.out
    summary = read("g.summary.txt")
    assert summary.model.tolist() == ["lmm", "glmm"]
    assert summary.threshold.tolist() == pytest.approx(zgeno.get_data("c.zarr", "scan").threshold.values)
    assert read("g.leads.txt").variant_id[0] == "rs1"
    left_out = read("g.left_out.txt").query("trait == 'status' and what == 'markers'")
    assert "with minor allele count below 10" in left_out.reason.tolist()
    assert len(read("g.status.tsv")) + left_out["count"].sum() == 300
    assert not Path("g.partial").exists()
    assert "p_wald" in read("g.strong.tsv")
    assert read("g.status.tsv").drop(columns="variant_id").notna().all(axis=None)


def test_p_values_too_small_for_a_float_are_written(command):
    ds = sibships(100, 4, np.full(3, 0.3))
    zgeno.save(ds.assign(sample_y=ds.call_genotype[1].sum("ploidy") + np.sin(np.arange(400)) / 100), "c.zarr")
    for format in ("ssf", "gemma"):
        command(f"gwas c.zarr --trait y --model linear --no-plots --format {format} -o {format}")
    strength = read("ssf.y.tsv").neg_log_10_p_value[1]
    mantissa, exponent = Path("gemma.y.assoc.txt").read_text().splitlines()[2].split("\t")[-1].split("e")
    assert -np.log10(float(mantissa)) - int(exponent) == pytest.approx(strength)
    assert strength > 400


def test_settest_narrows_the_sets_and_not_kinship(command, cohort):
    Path("genes.bed").write_text("1\t0\t500\tA\n2\t1000\t1400\tB\n")
    printed = command("settest c.zarr --trait t0,status --genes genes.bed --max-maf 0.1 -o s")
    expected = zgeno.settest(cohort, ["t0", "status"], genes="genes.bed", max_maf=0.1)
    np.testing.assert_allclose(read("s.status.tsv").p_skat, expected.p_skat[:, 1])
    assert read("s.t0.tsv").set.tolist() == ["A", "B"]
    assert "strongest set" in printed.out
    assert Path("s.t0.manhattan.png").exists()


def test_a_refused_scan_leaves_nothing(command, cohort):
    assert "No marker is left" in command("gwas c.zarr --trait t0 --model linear --min-mac 999 -o g", 1).err
    assert "--no-loco" in command("gwas c.zarr --trait t0 --kinship k.npy -o g", 1).err
    assert [path.name for path in Path().iterdir() if path.is_file() or "partial" in path.name] == []


def test_every_model_on_a_cluster(cohort):
    def scans():
        traits, options = ["t0", "status"], {"checkpoint": "kept"} if dask.config.get("scheduler", "") else {}
        return [
            zgeno.gwas(cohort, traits, permutations=20, **options),
            zgeno.gwas(cohort, traits, kinship=False),
            zgeno.gwas(cohort, traits, kinship=np.eye(100) + np.eye(100)[::-1] / 2, loco=False),
            zgeno.settest(cohort, traits, window_kb=0.5),
        ]

    expected = scans()
    with running_cluster() as client, client.as_current(), dask.config.set(scheduler="distributed"):
        for found, own in zip(scans(), expected, strict=True):
            xr.testing.assert_allclose(found, own, rtol=1e-4, atol=1e-6)
    assert len(list(Path("kept").iterdir())) == 8
