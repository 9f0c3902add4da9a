"""Where one input's records go in the combined store."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from zgeno.kernels import Array


@dataclass(frozen=True, eq=False)
class Rows:
    rows: Array | range  # of the output, ascending
    records: Array | None = None  # the record for each of them, unless the records keep their order

    @classmethod
    def of(cls, targets: Array) -> Rows:
        """From the row of each record."""
        targets = targets.astype(np.min_scalar_type(targets.max(initial=0) + 1))
        if (targets[1:] > targets[:-1]).all():
            return cls(targets)
        records = np.argsort(targets, kind="stable").astype(targets.dtype)
        return cls(targets[records], records)

    def __len__(self) -> int:
        return len(self.rows)

    def within(self, start: int, stop: int) -> tuple[Array, Array]:
        """The records, ascending, that go to some rows; and the row of each, counted from `start`."""
        if isinstance(self.rows, range):
            rows = np.arange(max(start, self.rows.start), min(stop, self.rows.stop))
            return rows - self.rows.start, rows - start
        # Bounds of any other type would have the whole array converted for each search.
        bounds = np.minimum([start, stop], np.iinfo(self.rows.dtype).max).astype(self.rows.dtype)
        low, high = np.searchsorted(self.rows, bounds)
        rows = self.rows[low:high].astype(np.int64) - start
        if self.records is None:
            return np.arange(low, high), rows
        order = np.argsort(self.records[low:high])
        return self.records[low:high][order].astype(np.int64), rows[order]
