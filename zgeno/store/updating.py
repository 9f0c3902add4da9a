"""Adding, replacing and removing arrays of a finished store, so that it is whole at every moment.

Updaters take turns by a claim. New objects go where the root lists nothing, and then the root is swapped.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from zgeno.errors import StoreError
from zgeno.store import fetching, sealing
from zgeno.store.claims import Claim, in_turn
from zgeno.store.locations import StorageOptions, Url, read_only
from zgeno.store.manifest import Entry, Manifest
from zgeno.store.metadata import METADATA, OWN_NAME, ArraySpec, nodes_of, root_json
from zgeno.store.reading import Store, open_store
from zgeno.store.writing import Draft


class Update:
    """The changes to `store`, which is as it was when this updater's turn came. Chunks are put in `draft`."""

    def __init__(self, store: Store, claim: Claim) -> None:
        self.store, self.attrs = store, deepcopy(store.attrs)
        self._final = Draft(store.root, claim)
        self.draft = self._final.within_scratch(claim.generation)
        self._arrays, self._groups = dict(store.arrays), dict(store.groups)
        self._added: dict[str, list[Entry]] = {}  # by array's name

    @property
    def about(self) -> dict[str, Any]:
        """The root's own attribute."""
        return self.attrs["zgeno"]

    def add(
        self, specs: Iterable[ArraySpec], chunks: Iterable[Entry], groups: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        """Add arrays whose chunks are in the draft, in place of any of the same names; and groups' attributes."""
        by_path: dict[str, list[Entry]] = {}
        for entry in chunks:
            by_path.setdefault(entry.key.rpartition("/")[0], []).append(entry)
        for spec in specs:
            self._arrays[spec.name], self._added[spec.name] = spec, by_path.get(spec.path, [])
        self._groups.update(groups or {})

    def remove(self, name: str) -> None:
        """Remove the array of this name, or the group at this path with all that it holds."""
        for own, spec in list(self._arrays.items()):
            if own == name or spec.path.startswith(f"{name}/"):
                del self._arrays[own]
                self._added.pop(own, None)
        self._groups = {path: own for path, own in self._groups.items() if not f"{path}/".startswith(f"{name}/")}

    def commit(self) -> None:
        """An array whose path the old root uses is first committed under another, and then moved home."""
        if not self._added and (self._arrays, self._groups, self.attrs) == (
            self.store.arrays,
            self.store.groups,
            self.store.attrs,
        ):
            return
        taken = {path.casefold() for path in nodes_of(self.store.arrays.values(), self.store.groups)}
        added = [self._arrays[name] for name in self._added]
        homeless = [spec for spec in added if spec.path.casefold() in taken]
        aside = {spec.name: _set_aside(spec) for spec in homeless}
        self._swap(self.store, self._arrays | aside, added)
        if homeless:
            self._swap(Store.at(self.store.root), self._arrays, homeless)

    def _swap(self, old: Store, arrays: dict[str, ArraySpec], added: list[ArraySpec]) -> None:
        root, claim = old.root, self._final.claim
        nodes, old_nodes = nodes_of(arrays.values(), self._groups), nodes_of(old.arrays.values(), old.groups)
        gone, new = old_nodes.keys() - nodes.keys(), {path: nodes[path] for path in nodes.keys() - old_nodes.keys()}
        # These groups' own files are in use until the swap, so they are written after it, and no longer listed.
        changed = {path: node for path, node in nodes.items() if node != old_nodes.get(path, node)}
        unlisted = [f"{path}/{METADATA}" for path in changed]
        unlisted += [
            own.key for spec in old.arrays.values() if spec.path in changed for own in old.manifest.within(spec.path)
        ]
        claim.require()
        homes = {spec.name: arrays[spec.name].path for spec in added}
        fetching.together([(root / path).remove for path in homes.values()], root.is_distant)  # a dead updater's
        copies = [partial(self._copy, entry, path) for name, path in homes.items() for entry in self._added[name]]
        entries = [*fetching.together(copies, root.is_distant), *self._final.put_nodes(new)]
        anchors = old.manifest.revised((*unlisted, *(f"{path}/" for path in gone)), entries)
        own = {**self.about, "generation": uuid.uuid4().hex, "manifest": anchors}
        tables = sealing.tables_among(own["kind"], nodes)
        listed = (entry for path in tables for entry in Manifest(root, anchors).within(path))
        data = sealing.seal(root, root_json(self.attrs, own, nodes), listed)
        claim.require()
        if not self._final.swap_root(old.generation, data):
            raise StoreError(f"Another writer changed {root.name} meanwhile. Run this again.")
        fetching.together([(root / key).remove for key in {*unlisted, *_outermost(gone)}], root.is_distant)
        self._final.put_nodes(changed)

    def _copy(self, entry: Entry, path: str) -> Entry:
        moved = entry._replace(key=f"{path}/{entry.key.rpartition('/')[2]}")
        (self.draft.root / entry.key).copy_to(self.store.root / moved.key)
        return moved


def _outermost(paths: set[str]) -> list[str]:
    return [path for path in paths if path.rpartition("/")[0] not in paths]


def _set_aside(spec: ArraySpec) -> ArraySpec:
    return replace(spec, path=f"{spec.path}~{uuid.uuid4().hex[:8]}", attrs={**spec.attrs, OWN_NAME: spec.name})


@contextmanager
def update_store(url: Url, storage_options: StorageOptions = None, kind: str | None = None) -> Iterator[Update]:
    """Wait for any other updater, and commit the body's changes if it ends without an error."""
    root = open_store(url, kind, storage_options).root
    if root.is_read_only:
        raise read_only(root.name)
    with in_turn(root) as claim:
        update = Update(Store.at(root), claim)
        yield update
        update.commit()
