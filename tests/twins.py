"""Slow, obvious versions of each statistic, and htslib as the reader to agree with."""

from itertools import zip_longest

import numpy as np
import pysam
from scipy import optimize, stats


def integer_calls(ds):
    calls = ds.call_genotype.transpose("variants", "samples", "ploidy").values
    return np.nan_to_num(calls, nan=-1).astype(int)


def htslib_calls(path):
    """Genotypes, phase flags and records."""
    with pysam.VariantFile(str(path)) as file:
        records = list(file)
    rows = [[(call.allele_indices or (None,), call.phased) for call in record.samples.values()] for record in records]
    ploidy = max(len(alleles) for row in rows for alleles, _ in row)
    padded = [
        [[-1 if a is None else a for a in alleles] + [-2] * (ploidy - len(alleles)) for alleles, _ in row]
        for row in rows
    ]
    return np.array(padded), np.array([[flag for _, flag in row] for row in rows]), records


def allele_counts(calls, width):
    return np.stack([(calls == allele).sum(axis=(1, 2)) for allele in range(width)], axis=1)


def dosages(calls, allele=None):
    """Dosages scaled to each site's greatest ploidy, with NaN for an incomplete call; and that ploidy."""
    ploidy = np.where((calls == -1).any(axis=2), 0, (calls != -2).sum(axis=2))
    site = ploidy.max(axis=1, keepdims=True)
    copies = (calls > 0 if allele is None else calls == allele).sum(axis=2)
    return np.where(ploidy > 0, copies * site / np.maximum(ploidy, 1), np.nan), site


def _mean(values):
    return np.nansum(values, axis=1, keepdims=True) / np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True), 1)


def _passing(values, ploidy, min_maf, min_call_rate):
    p = (_mean(values) / np.maximum(ploidy, 1))[:, 0]
    maf = np.minimum(p, 1 - p)
    return (maf > 1e-9) & (maf >= min_maf - 1e-9) & ((~np.isnan(values)).mean(axis=1) >= min_call_rate - 1e-9)


def standardised(calls, method, min_maf=0, min_call_rate=0):
    """The markers, where they were called, and which variants they are."""
    values, ploidy = dosages(calls)
    centred, p = np.nan_to_num(values - _mean(values)), _mean(values) / np.maximum(ploidy, 1)
    keep = _passing(values, ploidy, min_maf, min_call_rate)
    if method in ("centered", "standardized"):
        keep &= centred.std(axis=1) > 1e-9
    variance = {"centered": np.ones_like(p), "standardized": centred.var(axis=1, keepdims=True)}.get(
        method, ploidy * p * (1 - p)
    )
    return centred[keep] / np.sqrt(variance[keep]), ~np.isnan(values[keep]), np.flatnonzero(keep)


def kinship(calls, method, **thresholds):
    z, called, _ = standardised(calls, method, **thresholds)
    products = z.T @ z
    if method == "patterson":
        return products * (len(products) - 1) / np.trace(products)
    with np.errstate(invalid="ignore"):
        return products / (called.T.astype(float) @ called if method == "gcta" else len(z))


def reml(eigenvalues, design, trait):
    """Maximise the restricted likelihood in K's eigenbasis. Returns lambda, and the last effect with its error."""
    freedom = len(trait) - design.shape[1]

    def fit(log_lambda):
        weights = 1 / (np.exp(log_lambda) * eigenvalues + 1)
        information = design.T @ (design * weights[:, None])
        effects = np.linalg.solve(information, design.T @ (weights * trait))
        squares = weights @ (trait - design @ effects) ** 2
        cost = -np.log(weights).sum() + np.linalg.slogdet(information)[1] + freedom * np.log(squares)
        return cost, effects[-1], np.sqrt(squares / freedom * np.linalg.inv(information)[-1, -1])

    grid = np.linspace(-np.log(1e5), np.log(1e5), 47)
    best = int(np.argmin([fit(point)[0] for point in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, 46)]
    found = optimize.minimize_scalar(lambda point: fit(point)[0], bounds=bounds, options={"xatol": 1e-8}).x
    return np.exp(found), *fit(found)[1:]


def gwas(calls, folds, trait, covariates, loco=True, every=1):
    """{(variant, allele): (beta, standard error, -log10 p)} for every `every`th variant. Fold -1 is not in kinship."""
    analysed = ~np.isnan(np.column_stack([trait, *covariates])).any(axis=1)
    fixed = np.column_stack([np.ones(len(trait)), *covariates])[analysed]

    def usable(values, ploidy):
        centred = np.nan_to_num(values - _mean(values))
        left = centred.T - fixed @ np.linalg.lstsq(fixed, centred.T, rcond=None)[0]
        return _passing(values, ploidy, 0.01, 0.95) & (
            np.square(left).sum(axis=0) > 1e-4 * np.square(centred).sum(axis=1) + 1e-9
        )

    values, ploidy = dosages(calls[:, analysed])
    everyone, all_ploidy = dosages(calls)
    imputed = np.where(np.isnan(values), _mean(everyone) / np.maximum(all_ploidy, 1) * ploidy, values)
    z, kept = imputed - imputed.mean(axis=1, keepdims=True), usable(values, ploidy) & (folds >= 0)
    results = {}
    for fold in np.unique(folds):
        own = z[kept & (folds != fold) if loco else kept]
        eigenvalues, basis = np.linalg.eigh(own.T @ own / len(own))
        for variant in np.flatnonzero((folds == fold) & (np.arange(len(folds)) % every == 0)):
            for allele in np.unique(calls[variant][calls[variant] > 0]):
                marker, site = dosages(calls[[variant]][:, analysed], allele)
                if usable(marker, site)[0]:
                    design = np.column_stack([fixed, np.nan_to_num(marker - _mean(marker))[0]])
                    _, beta, error = reml(eigenvalues, basis.T @ design, basis.T @ trait[analysed])
                    log_p = stats.f.logsf((beta / error) ** 2, 1, len(design) - design.shape[1])
                    results[variant, allele] = beta, error, -log_p / np.log(10)
    return results


def records_in(text):
    """VCF text as values that compare equal if only the order of INFO and FORMAT keys differs."""
    records = []
    for line in text.splitlines():
        if not line.startswith("#"):
            columns = line.split("\t")
            keys = "".join(columns[8:9]).split(":")
            calls = [dict(zip_longest(keys, call.split(":"), fillvalue=".")) for call in columns[9:]]
            records.append((*columns[:7], sorted(columns[7].split(";")), calls))
    return records
