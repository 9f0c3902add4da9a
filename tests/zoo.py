"""Awkward inputs that the tests share, made from seeds."""

import math
import random
from itertools import product

import numpy as np
import pysam
import xarray as xr

HEADER = '##fileformat=VCFv4.3\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
COLUMNS = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT"
KINDS = ("phased", "unphased", "missing", "many_alleles", "haploid", "mixed_ploidy", "tetraploid", "noise")


def calls_of(kind, variants, samples, seed=0):
    """Linked genotypes of one of the KINDS, with rare, common, fixed and uncalled variants."""
    rng = np.random.default_rng(seed)
    ploidy = {"haploid": 1, "mixed_ploidy": 3, "tetraploid": 4}.get(kind, 2)
    frequency = rng.choice([0, 0.003, 0.02, 0.1, 0.3, 0.5, 0.8, 1], variants, p=[0.03, *[0.94 / 6] * 6, 0.03])
    founders = rng.random((variants, 12)) < frequency[:, None]
    copied = np.cumsum(rng.random((variants, samples, ploidy)) < 0.02, axis=0) + rng.integers(
        12, size=(samples, ploidy)
    )
    calls = founders[np.arange(variants)[:, None, None], copied % 12].astype(np.int16)
    calls ^= rng.random(calls.shape) < 0.004
    if kind in ("many_alleles", "noise"):
        alleles = rng.choice([1, 1, 2, 3, 12, 300], variants)[:, None, None]
        calls *= 1 + (rng.random(calls.shape) * alleles).astype(np.int16)
    if kind == "noise":
        calls = rng.permuted(calls, axis=1)
    if kind in ("unphased", "missing"):
        calls.sort(axis=2)
    if kind == "mixed_ploidy":
        calls[:, rng.random(samples) < 0.9, 2] = -2
        calls[variants // 2 :, rng.random(samples) < 0.5, 1:] = -2
        calls[: variants // 5, :, 2] = -2
    if kind not in ("phased", "unphased"):
        rate = rng.choice([0, 0, 0.02, 0.04, 0.7, 1], variants, p=[0.3, 0.2, 0.3, 0.15, 0.03, 0.02])[:, None, None]
        absent = (rng.random((variants, samples, 1)) < rate) | (rng.random(calls.shape) < rate / 8)
        calls[absent & (calls != -2)] = -1
    return calls


def names_of(samples):
    return [f"S{number}" for number in range(samples)]


def dataset_of(calls, contigs=("1", "2", "3")):
    """An in-memory dataset, with the variants shared evenly among the contigs."""
    variants, samples, _ = calls.shape
    width = max(2, calls.max(initial=0) + 1)
    alleles = np.array(["A", *("C" + "T" * i for i in range(width - 1))], object)
    named = np.arange(width) <= np.maximum(calls.max(axis=(1, 2), initial=0), 1)[:, None]
    return xr.Dataset(
        {
            "call_genotype": (("variants", "samples", "ploidy"), calls),
            "variant_contig": ("variants", np.arange(variants) * len(contigs) // max(1, variants)),
            "variant_position": ("variants", 10 * np.arange(variants) + 10),
            "variant_id": ("variants", np.array([f"rs{number}" for number in range(variants)], object)),
            "variant_allele": (("variants", "alleles"), np.where(named, alleles, "")),
            "contig_id": ("contigs", np.array(contigs, object)),
            "sample_id": ("samples", np.array(names_of(samples), object)),
        }
    )


def vcf_of(calls, phased=True, suffix="", contigs=("1", "2", "3")):
    """The text of `dataset_of(calls)`. `phased` is broadcast over the calls; `suffix` adds a DP to each."""
    ds = dataset_of(calls, contigs)
    phased = np.broadcast_to(phased, calls.shape[:2])
    lines = [
        HEADER + "".join(f"##contig=<ID={name}>\n" for name in contigs) + "\t".join([COLUMNS, *ds.sample_id.values])
    ]
    sites = zip(
        ds.variant_contig.values,
        ds.variant_position.values,
        ds.variant_id.values,
        ds.variant_allele.values,
        strict=True,
    )
    for (contig, position, name, alleles), row, flags in zip(sites, calls.tolist(), phased, strict=True):
        cells = [
            "/|"[int(flag)].join("." if allele == -1 else str(allele) for allele in call if allele != -2) + suffix
            for call, flag in zip(row, flags, strict=True)
        ]
        fixed = [contigs[contig], str(position), name, alleles[0], ",".join(filter(None, alleles[1:])), ".", ".", "."]
        lines.append("\t".join([*fixed, "GT:DP" if suffix else "GT", *cells]))
    return "\n".join(lines) + "\n"


def small_vcf(*records, samples="A B"):
    """A file from records whose columns are separated by spaces."""
    lines = ["\t".join([COLUMNS, *samples.split()]), *(record.replace(" ", "\t") for record in records)]
    return HEADER + "\n".join(lines) + "\n"


def write_bgzip(path, data, block=700):
    """Small blocks, so that lines straddle them."""
    with pysam.BGZFile(str(path), "wb") as file:
        for start in range(0, len(data), block):
            file.write(data[start : start + block])
            file.flush()
    return path


def write_plink(prefix, calls, contigs=("1", "2", "3")):
    """Biallelic diploid calls as a fileset."""
    ds = dataset_of(calls, contigs)
    codes = np.where((calls < 0).any(axis=2), 1, np.array([3, 2, 0])[calls.clip(0).sum(axis=2)])
    codes = np.pad(codes, [(0, 0), (0, -codes.shape[1] % 4)]).reshape(len(calls), -1, 4)
    prefix.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + (codes << [0, 2, 4, 6]).sum(axis=2).astype("u1").tobytes())
    sites = zip(ds.variant_contig.values, ds.variant_id.values, ds.variant_position.values, strict=True)
    prefix.with_suffix(".bim").write_text("".join(f"{contigs[c]}\t{name}\t0\t{at}\tC\tA\n" for c, name, at in sites))
    prefix.with_suffix(".fam").write_text("".join(f"F {name} 0 0 1 -9\n" for name in ds.sample_id.values))
    return prefix.with_suffix(".bed")


def random_vcf(seed, variants=90, samples=30, contigs=("1", "2", "X")):
    """Fields of every Type and Number, with missing values, short lists, dropped keys and keys in any order."""
    rng = random.Random(seed)
    values = {
        "Integer": lambda: str(
            rng.choice([rng.randint(-3, 60), rng.randint(0, 9), rng.randint(-(2**31) + 8, 2**31 - 1)])
        ),
        "Float": lambda: rng.choice(
            [f"{rng.random():.3f}", f"{rng.gauss(0, 50):.2f}", f"{rng.gauss(0, 1) * 10 ** rng.randint(-30, 30):.5g}"]
            * 4
            + ["nan", "Inf", "-inf", "-0", "-1", ".5", "1E+3"]
        ),
        "String": lambda: rng.choice(["PASS", "low", "a|b", "0.150", "é", f"id{rng.randint(0, 999)}", "x%3By"]),
        "Character": lambda: rng.choice("abc"),
    }
    fields = {f"{kind[0]}{number.replace('.', 'D')}": (kind, number) for kind in values for number in "12ARG."}
    standard = {"AD": ("Integer", "R"), "DP": ("Integer", "1"), "GQ": ("Integer", "1"), "PL": ("Integer", "G")}
    fields = dict(rng.sample(sorted(fields.items()), 10)) | standard

    def listed(key, alleles, ploidy):
        kind, number = fields[key]
        count = {"A": alleles - 1, "R": alleles, "G": math.comb(alleles + ploidy - 1, ploidy), ".": rng.randint(1, 6)}
        count = rng.randint(1, 5) if rng.random() < 0.03 else int(count.get(number, number))
        draw = (lambda: str(rng.randint(0, 40))) if key in standard else values[kind]
        return ",".join("." if rng.random() < 0.1 else draw() for _ in range(count * (rng.random() < 0.9))) or "."

    lines = [HEADER + '##INFO=<ID=DB,Number=0,Type=Flag,Description="In \\"dbSNP\\", or not",Source="x">']
    lines += [f'##FILTER=<ID={name},Description="{name}">' for name in ("q10", "s50")]
    lines += [f"##contig=<ID={name},length=9000000,assembly=b1>" for name in contigs]
    for category, (key, (kind, number)) in product(("INFO", "FORMAT"), fields.items()):
        lines.append(f'##{category}=<ID={key},Number={number},Type={kind},Description="{key}">')
    lines.append("\t".join([COLUMNS, *names_of(samples)]))
    for row in range(variants):
        contig = contigs[row * len(contigs) // variants]
        ref, *alts = rng.sample(["A", "C", "G", "T", "AT", "ACG", "GG"], rng.choice([1, 2, 2, 2, 2, 3, 5]))
        info = [f"{key}={listed(key, 1 + len(alts), 2)}" for key in rng.sample(sorted(fields), rng.randint(0, 6))]
        keys, has_gt = rng.sample(sorted(fields), rng.choice([0, 3, 8])), rng.random() < 0.9
        calls = []
        for sample in range(samples):
            ploidy = 1 if contig == "X" and sample % 2 else 2
            alleles = (rng.choice([".", *"000", *map(str, range(1 + len(alts)))]) for _ in range(ploidy))
            call = [rng.choice("/|").join(alleles)] * has_gt + [listed(key, 1 + len(alts), ploidy) for key in keys]
            calls.append(":".join(call[: rng.choice([1, 3, 99, 99]) if sample else 99]) or ".")
        fixed = [
            contig,
            str(1000 * row + 1),
            rng.choice([".", f"rs{row}", f"a{row};b{row}"]),
            ref,
            ",".join(alts) or ".",
        ]
        fixed += [rng.choice([".", "30", "1234.56"]), rng.choice([".", "PASS", "PASS", "q10", "s50;q10", "q10;s50"])]
        fixed += [";".join(info + ["DB"] * (row % 3 == 0)) or ".", ":".join(["GT"] * has_gt + keys) or "."]
        lines.append("\t".join(fixed + calls))
    return "\n".join(lines) + "\n"


def declaring(*fields):
    """Header lines from words such as `INFO/DP:1:Integer`."""
    parts = (field.replace("/", ":", 1).split(":") for field in fields)
    return "".join(f'##{c}=<ID={key},Number={n},Type={kind},Description="">\n' for c, key, n, kind in parts)
