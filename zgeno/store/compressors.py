"""The standard compressors of plain arrays, as Zarr v3 describes them, as numcodecs runs them, and as Zarr v2 does."""

from typing import Any

import numcodecs
import numpy as np

from zgeno.errors import InputError, StoreError, unknown_name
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


def describe(choice: str, dtype: np.dtype) -> dict[str, Any]:
    """Zarr v3's description of `NAME` or `NAME:LEVEL`, for an array of the given type."""
    short, _, level = choice.lower().partition(":")
    if short not in _KNOWN:
        raise unknown_name("compressor", short, _KNOWN)
    name, key, default, levels = _KNOWN[short]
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
    short = description["name"].removeprefix("numcodecs.")
    if short not in _KNOWN:
        raise StoreError(f"An array uses the codec {description['name']!r}, which zgeno does not read.")
    configuration = {**description["configuration"], "id": short}
    configuration.pop("typesize", None)  # Blosc takes it from the array that it is given
    if "shuffle" in configuration:
        configuration["shuffle"] = _SHUFFLES.index(configuration["shuffle"])
    return numcodecs.get_codec(configuration)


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
