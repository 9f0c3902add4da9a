"""The choice between a dataset's calls and its dosages, and reading either a part at a time."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from zgeno.codecs.block import MISSING, PADDING, Block, join_variants
from zgeno.codecs.cells import Cells
from zgeno.codecs.dense import pad
from zgeno.errors import InputError, one_of
from zgeno.kernels import Array
from zgeno.variants import columns, schema
from zgeno.variants.definitions import DS, GP
from zgeno.variants.dosage_block import CALL_THRESHOLD, DosageBlock
from zgeno.variants.parts import Cache, Indices, Part, parts_of
from zgeno.variants.probabilities import with_expected
from zgeno.variants.sources import Field, Source, SourceReader, field_names, field_of

log = logging.getLogger(__name__)

CALLS, DOSAGES = USES = "calls", "dosages"
BLOCK_VALUES = 1 << 24


@dataclass(frozen=True, eq=False)
class DosageSource:
    """The variables that dosages are read from: DS, and GP at the variants that lack it."""

    fields: dict[str, Field]
    alleles: Source | int  # or how many each variant has
    without_calls: xr.Variable | None

    @classmethod
    def of(cls, ds: xr.Dataset) -> DosageSource | None:
        names = field_names(ds)
        found = {name: field_of(ds, name, names[name]) for name in (DS, GP) if name in names}
        if not (fields := {name: own for name, own in found.items() if own.source.is_used}):
            return None
        named = schema.ALLELE in ds.variables
        alleles = Source.of(ds, schema.ALLELE, (schema.VARIANTS, schema.ALLELES)) if named else columns.allele_width(ds)
        return cls(fields, alleles, columns.column(ds, schema.WITHOUT_GT, (schema.VARIANTS,)))

    def read(self, reader: SourceReader, variants: Array, calls: Block) -> DosageBlock:
        cells = self._field(reader, DS, variants) if DS in self.fields else None
        if cells and self.fields[DS].definition.number == "R":
            cells = cells.layers(1, max(1, cells.width))
        if GP in self.fields and (cells is None or not cells.widths.all()):
            cells = with_expected(cells, self._field(reader, GP, variants), self._allele_counts(reader, variants))
        assert cells
        without = (
            np.zeros(len(variants)) if self.without_calls is None else columns.rows_of(self.without_calls, variants)
        )
        block = DosageBlock.of(cells, calls, without == 1)
        if misfit := block.misfit():
            raise InputError(
                f"FORMAT/DS holds {misfit[1]}, so it is not a number of copies. "
                "Scale it with `zgeno copy --dosage-scale`, or say --use calls (use=)."
            )
        return block

    def _field(self, reader: SourceReader, name: str, variants: Array) -> Cells:
        return reader.read({name: self.fields[name].source}, variants)[name]

    def _allele_counts(self, reader: SourceReader, variants: Array) -> Array:
        if isinstance(self.alleles, int):
            return np.full(len(variants), self.alleles)
        return reader.read({"": self.alleles}, variants)[""].widths


@dataclass(frozen=True, eq=False)
class DosagePart:
    """The dosages of one part's variants."""

    calls: Part
    source: DosageSource

    @property
    def variants(self) -> Indices:
        return self.calls.variants

    def blocks(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, DosageBlock]]:
        """As a part of calls gives them."""
        return ((variants, dosages) for variants, _, dosages in self.with_calls(cache, small))

    def with_calls(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, Block, DosageBlock]]:
        reader = SourceReader()
        for variants, block in self.calls.blocks(cache, small):
            steps = min(len(variants), -(-len(variants) * block.samples // BLOCK_VALUES))
            for own in np.array_split(np.arange(len(variants)), max(1, steps)):
                calls = block.take_variants(own) if steps > 1 else block
                yield variants[own], calls, self.source.read(reader, variants[own], calls)


@dataclass(frozen=True, eq=False)
class RoundedPart:
    """A part's calls, where each that is missing is rounded from its dosage."""

    dosages: DosagePart

    @property
    def variants(self) -> Indices:
        return self.dosages.variants

    def tiles(self, counts_suffice: bool = False) -> Iterator[tuple[Array, Block]]:
        yield np.arange((block := join_variants([own for _, own in self.blocks()])).samples), block

    def blocks(self, cache: Cache | None = None, small: bool = False) -> Iterator[tuple[Array, Block]]:
        for variants, calls, dosages in self.dosages.with_calls(cache, small):
            yield variants, with_rounded(calls, dosages)


def with_rounded(calls: Block, dosages: DosageBlock) -> Block:
    rounded = dosages.rounded()
    if calls.greatest_allele >= 0:
        ploidy = max(calls.ploidy, rounded.shape[2])
        own, rounded = calls.to_dense(ploidy=ploidy), pad(rounded, (*rounded.shape[:2], ploidy), PADDING)
        rounded = np.where((own > MISSING).any(axis=2, keepdims=True), own, rounded)
    return Block.from_dense(rounded)


def lacks_calls(ds: xr.Dataset) -> bool:
    return bool(ds.attrs.get(schema.LACKS_CALLS)) or schema.GENOTYPE not in ds.variables


MarkerPart: TypeAlias = Part | DosagePart


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a statistic reads of a dataset."""

    ds: xr.Dataset
    used: str  # CALLS or DOSAGES, which a result records as its attribute `used`
    source: DosageSource | None  # None if the stored calls are all that is read

    @classmethod
    def of(cls, ds: xr.Dataset, use: str | None = None, prefer: str = CALLS, say: bool = True) -> Evidence:
        """Settle a statistic's `use` argument, and say what was chosen if there was a choice.

        By default it is what the statistic would `prefer`, if the dataset has it.
        """
        columns.require_dataset(ds)
        use = None if use is None else one_of("choice to use", use, USES)
        if (source := DosageSource.of(ds)) is None:
            if use == DOSAGES:
                raise InputError("The dataset has no dosages (FORMAT/DS or FORMAT/GP). Leave out --use (use=).")
            return cls(ds, CALLS, None)
        used = use or (DOSAGES if lacks_calls(ds) else prefer)
        if used == DOSAGES:
            note = f"Using dosages ({' and '.join(source.fields)})"
        elif lacks_calls(ds):
            note = f"Using calls rounded from dosages, and missing if over {CALL_THRESHOLD:g} from a whole number"
        else:
            note, source = "Using calls", None
        if say:
            other = CALLS if used == DOSAGES else DOSAGES
            log.info("%s%s.", note, "" if use or lacks_calls(ds) else f"; --use {other} (use=) chooses the {other}")
        return cls(ds, used, source)

    def parts(self, wanted: Array | None = None) -> list[MarkerPart]:
        """As `parts_of`. `Dosages.of` and `alt_markers` take the blocks of either kind."""
        parts: Sequence[Any] = parts_of(self.ds, wanted)
        if self.source:
            parts = [DosagePart(part, self.source) for part in parts]
        return [RoundedPart(part) if self.source and self.used == CALLS else part for part in parts]


def call_parts(ds: xr.Dataset, wanted: Array | None = None, say: bool = True) -> list[Part]:
    """For a statistic of calls alone. As `parts_of`, but a dataset that lacks calls has its dosages rounded."""
    parts: list[Any] = Evidence.of(ds, CALLS, say=say).parts(wanted)
    return parts
