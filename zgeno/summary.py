"""A description of a store from its metadata, without loading Numba, xarray or Dask."""

from collections import Counter
from itertools import chain
from typing import Any

from zgeno.store.locations import StorageOptions, Url
from zgeno.store.reading import Store, open_store
from zgeno.store.saved_listing import FOLDER, listing
from zgeno.variants import schema

_AXES = schema.VARIANTS, schema.SAMPLES, schema.PLOIDY, schema.ALLELES, schema.CONTIGS


def info(store: Url, *, storage_options: StorageOptions = None) -> dict[str, Any]:
    """Describe a store: its sizes, provenance, each array's shape, type, codecs and stored bytes, and its saved data.

    Examples
    --------
    >>> summary = zgeno.info("cohort.zarr")
    >>> summary["variants"], summary["samples"], summary["arrays"]["call_genotype"]["dtype"]
    (900, 60, 'int8')
    """
    opened = open_store(store, None, storage_options)
    stored = Counter[str]()
    for entry in chain(opened.manifest, [opened.front] if opened.front else []):
        stored[entry.key.rpartition("/")[0]] += entry.length
    arrays = {name: spec for name, spec in opened.arrays.items() if not spec.path.startswith(f"{FOLDER}/")}
    own = opened.about
    return {
        "kind": own["kind"],
        "format_version": own["format_version"],
        "codecs": own["profile"],
        **_sizes(opened),
        "bytes": stored.total() + opened.root_bytes,
        "provenance": own["provenance"],
        "arrays": {
            name: {
                "dimensions": list(spec.dims),
                "shape": list(spec.shape),
                "chunks": list(spec.chunks),
                "dtype": spec.to_json()["data_type"],
                "codecs": [codec["name"] for codec in spec.codecs],
                "bytes": stored[spec.path],
            }
            for name, spec in sorted(arrays.items())
        },
        "saved": {
            key: {
                **about,
                "bytes": sum(size for path, size in stored.items() if f"{path}/".startswith(f"{FOLDER}/{key}/")),
            }
            for key, about in listing(opened).items()
        },
    }


def _sizes(store: Store) -> dict[str, Any]:
    if store.about["kind"] == "contacts":
        from zgeno.contacts.summary import summarize

        return summarize(store)
    if store.about["kind"] == "sequences":
        from zgeno.sequences.summary import sizes

        return sizes(store)
    specs = [spec for spec in store.arrays.values() if not spec.group]
    lengths = {dim: size for spec in specs for dim, size in zip(spec.dims, spec.shape, strict=True)}
    return {dim: lengths[dim] for dim in _AXES if dim in lengths}
