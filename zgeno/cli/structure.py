"""The commands for population structure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import zgeno
from zgeno.cli import relatedness
from zgeno.cli.commands import Commands
from zgeno.cli.dosages import Use
from zgeno.cli.options import (
    Contigs,
    MinCallRate,
    MinMaf,
    NoPlots,
    Overwrite,
    Prefix,
    Runtime,
    Store,
    with_option_groups,
)
from zgeno.cli.selection import Selection
from zgeno.cli.study import SaveAs, saver

if TYPE_CHECKING:
    import xarray as xr

app = Commands()

Groups = Annotated[str | None, Option(metavar="TABLE", help="A table of sample IDs and further columns.")]
Loadings = Annotated[bool, Option("--loadings", help="Also write PREFIX.loadings.tsv, which `project` needs.")]


@dataclass
class Components:
    components: Annotated[int | None, Option("-k", "--components", metavar="N", help="How many.  [default: 10]")] = None
    method: Annotated[
        str, Option("--method", metavar="NAME", help="exact, iterative, or auto: exact up to 8,000 samples.")
    ] = "auto"
    tolerance: Annotated[float, Option(metavar="SHARE", help="The iterative method's greatest relative residual.")] = (
        1e-5
    )
    min_maf: MinMaf = 0.01
    min_call_rate: MinCallRate = 0.0
    prune: relatedness.Prune = False
    use: Use = None


@dataclass
class Colors:
    color_by: Annotated[
        str | None,
        Option(
            "--color-by", "--colour-by", metavar="COLUMN", help="Colour the plot by a column of --groups or the store."
        ),
    ] = None
    groups: Groups = None

    def read(self, ds: "xr.Dataset", runtime: Runtime) -> Any:
        from zgeno.variants.sample_tables import sample_columns

        if self.color_by is None and self.groups is None:
            return None
        return sample_columns(ds, [self.color_by], self.groups, storage_options=runtime.storage)[0]


@app.command()
@with_option_groups
def pca(
    wanted: Components,
    colors: Colors,
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    loadings: Loadings = False,
    no_plots: NoPlots = False,
    save_as: SaveAs = None,
    overwrite: Overwrite = False,
) -> None:
    """Find principal components. Writes PREFIX.scores.tsv, PREFIX.eigenvalues.tsv and PREFIX.png."""
    save = saver("pca", locals())
    from zgeno.reports.components import ComponentReport

    report = ComponentReport(output, loadings, not no_plots, overwrite, runtime.storage)
    color = colors.read(ds := selection.open(store, runtime), runtime)
    result = zgeno.pca(ds, loadings=loadings or bool(save_as), **vars(wanted), **vars(contigs))
    report.write(result, color)
    save(result)


@app.command()
@with_option_groups
def pcair(
    wanted: Components,
    colors: Colors,
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    threshold: Annotated[
        float,
        Option(
            metavar="VALUE", help="The KING kinship above which two are related.  [default: 0.0221]", show_default=False
        ),
    ] = 2**-5.5,
    unrelated: Annotated[
        str | None, Option(metavar="FILE", help="The unrelated samples, one on each line, instead of those by KING.")
    ] = None,
    loadings: Loadings = False,
    no_plots: NoPlots = False,
    save_as: SaveAs = None,
    overwrite: Overwrite = False,
) -> None:
    """Find principal components despite relatives (PC-AiR). The relatives are projected onto the others' components."""
    save = saver("pcair", locals())
    from zgeno.reports.components import ComponentReport
    from zgeno.store.locations import Location
    from zgeno.variants.sample_tables import listed_samples

    report = ComponentReport(output, loadings, not no_plots, overwrite, runtime.storage)
    color = colors.read(ds := selection.open(store, runtime), runtime)
    names = None if unrelated is None else listed_samples(ds, Location.of(unrelated, runtime.storage))
    options = {"loadings": loadings or bool(save_as), **vars(wanted), **vars(contigs)}
    result = zgeno.pc_air(ds, threshold=threshold, unrelated=names, **options)
    report.write(result, color)
    save(result)


@app.command()
@with_option_groups
def project(
    colors: Colors,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    pca: Annotated[
        str, Option("--pca", metavar="PREFIX", help="Of the files from `pca --loadings`; with --key, a store.")
    ],
    key: relatedness.Key = None,
    least_squares: Annotated[
        bool, Option("--least-squares", help="Fit each sample to its own calls; missing ones otherwise take the mean.")
    ] = False,
    use: Use = None,
    no_plots: NoPlots = False,
    save_as: SaveAs = None,
    overwrite: Overwrite = False,
) -> None:
    """Place samples on saved components. Writes PREFIX.scores.tsv and PREFIX.png."""
    save = saver("project", locals())
    from zgeno.reports.components import ComponentReport
    from zgeno.stats.saved_components import read_components

    report = ComponentReport(output, False, not no_plots, overwrite, runtime.storage, eigenvalues=False)
    color = colors.read(ds := selection.open(store, runtime), runtime)
    saved = zgeno.get_data(pca, key, storage_options=runtime.storage) if key else read_components(pca, runtime.storage)
    result = zgeno.project(ds, saved, least_squares=least_squares, use=use)
    report.write(result, color, saved)
    save(result)


@app.command()
@with_option_groups
def fst(
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="PREFIX", help="Without it, the summary goes to standard output."),
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The groups: a column of --groups or the store.")] = None,
    groups: Groups = None,
    method: Annotated[
        str,
        Option(
            "--method",
            metavar="NAME",
            help="wc (Weir and Cockerham), wc-alleles (the same as in SNPRelate), hudson, or wh (Weir and Hill).",
        ),
    ] = "wc",
    window_kb: Annotated[float | None, Option(metavar="KB", help="Also write PREFIX.fst.windows.tsv.")] = None,
    step_kb: Annotated[float | None, Option(metavar="KB", help="Between windows.  [default: their length]")] = None,
    per_variant: Annotated[bool, Option("--per-variant", help="Also write PREFIX.fst.variants.tsv.")] = False,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    save_as: SaveAs = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate Fst between groups of samples. Writes PREFIX.fst.tsv."""
    save = saver("fst", locals())
    from zgeno.reports.fixation import FstReport

    report = FstReport(output, per_variant, window_kb is not None, overwrite, runtime.storage)
    ds = selection.open(store, runtime, min_maf=min_maf, min_call_rate=min_call_rate)
    options = {"window_kb": window_kb, "step_kb": step_kb, "storage_options": runtime.storage, **vars(contigs)}
    result = zgeno.fst(ds, by, method, groups=groups, **options)
    report.write(ds, result)
    save(result)
