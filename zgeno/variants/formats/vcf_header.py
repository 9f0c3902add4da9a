"""The header of a VCF file, read and written."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable

from zgeno.codecs.cells import Kind
from zgeno.errors import InputError
from zgeno.store.texts import decoded
from zgeno.variants import schema
from zgeno.variants.batch import Header, require_distinct
from zgeno.variants.definitions import FORMAT, GT, INFO, Definition, parse_attributes, quoted

COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
_BCF_INDEX = re.compile(r",IDX=[0-9]+(?=>$)")


def read_header(name: str, numbered_lines: Iterable[tuple[int, bytes]]) -> tuple[Header, int]:
    """The header, and the number of lines that it takes up."""
    header = Header([], attrs={schema.META_INFORMATION: []})
    for records, (number, raw) in enumerate(numbered_lines, 1):
        if raw.startswith(b"BCF\x02"):
            raise InputError(f"{name} is BCF. Give it a name that ends in .bcf, or say --format bcf.")
        where = f"{name}, line {number}"
        if not raw.removeprefix(BOM_UTF8).startswith(b"#"):
            shown = raw[:40].decode(errors="replace")
            raise InputError(f"{where}: {shown!r} comes before the #CHROM line. A VCF file starts with its header.")
        line = decoded(raw, name, number)
        if line.upper().startswith(COLUMNS[0]):
            header.samples = _sample_names(line, where)
            return header, records
        if line.startswith("##"):
            _add_meta_line(header, *line[2:].partition("=")[::2])
    raise InputError(f"{name} has no #CHROM line. It may be empty or cut short.")


def _sample_names(line: str, where: str) -> list[str]:
    columns = line.split("\t")
    if [name.upper() for name in columns[:9]] not in (COLUMNS, COLUMNS[:8]):
        raise InputError(f"{where}: the columns must be {' '.join(COLUMNS[:8])}, then FORMAT, separated by tabs.")
    if "" in columns:
        raise InputError(f"{where}: column {columns.index('') + 1} has no sample name. Is there a stray tab?")
    require_distinct(columns[9:], where)
    return columns[9:]


def _add_meta_line(header: Header, key: str, value: str) -> None:
    """As in htslib, the first definition of a name counts."""
    written = _BCF_INDEX.sub("", value.rstrip())
    attributes = parse_attributes(written) if key in ("contig", "FILTER") else {}
    if name := attributes.get("ID"):
        if name not in (header.contigs if key == "contig" else header.filters):
            if key == "contig":
                header.contigs[name] = _length(attributes)
            else:
                header.filters[name] = attributes.get("Description", "")
            if written != _usual_line(header, key, name):
                header.lines[key, name] = written
    elif key in (INFO, FORMAT) and (definition := Definition.parse(key, written)):
        header.fields.setdefault(definition.name, definition)
    else:
        header.attrs[schema.META_INFORMATION].append([key, value])


def _length(attributes: dict[str, str]) -> int:
    length = attributes.get("length", "")
    return int(length) if re.fullmatch("[0-9]{1,18}", length) else -1


def _usual_line(header: Header, key: str, name: str) -> str:
    if key == "FILTER":
        return f"<ID={name},Description={quoted(header.filters.get(name, schema.PASS_DESCRIPTION))}>"
    return f"<ID={name}{f',length={header.contigs[name]}' * (header.contigs[name] >= 0)}>"


def _line(header: Header, key: str, name: str) -> str:
    """As it was written, unless the dataset has changed what it says."""
    usual, written = _usual_line(header, key, name), header.lines.get((key, name))
    if written is None:
        return usual
    said, wanted = parse_attributes(written), parse_attributes(usual)
    same = _length(said) == _length(wanted) if key == "contig" else said.get("Description", "") == wanted["Description"]
    return written if same and said.get("ID") == name else usual


def version_of(header: Header) -> str:
    stated = [value for key, value in header.attrs.get(schema.META_INFORMATION, ()) if key == "fileformat"]
    return stated[0] if stated and re.fullmatch(r"VCFv4\.[0-9]", stated[0]) else "VCFv4.3"


def header_lines(header: Header) -> list[str]:
    """FILTER, INFO and FORMAT come in the order of the header's tables, with PASS first and GT before its like."""
    others = [(key, value) for key, value in header.attrs.get(schema.META_INFORMATION, ()) if key != "fileformat"]
    fields = {GT: Definition(GT, "1", Kind.TEXT, "Genotype")} if header.samples else {}
    fields |= header.fields
    pairs = [
        ("fileformat", version_of(header)),
        *(("FILTER", _line(header, "FILTER", name)) for name in dict.fromkeys([schema.PASS, *header.filters])),
        *others,
        *(("contig", _line(header, "contig", name)) for name in header.contigs),
        *((category, own.line) for category in (INFO, FORMAT) for own in fields.values() if own.category == category),
    ]
    lines = [f"##{key}={value}" if value else f"##{key}" for key, value in pairs]
    lines.append("\t".join([*COLUMNS, *header.samples] if header.samples else COLUMNS[:-1]))
    return [re.sub(r"[\r\n]", " ", line) for line in lines]
