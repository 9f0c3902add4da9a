"""Rewriting a store's root and manifest, as a program would that knew the format."""

import json

from zgeno.store import manifest, sealing
from zgeno.store.locations import Location
from zgeno.store.reading import open_store


def reseal(store, change=None, objects=None):
    """Apply `change` to the root and write `objects` by key, with every length and digest made to agree."""
    root = Location.of(store)
    document, listed = json.loads((root / "zarr.json").read()), open_store(store).manifest
    entries = {entry.key: entry for page in range(listed.pages) for entry in listed.read_page(page)}
    for key, data in (objects or {}).items():
        (root / key).write(data)
        entries[key] = manifest.Entry.of(key, data)
    if objects:
        document["attributes"]["zgeno"]["manifest"] = manifest.write_manifest(root, entries.values())
    if change:
        change(document)
    (root / "zarr.json").write(sealing.seal(root, document, entries.values()))
    return store
