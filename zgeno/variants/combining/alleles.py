"""A record's alleles: what sort of variant they make, and their union with those of other records."""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import IntFlag
from functools import reduce
from operator import or_
from typing import NamedTuple

from zgeno.codecs.cells import Cells
from zgeno.variants.site_filters import INDEL, MNP, REFERENCE, SNP, type_of

UNSEEN = ""  # stands for a provisional REF that no sample showed
PLINK_UNSEEN = ("0", ".")


class Change(IntFlag):
    """What a record's ALTs do to its REF. It is 0 for a record that has only REF."""

    SNP = 1
    MNP = 2
    INDEL = 4
    OTHER = 8


_CHANGES = {SNP: Change.SNP, MNP: Change.MNP, INDEL: Change.INDEL, REFERENCE: Change(0)}


class Record(NamedTuple):
    alleles: tuple[str, ...]
    provisional: bool  # it came through PLINK, so any of its alleles may be the reference
    span: int = 0  # the bases that it covers, if REF does not tell

    @property
    def named(self) -> frozenset[str]:
        return frozenset(self.alleles) - {UNSEEN}


class Union(NamedTuple):
    alleles: tuple[str, ...]
    maps: tuple[tuple[int, ...], ...]  # for each record, its alleles' new indices, or -1 for an unseen one

    @property
    def swaps(self) -> bool:
        """Whether some record's REF became an ALT, or an ALT became REF."""
        return any(own[0] > 0 or 0 in own[1:] for own in self.maps)


def allele_lists(cells: Cells, provisional: Sequence[bool]) -> list[tuple[str, ...]]:
    """Each variant's alleles, with bases in upper case."""
    cells = cells.compacted()
    assert cells.words is not None
    words = [word if is_symbolic(word) else word.upper() for word in cells.words.to_objects()]
    flat, first = [words[code] for code in cells.values[:, 0].tolist()], cells.first.tolist()
    return [
        (UNSEEN if loose and flat[start] in PLINK_UNSEEN else flat[start], *flat[start + 1 : stop])
        for start, stop, loose in zip(first, first[1:], provisional, strict=False)
    ]


def is_symbolic(allele: str) -> bool:
    """Whether an allele is other than a run of bases, and so stays as it is when REF is extended."""
    return not allele.isalpha()


def trimmed(ref: str, alt: str) -> tuple[str, str]:
    """Without the bases that both end in, so that one change reads the same under any REF."""
    if is_symbolic(alt):
        return ref[:1], alt
    shared = len(os.path.commonprefix([ref[:0:-1], alt[:0:-1]]))  # noqa: RUF071
    return ref[: len(ref) - shared], alt[: len(alt) - shared]


def change_of(alleles: Sequence[str]) -> Change:
    return reduce(or_, (_CHANGES.get(type_of(alleles[0], alt), Change.OTHER) for alt in alleles[1:]), Change(0))


def unite(records: Sequence[Record]) -> Union:
    """The alleles of one site: the longest REF that is not provisional, then the others in order of appearance."""
    firm = [record for record in records if not record.provisional]
    if firm:
        ref = max((record.alleles[0] for record in firm), key=len)
    else:
        choices = [record.alleles[0] for record in records] + [own for record in records for own in record.alleles]
        ref = next(filter(None, choices), PLINK_UNSEEN[0])
    alleles, maps = [ref], []
    for record in records:
        model = record
        if record.provisional and firm:  # its alleles are written as those of the firm record that it is most like
            model = max(firm, key=lambda own: (len(own.named & record.named), own.alleles[0] == record.alleles[0]))
        tail = ref[len(model.alleles[0]) :] if firm else ""
        indices: list[int] = []
        for allele in record.alleles:
            if allele == UNSEEN:
                indices.append(-1)
                continue
            allele = allele if is_symbolic(allele) else allele + tail
            # An allele that a record lists twice stays two, since each has values of its own.
            places = (place for place, known in enumerate(alleles) if known == allele and place not in indices)
            indices.append(next(places, len(alleles)))
            alleles += [allele] * (indices[-1] == len(alleles))
        maps.append(tuple(indices))
    return Union(tuple(alleles), tuple(maps))
