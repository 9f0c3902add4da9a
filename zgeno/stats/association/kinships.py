"""The kinship matrix of a mixed model: summed from markers, as GEMMA's `centered`, or supplied."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.errors import InputError, examples
from zgeno.kernels import Array, kernel
from zgeno.stats import lapack
from zgeno.stats.association.designs import Design
from zgeno.stats.association.sieves import RUN_ENTRIES, Sieve, analysed, cache_for
from zgeno.stats.kinship_files import read_kinship
from zgeno.stats.markers import Markers
from zgeno.stats.products import Gram
from zgeno.store.locations import StorageOptions
from zgeno.variants import columns
from zgeno.variants.dosages import AnyBlock, Dosages, runs_of
from zgeno.variants.evidence import MarkerPart
from zgeno.variants.parts import Cache
from zgeno.variants.views import view_of

log = logging.getLogger(__name__)


class _Gram(Gram):
    def add_as(self, markers: Markers, dtype: type) -> None:
        self._dtype = dtype
        self.add(markers)


@dataclass
class Products:
    """The sum of the markers' outer products, each about any constant: `centred` removes those."""

    gram: _Gram
    dropped: Counter[str]

    @classmethod
    def of(cls, design: Design, sieve: Sieve, parts: Iterable[MarkerPart], cache: Cache | None = None) -> Products:
        own, cache = cls(_Gram(len(design.samples)), Counter()), cache_for(design) if cache is None else cache
        for part in parts:
            for _, everyone in part.blocks(cache):
                block = analysed(design, everyone)
                for run in runs_of(block, RUN_ENTRIES):
                    own._add(design, sieve, everyone, run, Dosages.of(block, run))
                del everyone, block  # before the next is decoded
        return own

    def _add(self, design: Design, sieve: Sieve, everyone: AnyBlock, run: Array, dosages: Dosages) -> None:
        keep, markers, _ = sieve.passing(dosages, design.covariates, design.covariates.shape[1], self.dropped)
        centre, ones, gaps = dosages.mean, np.ones(len(keep)), keep & (dosages.called < dosages.samples)
        # Whole numbers have exact products in single precision, which is twice as quick.
        whole = keep & ~gaps & (isinstance(everyone, Block) and everyone.ploidy <= 2)
        if np.array_equal(whole, keep):
            self.gram.add_as(markers._replace(usual=dosages.usual[keep] - np.rint(centre[keep])), np.float32)
            return
        # GEMMA imputes kinship's missing calls with the mean of all samples, analysed or not.
        if dosages.samples < everyone.samples and gaps.any():
            centre[gaps] = Dosages.of(everyone, run[gaps]).frequency * dosages.ploidy[gaps]
        del markers
        self.gram.add_as(Markers.of(dosages, whole, np.rint(centre), ones), np.float32)
        self.gram.add_as(Markers.of(dosages, keep & ~whole, centre, ones), np.float64)

    def __sizeof__(self) -> int:
        return self.gram.__sizeof__()

    def absorb(self, other: Products) -> Products:
        self.gram.absorb(other.gram)
        self.dropped += other.dropped
        return self


def centred(products: Array, markers: int) -> Array:
    """As GEMMA, centre the matrix again over the analysed samples, in place."""
    means = products.mean(axis=1)
    _centre(products, means - means.mean() / 2, 1 / markers)
    return products


@kernel
def _centre(matrix: Array, shifts: Array, scale: float) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = (matrix[i, j] - (shifts[i] + shifts[j])) * scale


class Supplied(NamedTuple):
    matrix: Array
    rows: Array  # for each sample of the dataset, or -1

    @classmethod
    def of(cls, ds: xr.Dataset, source: Any, storage_options: StorageOptions) -> Supplied:
        if isinstance(source, str | os.PathLike):
            matrix, names = read_kinship(source, storage_options)
        elif isinstance(source, xr.DataArray | pd.DataFrame):
            table = source if isinstance(source, pd.DataFrame) or source.ndim != 2 else source.to_pandas()
            matrix, names = np.asarray(table, float), _labels(table)
        else:
            matrix, names = np.asarray(source, float), None
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"The kinship matrix has the shape {matrix.shape}, but must be square.")
        if names is None:
            return cls(matrix, _rows_by_order(ds, len(matrix)))
        if (repeated := pd.Index(names).duplicated()).any():
            raise InputError(f"The kinship matrix has more than one row for {examples(names[repeated])}.")
        samples = columns.sample_ids(ds)
        if (rows := pd.Index(names).get_indexer(samples)).max(initial=-1) < 0:
            raise InputError(
                f"No sample of the kinship matrix ({examples(names, 3)}) is in the dataset ({examples(samples, 3)})."
            )
        return cls(matrix, rows)

    def among(self, samples: Array) -> Array:
        return self.matrix[np.ix_(self.rows[samples], self.rows[samples])]


def made_usable(supplied: Array) -> Array:
    """A centred copy. As in GEMMA, negative eigenvalues become zero."""
    if not np.isfinite(supplied).all():
        raise InputError("The kinship matrix has missing or infinite values among the analysed samples.")
    if np.abs(supplied - supplied.T).max() > 1e-5 * np.abs(supplied).max():
        raise InputError("The kinship matrix is not symmetric.")
    matrix = centred(supplied + supplied.T, 2)
    if np.trace(matrix) <= 1e-12 * np.abs(supplied).max():
        raise InputError("The kinship matrix has no positive variance. Is it a matrix of distances?")
    shifted = matrix.copy()
    shifted[np.diag_indices(len(matrix))] += 1e-9 * min(1, np.trace(matrix) / len(matrix))
    if lapack.cholesky(shifted):
        return matrix
    del shifted
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-3 * values.mean():
        log.warning("The kinship matrix has eigenvalues down to %.3g. The negative ones are taken as 0.", values[0])
    vectors *= np.sqrt(np.maximum(values, 0))
    return vectors @ vectors.T


def _labels(table: Any) -> Array | None:
    if not isinstance(table, pd.DataFrame) or table.index.equals(pd.RangeIndex(len(table))):
        return None
    names = columns.as_text(table.index.to_numpy())
    if not np.array_equal(names, columns.as_text(table.columns.to_numpy())):
        raise InputError("The kinship matrix must have the same samples, in the same order, as rows and as columns.")
    return names


def _rows_by_order(ds: xr.Dataset, size: int) -> Array:
    """A matrix without names follows the dataset, or the store that it was selected from."""
    own = np.arange(len(columns.sample_ids(ds)))
    view = view_of(ds.variables["sample_id"]) if "sample_id" in ds.variables else None
    view = view or view_of(columns.genotypes(ds))
    stored = view.stored(view.spec.dims.index("samples")) if view else own
    if view and size == view.spec.shape[view.spec.dims.index("samples")]:
        if size == len(own) and not np.array_equal(stored, own):
            raise InputError(
                "The kinship matrix does not name its samples, and those of the store were put in another order, "
                "so it could follow either. Keep the store's order, or give a matrix with names."
            )
        return stored
    if size != len(own):
        raise InputError(
            f"The kinship matrix has {size:,} rows and does not name them, but the dataset has {len(own):,} samples."
        )
    return own
