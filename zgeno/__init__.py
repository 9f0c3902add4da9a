"""Genomic data as compact Zarr, with frequencies, kinship, PCA and association scans as Dask graphs.

Public names are imported on first use, so that `import zgeno` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zgeno.errors import CorruptChunkError, InputError, StoreError, ZgenoError
from zgeno.version import __version__

if TYPE_CHECKING:
    from zgeno.demonstration import demo
    from zgeno.plots.association import plot_manhattan, plot_qq
    from zgeno.plots.components import plot_pca
    from zgeno.stats.association import gwas
    from zgeno.stats.components import pca
    from zgeno.stats.frequencies import allele_frequencies
    from zgeno.stats.relatedness import kinship
    from zgeno.store.verifying import verify
    from zgeno.variants.combining.concatenating import concat
    from zgeno.variants.combining.merging import merge
    from zgeno.variants.dataset import open_dataset
    from zgeno.variants.dense import dosage, read_genotypes
    from zgeno.variants.exporting import export
    from zgeno.variants.importing import import_variants
    from zgeno.variants.mapping import map_blocks
    from zgeno.variants.masking import masked
    from zgeno.variants.saving import save
    from zgeno.variants.selection import select
    from zgeno.variants.summary import info

_HOMES = {
    "allele_frequencies": "stats.frequencies",
    "concat": "variants.combining.concatenating",
    "demo": "demonstration",
    "dosage": "variants.dense",
    "export": "variants.exporting",
    "gwas": "stats.association",
    "import_variants": "variants.importing",
    "info": "variants.summary",
    "kinship": "stats.relatedness",
    "map_blocks": "variants.mapping",
    "masked": "variants.masking",
    "merge": "variants.combining.merging",
    "open_dataset": "variants.dataset",
    "pca": "stats.components",
    "plot_manhattan": "plots.association",
    "plot_pca": "plots.components",
    "plot_qq": "plots.association",
    "read_genotypes": "variants.dense",
    "save": "variants.saving",
    "select": "variants.selection",
    "verify": "store.verifying",
}

__all__ = [
    "CorruptChunkError",
    "InputError",
    "StoreError",
    "ZgenoError",
    "__version__",
    "allele_frequencies",
    "concat",
    "demo",
    "dosage",
    "export",
    "gwas",
    "import_variants",
    "info",
    "kinship",
    "map_blocks",
    "masked",
    "merge",
    "open_dataset",
    "pca",
    "plot_manhattan",
    "plot_pca",
    "plot_qq",
    "read_genotypes",
    "save",
    "select",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zgeno' has no attribute {name!r}")
    return getattr(import_module(f"zgeno.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
