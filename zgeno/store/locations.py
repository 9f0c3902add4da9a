"""A URL resolved to a file system and a path, with a name that is safe to show."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from zgeno.errors import InputError

Url: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None


def redact(text: str) -> str:
    """Remove the user name, password and query from each URL in `text`."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


@dataclass(frozen=True)
class Location:
    """A file or folder. Only `name` may go into a message or a store, since the rest can hold credentials."""

    fs: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    name: str

    @classmethod
    def of(cls, url: Url, storage_options: StorageOptions = None) -> Location:
        url = os.fspath(url)
        name = redact(url)
        if not url:
            raise InputError("An empty string is not a path or a URL.")
        if "://" not in url:
            return cls(LocalFileSystem(auto_mkdir=True), os.path.abspath(os.path.expanduser(url)), name)
        options = dict(storage_options or {})
        if url.startswith(("s3://", "s3a://")):
            options.setdefault("use_listings_cache", False)  # a cached listing can hide a new chunk
        try:
            fs, path = fsspec.url_to_fs(url, **options)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot use {name}: {redact(str(error))}") from None
        if isinstance(fs, LocalFileSystem):
            return cls(LocalFileSystem(auto_mkdir=True), path, name)
        return cls(fs, path.rstrip("/"), name)

    def __truediv__(self, key: str) -> Location:
        return Location(self.fs, f"{self.path}/{key}", f"{self.name.rstrip('/')}/{key}")

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def basename(self) -> str:
        return os.path.basename(self.name.rstrip("/"))

    def resolved(self) -> Location:
        """The place itself, if this is a symbolic link to it."""
        return Location(self.fs, os.path.realpath(self.path), self.name) if self.is_local else self

    def beside(self, suffix: str) -> Location:
        """A hidden sibling that goes by the same name in messages."""
        folder, base = os.path.split(self.path)
        return Location(self.fs, f"{folder}/.{base[:100]}.{suffix}", self.name)

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def size(self) -> int:
        with self.as_input():
            return int(self.fs.size(self.path))

    def read(self, start: int | None = None, stop: int | None = None) -> bytes:
        if self.is_local:  # fsspec takes longer to open a small chunk than to read it
            with open(self.path, "rb") as file:
                file.seek(start or 0)
                return file.read(-1 if stop is None else max(0, stop - (start or 0)))
        return self.fs.cat_file(self.path, start=start, end=stop)

    def write(self, data: bytes) -> None:
        self.fs.pipe_file(self.path, data)

    def create(self, data: bytes) -> bool:
        """Write only if nothing is there, and say whether the file now holds `data`."""
        try:
            if self.is_local:
                with self.fs.open(self.path, "xb") as file:
                    file.write(data)
            else:
                self.fs.pipe_file(self.path, data, mode="create")
        except OSError:
            if not self.exists():
                raise
            return self.read() == data  # a retried request can lose to its own first attempt
        return True

    def remove(self) -> None:
        if self.exists():
            self.fs.rm(self.path, recursive=True)

    @contextmanager
    def as_input(self) -> Iterator[None]:
        """Turn a failure to read into a message about this file."""
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist.") from None
        except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or 'access denied'}.") from None
