"""Sets of variants: genes from a BED file, or sliding windows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from zgeno.arrays import sorted_distinct
from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array
from zgeno.stats.digests import digest
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.variants.batch import Categories
from zgeno.variants.evidence import Evidence, MarkerPart
from zgeno.variants.regions import read_named_regions, table_intervals

MOST_VARIANTS = 20_000  # in one set
_GROUP_VARIANTS = 8192
_MOST_OVERLAP = 100  # windows over one position


class VariantSet(NamedTuple):
    name: str
    contig: int
    start: int  # 1-based and inclusive
    end: int
    variants: Array


class SetGroup(NamedTuple):
    """Neighbouring sets, whose variants are read together."""

    numbers: list[int]
    members: list[Array]
    fresh: list[MarkerPart]
    repeated: list[MarkerPart]  # of variants that an earlier group holds, and counts, too

    @property
    def key(self) -> str:
        return digest(self.numbers, self.members, [np.asarray(part.variants) for part in self.fresh])


class Places:
    """The variants that may be tested, in order of position within each contig."""

    def __init__(self, contigs: Categories, positions: Array, tested: Array) -> None:
        self.names = list(contigs.names)
        variants = np.flatnonzero(tested & (positions > 0))
        self._variants = variants[np.lexsort((positions[variants], contigs.codes[variants]))]
        self._positions = positions[self._variants]
        self._bounds = np.searchsorted(contigs.codes[self._variants], np.arange(len(self.names) + 1))

    def on(self, contig: int) -> Array:
        return self._positions[self._bounds[contig] : self._bounds[contig + 1]]

    def within(self, contig: int, start: int, end: int) -> Array:
        low, high = self._bounds[contig] + np.searchsorted(self.on(contig), (start, end + 1))
        return self._variants[low:high]


def read_genes(
    source: Url | pd.DataFrame, places: Places, storage_options: StorageOptions, dropped: Counter[str]
) -> list[VariantSet]:
    """Lines with the same name and contig, such as a gene's exons, make one set."""
    if isinstance(source, pd.DataFrame):
        column = next((own for own in source.columns if str(own).lower() in ("name", "gene", "set")), None)
        names = [""] * len(source) if column is None else source[column].fillna("").map(str)
        lines = list(zip(table_intervals(source), names, strict=True))
    else:
        lines = read_named_regions(Location.of(source, storage_options), is_bed=True)
    genes: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for (contig, start, end), name in lines:
        genes.setdefault((contig, f"{contig}:{start}-{end}" if name in ("", ".") else name), []).append((start, end))
    codes = {name: code for code, name in enumerate(places.names)}
    if not any(contig in codes for contig, _ in genes):
        raise unknown_name("contig", lines[0][0][0], codes) if lines else InputError("There is no gene in the list.")
    sets = []
    for (contig, name), spans in genes.items():
        if contig in codes:
            variants = sorted_distinct(np.concatenate([places.within(codes[contig], *span) for span in spans]))
            sets.append(VariantSet(name, codes[contig], min(spans)[0], max(end for _, end in spans), variants))
        else:
            dropped["on a contig that the dataset lacks"] += 1
    dropped["with no variant"] = sum(not len(own.variants) for own in sets)
    return sorted((own for own in sets if len(own.variants)), key=lambda own: (*own[1:4], own.name))


def sliding_windows(places: Places, window_kb: float, step_kb: float | None) -> Iterator[VariantSet]:
    """Those that hold a variant, of the windows that start at position 1 and then every step."""
    width, step = (round(1000 * own) if own and 0 < own < 1e15 else 0 for own in (window_kb, step_kb))
    step = max(1, width // 2) if step_kb is None else step
    if not 0 < step <= width <= _MOST_OVERLAP * step:
        raise InputError(f"A window must be from 1 to {_MOST_OVERLAP} times its step, and both must be positive.")
    for contig, name in enumerate(places.names):
        last = sorted_distinct((places.on(contig) - 1) // step)
        numbers = sorted_distinct(last[:, None] - np.arange(-(-width // step)))
        for start in (1 + step * numbers[numbers >= 0]).tolist():
            if len(variants := places.within(contig, start, end := start + width - 1)):
                yield VariantSet(f"{name}:{start}-{end}", contig, start, end, np.sort(variants))


def grouped(sets: list[VariantSet], evidence: Evidence, size: int) -> Iterator[SetGroup]:
    """Runs of sets on one contig, among `size` variants."""
    seen, start, held = np.zeros(size, bool), 0, 0
    for stop, own in enumerate(sets, 1):
        held += len(own.variants)
        if held >= _GROUP_VARIANTS or stop == len(sets) or sets[stop].contig != own.contig:
            members = [each.variants for each in sets[start:stop]]
            variants = sorted_distinct(np.concatenate(members))
            fresh, repeated = (evidence.parts(variants[seen[variants] == again]) for again in (False, True))
            yield SetGroup(list(range(start, stop)), members, fresh, repeated)
            seen[variants], start, held = True, stop, 0
