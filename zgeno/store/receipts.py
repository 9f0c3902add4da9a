"""A receipt lists the objects that a finished task has put, and holds its result: JSON values and flat arrays."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from typing import Any, TypeAlias

import numpy as np

from zgeno.arrays import Array
from zgeno.errors import CorruptChunkError
from zgeno.store.locations import Location
from zgeno.store.manifest import MALFORMED, Entry

Finished: TypeAlias = tuple[list[Entry], Any]

_ARRAY = "$array"


def receipt_of(finished: Finished) -> bytes:
    return json.dumps(finished, separators=(",", ":"), default=_packed).encode()


def redeem(receipt: Location, root: Location) -> Finished | None:
    """None unless the receipt is there, and its objects under `root` are still as they were put."""
    try:
        rows, result = json.loads(receipt.read(), object_hook=_unpacked)
        entries = [Entry(*row) for row in rows]
        for entry in entries:
            entry.read(root)
    except (FileNotFoundError, CorruptChunkError, *MALFORMED):
        return None
    return entries, result


def _packed(values: Array) -> dict[str, list[str]]:
    return {_ARRAY: [values.dtype.str, b64encode(values.tobytes()).decode()]}


def _unpacked(document: dict[str, Any]) -> Any:
    match document.get(_ARRAY):
        case [str(dtype), str(text)]:
            return np.frombuffer(b64decode(text), dtype)
    return document
