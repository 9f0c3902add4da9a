"""The plot of principal components."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from zgeno.errors import InputError, require_result
from zgeno.kernels import Array
from zgeno.plots.figures import DARK, new_axes
from zgeno.store.column_types import DATE, NUMBER
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import TableSource
from zgeno.variants import columns
from zgeno.variants.sample_tables import SampleColumn, sample_columns, stored_names

# Okabe and Ito's colours, which most colour-blind readers can tell apart, and a brown.
_COLORS = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#8c613c"
_SHAPES = "os^Dv"
_UNKNOWN, _REFERENCE = "#909090", "#d4d4d4"
_MOST_CODES = 8  # whole numbers that are taken for groups


def plot_pca(
    result: xr.Dataset,
    color_by: Any = None,
    *,
    groups: TableSource | None = None,
    reference: xr.Dataset | None = None,
    storage_options: StorageOptions = None,
) -> Figure:
    """Draw the samples on the first two components of a result, and beside that on the next two if it has them.

    Parameters
    ----------
    result
        Of `pca`, `pc_air` or `project`. Choose other components with ``isel``.
    color_by
        A value for each sample: a sample variable of a dataset, a Series or mapping by sample name, a sequence in
        the samples' order, or the name of a column of `groups`. Labels get a legend, and numbers a colour scale.
    groups
        A table whose first column holds sample IDs.
    reference
        The result that `result` was projected onto, to draw in grey behind it.
    storage_options
        Options for the fsspec file system of `groups`.

    Examples
    --------
    >>> result = zgeno.pca(zgeno.open_dataset("cohort.zarr"))
    >>> zgeno.plot_pca(result, "population", groups="phenotypes.tsv").savefig("pca.png")
    """
    require_result(result, "scores", "pca")
    scores, column = result["scores"].values, _column(result, color_by, groups, storage_options)
    shares = zip(result["components"].values, result["variance_explained"].values, strict=True)
    labels = [f"{name} ({share:.1%} of variance)" for name, share in shares]
    behind = scores[:0]
    if reference is not None and "scores" in reference:
        behind = reference["scores"].sel(components=result["components"]).values
    if len(labels) == 1:
        scores, behind = (np.column_stack([np.arange(len(own)), own]) for own in (scores, behind))
        labels = ["Sample", *labels]
    panels, projected = min(2, len(labels) // 2), result.attrs.get("method") == "projection"
    title = f"{'Projection' if projected else 'Principal components'} of {len(scores):,} samples"
    figure, first = new_axes(1 + 5 * panels + bool(column), 5, title, *labels[:2])
    if panels > 1:
        grid = figure.add_gridspec(1, 2)
        first.set_subplotspec(grid[0])
        figure.add_subplot(grid[1], xlabel=labels[2], ylabel=labels[3]).spines[["top", "right"]].set_visible(False)
    size, layers, values = 4.5 if len(scores) < 5000 else 1.8, *_layers(column, len(scores))
    dots: dict[str, Any] = {"linestyle": "none", "markersize": size, "markeredgewidth": 0}
    for axes, x in zip(figure.axes, (0, 2), strict=False):
        axes.locator_params(nbins=6)
        axes.plot(behind[:, x], behind[:, x + 1], marker="o", color=_REFERENCE, **dots)
        # Large groups lie beneath small ones.
        for _, rows, style in sorted(layers, key=lambda layer: (layer[2]["color"] != _UNKNOWN, -layer[1].sum())):
            axes.plot(scores[rows, x], scores[rows, x + 1], alpha=0.7, **style, **dots)
        if values is not None:
            scaled = axes.scatter(scores[:, x], scores[:, x + 1], size**2, values, linewidths=0, zorder=3)
    if column and values is not None:
        bar = figure.colorbar(scaled, ax=figure.axes, format=DateFormatter("%Y-%m-%d") if column.type == DATE else None)
        bar.set_label(_short(column.name), parse_math=False)
    entries = [(name, style) for name, _, style in layers if name]
    entries += [("reference", {"marker": "o", "color": _REFERENCE})] * bool(len(behind))
    if entries:
        handles = [Line2D([], [], linestyle="none", markeredgewidth=0, **style) for _, style in entries]
        heading = _short(column.name) if column and values is None else None
        legend = figure.legend(
            handles,
            [name for name, _ in entries],
            title=heading,
            loc="outside right upper",
            frameon=False,
            ncols=-(-len(entries) // 21),
            fontsize="small",
        )
        for text in [*legend.get_texts(), legend.get_title()]:
            text.set_parse_math(False)
    return figure


def _column(result: xr.Dataset, color: Any, table: TableSource | None, options: StorageOptions) -> SampleColumn | None:
    if isinstance(color, SampleColumn) or (color is None and table is None):
        return color
    if isinstance(color, str) and table is None and not stored_names(result):
        raise InputError(f"Give the values to colour by, as in ds[{'sample_' + color!r}], or their table as groups=.")
    if color is None or isinstance(color, str):
        return sample_columns(result, [color], table, storage_options=options)[0]
    name = str(getattr(color, "name", None) or "group").removeprefix("sample_")
    if (named := pd.Series(color) if isinstance(color, dict) else columns.by_sample_name(color)) is None:
        if np.shape(color) != (size := result.sizes["samples"],):
            raise InputError(f"There are {np.size(color):,} values to colour by, but {size:,} samples.")
        named = pd.Series(np.asarray(color), result["samples"].values)
    return sample_columns(result, [None], named.to_frame(name).rename_axis("sample"))[0]


def _layers(column: SampleColumn | None, samples: int) -> tuple[list[tuple[str, Array, dict[str, Any]]], Array | None]:
    """The name, samples and style of each group; and the values, if they go on a colour scale instead."""
    if column is None:
        return [("", np.ones(samples, bool), {"marker": "o", "color": DARK})], None
    layers, values, labels = [], None, column.labels()
    if column.type in (NUMBER, DATE):
        numbers = column.numbers()
        distinct = np.unique(numbers[~np.isnan(numbers)])
        if column.type == DATE or len(distinct) > _MOST_CODES or (distinct % 1).any():
            values = numbers
    left = pd.isna(labels)
    if values is None:
        codes, names = pd.factorize(labels, sort=True)
        largest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[: len(_COLORS) * len(_SHAPES)]
        for number, code in enumerate(np.sort(largest)):
            style = {"marker": _SHAPES[number // len(_COLORS)], "color": _COLORS[number % len(_COLORS)]}
            layers.append((_short(names[code]), codes == code, style))
        left = ~np.isin(codes, largest)
    if left.any():
        name = "no value" if pd.isna(labels[left]).all() else "other"
        layers.append((name, left, {"marker": "X", "color": _UNKNOWN}))
    return layers, values


def _short(text: str) -> str:
    return text if len(text) <= 28 else text[:27] + "\N{HORIZONTAL ELLIPSIS}"
