"""Reading PLINK 2 filesets: `.pgen`, `.pvar` and `.psam`."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from zgeno.codecs.block import MISSING, Block
from zgeno.codecs.cells import MISSING_BITS, Cells, Kind
from zgeno.errors import InputError
from zgeno.kernels import Array, offsets_from
from zgeno.store import scanning
from zgeno.store.extras import optional_module
from zgeno.store.lines import TextFile
from zgeno.store.locations import Location
from zgeno.variants import schema
from zgeno.variants.batch import Batch, Header
from zgeno.variants.definitions import DS, HDS, Definition, FieldChoice
from zgeno.variants.formats import pgen_index
from zgeno.variants.formats.bare import with_dosages
from zgeno.variants.formats.bed_rows import block_of_rows, rows_of_counts
from zgeno.variants.formats.delimited import Delimited, is_data, leading_lines
from zgeno.variants.formats.fields import Fields
from zgeno.variants.formats.hints import Hints, sibling
from zgeno.variants.formats.pgen_index import BLOCK, DOSAGES, MANY_ALLELES, PHASE, PHASED_DOSAGES, Index
from zgeno.variants.formats.sample_lists import read_samples
from zgeno.variants.formats.vcf_header import COLUMNS, read_header
from zgeno.variants.formats.vcf_sites import declared_among, read_sites, with_calls

SUFFIXES = (".pgen", ".pvar", ".pvar.zst", ".psam")
BATCH_CALLS = 1 << 23
HAPLOID_DOSAGE = Definition(HDS, "2", Kind.FLOAT, "Expected copies of the ALT allele on each haplotype")
_MEMBERS = (".pgen",), (".pvar", ".pvar.zst", ".pvar.gz", ".bim"), (".psam", ".fam")
_SITE_COLUMNS = [name.lstrip("#") for name in COLUMNS[:-1]]
_CENTIMORGANS = "CM"
_STEP_CALLS = 1 << 17  # pgenlib gives eight bytes a call, which should stay in cache


def members(source: Location | None) -> list[Location]:
    if source is None:
        raise InputError("A PLINK fileset is three files, so it cannot come from standard input.")
    found = [sibling(source, SUFFIXES, suffixes) for suffixes in _MEMBERS]
    for own, suffixes in zip(found, _MEMBERS, strict=True):
        if own is None:
            raise InputError(f"There is no {suffixes[0]} file for {source.name}. PLINK 2 needs .pgen, .pvar and .psam.")
    return [own for own in found if own]


def open_pgens(sources: Sequence[Location | None], scratch: Location, hints: Hints) -> list[tuple[Header, PgenReader]]:
    optional_module("pgenlib", "A .pgen file")
    opened = []
    for number, (pgen, pvar, psam) in enumerate(map(members, sources)):
        index, place, samples = Index.of(pgen), scratch / str(number), read_samples(psam)
        header, rows, columns = _open_pvar(*scanning.scan([pvar], place))
        if (rows.rows, len(samples.samples)) != (index.variants, index.samples):
            raise InputError(
                f"{pgen.name} has {index.variants:,} variants and {index.samples:,} samples, but {pvar.name} lists "
                f"{rows.rows:,} and {psam.name} {len(samples.samples):,}. "
                "A file is cut short, or the three do not belong together."
            )
        header = replace(header, samples=samples.samples, sample_columns=samples.sample_columns)
        header.plink_codes = "chrSet" not in dict(header.attrs[schema.META_INFORMATION])  # which is not a human's
        tracks = index.survey() & ~(DOSAGES * (DS not in hints.choice)) & ~(PHASED_DOSAGES * (HDS not in hints.choice))
        header.attrs |= {schema.PROVISIONAL_REF: True} if index.provisional == pgen_index.ALL else {}
        header = with_dosages(header, False) if tracks & DOSAGES else header
        if tracks & PHASED_DOSAGES:
            header.fields[HDS], header.has_call_fields = HAPLOID_DOSAGE, True
        opened.append((header, PgenReader(index, tracks, rows, columns, dict(header.fields), hints.choice)))
    return opened


def _open_pvar(file: TextFile) -> tuple[Header, Delimited, list[str]]:
    """The columns are VCF's and CM, in any order; or with no header, those of a `.bim` file."""
    meta, columns, line = [], [], b""
    for _, number, line in leading_lines(file):
        if is_data(line):
            break
        if line.upper().startswith(b"#CHROM"):
            columns = line[1:].decode(errors="replace").upper().split()
        elif line.startswith(b"#"):
            meta.append((number, line))
    columns = columns or ["CHROM", "ID", *[_CENTIMORGANS] * (len(line.split()) != 5), "POS", "ALT", "REF"]
    if lacking := [name for name in _SITE_COLUMNS[:5] if name not in columns]:
        raise InputError(f"{file.name} has no {lacking[0]} column.")
    header, _ = read_header(file.name, chain(meta, [(0, "\t".join(COLUMNS[:-1]).encode())]))
    tabbed = line.count(b"\t") >= len(columns) - 1  # then INFO may hold spaces
    return header, Delimited.of(file, 0, b"\t" if tabbed else b" ", len(columns), b"\t"), columns


