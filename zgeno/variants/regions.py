"""Regions as strings, files or tables, and the variants that overlap them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array
from zgeno.store.arrays import read_array
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.texts import read_lines
from zgeno.store.words import basepairs
from zgeno.variants import columns, schema
from zgeno.variants.views import view_of

Regions: TypeAlias = Url | Iterable[str] | pd.DataFrame
Interval: TypeAlias = tuple[str, int, int]  # 1-based and inclusive

_FIRST, _LAST = -(1 << 62), 1 << 62  # a whole contig includes its markers of no known position
_PLACE = (schema.CONTIG, schema.POSITION, schema.LENGTH)
_BED = (".bed", ".bed.gz", ".bed.bgz")
_THOUSANDS = re.compile(r"\d{3}(-\d{0,3})?")
_COLUMN_NAMES = (
    ("chrom", "chromosome", "contig", "chr", "#chrom"),
    ("start", "chromstart"),
    ("end", "stop", "chromend"),
)


def variants_in(ds: xr.Dataset, regions: Regions, storage_options: StorageOptions = None) -> Array:
    """The indices of the variants that overlap any region, as bcftools finds them."""
    names = _contig_names(ds)
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for contig, start, end in _intervals(regions, names, storage_options):
        if contig not in names:
            raise unknown_name("contig", contig, names)
        if start <= end:
            spans[contig].append((start, end))
    candidates = _candidates(ds, spans)
    if candidates is None:
        (codes, contigs), starts, lengths = columns.contigs(ds), columns.positions(ds), columns.lengths(ds)
    else:
        codes, starts, lengths = (columns.rows_of(ds.variables[name], candidates).astype(np.int64) for name in _PLACE)
        contigs = list(columns.as_text(ds.variables[schema.CONTIG_ID].values))
    found = np.flatnonzero(_overlaps(spans, contigs, codes, starts, starts + np.maximum(lengths, 1) - 1))
    return found if candidates is None else candidates[found]


def _contig_names(ds: xr.Dataset) -> dict[str, None]:
    declared = ds.variables.get(schema.CONTIG_ID)
    if (
        declared is not None
        and declared.ndim == 1
        and schema.CONTIG in ds.variables
        and ds.variables[schema.CONTIG].dtype.kind == "i"
    ):
        return dict.fromkeys(columns.as_text(declared.values))
    return dict.fromkeys(columns.contigs(ds).names)


def _candidates(ds: xr.Dataset, spans: dict[str, list[tuple[int, int]]]) -> Array | None:
    """The variants of the chunks that the region index cannot rule out, if that index still describes the dataset."""
    views = [view_of(ds.variables[name]) if name in ds.variables else None for name in _PLACE]
    first, table = views[0], ds.variables.get(schema.CONTIG_ID)
    if first is None or table is None or table.dims != (schema.CONTIGS,):
        return None
    picks = first.picks.get(schema.VARIANTS)
    for name, view in zip(_PLACE, views, strict=True):
        if not view or (view.store.generation, view.spec.name) != (first.store.generation, name):
            return None
        if not np.array_equal(view.picks.get(schema.VARIANTS, -1), -1 if picks is None else picks):
            return None
    chunk, contig, least, _, greatest_end, _ = read_array(first.store, first.store.arrays[schema.REGION_INDEX]).T
    chunks = np.unique(chunk[_overlaps(spans, list(columns.as_text(table.values)), contig, least, greatest_end)])
    size = first.spec.chunks[0]
    if picks is not None:
        return np.flatnonzero(np.isin(picks // size, chunks))
    indices = (chunks[:, None].astype(np.int64) * size + np.arange(size)).ravel()
    return indices[indices < first.shape[0]]


def _overlaps(
    spans: dict[str, list[tuple[int, int]]], names: list[str], codes: Array, starts: Array, ends: Array
) -> Array:
    found = np.zeros(len(codes), bool)
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(len(names) + 1))
    for code, name in enumerate(names):
        if name in spans:
            own = order[bounds[code] : bounds[code + 1]]
            low, high = np.array(sorted(spans[name])).T
            # Of the spans that start by a variant's end, the one that reaches furthest decides.
            reach = np.append(_FIRST, np.maximum.accumulate(high))
            found[own] = reach[np.searchsorted(low, ends[own], "right")] >= starts[own]
    return found


def _intervals(regions: Regions, names: Collection[str], storage_options: StorageOptions) -> Iterator[Interval]:
    if isinstance(regions, pd.DataFrame):
        yield from table_intervals(regions)
    elif isinstance(regions, os.PathLike) or (isinstance(regions, str) and regions.lower().endswith(_BED)):
        yield from read_regions(regions, storage_options)
    else:
        for region in [regions] if isinstance(regions, str | int | np.integer) else regions:
            if isinstance(region, tuple):
                yield region
            else:
                yield from (_parse(text, names) for text in _split(str(region), names))


def _split(text: str, names: Collection[str]) -> list[str]:
    """Split at commas, except those that group a position's digits."""
    regions: list[str] = []
    for piece in [text] if text in names else map(str.strip, text.split(",")):
        if regions and piece not in names and _THOUSANDS.fullmatch(piece) and re.search(r":[\d-]*\d$", regions[-1]):
            regions[-1] += piece
        else:
            regions.append(piece)
    return regions


