"""Exporting a dataset as VCF, BCF, PLINK or BIMBAM."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.errors import InputError, one_of
from zgeno.kernels import Array
from zgeno.store import bgzf, parallel
from zgeno.store.compression import BGZF_END
from zgeno.store.locations import Location, StorageOptions, Url, redact
from zgeno.store.outputs import STANDARD_OUTPUT, Outputs
from zgeno.store.plain_arrays import TYPE
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Header, require_distinct
from zgeno.variants.counting import COUNTS
from zgeno.variants.dataset import as_dataset
from zgeno.variants.definitions import HDS, FieldChoice, is_per_sample
from zgeno.variants.formats import bimbam, index
from zgeno.variants.formats.bcf_writer import BcfEncoder
from zgeno.variants.formats.bimbam_writer import write_bimbam
from zgeno.variants.formats.dataset import DatasetReader, open_as_source
from zgeno.variants.formats.pgen_writer import write_pgen
from zgeno.variants.formats.plink_writer import write_fileset
from zgeno.variants.formats.vcf_writer import VcfEncoder
from zgeno.variants.renewal import stale_counts
from zgeno.variants.sources import Field, field_names, field_of

log = logging.getLogger(__name__)

_SUFFIXES = {
    "vcf": (".vcf", ".gvcf"),
    "vcf.gz": ("vcf.gz", "vcf.bgz", "vcf.bgzf"),
    "bcf": (".bcf",),
    "bed": (".bed",),
    "pgen": (".pgen",),
    "bimbam": bimbam.SUFFIXES,
}
_AHEAD_BYTES = 1 << 27  # that a task may hold until its turn comes


class Encoder(Protocol):
    def preamble(self) -> bytes: ...

    def records(self, batch: Batch) -> Iterator[tuple[memoryview, Array]]: ...


_ENCODERS: dict[str, Callable[[Header], Encoder]] = {"vcf": VcfEncoder, "vcf.gz": VcfEncoder, "bcf": BcfEncoder}


def export(
    ds: xr.Dataset | Url,
    output: Url = STANDARD_OUTPUT,
    *,
    format: str | None = None,
    fields: str | Sequence[str] | None = None,
    level: int = bgzf.DEFAULT_LEVEL,
    header: bool = True,
    genotypes: bool = True,
    renew_counts: bool | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write VCF, bgzipped VCF or BCF with its index, a PLINK fileset, or BIMBAM. Use `select` first for a subset.

    Parameters
    ----------
    ds
        Any dataset in zgeno's schema, or a store. Each further ``variant_*`` variable becomes an INFO field, and each
        ``call_*`` variable a FORMAT field.
    output
        Path or URL. ``"-"`` is standard output.
    format
        ``"vcf"``, ``"vcf.gz"``, ``"bcf"``, ``"bed"``, ``"pgen"`` or ``"bimbam"``, where the name does not tell.
        Standard output gets ``"vcf"``.
    fields
        The INFO and FORMAT fields to write, as for `import_variants`. A ``.bed`` holds none, a ``.pgen`` INFO
        and dosages, and BIMBAM dosages. Without dosages, as with ``"GT"``, those two get the calls.
    level
        Of compression, from 0 to 9. The default is the fastest; 6 is about a third smaller.
    header
        Whether VCF text starts with its header.
    genotypes
        Whether to write the samples' columns. Without them, AC and AN still count the dataset's samples.
    renew_counts
        Count INFO/AC and INFO/AN again. By default they are if samples were chosen or genotypes changed.
    overwrite
        Replace files that exist, once the new ones are whole.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> zgeno.export(zgeno.select(ds, regions="2", samples=["S0003"]), "one.vcf")
    >>> open("one.vcf").readlines()[-1].split()[7:9]
    ['AC=0;AN=2', 'GT']
    """
    url, ds = os.fspath(output), as_dataset(ds, storage_options)
    format, choice, names = _format_of(url, format), FieldChoice.parse(fields), field_names(ds)
    if level not in range(10):
        raise InputError(f"The level is {level}, but must be from 0 to 9.")
    if not header and format not in ("vcf", "vcf.gz"):
        raise InputError("Only VCF can be written without its header.")
    if not genotypes and format not in _ENCODERS:
        raise InputError("A PLINK fileset or BIMBAM cannot be written without its genotypes.")
    choice.check([*names, *COUNTS], complete=True)
    has_calls = genotypes and ds.sizes.get(schema.SAMPLES, 1)

    def is_written(field: str) -> bool:
        if field not in choice or format in ("bed", "bimbam"):
            return False
        if is_per_sample(field):
            return bool(has_calls) and (format != "pgen" or field == HDS)
        return bool(choice.kept) or TYPE not in ds.variables[names[field]].attrs  # an annotation, on request

    chosen = {field: field_of(ds, field, names[field]) for field in filter(is_written, names)}
    renewed = stale_counts(ds, chosen, renew_counts, list(filter(choice.__contains__, COUNTS)))
    if format == "bed":
        write = partial(write_fileset, ds, url)
    elif format == "bimbam":
        write = partial(write_bimbam, ds, url, choice, level)
    elif format == "pgen":
        write = partial(write_pgen, ds, url, chosen, renewed, choice)
    else:
        write = partial(_write_vcf, ds, url, format, chosen, renewed, genotypes, level, header)
    parallel.near(Location.of(url, storage_options), partial(write, overwrite, storage_options))


