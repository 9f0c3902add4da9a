"""The text codec, for IDs and alleles: each string's longest number is cut out and coded as a number.

`rs6054257` and `chr1:1093345:A:G` then cost little more than their digits' information, and bases cost two bits.
"""

import numpy as np
from numcodecs import zstd

from zgeno.codecs import integers
from zgeno.codecs.framing import Bytes, require, seal, unseal
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError
from zgeno.kernels import Array, kernel, move

MAX_BYTES = 1 << 31
_MOST_DIGITS = 18
_ZERO = ord("0")


def encode(strings: Strings) -> bytes:
    """Code strings of at most MAX_BYTES in all."""
    if len(strings.data) > MAX_BYTES:
        raise InputError(f"The text of one field in one chunk exceeds the limit of {MAX_BYTES:,} bytes.")
    layout = np.empty((len(strings), 2), np.int64)  # the stem's length; 1 + where the number goes, or 0
    numbers, stems = np.empty(len(strings), np.int64), np.empty(len(strings.data), np.uint8)
    count, size = _cut_numbers(strings.data, strings.offsets, layout, numbers, stems)
    # The fastest level finds few false matches among random bases, and so is also the smallest for alleles.
    packed = zstd.compress(stems[:size], 1) if size else b""
    return seal([len(strings), size], [integers.encode(layout), integers.encode(numbers[:count]), packed])


def decode(chunk: Bytes, most: int) -> Strings:
    """Check and decode a chunk of at most `most` strings."""
    header, streams = unseal(chunk)
    require(len(header) == 2 and len(streams) == 3, "it is not a text chunk")
    count, size = header
    require(count <= most and size <= MAX_BYTES, "it is larger than its array's chunks")
    layout = np.ascontiguousarray(integers.decode(streams[0], (count, 2)))
    numbers = integers.decode(streams[1], (count,))
    require(layout.shape == (count, 2) and layout[:, 0].sum() == size, "its strings are malformed")
    stems = np.zeros(size, np.uint8)
    try:
        if size:
            zstd.decompress(streams[2], stems)
    except (RuntimeError, ValueError):
        require(False, "its letters are malformed")
    data, offsets = np.empty(size + _MOST_DIGITS * len(numbers), np.uint8), np.zeros(count + 1, np.int64)
    require(_insert_numbers(layout, numbers, stems, data, offsets), "its strings are malformed")
    return Strings(data[: offsets[-1]], offsets)


@kernel
def _cut_numbers(data: Array, offsets: Array, layout: Array, numbers: Array, stems: Array) -> tuple[int, int]:
    count = size = 0
    for i in range(len(layout)):
        start, stop = offsets[i], offsets[i + 1]
        cut = digits = run = 0
        for position in range(start, stop):
            # A leading zero stays in the stem, since a number could not give it back.
            run = run + 1 if _ZERO + (run == 0) <= data[position] <= _ZERO + 9 else 0
            if digits < run <= _MOST_DIGITS:
                cut, digits = position + 1 - run - start, run
        layout[i, 0], layout[i, 1] = stop - start - digits, cut + (digits > 0)
        move(stems, size, data, start, cut)
        move(stems, size + cut, data, start + cut + digits, layout[i, 0] - cut)
        size += layout[i, 0]
        if digits:
            numbers[count] = 0
            for position in range(start + cut, start + cut + digits):
                numbers[count] = 10 * numbers[count] + (data[position] - _ZERO)
            count += 1
    return count, size


@kernel
def _insert_numbers(layout: Array, numbers: Array, stems: Array, data: Array, offsets: Array) -> bool:
    count = read = 0
    for i in range(len(layout)):
        length, cut, digits = layout[i, 0], max(layout[i, 1] - 1, 0), 0
        if not cut <= length <= stems.size - read:
            return False
        if layout[i, 1]:
            if count == numbers.size or not 0 < numbers[count] < 10**_MOST_DIGITS:
                return False
            number, power = numbers[count], 1
            count += 1
            while power <= number:
                power, digits = 10 * power, digits + 1
            for position in range(offsets[i] + cut + digits - 1, offsets[i] + cut - 1, -1):
                data[position], number = _ZERO + number % 10, number // 10
        move(data, offsets[i], stems, read, cut)
        move(data, offsets[i] + cut + digits, stems, read + cut, length - cut)
        read += length
        offsets[i + 1] = offsets[i] + length + digits
    return count == numbers.size
