"""The list of every object in a store with its length and digest, in pages that the root anchors.

A chunk's own checksum cannot show that it is lost, stale or in another chunk's place. The manifest can.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import xxhash
from numcodecs import zstd

from zgeno.errors import CorruptChunkError
from zgeno.store.locations import Location
from zgeno.store.metadata import SUBGROUP, ZSTD_LEVEL

FOLDER = f"{SUBGROUP}/manifest"
PAGE_ENTRIES = 4096


class Entry(NamedTuple):
    key: str
    length: int
    digest: str

    @classmethod
    def of(cls, key: str, data: bytes) -> Entry:
        return cls(key, len(data), xxhash.xxh3_64_hexdigest(data))

    def read(self, root: Location) -> bytes:
        """The object's bytes, if they are those that were written."""
        try:
            data = (root / self.key).read()
        except FileNotFoundError:
            raise self.corrupt(root, "it is missing") from None
        if len(data) != self.length:
            raise self.corrupt(root, f"it holds {len(data):,} bytes, not {self.length:,}")
        if Entry.of(self.key, data) != self:
            raise self.corrupt(root, "its bytes have changed")
        return data

    def corrupt(self, root: Location, problem: str) -> CorruptChunkError:
        return CorruptChunkError(
            f"Cannot read {self.key} in {root.name}: {problem}. "
            "If the store was replaced, open it again; otherwise restore it from a copy or import it again."
        )


def write_manifest(root: Location, entries: Iterable[Entry]) -> list[Entry]:
    """Write the pages. Each anchor that is returned has a page's first key, and the page's length and digest."""
    ordered = sorted(entries)
    anchors = []
    for start in range(0, len(ordered), PAGE_ENTRIES):
        page = zstd.compress(json.dumps(ordered[start : start + PAGE_ENTRIES]).encode(), ZSTD_LEVEL)
        anchors.append(Entry.of(ordered[start].key, page))
        (root / FOLDER / anchors[-1].digest).write(page)
    return anchors


class Manifest:
    """Looks up entries, reading each page when it is first needed."""

    def __init__(self, root: Location, anchors: list[Entry]) -> None:
        self._root = root
        self._anchors = anchors
        self._pages: dict[int, dict[str, Entry]] = {}

    def __reduce__(self) -> tuple[type, tuple[Location, list[Entry]]]:
        return Manifest, (self._root, self._anchors)

    def __iter__(self) -> Iterator[Entry]:
        for page in range(len(self._anchors)):
            yield from self._page(page).values()
            yield self._page_entry(page)

    def find(self, key: str) -> Entry | None:
        page = bisect_right(self._anchors, key, key=lambda anchor: anchor.key) - 1
        return self._page(page).get(key) if page >= 0 else None

    def _page_entry(self, page: int) -> Entry:
        return self._anchors[page]._replace(key=f"{FOLDER}/{self._anchors[page].digest}")

    def _page(self, page: int) -> dict[str, Entry]:
        if page not in self._pages:
            rows = json.loads(zstd.decompress(self._page_entry(page).read(self._root)))
            self._pages[page] = {row[0]: Entry(*row) for row in rows}
        return self._pages[page]
