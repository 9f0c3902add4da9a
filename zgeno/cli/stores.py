"""The commands that make and describe stores."""

import json
from typing import Annotated

from typer import Argument, Option

import zgeno
from zgeno.cli.options import Overwrite, Runtime, StorageOption, Store, storage_options, with_option_groups


@with_option_groups
def demo(
    runtime: Runtime,
    folder: Annotated[str, Argument(metavar="[DIR]", help="Where to put the files.")] = "zgeno-demo",
    overwrite: Overwrite = False,
) -> None:
    """Simulate a cohort and run the whole job on it, offline."""
    print(zgeno.demo(folder, overwrite=overwrite))


@with_option_groups
def import_(
    runtime: Runtime,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="VCF or .bed files; - is standard input.")],
    output: Annotated[str, Option("-o", "--output", metavar="STORE", help="Path or URL of the new store.")],
    format: Annotated[str | None, Option("--format", metavar="vcf|bed", help="Where the names do not tell.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Import VCF or PLINK files into a new store."""
    zgeno.import_variants(inputs, output, format=format, overwrite=overwrite, storage_options=runtime.storage)


def info(
    store: Store,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    storage_option: StorageOption = None,
) -> None:
    """Describe a store."""
    summary = zgeno.info(store, storage_options=storage_options(storage_option))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for key, value in summary.items():
        if not isinstance(value, dict):
            print(f"{key.replace('_', ' '):<16}{value:{',' if isinstance(value, int) else ''}}")
    rows = [("array", "type", "shape", "chunks", "codecs", "bytes")]
    for name, array in summary["arrays"].items():
        shape, chunks = (" x ".join(map(str, array[key])) for key in ("shape", "chunks"))
        rows.append((name, array["dtype"], shape, chunks, ", ".join(array["codecs"]), f"{array['bytes']:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for *left, size in rows:
        print(*map(str.ljust, left, widths), size.rjust(widths[-1]), sep="  ")
