"""The heat map of a contact matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, StrMethodFormatter

from zgeno.contacts import schema
from zgeno.contacts.bins import Bins, Region
from zgeno.contacts.matrix import Contacts
from zgeno.contacts.scaling import Balance, Scale
from zgeno.contacts.stored import Matrix
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.plots.figures import new_axes
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions, Url
from zgeno.store.reading import open_store

SIDE = 800  # cells of the image, at most
BAND_PIXELS = 1 << 20
_LABELLED_SHARE = 0.015  # of an axis, that a chromosome must span to be named


def plot_contacts(
    contacts: Contacts | Url,
    region: Region = None,
    region2: Region = None,
    *,
    resolution: int | str | None = None,
    balance: Balance | None = None,
    observed_over_expected: bool = False,
    storage_options: StorageOptions = None,
) -> Figure:
    """Draw a log-scaled heat map of a region, or of the whole genome. Where there are many bins, a cell is their mean.

    Parameters
    ----------
    contacts
        From `open_contacts`, or a store's path or URL.
    region, region2
        The rows and the columns, as `fetch` takes them.
    resolution
        Of a store. By default, the coarsest that fills the image.
    balance
        True, the name of some weights, or False. By default the map is balanced if there is a column `weight`.
    observed_over_expected
        Divide by the mean at each distance.
    storage_options
        Options for the fsspec file system.

    Examples
    --------
    >>> zgeno.plot_contacts("hic.zarr", "chr1").savefig("chr1.png")
    """
    if not isinstance(contacts, Contacts):
        contacts = _fitting(open_store(contacts, schema.KIND, storage_options), resolution, region, region2, balance)
    rows, columns = contacts.box(region, region2)
    if not (rows and columns):
        raise InputError("The region holds no bins, so there is nothing to draw.")
    balance = schema.WEIGHT in contacts.matrix.bin_columns() if balance is None else balance
    scale, bins = contacts.scales.get(balance, observed_over_expected), contacts.matrix.level.bins
    groups = [np.arange(len(own)) // -(-len(own) // SIDE) for own in (rows, columns)]
    image = _means(scale, rows, columns, groups)
    shown = image[np.isfinite(image) & (image > 0)]
    low, high = np.quantile(shown, [0.002, 0.999]) if len(shown) else (1, 1)
    if observed_over_expected:
        high = max(2, *np.exp(np.quantile(abs(np.log(shown)), [0.98]))) if len(shown) else 2
        low = 1 / high
    colours = colormaps["RdBu_r"] if observed_over_expected else colormaps["YlOrRd"].with_extremes(under="white")
    title = contacts.matrix.store.root.basename + (f" at {EngFormatter('b')(bins.size)}" if bins and bins.size else "")
    figure, axes = new_axes(7.4, 6.4, title, "", "")
    x, y = _edges(axes.xaxis, bins, columns, groups[1]), _edges(axes.yaxis, bins, rows, groups[0])
    # An empty cell is below the scale, and only a masked one is grey.
    norm, colours = LogNorm(low, max(high, 2 * low)), colours.with_extremes(bad="#d9d9d9")
    mesh = axes.pcolormesh(x, y, np.where(image <= 0, low / 2, image), norm=norm, cmap=colours, rasterized=True)
    axes.invert_yaxis()
    axes.set_box_aspect(np.clip((y[-1] - y[0]) / (x[-1] - x[0]), 0.25, 4))
    axes.spines[:].set_visible(True)
    label = (scale.label or contacts.fields[0]).replace("_", " ")
    bar = figure.colorbar(mesh, ax=axes, shrink=0.7)
    bar.set_label(label, parse_math=False)
    if observed_over_expected:
        bar.set_ticks(LogLocator(base=2, numticks=9))
        bar.minorticks_off()
        bar.formatter = StrMethodFormatter("{x:.3g}")
    return figure


def _fitting(store: Any, resolution: Any, region: Region, region2: Region, balance: Balance | None) -> Contacts:
    """The coarsest resolution that fills half the image, or else the finest; one with the weights, if any has them."""
    if resolution is not None or isinstance(region, slice | range) or isinstance(region2, slice | range):
        return Contacts(Matrix(store, resolution))
    every = [Contacts(Matrix(store, own)) for own in schema.resolutions_in(store)]
    name = balance if isinstance(balance, str) else schema.WEIGHT
    fit = [own for own in every if balance is not False and name in own.matrix.bin_columns()] or every
    return next((own for own in reversed(fit) if 2 * max(map(len, own.box(region, region2))) >= SIDE), fit[0])


def _means(scale: Scale, rows: range, columns: range, groups: list[Array]) -> Array:
    """The mean of each cell of the image, over the bins that are not masked."""
    height, width = (int(own[-1]) + 1 for own in groups)

    def add(bands: Any) -> Array:
        sums = np.zeros(height * width)
        for band in bands:
            found = scale.applied(scale.matrix.read(band, columns.start, columns.stop), band)
            across = groups[0][band.start - rows.start : band.stop - rows.start]
            cells = found.spread((across - across[0]) * width) + groups[1][found.columns - columns.start]
            own = np.bincount(cells, np.where(np.isfinite(found.values), found.values, 0))
            sums[across[0] * width :][: len(own)] += own
        return sums

    sums = np.sum(parallel.run_in_lanes(add, scale.matrix.bands(BAND_PIXELS, rows.start, rows.stop), "Reading"), 0)
    weights = scale.weights
    valid = [None if weights is None else np.isfinite(weights[own.start : own.stop]) for own in (rows, columns)]
    sizes = np.outer(np.bincount(groups[0], valid[0]), np.bincount(groups[1], valid[1]))
    return np.divide(sums.reshape(height, width), sizes, out=np.full(sizes.shape, np.nan), where=sizes > 0)


def _edges(axis: Axis, bins: Bins | None, span: range, groups: Array) -> Array:
    """Label an axis, and return its cells' edges: in base pairs, along all chromosomes if it crosses any."""
    firsts = span.start + np.flatnonzero(np.diff(groups, prepend=-1))
    if bins is None:
        axis.set_label_text("column" if isinstance(axis, XAxis) else "row")
        return np.append(firsts, span.stop)
    numbers, starts, ends = bins.table(np.append(firsts, span.stop - 1))
    edges = np.append(starts[:-1], ends[-1])
    bounds = offsets_from(bins.lengths) - bins.lengths[: numbers[0]].sum()
    edges = edges + bounds[numbers]
    bounds = bounds.clip(edges[0], edges[-1])
    named = np.flatnonzero(np.diff(bounds) >= _LABELLED_SHARE * (edges[-1] - edges[0]))
    if numbers[0] == numbers[-1] or not len(named):
        axis.set_label_text(" to ".join(bins.names[own] for own in np.unique(numbers[[0, -1]])), parse_math=False)
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        axis.set_major_formatter(lambda value, _: _position(value, edges[-1]))
        return edges
    labels, turn = [bins.names[own] for own in named], 90 * (isinstance(axis, XAxis))
    axis.set_ticks((bounds[named] + bounds[named + 1]) / 2, labels, rotation=turn, fontsize=8, parse_math=False)
    axis.set_ticks(np.union1d(bounds[named], bounds[named + 1]), minor=True)
    axis.set_tick_params(which="major", length=0, pad=5)
    axis.set_tick_params(which="minor", length=4)
    return edges


def _position(value: float, greatest: float) -> str:
    unit, size = ("Mb", 1e6) if greatest >= 1e6 else ("kb", 1e3) if greatest >= 1e3 else ("bp", 1)
    return f"{value / size:,.9g} {unit}"
