"""The variables that a batch does not hold, such as sample columns and the user's own, for a combined store.

Each input's values go to their places along every axis. Where several inputs give a value, they must agree.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError
from zgeno.kernels import Array
from zgeno.store.arrays import outer
from zgeno.store.lazy import lazy_array
from zgeno.store.parallel import compute_within_task
from zgeno.variants import columns, layout, schema
from zgeno.variants.batch import Header
from zgeno.variants.combining.alignment import Changes, Stack, align
from zgeno.variants.combining.inputs import Input
from zgeno.variants.combining.keys import place_of
from zgeno.variants.combining.remapping import places
from zgeno.variants.combining.rows import Rows
from zgeno.variants.schema import ALLELES, ALT_ALLELES, CONTIGS, FILTERS, GENOTYPES, SAMPLES, VARIANTS
from zgeno.variants.sites import Sites
from zgeno.variants.sources import SourceReader
from zgeno.variants.views import view_of

_NUMBERS = {ALLELES: "R", ALT_ALLELES: "A"}


@dataclass(frozen=True, eq=False)
class _Holder:
    """An input, and where its entries go along the axes that have names."""

    name: str
    sites: Sites
    provisional: bool
    rows: Rows
    targets: dict[str, Array]

    def along(self, dim: str, size: int) -> Array:
        return self.targets[dim] if dim in self.targets else np.arange(size)


def combine_variables(
    inputs: Sequence[Input], header: Header, rows: Sequence[Rows], variants: int, alleles_change: bool = False
) -> dict[str, xr.Variable]:
    """Those over the variants are lazy."""
    filters = list(dict.fromkeys([schema.PASS, *header.filters]))
    labels = {SAMPLES: header.samples, CONTIGS: list(header.contigs), FILTERS: filters}
    numbers = {dim: {name: number for number, name in enumerate(names)} for dim, names in labels.items()}
    holders = []
    for own, placed in zip(inputs, rows, strict=True):
        known = {SAMPLES: own.header.samples, CONTIGS: own.header.contigs, FILTERS: own.header.filters}
        targets = {dim: np.array([numbers[dim][name] for name in names], int) for dim, names in known.items()}
        holders.append(_Holder(own.name, own.reader.sites, own.header.has_provisional_ref, placed, targets))
    sizes = {dim: len(names) for dim, names in labels.items()} | header.least_sizes
    sizes |= {VARIANTS: variants, ALT_ALLELES: max(1, sizes[ALLELES] - 1)}
    free = [(str(dim), size) for own in inputs for other in own.others.values() for dim, size in other.sizes.items()]
    sizes = dict(sorted(free, key=lambda pair: pair[1])) | sizes
    chunks = header.chunk_shape(variants)
    chunk_of = dict(zip((VARIANTS, SAMPLES), chunks, strict=True))
    fields = {layout.usual_name(definition): name for name, definition in header.fields.items()}

    combined = {}
    for name in dict.fromkeys(name for own in inputs for name in own.others):
        parts = {number: own.others[name] for number, own in enumerate(inputs) if name in own.others}
        if name in fields:
            raise InputError(
                f"{name} is the field {fields[name]} in one input, but a variable of the user's own in "
                f"{inputs[min(parts)].name}. Rename it there, or leave both out with --fields."
            )
        array = _Combined.of(name, parts, holders, sizes, alleles_change)
        if VARIANTS in array.dims and 0 not in array.shape:
            own_chunks = [chunk_of.get(dim, -1) for dim in array.dims]
            data = lazy_array(array.read, array.shape, array.dtype, own_chunks, f"combined-{uuid.uuid4().hex}")
        else:
            data = array.read(*map(range, array.shape))
        attrs = {key: value for part in reversed(parts.values()) for key, value in part.attrs.items()}
        combined[name] = xr.Variable(array.dims, data, attrs)
    return combined


@dataclass(frozen=True, eq=False)
class _Combined:
    """One variable of the new store."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    parts: dict[int, xr.Variable]  # by holder
    holders: list[_Holder]
    moves: bool  # its values follow their alleles

    @classmethod
    def of(
        cls, name: str, parts: dict[int, xr.Variable], holders: list[_Holder], sizes: dict[str, int], change: bool
    ) -> _Combined:
        first, model = next(iter(parts.items()))
        dims, is_text = tuple(map(str, model.dims)), model.dtype.kind not in "biuf"
        for number, part in parts.items():
            if set(part.dims) != set(dims) or (part.dtype.kind not in "biuf") != is_text:
                raise InputError(
                    f"{name} is {model.dtype} over {dims} in {holders[first].name}, but {part.dtype} over {part.dims} "
                    f"in {holders[number].name}. Rename or drop one of them."
                )
            for dim, size in ((str(dim), size) for dim, size in part.sizes.items() if dim != VARIANTS):
                if len(holders[number].along(dim, size)) != size or size > sizes[dim]:
                    raise InputError(
                        f"The {dim} axis of {name} does not fit {holders[number].name}. Drop the variable."
                    )
        moving = [dim for dim in dims if dim in (*_NUMBERS, GENOTYPES)] if change and VARIANTS in dims else []
        if moving and moving not in ([ALLELES], [ALT_ALLELES]):
            raise InputError(f"{name} lies along {' and '.join(moving)}, which change at some merged sites. Drop it.")
        parts = {number: own if own.dims == dims else own.transpose(*dims) for number, own in parts.items()}
        shape = tuple(sizes[dim] for dim in dims)
        dtype = np.dtype(object) if is_text else np.result_type(*(part.dtype for part in parts.values()))
        if dtype.kind in "biu" and (moving or not _cover(parts, holders, dims, shape)):
            dtype = np.promote_types(dtype, np.float32)
        for number, part in parts.items():
            wide = dtype.kind == "f" and part.dtype.kind in "iu" and part.dtype.itemsize == 8 and part.size
            if wide and abs(part).max().values > 2**53:
                raise InputError(
                    f"{name} must become floating-point, to be missing where an input lacks it, but its values in "
                    f"{holders[number].name} are too large for that. Make it text, or give it to every input."
                )
        return cls(name, dims, shape, dtype, parts, holders, bool(moving))

    def read(self, *box: range) -> Array:
        bounds = {dim: (own.start, own.stop) for dim, own in zip(self.dims, box, strict=True)}
        whole = bounds | {dim: (0, size) for dim, size in zip(self.dims, self.shape, strict=True) if dim in _NUMBERS}
        combined = self._blank([stop - start for start, stop in whole.values()])
        givers = np.full(combined.shape, -1, np.min_scalar_type(-len(self.holders)))
        changes = self._changes(*bounds[VARIANTS]) if self.moves else None
        for number, part in self.parts.items() if combined.size else ():
            holder, taken, targets = self.holders[number], [], []
            for (dim, (start, stop)), size in zip(whole.items(), part.shape, strict=True):
                if dim == VARIANTS:
                    own, placed = holder.rows.within(start, stop)
                else:
                    placed = holder.along(dim, size) - start
                    own = np.flatnonzero((placed >= 0) & (placed < stop - start))
                    placed = placed[own]
                taken.append(own)
                targets.append(placed)
            if not all(map(len, taken)):
                continue
            values = self._read(part, taken)
            if changes:
                values, axis = self._moved(values, changes[number])
                targets[axis] = np.arange(values.shape[axis])
            index = np.ix_(*targets) if any((np.diff(own) != 1).any() for own in targets) else outer(targets)
            known, old = self._known(values), combined[index]
            if (clashes := known & (givers[index] >= 0) & (old != values)).any():
                at = tuple(np.argwhere(clashes)[0])
                site = taken[self.dims.index(VARIANTS)][at[self.dims.index(VARIANTS)]] if VARIANTS in bounds else None
                where = "" if site is None else f" at {place_of(holder.sites, site)}"
                raise InputError(
                    f"The inputs disagree on {self.name}{where}: {self.holders[givers[index][at]].name} has "
                    f"{old[at]} where {holder.name} has {values[at]}. Rename or drop one of them."
                )
            combined[index] = np.where(known | (givers[index] < 0), values, old)
            givers[index] = np.where(known, number, givers[index])
        cut: list[Any] = [slice(*bounds[dim]) if dim in _NUMBERS else slice(None) for dim in self.dims]
        return combined[(*cut, ...)]

    def _blank(self, shape: Sequence[int]) -> Array:
        return np.full(shape, {"O": schema.MISSING_TEXT, "f": np.nan}.get(self.dtype.kind, 0), self.dtype)

    def _known(self, values: Array) -> Array:
        if self.dtype.kind == "O":
            return np.asarray((values != schema.MISSING_TEXT) & (values != ""))
        return np.asarray(values == values)

    def _read(self, part: xr.Variable, indices: list[Array]) -> Array:
        if view := view_of(part):
            values = view[tuple(indices)]
        else:
            runs = (outer([own])[0] for own in indices)
            values = np.asarray(compute_within_task(part.isel(dict(zip(self.dims, runs, strict=True))).data))
        return np.asarray(columns.as_text(values) if self.dtype.kind == "O" else values, self.dtype)

    def _changes(self, start: int, stop: int) -> list[Changes]:
        placed, reader = [holder.rows.within(start, stop) for holder in self.holders], SourceReader()
        alleles = [
            holder.sites.cells(reader, schema.ALLELE, records)
            for holder, (records, _) in zip(self.holders, placed, strict=True)
        ]
        stack = Stack([rows for _, rows in placed], stop - start)
        return align(stack, alleles, [holder.provisional for holder in self.holders])[1]

    def _moved(self, values: Array, changes: Changes) -> tuple[Array, int]:
        """Values at the places of their alleles, and the axis of those."""
        axis = next(axis for axis, dim in enumerate(self.dims) if dim in _NUMBERS)
        axes = self.dims.index(VARIANTS), axis
        old = np.moveaxis(values, axes, (0, 1))
        new = self._blank((len(old), self.shape[axis], *old.shape[2:]))
        new[:, : old.shape[1]] = old
        for mapping, records in changes.items():
            targets = places(_NUMBERS[self.dims[axis]], mapping, 1)[0]
            new[records] = self._blank(())
            new[np.ix_(records, targets[targets >= 0])] = old[np.ix_(records, np.flatnonzero(targets >= 0))]
        return np.moveaxis(new, (0, 1), axes), axis


def _cover(
    parts: dict[int, xr.Variable], holders: list[_Holder], dims: tuple[str, ...], shape: tuple[int, ...]
) -> bool:
    """Whether the parts leave no gap: one is whole, or several fill one axis and are whole along the others."""
    if any(part.shape == shape for part in parts.values()) or 0 in shape:
        return True
    for axis, dim in enumerate(dims):
        filled: Any = np.zeros(shape[axis], bool)
        for number, part in parts.items():
            if part.shape[:axis] + part.shape[axis + 1 :] == shape[:axis] + shape[axis + 1 :]:
                holder = holders[number]
                filled[
                    holder.rows.within(0, shape[axis])[1] if dim == VARIANTS else holder.along(dim, part.shape[axis])
                ] = True
        if filled.all():
            return True
    return False
