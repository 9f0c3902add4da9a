"""New matrices from stored ones: copies, sums, and coarser resolutions."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from zgeno.contacts import levels, runs, schema
from zgeno.contacts.levels import Level
from zgeno.contacts.runs import Run
from zgeno.contacts.sorting import Pixels
from zgeno.contacts.stored import Matrix, cuts
from zgeno.contacts.writing import Sorted, Writer, compressor_for
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.progress import while_wanted
from zgeno.store.reading import Store, open_store
from zgeno.store.updating import update_store
from zgeno.store.writing import Draft, create_store

log = logging.getLogger(__name__)

Resolutions = int | str | Sequence[int | str] | None
STEP_PIXELS = 1 << 17  # that are sorted at once, within the cache
_TILE = 256  # bins across the whole genome at the coarsest resolution that is made by default


def merge_contacts(
    sources: Sequence[Url],
    store: Url,
    *,
    resolution: Resolutions = None,
    codecs: str | None = None,
    compressor: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Sum contact stores of the same bins into a new one, at each resolution that they share or at those named.

    The sum has no weights until it is balanced. The other options are those of `import_contacts`.

    Examples
    --------
    >>> zgeno.merge_contacts(["hic.zarr", "hic.zarr"], "doubled.zarr")
    >>> zgeno.info("doubled.zarr")["resolutions"]["10000"]["sum"]
    100000
    """
    compressor = compressor_for(codecs, compressor)
    if isinstance(sources, str | os.PathLike) or not sources:
        raise InputError("Give a list of one or more stores.")
    opened = [open_store(url, schema.KIND, storage_options) for url in sources]
    names = [own.root.basename for own in opened]
    job = [schema.KIND, names, wanted := _parsed(resolution), compressor]
    with create_store(store, job, overwrite, storage_options, [own.generation for own in opened]) as draft:
        _put_sums(writer := Writer(draft, compressor), opened, wanted)
        writer.commit(names, opened)
    log.info("Wrote %s to %s.", writer.described(), Location.of(store, storage_options).name)


