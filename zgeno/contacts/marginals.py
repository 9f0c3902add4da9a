"""Weighted sums of a matrix's rows, again and again, from pixels that the workers hold as far as memory allows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from zgeno.contacts.stored import Matrix, Rows
from zgeno.kernels import Array, summing_kernel, uint64
from zgeno.store import parallel
from zgeno.store.cluster import Job, seats
from zgeno.store.machine import machine_memory
from zgeno.store.progress import while_wanted

BAND_PIXELS = 1 << 20
HELD_BYTES = 1 << 31  # without a cluster. A job may be allowed far less memory than its machine has

Marginals: TypeAlias = Callable[[Array, bool], Array]  # from weights, and whether every count but 0 stands for 1
_Held: TypeAlias = list[tuple[range, Rows | None]]


@dataclass(frozen=True)
class _Reader:
    """Reads each contact once, without those that balancing ignores."""

    matrix: Matrix
    ignore_diags: int
    cis_only: bool

    def read(self, band: range) -> Rows:
        matrix, rows = self.matrix, np.arange(band.start, band.stop)
        left, right = np.zeros_like(rows), np.full_like(rows, matrix.level.shape[1])
        if self.cis_only:
            left, right = matrix.chromosome_spans(rows)
        if matrix.level.symmetric:
            found = matrix.read(band, np.minimum(rows + self.ignore_diags, right), right)
        else:
            found = matrix.read(band, left, right)
            found = found.where(abs(found.columns - found.spread(rows)) >= self.ignore_diags)
        small = found.values.astype(np.uint16) if found.values.dtype.kind != "f" else None
        values = small if small is not None and np.array_equal(small, found.values) else found.values.astype(float)
        return Rows(found.offsets.astype(np.int64), found.columns.astype(np.int32, copy=False), values)

    def hold(self, room: float, bands: Iterable[range]) -> _Held:
        held: _Held = []
        for band in bands:
            found = self.read(band) if room > 0 else None
            room -= sum(own.nbytes for own in found or ())
            held.append((band, found))
        return held

    def multiply(self, weights: Array, is_binary: bool, held: _Held) -> Array:
        both = np.column_stack([weights, np.zeros_like(weights)])
        for band, found in while_wanted(held):
            _multiply(*(found or self.read(band)), band.start, is_binary, both)
        return both[:, 1] * weights


@contextmanager
def marginals_of(matrix: Matrix, ignore_diags: int, cis_only: bool) -> Iterator[Marginals]:
    """As in cooler, a pixel of a matrix that is not symmetric adds to both its row's sum and its column's."""
    reader, bands = _Reader(matrix, ignore_diags, cis_only), matrix.bands(BAND_PIXELS)
    if not (job := Job.on_cluster()):
        lanes = min(parallel.worker_count(), len(bands))
        held = parallel.run_in_lanes(
            partial(reader.hold, min(HELD_BYTES, machine_memory() / 4) / lanes), bands, "Reading"
        )
        yield lambda *given: np.sum(parallel.run(partial(reader.multiply, *given), held), 0)
        return
    with job:
        places = seats(job.workers())[: len(bands)]
        room = min(seat.memory / 2 / places.count(seat) for seat in places)
        placed = list(zip(job.lanes(partial(reader.hold, room), bands, places), places, strict=True))
        yield lambda *given: np.sum(
            job.fetch([job.call(partial(reader.multiply, *given), own, worker=seat) for own, seat in placed]), 0
        )


@summing_kernel
def _multiply(offsets: Array, columns: Array, values: Array, first: int, is_binary: bool, both: Array) -> None:
    """Add each pixel to the sums of its row and its column. `both` holds each bin's weight beside its sum."""
    for at in range(offsets.size - 1):
        row = uint64(first + at)
        weight, total = both[row, 0], 0.0
        for i in range(offsets[at], offsets[at + 1]):
            column, value = uint64(columns[uint64(i)]), float(values[uint64(i)])
            value = 1.0 if is_binary and value != 0 else value
            total += value * both[column, 0] if column != row else 0.0
            both[column, 1] += value * weight
        both[row, 1] += total
