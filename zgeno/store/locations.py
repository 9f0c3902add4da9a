"""A URL resolved to a file system and a path, with a name that is safe to show."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import IO, Any, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from zgeno.errors import InputError, StoreError
from zgeno.store import fetching

Url: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, Any] | None

_S3, _WEB = ("s3", "s3a"), ("http", "https")
_STREAM_BYTES = 1 << 23
_UNESCAPED_PASSWORD = re.compile(r"(?<!s3)(?<!s3a)://[^/?#:@\[]*:(?!\d+(?:[/?#]|$))[^/?#@]*[/?#][^@]*@")
# By process and identity. A child holds its parent's too: closing one there would break the parent's connections.
_CONNECTED: dict[tuple[int, int], tuple[fsspec.AbstractFileSystem, fsspec.AbstractFileSystem]] = {}


def redact(text: str) -> str:
    """Remove the user name, password and query from each URL in `text`."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*@", "://", text))


def read_only(name: str) -> StoreError:
    return StoreError(f"Cannot write to {name}: it is read-only. Write to a folder or to object storage.")


@dataclass(frozen=True)
class Location:
    """A file or folder. Only `name` may go into a message or a store, since the rest can hold credentials."""

    system: fsspec.AbstractFileSystem = field(repr=False)
    path: str = field(repr=False)
    name: str

    @classmethod
    def of(cls, url: Url, storage_options: StorageOptions = None) -> Location:
        if not isinstance(url, str | os.PathLike):
            raise InputError(f"Expected a path or a URL, not {type(url).__name__}.")
        url = os.fspath(url)
        name = redact(url)
        if not url:
            raise InputError("An empty string is not a path or a URL.")
        if _UNESCAPED_PASSWORD.search(url):
            raise InputError("A password in a URL must have each / ? and # percent-encoded, as %2F, %3F and %23.")
        if "://" not in url:
            return cls(LocalFileSystem(auto_mkdir=True), os.path.abspath(os.path.expanduser(url)), name)
        try:
            fs, path = _resolve(url, storage_options or {})
        except InputError:
            raise
        except (ImportError, TypeError, ValueError) as error:
            raise InputError(f"Cannot use {name}: {redact(str(error))}") from None
        if isinstance(fs, LocalFileSystem):
            return cls(LocalFileSystem(auto_mkdir=True), path, name)
        return cls(fs, path.rstrip("/"), name)

    def __truediv__(self, key: str) -> Location:
        return Location(self.system, f"{self.path}/{key}", f"{self.name.rstrip('/')}/{key}")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        """The file system, or in a forked process a new one like it, since connections cannot be shared."""
        if not self.system.async_impl:
            return self.system
        key = os.getpid(), id(self.system)
        if key not in _CONNECTED:
            _CONNECTED[key] = self.system, self.system if self.system._pid == key[0] else copy(self.system)
        return _CONNECTED[key][1]

    @cached_property
    def is_local(self) -> bool:
        return isinstance(self.system, LocalFileSystem)

    @cached_property
    def is_distant(self) -> bool:
        """Whether a read waits for a network, so that it pays to make many at once."""
        return not self.is_local and getattr(self.system, "is_distant", True)

    @property
    def is_read_only(self) -> bool:
        is_web = self.name.partition("://")[0] in _WEB and "://" in self.name
        return is_web or getattr(self.system, "is_read_only", False)

    @property
    def is_stream(self) -> bool:
        """A pipe or a device."""
        return (
            self.is_local and os.path.exists(self.path) and not (os.path.isfile(self.path) or os.path.isdir(self.path))
        )

    @property
    def is_zip(self) -> bool:
        return self.name.lower().endswith(".zip")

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
        """Some bytes, or all. A range may run past the end."""
        if self.is_local:  # fsspec takes longer to open a small chunk than to read it
            with open(self.path, "rb") as file:
                file.seek(start or 0)
                if (
                    stop is not None and stop - (start or 0) > _STREAM_BYTES
                ):  # `read` allocates all that it is asked for
                    stop = min(stop, os.fstat(file.fileno()).st_size)
                return file.read(-1 if stop is None else max(0, stop - (start or 0)))
        if stop is not None and stop <= (start or 0):
            return b""
        return self.fs.cat_file(self.path, start=start, end=stop)

    def stream(self) -> IO[bytes]:
        """The file, to be read from its start."""
        with self.as_input():  # fsspec would seek, which a pipe cannot
            if self.is_local:
                return open(self.path, "rb")
            return io.BufferedReader(RangeReader(self.read, self.size()), _STREAM_BYTES)

    def write(self, data: bytes) -> None:
        if not self.is_local:
            self.fs.pipe_file(self.path, data)
            return
        self.make_parent()
        with open(self.path, "wb") as file:
            file.write(data)

    def make_parent(self) -> None:
        """Of a local file."""
        if not os.path.isdir(folder := os.path.dirname(self.path)):
            os.makedirs(folder, exist_ok=True)

    def copy_to(self, target: Location) -> None:
        """Within one file system, for a file that will not be changed in place."""
        if self.is_local:
            target.make_parent()
            with suppress(OSError):  # not every disk has links
                return os.link(self.path, target.path)
        return self.fs.cp_file(self.path, target.path)

    def create(self, data: bytes) -> bool:
        """Write only if nothing is there, and say whether the file now holds `data`."""
        return self.write_if(data, mode="create")

    def write_if(self, data: bytes, **condition: str) -> bool:
        """As `create`, under any condition that object storage takes."""
        try:
            if self.is_local:
                self.make_parent()
                with open(self.path, "xb") as file:
                    file.write(data)
            else:
                self.fs.pipe_file(self.path, data, **condition)
        except OSError as error:
            with suppress(FileNotFoundError, NotADirectoryError):
                return self.read() == data  # a retried request can lose to its own first attempt
            if not (isinstance(error, FileExistsError) or error.errno == errno.EINVAL):  # as s3fs says it lost
                raise
            return False
        return True

    def remove(self) -> None:
        """A file, or a folder and all in it. fsspec's `rm` would take a name for a pattern, and delete buckets."""
        if not self.is_local:
            self.remove_files(self.fs.find(self.path))
        elif self.exists():
            self.fs.rm(self.path, recursive=True)

    def remove_files(self, paths: Iterable[str]) -> None:
        fetching.together([partial(self.fs.rm_file, path) for path in paths], self.is_distant)

    @contextmanager
    def as_input(self) -> Iterator[None]:
        """Turn a failure to read into a message about this file."""
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist.") from None
        except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or 'access denied'}.") from None


