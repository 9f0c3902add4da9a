"""The options that concern dosages."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

Use = Annotated[
    str | None,
    Option(
        "--use",
        metavar="calls|dosages",
        help="Of a store that has both.  [default: dosages for association, otherwise calls]",
    ),
]


@dataclass
class DosageChanges:
    """Of `import` and `copy`."""

    TITLE = "For dosages"
    dosage_scale: Annotated[
        float | None, Option(metavar="FACTOR", help="Multiply dosages by this: 2 for those coded 0, 0.5 and 1.")
    ] = None
    dosage_bits: Annotated[int | None, Option(metavar="8|16", help="Round dosages.  [default: exact]")] = None


@dataclass
class InputHints:
    """Of `import`: what some formats leave unsaid."""

    TITLE = "For dosages"
    sample_ids: Annotated[
        str | None,
        Option(metavar="FILE", help="Of BGEN, BIMBAM or .geno: an ID on each line, or a .sample, .fam or .psam file."),
    ] = None
    annotation: Annotated[
        str | None, Option(metavar="FILE", help="Of BIMBAM: each marker's ID, position and chromosome.")
    ] = None
    codes: Annotated[
        str | None, Option("--codes", metavar="CODES", help="Of BIMBAM or .geno: such as A=0,H=1,B=2,U=NA.")
    ] = None
    ref_allele: Annotated[
        str | None, Option(metavar="first|last|unknown", help="Of BGEN: which allele is REF.  [default: unknown]")
    ] = None
    dosages_from: Annotated[
        str | None, Option(metavar="DS|GP", help="Of VCF or BCF: GP stores DS as computed from GP.")
    ] = None
