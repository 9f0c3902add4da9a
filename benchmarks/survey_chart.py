"""Draw docs/survey.png from the calls in survey.tsv.

python benchmarks/survey_chart.py [TABLE [PICTURE]]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from surveyed.shapes import SHAPES, Cohort, Map, Records

KINDS = {Cohort: "Genotypes", Map: "Contacts", Records: "Sequences"}
COLOURS = LinearSegmentedColormap.from_list("", ["#e08a4c", "#f7f7f7", "#5b9fd0"])
# Each panel's title, column, and colours.
PANELS = (
    ("Times as fast as the peer\n(> where it was stopped)", "lead", LogNorm(1 / 10, 10, clip=True), COLOURS),
    ("Times as long as on\na tenth of the input", "growth", LogNorm(1, 100, clip=True), COLOURS.reversed()),
)


def large_calls(path):
    calls = pd.read_csv(path, sep="\t", dtype={"note": str}).query("way == 'call'").set_index(["size", "job", "shape"])
    large = calls.sort_index(level="size", sort_remaining=False).loc["large"]
    usual = calls.seconds.xs("usual").reindex(large.index)
    return large.assign(lead=large.peer_seconds / large.seconds, growth=large.seconds / usual)


def draw(axes, calls, jobs, shapes, column, norm, colours):
    values = calls[column].unstack().reindex(index=jobs, columns=shapes)
    axes.imshow(values, colours, norm, aspect="auto")
    for (row, place), value in np.ndenumerate(values):
        if not np.isnan(value):
            stopped = column == "lead" and "peer stopped" in str(calls.note[jobs[row], shapes[place]])
            text = f"{value:.0f}" if value >= 9.95 else f"{value:.1f}" if value >= 0.095 else f"{value:.2f}"
            axes.text(place, row, ">" * stopped + text, ha="center", va="center")
    axes.set_xticks(range(len(shapes)), [own.replace(" ", "\n", 1) for own in shapes])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)


def chart(calls):
    figure = Figure((13, 11.5), layout="constrained")
    figure.suptitle("Each function on the large inputs. Blue is better", size=14)
    upper, lower = figure.subfigures(2, height_ratios=(2.6, 1))
    for place, (kind, title) in zip((upper, *lower.subfigures(1, 2)), KINDS.items(), strict=True):
        shapes = [name for name, shape in SHAPES.items() if isinstance(shape(1), kind)]
        own = calls[calls.index.isin(shapes, "shape")]
        peers = own.peer.groupby("job", sort=False).first()
        place.suptitle(title, weight="bold", x=0.01, ha="left")
        for axes, (heading, *style) in zip(place.subplots(1, 2, sharey=True), PANELS, strict=True):
            draw(axes, own, peers.index, shapes, *style)
            axes.set_title(heading.replace("\n", " ") if kind is Cohort else heading, size=11)
            axes.set_yticks(range(len(peers)), (peers.index + (" (" + peers + ")").fillna("")).tolist())
    return figure


if __name__ == "__main__":
    here, given = Path(__file__).parent, iter(sys.argv[1:])
    chart(large_calls(next(given, here / "survey.tsv"))).savefig(next(given, here.parent / "docs/survey.png"), dpi=80)
