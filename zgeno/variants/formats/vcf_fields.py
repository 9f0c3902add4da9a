"""The INFO and FORMAT fields of VCF lines, as cells."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from zgeno.codecs.cells import Cells, Kind, join_variants
from zgeno.codecs.strings import Strings
from zgeno.kernels import Array
from zgeno.variants import schema
from zgeno.variants.definitions import FORMAT, GT, INFO, Definition, key_of
from zgeno.variants.formats import vcf_values as values
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.vcf_values import Room

MAX_LINE_VALUES = 1 << 28
_ROOM_VALUES = 1 << 20


class Declared:
    """The fields of one file, and which of them to read."""

    def __init__(self, definitions: Mapping[str, Definition], wanted: Callable[[str], bool]) -> None:
        self._definitions, self.wanted = definitions, wanted

    def __getitem__(self, name: str) -> Definition:
        return self._definitions.get(name) or Definition.undeclared(name)


def read_info(lines: Fields, column: int, declared: Declared) -> tuple[dict[str, Cells], dict[str, Cells]]:
    """Each field's cells, and its entries as written where the cells cannot give them back."""
    text, count = lines.text, len(lines.starts)
    rows, starts, key_ends, stops = values.split_info(
        text, lines.starts[:, column].copy(), lines.stops[:, column].copy()
    )
    if (nameless := key_ends == starts).any():
        raise lines.error(rows[nameless][0], "an INFO entry has a value but no key.")
    codes, keys = lines.spans(starts, key_ends).factorize()
    fields, verbatim = {}, {}
    for key, own in zip(keys, _grouped(codes), strict=False):
        if not declared.wanted(name := f"{INFO}/{key}"):
            continue
        definition, first = declared[name], own[np.diff(rows[own], prepend=-1) > 0]
        widths = np.zeros(count, np.int32)
        if definition.kind is Kind.FLAG:
            widths[rows[first]] = 1
            fields[name] = Cells.of_sites(Kind.FLAG, np.ones(len(first), np.int32), widths)
            odd = stops[first] > key_ends[first]
        else:
            form = values.form_of(definition.kind, definition.number)
            widths[rows[first]], found, ends = values.parse_lists(text, key_ends[first] + 1, stops[first], form)
            fields[name] = _site_cells(lines, definition.kind, widths, found, ends)
            odd = widths[rows[first]] == 0
        entries = np.bincount(rows[own], minlength=count)
        if odd.any() or len(first) < len(own):
            shown = entries > 1
            shown[rows[first[odd]]] = True
            own = own[shown[rows[own]]]
            # Each entry is taken with the separator after it, which joins a record's repeats of one key.
            written = lines.spans(starts[own], stops[own] + 1)
            written.data[written.offsets[1:] - 1] = ord(";")
            bounds = written.offsets[np.append(0, np.cumsum(entries[shown]))]
            verbatim[name] = Cells.of_words(Strings.from_spans(written.data, bounds[:-1], bounds[1:] - 1), shown)
    return fields, verbatim


def _site_cells(lines: Fields, kind: Kind, widths: Array, found: Array, ends: Array) -> Cells:
    if kind is not Kind.TEXT:
        narrow = found.astype(np.int32)
        return Cells.of_sites(kind, narrow if np.array_equal(narrow, found) else found, widths)
    return with_dots_missing(Cells.of_words(lines.spans(found, ends), widths))


def with_dots_missing(cells: Cells) -> Cells:
    assert cells.words is not None
    dots = np.diff(cells.words.offsets) == 1
    dots[dots] = cells.words.data[cells.words.offsets[:-1][dots]] == ord(schema.MISSING_TEXT)
    return replace(cells, values=np.where(dots[cells.values], np.int32(cells.kind.missing), cells.values))


def _grouped(codes: Array) -> list[Array]:
    """The indices of each code, from 0 up."""
    small = codes.astype(np.uint16) if codes.max(initial=0) < 1 << 16 else codes  # which NumPy sorts by radix
    return np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


