"""How each column is read: a trait as quantitative or binary, and a covariate as numbers or categories."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.association.columns import GLMM, LINEAR, LMM, LOGISTIC
from zgeno.variants.sample_tables import SampleColumn

log = logging.getLogger(__name__)

PLINK, QUANTITATIVE = CODINGS = "plink", "quantitative"
_CASE_WORDS = {"case", "cases", "affected", "yes", "y", "true", "t", "positive", "pos", "present"}
_CASE_WORDS |= {"disease", "diseased", "sick", "ill", "high"}
_CONTROL_WORDS = {"control", "controls", "ctrl", "unaffected", "no", "n", "false", "negative", "neg", "absent"}
_CONTROL_WORDS |= {"healthy", "well", "normal", "none", "low"}
_NEGATED = re.compile(r"(non|not|no|un|never|without)[-_ ]*(.+)")
_PLINK_COLUMN = re.compile(r"(sample_)?(sex|gender|pheno(type)?\d*)", re.IGNORECASE)  # in which 0 stands for unknown


class Trait(NamedTuple):
    name: str
    values: Array  # for each sample of the dataset, or NaN; 1 for a case and 0 for a control
    model: str
    case: str | None  # the value that stands for a case, if the trait is read as cases and controls


def read_trait(
    column: SampleColumn, model: str | None, mixed: bool, coding: str | None, cases: Collection[str]
) -> Trait:
    """The `model` follows the trait unless it is given. `cases` are values that mark a case in any trait."""
    name, is_numeric = column.name, column.is_numeric()
    values = _numbers(column, coding) if is_numeric else _folded(column.labels())
    levels = sorted(pd.unique(values[pd.notna(values)]), key=None if is_numeric else str.casefold)
    if len(levels) < 2:
        raise InputError(f"The trait {name!r} is constant." if len(levels) else f"No sample has the trait {name!r}.")
    if len(levels) > 2 and (not is_numeric or model in (LOGISTIC, GLMM)):
        needs = f"the {model} model needs two" if is_numeric else "a trait must be numbers, or two words"
        raise InputError(f"The trait {name!r} has {len(levels):,} different values ({examples(levels)}), but {needs}.")
    if len(levels) > 2 or (is_numeric and model in (LMM, LINEAR) and not cases):
        model = model or (LMM if mixed else LINEAR)
        log.info("Read the trait %r as quantitative, from %g to %g; model %s.", name, levels[0], levels[-1], model)
        return Trait(name, values, model, None)
    words = [f"{level:.15g}" if is_numeric else level for level in levels]
    case = _case_among(name, words, cases)
    coded, model = np.where(pd.isna(values), np.nan, values == levels[case]), model or (GLMM if mixed else LOGISTIC)
    log.info(
        "Read the trait %r as binary: %r is a case (%s samples) and %r a control (%s); model %s.",
        *(name, words[case], f"{np.sum(coded == 1):,}", words[1 - case], f"{np.sum(coded == 0):,}", model),
    )
    return Trait(name, coded, model, words[case])


def _numbers(column: SampleColumn, coding: str | None) -> Array:
    values = column.numbers()
    if not np.isin(values[~np.isnan(values)], (0, 1, 2)).all():
        return values
    if coding == PLINK:
        if set(values[~np.isnan(values)]) == {0, 1}:
            raise InputError(
                f"The trait {column.name!r} holds only 0 and 1, so under --coding plink (coding=) it has no case. "
                "Leave that out if 1 is a case and 0 a control."
            )
        return np.where(values == 0, np.nan, values)
    if coding is None and np.isin((0, 1, 2), values).all():
        raise InputError(
            f"The trait {column.name!r} holds only 0, 1 and 2, so its coding must be stated. Pass --coding plink "
            "(coding=) if 0 is missing, 1 a control and 2 a case, or --coding quantitative if they are amounts."
        )
    return values


def _folded(labels: Array) -> Array:
    """Words that differ only in letter case take the first spelling."""
    spellings: dict[str, str] = {}
    return np.array([word and spellings.setdefault(word.casefold(), word) for word in labels], object)


def _case_among(name: str, words: list[str], cases: Collection[str]) -> int:
    """Which of two ascending values is the case: the one named, or one whose meaning is plain, or else the later."""
    first, second = (word.casefold() for word in words)
    if not cases:
        leans = _lean(first, second), _lean(second, first)
        return int(leans[0] <= leans[1])
    named = {word.casefold() for word in cases}
    if (first in named) == (second in named):
        raise InputError(f"--case (case=) must name exactly one value of {name!r}, which holds {examples(words)}.")
    return int(second in named)


def _lean(word: str, other: str) -> int:
    """Positive for a word that means a case, and negative for one that means a control."""
    negated = _NEGATED.fullmatch(word)
    return (word in _CASE_WORDS) - (word in _CONTROL_WORDS or bool(negated and negated[2] == other))


def read_covariate(column: SampleColumn, categorical: bool, coding: str | None) -> Array:
    """Floats with NaN, or labels with None."""
    numbers = column.numbers() if column.is_numeric() and _PLINK_COLUMN.fullmatch(column.name) else np.empty(0)
    is_plink = set(numbers[~np.isnan(numbers)]) == {0, 1, 2}
    if column.is_numeric() and not (categorical or is_plink):
        values = column.numbers()
        count = len(pd.unique(values[~np.isnan(values)]))
        doubt = 2 < count <= 12 and not np.any(values % 1 > 0)
        hint = f" ({count} whole values; if they are codes, pass --categorical)" if doubt else ""
        log.info("Read the covariate %r as numeric%s.", column.name, hint)
        return values
    values = _folded(column.labels())
    if is_plink and coding == PLINK:
        values[numbers == 0] = None
    levels = sorted(pd.unique(values[pd.notna(values)]))
    log.info("Read the covariate %r as %s categories: %s.", column.name, f"{len(levels):,}", examples(levels))
    return values
