"""The field codec: cells of any kind, with a model chosen for each chunk.

Values become integer codes, which take one of two layouts. *Planes* serve many samples. The *flat* layout serves a
site's fields and the smallest chunks: it has no model to store, and little to compile.
"""

import numpy as np

from zgeno.codecs import integers, planes, recoding, sparse, text
from zgeno.codecs.cells import END_INTEGER, MISSING_INTEGER, Cells, Kind
from zgeno.codecs.framing import Bytes, require, seal, unseal
from zgeno.codecs.recoding import PLAIN, Recoding
from zgeno.codecs.strings import Strings
from zgeno.kernels import Array

_KINDS = (Kind.INTEGER, Kind.FLOAT, Kind.TEXT, Kind.FLAG)
_PLANES = 3  # a layout; those below it are flat, and name the usual mark
_FEW = 1024  # values, which do not pay for a model


def encode(cells: Cells, leading: bool = True) -> bytes:
    """Code cells. A chunk that is not `leading` holds later places of lists that begin in another."""
    if cells.values.dtype != np.int32 and _fits_int32(cells.values):
        cells = Cells(cells.kind, cells.widths, cells.values.astype(np.int32), cells.words)
    usual, widths = sparse.encode(cells.widths)
    head = [_KINDS.index(cells.kind), leading, cells.variants, cells.samples, usual]
    present = cells.widths[cells.widths > 0]
    chunks = []
    for flat, (form, first, _), codes, table in _word_codes(cells) if cells.kind is Kind.TEXT else _codes(cells):
        if flat:
            layout, marks, body = _encode_flat(present, codes, cells.kind)
        else:
            layout, marks, body = _PLANES, b"", planes.encode(present, np.require(codes, requirements=["C", "W"]))
        chunks.append(seal([*head, layout, form, first], [widths, table, marks, body]))
    return min(chunks, key=len)


def is_leading(chunk: Bytes) -> bool:
    """What `encode` was told. Call it on a chunk that has been decoded, and so checked."""
    # A header starts with its count of numbers, its count of streams and the kind, in a byte each.
    return bool(chunk[7])


def decode(chunk: Bytes, most: tuple[int, int, int], rows: slice = slice(None)) -> Cells:
    """Check a chunk of at most `most` (variants, samples, width), and decode a run of its variants."""
    numbers, streams = unseal(chunk)
    require(len(numbers) == 8 and len(streams) == 4, "it is not a field chunk")
    index, leading, variants, samples, usual, layout, form, first = numbers
    require(index < len(_KINDS) and leading < 2 and layout <= _PLANES, "its kind or layout is unknown")
    require(variants <= most[0] and samples <= most[1], "it is larger than its array's chunks")
    kind, widths = _KINDS[index], sparse.decode(usual, streams[0], variants, most[2])
    start, stop, _ = rows.indices(variants)
    stop, size = max(start, stop), int(widths.sum()) * samples
    own = widths[start:stop]

    if not samples or not own.any():
        return Cells(kind, own, np.empty((own.sum(), samples), np.int32), Cells.absent(kind, 0).words)
    if layout == _PLANES:
        low, high = (int(np.count_nonzero(widths[:end])) for end in (start, stop))
        codes = planes.decode(streams[3], widths[widths > 0], samples, low, high)
    else:
        codes = _decode_flat(layout, streams[2], streams[3], size, kind).reshape(-1, samples)
        if stop - start < variants:
            codes = codes[widths[:start].sum() : widths[:stop].sum()]
        require(codes.dtype == np.int32 or (kind is Kind.INTEGER and form == PLAIN), "its values are too large")

    if kind is Kind.TEXT:
        words = text.decode(streams[1], size) if len(streams[1]) else Strings.empty()
        require(codes.max() < len(words) and not ((codes < 0) & (codes > END_INTEGER)).any(), "a word is unknown")
        return Cells(kind, own, codes, words)
    table = integers.decode(streams[1], (size,)).astype(np.int32) if len(streams[1]) else Recoding().table
    return Cells(kind, own, recoding.restore(kind, codes, Recoding(form, first, table)))


