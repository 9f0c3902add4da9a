"""Fst between groups of samples: overall, for pairs of groups, by variant and in windows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from zgeno.errors import InputError, examples, one_of
from zgeno.kernels import Array, offsets_from
from zgeno.stats.fst_terms import OF_ALLELES, OF_CALLS, OF_DIFFERENCES, Terms
from zgeno.stats.markers import autosomal
from zgeno.stats.plans import report_markers
from zgeno.store import parallel
from zgeno.store.locations import StorageOptions
from zgeno.store.tables import TableSource
from zgeno.variants import columns
from zgeno.variants.batch import Categories
from zgeno.variants.evidence import call_parts
from zgeno.variants.parts import Part
from zgeno.variants.sample_tables import sample_groups
from zgeno.variants.schema import VARIANTS

GROUPS, WINDOWS, PAIR_DIMS = "groups", "windows", ("groups_0", "groups_1")
METHODS = {"wc": OF_CALLS, "wc-alleles": OF_ALLELES, "hudson": OF_DIFFERENCES, "wh": OF_DIFFERENCES}
MOST_GROUPS, MOST_OVERLAP = 2000, 1000
_ROUNDING = 1e-12  # a denominator below this is that of a monomorphic variant


def fst(
    ds: xr.Dataset,
    by: Any = None,
    method: str = "wc",
    *,
    groups: TableSource | None = None,
    window_kb: float | None = None,
    step_kb: float | None = None,
    autosomes: int | None = None,
    all_contigs: bool = False,
    storage_options: StorageOptions = None,
) -> xr.Dataset:
    """The fixation index between groups of samples, from every allele of their whole calls.

    Parameters
    ----------
    ds
        A dataset with ``call_genotype``.
    by, groups, storage_options
        The groups, as for `allele_frequencies`. Each needs at least two samples.
    method
        ``"wc"``: Weir and Cockerham's, as in vcftools and plink2.
        ``"wc-alleles"``: the same without regard to how alleles pair up in calls, as in SNPRelate.
        ``"hudson"``: Hudson's, as in plink2. ``"wh"``: Weir and Hill's, which adds a value for each group to Hudson's.
    window_kb, step_kb
        Also estimate in windows of this length, which start at 1 and then every `step_kb`; by default, end to end.
    autosomes, all_contigs
        As for `kinship`.

    Returns
    -------
    ``fst`` over all groups and ``pair_fst`` (groups_0, groups_1), as ratios of sums over variants; ``variant_fst``
    (variants), NaN for one that was not used; and its mean, ``mean_fst``. With windows, ``window_fst``,
    ``window_mean_fst`` and ``window_variants``. With ``"wh"``, also ``group_fst``, ``variant_group_fst`` and
    ``window_group_fst``.

    Examples
    --------
    >>> calls = [[[0, 0], [0, 1], [1, 1], [1, 1]]]
    >>> ds = xr.Dataset({"call_genotype": (("variants", "samples", "ploidy"), calls)})
    >>> zgeno.fst(ds, ["a", "a", "b", "b"], "hudson").fst.round(3).item()
    0.667
    """
    name = one_of("Fst method", method, METHODS)
    window = _window(window_kb, step_kb)
    codes, labels, sizes = _groups(ds, by, groups, storage_options)
    contigs, dropped, count = columns.contigs(ds), Counter[str](), len(labels)
    wanted = np.ones(len(contigs.codes), bool) if all_contigs else autosomal(ds, contigs, autosomes, dropped)
    lane = partial(_terms, codes, count, METHODS[name], name == "wh")
    denominator, numerators = np.full(len(wanted), np.nan), np.full((len(wanted), 1 + count * (name == "wh")), np.nan)
    pairs, parts = np.zeros((2, count, count)), call_parts(ds, None if wanted.all() else np.flatnonzero(wanted))
    for pieces, own in parallel.run_in_lanes(lane, parts, "Fst"):
        pairs += own
        for variants, *terms in pieces:
            denominator[variants], numerators[variants] = terms
    used = denominator > _ROUNDING
    dropped["with too few calls in some group"] = int(np.count_nonzero(np.isnan(denominator) & wanted))
    dropped["monomorphic"] = int(np.count_nonzero(denominator <= _ROUNDING))
    report_markers(markers := int(np.count_nonzero(used)), dropped)

    denominator[~used], (paired, totals) = np.nan, pairs + pairs.transpose(0, 2, 1)
    ratios, overall = numerators / denominator[:, None], numerators[used].sum(axis=0) / denominator[used].sum()
    paired /= np.where(totals > _ROUNDING, totals, np.nan)
    np.fill_diagonal(paired, 0)
    variables: dict[str, Any] = {"mean_fst": ratios[used, 0].mean(), "pair_fst": (PAIR_DIMS, paired)}
    variables |= _named("", (), overall) | _named("variant_", (VARIANTS,), ratios) | {"group_size": (GROUPS, sizes)}
    coords: dict[str, Any] = dict.fromkeys((GROUPS, *PAIR_DIMS), np.array(labels, object))
    if window:
        terms = np.column_stack([numerators[used], denominator[used], ratios[used, 0]])
        places, sums = _in_windows(
            Categories(contigs.codes[used], contigs.names), columns.positions(ds)[used], terms, *window
        )
        variables |= _named("window_", (WINDOWS,), sums[:, :-2] / sums[:, -2:-1])
        variables |= {"window_mean_fst": (WINDOWS, sums[:, -1] / places["window_variants"])}
        coords |= {key: (WINDOWS, values) for key, values in places.items()}
    return xr.Dataset(variables, coords, {"method": name, "markers": markers, "all_contigs": int(all_contigs)})


def _named(prefix: str, dims: tuple[str, ...], values: Array) -> dict[str, Any]:
    """The last axis has the value over all groups, and perhaps each group's."""
    each = {f"{prefix}group_fst": ((*dims, GROUPS), values[..., 1:])} if values.shape[-1] > 1 else {}
    return {f"{prefix}fst": (dims, values[..., 0]), **each}


