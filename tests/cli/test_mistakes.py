"""The habits and mistakes that people bring from other programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zgeno
from tests.stats.families import null_traits, sibships
from zgeno.cli.main import run
from zgeno.cli.options import comma_list

SCAN = "gwas c.zarr --trait t0 --no-kinship --no-plots -o scan"


@pytest.fixture
def ds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zgeno.save(sibships(15, 4, np.tile([0.2, 0.3], 30)).assign(null_traits(15, 4, 1.2, 3)), "c.zarr")
    return zgeno.open_dataset("c.zarr")


@pytest.fixture
def command(ds, capfd):
    def call(line, status=0):
        assert run(line.split()) == status
        return capfd.readouterr()

    return call


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("freq c.zarr -S a.txt -S b.txt -o out", 2, "--samples-file is given 2 times"),
        ("freq c.zarr -o out.xlsx", 1, "does not write"),
        ("freq c.zarr -o out.tsv.bz2", 1, "cannot be written as out.tsv.bz2"),
        ("freq c.zarr -r genes.bed -o out", 1, "with -R"),
        ("freq c.zarr -s keep.txt -o out", 1, "with -S"),
        ("qc c.zarr/zarr.json -o out", 1, "but a file"),
        ("copy c.zarr -o out.vcf.gz", 1, "zgeno export"),
        ("gwas c.zarr -o out", 1, "--trait"),
        ("import a.vcf.gz --resolution 10kb -o out", 1, "--resolution does not apply to variants"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(command, line, status, message):
    assert message in command(line, status).err
    assert not list(Path().glob("*out*"))


def test_help_has_sections_and_no_summary_is_cut_short(command):
    assert "..." not in command("--help").out.partition("Commands:")[2]
    own, _, filters = command("pca --help").out.partition("Filters of")
    assert ("--loadings" in own, "--min-maf" in own, "--min-maf" in filters) == (True, False, True)
    assert own.startswith("Usage: zgeno pca [OPTIONS] STORE\n")


def test_a_name_with_a_comma_can_be_quoted():
    assert comma_list(['sex, "Weight, g",5" nail', "age"]) == ["sex", "Weight, g", '5" nail', "age"]


@pytest.mark.parametrize("form", ["0 {}", "#FID\tIID\nF1\t{}", "#IID\n{}", "#IID SEX\n{} 1", "F1 {} 0 0 1 -9"])
def test_plinks_lists_of_samples(command, ds, form):
    first, second = ds.sample_id.values[[7, 2]]
    Path("keep.txt").write_text(f"{form.format(first)}\n{form.splitlines()[-1].format(second)}\n")
    assert f"FORMAT\t{first}\t{second}\n" in command("export c.zarr -S keep.txt").out


def test_samples_to_leave_out_may_come_through_a_pipe(command, ds, piped):
    *others, last = ds.sample_id.values
    assert f"FORMAT\t{last}\n" in command(f"export c.zarr -S ^{piped(others)}").out


def test_covariates_may_be_named_by_an_iterator(ds):
    assert zgeno.gwas(ds, "t0", iter(["t1"]), kinship=False).attrs["covariates"] == ["t1"]


@pytest.mark.parametrize(
    ("file", "named", "meant"),
    [
        ("plink.txt", "", ["t1", "t2"]),
        ("plink.txt", "--covariates b", ["t2"]),
        ("gemma.txt", "--covariates t2", ["t2", "t1"]),
    ],
)
def test_covariates_in_a_file_of_their_own(command, ds, file, named, meant):
    table = pd.DataFrame({"FID": 0, "IID": ds.sample_id, "a": ds.sample_t1, "b": ds.sample_t2, "t0": ds.sample_t0})
    table[::-1].to_csv("plink.txt", sep=" ", index=False)
    np.savetxt("gemma.txt", np.column_stack([np.ones(len(table)), table.a]), "%.17g", "\t", "\t\n")
    assert "Wrote 'scan.t0.tsv'" in command(f"{SCAN} --covariates-file {file} {named}").err
    expected = zgeno.gwas(ds, "t0", meant, kinship=False).beta[:, 0]
    np.testing.assert_allclose(pd.read_csv("scan.t0.tsv", sep="\t").beta, expected, rtol=1e-6)


def test_positions_with_units_and_a_path_of_samples(ds):
    ds = ds.assign_coords(variant_position=("variants", 500_000 * np.arange(1, 61)))
    Path("keep.txt").write_text(f"{ds.sample_id.values[4]}\n")
    part = zgeno.select(ds, regions="1:1.5Mb-2500kb", samples=Path("keep.txt"))
    assert part.variant_position.values.tolist() == [1_500_000, 2_000_000, 2_500_000]
    assert part.sample_id.values.tolist() == [ds.sample_id.values[4]]
    with pytest.raises(zgeno.InputError, match="unit only at its end"):
        zgeno.select(ds, regions="1:2-3Mb")


def test_calling_a_covariate_categorical_keeps_the_rest_of_its_file(ds):
    table = pd.DataFrame({"IID": ds.sample_id, "batch": np.arange(60) % 3, "a": ds.sample_t1, "T0": ds.sample_t0})
    result = zgeno.gwas(ds, "t0", covariates_file=table, categorical="batch", kinship=False)
    assert result.attrs["covariates"] == ["batch", "a"]


def test_pc_airs_mark_of_unrelated_samples_is_no_covariate(ds):
    table = pd.DataFrame({"sample": ds.sample_id, "PC1": ds.sample_t1, "unrelated": np.arange(60) % 2})
    assert zgeno.gwas(ds, "t0", covariates_file=table, kinship=False).attrs["covariates"] == ["PC1"]


def test_kinship_markers_take_the_list_from_prune(command, ds):
    command("prune c.zarr --r2 0.05 -o pruned.tsv")
    listed, masked = (zgeno.gwas(ds, "t0", kinship_markers=own) for own in ("pruned.tsv", zgeno.prune(ds, 0.05)))
    xr.testing.assert_equal(listed, masked)
    assert "not among those chosen" in listed.reason


def test_high_is_the_case_and_permutations_may_be_written_as_a_float(ds):
    ds = ds.assign(sample_level=("samples", np.where(ds.sample_t0 > 0, "High", "Low").astype(object)))
    assert zgeno.gwas(ds, "level", kinship=False).case.item() == "High"
    assert zgeno.gwas(ds, "t0", kinship=False, permutations=2e1).sizes["permutations"] == 20


def test_qc_says_what_it_found_and_wrote(command):
    assert "Outliers among 60 samples: none.\nWrote 'q.variants.tsv'" in command("qc c.zarr -o q --no-plots").err


def test_replacing_a_column_says_who_loses_a_value(command, ds):
    Path("new.csv").write_text(f"sample,T0\n{ds.sample_id.values[0]},1.5\n")
    assert "'sample_t0', now missing for the 59 samples" in command("annotate c.zarr new.csv --overwrite").err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds: zgeno.pca(ds, prune=0.1), "True or False"),
        (lambda ds: zgeno.kinship(ds, prune="no"), "True or False"),
        (lambda ds: zgeno.related_pairs(ds, 0.1), "Unknown kinship method"),
        (lambda ds: zgeno.list_columns(ds), "a path or a URL, not Dataset"),
        (lambda ds: zgeno.gwas(ds, ds.sample_t0), "by name"),
        (lambda ds: zgeno.gwas(ds, ds.sample_t0.values), "by name"),
        (lambda ds: zgeno.plot_manhattan("scan.tsv"), "gwas or settest returns"),
        (lambda ds: zgeno.plot_pca(ds), "no scores"),
        (lambda ds: zgeno.plot_pca(zgeno.pca(ds, 2), "t0"), "values to colour by"),
        (lambda ds: zgeno.clump(ds, ds), "gwas returns"),
    ],
)
def test_a_wrong_argument_in_python(ds, call, message):
    with pytest.raises(zgeno.InputError, match=message):
        call(ds)
