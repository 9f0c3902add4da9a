"""The tables and plots of an association scan, of markers or of sets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from zgeno.errors import InputError, examples, one_of
from zgeno.kernels import Array
from zgeno.reports.files import named, windows, write_figure
from zgeno.stats.association.checkpoints import clear_checkpoints
from zgeno.stats.association.columns import GLMM, LMM, LRT, WALD
from zgeno.store.locations import Location, StorageOptions
from zgeno.store.outputs import Outputs
from zgeno.store.table_files import MISSING_CELL

FORMATS = {"ssf": "tsv", "gemma": "assoc.txt", "parquet": "parquet"}  # and the ending of each one's table
_MARKER_COLUMNS = (
    *("chromosome", "base_pair_location", "effect_allele", "other_allele", "beta", "standard_error"),
    *("effect_allele_frequency", "p_value", "variant_id", "n", "neg_log_10_p_value"),
)
_SET_COLUMNS = (
    *("set", "chromosome", "start", "end", "markers", "minor_allele_count", "beta", "standard_error"),
    *("p_value", "n", "neg_log_10_p_value"),
)
_TESTS = ("wald", "lrt", "score", "burden", "skat", "skato")
_FURTHER_COLUMNS = (
    *(f"{kind}_{test}" for kind in ("p", "neg_log_10_p") for test in _TESTS),
    *("family_wise_p_value", "variance_explained", "flag"),
)
_GEMMA_FITS = {"logl_H1": "log_likelihood", "l_remle": "lambda_reml", "l_mle": "lambda_ml"}
_SUMMARY = ("samples_analysed", "heritability", "genomic_inflation", "model", "test", "case", "cases", "threshold")


class AssociationReport:
    """For each trait, a table and two plots; and for all traits a summary, what was left out, and lead variants."""

    def __init__(
        self,
        prefix: str,
        traits: Sequence[str],
        plots: bool,
        overwrite: bool,
        storage_options: StorageOptions = None,
        format: str = "ssf",
        leads: bool = False,
    ) -> None:
        self._table = FORMATS[one_of("format", format, FORMATS)]
        # A trait's name is the user's text, so it must not be able to name another folder.
        stems = {trait: re.sub(r'[\x00-\x1f/\\:*?"<>|#%]', "_", trait)[:120] for trait in traits}
        if len({stem.casefold() for stem in stems.values()}) < len(stems):
            raise InputError(f"Some of the traits {examples(traits)} would share a file name. Rename them.")
        endings = [self._table, *["manhattan.png", "qq.png"] * plots]
        self.urls = {
            trait: {ending: named(prefix, f"{stem}.{ending}") for ending in endings} for trait, stem in stems.items()
        }
        self._shared = {name: named(prefix, f"{name}.txt") for name in ("summary", "left_out", *["leads"] * leads)}
        every = [*self._shared.values(), *(url for urls in self.urls.values() for url in urls.values())]
        self._outputs = Outputs(every, overwrite, storage_options)
        self.checkpoint = named(prefix, "partial")
        self._checkpoint = Location.of(self.checkpoint, storage_options)

    def write(self, result: xr.Dataset, leads: pd.DataFrame | None = None) -> None:
        """And then remove the finished chromosomes that the scan kept."""
        with self._outputs as outputs:
            for number, urls in enumerate(self.urls.values()):
                own = _of_trait(result, number)
                tested = np.flatnonzero(own["n"].values)
                rows = _gemma_rows if self._table == FORMATS["gemma"] else _rows
                spans = windows(len(tested), len(tested) * len(_MARKER_COLUMNS))
                outputs.write_table(urls[self._table], (rows(own, tested[window]) for window in spans))
                if "qq.png" in urls:
                    from zgeno.plots.association import plot_manhattan, plot_qq

                    write_figure(outputs, urls["manhattan.png"], plot_manhattan(own))
                    write_figure(outputs, urls["qq.png"], plot_qq(own))
            outputs.write_table(self._shared["summary"], [_summary(result)])
            counts = result["left_out"].values
            traits, reasons = np.nonzero(counts.T)
            labels = {name: result[name].values[reasons] for name in ("what", "reason")}
            left_out = {"trait": result["traits"].values[traits], **labels, "count": counts[reasons, traits]}
            outputs.write_table(self._shared["left_out"], [left_out])
            if leads is not None:
                table = {name: leads[name].to_numpy() for name in leads if name != "variant_index"}
                outputs.write_table(self._shared["leads"], [_with_gaps(table)])
        clear_checkpoints(self._checkpoint)

    @staticmethod
    def describe(result: xr.Dataset, leads: pd.DataFrame | None = None) -> str:
        """A line for each trait."""
        lines = []
        for number, trait in enumerate(result["traits"].values):
            own = result.isel(traits=number)
            facts = [f"{own['case'].item()!r} is a case"] * bool(own["case"].item())
            facts += [f"heritability {own['heritability'].item():.3f}"] * bool(own["heritability"].notnull())
            facts.append(f"genomic inflation {own['genomic_inflation'].item():.3f}")
            if "threshold" in own:
                facts.append(f"threshold {own['threshold'].item():.2e}")
            if leads is not None:
                facts.append(f"lead variants {np.sum(leads['trait'] == trait):,}")
            lines.append(f"{trait}: {', '.join(facts)}; {_strongest(own)}")
        return "\n".join(lines)


def _of_trait(result: xr.Dataset, number: int) -> xr.Dataset:
    """Without the columns that only the models of other traits fill."""
    own = result.isel(traits=number)
    lacked = [] if own["model"].item() == LMM else list(_GEMMA_FITS.values())
    if own["model"].item() == GLMM:
        lacked += [f"{kind}_{test}" for kind in ("p", "neg_log_10_p") for test in (WALD, LRT)]
    return own.drop_vars(lacked, errors="ignore")


def _strongest(result: xr.Dataset) -> str:
    strengths = result["neg_log_10_p_value"]
    if np.isnan(strengths.values).all():
        return "no test gave a p-value"
    top = result.isel({strengths.dims[0]: np.nanargmax(strengths.values)})
    p = _p_as_text(top["neg_log_10_p_value"].item(), 2)
    if "set" in top.coords:
        return f"strongest set {top['set'].item()}, p = {p}"
    position = top["base_pair_location"].item()
    place = f"{top['chromosome'].item()}:{position if position >= 0 else 'NA'}"
    return f"strongest marker {top['variant_id'].item()} at {place}, p = {p}"


def _p_as_text(strength: float, digits: int) -> str:
    """At any depth."""
    mantissa, _, carry = f"{10 ** (-strength % 1):.{digits}e}".partition("e")
    return f"{mantissa}e{int(-strength // 1) + int(carry)}"


def _with_gaps(table: dict[str, Any]) -> dict[str, Any]:
    places = table.keys() & {"base_pair_location", "start", "end"}
    return table | {name: np.ma.masked_less(table[name], 0) for name in places}


def _rows(result: xr.Dataset, rows: Array) -> dict[str, Any]:
    names = (*(_SET_COLUMNS if "set" in result.coords else _MARKER_COLUMNS), *_FURTHER_COLUMNS)
    return _with_gaps({name: result[name].values[rows] for name in names if name in result.variables})


def _gemma_rows(result: xr.Dataset, rows: Array) -> dict[str, Any]:
    """GEMMA's columns for the same tests. It gives the likelihood-ratio test no effect, so there that comes last."""
    own = {name: result[name].values[rows] for name in result.variables if result[name].dims == ("variants",)}
    positions, test = own["base_pair_location"], result["test"].item()
    table = {"chr": own["chromosome"], "rs": own["variant_id"], "ps": np.where(positions < 0, -9, positions)}
    table |= {"n_miss": result["samples_analysed"].item() - own["n"], "allele1": own["effect_allele"]}
    table |= {"allele0": own["other_allele"], "af": own["effect_allele_frequency"].round(3)}
    effect = {"beta": own["beta"], "se": own["standard_error"]}
    fits = {name: own[ours] for name, ours in _GEMMA_FITS.items() if ours in own}
    tests = {f"p_{name}": own[f"p_{name}"] for name in _TESTS if f"p_{name}" in own} or {f"p_{test}": own["p_value"]}
    for name, p in tests.items():
        strengths = own.get(f"neg_log_10_{name}", own["neg_log_10_p_value"])
        if (deep := strengths > 300).any():
            tests[name] = np.where(np.isnan(p), MISSING_CELL, p.astype(str)).astype(object)
            tests[name][deep] = [_p_as_text(strength, 6) for strength in strengths[deep]]
    return table | (fits | tests | effect if test == "lrt" else effect | fits | tests)


def _summary(result: xr.Dataset) -> dict[str, Any]:
    tested = {"sets_tested" if "set" in result.coords else "markers_tested": np.count_nonzero(result["n"], axis=0)}
    table = {"trait": result["traits"].values, **tested} | {
        name: result[name].values for name in _SUMMARY if name in result
    }
    quantitative = table["case"] == ""
    return table | {
        "case": np.where(quantitative, MISSING_CELL, table["case"]),
        "cases": np.ma.array(table["cases"], mask=quantitative),
    }
