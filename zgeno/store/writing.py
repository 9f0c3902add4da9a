"""Writing a store so that it is whole or does not open: claim the target, put chunks, write the root last."""

from __future__ import annotations

import json
import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from zgeno.errors import InputError, StoreError, ZgenoError
from zgeno.store import fetching, manifest, sealing, shards
from zgeno.store.claims import Claim, claimed, fingerprint
from zgeno.store.compressors import to_v2
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.manifest import Entry
from zgeno.store.metadata import FORMAT_VERSION, METADATA, SCRATCH, ArraySpec, chunk_key, nodes_of, root_json
from zgeno.store.reading import V2_ATTRIBUTES, Store, generation_at
from zgeno.store.receipts import Finished, receipt_of, redeem
from zgeno.store.targets import Target, clear
from zgeno.version import __version__

log = logging.getLogger(__name__)

_RECEIPTS = f"{SCRATCH}/receipts"


@dataclass(frozen=True)
class Draft:
    """A claimed store that has no root yet. Tasks in any process may put chunks in it."""

    root: Location
    claim: Claim
    keeps_receipts: bool = False
    resumes: bool = False

    @property
    def scratch(self) -> Location:
        """A folder that every worker can reach, and that the commit removes."""
        return self.root / SCRATCH

    def put(self, key: str, data: bytes) -> Entry:
        self._write(key, data)
        return Entry.of(key, data)

    def _write(self, key: str, data: bytes) -> None:
        """A chunk appears whole or not at all, so a task that runs twice cannot spoil it.

        Nor can a writer that stalled for so long that another took its place: it looks at its claim just before it
        renames, and its request to object storage replaces nothing.
        """
        target = self.root / key
        self.claim.confirm()
        if target.is_local:
            part = self.scratch / f"{uuid.uuid4().hex}.part"
            part.write(data)
            target.make_parent()
            self.claim.confirm()
            os.replace(part.path, target.path)
        elif not target.create(data):
            self.claim.require()
            target.write(data)

    def put_chunk(self, path: str, index: Iterable[int], data: bytes) -> Entry:
        return self.put(chunk_key(path, index), data)

    def put_shard(self, spec: ArraySpec, number: int, chunks: Sequence[bytes | None]) -> Entry:
        """Of the spec, only the path, the number of axes and `shard` need be settled."""
        entry, data = shards.pack(spec.shard_key(number), chunks, spec.shard)
        self._write(entry.key, data)
        return entry

    def put_nodes(self, nodes: Mapping[str, object]) -> list[Entry]:
        puts = [partial(self.put, f"{path}/{METADATA}", _to_bytes(node)) for path, node in nodes.items()]
        return fetching.together(puts, self.root.is_distant)

    def swap_root(self, generation: str, data: bytes) -> bool:
        """Replace the root of a finished store if it is still of that generation, and say whether it was."""
        place = self.root / METADATA
        tag = place.fs.info(place.path).get("ETag")
        if generation_at(self.root) != generation:
            return False
        if tag:
            return place.write_if(data, IfMatch=tag)
        self._write(METADATA, data)
        return True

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

    def once(self, task: object, work: Callable[[], Finished]) -> Finished:
        """Do some work, unless it was finished before this writer resumed and what it put is intact.

        `task` is JSON that tells it from the job's other work. The tuples of a kept result come back as lists.
        """
        self.claim.require()
        key = f"{_RECEIPTS}/{fingerprint(task)}"
        if self.resumes and (kept := redeem(self.root / key, self.root)):
            return kept
        finished = work()
        if self.keeps_receipts:
            self._write(key, receipt_of(finished))
        return finished

    def has_receipts(self) -> bool:
        return self.keeps_receipts and any("/receipts/" in path for path in self.root.fs.find(self.scratch.path))

    def commit(
        self,
        about: dict[str, Any],
        specs: Iterable[ArraySpec],
        chunks: Iterable[Entry],
        attrs: dict[str, Any],
        groups: Mapping[str, dict[str, Any]] | None = None,
    ) -> None:
        """Write the metadata and the manifest, and then the root, which makes this a store."""
        self.claim.require()
        nodes = nodes_of(specs, groups or {})
        entries = [*chunks, *self.put_nodes(nodes)]
        own = {**about, "generation": self.claim.generation, "manifest": manifest.write_manifest(self.root, entries)}
        self._close(METADATA, sealing.seal(self.root, root_json(attrs, own, nodes), entries))

    def commit_as_v2(self, about: dict[str, Any], specs: Iterable[ArraySpec], attrs: dict[str, Any]) -> None:
        """As `commit`, for other programs: Zarr v2, with every array in the root and no manifest."""
        self.claim.require()
        documents: dict[str, Any] = {}
        for spec in specs:
            documents |= {f"{spec.path}/{key}": document for key, document in to_v2(spec).items()}
        documents |= {V2_ATTRIBUTES: {**attrs, "zgeno": about}, ".zgroup": {"zarr_format": 2}}
        for key, document in documents.items():
            self.put(key, _to_bytes(document))
        self._close(".zmetadata", _to_bytes({"zarr_consolidated_format": 1, "metadata": documents}))

    def _close(self, key: str, root: bytes) -> None:
        self.claim.require()
        self.put(key, root)
        self.scratch.remove()


