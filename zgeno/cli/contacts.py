"""The commands for contact matrices, and their options of the commands that all stores share."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import Overwrite, Runtime, Store, TableFile, with_option_groups

app, commands = Commands(), Commands(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(commands, name="contacts", help="Balance, coarsen, summarise and draw Hi-C contact matrices.")

Resolution = Annotated[str | None, Option(metavar="BP", help="Such as 10000 or 10kb, if the store has several.")]
Region2 = Annotated[str | None, Option(metavar="REGION", help="The region of the columns.  [default: as the rows]")]
Weights = Annotated[str | None, Option(metavar="NAME", help="Balance by these weights, such as KR.")]


@dataclass
class ContactChoice:
    """Of `import`, `export`, `copy` and `merge`."""

    TITLE = "For contacts"
    resolution: Annotated[
        str | None,
        Option(metavar="BP[,BP...]", help="The size of the bins to make, or the resolutions to take."),
    ] = None


@dataclass
class ContactInput:
    """Of `import`."""

    TITLE = "For contacts"
    chrom_sizes: Annotated[
        str | None, Option(metavar="FILE", help="Chromosomes' names and lengths, if no header has them.")
    ] = None
    bins: Annotated[str | None, Option("--bins", metavar="BED", help="Bins of any sizes.")] = None
    columns: Annotated[
        str | None,
        Option(metavar="N,N,...", help="The columns to read, from 1. For pairs: chrom1,pos1,chrom2,pos2."),
    ] = None
    zero_based: Annotated[
        bool | None,
        Option("--zero-based/--one-based", help="How a text counts.  [default: pairs from 1, pixels from 0]"),
    ] = None
    symmetric: Annotated[
        bool | None, Option("--symmetric/--square", help="Mirror each pixel, or keep the matrix as given.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """For `import_contacts`."""
        numbers = [own.strip() for own in self.columns.split(",")] if self.columns else []
        if not all(own.isdecimal() for own in numbers):
            raise zgeno.InputError(f"--columns is {self.columns!r}, but must be numbers such as 1,2,4,5.")
        return vars(self) | {"columns": list(map(int, numbers)) or None}


@dataclass
class ContactOutput:
    """Of `export`."""

    TITLE = "For contacts"
    region2: Region2 = None
    balance: Annotated[bool, Option("--balance", help="Add a column of balanced values.")] = False
    weights: Weights = None
    join: Annotated[bool, Option("--join", help="Give bins' coordinates in place of their numbers.")] = False

    def arguments(self) -> dict[str, Any]:
        """For `export_contacts`."""
        return {"region2": self.region2, "balance": self.weights or self.balance, "join": self.join}


@commands.command()
@with_option_groups
def balance(
    runtime: Runtime,
    store: Store,
    resolution: Annotated[str | None, Option(metavar="BP", help="[default: each that has no weights]")] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="Of the weights' column.")] = "weight",
    ignore_diags: Annotated[int, Option(metavar="N", help="Leave out so many diagonals, from the main one on.")] = 2,
    min_nnz: Annotated[int, Option(metavar="N", help="Mask bins with fewer pixels.")] = 10,
    min_count: Annotated[float, Option(metavar="N", help="Mask bins with a lower sum.")] = 0,
    mad_max: Annotated[float, Option(metavar="N", help="Mask bins so many deviations below the median log sum.")] = 5,
    tol: Annotated[float, Option(metavar="VARIANCE", help="Stop once the rows' sums vary less.")] = 1e-5,
    max_iters: Annotated[int, Option(metavar="N", help="Give up after so many iterations.")] = 200,
    cis_only: Annotated[bool, Option("--cis-only", help="Balance each chromosome on its own contacts.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace weights that exist.")] = False,
) -> None:
    """Find weights by iterative correction, and save them."""
    zgeno.balance(
        store,
        resolution,
        name=name,
        ignore_diags=ignore_diags,
        min_nnz=min_nnz,
        min_count=min_count,
        mad_max=mad_max,
        tol=tol,
        max_iters=max_iters,
        cis_only=cis_only,
        overwrite=overwrite,
        storage_options=runtime.storage,
    )


@commands.command()
@with_option_groups
def zoomify(
    runtime: Runtime,
    store: Store,
    resolutions: Annotated[
        str | None,
        Option(
            "--resolution",
            "--resolutions",
            metavar="BP[,BP...]",
            help="Those to add.  [default: doubling until 256 bins span the genome]",
        ),
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="STORE", help="Make a new store, and leave this one as it is.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add coarser resolutions."""
    zgeno.zoomify(store, resolutions, output=output, overwrite=overwrite, storage_options=runtime.storage)


@commands.command()
@with_option_groups
def expected(
    runtime: Runtime,
    store: Store,
    output: TableFile = "-",
    resolution: Resolution = None,
    weights: Weights = None,
    no_balance: Annotated[bool, Option("--no-balance", help="Average raw counts, over all bins.")] = False,
    no_save: Annotated[bool, Option("--no-save", help="Leave the store as it is.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Find the mean contact at each distance. It is saved in the store, for observed over expected."""
    from zgeno.store.outputs import Outputs

    with Outputs([output], overwrite, runtime.storage) as outputs:
        scaling = not no_balance and (weights or True)
        table = zgeno.expected(store, resolution, balance=scaling, save=not no_save, storage_options=runtime.storage)
        outputs.write_table(output, [{name: own.to_numpy() for name, own in table.items()}])


@commands.command()
@with_option_groups
def plot(
    runtime: Runtime,
    store: Store,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help=".png, .pdf or .svg.")],
    region: Annotated[
        str | None,
        Option("-r", "--regions", "--region", metavar="REGION", help="Such as chr1:0-20Mb.  [default: the genome]"),
    ] = None,
    region2: Region2 = None,
    resolution: Annotated[str | None, Option(metavar="BP", help="[default: the coarsest that fills the image]")] = None,
    balance: Annotated[
        bool | None, Option("--balance/--no-balance", help="[default: balanced if there is a column weight]")
    ] = None,
    weights: Weights = None,
    observed_over_expected: Annotated[
        bool, Option("--observed-over-expected", help="Divide by the mean at each distance.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw a log-scaled heat map."""
    from zgeno.reports.contacts import MapReport

    report = MapReport(output, overwrite, runtime.storage)
    report.write(
        zgeno.plot_contacts(
            store,
            region,
            region2,
            resolution=resolution,
            balance=balance is not False and (weights or balance),
            observed_over_expected=observed_over_expected,
            storage_options=runtime.storage,
        )
    )
