"""Importing files of variants into a store."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

from zgeno.errors import InputError, counted
from zgeno.store import scanning
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.profiles import Profile
from zgeno.store.streams import is_stream, name_of, sources_of, stamps_of
from zgeno.store.writing import create_store
from zgeno.variants.adjusting import Adjustments
from zgeno.variants.batch import Header, Reader
from zgeno.variants.concatenation import concatenate, unite_headers
from zgeno.variants.definitions import DS, GP, GT, Definition, FieldChoice
from zgeno.variants.formats import bcf, bcf_framing, bgen, bimbam, genenetwork, pgen, plink, vcf
from zgeno.variants.formats.hints import Hints
from zgeno.variants.writer import write_variants

log = logging.getLogger(__name__)


class _Format(NamedTuple):
    suffixes: tuple[str, ...]
    open: Callable[[Sequence[Location | None], Location, Hints], Sequence[tuple[Header, Reader]]]
    files: Callable[[Location | None, Hints], Sequence[Any]] = lambda source, _: [source]  # all that it reads


_FORMATS = {
    "vcf": _Format(
        (".vcf", ".gvcf", ".vcf.gz", ".gvcf.gz", ".vcf.bgz", ".vcf.bgzf", ".vcf.zst", ".vcf.xz"), vcf.open_vcfs
    ),
    "bcf": _Format((".bcf", ".bcf.gz"), bcf.open_bcfs),
    "bed": _Format(
        plink.SUFFIXES, plink.open_filesets, lambda source, _: [plink.member(source, own) for own in plink.SUFFIXES]
    ),
    "pgen": _Format(pgen.SUFFIXES, pgen.open_pgens, lambda source, _: pgen.members(source)),
    "bgen": _Format(bgen.SUFFIXES, bgen.open_bgens, lambda *given: [given[0], bgen.sample_file(*given)]),
    "bimbam": _Format(bimbam.SUFFIXES, bimbam.open_bimbams, lambda *given: [given[0], *bimbam.companions(*given)]),
    "geno": _Format(genenetwork.SUFFIXES, genenetwork.open_genos, lambda source, hints: [source, hints.sample_ids]),
}
_WITHOUT_CALLS = {"bgen", "bimbam", "geno"}
_MIXABLE = {"vcf", "bcf"}


def import_variants(
    inputs: Url | Sequence[Url],
    store: Url,
    *,
    format: str | None = None,
    fields: str | Sequence[str] | None = None,
    sample_ids: Url | Sequence[str] | None = None,
    annotation: Url | None = None,
    codes: str | Mapping[str, float | None] | None = None,
    ref_allele: str | None = None,
    dosages_from: str | None = None,
    dosage_scale: float | None = None,
    dosage_bits: int | None = None,
    codecs: str | None = None,
    compressor: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Import VCF, BCF, PLINK, BGEN, BIMBAM or GeneNetwork files into a new store.

    Parameters
    ----------
    inputs
        Paths or URLs of the files. Text may be plain, gzip or bgzip, and ``"-"`` is standard input.
        Several files must have the same samples, in any order. Their variants are stored in the order given.
    store
        Path or URL of the store to make.
    format
        ``"vcf"``, ``"bcf"``, ``"bed"``, ``"pgen"``, ``"bgen"``, ``"bimbam"`` or ``"geno"``, where the names do not
        tell. VCF and BCF in a pipe are known by their first bytes.
    fields
        The INFO and FORMAT fields to keep, such as ``"DP,INFO/AF"``, or after ``^`` those to leave out. ``INFO`` and
        ``FORMAT`` stand for all of theirs, and ``GT`` for genotypes alone. By default, all.
    sample_ids
        For BGEN, BIMBAM and GeneNetwork: the samples' names in order, or a file of them (one on each line,
        ``.sample``, ``.fam`` or ``.psam``).
    annotation
        For BIMBAM: the file of each marker's position and chromosome.
    codes
        For BIMBAM and GeneNetwork: the dosage that each word stands for, such as ``"A=0,H=1,B=2,U=NA"``.
    ref_allele
        For BGEN: whether REF is the ``"first"`` allele or the ``"last"``, or is ``"unknown"``.
    dosages_from
        ``"GP"`` stores FORMAT/DS as computed from FORMAT/GP.
    dosage_scale
        Multiply every dosage by this.
    dosage_bits
        Round dosages to 8 or 16 bits. ``call_DS`` records the ``largest_rounding_error``.
    codecs, compressor
        ``"compact"`` (the default), ``"archive"`` or ``"portable"``, and the compressor of a portable store.
    overwrite
        Replace an existing store, once the new one is whole.
    storage_options
        Options for the fsspec file system of each URL.

    Examples
    --------
    >>> zgeno.import_variants("cohort.vcf.gz", "imported.zarr")
    >>> zgeno.info("imported.zarr")["samples"]
    60
    """
    choice, profile = FieldChoice.parse(fields), Profile.of(codecs, compressor)
    sources = sources_of(inputs, store, storage_options)
    names = list(map(name_of, sources))
    how = Adjustments.of(dosage_bits, dosage_scale, dosages_from)
    read = choice.adding(GP) if how.source == GP else choice
    hints = Hints.of(read, sample_ids, annotation, codes, ref_allele, dosage_scale, storage_options)
    formats = [(format or _format_of(source, hints)).lower() for source in sources]
    if len(set(formats)) > 1 and set(formats) != _MIXABLE:
        raise InputError("Give one or more inputs: all VCF or BCF, or all of one other format, such as PLINK.")
    if formats[0] not in _FORMATS:
        raise InputError(f"Unknown format {format!r}. Choose from {', '.join(_FORMATS)}.")
    hints.check(formats[0])

    job = [
        list(map(os.path.basename, names)),
        formats,
        None if choice.kept is None else sorted(choice.kept),
        sorted(choice.dropped),
        vars(profile),
        [*vars(how).values(), repr(hints.codes), hints.ref_allele],
    ]
    with create_store(store, job, overwrite, storage_options, _state(sources, formats, hints)) as draft:
        for number, source in enumerate(sources):
            if not format and formats[number] == "vcf" and is_stream(source):
                sources[number] = spool = scanning.spool(source, draft.scratch / f"stream{number}", _survey_for)
                formats[number] = "bcf" if bcf_framing.is_bcf(spool.head) else "vcf"
        opened = {
            own: iter(_FORMATS[own].open(list(compress(sources, map(own.__eq__, formats))), draft.scratch / own, hints))
            for own in dict.fromkeys(formats)
        }
        parts = [next(opened[own]) for own in formats]
        choice.check([*[DS] * (how.source == GP), *(name for header, _ in parts for name in header.fields)], False)
        if DS not in choice and formats[0] in _WITHOUT_CALLS:
            raise InputError(f"{names[0]} has dosages and no calls, so --fields must keep DS.")
        declared = unite_headers([replace(header, fields=_chosen(header, read)) for header, _ in parts], names).fields
        for header, own in parts:
            if isinstance(own, vcf.VcfReader):  # a key that only other files declare is read as they say
                own.definitions.update(declared | own.definitions)
            header.fields = _chosen(header, read)
        header, joined = concatenate(parts, names)
        reader = how.applied(header, joined, GP in choice)
        write_variants(draft, header, reader, [os.path.basename(name) for name in names], profile)
    log.info(
        "Imported %s and %s into %s.",
        counted(reader.variants, "variants"),
        counted(len(header.samples), "samples"),
        Location.of(store, storage_options).name,
    )


