"""Outcomes as one dataset: rows lined up across traits, and what is known of each trait."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from zgeno.arrays import sorted_distinct
from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.stats.association.checkpoints import Outcome
from zgeno.stats.association.columns import FLAGS, OK, TRAITS, Columns, joined
from zgeno.stats.association.designs import Design
from zgeno.stats.association.studies import Study
from zgeno.stats.association.tails import LOG_10, chi_squared_of
from zgeno.variants import columns
from zgeno.variants.filters import describe_dropped, report_dropped
from zgeno.variants.schema import SAMPLES

log = logging.getLogger(__name__)

REASONS = "reasons"
STRENGTH = "neg_log_10_p_value"
_FILLS = {"n": 0, "markers": 0, "flag": OK}  # and NaN for the rest


class Findings(NamedTuple):
    """All of one design's outcomes."""

    design: Design
    columns: Columns
    dropped: dict[str, Counter[str]]  # by what was left out
    about: dict[str, Any]

    @classmethod
    def of(cls, design: Design, outcomes: list[Outcome], unread: Counter[str]) -> Findings:
        about = {key: value for outcome in outcomes for key, value in outcome.about.items()}
        dropped = {"markers": sum((outcome.dropped for outcome in outcomes), unread)}
        if not (found := joined([outcome.columns for outcome in outcomes])):
            raise InputError(
                f"No marker is left to test for {examples(design.names, 3)}: "
                f"{describe_dropped(dropped['markers']) or 'none was selected'}."
            )
        if about.get("kinship_markers"):
            dropped["kinship markers"] = Counter(about["kinship_dropped"])
            report_dropped("Kinship used", about["kinship_markers"], "variants", dropped["kinship markers"])
        for name, side in zip(design.names, about.get("bounds", ()), strict=False):
            if side:
                share = "none" if side == "lower" else "nearly all"
                log.warning("%s: lambda is at its %s bound, so kinship explains %s of the variance.", name, side, share)
        return cls(design, found, dropped, about)


def lined_up(study: Study, findings: Sequence[Findings], keys: Sequence[Array]) -> tuple[Array, Columns]:
    """The keys of all rows, ascending, and each column as (rows, traits). Designs may have tested different rows."""
    order = {trait.name: number for number, trait in enumerate(study.traits)}
    if len(findings) == 1 and (np.diff(keys[0]) > 0).all():
        shape = len(keys[0]), len(order)
        columns = {name: own.reshape(len(own), -1) for name, own in findings[0].columns.items()}
        return keys[0], {
            name: own if own.shape == shape else own.repeat(len(order), 1) for name, own in columns.items()
        }
    rows, columns = sorted_distinct(np.concatenate(keys)), {}
    for found, own in zip(findings, keys, strict=True):
        cells = np.searchsorted(rows, own)[:, None], [order[name] for name in found.design.names]
        for name, values in found.columns.items():
            if name not in columns:
                columns[name] = np.full((len(rows), len(order)), _FILLS.get(name, np.nan), values.dtype)
            columns[name][cells] = values.reshape(len(own), -1)
    return rows, columns


def with_p_values(found: Columns, tests: Sequence[str], each_too: bool) -> Columns:
    """Name the main test's p-value, and if asked each test's. Flags become text."""
    named = {name: values for name, values in found.items() if name not in tests}
    for name, values in [
        ("value", found[STRENGTH]),
        *((test, found[test]) for test in tests if each_too and test in found),
    ]:
        named |= {f"p_{name}": np.exp(-LOG_10 * values), f"neg_log_10_p_{name}": values}
    for flag, count in zip(FLAGS[1:], np.bincount(found["flag"].ravel(), minlength=len(FLAGS))[1:], strict=True):
        if count:
            log.info("%s tests are flagged %s.", f"{count:,}", flag)
    return named | {"flag": np.array(FLAGS, object)[found["flag"]]}


def describe_traits(result: xr.Dataset, study: Study, findings: Sequence[Findings]) -> xr.Dataset:
    by_name = {name: (found, number) for found in findings for number, name in enumerate(found.design.names)}
    own = [by_name[trait.name] for trait in study.traits]
    counts = [
        {"samples": samples, **found.dropped} for samples, (found, _) in zip(study.samples_dropped, own, strict=True)
    ]
    reasons = sorted({(what, reason) for count in counts for what in count for reason in +count[what]})
    left_out: Any = [[count.get(what, Counter())[reason] for count in counts] for what, reason in reasons]
    strengths = (column[~np.isnan(column)] for column in result[STRENGTH].values.T)
    medians = np.array([np.median(column) if len(column) else np.nan for column in strengths])
    over_traits = {
        "model": np.array([trait.model for trait in study.traits], object),
        "case": np.array([trait.case or "" for trait in study.traits], object),
        "samples_analysed": [int(keep.sum()) for keep in study.analysed],
        "cases": [
            int(trait.values[keep].sum()) if trait.case else 0
            for trait, keep in zip(study.traits, study.analysed, strict=True)
        ],
        "heritability": [found.about["heritability"][i] if found.design.is_mixed else np.nan for found, i in own],
        "genomic_inflation": chi_squared_of(medians) / chi_squared_of(np.log10(2)),
    }
    result = result.assign({name: (TRAITS, values) for name, values in over_traits.items()}).assign(
        analysed=((SAMPLES, TRAITS), np.column_stack(study.analysed)),
        left_out=((REASONS, TRAITS), np.array(left_out, int).reshape(len(reasons), len(own))),
    )
    labels = np.array(reasons, object).reshape(-1, 2)
    return result.assign_coords(
        traits=np.array([trait.name for trait in study.traits], object),
        sample_id=(SAMPLES, columns.sample_ids(study.ds)),
        what=(REASONS, labels[:, 0]),
        reason=(REASONS, labels[:, 1]),
    ).assign_attrs(study.attrs)
