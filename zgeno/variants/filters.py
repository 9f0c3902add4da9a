"""Bounds on the statistics of a variant, and the count of what each leaves out."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from zgeno.errors import InputError, counted, unknown_name
from zgeno.kernels import Array
from zgeno.variants.dosages import Dosages

log = logging.getLogger(__name__)

ROUNDING = 1e-12  # so that 1 - 0.99 reaches 0.01
# Each one's name in messages, and the greatest that it can be asked to be.
STATISTICS = {
    "call_rate": ("call rate", 1),
    "maf": ("MAF", 0.5),
    "mac": ("minor allele count", np.inf),
    "af": ("ALT frequency", 1),
    "ac": ("ALT count", np.inf),
    "hwe": ("Hardy-Weinberg p", 1),
}


@dataclass(frozen=True)
class Bounds:
    """The least and the most of each statistic of a variant's alleles, by its name among STATISTICS."""

    least: dict[str, float]
    most: dict[str, float]

    @classmethod
    def of(cls, **given: float | None) -> Bounds:
        """From arguments such as `min_maf`."""
        limits: dict[str, dict[str, float]] = {"min": {}, "max": {}}
        for key, value in given.items():
            side, _, name = key.partition("_")
            if side not in limits or name not in STATISTICS or key == "max_hwe":
                raise unknown_name("threshold", key, [f"min_{own}" for own in STATISTICS])
            label, greatest = STATISTICS[name]
            if value is not None and not 0 <= value <= greatest:
                expected = "not be negative" if greatest == np.inf else f"be a share from 0 to {greatest}"
                raise InputError(f"The {side}imum {label} is {value}, but must {expected}.")
            if value is not None and (value or side == "max"):
                limits[side][name] = value
        return cls(*limits.values())

    def __bool__(self) -> bool:
        return bool(self.least or self.most)

    def passing(self, statistics: dict[str, Array], dropped: Counter[str]) -> Array:
        keep = np.ones(len(statistics["maf"]), bool)
        for name, (label, _) in STATISTICS.items():
            if name in self.least:
                drop(
                    keep,
                    statistics[name] < self.least[name] - ROUNDING * (name != "hwe"),
                    f"with {label} below {self.least[name]:g}",
                    dropped,
                )
            if name in self.most:
                drop(
                    keep,
                    statistics[name] > self.most[name] + ROUNDING,
                    f"with {label} above {self.most[name]:g}",
                    dropped,
                )
        return keep


@dataclass(frozen=True)
class Thresholds:
    """The two bounds that kinship, PCA and association put on their own markers."""

    min_maf: float
    min_call_rate: float

    def __post_init__(self) -> None:
        Bounds.of(**vars(self))

    def passing_markers(self, dosages: Dosages, dropped: Counter[str]) -> Array:
        """Markers that reach the thresholds, and at which two alleles were seen."""
        frequency = dosages.frequency
        statistics = {
            "maf": np.minimum(frequency, 1 - frequency),
            "call_rate": dosages.called / max(1, dosages.samples),
        }
        keep = Bounds.of(**vars(self)).passing(statistics, dropped)
        drop(keep, statistics["maf"] < ROUNDING, "monomorphic", dropped)
        return keep


def allele_statistics(total: Array, minor: Array, alt: Array) -> dict[str, Array]:
    """From the counts of each variant's called alleles: all, all but the commonest, and all but REF."""
    return {"mac": minor, "maf": minor / np.maximum(total, 1), "ac": alt, "af": alt / np.maximum(total, 1)}


def drop(keep: Array, failing: Array, reason: str, dropped: Counter[str]) -> None:
    """Clear `keep` where `failing`, counting each marker under the first reason that applies."""
    dropped[reason] += int(np.count_nonzero(keep & failing))
    keep &= ~failing


def describe_dropped(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)


def report_dropped(verb: str, kept: int, what: str, dropped: Counter[str]) -> None:
    reasons = describe_dropped(dropped)
    log.info("%s %s%s.", verb, counted(kept, what), reasons and f"; left out {reasons}")
