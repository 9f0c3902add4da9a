"""The field codec: cells of any kind, with a model chosen for each chunk."""

import numpy as np

from zgeno.codecs import integers, text
from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.framing import Bytes, require, seal, unseal


def encode(cells: Cells, leading: bool = True) -> bytes:
    """Code cells. A chunk that is not `leading` holds later places of lists that begin in another."""
    cells = cells.compacted()
    numbers = [list(Kind).index(cells.kind), leading, cells.variants, cells.samples]
    words = text.encode(cells.words) if cells.words else b""
    return seal(numbers, [integers.encode(cells.widths), integers.encode(cells.values.T), words])


def is_leading(chunk: Bytes) -> bool:
    """What `encode` was told. Call it on a chunk that has been decoded, and so checked."""
    return bool(unseal(chunk)[0][1])


def decode(chunk: Bytes, most: tuple[int, int, int], rows: slice = slice(None)) -> Cells:
    """Check a chunk of at most `most` (variants, samples, width), and decode a run of its variants."""
    numbers, streams = unseal(chunk)
    require(len(numbers) == 4 and len(streams) == 3, "it is not a field chunk")
    kind, _, variants, samples = numbers
    widths = integers.decode(streams[0], (variants,)).astype(np.int32)
    values = np.ascontiguousarray(integers.decode(streams[1], (samples, widths.sum())).T)
    if np.array_equal(values, values.astype(np.int32)):
        values = values.astype(np.int32)
    cells = Cells.absent(list(Kind)[kind], variants, samples)
    words = text.decode(streams[2], values.size) if len(streams[2]) else cells.words
    return Cells(cells.kind, widths, values, words).take_variants(rows)
