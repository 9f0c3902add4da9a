"""The names, sizes and limits of a contact store, and the file names that stand for each format. It loads no Numba."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import quote

from zgeno.errors import InputError
from zgeno.store.words import basepairs

if TYPE_CHECKING:
    from zgeno.store.reading import Store

KIND = "contacts"
NAMES, LENGTHS = "chromosome_name", "chromosome_length"
RESOLUTIONS = "resolutions"
PIXELS, OFFSETS, FIELDS, BINS, EXPECTED, RAW_EXPECTED = (
    "pixels",
    "offsets",
    "fields",
    "bins",
    "expected",
    "expected_raw",
)
COORDINATES = "chrom", "start", "end"
COUNT, WEIGHT = "count", "weight"
DIVISIVE = "divisive_weights"

CHUNK = 1 << 13  # pixels
SHARD = 1 << 10  # chunks
MAX_ROWS, MAX_COLUMNS = 1 << 28, 1 << 34
MAX_GENOME = 1 << 60

IMPORTS = {
    "cool": (".cool", ".mcool"),
    "hic": (".hic",),
    "pairs": (".pairs", ".pairsam"),
    "coo": (".coo",),
    "bg2": (".bg2", ".bedgraph2"),
    "npz": (".npz",),
}
EXPORTS = {
    "cool": (".cool",),
    "mcool": (".mcool",),
    "coo": (".coo", ".txt"),
    "bg2": IMPORTS["bg2"],
    "table": (".tsv", ".csv", ".parquet"),
}
_TEXTS = "pairs", "coo", "bg2"
_ALIASES = {"mcool": "cool", "bedgraph2": "bg2"}


def import_format(name: str, format: str | None = None) -> str | None:
    """The format of contacts that `format`, or else a file's name, stands for; None for anything else."""
    if format:
        format = _ALIASES.get(format.lower(), format.lower())
        return format if format in IMPORTS else None
    name = split_group(name)[0]
    name = (name.partition("?")[0] if "://" in name else name).lower().rpartition("/")[2]
    *earlier, last = re.findall(r"\.[^.]*", re.sub(r"\.b?gz$", "", name)) or [""]
    if last in (".txt", ".tsv", ".csv"):  # such as sample.pairs.sorted.txt
        return next((own for own in _TEXTS if set(earlier) & set(IMPORTS[own])), None)
    return next((own for own, endings in IMPORTS.items() if last in endings), None)


def split_group(url: str) -> tuple[str, str]:
    """A file, and the HDF5 group that follows it in cooler's `FILE::GROUP`."""
    found = re.fullmatch(r"(.*\.[a-z]?cool)::(.*)", url, re.IGNORECASE)
    return (found[1], found[2]) if found else (url, "")


def parse_resolutions(given: object) -> list[int]:
    """One resolution or several, in ascending order. Commas part them, unless they can only mark thousands."""
    is_list = isinstance(given, str) and not re.fullmatch(r"\d\d?(,\d{3})+|\d{3}(,\d{3})*,0\d\d", given.strip())
    items = str(given).split(",") if is_list else [given] if isinstance(given, str) else given
    found = sorted({basepairs(own, "The resolution") for own in (items if hasattr(items, "__iter__") else [items])})
    if not found or not 0 < found[0] <= found[-1] <= MAX_GENOME:
        raise InputError("A resolution must be at least 1, and no longer than a genome.")
    return found


def path_of(resolution: int, *parts: str) -> str:
    """The path of a resolution's group or of something in it. Users' names are percent-encoded."""
    escaped = (quote(part, safe="").replace(".", "%2E").replace("~", "%7E") for part in parts)
    return "/".join([RESOLUTIONS, str(resolution), *escaped])


def resolutions_in(store: Store) -> list[int]:
    return sorted(int(found[1]) for path in store.groups if (found := re.fullmatch(RESOLUTIONS + r"/(\d{1,19})", path)))


def choose_resolution(owner: str, known: list[int], wanted: object) -> int:
    if wanted is None and len(known) == 1:
        return known[0]
    listed = ", ".join(map(str, known))
    if wanted is None:
        raise InputError(f"{owner} holds several resolutions: {listed}. Choose one with resolution= or --resolution.")
    if (resolution := basepairs(wanted, "The resolution")) not in known:
        raise InputError(f"{owner} has no resolution {resolution}. It holds {listed}.")
    return resolution
