import io
import shlex

import numpy as np
import pandas as pd
import pytest

import zgeno
from tests.stats.pedigrees import admixed_families
from tests.zoo import dataset_of
from zgeno.cli.main import run


@pytest.fixture
def ds(tmp_path, monkeypatch):
    """Its IDs are all missing, and each of its first 20 records comes twice."""
    monkeypatch.chdir(tmp_path)
    families = admixed_families(30, 1, 2, 900)
    ds = dataset_of(families.calls).drop_vars("variant_id").isel(variants=np.sort(np.r_[:20, :900]))
    teams = np.where(families.ancestry > 0.5, "$\\north$", "_south").astype(object)
    zgeno.save(ds.assign(sample_team=("samples", teams), sample_share=("samples", families.ancestry)), "s.zarr")
    return zgeno.open_dataset("s.zarr")


def succeeds(line):
    assert run(shlex.split(line)) == 0


def table(path, **options):
    return pd.read_csv(path, sep="\t", **options)


def test_the_pruned_list_is_any_commands_marker_set(ds):
    succeeds("prune s.zarr --r2 0.5 -o kept.tsv")
    succeeds("kinship s.zarr --variants-file kept.tsv --method ibd -o ibd.tsv.gz")
    expected = zgeno.kinship(zgeno.select(ds, variants=zgeno.prune(ds, 0.5)), "ibd")
    assert len(table("kept.tsv")) == expected.attrs["markers"] < 900
    for name, matrix in {"ibd": expected, "ibd.k0": expected.k0, "ibd.k1": expected.k1}.items():
        np.testing.assert_allclose(table(f"{name}.tsv.gz", index_col=0), matrix)
    succeeds("ld s.zarr --min-r2 0.999 --window-variants 2 -o r2.tsv")
    pairs = table("r2.tsv")
    assert len(pairs) > 15
    assert (pairs.position_0 == pairs.position_1).all()


def test_from_relatives_to_projection(ds):
    succeeds("kinship s.zarr --pairs pairs.tsv --unrelated apart.txt --threshold 0.1")
    assert {("S0", "S30"), ("S30", "S31")} <= set(table("pairs.tsv", index_col=[0, 1]).index)
    succeeds("pcair s.zarr -k 2 --unrelated apart.txt --loadings --color-by share --save-as air -o air")
    succeeds("project s.zarr -S ^apart.txt --pca air --color-by team -o again")
    scores, again = (table(f"{name}.scores.tsv", index_col=0) for name in ("air", "again"))
    np.testing.assert_allclose(again[["PC1", "PC2"]], scores.loc[~scores.unrelated, ["PC1", "PC2"]], atol=1e-9)
    succeeds("kinship s.zarr --method pcrelate --pca air -k 1 -o related.npy")
    succeeds("kinship s.zarr --method pcrelate --pca air.scores.tsv -k 1 -o tabled.npy")
    succeeds("kinship s.zarr --method pcrelate --pca s.zarr --key air -k 1 -o saved.npy")
    expected = zgeno.kinship(ds, "pcrelate", pca=zgeno.pc_air(ds, 2, unrelated=scores.unrelated), components=1)
    for name in "related", "tabled", "saved":
        np.testing.assert_allclose(np.load(f"{name}.npy"), expected, atol=1e-6)


def test_outputs_of_kinship_are_refused_before_the_work(ds, capsys):
    for words, message in ("p.npy", "cannot be written as"), ("p.tsv -o s.zarr", "already exists"):
        assert run(f"kinship s.zarr --pairs {words}".split()) == 1
        assert message in capsys.readouterr().err.splitlines()[0]


def test_loadings_that_are_stale_or_cut_short_are_not_projected(ds, tmp_path, capsys):
    succeeds("pca s.zarr -k 2 --loadings --no-plots -o p")
    loadings = tmp_path / "p.loadings.tsv"
    loadings.write_text("".join(loadings.read_text().splitlines(keepends=True)[:500]))
    for message in "cut short", "--loadings` writes it":
        assert run(["project", "s.zarr", "--pca", "p", "-o", "q"]) == 1
        assert message in capsys.readouterr().err
        succeeds("pca s.zarr -k 3 --no-plots --overwrite -o p")
    assert not list(tmp_path.glob("q*"))


def test_fst_tables(ds, capsys):
    expected = zgeno.fst(ds, "team", "wh", window_kb=1)
    succeeds("fst s.zarr --by team --method wh")
    summary = table(io.StringIO(capsys.readouterr().out))
    assert summary.scope.tolist() == ["overall", "mean", "group", "group", "pair"]
    np.testing.assert_allclose(summary.fst, [expected.fst, expected.mean_fst, *expected.group_fst, expected.fst])
    succeeds("fst s.zarr --by team --method wh --window-kb 1 --per-variant -o f")
    np.testing.assert_allclose(table("f.fst.variants.tsv").fst, expected.variant_fst.dropna("variants"))
    np.testing.assert_allclose(table("f.fst.windows.tsv")["fst__south"], expected.window_group_fst[:, 1])


def test_colours_follow_sample_names_and_labels_stay_text(ds):
    result = zgeno.pca(ds, 2)
    figure = zgeno.plot_pca(result, ds.sample_team[:1:-1])
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["$\\north$", "_south", "no value"]
    drawn = {tuple(line.get_xdata()) for line in figure.axes[0].lines}
    assert tuple(result.scores.values[2:, 0][ds.sample_team.values[2:] == "_south"]) in drawn
    (points,) = zgeno.plot_pca(result, ds.sample_share.values).axes[0].collections
    np.testing.assert_array_equal(points.get_array(), ds.sample_share)
    assert len(zgeno.plot_pca(result.isel(components=[1]), np.arange(34) % 2).legends[0].get_texts()) == 2
    with pytest.raises(zgeno.InputError, match="3 values to colour by, but 34 samples"):
        zgeno.plot_pca(result, [1, 2, 3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kinship s.zarr", "Name an output"),
        ("kinship s.zarr -o out.npy --threshold 0.1", "needs --pairs"),
        ("kinship s.zarr --pairs out --unrelated out", "a file of their own"),
        ("pca s.zarr --color-by tean -o out", "Did you mean 'team'"),
        ("prune s.zarr -r 1:99999- -o out", "No variant is left"),
        ("fst s.zarr --by team --per-variant", "Give -o PREFIX"),
        ("fst s.zarr --by team -s S0,S2,S1 -o out", "only one in '_south'"),
    ],
)
def test_mistakes_write_nothing(line, message, ds, tmp_path, capsys):
    assert run(shlex.split(line)) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out*"))
