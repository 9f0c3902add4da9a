"""Running a user's function over blocks of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, unknown_name
from zgeno.store import parallel
from zgeno.variants import columns, schema
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.views import narrow

BLOCK_BYTES = 1 << 27


def map_blocks(
    function: Callable[[xr.Dataset], Any],
    ds: xr.Dataset,
    variables: str | Sequence[str] | None = None,
    *,
    by: str = VARIANTS,
    block_size: int | None = None,
) -> Any:
    """Call a function on consecutive blocks of a dataset, in parallel, and join the results.

    Parameters
    ----------
    function
        Takes an in-memory ``Dataset`` of some variants in all samples, or of some samples at all variants.
    ds
        Any dataset.
    variables
        What to load into each block, besides the samples' labels and what these need to be read. By default, all.
    by
        ``"variants"`` or ``"samples"``: the axis to cut.
    block_size
        Variants or samples in a block. By default the stored chunks, cut to 128 MB.

    Returns
    -------
    xarray objects that have the cut axis are joined along it, pandas objects by rows, and NumPy arrays along
    their first axis if that is as long as the block. Any other results come back as a list, in order.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> def heterozygosity(block):
    ...     return (zgeno.dosage(block) == 1).mean("variants")
    >>> zgeno.map_blocks(heterozygosity, ds, ["call_genotype"], by="samples").sizes
    Frozen({'samples': 60})
    """
    columns.require_dataset(ds)
    if by not in (VARIANTS, SAMPLES):
        raise InputError(f"Blocks are cut by {VARIANTS!r} or {SAMPLES!r}, not {by!r}.")
    if block_size is not None and block_size < 1:
        raise InputError(f"The block size is {block_size}, but must be at least 1.")
    if variables is not None:
        names = [variables] if isinstance(variables, str) else list(variables)
        if unknown := [name for name in names if name not in ds.variables]:
            raise unknown_name("variable", unknown[0], map(str, ds.variables))
        names += [name + schema.REAL for name in names] + [schema.ALLELE] * (schema.GENOTYPE in names)
        ds = ds.drop_vars([name for name in ds.variables if name not in names and name not in ds.indexes])
    if by not in ds.dims:
        raise InputError(f"None of the chosen variables has the dimension {by!r}.")
    bounds = _bounds(ds, by, block_size)
    results = parallel.run(partial(_call, function, ds, by), bounds, "Computing")
    if all(isinstance(result, xr.DataArray | xr.Dataset) and by in result.dims for result in results):
        return xr.concat(results, by, coords="minimal", compat="override", join="exact", **_joining(results[0]))
    if all(isinstance(result, pd.DataFrame | pd.Series) for result in results):
        return pd.concat(results, ignore_index=all(isinstance(result.index, pd.RangeIndex) for result in results))
    lengths = [result.shape[:1] if isinstance(result, np.ndarray) else None for result in results]
    return np.concatenate(results) if lengths == [(stop - start,) for start, stop in bounds] else results


def _joining(result: Any) -> dict[str, Any]:
    return {"data_vars": "minimal" if isinstance(result, xr.Dataset) else "all"}


def _bounds(ds: xr.Dataset, by: str, block_size: int | None) -> list[tuple[int, int]]:
    size, ends = ds.sizes[by], [ds.sizes[by]]
    if block_size is None:
        cut = [variable for variable in ds.variables.values() if by in variable.dims]
        block_size = max(1, BLOCK_BYTES * size // max(1, sum(variable.nbytes for variable in cut)))
        ends = list(accumulate(max(cut, key=lambda variable: variable.size).chunksizes.get(by, ends)))
        if len(ends) == 1:
            block_size = max(1, min(block_size, -(-size // parallel.worker_count())))
    starts = [start for low, high in pairwise([0, *ends]) for start in range(low, high, block_size)]
    return list(pairwise([*(starts or [0]), size]))


def _call(function: Callable[[xr.Dataset], Any], ds: xr.Dataset, by: str, bounds: tuple[int, int]) -> Any:
    return function(parallel.compute_within_task(narrow(ds, {by: np.arange(*bounds)})).load())
