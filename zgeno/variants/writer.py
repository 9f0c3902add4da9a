"""The one writer of variant stores: plan the chunks, encode the stripes in parallel, and commit."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from zgeno.codecs import integers
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.arrays import encode_chunk
from zgeno.store.manifest import Entry
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.writing import Draft
from zgeno.variants import schema
from zgeno.variants.batch import Categories, Header, Reader
from zgeno.variants.stripes import StripeReport, write_stripe
from zgeno.version import __version__

log = logging.getLogger(__name__)

PASS = "PASS"
Written = tuple[list[ArraySpec], list[Entry]]


def write_variants(
    draft: Draft,
    header: Header,
    reader: Reader,
    inputs: list[str],
    write_others: Callable[[dict[str, int], dict[str, int]], Written] | None = None,
) -> None:
    """Write and commit a store. `write_others` adds further arrays, given each axis's length and chunk size."""
    chunks = schema.chunk_shape(reader.variants, len(header.samples))
    stripes = range(-(-reader.variants // chunks[0]))
    reports = parallel.run(partial(write_stripe, draft, reader, chunks), stripes, "Encoding")

    contigs = _numbered(header.contigs, (name for report in reports for name in report.categories[schema.CONTIG][1]))
    found = (name for report in reports for text in report.categories[schema.FILTER][1] for name in _filters_in(text))
    filters = _numbered([PASS, *header.filters], found)
    settled = parallel.run(
        partial(_write_categories, draft, contigs, filters, chunks[0]),
        [(stripe, report.categories) for stripe, report in enumerate(reports)],
    )
    entries = [entry for own in (*settled, *(report.entries for report in reports)) for entry in own]

    chunk_of = {schema.VARIANTS: chunks[0], schema.SAMPLES: chunks[1], schema.ALLELES: schema.ALLELE_CHUNK}
    regions = _region_index(reports, contigs)
    sizes = {schema.VARIANTS: reader.variants, schema.SAMPLES: len(header.samples), schema.FILTERS: len(filters)}
    sizes |= header.least_sizes
    specs = _field_specs(
        reports, sizes, chunk_of, {schema.CONTIG: len(contigs), schema.POSITION: regions.max(initial=0)}
    )
    regions = regions.astype(next(spec.dtype for spec in specs if spec.name == schema.POSITION))

    descriptions = {PASS: "All filters passed", **header.filters}
    tables: dict[str, tuple[tuple[str, ...], Array]] = {
        schema.SAMPLE_ID: ((schema.SAMPLES,), np.array(header.samples, object)),
        schema.CONTIG_ID: ((schema.CONTIGS,), np.array(list(contigs), object)),
        schema.CONTIG_LENGTH: ((schema.CONTIGS,), np.array([header.contigs.get(name, -1) for name in contigs], int)),
        schema.FILTER_ID: ((schema.FILTERS,), np.array(list(filters), object)),
        schema.FILTER_DESCRIPTION: (
            (schema.FILTERS,),
            np.array([descriptions.get(name, "") for name in filters], object),
        ),
        schema.REGION_INDEX: (("region_index_values", "region_index_fields"), regions),
        **{name: ((schema.SAMPLES,), values) for name, values in header.sample_columns.items()},
    }
    for name, (dims, values) in tables.items():
        attrs = {schema.PLINK_CODES: True} if name == schema.CONTIG_ID and header.plink_codes else {}
        specs.append(plain_spec(name, dims, values.shape, values.dtype, chunk_of, attrs))
        for index in product(*map(range, specs[-1].grid)):
            entries.append(write_chunk(draft, specs[-1], index, values[chunk_slices(specs[-1], index)]))
    if write_others:
        sizes = {dim: size for spec in specs for dim, size in zip(spec.dims, spec.shape, strict=True)}
        more_specs, more_entries = write_others(sizes, chunk_of)
        specs, entries = specs + more_specs, entries + more_entries

    root = {**header.attrs, "vcf_zarr_version": schema.VCF_ZARR_VERSION, "source": f"zgeno-{__version__}"}
    draft.commit(schema.KIND, specs, entries, root, inputs)
    if left_out := sorted(set().union(*(report.left_out for report in reports))):
        log.warning("Left out these fields, which zgeno does not store yet: %s.", ", ".join(left_out))


def plain_spec(
    path: str, dims: tuple[str, ...], shape: tuple[int, ...], dtype: np.dtype, chunk_of: dict[str, int], attrs: Any
) -> ArraySpec:
    """An array under standard codecs."""
    chunks = tuple(chunk_of.get(dim, max(1, min(size, 1 << 16))) for dim, size in zip(dims, shape, strict=True))
    fill = {"O": "", "f": np.nan, "b": False}.get(dtype.kind, 0)
    return ArraySpec(
        path, dims, shape, chunks, dtype, Encoding.PLAIN_TEXT if dtype.kind == "O" else Encoding.PLAIN, fill, attrs
    )


def chunk_slices(spec: ArraySpec, index: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(i * chunk, (i + 1) * chunk) for i, chunk in zip(index, spec.chunks, strict=True))


def write_chunk(draft: Draft, spec: ArraySpec, index: tuple[int, ...], values: Array) -> Entry:
    return draft.put_chunk(spec.path, index, encode_chunk(spec.encoding, values, spec.chunks, spec.fill))


def _numbered(declared: Iterable[str], found: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys([*declared, *found]))}


def _filters_in(text: str) -> list[str]:
    return [name for name in text.split(";") if name not in ("", schema.MISSING_TEXT)]


def _write_categories(
    draft: Draft, contigs: dict[str, int], filters: dict[str, int], size: int, task: tuple[int, dict[str, Any]]
) -> list[Entry]:
    """Write the two arrays whose codes depend on what every stripe found."""
    stripe, packed = task
    own = {name: Categories(integers.decode(codes, (size,)), names) for name, (codes, names) in packed.items()}
    flags = np.zeros((len(own[schema.FILTER].names), len(filters)), bool)
    for row, text in zip(flags, own[schema.FILTER].names, strict=True):
        row[[filters[name] for name in _filters_in(text)]] = True
    return [
        draft.put_chunk(schema.CONTIG, [stripe], integers.encode(own[schema.CONTIG].recoded(contigs))),
        draft.put_chunk(schema.FILTER, [stripe, 0], integers.encode(flags[own[schema.FILTER].codes])),
    ]


def _region_index(reports: list[StripeReport], contigs: dict[str, int]) -> Array:
    for report in reports:
        report.regions[:, 1] = Categories(report.regions[:, 1], report.categories[schema.CONTIG][1]).recoded(contigs)
    return np.concatenate([np.empty((0, 6), np.int64), *(report.regions for report in reports)])


def _field_specs(
    reports: list[StripeReport], sizes: dict[str, int], chunk_of: dict[str, int], greatest: dict[str, int]
) -> list[ArraySpec]:
    """Settle each array's type and width, now that all of its values have been seen."""
    seen = StripeReport(greatest=greatest)
    for report in reports:
        for name, width in report.widths.items():
            seen.note(name, width, report.greatest[name])
    sizes = dict(sizes)
    sizes[schema.ALLELES] = max(sizes.get(schema.ALLELES, 2), seen.widths.get(schema.ALLELE, 0))
    sizes[schema.PLOIDY] = max(sizes.get(schema.PLOIDY, 1), seen.widths.get(schema.GENOTYPE, 2))
    specs = []
    for name, own in schema.FIELDS.items():
        if own.in_vcf_zarr or name in seen.widths:
            dtype = np.dtype(own.dtype)
            if dtype.kind == "i":
                dtype = np.promote_types(dtype, np.min_scalar_type(-1 - int(seen.greatest.get(name, 0))))
            shape = tuple(sizes[dim] for dim in own.dims)
            chunks = tuple(chunk_of.get(dim, sizes[dim]) for dim in own.dims)
            specs.append(ArraySpec(schema.field_path(name), own.dims, shape, chunks, dtype, own.encoding, own.fill))
    return specs
