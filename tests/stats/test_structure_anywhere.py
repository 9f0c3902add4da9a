"""LD, relatedness and structure follow a dataset's values: after any edit, from dosages, and on a cluster."""

import dask
import numpy as np
import pytest
import xarray as xr

import zgeno
from tests import twins
from tests.stats.clusters import running_cluster
from tests.stats.test_any_dataset import CALLS, EDITS
from tests.zoo import dataset_of, vcf_of
from zgeno.stats import relatives
from zgeno.variants import columns


def results(ds):
    groups, pcs = np.arange(ds.sizes["samples"]) % 3, zgeno.pc_air(ds, 2, threshold=0.3, method="iterative")
    found = zgeno.fst(ds, groups, "wh", window_kb=0.2)
    return [
        zgeno.prune(ds, window_kb=0.2),
        zgeno.ld(ds).r2,
        zgeno.related_pairs(ds, "beta", 0.2).kinship,
        pcs.scores,
        zgeno.kinship(ds, "pcrelate", pca=pcs),
        zgeno.project(ds, pcs, least_squares=True).scores,
        found.variant_fst,
        found.window_group_fst,
    ]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.values, theirs.values, atol=1e-4)


@pytest.mark.parametrize(
    "edit", ["select", "isel_then_select", "where_broadcasting", "assign_contigs", "concat_variants", "transposed"]
)
def test_after_an_edit(edit, imported, tiny):
    ds = EDITS[edit](imported(vcf_of(CALLS)))
    plain = dataset_of(twins.integer_calls(ds)).assign(
        variant_contig=("variants", columns.contigs(ds).codes), variant_position=("variants", columns.positions(ds))
    )
    assert_same(results(ds), results(plain))


def test_dosages_alone(stored):
    ds = dataset_of(CALLS)
    values = twins.dosages(CALLS)[0]
    whole = stored(ds.drop_vars("call_genotype").assign(call_DS=(("variants", "samples"), values)))
    assert_same(results(whole), results(dataset_of(np.where(np.isnan(values[:, :, None]), -1, CALLS))))
    blurred = xr.Dataset({"call_DS": (("variants", "samples"), 0.05 + 0.9 * values)})
    exact, iterative = (zgeno.pca(blurred, 2, method=method) for method in ("exact", "iterative"))
    assert exact.attrs["used"] == "dosages"
    assert_same([iterative.scores, zgeno.project(blurred, exact).scores], [exact.scores] * 2)


def test_on_a_cluster(imported, tiny, monkeypatch):
    ds = imported(vcf_of(CALLS))
    expected, king = results(ds), zgeno.kinship(ds, "king")
    monkeypatch.setattr(relatives, "TILE_BYTES", 30_000)
    with running_cluster(threads=1) as client, client.as_current(), dask.config.set(scheduler="distributed"):
        assert_same([*results(ds), zgeno.kinship(ds, "king")], [*expected, king])