def copy_contacts(
    source: Url,
    store: Url,
    *,
    resolution: Resolutions = None,
    codecs: str | None = None,
    compressor: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Copy a contact store, or some of its resolutions, perhaps under other codecs.

    Examples
    --------
    >>> zgeno.copy_contacts("hic.zarr", "portable.zarr", codecs="portable")
    >>> zgeno.info("portable.zarr")["codecs"]
    'portable'
    """
    options = {"codecs": codecs, "compressor": compressor}
    merge_contacts(
        [source], store, resolution=resolution, overwrite=overwrite, storage_options=storage_options, **options
    )


def zoomify(
    store: Url,
    resolutions: Resolutions = None,
    *,
    output: Url | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> list[int]:
    """Add coarser resolutions to a contact store, and return all that it then has.

    Parameters
    ----------
    store
        Path or URL.
    resolutions
        Each a multiple of one that the store has. By default the finest is doubled until 256 bins span the genome.
        For bins of uneven size, these are the numbers of bins to join.
    output
        A new store for the old resolutions and the new, which leaves `store` as it is.
    overwrite
        Replace an existing `output`.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.zoomify("hic.zarr", ["20kb", "100kb"], output="zoomed.zarr")
    [10000, 20000, 100000]
    """
    wanted = _parsed(resolutions)
    if output is None:
        with update_store(store, storage_options, schema.KIND) as update:
            held = _put_coarser(writer := Writer.adding_to(update.store, update.draft), update.store, wanted)
            update.add(writer.specs, writer.entries, writer.groups)
    else:
        opened = open_store(store, schema.KIND, storage_options)
        job = [schema.KIND, opened.root.basename, wanted]
        with create_store(output, job, overwrite, storage_options, opened.generation) as draft:
            held = _put_coarser(writer := Writer.adding_to(opened, draft), opened, wanted)
            _put_sums(writer, [opened], None)
            writer.commit([opened.root.basename], [opened])
    log.info(
        "%s has the resolutions %s.", Location.of(output or store, storage_options).name, ", ".join(map(str, held))
    )
    return held


def _parsed(resolutions: Resolutions) -> list[int] | None:
    return None if resolutions is None else schema.parse_resolutions(resolutions)


def _put_sums(writer: Writer, stores: list[Store], wanted: list[int] | None) -> None:
    names, held = [own.root.name for own in stores], list(map(schema.resolutions_in, stores))
    for resolution in wanted or levels.shared_resolutions(names, held):
        parts = [Matrix(own, resolution) for own in stores]
        level = levels.summed([replace(own.level, columns=own.read_bin_columns()) for own in parts], names)
        writer.put_level(level, partial(_sum, parts, level, None))
        if len(parts) == 1:
            for path, column in parts[0].read_expected().items():
                writer.put_table(path, "distances", column)
    writer.put_genome(level.bins)


def _put_coarser(writer: Writer, store: Store, wanted: list[int] | None) -> list[int]:
    """Each resolution is made from the coarsest before it that divides it."""
    matrices = {own: Matrix(store, own) for own in schema.resolutions_in(store)}
    known = {resolution: matrix.level for resolution, matrix in matrices.items()}
    finest = known[min(known)]
    if not finest.bins:
        raise InputError(f"{store.root.name} has no chromosomes, and so no bins to join.")
    span = int(finest.bins.lengths.sum()) if finest.bins.size else len(finest.bins) * finest.resolution
    doubled = [finest.resolution << step for step in range(1, (-(-span // _TILE) // finest.resolution).bit_length())]
    resolutions = [own for own in wanted or doubled if own not in known]
    if wrong := [own for own in resolutions if all(own % base for base in known)]:
        raise InputError(
            f"{wrong[0]} is no multiple of a resolution of {store.root.name}: {', '.join(map(str, known))}."
        )
    for resolution in resolutions:
        base = max(own for own in known if resolution % own == 0)
        if base not in matrices:
            matrices[base] = Matrix(
                replace(writer.draft.preview(writer.specs, writer.entries), groups=writer.groups), base
            )
        bins, mapping = (known[base].bins or finest.bins).coarsened(resolution // base)
        level = known[resolution] = replace(known[base], resolution=resolution, shape=(len(bins), len(bins)), bins=bins)
        writer.put_level(level, partial(_sum, [matrices[base]], level, mapping))
    return sorted(known)


def _sum(parts: list[Matrix], level: Level, mapping: Array | None, scratch: Draft) -> Sorted:
    """`mapping` gives the new bin of each old one."""
    rows = parts[0].level.shape[0]
    firsts = np.arange(rows + 1) if mapping is None else np.searchsorted(mapping, np.arange(level.shape[0] + 1))
    offsets = reduce(np.add, (own.offsets.between(0, rows)[firsts] for own in parts))
    steps = cuts(offsets, STEP_PIXELS)
    bounds = np.array([0, *(stop for _, stop in steps)])
    share = min(runs.RUN_PIXELS, max(STEP_PIXELS, int(offsets[-1]) // parallel.worker_count() + 1))
    bands = [[range(*firsts[list(step)]) for step in steps[a:b]] for a, b in cuts(offsets[bounds], share)]
    add = partial(_sum_band, scratch, parts, level.bits, mapping)
    return Sorted(runs.each_once(scratch, share, add, bands, "Summing"), level.symmetric)


def _sum_band(scratch: Draft, parts: list[Matrix], bits: int, mapping: Array | None, band: list[range]) -> list[Run]:
    def pixels_of(matrix: Matrix, rows: range) -> Iterator[Pixels]:
        for (part, found), *others in zip(
            *(matrix.batches(rows, field=own) for own in matrix.level.fields), strict=True
        ):
            numbers, values = np.asarray(rows[part], np.int64), [found.values, *(own.values for _, own in others)]
            if mapping is None:
                yield Pixels.at(found.spread(numbers), found.columns, bits, values)
            else:
                keys = np.empty_like(found.columns)
                _coarsen(found.offsets, found.columns, numbers, mapping, bits, matrix.level.symmetric, keys)
                yield Pixels(keys, values).take(keys >= 0).summed()

    steps = ([own for matrix in parts for own in pixels_of(matrix, rows)] for rows in while_wanted(band))
    return runs.write_run(scratch, (Pixels.joined(own).summed() for own in steps))


@kernel
def _coarsen(
    offsets: Array, columns: Array, rows: Array, mapping: Array, bits: int, symmetric: bool, keys: Array
) -> None:
    """Each pixel's new key. On the new diagonal, a pixel and its mirror image count once, so the image gets -1."""
    for at, row in enumerate(rows):
        own, found, new_row = columns[offsets[at] : offsets[at + 1]], keys[offsets[at] :], mapping[row]
        for i in range(own.size):
            column = mapping[np.uint64(own[i])]
            found[i] = -1 if symmetric & (column == new_row) & (own[i] < row) else new_row << bits | column
