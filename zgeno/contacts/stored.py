"""One resolution of an open store: its description, and any columns of any of its rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from zgeno.codecs import pixels
from zgeno.codecs.framing import require
from zgeno.contacts import schema
from zgeno.contacts.bins import Bins
from zgeno.contacts.levels import Column, Level, is_weight
from zgeno.errors import CorruptChunkError, InputError, examples, unknown_name
from zgeno.kernels import Array, gather_runs, offsets_from
from zgeno.store.arrays import decode_whole, read_array
from zgeno.store.manifest import MALFORMED
from zgeno.store.metadata import OWN_NAME, ArraySpec, Encoding
from zgeno.store.offsets import Offsets, chunks_under
from zgeno.store.reading import Store, damaged_root

BATCH_PIXELS = 1 << 17, 1 << 20  # nearby, where they should stay in cache, and over a network
_BATCH_READS = 512


class Rows(NamedTuple):
    """Compressed sparse rows."""

    offsets: Array
    columns: Array
    values: Array

    def spread(self, of_rows: Array) -> Array:
        """Each row's value, for each of its pixels."""
        return np.repeat(of_rows, np.diff(self.offsets))

    def where(self, kept: Array) -> Rows:
        return self if kept.all() else Rows(offsets_from(kept)[self.offsets], self.columns[kept], self.values[kept])


