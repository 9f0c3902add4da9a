"""The tables, the lists and the page of quality control."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from zgeno.kernels import Array
from zgeno.reports.files import named
from zgeno.store import parallel
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.variants.schema import SAMPLES, VARIANTS
from zgeno.variants.sites import Sites
from zgeno.variants.variant_lists import INDEX, KEYS, for_writing, pieces_of, site_keys, variant_list

_VARIANTS, _SAMPLES, _PAGE = "variants.tsv", "samples.tsv", "html"
_MENDEL, _KEPT_SAMPLES, _KEPT_VARIANTS = "mendel.tsv", "keep.samples.txt", "keep.variants.tsv"


class QualityReport:
    """A file that does not apply this time is removed, so that no list outlives its thresholds."""

    def __init__(self, prefix: str, page: bool, overwrite: bool, storage_options: StorageOptions = None) -> None:
        endings = _VARIANTS, _SAMPLES, _PAGE, _MENDEL, _KEPT_SAMPLES, _KEPT_VARIANTS
        self._urls, self._page = {ending: named(prefix, ending) for ending in endings}, page
        self._outputs, self._place = Outputs([], overwrite, storage_options), Location.of(prefix, storage_options)
        self._outputs.add(self._urls.values(), optional=True)

    def write(self, ds: xr.Dataset, result: xr.Dataset, title: str) -> None:
        parallel.near(self._place, partial(self._write, ds, result, title))

    def _write(self, ds: xr.Dataset, result: xr.Dataset, title: str) -> None:
        steps = [partial(self._write_tables, ds, result), *[partial(self._write_page, ds, result, title)] * self._page]
        with self._outputs:
            parallel.side_by_side(steps, is_alone=True)

    def _write_page(self, ds: xr.Dataset, result: xr.Dataset, title: str) -> None:
        with self._outputs.open(self._urls[_PAGE]) as file:
            file.write(_page(ds, result, title))

    def _write_tables(self, ds: xr.Dataset, result: xr.Dataset) -> None:
        names, urls, outputs = result[SAMPLES].values, self._urls, self._outputs
        outputs.write_table(urls[_VARIANTS], _variant_rows(Sites.of(ds), _columns(result, VARIANTS)))
        outputs.write_table(urls[_SAMPLES], [{"sample": names, **_columns(result, SAMPLES)}])
        if trios := _columns(result, "trios"):
            outputs.write_table(urls[_MENDEL], [trios])
        if "sample_keep" in result:
            with outputs.open(urls[_KEPT_SAMPLES]) as file:
                file.write("".join(f"{name}\n" for name in names[result["sample_keep"].values]).encode())
            outputs.write_table(urls[_KEPT_VARIANTS], variant_list(ds, np.flatnonzero(result["variant_keep"].values)))


def _page(ds: xr.Dataset, result: xr.Dataset, title: str) -> bytes:
    from zgeno.reports.quality_page import quality_page  # which is slow to import

    return quality_page(ds, result, title).encode()


def _columns(result: xr.Dataset, dim: str) -> dict[str, Array]:
    return {str(name).partition("_")[2]: own.values for name, own in result.items() if own.dims == (dim,)}


def _variant_rows(sites: Sites, columns: dict[str, Array]) -> Iterator[dict[str, Any]]:
    for piece in pieces_of(np.arange(sites.variants)):
        keys = for_writing(site_keys(sites, piece, [name for name in KEYS if name != INDEX]))
        yield keys | {name: values[piece] for name, values in columns.items()}
