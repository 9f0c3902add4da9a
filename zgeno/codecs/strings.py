"""Many strings in one buffer, so that millions of IDs and alleles never become Python objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numcodecs.vlen import VLenUTF8

from zgeno.codecs.framing import Bytes, require
from zgeno.kernels import Array, gather_runs, int64, kernel, move, offsets_from, uint64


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
    def empty(cls) -> Strings:
        return cls(np.empty(0, np.uint8), np.zeros(1, np.int64))

    @classmethod
    def from_spans(cls, text: Array, starts: Array, stops: Array) -> Strings:
        return cls(*gather_runs(text, starts, stops))

    @classmethod
    def from_objects(cls, strings: Array | Sequence[str]) -> Strings:
        """From a list of `str`, or an array of them in C order."""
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
        codes, distinct = self.distinct(np.arange(len(self), dtype=np.int32))
        return codes, list(distinct.to_objects())

    def distinct(self, indices: Array) -> tuple[Array, Strings]:
        """The different strings at `indices`, in order of first use, and the indices into those. Negative ones stay."""
        codes = np.array(indices, np.int32, order="C")
        return codes, self.take(_renumber(self.data, self.offsets, codes.reshape(-1)))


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
def _renumber(data: Array, offsets: Array, codes: Array) -> Array:
    """Replace each index by its string's number among the distinct ones, and return an index of each of those."""
    numbers = np.full(offsets.size - 1, -1, np.int32)
    firsts, hashes = np.empty(min(codes.size, numbers.size), np.int64), np.empty(numbers.size, np.uint64)
    table, count = np.full(64, -1, np.int32), 0
    for i, index in enumerate(codes):
        if index < 0:
            continue
        if numbers[index] < 0:
            start, length = offsets[index], offsets[index + 1] - offsets[index]
            digest = uint64(length)
            for letter in data[start : start + length]:
                digest = (digest ^ uint64(letter)) * uint64(0x9E3779B97F4A7C15)
            slot = int64(digest >> uint64(32)) & (table.size - 1)
            while table[slot] >= 0:
                other = firsts[table[slot]]
                same = hashes[table[slot]] == digest and offsets[other + 1] - offsets[other] == length
                for j in range(length if same else 0):
                    same &= data[start + j] == data[offsets[other] + j]
                if same:
                    break
                slot = (slot + 1) & (table.size - 1)
            if table[slot] < 0:
                table[slot], firsts[count], hashes[count] = count, index, digest
                count += 1
            numbers[index] = table[slot]
            if 2 * count > table.size:
                table = np.full(4 * table.size, -1, np.int32)
                for number in range(count):
                    slot = int64(hashes[number] >> uint64(32)) & (table.size - 1)
                    while table[slot] >= 0:
                        slot = (slot + 1) & (table.size - 1)
                    table[slot] = number
        codes[i] = numbers[index]
    return firsts[:count]
