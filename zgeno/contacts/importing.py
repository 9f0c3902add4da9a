"""Importing contact matrices into a store."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from zgeno.contacts import levels, runs, schema
from zgeno.contacts.formats import cool, hic, sparse
from zgeno.contacts.formats.source import Options, Piece, Source, Tally, Triangles
from zgeno.contacts.levels import Level
from zgeno.contacts.runs import Run
from zgeno.contacts.writing import Sorted, Writer, compressor_for
from zgeno.errors import InputError, examples
from zgeno.store import parallel, scanning
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.manifest import digest_of
from zgeno.store.streams import is_stream, name_of, sources_of, stamps_of
from zgeno.store.writing import Draft, create_store

log = logging.getLogger(__name__)

_MATRIX = "matrix"
_BINARY = {"cool": cool.open_cool, "hic": hic.open_hic, "npz": sparse.open_npz}


def import_contacts(
    inputs: Any,
    store: Url,
    *,
    format: str | None = None,
    resolution: int | str | Sequence[int | str] | None = None,
    chrom_sizes: Any = None,
    bins: Any = None,
    columns: Sequence[int] | None = None,
    zero_based: bool | None = None,
    symmetric: bool | None = None,
    codecs: str | None = None,
    compressor: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Import a contact matrix into a new store, in bounded memory.

    Parameters
    ----------
    inputs
        A SciPy sparse matrix, or the path or URL of a ``.cool``, ``.mcool``, ``.hic``, ``.pairs``, ``.coo``, ``.bg2``
        or ``.npz`` file. Text may be gzipped, and ``"-"`` is standard input. Several files are summed.
    store
        Path or URL of the store to make.
    format
        ``"cool"``, ``"hic"``, ``"pairs"``, ``"coo"``, ``"bg2"`` or ``"npz"``, where the names do not tell.
    resolution
        The size of the bins to make; or those to keep of a file that has several, by default all.
    chrom_sizes
        A file of chromosomes' names and lengths, or a mapping. Pairs with a header need none.
    bins
        In place of a resolution, a BED file or a DataFrame of bins, which may differ in size.
    columns
        Where a text's columns are, counting from 1. For pairs: chromosome 1, position 1, chromosome 2, position 2.
    zero_based
        Whether a text counts from 0. By default pairs do not, and pixels do.
    symmetric
        True lets each pixel stand for its mirror image too, and False keeps the matrix as it is given. By default
        text is symmetric, and a SciPy matrix is if it equals its transpose.
    codecs, compressor
        ``"compact"`` (the default) or ``"portable"``, and the compressor of a portable store.
    overwrite
        Replace an existing store, once the new one is whole.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.import_contacts("sample.pairs.gz", "binned.zarr", resolution="50kb")
    >>> zgeno.open_contacts("binned.zarr").shape
    (60, 60)
    """
    compressor = compressor_for(codecs, compressor)
    options = _options(resolution, chrom_sizes, bins, storage_options)
    options = replace(options, columns=columns, zero_based=zero_based, symmetric=symmetric)
    files = _inputs(inputs, format, store, storage_options)
    names = [os.path.basename(own.name) for own in files]
    formats = [(own.format, own.group) for own in files]
    job = [schema.KIND, names, formats, options.resolutions, columns, zero_based, symmetric, compressor]
    with create_store(store, job, overwrite, storage_options, _state(files, options)) as draft, ExitStack() as stack:
        opened = [_open(own, options, draft.scratch / f"input{at}", stack) for at, own in enumerate(files)]
        by_resolution = [{source.level.resolution: source for source in sources} for sources in opened]
        writer = Writer(draft, compressor)
        writer.put_genome(genome := opened[0][0].level.bins)
        for shared in levels.shared_resolutions(names, [list(own) for own in by_resolution]):
            sources = [own[shared] for own in by_resolution]
            level = _summed(sources, [True] * len(sources))  # only their pixels can tell their symmetry
            if genome and level.bins and not genome.same_genome(level.bins):
                raise InputError(f"The resolutions of {names[0]} differ in their chromosomes. Choose one.")
            writer.put_level(level, partial(_sorted, sources))
        writer.commit(names)
    log.info("Imported %s into %s.", writer.described(), Location.of(store, storage_options).name)


def _options(resolution: Any, chrom_sizes: Any, bins: Any, storage_options: StorageOptions) -> Options:
    options = Options(None if resolution is None else schema.parse_resolutions(resolution))
    if chrom_sizes is None and bins is None:
        return options
    from zgeno.contacts.formats import genomes

    sizes = None if chrom_sizes is None else genomes.read_sizes(chrom_sizes, storage_options)
    if bins is None:
        return replace(options, sizes=sizes)
    if resolution is not None:
        raise InputError("Give either a resolution or a table of bins, not both.")
    table, columns = genomes.read_bins(bins, sizes, storage_options)
    return replace(options, bins=table, bin_columns=columns)


class _Input(NamedTuple):
    name: str
    format: str
    file: Any  # a location, None for standard input, or a matrix
    group: str = ""  # of an HDF5 file


