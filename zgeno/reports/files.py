"""What reports share: the names of their files, and tables in pieces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zgeno.errors import InputError
from zgeno.store.outputs import Outputs

_PIECE_CELLS = 1 << 21


def named(prefix: str, ending: str) -> str:
    if prefix == "-" or prefix.endswith("/") or not prefix:
        raise InputError(f"The output {prefix!r} must be the start of a file's name, such as results/study.")
    return f"{prefix}.{ending}"


def windows(rows: int, cells: int) -> Iterator[slice]:
    """Slices that keep each piece of a table small. An empty table still has one, for its header."""
    step = max(1, _PIECE_CELLS * rows // max(1, cells))
    return (slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step))


def write_figure(outputs: Outputs, url: str, figure: Any) -> None:
    with outputs.open(url) as file:
        figure.savefig(file, format="png")
