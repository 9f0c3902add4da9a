import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from zgeno import CorruptChunkError
from zgeno.codecs import fields, integers, planes, predicted, text
from zgeno.codecs.block import Block
from zgeno.codecs.cells import END_INTEGER, LEAST_INTEGER, MISSING_INTEGER, Cells, Kind
from zgeno.codecs.framing import seal, unseal
from zgeno.codecs.strings import Strings

ANY = (1 << 20,) * 3
ODD_FLOATS = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-45, 3.4e38, 1 / 3], np.float32).view(np.int32)
ODD_INTEGERS = np.array([-1, -2, LEAST_INTEGER, 2**31 - 1, 16383, 16384, -16384, -16385])


def bits(floats):
    return np.asarray(floats, np.float32).view(np.int32)


def awkward_cells(seed, calls=None):
    rng = np.random.default_rng(seed)
    kind = [Kind.INTEGER, Kind.FLOAT, Kind.TEXT, Kind.FLAG, Kind.INTEGER, Kind.FLOAT][seed % 6]
    variants = rng.choice([0, 1, 7, 60, 300], p=[0.05, 0.1, 0.15, 0.3, 0.4])
    samples = rng.choice([0, 1, 2, 17, 130], p=[0.02, 0.23, 0.15, 0.3, 0.3])
    variants, samples = calls or (variants, samples)
    widths = rng.choice(
        [[1], [3], [0, 1], [0] * 9 + [2], [2, 2, 2, 0, 7], [0, 1, 2, 3, 4, 5]][rng.integers(6)], variants
    )
    shape, words = (widths.sum(), samples), None
    spread = rng.choice([1, 3, 40, 3000, 2**30])
    values = [
        rng.integers(spread, size=shape),
        rng.integers(-spread, spread, shape) >> rng.integers(31, size=shape),
        rng.poisson(np.outer(rng.gamma(3, 5, shape[0]), rng.gamma(3, 1, samples))),
        rng.integers(LEAST_INTEGER, 2**31, 30)[rng.integers(30, size=shape)],
        np.tile(rng.integers(spread, size=samples), (shape[0], 1)),
        np.arange(shape[0] * samples).reshape(shape),
    ][rng.integers(6)]
    odd = rng.random(shape) < rng.choice([0, 0, 0.002, 0.3])
    if kind is Kind.INTEGER:
        values = np.where(odd, rng.choice(ODD_INTEGERS, shape), values)
    elif kind is Kind.FLOAT:
        values = np.where(odd, rng.choice(ODD_FLOATS, shape), bits(values / rng.choice([1, 100, 1e4, 7])))
    elif kind is Kind.TEXT:
        count = int(rng.choice([1, 5, values.size + 1]))
        values = values % count
        words = Strings.from_objects(np.array([f"w{n}" * (n % 3) for n in rng.integers(9999, size=count)], object))
    else:
        values = np.ones(shape)
    for mark in kind.missing, kind.end:
        values[rng.random(shape) < rng.choice([0, 0, 0, 0.01, 0.01, 0.6, 0.99, 1])] = mark
    return Cells(kind, widths.astype(np.int32), values.astype(np.int32), words)


def assert_same(cells, expected):
    assert cells.kind is expected.kind and cells.widths.dtype == np.int32 and cells.values.flags.c_contiguous
    cells, expected = cells.compacted(), expected.compacted()
    np.testing.assert_array_equal(cells.widths, expected.widths)
    np.testing.assert_array_equal(cells.values, expected.values, strict=True)
    if cells.kind is Kind.TEXT:
        assert list(cells.words.to_objects()) == list(expected.words.to_objects())


def round_trip(cells):
    chunk = fields.encode(cells)
    assert_same(fields.decode(chunk, (cells.variants, cells.samples, cells.width)), cells)
    return len(chunk)


def damaged(chunk, rng):
    """A chunk with one number or byte changed, perhaps in a chunk within it, and every checksum made right."""
    numbers, streams = unseal(chunk)
    filled = [index for index, stream in enumerate(streams) if len(stream)]
    if not filled or rng.random() < 0.2:
        which = rng.integers(len(numbers))
        numbers[which] = [0, 1, 3, 255, 2**31, 2**66, numbers[which] + 1, abs(numbers[which] - 1)][rng.integers(8)]
        return seal(numbers, streams)
    which = rng.choice(filled)
    try:
        streams[which] = damaged(streams[which], rng)
    except CorruptChunkError:
        stream = bytearray(streams[which])
        stream[rng.integers(len(stream))] ^= 1 << rng.integers(8)
        streams[which] = stream[: rng.integers(len(stream))] if rng.random() < 0.1 else stream
    return seal(numbers, streams)


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(planes, "_SEGMENT", 500)


