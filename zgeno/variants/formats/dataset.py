"""Reading an xarray dataset in batches, as if it were a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block, join_variants
from zgeno.codecs.cells import Kind
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.allocator import keep_freed_memory
from zgeno.store.metadata import Encoding
from zgeno.variants import columns, schema
from zgeno.variants.batch import Batch, Header
from zgeno.variants.counting import COUNTS, with_counts
from zgeno.variants.definitions import FORMAT, GT, LINE_ATTRIBUTE, Definition, is_per_sample
from zgeno.variants.parts import Part, parts_of
from zgeno.variants.schema import ALLELES, CONTIGS, FILTERS, GENOTYPES, PLOIDY, SAMPLES
from zgeno.variants.sites import Sites
from zgeno.variants.sources import Field, Source, SourceReader
from zgeno.variants.stripes import blank_entry
from zgeno.variants.views import View, fetch_together, view_of

BATCH_VALUES = 1 << 24
_FEW_STRIPES = 3

Blocks: TypeAlias = Iterator[tuple[Array, Block]]


def open_as_source(
    ds: xr.Dataset, fields: dict[str, Field], renewed: frozenset[str] = frozenset()
) -> tuple[Header, DatasetReader]:
    """A reader of the genotypes, the site columns and `fields`. Of AC and AN, those `renewed` are counted again."""
    if schema.GENOTYPE not in ds.variables:
        ds = ds.assign_attrs({schema.LACKS_CALLS: True})
    ds = columns.with_axes(ds)
    sites = Sites.of(ds)
    lengths = dict(_pairs(ds, schema.CONTIG_ID, schema.CONTIG_LENGTH, CONTIGS))
    declared = Definition.parse(FORMAT, str(ds.variables[schema.GENOTYPE].attrs.get(LINE_ATTRIBUTE, "")))
    definitions = ({GT: declared} if declared else {}) | {name: own.definition for name, own in fields.items()}
    for name in sorted(renewed):
        if name not in definitions or definitions[name].kind is not Kind.INTEGER:
            definitions[name] = COUNTS[name]
    header = Header(
        list(columns.sample_ids(ds)),
        {name: int(length) if (length := lengths.get(name, -1)) >= 0 else -1 for name in sites.contig_names},
        {name: str(text) for name, text in _pairs(ds, schema.FILTER_ID, schema.FILTER_DESCRIPTION, FILTERS)},
        definitions,
        {
            (key, name): line
            for (key, (variable, dim)), names in zip(
                schema.HEADER_LINES.items(), (schema.CONTIG_ID, schema.FILTER_ID), strict=True
            )
            for name, line in _pairs(ds, names, variable, dim)
            if line and isinstance(line, str)
        },
        attrs=dict(ds.attrs),
        plink_codes=columns.has_plink_codes(ds),
        least_sizes={
            ALLELES: sites.allele_width,
            **{dim: ds.sizes[dim] for dim in (PLOIDY, GENOTYPES) if dim in ds.sizes},
        },
        has_call_fields=any(is_per_sample(name) and own.source.is_used for name, own in fields.items()),
        site_bytes=16 * len(fields),
    )
    header.filters = dict.fromkeys(sites.filter_names, "") | header.filters
    marks = {name: columns.column(ds, name, schema.ARRAYS[name].dims) for name in (schema.PHASED, schema.MIXED_PHASE)}
    flags = {name: own if own.dtype == bool else own > 0 for name, own in marks.items() if own is not None}
    return header, DatasetReader(ds, sites, flags, fields, renewed)


def _pairs(ds: xr.Dataset, keys: str, values: str, dim: str) -> Iterator[tuple[str, Any]]:
    if keys in ds.variables and values in ds.variables:
        names, own = ds.variables[keys], ds.variables[values]
        if (names.dims, own.dims) != ((dim,), (dim,)):  # broadcast by `where` or `concat`
            both = xr.broadcast(xr.DataArray(names), xr.DataArray(own))
            names, own = (
                array.variable.isel({other: [0, -1] for other in array.dims if other != dim}) for array in both
            )
        yield from zip(columns.as_text(names.values).ravel(), columns.values_of(own).ravel().tolist(), strict=True)


@dataclass(frozen=True, eq=False)
class DatasetReader:
    ds: xr.Dataset
    sites: Sites
    flags: dict[str, xr.Variable]
    fields: dict[str, Field]
    renewed: frozenset[str]

    @property
    def variants(self) -> int:
        return self.sites.variants

    def ranges(self) -> list[tuple[int, int]]:
        """Runs of variants for a task each. They share no chunk, unless that would leave a worker idle."""
        if self._is_small:
            return [(0, self.variants)]
        bounds, workers = {0, *(int(part.variants[-1]) + 1 for part in parts_of(self.ds))}, parallel.worker_count()
        if len(bounds) <= workers + 1 and any(source.is_used for source in self._of_calls.values()):
            bounds = {self.variants * share // workers for share in range(workers + 1)}
        return list(pairwise(sorted(bounds)))

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        return self.batches_of(np.arange(start, stop))

    def batches_of(self, wanted: Array) -> Iterator[Batch]:
        """Any variants, which must ascend."""
        keep_freed_memory()
        reader, parts, is_all = SourceReader(), parts_of(self.ds, wanted), len(wanted) == self.variants
        runs = [(np.asarray(part.variants), part.blocks()) for part in parts]
        early, late = ({}, self._of_calls)
        if is_all and self._is_small:
            runs, early, late = [(wanted, _as_one(parts, wanted))], late, early
        values = self.ds.sizes[SAMPLES] * sum(source.values_per_call for source in late.values())
        for own, blocks in runs:
            for whole, variants in self._with_sites(reader, own, blocks, early, is_all and len(runs) == 1):
                _check_calls(whole, variants)
                step = -(-len(variants) // max(1, -(-len(variants) * values // BATCH_VALUES)))
                for start in range(0, len(variants), step):
                    batch = whole.take_variants(slice(start, start + step))
                    batch = replace(batch, fields=batch.fields | reader.read(late, variants[start : start + step]))
                    yield with_counts(_with_verbatim_settled(batch), self.renewed)

    @cached_property
    def _of_calls(self) -> dict[str, Source]:
        return {name: own.source for name, own in self.fields.items() if is_per_sample(name)}

    @cached_property
    def _is_small(self) -> bool:
        """Whether all is best read as one batch, a field to a thread: tasks would each pay for every array again."""
        used = [source for source in self._of_calls.values() if source.is_used]
        views = [source.view for source in used if source.view]
        if not views or len(views) < len(used) or any(view.spec.encoding is Encoding.PREDICTED for view in views):
            return False
        samples, values = self.ds.sizes[SAMPLES], sum(source.values_per_call for source in used)
        decoded = min(views[0].spec.shape[1], samples * views[0].spec.chunks[1])
        work = self.variants * values * (decoded + 3 * samples)  # to write a value costs three times as much
        return 0 < work <= 2 * BATCH_VALUES and len(views[0].stripes) <= _FEW_STRIPES

    def _with_sites(
        self, reader: SourceReader, own: Array, blocks: Blocks, of_calls: dict[str, Source], is_alone: bool
    ) -> Iterator[tuple[Batch, Array]]:
        """Each block of genotypes with its sites and some fields, and its variants."""
        fetch_together(self._views, own)
        widest = sorted(of_calls, key=lambda name: -of_calls[name].values_per_call)
        steps = [partial(SourceReader().read, {name: of_calls[name]}, own) for name in widest]
        calls = (
            (variants, {schema.GENOTYPE: block, **self._flags(variants, block.samples)}) for variants, block in blocks
        )
        *fields, first, sites = parallel.side_by_side(
            [*steps, partial(next, calls), partial(self._read_sites, reader, own)], is_alone
        )
        sites.fields |= {name: fields[widest.index(name)][name] for name in of_calls}
        start = 0
        for variants, found in chain([first], calls):
            yield replace(sites.take_variants(slice(start, start := start + len(variants))), calls=found), variants

    def _read_sites(self, reader: SourceReader, variants: Array) -> Batch:
        info = {name: own.source for name, own in self.fields.items() if not is_per_sample(name)}
        texts = {name: own.verbatim for name, own in self.fields.items() if own.verbatim}
        return Batch(
            self.sites.columns(reader, variants), {}, reader.read(info, variants), reader.read(texts, variants)
        )

    @cached_property
    def _views(self) -> list[View]:
        """The stored arrays that a batch is made of."""
        sources = [*self.sites.sources.values()]
        sources += [source for own in self.fields.values() for source in (own.source, own.verbatim) if source]
        variables = [self.ds.variables[schema.GENOTYPE], *self.flags.values(), *self.sites.arrays.values()]
        variables += [source.variable for source in sources]
        variables += [source.real for source in sources if source.real is not None]
        return [view for variable in variables if (view := view_of(variable))]

    def _flags(self, variants: Array, samples: int) -> dict[str, Block]:
        blocks = {schema.PHASED: Block.uniform(np.zeros(len(variants)), samples, 1)}
        for name, variable in self.flags.items():
            parts = parts_of(self.ds, variants, variable)
            blocks[name] = join_variants([block for part in parts for _, block in part.blocks()], 0)
        return blocks


def _as_one(parts: Sequence[Part], variants: Array) -> Blocks:
    yield variants, join_variants([block for part in parts for _, block in part.blocks()])


def _check_calls(batch: Batch, variants: Array) -> None:
    block, counts = batch.calls[schema.GENOTYPE], batch.columns[schema.ALLELE].widths
    greatest = block.greatest_alleles()
    if (greatest >= counts).any():
        at = np.argmax(greatest >= counts)
        raise InputError(
            f"Variant {variants[at]} has a call of allele {greatest[at]}, but {schema.ALLELE} names only {counts[at]}."
        )
    if schema.WITHOUT_GT in batch.columns:
        batch.columns[schema.WITHOUT_GT] &= greatest < 0


def _with_verbatim_settled(batch: Batch) -> Batch:
    """Turn `KEY=.` back into a missing value, and drop the texts that an edit of their field has outdated."""
    fields, verbatim = dict(batch.fields), {}
    for name, text in batch.verbatim.items():
        cells, text = fields[name], text.compacted()
        assert text.words is not None
        words, written = text.words.to_objects(), text.widths > 0
        blank, repeats = np.zeros((2, batch.variants), bool)
        blank[written] = (words == blank_entry(name))[text.values[:, 0]]
        repeats[written] = np.array([";" in word for word in words], bool)[text.values[:, 0]]
        if cells.kind is not Kind.FLAG:
            fields[name] = cells.widened(np.maximum(cells.widths, blank))
        text = text.only(cells.widths > 0 if cells.kind is Kind.FLAG else ~blank & (repeats | (cells.widths == 0)))
        if text.width and not is_per_sample(name):
            verbatim[name] = text
    return replace(batch, fields=fields, verbatim=verbatim)
