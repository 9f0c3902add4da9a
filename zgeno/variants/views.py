"""A stored array narrowed to some variants and samples, and the proof that a Dask array is just that."""

from __future__ import annotations

import inspect
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
import xxhash
from dask.array.core import getter_nofancy
from dask.blockwise import blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep
from xarray.core.indexes import isel_indexes

from zgeno.kernels import Array
from zgeno.store.metadata import ArraySpec
from zgeno.store.plain_arrays import date_type
from zgeno.store.reading import Chunk, Store
from zgeno.variants.definitions import NAME_ATTRIBUTE
from zgeno.variants.schema import CONTIG, LENGTH, OWNER, POSITION, SAMPLES, VARIANTS
from zgeno.variants.stored_cells import read_dense

# Dask names an array by how it was made, and any operation on it gives another name. So a name found here
# proves that the array still holds the view's values. A view lives as long as a graph holds it.
_BY_DASK_NAME: WeakValueDictionary[str, View] = WeakValueDictionary()
_DATA = inspect.getattr_static(xr.Variable, "_data")  # the slot itself
_DASK_CHUNK_VALUES = 1 << 25
_WHOLE_LIST = 16
_LIST_CUTS = 4, 7, 11  # just past the usual lengths, so that a chunk shows most lists to have ended
AHEAD_STRIPES = 8


