"""The standard compressors of plain arrays, as Zarr v3 describes them, as numcodecs runs them, and as Zarr v2 does."""

import bz2
import lzma
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numcodecs
import numpy as np

from zgeno.errors import CorruptChunkError, InputError, StoreError, one_of
from zgeno.store.metadata import ArraySpec

DEFAULT = "blosc"
# Each one's name in Zarr v3, the name of its level, its default level, and the range.
_KNOWN = {
    "blosc": ("blosc", "clevel", 5, range(1, 10)),
    "zstd": ("zstd", "level", 3, range(1, 23)),
    "gzip": ("gzip", "level", 5, range(1, 10)),
    "zlib": ("numcodecs.zlib", "level", 5, range(1, 10)),
    "bz2": ("numcodecs.bz2", "level", 9, range(1, 10)),
    "lzma": ("numcodecs.lzma", "preset", 6, range(10)),
    "lz4": ("numcodecs.lz4", "acceleration", 1, range(1, 100)),
}
_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")
_STREAMS: dict[str, Callable[[], Any]] = {
    "gzip": partial(zlib.decompressobj, 31),
    "zlib": zlib.decompressobj,
    "bz2": bz2.BZ2Decompressor,
    "lzma": partial(lzma.LZMADecompressor, memlimit=1 << 27),
}


def describe(choice: str, dtype: np.dtype) -> dict[str, Any]:
    """Zarr v3's description of `NAME` or `NAME:LEVEL`, for an array of the given type."""
    short, _, level = choice.lower().partition(":")
    name, key, default, levels = _KNOWN[one_of("compressor", short, _KNOWN)]
    if level and level not in map(str, levels):
        raise InputError(f"The level of {short} is {level!r}, but must be from {levels[0]} to {levels[-1]}.")
    configuration: dict[str, Any] = {key: int(level or default)}
    if short == "blosc":
        size = 1 if dtype.kind == "O" else dtype.itemsize
        shuffle = "noshuffle" if dtype.kind == "O" else "shuffle" if size > 1 else "bitshuffle"
        configuration |= {"cname": "zstd", "shuffle": shuffle, "typesize": size, "blocksize": 0}
    return {"name": name, "configuration": configuration | ({"checksum": False} if short == "zstd" else {})}


def build(description: dict[str, Any]) -> Any:
    """The numcodecs codec. Only those that zgeno writes are built: a store must not be able to name `pickle`."""
    short = _short_name(description["name"])
    configuration = {**description["configuration"], "id": short}
    configuration.pop("typesize", None)  # Blosc takes it from the array that it is given
    if "shuffle" in configuration:
        configuration["shuffle"] = _SHUFFLES.index(configuration["shuffle"])
    return numcodecs.get_codec(configuration)


def _short_name(name: str) -> str:
    if (short := name.removeprefix("numcodecs.")) not in _KNOWN:
        raise StoreError(f"An array uses the codec {name!r}, which zgeno does not read.")
    return short


def decompress(name: str, chunk: bytes, most: int) -> memoryview:
    """A chunk's contents. One that claims or yields more than `most` bytes is refused before they are allocated."""
    short = _short_name(name)
    try:
        if short in _STREAMS:
            stream = _STREAMS[short]()
            data = stream.decompress(chunk, most + 1)
            if not stream.eof or len(data) > most:
                raise CorruptChunkError(f"it does not end within the {most:,} bytes that it may hold")
            return memoryview(data)
        size = _declared_size(short, chunk)
        if size > most:
            raise CorruptChunkError(f"it claims {size:,} bytes, but may hold only {most:,}")
        room = np.empty(size, np.uint8)
        numcodecs.get_codec({"id": short}).decode(chunk, room)
        return room.data
    except (RuntimeError, ValueError, IndexError, OSError, zlib.error, lzma.LZMAError):
        raise CorruptChunkError(f"it is not valid {short}") from None


def _declared_size(short: str, chunk: bytes) -> int:
    def number(start: int, length: int) -> int:
        return int.from_bytes(chunk[start : start + length], "little")

    if short == "lz4":
        return number(0, 4)
    if short == "blosc":
        if len(chunk) < 16 or number(12, 4) != len(chunk):  # Blosc would read as far as its header says
            raise ValueError
        return number(4, 4)
    flags = chunk[4]  # RFC 8878, section 3.1.1.1
    single = flags >> 5 & 1
    length = (single, 2, 4, 8)[flags >> 6]
    if number(0, 4) != 0xFD2FB528 or not length:
        raise ValueError
    return number(6 - single + (0, 1, 2, 4)[flags & 3], length) + 256 * (length == 2)


def to_v2(spec: ArraySpec) -> dict[str, Any]:
    """A plain array's two documents. It has no fill value, since xarray would turn that into NaN."""
    compressor = build(spec.compressor).get_config()
    array = {
        "zarr_format": 2,
        "shape": spec.shape,
        "chunks": spec.chunks,
        "dtype": spec.dtype.str,
        "fill_value": None,
        "order": "C",
        "filters": [{"id": "vlen-utf8"}] if spec.dtype == object else None,
        "compressor": {key: value for key, value in compressor.items() if key not in ("checksum", "typesize")},
        "dimension_separator": ".",
    }
    return {".zarray": array, ".zattrs": {**spec.attrs, "_ARRAY_DIMENSIONS": spec.dims}}
