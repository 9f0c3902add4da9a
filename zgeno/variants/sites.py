"""A dataset's fixed site columns, read for some variants at a time in the forms that a batch holds."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.variants import columns, schema
from zgeno.variants.batch import Categories
from zgeno.variants.formats.lengths import reference_lengths
from zgeno.variants.schema import ALLELES, CONTIGS, FILTERS, VARIANTS
from zgeno.variants.sources import Source, SourceReader, verbatim_of
from zgeno.variants.views import fetch_together, view_of

_CELLS = {schema.ID: Kind.TEXT, schema.ALLELE: Kind.TEXT, schema.QUALITY: Kind.FLOAT}
_ARRAYS = (schema.POSITION, schema.LENGTH, schema.CENTIMORGANS, schema.WITHOUT_GT)


@dataclass(frozen=True, eq=False)
class Sites:
    variants: int
    allele_width: int
    contig_names: list[str]
    filter_names: list[str]  # unless each variant has a table of its own, as after `concat`
    arrays: dict[str, xr.Variable]
    sources: dict[str, Source]

    @classmethod
    def of(cls, ds: xr.Dataset) -> Sites:
        dims = dict.fromkeys(_ARRAYS, (VARIANTS,)) | {schema.FILTER: (VARIANTS, FILTERS)}
        arrays = {name: own for name in dims if (own := columns.column(ds, name, dims[name])) is not None}
        arrays[schema.CONTIG], contig_names = _contigs(ds)
        filter_names = []
        if schema.FILTER in arrays:
            if schema.FILTER_ID not in ds.variables:
                raise InputError(f"The dataset has {schema.FILTER}, but no {schema.FILTER_ID} to name its columns.")
            by_variant = VARIANTS in ds.variables[schema.FILTER_ID].dims
            table = columns.column(ds, schema.FILTER_ID, (VARIANTS, FILTERS)[not by_variant :])
            assert table is not None
            arrays[schema.FILTER_ID] = xr.Variable(table.dims, columns.as_text(table.values), fastpath=True)
            filter_names = list(dict.fromkeys(arrays[schema.FILTER_ID].values.ravel()))
        sources = {
            name: replace(Source.of(ds, name, (VARIANTS, ALLELES)[: 1 + (name == schema.ALLELE)]), kind=kind)
            for name, kind in _CELLS.items()
            if name in ds.variables
        }
        if text := verbatim_of(ds, schema.FILTER):
            sources[schema.FILTER] = text
        return cls(
            columns.genotypes(ds).sizes[VARIANTS], columns.allele_width(ds), contig_names, filter_names, arrays, sources
        )

    def fetch(self, names: Iterable[str], variants: Array) -> None:
        """From distant storage, start to read some columns of these variants and of the next."""
        views = {name: view_of(own) for name, own in self.arrays.items()}
        views |= {name: own.view for name, own in self.sources.items()}
        fetch_together(filter(None, map(views.get, names)), variants)

    def columns(self, reader: SourceReader, variants: Array) -> dict[str, Any]:
        found: dict[str, Any] = {name: self.cells(reader, name, variants) for name in _CELLS}
        found |= {schema.CONTIG: self.contigs(variants), schema.FILTER: self.filters(reader, variants)}
        for name in _ARRAYS:
            if name in self.arrays:
                values, own = columns.rows_of(self.arrays[name], variants), schema.ARRAYS[name]
                missing = 1 if name == schema.LENGTH else own.fill
                found[name] = (
                    values == 1
                    if own.dtype is bool
                    else values.astype(float)
                    if own.dtype is np.float64
                    else columns.as_integers(values, missing)
                )
        found.setdefault(schema.POSITION, np.full(len(variants), schema.MISSING_POSITION))
        if schema.LENGTH not in found:
            found[schema.LENGTH] = reference_lengths(found[schema.POSITION], found[schema.ALLELE], {})
        return found

    def cells(self, reader: SourceReader, name: str, variants: Array) -> Cells:
        """IDs, alleles or QUAL. An allele is always a word, if only `.`."""
        if name in self.sources:
            cells = reader.read({name: self.sources[name]}, variants)[name]
        else:
            cells = Cells.absent(_CELLS[name], len(variants))
        if name != schema.ALLELE:
            return cells
        cells = cells.widened(np.maximum(cells.widths, 1 if name in self.sources else self.allele_width))
        if cells.values.min(initial=0) >= 0:
            return cells
        assert cells.words is not None
        words = Strings.join([cells.words, Strings.from_objects([schema.MISSING_TEXT])])
        return replace(cells, values=np.where(cells.values < 0, np.int32(len(cells.words)), cells.values), words=words)

    def integers(self, name: str, variants: Array, missing: int) -> Array:
        """Positions or lengths."""
        if name not in self.arrays:
            return np.full(len(variants), missing)
        return columns.as_integers(columns.rows_of(self.arrays[name], variants), missing)

    def contigs(self, variants: Array) -> Categories:
        codes = columns.rows_of(self.arrays[schema.CONTIG], variants)
        used, codes = (
            (codes[:1], np.zeros_like(codes)) if (codes == codes[:1]).all() else np.unique(codes, return_inverse=True)
        )
        return Categories(codes, [self.contig_names[code] for code in used])

    def filters(self, reader: SourceReader, variants: Array) -> Categories:
        """Each variant's FILTER: as it was written, unless its flags now say otherwise."""
        if schema.FILTER not in self.arrays:
            return Categories(np.zeros(len(variants), np.int32), [schema.MISSING_TEXT])
        flags, table = columns.rows_of(self.arrays[schema.FILTER], variants) == 1, self.arrays[schema.FILTER_ID].values
        if table.ndim > 1:
            codes, names = np.arange(len(variants)), table[variants]
        else:
            codes, flags = distinct_rows(flags)
            names = np.broadcast_to(table, flags.shape)
        texts = [schema.filter_text(own[row]) for own, row in zip(names, flags, strict=True)]
        if schema.FILTER in self.sources:
            written = reader.read({"": self.sources[schema.FILTER]}, variants)[""].compacted()
            rows, words = np.flatnonzero(written.widths), list(written.words.to_objects()) if written.words else []
            numbers: dict[frozenset[str], int] = {}
            sets = np.array(
                [numbers.setdefault(frozenset(schema.filters_in(text)), len(numbers)) for text in texts + words]
            )
            others = len(texts) + written.values[:, 0]
            codes[rows], texts = np.where(sets[others] == sets[codes[rows]], others, codes[rows]), texts + words
        return Categories(codes, texts).merged()


def distinct_rows(flags: Array) -> tuple[Array, Array]:
    """A code for each row of a boolean matrix, and the row that each code stands for."""
    rows = Strings(np.ascontiguousarray(flags).view(np.uint8).reshape(-1), np.arange(len(flags) + 1) * flags.shape[1])
    codes, distinct = rows.distinct(np.arange(len(flags)))
    return codes, distinct.data.view(bool).reshape(len(distinct), flags.shape[1])


def _contigs(ds: xr.Dataset) -> tuple[xr.Variable, list[str]]:
    """Stored codes stay in the store."""
    codes, table = ds.variables.get(schema.CONTIG), ds.variables.get(schema.CONTIG_ID)
    view = None if codes is None else view_of(codes)
    if codes is not None and table is not None and view and table.dims == (CONTIGS,):
        names = list(columns.as_text(table.values))
        if len(set(names)) == len(names) == view.store.arrays[schema.CONTIG_ID].shape[0]:
            return codes, names
    found = columns.contigs(ds)
    return xr.Variable(VARIANTS, found.codes), found.names
