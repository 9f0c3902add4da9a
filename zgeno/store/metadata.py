"""What a store says of its arrays, as Zarr v3 metadata. Reading it needs neither Zarr nor Numba."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

FORMAT_VERSION = 1
METADATA = "zarr.json"
SUBGROUP = "zgeno"
MANIFEST = f"{SUBGROUP}/manifest"
SCRATCH = f"{SUBGROUP}/scratch"
OWN_NAME = "zgeno_name"  # the attribute of an array whose path does not tell its name
ZSTD_LEVEL = 3

# What a reader accepts, so that no number in a store can make it allocate without bound.
MAX_ROOT_BYTES = 1 << 28
MAX_CHUNK_BYTES = 1 << 31  # stored or decompressed
MAX_TILE_VALUES = 1 << 27  # over the first two axes of a chunk that zgeno's codecs hold
MAX_LIST_VALUES = 1 << 24  # along its third
MAX_AXIS_CHUNKS = 1 << 22
MAX_SHARD_CHUNKS = 1 << 20
_MAX_AXES = 32
_SHARDING = "sharding_indexed"
_SHARD_INDEX = {
    "index_codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
    "index_location": "end",
}


class Encoding(Enum):
    """The chains of Zarr codecs that zgeno writes."""

    GENOTYPES = ("zgeno.genotypes",)
    INTEGERS = ("zgeno.integers",)
    FIELDS = ("zgeno.fields",)
    TEXT = ("vlen-utf8", "zgeno.text")
    PREDICTED = ("zgeno.predicted",)
    NUMBERS = ("zgeno.numbers",)
    PIXELS = ("zgeno.pixels",)
    RESIDUES = ("zgeno.residues",)
    QUALITIES = ("zgeno.qualities",)
    PLAIN_TEXT = ("vlen-utf8",)  # these two are followed by a standard compressor
    PLAIN = ("bytes",)

    @property
    def is_plain(self) -> bool:
        return self in (Encoding.PLAIN, Encoding.PLAIN_TEXT)


ZSTD = {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}


@dataclass(frozen=True)
class ArraySpec:
    """One array. Strings have the dtype `object`."""

    path: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    encoding: Encoding
    fill: Any
    attrs: dict[str, Any] = field(default_factory=dict)
    compressor: dict[str, Any] = field(default_factory=ZSTD.copy)  # of a plain encoding, as Zarr describes it
    shard: int = 0  # chunks of the first axis in each object, if there are shards; the other axes are then whole

    @property
    def name(self) -> str:
        """The variable's name in a dataset, which is recorded where its path could not hold it."""
        return str(self.attrs.get(OWN_NAME, self.path.removeprefix(f"{SUBGROUP}/")))

    @property
    def group(self) -> str:
        """The path of the group whose dimensions it shares. The root and zgeno's own group count as one."""
        return self.path.rpartition("/")[0] if "/" in self.path.removeprefix(f"{SUBGROUP}/") else ""

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=True))

    @property
    def codecs(self) -> list[dict[str, Any]]:
        own = [
            {"name": name, "configuration": {"endian": "little"} if name == "bytes" else {}}
            for name in self.encoding.value
        ]
        return own + [self.compressor] * self.encoding.is_plain

    def extent(self, axis: int, number: int) -> int:
        """The length of a chunk, which is short at the array's edge."""
        return min(self.chunks[axis], self.shape[axis] - number * self.chunks[axis])

    def shard_key(self, number: int) -> str:
        return chunk_key(self.path, [number, *[0] * (len(self.shape) - 1)])

    def to_json(self) -> dict[str, Any]:
        chunks, codecs = list(self.chunks), self.codecs
        if self.shard:
            codecs = [{"name": _SHARDING, "configuration": {"chunk_shape": chunks, "codecs": codecs, **_SHARD_INDEX}}]
            chunks = [chunks[0] * self.shard, *chunks[1:]]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": "string" if self.dtype == object else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if isinstance(self.fill, float) and math.isnan(self.fill) else self.fill,
            "codecs": codecs,
            "attributes": self.attrs,
            "dimension_names": list(self.dims),
        }

    @classmethod
    def from_json(cls, path: str, document: dict[str, Any]) -> ArraySpec:
        dtype = np.dtype(object if document["data_type"] == "string" else document["data_type"])
        codecs, chunks, shard = document["codecs"], document["chunk_grid"]["configuration"]["chunk_shape"], 0
        if codecs[0]["name"] == _SHARDING:
            inner, outer = codecs[0]["configuration"], chunks
            codecs, chunks = inner["codecs"], inner["chunk_shape"]
            shard = outer[0] // max(1, chunks[0])
            if not shard or outer != [chunks[0] * shard, *chunks[1:]] or inner != inner | _SHARD_INDEX:
                raise ValueError(f"{path[:80]} has shards that zgeno does not write")
        compressed = not codecs[-1]["name"].startswith("zgeno.")
        spec = cls(
            path,
            tuple(document.get("dimension_names") or ()),
            tuple(document["shape"]),
            tuple(chunks),
            dtype,
            Encoding(tuple(codec["name"] for codec in codecs[: len(codecs) - compressed])),
            float(document["fill_value"]) if dtype.kind == "f" else document["fill_value"],
            document["attributes"],
            codecs[-1] if compressed else ZSTD,
            shard,
        )
        if problem := spec._problem():
            raise ValueError(f"{path[:80]} {problem}")
        return spec

    def _problem(self) -> str | None:
        if not (is_key(self.path) and isinstance(self.attrs, dict) and all(type(dim) is str for dim in self.dims)):
            return "has a malformed path, attributes or dimensions"
        if not (
            len(self.dims) == len(self.shape) == len(self.chunks) <= _MAX_AXES
            and all(type(size) is int and size >= 0 for size in (*self.shape, *self.chunks, self.shard))
            and all(self.chunks)
        ):
            return "has a malformed shape"
        if self.dtype.kind not in "biufO" or np.ndim(self.fill) or (self.dtype == object) != isinstance(self.fill, str):
            return "has a type or a fill value that zgeno does not write"
        if self.dtype.kind in "biu" and np.array(self.fill, self.dtype) != self.fill:
            return "has a fill value that its type cannot hold"
        if self.encoding.is_plain or self.encoding is Encoding.INTEGERS:
            fits = math.prod(self.chunks) * self.dtype.itemsize <= MAX_CHUNK_BYTES
        else:
            fits = math.prod(self.chunks[:2]) <= MAX_TILE_VALUES and math.prod(self.chunks[2:]) <= MAX_LIST_VALUES
        if self.shard and (self.shard > MAX_SHARD_CHUNKS or max(self.grid[1:], default=0) > 1):
            fits = False
        if not fits or max(self.grid, default=0) > MAX_AXIS_CHUNKS * max(1, self.shard):
            return f"has the shape {self.shape} in chunks of {self.chunks}, which is past zgeno's limits"
        return None


def is_key(text: str) -> bool:
    """Whether a path stays within its store."""
    return {"", ".", ".."}.isdisjoint(text.split("/")) and "\\" not in text and "\0" not in text


def chunk_key(path: str, index: Iterable[int]) -> str:
    return ".".join([f"{path}/c", *map(str, index)])


def nodes_of(specs: Iterable[ArraySpec], groups: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """The metadata of each node below the root, by path. `groups` has the attributes of those groups that have any."""
    arrays = {spec.path: spec.to_json() for spec in specs}
    paths = {MANIFEST, *groups}
    paths |= {path[:at] for path in (*paths, *arrays) for at, letter in enumerate(path) if letter == "/"}
    return {path: _group_json(groups.get(path, {})) for path in sorted(paths)} | arrays


def root_json(attrs: dict[str, Any], own: dict[str, Any], nodes: dict[str, dict[str, Any]]) -> dict[str, Any]:
    consolidated = {"kind": "inline", "must_understand": False, "metadata": nodes}
    return _group_json({**attrs, "zgeno": own}) | {"consolidated_metadata": consolidated}


def _group_json(attrs: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attrs}
