"""What a store says of its arrays, as Zarr v3 metadata. Reading it needs neither Zarr nor Numba."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

FORMAT_VERSION = 1
METADATA = "zarr.json"
SUBGROUP = "zgeno"
ZSTD_LEVEL = 3


class Encoding(Enum):
    """The chains of Zarr codecs that zgeno writes."""

    GENOTYPES = ("zgeno.genotypes",)
    INTEGERS = ("zgeno.integers",)
    FIELDS = ("zgeno.fields",)
    TEXT = ("vlen-utf8", "zgeno.text")
    PREDICTED = ("zgeno.predicted",)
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

    @property
    def name(self) -> str:
        """The variable's name in a dataset, which is recorded where its path could not hold it."""
        return str(self.attrs.get("zgeno_name", self.path.rpartition("/")[2]))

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

    def to_json(self) -> dict[str, Any]:
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": "string" if self.dtype == object else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(self.chunks)}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": "NaN" if isinstance(self.fill, float) and math.isnan(self.fill) else self.fill,
            "codecs": self.codecs,
            "attributes": self.attrs,
            "dimension_names": list(self.dims),
        }

    @classmethod
    def from_json(cls, path: str, document: dict[str, Any]) -> ArraySpec:
        dtype = np.dtype(object if document["data_type"] == "string" else document["data_type"])
        codecs = document["codecs"]
        compressed = not codecs[-1]["name"].startswith("zgeno.")
        return cls(
            path,
            tuple(document.get("dimension_names") or ()),
            tuple(document["shape"]),
            tuple(document["chunk_grid"]["configuration"]["chunk_shape"]),
            dtype,
            Encoding(tuple(codec["name"] for codec in codecs[: len(codecs) - compressed])),
            float(document["fill_value"]) if dtype.kind == "f" else document["fill_value"],
            document["attributes"],
            codecs[-1] if compressed else ZSTD,
        )


def chunk_key(path: str, index: Iterable[int]) -> str:
    return ".".join([f"{path}/c", *map(str, index)])


def group_json(attrs: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attrs}
