import numpy as np
import pytest
import zarr

from tests.zoo import calls_of
from zgeno import CorruptChunkError
from zgeno.codecs import entropy, integers, text
from zgeno.codecs.framing import seal, unseal
from zgeno.codecs.strings import Strings


@pytest.mark.parametrize("seed", range(20))
def test_entropy_round_trip(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 2, 50, 20_000]))
    values = (rng.integers(2**32, size=size) >> rng.integers(rng.integers(33), 33, size=size)).astype(np.uint32)
    contexts = rng.integers(rng.integers(1, 6), size=size)
    decoded, offsets = entropy.decode(entropy.encode(values, contexts, 6), 6, size)
    np.testing.assert_array_equal(decoded, values[np.argsort(contexts, kind="stable")])
    np.testing.assert_array_equal(np.diff(offsets), np.bincount(contexts, minlength=6))


def test_entropy_coding_is_near_the_entropy():
    shares = np.array([0.95, 0.03, 0.015, 0.005])
    values = np.random.default_rng(0).choice(4, 100_000, p=shares)
    assert 8 * len(entropy.encode_columns([values])) < 1.02 * len(values) * -(shares @ np.log2(shares))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("shape", [(), (0,), (500,), (40, 3), (7, 5, 4)])
def test_integers_round_trip(dtype, shape):
    rng = np.random.default_rng(0)
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for values in (
        rng.integers(low, high, shape, dtype, endpoint=True),
        np.full(shape, low, dtype),
        np.full(shape, high, dtype),
    ):
        np.testing.assert_array_equal(integers.decode(integers.encode(np.asarray(values)), shape).astype(dtype), values)


def test_positions_cost_what_their_gaps_do_in_any_type():
    positions = np.cumsum(np.random.default_rng(0).geometric(1 / 40, 10_000)) + 10**8
    assert integers.encode(positions) == integers.encode(positions.astype(np.int32))
    assert len(integers.encode(positions)) < 0.88 * len(positions)


@pytest.mark.parametrize("seed", range(10))
def test_text_round_trip(seed):
    rng = np.random.default_rng(seed)
    pieces = ["", "rs", "0", "007", "12", "9" * 18, "1" + "0" * 30, ":", "A", "\u00e9", "\0", "<DEL>", "ACGT" * 300]
    words = np.array(
        ["".join(pieces[i] for i in rng.integers(len(pieces), size=rng.integers(4))) for _ in range(seed * 40)], object
    )
    assert list(text.decode(text.encode(Strings.from_objects(words)), len(words)).to_objects()) == list(words)


def test_damaged_columns_are_refused_or_keep_their_size():
    rng = np.random.default_rng(0)
    words = Strings.from_objects(np.array([f"rs{number}x" for number in rng.integers(9999, size=50)], object))
    numbers, streams = unseal(text.encode(words))
    refused = 0
    for _ in range(600):
        which = rng.integers(2)
        inner_numbers, inner = unseal(streams[which])
        low = bytearray(inner[0])
        low[rng.integers(len(low))] = rng.integers(256)
        changed = [seal(inner_numbers, [low, *inner[1:]]) if i == which else own for i, own in enumerate(streams)]
        try:
            assert len(text.decode(seal(numbers, changed), 50)) == 50
        except CorruptChunkError:
            refused += 1
    assert refused > 200
    with pytest.raises(CorruptChunkError, match="larger"):
        integers.decode(seal([0, 2**50], [b"", b"", b""]), (100,))


@pytest.mark.parametrize(
    ("values", "codecs"),
    [
        (calls_of("mixed_ploidy", 50, 33), {"serializer": {"name": "zgeno.genotypes"}, "compressors": None}),
        (calls_of("phased", 50, 33)[:, :, 0] > 0, {"serializer": {"name": "zgeno.genotypes"}, "compressors": None}),
        (np.arange(1650).reshape(50, 33) - 9, {"serializer": {"name": "zgeno.integers"}, "compressors": None}),
        (np.arange(1650).reshape(50, 33).astype("T"), {"compressors": [{"name": "zgeno.text"}]}),
    ],
)
def test_zarr_writes_and_reads_with_the_registered_codecs(values, codecs, tmp_path):
    chunks = (16, 10, 2)[: values.ndim]
    zarr.create_array(tmp_path, shape=values.shape, dtype=values.dtype, chunks=chunks, **codecs)[:] = values
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], values)
