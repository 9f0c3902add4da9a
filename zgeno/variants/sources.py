"""A dataset's INFO and FORMAT variables, and reading any of them as cells: straight from the chunks if they are
provably the stored ones, and otherwise from whatever values the dataset now holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.codecs import dense
from zgeno.codecs.cells import Cells, Kind, join_layers
from zgeno.errors import InputError, examples, unknown_name
from zgeno.kernels import Array
from zgeno.variants import columns, layout, schema
from zgeno.variants.definitions import FORMAT, INFO, NAME_ATTRIBUTE, Definition, qualified
from zgeno.variants.schema import ALLELES, ALT_ALLELES, GENOTYPES, PLOIDY, SAMPLES, VARIANTS
from zgeno.variants.stored_cells import CellReader
from zgeno.variants.views import View, view_of

_CATEGORIES = {"variant": INFO, "call": FORMAT}
_NUMBERS = {ALLELES: "R", ALT_ALLELES: "A", GENOTYPES: "G"}


@dataclass(frozen=True, eq=False)
class Source:
    """A variable over variants, then perhaps samples, then perhaps its values."""

    name: str
    variable: xr.Variable
    kind: Kind
    view: View | None  # if its chunks can be read as cells
    real: xr.Variable | None  # true where a -1 or -2 is no mark
    as_stored: bool  # so a NaN that is not VCF Zarr's mark is a real value, not the work of `where`

    @classmethod
    def of(cls, ds: xr.Dataset, name: str, dims: tuple[str, ...], declared: Kind | None = None) -> Source:
        variable, own = columns.column(ds, name, dims), ds.variables[name]
        assert variable is not None
        from_vcf = declared is not None or name in schema.RESERVED
        view = view_of(variable)
        if view and not (name in layout.COLUMNS or Definition.from_attrs(view.spec.attrs)):
            view = None
        real = companion(ds, name, schema.REAL, dims)
        if real is None and declared and own.attrs.get(schema.HAS_REAL):
            raise InputError(
                f"{name} holds a real -1 or -2, which only {name}{schema.REAL} tells from a mark. Keep them together."
            )
        if not (from_vcf or dims != (VARIANTS,) or name.partition("_")[2].isupper() or "description" in own.attrs):
            real = xr.ones_like(variable, bool)  # the user's own annotation, such as a strand
        return cls(
            name, variable, _kind(variable, declared), view, real, from_vcf and columns.AS_STORED in own.encoding
        )

    @property
    def is_used(self) -> bool:
        """False if the store shows that the field was only declared."""
        return self.view is None or not self.view.spec.attrs.get(schema.UNUSED)

    @property
    def values_per_call(self) -> int:
        """As a guide to memory."""
        width = self.variable.shape[-1] if schema.is_listed(self.variable.dims) else 1
        return min(width, 3) if self.view or self.as_stored else width

    def from_values(self, variants: Array) -> Cells:
        """Stored lists end where their padding starts, so only those that go on are read any further."""
        listed, parts, reaching = schema.is_listed(self.variable.dims), [], np.arange(len(variants))
        width = self.variable.shape[-1] if listed else 1
        steps = self.variable.chunksizes.get(self.variable.dims[-1]) or (3, *[64] * (width // 64 + 1))
        for start, stop in pairwise(accumulate(steps if listed and self.as_stored else [width], initial=0)):
            places = np.full(len(variants), -1)
            places[reaching] = np.arange(len(reaching))
            parts.append(
                self._layer(variants[reaching], slice(start, stop) if listed else slice(None)).take_variants(places)
            )
            reaching = np.flatnonzero(parts[-1].widths == stop - start)
            if stop >= width or not len(reaching):
                break
        cells = join_layers(parts)
        return cells.only(~cells.blank(cells.kind.missing))

    def _layer(self, variants: Array, places: slice) -> Cells:
        def read(variable: xr.Variable) -> Array:
            return schema.unsqueezed(columns.rows_of(variable[..., places], variants), self.variable.dims)

        values, real = read(self.variable), None if self.real is None else read(self.real) == 1
        if self.kind is Kind.FLAG:
            return dense.cells_of(values == 1)
        blanks = None if self.as_stored else _blanks(values)
        typed = self._typed(values)
        if blanks is not None and blanks.any():
            # Masking fills the padding too, so NaN ends a list unless a value follows, or it is the first.
            missing, padding = np.split(dense.marks_of(typed.dtype), 2)
            ended = typed.view(np.int32) == self.kind.end if self.kind is Kind.FLOAT else typed == padding
            tails = np.logical_and.accumulate((blanks | ended)[:, :, ::-1], axis=2)[:, :, ::-1]
            tails[:, :, 0] = False
            typed[blanks], typed[blanks & tails] = missing, padding
            real = None if real is None else real & ~blanks
        return dense.cells_of(typed, real)

    def _typed(self, values: Array) -> Array:
        if self.kind is Kind.TEXT:
            return columns.as_text(values)
        if self.kind is Kind.INTEGER:
            return values if values.dtype.kind in "iu" else columns.as_integers(values)
        with np.errstate(all="ignore"):
            floats = values.astype(np.float32)
            if (lost := np.isfinite(values) & (np.isinf(floats) | ((floats == 0) & (values != 0)))).any():
                raise InputError(
                    f"{self.name} holds {values[lost][0]}, which is beyond VCF's 32-bit floats. "
                    "Make it a logarithm or text, or leave it out."
                )
        bits = floats.view(np.int32)
        for mark in (self.kind.missing, self.kind.end):
            bits[bits == mark | _QUIET] = mark
        return floats


_QUIET = 1 << 22  # the bit that arithmetic sets in a NaN


def _blanks(values: Array) -> Array | None:
    """Where masking has put NaN. VCF Zarr's own marks are not such places."""
    if values.dtype == np.float32:
        return np.isnan(values) & (values.view(np.int32) & 3 == 0)
    return pd.isna(values) if values.dtype.kind in "fO" else None


