"""Where a new store is built, and how it then takes its name: in place, by a rename, or packed into a `.zip`."""

from __future__ import annotations

import os
import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from zgeno.errors import StoreError
from zgeno.store import fetching
from zgeno.store.claims import in_turn, is_claim
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.metadata import METADATA, SUBGROUP
from zgeno.store.outputs import Outputs
from zgeno.store.reading import CLAIM, generation_at, is_v2_copy, open_store

_FILE_NAME = re.compile(r"\.(vcf|bcf|bed|pgen|bgen|m?cool|hic|f[aq]|fast[aq]|[ct]sv|gz)$", re.IGNORECASE)

_PACKED_AT_ONCE = 16  # objects


@dataclass(frozen=True)
class Target:
    place: Location
    url: str
    storage_options: StorageOptions
    existed: bool
    replaces: bool  # a whole store is there
    packs: bool
    generation: str | None  # of the folder that it replaces

    @classmethod
    def of(cls, url: Url, overwrite: bool, storage_options: StorageOptions) -> Target:
        """Refuse a target that holds anything but nothing, an unfinished store, or a store that may be replaced."""
        place = Location.of(url, storage_options).resolved()
        packs = place.is_zip
        if _FILE_NAME.search(place.name):
            raise StoreError(
                f"{place.name} is named like a file of another format, but would be a store. "
                "End its name in .zarr; `zgeno export` then writes such files."
            )
        if outer := _store_around(place):
            raise StoreError(f"{place.name} would be inside the store {outer}, and be lost with it. Put it elsewhere.")
        if not packs and place.is_local and place.beside("old").exists() and not place.exists():
            _finish_renaming(place)
        existed = place.exists()
        generation = generation_at(place) if existed and not packs else None
        whole = existed and (_is_packed_store(url, storage_options) if packs else bool(generation) or is_v2_copy(place))
        if existed and not whole and not ((place / CLAIM).exists() or _is_empty(place)):
            raise StoreError(f"{place.name} exists and is not a zgeno store, so it is left alone. Choose another name.")
        if whole and not (place.is_local or packs):
            raise StoreError(
                f"{place.name} already exists, and this kind of storage has no rename with which to replace it safely. "
                "Choose another name, or delete it first."
            )
        if whole and not overwrite:
            raise StoreError(
                f"{place.name} already exists. Choose another name, or replace it with --overwrite (overwrite=True)."
            )
        return cls(place, os.fspath(url), storage_options, existed, whole, packs, generation)

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def is_beside(self) -> bool:
        return self.replaces or self.packs

    @property
    def workspace(self) -> Location:
        return self.place.beside("new") if self.is_beside else self.place

    def finish(self) -> Location | None:
        """Give the committed draft the target's name, and return its folder if it still has one."""
        if self.packs:
            from zgeno.store.parallel import near  # which is slow to import

            near(self.place, self._pack)
            return None
        if self.replaces:
            old = self.place.beside("old")
            old.remove()
            with in_turn(self.place):
                if generation_at(self.place) != self.generation:
                    raise StoreError(f"Another writer changed {self.name} meanwhile. Run this again to replace it.")
                os.rename(self.place.path, old.path)
                try:
                    os.rename(self.workspace.path, self.place.path)
                except BaseException:
                    os.rename(old.path, self.place.path)
                    raise
            old.remove()
        return self.place

    def discard(self) -> None:
        """Remove the draft. Its claim goes last, so that what a killed process leaves is still known for a draft."""
        clear(self.workspace)
        self.workspace.remove()
        if self.existed and not self.is_beside and self.place.is_local:
            os.makedirs(self.place.path, exist_ok=True)

    def _pack(self) -> None:
        """Members are stored as they are, so that a chunk is one range of the file."""
        outputs = Outputs([self.url], self.replaces, self.storage_options)
        with outputs, outputs.open(self.url) as file, zipfile.ZipFile(file, "w") as archive:
            keys = _keys(self.workspace)
            for some in (keys[at : at + _PACKED_AT_ONCE] for at in range(0, len(keys), _PACKED_AT_ONCE)):
                reads = [(self.workspace / key).read for key in some]
                for key, data in zip(some, fetching.together(reads, self.workspace.is_distant), strict=True):
                    archive.writestr(key, data)


def clear(folder: Location) -> None:
    """Remove all but the claims."""
    (folder / METADATA).remove()
    folder.remove_files((folder / key).path for key in _keys(folder))


def _keys(folder: Location) -> list[str]:
    keys = (path.removeprefix(folder.path).lstrip("/") for path in folder.fs.find(folder.path))
    return sorted(key for key in keys if not is_claim(key))


def _is_packed_store(url: Url, storage_options: StorageOptions) -> bool:
    try:
        open_store(url, None, storage_options)
    except StoreError as error:
        raise StoreError(f"{error} It is left alone. Choose another name.") from None
    return True


def _is_empty(place: Location) -> bool:
    """Or as a writer leaves it that is killed just before its claim."""
    names = {os.path.basename(path.rstrip("/")) for path in place.fs.ls(place.path, detail=False)}
    return place.fs.isdir(place.path) and names <= {SUBGROUP} and not place.fs.find(place.path)


def _finish_renaming(place: Location) -> None:
    """For a writer that was killed between its two renames."""
    if generation_at(new := place.beside("new")) or is_v2_copy(new):
        os.rename(new.path, place.path)


def _store_around(place: Location) -> str | None:
    """The name of a store that holds a place. Over a network, only the folders that are named like one are read."""
    for folder in PurePosixPath(place.path).parents:
        if (place.is_local or folder.suffix == ".zarr") and generation_at(replace(place, path=str(folder))):
            return folder.name
    return None
