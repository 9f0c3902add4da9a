"""Thresholds on frequency and call rate, and the count of what each leaves out."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass

import numpy as np

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.variants.dosages import Dosages

log = logging.getLogger(__name__)

_ROUNDING = 1e-12  # so that 1 - 0.99 reaches 0.01


@dataclass(frozen=True)
class Thresholds:
    min_maf: float
    min_call_rate: float

    def __post_init__(self) -> None:
        for name, value, most in (("MAF", self.min_maf, 0.5), ("call rate", self.min_call_rate, 1)):
            if not 0 <= value <= most:
                raise InputError(f"The minimum {name} is {value}, but must be a share from 0 to {most}.")

    def passing(self, maf: Array, call_rate: Array, dropped: Counter[str]) -> Array:
        keep = np.ones(len(maf), bool)
        drop(
            keep, call_rate < self.min_call_rate - _ROUNDING, f"with a call rate below {self.min_call_rate:g}", dropped
        )
        drop(keep, maf < self.min_maf - _ROUNDING, f"with MAF below {self.min_maf:g}", dropped)
        return keep

    def passing_markers(self, dosages: Dosages, dropped: Counter[str]) -> Array:
        """Markers that reach the thresholds, and at which two alleles were seen."""
        frequency = dosages.frequency
        maf = np.minimum(frequency, 1 - frequency)
        keep = self.passing(maf, dosages.called / max(1, dosages.samples), dropped)
        drop(keep, maf < _ROUNDING, "monomorphic", dropped)
        return keep


def drop(keep: Array, failing: Array, reason: str, dropped: Counter[str]) -> None:
    """Clear `keep` where `failing`, counting each marker under the first reason that applies."""
    dropped[reason] += int(np.count_nonzero(keep & failing))
    keep &= ~failing


def describe_dropped(dropped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)


def report_dropped(verb: str, kept: int, what: str, dropped: Counter[str]) -> None:
    reasons = describe_dropped(dropped)
    log.info("%s %s %s%s.", verb, f"{kept:,}", what, reasons and f"; left out {reasons}")
