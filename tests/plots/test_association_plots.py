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


@pytest.mark.parametrize("positions", [[500, -1, 100, 900, -1], [-1] * 5])
def test_markers_with_no_position_are_drawn_with_their_chromosome(positions):
    axes = zgeno.plot_manhattan(result_of(["1", "1", "1", "2", "2"], positions, [1.0, 2, 3, 4, 5])).axes[0]
    first, second = axes.lines[:2]
    assert (sorted(first.get_ydata()), sorted(second.get_ydata())) == ([1, 2, 3], [4, 5])
    assert len({*first.get_xdata()}) == 3
    assert first.get_xdata().max() < second.get_xdata().min()


def test_many_markers_are_thinned_but_the_strongest_stays():
    strengths = np.append(-np.log10(np.random.default_rng(0).random(500_000)), 40)
    points = zgeno.plot_qq(result_of(np.ones(len(strengths)), np.arange(len(strengths)), strengths)).axes[0].lines[1]
    assert len(points.get_ydata()) < 5000
    assert points.get_ydata().max() == 40
