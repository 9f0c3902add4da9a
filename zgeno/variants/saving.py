"""Saving any dataset in the variant schema as a new store."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
import xxhash

from zgeno.errors import InputError, examples
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.manifest import Entry
from zgeno.store.metadata import SUBGROUP, ArraySpec
from zgeno.store.writing import Draft, create_store
from zgeno.variants import columns, schema
from zgeno.variants.formats.dataset import open_as_source
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.writer import Written, chunk_slices, plain_spec, write_chunk, write_variants

_WRITTEN_BY_BATCH = {*schema.FIELDS, *schema.COORDINATES, schema.REGION_INDEX, "call_genotype_mask"}
_RESERVED_PATHS = {"manifest", "scratch", *(name.lower() for name in _WRITTEN_BY_BATCH)}


def save(ds: xr.Dataset, store: Url, *, overwrite: bool = False, storage_options: StorageOptions = None) -> None:
    """Write a dataset, whether opened, edited or built from arrays, as a new store.

    Only ``call_genotype`` is required; a site column that is absent is stored as missing. Other variables of
    numbers, booleans or text are stored too, and come back under their names.

    Parameters
    ----------
    ds
        The dataset. In floating-point genotypes, NaN is missing.
    store
        Path or URL of the store to make.
    overwrite
        Replace an existing store, even the one that `ds` reads from, once the new one is whole.
    storage_options
        Options for the fsspec file system.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> zgeno.save(zgeno.select(ds, regions="1"), "first.zarr")
    >>> zgeno.info("first.zarr")["variants"]
    300
    """
    header, reader = open_as_source(ds)
    if repeated := [name for name, count in Counter(header.samples).items() if count > 1]:
        raise InputError(f"The dataset names some samples more than once: {examples(repeated)}. Rename them.")
    header.attrs = _as_json(ds.attrs, "the dataset")
    others = {
        str(name): _storable(str(name), variable)
        for name, variable in ds.variables.items()
        if name not in _WRITTEN_BY_BATCH and name != SAMPLES
    }
    with create_store(
        store, {"sizes": {str(dim): size for dim, size in ds.sizes.items()}}, overwrite, storage_options
    ) as draft:
        write_variants(draft, header, reader, [], partial(_write_others, draft, others))


def _storable(name: str, variable: xr.Variable) -> xr.Variable:
    kind = getattr(variable.dtype, "kind", "O")
    if kind not in "biufOUST":
        raise InputError(f"Cannot store {name!r}, of type {variable.dtype}. Make it numbers or text, or drop it.")
    variable = variable.to_base_variable()
    return xr.Variable(
        variable.dims, variable.data if variable.chunks else variable.values, _as_json(variable.attrs, repr(name))
    )


def _as_json(attrs: Mapping[Any, Any], owner: str) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(attrs), default=lambda value: value.tolist(), allow_nan=False))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"The attributes of {owner} cannot be stored as JSON. Change or drop them.") from None


def _path(name: str, dims: tuple[Any, ...], taken: set[str]) -> str:
    """Sample and call columns go in the root. A name that a folder could not hold, or tell apart, gets a digest."""
    safe = re.sub(r"^[_.-]+|[^A-Za-z0-9_-]", "", name)[:100]
    if safe != name or not safe or safe.lower() in taken:
        safe = f"{safe}-{xxhash.xxh32_hexdigest(name.encode())}"
    taken.add(safe.lower())
    in_root = (name.startswith("sample_") and dims == (SAMPLES,)) or (
        name.startswith("call_") and dims[:2] == (VARIANTS, SAMPLES)
    )
    return safe if in_root else f"{SUBGROUP}/{safe}"


def _write_others(
    draft: Draft, variables: dict[str, xr.Variable], sizes: dict[str, int], chunk_of: dict[str, int]
) -> Written:
    specs, tasks, taken = [], [], set(_RESERVED_PATHS)
    for name, variable in variables.items():
        dims = tuple(map(str, variable.dims))
        if clash := [dim for dim in dims if sizes.get(dim, variable.sizes[dim]) != variable.sizes[dim]]:
            raise InputError(
                f"Cannot store {name!r}: its {clash[0]} axis is not the {sizes[clash[0]]} long that the store needs."
            )
        dtype = variable.dtype if variable.dtype.kind in "biuf" else np.dtype(object)
        path = _path(name, dims, taken)
        attrs = variable.attrs | ({} if path.rpartition("/")[2] == name else {"zgeno_name": name})
        spec = plain_spec(path, dims, variable.shape, dtype, chunk_of, attrs)
        while math.prod(spec.chunks) > 1 << 26 and (
            free := [axis for axis, dim in enumerate(dims) if dim not in chunk_of and spec.chunks[axis] > 1]
        ):
            axis = max(free, key=spec.chunks.__getitem__)
            spec = replace(spec, chunks=(*spec.chunks[:axis], -(-spec.chunks[axis] // 2), *spec.chunks[axis + 1 :]))
        specs.append(spec)
        tasks += [
            (spec, index, variable.data[(*chunk_slices(spec, index), ...)]) for index in product(*map(range, spec.grid))
        ]
    return specs, parallel.run(partial(_write_one, draft), tasks, "Writing" if tasks else None)


def _write_one(draft: Draft, task: tuple[ArraySpec, tuple[int, ...], Any]) -> Entry:
    spec, index, values = task
    values = np.asarray(parallel.compute_within_task(values))
    return write_chunk(draft, spec, index, columns.as_text(values) if spec.dtype == object else values)
