"""Sorting and mirroring out of core. A run is some pixels in order, each key once, coded in a scratch object."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from zgeno.codecs import pixels as codec
from zgeno.contacts import schema
from zgeno.contacts.sorting import Pixels
from zgeno.kernels import Array, offsets_from
from zgeno.store import fetching, parallel
from zgeno.store.claims import fingerprint
from zgeno.store.locations import Location
from zgeno.store.manifest import Entry
from zgeno.store.progress import while_wanted
from zgeno.store.receipts import Finished
from zgeno.store.writing import Draft

RUN_PIXELS = 1 << 22  # that a task sorts at once
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Run:
    root: Location
    entry: Entry
    firsts: Array  # the first key of each chunk
    last: int
    offsets: Array  # of the chunks, in pixels
    places: Array  # in the file, of each chunk of each field in turn
    extremes: list[Array]  # of each field, and of its type

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def by_keys(self, low: int, high: int) -> Pixels:
        """The pixels whose keys are from `low` to below `high`."""
        found = self._chunks(self.firsts, low, high)[1]
        return found.take(slice(*np.searchsorted(found.keys, [low, high])))

    def by_places(self, start: int = 0, stop: int | None = None) -> Pixels:
        stop = len(self) if stop is None else stop
        before, found = self._chunks(self.offsets[:-1], start, stop)
        return found.take(slice(max(0, start - before), stop - before))

    def _chunks(self, starts: Array, low: int, high: int) -> tuple[int, Pixels]:
        first, stop = max(0, int(np.searchsorted(starts, low, "right")) - 1), int(np.searchsorted(starts, high))
        fields, values = len(self.extremes), []
        places = self.places[first * fields : stop * fields + 1]
        data = memoryview((self.root / self.entry.key).read(int(places[0]), int(places[-1])))
        chunks = [codec.parse(data[start:end]) for start, end in pairwise((places - places[0]).tolist())]
        for field, extremes in enumerate(self.extremes):
            keys, own = codec.decode(chunks[field::fields], int(np.diff(self.offsets[first : stop + 1]).max()))
            values.append(own.astype(extremes.dtype, copy=False))
        return int(self.offsets[first]), Pixels(keys, values)


def once(scratch: Draft, task: object, work: Callable[[], tuple[list[Run], Any]]) -> tuple[list[Run], Any]:
    """As `Draft.once`, for work that gives runs and a result."""

    def described() -> Finished:
        runs, result = work()
        indices = [[run.firsts, run.last, run.offsets, run.places, run.extremes] for run in runs]
        return [run.entry for run in runs], [indices, result]

    entries, (indices, result) = scratch.once(task, described)
    return [Run(scratch.root, entry, *index) for entry, index in zip(entries, indices, strict=True)], result


def each_once(
    scratch: Draft, task: object, function: Callable[[Any], list[Run]], items: Sequence[Any], label: str
) -> list[Run]:
    """The runs of a task for each item. `task` must tell the function and the items from all others."""
    found = parallel.run(partial(_on_numbered, scratch, fingerprint(task), function), list(enumerate(items)), label)
    return list(chain.from_iterable(found))


def _on_numbered(scratch: Draft, task: object, function: Callable[[Any], list[Run]], item: Any) -> list[Run]:
    return once(scratch, [task, item[0]], lambda: (function(item[1]), None))[0]


def write_run(scratch: Draft, batches: Iterable[Pixels]) -> list[Run]:
    """One run from sorted batches that follow one another, or none if they are empty."""
    chunks: list[bytes] = []
    firsts, sizes, extremes, last = [], [], [], 0
    for keys, values in (batch for batch in batches if len(batch.keys)):
        chunks += chain.from_iterable(zip(*(codec.encode(keys, own, schema.CHUNK) for own in values), strict=True))
        firsts.append(keys[:: schema.CHUNK].copy())
        sizes.append(np.diff(np.arange(0, len(keys), schema.CHUNK), append=len(keys)))
        extremes.append([np.array([np.fmin.reduce(own), np.fmax.reduce(own)]) for own in values])
        last = int(keys[-1])
    if not chunks:
        return []
    entry, places = scratch.put(uuid.uuid4().hex, b"".join(chunks)), offsets_from(np.array(list(map(len, chunks))))
    bounds = [np.concatenate(own) for own in zip(*extremes, strict=True)]
    return [Run(scratch.root, entry, np.concatenate(firsts), last, offsets_from(np.concatenate(sizes)), places, bounds)]


def sort_into_runs(scratch: Draft, batches: Iterable[Pixels]) -> list[Run]:
    """Runs from batches in any order."""
    runs: list[Run] = []
    held: list[Pixels] = []
    size = 0
    for batch in chain(while_wanted(batches), [None]):
        if batch is not None:
            held.append(batch)
            size += len(batch.keys)
        if held and (batch is None or size >= RUN_PIXELS):
            joined, held, size = Pixels.joined(held), [], 0
            runs += write_run(scratch, [joined.summed()])
    return runs


def mirrored(scratch: Draft, runs: Sequence[Run], bits: int) -> list[Run]:
    """The images of the pixels that lie off the diagonal."""
    return each_once(
        scratch, ["mirror", [run.entry for run in runs]], partial(_mirror, scratch, bits), runs, "Mirroring"
    )


def _mirror(scratch: Draft, bits: int, run: Run) -> list[Run]:
    found = run.by_places()
    rows, columns = found.places(bits)
    found = Pixels.at(columns, rows, bits, found.values).take(rows != columns)
    del rows, columns
    return write_run(scratch, [found.summed()])


def triangles(runs: Sequence[Run], bits: int) -> tuple[bool, bool]:
    """Whether disjoint runs hold pixels on both sides of the diagonal, and whether those mirror each other."""
    sides = np.array(parallel.run(partial(_sides, bits), runs), np.uint64).reshape(-1, 2, 2).sum(0)
    return bool(sides[:, 0].all()), bool((sides[0] == sides[1]).all())


def _sides(bits: int, run: Run) -> list[tuple[int, int]]:
    """For each triangle, its pixels and a sum of their hashes, in which a pixel and its image are alike."""
    found = run.by_places()
    rows, columns = found.places(bits)
    hashes = np.zeros(len(rows), np.uint64)
    for own in chain([np.minimum(rows, columns), np.maximum(rows, columns)], (v.astype(float) for v in found.values)):
        hashes += own.view(np.uint64)
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= _MIX
    return [(int(side.sum()), int(hashes[side].sum())) for side in (rows < columns, rows > columns)]


def merged(scratch: Draft, runs: list[Run]) -> list[Run]:
    """Runs that follow one another and hold the sum of the given ones."""
    runs = sorted(runs, key=lambda run: run.firsts[0])
    if all(run.last < following.firsts[0] for run, following in pairwise(runs)):
        return runs
    firsts, sizes = (np.concatenate(own) for own in zip(*((r.firsts, np.diff(r.offsets)) for r in runs), strict=True))
    order = np.argsort(firsts)
    opens = np.diff(np.cumsum(sizes[order]) // RUN_PIXELS, prepend=0) > 0
    bounds = sorted({0, *firsts[order][opens].tolist(), max(run.last for run in runs) + 1})
    task = ["merge", [run.entry for run in runs]]
    return each_once(scratch, task, partial(_merge_band, scratch, runs), list(pairwise(bounds)), "Sorting")


def _merge_band(scratch: Draft, runs: list[Run], band: tuple[int, int]) -> list[Run]:
    reads = [partial(run.by_keys, *band) for run in runs if run.firsts[0] < band[1] and run.last >= band[0]]
    if not reads:
        return []
    return write_run(scratch, [Pixels.joined(fetching.together(reads, scratch.root.is_distant)).summed()])


def read_in_order(runs: Sequence[Run], start: int, stop: int, step: int) -> Iterator[Pixels]:
    """The pixels at some places of runs that follow one another, `step` at a time."""
    offsets = offsets_from(np.array(list(map(len, runs)))).tolist()
    for first in range(start, stop, step):
        end = min(first + step, stop)
        numbers = range(np.searchsorted(offsets, first, "right") - 1, np.searchsorted(offsets, end))
        yield Pixels.joined([runs[n].by_places(first - offsets[n], end - offsets[n]) for n in numbers])


def keep_only(scratch: Draft, runs: Sequence[Run]) -> None:
    """Remove all other runs, and any that a dead writer left."""
    kept, paths = {run.entry.key for run in runs}, scratch.root.fs.find(scratch.root.path, maxdepth=1)
    scratch.root.remove_files(path for path in paths if os.path.basename(path) not in kept)
