"""The commands that test for association."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import zgeno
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
    comma_list,
    with_option_groups,
)
from zgeno.cli.selection import Selection
from zgeno.cli.study import SaveAs, saver

app = Commands()


def _names(text: str, metavar: str = "NAMES") -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


@dataclass
class Model:
    """The traits, and what they are adjusted for."""

    TITLE = "Traits and model"
    trait: Annotated[list[str] | None, _names("Columns to test; comma-separated or repeated.")] = None
    pheno: Annotated[str | None, _names("A table of traits and covariates, with a column of sample IDs.", "TABLE")] = (
        None
    )
    covariates: Annotated[list[str] | None, _names("Columns to adjust for. Text is read as categories.")] = None
    covariates_file: Annotated[
        str | None, _names("A table of covariates: those that --covariates names, or else all.", "TABLE")
    ] = None
    categorical: Annotated[list[str] | None, _names("Covariates whose numbers are codes for categories.")] = None
    pcs: Annotated[
        int,
        Option(
            min=0, metavar="N", help="Adjust for N components of LD-pruned markers. Saved ones go in --covariates-file."
        ),
    ] = 0
    rank_normalize: Annotated[
        bool, Option("--rank-normalize", "--rank-normalise", help="Replace quantitative traits by normal scores.")
    ] = False
    case: Annotated[list[str] | None, _names("The value of a binary trait that marks a case.", "VALUES")] = None
    coding: Annotated[
        str | None, _names("Of a trait of 0, 1 and 2: plink (missing, control, case) or quantitative.", "NAME")
    ] = None
    missing: Annotated[list[str] | None, _names("Further codes for a missing value, such as -9.", "CODES")] = None
    model: Annotated[
        str | None, _names("lmm, glmm, linear or logistic.  [default: lmm; glmm for a binary trait]", "NAME")
    ] = None
    no_loco: Annotated[bool, Option("--no-loco", help="Keep the tested chromosome in the kinship matrix.")] = False
    no_kinship: Annotated[bool, Option("--no-kinship", help="Use linear or logistic regression.")] = False
    kinship: Annotated[str | None, _names("A matrix from zgeno kinship or GEMMA; needs --no-loco.", "FILE")] = None
    kinship_markers: Annotated[
        str | None, _names("Make kinship from these: a list from prune, or an ID on each line.", "FILE")
    ] = None
    use: Use = None

    def arguments(self, contigs: Contigs, selection: Selection, runtime: Runtime) -> dict[str, Any]:
        if self.kinship and self.no_kinship:
            raise zgeno.InputError("Give --kinship or --no-kinship, not both.")
        own = vars(self) | {
            name: comma_list(getattr(self, name)) for name in ("covariates", "categorical", "case", "missing")
        }
        own |= {"traits": comma_list(own.pop("trait")), "loco": not own.pop("no_loco")}
        own["kinship"] = not own.pop("no_kinship") and (self.kinship or True)
        return own | vars(contigs) | selection.places(runtime) | {"storage_options": runtime.storage}


@app.command()
@with_option_groups
def gwas(
    design: Model,
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    test: Annotated[str | None, _names("wald, lrt, score or all.  [default: wald; score for glmm]", "NAME")] = None,
    format: Annotated[str, Option(metavar="NAME", help="ssf (GWAS-SSF), gemma (.assoc.txt) or parquet.")] = "ssf",
    permutations: Annotated[
        int, Option(min=0, metavar="N", help="Find a genome-wide threshold from N permutations, such as 1000.")
    ] = 0,
    seed: Annotated[int, Option(min=0, metavar="N", help="Of the permutations.")] = 0,
    min_maf: Annotated[
        float | None, _names("Least minor allele frequency.  [default: 0.01; for binary traits, --min-mac 10]", "SHARE")
    ] = None,
    min_call_rate: MinCallRate = 0.95,
    clump_p: Annotated[float | None, _names("Of lead variants.  [default: from permutations, or 5e-8]", "P")] = None,
    clump_r2: Annotated[float, Option(metavar="SHARE", help="A lead takes the variants of this r2 or more.")] = 0.1,
    clump_kb: Annotated[float, Option(metavar="KB", help="A lead takes variants within this distance.")] = 1000,
    save_as: SaveAs = None,
    no_plots: NoPlots = False,
    overwrite: Overwrite = False,
) -> None:
    """Test each variant for association. Writes PREFIX.TRAIT.tsv, lead variants, a summary and plots.

    By default a mixed model leaves out one chromosome at a time. Regions and IDs narrow only what is tested, and
    kinship still comes from the whole genome. A killed scan resumes when it is run again.
    """
    save = saver("gwas", locals())
    from zgeno.reports.association import AssociationReport
    from zgeno.stats.association.clumps import check_clumping, clump

    check_clumping(clump_p, clump_r2, clump_kb)
    traits = comma_list(design.trait)
    report = AssociationReport(output, traits, not no_plots, overwrite, runtime.storage, format, leads=True)
    ds = selection.open_genome(store, runtime, min_mac=0)
    result = zgeno.gwas(
        ds,
        test=test,
        permutations=permutations,
        seed=seed,
        min_maf=min_maf,
        min_mac=selection.min_mac or None,
        min_call_rate=min_call_rate,
        checkpoint=report.checkpoint,
        **design.arguments(contigs, selection, runtime),
    )
    leads = clump(ds, result, p=clump_p, r2=clump_r2, window_kb=clump_kb)
    report.write(result, leads)
    save(result)
    print(report.describe(result, leads))


@app.command()
@with_option_groups
def settest(
    design: Model,
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    genes: Annotated[str | None, _names("A BED file. Lines with the same name make one set.", "FILE")] = None,
    window_kb: Annotated[float | None, _names("Or sliding windows of this width.", "KB")] = None,
    step_kb: Annotated[float | None, _names("Between windows.  [default: half the width]", "KB")] = None,
    test: Annotated[str, Option(metavar="NAME", help="burden, skat, skato or all.")] = "all",
    weights: Annotated[tuple[float, float], Option(metavar="A B", help="Weight by this beta density of MAF.")] = (
        1,
        25,
    ),
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    save_as: SaveAs = None,
    no_plots: NoPlots = False,
    overwrite: Overwrite = False,
) -> None:
    """Test genes or windows: burden, SKAT and SKAT-O. Writes PREFIX.TRAIT.tsv, a summary and plots.

    Regions, IDs and bounds on the minor allele narrow only the sets. Kinship still comes from the whole genome.
    """
    save = saver("settest", locals())
    from zgeno.reports.association import AssociationReport

    report = AssociationReport(output, comma_list(design.trait), not no_plots, overwrite, runtime.storage)
    result = zgeno.settest(
        selection.open_genome(store, runtime, max_maf=None, min_mac=0, max_mac=None),
        genes=genes,
        window_kb=window_kb,
        step_kb=step_kb,
        test=test,
        weights=weights,
        min_maf=min_maf,
        max_maf=selection.max_maf,
        min_mac=selection.min_mac,
        max_mac=selection.max_mac,
        min_call_rate=min_call_rate,
        checkpoint=report.checkpoint,
        **design.arguments(contigs, selection, runtime),
    )
    report.write(result)
    save(result)
    print(report.describe(result))
