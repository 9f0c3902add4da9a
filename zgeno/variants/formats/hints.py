"""What the user says of an input: the fields to read, and what its format leaves unsaid."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from zgeno.errors import InputError, one_of
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.variants.definitions import FieldChoice

FIRST, LAST, UNKNOWN = REF_ALLELES = "first", "last", "unknown"
_FORMATS = {
    "sample_ids": ("bgen", "bimbam", "geno"),
    "annotation": ("bimbam",),
    "codes": ("bimbam", "geno"),
    "ref_allele": ("bgen",),
}


@dataclass(frozen=True)
class Hints:
    choice: FieldChoice
    sample_ids: Location | Sequence[str] | None
    annotation: Location | None
    codes: dict[str, float]  # NaN is missing
    ref_allele: str | None
    most: float  # the dosage that stands for two copies

    @classmethod
    def of(
        cls,
        choice: FieldChoice,
        sample_ids: Url | Sequence[str] | None,
        annotation: Url | None,
        codes: str | Mapping[str, float | None] | None,
        ref_allele: str | None,
        scale: float | None,
        storage_options: StorageOptions,
    ) -> Hints:
        place = ref_allele and one_of("place of the REF allele", ref_allele.lower().removeprefix("ref-"), REF_ALLELES)
        samples: Location | list[str] | None = None
        if isinstance(sample_ids, str | os.PathLike):
            samples = Location.of(sample_ids, storage_options)
        elif sample_ids is not None:
            samples = list(map(str, sample_ids))
        places = None if annotation is None else Location.of(annotation, storage_options)
        return cls(choice, samples, places, _parse_codes(codes), place, 2 / (scale or 1))

    def check(self, format: str) -> None:
        for name, formats in _FORMATS.items():
            if getattr(self, name) and format not in formats:
                raise InputError(
                    f"--{name.replace('_', '-')} ({name}=) is for {' and '.join(formats)} input, but this is {format}."
                )


def _parse_codes(codes: str | Mapping[str, float | None] | None) -> dict[str, float]:
    """From `A=0,H=1,B=2,U=NA`, or a mapping in which None is missing."""
    pairs = (
        [pair.rpartition("=")[::2] for pair in codes.split(",") if pair.strip()]
        if isinstance(codes, str)
        else list((codes or {}).items())
    )
    found: dict[str, float] = {}
    for word, meaning in ((str(word).strip(), str(meaning).strip()) for word, meaning in pairs):
        try:
            value = math.nan if meaning.lower() in ("na", ".", "none") else float(meaning)
        except ValueError:
            value = -1
        if len(word.split()) != 1 or word in found or value < 0 or value == math.inf:
            raise InputError(
                f"Cannot use the code {word + '=' + meaning!r}. Give each word once, with a dosage or NA, "
                "as in --codes A=0,H=1,B=2,U=NA."
            )
        found[word] = value
    return found


def sibling(source: Location, endings: Iterable[str], others: Sequence[str]) -> Location | None:
    """The first file that exists whose name has one of `others` in place of the source's ending."""
    ending = next((own for own in endings if source.path.lower().endswith(own)), "")
    upper = source.path[len(source.path) - len(ending) :].isupper()
    for other in (own.upper() if upper else own for own in others):
        path, name = (text[: len(text) - len(ending)] + other for text in (source.path, source.name))
        if (found := Location(source.fs, path, name)).exists():
            return found
    return None
