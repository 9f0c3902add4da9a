"""Importing files of variants into a store."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.writing import create_store
from zgeno.variants.batch import Batch, Header, Reader
from zgeno.variants.formats import plink, vcf
from zgeno.variants.writer import write_variants

log = logging.getLogger(__name__)

_OPENERS: dict[str, Callable[..., Sequence[tuple[Header, Reader]]]] = {"vcf": vcf.open_vcfs, "bed": plink.open_filesets}
_SUFFIXES = {"vcf": (".vcf", ".gvcf", ".vcf.gz", ".gvcf.gz", ".vcf.bgz", ".vcf.bgzf"), "bed": plink.SUFFIXES}


def import_variants(
    inputs: Url | Sequence[Url],
    store: Url,
    *,
    format: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Import VCF or PLINK files into a new store.

    Parameters
    ----------
    inputs
        Paths or URLs of VCF files (plain, gzip or bgzip; ``"-"`` is standard input) or of PLINK ``.bed`` files.
        Several files must have the same samples, in any order. Their variants are stored in the order given.
    store
        Path or URL of the store to make.
    format
        ``"vcf"`` or ``"bed"``, where the names do not tell.
    overwrite
        Replace an existing store, once the new one is whole.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.import_variants("cohort.vcf.gz", "imported.zarr")
    >>> zgeno.info("imported.zarr")["samples"]
    60
    """
    urls = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    sources = [None if url == "-" else Location.of(url, storage_options) for url in urls]
    names = [source.name if source else "standard input" for source in sources]
    places = Counter(source and source.resolved().path for source in sources)
    for name, source in zip(names, sources, strict=True):
        if places[source and source.resolved().path] > 1:
            raise InputError(f"{name} is given more than once, which would repeat its variants.")
    formats = {(format or _format_of(source)).lower() for source in sources}
    if len(formats) != 1:
        raise InputError("Give one or more inputs, all of one format.")
    if not formats <= _OPENERS.keys():
        raise InputError(f"Unknown format {format!r}. Choose from {', '.join(_OPENERS)}.")
    target = Location.of(store, storage_options).resolved().path
    if any(place and place.startswith(target + "/") for place in places):
        raise InputError("An input lies inside the store's folder. Choose another name for the store.")

    with create_store(store, {"inputs": names, "format": min(formats)}, overwrite, storage_options) as draft:
        headers, readers = zip(*_OPENERS[formats.pop()](sources, draft.scratch), strict=True)
        header = _merge_headers(headers, names)
        orders = [_sample_order(header.samples, own.samples) for own in headers]
        reader = _Concatenation(readers, orders)
        write_variants(draft, header, reader, [os.path.basename(name) for name in names])
    log.info(
        "Imported %s variants and %s samples into %s.",
        f"{reader.variants:,}",
        f"{len(header.samples):,}",
        Location.of(store, storage_options).name,
    )


def _format_of(source: Location | None) -> str:
    if source is None:
        return "vcf"
    for name, suffixes in _SUFFIXES.items():
        if source.name.lower().endswith(suffixes):
            return name
    if source.is_local and os.path.exists(source.path + ".bed"):
        return "bed"
    source.size()
    raise InputError(
        f"The name {source.name} does not tell its format. zgeno imports VCF (.vcf, .vcf.gz) and PLINK (.bed); "
        "say which with --format vcf or --format bed."
    )


def _merge_headers(headers: Sequence[Header], names: Sequence[str]) -> Header:
    merged = headers[0]
    for header, name in zip(headers, names, strict=True):
        if repeated := [sample for sample, count in Counter(header.samples).items() if count > 1]:
            raise InputError(f"{name} names some samples more than once: {examples(repeated)}. Rename them.")
        if header.samples != merged.samples and (others := set(header.samples) ^ set(merged.samples)):
            raise InputError(
                f"{names[0]} and {name} have different samples: {len(others):,} are in only one of them "
                f"({examples(sorted(others))}). Files imported together must share their samples; merge them first."
            )
        for contig, length in header.contigs.items():
            known = merged.contigs.get(contig, -1)
            if min(known, length) >= 0 and known != length:
                raise InputError(
                    f"{name} gives contig {contig!r} the length {length:,}, but an earlier file gives {known:,}. "
                    "They may use different reference genomes."
                )
            merged.contigs[contig] = max(known, length)
        merged.filters = {**merged.filters, **header.filters, **merged.filters}
    return merged


def _sample_order(wanted: list[str], own: list[str]) -> Array | None:
    if own == wanted:
        return None
    place = {sample: number for number, sample in enumerate(own)}
    return np.array([place[sample] for sample in wanted])


@dataclass(frozen=True)
class _Concatenation:
    """Several readers as one, each with its samples put in the order of the first."""

    readers: Sequence[Reader]
    orders: Sequence[Array | None]

    @property
    def variants(self) -> int:
        return sum(reader.variants for reader in self.readers)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        for reader, order in zip(self.readers, self.orders, strict=True):
            if start < reader.variants and stop > 0:
                for batch in reader.batches(max(start, 0), min(stop, reader.variants)):
                    if order is not None:
                        batch.calls = {name: block.take_samples(order) for name, block in batch.calls.items()}
                    yield batch
            start, stop = start - reader.variants, stop - reader.variants
