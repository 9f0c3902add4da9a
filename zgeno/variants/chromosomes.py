"""Which contigs are sex chromosomes or mitochondria, and which variants are pseudoautosomal."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from zgeno.codecs.block import Block
from zgeno.errors import InputError, unknown_name
from zgeno.kernels import Array
from zgeno.variants import columns, schema
from zgeno.variants.regions import variants_in

log = logging.getLogger(__name__)

KINDS = AUTOSOME, X, Y, PSEUDOAUTOSOMAL, MITOCHONDRIAL = range(5)  # in the order of PLINK's numbers
_NAMES = {"X": X, "0X": X, "Y": Y, "0Y": Y, "XY": PSEUDOAUTOSOMAL, "M": MITOCHONDRIAL, "MT": MITOCHONDRIAL}
_NAMES |= dict.fromkeys(("PAR1", "PAR2"), PSEUDOAUTOSOMAL)
_HUMAN_AUTOSOMES = 22
# For each human assembly: the length of X, the last position of its PAR1 and the first of its PAR2.
_ASSEMBLIES = {
    "ncbi36": (154_913_754, 2_709_521, 154_584_237),
    "grch37": (155_270_560, 2_699_520, 154_931_044),
    "grch38": (156_040_895, 2_781_479, 155_701_383),
    "chm13": (154_259_566, 2_394_410, 153_925_835),
}
_OTHER_NAMES = {"hg18": "ncbi36", "b36": "ncbi36", "hg19": "grch37", "b37": "grch37", "hg38": "grch38", "b38": "grch38"}
_NO_REGIONS = "none"


def contig_kinds(ds: xr.Dataset, names: Sequence[str], autosomes: int | None) -> Array:
    """The kind of each name. PLINK numbers X, Y, XY and MT after the autosomes."""
    if autosomes is not None and autosomes < 1:
        raise InputError(f"The number of autosomes is {autosomes}, but must be at least 1.")
    last = autosomes or (_HUMAN_AUTOSOMES if columns.has_plink_codes(ds) else None)
    known = _NAMES | ({str(last + kind): kind for kind in KINDS} if last else {})
    return np.array([known.get(re.sub("^CHR", "", name.upper()), AUTOSOME) for name in names], np.int8)


def variant_kinds(ds: xr.Dataset, autosomes: int | None, par: str | None = None) -> Array:
    """Each variant's kind. Some on X are pseudoautosomal, by the assembly or regions in `par` or by its length."""
    contigs = columns.contigs(ds)
    by_contig = contig_kinds(ds, contigs.names, autosomes)
    kinds, word = by_contig[contigs.codes], (par or "").lower()
    on_x, assembly = kinds == X, _ASSEMBLIES.get(_OTHER_NAMES.get(word, word))
    if par and not (assembly or word == _NO_REGIONS or ":" in word):
        raise unknown_name("assembly", par, [*_ASSEMBLIES, *_OTHER_NAMES, _NO_REGIONS])
    if word == _NO_REGIONS or not on_x.any():
        return kinds
    if par and not assembly:
        shared = np.zeros(len(kinds), bool)
        shared[variants_in(ds, par)] = True
    elif assembly := assembly or _assembly_of(ds, np.array(contigs.names, object)[by_contig == X]):
        positions = columns.positions(ds)
        shared = (positions > 0) & (positions <= assembly[1]) | (positions >= assembly[2])
    else:
        if not (kinds == PSEUDOAUTOSOMAL).any():
            log.info("X lacks the length of a human assembly, so none of its variants counts as pseudoautosomal.")
        return kinds
    if count := np.count_nonzero(shared & on_x):
        log.info("Took %s of the variants on X as pseudoautosomal.", f"{count:,}")
    kinds[shared & on_x] = PSEUDOAUTOSOMAL
    return kinds


def _assembly_of(ds: xr.Dataset, names_of_x: Array) -> tuple[int, int, int] | None:
    if not {schema.CONTIG_ID, schema.CONTIG_LENGTH} <= ds.variables.keys():
        return None
    by_variant = schema.VARIANTS in ds.variables[schema.CONTIG_ID].dims  # as after `concat`
    dims = (schema.VARIANTS, schema.CONTIGS)[not by_variant :]
    names, lengths = (np.asarray(columns.column(ds, name, dims)) for name in (schema.CONTIG_ID, schema.CONTIG_LENGTH))
    found = lengths[np.isin(columns.as_text(names), names_of_x)]
    return next((own for own in _ASSEMBLIES.values() if own[0] in found), None)


def by_kind(block: Block, kinds: Array) -> Iterator[tuple[int, Array, Block]]:
    """Each kind among a block's variants, with their places in it and a block of them."""
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        places = np.flatnonzero(kinds == kind)
        yield kind, places, block if len(places) == block.variants else block.take_variants(places)
