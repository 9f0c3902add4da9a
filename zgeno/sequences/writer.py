"""Writing a store from its arrays' values as they come. Each shard that fills is a task."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from zgeno.arrays import Array
from zgeno.codecs import frames, numbers, packing
from zgeno.sequences import schema
from zgeno.sequences.names import FASTQ
from zgeno.store import parallel
from zgeno.store.arrays import encode_plain
from zgeno.store.carrying import carry
from zgeno.store.manifest import Entry
from zgeno.store.metadata import ArraySpec, Encoding
from zgeno.store.progress import while_wanted
from zgeno.store.reading import Store
from zgeno.store.receipts import Finished
from zgeno.store.writing import Draft, describe

_MOST_WORKERS = 32  # each holds a shard


class _Shard(NamedTuple):
    spec: ArraySpec
    number: int
    values: Array


class _Growing:
    """An array of which only the last shard is in memory."""

    def __init__(self, spec: ArraySpec) -> None:
        self.spec, self._size = spec, spec.shard * spec.chunks[0]
        self._values, self._filled, self._number = np.empty(self._size, spec.dtype), 0, 0

    def add(self, values: Array) -> Iterator[_Shard]:
        while len(values):
            taken, values = np.split(values, [self._size - self._filled])
            self._values[self._filled : self._filled + len(taken)] = taken
            self._filled += len(taken)
            if self._filled == self._size:
                yield _Shard(self.spec, self._number, self._values)
                self._values, self._filled, self._number = np.empty_like(self._values), 0, self._number + 1

    def finish(self) -> Iterator[_Shard]:
        """An array of one chunk needs no shard, unless it has filled one, and that lets the store's front hold it."""
        spec = replace(self.spec, shape=(self._number * self._size + self._filled,))
        self.spec = replace(spec, shard=min(spec.shard, spec.grid[0]) if spec.grid[0] > 1 or self._number else 0)
        if self._filled:
            yield _Shard(self.spec, self._number, self._values[: self._filled])


class Writer:
    def __init__(self, draft: Draft, coding: schema.Coding) -> None:
        self._draft, self._coding = draft, coding
        self._arrays = {name: _Growing(coding.spec(name)) for name in schema.DIMS}
        self._entries: list[Entry] = []

    def write(self, pieces: Iterable[tuple[str, Array]], label: str) -> None:
        """Store all values of the arrays, which come by name in any mixture."""

        def shards() -> Iterator[_Shard]:
            for name, values in pieces:
                yield from self._arrays[name].add(values)
            for array in self._arrays.values():
                yield from array.finish()

        put = partial(_put, self._draft, self._coding.level or frames.FASTEST)
        self._entries += parallel.in_order(put, shards(), label, 2, _MOST_WORKERS)

    def length(self, name: str) -> int:
        return self._arrays[name].spec.shape[0]

    def commit(self, inputs: list[str], format: str, final_newline: bool, sources: Sequence[Store] = ()) -> None:
        """Finish the store, with the data that its `sources` have saved."""
        own: dict[str, Any] = {"profile": self._coding.profile.name, "format": format, "final_newline": final_newline}
        specs = [array.spec for name, array in self._arrays.items() if name != schema.QUALITIES or format == FASTQ]
        saved, entries, groups = carry(self._draft, sources)
        self._draft.commit(describe(schema.KIND, inputs, **own), specs + saved, self._entries + entries, {}, groups)


def _put(draft: Draft, level: int, shard: _Shard) -> Iterator[Entry]:
    yield from draft.once([shard.spec.path, shard.number], partial(_write_shard, draft, level, shard))[0]


def _write_shard(draft: Draft, level: int, shard: _Shard) -> Finished:
    spec, number, values = shard
    starts = while_wanted(range(0, len(values), spec.chunks[0]))
    chunks = [_encode(spec, values[start : start + spec.chunks[0]], level) for start in starts]
    return [draft.put_shard(spec, number, chunks) if spec.shard else draft.put_chunk(spec.path, [0], chunks[0])], None


def _encode(spec: ArraySpec, values: Array, level: int) -> bytes:
    if spec.encoding.is_plain:
        return encode_plain(spec, values)
    if spec.encoding is Encoding.NUMBERS:
        return numbers.encode(values)
    return packing.encode(values, spec.encoding is Encoding.RESIDUES, level)
