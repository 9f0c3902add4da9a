"""Writing results, so that a set of files appears whole or not at all."""

from __future__ import annotations

import logging
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

from zlib_ng import gzip_ng

from zgeno.errors import InputError, ZgenoError, examples
from zgeno.store.locations import Location, StorageOptions, read_only, redact

log = logging.getLogger(__name__)

STANDARD_OUTPUT = "-"
_UNWRITTEN = (".xlsx", ".xls", ".ods")
_NOT_TABLES = (".bz2", ".xz", ".zst", ".zip", ".json", ".npy", ".npz", ".zarr", ".vcf", ".vcf.gz")
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class Outputs:
    """Files that are staged until all are written. Naming them first refuses a clash before any work is done."""

    def __init__(self, urls: Iterable[str], overwrite: bool, storage_options: StorageOptions) -> None:
        self._overwrite, self._storage_options = overwrite, storage_options
        self._targets: dict[str, Location] = {}
        self._staged: dict[str, str] = {}
        self._optional: list[str] = []
        self.add(urls)

    def add(self, urls: Iterable[str], optional: bool = False) -> None:
        """An `optional` file that is not written is removed, since an old one would describe other contents."""
        for url in (url for url in urls if url != STANDARD_OUTPUT):
            target = self._targets[url] = Location.of(url, self._storage_options)
            self._optional += [url] * optional
            if target.is_read_only:
                raise read_only(target.name)
            if target.name.lower().endswith(_UNWRITTEN):
                raise InputError(f"{target.name} names a workbook, which zgeno does not write. Name it .csv instead.")
            if target.fs.isdir(target.path):
                raise InputError(f"{target.name} is a folder. Name a file.")
            self._require_free(url)

    def __enter__(self) -> Outputs:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self._publish()
        finally:
            for path in self._staged.values():
                with suppress(FileNotFoundError):
                    os.remove(path)

    def _publish(self) -> None:
        for url in self._staged:
            self._require_free(url)  # another run may have finished meanwhile
        with ExitStack() as always, ExitStack() as undo:
            aside = self._uploaded_aside(always)
            for url in {*self._optional, *aside}:
                self._targets[url].remove()
            for url, path in self._staged.items():
                target = self._targets[url].resolved()
                if target.is_local:
                    shutil.move(path, target.path)
                    continue
                if aside:
                    aside[url].copy_to(target)
                else:
                    target.fs.put_file(path, target.path)
                undo.callback(_discard, target)
            undo.pop_all()
        if len(self._staged) > 1:  # the user named only their start, or one of them
            log.info("Wrote %s.", examples((self._targets[url].name for url in self._staged), 8))

    def _uploaded_aside(self, stack: ExitStack) -> dict[str, Location]:
        """A set that replaces another goes beside it first, so that a failed upload leaves the old one whole."""
        distant = {url: target for url in self._staged if not (target := self._targets[url]).is_local}
        if len(distant) < 2 or not (self._overwrite and any(target.exists() for target in distant.values())):
            return {}
        aside = {url: target.beside(f"{uuid.uuid4().hex}.part") for url, target in distant.items()}
        for url, place in aside.items():
            place.fs.put_file(self._staged[url], place.path)
            stack.callback(_discard, place)
        return aside

    def _require_free(self, url: str) -> None:
        target = self._targets[url]
        if not self._overwrite and target.exists() and not self._is_stream(url) and target.size():
            raise InputError(f"{target.name} already exists. Choose another name, or replace it with --overwrite.")

    def is_file(self, url: str) -> bool:
        return url != STANDARD_OUTPUT and not self._is_stream(url)

    def _is_stream(self, url: str) -> bool:
        """A device or a pipe, which is written in place."""
        target = self._targets[url]
        return target.is_stream or (target.is_local and target.path.startswith(_DESCRIPTORS) and target.exists())

    @contextmanager
    def open(self, url: str) -> Iterator[IO[bytes]]:
        if url == STANDARD_OUTPUT:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        target, suffix = self._targets[url], f"{uuid.uuid4().hex}.part"
        if self._is_stream(url):
            path = target.path
        else:
            path = (
                target.resolved().beside(suffix).path
                if target.is_local
                else os.path.join(tempfile.gettempdir(), suffix)
            )
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._staged[url] = path
        with open(path, "wb") as file:
            yield file

    def write_table(self, url: str, pieces: Iterable[Mapping[str, Any]], header: bool = True) -> None:
        """Write pieces with the same columns: Parquet, commas or gzip if the name says so, else tab-separated text."""
        from zgeno.store import table_files  # which is slow to import

        name = table_name(url)
        with self.open(url) as file:
            if name.endswith(".parquet"):
                table_files.write_parquet(file, pieces)
                return
            with compressed(file, name) as stream:
                table_files.write_text(stream, pieces, header, "," if name.endswith((".csv", ".csv.gz")) else "\t")


def table_name(url: str) -> str:
    """In lower case, unless it promises another format than a table's."""
    if (name := redact(url).lower()).endswith(_NOT_TABLES):
        raise InputError(f"A table cannot be written as {redact(url)}. Name it .tsv, .csv, .tsv.gz or .parquet.")
    return name


def _discard(upload: Location) -> None:
    with suppress(OSError, ZgenoError):  # the storage itself may be what failed
        upload.remove()


@contextmanager
def compressed(file: IO[bytes], url: str) -> Iterator[Any]:
    """Gzip what is written, if the name says so."""
    if not url.lower().endswith(".gz"):
        yield file
        return
    with gzip_ng.GzipNGFile("", "wb", 2, file) as stream:
        yield stream
