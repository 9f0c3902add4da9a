"""The commands that import, export, copy and join stores of every kind."""

import sys
from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from typing import Annotated, Any

from typer import Argument, Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.contacts import ContactChoice, ContactInput, ContactOutput
from zgeno.cli.dosages import DosageChanges, InputHints
from zgeno.cli.options import (
    Contents,
    FieldChoice,
    MinCallRate,
    MinMaf,
    NewStore,
    Overwrite,
    Runtime,
    Store,
    given,
    refuse,
    with_option_groups,
)
from zgeno.cli.selection import Selection
from zgeno.cli.sequences import SequenceContents, SequenceExport

app = Commands()

Stores = Annotated[list[str], Argument(metavar="STORE...", help="Paths or URLs of stores.", show_default=False)]
VARIANTS, CONTACTS, SEQUENCES = "variants", "contacts", "sequences"


@dataclass
class Subset:
    """What `export` and `copy` take of variants, besides their selection."""

    min_maf: MinMaf = 0.0
    min_call_rate: MinCallRate = 0.0
    no_update: Annotated[
        bool, Option("-I", "--no-update", help="Keep INFO/AC and INFO/AN as stored, even for a subset.")
    ] = False

    def arguments(self, store: Any, selection: Selection, runtime: Runtime) -> dict[str, Any]:
        ds = selection.open(store, runtime, min_maf=self.min_maf, min_call_rate=self.min_call_rate)
        return {"ds": ds, "renew_counts": False if self.no_update else None}


@app.command("import")
@with_option_groups
def import_(
    contents: Contents,
    fields: FieldChoice,
    hints: InputHints,
    changes: DosageChanges,
    choice: ContactChoice,
    contacts: ContactInput,
    sequences: SequenceContents,
    runtime: Runtime,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Paths or URLs; - is standard input.")],
    output: NewStore,
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="Such as vcf, pairs or fastq, where the names do not tell.")
    ] = None,
) -> None:
    """Import genotypes, contacts or sequences into a new store.

    Genotypes: VCF, BCF, PLINK .bed and .pgen, BGEN, BIMBAM and .geno. Contacts: .cool, .mcool, .hic, .pairs, .coo,
    .bg2 and .npz. Sequences: FASTA and FASTQ.
    """
    shared: dict[str, Any] = {"format": format, "storage_options": runtime.storage, **vars(contents)}
    kind = _kind_of_input(inputs[0], format, bool(given(choice, contacts)))
    if kind == CONTACTS:
        refuse(kind, fields, hints, changes, sequences)
        zgeno.import_contacts(inputs, output, **vars(choice), **contacts.arguments(), **shared)
    elif kind == SEQUENCES:
        refuse(kind, fields, hints, changes, choice, contacts)
        zgeno.import_sequences(inputs, output, **vars(sequences), **shared)
    else:
        refuse(kind, choice, contacts, sequences)
        zgeno.import_variants(inputs, output, **vars(fields), **vars(hints), **vars(changes), **shared)


def _kind_of_input(name: str, format: str | None, has_contact_options: bool) -> str:
    from zgeno.contacts.schema import import_format
    from zgeno.sequences.names import is_sequences

    name = name.partition("?")[0] if "://" in name else name
    if import_format(name, format):
        return CONTACTS
    if is_sequences(format or name):
        return SEQUENCES
    if has_contact_options and not format and not name.lower().removesuffix(".gz").endswith((".vcf", ".bcf", ".bed")):
        return CONTACTS
    if name != "-" or format or sys.stdin.isatty():
        return VARIANTS
    from zgeno.store.streams import glimpse

    return SEQUENCES if glimpse().removeprefix(BOM_UTF8).lstrip().startswith((b">", b"@")) else VARIANTS


def _opened(store: str, runtime: Runtime) -> tuple[Any, str]:
    from zgeno.store.reading import open_store

    opened = open_store(store, None, runtime.storage)
    return opened, opened.about["kind"]


