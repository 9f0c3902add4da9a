"""Importing FASTA and FASTQ files into a store, in one pass."""

from __future__ import annotations

import logging
import os
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from zgeno.arrays import Array
from zgeno.errors import InputError, counted
from zgeno.sequences import names, schema
from zgeno.sequences.indexing import Indexer
from zgeno.sequences.parsing import Parser
from zgeno.sequences.writer import Writer
from zgeno.store import parallel, streams
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.writing import Draft, create_store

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
    format = names.parse_option(format)[0]
    job = [schema.KIND, files, repr(coding)]
    with create_store(store, job, overwrite, storage_options, streams.stamps_of(sources)) as draft:
        write = partial(_write, draft, coding, sources, files, format)
        are_distant = all(source and source.is_distant for source in sources)
        records, residues, uneven = parallel.near(sources[0], write) if sources[0] and are_distant else write()
    log.info(
        "Imported %s and %s residues into %s.",
        counted(records, "records"),
        f"{residues:,}",
        Location.of(store, storage_options).name,
    )
    if uneven:
        log.info(
            "%s of the records had ragged lines or stray white space. They will be exported evenly wrapped.",
            f"{uneven:,}",
        )


def _write(
    draft: Draft, coding: schema.Coding, sources: list[Location | None], files: list[str], format: str | None
) -> tuple[int, int, int]:
    """Gives the records, the residues, and the records that were unevenly wrapped."""
    parser, writer = Parser(format), Writer(draft, coding)
    with closing(_arrays(sources, parser, Indexer(draft.scratch))) as arrays:
        writer.write(arrays, "Importing")
    if not writer.length(schema.LAYOUT):
        raise InputError(f"{' and '.join(files)}: no records were found.")
    writer.commit(files, str(parser.format), parser.final_newline)
    return writer.length(schema.LAYOUT), writer.length(schema.RESIDUES), parser.uneven_records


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
