"""The archive codec: a per-sample field as what is left after predicting it from others of the same calls.

A *rule* edits each call's list reversibly, using only that call's genotype and other fields, and the field codec
takes what is left. So a run of variants needs the others at no variant outside the run.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import cache, partial

import numpy as np

from zgeno.codecs import fields, guesses
from zgeno.codecs.block import PADDING, Block
from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.framing import Bytes, require, seal, unseal
from zgeno.codecs.guesses import MOST_PRICE, MOST_READS, PHRED_UNIT
from zgeno.kernels import Array


class _Rule(IntEnum):
    NONE = 0
    CALLED_ALLELES = 1
    HALF_OF_AD = 2
    REST_OF_AD = 3
    SUM_OF_AD = 4
    SAME_AS_DP = 5
    CALLED_GENOTYPE = 6
    READS = 7
    READS_OF_CARRIERS = 8
    GAP_IN_PL = 9


# The rules that each key may take. They need only keys that come before it.
_RULES = {
    "AD": (_Rule.CALLED_ALLELES,),
    "ADF": (_Rule.CALLED_ALLELES, _Rule.HALF_OF_AD),
    "ADR": (_Rule.CALLED_ALLELES, _Rule.REST_OF_AD),
    "DP": (_Rule.SUM_OF_AD,),
    "MIN_DP": (_Rule.SAME_AS_DP,),
    "PL": (_Rule.CALLED_GENOTYPE, _Rule.READS, _Rule.READS_OF_CARRIERS),
    "GQ": (_Rule.GAP_IN_PL,),
    "GL": (_Rule.CALLED_GENOTYPE,),
    "GP": (_Rule.CALLED_GENOTYPE,),
}
_NEEDS = {
    _Rule.HALF_OF_AD: ("AD",),
    _Rule.REST_OF_AD: ("AD", "ADF"),
    _Rule.SUM_OF_AD: ("AD",),
    _Rule.SAME_AS_DP: ("DP",),
    _Rule.READS: ("AD",),
    _Rule.READS_OF_CARRIERS: ("AD",),
    _Rule.GAP_IN_PL: ("PL",),
}
_TRIAL_CALLS, _TRIAL_RUNS = 1 << 16, 8

# The FORMAT keys that are worth predicting.
KEYS = tuple(_RULES)


def encode(key: str, cells: Cells, genotypes: Block, other: Callable[[str], Cells | None]) -> bytes:
    """Code the cells of one of KEYS. `other` gives another key's cells at the same calls, if there are any."""
    other, picked = cache(other), _trial_variants(cells)
    trial, calls = cells.take_variants(picked), cache(partial(genotypes.take_variants, picked))
    tried = []
    for rule in (_Rule.NONE, *_RULES[key]):
        needed = _needed(rule, cells, other)
        if needed is not None:
            some = [own.take_variants(picked) for own in needed]
            price = _fit_price(rule, trial, calls(), some[0]) if rule in (_Rule.READS, _Rule.READS_OF_CARRIERS) else 0
            chunk = _encode(rule, price, trial, calls, some)
            tried.append((len(chunk), rule, price, needed, chunk))
    _, rule, price, needed, chunk = min(tried)
    return chunk if trial.variants == cells.variants else _encode(rule, price, cells, lambda: genotypes, needed)


def decode(
    key: str,
    chunk: Bytes,
    most: tuple[int, int, int],
    rows: slice,
    genotypes: Callable[[], Block],
    other: Callable[[str], Cells | None],
) -> Cells:
    """Check a chunk and decode a run of its variants. `genotypes` and `other` give just that run."""
    numbers, streams = unseal(chunk)
    require(len(numbers) == 2 and len(streams) == 1, "it is not a predicted chunk")
    require(numbers[0] in (_Rule.NONE, *_RULES.get(key, ())) and numbers[1] <= MOST_PRICE, "its rule is unknown")
    cells, rule = fields.decode(streams[0], most, rows), _Rule(numbers[0])
    if cells.values.size:
        needed = _needed(rule, cells, other)
        require(needed is not None, "it does not fit the fields that predict it")
        for edit in reversed(_edits(rule, numbers[1], cells, genotypes, needed or [])):
            edit(1)
    return cells


