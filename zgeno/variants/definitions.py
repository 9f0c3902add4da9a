"""What a header says of INFO and FORMAT fields, and choosing among them. A field's name is such as `INFO/DP`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from zgeno.codecs.cells import Cells, Kind
from zgeno.codecs.strings import Strings
from zgeno.errors import InputError, unknown_name
from zgeno.variants.schema import ROUNDING_ERROR

INFO, FORMAT = "INFO", "FORMAT"
GT, DS, GP, HDS = "FORMAT/GT", "FORMAT/DS", "FORMAT/GP", "FORMAT/HDS"
NAME_ATTRIBUTE, LINE_ATTRIBUTE = "vcf_field", "vcf_definition"

_ATTRIBUTE = re.compile(r'\s*([\w.]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^,]*),?')
_NUMBER = re.compile(r"[0-9]{1,9}|[ARGPM.]|L[ARG]")
_KINDS = {kind.value: kind for kind in Kind}


def parse_attributes(line: str) -> dict[str, str]:
    """The keys and values of `<ID=DP,Description="Depth">`, unquoted."""
    pairs = _ATTRIBUTE.findall(line.strip()[1:].removesuffix(">")) if line.startswith("<") else []
    return {
        key: re.sub(r'\\(["\\])', r"\1", value[1:].removesuffix('"')) if value.startswith('"') else value.strip()
        for key, value in reversed(pairs)
    }


def quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]+", " ", text)) + '"'


@dataclass(frozen=True)
class Definition:
    name: str
    number: str
    kind: Kind
    description: str = ""
    written: str = ""  # as the header has it, with any further attributes
    more_attrs: Mapping[str, Any] = field(default_factory=dict, compare=False)  # the user's, on its variable

    @classmethod
    @lru_cache(4096)
    def parse(cls, category: str, written: str) -> Definition | None:
        """As in htslib, a Type that is not known is text."""
        attributes = parse_attributes(written)
        if not attributes.get("ID"):
            return None
        kind, number = _KINDS.get(attributes.get("Type", ""), Kind.TEXT), attributes.get("Number", ".")
        kind = Kind.TEXT if kind is Kind.FLAG and category == FORMAT else kind
        number = "0" if kind is Kind.FLAG else number if _NUMBER.fullmatch(number) and number.strip("0") else "."
        return cls(f"{category}/{attributes['ID']}", number, kind, attributes.get("Description", ""), written)

    @classmethod
    def undeclared(cls, name: str) -> Definition:
        """One string, as htslib assumes, which keeps any value as it was written."""
        return cls(name, "1", Kind.TEXT, "Not declared in the source")

    @property
    def category(self) -> str:
        return self.name.partition("/")[0]

    @property
    def key(self) -> str:
        return key_of(self.name)

    @property
    def per_sample(self) -> bool:
        return self.category == FORMAT

    @property
    def line(self) -> str:
        """What follows `##INFO=` or `##FORMAT=`."""
        if self.written and self.parse(self.category, self.written) == self:
            return self.written
        return f"<ID={self.key},Number={self.number},Type={self.kind.value},Description={quoted(self.description)}>"

    @property
    def attrs(self) -> dict[str, Any]:
        return {
            **self.more_attrs,
            "description": self.description,
            NAME_ATTRIBUTE: self.name,
            LINE_ATTRIBUTE: self.line,
        }

    @classmethod
    def from_attrs(cls, attrs: Mapping[Any, Any]) -> Definition | None:
        found = cls.parse(str(attrs.get(NAME_ATTRIBUTE)).partition("/")[0], str(attrs.get(LINE_ATTRIBUTE)))
        if found is None or found.name != attrs.get(NAME_ATTRIBUTE):
            return None
        description = str(attrs.get("description", found.description))
        return found if description == found.description else replace(found, description=description)

    def reconciled(self, other: Definition) -> Definition:
        """A definition that holds the values of both."""
        kinds = {self.kind, other.kind}
        if len(kinds) > 1 and Kind.FLAG in kinds:
            raise InputError(
                f"{self.name} is a flag in one input and has values in another. Leave it out with --fields."
            )
        kind = next(kind for kind in (Kind.TEXT, Kind.FLOAT, self.kind) if kind in kinds)
        numbers = {self.number, other.number}
        if len(by_allele := numbers & {"A", "R", "G"}) == 1:  # which says the most, and holds any length too
            numbers = by_allele
        attrs = self.more_attrs
        if other.more_attrs.get(ROUNDING_ERROR, 0) > attrs.get(ROUNDING_ERROR, 0):
            attrs = {**attrs, ROUNDING_ERROR: other.more_attrs[ROUNDING_ERROR]}
        return replace(self, kind=kind, number=numbers.pop() if len(numbers) == 1 else ".", more_attrs=attrs)

    def conform(self, cells: Cells) -> Cells:
        """Cells that were read under one of the definitions that this one reconciles."""
        if cells.kind is self.kind:
            return cells
        known = cells.known
        numbers = cells.values[known].view(np.float32) if cells.kind is Kind.FLOAT else cells.values[known]
        values = np.where(cells.values == cells.kind.end, np.int32(self.kind.end), np.int32(self.kind.missing))
        if self.kind is Kind.TEXT:
            distinct, values[known] = np.unique(numbers, return_inverse=True)
            words = np.array([word.removesuffix(".0") for word in distinct.astype(str)], object)
            return Cells(self.kind, cells.widths, values, Strings.from_objects(words))
        if (inexact := numbers[numbers.astype(np.float32).astype(np.int64) != numbers]).size:
            raise InputError(
                f"{self.name} is an Integer in one input and a Float in another, which cannot hold {inexact[0]}. "
                "Leave it out with --fields."
            )
        values[known] = numbers.astype(np.float32).view(np.int32)
        return Cells(self.kind, cells.widths, values)


DOSAGE = Definition(DS, "A", Kind.FLOAT, "Expected copies of each ALT allele")


def key_of(name: str) -> str:
    return name.partition("/")[2]


def is_per_sample(name: str) -> bool:
    return name.startswith(FORMAT)


def qualified(word: str) -> str:
    """A field's name as bcftools also lets it be written, such as `FMT/DP`. A bare key stays bare."""
    category, slash, key = word.partition("/")
    category = {"INFO": INFO, "FORMAT": FORMAT, "FMT": FORMAT}.get(category.upper(), "")
    return f"{category}{slash}{key}" if category else word


