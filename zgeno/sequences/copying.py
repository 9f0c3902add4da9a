"""Copying a store of sequences, perhaps under other codecs."""

from __future__ import annotations

from functools import partial

from zgeno.sequences import schema
from zgeno.sequences.columns import Columns
from zgeno.sequences.reading import open_sequences
from zgeno.sequences.writer import Writer
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.writing import Draft, create_store


def copy_sequences(
    source: Url,
    store: Url,
    *,
    codecs: str | None = None,
    compressor: str | None = None,
    level: int | None = None,
    chunk_size: int | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Copy a store of sequences, with its saved data. The options are those of `import_sequences`.

    Examples
    --------
    >>> zgeno.copy_sequences("genome.zarr", "portable.zarr", codecs="portable")
    >>> zgeno.open_sequences("portable.zarr")["chr2"] == zgeno.open_sequences("genome.zarr")["chr2"]
    True
    """
    coding = schema.Coding.of(codecs, compressor, level, chunk_size)
    columns = open_sequences(source, storage_options=storage_options).columns
    job = [schema.KIND, columns.store.root.basename, repr(coding)]
    with create_store(store, job, overwrite, storage_options, columns.store.generation) as draft:
        parallel.near(columns.store.root, partial(_write, draft, coding, columns))


def _write(draft: Draft, coding: schema.Coding, columns: Columns) -> None:
    writer = Writer(draft, coding)
    writer.write(columns.pieces(), "Copying")
    inputs = columns.store.about["provenance"]["inputs"]
    writer.commit(inputs, columns.format, columns.final_newline, [columns.store])