@dataclass(frozen=True, eq=False)
class View:
    """An array-like whose reads decode only the chunks that they touch."""

    store: Store
    spec: ArraySpec
    picks: dict[str, Array]  # stored indices, for each narrowed axis
    token: str

    @classmethod
    def of(cls, store: Store, spec: ArraySpec) -> View:
        identity = f"{_origin(store)} {spec.path}"
        return cls(store, spec, {}, xxhash.xxh3_128_hexdigest(identity.encode(errors="replace")))

    @property
    def origin(self) -> str:
        return _origin(self.store)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _BY_DASK_NAME.setdefault(self.dask_name, self)

    def __dask_tokenize__(self) -> str:
        return self.token

    @property
    def dask_name(self) -> str:
        return f"zgeno-{self.token}"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        sizes = zip(self.spec.dims, self.spec.shape, strict=True)
        return tuple(len(self.picks[dim]) if dim in self.picks else size for dim, size in sizes)

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def dtype(self) -> np.dtype:
        return date_type(self.spec.attrs) or self.spec.dtype

    def stored(self, axis: int, key: Any = slice(None)) -> Array:
        """The stored indices behind a slice, an index or an array of indices along one axis."""
        indices = np.arange(*key.indices(self.shape[axis])) if isinstance(key, slice) else np.atleast_1d(key)
        if indices.min(initial=0) < 0:
            indices = indices % self.shape[axis]
        return self.picks[self.spec.dims[axis]][indices] if self.spec.dims[axis] in self.picks else indices

    def __getitem__(self, key: Any) -> Array:
        """Index each axis independently."""
        key = key if isinstance(key, tuple) else (key,)
        key += (slice(None),) * (self.ndim - len(key))
        indices = [self.stored(axis, own) for axis, own in enumerate(key)]
        if self.store.root.is_distant and self.spec.dims[:1] == (VARIANTS,):
            self._fetch_around(indices, isinstance(key[0], slice))
        values = read_dense(self.store, self.spec, indices)
        values = values.astype(self.dtype, copy=False)
        return values[(*(0 if isinstance(own, int | np.integer) else slice(None) for own in key), ...)]

    @cached_property
    def stripes(self) -> Array:
        """The numbers of the chunks of variants that the view touches."""
        return self._numbers(0, self.picks[VARIANTS]) if VARIANTS in self.picks else np.arange(self.spec.grid[0])

    @cached_property
    def _tiles(self) -> list[tuple[int, ...]]:
        return self._tiles_of(self.stored(1) if self.ndim > 1 and self.spec.dims[1] == SAMPLES else None)

    @cached_property
    def _visited(self) -> set[int]:
        return set()

    def _numbers(self, axis: int, indices: Array) -> Array:
        return np.unique(indices // self.spec.chunks[axis])

    def _tiles_of(self, samples: Array | None) -> list[tuple[int, ...]]:
        return [()] if samples is None else [(number,) for number in self._numbers(1, samples).tolist()]

    def _fetch_around(self, indices: list[Array], sliced: bool) -> None:
        """Start this read's chunks, and those that are likely to be asked for next."""
        stripes, specs = self._numbers(0, indices[0]).tolist(), [self.spec]
        tiles = self._tiles_of(indices[1] if self.spec.dims[1:2] == (SAMPLES,) else None)
        if sliced and stripes and self.store.manifest.opened_here:
            scanning = not self._visited.issubset(stripes)
            self._visited.update(stripes)
            if scanning:  # Dask takes its chunks in runs, which may go either way
                at = int(np.searchsorted(self.stripes, stripes[0]))
                near = self.stripes[max(0, at - AHEAD_STRIPES) : at + 1 + AHEAD_STRIPES].tolist()
                stripes += [stripe for stripe in near if stripe not in self._visited]
        elif not sliced and self.spec.name == CONTIG:  # a region is being looked up, and its variants are read next
            specs += [self.store.arrays[name] for name in (POSITION, LENGTH) if name in self.store.arrays]
            others = [spec for spec in self.store.arrays.values() if spec.dims[:1] == (VARIANTS,)]
            self.store.expect((spec, (stripe,)) for stripe in stripes[:AHEAD_STRIPES] for spec in others)
        self.store.fetch((spec, (stripe, *tile)) for stripe in stripes for tile in tiles for spec in specs)

    def chunks_from(self, variants: Array) -> Iterator[list[Chunk]]:
        """The chunks of each stripe that these variants touch, and of the next few, if this process will read them."""
        own = self._numbers(0, self.stored(0, variants))
        later = self.stripes[np.searchsorted(self.stripes, own[-1], "right") :][:AHEAD_STRIPES]
        for stripe in [*own.tolist(), *later.tolist() * self.store.manifest.opened_here]:
            yield [(self.spec, (stripe, *tile)) for tile in self._tiles]

    def narrowed(self, indices: dict[str, Array]) -> View:
        picks, digest = dict(self.picks), xxhash.xxh3_128(self.token.encode())
        for axis, dim in enumerate(self.spec.dims):
            if dim in indices:
                picks[dim] = self.stored(axis, indices[dim])
                digest.update(f"{dim} {len(picks[dim])}".encode() + picks[dim].astype(np.int64, copy=False).tobytes())
        return replace(self, picks=picks, token=digest.hexdigest())

    def chunk_sizes(self, axis: int) -> tuple[int, ...]:
        """Dask's chunks: the stored ones along variants and samples, and any other axis whole, unless it is a field's
        and so long that most of it must be padding."""
        dim, size, chunk = self.spec.dims[axis], self.shape[axis], self.spec.chunks[axis]
        if not size:
            return (size,)
        if dim not in (VARIANTS, SAMPLES):
            is_field = NAME_ATTRIBUTE in self.spec.attrs or OWNER in self.spec.attrs
            step = max(1, _DASK_CHUNK_VALUES // math.prod(self.spec.chunks[:axis]))
            if not is_field or size <= min(_WHOLE_LIST, step):
                return (size,)
            starts = sorted({*(start for start in _LIST_CUTS if start < min(size, step)), *range(0, size, step)})
            return tuple(stop - start for start, stop in pairwise([*starts, size]))
        if dim == VARIANTS and dim in self.picks:
            picks = self.picks[dim]
            counts = np.searchsorted(picks, chunk * np.arange(picks[0] // chunk, picks[-1] // chunk + 2)).tolist()
            return tuple(stop - start for start, stop in pairwise(counts) if stop > start)
        return (chunk,) * (size // chunk) + (size % chunk,) * (size % chunk > 0)

    def to_dask(self) -> da.Array:
        view = _BY_DASK_NAME.setdefault(self.dask_name, self)
        chunks = tuple(map(view.chunk_sizes, range(view.ndim)))
        meta = np.empty((0,) * view.ndim, view.dtype)
        # As `da.from_array`, whose checks of its arguments would take half the time of a selection.
        axes, name = tuple(range(view.ndim)), view.dask_name
        layer = blockwise(getter_nofancy, name, axes, view, None, ArraySliceDep(chunks), axes, numblocks={})
        return da.Array(HighLevelGraph({name: layer}, {name: set()}), name, chunks, meta=meta)


def fetch_together(views: Iterable[View], variants: Array) -> None:
    """Start to read what several views hold of some variants, a stripe of all of them at a time."""
    by_store: dict[Store, list[Iterator[list[Chunk]]]] = defaultdict(list)
    for view in views:
        if view.store.root.is_distant and view.spec.dims[:1] == (VARIANTS,) and len(variants):
            by_store[view.store].append(view.chunks_from(variants))
    for store, own in by_store.items():
        store.fetch(chunk for stripe in zip_longest(*own, fillvalue=()) for chunks in stripe for chunk in chunks)


def _origin(store: Store) -> str:
    return f"{store.generation} {store.root.fs._fs_token} {store.root.path}"


class _Deferred(xr.Variable):
    """A variable that becomes a plain one when its Dask array is first needed, which a query's never is.

    Building those arrays would take half the time of a selection. Until then, the slot of its data holds the view.
    """

    __slots__ = ()

    @classmethod
    def of(cls, view: View, like: xr.Variable) -> xr.Variable:
        variable = xr.Variable(like.dims, np.empty((0,) * like.ndim), like.attrs, like.encoding, fastpath=True)
        _DATA.__set__(variable, view)
        variable.__class__ = cls
        return variable

    @property
    def _data(self) -> Any:
        if isinstance(held := _DATA.__get__(self), View):
            self._data = held = held.to_dask()
        return held

    @_data.setter
    def _data(self, data: Any) -> None:
        _DATA.__set__(self, data)
        self.__class__ = xr.Variable  # type: ignore[assignment]

    def __reduce_ex__(self, protocol: Any) -> Any:
        self._data = self._data
        return self.__reduce_ex__(protocol)

    @property
    def shape(self) -> Any:
        return _DATA.__get__(self).shape

    @property
    def dtype(self) -> Any:
        return _DATA.__get__(self).dtype


def view_of(variable: xr.Variable) -> View | None:
    """The view behind a variable, if nothing has been done to the variable since it was made."""
    data = _DATA.__get__(variable)
    view = _BY_DASK_NAME.get(data.name) if isinstance(data, da.Array) else data
    return view if isinstance(view, View) and (variable.dims, variable.shape) == (view.spec.dims, view.shape) else None


def narrow(ds: xr.Dataset, indices: dict[str, Array]) -> xr.Dataset:
    """As `isel` with ascending variants and distinct samples, but stored variables stay provably stored."""
    variables, (indexes, labels) = dict(ds.variables), isel_indexes(ds.xindexes, indices)
    for name, variable in ds.variables.items():
        if indices.keys().isdisjoint(variable.dims) or name in labels:
            continue
        if view := view_of(variable):
            variables[name] = _Deferred.of(view.narrowed(indices), variable)
        else:
            if isinstance(variable.dtype, pd.StringDtype):  # which xarray takes from pandas, but cannot index
                variable = variable.copy(data=np.asarray(variable.data, object))
            variables[name] = variable.isel(indices, missing_dims="ignore")
    # Assigning the variables would align them, which takes longer than a small query.
    return ds._replace_with_new_dims({**variables, **labels}, indexes=indexes)
