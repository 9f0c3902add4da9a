"""Manhattan and QQ plots."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from zgeno.errors import InputError, examples, require_result, unknown_name
from zgeno.kernels import Array
from zgeno.plots.figures import ALERT, DARK, LIGHT, new_axes

_GENOME_WIDE = 5e-8
_UNPLACED = "#b4b4b4"
_GRID = 1400, 600
_LOG_P = r"$-\log_{10} p$"


def plot_manhattan(result: xr.Dataset, trait: str | None = None) -> Figure:
    """Draw a result of `gwas` or `settest` along the genome. Markers with no position go last, in grey.

    The dashed line is the result's threshold, or without one 5e-8.

    Examples
    --------
    >>> result = zgeno.gwas(zgeno.open_dataset("cohort.zarr"), "height", pheno="phenotypes.tsv")
    >>> zgeno.plot_manhattan(result).savefig("manhattan.png")
    """
    own = _one_trait(result, trait)
    heights = own["neg_log_10_p_value"].values
    shown, contigs = ~np.isnan(heights), own["chromosome"].values
    # Hashing each name would take longer than all the rest, and neighbours share theirs.
    firsts = np.flatnonzero(np.append(True, contigs[1:] != contigs[:-1]))
    codes, names = pd.factorize(contigs[firsts])
    codes = np.repeat(codes, np.diff(firsts, append=len(contigs)))
    positions = own["start" if "start" in own.coords else "base_pair_location"].values.astype(float)
    placed = positions > 0
    starts, ends = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(starts, codes[placed], positions[placed])
    np.maximum.at(ends, codes[placed], positions[placed])
    spans = np.maximum(ends - starts, 0)
    # Unplaced markers keep their order, as closely spaced as the rest.
    spacing = spans.sum() / placed.sum() if spans.any() else 1.0
    within, unplaced = positions - starts[codes], codes[~placed]
    within[~placed] = spans[unplaced] + (1 + pd.Series(unplaced).groupby(unplaced).cumcount().to_numpy()) * spacing
    widths = spans + np.bincount(unplaced, minlength=len(names)) * spacing
    gap = max(widths.sum(), 1) * 0.08 / max(len(names), 10)
    offsets = np.cumsum(widths + gap) - widths
    x = offsets[codes] + within
    drawn = np.flatnonzero(shown)[_thinned(x[shown], heights[shown])]

    figure, axes = new_axes(11, 4, str(own["traits"].item()), "Chromosome", _LOG_P)
    # In their chromosome's colour, unplaced markers would make a false peak at its end.
    groups = np.where(placed[drawn] | ~placed.any(), codes[drawn] % 2, 2)
    threshold = own["threshold"].item() if "threshold" in own else _GENOME_WIDE
    line = -np.log10(max(threshold, 1e-300))
    is_large = (heights[drawn] >= line) | (len(drawn) <= 500)  # so that a lone hit is seen
    for size, chosen in (5, is_large), (3, ~is_large):
        for group, colour in enumerate((DARK, LIGHT, _UNPLACED)):
            points = drawn[chosen & (groups == group)]
            axes.plot(x[points], heights[points], "o", color=colour, markersize=size, markeredgewidth=0)
    if (groups == 2).any():
        axes.lines[-1].set_label("No known position")
    axes.axhline(line, color=ALERT, linewidth=0.8, linestyle="--", label=f"p = {threshold:.2g}")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2, frameon=False, fontsize=8)
    axes.set(xlim=(0, offsets[-1] + widths[-1] + gap), ylim=(0, None))
    if len(names) == 1 and spans[0]:
        ticks = MaxNLocator(8).tick_values(starts[0], ends[0])
        ticks = ticks[(ticks >= starts[0]) & (ticks <= ends[0])]
        axes.set_xticks(ticks - starts[0] + offsets[0], [f"{own / 1e6:.9g}" for own in ticks])
        axes.set_xlabel(f"Position on {str(names[0])[:20]} (Mb)", parse_math=False)
        return figure
    centres = offsets + widths / 2
    labelled: list[int] = []
    for code in np.flatnonzero(widths >= 0.004 * widths.sum()).tolist():
        if not labelled or centres[code] - centres[labelled[-1]] > 0.014 * centres[-1]:
            labelled.append(code)
    labels = [str(names[code])[:20] for code in labelled]
    axes.set_xticks(
        centres[labelled], labels, parse_math=False, fontsize=8, rotation=90 * any(len(own) > 2 for own in labels)
    )
    return figure


def plot_qq(result: xr.Dataset, trait: str | None = None) -> Figure:
    """Draw the p-values of a result of `gwas` or `settest` against those expected by chance.

    Examples
    --------
    >>> result = zgeno.gwas(zgeno.open_dataset("cohort.zarr"), "height", pheno="phenotypes.tsv")
    >>> zgeno.plot_qq(result).savefig("qq.png")
    """
    own = _one_trait(result, trait)
    observed = np.sort(own["neg_log_10_p_value"].values)
    observed = observed[~np.isnan(observed)][::-1]
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))
    title = f"{own['traits'].item()} (genomic inflation {own['genomic_inflation'].item():.2f})"
    figure, axes = new_axes(5, 5, title, f"Expected {_LOG_P}", f"Observed {_LOG_P}")
    axes.plot(*[[0, expected.max(initial=1)]] * 2, color=ALERT, linewidth=0.8)
    drawn = _thinned(expected, observed)
    axes.plot(expected[drawn], observed[drawn], "o", color=DARK, markersize=3, markeredgewidth=0)
    axes.set(xlim=(0, None), ylim=(0, None))
    return figure


def _one_trait(result: xr.Dataset, trait: str | None) -> xr.Dataset:
    require_result(result, "neg_log_10_p_value", "gwas or settest")
    if "traits" in result.dims:
        names = list(result["traits"].values)
        if trait is None and len(names) > 1:
            raise InputError(f"Say which trait to draw: {examples(names)}.")
        if trait is not None and trait not in names:
            raise unknown_name("trait", trait, names)
        result = result.sel(traits=trait or names[0])
    return result


def _thinned(x: Array, y: Array) -> Array:
    """The index of one point in each cell of a grid as fine as the pixels: drawing then stays quick."""
    if not len(x):
        return np.empty(0, int)
    across, up = (
        ((own - own.min()) * ((cells - 1) / (np.ptp(own) or 1))).astype(np.int32)
        for own, cells in zip((x, y), _GRID, strict=True)
    )
    grid = np.full(_GRID, -1)
    grid[across, up] = np.arange(len(x))
    return grid[grid >= 0]