@app.command()
@with_option_groups
def export(
    fields: FieldChoice,
    subset: Subset,
    selection: Selection,
    choice: ContactChoice,
    contacts: ContactOutput,
    sequences: SequenceExport,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="Its name tells the format; - is standard output.")
    ] = "-",
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="Such as vcf.gz or bg2, where the name does not tell.")
    ] = None,
    level: Annotated[int, Option("-l", "--level", metavar="0-9", help="Of compression; 6 is smaller and slower.")] = 1,
    no_header: Annotated[bool, Option("-H", "--no-header", help="Write only the records or the pixels.")] = False,
    drop_genotypes: Annotated[bool, Option("-G", "--drop-genotypes", help="Write no sample columns.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a store, or part of it, in another format.

    Genotypes: .vcf, .vcf.gz and .bcf with their index, .bed, .pgen and BIMBAM. Contacts: .cool, .mcool and pixels as
    text. Sequences: FASTA and FASTQ.
    """
    shared: dict[str, Any] = {
        "output": output,
        "format": format,
        "overwrite": overwrite,
        "storage_options": runtime.storage,
    }
    opened, kind = _opened(store, runtime)
    if kind == CONTACTS:
        refuse(
            kind,
            fields,
            subset,
            replace(selection, regions=None),
            sequences,
            drop_genotypes=drop_genotypes,
            level=level != 1,
        )
        if len(regions := selection.regions or []) > 1:
            raise zgeno.InputError("Give one -r for the rows of contacts, and --region2 for their columns.")
        zgeno.export_contacts(
            store,
            region=regions[0] if regions else None,
            header=not no_header,
            **vars(choice),
            **contacts.arguments(),
            **shared,
        )
    elif kind == SEQUENCES:
        refuse(kind, fields, subset, selection, choice, contacts, no_header=no_header, drop_genotypes=drop_genotypes)
        zgeno.export_sequences(store, level=level, **vars(sequences), **shared)
    else:
        refuse(kind, choice, contacts, sequences)
        shared |= subset.arguments(opened, selection, runtime) | vars(fields)
        zgeno.export(level=level, header=not no_header, genotypes=not drop_genotypes, **shared)


@app.command()
@with_option_groups
def copy(
    contents: Contents,
    fields: FieldChoice,
    changes: DosageChanges,
    subset: Subset,
    selection: Selection,
    choice: ContactChoice,
    sequences: SequenceContents,
    runtime: Runtime,
    store: Store,
    output: NewStore,
    zarr_format: Annotated[int, Option(metavar="2|3", help="2 makes a portable copy of variants for sgkit.")] = 3,
) -> None:
    """Copy a store or part of it, perhaps under other codecs."""
    shared: dict[str, Any] = {"storage_options": runtime.storage, **vars(contents)}
    opened, kind = _opened(store, runtime)
    if kind == CONTACTS:
        refuse(kind, fields, changes, subset, selection, sequences, zarr_format=zarr_format != 3)
        zgeno.copy_contacts(store, output, **vars(choice), **shared)
    elif kind == SEQUENCES:
        refuse(kind, fields, changes, subset, selection, choice, zarr_format=zarr_format != 3)
        zgeno.copy_sequences(store, output, **vars(sequences), **shared)
    else:
        refuse(kind, choice, sequences)
        shared |= subset.arguments(opened, selection, runtime) | vars(fields)
        zgeno.save(store=output, zarr_format=zarr_format, **vars(changes), **shared)


@app.command()
@with_option_groups
def concat(contents: Contents, fields: FieldChoice, runtime: Runtime, stores: Stores, output: NewStore) -> None:
    """Join stores that have the same samples, one after another."""
    zgeno.concat(stores, output, storage_options=runtime.storage, **vars(contents), **vars(fields))


@app.command()
@with_option_groups
def merge(
    contents: Contents, fields: FieldChoice, choice: ContactChoice, runtime: Runtime, stores: Stores, output: NewStore
) -> None:
    """Join stores that have different samples, or sum contacts. Sites are matched by position and alleles."""
    shared: dict[str, Any] = {"storage_options": runtime.storage, **vars(contents)}
    if (kind := _opened(stores[0], runtime)[1]) == CONTACTS:
        refuse(kind, fields)
        zgeno.merge_contacts(stores, output, **vars(choice), **shared)
    else:
        refuse(kind, choice)
        zgeno.merge(stores, output, **vars(fields), **shared)