def _kind(variable: xr.Variable, declared: Kind | None) -> Kind:
    """`where` makes integers and flags floats, which are turned back if they are still whole."""
    kind = dense.kind_of(variable.dtype) if isinstance(variable.dtype, np.dtype) else Kind.TEXT
    if declared is Kind.FLAG and variable.dtype.kind in "fO":
        return declared
    if declared is Kind.INTEGER and kind is Kind.FLOAT:
        return (
            kind
            if ((variable != variable.round()) & variable.notnull() | (abs(variable) > 2**62)).any().values
            else declared
        )
    return Kind.INTEGER if kind is Kind.FLAG and variable.dims != (VARIANTS,) else kind


def companion(ds: xr.Dataset, name: str, suffix: str, dims: tuple[str, ...]) -> xr.Variable | None:
    """The dataset's own, or the store's if it has been dropped from a dataset that still reads the stored array."""
    if name + suffix in ds.variables:
        return columns.column(ds, name + suffix, dims)
    view = view_of(ds.variables[name]) if name in ds.variables else None
    if view is None or (spec := view.store.arrays.get(view.spec.name + suffix)) is None:
        return None
    return xr.Variable(spec.dims, View.of(view.store, spec).narrowed(view.picks).to_dask())


@dataclass(frozen=True, eq=False)
class Field:
    definition: Definition
    source: Source
    verbatim: Source | None
    from_vcf: bool  # otherwise the user made it, and its definition is inferred


def field_names(ds: xr.Dataset) -> dict[str, str]:
    """The variable of each field: every `variant_*` and `call_*` that VCF has no column for, and can hold."""
    found: dict[str, str] = {}
    for name, variable in ((str(name), variable) for name, variable in ds.variables.items()):
        prefix, _, key = name.partition("_")
        if (
            prefix in _CATEGORIES
            and key
            and name not in schema.RESERVED
            and not is_companion(ds, name)
            and _dims(ds, name)
        ):
            declared = declared_as(name, variable)
            field = declared.name if declared else f"{_CATEGORIES[prefix]}/{key}"
            if field in found:
                raise InputError(f"The variables {found[field]} and {name} would both be {field}. Rename one.")
            found[field] = name
    return found


def is_companion(ds: xr.Dataset, name: str) -> bool:
    owner, _, ending = name.rpartition("_")
    return f"_{ending}" in schema.COMPANIONS and (schema.OWNER in ds.variables[name].attrs or owner in ds.variables)


