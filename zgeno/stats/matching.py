"""Finding the variants of saved components in another dataset, whichever allele and strand that calls the reference."""

from __future__ import annotations

from collections import Counter
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.variants import columns
from zgeno.variants.schema import MISSING_TEXT
from zgeno.variants.sites import Sites
from zgeno.variants.variant_lists import ALT, CHROMOSOME, ID, INDEX, POSITION, REF, pieces_of, site_keys

STORE_INDEX = "store_index"
SITE_COLUMNS = CHROMOSOME, POSITION, ID, REF, ALT, STORE_INDEX
_SAME, _SWAPPED, _OTHER_STRAND, _OTHER_STRAND_SWAPPED, _UNLIKE = range(5)
_KEY = ["contig", "place"]
_COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}


def site_frame(ds: xr.Dataset, variants: Array) -> pd.DataFrame:
    """The SITE_COLUMNS of some ascending variants, with -1 for an unknown position."""
    pieces = parallel.run(partial(site_keys, Sites.of(ds)), pieces_of(variants))
    table = pa.concat_tables(map(pa.table, pieces))
    found = {name: table[name].to_numpy() for name in (CHROMOSOME, ID, REF, ALT)}
    found |= {POSITION: table[POSITION].fill_null(-1).to_numpy(), STORE_INDEX: table[INDEX].to_numpy()}
    return pd.DataFrame({name: pd.Series(found[name], dtype=found[name].dtype) for name in SITE_COLUMNS})


def match(saved: pd.DataFrame, ds: xr.Dataset, dropped: Counter[str]) -> tuple[Array, Array, Array, str]:
    """Ascending variants of the dataset, their rows in `saved`, whether their alleles are swapped, and a remark."""
    candidates = np.flatnonzero(pd.Index(np.maximum(columns.positions(ds), 0)).isin(np.maximum(saved[POSITION], 0)))
    own, saved = site_frame(ds, candidates).assign(variant=candidates), saved.assign(row=np.arange(len(saved)))
    saved[_KEY], own[_KEY] = np.split(_keys(pd.concat([saved, own], join="inner")), [len(saved)])
    pairs = saved.merge(own, on=_KEY, suffixes=("", "_own"))
    relation = cache(_relation)
    alleles = (pairs[name].to_numpy() for name in (REF, ALT, REF + "_own", ALT + "_own"))
    pairs["relation"] = np.array([relation(*four) for four in zip(*alleles, strict=True)], int)
    placed = pairs.row.nunique()
    dropped["not in the dataset"] += len(saved) - placed

    # Records at one place compete: the closest alleles win, then the same ID, then the same place in the store.
    pairs = pairs.assign(**{name: pairs[name] != pairs[name + "_own"] for name in (ID, STORE_INDEX)})
    left, chosen = pairs[pairs.relation != _UNLIKE].sort_values(["relation", ID, STORE_INDEX], kind="stable"), []
    while len(left):
        chosen.append(best := left.drop_duplicates("row").drop_duplicates("variant"))
        left = left[~left.row.isin(best.row) & ~left.variant.isin(best.variant)]
    pairs = pd.concat([left, *chosen]).sort_values("variant")
    dropped["with other alleles"] += placed - len(pairs)

    if turned := int((pairs.relation >= _OTHER_STRAND).sum()):
        doubtful = pairs[REF].str.upper().map(_COMPLEMENTS) == pairs[ALT].str.upper()
        dropped["A/T or C/G, whose strand is then unknown"] += int(doubtful.sum())
        pairs = pairs[~doubtful]
    swapped = pairs.relation.isin([_SWAPPED, _OTHER_STRAND_SWAPPED]).to_numpy()
    remark = f"{swapped.sum():,} have REF and ALT swapped, and {turned:,} are on the other strand."
    return pairs.variant.to_numpy(), pairs.row.to_numpy(), swapped, remark * bool(turned or swapped.any())


def _keys(sites: pd.DataFrame) -> Array:
    """Two numbers for each variant: for its place; without one, for its ID; and without that, for its index."""
    codes, spellings = pd.factorize(sites[CHROMOSOME], use_na_sentinel=False)
    contigs = pd.factorize(spellings.astype(str).str.upper().str.removeprefix("CHR"), use_na_sentinel=False)[0]
    keys = np.column_stack([contigs[codes], sites[POSITION].to_numpy(np.int64)])
    lost = sites[unplaced := keys[:, 1] <= 0]
    names = lost[ID].astype(str).where(lost[ID] != MISSING_TEXT, "\t" + lost[STORE_INDEX].astype(str))
    keys[unplaced, 0], keys[unplaced, 1] = -1, pd.factorize(names)[0]
    return keys


def _relation(ref: str, alt: str, own_ref: str, own_alt: str) -> int:
    """The dataset must list each saved allele, unless it has no ALT, as at a site where it is monomorphic."""
    ref, alts = ref.upper(), set(alt.upper().split(","))
    listed: list[str | None] = [*f"{own_ref},{own_alt}".upper().split(",")]
    for relation in _SAME, _OTHER_STRAND:
        first, *others = listed
        if first == ref and (alts <= set(others) or others == [MISSING_TEXT]):
            return relation
        if {first} == alts and others in ([ref], [MISSING_TEXT]):
            return relation + _SWAPPED
        # A lone allele says too little of the strand, so `.` has no complement.
        listed = [_COMPLEMENTS.get(own or "") for own in listed]
    return _UNLIKE
