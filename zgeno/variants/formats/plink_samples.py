"""A dataset's samples as the text of a `.fam` or a `.psam` file."""

from __future__ import annotations

import logging
import re

import numpy as np
import xarray as xr

from zgeno.errors import InputError, examples
from zgeno.store.plain_arrays import TYPE
from zgeno.store.words import PLINK_MISSING, SEXES, phenotype_names
from zgeno.variants import columns, schema
from zgeno.variants.formats.sample_lists import INDIVIDUAL
from zgeno.variants.pedigrees import with_usual_names

log = logging.getLogger(__name__)

NO_ONE, UNKNOWN = "0", str(PLINK_MISSING)
_PHENOTYPE = re.compile("sample_phenotype([1-9][0-9]{0,3})?")
_HEADINGS = {
    "sample_family": "FID",
    schema.SAMPLE_ID: "IID",
    "sample_sid": "SID",
    "sample_father": "PAT",
    "sample_mother": "MAT",
    "sample_sex": "SEX",
}
_CATEGORY = re.compile(r"[^\s\d.+-]\S*")  # PLINK 2 would take anything else for a number


def fam_text(ds: xr.Dataset, names: list[str]) -> bytes:
    ds = with_usual_names(ds)
    numbers = [int(found[1] or 1) for name in ds.variables if (found := _PHENOTYPE.fullmatch(str(name)))]
    phenotypes = [f"sample_{name}" for name in phenotype_names(max(numbers, default=1))]
    table = {name: own for name, own in _pedigree(ds, names).items() if name != "sample_sid"}
    return _text(table | {name: _words(ds, name, len(names), UNKNOWN) for name in phenotypes})


def psam_text(ds: xr.Dataset, names: list[str]) -> bytes:
    """With every sample column that PLINK 2 can read as a phenotype."""
    if NO_ONE in names:
        raise InputError(f"PLINK 2 cannot hold a sample named {NO_ONE!r}. Rename it.")
    ds = with_usual_names(ds)
    present = {schema.SAMPLE_ID, "sample_sex", *map(str, ds.variables)}
    present |= {"sample_father", "sample_mother"} if present & {"sample_father", "sample_mother"} else set()
    table = {_HEADINGS[name]: own for name, own in _pedigree(ds, names).items() if name in present}
    table["SEX"], unfit = ["NA" if word == NO_ONE else word for word in table["SEX"]], []
    for name in (name for name in map(str, ds.variables) if name.startswith("sample_")):
        heading, variable = name.removeprefix("sample_"), ds.variables[name]
        if name in (*_HEADINGS, INDIVIDUAL) or variable.dims != (schema.SAMPLES,):
            continue
        numeric = variable.dtype.kind in "biuf"
        words = _words(ds, name, len(names), "NA" if numeric else "NONE")
        fits = heading.split() == [heading] and heading.upper() not in _HEADINGS.values()
        if fits and (numeric or all(map(_CATEGORY.fullmatch, set(words)))):
            table[heading] = words
        else:
            unfit.append(heading)
    if unfit:
        log.warning("The .psam file lacks the columns that PLINK 2 would not read: %s.", examples(unfit))
    return ("#" + "\t".join(table) + "\n").encode() + _text(table)


def _words(ds: xr.Dataset, name: str, samples: int, missing: str) -> list[str]:
    column = columns.column(ds, name, (schema.SAMPLES,))
    if column is None:
        return [missing] * samples
    is_flag = column.dtype == bool or column.attrs.get(TYPE) == "boolean"
    values = column.values + 1 if is_flag else column.values  # PLINK's control is 1, and its case 2
    if values.dtype.kind == "f":
        values = np.array([word.removesuffix(".0") for word in values.astype(str)], object)
        values[values == "nan"] = ""
    return [missing if word in ("", schema.MISSING_TEXT) else word for word in columns.as_text(values)]


def _pedigree(ds: xr.Dataset, names: list[str]) -> dict[str, list[str]]:
    if not names:
        raise InputError("A PLINK fileset needs at least one sample. Export VCF instead.")
    table = {name: names if name == schema.SAMPLE_ID else _words(ds, name, len(names), NO_ONE) for name in _HEADINGS}
    rows = zip(names, table["sample_family"], _words(ds, INDIVIDUAL, len(names), ""), strict=True)
    table[schema.SAMPLE_ID] = [own if name == f"{family}_{own}" else name for name, family, own in rows]
    table["sample_sex"] = [str(SEXES.get(word.lower(), NO_ONE)) for word in table["sample_sex"]]
    return table


def _text(table: dict[str, list[str]]) -> bytes:
    for name, own in table.items():
        if bad := [word for word in own if word.split() != [word]]:
            raise InputError(
                f"PLINK cannot hold names that are empty or have white space, and {name} has {examples(bad)}. "
                "Rename them."
            )
    return "".join("\t".join(row) + "\n" for row in zip(*table.values(), strict=True)).encode()
