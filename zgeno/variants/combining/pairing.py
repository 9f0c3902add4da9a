"""Which of the records at one position become one site."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, product
from operator import or_
from typing import NamedTuple

from zgeno.variants.combining.alleles import Change, Record, change_of, is_symbolic, trimmed

_SUBSTITUTION = Change.SNP | Change.MNP
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_NOT_BASES = frozenset("ID-*.")  # arrays write indels as I and D


class Entry(NamedTuple):
    """A record, in an input that may stand for several whose sites are all the same."""

    source: int
    copies: int
    record: Record


Site = list[int]  # the places of some entries, one of each source at most


class Contradiction(Exception):
    """Two entries that cannot both be right: its arguments are the cause and their places."""

    REFERENCE, STRAND, ALLELES = "reference", "strand", "alleles"


def pair_up(entries: Sequence[Entry]) -> list[Site]:
    """Deal entries, which come in order of source, to sites."""
    firm = [at for at, entry in enumerate(entries) if not entry.record.provisional]
    _check_references(entries, firm)
    sites = []
    left = _commonest_first(entries, firm)
    while left:
        sites.append(_next_site(entries, left))
        left = [at for at in left if at not in sites[-1]]
    for source in dict.fromkeys(entry.source for entry in entries if entry.record.provisional):
        _attach(entries, [at for at, entry in enumerate(entries) if entry.source == source], sites)
    return [sorted(site) for site in sites]


def _agree(one: Record, other: Record) -> bool:
    return one.alleles[0].startswith(other.alleles[0]) or other.alleles[0].startswith(one.alleles[0])


def _check_references(entries: Sequence[Entry], firm: list[int]) -> None:
    """N says nothing of the reference, and a source that contradicts itself says nothing of the other sources."""
    known = [at for at in firm if "N" not in entries[at].record.alleles[0]]
    clashes = [(a, b) for a, b in combinations(known, 2) if not _agree(entries[a].record, entries[b].record)]
    if clashes and all(entries[a].source != entries[b].source for a, b in clashes):
        raise Contradiction(Contradiction.REFERENCE, *clashes[0])


def _commonest_first(entries: Sequence[Entry], firm: list[int]) -> list[int]:
    """Within each source, the record that most sources share comes first, which breaks ties as bcftools does."""
    holders: Counter[Record] = Counter()
    for entry in dict.fromkeys(entries[at] for at in firm):
        holders[entry.record] += entry.copies
    commonest = max(holders, key=holders.__getitem__, default=None)
    return sorted(firm, key=lambda at: (entries[at].source, entries[at].record != commonest))


def _next_site(entries: Sequence[Entry], left: list[int]) -> Site:
    """The rule of `bcftools merge -m both`.

    Indels wait until no substitution is left. Of the rest, the commonest ALT leads: each source gives its first
    record that has it, or else its first SNP or indel. While a record of only REF is left, any but an MNP will do.
    """
    changes = {at: change_of(entries[at].record.alleles) for at in left}
    if reduce(or_, changes.values()) & _SUBSTITUTION:
        left = [at for at in left if changes[at] & _SUBSTITUTION or not changes[at] & Change.INDEL]
    alts = {}
    counts: Counter[tuple[str, str, int]] = Counter()
    for at in left:
        (ref, *own), _, span = entries[at].record
        alts[at] = [(*trimmed(ref, alt), span) for alt in own]
        counts.update(dict.fromkeys(alts[at], entries[at].copies))
    leading = max(counts, key=counts.__getitem__, default=None)
    holders = [at for at in left if leading is None or leading in alts[at]]
    joining = Change.SNP | Change.INDEL | (0 if all(changes.values()) else Change.OTHER)
    site: dict[int, int] = {}
    for at in holders + [at for at in left if changes[at] & joining or not changes[at]]:
        record, others = entries[at].record, (entries[other].record for other in site.values())
        if entries[at].source not in site and all(record.span == own.span and _agree(record, own) for own in others):
            site[entries[at].source] = at
    return list(site.values())


def _attach(entries: Sequence[Entry], own: list[int], sites: list[Site]) -> None:
    """Add one source's provisional records to the sites that fit them best, or as sites of their own."""
    members = [[entries[at].record for at in site] for site in sites]
    free = list(range(len(sites)))
    fits = ((_misfit(entries[at].record, members[site]), at, site) for at, site in product(own, free))
    for _, at, site in sorted(fit for fit in fits if fit[0] is not None):
        if at in own and site in free:
            sites[site].append(at)
            own.remove(at)
            free.remove(site)
    for at, site in product(own, free):
        ours, theirs = _bases([entries[at].record]), _bases(members[site])
        if ours and theirs:
            cause = Contradiction.STRAND if _is_flipped(ours, theirs) else Contradiction.ALLELES
            raise Contradiction(cause, sites[site][0], at)
    sites += [[at] for at in own]


def _misfit(record: Record, members: list[Record]) -> int | None:
    """How far a provisional record is from a site, or None if it cannot be that site."""
    members = [member for member in members if member.span == record.span]
    if not members:
        return None
    if any(member.alleles == record.alleles for member in members):
        return 0
    named, everything = record.named, frozenset().union(*(member.named for member in members))
    same = [own for own in members if len(own.named & named) > 1 and (named <= own.named or own.named <= named)]
    if same:
        return 1 if any(own.alleles[0] == record.alleles[0] for own in same) else 2
    if named <= everything or everything <= named:
        return 3
    ours, theirs = _bases([record]), _bases(members)
    if len(named | everything) == 2 and ((ours and theirs) or all(member.provisional for member in members)):
        return 4  # each saw only one allele
    return 5 if ours & theirs and not _is_flipped(ours, theirs) else None


def _bases(records: list[Record]) -> frozenset[str]:
    """The alleles of the SNPs among some records."""
    found: set[str] = set()
    for record in records:
        letters = {allele for allele in record.named if len(allele) == 1} - _NOT_BASES
        if len(letters) > 1 or all(allele in letters or is_symbolic(allele) for allele in record.named):
            found |= letters
    return frozenset(found)


def _is_flipped(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    opposite = {base.translate(_COMPLEMENT) for base in ours}
    return opposite <= theirs or theirs <= opposite
