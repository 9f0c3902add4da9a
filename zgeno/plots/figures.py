"""What all figures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

DARK, LIGHT, ALERT = "#1f4e79", "#7fa8cc", "#c0392b"


def new_axes(width: float, height: float, title: str, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    """A figure outside pyplot, so it needs no display and leaves no global state. The title stays plain text."""
    figure = Figure(figsize=(width, height), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
