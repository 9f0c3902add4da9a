"""The names, axes and chunk sizes of a variant store. The names are those of VCF Zarr."""

from typing import Any, NamedTuple

import numpy as np

from zgeno.store.metadata import SUBGROUP, Encoding

KIND = "variants"
VCF_ZARR_VERSION = "0.4"

VARIANTS, SAMPLES, PLOIDY, ALLELES, CONTIGS, FILTERS = "variants", "samples", "ploidy", "alleles", "contigs", "filters"

GENOTYPE, PHASED, MIXED_PHASE = "call_genotype", "call_genotype_phased", "call_genotype_mixed_phase"
CONTIG, POSITION, LENGTH = "variant_contig", "variant_position", "variant_length"
ID, ALLELE, QUALITY, FILTER = "variant_id", "variant_allele", "variant_quality", "variant_filter"
CENTIMORGANS = "variant_centimorgans"
SAMPLE_ID, CONTIG_ID, CONTIG_LENGTH = "sample_id", "contig_id", "contig_length"
FILTER_ID, FILTER_DESCRIPTION, REGION_INDEX = "filter_id", "filter_description", "region_index"

META_INFORMATION = "vcf_meta_information"
PLINK_CODES = "plink_codes"  # an attribute of CONTIG_ID: numbers past the autosomes stand for X, Y, XY and MT
MISSING_TEXT = "."
MISSING_POSITION = -1
MISSING_FLOAT = np.uint32(0x7F800001).view(np.float32)
ALLELE_CHUNK = 2
MAX_PLOIDY = 1024


class Field(NamedTuple):
    """How an array along the variants is stored. An integer array widens beyond `dtype` if its values need it."""

    dims: tuple[str, ...]
    dtype: type
    encoding: Encoding
    fill: Any
    in_vcf_zarr: bool = True


FIELDS = {
    CONTIG: Field((VARIANTS,), np.int8, Encoding.INTEGERS, -1),
    POSITION: Field((VARIANTS,), np.int32, Encoding.INTEGERS, MISSING_POSITION),
    LENGTH: Field((VARIANTS,), np.int32, Encoding.INTEGERS, -1),
    ID: Field((VARIANTS,), object, Encoding.TEXT, ""),
    ALLELE: Field((VARIANTS, ALLELES), object, Encoding.TEXT, ""),
    QUALITY: Field((VARIANTS,), np.float32, Encoding.PLAIN, np.nan),
    FILTER: Field((VARIANTS, FILTERS), bool, Encoding.INTEGERS, False),
    CENTIMORGANS: Field((VARIANTS,), np.float64, Encoding.PLAIN, 0.0, in_vcf_zarr=False),
    GENOTYPE: Field((VARIANTS, SAMPLES, PLOIDY), np.int8, Encoding.GENOTYPES, -2),
    PHASED: Field((VARIANTS, SAMPLES), bool, Encoding.GENOTYPES, False),
    MIXED_PHASE: Field((VARIANTS, SAMPLES, PLOIDY), bool, Encoding.GENOTYPES, False, in_vcf_zarr=False),
}

# These identify sites and samples. As coordinates, `where` and `concat` leave them alone.
COORDINATES = (CONTIG, POSITION, LENGTH, ID, ALLELE, SAMPLE_ID, CONTIG_ID, CONTIG_LENGTH, FILTER_ID, FILTER_DESCRIPTION)


def field_path(name: str) -> str:
    return name if FIELDS[name].in_vcf_zarr else f"{SUBGROUP}/{name}"


def chunk_shape(variants: int, samples: int) -> tuple[int, int]:
    """The variants and samples of a chunk.

    A chunk holds 4 to 33 million calls, and a stripe of chunks across all samples about a billion at most.
    """
    sample_chunk = _even_share(samples, 8192)
    limit = 8192
    while limit < 32768 and limit * sample_chunk < 1 << 22:
        limit *= 2
    while limit > 1024 and (limit * sample_chunk > 1 << 25 or limit * samples > 1 << 30):
        limit //= 2
    return _even_share(variants, limit), sample_chunk


def _even_share(size: int, limit: int) -> int:
    return -(-size // -(-size // limit)) if size else 1
