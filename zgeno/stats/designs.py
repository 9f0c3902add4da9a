"""Traits and covariates as matrices over the samples that have them all."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zgeno.errors import InputError, examples
from zgeno.kernels import Array
from zgeno.variants.sample_tables import SampleColumn

log = logging.getLogger(__name__)

_DEPENDENT = 1e-7  # of a column's length, once the columns before it are projected out


@dataclass(frozen=True)
class Design:
    """Traits that share their samples, and so every decomposition."""

    names: list[str]
    samples: Array  # places in the dataset, ascending
    covariates: Array  # orthonormal columns, starting with the intercept
    traits: Array


def build_designs(
    traits: Sequence[SampleColumn], covariates: Sequence[SampleColumn], minus_nine_is_real: bool
) -> list[Design]:
    values = {own.name: own.numbers(minus_nine_is_real) if own.is_numeric() else own.labels() for own in covariates}
    complete = np.ones(len(traits[0].values), bool)
    for own in values.values():
        complete &= pd.notna(own)
    by_samples: dict[bytes, dict[str, Array]] = {}
    for trait in traits:
        numbers = trait.numbers(minus_nine_is_real)
        known = ~np.isnan(numbers)
        by_samples.setdefault((known & complete).tobytes(), {})[trait.name] = numbers
        log.info(
            "%s: analysing %s samples; left out %s without the trait and %s more without every covariate.",
            *(trait.name, f"{np.sum(known & complete):,}", f"{np.sum(~known):,}", f"{np.sum(known & ~complete):,}"),
        )
    return [_design(np.flatnonzero(np.frombuffer(mask, bool)), own, values) for mask, own in by_samples.items()]


def _design(samples: Array, traits: dict[str, Array], covariates: dict[str, Array]) -> Design:
    coded = [(name, own) for name, values in covariates.items() for own in _coded(name, values[samples])]
    if len(samples) < len(coded) + 4:
        raise InputError(
            f"Only {len(samples):,} samples have {examples(traits)} and every covariate, "
            f"but the model needs at least {len(coded) + 4:,}."
        )
    basis = np.full((len(samples), 1), len(samples) ** -0.5)
    for name, values in coded:
        residual = _residual(values, basis)
        if residual is None:
            raise InputError(
                f"The covariate {name!r} is constant, or follows from those before it, "
                "among the analysed samples. Leave it out."
            )
        basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    residuals = []
    for name, values in traits.items():
        if (residual := _residual(values[samples], basis)) is None:
            raise InputError(
                f"The trait {name!r} is constant, or follows from the covariates, among the analysed samples."
            )
        residuals.append(residual)
    return Design(list(traits), samples, basis, np.column_stack(residuals))


def _coded(name: str, values: Array) -> list[Array]:
    """A numeric column as it is; text as an indicator for each category but the first."""
    if values.dtype != object:
        return [values]
    codes, levels = pd.factorize(values, sort=True)
    if 2 * len(levels) > max(len(values), 4):
        raise InputError(
            f"The covariate {name!r} is text with {len(levels):,} different values ({examples(levels, 3)}). "
            "Is it an ID?"
        )
    if len({level.casefold() for level in levels}) < len(levels):
        raise InputError(
            f"The covariate {name!r} has categories that differ only in letter case: {examples(levels, 10)}."
        )
    log.info("Read the covariate %r as %d categories: %s.", name, len(levels), examples(levels))
    return [(codes == code).astype(float) for code in range(len(levels) > 1, len(levels))]


def _residual(values: Array, basis: Array) -> Array | None:
    """What the basis leaves of a column, or None if that is nothing."""
    residual = centred = values - values.mean()
    for _ in range(2):
        residual = residual - basis @ (basis.T @ residual)
    return residual if np.ptp(values) and np.linalg.norm(residual) > _DEPENDENT * np.linalg.norm(centred) else None
