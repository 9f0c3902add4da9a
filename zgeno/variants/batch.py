"""What every reader gives the one writer, and the exporters: a header, and batches of variants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from zgeno.codecs import block, cells
from zgeno.codecs.block import Block
from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.variants import schema
from zgeno.variants.definitions import DS, GT, Definition, is_per_sample


class Categories(NamedTuple):
    """A name for each variant. Codes mean something only within one batch, until the commit settles them."""

    codes: Array
    names: list[str]

    def recoded(self, known: dict[str, int]) -> Array:
        """The codes under `known`, to which new names are added."""
        return np.array([known.setdefault(name, len(known)) for name in self.names], np.int32)[self.codes]

    def merged(self) -> Categories:
        """With one code for each name."""
        known: dict[str, int] = {}
        return Categories(self.recoded(known), list(known))

    def to_cells(self) -> Cells:
        """Each variant's name, as text."""
        return replace(Cells.of_sites(Kind.TEXT, self.codes.astype(np.int32)), words=Strings.from_objects(self.names))


@dataclass
class Batch:
    """Consecutive variants in all samples.

    `columns` and `calls` go by their arrays' names; those outside VCF Zarr are optional. The contig and the text of
    FILTER are `Categories`, and IDs, alleles and QUAL are `Cells`. `fields` go by names such as `INFO/DP`, and one
    that no variant has may be left out. `verbatim` holds the INFO entries that a field's cells cannot give back,
    such as `DB=0`; an exporter writes them instead.
    """

    columns: dict[str, Any]
    calls: dict[str, Block]
    fields: dict[str, Cells] = field(default_factory=dict)
    verbatim: dict[str, Cells] = field(default_factory=dict)
    rounding_error: float = field(default=0.0, kw_only=True)  # the most that a dosage was just changed by

    @property
    def variants(self) -> int:
        return self.calls[schema.GENOTYPE].variants if self.calls else len(self.columns[schema.POSITION])

    @property
    def samples(self) -> int:
        return self.calls[schema.GENOTYPE].samples

    def place(self, row: int) -> str:
        """A variant's contig and position, for a message."""
        codes, names = self.columns[schema.CONTIG]
        return f"{names[codes[row]]}:{self.columns[schema.POSITION][row]}"

    def take_variants(self, indices: Array | slice) -> Batch:
        """A run of variants, or any in any order."""
        listed = np.arange(self.variants)[indices]
        if isinstance(indices, slice) and len(listed) == self.variants:
            return self

        def take(column: Any) -> Any:
            if isinstance(column, Categories):
                return Categories(column.codes[indices], column.names)
            if isinstance(column, np.ndarray):
                return column[indices]
            return column.take_variants(listed if isinstance(column, Block) else indices)

        parts = self.columns, self.calls, self.fields, self.verbatim
        return Batch(*({name: take(column) for name, column in part.items()} for part in parts))

    def take_samples(self, indices: Array) -> Batch:
        calls = {name: own.take_samples(indices) for name, own in self.calls.items()}
        fields = {name: own.take_samples(indices) if is_per_sample(name) else own for name, own in self.fields.items()}
        return replace(self, calls=calls, fields=fields)

    def apart(self) -> tuple[Batch, Batch]:
        """What belongs to the sites, and what to the calls."""
        info, calls = (
            {name: own for name, own in self.fields.items() if is_per_sample(name) == per_sample}
            for per_sample in (False, True)
        )
        return Batch(self.columns, {}, info, self.verbatim), Batch({}, self.calls, calls)


@dataclass
class Header:
    """What a source knows before its first variant. Contigs, filters and fields that turn up later are added."""

    samples: list[str]
    contigs: dict[str, int] = field(default_factory=dict)  # lengths, or -1
    filters: dict[str, str] = field(default_factory=dict)  # descriptions
    fields: dict[str, Definition] = field(default_factory=dict)  # GT's too, if it is declared
    lines: dict[tuple[str, str], str] = field(default_factory=dict)  # of each contig or FILTER that says more
    sample_columns: dict[str, Array] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    plink_codes: bool = False
    least_sizes: dict[str, int] = field(default_factory=dict)  # of the alleles, ploidy and genotypes axes
    has_call_fields: bool = False  # these two size the chunks, so they are estimates
    site_bytes: int = 0

    @property
    def has_provisional_ref(self) -> bool:
        return bool(self.attrs.get(schema.PROVISIONAL_REF))

    def chunk_shape(self, variants: int) -> tuple[int, int]:
        only_dosages = {name for name in self.fields if is_per_sample(name)} - {GT} == {DS}
        call_bytes = (schema.ONLY_DOSAGES if only_dosages else schema.MANY_FIELDS) * self.has_call_fields
        return schema.chunk_shape(variants, len(self.samples), call_bytes, self.site_bytes)


class Reader(Protocol):
    """A source whose variants are counted, so that any task in any process can read any range of them."""

    @property
    def variants(self) -> int: ...

    def batches(self, start: int, stop: int) -> Iterator[Batch]: ...


def require_distinct(samples: Sequence[str], owner: str) -> None:
    if len(set(samples)) < len(samples):
        repeated = [sample for sample, count in Counter(samples).items() if count > 1]
        raise InputError(f"{owner}: some samples are named more than once: {examples(repeated)}. Rename them.")


def join_batches(batches: Sequence[Batch]) -> Batch:
    """Batches of the same samples, one after another."""
    if len(batches) == 1:
        return batches[0]
    sizes = [batch.variants for batch in batches]

    def join(part: Callable[[Batch], dict[str, Any]]) -> dict[str, Any]:
        models = {name: column for batch in batches for name, column in part(batch).items()}
        return {
            name: _join(
                name,
                [
                    part(batch)[name] if name in part(batch) else _nothing(name, model, size)
                    for batch, size in zip(batches, sizes, strict=True)
                ],
            )
            for name, model in models.items()
        }

    return Batch(*(join(attrgetter(part)) for part in ("columns", "calls", "fields", "verbatim")))


def _nothing(name: str, model: Any, variants: int) -> Any:
    """An optional column, for a batch that lacks it."""
    if isinstance(model, Cells):
        return Cells.absent(model.kind, variants, model.samples)
    if isinstance(model, Block):
        return Block.uniform(np.zeros(variants), model.samples, model.ploidy)
    return np.full(variants, schema.ARRAYS[name].fill, model.dtype)


def _join(name: str, parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Cells):
        return cells.join_variants(parts)
    if isinstance(parts[0], Block):
        return block.join_variants(parts, int(schema.ARRAYS[name].fill))
    if isinstance(parts[0], Categories):
        known: dict[str, int] = {}
        return Categories(np.concatenate([part.recoded(known) for part in parts]), list(known))
    return np.concatenate(parts)
