"""The command that counts alleles."""

from typing import Annotated

from typer import Option

from zgeno.cli.commands import Commands
from zgeno.cli.dosages import Use
from zgeno.cli.options import (
    MinCallRate,
    MinMaf,
    Overwrite,
    Runtime,
    Store,
    TableFile,
    with_option_groups,
)
from zgeno.cli.selection import Selection

app = Commands()


@app.command()
@with_option_groups
def freq(
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: TableFile = "-",
    groups: Annotated[
        str | None, Option(metavar="TABLE", help="Count groups apart: a table of sample IDs and labels.")
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of that table, or of the store, to group by.")
    ] = None,
    use: Use = None,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Count every ALT allele, in all samples or in each group."""
    from zgeno.reports.frequencies import FrequencyReport

    report = FrequencyReport(output, overwrite, runtime.storage)
    ds = selection.open(store, runtime, min_maf=min_maf, min_call_rate=min_call_rate)
    report.write(ds, by, groups, use)
