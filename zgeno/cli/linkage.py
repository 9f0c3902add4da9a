"""The commands for linkage disequilibrium."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import MinCallRate, MinMaf, Overwrite, Runtime, Store, TableFile, with_option_groups
from zgeno.cli.selection import Selection

app = Commands()


@dataclass
class Markers:
    window_kb: Annotated[
        float | None, Option(metavar="KB", help="Compare variants at most so far apart.  [default: 500]")
    ] = None
    window_variants: Annotated[
        int | None, Option(metavar="N", help="Compare them among N in a row; at any distance, without --window-kb.")
    ] = None
    min_maf: MinMaf = 0.01
    min_call_rate: MinCallRate = 0.0


@app.command()
@with_option_groups
def prune(
    markers: Markers,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: TableFile = "-",
    r2: Annotated[float, Option("--r2", metavar="SHARE", help="The greatest r2 of two variants that are kept.")] = 0.2,
    overwrite: Overwrite = False,
) -> None:
    """List variants that are not in LD with one another. Every command takes the list as --variants-file."""
    from zgeno.reports.linkage import LinkageReport

    report, ds = LinkageReport(output, overwrite, runtime.storage), selection.open(store, runtime)
    report.write_kept(ds, zgeno.prune(ds, r2, **vars(markers)))


@app.command()
@with_option_groups
def ld(
    markers: Markers,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: TableFile = "-",
    min_r2: Annotated[float, Option("--min-r2", metavar="SHARE", help="Leave out pairs of lower r2.")] = 0.2,
    overwrite: Overwrite = False,
) -> None:
    """List r2 for the pairs of variants within a window."""
    from zgeno.reports.linkage import LinkageReport

    report, ds = LinkageReport(output, overwrite, runtime.storage), selection.open(store, runtime)
    report.write_pairs(ds, zgeno.ld(ds, min_r2, **vars(markers)))