def _trial_variants(cells: Cells) -> Array:
    """Runs that are spread over the variants with the field, or all variants if there are few."""
    present, run = np.flatnonzero(cells.widths), max(2, _TRIAL_CALLS // (_TRIAL_RUNS * max(1, cells.samples)))
    if len(present) <= 2 * _TRIAL_RUNS * run:
        return np.arange(cells.variants)
    return present[
        np.add.outer(np.arange(_TRIAL_RUNS) * (len(present) - run) // (_TRIAL_RUNS - 1), np.arange(run)).ravel()
    ]


def _needed(rule: _Rule, cells: Cells, other: Callable[[str], Cells | None]) -> list[Cells] | None:
    """The other fields that a rule needs, or None if it does not apply."""
    if rule is _Rule.NONE:
        return []
    kinds = (Kind.INTEGER, Kind.FLOAT) if rule is _Rule.CALLED_GENOTYPE else (Kind.INTEGER,)
    if cells.kind not in kinds or cells.values.dtype != np.int32:
        return None
    needed = []
    for own in map(other, _NEEDS.get(rule, ())):
        if own is None or own.kind is not Kind.INTEGER or own.values.dtype != np.int32:
            return None
        if (own.variants, own.samples) != (cells.variants, cells.samples):
            return None
        needed.append(replace(own, values=np.require(own.values, requirements=["C", "W"])))
    return needed


def _encode(rule: _Rule, price: int, cells: Cells, genotypes: Callable[[], Block], needed: list[Cells]) -> bytes:
    if rule is not _Rule.NONE and cells.values.size:
        cells = replace(cells, values=cells.values.copy())
        for edit in _edits(rule, price, cells, genotypes, needed):
            edit(-1)
    return seal([rule, price], [fields.encode(cells)])


def _edits(
    rule: _Rule, price: int, cells: Cells, genotypes: Callable[[], Block], needed: list[Cells]
) -> list[Callable[[int], None]]:
    """A rule's edits to the values of `cells`, in order. Each is made when given -1, and undone when given 1."""
    values, first = cells.values, cells.first

    def swap(place: int, others: Array) -> Callable[[int], None]:
        return lambda _: guesses.swap(values, first, place, others)

    def shift(place: int | None, guess: Callable[[], Array]) -> Callable[[int], None]:
        planes = np.arange(len(values)) if place is None else np.where(cells.widths > place, first[:-1] + place, -1)
        return lambda sign: guesses.shift(values, planes, guess(), sign)

    match rule:
        case _Rule.CALLED_ALLELES:
            low, high, _ = guesses.called(_dense(genotypes(), cells))
            mixed = low < high
            return [
                swap(0, low),
                swap(1, high * mixed),
                shift(0, lambda: -guesses.totals(values, first, 1)),
                shift(1, lambda: (values.take(first[:-1], axis=0, mode="clip").clip(0, MOST_READS) >> 1) * mixed),
            ]
        case _Rule.HALF_OF_AD:
            return [shift(None, lambda: _aligned(needed[0], cells) >> 1)]
        case _Rule.REST_OF_AD:
            return [shift(None, lambda: _aligned(needed[0], cells) - _aligned(needed[1], cells))]
        case _Rule.SUM_OF_AD | _Rule.SAME_AS_DP:
            return [shift(0, lambda: guesses.totals(needed[0].values, needed[0].first, 0))]
        case _Rule.CALLED_GENOTYPE:
            return [swap(0, guesses.called(_dense(genotypes(), cells))[2])]
        case _Rule.READS | _Rule.READS_OF_CARRIERS:
            guess, places = _likelihoods(rule, price, cells, genotypes(), needed[0])
            return [shift(None, lambda: guess), swap(0, places)]
        case _Rule.GAP_IN_PL:
            return [shift(0, lambda: guesses.qualities(needed[0].values, needed[0].first))]
    return []


def _dense(genotypes: Block, cells: Cells) -> Array:
    require((genotypes.variants, genotypes.samples) == (cells.variants, cells.samples), "it does not fit its genotypes")
    return genotypes.to_dense()


def _aligned(own: Cells, cells: Cells) -> Array:
    """The reads of one field at the planes of another, or 0 where it has none."""
    variants, places = cells.places()
    reads, shared = np.zeros_like(cells.values), places < own.widths[variants]
    reads[shared] = own.values[(own.first[variants] + places)[shared]].clip(0, MOST_READS)
    return reads


def _likelihoods(rule: _Rule, price: int, cells: Cells, genotypes: Block, depths: Cells) -> tuple[Array, Array]:
    """A guess of every value, and the place of each call's genotype."""
    calls = _dense(genotypes, cells)
    low, high, places = guesses.called(calls)
    # Joint callers copy the likelihoods of reference calls from blocks of sites, so these may not follow the depths.
    skipped = high == 0 if rule is _Rule.READS_OF_CARRIERS else False
    low[skipped | (calls[:, :, 1:2] == PADDING).all(axis=2)] = -1
    return guesses.likelihoods(cells.first, depths.values, depths.first, low, high, price), places


def _fit_price(rule: _Rule, cells: Cells, genotypes: Block, depths: Cells) -> int:
    """The price of a read at which guesses are right on average. They are close to linear in it."""
    cheap, dear = (_likelihoods(rule, phreds * PHRED_UNIT, cells, genotypes, depths)[0] for phreds in (20, 40))
    used = (cheap < dear) & (cells.values >= 0)
    excess, slope = (float((own[used] - cheap[used]).sum(dtype=np.int64)) for own in (cells.values, dear))
    return min(max(round((20 + 20 * excess / max(slope, 1)) * PHRED_UNIT), 0), MOST_PRICE)
