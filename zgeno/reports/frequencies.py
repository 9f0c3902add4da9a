"""The table of allele frequencies."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from zgeno.reports.files import windows
from zgeno.stats.frequencies import Counting
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.store.tables import TableSource
from zgeno.variants import schema
from zgeno.variants.evidence import MarkerPart
from zgeno.variants.parts import as_array
from zgeno.variants.sites import Sites
from zgeno.variants.sources import SourceReader
from zgeno.variants.variant_lists import ALT, CHROMOSOME, ID, POSITION, REF, as_lists, for_writing, site_keys


class FrequencyReport:
    """A row for each ALT, and for each group if there are groups. A site with no ALT has one row."""

    def __init__(self, url: str, overwrite: bool, storage_options: StorageOptions = None) -> None:
        self._url, self._outputs = url, Outputs([url], overwrite, storage_options)
        self._place, self._storage_options = Location.of(url, storage_options), storage_options

    def write(self, ds: xr.Dataset, by: Any = None, groups: TableSource | None = None, use: str | None = None) -> None:
        """The arguments are those of `allele_frequencies`, whose arrays would pad every site to the widest."""
        counting, parts = Counting.of(ds, by, groups, use, self._storage_options)
        parallel.near(self._place, partial(self._write, partial(_pieces, Sites.of(ds), counting), parts))

    def _write(self, pieces: Callable[[MarkerPart | None], Iterator[dict[str, Any]]], parts: list[MarkerPart]) -> None:
        with self._outputs as outputs, closing(parallel.in_order(pieces, parts or [None], "Counting", 2)) as made:
            outputs.write_table(self._url, made)


def _pieces(sites: Sites, counting: Counting, part: MarkerPart | None) -> Iterator[dict[str, Any]]:
    """Without a part, a piece with no rows, for the header."""
    variants, groups = as_array(part.variants if part else range(0)), len(counting.labels)
    sites.fetch([schema.CONTIG, schema.POSITION, schema.ID, schema.ALLELE], variants)
    keys = site_keys(sites, variants, (CHROMOSOME, POSITION, ID))
    cells = sites.cells(SourceReader(), schema.ALLELE, variants)
    cells = cells.widened(np.maximum(cells.widths, 2))
    first, alleles = cells.first, pc.fill_null(as_lists(cells).values, schema.MISSING_TEXT)
    counts = counting.in_part(part, first) if part else np.zeros((0, groups), counting.dtype)
    numbers, owners = np.add.reduceat(counts, first[:-1]), np.repeat(np.arange(len(variants)), cells.widths - 1)
    for window in windows(len(owners), 8 * len(owners) * groups):
        alts = np.repeat(np.r_[window] + owners[window] + 1, groups)
        site, group = np.repeat(owners[window], groups), np.arange(len(alts)) % groups
        texts = {name: own.take(site) for name, own in keys.items()}
        texts |= {REF: alleles.take(first[site]), ALT: alleles.take(alts)}
        texts |= {} if counting.codes is None else {"group": pa.array(counting.labels).take(group)}
        with np.errstate(invalid="ignore"):
            shares = counts[alts, group] / numbers[site, group]
        yield for_writing(texts) | {
            "alt_count": counts[alts, group],
            "allele_number": np.rint(numbers[site, group]).astype(int),  # a sum of fractions, with dosages
            "alt_frequency": shares,
        }
