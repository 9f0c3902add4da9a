"""Exporting contact stores as cooler files and as text."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from zgeno.contacts import schema
from zgeno.contacts.bins import Region
from zgeno.contacts.matrix import Contacts
from zgeno.contacts.scaling import Balance, Scale
from zgeno.contacts.stored import Matrix
from zgeno.errors import InputError, one_of
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions, Url, redact
from zgeno.store.outputs import STANDARD_OUTPUT, Outputs
from zgeno.store.reading import open_store

log = logging.getLogger(__name__)

BAND_PIXELS = 1 << 19
_COOLER_DIVIDES = "KR", "VC", "VC_SQRT"


def export_contacts(
    store: Url,
    output: Url = STANDARD_OUTPUT,
    *,
    format: str | None = None,
    resolution: Any = None,
    region: Region = None,
    region2: Region = None,
    balance: Balance = False,
    join: bool = False,
    header: bool = True,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write a contact store as a cooler file, or its pixels as text. A symmetric matrix gives its upper triangle.

    Parameters
    ----------
    store
        Path or URL.
    output
        A ``.cool`` or ``.mcool`` file; ``.coo`` or ``.bg2`` text; or a ``.tsv`` or ``.parquet`` table with a header.
        Text may end in ``.gz``, and ``"-"`` is COO on standard output.
    format
        ``"cool"``, ``"mcool"``, ``"coo"``, ``"bg2"`` or ``"table"``, where the name does not tell.
    resolution
        A store of one resolution needs none. An ``.mcool`` file may get several, and by default gets all.
    region, region2
        For text, the rows and the columns, as `fetch` takes them.
    balance
        For text, add a column of balanced values: True, or the name of some weights.
    join
        For a table, give each bin's coordinates in place of its number.
    header
        False leaves out a table's header.
    overwrite
        Replace an existing file.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.export_contacts("hic.zarr", "corner.bg2", region="chr1:0-20kb")
    >>> open("corner.bg2").readline().split()[:6]
    ['chr1', '0', '10000', 'chr1', '0', '10000']
    """
    url = os.fspath(output)
    format = _format_of(url, format)
    opened = open_store(store, schema.KIND, storage_options)
    chosen: list[Any] = [resolution]
    if format == "mcool":
        chosen = schema.resolutions_in(opened) if resolution is None else schema.parse_resolutions(resolution)
    matrices = [Matrix(opened, own) for own in chosen]
    outputs = Outputs([url], overwrite, storage_options)
    if format in ("cool", "mcool"):
        if region is not None or region2 is not None or balance or join or not outputs.is_file(url):
            raise InputError(
                f"A .{format} file holds whole raw matrices, and needs a file's name. Export text otherwise."
            )
        write = partial(_write_cool, outputs, url, matrices, format == "mcool")
    else:
        contacts = Contacts(matrices[0])
        box, scale = contacts.box(region, region2), contacts.scales.get(balance)
        read = partial(_read_band, contacts, *box, scale, join or format == "bg2")
        bands = contacts.matrix.bands(BAND_PIXELS, box[0].start, box[0].stop) or [box[0]]
        # COO and bedGraph2 have no header, but further columns need their names, which a comment can give.
        mark = "" if format == "table" else "#" if len(contacts.fields) > 1 or scale.label else None
        write = partial(_write_text, outputs, url, read, bands, mark if header else None)
    parallel.near(Location.of(url, storage_options), write)


def _format_of(url: str, format: str | None) -> str:
    if format is None:
        name = redact(url).lower().removesuffix(".gz")
        named = (own for own, endings in schema.EXPORTS.items() if name.endswith(endings))
        format = "coo" if url == STANDARD_OUTPUT else next(named, None)
        if format is None or ("cool" in format and name != redact(url).lower()):
            raise InputError(
                f"The name {redact(url)} tells no format for contacts. Give --format: {', '.join(schema.EXPORTS)}."
            )
    return one_of("format of contacts", format, schema.EXPORTS)


def _write_cool(outputs: Outputs, url: str, matrices: list[Matrix], is_multiple: bool) -> None:
    from zgeno.contacts.formats.cool_writer import write_cool

    with outputs, outputs.open(url) as file:
        write_cool(file.name, matrices, is_multiple)
    divisive = {name for own in matrices for name, spec in own.bin_columns().items() if spec.attrs.get(schema.DIVISIVE)}
    if others := sorted(divisive - set(_COOLER_DIVIDES)):
        log.info(
            "The weights %s divide. cooler applies them rightly only with divisive_weights=True.", ", ".join(others)
        )


def _write_text(outputs: Outputs, url: str, read: Any, bands: list[range], mark: str | None) -> None:
    """The header, if there is one, starts with `mark`."""
    with outputs, closing(parallel.in_order(read, bands, "Exporting", 1)) as tables:
        marked = ({(mark or "") * (not at) + key: own for at, (key, own) in enumerate(t.items())} for t in tables)
        outputs.write_table(url, marked, header=mark is not None)


def _read_band(contacts: Contacts, rows: range, columns: range, scale: Scale, join: bool, band: range) -> Iterator[Any]:
    import pyarrow as pa

    table = contacts.pixels(rows, columns, band, scale, join)
    yield {key: pa.array(own).cast(pa.string()) if own.dtype == "category" else own for key, own in table.items()}