@dataclass(frozen=True)
class FieldChoice:
    """The fields to keep. Genotypes are always kept."""

    kept: frozenset[str] | None = None  # names, bare keys and whole categories; None for all
    dropped: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, words: str | Sequence[str] | None) -> FieldChoice:
        if words is None:
            return cls()
        words = [word.strip() for text in ([words] if isinstance(words, str) else words) for word in text.split(",")]
        words = [word for word in words if word]
        if words and words[0].startswith("^"):
            return cls(None, frozenset(qualified(word.removeprefix("^")) for word in words))
        dropped = frozenset(qualified(word[1:]) for word in words if word.startswith("^"))
        return cls(frozenset(qualified(word) for word in words if not word.startswith("^")), dropped)

    def __contains__(self, name: str) -> bool:
        aliases = _aliases([name])
        return (self.kept is None or bool(aliases & self.kept)) and not aliases & self.dropped

    def adding(self, name: str) -> FieldChoice:
        """With one more field, unless its whole category is left out."""
        return FieldChoice(self.kept and self.kept | {name}, self.dropped - {name, key_of(name)})

    def check(self, names: Collection[str], complete: bool) -> None:
        """Refuse a word that matches nothing. Unless `names` are `complete`, one such as `INFO/X` may yet turn up."""
        known = _aliases([GT, *names]) | {INFO, FORMAT}
        for word in sorted(((self.kept or frozenset()) | self.dropped) - known):
            if complete or word.partition("/")[0] not in (INFO, FORMAT):
                hint = "" if complete else f" If the header does not declare it, write INFO/{word} or FORMAT/{word}."
                raise InputError(f"{unknown_name('field', word, sorted(known))}{hint}")
        if self.dropped & {GT, key_of(GT)}:
            raise InputError("Genotypes cannot be left out with --fields. To export only the sites, use -G.")


def _aliases(names: Iterable[str]) -> set[str]:
    return {alias for name in names for alias in (name, *name.split("/", 1))}
