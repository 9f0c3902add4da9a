"""The archive codec: a per-sample field as what is left after predicting it from others of the same calls."""

from collections.abc import Callable

from zgeno.codecs import fields
from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells
from zgeno.codecs.framing import Bytes

# The FORMAT keys that are worth predicting.
KEYS = ("AD", "DP", "PL", "GQ")


def encode(key: str, cells: Cells, genotypes: Block, other: Callable[[str], Cells | None]) -> bytes:
    """Code the cells of one of KEYS. `other` gives another key's cells at the same calls, if there are any."""
    return fields.encode(cells)


def decode(
    key: str,
    chunk: Bytes,
    most: tuple[int, int, int],
    rows: slice,
    genotypes: Callable[[], Block],
    other: Callable[[str], Cells | None],
) -> Cells:
    """Check a chunk and decode a run of its variants. `genotypes` and `other` give just that run."""
    return fields.decode(chunk, most, rows)
