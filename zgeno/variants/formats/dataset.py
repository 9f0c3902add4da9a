"""Reading an xarray dataset in batches, as if it were a file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.store.parallel import compute_within_task
from zgeno.variants import columns, schema
from zgeno.variants.batch import Batch, Categories, Column, Header, Ragged
from zgeno.variants.parts import parts_of
from zgeno.variants.schema import CONTIGS, FILTERS, VARIANTS
from zgeno.variants.views import narrow

_SITE_VARIABLES = (schema.POSITION, schema.LENGTH, schema.ID, schema.ALLELE, schema.QUALITY, schema.FILTER)


def open_as_source(ds: xr.Dataset) -> tuple[Header, DatasetReader]:
    calls = columns.genotypes(ds)
    ds = ds.drop_vars([name for name in calls.dims if name in ds.variables and not ds[name].ndim])
    ds = ds.assign({schema.GENOTYPE: calls})
    contigs, width = columns.contigs(ds), columns.allele_width(ds)
    lengths = dict(_pairs(ds, schema.CONTIG_ID, schema.CONTIG_LENGTH, CONTIGS))
    header = Header(
        list(columns.sample_ids(ds)),
        {name: int(np.nan_to_num(lengths.get(name, -1), nan=-1)) for name in contigs.names},
        {name: str(text) for name, text in _pairs(ds, schema.FILTER_ID, schema.FILTER_DESCRIPTION, FILTERS)},
        plink_codes=columns.has_plink_codes(ds),
        least_sizes={schema.ALLELES: width, schema.PLOIDY: ds.sizes[schema.PLOIDY]},
    )
    return header, DatasetReader(ds, contigs, width)


def _pairs(ds: xr.Dataset, keys: str, values: str, dim: str) -> Iterator[tuple[str, Any]]:
    if keys in ds.variables and values in ds.variables:
        names, own = xr.broadcast(xr.DataArray(ds.variables[keys]), xr.DataArray(ds.variables[values]))
        if names.dims != (dim,):  # broadcast by `where` or `concat`
            ends = {other: [0, -1] for other in names.dims if other != dim}
            names, own = names.isel(ends), own.isel(ends)
        yield from zip(columns.as_text(names.values).ravel(), own.values.ravel(), strict=True)


@dataclass(frozen=True, eq=False)
class DatasetReader:
    ds: xr.Dataset
    contigs: Categories
    allele_width: int

    @property
    def variants(self) -> int:
        return len(self.contigs.codes)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        ds = narrow(self.ds, {VARIANTS: np.arange(start, stop)})
        kept = (*_SITE_VARIABLES, schema.CENTIMORGANS, schema.FILTER_ID)
        sites = compute_within_task(ds.drop_vars([name for name in ds.variables if name not in kept]))
        sites[schema.GENOTYPE] = ds.variables[schema.GENOTYPE]
        if schema.ALLELE not in sites.variables:
            sites[schema.ALLELE] = (
                (VARIANTS, schema.ALLELES),
                np.full((stop - start, self.allele_width), schema.MISSING_TEXT),
            )
        alleles = columns.alleles(sites)
        counts = np.maximum(1, np.max(np.where(alleles != "", np.arange(alleles.shape[1]) + 1, 0), axis=1))
        named = alleles[np.arange(alleles.shape[1]) < counts[:, None]]
        used, codes = np.unique(self.contigs.codes[start:stop], return_inverse=True)
        site_columns: dict[str, Column] = {
            schema.CONTIG: Categories(codes, [self.contigs.names[code] for code in used]),
            schema.POSITION: columns.positions(sites),
            schema.LENGTH: columns.lengths(sites),
            schema.ID: Strings.from_objects(columns.identifiers(sites)),
            schema.ALLELE: Ragged(Strings.from_objects(named), offsets_from(counts)),
            schema.QUALITY: _floats(sites, schema.QUALITY, schema.MISSING_FLOAT),
            schema.FILTER: _filters(sites),
            schema.CENTIMORGANS: _floats(sites, schema.CENTIMORGANS, 0),
        }
        yield Batch(site_columns, {})
        for name in (schema.GENOTYPE, schema.PHASED, schema.MIXED_PHASE):
            for variants, block in _blocks(ds, name):
                if name == schema.GENOTYPE:
                    _check_alleles(block, counts[variants], start + variants)
                yield Batch({}, {name: block})


def _blocks(ds: xr.Dataset, name: str) -> Iterator[tuple[Array, Block]]:
    variable = columns.column(ds, name, schema.FIELDS[name].dims)
    if variable is None:
        variants, samples, _ = ds.variables[schema.GENOTYPE].shape
        yield np.arange(variants), Block.uniform(np.zeros(variants), samples, 1)
        return
    if name != schema.GENOTYPE and variable.dtype != bool:
        variable = variable > 0
    for part in parts_of(ds, variable=variable):
        yield from part.blocks()


def _check_alleles(block: Block, counts: Array, variants: Array) -> None:
    greatest = block.background.copy()
    np.maximum.at(greatest, block.row_variants, block.allele)
    if (greatest >= counts).any():
        at = np.argmax(greatest >= counts)
        raise InputError(
            f"Variant {variants[at]} has a call of allele {greatest[at]}, but {schema.ALLELE} names only {counts[at]}."
        )


def _floats(sites: xr.Dataset, name: str, missing: Any) -> Array:
    variable, dtype = columns.column(sites, name, (VARIANTS,)), schema.FIELDS[name].dtype
    return (
        np.full(sites.sizes[VARIANTS], missing, dtype)
        if variable is None
        else variable.values.astype(dtype, copy=False)
    )


def _filters(sites: xr.Dataset) -> Categories:
    flags, names = (columns.column(sites, name, (VARIANTS, FILTERS)) for name in (schema.FILTER, schema.FILTER_ID))
    if flags is None:
        return Categories(np.zeros(sites.sizes[VARIANTS], np.int32), [schema.MISSING_TEXT])
    if names is None:
        raise InputError(f"The dataset has {schema.FILTER}, but no {schema.FILTER_ID} to name its columns.")
    cells = np.where(flags.values > 0, columns.as_text(names.values) + ";", "")
    return Categories(*Strings.from_objects(np.add.reduce(cells, axis=1, initial="")).factorize())
