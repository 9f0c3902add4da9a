"""INFO/AC and INFO/AN, which go stale when samples are left out or calls are masked."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from zgeno.codecs.cells import Cells, Kind, join_layers
from zgeno.variants import columns, schema
from zgeno.variants.batch import Batch
from zgeno.variants.definitions import Definition
from zgeno.variants.sources import Field

AC, AN = "INFO/AC", "INFO/AN"
COUNTS = {
    AC: Definition(AC, "A", Kind.INTEGER, "Allele count in genotypes"),
    AN: Definition(AN, "1", Kind.INTEGER, "Total number of alleles in called genotypes"),
}


def stale_counts(
    ds: xr.Dataset, fields: Mapping[str, Field], renew: bool | None, may_add: Collection[str] = ()
) -> frozenset[str]:
    """Which of the two to count again. Those in `may_add` are added to a subset that lacks them, as bcftools does."""
    samples = columns.genotypes(ds).sizes[schema.SAMPLES]
    counted = ds.variables[schema.GENOTYPE].encoding.get(columns.COUNTED_SAMPLES)
    if not samples or not (counted != samples if renew is None else renew):
        return frozenset()
    held = {name for name in COUNTS if name in fields and (renew or fields[name].from_vcf)}
    return frozenset(held | set(may_add if renew or counted is not None else ()))


def with_counts(batch: Batch, names: Collection[str]) -> Batch:
    """A record without GT keeps what it has."""
    if not names:
        return batch
    alleles = batch.columns[schema.ALLELE]
    counts = batch.calls[schema.GENOTYPE].ragged_counts(alleles.first)
    each = Cells.of_sites(Kind.INTEGER, counts, alleles.widths)
    totals = np.add.reduceat(counts, alleles.first[:-1], dtype=np.int32)
    new = {AC: each.layers(1, alleles.width), AN: Cells.of_sites(Kind.INTEGER, totals)}
    kept = batch.columns.get(schema.WITHOUT_GT, np.zeros(batch.variants, bool))
    fields, verbatim = dict(batch.fields), dict(batch.verbatim)
    for name in sorted(names):
        old = [fields[name].only(kept)] if name in fields and fields[name].kind is Kind.INTEGER else []
        fields[name] = join_layers([new[name].only(~kept), *old])
        if name in verbatim:
            verbatim[name] = verbatim[name].only(kept)
    return replace(batch, fields=fields, verbatim=verbatim)