class Matrix:
    """It holds no file and no lock, so it may be pickled, forked and shared by threads."""

    def __init__(self, store: Store, resolution: object = None) -> None:
        self.store, self.name = store, store.root.name
        self.resolution = schema.choose_resolution(self.name, schema.resolutions_in(store), resolution)
        self.about = store.groups[self.path()]
        self._held: dict[str, Array] = {}
        try:
            self.level = self._described()
            self.spec = store.arrays[self.path(schema.PIXELS)]
            edges = store.arrays[self.path(schema.OFFSETS)]
            self._specs = {name: store.arrays[self.path(schema.FIELDS, name)] for name in list(self.level.fields)[1:]}
            self._check(edges)
        except MALFORMED as error:
            raise damaged_root(store.root, f"resolution {self.resolution} is not well described ({error})") from None
        self.pixels = self.spec.shape[0]
        self.offsets = Offsets(store, edges, self.pixels)

    def path(self, *parts: str) -> str:
        return schema.path_of(self.resolution, *parts)

    def _described(self) -> Level:
        about, arrays, bins = self.about, self.store.arrays, None
        if schema.NAMES in arrays:
            names, lengths = (read_array(self.store, arrays[name]) for name in (schema.NAMES, schema.LENGTHS))
            size = about["bin_size"] and int(about["bin_size"])
            edges = [] if size else [self.array(schema.BINS, name) for name in schema.COORDINATES]
            bins = Bins(names.tolist(), lengths, size, edges)
        fields: dict[str, Any] = {name: np.dtype(dtype) for name, dtype in about["fields"]}
        rows, columns = map(int, about["shape"])
        return Level(self.resolution, (rows, columns), bins, bool(about["symmetric"]), fields, {}, about["attributes"])

    def _check(self, edges: ArraySpec) -> None:
        level, (size, _) = self.level, self.spec.shape
        rows, of_bins = level.shape[0], (self.path(schema.BINS), self.path(schema.EXPECTED))
        if not (
            edges.shape == (rows + 1,)
            and self.spec.chunks[1] == 2
            and all(own.shape == (size,) and own.chunks[0] == self.spec.chunks[0] for own in self._specs.values())
            and all(own.shape == (rows,) for key, own in self.store.arrays.items() if key.startswith(of_bins))
            and all(own is not None and own.kind in "biuf" for own in level.fields.values())
            and (level.bins is None or len(level.bins) == rows)
            and (level.shape[1] == rows or not (level.symmetric or level.bins))
        ):
            raise ValueError("its arrays do not fit its shape")

    def array(self, *parts: str) -> Array:
        """A small array of this resolution, which is read once."""
        return self._whole(self.store.arrays[self.path(*parts)])

    def _whole(self, spec: ArraySpec) -> Array:
        if spec.name not in self._held:
            values = read_array(self.store, spec)
            values.flags.writeable = False
            self._held[spec.name] = values
        return self._held[spec.name]

    def bin_columns(self) -> dict[str, ArraySpec]:
        """The columns of the bin table, apart from the coordinates."""
        group = self.path(schema.BINS) + "/"
        found = {unquote(key[len(group) :]): own for key, own in self.store.arrays.items() if key.startswith(group)}
        return {name: own for name, own in found.items() if name not in schema.COORDINATES}

    def read_bin_columns(self) -> dict[str, Column]:
        return {name: self._column(spec) for name, spec in self.bin_columns().items()}

    def read_expected(self) -> dict[str, Column]:
        """The saved expected values, by path."""
        start = self.path(schema.EXPECTED)
        return {path: self._column(spec) for path, spec in self.store.arrays.items() if path.startswith(start)}

    def _column(self, spec: ArraySpec) -> Column:
        return Column(self._whole(spec), {key: value for key, value in spec.attrs.items() if key != OWN_NAME})

    def weight_names(self) -> list[str]:
        return [name for name, spec in self.bin_columns().items() if is_weight(name, spec.attrs)]

    def weights(self, name: str) -> Array:
        """Weights that multiply, and are not finite for the bins that are masked."""
        if (found := self._held.get(key := f"weights {name}")) is not None:
            return found
        if (spec := self.bin_columns().get(name)) is None or spec.dtype == object:
            others = self.weight_names()
            raise InputError(
                f"{self.name} has no weights {name!r} at resolution {self.resolution}. "
                + (f"It has {examples(others)}: name one, run" if others else "Run")
                + " `zgeno contacts balance`, or ask for raw counts (balance=False, --no-balance)."
            )
        self.chromosome_offsets()
        found = self.array(schema.BINS, name).astype(np.float64)
        if spec.attrs.get(schema.DIVISIVE):
            with np.errstate(divide="ignore"):
                found = 1 / found
        found.flags.writeable = False
        return self._held.setdefault(key, found)

    def chromosome_offsets(self) -> Array:
        """Where each chromosome's bins start. A square matrix without a genome is like one chromosome."""
        rows, columns = self.level.shape
        if rows != columns:
            raise InputError(f"This needs the same bins on both axes, but {self.name} is {rows:,} x {columns:,}.")
        return self.level.bins.offsets if self.level.bins else np.array([0, rows])

    def chromosome_spans(self, rows: Array) -> tuple[Array, Array]:
        """The first bin of each row's chromosome, and the one after its last."""
        offsets = self.chromosome_offsets()
        after = np.searchsorted(offsets, rows, "right")
        return offsets[after - 1], offsets[after]

    def dtype(self, field: str | None = None) -> np.dtype:
        fields = self.level.fields
        if field is not None and field not in fields:
            raise unknown_name("pixels' column", field, fields)
        return np.dtype(fields[next(iter(fields)) if field is None else field])

    def bands(self, pixels: int, first: int = 0, stop: int | None = None) -> list[range]:
        """Consecutive rows that hold about so many pixels each."""
        offsets = self.offsets.between(first, self.level.shape[0] if stop is None else stop)
        return [range(first + start, first + end) for start, end in cuts(offsets, pixels)]

    def batches(
        self, rows: range | Array, left: Any = 0, right: Any = None, field: str | None = None
    ) -> Iterator[tuple[slice, Rows]]:
        """Some rows a few at a time, between columns that may differ for each. Values are int64 or float64."""
        return self._batches(self._wanted(rows, left, right), isinstance(rows, range), field)

    def read(self, rows: range | Array, left: Any = 0, right: Any = None, field: str | None = None) -> Rows:
        """As `batches`, all at once, with the values' own type and with indices as narrow as SciPy would make them."""
        wanted, dtype = self._wanted(rows, left, right), self.dtype(field)
        room = int(np.minimum(wanted[:, 1] - wanted[:, 0], wanted[:, 3] - wanted[:, 2]).sum())
        index = np.int32 if max(room, len(rows), self.level.shape[1]) < 1 << 31 else np.int64
        offsets, columns, values, done = np.zeros(len(rows) + 1, index), np.empty(room, index), np.empty(room, dtype), 0
        for part, found in self._batches(wanted, isinstance(rows, range), field):
            offsets[part.start : part.stop + 1] = found.offsets + done
            place = slice(done, done := done + len(found.columns))
            columns[place], values[place] = found.columns, found.values
        for own in columns, values:
            own.resize(done, refcheck=False)
        return Rows(offsets, columns, values)

    def _wanted(self, rows: range | Array, left: Any, right: Any) -> Array:
        wanted = np.empty((len(rows), 4), np.int64)
        if len(rows) == 1:
            wanted[0, :2] = self.offsets.span(int(rows[0]))
        elif isinstance(rows, range):
            offsets = self.offsets.between(rows.start, rows.start + len(rows))
            wanted[:, 0], wanted[:, 1] = offsets[:-1], offsets[1:]
        else:
            wanted[:, 0], wanted[:, 1] = self.offsets.spans(rows)
        wanted[:, 2], wanted[:, 3] = left, self.level.shape[1] if right is None else right
        return wanted

    def _batches(self, wanted: Array, are_adjacent: bool, field: str | None) -> Iterator[tuple[slice, Rows]]:
        parts = [(0, 1)]
        if len(wanted) != 1:
            most = BATCH_PIXELS[self.store.root.is_distant]
            least = 1 if are_adjacent else most // _BATCH_READS
            parts = cuts(offsets_from(np.maximum(wanted[:, 1] - wanted[:, 0], least)), most)
        size = self.spec.chunks[0]
        for start, stop in parts:
            own = wanted[start:stop]
            if are_adjacent or len(own) == 1:
                begin, end = own.item(0), own.item(-1, 1)
                numbers: Any = range(begin // size, -(-end // size) if end > begin else 0)
                own[:, :2] -= begin - begin % size
            else:
                numbers, places = chunks_under(own[:, 0], own[:, 1], size)
                own[:, :2] += (places - own[:, 0])[:, None]
            yield slice(start, stop), self._select(numbers, own, field)

    def _select(self, numbers: range | Array, wanted: Array, field: str | None) -> Rows:
        if self.spec.encoding is Encoding.PIXELS:
            chunks, size = self._chunks(self.spec, numbers, pixels.parse), self.spec.chunks[0]
            try:
                for number, chunk in zip(numbers, chunks, strict=True):
                    fits = self.spec.extent(0, number) <= chunk.size and chunk.low + chunk.span <= self.level.shape[1]
                    require(fits, "a chunk does not fit its matrix")
                if field not in self._specs and (found := pixels.select(chunks, size, wanted)):
                    return Rows(*found)
                columns, values = pixels.decode(chunks, size)
            except CorruptChunkError as error:
                raise CorruptChunkError(f"Cannot read {self.spec.path} in {self.name}: {error}.") from None
        else:
            both = self._plain(self.spec, numbers)
            columns, values = both[:, 0].astype(np.int64), both[:, 1]
        if field in self._specs:
            values = self._plain(self._specs[field], numbers)
        columns, offsets = gather_runs(columns, wanted[:, 0], wanted[:, 1])
        found = Rows(offsets, columns, gather_runs(widened(values), wanted[:, 0], wanted[:, 1])[0])
        return found.where((columns >= found.spread(wanted[:, 2])) & (columns < found.spread(wanted[:, 3])))

    def _plain(self, spec: ArraySpec, numbers: range | Array) -> Array:
        chunks = self._chunks(spec, numbers, partial(decode_whole, spec))
        return np.concatenate(chunks or [np.empty((0, *spec.shape[1:]), spec.dtype)])

    def _chunks(self, spec: ArraySpec, numbers: range | Array, decode: Any) -> list[Any]:
        chunks = self.store.read_chunks(spec, numbers, decode)
        if any(chunk is None for chunk in chunks):
            raise damaged_root(self.store.root, f"it lists too few chunks of {spec.path}")
        return chunks


def widened(values: Array) -> Array:
    """Values as one of the two types that they are worked on in."""
    if values.dtype == np.uint64 and values.max(initial=0) >> np.uint64(63):
        raise InputError("A count is 2^63 or more, which is past the limit.")
    return np.ascontiguousarray(values, np.float64 if values.dtype.kind == "f" else np.int64)


def cuts(offsets: Array, size: int) -> list[tuple[int, int]]:
    """Consecutive items in groups of about `size`, given where each item starts and where the last ends."""
    inner = np.searchsorted(offsets, np.arange(offsets[0] + size, offsets[-1], size)).tolist()
    return list(pairwise(sorted({0, *inner, len(offsets) - 1})))
