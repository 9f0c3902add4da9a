import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.zoo import KINDS, calls_of
from zgeno import CorruptChunkError
from zgeno.codecs import genotypes, parents
from zgeno.codecs.bitmaps import Bitmaps
from zgeno.codecs.block import Block, join_samples, join_variants
from zgeno.codecs.framing import seal, unseal

SHAPES = [(1, 1), (3, 2), (40, 31), (64, 64), (300, 65), (700, 260)]


@pytest.fixture(params=[genotypes.PBWT, genotypes.PARENTS])
def mode(request, monkeypatch):
    monkeypatch.setattr(
        genotypes, "_encode_common", lambda block, rows: genotypes._encode_as(request.param, block, rows)
    )
    return request.param


@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(kind, mode):
    for seed, shape in enumerate(SHAPES):
        calls = calls_of(kind, *shape, seed)
        chunk = genotypes.encode(Block.from_dense(calls))
        block = genotypes.decode(chunk, calls.shape)
        assert unseal(chunk)[0][3] == mode
        np.testing.assert_array_equal(block.to_dense(), calls)
        assert genotypes.encode(block) == chunk  # although its carriers now come in another order
        counts = genotypes.decode(chunk, calls.shape, carriers=False).allele_counts(3)
        np.testing.assert_array_equal(counts, [[np.sum(row == allele) for allele in range(3)] for row in calls])


@pytest.mark.parametrize("shape", [(0, 5, 2), (4, 0, 2), (6, 700, 100), (5, 40_000, 2), (30, 9, 5)])
def test_any_values_in_any_shape(shape, mode):
    calls = np.random.default_rng(1).choice([-2, -1, 0, 0, 0, 1, 127, 128, 32767], shape)
    np.testing.assert_array_equal(genotypes.decode(genotypes.encode(Block.from_dense(calls)), shape).to_dense(), calls)


@pytest.mark.parametrize(("kind", "expected"), [("phased", genotypes.PBWT), ("unphased", genotypes.PARENTS)])
def test_each_chunk_gets_the_mode_that_suits_it(kind, expected):
    rng = np.random.default_rng(0)
    founders = rng.random((400, 60)) < 0.3
    if kind == "unphased":
        founders = founders[rng.integers(40, size=400)]  # linked to variants that are not their neighbours
    calls = founders[:, rng.integers(60, size=(500, 2))].astype(np.int8)
    calls = np.sort(calls) if kind == "unphased" else calls
    assert unseal(genotypes.encode(Block.from_dense(calls)))[0][3] == expected


def test_processors_without_special_instructions_decode_the_same(tmp_path):
    calls = calls_of("missing", 60, 200)
    block = Block.from_dense(calls)
    rows = np.flatnonzero(block.allele >= 0)
    script = (
        "import sys, numpy as np; from tests.zoo import calls_of; from zgeno.codecs import block, parents\n"
        "b = block.Block.from_dense(calls_of('missing', 60, 200))\n"
        "parents.decode(sys.stdin.buffer.read(), b, np.flatnonzero(b.allele >= 0))\n"
        "sys.stdout.buffer.write(b.to_dense().tobytes())"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    stream, root = parents.encode(block, rows), Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script], input=stream, env=generic, cwd=root, stdout=subprocess.PIPE, check=True
    )
    assert done.stdout == calls.tobytes()


def test_any_changed_or_lost_byte_is_refused():
    calls = calls_of("missing", 30, 20)
    chunk = genotypes.encode(Block.from_dense(calls))
    for position in range(len(chunk)):
        for damaged in (chunk[:position], chunk[:position] + bytes([chunk[position] ^ 4]) + chunk[position + 1 :]):
            with pytest.raises(CorruptChunkError):
                genotypes.decode(damaged, calls.shape)


def test_damage_under_a_right_checksum_is_refused_or_stays_in_bounds(mode):
    rng, calls = np.random.default_rng(2), calls_of("mixed_ploidy", 60, 70)
    numbers, streams = unseal(genotypes.encode(Block.from_dense(calls)))
    refused = 0
    for _ in range(1500):
        changed, own = list(numbers), [bytearray(stream) for stream in streams]
        if rng.random() < 0.15:
            changed[rng.integers(6)] = int(rng.choice([0, 1, 2, 50, 2**40]))
        else:
            stream = own[rng.integers(3)]
            stream[rng.integers(len(stream))] = rng.integers(256)
        try:
            block = genotypes.decode(seal(changed, own), calls.shape)
        except CorruptChunkError:
            refused += 1
        else:
            assert block.carriers.max(initial=0) < block.slots <= calls[0].size
    assert refused > 1000


@pytest.mark.parametrize("kind", KINDS)
def test_block_operations_match_numpy(kind):
    rng, calls = np.random.default_rng(3), calls_of(kind, 50, 45)
    block = Block.from_dense(calls)
    variants, samples = rng.integers(50, size=70), rng.permutation(45)[:20]
    np.testing.assert_array_equal(block.take_variants(variants).to_dense(), calls[variants])
    np.testing.assert_array_equal(block.take_samples(samples).to_dense(), calls[:, samples])
    np.testing.assert_array_equal(np.hstack([own.to_dense() for own in block.split_samples(7)]), calls)
    tiles = [Block.from_dense(calls[:, start : start + 7]) for start in range(0, 45, 7)]
    np.testing.assert_array_equal(join_samples(tiles).to_dense(), calls)
    np.testing.assert_array_equal(join_samples(tiles).allele_counts(4), block.allele_counts(4))
    haploid = np.pad(calls[:, :, :1], [(0, 0), (0, 0), (0, calls.shape[2] - 1)], constant_values=-2)
    narrow = Block.from_dense(calls[:, :, :1])
    np.testing.assert_array_equal(join_variants([narrow, block]).to_dense(), np.vstack([haploid, calls]))
    np.testing.assert_array_equal(join_samples([narrow, block]).to_dense(), np.hstack([haploid, calls]))


@pytest.mark.parametrize("samples", [1, 64, 333])
@pytest.mark.parametrize("kind", KINDS)
def test_bitmaps_give_back_any_run_of_variants(kind, samples):
    calls = calls_of(kind, 50, 333)[:, :samples]
    bitmaps = Bitmaps.of(Block.from_dense(calls))
    for run in np.split(np.arange(50), [1, 20]):
        np.testing.assert_array_equal(bitmaps.take_variants(run).to_dense(), calls[run])
