"""Counting the kinds of call in a block, for each variant and each sample, at a cost for each carrier."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zgeno.codecs.block import MISSING, Block
from zgeno.codecs.cells import Cells
from zgeno.kernels import WIDTH, Array, bare_kernel, count_16, int64, load_16, store_16, uint32, uint64

# A call with any allele missing is ABSENT. Any other is haploid, or else homozygous or heterozygous.
CALL_KINDS = HOM_REF, HET, HOM_ALT, HAP_REF, HAP_ALT, ABSENT = range(6)
DIPLOID = 6  # how many of the whole calls are
# Further columns of a variant: how many alleles are called, how many of those are REF, and how many the commonest.
ALLELES, REF_ALLELES, MAJOR_ALLELES = range(7, 10)
# Further columns of a sample. A call counts once for each different ALT in it.
TRANSITIONS, TRANSVERSIONS, OTHER_CHANGES, SINGLETONS, DIPLOID_HET, EXPECTED_HET = range(7, 13)
VARIANT_COLUMNS, SAMPLE_COLUMNS = MAJOR_ALLELES + 1, EXPECTED_HET + 1

_BASES = np.full(256, -1, np.int8)
_BASES[list(b"AGCTagct")] = [0, 1, 2, 3] * 2  # a transition changes only the low bit
# A sample's word holds running totals: of copies in its low half, and of pairs in its high half. The words are settled
# after each run of variants.
_RUN, _HALF = 1 << 14, 16


class Tally(NamedTuple):
    """An *entry* is a row of the block, or after all of those, a variant's background."""

    variants: Array  # (variants, VARIANT_COLUMNS)
    expected_het: Array  # for each variant, from its allele frequencies
    entries: Array  # (entries, 2): the diploid calls that hold the entry's allele twice, and once
    samples: Array  # (samples + 1, SAMPLE_COLUMNS); the last row is part of every other

    @classmethod
    def of(cls, block: Block, alleles: Cells | None = None, samples: Array | None = None) -> Tally:
        """Without `alleles`, no change is a transition or a transversion. Another tally's `samples` are added to."""
        entries = len(block.allele) + block.variants
        tally = cls(
            np.zeros((block.variants, VARIANT_COLUMNS), np.int32),
            np.zeros(block.variants),
            np.zeros((entries, 2), np.int32),
            np.zeros((block.samples + 1, SAMPLE_COLUMNS)) if samples is None else samples,
        )
        about = _Entries(np.append(block.allele, block.background), np.empty(entries, np.uint8))
        first, bases = (np.zeros(block.variants + 1, np.int64), _BASES) if alleles is None else _bases(alleles)
        _describe(block, first, bases, about, tally)
        _count(block, about, _Room.of(block), tally)
        return tally


class _Entries(NamedTuple):
    value: Array
    change: Array  # the sample's column that an ALT counts in


