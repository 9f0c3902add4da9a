"""How many bases of the reference each record covers, by htslib's rule."""

from collections.abc import Callable

import numpy as np

from zgeno.codecs.cells import Cells
from zgeno.kernels import Array
from zgeno.variants.numbers import numbers_in

END, SVLEN, LEN = SOURCES = "INFO/END", "INFO/SVLEN", "FORMAT/LEN"
_SPANNING = ("<DEL", "<DUP", "<CNV", "<INV")
_BLOCKS = ("<*>", "<NON_REF>")


def reference_lengths(positions: Array, alleles: Cells, fields: dict[str, Cells]) -> Array:
    """The longest of REF, INFO/END, the SVLEN of a deletion or the like, and the FORMAT/LEN of a gVCF block."""
    lengths = ref_lengths(alleles).astype(float)
    for name in fields.keys() & set(SOURCES):
        (variants, places), numbers = fields[name].places(), numbers_in(fields[name])
        if name == END:
            spans = np.where(places == 0, numbers[:, 0] - positions[variants] + 1, 0)
        elif name == SVLEN:
            spanning = _matching(alleles, lambda word: word.startswith(_SPANNING) and word[4:5] in (">", ":"))
            fits = places + 1 < alleles.widths[variants]
            spans = (abs(numbers[:, 0]) + 1) * spanning[np.where(fits, alleles.first[variants] + places + 1, 0)] * fits
        else:
            blocks = np.logical_or.reduceat(_matching(alleles, _BLOCKS.__contains__), alleles.first[:-1])
            spans = np.fmax.reduce(numbers, axis=1, initial=0) * blocks[variants]
        np.fmax.at(lengths, variants, np.where(spans < 2**62, spans, 0))
    return lengths.astype(np.int64)


def ref_lengths(alleles: Cells) -> Array:
    assert alleles.words is not None
    return np.diff(alleles.words.offsets)[alleles.values[alleles.first[:-1], 0]]


def _matching(alleles: Cells, test: Callable[[str], bool]) -> Array:
    distinct = alleles.compacted()
    assert distinct.words is not None
    return np.array([test(word) for word in distinct.words.to_objects()], bool)[distinct.values[:, 0]]
