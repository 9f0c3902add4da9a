"""Kinship matrices, related pairs and unrelated samples as files."""

from __future__ import annotations

import re

import numpy as np
import xarray as xr

from zgeno.errors import InputError
from zgeno.reports.files import windows
from zgeno.stats.relatedness import matrix_names
from zgeno.store.locations import StorageOptions
from zgeno.store.outputs import STANDARD_OUTPUT, Outputs, table_name


class KinshipReport:
    """A matrix is `.npy`, or a table with the samples as its first column and its header.

    A method's further matrices lie beside the first: `out.k0.tsv` beside `out.tsv`.
    """

    def __init__(
        self,
        url: str | None,
        overwrite: bool,
        storage_options: StorageOptions = None,
        method: str = "gcta",
        pairs: str | None = None,
        unrelated: str | None = None,
    ) -> None:
        first, *others = matrix_names(method)
        self._matrices, self._pairs, self._unrelated = {first: url} if url else {}, pairs, unrelated
        if url and url != STANDARD_OUTPUT:
            self._matrices |= {name: re.sub(r"(\.\w+(\.gz)?)?$", rf".{name}\g<0>", url, count=1) for name in others}
        urls = [own for own in (*self._matrices.values(), pairs, unrelated) if own]
        if len(set(urls)) < len(urls):
            raise InputError("The matrix, the pairs and the unrelated samples each need a file of their own.")
        for own in urls:  # a name that cannot be written is refused before the work
            if own in (pairs, unrelated) or not own.lower().endswith(".npy"):
                table_name(own)
        self._outputs = Outputs(urls, overwrite, storage_options)

    def write(self, kinship: xr.DataArray | None, related: xr.Dataset | None = None) -> None:
        with self._outputs as outputs:
            for name, url in self._matrices.items():
                assert kinship is not None
                _write_matrix(outputs, url, kinship.coords.get(name, kinship))
            if related and self._pairs:
                names = ["sample_0", "sample_1", *(str(own) for own in related.drop_dims("samples"))]
                outputs.write_table(self._pairs, [{name: related[name].values for name in names}])
            if related and self._unrelated:
                chosen = related["samples"].values[related["unrelated"].values]
                outputs.write_table(self._unrelated, [{"sample": chosen}], header=False)


def _write_matrix(outputs: Outputs, url: str, labelled: xr.DataArray) -> None:
    names, matrix = labelled[labelled.dims[0]].values, labelled.values
    if url.lower().endswith(".npy"):
        with outputs.open(url) as file:
            np.save(file, matrix, allow_pickle=False)
        return
    label, spans = "sample" + "_" * ("sample" in names), windows(len(names), matrix.size // 8)
    outputs.write_table(url, ({label: names[own], **dict(zip(names, matrix[:, own], strict=True))} for own in spans))
