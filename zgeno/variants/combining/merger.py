"""Several inputs of different samples, read as one by following a plan."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from zgeno.codecs.cells import Cells, join_at_rows
from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.variants import schema
from zgeno.variants.batch import Batch, join_batches
from zgeno.variants.combining.alignment import Changes, Stack, align
from zgeno.variants.combining.annotations import join_sites
from zgeno.variants.combining.genotypes import join_calls, ploidies_of, renumbered
from zgeno.variants.combining.remapping import Misfit, remapped
from zgeno.variants.combining.rows import Rows
from zgeno.variants.concatenation import conformed
from zgeno.variants.counting import COUNTS, with_counts
from zgeno.variants.definitions import Definition, is_per_sample
from zgeno.variants.formats.dataset import DatasetReader

BATCH_VALUES = 1 << 24
_SPARSE_SHARE = 16  # a site that every input has takes about this part of the memory of dense calls


@dataclass(frozen=True, eq=False)
class Cohort:
    name: str
    reader: DatasetReader
    rows: Rows
    samples: int
    provisional: bool

    def batches(self, wanted: Sequence[Array], read_ahead: bool) -> Iterator[Batch | None]:
        """A batch for each array of ascending records, or None for an empty one."""
        everything = np.concatenate(wanted)
        if not (read_ahead and (np.diff(everything) > 0).all()):
            for own in wanted:
                yield join_batches(list(map(_lean, self.reader.batches_of(own)))) if len(own) else None
            return
        source, held, used = self.reader.batches_of(everything), None, 0
        for left in map(len, wanted):
            pieces = []
            while left:
                if held is None or used == held.variants:
                    held, used = _lean(next(source)), 0
                pieces.append(held.take_variants(slice(used, used + left)))
                used, left = used + pieces[-1].variants, left - pieces[-1].variants
            yield join_batches(pieces) if pieces else None

    def conformed(self, batch: Batch, changes: Changes, definitions: dict[str, Definition]) -> Batch:
        """With the merged sites' allele indices, and the merged header's types."""
        fields, ploidies = dict(batch.fields), partial(ploidies_of, batch.calls[schema.GENOTYPE])
        for name, cells in batch.fields.items() if changes else ():
            definition = self.reader.fields[name].definition
            try:
                fields[name] = remapped(cells, definition, changes, ploidies)
            except Misfit as error:
                raise InputError(
                    f"{self.name}, {batch.place(*error.args)}: {name} "
                    f"has values that do not fit Number={definition.number}, so they cannot be matched to the "
                    f"merged site's alleles. Declare it rightly in the source, or leave it out with --fields ^{name}."
                ) from None
        calls = renumbered(batch.calls, changes, self.provisional)
        return conformed(replace(batch, calls=calls, fields=fields), definitions)


@dataclass(frozen=True, eq=False)
class Merger:
    variants: int
    cohorts: Sequence[Cohort]
    definitions: dict[str, Definition]

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        widths: dict[str, int] = {}
        for cohort in self.cohorts:
            for name, own in cohort.reader.fields.items():
                if is_per_sample(name) and own.source.is_used:
                    widths[name] = max(widths.get(name, 0), own.source.values_per_call)
        windows = self._windows(start, stop, sum(widths.values()))
        placed = [[cohort.rows.within(*window) for window in windows] for cohort in self.cohorts]
        # Genotypes are decoded once for all windows. Fields are dense, so no input may read more of them than it needs.
        streams = [
            cohort.batches([records for records, _ in own], read_ahead=not widths)
            for cohort, own in zip(self.cohorts, placed, strict=True)
        ]
        for number, (low, high) in enumerate(windows):
            yield self._merged([next(stream) for stream in streams], [own[number][1] for own in placed], high - low)

    def _windows(self, start: int, stop: int, values_per_call: int) -> list[tuple[int, int]]:
        """Runs of rows that fit in memory."""
        holders = np.zeros(stop - start, np.int32)
        for cohort in self.cohorts:
            holders[cohort.rows.within(start, stop)[1]] += 1
        samples = sum(cohort.samples for cohort in self.cohorts)
        costs = samples * (values_per_call + np.where(holders < len(self.cohorts), 2, 1 / _SPARSE_SHARE))
        totals = np.cumsum(costs) - costs
        share = costs.sum() / max(1, np.ceil(costs.sum() / BATCH_VALUES))
        return list(pairwise([start, *(start + 1 + np.flatnonzero(np.diff(totals // max(1, share)))).tolist(), stop]))

    def _merged(self, parts: list[Batch | None], rows: list[Array], variants: int) -> Batch:
        held = {number: part for number, part in enumerate(parts) if part is not None}
        stack = Stack([rows[number] for number in held], variants)
        provisional = [self.cohorts[number].provisional for number in held]
        carried = None
        if any(provisional):
            carried = np.concatenate([part.calls[schema.GENOTYPE].allele_counts(1)[:, 0] > 0 for part in held.values()])
        alleles, changes = align(stack, [part.columns[schema.ALLELE] for part in held.values()], provisional, carried)
        for (number, part), own in zip(held.items(), changes, strict=True):
            held[number] = self.cohorts[number].conformed(part, own, self.definitions)

        batch = join_sites(stack, [part.apart()[0] for part in held.values()], alleles, self.definitions)
        samples = [cohort.samples for cohort in self.cohorts]
        calls = [held[number].calls if number in held else None for number in range(len(parts))]
        batch.calls = join_calls(calls, rows, samples, variants)
        for name, definition in self.definitions.items():
            found = {number: part.fields[name] for number, part in held.items() if name in part.fields}
            if definition.per_sample and found:
                cells = [
                    found.get(number) or Cells.absent(definition.kind, len(rows[number]), size)
                    for number, size in enumerate(samples)
                ]
                batch.fields[name] = join_at_rows(cells, rows, variants)
        return with_counts(batch, COUNTS.keys() & self.definitions.keys() if batch.samples else ())


def _lean(batch: Batch) -> Batch:
    """Without the rest of its chunks' text, which would add up if an input's records are scattered over many."""

    def lean(column: Any) -> Any:
        sparse = isinstance(column, Cells) and column.words and len(column.words) > 4 * column.values.size
        return column.compacted() if sparse else column

    parts = batch.columns, batch.calls, batch.fields, batch.verbatim
    return Batch(*({name: lean(column) for name, column in part.items()} for part in parts))
