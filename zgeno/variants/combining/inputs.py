"""The stores and datasets that are combined, opened for reading."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import xarray as xr

from zgeno.errors import InputError
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.variants import columns
from zgeno.variants.batch import Header
from zgeno.variants.dataset import as_dataset
from zgeno.variants.definitions import FieldChoice
from zgeno.variants.formats.dataset import DatasetReader
from zgeno.variants.saving import open_for_saving
from zgeno.variants.sources import field_names

Sources: TypeAlias = Iterable[xr.Dataset | Url]


class Input(NamedTuple):
    name: str  # for messages
    header: Header
    reader: DatasetReader
    others: dict[str, xr.Variable]  # the variables that a batch does not hold


def open_inputs(
    sources: Sources, fields: str | Sequence[str] | None, renew_counts: bool | None, storage_options: StorageOptions
) -> list[Input]:
    """A word of `fields` needs to match in only one of the sources."""
    sources = [sources] if isinstance(sources, xr.Dataset | str | os.PathLike) else list(sources)
    if not sources:
        raise InputError("Give one or more stores or datasets to combine.")
    datasets = [as_dataset(source, storage_options) for source in sources]
    for ds in datasets:
        columns.genotypes(ds)
    choice, held = FieldChoice.parse(fields), [field_names(ds) for ds in datasets]
    choice.check({name for names in held for name in names}, complete=True)
    inputs = []
    for number, (source, ds, names) in enumerate(zip(sources, datasets, held, strict=True), 1):
        name = f"dataset {number}" if isinstance(source, xr.Dataset) else Location.of(source, storage_options).name
        own = FieldChoice(frozenset(field for field in names if field in choice))
        inputs.append(Input(name, *open_for_saving(ds, own, renew_counts)))
    return inputs
