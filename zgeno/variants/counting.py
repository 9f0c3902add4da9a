"""INFO/AC and INFO/AN, which go stale when samples are left out or calls are masked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from zgeno.codecs.cells import Cells, Kind, join_layers
from zgeno.variants import schema
from zgeno.variants.batch import Batch
from zgeno.variants.definitions import Definition

AC, AN = "INFO/AC", "INFO/AN"
COUNTS = {
    AC: Definition(AC, "A", Kind.INTEGER, "Allele count in genotypes"),
    AN: Definition(AN, "1", Kind.INTEGER, "Total number of alleles in called genotypes"),
}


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


def miscounted(batch: Batch) -> list[str]:
    """Those of the two that counting again would change, as when they describe a larger cohort."""
    held = [name for name in COUNTS if name in batch.fields and batch.fields[name].kind is Kind.INTEGER]
    counted = with_counts(batch, held).fields
    same = {
        name
        for name in held
        if np.array_equal(counted[name].widths, batch.fields[name].widths)
        and np.array_equal(counted[name].values, batch.fields[name].values)
    }
    return [name for name in COUNTS if name not in same]
