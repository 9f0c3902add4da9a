"""Inputs that are read whole, such as tables and lists, and their bytes as text."""

import io
import re
from contextlib import closing

import numpy as np

from zgeno.arrays import Array
from zgeno.errors import InputError
from zgeno.store.locations import Location
from zgeno.store.streams import blocks_of

MAX_BYTES = 1 << 32


def read_bytes(file: Location) -> bytes:
    """A whole file, unpacked if it is compressed."""
    data, size = io.BytesIO(), file.size()
    with closing(blocks_of(file, 1)) as blocks:
        for block in blocks:
            if max(size, data.tell() + len(block)) > MAX_BYTES:
                raise InputError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes for a table or a list.")
            data.write(block)
    return data.getvalue()


def decoded(data: bytes, name: str, line: int = 1) -> str:
    """Some of a file from the given line on, without a BOM."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_npy(file: Location) -> Array:
    """What `numpy.save` wrote, unless it needs pickle."""
    with file.as_input():
        data = file.read()
    try:
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{file.name} is not a NumPy array that can be read: {error}") from None


def read_lines(file: Location) -> list[str]:
    """The lines of a UTF-8 text."""
    return re.split(r"\r*\n|\r", decoded(read_bytes(file), file.name))


def read_names(file: Location) -> list[str]:
    """A file of one name on each line. A spreadsheet may have quoted it, or added empty columns."""
    return names_in(read_lines(file), file)


def names_in(lines: list[str], file: Location) -> list[str]:
    """As `read_names`, for a caller that has looked at the lines: a pipe can be read only once."""
    names = []
    for number, line in enumerate(lines, 1):
        name = line.strip("\t;, \N{NO-BREAK SPACE}")
        if "\t" in name:
            raise InputError(
                f"{file.name}, line {number}: {name[:60]!r} has several columns. Give one name on each line."
            )
        if name := name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name:
            names.append(name)
    return names
