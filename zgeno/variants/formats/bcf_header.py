"""The dictionaries by which a BCF file's records name their contigs, filters and keys."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from zgeno.errors import InputError
from zgeno.variants import schema
from zgeno.variants.batch import Header
from zgeno.variants.definitions import FORMAT, INFO, parse_attributes
from zgeno.variants.formats.vcf_header import header_lines

_NUMBERED = re.compile(f"##(contig|FILTER|{INFO}|{FORMAT})=(<.*)")
_ATTRIBUTE = r'(?!IDX=|length=(?![0-9]))[A-Za-z_][\w.]*=(?:"(?:[^"\\]|\\.)*"|[^,"<>]*)'
_PLAIN_LINE = re.compile(f"<{_ATTRIBUTE}(?:, *{_ATTRIBUTE})*>", re.ASCII)


class Dictionaries(NamedTuple):
    """Each name's number. Filters, INFO keys and FORMAT keys share theirs."""

    contigs: dict[str, int]
    keys: dict[str, int]


def read_dictionaries(name: str, numbered_lines: Iterable[tuple[int, bytes]]) -> Dictionaries:
    """A name has the number that its IDX gives, or else the next after the greatest so far."""
    found = Dictionaries({}, {schema.PASS: 0})
    taken: tuple[set[int], set[int]] = set(), {0}
    following = [0, 1]
    for line_number, line in numbered_lines:
        match = _NUMBERED.match(line.decode(errors="replace"))
        attributes = parse_attributes(match[2]) if match else {}
        if not match or not attributes.get("ID") or attributes["ID"] in found[which := match[1] != "contig"]:
            continue
        number = attributes.get("IDX", str(following[which]))
        if not re.fullmatch("[0-9]{1,10}", number) or int(number) in taken[which]:
            raise InputError(
                f"{name}, line {line_number}: IDX is {number[:40]!r}, which is no number or is another name's. "
                "The header is damaged."
            )
        found[which][attributes["ID"]] = int(number)
        taken[which].add(int(number))
        following[which] = max(following[which], int(number) + 1)
    return found


def numbered_header(header: Header) -> tuple[str, Dictionaries]:
    """The text of a header, in which every name has its IDX, and those numbers."""
    found = Dictionaries({name: number for number, name in enumerate(header.contigs)}, {schema.PASS: 0})
    # htslib drops a line that it cannot parse, and then fails at each record that refers to it. Those are made anew.
    written = {key: line for key, line in header.lines.items() if _PLAIN_LINE.fullmatch(line)}
    fields = {
        name: own if _PLAIN_LINE.fullmatch(own.written) else replace(own, written="")
        for name, own in header.fields.items()
    }
    lines, declared = [], set()
    for line in header_lines(replace(header, lines=written, fields=fields)):
        if (match := _NUMBERED.match(line)) and (name := parse_attributes(match[2]).get("ID")):
            numbers = found.contigs if match[1] == "contig" else found.keys
            line = f"{line.rstrip().removesuffix('>')},IDX={numbers.setdefault(name, len(numbers))}>"
            declared.add(f"{match[1]}/{name}")
        lines.append(line + "\n")
    names = [*(f"contig/{name}" for name in header.contigs), *(f"FILTER/{name}" for name in header.filters)]
    for name in (*names, *header.fields):
        what, _, own = name.partition("/")
        if name not in declared or "\0" in own or own.count("<") != own.count(">"):
            raise InputError(f"A BCF header cannot declare the {what} name {own!r}. Rename it, or export VCF.")
    if "\0" in (text := "".join(lines)):
        raise InputError("A BCF header cannot hold a NUL character, which a name or a line has. Export VCF.")
    return text, found