def _parse(text: str, names: Collection[str]) -> Interval:
    if text in names:
        return text, _FIRST, _LAST
    name, _, span = text.rpartition(":") if ":" in text and not text.endswith("}") else (text, "", "")
    name = name[1:-1] if name.startswith("{") and name.endswith("}") else name
    if not span:
        return name, _FIRST, _LAST
    first, dash, last = span.partition("-")
    try:
        start = min(basepairs(first, "The start"), _LAST)
        end = min(basepairs(last, "The end"), _LAST) if last else _LAST if dash else start
    except InputError:
        start, end = 1, 0
    if first.isdecimal() and start > 1 and last[-1:].isalpha():
        raise InputError(f"The region {text!r} has a unit only at its end. Give both positions one, as in 30Mb-40Mb.")
    if end < start:
        raise InputError(f"The region {text!r} is not CONTIG, CONTIG:POSITION or CONTIG:START-END with START <= END.")
    return name, start, end


def read_regions(url: Url, storage_options: StorageOptions = None) -> list[Interval]:
    """As bcftools: a file named `.bed` is 0-based and half-open; any other has 1-based CHROM, POS and perhaps END."""
    file = Location.of(url, storage_options)
    return [interval for interval, _ in read_named_regions(file, file.name.lower().endswith(_BED))]


def read_named_regions(file: Location, is_bed: bool) -> list[tuple[Interval, str]]:
    """Each line's interval, and its fourth column if it has one."""
    intervals: list[tuple[Interval, str]] = []
    stray = None
    for number, line in enumerate(read_lines(file), 1):
        cells = _cells(line.strip())
        if not cells or cells[0].startswith("#") or cells[0] in ("track", "browser"):
            continue
        numbers = [int(cell) for cell in cells[1:3] if re.fullmatch(r"[0-9]{1,18}", cell)]
        valid = len(numbers) == 2 or (len(numbers) == 1 and not is_bed and cells[1].isdigit())
        if valid and numbers[0] <= numbers[-1]:
            name = line.split("\t")[3].strip().strip('"') if line.count("\t") > 2 else "".join(cells[3:4])
            intervals.append(((cells[0], numbers[0] + is_bed, numbers[-1]), name))
            continue
        stray = InputError(
            f"{file.name}, line {number}: {line.strip()[:60]!r} is not a contig, a start and an end, "
            "as whole numbers in order."
        )
        if intervals or any(re.fullmatch(r"[\d.eE+-]+", cell) for cell in cells[1:2]):  # otherwise a title or a header
            raise stray
    if stray and not intervals:
        raise stray
    return intervals


def _cells(line: str) -> list[str]:
    """The separator is the first that follows the contig, so that later commas can group digits."""
    commas = re.match(r"[^\s,;]*\s*,", line)
    cells = (cell.strip('"') for cell in re.findall(r'"[^"]*"|[^\s,;]+' if commas else r"[^\s;]+", line))
    return [cell.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", cell) else cell for cell in cells if cell]


def table_intervals(table: pd.DataFrame) -> Iterator[Interval]:
    lowered = {str(name).lower(): name for name in table.columns}
    found = [next((lowered[name] for name in choices if name in lowered), None) for choices in _COLUMN_NAMES]
    if None in found:
        raise InputError(f"A table of regions needs the columns chrom, start and end, not {list(table.columns)}.")
    contigs, starts, ends = (table[name] for name in found)
    bounds = pd.concat([starts, ends], axis=1).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not (np.isfinite(bounds).all() and (bounds == bounds.round()).all() and (bounds[:, 0] <= bounds[:, 1]).all()):
        raise InputError("In a table of regions, start and end must be whole numbers with start <= end.")
    for contig, (start, end) in zip(contigs, bounds.astype(np.int64).tolist(), strict=True):
        yield str(contig), start + 1, end
