"""Dosages of 0, 1 and 2 packed five to a byte, and multiplied by looking each byte up in a table of its 243 sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zgeno.arrays import aligned_zeros
from zgeno.kernels import Array, add_scaled_16, bare_kernel, kernel, move, uint64
from zgeno.stats.products import PANEL
from zgeno.variants.dosages import Dosages

_DIGITS, _CODES = 5, 3**5
_MOST_ROWS = 8192  # summed at once, so that they stay in cache


class Ternary(NamedTuple):
    """A (markers, samples) matrix, packed along each axis, so that either product only reads its tables."""

    of_samples: Array  # uint8 (samples / 5, markers)
    of_markers: Array  # uint8 (markers / 5, samples)
    rows: Array  # each marker's place among the digits of `of_markers`

    @classmethod
    def of(cls, dosages: Dosages, markers: Array) -> Ternary:
        """With 0 for a missing call. `are_whole` must hold of the markers."""
        of_samples = np.empty((len(markers), -(-dosages.samples // _DIGITS)), np.uint8)
        of_markers = np.zeros((-(-len(markers) // _DIGITS), dosages.samples), np.uint8)
        _pack(dosages, markers, of_samples, of_markers)
        return cls(of_samples.T, of_markers, np.arange(len(markers)))

    @classmethod
    def join(cls, pieces: Sequence[Ternary]) -> Ternary:
        starts = np.cumsum([0, *(_DIGITS * len(own.of_markers) for own in pieces)])
        of_samples = np.empty((len(pieces[0].of_samples), sum(len(own.rows) for own in pieces)), np.uint8)
        return cls(
            np.concatenate([own.of_samples for own in pieces], axis=1, out=of_samples),
            np.concatenate([own.of_markers for own in pieces]),
            np.concatenate([own.rows + start for own, start in zip(pieces, starts, strict=False)]),
        )

    def project(self, vectors: Array, dtype: type) -> Array:
        """matrix @ vectors."""
        return _product(self.of_samples, slice(len(vectors)), vectors, dtype)

    def combine(self, weights: Array, dtype: type) -> Array:
        """matrix.T @ weights."""
        return _product(self.of_markers, self.rows, weights, dtype)


def _product(codes: Array, digits: Array | slice, factors: Array, dtype: type) -> Array:
    products, tables = np.empty((codes.shape[1], factors.shape[1])), aligned_zeros(2 * _CODES, PANEL, dtype)
    for start in range(0, factors.shape[1], PANEL):
        own = factors[:, start : start + PANEL]
        panel, sums = (aligned_zeros(rows, PANEL, dtype) for rows in (_DIGITS * (len(codes) + 1), len(products)))
        panel[digits, : own.shape[1]] = own
        _multiply(codes, panel, tables, sums)
        products[:, start : start + PANEL] = sums[:, : own.shape[1]]
    return products


@kernel
def are_whole(dosages: Dosages, markers: Array) -> Array:
    """Whether each of the markers has no dosage but 0, 1, 2 and NaN."""
    whole = np.empty(markers.size, np.bool_)
    for place, marker in enumerate(markers):
        values, others = dosages.value[dosages.first[marker] : dosages.first[marker + 1]], 0
        for entry in range(values.size):
            others += _is_other(values[entry])
        whole[place] = not (others or _is_other(dosages.usual[marker]))
    return whole


@bare_kernel
def _is_other(dosage: float) -> bool:
    return (dosage != 0) & (dosage != 1) & (dosage != 2) & (dosage == dosage)


@kernel
def _pack(dosages: Dosages, markers: Array, of_samples: Array, of_markers: Array) -> None:
    own, samples, values = np.zeros(_DIGITS * of_samples.shape[1], np.uint8), dosages.sample, dosages.value
    for place, marker in enumerate(markers):
        own[: dosages.samples] = dosages.usual[marker] if dosages.usual[marker] > 0 else 0
        for entry in range(uint64(dosages.first[marker]), uint64(dosages.first[marker + 1])):
            own[samples[entry]] = (values[entry] > 0) + (values[entry] > 1)
        codes, factor = of_markers[place // _DIGITS], np.uint8(3 ** (place % _DIGITS))
        for sample in range(codes.size):
            codes[sample] += own[sample] * factor
        codes = of_samples[place]
        for code in range(codes.size):
            at = _DIGITS * code
            codes[code] = own[at] + 3 * own[at + 1] + 9 * own[at + 2] + 27 * own[at + 3] + 81 * own[at + 4]


@bare_kernel
def _multiply(codes: Array, panel: Array, tables: Array, sums: Array) -> None:
    """Two tables at a time. A last one without a partner is paired with the zeros that end the panel."""
    span = -(-len(sums) // -(-len(sums) // _MOST_ROWS))
    for start in range(0, len(sums), span):
        for group in range(0, len(codes), 2):
            for side in range(2):
                top, step = side * _CODES, 1
                for digit in range(_DIGITS * (group + side), _DIGITS * (group + side + 1)):
                    for code in range(top + step, top + 3 * step):
                        move(tables, PANEL * code, tables, PANEL * (code - step), PANEL)
                        add_scaled_16(tables, code, panel, digit, 1)
                    step *= 3
            first, second = codes[group], codes[min(group + 1, len(codes) - 1)]
            for row in range(uint64(start), uint64(min(start + span, len(sums)))):
                one, other = first[row], second[row]
                add_scaled_16(sums, row, tables, one, 1)
                add_scaled_16(sums, row, tables, _CODES + other, 1)
