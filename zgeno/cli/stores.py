"""The commands that make, export and describe stores."""

import json
from typing import Annotated

from typer import Argument, Option

import zgeno
from zgeno.cli.options import (
    Contents,
    FieldList,
    MinCallRate,
    MinMaf,
    NewStore,
    NoUpdate,
    Overwrite,
    Runtime,
    StorageOption,
    Store,
    storage_options,
    with_option_groups,
)
from zgeno.cli.selection import Selection

Stores = Annotated[list[str], Argument(metavar="STORE...", help="Paths or URLs of stores.", show_default=False)]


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
    contents: Contents,
    runtime: Runtime,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="VCF, BCF or .bed files; - is standard input.")],
    output: NewStore,
    format: Annotated[
        str | None, Option("--format", metavar="vcf|bcf|bed", help="Where the names do not tell.")
    ] = None,
) -> None:
    """Import VCF, BCF or PLINK files into a new store."""
    zgeno.import_variants(inputs, output, format=format, storage_options=runtime.storage, **vars(contents))


@with_option_groups
def export(
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help=".vcf, .vcf.gz, .bcf or .bed; - is standard output.")
    ] = "-",
    format: Annotated[
        str | None, Option("--format", metavar="vcf|vcf.gz|bcf|bed", help="Where the name does not tell.")
    ] = None,
    fields: FieldList = None,
    level: Annotated[int, Option("-l", "--level", metavar="0-9", help="Of compression; 6 is smaller and slower.")] = 1,
    no_header: Annotated[bool, Option("-H", "--no-header", help="Write only the records of a VCF.")] = False,
    drop_genotypes: Annotated[bool, Option("-G", "--drop-genotypes", help="Write no sample columns.")] = False,
    no_update: NoUpdate = False,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    overwrite: Overwrite = False,
) -> None:
    """Write VCF, bgzipped VCF or BCF with its index, or a PLINK fileset."""
    zgeno.export(
        selection.open(store, runtime, min_maf=min_maf, min_call_rate=min_call_rate),
        output,
        format=format,
        fields=fields,
        level=level,
        header=not no_header,
        genotypes=not drop_genotypes,
        renew_counts=False if no_update else None,
        overwrite=overwrite,
        storage_options=runtime.storage,
    )


@with_option_groups
def copy(
    contents: Contents,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: NewStore,
    zarr_format: Annotated[int, Option(metavar="2|3", help="2 makes a portable copy for sgkit.")] = 3,
    no_update: NoUpdate = False,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
) -> None:
    """Copy a store or part of it, perhaps under other codecs."""
    ds = selection.open(store, runtime, min_maf=min_maf, min_call_rate=min_call_rate)
    renew = False if no_update else None
    zgeno.save(
        ds, output, zarr_format=zarr_format, renew_counts=renew, storage_options=runtime.storage, **vars(contents)
    )


@with_option_groups
def concat(contents: Contents, runtime: Runtime, stores: Stores, output: NewStore) -> None:
    """Join stores that have the same samples, one after another."""
    zgeno.concat(stores, output, storage_options=runtime.storage, **vars(contents))


@with_option_groups
def merge(contents: Contents, runtime: Runtime, stores: Stores, output: NewStore) -> None:
    """Join stores that have different samples, matching their sites by position and alleles."""
    zgeno.merge(stores, output, storage_options=runtime.storage, **vars(contents))


@with_option_groups
def verify(runtime: Runtime, store: Store) -> None:
    """Read a whole store, and name each object that is missing or changed."""
    checked = zgeno.verify(store, storage_options=runtime.storage)
    print(f"All {checked['objects']:,} objects ({checked['bytes']:,} bytes) are as they were written.")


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
