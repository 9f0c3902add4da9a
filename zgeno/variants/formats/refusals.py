"""The error for a record that a format cannot hold."""

from zgeno.errors import InputError
from zgeno.variants import schema
from zgeno.variants.batch import Batch


def cannot_hold(format: str, batch: Batch, row: int, problem: str) -> InputError:
    contigs, positions = batch.columns[schema.CONTIG], batch.columns[schema.POSITION]
    site = f"{contigs.names[contigs.codes[row]]}:{positions[row]}"
    return InputError(f"{format} cannot hold the record at {site}: {problem}")
