"""An input read once from its start, and unpacked ahead of its reader: plain, gzip, bgzip, zstd or xz."""

from __future__ import annotations

import io
import lzma
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from isal import igzip_lib

from zgeno.codecs.frames import zstd
from zgeno.codecs.framing import Bytes
from zgeno.errors import InputError
from zgeno.store import compression
from zgeno.store.compression import BGZF_BLOCK_BYTES, BGZF_END, BGZF_HEADER, GZIP_MAGIC, Packing
from zgeno.store.locations import Location, StorageOptions, Url

READ_BYTES = 1 << 20
BLOCK_BYTES = 1 << 20  # of text, at most
_AHEAD = 16  # blocks
_GLIMPSE_BYTES = 1 << 18  # zstd gives no text before a block of up to 128 KiB is whole
_ZSTD_WINDOW_BITS = 31  # as `zstd --long=31` writes
_STAMPS = ("ETag", "etag", "md5Hash", "mtime", "LastModified", "last_modified")  # as file systems name them

_DAMAGE: Any = igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError
_UNPACKERS: dict[bytes, Callable[[], Any]] = {
    GZIP_MAGIC: partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
    **dict.fromkeys(
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # a frame, or the skippable one with which pzstd begins
        partial(zstd.ZstdDecompressor, options={zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS}),
    ),
}


def sources_of(inputs: Url | Sequence[Url], store: Url, storage_options: StorageOptions) -> list[Location | None]:
    """The inputs of a new store, where None is standard input."""
    urls = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    sources = [None if url == "-" else Location.of(url, storage_options) for url in urls]
    places, target = [own and own.resolved().path for own in sources], Location.of(store, storage_options).resolved()
    if not sources:
        raise InputError("Give one or more inputs.")
    for place, count in Counter(places).items():
        if count > 1:
            name = name_of(sources[places.index(place)])
            raise InputError(f"{name} is given more than once, which would repeat its records.")
        if place and place.startswith(target.path + "/"):
            raise InputError("An input lies inside the store's folder. Choose another name for the store.")
    return sources


def stamps_of(sources: Sequence[Location | None]) -> list[Any] | None:
    """What changes when an input does, or None if one has nothing of the kind."""
    found = []
    for source in sources:
        if source is None or is_stream(source):
            return None
        with source.as_input():
            about = source.fs.info(source.path)
        if not (stamps := [about[key] for key in _STAMPS if about.get(key)]):
            return None
        found.append([source.path.partition("?")[0], about["size"], *stamps])
    return found


def is_stream(source: Location | None) -> bool:
    """Standard input, a pipe or a device, which can be read only once."""
    return source is None or source.is_stream


def name_of(source: Location | None) -> str:
    return source.name if source else "standard input"


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_UNPACKERS))


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were taken from it put back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.buffer.readinto(buffer))


def glimpse() -> bytes:
    """The first text of standard input, which can then be read from its start all the same."""
    head = sys.stdin.buffer.read(_GLIMPSE_BYTES)
    sys.stdin = io.TextIOWrapper(io.BufferedReader(_Rewound(head, sys.stdin)))
    if (unpacker := _unpacker_of(head)) is None:
        return head
    with suppress(*_DAMAGE, EOFError):
        return next(filter(None, _members(iter([head]), unpacker)), b"")
    return b""


def _unpacker_of(head: bytes) -> Callable[[], Any] | None:
    return next((own for magic, own in _UNPACKERS.items() if head.startswith(magic)), None)


def blocks_of(source: Location | None, threads: int) -> Generator[Bytes, None, None]:
    """The text of a file, or of standard input for None. All that precedes a cut comes before the error."""
    if source is None and sys.stdin.isatty():
        raise InputError("Standard input is a terminal. Pipe a file into it, or name one.")
    with (
        nullcontext(sys.stdin.buffer) if source is None else source.stream() as stream,
        ThreadPoolExecutor(min(threads, _AHEAD)) as inflaters,
        ThreadPoolExecutor(1) as reader,
    ):
        blocks = _unpacked(iter(partial(stream.read, READ_BYTES), b""), name_of(source), inflaters)
        ahead = deque(reader.submit(next, blocks, None) for _ in range(_AHEAD))
        try:
            while (block := ahead.popleft().result()) is not None:
                ahead.append(reader.submit(next, blocks, None))
                yield block.result() if isinstance(block, Future) else block
        finally:
            reader.shutdown(cancel_futures=True)


def _unpacked(reads: Iterator[bytes], name: str, inflaters: ThreadPoolExecutor) -> Iterator[Bytes | Future[Bytes]]:
    """bgzip's whole blocks are inflated in parallel, and whatever follows them in turn."""
    data = next(reads, b"")
    if (unpacker := _unpacker_of(data)) is None:
        yield from chain([data], reads)
        return
    tail = BGZF_END
    while (run := _bgzf_run(data, name))[0]:
        end, size = run
        yield inflaters.submit(_inflate, memoryview(data)[:end], size, name)
        tail, data = data[end - len(BGZF_END) : end], data[end:]
        if len(data) < READ_BYTES // 2:
            data += next(reads, b"")
    if not data:
        compression.check_bgzf_end(tail, name)
    with compression.reporting_damage(name):
        try:
            yield from _members(chain([data], reads), unpacker)
        except _DAMAGE as error:
            raise compression.damaged(name, error) from None


def _bgzf_run(data: bytes, name: str) -> tuple[int, int]:
    """Where the first few whole blocks end, and their unpacked size."""
    end = total = 0
    with suppress(InputError):
        for _, stop, size in compression.bgzf_blocks(data, len(data) if BGZF_HEADER.match(data) else 0, True, name):
            end, total = stop, total + size
            if total + BGZF_BLOCK_BYTES > BLOCK_BYTES:
                break
    return end, total


def _inflate(blocks: memoryview, size: int, name: str) -> Bytes:
    text = np.empty(size, np.uint8).data
    compression.unpack(Packing.BGZF, blocks, text, name)
    return text.toreadonly()


def _members(reads: Iterator[bytes], unpacker: Callable[[], Any]) -> Iterator[bytes]:
    """The text of streams that follow one another, perhaps with zeros between them."""
    member = None
    for data in reads:
        while data := data if member else data.lstrip(b"\0"):
            member = member or unpacker()
            yield member.decompress(data, BLOCK_BYTES)
            while not (member.eof or member.needs_input):
                yield member.decompress(b"", BLOCK_BYTES)
            member, data = (None, member.unused_data) if member.eof else (member, b"")
    if member:
        raise EOFError