def _inputs(given: Any, format: str | None, store: Url, storage_options: StorageOptions) -> list[_Input]:
    if hasattr(given, "tocoo"):
        return [_Input("the matrix", _MATRIX, given)]
    given = given if isinstance(given, list | tuple) else [given]
    if others := [own for own in given if not isinstance(own, str | os.PathLike)]:
        raise InputError(f"Cannot import a {type(others[0]).__name__} here. Give paths, or one SciPy sparse matrix.")
    split, found = [schema.split_group(os.fspath(own)) for own in given], []
    for (url, group), file in zip(split, sources_of([url for url, _ in split], store, storage_options), strict=True):
        if not (own := schema.import_format(url, format)):
            problem = f"Unknown format {format!r}" if format else f"The name {name_of(file)} does not tell its format"
            raise InputError(f"{problem}. For contacts, --format is one of {', '.join(schema.IMPORTS)}.")
        found.append(_Input(name_of(file), own, file, group))
    return found


def _state(files: list[_Input], options: Options) -> list[Any] | None:
    """What changes when an input or the genome does. A matrix in memory has nothing of the kind."""
    stamps, bins = stamps_of([None if own.format == _MATRIX else own.file for own in files]), options.bins
    edges = bins and [bins.names, bins.size, *(digest_of(own.tobytes()) for own in (bins.lengths, *bins.edges))]
    return stamps and [stamps, options.sizes, edges]


def _open(given: _Input, options: Options, scratch: Location, stack: ExitStack) -> list[Source]:
    name, format, file, group = given
    if format == _MATRIX:
        return sparse.open_matrix(file, name, options)
    if format not in _BINARY:
        from zgeno.contacts.formats import text

        return [text.open_text(scanning.scan([file], scratch)[0], format, options)]
    if is_stream(file):
        raise InputError(f"A .{format} file cannot be read from {name}. Save it as a file first.")
    if format != "npz" and replace(options, resolutions=None) != Options():
        raise InputError(
            f"{name} has its own bins and symmetry. Of the options for contacts, only --resolution fits it."
        )
    with file.stream() as stream:
        if file.is_local:
            return _BINARY[format](file.path, group, name, options)
        path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), f"input.{format}")
        with open(path, "wb") as copy:  # these formats' libraries seek too often for a network
            shutil.copyfileobj(stream, copy)
    return [replace(source, is_portable=False) for source in _BINARY[format](path, group, name, options)]


def _summed(sources: list[Source], symmetries: list[bool]) -> Level:
    found = [replace(source.level, symmetric=own) for source, own in zip(sources, symmetries, strict=True)]
    return levels.summed(found, [source.name for source in sources])


def _sorted(sources: list[Source], scratch: Draft) -> Sorted:
    """The runs on the way to the last ones are removed only once those have a receipt."""

    def sort() -> tuple[list[Run], Any]:
        read = [_read(source, number, scratch) for number, source in enumerate(sources)]
        symmetric = _summed(sources, [own.symmetric for own in read]).symmetric
        warnings = [warning for own in read for warning in own.warnings]
        return runs.merged(scratch, [run for own in read for run in own.runs]), [symmetric, warnings]

    found, shown = runs.once(scratch, "sorted", sort)
    runs.keep_only(scratch, found)
    return Sorted(found, *shown)


def _read(source: Source, number: int, scratch: Draft) -> Sorted:
    """A source's pixels in both triangles. The runs may still overlap."""
    run = partial(parallel.run, label="Reading") if source.is_portable else parallel.run_here
    results = run(partial(_read_piece, scratch, [number, len(source.pieces)]), list(enumerate(source.pieces)))
    warnings = _warnings(source, [tally for _, tally in results])
    level, found = source.level, [run for own, _ in results for run in own]
    if source.triangles in (Triangles.ONE_OR_BOTH, Triangles.ANY):
        found = runs.merged(scratch, found)
        has_both, are_alike = runs.triangles(found, level.bits)
        if are_alike or source.triangles is Triangles.ANY:
            return Sorted(found, are_alike, warnings)
        if has_both:
            raise InputError(
                f"{source.name} has pixels on both sides of the diagonal, which do not mirror each other. "
                "Give --square to keep them as they are; for text, --symmetric adds each to its mirror image."
            )
    if source.triangles is not Triangles.AS_GIVEN:
        found += runs.mirrored(scratch, found, level.bits)
    return Sorted(found, level.symmetric, warnings)


def _read_piece(scratch: Draft, task: object, piece: tuple[int, Piece]) -> tuple[list[Run], Tally]:
    def read() -> tuple[list[Run], Any]:
        found = runs.sort_into_runs(scratch, piece[1](tally := Tally()))
        return found, [tally.records, tally.dropped, sorted(tally.unknown)]

    found, (records, dropped, unknown) = runs.once(scratch, [task, piece[0]], read)
    return found, Tally(records, Counter(dropped), set(unknown))


def _warnings(source: Source, tallies: list[Tally]) -> list[str]:
    total = Tally(sum(own.records for own in tallies))
    for own in tallies:
        total.dropped += own.dropped
        total.unknown |= own.unknown
    if not total.dropped:
        return []
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in sorted(total.dropped.items()))
    unknown = f" Unknown: {examples(sorted(total.unknown))}." if total.unknown else ""
    said = f"{total.dropped.total():,} of the {total.records:,} records of {source.name}: {reasons}.{unknown}"
    if 2 * total.dropped.total() <= total.records:
        return [f"Dropped {said}"]
    known = examples(source.level.bins.names if source.level.bins else ())
    raise InputError(
        f"Would drop {said} That is most of them. Check that the chromosomes are named as {known} are, and that "
        "--columns says where they stand; or filter the file first."
    )
