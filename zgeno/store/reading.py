"""An open store: its metadata, and its chunks' bytes checked against the manifest."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, TypeAlias, TypeVar

from zgeno.errors import CorruptChunkError, StoreError
from zgeno.store import fetching, sealing, shards
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.manifest import MALFORMED, Entry, Manifest, parse_entries
from zgeno.store.metadata import FORMAT_VERSION, MAX_ROOT_BYTES, METADATA, SUBGROUP, ArraySpec, chunk_key, is_key
from zgeno.store.zipped import unzipped

CLAIM = f"{SUBGROUP}/claim.json"
V2_ATTRIBUTES = ".zattrs"
_AHEAD_CHUNKS = 512  # that one task may ask for at a time
_AHEAD_ITEMS = 16
_HELD_TAIL_BYTES = 1 << 26  # of the shards of one array
_TABLE_VALUES, _TABLE_CHUNKS = 1 << 26, 1 << 16  # of an array that is read whole

Decoded = TypeVar("Decoded")
Item = TypeVar("Item")
Chunk: TypeAlias = tuple[ArraySpec, Sequence[int]]  # an index without its last axes stands for all that it begins


@dataclass(frozen=True, eq=False)
class Store:
    """One generation of a store. If another replaces it, reads fail; they never mix the two."""

    root: Location
    attrs: dict[str, Any]
    arrays: dict[str, ArraySpec]
    manifest: Manifest
    front: Entry | None = None
    root_bytes: int = 0
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)  # the attributes, by path, of those with any
    tables: frozenset[str] = frozenset()  # the paths of the arrays that the front copies

    @classmethod
    def at(cls, root: Location) -> Store:
        return _open(root, None)

    @property
    def about(self) -> dict[str, Any]:
        """The root's own attribute."""
        return self.attrs["zgeno"]

    @property
    def generation(self) -> str:
        return str(self.about["generation"])

    def read_chunk(
        self,
        spec: ArraySpec,
        index: Iterable[int],
        decode: Callable[[bytes], Decoded],
        held: dict[str, bytes] | None = None,
    ) -> Decoded | None:
        """Decode a chunk, or return None if it was never written and so holds only the fill value.

        `held` keeps the bytes, for a caller that will come back to them.
        """
        if spec.shard:
            number, slot = divmod(int(next(iter(index))), spec.shard)
            shard = self.manifest.shards.get(spec.path, {}).get(number) or self._shards(spec, [number]).get(number)
            return None if shard is None else self._decoded(shard.entry, shard.read_one(slot), decode)
        key = chunk_key(spec.path, index)
        if self._is_copied(spec) and (copy := self._copies().get(key)) is not None:
            entry, data = Entry.of(key, copy), copy
        elif (listed := self.manifest.find(key)) is not None:
            entry, held = listed, {} if held is None else held
            data = held[key] = held.get(key) or self.manifest.read(self.root, entry)
        else:
            return None
        return self._decoded(entry, data, decode)

    def read_chunks(
        self, spec: ArraySpec, numbers: Iterable[int], decode: Callable[[bytes], Decoded]
    ) -> list[Decoded | None]:
        """As `read_chunk`, for chunks along the first axis in any order. Each is read and decoded once.

        Neighbours in a shard share a read, and over a network all reads are made at once.
        """
        numbers = list(map(int, numbers))
        found = self.read_each(spec, dict.fromkeys(numbers, decode))
        return [found.get(number) for number in numbers]

    def read_each(
        self, spec: ArraySpec, decoders: Mapping[int, Callable[[bytes], Decoded]]
    ) -> dict[int, Decoded | None]:
        """As `read_chunks`, with a decoder for each chunk's number. One that was never written may be left out."""
        distinct, rest = sorted(decoders), (0,) * (len(spec.shape) - 1)
        if not spec.shard or len(distinct) == 1:
            ahead = self.reading_ahead(distinct, lambda number: [(spec, (number, *rest))])
            return {number: self.read_chunk(spec, (number, *rest), decoders[number]) for number in ahead}
        slots = {at: [n % spec.shard for n in own] for at, own in groupby(distinct, lambda n: n // spec.shard)}
        opened = self._shards(spec, slots)
        read = shards.read_slots(self.root, [(shard, slots[at]) for at, shard in opened.items()])
        return {
            at * spec.shard + slot: self._decoded(shard.entry, data, decoders[at * spec.shard + slot])
            for (at, shard), chunks in zip(opened.items(), read, strict=True)
            for slot, data in chunks.items()
        }

    def _decoded(self, entry: Entry, data: bytes | None, decode: Callable[[bytes], Decoded]) -> Decoded | None:
        try:
            return None if data is None else decode(data)
        except CorruptChunkError as error:
            raise entry.corrupt(self.root, str(error)) from None

    def _shards(self, spec: ArraySpec, numbers: Iterable[int]) -> dict[int, shards.Shard]:
        """Those of the shards that were written. Their tails are kept for later reads."""
        held = self.manifest.shards.setdefault(spec.path, {})
        found = {number: held.get(number) for number in numbers}
        if keys := {number: spec.shard_key(number) for number, shard in found.items() if shard is None}:
            self.manifest.expect(keys.values())
            listed = {number: entry for number, key in keys.items() if (entry := self.manifest.find(key))}
            openings = [partial(shards.Shard, self.root, entry, spec.shard) for entry in listed.values()]
            new = dict(zip(listed, fetching.together(openings, self.root.is_distant), strict=True))
            if len(held) * shards.tail_bytes(spec.shard) > _HELD_TAIL_BYTES:
                held.clear()
            held |= new
            found |= new
        return {number: shard for number, shard in found.items() if shard is not None}

    def fetch(self, chunks: Iterable[Chunk]) -> None:
        """Start to read chunks of a distant store, all at once, or as many of the first as there is room for."""
        if not self.root.is_distant:
            return
        whole = (chunk for chunk in chunks if not (chunk[0].shard or self._is_copied(chunk[0])))
        chunks = list(islice(whole, _AHEAD_CHUNKS))
        self.expect(chunks)
        room = fetching.AHEAD_BYTES
        for entry in islice(chain.from_iterable(map(self._entries, chunks)), _AHEAD_CHUNKS):
            if (room := room - entry.length) < 0:
                return
            self.manifest.start(self.root, entry)

    def expect(self, chunks: Iterable[Chunk]) -> None:
        """Start to read the pages of the manifest that list these chunks."""
        self.manifest.expect(_key(spec, index) for spec, index in chunks)

    def reading_ahead(self, items: Sequence[Item], chunks_of: Callable[[Item], Iterable[Chunk]]) -> Iterator[Item]:
        """Yield each item while its chunks, and those of the next few, are on their way."""
        for at, item in enumerate(items):
            if self.root.is_distant:
                self.fetch(chain.from_iterable(map(chunks_of, items[at : at + _AHEAD_ITEMS])))
            yield item

    def _entries(self, chunk: Chunk) -> Iterator[Entry]:
        """A list's later layers exist only where its earlier ones do."""
        spec, index = chunk
        for layer in range(spec.grid[len(index)] if len(index) < len(spec.shape) else 1):
            if (entry := self.manifest.find(_key(spec, [*index, layer]))) is None:
                return
            yield entry

    def _is_copied(self, spec: ArraySpec) -> bool:
        """Whether an array is read from the front. Where reads cost nothing, the chunks themselves are checked."""
        return bool(self.front and self.root.is_distant and spec.path in self.tables)

    def _copies(self) -> dict[str, bytes]:
        assert self.front is not None
        try:
            return sealing.split_front(self.manifest.read(self.root, self.front))
        except MALFORMED as error:
            raise self.front.corrupt(self.root, str(error)) from None


def _key(spec: ArraySpec, index: Sequence[int]) -> str:
    """The key of the first chunk that an index begins."""
    return chunk_key(spec.path, [*index, *[0] * len(spec.shape)][: len(spec.shape)])


def generation_at(root: Location) -> str | None:
    """Of the store that is there now; None unless zgeno wrote its root."""
    document = _read_root(root)[0]
    return None if document is None else str(document["attributes"]["zgeno"].get("generation"))


def _read_root(root: Location) -> tuple[dict[str, Any] | None, bytes]:
    try:
        data = (root / METADATA).read(0, MAX_ROOT_BYTES)
        document = json.loads(data)
        return document if "format_version" in document["attributes"]["zgeno"] else None, data
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, *MALFORMED):
        return None, b""


def is_v2_copy(root: Location) -> bool:
    try:
        return "format_version" in json.loads((root / V2_ATTRIBUTES).read())["zgeno"]
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return False


def open_store(url: Url | Store, kind: str | None = None, storage_options: StorageOptions = None) -> Store:
    """Open a store with one read, and check that it is of the given kind."""
    if isinstance(url, Store):
        return url if kind in (None, url.about["kind"]) else _open(url.root, kind)
    return _open(unzipped(Location.of(url, storage_options)), kind)


def _open(root: Location, kind: str | None) -> Store:
    document, data = _read_root(root)
    if document is None:
        if (root / CLAIM).exists():
            raise StoreError(f"{root.name} is incomplete: it is being written, or its writer was stopped.")
        if is_v2_copy(root):
            raise StoreError(
                f"{root.name} is a Zarr v2 copy, which is for other programs. Use the store that it came from."
            )
        if not root.exists() and not (root / METADATA).exists():
            raise StoreError(f"{root.name} does not exist.")
        if root.is_local and root.fs.isfile(root.path):
            raise StoreError(f"{root.name} is not a zgeno store, but a file. `zgeno import` makes a store of it.")
        raise StoreError(f"{root.name} is not a zgeno store, or its {METADATA} is damaged. `zgeno import` makes one.")
    own = document["attributes"]["zgeno"]
    try:
        if own["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{root.name} has format version {own['format_version']}, but this zgeno reads up to "
                f"{FORMAT_VERSION}. Upgrade zgeno to open it."
            )
        if not sealing.is_intact(data, own):
            raise ValueError("its checksum is wrong")
        if kind not in (None, own["kind"]):
            raise StoreError(f"{root.name} holds {own['kind']}, not {kind}.")
        nodes = document["consolidated_metadata"]["metadata"]
        specs = [ArraySpec.from_json(path, node) for path, node in nodes.items() if node["node_type"] == "array"]
        anchors, (front,) = parse_entries(own["manifest"]), parse_entries([own["front"]]) if "front" in own else [None]
        groups = {path: node["attributes"] for path, node in nodes.items() if node["node_type"] == "group"}
        groups = {path: dict(attrs) for path, attrs in groups.items() if attrs and is_key(path)}
        _check_sizes(
            specs, tables := sealing.tables_among(own["kind"], (spec.path for spec in specs if not spec.shard))
        )
        if not (anchors and isinstance(own["generation"], str)):
            raise ValueError("it lacks a manifest or a generation")
    except MALFORMED as error:
        raise damaged_root(root, str(error)) from None
    arrays = {spec.name: spec for spec in specs}
    return Store(root, document["attributes"], arrays, Manifest(root, anchors), front, len(data), groups, tables)


def damaged_root(root: Location, problem: str) -> StoreError:
    return StoreError(f"The {METADATA} of {root.name} is damaged, or another program changed it: {problem[:200]}.")


def _check_sizes(specs: list[ArraySpec], tables: frozenset[str]) -> None:
    sizes: dict[tuple[str, str], int] = {}
    for spec in specs:
        if spec.path in tables and (math.prod(spec.shape) > _TABLE_VALUES or math.prod(spec.grid) > _TABLE_CHUNKS):
            raise ValueError(f"{spec.path} has the shape {spec.shape} in chunks of {spec.chunks}, past zgeno's limits")
        for dim, size in zip(spec.dims, spec.shape, strict=True):
            if (first := sizes.setdefault((spec.group, dim), size)) != size:
                raise ValueError(f"{spec.path} has {size:,} {dim}, but another array has {first:,}")
