"""The commands for sequences, and their options of the commands that all stores share."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import Overwrite, StorageOption, Store, storage_options

app = Commands()


@dataclass
class SequenceContents:
    """How `import` and `copy` store sequences."""

    TITLE = "For sequences"
    chunk_size: Annotated[int | None, Option(metavar="N", help="Residues in each chunk.  [default: 65536]")] = None
    level: Annotated[int | None, Option("--level", metavar="1-22", help="Zstd's level within the compact codecs.")] = (
        None
    )


@dataclass
class SequenceExport:
    TITLE = "For sequences"
    width: Annotated[
        int | None,
        Option(metavar="N", help="Residues on each line, or 0 for all.  [default: as imported]"),
    ] = None


@app.command()
def faidx(
    store: Store,
    regions: Annotated[
        list[str] | None, Argument(metavar="[REGION]...", help="ID, ID:START or ID:START-END, counting from 1.")
    ] = None,
    region_file: Annotated[
        str | None, Option("-r", "--regions-file", "--region-file", metavar="FILE", help="Regions, one on each line.")
    ] = None,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="- is standard output.")] = "-",
    width: Annotated[
        int, Option("-n", "--width", "--length", metavar="N", help="Residues on each line, or 0 for all.")
    ] = 60,
    reverse_complement: Annotated[bool, Option("-i", "--reverse-complement", help="Write the other strand.")] = False,
    fastq: Annotated[
        bool | None,
        Option("--fastq/--fasta", "-f", help="The format to write.  [default: the store's]", show_default=False),
    ] = None,
    overwrite: Overwrite = False,
    storage_option: StorageOption = None,
) -> None:
    """Write regions of sequences, as samtools faidx and fqidx do. Without any, list IDs and lengths."""

    zgeno.faidx(
        store,
        regions or None,
        output,
        region_file=region_file,
        width=width,
        reverse_complement=reverse_complement,
        format=None if fastq is None else "fastq" if fastq else "fasta",
        overwrite=overwrite,
        storage_options=storage_options(storage_option),
    )
