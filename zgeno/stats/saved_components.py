"""Principal components read back from their tables."""

from __future__ import annotations

import os
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.matching import SITE_COLUMNS, STORE_INDEX
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.tables import Table, read_table
from zgeno.store.words import simplified
from zgeno.variants import columns
from zgeno.variants.sample_tables import SampleColumn, join_samples
from zgeno.variants.schema import MISSING_TEXT, SAMPLES, VARIANTS
from zgeno.variants.variant_lists import INDEX, POSITION

COMPONENTS, UNRELATED = "components", "unrelated"
ENDINGS = SCORES, EIGENVALUES, LOADINGS = "scores.tsv", "eigenvalues.tsv", "loadings.tsv"


def read_components(prefix: Url, storage_options: StorageOptions = None) -> xr.Dataset:
    """What `project` needs of the files that `zgeno pca --loadings` wrote, and their scores if those are there."""
    prefix = re.sub(rf"\.({'|'.join(ENDINGS)})$", "", os.fspath(prefix))
    files = {ending: Location.of(f"{prefix}.{ending}", storage_options) for ending in ENDINGS}
    for ending in LOADINGS, EIGENVALUES:
        if not files[ending].exists():
            raise InputError(f"{files[ending].name} does not exist. `zgeno pca --loadings` writes it.")
    loadings, values = (
        read_table(f"{prefix}.{ending}", [heading], storage_options=storage_options)
        for ending, heading in ((LOADINGS, "PC1"), (EIGENVALUES, "singular_value"))
    )
    names = [name.upper() for name in _words(values, "component")]
    weights = np.column_stack([_numbers(loadings, name) for name in names])
    if not np.allclose(np.square(weights).sum(axis=0), 1, atol=1e-3):
        advice = "Project with the whole file; to use fewer variants, select them in the dataset."
        raise InputError(f"The loadings in {loadings.name} are not of unit length, so it may be cut short. {advice}")
    sites = {name: _words(loadings, name) for name in SITE_COLUMNS if name not in (POSITION, STORE_INDEX)}
    sites[POSITION] = columns.as_integers(loadings.column(_place(loadings, POSITION), POSITION).numbers())
    sites[STORE_INDEX] = _numbers(loadings, INDEX).astype(np.int64)
    result = xr.Dataset(
        {
            "loadings": ((VARIANTS, COMPONENTS), weights),
            "frequency": (VARIANTS, _numbers(loadings, "frequency", 0, 1)),
            "ploidy": (VARIANTS, _numbers(loadings, "ploidy", 0)),
            "singular_values": (COMPONENTS, _numbers(values, "singular_value", 0)),
            "variance_explained": (COMPONENTS, _numbers(values, "variance_explained")),
        },
        {COMPONENTS: names, **{name: (VARIANTS, own) for name, own in sites.items()}},
    )
    if files[SCORES].exists():
        scores = read_table(f"{prefix}.{SCORES}", ["PC1"], storage_options=storage_options)
        found = [scores.column(_place(scores, name), name).numbers() for name in names]
        result["scores"] = (SAMPLES, COMPONENTS), np.column_stack(found)
    return result


def read_scores(ds: xr.Dataset, pca: Any, storage_options: StorageOptions) -> tuple[Array, Array | None]:
    """Each sample's scores in a result, a table or a prefix's files, and whether it is unrelated, if known."""
    if isinstance(pca, xr.Dataset | xr.DataArray):
        scores = pca["scores"] if isinstance(pca, xr.Dataset) else pca
        given = {UNRELATED: pca.coords[UNRELATED].values} if UNRELATED in pca.coords else {}
        named = {f"PC{number}": own for number, own in enumerate(scores.transpose(SAMPLES, ...).values.T, 1)}
        pca = pd.DataFrame({"sample": scores[SAMPLES].values, **named, **given})
    elif isinstance(pca, str | os.PathLike) and Location.of(f"{os.fspath(pca)}.{SCORES}", storage_options).exists():
        pca = f"{os.fspath(pca)}.{SCORES}"
    ids = columns.sample_ids(ds)
    table = read_table(pca, ["PC1"], ids, storage_options=storage_options)
    rows, names = join_samples(table, ds)
    if (rows < 0).any():
        raise InputError(f"{table.name} has no components for {np.sum(rows < 0):,} samples: {examples(ids[rows < 0])}.")
    numbered = {int(name[2:]): place for place, name in names.items() if re.fullmatch(r"pc\d+", name, re.IGNORECASE)}
    if not numbered:
        raise InputError(f"{table.name} has no columns named PC1, PC2 and so on, but {examples(names.values())}.")
    found = [SampleColumn(names[at], table.column(at, names[at]), rows).numbers() for _, at in sorted(numbered.items())]
    place = table.find(UNRELATED)
    flags = None if place is None else table.column(place, UNRELATED, declared="boolean").values()[rows] == 1
    return np.column_stack(found), flags


def _place(table: Table, name: str) -> int:
    if (place := table.find(simplified(name))) is None:
        raise InputError(f"{table.name} has no column {name!r}, as `zgeno pca --loadings` writes it.")
    return place


def _words(table: Table, name: str) -> Array:
    words = table.words(_place(table, name)).to_numpy(zero_copy_only=False)
    return np.where(words == "", MISSING_TEXT, words)


def _numbers(table: Table, name: str, above: float = -np.inf, below: float = np.inf) -> Array:
    values = (column := table.column(_place(table, name), name)).numbers()
    if (failing := ~((above < values) & (values < below))).any():
        raise column.error(np.flatnonzero(failing), "is not a value that `zgeno pca` could have written")
    return values
