"""What kinship and PCA read of a dataset, and how each method scales it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.stats.markers import Markers, autosomal
from zgeno.store.cluster import active_client
from zgeno.variants import columns
from zgeno.variants.dosages import Dosages, runs_of
from zgeno.variants.evidence import Evidence, MarkerPart
from zgeno.variants.filters import Thresholds, describe_dropped, drop, report_dropped
from zgeno.variants.schema import SAMPLES
from zgeno.variants.views import fetch_together, view_of

MOST_CARRIERS = 1 << 24  # made into markers at once, at up to 24 bytes each
_RUN_MARKERS = 2048  # common ones, which fill a slab for BLAS; longer runs only leave the cache


def dosages_in(parts: Iterable[MarkerPart], most: int | None = None) -> Iterator[tuple[Array, Dosages]]:
    """Runs of variants' places in the dataset, with their dosages: about `most` entries at a time."""
    for part in parts:
        for variants, block in part.blocks():
            for own in runs_of(block, most or min(MOST_CARRIERS, _RUN_MARKERS * max(512, block.samples))):
                yield variants[own], Dosages.of(block, own)


def mark_called(dosages: Dosages, keep: Array, called: Array) -> None:
    """Flag the samples that have a call at any of the kept markers."""
    if called.all() or (dosages.called[keep] == dosages.samples).any():
        called[:] = True
    else:
        called |= Markers.of_absences(dosages, keep).sample_sums() < np.count_nonzero(keep)


@dataclass(frozen=True)
class Scaling:
    """Which markers a method keeps, and how it standardises them."""

    method: str
    thresholds: Thresholds

    def markers(self, dosages: Dosages, dropped: Counter[str]) -> tuple[Array, Markers]:
        keep, scale = self.scales(dosages, dropped)
        return keep, Markers.of(dosages, keep, dosages.mean, scale)

    def scales(self, dosages: Dosages, dropped: Counter[str]) -> tuple[Array, Array]:
        keep = self.thresholds.passing_markers(dosages, dropped)
        if self.method in ("gcta", "patterson"):
            variance = dosages.mean * (1 - dosages.frequency)
        else:
            drop(keep, dosages.sum_of_squares < 1e-6, "constant", dropped)
            variance = dosages.sum_of_squares / dosages.samples if self.method == "standardized" else np.ones(len(keep))
        return keep, np.where(keep, variance, 1) ** -0.5


@dataclass(frozen=True, eq=False)
class MarkerPlan:
    """The parts of a dataset that kinship or PCA reads."""

    evidence: Evidence
    wanted: Array | None  # ascending variants, unless all are
    scaling: Scaling
    dropped: Counter[str]  # before any genotype is read
    options: dict[str, Any]  # as a result records them

    @classmethod
    def of(
        cls,
        ds: xr.Dataset,
        method: str,
        thresholds: Thresholds,
        autosomes: int | None,
        all_contigs: bool,
        use: str | None,
    ) -> MarkerPlan:
        samples, dropped = columns.genotypes(ds).sizes[SAMPLES], Counter[str]()
        if samples < 2:
            raise InputError(f"Kinship and PCA need at least two samples, but the dataset has {samples}.")
        evidence = Evidence.of(ds, use)
        if not (evidence.source or active_client()) and (view := view_of(columns.genotypes(ds))):
            fetch_together([view], np.arange(min(1, view.shape[0])))  # the first stripes arrive with the contigs
        wanted = None if all_contigs else autosomal(ds, columns.contigs(ds), autosomes, dropped)
        wanted = None if wanted is None or wanted.all() else np.flatnonzero(wanted)
        options = {**vars(thresholds), "prune": 0, "all_contigs": int(all_contigs)}  # netCDF has no booleans
        options |= {} if autosomes is None else {"autosomes": autosomes}
        return cls(evidence, wanted, Scaling(method, thresholds), dropped, options)

    @cached_property
    def samples(self) -> int:
        return columns.genotypes(self.evidence.ds).sizes[SAMPLES]

    @cached_property
    def parts(self) -> list[MarkerPart]:
        return self.evidence.parts(self.wanted)

    @property
    def method(self) -> str:
        return self.scaling.method

    def attributes(self, markers: int) -> dict[str, Any]:
        return {"method": self.method, "markers": markers, "used": self.evidence.used, **self.options}

    def report(self, markers: int, dropped: Counter[str]) -> None:
        report_markers(markers, self.dropped + dropped)


def report_markers(markers: int, dropped: Counter[str], verb: str = "Used") -> None:
    """Say how many markers were used, or refuse if none was."""
    if not markers:
        elsewhere = any("autosome" in reason for reason in dropped)
        advice = " To use every contig, pass --all-contigs (all_contigs=True)." * elsewhere
        raise InputError(f"No variant is left to use: {describe_dropped(dropped) or 'the dataset has none'}.{advice}")
    report_dropped(verb, markers, "variants", dropped)