def _state(sources: Sequence[Location | None], formats: list[str], hints: Hints) -> list[Any] | None:
    if any(map(is_stream, sources)):
        return None
    files = [file for source, own in zip(sources, formats, strict=True) for file in _FORMATS[own].files(source, hints)]
    stamps = stamps_of([own for own in files if isinstance(own, Location)])
    return stamps and [stamps, [own for own in files if not isinstance(own, Location)]]  # names, or nothing


def _chosen(header: Header, choice: FieldChoice) -> dict[str, Definition]:
    return {name: own for name, own in header.fields.items() if name in choice or name == GT}


def _survey_for(head: bytes) -> scanning.Survey:
    return bcf_framing.survey if bcf_framing.is_bcf(head) else scanning.count_lines


def _format_of(source: Location | None, hints: Hints) -> str:
    """A stream passes for VCF until it is read. Only BIMBAM has an annotation."""
    for name, own in _FORMATS.items():
        if source and source.name.lower().endswith(own.suffixes) and not (name == "geno" and hints.annotation):
            return name
    if hints.annotation or source is None:
        return "bimbam" if hints.annotation else "vcf"
    for name in ("bed", "pgen"):
        if source.is_local and os.path.exists(f"{source.path}.{name}"):
            return name
    if is_stream(source):
        return "vcf"
    source.size()
    raise InputError(
        f"The name {source.name} does not tell its format. zgeno imports VCF (.vcf, .vcf.gz), BCF (.bcf), PLINK "
        "(.bed, .pgen), BGEN (.bgen), BIMBAM (.bimbam, .geno.txt) and GeneNetwork (.geno); say which with "
        f"--format {'|'.join(_FORMATS)}. For contacts or sequences, give --format pairs, fasta or fastq."
    )