def describe(kind: str, inputs: list[str], **more: Any) -> dict[str, Any]:
    """The start of the root's own attribute."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    provenance = {"version": __version__, "created": created, "inputs": inputs}
    return {"kind": kind, "format_version": FORMAT_VERSION, **more, "provenance": provenance}


@contextmanager
def create_store(
    url: Url, job: object, overwrite: bool, storage_options: StorageOptions, state: object = None
) -> Iterator[Draft]:
    """Claim a target for a job. If its last writer died during the same job, take its place.

    `job` and `state` are JSON. `state` tells whether the inputs' contents are the same too, in which case the dead
    writer's finished tasks count; None if nothing can tell. Bad input removes the draft, and other failures leave it.
    With `overwrite`, the draft is built beside an old store and takes its place once it is whole.
    """
    target = Target.of(url, overwrite, storage_options)
    with claimed(target.workspace, job, overwrite) as claim:
        if not target.is_beside and (target.workspace / METADATA).exists():
            claim.release(target.workspace)
            raise StoreError(f"Another writer has just finished {target.name}.")
        draft = Draft(target.workspace, claim)
        try:
            draft = _prepared(draft, None if state is None else fingerprint([__version__, job, state]))
            yield draft
            claim.require()
            finished = target.finish()
        except BaseException as error:
            _abandon(draft, target, error)
            raise
    if finished:
        claim.release(finished)
    else:
        target.discard()


def _prepared(draft: Draft, state: str | None) -> Draft:
    ready = draft.scratch / f"ready.{state}"
    if draft.claim.number and state and ready.exists():
        log.info("Resuming %s.", draft.root.name)
        return replace(draft, keeps_receipts=True, resumes=True)
    if draft.claim.number:
        clear(draft.root)
    if state:
        ready.write(b"")
    return replace(draft, keeps_receipts=state is not None)


def _abandon(draft: Draft, target: Target, error: BaseException) -> None:
    kept = False
    with suppress(OSError, ZgenoError):  # the storage itself may be what failed
        if not draft.claim.holds():
            return
        kept = not isinstance(error, InputError) and draft.has_receipts()
        if not kept:
            with draft.claim.between_beats():
                target.discard()
    outcome = f"{target.name} is unchanged." if target.replaces else f"Nothing was written to {target.name}."
    if kept:
        log.warning("%s is unfinished. Run the same command again to resume it.", target.name)
    elif isinstance(error, ZgenoError):
        error.args = (f"{error} {outcome}",)


def _to_bytes(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