def _groups(
    ds: xr.Dataset, by: Any, table: TableSource | None, options: StorageOptions
) -> tuple[Array, list[Any], Array]:
    if by is None and table is None:
        raise InputError("Fst needs groups: name a sample column with --by (by=), or a table with --groups (groups=).")
    codes, labels = sample_groups(ds, by, table, options)
    sizes = np.bincount(codes[codes >= 0], minlength=len(labels))
    if len(labels) < 2:
        raise InputError(f"Fst needs at least two groups, but every sample is in {examples(labels)}.")
    if len(alone := np.flatnonzero(sizes < 2)):
        raise InputError(
            f"Fst needs at least two samples in each group, but there is only one in "
            f"{examples(labels[own] for own in alone)}. Leave those samples out, or join their groups to others."
        )
    if len(labels) > MOST_GROUPS:
        raise InputError(f"There are {len(labels):,} groups, but Fst is limited to {MOST_GROUPS:,}.")
    return np.where(codes < 0, len(labels), codes).astype(np.int32), labels, sizes


def _terms(codes: Array, count: int, estimator: int, by_group: bool, parts: Iterable[Part]) -> tuple[list[Any], Array]:
    pieces, pairs = [], np.zeros((2, count, count))
    for variants, block in (own for part in parts for own in part.blocks(small=True)):
        terms = Terms.of(block, codes, count, estimator, by_group)
        pieces.append((variants, terms.denominator, terms.numerators))
        pairs += terms.pairs
    return pieces, pairs


def _window(kb: float | None, step_kb: float | None) -> tuple[int, int] | None:
    if kb is None:
        if step_kb is not None:
            raise InputError("A step needs a window: give --window-kb (window_kb=) too.")
        return None
    step_kb = kb if step_kb is None else step_kb
    if not (0.001 <= kb < 1e12 and 0.001 <= step_kb < 1e12 and kb <= MOST_OVERLAP * step_kb):
        raise InputError(
            f"The window is {kb:g} kb and its step {step_kb:g} kb. Each must be at least a base, "
            f"and the window at most {MOST_OVERLAP:,} steps."
        )
    return round(1000 * kb), round(1000 * step_kb)


def _in_windows(
    contigs: Categories, positions: Array, terms: Array, size: int, step: int
) -> tuple[dict[str, Array], Array]:
    """The windows that hold a variant, and the sums of their variants' terms."""
    order = np.lexsort((positions, contigs.codes))
    order = order[positions[order] > 0]
    codes, positions = contigs.codes[order], positions[order]
    # A variant lies in the windows numbered from `firsts` to `lasts`, of which those from `new` hold no earlier one.
    firsts, lasts = np.maximum(-((size - positions) // step), 0), (positions - 1) // step
    new = np.maximum(firsts, np.where(np.diff(codes, prepend=-1) == 0, np.roll(lasts, 1) + 1, 0))
    opened = offsets_from(counts := np.maximum(lasts + 1 - new, 0))
    starts = np.repeat(np.arange(len(order)), counts)
    numbers = new[starts] + np.arange(opened[-1]) - opened[starts]
    stops = np.searchsorted(opened[:-1] + firsts - new, np.arange(opened[-1]), "right")
    running = np.concatenate([np.zeros((1, terms.shape[1])), np.cumsum(terms[order], axis=0)])
    places = {
        "window_chromosome": np.array(contigs.names, object)[codes[starts]],
        "window_start": numbers * step + 1,
        "window_end": numbers * step + size,
        "window_variants": stops - starts,
    }
    return places, running[stops] - running[starts]
