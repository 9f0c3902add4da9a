"""Tables with a row for each variant: writing the columns that identify one, and finding it again by them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from zgeno.codecs.cells import Cells
from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import Table, TableSource, find_column, read_table
from zgeno.variants import columns, schema
from zgeno.variants.sample_tables import Join, NoMatchError, data_columns, rows_by_place
from zgeno.variants.sites import Sites
from zgeno.variants.sources import SourceReader
from zgeno.variants.views import view_of

KEYS = CHROMOSOME, POSITION, ID, REF, ALT, INDEX = "chromosome", "position", "id", "ref", "alt", "index"
_HEADINGS = {
    CHROMOSOME: ("chromosome", "chrom", "chr", "contig"),
    POSITION: ("position", "pos", "bp", "basepairlocation", "ps"),
    ID: ("id", "variantid", "rsid", "snp", "snpid", "rs", "variant", "marker", "markername"),
    REF: ("ref", "otherallele", "allele0"),
    ALT: ("alt", "effectallele", "allele1"),
    INDEX: ("index",),
}
_PIECE_VARIANTS = 1 << 16
_TEXT = pa.large_string()


def variant_list(ds: xr.Dataset, variants: Array) -> Iterator[dict[str, Any]]:
    """Pieces of the table that `select` takes back, for `Outputs.write_table`. `variants` are ascending indices.

    `index` is a variant's place in its store, which tells apart records that are alike in all else.
    """
    sites = Sites.of(ds)
    for piece in pieces_of(variants):
        yield for_writing(site_keys(sites, piece))


def pieces_of(variants: Array) -> list[Array]:
    """An empty table still has one, for its header."""
    return [variants[start : start + _PIECE_VARIANTS] for start in range(0, max(1, len(variants)), _PIECE_VARIANTS)]


def for_writing(keys: dict[str, pa.Array]) -> dict[str, Any]:
    return {name: pd.arrays.ArrowExtensionArray(own) for name, own in keys.items()}


def site_keys(sites: Sites, variants: Array, names: Collection[str] = KEYS) -> dict[str, pa.Array]:
    """Some of the columns that identify variants. ALTs are joined by commas."""
    keys, reader = {}, SourceReader()
    if CHROMOSOME in names:
        codes, contigs = sites.contigs(variants)
        keys[CHROMOSOME] = pa.array(contigs, _TEXT).take(codes)
    stored = sites.arrays.get(schema.POSITION)
    if POSITION in names:
        positions = sites.integers(schema.POSITION, variants, schema.MISSING_POSITION)
        keys[POSITION] = pa.array(positions, mask=positions < 0)
    if ID in names:
        keys[ID] = _joined(as_lists(sites.cells(reader, schema.ID, variants)))
    if REF in names or ALT in names:
        alleles = as_lists(sites.cells(reader, schema.ALLELE, variants))
        keys |= {REF: pc.list_element(alleles, 0), ALT: _joined(pc.list_slice(alleles, 1))}
    if INDEX in names:
        view = None if stored is None else view_of(stored)
        keys[INDEX] = pa.array(view.stored(0, variants) if view else variants, pa.int64())
    return keys


def listed_variants(ds: xr.Dataset, source: TableSource, storage_options: StorageOptions) -> Array:
    """A mask of the variants that a table lists, or with `^` before its path, of the others."""
    excludes = isinstance(source, str) and source.startswith("^")
    table = read_table(str(source)[1:] if excludes else source, storage_options=storage_options)
    if table.header[0] and not has_places(table) and table.find(*_HEADINGS[ID]) is None:  # that may be the first ID
        ids = pa.concat_arrays([pa.array(table.header[:1], _TEXT), table.words(0)])
        table = Table(table.name, [ID], len(ids), lambda _: ids)
    rows = join_variants(table, ds, may_repeat=True).rows if table.rows else np.full(Sites.of(ds).variants, -1)
    return np.asarray((rows >= 0) != excludes)


def has_places(table: Table) -> bool:
    return all(table.find(*_HEADINGS[name]) is not None for name in (CHROMOSOME, POSITION))


def join_variants(table: Table, ds: xr.Dataset, id_column: str | None = None, may_repeat: bool = False) -> Join:
    """Match rows to variants by place and alleles, or else by ID. Where those tie, ID and index choose."""
    if not table.rows:
        raise InputError(f"{table.name} has a header, but no rows.")
    places, sites = _key_columns(table, id_column), Sites.of(ds)
    keys = {name: _key(table, name, place, sites.contig_names) for name, place in places.items()}
    needed = [name for name in (CHROMOSOME, POSITION, REF, ALT) if name in keys] or [ID]
    choosers = [name for name in (ID, INDEX) if name in keys and name not in needed]
    leading = needed[1] if len(needed) > 1 else ID
    wanted = pc.unique(
        keys[leading].filter(pc.not_equal(keys[ID], schema.MISSING_TEXT)) if leading == ID else keys[leading]
    )
    heading = pa.array([table.header[places[ID]]] if leading == ID and any(table.header) else [], wanted.type)
    variants, own = _candidates(sites, leading, pa.concat_arrays([wanted, heading]), list(keys))
    if len(heading) and pc.any(pc.is_in(own[ID], heading)).as_py():
        raise InputError(f"{table.name} starts with the variant {heading[0]}, but needs a header above it.")

    pairs, left = [], np.arange(table.rows)
    for count in range(len(choosers), -1, -1):
        if choosers and not count:  # place and alleles say too little of a marker that has no place
            left = left[keys[POSITION].take(left).fill_null(0).to_numpy() > 0]
        names = needed + choosers[:count]
        listed, held = _combined([keys[name].take(left) for name in names]), _combined([own[name] for name in names])
        rows, first = (pc.index_in(*both).fill_null(-1).to_numpy() for both in ((held, listed), (listed, held)))
        repeated = first >= 0
        repeated[rows[rows >= 0]] = False
        pairs += [(left[rows[rows >= 0]], variants[rows >= 0]), (left[repeated], variants[first[repeated]])]
        if not len(left := left[first < 0]):
            break
    rows, found = (np.concatenate(side) for side in zip(*pairs, strict=True))
    shown = _combined([keys[name] for name in needed])
    if not len(found):
        some = site_keys(sites, np.arange(min(4, sites.variants)), needed)
        raise NoMatchError(
            f"No variant in {table.name} ({examples(shown[:4].to_pylist(), 3)}) is one of the dataset's "
            f"({examples(_combined([some[name] for name in needed]).to_pylist(), 3)})."
        )
    by_place = rows_by_place(table, rows, found, sites.variants, shown, schema.VARIANTS, may_repeat)
    return Join(by_place, data_columns(table, places.values()))


def _key_columns(table: Table, id_column: str | None) -> dict[str, int]:
    places = {name: place for name, headings in _HEADINGS.items() if (place := table.find(*headings)) is not None}
    if id_column is not None:
        if (place := find_column(table.header, id_column, table.name)) is None:
            raise unknown_name("column", id_column, table.header)
        return {ID: place}
    if not has_places(table):
        return {ID: places.get(ID, 0)}
    return {name: place for name, place in places.items() if name != INDEX or places.keys() == _HEADINGS.keys()}


def _key(table: Table, name: str, place: int, contigs: list[str]) -> pa.Array:
    if name in (POSITION, INDEX):
        column = table.column(place, table.header[place], ["NA"])
        if (fractional := (numbers := column.numbers()) % 1 > 0).any():
            raise column.error(np.flatnonzero(fractional), "is not a whole number")
        return pa.array(columns.as_integers(np.minimum(numbers, 2.0**62)), mask=~(numbers >= 0))
    words = table.words(place)
    if name != CHROMOSOME:
        return pc.if_else(pc.equal(words, ""), pa.scalar(schema.MISSING_TEXT, _TEXT), words)
    coded, bare = words.dictionary_encode(), partial(re.compile(r"^chr|\.0$", re.IGNORECASE).sub, "")
    spelled = {bare(own).upper(): own for own in contigs} | {own: own for own in contigs}
    names = [spelled.get(own) or spelled.get(bare(own).upper(), own) for own in coded.dictionary.to_pylist()]
    return pa.array(names, _TEXT).take(coded.indices)


def _candidates(sites: Sites, name: str, wanted: pa.Array, names: list[str]) -> tuple[Array, dict[str, pa.Array]]:
    """The variants whose position or ID is wanted, and their keys. Each task's search costs as much as `wanted`."""
    pieces = pieces_of(np.arange(sites.variants))
    step = 1 + len(wanted) // _PIECE_VARIANTS
    shares = [pieces[start : start + step] for start in range(0, len(pieces), step)]
    found = [own for share in parallel.run(partial(_search, sites, name, wanted, names), shares) for own in share]
    keys = {name: pa.concat_arrays([own[name] for _, own in found]) for name in names}
    return np.concatenate([variants for variants, _ in found]), keys


