"""An open store: its metadata, and its chunks' bytes checked against the manifest."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from zgeno.errors import CorruptChunkError, StoreError
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.manifest import Entry, Manifest
from zgeno.store.metadata import FORMAT_VERSION, METADATA, SUBGROUP, ArraySpec, chunk_key

CLAIM = f"{SUBGROUP}/claim.json"
V2_ATTRIBUTES = ".zattrs"
Decoded = TypeVar("Decoded")


@dataclass(frozen=True, eq=False)
class Store:
    """One generation of a store. If another replaces it, reads fail; they never mix the two."""

    root: Location
    attrs: dict[str, Any]
    arrays: dict[str, ArraySpec]
    manifest: Manifest

    @property
    def generation(self) -> str:
        return str(self.attrs["zgeno"]["generation"])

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
        entry = self.manifest.find(chunk_key(spec.path, index))
        if entry is None:
            return None
        held = {} if held is None else held
        data = held[entry.key] = held.get(entry.key) or entry.read(self.root)
        try:
            return decode(data)
        except CorruptChunkError as error:
            raise entry.corrupt(self.root, str(error)) from None


def read_root(root: Location) -> dict[str, Any] | None:
    """The root's metadata, or None unless zgeno wrote it."""
    try:
        document = json.loads((root / METADATA).read())
        return document if "format_version" in document["attributes"]["zgeno"] else None
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return None


def is_v2_copy(root: Location) -> bool:
    try:
        return "format_version" in json.loads((root / V2_ATTRIBUTES).read())["zgeno"]
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        return False


def open_store(url: Url, kind: str | None = None, storage_options: StorageOptions = None) -> Store:
    """Open a store with one read, and check that it is of the given kind."""
    root = Location.of(url, storage_options)
    document = read_root(root)
    if document is None:
        if (root / CLAIM).exists():
            raise StoreError(f"{root.name} is incomplete: it is being written, or its writer was stopped.")
        if is_v2_copy(root):
            raise StoreError(
                f"{root.name} is a Zarr v2 copy, which is for other programs. Use the store that it came from."
            )
        if not root.exists():
            raise StoreError(f"{root.name} does not exist.")
        raise StoreError(f"{root.name} is not a zgeno store, or its {METADATA} is damaged. `zgeno import` makes one.")
    own = document["attributes"]["zgeno"]
    try:
        if own["format_version"] > FORMAT_VERSION:
            raise StoreError(
                f"{root.name} has format version {own['format_version']}, but this zgeno reads up to "
                f"{FORMAT_VERSION}. Upgrade zgeno to open it."
            )
        if kind not in (None, own["kind"]):
            raise StoreError(f"{root.name} holds {own['kind']}, not {kind}.")
        nodes = document["consolidated_metadata"]["metadata"]
        specs = [ArraySpec.from_json(path, node) for path, node in nodes.items() if node["node_type"] == "array"]
        manifest = Manifest(root, [Entry(*anchor) for anchor in own["manifest"]])
    except (ValueError, LookupError, TypeError) as error:
        raise StoreError(f"The {METADATA} of {root.name} is damaged, or another program changed it: {error}") from None
    return Store(root, document["attributes"], {spec.name: spec for spec in specs}, manifest)
