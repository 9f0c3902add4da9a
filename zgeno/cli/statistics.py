"""The commands that compute statistics."""

from typing import Annotated

from typer import Option

import zgeno
from zgeno.cli.options import (
    Contigs,
    MinCallRate,
    MinMaf,
    NoPlots,
    Overwrite,
    Prefix,
    Runtime,
    Store,
    comma_list,
    with_option_groups,
)
from zgeno.cli.selection import Selection


@with_option_groups
def freq(
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help=".tsv, .tsv.gz or .parquet; - is standard output.")
    ] = "-",
    groups: Annotated[
        str | None, Option(metavar="TABLE", help="Count groups apart: a table of sample IDs and labels.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of that table, or of the store, to group by.")
    ] = None,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Count every ALT allele, in all samples or in each group."""
    from zgeno.reports import FrequencyReport

    report = FrequencyReport(output, overwrite, runtime.storage)
    ds = selection.open(store, runtime, min_maf=min_maf, min_call_rate=min_call_rate)
    report.write(ds, zgeno.allele_frequencies(ds, by, groups=groups, storage_options=runtime.storage))


@with_option_groups
def kinship(
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help=".npy, .zarr, or a labelled table such as .tsv.")
    ],
    method: Annotated[
        str, Option("--method", metavar="NAME", help="gcta, patterson, centered or standardized.")
    ] = "gcta",
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Compute the samples' kinship matrix."""
    from zgeno.reports import KinshipReport

    options = {"min_maf": min_maf, "min_call_rate": min_call_rate, **vars(contigs)}
    if output.lower().rstrip("/").endswith(".zarr"):
        ds = selection.open(store, runtime)
        zgeno.kinship(ds, method, store=output, overwrite=overwrite, storage_options=runtime.storage, **options)
        return
    report = KinshipReport(output, overwrite, runtime.storage)
    report.write(zgeno.kinship(selection.open(store, runtime), method, **options))


@with_option_groups
def pca(
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    components: Annotated[
        int | None, Option("-k", "--components", metavar="N", help="How many.  [default: 10]")
    ] = None,
    method: Annotated[
        str, Option("--method", metavar="NAME", help="exact, iterative, or auto: exact up to 8,000 samples.")
    ] = "auto",
    tolerance: Annotated[
        float, Option(metavar="SHARE", help="The iterative method's greatest relative residual.")
    ] = 1e-5,
    loadings: Annotated[bool, Option("--loadings", help="Also write PREFIX.loadings.tsv.")] = False,
    min_maf: MinMaf = 0.01,
    min_call_rate: MinCallRate = 0.0,
    no_plots: NoPlots = False,
    overwrite: Overwrite = False,
) -> None:
    """Find principal components: PREFIX.scores.tsv, PREFIX.eigenvalues.tsv and PREFIX.png."""
    from zgeno.reports import ComponentReport

    report = ComponentReport(output, loadings, not no_plots, overwrite, runtime.storage)
    ds = selection.open(store, runtime)
    result = zgeno.pca(
        ds,
        components,
        min_maf=min_maf,
        min_call_rate=min_call_rate,
        method=method,
        tolerance=tolerance,
        loadings=loadings,
        **vars(contigs),
    )
    report.write(ds, result)


@with_option_groups
def gwas(
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    trait: Annotated[
        list[str], Option("--trait", metavar="NAMES", help="Columns to test; comma-separated or repeated.")
    ],
    pheno: Annotated[str | None, Option(metavar="TABLE", help="A table with a header, and sample IDs first.")] = None,
    covariates: Annotated[list[str] | None, Option(metavar="NAMES", help="Columns to adjust for.")] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="CODES", help="Further codes for a missing value, such as -9.")
    ] = None,
    no_loco: Annotated[bool, Option("--no-loco", help="Keep the tested chromosome in the kinship matrix.")] = False,
    min_maf: MinMaf = 0.01,
    min_call_rate: MinCallRate = 0.95,
    no_plots: NoPlots = False,
    overwrite: Overwrite = False,
) -> None:
    """Scan with a mixed model, leaving out one chromosome at a time: PREFIX.TRAIT.tsv, a summary and plots.

    Regions and IDs narrow only what is tested. Kinship still comes from the whole genome.
    """
    from zgeno.reports import AssociationReport

    report = AssociationReport(output, comma_list(trait), not no_plots, overwrite, runtime.storage)
    result = zgeno.gwas(
        selection.open_genome(store, runtime),
        comma_list(trait),
        comma_list(covariates),
        pheno=pheno,
        loco=not no_loco,
        min_maf=min_maf,
        min_call_rate=min_call_rate,
        missing=comma_list(missing),
        storage_options=runtime.storage,
        **selection.places(runtime),
        **vars(contigs),
    )
    report.write(result)
    print(report.describe(result))
