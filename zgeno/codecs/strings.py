"""Many strings in one buffer, so that millions of IDs and alleles never become Python objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numcodecs.vlen import VLenUTF8

from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import Array, gather_runs, int64, kernel, move, offsets_from


@dataclass(frozen=True)
class Strings:
    """UTF-8 strings end to end: string i is `data[offsets[i]:offsets[i + 1]]`."""

    data: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> str:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes().decode(errors="replace")

    @classmethod
    def from_spans(cls, text: Array, starts: Array, stops: Array) -> Strings:
        return cls(*gather_runs(text, starts, stops))

    @classmethod
    def from_objects(cls, strings: Array) -> Strings:
        """From an array of `str`, in C order."""
        return cls.from_vlen(VLenUTF8().encode(np.array(strings, object, order="C").reshape(-1)))

    @classmethod
    def from_vlen(cls, encoded: Bytes) -> Strings:
        """From Zarr's `vlen-utf8` layout: a count, then each string after its length."""
        text = np.frombuffer(bytearray(encoded), np.uint8)
        count = int.from_bytes(encoded[:4], "little")
        require(4 + 4 * count <= len(text), "its strings are malformed")
        starts, stops = np.empty(count, np.int64), np.empty(count, np.int64)
        require(_find_vlen(text, starts, stops), "its strings are malformed")
        return cls.from_spans(text, starts, stops)

    @classmethod
    def join(cls, parts: Sequence[Strings]) -> Strings:
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(np.concatenate([part.data for part in parts]), offsets_from(lengths))

    def take(self, indices: Array) -> Strings:
        """The strings at `indices`, where -1 gives an empty one."""
        starts = self.offsets[np.maximum(indices, 0)]
        return self.from_spans(self.data, starts, np.where(indices < 0, starts, self.offsets[indices + 1]))

    def to_vlen(self) -> memoryview:
        encoded = np.empty(4 + 4 * len(self) + len(self.data), np.uint8)
        _write_vlen(self.data, self.offsets, encoded)
        return encoded.data

    def to_objects(self) -> Array:
        return VLenUTF8().decode(self.to_vlen())

    def factorize(self) -> tuple[Array, list[str]]:
        """A code for each string, and the distinct strings in order of first appearance."""
        opens = _opens_run(self.data, self.offsets)
        codes: dict[str, int] = {}
        runs = [codes.setdefault(name, len(codes)) for name in self.take(np.flatnonzero(opens)).to_objects()]
        return np.array(runs, np.int32)[np.cumsum(opens) - 1], list(codes)


@kernel
def _find_vlen(text: Array, starts: Array, stops: Array) -> bool:
    position = 4
    for i in range(starts.size):
        if position + 4 > text.size:
            return False
        length = 0
        for byte in range(4):
            length |= int64(text[position + byte]) << 8 * byte
        starts[i], stops[i] = position + 4, position + 4 + length
        position = stops[i]
    return position == text.size


@kernel
def _write_vlen(data: Array, offsets: Array, encoded: Array) -> None:
    for byte in range(4):
        encoded[byte] = (offsets.size - 1) >> 8 * byte
    for i in range(offsets.size - 1):
        position, length = 4 + 4 * i + offsets[i], offsets[i + 1] - offsets[i]
        for byte in range(4):
            encoded[position + byte] = length >> 8 * byte
        move(encoded, position + 4, data, offsets[i], length)


@kernel
def _opens_run(data: Array, offsets: Array) -> Array:
    opens = np.ones(offsets.size - 1, np.bool_)
    for i in range(1, opens.size):
        length = offsets[i + 1] - offsets[i]
        opens[i] = length != offsets[i] - offsets[i - 1]
        for j in range(0 if opens[i] else length):
            opens[i] |= data[offsets[i] + j] != data[offsets[i - 1] + j]
    return opens
