"""Importing FASTA and FASTQ files into a store, in one pass."""

from __future__ import annotations

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np

from zgeno.arrays import Array
from zgeno.errors import InputError, counted
from zgeno.sequences import names, schema
from zgeno.sequences.indexing import Indexer
from zgeno.sequences.parsing import Parser
from zgeno.sequences.writer import Writer
from zgeno.store import parallel, streams
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.writing import create_store

log = logging.getLogger(__name__)


def import_sequences(
    inputs: Url | Sequence[Url],
    store: Url,
    *,
    format: str | None = None,
    codecs: str | None = None,
    compressor: str | None = None,
    level: int | None = None,
    chunk_size: int | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Import FASTA or FASTQ files into a new store, with an index of their IDs.

    Parameters
    ----------
    inputs
        Paths or URLs of files of one format: plain, gzip, bgzip, zstd or xz. ``"-"`` is standard input.
    store
        Path or URL of the store to make.
    format
        ``"fasta"`` or ``"fastq"``, to refuse the other. By default, the first record tells.
    codecs, compressor
        ``"compact"`` (the default) or ``"portable"``, and the compressor of a portable store, such as ``"zstd:9"``.
    level
        zstd's level within a compact store, from 1 to 22.
    chunk_size
        Residues in each chunk, 65,536 by default. Smaller chunks are quicker to sample, and larger ones pack better.
    overwrite
        Replace an existing store, once the new one is whole.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.import_sequences("genome.fa", "imported.zarr")
    >>> len(zgeno.open_sequences("imported.zarr"))
    3
    """
    coding = schema.Coding.of(codecs, compressor, level, chunk_size)
    sources = streams.sources_of(inputs, store, storage_options)
    files = [os.path.basename(streams.name_of(source)) for source in sources]
    parser = Parser(names.parse_option(format)[0])
    job = [schema.KIND, files, repr(coding)]
    with create_store(store, job, overwrite, storage_options, streams.stamps_of(sources)) as draft:
        writer = Writer(draft, coding)
        with closing(_arrays(sources, parser, Indexer(draft.scratch))) as arrays:
            writer.write(arrays, "Importing")
        if not writer.length(schema.LAYOUT):
            raise InputError(f"{' and '.join(files)}: no records were found.")
        writer.commit(files, str(parser.format), parser.final_newline)
    log.info(
        "Imported %s and %s residues into %s.",
        counted(writer.length(schema.LAYOUT), "records"),
        f"{writer.length(schema.RESIDUES):,}",
        Location.of(store, storage_options).name,
    )
    if parser.uneven_records:
        log.info(
            "%s of the records had ragged lines or stray white space. They will be exported evenly wrapped.",
            f"{parser.uneven_records:,}",
        )


def _arrays(
    sources: list[Location | None], parser: Parser, indexer: Indexer
) -> Generator[tuple[str, Array], None, None]:
    for name in schema.ID_OFFSETS, schema.DESCRIPTION_OFFSETS, schema.RESIDUE_OFFSETS:
        yield name, np.zeros(1, np.int64)
    for source in sources:
        with closing(streams.blocks_of(source, parallel.worker_count())) as blocks:
            for batch in parser.read(blocks, streams.name_of(source)):
                indexer.add(batch[schema.IDS], batch[schema.ID_OFFSETS])
                yield from batch.items()
    yield from indexer.arrays()
