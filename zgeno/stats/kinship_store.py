"""A kinship matrix as a store, in standard codecs, written by the tasks that compute it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import dask.array as da
import numpy as np

from zgeno.kernels import Array
from zgeno.stats.crews import hire
from zgeno.stats.digests import digest, digest_genotypes
from zgeno.stats.plans import MarkerPlan
from zgeno.stats.sums import Estimator, Outcome, Sums, Tile, with_whole_matrix
from zgeno.stats.tiling import Tiling, with_each_tile
from zgeno.store import compressors
from zgeno.store.arrays import chunk_slices, encode_plain, write_array
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.manifest import Entry
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.reading import open_store
from zgeno.store.receipts import Finished
from zgeno.store.writing import Draft, create_store, describe
from zgeno.variants.views import View

KIND = "kinship"
DIMS = ("samples_0", "samples_1")


def write_kinship(
    plan: MarkerPlan, estimator: Estimator, names: Array, url: Url, overwrite: bool, storage_options: StorageOptions
) -> tuple[dict[str, da.Array], int]:
    """Compute and commit the matrices. Gives lazy arrays of their checked chunks, and the number of markers."""
    job = {"kind": KIND, "method": plan.method, "samples": plan.samples}
    with hire() as crew:
        whole = crew.fits(estimator.need(plan.samples))
        tiling = Tiling.of(plan.samples, 1) if whole else Tiling.fitting(crew, plan, estimator)
    state = None if whole else digest(digest_genotypes(plan.evidence), plan.wanted, estimator, tiling)
    with create_store(url, job, overwrite, storage_options, state) as draft, hire() as crew:
        specs = [_matrix_spec(name, tiling) for name in estimator.names]
        write = partial(_write_tile, draft, specs)
        if whole:
            entries, markers = with_whole_matrix(crew, plan, estimator, write)
        else:
            written, markers = with_each_tile(plan, estimator, tiling, write, partial(_once, draft))
            entries = [entry for own in written for entry in own]
        specs = [replace(spec, attrs=plan.attributes(markers)) for spec in specs]
        for dim in DIMS:
            specs.append(ArraySpec(dim, (dim,), names.shape, names.shape, np.dtype(object), Encoding.PLAIN_TEXT, ""))
            entries += write_array(draft, specs[-1], names.astype(object))
        draft.commit(describe(KIND, [], profile="portable"), specs, entries, {})
    store = open_store(url, KIND, storage_options)
    return {name: _lazy(View.of(store, store.arrays[name])) for name in estimator.names}, markers


def _lazy(view: View) -> da.Array:
    return da.from_array(view, view.spec.chunks, f"{KIND}-{view.token}", fancy=False, meta=np.empty((0, 0)))


def _matrix_spec(name: str, tiling: Tiling) -> ArraySpec:
    """The fill value is NaN, so that other readers cannot take a lost chunk for unrelated samples."""
    dtype, shape, chunks = np.dtype(np.float64), (tiling.samples,) * 2, (tiling.chunk,) * 2
    compressor = compressors.describe("blosc:1", dtype)
    return ArraySpec(name, DIMS, shape, chunks, dtype, Encoding.PLAIN, float("nan"), compressor=compressor)


def _once(draft: Draft, compute: Callable[[Tile], Outcome], tile: Tile) -> Outcome:
    def work() -> Finished:
        entries, *counts = compute(tile)
        return entries or [], counts

    entries, (markers, dropped) = draft.once([tile.rows.start, tile.columns.start], work)
    return entries, markers, Counter(dropped)


def _write_tile(draft: Draft, specs: list[ArraySpec], sums: Sums) -> list[Entry]:
    """Write a tile's chunks, and those of its mirror image."""
    entries, chunk = [], specs[0].chunks[0]
    for spec, values in zip(specs, sums.finish().values(), strict=True):
        for (rows, columns), own in {sums.tile[::-1]: values.T, tuple(sums.tile): values}.items():
            for i, j in product(range(len(rows[::chunk])), range(len(columns[::chunk]))):
                index = rows.start // chunk + i, columns.start // chunk + j
                entries.append(draft.put_chunk(spec.path, index, encode_plain(spec, own[chunk_slices(spec, (i, j))])))
    return entries
