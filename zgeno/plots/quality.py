"""The plots of quality control."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zgeno.kernels import Array
from zgeno.plots.figures import ALERT, DARK, LIGHT, new_axes
from zgeno.variants.pedigrees import FEMALE_BELOW, MALE_ABOVE

_SIZE = 4.6, 3.3
_BINS = 50
_MOST_NAMED = 8
_LEAST_P = 1e-50  # smaller ones share the last bar
_GREY = "#888888"
_REASONS = "call rate|heterozygotes", "singletons|Ti/Tv", "depth|GQ"  # for each pair of measures


def sample_figures(result: xr.Dataset) -> Iterator[Figure]:
    """A plot's own outliers are red, and those furthest out are named."""
    limits, reasons = result.attrs.get("thresholds", {}), result["sample_outlier"].to_series().astype("string")
    pairs = [
        ("Call rate and inbreeding", "call_rate", "Call rate", "inbreeding", "Inbreeding coefficient"),
        ("Singletons and Ti/Tv", "singletons", "Singletons", "ti_tv", "Transitions / transversions"),
        ("Depth and quality", "mean_depth", "Mean depth", "mean_gq", "Mean GQ"),
    ]
    if "min_sample_call_rate" in limits or np.ptp(result["sample_call_rate"].values):
        yield _histogram(result["sample_call_rate"], "Call rate", "Samples", limits.get("min_sample_call_rate"))
    for (title, x, xlabel, y, ylabel), words in zip(pairs, _REASONS, strict=True):
        both = [own.values for name in (x, y) if (own := result.get(f"sample_{name}")) is not None]
        if len(both) == 2 and np.isfinite(both).all(axis=0).any():
            figure, axes = new_axes(*_SIZE, title, xlabel, ylabel)
            flagged = reasons.str.contains(words, na=False).to_numpy(bool)
            _scatter(axes, both[0], both[1], flagged, result["samples"].values)
            yield figure
        elif x == "mean_depth" and "sample_mean_depth" in result:
            yield _histogram(result["sample_mean_depth"], xlabel, "Samples")
    if np.isfinite(result["sample_x_inbreeding"].values).any():
        yield _sex_check(result)
    if "trio_errors" in result:
        yield _histogram(result["trio_error_rate"], "Rate of Mendelian errors", "Trios", limits.get("max_mendel_rate"))


def variant_figures(result: xr.Dataset) -> Iterator[Figure]:
    limits = result.attrs.get("thresholds", {})
    yield _histogram(result["variant_call_rate"], "Call rate", "Variants", limits.get("min_call_rate"))
    yield _histogram(result["variant_maf"], "Minor allele frequency", "Variants", limits.get("min_maf"))
    if not np.isnan(p := result["variant_hwe_p"].values).all():
        limit = -np.log10(limits["min_hwe"]) if "min_hwe" in limits else None
        yield _histogram(-np.log10(np.maximum(p, _LEAST_P)), "Hardy-Weinberg, \N{MINUS SIGN}log10 p", "Variants", limit)
        yield _heterozygosity(result)
    if "variant_mean_depth" in result:
        yield _histogram(result["variant_mean_depth"], "Mean depth", "Variants")


def _histogram(values: Any, title: str, what: str, limit: float | None = None) -> Figure:
    """Counts are on a log scale, since the few are what matters."""
    values = np.asarray(values)
    values = values[np.isfinite(values)]
    figure, axes = new_axes(*_SIZE, title, "", what)
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    span = (low, high) if high - low > 1e-9 else (low - 0.1, high) if low > 0 else (low, high + 0.1)
    counts, edges = np.histogram(values, _BINS, span)
    axes.stairs(counts, edges, fill=True, color=DARK)
    axes.set(yscale="log", ylim=(0.5, max(10, 1.5 * counts.max())))
    axes.yaxis.set_major_formatter("{x:,.0f}")  # powers of ten would be typeset, which takes most of a plot's time
    axes.minorticks_off()
    axes.locator_params(axis="x", nbins=5)
    if limit is not None:
        axes.axvline(limit, color=ALERT, linestyle="--", linewidth=1, label="Threshold")
        axes.legend(frameon=False)
    return figure


def _scatter(axes: Axes, x: Array, y: Array, flagged: Array, names: Array) -> None:
    shown = np.isfinite(x) & np.isfinite(y)
    x, y, flagged, names = x[shown], y[shown], flagged[shown], names[shown]
    size = 4 if len(x) < 5000 else 1.5
    axes.plot(x[~flagged], y[~flagged], "o", color=DARK, alpha=0.5, markersize=size, markeredgewidth=0)
    axes.plot(x[flagged], y[flagged], "o", color=ALERT, markersize=size, markeredgewidth=0)
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(axis="x", nbins=5, integer=x.dtype.kind == "i")
    axes.margins(0.08)
    # In shares of the axes. A name is left out where it would cover another.
    places = np.column_stack([(own - own.min()) / (np.ptp(own) or 1) for own in (x, y)])
    distances, taken = np.hypot(*(places - np.median(places, axis=0)).T), np.empty((0, 2))
    for at in np.flatnonzero(flagged)[np.argsort(-distances[flagged])][: 10 * _MOST_NAMED]:
        if len(taken) < _MOST_NAMED and not (abs(taken - places[at]) < (0.3, 0.06)).all(axis=1).any():
            taken, side = np.vstack([taken, places[at]]), "right" if places[at, 0] > 0.5 else "left"
            offset: Any = {"xytext": (4 if side == "left" else -4, 3), "textcoords": "offset points"}
            axes.annotate(names[at][:24], (x[at], y[at]), ha=side, fontsize=7, parse_math=False, **offset)


def _sex_check(result: xr.Dataset) -> Figure:
    """A row for each recorded sex."""
    labels, sex = ["female", "unknown", "male"], result["sample_sex"].values
    rows = 1.0 + (sex == "male") - (sex == "female") + np.random.default_rng(0).uniform(-0.3, 0.3, len(sex))
    figure, axes = new_axes(*_SIZE, "Sex check", "Inbreeding coefficient on X", "Recorded sex")
    measure = result["sample_x_inbreeding"].values
    measure = np.where(np.isnan(measure) & (result["sample_inferred_sex"].values == "male"), 1, measure)  # haploid
    _scatter(axes, measure, rows, result["sample_sex_check"].values == "mismatch", result["samples"].values)
    axes.set_yticks(range(len(labels)), labels)
    for limit in (FEMALE_BELOW, MALE_ABOVE):
        axes.axvline(limit, color=_GREY, linestyle=":", linewidth=1)
    return figure


def _heterozygosity(result: xr.Dataset) -> Figure:
    """Of the variants that were tested, one for each place that the plot can tell apart."""
    figure, axes = new_axes(*_SIZE, "Heterozygosity", "Minor allele frequency", "Share of heterozygotes")
    tested, steps = ~np.isnan(result["variant_hwe_p"].values), 400
    x, y = (
        np.rint(result[name].values[tested] * steps).astype(int) for name in ("variant_maf", "variant_heterozygosity")
    )
    x, y = np.divmod(np.flatnonzero(np.bincount(x * (steps + 1) + y)), steps + 1)
    axes.plot(x / steps, y / steps, "o", color=LIGHT, markersize=2, markeredgewidth=0)
    frequency = np.linspace(0, 0.5)
    axes.plot(frequency, 2 * frequency * (1 - frequency), color=DARK, label="Equilibrium")
    axes.legend(frameon=False, loc="upper left")
    return figure
