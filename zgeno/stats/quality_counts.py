"""The one pass over genotypes, depths and qualities that quality control makes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.codecs.cells import Kind
from zgeno.kernels import Array
from zgeno.stats.mendel import Trios
from zgeno.store import parallel
from zgeno.variants import schema
from zgeno.variants import tallies as tl
from zgeno.variants.chromosomes import MITOCHONDRIAL, X, Y, by_kind
from zgeno.variants.definitions import FORMAT
from zgeno.variants.evidence import call_parts
from zgeno.variants.hardy_weinberg import Panel
from zgeno.variants.numbers import floats_in
from zgeno.variants.parts import Part, as_array
from zgeno.variants.pedigrees import FEMALE, MALE
from zgeno.variants.sites import Sites
from zgeno.variants.sources import Source, SourceReader, field_names, field_of

MEANS = {"mean_depth": "DP", "mean_gq": "GQ"}
CALL_NAMES = dict(
    zip(("hom_ref", "het", "hom_alt", "haploid_ref", "haploid_alt", "missing"), tl.CALL_KINDS, strict=True)
)
_FIELD_VALUES = 1 << 24


@dataclass
class Counts:
    variants: dict[str, Array]
    samples: dict[int, Array]  # for each kind of chromosome that there is, as `tallies.by_sample`
    means: dict[str, Array]  # of each sample
    blamed: Array  # as `Trios.errors`


def count_calls(ds: xr.Dataset, panel: Panel, trios: Array, with_fields: bool = True) -> Counts:
    names, sites = field_names(ds), Sites.of(ds)
    wanted = {name: field for name, key in MEANS.items() if (field := f"{FORMAT}/{key}") in names and with_fields}
    fields = {name: own for name, field in wanted.items() if (own := field_of(ds, field, names[field]).source).is_used}
    job = _Job(sites, panel, Trios.of(trios, panel.sex == MALE), fields)
    lanes = parallel.run_in_lanes(partial(_Lane.run, job), call_parts(ds, say=with_fields), "Counting")

    pieces = [piece for lane in lanes for piece in lane.pieces]
    measures = list(pieces[0][1])
    variants = dict(zip(measures, parallel.run_here(partial(_joined, pieces, sites.variants), measures), strict=True))
    kinds = sorted({kind for lane in lanes for kind in lane.samples})
    samples = {
        kind: tl.by_sample(np.sum([own.samples[kind] for own in lanes if kind in own.samples], 0)) for kind in kinds
    }
    means = {name: ratio(*np.sum([lane.sums[name] for lane in lanes], axis=0)) for name in fields}
    return Counts(variants, samples, means, np.sum([lane.blamed for lane in lanes], axis=0))


def _joined(pieces: list[tuple[Array | slice, dict[str, Array]]], size: int, name: str) -> Array:
    """One measure of all variants, which is taken out of the pieces."""
    values = np.empty(size, pieces[0][1][name].dtype)
    for places, piece in pieces:
        values[places] = piece.pop(name)
    return values


def ratio(part: Array, whole: Array | float) -> Array:
    """NaN where the whole is 0."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


@dataclass(frozen=True, eq=False)
class _Job:
    sites: Sites
    panel: Panel
    trios: Trios
    fields: dict[str, Source]


@dataclass
class _Lane:
    """What one long task has counted."""

    pieces: list[tuple[Array | slice, dict[str, Array]]]
    samples: dict[int, Array]
    sums: dict[str, Array]  # of each sample's values, and how many it has
    blamed: Array

    @classmethod
    def run(cls, job: _Job, parts: Iterator[Part]) -> _Lane:
        sums = {name: np.zeros((2, len(job.panel.sex))) for name in job.fields}
        lane = cls([], {}, sums, np.zeros(job.trios.members.shape, np.int64))
        for part in parts:
            reader = SourceReader()
            job.sites.fetch([schema.ALLELE], as_array(part.variants))
            for variants, block in part.blocks(small=True):
                for kind, places, own in by_kind(block, job.panel.kinds_of(variants)):
                    at = variants[places]
                    piece = lane._calls(job, reader, kind, at, own) | lane._means(job, reader, at)
                    lane.pieces.append((slice(at[0], at[-1] + 1) if at[-1] - at[0] < len(at) else at, piece))
        return lane

    def _calls(self, job: _Job, reader: SourceReader, kind: int, variants: Array, block: Block) -> dict[str, Array]:
        tally = tl.Tally.of(block, job.sites.cells(reader, schema.ALLELE, variants), self.samples.get(kind))
        self.samples[kind], counts = tally.samples, np.ascontiguousarray(tally.variants.T)
        call_rate = 1 - counts[tl.ABSENT] / block.samples
        if kind == Y and len(others := np.flatnonzero(job.panel.sex != FEMALE)) < block.samples:
            call_rate = 1 - ratio(tl.Tally.of(block.take_samples(others)).variants[:, tl.ABSENT], len(others))
        alleles = counts[tl.ALLELES]
        piece = {"call_rate": call_rate} | {name: counts[column] for name, column in CALL_NAMES.items()}
        piece |= {"allele_number": alleles, "alt_count": alleles - counts[tl.REF_ALLELES]}
        piece |= {"minor_count": (minor := alleles - counts[tl.MAJOR_ALLELES]), "maf": ratio(minor, alleles)}
        piece["heterozygosity"] = ratio(counts[tl.HET], counts[tl.HOM_REF] + counts[tl.HET] + counts[tl.HOM_ALT])
        piece |= {"expected_heterozygosity": tally.expected_het, "hwe_p": job.panel.test(kind, block, tally)}
        if len(self.blamed):
            checked = kind not in (Y, MITOCHONDRIAL)
            piece["mendel_errors"] = job.trios.errors(block, kind == X, self.blamed) if checked else 0 * alleles
        return piece

    def _means(self, job: _Job, reader: SourceReader, variants: Array) -> dict[str, Array]:
        """Over the calls that have a value, whether or not they have a genotype."""
        means = {name: np.full(len(variants), np.nan) for name in job.fields}
        step = max(1, _FIELD_VALUES // len(job.panel.sex))
        for start in range(0, len(variants) if means else 0, step):
            for name, cells in reader.read(job.fields, variants[start : start + step]).items():
                cells = cells.layers(0, 1)
                values = cells.values if cells.kind is Kind.INTEGER else floats_in(cells)
                known, values = values >= 0, np.fmax(values, 0)
                self.sums[name] += [values.sum(axis=0, dtype=float), known.sum(axis=0, dtype=np.int32)]
                means[name][start + np.flatnonzero(cells.widths)] = ratio(
                    values.sum(axis=1, dtype=float), known.sum(axis=1, dtype=np.int32)
                )
        return means