def _search(
    sites: Sites, name: str, wanted: pa.Array, names: list[str], pieces: list[Array]
) -> list[tuple[Array, dict[str, pa.Array]]]:
    values = pa.concat_arrays([site_keys(sites, piece, [name])[name] for piece in pieces])
    variants = np.concatenate(pieces)[pc.is_in(values, wanted).to_numpy(zero_copy_only=False)]
    return [(piece, site_keys(sites, piece, names)) for piece in pieces_of(variants)]


def _combined(keys: list[pa.Array]) -> pa.Array:
    texts = [own.cast(_TEXT).fill_null(schema.MISSING_TEXT) for own in keys]
    return pc.binary_join_element_wise(*texts, pa.scalar(":", _TEXT))


def as_lists(cells: Cells) -> pa.LargeListArray:
    assert cells.words is not None
    offsets, data = (pa.py_buffer(np.ascontiguousarray(own)) for own in (cells.words.offsets, cells.words.data))
    codes = cells.values[:, 0]
    words = pa.LargeStringArray.from_buffers(len(cells.words), offsets, data).take(pa.array(codes, mask=codes < 0))
    return pa.LargeListArray.from_arrays(cells.first, words)


def _joined(lists: pa.LargeListArray) -> pa.Array:
    """With `.` for an empty list."""
    joined = pc.binary_join(lists, pa.scalar(",", _TEXT)).fill_null("")
    return pc.if_else(pc.equal(joined, ""), pa.scalar(schema.MISSING_TEXT, _TEXT), joined)
