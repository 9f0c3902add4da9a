"""A dataset's variables in their usual shape, whatever `where`, `concat` or `isel` has done to them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store import parallel, plain_arrays
from zgeno.store.arrays import read_array
from zgeno.store.metadata import Encoding
from zgeno.store.parallel import compute_within_task
from zgeno.variants import schema
from zgeno.variants.batch import Categories
from zgeno.variants.schema import ALLELES, CONTIGS, SAMPLES, VARIANTS
from zgeno.variants.views import view_of

AS_STORED = "zgeno_as_stored"  # a key of `encoding`, which a variable loses when the user replaces it
COUNTED_SAMPLES = "zgeno_counted_samples"  # another, of the genotypes: how many samples INFO/AC and INFO/AN describe


def require_dataset(ds: object) -> None:
    if not isinstance(ds, xr.Dataset):
        raise InputError(f"Expected an xarray Dataset, as from zgeno.open_dataset, not {type(ds).__name__}.")


def with_axes(ds: xr.Dataset) -> xr.Dataset:
    """With the genotypes' three axes, and so without the label that `isel` leaves of one that it removes."""
    calls = genotypes(ds)
    if calls is ds.variables.get(schema.GENOTYPE):
        return ds
    return ds.drop_vars([name for name in calls.dims if name in ds.variables and not ds[name].ndim]).assign(
        {schema.GENOTYPE: calls}
    )


def genotypes(ds: xr.Dataset) -> xr.Variable:
    """The genotypes as (variants, samples, ploidy). An axis that `isel` removed comes back with length 1.

    A dataset of dosages alone has every call missing.
    """
    require_dataset(ds)
    if schema.GENOTYPE not in ds.variables:
        if schema.DOSAGE not in ds.variables and schema.PROBABILITY not in ds.variables:
            raise InputError(f"The dataset has no {schema.GENOTYPE} variable, and no {schema.DOSAGE}.")
        shape = ds.sizes.get(VARIANTS, 1), ds.sizes.get(SAMPLES, 1), ds.sizes.get(schema.PLOIDY, 2)
        return xr.Variable(schema.ARRAYS[schema.GENOTYPE].dims, np.broadcast_to(np.int8(-1), shape))
    variable, dims = ds.variables[schema.GENOTYPE], schema.ARRAYS[schema.GENOTYPE].dims
    if not set(variable.dims) <= set(dims) or variable.dtype.kind not in "iufb":
        raise InputError(f"{schema.GENOTYPE} must hold numbers over {dims}, not {variable.dtype} over {variable.dims}.")
    if not view_of(variable) and variable.chunks is None and not variable._in_memory:
        variable = variable.chunk(
            {dim: variable.encoding.get("preferred_chunks", {}).get(dim, -1) for dim in variable.dims}
        )
    return variable if variable.dims == dims else variable.set_dims(dims)


def column(ds: xr.Dataset, name: str, dims: tuple[str, ...]) -> xr.Variable | None:
    """A variable over just `dims`. If it was broadcast over others, it gives its one value that is not masked."""
    if name not in ds.variables:
        return None
    variable = ds.variables[name]
    variable = variable.to_base_variable() if isinstance(variable, xr.IndexVariable) else variable
    if isinstance(variable.dtype, pd.api.extensions.ExtensionDtype):
        variable = variable.copy(data=np.asarray(variable.data))
    if extra := [dim for dim in variable.dims if dim not in dims]:
        variable = xr.apply_ufunc(
            _only_value,
            variable,
            input_core_dims=[extra],
            kwargs={"axes": extra, "name": name},
            dask="parallelized",
            output_dtypes=[variable.dtype],
            dask_gufunc_kwargs={"allow_rechunk": True},
        )
    if variable.dims == dims:
        return variable
    sizes = {**genotypes(ds).sizes, **ds.sizes}
    return variable.set_dims({dim: sizes.get(dim, 1) for dim in dims})


