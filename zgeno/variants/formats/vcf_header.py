"""The header of a VCF file."""

import re

from zgeno.errors import InputError
from zgeno.store.lines import TextFile
from zgeno.variants import schema
from zgeno.variants.batch import Header

COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_ATTRIBUTE = re.compile(r'\s*(\w+)=("(?:[^"\\]|\\.)*"|[^,]*),?')


def read_header(file: TextFile) -> tuple[Header, int]:
    """The header, and the number of records that it takes up."""
    header = Header([], attrs={schema.META_INFORMATION: []})
    for records, (number, raw) in enumerate(file.numbered_lines(), 1):
        if raw.startswith(b"BCF\x02"):
            raise InputError(f"{file.name} is BCF. Pipe it in as text: bcftools view FILE | zgeno import - -o STORE.")
        where = f"{file.name}, line {number}"
        if not raw.removeprefix(b"\xef\xbb\xbf").startswith(b"#"):
            shown = raw[:40].decode(errors="replace")
            raise InputError(f"{where}: {shown!r} comes before the #CHROM line. A VCF file starts with its header.")
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{where}: not UTF-8 text. Convert the file to UTF-8.") from None
        if line.upper().startswith(COLUMNS[0]):
            header.samples = _sample_names(line, where)
            return header, records
        if line.startswith("##"):
            _add_meta_line(header, *line[2:].partition("=")[::2])
    raise InputError(f"{file.name} has no #CHROM line. It may be empty or cut short.")


def _sample_names(line: str, where: str) -> list[str]:
    columns = line.split("\t")
    if [name.upper() for name in columns[:9]] not in (COLUMNS, COLUMNS[:8]):
        raise InputError(f"{where}: the columns must be {' '.join(COLUMNS[:8])}, then FORMAT, separated by tabs.")
    if "" in columns:
        raise InputError(f"{where}: column {columns.index('') + 1} has no sample name. Is there a stray tab?")
    return columns[9:]


def _add_meta_line(header: Header, key: str, value: str) -> None:
    attributes = dict(_ATTRIBUTE.findall(value.strip()[1:-1])) if value.startswith("<") else {}
    if key == "contig" and "ID" in attributes:
        length = attributes.get("length", "")
        header.contigs[attributes["ID"]] = int(length) if re.fullmatch("[0-9]{1,18}", length) else -1
    elif key == "FILTER" and "ID" in attributes:
        description = attributes.get("Description", "").removeprefix('"').removesuffix('"')
        header.filters[attributes["ID"]] = re.sub(r'\\(["\\])', r"\1", description)
    elif key not in ("INFO", "FORMAT"):
        header.attrs[schema.META_INFORMATION].append([key, value])
