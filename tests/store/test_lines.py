import gzip

import numpy as np
import pytest

from tests.zoo import write_bgzip
from zgeno.store.locations import Location
from zgeno.store.scanning import scan


@pytest.mark.parametrize("packing", ["plain", "gzip", "bgzip"])
@pytest.mark.parametrize("seed", range(6))
def test_any_range_of_records_comes_back_with_its_line_numbers(packing, seed, tmp_path, tiny):
    rng = np.random.default_rng(seed)
    lengths = rng.choice([0, 0, 1, 30, 99, 349, 999, 3500], 80)
    lines = [bytes(rng.integers(65, 91, length, np.uint8)) for length in lengths]
    data = (b"\r\n" if seed % 3 == 0 else b"\n").join(lines) + b"\n" * (seed % 2)
    path = tmp_path / "text"
    write_bgzip(path, data) if packing == "bgzip" else path.write_bytes(
        gzip.compress(data) if packing == "gzip" else data
    )
    (file,) = scan([Location.of(path)], Location.of(tmp_path / "scratch"))
    expected = [(number, line) for number, line in enumerate(lines, 1) if line]
    assert list(file.numbered_lines()) == expected
    for start in range(len(expected)):
        stop = rng.integers(start, len(expected)) + 1
        found = [
            (number, line)
            for own in file.read(start, stop)
            for number, line in enumerate(own.text[own.start : own.stop].tobytes().splitlines(), own.number)
            if line
        ]
        assert found == expected[start:stop]
