"""Reading markers among the analysed samples, and the filters that they must pass."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zgeno.kernels import Array
from zgeno.stats.association.designs import Design
from zgeno.stats.markers import Markers
from zgeno.stats.products import project
from zgeno.variants.dosages import AnyBlock, Dosages, alt_markers, runs_of
from zgeno.variants.evidence import MarkerPart
from zgeno.variants.filters import Bounds, Thresholds, drop
from zgeno.variants.parts import Cache

MOST_COVARIATE_R2 = 0.9999
RUN_ENTRIES = 1 << 21


class Batch(NamedTuple):
    """Markers as they were read, and those of them that were kept."""

    variant: Array
    allele: Array
    dosages: Dosages
    keep: Array
    markers: Markers  # the kept ones, centred
    products: Array  # theirs with the covariates, and with any further vectors


@dataclass(frozen=True)
class Sieve:
    """GEMMA's filters, and bounds on the minor allele."""

    min_maf: float
    min_call_rate: float
    min_mac: float = 0
    max_maf: float | None = None
    max_mac: float | None = None

    def __post_init__(self) -> None:
        Bounds.of(**vars(self))

    def passing(
        self, dosages: Dosages, vectors: Array, fixed: int, dropped: Counter[str]
    ) -> tuple[Array, Markers, Array]:
        """As the last three fields of a `Batch`. The first `fixed` vectors are the covariates."""
        keep = Thresholds(self.min_maf, self.min_call_rate).passing_markers(dosages, dropped)
        copies = dosages.called * dosages.ploidy
        minor, slack = np.minimum(dosages.total, copies - dosages.total), 1e-6
        drop(keep, minor < self.min_mac - slack, f"with minor allele count below {self.min_mac:g}", dropped)
        if self.max_maf is not None:
            drop(keep, minor > self.max_maf * copies + slack, f"with MAF above {self.max_maf:g}", dropped)
        if self.max_mac is not None:
            drop(keep, minor > self.max_mac + slack, f"with minor allele count above {self.max_mac:g}", dropped)
        drop(keep, dosages.sum_of_squares < 1e-6, "constant", dropped)
        markers = Markers.of(dosages, keep, dosages.mean, np.ones(len(keep)))
        products = project(markers, vectors) if vectors.shape[1] > 1 else np.zeros((len(markers.usual), 1))
        collinear = np.einsum("mc,mc->m", *[products[:, :fixed]] * 2) > MOST_COVARIATE_R2 * dosages.sum_of_squares[keep]
        dropped["collinear with the covariates"] += int(collinear.sum())
        if collinear.any():
            keep[keep] = ~collinear
            markers, products = Markers.of(dosages, keep, dosages.mean, np.ones(len(keep))), products[~collinear]
        return keep, markers, products

    def batches(
        self,
        design: Design,
        parts: Iterable[MarkerPart],
        cache: Cache | None,
        dropped: Counter[str],
        traits_too: bool = False,
    ) -> Iterator[Batch]:
        """Each ALT of the parts. No batch is empty."""
        vectors = np.hstack([design.covariates, design.traits]) if traits_too else design.covariates
        # Each batch has a cost that grows with the samples, so in a wide cohort it takes more entries.
        entries = min(max(RUN_ENTRIES, 128 * len(design.samples) * (not design.is_mixed)), 8 * RUN_ENTRIES)
        for part in parts:
            for places, block in part.blocks(cache):
                variants, alleles = alt_markers(block := analysed(design, block))
                for run in filter(len, runs_of(block, entries)):
                    own = slice(*np.searchsorted(variants, [run[0], run[-1] + 1]))
                    dosages = Dosages.of(block, variants[own], alleles[own])
                    kept = self.passing(dosages, vectors, design.covariates.shape[1], dropped)
                    if kept[0].any():
                        yield Batch(places[variants[own]], alleles[own], dosages, *kept)
                del block  # before the next is decoded


def cache_for(design: Design) -> Cache | None:
    """Beside large matrices, decoding a chunk again takes little of the time, and keeping it much of the memory."""
    return None if design.is_mixed and len(design.samples) > 3000 else {}


def analysed(design: Design, block: AnyBlock) -> AnyBlock:
    return block if len(design.samples) == block.samples else block.take_samples(design.samples)