def declared_as(name: str, variable: xr.Variable) -> Definition | None:
    """A variable's definition, unless its attributes only came with values computed from another."""
    found, (prefix, _, key) = Definition.from_attrs(variable.attrs), name.partition("_")
    if found is None or layout.usual_name(found).rstrip("_") == name.rstrip("_"):
        return found
    renamed = view_of(variable) and _CATEGORIES.get(prefix) == found.category
    return replace(found, name=f"{found.category}/{key}") if renamed else None


def _dims(ds: xr.Dataset, name: str) -> tuple[str, ...] | None:
    """A field's own axes, without those that `where` broadcast it over."""
    variable = ds.variables[name]
    leading = (VARIANTS, SAMPLES) if name.startswith("call_") else (VARIANTS,)
    made_by_user = declared_as(name, variable) is None
    own = [
        str(dim)
        for dim in variable.dims
        if dim not in (VARIANTS, SAMPLES) and (dim != PLOIDY or (made_by_user and SAMPLES in leading))
    ]
    fits = len(own) < 2 and getattr(variable.dtype, "kind", "O") in "biufOUST"
    return (*leading, *own) if fits else None


def field_of(ds: xr.Dataset, field: str, name: str) -> Field:
    declared, dims = declared_as(name, ds.variables[name]), _dims(ds, name)
    assert dims is not None
    source = Source.of(ds, name, dims, declared.kind if declared else None)
    if declared and declared.kind is source.kind:
        definition = declared
    else:
        number = "0" if source.kind is Kind.FLAG else _NUMBERS.get(dims[-1], ".") if schema.is_listed(dims) else "1"
        definition = Definition(field, number, source.kind, str(ds.variables[name].attrs.get("description", "")))
    keeps_key = ds.variables[name].attrs.get(NAME_ATTRIBUTE) == field  # which its verbatim entries spell out
    return Field(definition, source, verbatim_of(ds, name) if keeps_key else None, declared is not None)


def verbatim_of(ds: xr.Dataset, name: str) -> Source | None:
    text = companion(ds, name, schema.VERBATIM, (VARIANTS,))
    return None if text is None else Source(name + schema.VERBATIM, text, Kind.TEXT, view_of(text), None, False)


def find_field(ds: xr.Dataset, word: str, category: str | None = None) -> Field:
    """The field that the user means by a name such as `FORMAT/DP`, `call_DP` or `DP`. A bare key prefers FORMAT."""
    names = field_names(ds)
    by_variable = {name: field for field, name in names.items()}
    for field in (qualified(word), by_variable.get(word), *(f"{own}/{word}" for own in (FORMAT, INFO))):
        if field in names and field.startswith(category or ""):
            return field_of(ds, field, names[field])
    known = [field for field in names if field.startswith(category or "")]
    if category:
        raise InputError(f"The dataset has no {category}/{word}. It has {examples(known, 12) or 'no such fields'}.")
    raise unknown_name("field", word, [*(field.partition("/")[2] for field in known), *known])


class SourceReader:
    """One task's reads of sources, which share what they decode."""

    def __init__(self) -> None:
        self._readers: dict[Any, CellReader] = {}

    def read(self, sources: Mapping[str, Source], variants: Array) -> dict[str, Cells]:
        found: dict[str, Cells] = {}
        groups: dict[Any, dict[str, View]] = defaultdict(dict)
        for name, source in sources.items():
            if (view := source.view) is None:
                found[name] = source.from_values(variants)
            else:
                groups[
                    view.origin,
                    SAMPLES in view.spec.dims,
                    view.stored(0, variants).tobytes(),
                    view.picks.get(SAMPLES, variants[:0]).tobytes(),
                ][name] = view
        for (origin, per_sample, _, _), views in groups.items():
            first = next(iter(views.values()))
            reader = self._readers.setdefault(origin, CellReader(first.store))
            specs = [view.spec for view in views.values()]
            found |= zip(
                views,
                reader.read(specs, first.stored(0, variants), first.stored(1) if per_sample else None),
                strict=True,
            )
        return {name: found[name] for name in sources}
