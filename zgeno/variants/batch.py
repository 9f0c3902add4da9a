"""What every reader gives the one writer: a header, and batches of variants."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from zgeno.codecs.block import Block
from zgeno.codecs.strings import Strings
from zgeno.kernels import Array, offsets_from


class Ragged(NamedTuple):
    """A list of strings for each variant."""

    strings: Strings
    offsets: Array


class Categories(NamedTuple):
    """A name for each variant. Codes mean something only within one batch, until the commit settles them."""

    codes: Array
    names: list[str]

    def recoded(self, known: dict[str, int]) -> Array:
        """The codes under `known`, to which new names are added."""
        return np.array([known.setdefault(name, len(known)) for name in self.names], np.int32)[self.codes]


Column: TypeAlias = Array | Strings | Ragged | Categories


@dataclass
class Batch:
    """Consecutive variants: their site columns, and their calls in all samples, by array name."""

    columns: dict[str, Column]
    calls: dict[str, Block]
    left_out: set[str] = field(default_factory=set)  # fields that were seen but not read


@dataclass
class Header:
    """What a source knows before its first variant. Contigs and filters that turn up later are added."""

    samples: list[str]
    contigs: dict[str, int] = field(default_factory=dict)  # lengths, or -1
    filters: dict[str, str] = field(default_factory=dict)  # descriptions
    sample_columns: dict[str, Array] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    plink_codes: bool = False
    least_sizes: dict[str, int] = field(default_factory=dict)  # of the alleles and ploidy axes


class Reader(Protocol):
    """A source whose variants are counted, so that any task in any process can read any range of them."""

    @property
    def variants(self) -> int: ...

    def batches(self, start: int, stop: int) -> Iterator[Batch]: ...


def join_columns(parts: Sequence[Any]) -> Column:
    """One column from its consecutive parts."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Strings):
        return Strings.join(parts)
    if isinstance(parts[0], Ragged):
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return Ragged(Strings.join([part.strings for part in parts]), offsets_from(lengths))
    if isinstance(parts[0], Categories):
        known: dict[str, int] = {}
        return Categories(np.concatenate([part.recoded(known) for part in parts]), list(known))
    return np.concatenate(parts)
