"""The flat layout: the marks among some codes, and then the others as one chunk of integers."""

from collections.abc import Sequence

import numpy as np

from zgeno.codecs import integers, sparse
from zgeno.codecs.cells import END_INTEGER, MISSING_INTEGER
from zgeno.codecs.framing import Bytes, require, unseal
from zgeno.kernels import Array


def narrowed(values: Array) -> Array:
    """Integers as int32, if they all fit."""
    if values.dtype == np.int32 or values.min(initial=0) < -(1 << 31) or values.max(initial=0) >= 1 << 31:
        return values
    return values.astype(np.int32)


def is_constant(values: Array) -> bool:
    """Whether a flat array holds one value, and at least once. Most that do not are found out at once."""
    return bool(len(values) and (values[:: len(values) // 64 | 1] == values[0]).all() and values.min() == values.max())


def encode(widths: Array, codes: Array, ordered: bool) -> tuple[list[int], list[Bytes]]:
    """Numbers and streams for the codes of variants whose widths are not 0.

    Codes are `ordered` if they first occur in the order 0, 1, 2 and so on. A new one then need not be named.
    """
    codes = codes.reshape(-1)
    if not ordered and is_constant(codes) and (codes[0] >= 0 or codes[0] in (MISSING_INTEGER, END_INTEGER)):
        codes = codes[:1]
    is_mark = (codes == MISSING_INTEGER) | (codes == END_INTEGER)
    usual, marks = 0, b""
    if is_mark.any():
        usual, marks = sparse.encode(np.where(is_mark, (codes & 1) + 1, 0))
        codes = codes[~is_mark]
    if not len(codes):
        return [usual, 0], [marks, b""]
    if ordered:
        codes = np.where(np.diff(np.maximum.accumulate(codes), prepend=-1), 0, codes + 1)
    least, greatest = int(codes.min()), int(codes.max())
    floor = least if 0 <= 16 * (greatest - least) < least else 0
    if floor == greatest == least:
        return [usual, floor], [marks, b""]
    shapes = {(len(codes), 1)}
    if len(codes) == len(widths) * int(widths[0]) and not ordered:
        shapes.add((len(widths), int(widths[0])))
    bodies = (integers.encode((codes - floor).reshape(shape)) for shape in sorted(shapes))
    return [usual, floor], [marks, min(bodies, key=len)]


def decode(numbers: list[int], streams: Sequence[Bytes], size: int, ordered: bool, run: slice) -> Array:
    """A run of `size` codes, as int32 if they all fit."""
    require(len(numbers) == len(streams) == 2 and numbers[1] < 1 << 63, "it is not a flat chunk")
    (usual, floor), (stream, body) = numbers, streams
    if not (len(stream) or len(body) or ordered):  # all are alike
        size, run = run.stop - run.start, slice(None)
    marks = sparse.decode(usual, stream, size, 2) if usual or len(stream) else None
    count = size if marks is None else size - int(np.count_nonzero(marks))
    if len(body):
        shape = unseal(body)[0][1:]
        require(len(shape) == 2 and shape[0] * shape[1] == count, "a stream has the wrong length")
        codes = integers.decode(body, (count, count)).reshape(-1)
        codes += floor
    else:
        codes = np.full(count, floor, np.int64 if floor >> 31 else np.int32)
    if ordered:
        codes = np.where(codes, codes, np.cumsum(codes == 0)) - 1 if codes.any() else np.arange(count, dtype=np.int32)
    codes = narrowed(codes)
    if marks is None:
        return codes[run]
    merged = ((marks - 1) | MISSING_INTEGER).astype(codes.dtype)
    merged[marks == 0] = codes
    return merged[run]
