"""The whole job on a simulated cohort."""

import logging
import os
from pathlib import Path

import numpy as np

from zgeno.errors import InputError
from zgeno.reports.association import AssociationReport
from zgeno.reports.components import ComponentReport
from zgeno.reports.frequencies import FrequencyReport
from zgeno.reports.kinship import KinshipReport
from zgeno.stats.association import gwas
from zgeno.stats.components import pca
from zgeno.stats.relatedness import kinship
from zgeno.store.outputs import Outputs, compressed
from zgeno.summary import info
from zgeno.variants.dataset import open_dataset
from zgeno.variants.importing import import_variants
from zgeno.variants.simulation import POPULATIONS, simulate_cohort

log = logging.getLogger(__name__)

_MARKER = ".zgeno-demo"


def demo(folder: str | os.PathLike[str] = "zgeno-demo", *, overwrite: bool = False) -> str:
    """Simulate a structured cohort with one causal variant, import and analyse it, and say what was found.

    The files of an earlier demonstration in the same folder are replaced; any others only with `overwrite`.

    Examples
    --------
    >>> "planted variant is the strongest" in zgeno.demo("tour")
    True
    """
    home = Path(folder)
    if "://" in os.fspath(folder) or (home.exists() and not home.is_dir()):
        raise InputError("The demonstration needs the name of a local folder.")
    overwrite = overwrite or (home / _MARKER).exists()
    vcf, pheno, store = (str(home / name) for name in ("cohort.vcf.gz", "phenotypes.tsv", "cohort.zarr"))
    inputs = Outputs([vcf, pheno], overwrite, None)
    frequency_report = FrequencyReport(str(home / "frequencies.tsv"), overwrite)
    kinship_report = KinshipReport(str(home / "kinship.npy"), overwrite)
    component_report = ComponentReport(str(home / "pca"), False, True, overwrite)
    association_report = AssociationReport(str(home / "gwas"), ["height"], True, overwrite)
    if not overwrite and os.path.exists(store):
        raise InputError(f"{store} already exists. Choose another folder, or replace it with --overwrite.")
    home.mkdir(parents=True, exist_ok=True)
    (home / _MARKER).touch()

    log.info("Simulating a cohort.")
    cohort = simulate_cohort(samples=600, chromosomes=6, variants_each=2500, seed=1)
    with inputs:
        with inputs.open(vcf) as file, compressed(file, vcf) as text:
            cohort.write_vcf(text)
        inputs.write_table(pheno, [cohort.samples])
    import_variants(vcf, store, overwrite=overwrite)
    ds = open_dataset(store)
    log.info("Counting alleles in each population.")
    frequency_report.write(ds, "population", pheno)
    log.info("Computing kinship.")
    kinship_report.write(kinship(ds))
    log.info("Finding principal components.")
    components = pca(ds)
    component_report.write(components, cohort.samples["population"])
    log.info("Scanning for association, leaving out one chromosome at a time.")
    scan = gwas(ds, "height", "sex", pheno=pheno)
    association_report.write(scan)

    (variants, samples, _), causal = cohort.calls.shape, cohort.causal
    strength = scan["neg_log_10_p_value"].values[:, 0]
    rank = 1 + np.sum(strength > strength[scan["variant_index"].values == causal][0])
    plots = (
        component_report.urls["png"],
        *(association_report.urls["height"][own] for own in ("manhattan.png", "qq.png")),
    )
    return "\n".join(
        [
            f"Simulated {samples:,} samples from {len(POPULATIONS)} populations at {variants:,} variants.",
            f"The store takes {info(store)['bytes']:,} bytes; the gzipped VCF takes {os.path.getsize(vcf):,}.",
            f"PC1 and PC2 explain {components['variance_explained'].values[:2].sum():.1%} of the variance.",
            association_report.describe(scan),
            f"The planted variant is {'the strongest' if rank == 1 else f'number {rank}'} of {len(strength):,} tested: "
            f"{cohort.variant_id(causal)} at {cohort.chromosomes[causal]}:{cohort.positions[causal]}.",
            f"Plots: {', '.join(plots)}",
        ]
    )
