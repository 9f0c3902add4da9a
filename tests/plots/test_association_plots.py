import numpy as np
import pytest
import xarray as xr

import zgeno


def result_of(chromosomes, positions, strengths):
    size = len(strengths)
    return xr.Dataset(
        {"neg_log_10_p_value": ("variants", strengths), "n": ("variants", np.ones(size)), "genomic_inflation": 1.0},
        {"chromosome": ("variants", chromosomes), "base_pair_location": ("variants", positions), "traits": "y"},
    )


def test_unplaced_markers_make_no_peak_in_their_chromosomes_colour():
    axes = zgeno.plot_manhattan(result_of(["1", "1", "1", "2", "2"], [500, -1, 100, 900, -1], [1.0, 2, 3, 4, 5])).axes[
        0
    ]
    assert [sorted(line.get_ydata()) for line in axes.lines[:3]] == [[1, 3], [4], [2, 5]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["No known position", "p = 5e-08"]


def test_one_chromosome_gets_an_axis_of_positions():
    axes = zgeno.plot_manhattan(result_of(["7"] * 3, [30_000_000, 35_000_000, 38_000_000], [1.0, 9, 3])).axes[0]
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks["35"] == pytest.approx(axes.lines[0].get_xdata()[axes.lines[0].get_ydata().argmax()])


def test_markers_that_all_lack_a_position_are_drawn_with_their_chromosome():
    axes = zgeno.plot_manhattan(result_of(["1", "1", "1", "2", "2"], [-1] * 5, [1.0, 2, 3, 4, 5])).axes[0]
    first, second = axes.lines[:2]
    assert (sorted(first.get_ydata()), sorted(second.get_ydata())) == ([1, 2, 3], [4, 5])
    assert len({*first.get_xdata()}) == 3
    assert first.get_xdata().max() < second.get_xdata().min()


def test_many_markers_are_thinned_but_the_strongest_stays():
    strengths = np.append(-np.log10(np.random.default_rng(0).random(500_000)), 40)
    points = zgeno.plot_qq(result_of(np.ones(len(strengths)), np.arange(len(strengths)), strengths)).axes[0].lines[1]
    assert len(points.get_ydata()) < 5000
    assert points.get_ydata().max() == 40
