"""Recoding a finished draft with standard codecs alone. Their bytes depend on types and widths, so they come last."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from zgeno.codecs import dense
from zgeno.kernels import Array
from zgeno.store import compressors, parallel
from zgeno.store.arrays import decode_whole, encode_plain
from zgeno.store.manifest import Entry
from zgeno.store.metadata import SUBGROUP, ArraySpec, Encoding
from zgeno.store.reading import Store
from zgeno.store.writing import Draft
from zgeno.variants import schema
from zgeno.variants.settling import narrow_chunks
from zgeno.variants.stored_cells import CELL_ENCODINGS, CellReader


def recode(store: Store, draft: Draft, compressor: str, as_v2: bool) -> tuple[list[ArraySpec], list[Entry]]:
    """For Zarr v2, every array goes in the root and every chunk is written, and sgkit's mask of genotypes is added."""
    pairs = [(spec, _plain(spec, compressor)) for spec in store.arrays.values()]
    if as_v2:
        pairs = [
            (spec, plain)
            for spec, plain in pairs
            if not spec.name.endswith(schema.VERBATIM) or schema.OWNER not in spec.attrs
        ]
        pairs = [(spec, replace(plain, path=plain.path.removeprefix(f"{SUBGROUP}/"))) for spec, plain in pairs]
        genotypes = store.arrays[schema.GENOTYPE]
        mask = replace(genotypes, path=schema.GENOTYPE + schema.MASK, dtype=np.dtype(bool), fill=True, attrs={})
        pairs.append((genotypes, _plain(mask, compressor)))
    tasks = [(spec, plain, stripe) for spec, plain in pairs for stripe in range(plain.grid[0] if plain.grid else 1)]
    written = parallel.run(partial(_recode_stripe, store, draft, as_v2), tasks, "Compressing")
    return [plain for _, plain in pairs], [entry for own in written for entry in own]


def _plain(spec: ArraySpec, compressor: str) -> ArraySpec:
    encoding = Encoding.PLAIN_TEXT if spec.dtype == object else Encoding.PLAIN
    chunks = narrow_chunks(spec) if spec.encoding in CELL_ENCODINGS else spec.chunks
    return replace(spec, encoding=encoding, chunks=chunks, compressor=compressors.describe(compressor, spec.dtype))


def _recode_stripe(store: Store, draft: Draft, as_v2: bool, task: tuple[ArraySpec, ArraySpec, int]) -> list[Entry]:
    spec, plain, stripe = task
    entries, padding = [], None
    holds_floats = spec.encoding in CELL_ENCODINGS and spec.dtype.kind == "f"  # whose padding no fill value can say
    for index, values in _chunks(store, spec, plain, stripe):
        if values is not None:
            chunk = encode_plain(plain, values < 0 if plain.dtype != spec.dtype else values)
        elif as_v2 or holds_floats:
            fill = dense.marks_of(spec.dtype)[1:] if holds_floats else plain.fill
            chunk = padding = padding or encode_plain(plain, np.full(plain.chunks, fill, plain.dtype))
        else:
            continue
        key = f"{plain.path}/{'.'.join(map(str, index)) or 0}"
        entries.append(draft.put(key, chunk) if as_v2 else draft.put_chunk(plain.path, index, chunk))
    return entries


def _chunks(
    store: Store, spec: ArraySpec, plain: ArraySpec, stripe: int
) -> Iterator[tuple[tuple[int, ...], Array | None]]:
    """Each chunk's values, or None if it holds only padding."""
    if spec.encoding not in CELL_ENCODINGS:
        for index in product(*[[stripe]] * bool(spec.grid), *map(range, spec.grid[1:])):
            yield index, store.read_chunk(spec, index, partial(decode_whole, spec))
        return
    listed = schema.is_listed(spec.dims)
    for tile in range(spec.grid[1] if schema.SAMPLES in spec.dims else 1):
        for index, cells in CellReader(store).layers(spec, stripe, tile, plain):
            leading = not (listed and index[-1])
            if leading or cells.width:
                values = dense.array_of(cells, plain.chunks[-1] if listed else 1, spec.dtype, leading)
                yield index, schema.squeezed(values, spec.dims)
            else:
                yield index, None
