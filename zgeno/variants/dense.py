"""Genotypes as ordinary arrays."""

from __future__ import annotations

from functools import partial

import numpy as np
import xarray as xr

from zgeno.codecs.block import MISSING, PADDING
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.variants import columns, schema
from zgeno.variants.parts import Part, checked_calls, parts_of


def dosage(ds: xr.Dataset, allele: int | None = None) -> xr.DataArray:
    """Each call's number of non-reference alleles, as lazy floats with NaN where any of its alleles is missing.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``.
    allele
        Count only this allele (0 is REF, 1 the first ALT) instead of all ALTs.

    Examples
    --------
    >>> calls = [[[0, 1], [2, 1], [0, -1], [1, -2]]]
    >>> ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})
    >>> zgeno.dosage(ds).values
    array([[ 1.,  2., nan,  1.]], dtype=float32)
    """
    if allele is not None and allele < 0:
        raise InputError(f"The allele is {allele}, but must be an index: 0 for REF, 1 for the first ALT.")
    counts = xr.apply_ufunc(
        partial(_count_copies, allele=allele),
        columns.genotypes(ds),
        input_core_dims=[[schema.PLOIDY]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"allow_rechunk": True},
        keep_attrs=False,
    )
    return xr.DataArray(counts, columns.coordinates(ds, counts.dims), name="call_dosage")


def _count_copies(calls: Array, allele: int | None) -> Array:
    calls = checked_calls(calls)
    counts = np.zeros(calls.shape[:-1], np.float32)
    missing, empty = np.zeros(counts.shape, bool), np.ones(counts.shape, bool)
    for copy in np.moveaxis(calls, -1, 0):
        copy = np.ascontiguousarray(copy)
        counts += copy > 0 if allele is None else copy == allele
        missing |= copy == MISSING
        empty &= copy == PADDING
    counts[missing | empty] = np.nan
    return counts


def read_genotypes(ds: xr.Dataset) -> Array:
    """All genotypes as one (variants, samples, ploidy) integer array in memory.

    For a stored dataset this equals ``ds.call_genotype.values``, but each chunk is decoded straight into the
    result, which is several times faster and takes half the memory.

    Examples
    --------
    >>> zgeno.read_genotypes(zgeno.open_dataset("cohort.zarr")).shape
    (900, 60, 2)
    """
    variable = columns.genotypes(ds)
    calls = np.zeros(variable.shape, variable.dtype if variable.dtype.kind == "i" else np.int16)
    parallel.run_here(partial(_write_part, calls), parts_of(ds))
    return calls


def _write_part(calls: Array, part: Part) -> None:
    for variants, block in part.blocks():
        block.write_dense(calls[variants[0] : variants[-1] + 1])
