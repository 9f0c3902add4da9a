"""The files that each statistic is written to.

A report is made before its statistic is computed, so that a name already taken is refused at once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.variants import columns, schema
from zgeno.variants.schema import VARIANTS
from zgeno.variants.views import narrow

_PIECE_CELLS = 1 << 21


class FrequencyReport:
    """A row for each ALT, and for each group if there are groups. A site with no ALT has one row."""

    def __init__(self, url: str, overwrite: bool, storage_options: StorageOptions = None) -> None:
        self._url, self._outputs = url, Outputs([url], overwrite, storage_options)

    def write(self, ds: xr.Dataset, frequencies: xr.Dataset) -> None:
        with self._outputs as outputs:
            outputs.write_table(self._url, self._pieces(ds, frequencies["variant_allele_count"]))

    def _pieces(self, ds: xr.Dataset, counts: xr.DataArray) -> Iterator[dict[str, Any]]:
        """Counts are fetched in spans long enough to give every worker a task, and written in shorter windows."""
        for span in _windows(counts.sizes[VARIANTS], counts.size // (2 * parallel.worker_count())):
            counted = counts[span].compute()
            for own in _windows(counted.sizes[VARIANTS], counted.size):
                yield self._rows(narrow(ds, {VARIANTS: span.start + np.r_[own]}), counted[own])

    @staticmethod
    def _rows(sites: xr.Dataset, counted: xr.DataArray) -> dict[str, Any]:
        grouped = "groups" in counted.dims
        counts, alleles = counted.values if grouped else counted.values[:, None], columns.alleles(sites)
        if alleles.shape[1] == 1:
            alleles, counts = (
                np.pad(alleles, [(0, 0), (0, 1)], constant_values=""),
                np.pad(counts, [(0, 0), (0, 0), (0, 1)]),
            )
        listed = alleles[:, 1:] != ""
        alleles[~listed[:, 0], 1], listed[:, 0] = schema.MISSING_TEXT, True
        variants, alts, groups = np.nonzero(np.broadcast_to(listed[:, :, None], (*listed.shape, counts.shape[1])))
        alt_counts, numbers = counts[variants, groups, alts + 1], counts.sum(axis=2)[variants, groups]
        with np.errstate(invalid="ignore"):
            shares = alt_counts / numbers
        return {
            **{name: values[variants] for name, values in _sites(sites).items()},
            "ref": alleles[variants, 0],
            "alt": alleles[variants, alts + 1],
            **({"group": counted["groups"].values[groups]} if grouped else {}),
            "alt_count": alt_counts,
            "allele_number": numbers,
            "alt_frequency": shares,
        }


class KinshipReport:
    """`.npy`, or a table with the samples as its first column and its header."""

    def __init__(self, url: str, overwrite: bool, storage_options: StorageOptions = None) -> None:
        self._url, self._outputs = url, Outputs([url], overwrite, storage_options)

    def write(self, kinship: xr.DataArray) -> None:
        names, matrix = kinship[kinship.dims[0]].values, kinship.values
        with self._outputs as outputs:
            if self._url.lower().endswith(".npy"):
                with outputs.open(self._url) as file:
                    np.save(file, matrix, allow_pickle=False)
                return
            label = "sample" + "_" * ("sample" in names)
            windows = _windows(len(names), matrix.size // 8)
            outputs.write_table(
                self._url, ({label: names[own], **dict(zip(names, matrix[:, own], strict=True))} for own in windows)
            )


class ComponentReport:
    def __init__(
        self, prefix: str, loadings: bool, plots: bool, overwrite: bool, storage_options: StorageOptions = None
    ) -> None:
        endings = ["scores.tsv", "eigenvalues.tsv", *["loadings.tsv"] * loadings, *["png"] * plots]
        self.urls = {ending: _named(prefix, ending) for ending in endings}
        self._outputs = Outputs(self.urls.values(), overwrite, storage_options)

    def write(self, ds: xr.Dataset, result: xr.Dataset) -> None:
        names = result["components"].values

        def by_component(name: str) -> dict[str, Any]:
            return dict(zip(map(str, names), result[name].values.T, strict=True))

        with self._outputs as outputs:
            outputs.write_table(
                self.urls["scores.tsv"], [{"sample": result["samples"].values, **by_component("scores")}]
            )
            values = {
                "eigenvalue": result["eigenvalues"].values,
                "variance_explained": result["variance_explained"].values,
            }
            outputs.write_table(self.urls["eigenvalues.tsv"], [{"component": names, **values}])
            if url := self.urls.get("loadings.tsv"):
                sites = _sites(narrow(ds, {VARIANTS: result["variant_index"].values}))
                outputs.write_table(url, [sites | by_component("loadings")])
            if url := self.urls.get("png"):
                from zgeno.plots.components import plot_pca

                _write_figure(outputs, url, plot_pca(result))


class AssociationReport:
    """For each trait, a table in GWAS-SSF's columns and two plots; and one summary of all traits."""

    COLUMNS = (
        *("chromosome", "base_pair_location", "effect_allele", "other_allele", "beta", "standard_error"),
        *("effect_allele_frequency", "p_value", "variant_id", "n", "neg_log_10_p_value"),
    )

    def __init__(
        self, prefix: str, traits: Sequence[str], plots: bool, overwrite: bool, storage_options: StorageOptions = None
    ) -> None:
        # A trait's name is the user's text, so it must not be able to name another folder.
        stems = {trait: re.sub(r'[\x00-\x1f/\\:*?"<>|#%]', "_", trait)[:120] for trait in traits}
        if len({stem.casefold() for stem in stems.values()}) < len(stems):
            raise InputError(f"Some of the traits {examples(traits)} would share a file name. Rename them.")
        endings = ["tsv", *["manhattan.png", "qq.png"] * plots]
        self.urls = {
            trait: {ending: _named(prefix, f"{stem}.{ending}") for ending in endings} for trait, stem in stems.items()
        }
        self._summary = _named(prefix, "summary.txt")
        every = [self._summary, *(url for urls in self.urls.values() for url in urls.values())]
        self._outputs = Outputs(every, overwrite, storage_options)

    def write(self, result: xr.Dataset) -> None:
        with self._outputs as outputs:
            for trait, urls in self.urls.items():
                own = result.sel(traits=trait)
                tested = np.flatnonzero(own["n"].values)
                windows = _windows(len(tested), len(tested) * len(self.COLUMNS))
                outputs.write_table(urls["tsv"], (self._rows(own, tested[window]) for window in windows))
                if "qq.png" in urls:
                    from zgeno.plots.association import plot_manhattan, plot_qq

                    _write_figure(outputs, urls["manhattan.png"], plot_manhattan(own))
                    _write_figure(outputs, urls["qq.png"], plot_qq(own))
            summary = {name: result[name].values for name in ("samples_analysed", "heritability", "genomic_inflation")}
            markers = np.count_nonzero(result["n"].values, axis=0)
            outputs.write_table(
                self._summary, [{"trait": result["traits"].values, "markers_tested": markers, **summary}]
            )

    def _rows(self, result: xr.Dataset, rows: np.ndarray) -> dict[str, Any]:
        table = {name: result[name].values[rows] for name in self.COLUMNS}
        return table | {"base_pair_location": np.ma.masked_less(table["base_pair_location"], 0)}

    @staticmethod
    def describe(result: xr.Dataset) -> str:
        """A line for each trait."""
        lines = []
        for trait in result["traits"].values:
            own = result.sel(traits=trait)
            top = own.isel({VARIANTS: np.nanargmax(own["neg_log_10_p_value"].values)})
            position, exponent = top["base_pair_location"].item(), -top["neg_log_10_p_value"].item()
            lines.append(
                f"{trait}: heritability {own['heritability'].item():.3f}, "
                f"genomic inflation {own['genomic_inflation'].item():.3f}; "
                f"strongest marker {top['variant_id'].item()} "
                f"at {top['chromosome'].item()}:{position if position >= 0 else 'NA'}, "
                f"p = {10 ** (exponent % 1):.2f}e{exponent // 1:.0f}"
            )
        return "\n".join(lines)


def _named(prefix: str, ending: str) -> str:
    if prefix == "-" or prefix.endswith("/") or not prefix:
        raise InputError(f"The output {prefix!r} must be the start of a file's name, such as results/study.")
    return f"{prefix}.{ending}"


def _windows(rows: int, cells: int) -> Iterator[slice]:
    """Slices that keep each piece of a table small. An empty table still has one, for its header."""
    step = max(1, _PIECE_CELLS * rows // max(1, cells))
    return (slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step))


def _sites(ds: xr.Dataset) -> dict[str, Any]:
    contigs = columns.contigs(ds)
    return {
        "chromosome": np.array(contigs.names, object)[contigs.codes],
        "position": np.ma.masked_less(columns.positions(ds), 0),
        "id": columns.identifiers(ds),
    }


def _write_figure(outputs: Outputs, url: str, figure: Any) -> None:
    with outputs.open(url) as file:
        figure.savefig(file, format="png")
