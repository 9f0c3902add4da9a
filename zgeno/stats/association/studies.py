"""What `gwas` and `settest` share: their options, and the way from those to designs, a genome and outcomes."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples, one_of
from zgeno.kernels import Array
from zgeno.stats.association.checkpoints import Checkpoints, Outcome
from zgeno.stats.association.columns import GLMM, LMM, MODELS
from zgeno.stats.association.designs import Design, build_designs, choose_samples
from zgeno.stats.association.genomes import Genome, Unit, folds_of, pieces
from zgeno.stats.association.kinships import Supplied
from zgeno.stats.association.phenotypes import CODINGS, read_covariate, read_trait
from zgeno.stats.association.scans import Analysis, require_memory, run_scans
from zgeno.stats.association.sieves import Sieve
from zgeno.stats.components import pca
from zgeno.stats.digests import digest, digest_genotypes
from zgeno.stats.markers import autosomal
from zgeno.stats.saved_components import UNRELATED
from zgeno.store.locations import Location, StorageOptions, Url
from zgeno.store.tables import TableSource, read_table
from zgeno.variants import columns
from zgeno.variants.evidence import DOSAGES, Evidence
from zgeno.variants.filters import drop
from zgeno.variants.regions import Regions
from zgeno.variants.sample_tables import SampleColumn, join_samples, sample_columns
from zgeno.variants.selection import variant_indices

log = logging.getLogger(__name__)

Names: TypeAlias = str | Sequence[str]
KINSHIP_SIEVE = Sieve(0.01, 0.95)
_TRAITS_BYTES = 1 << 30  # of what is held for each trait; more traits than that wait for another pass


@dataclass(frozen=True)
class Options:
    """`gwas` describes each."""

    pheno: TableSource | None = None
    covariates_file: TableSource | None = None
    model: str | None = None
    categorical: Names = ()
    pcs: int = 0
    rank_normalize: bool = False
    case: Names = ()
    coding: str | None = None
    missing: Names = ()
    loco: bool = True
    kinship: Any = True
    kinship_markers: Any = None
    autosomes: int | None = None
    all_contigs: bool = False
    regions: Regions | None = None
    variants: Any = None
    ids: Any = None
    use: str | None = None
    checkpoint: Url | None = None
    storage_options: StorageOptions = None


def _listed(names: Any) -> list[str]:
    return [str(name) for name in ([names] if np.isscalar(names) else names)]


def _column_names(names: Any) -> list[str]:
    labelled = isinstance(names, pd.DataFrame | xr.Dataset | xr.DataArray)
    names = [names] if labelled or np.isscalar(names) else list(names)
    if not all(isinstance(name, str | int | np.integer) for name in names):
        raise InputError("Give traits and covariates by name, and their values in a table: pheno= takes a DataFrame.")
    return _listed(names)


def _from_covariates_file(
    ds: xr.Dataset, traits: list[str], chosen: list[str], named: list[str], options: Options
) -> list[SampleColumn]:
    """Its `named` columns; and unless some were `chosen` as covariates, all others but the traits and constants."""
    if options.covariates_file is None:
        return []
    table = read_table(options.covariates_file, named, columns.sample_ids(ds), None, options.storage_options)
    join, missing = join_samples(table, ds), _listed(options.missing)
    if not any(table.header):  # or else they would be named like the traits of such a table
        join = join._replace(names={place: f"covariate{number}" for number, place in enumerate(join.names, 1)})
    places = {name: place for name in named if (place := join.find(table, name)) is not None}
    found = [join.column(table, place, name, missing) for name, place in places.items()]
    if not places.keys().isdisjoint(chosen):
        return found
    skipped = [*traits, *[UNRELATED] * ("PC1" in join.names.values())]  # PC-AiR marks its samples beside their scores
    taken = {*places.values(), *(join.find(table, name) for name in skipped if any(table.header))}
    others = (join.column(table, place, name, missing) for place, name in join.names.items() if place not in taken)
    if not (varying := found + [own for own in others if pd.Series(own.values).nunique() > 1]):
        raise InputError(f"{table.name} has no column that varies, besides its IDs and the traits.")
    return varying


class Study:
    """A dataset with its traits and covariates read, ready to be scanned."""

    def __init__(self, ds: xr.Dataset, traits: Names, covariates: Names, options: Options) -> None:
        traits, covariates, categorical = map(_column_names, (traits, covariates, options.categorical))
        listed, covariates = covariates, covariates + [name for name in categorical if name not in covariates]
        if not traits:
            raise InputError("Name the column to test, as in --trait height (traits=).")
        if repeated := [name for name, count in Counter([*traits, *covariates]).items() if count > 1]:
            raise InputError(f"Named more than once among the traits and covariates: {examples(repeated)}.")
        model = options.model and one_of("model", options.model, MODELS)
        coding = options.coding and one_of("coding", options.coding, CODINGS)
        self.is_mixed = _is_mixed(model, options)
        self.ds, self.options, self.evidence = ds, options, Evidence.of(ds, options.use, prefer=DOSAGES)
        self.contigs = columns.contigs(ds)
        chosen = options.regions, options.variants, options.ids
        self.tested = np.full(len(self.contigs.codes), all(own is None for own in chosen))
        if not self.tested.all():
            self.tested[variant_indices(ds, *chosen, options.storage_options)] = True

        filed, cases = _from_covariates_file(ds, traits, listed, covariates, options), _listed(options.case)
        names = [*traits, *(name for name in covariates if name not in {own.name for own in filed})]
        found = sample_columns(ds, names, options.pheno, _listed(options.missing), options.storage_options) + filed
        self.traits = [read_trait(own, model, self.is_mixed, coding, cases) for own in found[: len(traits)]]
        if cases and all(trait.case is None for trait in self.traits):
            raise InputError(
                f"--case (case=) is for a trait of two values, but {traits[0]!r} has more. Leave it out, "
                "or name any codes for an unknown value with --missing (missing=)."
            )
        self._covariates = {
            own.name: read_covariate(own, own.name in categorical, coding) for own in found[len(traits) :]
        }
        is_supplied = not isinstance(options.kinship, bool | None)
        self._supplied = Supplied.of(ds, options.kinship, options.storage_options) if is_supplied else None
        in_kinship = self._supplied.rows >= 0 if self._supplied else None
        samples = [choose_samples(trait, self._covariates, in_kinship) for trait in self.traits]
        self.analysed, self.samples_dropped = (list(own) for own in zip(*samples, strict=True))
        if self.is_mixed:
            require_memory(max(int(keep.sum()) for keep in self.analysed))
        self.loco = self.is_mixed and options.loco
        self.attrs = {
            "covariates": list(self._covariates),
            "pcs": options.pcs,
            "rank_normalize": int(options.rank_normalize),
        }
        self.attrs |= {"loco": int(self.loco), "used": self.evidence.used}
        self.attrs["kinship"] = "supplied" if is_supplied else "markers" if self.is_mixed else "none"

    def analyses(self, analysis_of: Callable[[Design], Any]) -> list[Any]:
        """One for each group of traits with the same samples and model."""
        options, covariates = self.options, dict(self._covariates)
        if options.pcs:
            chosen = {name: getattr(options, name) for name in ("autosomes", "all_contigs", "use")}
            scores = pca(self.ds, options.pcs, prune=True, loadings=False, **chosen)["scores"].values
            for keep, dropped in zip(self.analysed, self.samples_dropped, strict=True):
                drop(keep, np.isnan(scores[:, 0]), "with no call for the components", dropped)
            if uncalled := int(np.isnan(scores[:, 0]).sum()):
                log.info("Left out %s samples with no call for the components.", f"{uncalled:,}")
            covariates |= {f"principal component {number}": own for number, own in enumerate(scores.T, 1)}
            log.info("Added %d principal components of LD-pruned markers as covariates.", options.pcs)
        designs = build_designs(self.traits, self.analysed, covariates, options.rank_normalize)
        room = [max(1, int(_TRAITS_BYTES // max(1, analysis_of(design).trait_bytes))) for design in designs]
        return [analysis_of(own) for design, most in zip(designs, room, strict=True) for own in design.split(most)]

    def genome(self, tested: Array) -> Genome:
        options, dropped = self.options, Counter[str]()
        for_kinship = np.full(len(tested), self.is_mixed and not self._supplied)
        if for_kinship.any() and not options.all_contigs:
            for_kinship = autosomal(self.ds, self.contigs, options.autosomes, dropped)
        if options.kinship_markers is not None:
            chosen = np.isin(np.arange(len(tested)), self._kinship_markers())
            dropped["not among those chosen"] = int(np.sum(for_kinship & ~chosen))
            for_kinship &= chosen
        if self.loco:
            units = folds_of(self.evidence, self.contigs, for_kinship, tested)
        else:
            parts = pieces(self.evidence, np.flatnonzero(tested))
            units = [Unit(number, "", [], [part]) for number, part in enumerate(parts)]
        key = ""
        if options.checkpoint is not None:
            key = digest(digest_genotypes(self.evidence), self.contigs.codes, for_kinship, self.loco, self._supplied)
        kinship_parts = pieces(self.evidence, np.flatnonzero(for_kinship))
        return Genome(units, self.loco, kinship_parts, dropped, self._supplied, key)

    def _kinship_markers(self) -> Array:
        chosen, storage_options = self.options.kinship_markers, self.options.storage_options
        by_id = not isinstance(chosen, str | os.PathLike | pd.DataFrame) and np.asarray(chosen).dtype.kind in "OU"
        return variant_indices(self.ds, None, None if by_id else chosen, chosen if by_id else None, storage_options)

    def scan(self, analyses: Sequence[Analysis], genome: Genome, kinship_sieve: Sieve) -> list[list[Outcome]]:
        url = self.options.checkpoint
        with Checkpoints.within(None if url is None else Location.of(url, self.options.storage_options)) as kept:
            return run_scans(analyses, genome, kinship_sieve, kept)


def _is_mixed(model: str | None, options: Options) -> bool:
    mixed = options.kinship is not False if model is None else model in (LMM, GLMM)
    supplied, chosen = not isinstance(options.kinship, bool | None), options.kinship_markers is not None
    if mixed and options.kinship is False:
        raise InputError(f"The {model} model needs kinship. Leave out --no-kinship (kinship=False), or --model.")
    if not mixed and (supplied or chosen):
        raise InputError("A model without kinship has no use for a kinship matrix or its markers. Leave those out.")
    if supplied and chosen:
        raise InputError("Give a kinship matrix or the markers to make one from, not both.")
    if supplied and options.loco:
        raise InputError("No chromosome can be left out of a supplied kinship matrix. Pass --no-loco (loco=False).")
    return mixed
