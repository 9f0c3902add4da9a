"""Joining stores of the same samples."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise

from zgeno.errors import InputError
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.profiles import Profile
from zgeno.variants import schema
from zgeno.variants.combining.contigs import check_spellings
from zgeno.variants.combining.inputs import Input, Sources, open_inputs
from zgeno.variants.combining.rows import Rows
from zgeno.variants.combining.variables import combine_variables
from zgeno.variants.concatenation import concatenate
from zgeno.variants.saving import write_store
from zgeno.variants.views import view_of

log = logging.getLogger(__name__)


def concat(
    sources: Sources,
    store: Url,
    *,
    fields: str | Sequence[str] | None = None,
    codecs: str | None = None,
    compressor: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Join stores or datasets of the same samples into one store with all of their variants.

    Variants are stored in the order given, and samples in the order of the first source. Fields and other variables
    are missing where a source lacks them.

    Parameters
    ----------
    sources
        Stores or datasets that have the same samples, in any order.
    store
        Path or URL of the store to make.
    fields
        The INFO and FORMAT fields to keep, as for `import_variants`.
    codecs, compressor
        ``"compact"`` (the default), ``"archive"`` or ``"portable"``, and the compressor of a portable store.
    overwrite
        Replace an existing store, even one of the sources, once the new one is whole.
    storage_options
        Options for the fsspec file system of each URL.

    See Also
    --------
    merge : Join stores of different samples.

    Examples
    --------
    >>> ds = zgeno.open_dataset("cohort.zarr")
    >>> zgeno.concat([zgeno.select(ds, regions="1"), zgeno.select(ds, regions="3")], "both.zarr")
    >>> zgeno.info("both.zarr")["variants"]
    600
    """
    profile, inputs = Profile.of(codecs, compressor), open_inputs(sources, fields, None, storage_options)
    header, reader = concatenate([(own.header, own.reader) for own in inputs], [own.name for own in inputs])
    check_spellings(inputs)
    seen: dict[Hashable, Input] = {}
    for own in inputs:
        if (earlier := seen.setdefault(_identity(own), own)) is not own and own.reader.variants:
            also = "" if earlier.name == own.name else f" (also as {earlier.name})"
            raise InputError(f"{own.name} is given more than once{also}, which would repeat its variants.")
    rows = [Rows(range(*bounds)) for bounds in pairwise([0, *accumulate(own.reader.variants for own in inputs)])]
    others = combine_variables(inputs, header, rows, reader.variants)
    write_store(store, header, reader, others, profile, overwrite, storage_options, [own.reader for own in inputs])
    log.info(
        "Joined %s variants of %s samples into %s.",
        f"{reader.variants:,}",
        f"{len(header.samples):,}",
        Location.of(store, storage_options).name,
    )


def _identity(own: Input) -> Hashable:
    """Equal for two inputs that provably hold the same calls at the same places, under whatever path."""
    marks: list[Hashable] = [tuple(own.header.contigs)]
    for name in (schema.GENOTYPE, schema.CONTIG, schema.POSITION):
        if (variable := own.reader.ds.variables.get(name)) is None:
            continue
        if view := view_of(variable):
            picks = view.picks.get(schema.VARIANTS)
            marks.append((view.store.generation, view.spec.name, None if picks is None else picks.tobytes()))
        else:
            marks.append(variable.data.name if variable.chunks else id(variable._data))
    return tuple(marks)