@pytest.mark.parametrize("seed", range(240))
def test_awkward_cells_come_back_whole_and_in_runs(seed, short_segments):
    cells, rng = awkward_cells(seed), np.random.default_rng(seed)
    chunk, most = fields.encode(cells, leading=bool(seed % 5)), (cells.variants, cells.samples, cells.width)
    assert_same(fields.decode(chunk, most), cells)
    assert fields.is_leading(chunk) == bool(seed % 5)
    for _ in range(4):
        rows = slice(*sorted(rng.integers(cells.variants + 2, size=2)))
        assert_same(fields.decode(chunk, most, rows), cells.take_variants(rows))


def test_site_integers_keep_64_bits_only_if_they_need_them():
    values = np.array([5, MISSING_INTEGER, 2**40, END_INTEGER, -(2**63), 2**63 - 1, -1])
    round_trip(Cells.of_sites(Kind.INTEGER, values))
    decoded = fields.decode(fields.encode(Cells.of_sites(Kind.INTEGER, values[:2])), ANY)
    assert decoded.values.dtype == np.int32 and decoded.values.ravel().tolist() == [5, MISSING_INTEGER]


def test_site_chunks_cost_only_an_envelope_more_than_their_columns():
    rng = np.random.default_rng(0)
    for values in np.cumsum(rng.geometric(0.02, 5000)), rng.zipf(1.6, 5000) % 5000, rng.poisson(30000, 5000):
        assert round_trip(Cells.of_sites(Kind.INTEGER, values.astype(np.int32))) <= len(integers.encode(values)) + 24
    for words in [f"rs{n}" for n in rng.integers(10**8, size=5000)], rng.choice(list("ACGT"), 5000).tolist():
        strings = Strings.from_objects(np.array(words, object))
        assert round_trip(Cells.of_words(strings)) <= len(text.encode(strings)) + 24


