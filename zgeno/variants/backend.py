"""`xarray.open_dataset(url, engine="zgeno")`. xarray imports every back end, so this one imports little."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

if TYPE_CHECKING:
    import xarray as xr

    from zgeno.variants.views import View


class ZgenoBackend(BackendEntrypoint):
    description = "Open a zgeno variant store"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "storage_options")

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, storage_options: Any = None
    ) -> xr.Dataset:
        from zgeno.store.reading import open_store
        from zgeno.variants.dataset import build_dataset
        from zgeno.variants.schema import KIND

        store = open_store(filename_or_obj, KIND, storage_options)
        ds = build_dataset(store, lambda view: indexing.LazilyIndexedArray(_Indexed(view)))
        return ds.drop_vars(drop_variables or (), errors="ignore")


class _Indexed(BackendArray):
    def __init__(self, view: View) -> None:
        self.view, self.shape, self.dtype = view, view.shape, view.dtype

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self.view.__getitem__
        )