def _fits_int32(values: Array) -> bool:
    return bool(values.min(initial=0) >= -(1 << 31) and values.max(initial=0) < 1 << 31)


def _is_small(cells: Cells) -> bool:
    return cells.samples < 2 or cells.values.size < _FEW or cells.values.dtype != np.int32


def _codes(cells: Cells) -> list[tuple[bool, Recoding, Array, bytes]]:
    """The ways worth trying for numbers: whether the layout is flat, what the codes mean, the codes and their table."""
    flat, forms = _is_small(cells), recoding.candidates(cells.kind, cells.values)
    ways = []
    for form in forms if flat else forms[:1]:
        meaning, codes = recoding.recode(cells.kind, cells.values, form)
        ways.append((flat, meaning, codes, integers.encode(meaning.table) if len(meaning.table) else b""))
    # Long lists at most variants are a lone sample's calls, whose places say much about each other.
    if flat and cells.values.dtype == np.int32 and cells.values.size >= max(8 * _FEW, 2.5 * cells.variants):
        ways.append((False, *ways[0][1:]))
    return ways


def _word_codes(cells: Cells) -> list[tuple[bool, Recoding, Array, bytes]]:
    """As `_codes`, for text."""
    compact, known = cells.compacted(), cells.values >= 0
    if not compact.words or not cells.words:
        return [(_is_small(cells), Recoding(), compact.values, b"")]
    count = int(np.count_nonzero(known))
    flat = _is_small(cells) or 2 * len(compact.words) > count
    ways = [(flat, Recoding(), compact.values, text.encode(compact.words))]
    if flat and len(compact.words) < count < 256 * len(compact.words):
        # Short words, such as alleles, may cost less to repeat than to point to.
        counting = np.where(known, np.cumsum(known, dtype=np.int32).reshape(known.shape) - 1, cells.values)
        ways.append((flat, Recoding(), counting, text.encode(cells.words.take(cells.values[known]))))
    return ways


def _encode_flat(widths: Array, codes: Array, kind: Kind) -> tuple[int, bytes, bytes]:
    """The usual mark, the other marks, and the codes that are not marks."""
    codes = codes.reshape(-1)
    is_mark = (codes == MISSING_INTEGER) | (codes == END_INTEGER)
    usual, marks = 0, b""
    if is_mark.any():
        usual, marks = sparse.encode(np.where(is_mark, (codes & 1) + 1, 0))
        codes = codes[~is_mark]
    if not len(codes):
        return usual, marks, b""
    if kind is Kind.TEXT:
        # Words are in order of first use, so a new one need not be named.
        codes = np.where(np.diff(np.maximum.accumulate(codes), prepend=-1), 0, codes + 1)
    elif kind is Kind.FLAG:
        codes = codes ^ 1
    if not codes.any():
        return usual, marks, b""
    shapes = {(len(codes), 1)}
    if len(codes) == len(widths) * widths[0] and kind is not Kind.TEXT:
        shapes.add((len(widths), int(widths[0])))
    return usual, marks, min((integers.encode(codes.reshape(shape)) for shape in sorted(shapes)), key=len)


def _decode_flat(usual: int, stream: Bytes, body: Bytes, size: int, kind: Kind) -> Array:
    marks = sparse.decode(usual, stream, size, 2) if usual or len(stream) else None
    count = size if marks is None else size - int(np.count_nonzero(marks))
    if len(body):
        shape = unseal(body)[0][1:]
        require(len(shape) == 2 and shape[0] * shape[1] == count, "a stream has the wrong length")
        codes = integers.decode(body, (count, count)).reshape(-1)
    else:
        codes = np.zeros(count, np.int32)
    if kind is Kind.TEXT:
        codes = np.where(codes, codes, np.cumsum(codes == 0)) - 1 if len(body) else np.arange(count, dtype=np.int32)
    elif kind is Kind.FLAG:
        codes ^= 1
    if codes.dtype != np.int32 and _fits_int32(codes):
        codes = codes.astype(np.int32)
    if marks is None:
        return codes
    merged = ((marks - 1) | MISSING_INTEGER).astype(codes.dtype)
    merged[marks == 0] = codes
    return merged