@pytest.mark.parametrize("samples", [1, 50])
def test_decimals_and_few_values_cost_about_their_information(samples):
    rng = np.random.default_rng(0)
    shape, widths = (50_000 // samples, samples), np.ones(50_000 // samples, np.int32)
    decimals = rng.integers(-2048, 2048, shape) / 1000
    decimals.flat[::997], decimals.flat[::1009] = -0.0, np.nan
    assert 8 * round_trip(Cells(Kind.FLOAT, widths, bits(decimals))) < 12.3 * decimals.size
    assert 8 * round_trip(Cells(Kind.FLOAT, widths, bits(rng.integers(64, size=shape) / 63))) < 6.2 * decimals.size


def test_contexts_find_depth_repeats_and_earlier_places():
    rng = np.random.default_rng(0)
    ones = np.ones(400, np.int32)
    means = np.outer(rng.gamma(8, 1 / 8, 400), rng.gamma(8, 30 / 8, 500))
    depths = rng.poisson(means).astype(np.int32)
    alone = round_trip(Cells(Kind.INTEGER, ones, depths))
    assert 8 * alone < 1.05 * np.log2(2 * np.pi * np.e * means).sum() / 2
    assert round_trip(Cells(Kind.INTEGER, ones, np.repeat(depths[:20] % 40, 20, axis=0))) < 0.25 * alone
    assert round_trip(Cells(Kind.INTEGER, 2 * ones, np.hstack([depths, depths // 4]).reshape(-1, 500))) < 1.05 * alone


def test_nearly_empty_chunks_are_small():
    assert round_trip(Cells.absent(Kind.INTEGER, 2048, 1000)) < 24
    widths = np.zeros(2048, np.int32)
    widths[700] = 3
    assert round_trip(Cells(Kind.INTEGER, widths, np.full((3, 1000), END_INTEGER, np.int32))) < 100


def test_chunks_beyond_their_limits_are_refused():
    chunk = fields.encode(Cells(Kind.INTEGER, np.array([1, 1, 3], np.int32), np.zeros((5, 4), np.int32)))
    for most in (2, 4, 3), (3, 3, 3), (3, 4, 2):
        with pytest.raises(CorruptChunkError, match="larger"):
            fields.decode(chunk, most)


@pytest.mark.parametrize("seed", range(60))
def test_damaged_chunks_are_refused_or_well_formed(seed, short_segments):
    cells, rng = awkward_cells(seed), np.random.default_rng(seed)
    chunk, most = fields.encode(cells), (cells.variants + 1, cells.samples + 1, cells.width + 1)
    for _ in range(50):
        try:
            decoded = fields.decode(damaged(chunk, rng), most, slice(rng.integers(2) * cells.variants // 2, None))
        except CorruptChunkError:
            continue
        assert len(decoded.values) == decoded.widths.sum() and decoded.widths.min(initial=0) >= 0
        assert decoded.variants <= most[0] and decoded.samples <= most[1] and decoded.width <= most[2]
        if decoded.kind is Kind.TEXT:
            decoded.words.take(decoded.values[decoded.known])


def read_calls(seed, variants, samples, alleles=2):
    """Diploid genotypes, and fields that follow from simulated reads."""
    rng = np.random.default_rng(seed)
    calls = np.sort(rng.integers(alleles, size=(variants, samples, 2)), axis=2)
    shares = np.eye(alleles)[calls].mean(axis=2)
    depths = rng.multinomial(rng.poisson(25, (variants, samples)), shares)
    pairs = np.array([(a, b) for b in range(alleles) for a in range(b + 1)])
    prices = np.array([30, 3, 0])[np.eye(alleles, dtype=int)[pairs].sum(axis=1)]
    likelihoods = depths @ prices.T
    likelihoods -= likelihoods.min(axis=2, keepdims=True)
    forward, total = rng.binomial(depths, 0.5), depths.sum(axis=2, keepdims=True)
    lists = {"AD": depths, "ADF": forward, "ADR": depths - forward, "DP": total, "PL": likelihoods}
    lists |= {"MIN_DP": total - rng.integers(2, size=total.shape), "GQ": np.sort(likelihoods)[..., 1:2].clip(0, 99)}
    return calls, {
        key: Cells(
            Kind.INTEGER,
            np.full(variants, own.shape[2], np.int32),
            own.transpose(0, 2, 1).reshape(-1, samples).astype(np.int32, order="C"),
        )
        for key, own in lists.items()
    }


def decode_predicted(key, chunk, calls, others, rows=slice(None)):
    def other(wanted):
        assert predicted.KEYS.index(wanted) < predicted.KEYS.index(key)
        return others[wanted].take_variants(rows) if wanted in others else None

    return predicted.decode(key, chunk, (300, 300, 30), rows, lambda: Block.from_dense(calls[rows]), other)


@pytest.mark.parametrize("alleles", [2, 4])
def test_fields_that_follow_from_others_cost_little(alleles, monkeypatch):
    monkeypatch.setattr(predicted, "_TRIAL_CALLS", 3000)
    calls, others = read_calls(0, 200, 100, alleles)
    for key, share in {"AD": 0.95, "ADF": 0.9, "ADR": 0.01, "DP": 0.01, "MIN_DP": 0.3, "PL": 0.1, "GQ": 0.01}.items():
        chunk = predicted.encode(key, others[key], Block.from_dense(calls), others.get)
        assert len(chunk) < share * len(fields.encode(others[key])), key
        for rows in slice(None), slice(33, 90):
            assert_same(decode_predicted(key, chunk, calls, others, rows), others[key].take_variants(rows))


@pytest.mark.parametrize("seed", range(60))
def test_every_rule_is_lossless_whatever_the_other_fields_hold(seed, short_segments):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 9, 40]), rng.choice([1, 3, 35])
    calls = rng.integers(-2, rng.choice([2, 4, 30000]), (*shape, rng.integers(1, 4)))
    kinds = rng.choice(6, len(predicted.KEYS), p=[0.8, 0.1, 0.05, 0.05, 0, 0])
    others = {
        key: awkward_cells(6 * rng.integers(9999) + kind, shape)
        for key, kind in zip(predicted.KEYS, kinds, strict=True)
    }
    block = Block.from_dense(calls)
    for key, cells in list(others.items())[::-1]:
        others.pop(key if rng.random() < 0.9 else "AD", None)
        chunk = predicted.encode(key, cells, block, others.get)
        assert len(chunk) <= len(fields.encode(cells)) + 12
        assert_same(decode_predicted(key, chunk, calls, others), cells)
        for rule in predicted._RULES[key]:
            needed, rows = predicted._needed(rule, cells, others.get), slice(shape[0] // 3, None)
            if needed is not None:
                chunk = predicted._encode(rule, rng.integers(4096), cells, lambda: block, needed)
                assert_same(decode_predicted(key, chunk, calls, others, rows), cells.take_variants(rows))


def test_predicted_chunks_refuse_damage_and_the_wrong_company():
    calls, others = read_calls(0, 30, 40, 3)
    rng = np.random.default_rng(0)
    chunks = {key: predicted.encode(key, cells, Block.from_dense(calls), others.get) for key, cells in others.items()}
    for key, company in ("DP", {}), ("DP", {"AD": others["AD"].take_samples(slice(5))}), ("AD", others):
        with pytest.raises(CorruptChunkError):
            decode_predicted(key, chunks["DP"], calls, company)
    with pytest.raises(CorruptChunkError, match="genotypes"):
        decode_predicted("AD", chunks["AD"], calls[:, :5], others)
    for key, chunk in chunks.items():
        for _ in range(100):
            with contextlib.suppress(CorruptChunkError):
                decoded = decode_predicted(key, damaged(chunk, rng), calls, others)
                assert len(decoded.values) == decoded.widths.sum()


def test_kernels_write_and_read_the_same_bytes_without_vector_instructions(tmp_path):
    cells = read_calls(0, 300, 100)[1]["PL"]
    cells.values[::7, ::9] <<= 20
    (tmp_path / "chunk").write_bytes(fields.encode(cells))
    script = (
        "from zgeno.codecs import fields; import sys; chunk = open(sys.argv[1], 'rb').read();"
        "assert fields.encode(fields.decode(chunk, (300, 100, 3))) == chunk"
    )
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script, tmp_path / "chunk"], env=plain, check=True)
