"""The commit's work on arrays of cells: their types, axes and final keys, now that every value has been seen."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from zgeno.codecs import dense, fields, integers
from zgeno.codecs.block import MISSING, PADDING
from zgeno.codecs.cells import Cells, Kind
from zgeno.store import parallel
from zgeno.store.manifest import Entry
from zgeno.store.metadata import OWN_NAME, ArraySpec, Encoding
from zgeno.store.reading import Store
from zgeno.store.writing import Draft
from zgeno.variants import layout, schema
from zgeno.variants.counting import COUNTS
from zgeno.variants.definitions import GT, Definition
from zgeno.variants.findings import FieldReport, StripeReport
from zgeno.variants.layout import Layout, Placement
from zgeno.variants.schema import ALLELES, ALT_ALLELES, GENOTYPES, SAMPLES, VARIANTS
from zgeno.variants.stored_cells import CellReader
from zgeno.variants.stripes import write_cells

log = logging.getLogger(__name__)

_SHARED_AXES = {"R": ALLELES, "A": ALT_ALLELES, "G": GENOTYPES}
_DTYPES = {Kind.FLOAT: "float32", Kind.FLAG: "bool", Kind.TEXT: "object"}
_COLUMNS = {schema.ID: ("1", Kind.TEXT), schema.ALLELE: ("R", Kind.TEXT), schema.QUALITY: ("1", Kind.FLOAT)}


@dataclass(frozen=True)
class CellArray:
    spec: ArraySpec
    place: Placement
    found: FieldReport


@dataclass(frozen=True)
class Settlement:
    draft: Draft
    sizes: dict[str, int]  # of the axes; it adds those that depend on the values
    chunk_of: dict[str, int]

    def arrays(self, declared: dict[str, Definition], places: Layout, reports: list[StripeReport]) -> list[CellArray]:
        """Every fixed column of cells, field and verbatim text."""
        found: dict[str, FieldReport] = defaultdict(FieldReport)
        verbatim: dict[str, FieldReport] = defaultdict(FieldReport)
        for report in reports:
            for totals, parts in ((found, report.fields), (verbatim, report.verbatim)):
                for name, part in parts.items():
                    totals[name].add(part)
        definitions = {name: own for name, own in declared.items() if name != GT}
        for name in [name for name in found | verbatim if name not in definitions and name not in _COLUMNS]:
            definitions[name] = self._undeclared(name, places, found, verbatim)
            places.add(definitions[name])
        for name, entry in {name: entry for report in reports for name, entry in report.misfits.items()}.items():
            log.warning(
                "Some values of %s, such as %r, are not of its Type. "
                "They are kept for export, and are missing in its array.",
                name,
                entry[:60],
            )

        self.sizes[ALLELES] = max(self.sizes.get(ALLELES, 2), found[schema.ALLELE].width)
        self.sizes[ALT_ALLELES] = max(1, self.sizes[ALLELES] - 1)
        widths = [found[name].width for name, own in definitions.items() if own.number == "G"]
        self.sizes[GENOTYPES] = max([self.sizes.get(GENOTYPES, 3), *widths])
        arrays = [
            self._array(Definition(name, *own), layout.COLUMNS[name], found[name], {}) for name, own in _COLUMNS.items()
        ]
        for name, definition in definitions.items():
            place, own = places.placements[name], found[name]
            counts = name in COUNTS and not any(name in report.miscounted for report in reports)
            findings = {
                key: True
                for key, holds in zip(schema.FINDINGS, (not own.width, own.collides, counts), strict=True)
                if holds
            }
            arrays.append(self._array(definition, place, own, definition.attrs | findings))
            if verbatim[name].width:
                arrays.append(self.verbatim_array(place, verbatim[name]))
        return arrays

    def verbatim_array(self, owner: Placement, found: FieldReport) -> CellArray:
        return self._array(
            Definition("", "1", Kind.TEXT), owner.companion(schema.VERBATIM), found, {schema.OWNER: owner.name}
        )

    def write(self, arrays: list[CellArray]) -> tuple[list[ArraySpec], list[Entry]]:
        """Put each chunk under its final key, and add the chunks that plain Zarr readers need."""
        waiting = [array for array in arrays if self._needs_work(array)]
        entries = [entry for own in parallel.run(self._complete, waiting) for entry in own]
        entries += [entry for array in arrays if not self._needs_work(array) for entry in array.found.chunks.values()]
        return [array.spec for array in arrays], entries

    def write_reals(self, arrays: list[CellArray], specs: list[ArraySpec], entries: list[Entry]) -> None:
        """Add a companion to each array in which a real -1 or -2 would pass for a mark.

        VCF Zarr's own `_mask` would make vcztools fail, and would call a -1 real that an edit had put there as a mark.
        """
        colliding = [array for array in arrays if array.found.collides]
        if not colliding:
            return
        store = self.draft.preview(specs, entries)
        for spec, place in ((array.spec, array.place.companion(schema.REAL)) for array in colliding):
            attrs = {schema.OWNER: spec.name, **named(place.name, place.path)}
            real = ArraySpec(
                place.path, spec.dims, spec.shape, narrow_chunks(spec), np.dtype(bool), Encoding.INTEGERS, False, attrs
            )
            specs.append(real)
            written = parallel.run(
                partial(self._write_real, store, spec, real), list(self._tiles(SAMPLES in spec.dims))
            )
            entries += [entry for own in written for entry in own]

    def _undeclared(
        self, name: str, places: Layout, found: dict[str, FieldReport], verbatim: dict[str, FieldReport]
    ) -> Definition:
        """An INFO key that never has a value is a flag."""
        definition = Definition.undeclared(name)
        if found[name].width or definition.per_sample:
            return definition
        most = self.chunk_of[VARIANTS], 1, 1
        texts = {
            index: fields.decode(entry.read(self.draft.root), most).compacted()
            for index, entry in verbatim[name].chunks.items()
        }
        if any(text.words and list(text.words.to_objects()) != [definition.key] for text in texts.values()):
            return definition
        for (stripe, _, _), text in texts.items():
            flags = Cells.of_sites(Kind.FLAG, np.ones(len(text.values), np.int32), text.widths)
            found[name].add(write_cells(self.draft, places.provisional(definition), stripe, 0, flags))
        del verbatim[name]
        return replace(definition, number="0", kind=Kind.FLAG)

    def _array(self, definition: Definition, place: Placement, found: FieldReport, attrs: dict[str, Any]) -> CellArray:
        place = replace(place, listed=place.listed or found.width > 1)
        dims = [VARIANTS, *[SAMPLES] * place.per_sample]
        shape, chunks = [self.sizes[dim] for dim in dims], [self.chunk_of[dim] for dim in dims]
        if place.listed:
            axis = _SHARED_AXES.get(definition.number)
            if axis is None or found.width > self.sizes[axis]:
                axis = f"{definition.category}_{place.name.partition('_')[2]}_dim"
                declared = int(definition.number) if definition.number.isdigit() and not found.width else 1
                self.sizes[axis] = max(1, found.width or min(declared, 1024))
            dims, shape = [*dims, axis], [*shape, self.sizes[axis]]
            chunks.append(min(place.layer or shape[-1], shape[-1]))
        narrowest = np.promote_types(np.int8, np.min_scalar_type(-1 - found.magnitude))
        dtype = np.dtype(_DTYPES.get(definition.kind, narrowest))
        encoding = Encoding.PREDICTED if place.predicted else Encoding.TEXT if dtype.kind == "O" else Encoding.FIELDS
        fill = np.nan if dtype.kind == "f" else dense.marks_of(dtype).tolist()[place.listed and found.width > 0]
        attrs = attrs | named(place.name, place.path)
        return CellArray(
            ArraySpec(place.path, tuple(dims), tuple(shape), tuple(chunks), dtype, encoding, fill, attrs), place, found
        )

    def _tiles(self, per_sample: bool) -> Iterator[tuple[int, int]]:
        stripes, tiles = (-(-self.sizes[dim] // self.chunk_of[dim]) for dim in (VARIANTS, SAMPLES))
        return product(range(stripes), range(tiles if per_sample else 1))

    def _lacking(self, array: CellArray) -> list[tuple[int, int]]:
        """The tiles that never met the field, if the array's fill value would not read as missing there."""
        if array.place.predicted or not (array.spec.dtype.kind == "f" or (array.place.listed and array.found.width)):
            return []
        return [tile for tile in self._tiles(array.place.per_sample) if (*tile, 0) not in array.found.chunks]

    def _needs_work(self, array: CellArray) -> bool:
        moves = any(entry.key != array.place.key(*index) for index, entry in array.found.chunks.items())
        return moves or bool(self._lacking(array))

    def _complete(self, array: CellArray) -> list[Entry]:
        spec, place = array.spec, array.place
        entries = [self.draft.move(entry, place.key(*index)) for index, entry in array.found.chunks.items()]
        for stripe, tile in self._lacking(array):
            nothing = Cells.absent(
                dense.kind_of(spec.dtype), spec.extent(0, stripe), spec.extent(1, tile) if place.per_sample else 1
            )
            entries.append(self.draft.put(place.key(stripe, tile, 0), fields.encode(nothing)))
        return entries

    def _write_real(self, store: Store, spec: ArraySpec, real: ArraySpec, index: tuple[int, int]) -> list[Entry]:
        entries = []
        for place, cells in CellReader(store).layers(spec, *index, real):
            if (found := (cells.values == MISSING) | (cells.values == PADDING)).any():
                flags = dense.array_of(
                    replace(cells, kind=Kind.FLAG, values=found.astype(np.int32)), cells.width, real.dtype
                )
                entries.append(
                    self.draft.put_chunk(real.path, place, integers.encode(schema.squeezed(flags, real.dims)))
                )
        return entries


def named(name: str, path: str) -> dict[str, str]:
    """The attribute that records a variable's name, if its path does not."""
    return {} if path.rpartition("/")[2] == name else {OWN_NAME: name}


def narrow_chunks(spec: ArraySpec) -> tuple[int, ...]:
    """Chunks that are cheap to make dense, even if the array's own hold whole lists."""
    definition = Definition.from_attrs(spec.attrs)
    if definition is None or spec.dims[-1] in (VARIANTS, SAMPLES):
        return spec.chunks
    return *spec.chunks[:-1], min(spec.chunks[-1], layout.layer_of(definition))
