"""The plot of principal components."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from zgeno.plots.figures import DARK, new_axes


def plot_pca(result: xr.Dataset) -> Figure:
    """Draw the samples on the first two components of a result of `pca`.

    Examples
    --------
    >>> zgeno.plot_pca(zgeno.pca(zgeno.open_dataset("cohort.zarr"))).savefig("pca.png")
    """
    scores = result["scores"].values
    labels = [
        f"PC{number} ({share:.1%} of variance)" for number, share in enumerate(result["variance_explained"].values, 1)
    ]
    x, y, names = (
        (scores[:, 0], scores[:, 1], labels[:2])
        if len(labels) > 1
        else (np.arange(len(scores)), scores[:, 0], ["Sample", *labels])
    )
    figure, axes = new_axes(6, 5, f"Principal components of {len(scores):,} samples", *names)
    axes.plot(x, y, "o", color=DARK, alpha=0.6, markersize=4 if len(scores) < 5000 else 1.5, markeredgewidth=0)
    return figure
