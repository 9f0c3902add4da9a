"""The command for quality control."""

from dataclasses import replace
from typing import Annotated

from typer import Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import MinCallRate, MinMaf, NoPlots, Overwrite, Prefix, Runtime, Store, with_option_groups
from zgeno.cli.selection import Selection

app = Commands()

_THRESHOLDS = (
    "min_sample_call_rate",
    "max_maf",
    "min_mac",
    "max_mac",
    "min_af",
    "max_af",
    "min_ac",
    "max_ac",
    "min_hwe",
)


@app.command()
@with_option_groups
def qc(
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Prefix,
    pedigree: Annotated[
        str | None, Option(metavar="TABLE", help="Columns sex, father and mother, or a .fam.  [default: the store's]")
    ] = None,
    nonfounders: Annotated[bool, Option("--nonfounders", help="Count children too for Hardy-Weinberg.")] = False,
    par: Annotated[
        str | None,
        Option(
            "--par",
            metavar="WHERE",
            help="Pseudoautosomal X: GRCh38 or another assembly, regions, or none.  [default: by X's length]",
        ),
    ] = None,
    max_inbreeding: Annotated[
        float | None, Option(metavar="F", help="Leave out samples whose inbreeding is further from 0.")
    ] = None,
    check_sex: Annotated[bool, Option("--check-sex", help="Leave out samples whose X contradicts their sex.")] = False,
    max_mendel_rate: Annotated[
        float | None, Option(metavar="SHARE", help="Leave out children with errors at more of the variants.")
    ] = None,
    max_mendel_errors: Annotated[
        int | None, Option(metavar="N", help="Leave out variants with errors in more trios.")
    ] = None,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    no_plots: NoPlots = False,
    overwrite: Overwrite = False,
) -> None:
    """Check the quality of every variant and sample.

    Writes PREFIX.variants.tsv, .samples.tsv, .mendel.tsv and a report, PREFIX.html. Thresholds on statistics do not
    narrow these. They give two lists of what passes: PREFIX.keep.samples.txt for -S, and PREFIX.keep.variants.tsv
    for --variants-file.
    """
    from zgeno.reports.quality import QualityReport
    from zgeno.store.locations import Location

    report = QualityReport(output, not no_plots, overwrite, runtime.storage)
    ds = replace(selection, **{name: getattr(Selection, name) for name in _THRESHOLDS}).open(store, runtime)
    result = zgeno.qc(
        ds,
        pedigree=pedigree,
        nonfounders=nonfounders,
        autosomes=selection.autosomes,
        par=par,
        max_inbreeding=max_inbreeding,
        check_sex=check_sex,
        max_mendel_rate=max_mendel_rate,
        max_mendel_errors=max_mendel_errors,
        min_maf=min_maf,
        min_call_rate=min_call_rate,
        storage_options=runtime.storage,
        **{name: getattr(selection, name) for name in _THRESHOLDS},
    )
    report.write(ds, result, Location.of(store, runtime.storage).basename)