@dataclass(frozen=True, eq=False)
class PgenReader:
    index: Index
    tracks: int  # the bits of any record's type
    rows: Delimited
    columns: list[str]
    definitions: dict[str, Definition]
    choice: FieldChoice

    @property
    def variants(self) -> int:
        return self.index.variants

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        step, held = max(1, BATCH_CALLS // self.index.samples), -1
        for fields, _ in self.rows.read(start, stop, len(self.columns)):
            sites, done = self._sites(fields), 0
            while done < sites.variants:
                number, at = divmod(start + done, BLOCK)
                if number != held:
                    held, (types, offsets) = number, self.index.block(number)
                count = min(step, sites.variants - done, BLOCK - at)
                own = sites.take_variants(slice(done, done + count))
                try:
                    yield self._with_calls(own, types, offsets, at)
                except RuntimeError as error:
                    raise InputError(
                        f"{self.index.data.name} is damaged, or does not belong with {fields.file}: one of the "
                        f"variants {start + done + 1:,} to {start + done + count:,} cannot be read ({error})."
                    ) from None
                done += count
            start += done

    def _sites(self, fields: Fields) -> Batch:
        """A column that the file lacks is a dot, which follows each line's last word."""
        end = fields.stops[:, -1:]
        text = fields.text.copy()
        text[end] = ord(schema.MISSING_TEXT)
        order = [self.columns.index(name) if name in self.columns else -1 for name in _SITE_COLUMNS]
        starts, stops = np.hstack([fields.starts, end])[:, order], np.hstack([fields.stops, end + 1])[:, order]
        lines = replace(fields, text=text, starts=starts, stops=stops)
        sites = read_sites(lines, declared_among(self.definitions, self.choice), self.choice, {})
        if _CENTIMORGANS in self.columns:
            sites.columns[schema.CENTIMORGANS] = fields.centimorgans(self.columns.index(_CENTIMORGANS))
        return sites

    def _with_calls(self, sites: Batch, types: Array, offsets: Array, start: int) -> Batch:
        """A record may be stored as its difference from the last that is not, which then goes along."""
        stop, base = start + sites.variants, start
        while base and types[base] & 6 == 2:
            base -= 1
        rows, skipped = np.r_[base : min(base + 1, start), start:stop], int(base < start)
        spans = (offsets[base], offsets[base + skipped]), (offsets[start], offsets[stop])
        records = b"".join(self.index.data.read(int(low), int(high)) for low, high in spans)
        alleles = np.append(np.full(skipped, 255), np.maximum(sites.columns[schema.ALLELE].widths, 2))
        with tempfile.NamedTemporaryFile(suffix=".pgen") as file:
            file.write(
                pgen_index.small_file(self.index.samples, types[rows], offsets[rows + 1] - offsets[rows], records)
            )
            file.flush()
            first = offsets_from(alleles).astype(np.uintp)
            pgenlib = optional_module("pgenlib", "A .pgen file")
            with pgenlib.PgenReader(file.name.encode(), allele_idx_offsets=first) as reader:
                is_plain = not (self.tracks & PHASE or (types[start:stop] & MANY_ALLELES).any())
                calls = (
                    self._counted(reader, sites.variants, skipped)
                    if is_plain
                    else self._calls(reader, types[rows], skipped)
                )
                dosages = self._dosages(reader, types[rows], alleles == 2, skipped)
        return with_calls(replace(sites, fields=sites.fields | dosages), calls)

    def _counted(self, reader: Any, variants: int, start: int) -> dict[str, Block]:
        """Calls that a count of ALTs describes, which pgenlib gives in an eighth of the bytes."""
        samples = self.index.samples
        counts = np.empty((variants, (samples + 3) // 4 * 4), np.int8)
        reader.read_range(start, start + variants, counts)
        rows = rows_of_counts(counts.view(np.uint32).reshape(-1)).reshape(variants, -1)
        return {
            schema.GENOTYPE: block_of_rows(rows, samples),
            schema.PHASED: Block.uniform(np.zeros(variants), samples, 1),
        }

    def _calls(self, reader: Any, types: Array, start: int) -> dict[str, Block]:
        samples = self.index.samples
        step, variants = max(1, _STEP_CALLS // samples), len(types) - start
        calls = np.empty((variants, samples, 2), np.int16 if (types & MANY_ALLELES).any() else np.int8)
        alleles, phased = np.empty((step, 2 * samples), np.int32), np.empty((variants, samples), np.uint8)
        for at in range(0, variants, step):
            own, low = calls[at : at + step], start + at
            if self.tracks & PHASE:
                reader.read_alleles_and_phasepresent_range(low, low + len(own), alleles, phased[at:])
            else:
                reader.read_alleles_range(low, low + len(own), alleles)
            own[:] = alleles[: len(own)].reshape(own.shape)
        if calls.min() < 0:
            np.maximum(calls, MISSING, out=calls)
        flags = (
            Block.from_dense(phased.view(np.int8)[:, :, None])
            if self.tracks & PHASE
            else Block.uniform(np.zeros(variants), samples, 1)
        )
        return {schema.GENOTYPE: Block.from_dense(calls), schema.PHASED: flags}

    def _dosages(self, reader: Any, types: Array, biallelic: Array, start: int) -> dict[str, Cells]:
        """PLINK 2 has no dosages for sites of several ALTs."""
        samples, found = self.index.samples, {}
        for name, track, width in ((DS, DOSAGES, 1), (HDS, PHASED_DOSAGES, 2)):
            held = biallelic & (np.arange(len(types)) >= start) & ((types & track > 0) | (name == DS))
            if self.tracks & track and held.any():
                values, rows = np.empty((held.sum(), width * samples), np.float32), np.flatnonzero(held)
                (reader.read_dosages_list if name == DS else reader.read_phased_dosages_list)(
                    rows.astype(np.uint32), values
                )
                bits = np.ascontiguousarray(values.view(np.int32).reshape(-1, samples, width).transpose(0, 2, 1))
                if values.min() < 0:
                    bits[bits < 0] = MISSING_BITS
                found[name] = Cells(Kind.FLOAT, (width * held[start:]).astype(np.int32), bits.reshape(-1, samples))
        return found