class RangeReader(io.RawIOBase):
    """A file made from a function that reads any range of it."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._at = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError("Cannot seek before the start of a file.")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._at, min(self._size, self._at + len(buffer)))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def _resolve(url: str, given: Mapping[str, Any]) -> tuple[fsspec.AbstractFileSystem, str]:
    """A command's URLs share their options, so those under a protocol's name are for that protocol alone."""
    protocol, _, path = url.partition("://")
    if "::" in protocol or ("::" in path and "://" in path and protocol not in _WEB):  # one of fsspec's chains
        return fsspec.url_to_fs(url, **given)
    scopes = {key: own for key, own in given.items() if key in fsspec.available_protocols() and isinstance(own, dict)}
    options = {key: value for key, value in given.items() if key not in scopes}
    if protocol in _WEB:
        from zgeno.store.web import OPTIONS, Web

        options = {key: value for key, value in options.items() if key in OPTIONS}
        path, _, query = url.partition("?")
        return Web(query, **options | scopes.get("http", {}) | scopes.get("https", {})), path
    if protocol in _S3:
        from zgeno.store.s3 import S3

        if "@" in path.partition("/")[0] or (":" in path.partition("/")[0] and "@" in path):
            raise InputError("An s3:// URL cannot hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
        options.pop("headers", None)
        return S3(**options | scopes.get("s3", {})), path
    return fsspec.url_to_fs(url, **options | scopes.get(protocol, {}))