def _only_value(values: Array, axes: list[str], name: str) -> Array:
    values = values.reshape(*values.shape[: -len(axes)], math.prod(values.shape[-len(axes) :]))
    if not values.shape[-1]:
        return np.zeros(values.shape[:-1], values.dtype)
    known = pd.notna(values) & (values != -1)
    # VCF Zarr's marks are NaNs too, but not the one that masking writes.
    marks = np.isnan(values) & (values.view(np.int32) & 3 > 0) if values.dtype == np.float32 else pd.notna(values)
    found = np.take_along_axis(values, np.argmax(2 * known.view(np.int8) + marks, axis=-1)[..., None], axis=-1)
    if (known & (values != found)).any():
        raise InputError(
            f"{name} must not vary along {' and '.join(map(str, axes))}. Give each of its columns a variable of its "
            "own; or if it comes from joining datasets of different sites, join them with zgeno.merge."
        )
    return found[..., 0]


def values_of(variable: xr.Variable) -> Array:
    """As `.values`. Stored chunks are read in a task for each thread, which is far quicker to schedule."""
    view = view_of(variable)
    if not (view and view.ndim and view.shape[0]):
        return variable.values
    if not view.picks and view.spec.encoding is Encoding.INTEGERS:
        return read_array(view.store, view.spec).astype(view.dtype, copy=False)
    if math.prod(view.spec.grid) <= 4:
        return view[:]
    step = -(-view.shape[0] // parallel.worker_count())
    return np.concatenate(
        parallel.run(view.__getitem__, [slice(at, at + step) for at in range(0, view.shape[0], step)])
    )


def rows_of(variable: xr.Variable, variants: Array) -> Array:
    """The values at some ascending variants, read in the calling task."""
    if view := view_of(variable):
        return view[variants]
    first, stop = (variants[0], variants[-1] + 1) if len(variants) else (0, 0)
    values = np.asarray(compute_within_task(variable[first:stop].data))
    return values if len(values) == len(variants) else values[variants - first]


def coordinates(ds: xr.Dataset, dims: Iterable[Hashable]) -> dict[Hashable, xr.Variable]:
    """The coordinates that a result over `dims` inherits."""
    return {name: own.variable for name, own in ds.coords.items() if own.dims and set(own.dims) <= set(dims)}


def as_integers(values: Array, missing: int = -1) -> Array:
    """Integers again, after masking has made them floats."""
    return (np.where(np.isnan(values), missing, values) if values.dtype.kind == "f" else values).astype(np.int64)


def as_text(values: Any, missing: str = schema.MISSING_TEXT) -> Array:
    """An array of `str` objects from any kind of array."""
    return plain_arrays.as_text(values, missing)


def sample_ids(ds: xr.Dataset) -> Array:
    """The samples' names: `sample_id` or the labels of `samples`, whichever the user set last."""
    ids, labels = column(ds, schema.SAMPLE_ID, (SAMPLES,)), column(ds, SAMPLES, (SAMPLES,))
    if ids is None:
        return as_text(np.arange(genotypes(ds).sizes[SAMPLES]) if labels is None else labels.values)
    names = as_text(ids.values)
    if labels is None or labels.dtype.kind in "iu" or np.array_equal(names, as_text(labels.values)):
        return names
    ids_stored, labels_stored = (AS_STORED in ds.variables[name].encoding for name in (schema.SAMPLE_ID, SAMPLES))
    if ids_stored == labels_stored:
        raise InputError(
            "sample_id and the labels of the samples dimension disagree. Make them the same, for example with "
            "ds.assign_coords(samples=ds.sample_id.values)."
        )
    return names if labels_stored else as_text(labels.values)


def by_sample_name(values: Any) -> pd.Series | None:
    """A Series or DataArray that has labels of its own, which may be in another order than the dataset's samples."""
    if isinstance(values, xr.DataArray):
        labels = next((values.coords[name] for name in (SAMPLES, schema.SAMPLE_ID) if name in values.coords), None)
        if values.ndim != 1 or labels is None or labels.dims != values.dims or labels.dtype.kind in "iu":
            return None
        return pd.Series(values.values, as_text(labels.values))
    if not isinstance(values, pd.Series) or values.index.equals(pd.RangeIndex(len(values))):
        return None
    return pd.Series(values.to_numpy(), as_text(values.index))


def contigs(ds: xr.Dataset) -> Categories:
    """Each variant's contig. Names that the dataset declares keep their order; an unknown contig is named '.'."""
    codes = column(ds, schema.CONTIG, (VARIANTS,))
    if codes is None:
        return Categories(np.zeros(genotypes(ds).sizes[VARIANTS], np.int32), [schema.MISSING_TEXT])
    if codes.dtype.kind not in "iuf":
        return _categories(as_text(codes.values))
    numbers = as_integers(values_of(codes))
    if schema.CONTIG_ID not in ds.variables:
        return _categories(np.where(numbers < 0, schema.MISSING_TEXT, as_text(numbers)))
    # After `concat` of datasets with different contigs, each variant has a table of its own.
    by_variant = VARIANTS in ds.variables[schema.CONTIG_ID].dims
    table = column(ds, schema.CONTIG_ID, (VARIANTS, CONTIGS) if by_variant else (CONTIGS,))
    assert table is not None
    if numbers.max(initial=-1) >= table.shape[-1]:
        raise InputError(f"{schema.CONTIG} holds {numbers.max()}, but {schema.CONTIG_ID} has {table.shape[-1]} names.")
    if by_variant:
        return _categories(
            np.where(numbers < 0, schema.MISSING_TEXT, as_text(table.values[np.arange(len(numbers)), numbers]))
        )
    names = [*as_text(table.values), *[schema.MISSING_TEXT] * int(numbers.min(initial=0) < 0)]
    return Categories(np.maximum(numbers, -1), names).merged()


def _categories(names: Array) -> Categories:
    codes, distinct = pd.factorize(names)
    return Categories(codes, list(distinct))


def has_plink_codes(ds: xr.Dataset) -> bool:
    return schema.CONTIG_ID in ds.variables and bool(ds.variables[schema.CONTIG_ID].attrs.get(schema.PLINK_CODES))


def positions(ds: xr.Dataset) -> Array:
    variable = column(ds, schema.POSITION, (VARIANTS,))
    size = genotypes(ds).sizes[VARIANTS]
    return np.full(size, schema.MISSING_POSITION) if variable is None else as_integers(values_of(variable))


def lengths(ds: xr.Dataset) -> Array:
    """The bases of the reference that each variant covers."""
    if (variable := column(ds, schema.LENGTH, (VARIANTS,))) is not None:
        return as_integers(values_of(variable), 1)
    return np.array([len(allele) for allele in alleles(ds)[:, 0]], np.int64)


def identifiers(ds: xr.Dataset) -> Array:
    variable = column(ds, schema.ID, (VARIANTS,))
    size = genotypes(ds).sizes[VARIANTS]
    return np.full(size, schema.MISSING_TEXT, object) if variable is None else as_text(variable.values)


def alleles(ds: xr.Dataset) -> Array:
    """The (variants, alleles) table, padded with empty strings; '.' throughout if the dataset names none."""
    variable = column(ds, schema.ALLELE, (VARIANTS, ALLELES))
    if variable is None:
        return np.full((genotypes(ds).sizes[VARIANTS], allele_width(ds)), schema.MISSING_TEXT, object)
    return as_text(variable.values, "")


def allele_width(ds: xr.Dataset) -> int:
    """The length of the alleles axis, or what the genotypes need where there is none."""
    if ALLELES in ds.sizes:
        return ds.sizes[ALLELES]
    calls = genotypes(ds)
    return int(max(1, calls.max(skipna=True).values if calls.size else 1)) + 1
