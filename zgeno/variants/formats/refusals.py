"""The error for a record that a format cannot hold."""

from zgeno.arrays import Array
from zgeno.errors import InputError
from zgeno.variants.batch import Batch


def cannot_hold(format: str, batch: Batch, row: int, problem: str) -> InputError:
    return InputError(f"{format} cannot hold the record at {batch.place(row)}: {problem}")


def refuse(format: str, batch: Batch, faulty: Array, problem: str) -> None:
    """Raise that error for the first record that is `faulty`."""
    if faulty.any():
        raise cannot_hold(format, batch, int(faulty.argmax()), problem)
