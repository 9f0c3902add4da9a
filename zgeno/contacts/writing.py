"""The one writer of contact matrices: from runs that follow one another to shards, offsets and tables."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from zgeno.codecs import pixels as codec
from zgeno.contacts import runs as sorted_runs
from zgeno.contacts import schema
from zgeno.contacts.bins import Bins
from zgeno.contacts.levels import Column, Level
from zgeno.contacts.runs import Run
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store import compressors, parallel
from zgeno.store.arrays import encode_plain, write_array
from zgeno.store.carrying import carry
from zgeno.store.manifest import Entry
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.offsets import offsets_spec
from zgeno.store.profiles import COMPACT, PORTABLE, Profile
from zgeno.store.progress import while_wanted
from zgeno.store.reading import Store
from zgeno.store.receipts import Finished
from zgeno.store.writing import Draft, describe

log = logging.getLogger(__name__)

_PAIR = "column_and_count"
_TABLE_CHUNK = 1 << 20
_STEP_CHUNKS = 32  # that are coded at once, so that their pixels stay in cache


class Sorted(NamedTuple):
    """A matrix as runs, and what making them has shown."""

    runs: list[Run]
    symmetric: bool
    warnings: Sequence[str] = ()


@dataclass
class Writer:
    """What has been put in a draft. A portable store has a `compressor`."""

    draft: Draft
    compressor: str | None
    specs: list[ArraySpec] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def adding_to(cls, store: Store, draft: Draft) -> Writer:
        """A writer with the codecs of an existing store."""
        return cls(draft, store.about.get("compressor"))

    def commit(self, inputs: list[str], sources: Sequence[Store] = ()) -> None:
        """Finish a new store, with what its `sources` hold under keys."""
        specs, entries, groups = carry(self.draft, sources)
        codecs = {"profile": PORTABLE, "compressor": self.compressor} if self.compressor else {"profile": COMPACT}
        about = describe(schema.KIND, inputs, **codecs)
        self.draft.commit(about, self.specs + specs, self.entries + entries, {}, self.groups | groups)

    def described(self) -> str:
        """What has been written, for a note."""
        sizes = [spec.shape[0] for spec in self.specs if spec.dims[-1] == _PAIR]
        resolutions = ", ".join(path.rpartition("/")[2] for path in self.groups)
        return f"{sum(sizes):,} pixels at resolution{'s' * (len(sizes) > 1)} {resolutions}"

    def put_genome(self, bins: Bins | None) -> None:
        if bins:
            self.put_table(schema.NAMES, "chromosomes", Column(np.array(bins.names, object), {}))
            self.put_table(schema.LENGTHS, "chromosomes", Column(bins.lengths, {}))

    def put_table(self, path: str, dim: str, column: Column) -> None:
        values, attrs = column
        spec = self._plain(path, (dim,), values.shape, max(1, min(len(values), _TABLE_CHUNK)), values.dtype)
        self.specs.append(spec := replace(spec, attrs=attrs))
        self.entries += write_array(self.draft, spec, values)

    def put_level(self, level: Level, sort: Callable[[Draft], Sorted]) -> None:
        """Write a matrix. Unless a dead writer has, `sort` puts runs that follow one another in a scratch draft."""
        path = partial(schema.path_of, level.resolution)
        scratch = self.draft.within_scratch(f"runs{level.resolution}")
        edges = offsets_spec(path(schema.OFFSETS), "row_edges", level.shape[0], self.compressor)
        entries, (symmetric, types, size, total, warnings) = self.draft.once(
            level.resolution, lambda: self._put_pixels(level, edges, sort(scratch))
        )
        scratch.root.remove()
        for warning in warnings:
            log.warning("%s", warning)
        self.entries += entries
        self.specs += [*self._pixel_specs(level, {name: np.dtype(own) for name, own in types}, size), edges]
        uneven = zip(schema.COORDINATES, level.bins.edges if level.bins else (), strict=False)
        for name, column in ({name: Column(own, {}) for name, own in uneven} | level.columns).items():
            self.put_table(path(schema.BINS, name), "bins", column)
        self.groups[path()] = {
            "shape": list(level.shape),
            "bin_size": level.bins.size if level.bins else None,
            "symmetric": symmetric,
            "fields": types,
            "sum": total if np.isfinite(float(total)) else None,
            "attributes": level.attrs,
        }

    def _put_pixels(self, level: Level, edges: ArraySpec, found: Sorted) -> Finished:
        runs, symmetric, warnings = found
        fields = {
            name: _settled(dtype, [run.extremes[number] for run in runs])
            for number, (name, dtype) in enumerate(level.fields.items())
        }
        specs = self._pixel_specs(level, fields, size := sum(map(len, runs)))
        write = partial(_write_shard, self.draft, specs, list(fields.values()), level.bits, symmetric, runs)
        numbers = range(-(-size // (schema.CHUNK * schema.SHARD)))
        entries, offsets, total = [], np.zeros(level.shape[0] + 1, np.int64), 0
        shards = parallel.run(partial(_once, self.draft, level.resolution, write), numbers, "Writing")
        for own, (rows, lengths, counted) in shards:
            offsets[rows + 1] += lengths
            entries += own
            total += counted
        entries += write_array(self.draft, edges, np.cumsum(offsets, out=offsets))
        return entries, [symmetric, [[name, dtype.name] for name, dtype in fields.items()], size, total, warnings]

    def _pixel_specs(self, level: Level, fields: dict[str, np.dtype], size: int) -> list[ArraySpec]:
        (_, count), *others = fields.items()
        path = partial(schema.path_of, level.resolution)
        both = np.result_type(np.int64 if level.bits > 31 else np.int32, np.int64 if count == np.uint64 else count)
        main = self._plain(path(schema.PIXELS), ("pixels", _PAIR), (size, 2), schema.CHUNK, both)
        specs = [main if self.compressor else replace(main, encoding=Encoding.PIXELS)]
        specs += [self._plain(path(schema.FIELDS, name), ("pixels",), (size,), schema.CHUNK, t) for name, t in others]
        return [replace(spec, shard=max(1, min(schema.SHARD, spec.grid[0]))) for spec in specs]

    def _plain(self, path: str, dims: tuple[str, ...], shape: tuple[int, ...], chunk: int, dtype: Any) -> ArraySpec:
        encoding, fill = (Encoding.PLAIN_TEXT, "") if dtype.kind == "O" else (Encoding.PLAIN, dtype.type().item())
        compressor = compressors.describe(self.compressor or compressors.DEFAULT, dtype)
        return ArraySpec(path, dims, shape, (chunk, *shape[1:]), dtype, encoding, fill, {}, compressor)


def compressor_for(codecs: str | None, compressor: str | None) -> str | None:
    """Check the user's choice of codecs, and give a portable store's compressor."""
    profile = Profile.of(codecs, compressor)
    if profile.name not in (PORTABLE, COMPACT):
        raise InputError(f"Contacts are stored compact or portable; {profile.name} is for variants.")
    return (profile.compressor or compressors.DEFAULT) if profile.name == PORTABLE else None


def _settled(declared: np.dtype | None, extremes: list[Array]) -> np.dtype:
    """The declared type if it holds every value, or else the narrowest of the usual ones that does."""
    found = np.concatenate(extremes or [np.zeros(1, np.int64)])
    if found.dtype.kind == "f" or (declared is not None and declared.kind == "f"):
        greatest = abs(found[np.isfinite(found)]).max(initial=0)
        is_single = declared is not None and declared.itemsize <= 4 and greatest <= np.finfo(np.float32).max
        return np.dtype(np.float32 if is_single else np.float64)
    candidates = [np.dtype(own) for own in (declared, np.int32, np.int64) if own is not None]
    return next(own.newbyteorder("=") for own in candidates if (found.astype(own) == found).all())


def _once(draft: Draft, resolution: int, write: Callable[[int], Finished], number: int) -> Finished:
    return draft.once([resolution, number], partial(write, number))


def _write_shard(
    draft: Draft,
    specs: list[ArraySpec],
    dtypes: list[np.dtype],
    bits: int,
    symmetric: bool,
    runs: Sequence[Run],
    number: int,
) -> Finished:
    """The result is the rows that it has pixels of, how many of each, and their total without mirror images."""
    size, start = specs[0].chunks[0], number * specs[0].chunks[0] * specs[0].shard
    stop = min(start + size * specs[0].shard, specs[0].shape[0])
    chunks: list[list[bytes | None]] = [[] for _ in specs]
    starts, total, done, last, listed = [], 0, 0, -1, []
    for found in while_wanted(sorted_runs.read_in_order(runs, start, stop, size * _STEP_CHUNKS)):
        rows, columns = found.places(bits)
        values = [own.astype(t) if t.kind == "f" else own for own, t in zip(found.values, dtypes, strict=True)]
        for spec, own, coded in zip(specs, values, chunks, strict=True):
            if spec.encoding is Encoding.PIXELS:
                coded += codec.encode(columns, own, size)
            else:
                own = (np.column_stack([columns, own]) if spec is specs[0] else own).astype(spec.dtype)
                coded += [encode_plain(spec, own[at : at + size]) for at in range(0, len(own), size)]
        opens = np.flatnonzero(np.append(rows[0] != last, rows[1:] != rows[:-1]))
        listed.append(rows[opens])
        starts.append(opens + done)
        total += _total(values[0][columns >= rows] if symmetric else values[0])
        done, last = done + len(rows), rows[-1]
    entries = [draft.put_shard(spec, number, own) for spec, own in zip(specs, chunks, strict=True)]
    return entries, [np.concatenate(listed), np.diff(np.concatenate(starts), append=done), total]


def _total(counts: Array) -> Any:
    """Integers are summed in halves, which cannot overflow."""
    if counts.dtype.kind == "f":
        return float(np.nansum(counts, dtype=np.float64))
    return (int((counts >> 32).sum()) << 32) + int((counts & 0xFFFFFFFF).sum())
