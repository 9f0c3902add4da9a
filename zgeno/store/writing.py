"""Writing a store so that it is whole or does not open: claim the target, put chunks, write the root last."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import xxhash

from zgeno.errors import StoreError, ZgenoError
from zgeno.store import manifest
from zgeno.store.compressors import to_v2
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.manifest import Entry
from zgeno.store.metadata import FORMAT_VERSION, METADATA, SUBGROUP, ArraySpec, chunk_key, group_json
from zgeno.store.reading import CLAIM, V2_ATTRIBUTES, Store, is_v2_copy, read_root
from zgeno.version import __version__


@dataclass(frozen=True)
class Draft:
    """A claimed store that has no root yet. Tasks in any process may put chunks in it."""

    root: Location
    generation: str
    claim: bytes

    @property
    def scratch(self) -> Location:
        """A folder that every worker can reach, and that the commit removes."""
        return self.root / SUBGROUP / "scratch"

    def put(self, key: str, data: bytes) -> Entry:
        (self.root / key).write(data)
        return Entry.of(key, data)

    def put_chunk(self, path: str, index: Iterable[int], data: bytes) -> Entry:
        return self.put(chunk_key(path, index), data)

    def move(self, entry: Entry, key: str) -> Entry:
        """Give a chunk the key that could only be settled after it was written."""
        if key != entry.key:
            self.put(key, entry.read(self.root))
            (self.root / entry.key).remove()
        return entry._replace(key=key)

    def within_scratch(self, name: str) -> Draft:
        """A draft for work on the way to this one."""
        return replace(self, root=self.scratch / name)

    def preview(self, specs: Iterable[ArraySpec], chunks: Iterable[Entry]) -> Store:
        """What has been put so far, to read it back."""
        anchors = manifest.write_manifest(self.scratch, chunks)
        return Store(self.root, {}, {spec.name: spec for spec in specs}, manifest.Manifest(self.scratch, anchors))

    def holds_claim(self) -> bool:
        with suppress(FileNotFoundError):
            return (self.root / CLAIM).read() == self.claim
        return False

    def commit(
        self, about: dict[str, Any], specs: Iterable[ArraySpec], chunks: Iterable[Entry], attrs: dict[str, Any]
    ) -> None:
        """Write the metadata and the manifest, and then the root, which makes this a store."""
        self._close_scratch()
        nodes = {SUBGROUP: group_json({}), manifest.FOLDER: group_json({})}
        nodes.update((spec.path, spec.to_json()) for spec in specs)
        entries = [*chunks, *(self.put(f"{path}/{METADATA}", _to_bytes(node)) for path, node in nodes.items())]
        own = {**about, "generation": self.generation, "manifest": manifest.write_manifest(self.root, entries)}
        root = group_json({**attrs, "zgeno": own})
        root["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": nodes}
        (self.root / METADATA).write(_to_bytes(root))
        (self.root / CLAIM).remove()

    def commit_as_v2(self, about: dict[str, Any], specs: Iterable[ArraySpec], attrs: dict[str, Any]) -> None:
        """As `commit`, for other programs: Zarr v2, with every array in the root and no manifest."""
        self._close_scratch()
        documents: dict[str, Any] = {}
        for spec in specs:
            documents |= {f"{spec.path}/{key}": document for key, document in to_v2(spec).items()}
        documents |= {V2_ATTRIBUTES: {**attrs, "zgeno": about}, ".zgroup": {"zarr_format": 2}}
        documents[".zmetadata"] = {"zarr_consolidated_format": 1, "metadata": dict(documents)}
        for key, document in documents.items():
            self.put(key, _to_bytes(document))
        (self.root / SUBGROUP).remove()

    def _close_scratch(self) -> None:
        if not self.holds_claim():
            raise StoreError(f"Another writer took over {self.root.name}.")
        self.scratch.remove()


def describe(kind: str, inputs: list[str], **more: Any) -> dict[str, Any]:
    """The start of the root's own attribute."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    provenance = {"version": __version__, "created": created, "inputs": inputs}
    return {"kind": kind, "format_version": FORMAT_VERSION, **more, "provenance": provenance}


@contextmanager
def create_store(url: Url, job: object, overwrite: bool, storage_options: StorageOptions) -> Iterator[Draft]:
    """Claim a target for a job, given as JSON. If the body fails, all that it wrote is removed.

    With `overwrite`, the draft is built beside an old store and takes its place once it is whole.
    """
    target = Location.of(url, storage_options).resolved()
    generation = uuid.uuid4().hex
    existed = target.exists()
    replaces = existed and _check_replaceable(target, overwrite)
    claim = _to_bytes({"generation": generation, "fingerprint": xxhash.xxh3_64_hexdigest(_to_bytes(job))})
    draft = Draft(target.beside(f"{generation}.new") if replaces else target, generation, claim)
    if not (draft.root / CLAIM).create(claim):
        raise StoreError(f"Another writer has just claimed {target.name}.")
    if (draft.root / METADATA).exists():
        (draft.root / CLAIM).remove()
        raise StoreError(f"Another writer has just finished {target.name}.")
    try:
        yield draft
    except BaseException as error:
        if draft.holds_claim():
            draft.root.remove()
            if existed and not replaces:
                target.fs.makedirs(target.path, exist_ok=True)
        if isinstance(error, ZgenoError):
            outcome = f"{target.name} is unchanged." if replaces else f"Nothing was written to {target.name}."
            error.args = (f"{error} {outcome}",)
        raise
    if replaces:
        old = target.beside(f"{generation}.old")
        os.rename(target.path, old.path)
        try:
            os.rename(draft.root.path, target.path)
        except BaseException:
            os.rename(old.path, target.path)
            raise
        old.remove()


def _check_replaceable(target: Location, overwrite: bool) -> bool:
    """Say whether an existing target must be replaced, or refuse it. An empty folder is used as it is."""
    if target.fs.isdir(target.path) and not target.fs.ls(target.path):
        return False
    whole = read_root(target) is not None or is_v2_copy(target)
    if not whole and not (target / CLAIM).exists():
        raise StoreError(f"{target.name} exists and is not a zgeno store, so it is left alone. Choose another name.")
    if not target.is_local:
        raise StoreError(
            f"{target.name} already exists{'' if whole else ', unfinished'}, and this kind of storage has no rename "
            "with which to replace it safely. Choose another name, or delete it first."
        )
    if not overwrite:
        state = "already exists" if whole else "is being written, or its writer was stopped"
        raise StoreError(
            f"{target.name} {state}. Choose another name, or replace it with --overwrite (overwrite=True)."
        )
    return True


def _to_bytes(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
