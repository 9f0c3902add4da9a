"""The mean contact at each distance from the diagonal, chromosome by chromosome."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from zgeno.contacts import schema
from zgeno.contacts.levels import Column
from zgeno.contacts.scaling import Balance, Expected, expected_place, weight_name
from zgeno.contacts.stored import Matrix
from zgeno.contacts.writing import Writer
from zgeno.kernels import Array, kernel
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.reading import open_store
from zgeno.store.updating import update_store

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

BAND_PIXELS = 1 << 20


class Diagonals(NamedTuple):
    """Over the finite cells whose two bins are valid. A chromosome's bin number d stands for its diagonal d.

    A last item stands for all cells between chromosomes.
    """

    cells: Array
    counts: Array
    balanced: Array

    def means(self, sums: Array) -> Array:
        return np.divide(sums, self.cells, out=np.full(len(sums), np.nan), where=self.cells > 0)

    def expected(self) -> Expected:
        means = self.means(self.balanced)
        return Expected(means[:-1], float(means[-1]))


def expected(
    store: Url,
    resolution: int | str | None = None,
    *,
    balance: Balance = True,
    save: bool = True,
    storage_options: StorageOptions = None,
) -> pd.DataFrame:
    """The mean contact at each distance within each chromosome, over the bins that have weights.

    Parameters
    ----------
    store
        Path or URL.
    resolution
        A store of one resolution needs none.
    balance
        True, the name of some weights, or False for raw counts over all bins.
    save
        Keep the means in the store, if it can be written, for `observed_over_expected`.
    storage_options
        Options for the fsspec file system.

    Returns
    -------
    A row for each `chrom` and `dist` in bins: `dist_bp` if the bins have one size, the `n_valid` cells, `count_sum` and
    `count_mean`, and with weights `balanced_sum` and `balanced_mean`. The mean between chromosomes is
    ``attrs["trans"]``.

    Examples
    --------
    >>> table = zgeno.expected("hic.zarr")
    >>> table["dist_bp"][:3].tolist()
    [0, 10000, 20000]
    """
    matrix, name = Matrix(open_store(store, schema.KIND, storage_options), resolution), weight_name(balance)
    if save and matrix.store.root.is_read_only:
        log.info("%s is read-only, so the expected values are not saved in it.", matrix.name)
        save = False
    if not save:
        return _table(matrix, sum_diagonals(matrix, name), name)
    with update_store(store, storage_options, schema.KIND) as update:
        matrix, writer = Matrix(update.store, resolution), Writer.adding_to(update.store, update.draft)
        cis, trans = (found := sum_diagonals(matrix, name)).expected()
        column = Column(cis, {"trans": trans if np.isfinite(trans) else None})
        writer.put_table(matrix.path(*expected_place(name)), "distances", column)
        update.add(writer.specs, writer.entries)
    return _table(matrix, found, name)


def _table(matrix: Matrix, found: Diagonals, name: str | None) -> pd.DataFrame:
    import pandas as pd

    bins, rows = matrix.level.bins, np.arange(matrix.level.shape[0])
    table = {"chrom": np.array(bins.names, object)[bins.chromosomes_of(rows)]} if bins else {}
    table["dist"] = rows - matrix.chromosome_spans(rows)[0]
    if bins and bins.size:
        table["dist_bp"] = table["dist"] * bins.size
    table["n_valid"] = found.cells[:-1]
    for label, sums in [("count", found.counts), ("balanced", found.balanced)][: 1 if name is None else 2]:
        table |= {f"{label}_sum": sums[:-1], f"{label}_mean": found.means(sums)[:-1]}
    frame = pd.DataFrame(table)
    frame.attrs["trans"] = found.expected().trans
    return frame


def sum_diagonals(matrix: Matrix, name: str | None) -> Diagonals:
    """Unless the matrix is symmetric, a distance has a diagonal on each side."""
    offsets, sides = matrix.chromosome_offsets(), 1 if matrix.level.symmetric else 2
    weights = np.ones(offsets[-1]) if name is None else np.array(matrix.weights(name))
    sums = np.sum(parallel.run_in_lanes(partial(_sum_bands, matrix, weights), matrix.bands(BAND_PIXELS), "Summing"), 0)
    valid = np.split(np.isfinite(weights), offsets[1:-1])
    counts = [int(own.sum()) for own in valid]
    cells = sides * np.concatenate([*map(_pairs_at, valid), [(sum(counts) ** 2 - sum(own**2 for own in counts)) // 2]])
    cells[offsets[:-1][np.diff(offsets) > 0]] //= sides
    return Diagonals(cells - sums[:, 2].astype(np.int64), *sums.T[:2])


def _pairs_at(is_valid: Array) -> Array:
    """How many pairs of valid bins lie at each distance: the mask's autocorrelation."""
    size = 1 << (2 * len(is_valid) + 1).bit_length()
    return np.rint(np.fft.irfft(abs(np.fft.rfft(is_valid, size)) ** 2, size)[: len(is_valid)]).astype(np.int64)


def _sum_bands(matrix: Matrix, weights: Array, bands: Iterator[range]) -> Array:
    """For each diagonal: its counts, its balanced values, and its pixels that are NaN or infinite."""
    sums = np.zeros((len(weights) + 1, 3))
    for band in bands:
        rows = np.arange(band.start, band.stop)
        for part, found in matrix.batches(band, rows if matrix.level.symmetric else 0):
            values, spans = found.values.astype(np.float64), matrix.chromosome_spans(rows[part])
            _add(found.offsets, found.columns, values, rows[part], *spans, weights, sums)
    return sums


@kernel
def _add(
    offsets: Array, columns: Array, values: Array, rows: Array, starts: Array, stops: Array, weights: Array, sums: Array
) -> None:
    for at, row in enumerate(rows):
        for i in range(offsets[at], offsets[at + 1]):
            weight = weights[row] * weights[columns[i]]
            if np.isfinite(weight):
                place = starts[at] + abs(columns[i] - row) if starts[at] <= columns[i] < stops[at] else weights.size
                if np.isfinite(values[i]):
                    sums[place, 0] += values[i]
                    sums[place, 1] += values[i] * weight
                else:
                    sums[place, 2] += 1
