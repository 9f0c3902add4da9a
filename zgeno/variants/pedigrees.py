"""The samples' recorded sexes and parents, and what X says of their sex."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.store import parallel
from zgeno.store.column_types import TEXT
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import TableSource, read_table
from zgeno.store.words import FEMALE, MALE, PLINK_MISSING, SEXES, UNKNOWN, simplified
from zgeno.variants import columns
from zgeno.variants import tallies as tl
from zgeno.variants.parts import Part
from zgeno.variants.sample_tables import SampleColumn, join_samples, stored_column, stored_names

log = logging.getLogger(__name__)

FEMALE_BELOW, MALE_ABOVE = 0.2, 0.8  # of inbreeding on X
LEAST_EXPECTED_HET = 10  # calls on X, below which that says too little
_SEXES = SEXES | dict.fromkeys(("0", "u", "unknown"), UNKNOWN)
_HEADINGS = {
    "sex": ("sex", "gender"),
    "father": ("father", "fatherid", "pat", "paternalid", "sire"),
    "mother": ("mother", "motherid", "mat", "maternalid", "dam"),
    "family": ("family", "fid", "familyid", "famid"),
}


@dataclass(frozen=True)
class Pedigree:
    sex: Array
    founders: Array  # true of the samples that have neither parent named
    trios: Array  # (trios, 3): the places of a child, its father and its mother

    @classmethod
    def of(cls, ds: xr.Dataset, table: TableSource | None = None, storage_options: StorageOptions = None) -> Pedigree:
        """From the dataset's columns, in place of which come any that a table has."""
        ids = pd.Index(columns.sample_ids(ds), object)
        found = _columns(ds, table, storage_options)
        sex = _sexes(found.get("sex"), len(ids))
        if "father" not in found or "mother" not in found:
            return cls(sex, np.ones(len(ids), bool), np.empty((0, 3), np.int64))
        founders, parents = np.ones(len(ids), bool), []
        for role in ("father", "mother"):
            names = pd.Series(found[role].labels(), dtype=object).replace("0", None)
            places = ids.get_indexer(names)
            if "family" in found:  # where IDs repeat among families, samples are named FID_IID
                places = np.where(places < 0, ids.get_indexer(found["family"].labels() + ("_" + names)), places)
            founders &= names.isna().to_numpy()
            parents.append(places)
        trios = np.column_stack([np.arange(len(ids)), *parents])
        if (odd := (trios[:, 1:] == trios[:, :1]).any(axis=1)).any():
            raise InputError(f"The pedigree makes some samples their own parents: {examples(ids[odd])}.")
        return cls(sex, founders, trios[trios.min(axis=1) >= 0])

    def among(self, samples: Array) -> Pedigree:
        places = np.full(len(self.sex), -1)
        places[samples] = np.arange(len(samples))
        trios = places[self.trios]
        return Pedigree(self.sex[samples], self.founders[samples], trios[trios.min(axis=1) >= 0])

    def working_sex(self, on_x: list[Part]) -> Array:
        """The recorded sex, or else the likelier one by X, which is read only if some sample has none."""
        unknown = self.sex == UNKNOWN
        if not (unknown.any() and on_x):
            return self.sex
        counts = tl.by_sample(np.sum(parallel.run_in_lanes(partial(_tally, len(self.sex)), on_x, "Reading X"), axis=0))
        sex = np.where(unknown, inferred_sex(counts, 0.5, 0.5), self.sex)
        log.info(
            "Of %s samples without a recorded sex, X shows %s to be male and %s female.",
            *(f"{np.sum(unknown & own):,}" for own in (True, sex == MALE, sex == FEMALE)),
        )
        return sex


def inbreeding(counts: Array, least_expected: float = 1e-6) -> Array:
    """One less the ratio of observed to expected heterozygotes, from the counts of each sample."""
    expected = counts[:, tl.EXPECTED_HET]
    return np.asarray(1 - counts[:, tl.DIPLOID_HET] / np.where(expected < least_expected, np.nan, expected))


def inferred_sex(counts: Array, female_below: float = FEMALE_BELOW, male_above: float = MALE_ABOVE) -> Array:
    """From each sample's counts on X. Where there are too few variants for inbreeding to tell, ploidy may."""
    haploid, diploid = counts[:, tl.HAP_REF] + counts[:, tl.HAP_ALT], counts[:, tl.DIPLOID]
    measure, halved = inbreeding(counts, LEAST_EXPECTED_HET), haploid > diploid
    by_ploidy = np.isnan(measure) & halved.any() & (diploid > 0) & (haploid == 0)
    return np.select([halved | (measure > male_above), (measure < female_below) | by_ploidy], [MALE, FEMALE], UNKNOWN)


def _tally(samples: int, parts: Iterator[Part]) -> Array:
    counts = np.zeros((samples + 1, tl.SAMPLE_COLUMNS))
    for part in parts:
        for _, block in part.blocks():
            tl.Tally.of(block, None, counts)
    return counts


def _columns(ds: xr.Dataset, table: TableSource | None, storage_options: StorageOptions) -> dict[str, SampleColumn]:
    headings, missing = [heading for own in _HEADINGS.values() for heading in own], [str(PLINK_MISSING)]
    found = _by_role(
        [
            stored_column(ds, key, name, missing)
            for name, key in stored_names(ds).items()
            if simplified(name) in headings
        ]
    )
    if table is not None:
        read = read_table(table, headings, columns.sample_ids(ds), storage_options=storage_options)
        join = join_samples(read, ds)
        given = _by_role(
            [
                SampleColumn(name, read.column(place, name, missing, TEXT), join.rows)
                for place, name in enumerate(read.header)
                if simplified(name) in headings
            ]
        )
        if "sex" not in given and not {"father", "mother"} <= given.keys():
            raise InputError(f"{read.name} needs the columns father and mother, or sex; or to be named .fam or .psam.")
        found |= given
    return found


def with_usual_names(ds: xr.Dataset) -> xr.Dataset:
    """With the column that plays each role, such as `sample_Gender`, in the place of `sample_sex` and its like."""
    keys = stored_names(ds)
    roles = {keys[own.name]: f"sample_{role}" for role, own in _columns(ds, None, None).items()}
    return ds.drop_vars(list(roles)).assign({usual: ds.variables[key] for key, usual in roles.items()})


def _by_role(found: list[SampleColumn]) -> dict[str, SampleColumn]:
    """Of several columns for one role, that with the first of its headings, unless it is blank, as from a bare .fam."""
    chosen = {}
    for role, headings in _HEADINGS.items():
        if fitting := [own for heading in headings for own in found if simplified(own.name) == heading]:
            chosen[role] = next((own for own in fitting if set(own.labels()) - {None, "0"}), fitting[0])
    return chosen


def _sexes(column: SampleColumn | None, samples: int) -> Array:
    if column is None:
        return np.full(samples, UNKNOWN)
    codes, words = pd.factorize(column.labels())
    if odd := [word for word in words if word.lower() not in _SEXES]:
        log.warning("Took %s in %r as unknown: a sex is 1, M or male, or 2, F or female.", examples(odd), column.name)
    return np.array([*(_SEXES.get(word.lower(), UNKNOWN) for word in words), UNKNOWN])[codes]
