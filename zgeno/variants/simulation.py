"""A small simulated cohort with population structure, linkage and one planted causal variant."""

from __future__ import annotations

from dataclasses import dataclass
from typing import IO

import numpy as np

from zgeno.kernels import Array

POPULATIONS = ("north", "south", "island")
_FOUNDERS = 24  # haplotypes in each population
_FST = 0.08
_SWITCH_RATE = 0.01  # between founders, at each variant
_CAUSAL_SHARE, _POLYGENIC_SHARE = 0.12, 0.35  # of the trait's variance


@dataclass(frozen=True)
class Cohort:
    calls: Array  # (variants, samples, 2), phased
    chromosomes: Array
    positions: Array
    samples: dict[str, Array]  # the phenotype table
    causal: int

    def variant_id(self, variant: int) -> str:
        return f"sim{variant + 1}"

    def write_vcf(self, file: IO[bytes]) -> None:
        header = ["##fileformat=VCFv4.3", *(f"##contig=<ID={name}>" for name in np.unique(self.chromosomes))]
        header.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
        header.append("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *self.samples["sample"]]))
        file.write("\n".join(header).encode() + b"\n")
        text = np.tile(np.frombuffer(b"\t0|0", np.uint8), (self.calls.shape[1], 1))
        for variant, calls in enumerate(self.calls):
            text[:, 1::2] = ord("0") + calls
            site = f"{self.chromosomes[variant]}\t{self.positions[variant]}\t{self.variant_id(variant)}"
            file.write(site.encode() + b"\tA\tG\t.\tPASS\t.\tGT" + text.tobytes() + b"\n")


def simulate_cohort(samples: int, chromosomes: int, variants_each: int, seed: int) -> Cohort:
    """Haplotypes are mosaics of their population's founders, whose frequencies follow Balding and Nichols."""
    rng = np.random.default_rng(seed)
    variants = chromosomes * variants_each
    population = np.arange(samples) % len(POPULATIONS)
    ancestral = rng.uniform(0.03, 0.6, (variants, 1)) * (1 - _FST) / _FST
    frequencies = rng.beta(ancestral, (1 - _FST) / _FST - ancestral, (variants, len(POPULATIONS)))
    founders = (rng.random((variants, len(POPULATIONS), _FOUNDERS)) < frequencies[:, :, None]).astype(np.uint8)
    calls, copied = np.empty((variants, samples, 2), np.uint8), np.empty((samples, 2), int)
    for variant in range(variants):
        switching = rng.random(copied.shape) < (_SWITCH_RATE if variant % variants_each else 1)
        copied[switching] = rng.integers(_FOUNDERS, size=np.count_nonzero(switching))
        calls[variant] = founders[variant, population[:, None], copied]

    dosages = calls[:, :, 0] + calls[:, :, 1]
    common = np.flatnonzero(np.abs(dosages.mean(axis=1) - 1) < 0.4)
    causal = int(common[len(common) * 2 // 5])
    background = rng.choice(variants, variants // 5, replace=False)
    parts = dosages[causal], rng.standard_normal(len(background)) @ dosages[background], rng.standard_normal(samples)
    shares = _CAUSAL_SHARE, _POLYGENIC_SHARE, 1 - _CAUSAL_SHARE - _POLYGENIC_SHARE
    trait = sum(share**0.5 * (part - part.mean()) / part.std() for share, part in zip(shares, parts, strict=True))
    male = rng.random(samples) < 0.5
    table = {
        "sample": np.array([f"S{number:04d}" for number in range(samples)]),
        "population": np.array(POPULATIONS)[population],
        "sex": np.where(male, "M", "F"),
        "height": np.round(163 + 13 * male + 2 * population + 7 * trait, 1),
    }
    positions = rng.integers(1, 20_000, (chromosomes, variants_each)).cumsum(axis=1).ravel()
    return Cohort(calls, np.repeat(np.arange(1, chromosomes + 1), variants_each), positions, table, causal)