def _write_vcf(
    ds: xr.Dataset,
    url: str,
    format: str,
    chosen: dict[str, Field],
    renewed: frozenset[str],
    genotypes: bool,
    level: int,
    header: bool,
    overwrite: bool,
    storage_options: StorageOptions,
) -> None:
    about, reader = open_as_source(ds if genotypes or renewed else ds.isel({schema.SAMPLES: []}), chosen, renewed)
    require_distinct(about.samples, "The dataset")
    if not genotypes:
        about.samples, about.fields = [], {name: own for name, own in about.fields.items() if not own.per_sample}
    encoder = _ENCODERS[format](about)
    encoder = encoder if genotypes else _SitesOnly(encoder)
    _write_records(url, format, about, encoder, reader, level, header, overwrite, storage_options)


@dataclass(frozen=True)
class _SitesOnly:
    encoder: Encoder

    def preamble(self) -> bytes:
        return self.encoder.preamble()

    def records(self, batch: Batch) -> Iterator[tuple[memoryview, Array]]:
        nobody = Block.uniform(np.zeros(batch.variants), 0, 1)
        return self.encoder.records(replace(batch, calls=dict.fromkeys(batch.calls, nobody)))


def _format_of(url: str, format: str | None) -> str:
    if format is not None:
        return one_of("format", format, _SUFFIXES)
    for name, suffixes in _SUFFIXES.items():
        if redact(url).lower().endswith(suffixes) or url in (STANDARD_OUTPUT, "/dev/stdout", "/dev/null"):
            return name
    raise InputError(
        f"The name {redact(url)} does not tell a format. End it in .vcf, .vcf.gz, .bcf, .bed, .pgen or .bimbam, "
        "or say which with --format. `zgeno copy` writes a store."
    )


class _Piece(NamedTuple):
    data: bytes
    runs: index.Runs | None = None


def _write_records(
    url: str,
    format: str,
    header: Header,
    encoder: Encoder,
    reader: DatasetReader,
    level: int,
    with_header: bool,
    overwrite: bool,
    storage_options: StorageOptions,
) -> None:
    packs = format != "vcf"
    outputs = Outputs([url], overwrite, storage_options)
    indexes = [url + suffix for suffix in (index.TABIX, index.CSI)] if packs and outputs.is_file(url) else []
    outputs.add(indexes, optional=True)
    builder = index.IndexBuilder(list(header.contigs) if format == "bcf" else None)
    task = partial(_packed_pieces, encoder, reader, level) if packs else partial(_plain_pieces, encoder, reader)
    preamble = encoder.preamble() if with_header else b""
    # A piece is a compressed batch, or half a megabyte of text and then the rest of its last line.
    ahead = 8 if packs else max(2, _AHEAD_BYTES // ((1 << 19) + 32 * len(header.samples)))
    with outputs:
        with (
            outputs.open(url) as file,
            closing(
                parallel.in_order(task, reader.ranges(), None if url == STANDARD_OUTPUT else "Exporting", ahead)
            ) as pieces,
        ):
            size = file.write(bgzf.compress(preamble, level) if packs else preamble)
            for data, runs in pieces:
                if runs and indexes:
                    builder.add(runs, size)
                size += file.write(data)
            file.write(BGZF_END * packs)
        if indexes and (built := builder.finish()):
            with outputs.open(url + built[0]) as file:
                file.write(built[1])
        elif indexes:
            log.warning("The records are not sorted, so %s has no index. `bcftools sort` sorts them.", redact(url))


def _plain_pieces(encoder: Encoder, reader: DatasetReader, bounds: tuple[int, int]) -> Iterator[_Piece]:
    for batch in reader.batches(*bounds):
        for text, _ in encoder.records(batch):
            yield _Piece(bytes(text))


def _packed_pieces(encoder: Encoder, reader: DatasetReader, level: int, bounds: tuple[int, int]) -> Iterator[_Piece]:
    for batch in reader.batches(*bounds):
        blocks, offsets = bgzf.Blocks(level), [np.zeros(1, np.int64)]
        for text, ends in encoder.records(batch):
            offsets.append(ends + blocks.taken)
            blocks.write(text)
        data, places = blocks.finish(), blocks.virtual_offsets(np.concatenate(offsets))
        yield _Piece(data, index.Runs.of(batch.columns, places))