class CallFields:
    """Gathers the FORMAT fields of a batch's lines, a piece of text at a time."""

    def __init__(self, declared: Declared, samples: list[str]) -> None:
        self._declared, self._samples = declared, samples
        self._numbers: dict[str, int] = {}
        self._forms: list[int] = []
        self._room = Room.empty(1, len(samples), 1)
        self._parts: dict[str, list[tuple[int, Cells]]] = defaultdict(list)
        self.nbytes = 0

    def add(self, first: int, lines: Fields, column: int, text: Array, starts: Array) -> None:
        """Read the lines from the batch's `first`, whose sample columns begin at `starts` in `text`."""
        layouts, formats = lines.strings(column).factorize()
        listed = [self._keys(lines, int(np.argmax(layouts == code)), own) for code, own in enumerate(formats)]
        if all(self._forms[number] == values.SKIPPED for own in listed for number in own):
            return
        keys = np.full((len(listed), 1 + max(map(len, listed))), -1)
        for row, own in zip(keys, listed, strict=True):
            row[: len(own)] = own
        calls, done = replace(lines, text=text, starts=np.maximum.accumulate(starts)[:, None]), 0
        while done < len(starts):
            status, planes, words, line, sample, key = values.parse_calls(
                text, starts[done:], layouts[done:], keys, np.array(self._forms), self._room
            )
            if status > values.FULL:
                raise lines.error(
                    done + line,
                    self._problem(status, text, starts[done + line], formats[layouts[done + line]], sample, key),
                )
            count = line if status == values.FULL else len(starts) - done
            self._gather(first + done, count, planes, calls, words)
            if status == values.FULL and (not count or self._room.planes.size < _ROOM_VALUES):
                self._grow(lines, done + count, planes, words)
            done += count

    def take(self, lines: int) -> dict[str, Cells]:
        """All that was added, for a batch of so many lines."""
        parts, self._parts, self.nbytes = self._parts, defaultdict(list), 0
        return {name: join_variants(list(_with_gaps(own, lines))) for name, own in parts.items()}

    def _keys(self, lines: Fields, line: int, text: str) -> list[int]:
        keys = [] if text == schema.MISSING_TEXT else text.split(":")
        if "" in keys or schema.MISSING_TEXT in keys or len(set(keys)) < len(keys):
            problem = "an empty key" if len(set(keys)) == len(keys) else f"{Counter(keys).most_common(1)[0][0]!r} twice"
            raise lines.error(line, f"FORMAT is {text[:60]!r}, which has {problem}.")
        for name in (f"{FORMAT}/{key}" for key in keys):
            if name not in self._numbers:
                self._numbers[name], own = len(self._forms), self._declared[name]
                read = name != GT and self._declared.wanted(name)
                self._forms.append(values.form_of(own.kind, own.number) if read else values.SKIPPED)
        return [self._numbers[f"{FORMAT}/{key}"] for key in keys]

    def _grow(self, lines: Fields, line: int, planes: int, words: int) -> None:
        samples, room = len(self._samples), self._room
        if planes * samples > MAX_LINE_VALUES:
            raise lines.error(
                line, f"its longest lists times its samples exceed the limit of {MAX_LINE_VALUES:,} values."
            )
        planes = max(2 * planes, _ROOM_VALUES // samples + 1) if planes == len(room.planes) else len(room.planes)
        self._room = Room.empty(
            planes, samples, max(2 * words, _ROOM_VALUES) if words == room.words.shape[1] else room.words.shape[1]
        )

    def _gather(self, first: int, count: int, planes: int, source: Fields, words: int) -> None:
        labels = self._room.labels[:planes]
        labels = labels[labels[:, 1] < count]
        strings = source.spans(*self._room.words[:, :words]) if words else Strings.empty()
        for name, own in zip(self._numbers, _grouped(labels[:, 0]), strict=False):
            if len(own):
                kind, widths = self._declared[name].kind, np.bincount(labels[own, 1], minlength=count).astype(np.int32)
                cells = Cells(
                    kind, widths, self._room.planes.take(own, axis=0), strings if kind is Kind.TEXT else None
                ).compacted()
                self._parts[name].append((first, cells))
                self.nbytes += cells.nbytes

    def _problem(self, status: int, text: Array, start: int, keys: str, sample: int, key: int) -> str:
        call = text[start:].tobytes().partition(b"\n")[0].rstrip(b"\r").split(b"\t")[sample].decode(errors="replace")
        if status == values.TOO_MANY_VALUES:
            return (
                f"sample {self._samples[sample]!r} has {call[:60]!r}, more values than FORMAT {keys[:60]!r} has keys."
            )
        name = f"{FORMAT}/{keys.split(':')[key]}"
        return (
            f"sample {self._samples[sample]!r} has {key_of(name)}={call.split(':')[key][:40]!r}, "
            f"which is not a 32-bit {self._declared[name].kind.value}. "
            f"Mend the header, or leave the field out with --fields ^{name}."
        )


def _with_gaps(parts: list[tuple[int, Cells]], lines: int) -> Iterator[Cells]:
    model, reached = parts[0][1], 0
    for start, cells in [*parts, (lines, None)]:
        if start > reached:
            yield Cells.absent(model.kind, start - reached, model.samples)
        if cells:
            yield cells
            reached = start + cells.variants
