"""Gathering a stripe's calls by chunk of samples, with a spill to disk so that memory is bounded for any cohort."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells
from zgeno.codecs.strings import Strings
from zgeno.variants.batch import Batch, join_batches

SPILL_BYTES = 1 << 27


class Tiles:
    def __init__(self, width: int, spill: IO[bytes]) -> None:
        self._width, self._spill = width, spill
        self._held: list[Batch] = []
        self._size = 0
        self._spilled: dict[int, list[Callable[[], Batch]]] = defaultdict(list)

    def add(self, calls: Batch) -> None:
        if self._size > SPILL_BYTES and calls.samples > self._width:
            for number, tile in enumerate(self._split()):
                self._spilled[number].append(self._stash(tile))
        self._held.append(calls)
        self._size += sum(block.carriers.nbytes for block in calls.calls.values())
        self._size += sum(cells.nbytes for cells in calls.fields.values())

    def joined(self) -> Iterator[Batch]:
        for number, last in enumerate(self._split()):
            if last.samples:
                yield join_batches([*(load() for load in self._spilled[number]), last])

    def _split(self) -> Iterator[Batch]:
        batch, self._held, self._size = join_batches(self._held), [], 0
        if batch.samples <= self._width:
            yield batch
            return
        blocks = {name: block.split_samples(self._width) for name, block in batch.calls.items()}
        for number, start in enumerate(range(0, batch.samples, self._width)):
            own = slice(start, start + self._width)
            fields = {name: cells.take_samples(own).compacted() for name, cells in batch.fields.items()}
            yield Batch({}, {name: parts[number] for name, parts in blocks.items()}, fields)

    def _stash(self, item: Any) -> Callable[[], Any]:
        """Write out an item's arrays, and return what builds it again."""
        if isinstance(item, np.ndarray):
            offset = self._spill.seek(0, 2)
            np.save(self._spill, item, allow_pickle=False)
            return partial(self._load, offset)
        if isinstance(item, dict):
            named = {name: self._stash(own) for name, own in item.items()}
            return lambda: {name: load() for name, load in named.items()}
        if isinstance(item, Batch | Block | Cells | Strings):
            build, parts = type(item), [self._stash(getattr(item, name)) for name in item.__match_args__]
            return lambda: build(*(load() for load in parts))
        return lambda: item

    def _load(self, offset: int) -> Any:
        self._spill.seek(offset)
        return np.load(self._spill, allow_pickle=False)