class _Room(NamedTuple):
    """What `_count` works in."""

    words: Array  # (kinds, samples), as `_settle` reads them
    counted: Array  # how many variants each kind's words hold
    of_main: Array  # each sample's copies in the main row
    held: Array  # each slot's row, if it is another
    listed: Array  # the samples that have such a slot
    seen: Array  # whether each is listed
    call: Array  # the entries of one call

    @classmethod
    def of(cls, block: Block) -> _Room:
        size = -(-block.samples // WIDTH) * WIDTH
        usual = np.zeros((6, size), np.uint32), np.zeros(6, np.int64), np.zeros(size, np.uint8)
        others = np.full(block.slots, -1, np.int32), np.empty(size + 1, np.uint32), np.zeros(size, bool)
        return cls(*usual, *others, np.empty(block.ploidy, np.int64))


def by_sample(samples: Array) -> Array:
    """The (samples, SAMPLE_COLUMNS) totals of a tally's `samples`."""
    return np.asarray(samples[:-1] + samples[-1])


def _bases(alleles: Cells) -> tuple[Array, Array]:
    """Each variant's first allele, and each allele's code, which is -1 unless it is one base."""
    assert alleles.words is not None
    offsets, data = alleles.words.offsets, np.append(alleles.words.data, np.uint8(0))
    return alleles.first, np.where(np.diff(offsets) == 1, _BASES[data[offsets[:-1]]], -1)[alleles.values[:, 0]]


@bare_kernel
def _describe(block: Block, first: Array, bases: Array, about: _Entries, tally: Tally) -> None:
    """All that follows from the counts of alleles."""
    for variant in range(block.background.size):
        start, stop = block.first_row[variant], block.first_row[variant + 1]
        unlisted = block.samples * block.ploidy - (block.first_carrier[stop] - block.first_carrier[start])
        total = squares = major = ref = 0
        for row in range(start, stop + 1):
            entry = row if row < stop else block.allele.size + variant
            count = block.first_carrier[row + 1] - block.first_carrier[row] if row < stop else unlisted
            value, change = about.value[entry], OTHER_CHANGES
            if value >= 0:
                total, squares, major = total + count, squares + count * count, max(major, count)
            if value == 0:
                ref = count
            elif 0 < value < first[variant + 1] - first[variant]:
                old, new = bases[first[variant]], bases[first[variant] + value]
                if min(old, new) >= 0 and old != new:
                    change = TRANSITIONS if old ^ new == 1 else TRANSVERSIONS
            about.change[entry] = change
        counts = tally.variants
        counts[variant, ALLELES], counts[variant, REF_ALLELES], counts[variant, MAJOR_ALLELES] = total, ref, major
        tally.expected_het[variant] = 1 - squares / (total * total) if total else np.nan


@bare_kernel
def _add_call(call: Array, variant: int, times: int, sample: int, sign: int, about: _Entries, tally: Tally) -> None:
    """Count a call of these entries `times` for its variant, and `sign` times for its sample."""
    ploidy, lowest, highest = 0, 1 << 16, -1
    absent = False
    for entry in call:
        value = about.value[entry]
        absent |= value == MISSING
        if value >= 0:
            ploidy, lowest, highest = ploidy + 1, min(lowest, value), max(highest, value)
    if absent or not ploidy:
        kind = ABSENT
    elif ploidy == 1:
        kind = HAP_ALT if highest else HAP_REF
    else:
        kind = HET if lowest != highest else HOM_ALT if highest else HOM_REF
    tally.variants[variant, kind] += times
    tally.samples[sample, kind] += sign
    if kind == ABSENT:
        return
    if ploidy == 2:
        tally.variants[variant, DIPLOID] += times
        tally.samples[sample, DIPLOID] += sign
        tally.samples[sample, DIPLOID_HET] += sign * (kind == HET)
        tally.samples[sample, EXPECTED_HET] += sign * np.fmax(tally.expected_het[variant], 0)
    for copy in range(call.size):
        entry, again = call[copy], False
        for earlier in range(copy):
            again |= call[earlier] == entry
        if about.value[entry] >= 0 and not again:
            tally.samples[sample, about.change[entry]] += sign * (about.value[entry] > 0)
            tally.entries[entry, int64(kind == HET)] += times * (ploidy == 2)


@bare_kernel
def _add_row(slots: Array, copies: Array, words: Array) -> int:
    """Put a diploid row in each sample's `copies`, add it to their words, and return how many samples have two."""
    pairs = 0
    if _is_common(slots, copies):
        for slot in slots:
            copies[slot >> uint32(1)] += 1
        for at in range(0, copies.size, WIDTH):
            own = load_16(copies, at)
            store_16(words, at, load_16(words, at) + own + (own >> 1 << _HALF))
            pairs += count_16(own > 1)
    else:
        for slot in slots:
            twice = int64(copies[slot >> uint32(1)])
            copies[slot >> uint32(1)] += 1
            words[slot >> uint32(1)] += 1 + (twice << _HALF)
            pairs += twice
    return pairs


@bare_kernel
def _clear(slots: Array, copies: Array) -> None:
    if _is_common(slots, copies):
        copies[:] = 0
    else:
        for slot in slots:
            copies[slot >> uint32(1)] = 0


@bare_kernel
def _is_common(slots: Array, copies: Array) -> bool:
    """Whether it is quicker to visit all samples, as vectors, than the carriers again."""
    return 32 * slots.size > copies.size


@bare_kernel
def _are_whole_calls(carriers: Array, start: int, stop: int) -> bool:
    """Whether diploid slots come in the pairs of their samples."""
    odd = (stop - start) & 1
    for at in range(uint64(start), uint64(stop - 1), uint64(2)):
        odd |= carriers[at] ^ carriers[at + uint64(1)] ^ 1
    return bool(odd == 0)


@bare_kernel
def _holds_alt(block: Block, variant: int, sample: int, held: Array) -> bool:
    """Whether a call is whole and has an ALT."""
    missing = found = False
    for slot in range(sample * block.ploidy, (sample + 1) * block.ploidy):
        value = block.background[variant] if held[slot] < 0 else block.allele[held[slot]]
        missing, found = missing | (value == MISSING), found | (value > 0)
    return found and not missing


@bare_kernel
def _only_carrier(block: Block, variant: int, held: Array) -> int:
    """The sample of a variant's one whole call with an ALT. `held` is left clear."""
    start, stop = block.first_row[variant], block.first_row[variant + 1]
    slots = block.carriers[block.first_carrier[start] : block.first_carrier[stop]]
    if slots.size == 1 and block.background[variant] <= 0:
        return int(int64(slots[0] // uint32(block.ploidy)))
    for row in range(start, stop):
        for slot in block.carriers[block.first_carrier[row] : block.first_carrier[row + 1]]:
            held[slot] = row
    # Unless the background is an ALT, the sample is listed, and ALTs come last.
    place = block.samples if block.background[variant] > 0 else slots.size
    sample = 0
    while place:
        place -= 1
        sample = place if block.background[variant] > 0 else int64(slots[place] // uint32(block.ploidy))
        if _holds_alt(block, variant, sample, held):
            break
    for slot in slots:
        held[slot] = -1
    return sample


@bare_kernel
def _settle(words: Array, counted: Array, samples: Array) -> None:
    """Move the words' totals to the samples' columns. A kind is a change, plus 3 if the background is the ALT."""
    for kind in range(len(words)):
        for sample in range(len(samples) - 1 if counted[kind] else 0):
            pairs, copies = divmod(int64(words[kind, sample]), 1 << _HALF)
            het = copies - 2 * pairs
            hom_alt = pairs if kind < 3 else counted[kind] - het - pairs
            samples[sample, HOM_REF] += counted[kind] - het - hom_alt
            samples[sample, HET] += het
            samples[sample, DIPLOID_HET] += het
            samples[sample, HOM_ALT] += hom_alt
            samples[sample, TRANSITIONS + kind % 3] += het + hom_alt
            words[kind, sample] = 0
        samples[-1, DIPLOID] += counted[kind]
        counted[kind] = 0


@bare_kernel
def _count(block: Block, about: _Entries, room: _Room, tally: Tally) -> None:
    """Count a diploid variant as if it had only its background and its main row, and then amend the other samples."""
    size, ploidy, carriers, bounds = block.samples, block.ploidy, block.carriers, block.first_carrier
    words, counted, of_main, held, listed, seen, call = room
    counts, samples = tally.variants, tally.samples
    for variant in range(block.background.size):
        start, stop = block.first_row[variant], block.first_row[variant + 1]
        usual, background = block.background[variant], block.allele.size + variant
        main = absent = -1
        kind = 0
        if ploidy == 2 and usual >= 0 and counts[variant, ALLELES]:
            most = pairs = missed = 0
            for row in range(start, stop):
                value, count = block.allele[row], bounds[row + 1] - bounds[row]
                if value >= 0 and (usual == 0 or value == 0) and count > most:
                    main, most = row, count
                elif value == MISSING and _are_whole_calls(carriers, bounds[row], bounds[row + 1]):
                    absent, missed = row, count // 2
            kind = about.change[background if usual or main < 0 else main] - TRANSITIONS + 3 * (usual > 0)
            own, expected = HOM_ALT if usual else HOM_REF, tally.expected_het[variant]
            if main >= 0:
                pairs = _add_row(carriers[bounds[main] : bounds[main + 1]], of_main, words[kind])
                tally.entries[main, 0], tally.entries[main, 1] = pairs, most - 2 * pairs
            for at in range(missed):
                sample = carriers[bounds[absent] + 2 * at] >> 1
                samples[sample, ABSENT] += 1
                samples[sample, own] -= 1
                samples[sample, DIPLOID] -= 1
                samples[sample, EXPECTED_HET] -= expected
                samples[sample, TRANSITIONS + kind % 3] -= usual > 0
            het, others = most - 2 * pairs, size - missed - most + pairs
            counts[variant, own], counts[variant, HOM_REF + HOM_ALT - own], counts[variant, HET] = others, pairs, het
            counts[variant, ABSENT], counts[variant, DIPLOID] = missed, size - missed
            tally.entries[background, 0], tally.entries[background, 1] = others, het
            samples[size, EXPECTED_HET] += expected
            counted[kind] += 1
        else:
            call[:] = background
            _add_call(call, variant, size, size, 1, about, tally)

        amended = 0
        for row in range(start, stop):
            for at in range(bounds[row], bounds[row + 1] if row != main and row != absent else 0):
                held[carriers[at]] = row
                sample = listed[amended] = uint32(carriers[at]) // uint32(ploidy)
                amended += not seen[sample]
                seen[sample] = True
        for place in range(amended):
            sample = int64(listed[place])
            copies = int64(of_main[sample])  # at most 1, since the sample's other slot is in another row
            for copy in range(ploidy):
                call[copy] = main if copy < copies else background
            _add_call(call, variant, -1, sample, -1, about, tally)
            for copy in range(ploidy):
                slot = sample * ploidy + copy
                call[copy] = held[slot] if held[slot] >= 0 else main if copies else background
                held[slot] = -1
            _add_call(call, variant, 1, sample, 1, about, tally)
            seen[sample] = False
        if counts[variant, HET] + counts[variant, HOM_ALT] + counts[variant, HAP_ALT] == 1:
            samples[_only_carrier(block, variant, held), SINGLETONS] += 1
        if main >= 0:
            _clear(carriers[bounds[main] : bounds[main + 1]], of_main)
        if (variant + 1) % _RUN == 0 or variant + 1 == block.background.size:
            _settle(words, counted, samples)
