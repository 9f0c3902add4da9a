import numpy as np
import pytest

from zgeno.arrays import sorted_distinct


@pytest.mark.parametrize("shape", [0, 1, 300, (20, 3)])
def test_distinct_numbers_equal_numpy(shape):
    numbers = np.random.default_rng(0).integers(-40, 40, shape, np.int32)
    np.testing.assert_array_equal(sorted_distinct(numbers), np.unique(numbers), strict=True)
