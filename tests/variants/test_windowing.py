import numpy as np
import pytest
import xarray as xr

import zgeno
from tests.zoo import calls_of, dataset_of
from zgeno.variants import parts
from zgeno.variants.windowing import windows

CALLS = calls_of("noise", 200, 30)


@pytest.fixture
def ds(tiny, stored):
    return stored(dataset_of(CALLS, ["1", "2"]))


@pytest.fixture
def decoded(monkeypatch):
    """The chunks whose carriers are decoded, in order."""
    chunks, read = [], parts.read_block

    def noting(store, spec, stripe, tile, carriers, rows=None):
        chunks.extend([(stripe, tile)] * carriers)
        return read(store, spec, stripe, tile, carriers, rows)

    monkeypatch.setattr(parts, "read_block", noting)
    monkeypatch.setattr(parts, "BLOCK_CARRIERS", 1 << 26)
    return chunks


@pytest.mark.parametrize(("size", "step", "starts"), [(40, 25, [0, 25, 50, 75]), (50, None, [0, 50]), (9, 60, [0, 60])])
def test_windows_by_count_stay_within_contigs_and_decode_each_chunk_once(size, step, starts, ds, decoded):
    found = list(windows(ds, size, step=step, samples=[29, 3, 11]))
    expected = [np.arange(start, min(start + size, 100)) + base for base in (0, 100) for start in starts]
    for window, variants in zip(found, expected, strict=True):
        assert (window.contig, window.start, window.end) == ("12"[variants[0] // 100], *(10 * variants[[0, -1]] + 10))
        np.testing.assert_array_equal(window.genotypes(), CALLS[variants][:, [29, 3, 11]])
    assert len(decoded) == len(set(decoded)) > 4


@pytest.mark.parametrize(("width", "step"), [(250, 100), (4, 3), (35, 300)])
def test_windows_by_base_pairs_hold_the_markers_in_their_span(width, step, ds):
    positions, contigs = ds.variant_position.values, ds.variant_contig.values
    spans = [(contig, start) for contig in (0, 1) for start in range(1, 2100, step)]
    inside = [np.flatnonzero((contigs == own) & (positions >= at) & (positions < at + width)) for own, at in spans]
    expected = [(at, list(own)) for (_, at), own in zip(spans, inside, strict=True) if len(own)]
    assert [(own.start, list(own.variants)) for own in windows(ds, base_pairs=width, step=step)] == expected


def test_markers_and_samples_come_in_any_order(ds, decoded):
    order, dosages = np.random.default_rng(0).permutation(100), zgeno.dosage(ds).values
    for number, window in enumerate(windows(ds, 20, variants=order)):
        np.testing.assert_array_equal(window.dosages(), dosages[order[20 * number :][:20]])
    view = window[[7, 2, 7], ::-1][:, ds.samples.values[[4, 25]]]
    np.testing.assert_array_equal(view.genotypes(), CALLS[order[[87, 82, 87]]][:, [4, 25]])
    assert len(decoded) == len(set(decoded)) == 6
    np.testing.assert_array_equal(view.dataset.call_genotype, view.genotypes())
    assert list(view.samples) == list(ds.samples.values[[4, 25]])
    with pytest.raises(zgeno.InputError, match="not in order of position"):
        windows(ds, base_pairs=100, variants=order)
    with pytest.raises(zgeno.InputError, match="whole numbers from 1"):
        windows(ds, 0)


def test_a_dataset_of_dosages_gives_them():
    values = np.array([[0.25, 2], [np.nan, 1], [1.5, 0]], np.float32)
    first, last = windows(xr.Dataset({"call_DS": (("variants", "samples"), values)}), 2)
    np.testing.assert_array_equal(first.dosages(), values[:2])
    assert last.genotypes().tolist() == [[[-1, -1], [0, 0]]]


@pytest.mark.parametrize("budget", ["BLOCK_CARRIERS", "_SMALL_CARRIERS"])
def test_a_stripe_that_comes_in_pieces_is_decoded_once(budget, ds, decoded, monkeypatch):
    monkeypatch.setattr(parts, budget, 100)
    variants, blocks = zip(*parts.parts_of(ds)[0].blocks(small=True), strict=True)
    assert len(blocks) > 2
    assert decoded == [(0, 0), (0, 1)]
    np.testing.assert_array_equal(np.vstack([own.to_dense() for own in blocks]), CALLS[np.concatenate(variants)])
