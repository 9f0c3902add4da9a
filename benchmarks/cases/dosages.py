"""Dosages: importing each format beside plink2's conversion of the same file, the size of stores, and memory."""

import filecmp
import gzip
import shutil
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import xarray as xr
from inputs import EXAMPLES
from measuring import PLINK2, ZGENO, command, medians, peaks, report

import zgeno
from zgeno.store.extras import optional_module
from zgeno.variants.formats.bgen_dosages import HEAD
from zgeno.variants.numbers import cells_of_floats

# So many variants make each file a little over 100 MB.
VARIANTS = {"pgen": 130_000, "bgen": 190_000, "vcf.gz": 110_000, "bimbam": 20_000}


def blurred(calls, block_id):
    """Dosages to three decimals. As after imputation, a haplotype is uncertain more often at a common variant."""
    rng, alleles = np.random.default_rng(block_id[0]), (calls > 0).astype(np.float32)
    shares = alleles.mean(axis=(1, 2), keepdims=True)
    unsure = rng.random(calls.shape, np.float32) < np.sqrt(shares * (1 - shares))
    alleles[unsure] = abs(alleles[unsure] - rng.choice(rng.beta(0.3, 3, 1 << 16), unsure.sum()))
    return (alleles[:, :, 0] + alleles[:, :, 1]).round(3)


def imputed(inputs, format):
    """The first biallelic variants of `wgs` as dosages. plink2 writes the file, unless it is BIMBAM."""
    path, whole = inputs.folder / f"imputed.{format}", inputs.folder / "blurred"
    if path.exists():
        return path
    if not whole.with_suffix(".pgen").exists():
        stored = inputs.folder / "wgs.zarr"
        ds = zgeno.select(zgeno.open_dataset(stored if stored.exists() else inputs.wgs_store), max_alleles=2)
        ds = zgeno.select(ds, variants=slice(max(VARIANTS.values())))
        values = ds.call_genotype.data.map_blocks(blurred, drop_axis=2, meta=np.empty((0, 0), np.float32))
        ids = np.array([f"m{number}" for number in range(len(values))], object)
        ds = xr.Dataset({"call_DS": (("variants", "samples"), values)}, ds.coords)
        zgeno.export(ds.assign_coords(variant_id=("variants", ids)), whole.with_suffix(".pgen"))
    how = {"bgen": "--export bgen-1.2 bits=8 ref-first", "vcf.gz": "--export vcf bgz vcf-dosage=DS-force"}
    stem = path.with_name("imputed_few" if format == "bimbam" else "imputed")
    chosen = inputs.folder / "imputed.ids"
    chosen.write_text("".join(f"m{number}\n" for number in range(VARIANTS[format])))
    command(*PLINK2, "--pfile", whole, "--extract", chosen, *how.get(format, "--make-pgen").split(), "--out", stem)()
    if format == "bimbam":
        zgeno.import_variants(stem.with_suffix(".pgen"), "few.zarr", overwrite=True)
        ds = zgeno.open_dataset("few.zarr")
        zgeno.export(ds.assign(call_DS=ds.call_DS.round(3)), path)
        path.write_bytes(path.read_bytes().replace(b",", b" "))  # so that plink2 reads it too
    return path


def bed(inputs):
    """The biallelic variants of `wgs`, which lose their phase."""
    if not (path := inputs.folder / "unphased.bed").exists():
        command(*PLINK2, "--pfile", inputs.wgs_pgen, "--max-alleles", 2, "--make-bed", "--out", path.with_suffix(""))()
    return path


def repeated(path, times):
    """The same variants so many times over, in the working folder. PLINK's copies get chromosomes of their own."""
    longer = Path("longer" + path.suffix)
    remove_repeated()

    def copy(suffix, skipped=0):
        with open(longer.with_suffix(suffix), "wb") as file:
            for number in range(times):
                with open(path.with_suffix(suffix), "rb") as source:
                    source.seek(skipped if number else 0)
                    shutil.copyfileobj(source, file)

    def sites(suffix, number):
        lines = path.with_suffix(suffix).read_text().splitlines(True)
        return "".join(line if line[0] == "#" else f"c{number}_{line}" for line in lines if line[:2] != "##")

    if path.suffix == ".bimbam":
        copy(".bimbam"), copy(".anno.txt")
    elif path.suffix == ".bed":
        copy(".bed", 3), shutil.copy(path.with_suffix(".fam"), "longer.fam")
        Path("longer.bim").write_text("".join(sites(".bim", number) for number in range(times)))
    else:
        for number in range(times):
            Path(f"longer.{number}.pvar").write_text(sites(".pvar", number))
            for suffix in ".pgen", ".psam":
                Path(f"longer.{number}{suffix}").symlink_to(path.with_suffix(suffix))
        Path("longer.list").write_text("".join(f"longer.{number}\n" for number in range(times)))
        command(*PLINK2, "--allow-extra-chr", "--pmerge-list", "longer.list", "--out", "longer")()
    return longer


def remove_repeated():
    for path in (*Path().glob("longer.*"), *Path().glob("dosages.*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def plink_reading(inputs, path):
    stem, few = path.with_suffix(""), inputs.folder / "imputed_few.psam"
    source = {
        ".bed": ["--bfile", stem],
        ".pgen": ["--pfile", stem],
        ".bgen": ["--bgen", path, "ref-first", "--sample", stem.with_suffix(".sample")],
        ".gz": ["--vcf", path, "dosage=DS"],
        ".bimbam": ["--import-dosage", path, "noheader", "format=1", "ref-last", "--psam", few],
    }
    return [*PLINK2, "--allow-extra-chr", *source[path.suffix]]


def import_times(inputs, path):
    """Report both sides' commands, and return their times."""
    options, is_plink = ["--ref-allele", "first"] * (path.suffix == ".bgen"), path.suffix in (".bed", ".pgen")
    ours = command(*ZGENO, "import", path, *options, "-o", "dosages.zarr", "--overwrite")
    # Any other format becomes a .pgen with no more said, which is quicker than --make-pgen.
    theirs = command(*plink_reading(inputs, path), *["--make-pgen"] * is_plink, "--out", "dosages")
    times = medians(ours, theirs, repeats=2)
    command(*PLINK2, "--allow-extra-chr", "--pfile", "dosages", "--freq", "--out", "dosages")()
    use = "calls" if path.suffix == ".bed" else "dosages"
    found = zgeno.allele_frequencies(zgeno.open_dataset("dosages.zarr"), use=use).variant_allele_frequency
    np.testing.assert_allclose(found[:, 1], pd.read_csv("dosages.afreq", sep="\t").ALT_FREQS, atol=3e-5)
    work = f"Import {use}, `{''.join(path.suffixes)}` of {path.stat().st_size / 1e6:.0f} MB, command"
    report(work, times[0], "plink2 to `.pgen`", times[1], 1)
    return np.array(times)


def import_dosages(inputs, formats=tuple(VARIANTS)):
    for format in formats:
        ours, _ = import_times(inputs, path := imputed(inputs, format))
        if format == "pgen":
            converting = command(*plink_reading(inputs, path), "--export", "bgen-1.2", "bits=8", "--out", "dosages")
            report("The same", ours, "plink2 to BGEN", medians(converting, repeats=1)[0], 1)
        report("Its store", zgeno.info("dosages.zarr")["bytes"], "the input", path.stat().st_size, None, "bytes")


def import_rates(inputs, formats=("bimbam", "pgen", "bed"), times=5):
    """Where plink2 is done before zgeno has started: a longer file too, and so the time for each further gigabyte."""
    for format in formats:
        once = bed(inputs) if format == "bed" else imputed(inputs, format)
        longer = repeated(once, times)
        short, long = import_times(inputs, once), import_times(inputs, longer)
        ours, theirs = (long - short) / (longer.stat().st_size - once.stat().st_size) * 1e9
        report("Each further GB", ours, "plink2", theirs, None)
        remove_repeated()


def export_bed(inputs, times=5):
    found = []
    for path in (once := bed(inputs)), repeated(once, times):
        zgeno.import_variants(path, "longer.zarr", overwrite=True)
        command(*plink_reading(inputs, path), "--make-pgen", "--out", "dosages")()
        ours = command(*ZGENO, "export", "longer.zarr", "-o", "dosages.ours.bed", "--overwrite")
        theirs = command(*PLINK2, "--allow-extra-chr", "--pfile", "dosages", "--make-bed", "--out", "dosages")
        found.append([*medians(ours, theirs, repeats=2), path.stat().st_size / 1e9])
        assert filecmp.cmp("dosages.ours.bed", "dosages.bed", shallow=False)
        work = f"Export a `.bed` of {path.stat().st_size / 1e6:.0f} MB, command"
        report(work, found[-1][0], "plink2 from `.pgen`", found[-1][1], None)
    ours, theirs, size = np.subtract(found[1], found[0])
    report("Each further GB", ours / size, "plink2", theirs / size, None)
    remove_repeated()


def by_the_package(form, text, starts, blocks, stops, alleles, *_):
    """The least that the bgen package needs for a run of biallelic, diploid records."""
    values = np.empty((len(starts), form.samples), np.float32)
    with tempfile.NamedTemporaryFile(suffix=".bgen") as file:
        file.write(HEAD.pack(HEAD.size, HEAD.size, len(starts), form.samples, b"bgen"))
        file.writelines([(form.layout << 2 | form.compression).to_bytes(4, "little"), text[starts[0] : stops[-1]].data])
        file.flush()
        with optional_module("bgen", "This case").BgenReader(file.name) as reader:
            for row, variant in enumerate(reader):
                values[row] = variant.alt_dosage
    return cells_of_floats(alleles - 1, values), None


def bgen_package(inputs):
    """Why a kernel decodes the usual records: the same import with the package in its place."""
    path = imputed(inputs, "bgen")
    ours = partial(zgeno.import_variants, path, "dosages.zarr", overwrite=True)
    theirs = patch("zgeno.variants.formats.bgen.read_dosages", by_the_package)(
        partial(zgeno.import_variants, path, "package.zarr", overwrite=True)
    )
    times = medians(ours, theirs, repeats=1)
    assert zgeno.open_dataset("dosages.zarr").call_DS[:9000].equals(zgeno.open_dataset("package.zarr").call_DS[:9000])
    report("Import BGEN, call", times[0], "through the bgen package", times[1], None)


def dosage_sizes(inputs):
    examples, text = EXAMPLES / "gemma/example", imputed(inputs, "bimbam")
    if not (packed := text.with_suffix(".bimbam.gz")).exists():
        subprocess.run(["gzip", "-k", text], check=True)
    for name, path, annotation in (
        ("`mouse`", examples / "mouse_hs1940.geno.txt.gz", None),
        ("BXD", examples / "BXD_geno.txt.gz", examples / "BXD_snps.txt.gz"),
        ("imputed", packed, None),
    ):
        with gzip.open(path) as file:
            lines = [line.replace(b",", b" ").split()[3:] for line, _ in zip(file, range(500), strict=False)]
            plain = file.seek(0, 2)
        for bits, peer, size, target in ((None, "gzipped text", path.stat().st_size, 1), (8, "plain text", plain, 10)):
            zgeno.import_variants(path, "sized.zarr", annotation=annotation, dosage_bits=bits, overwrite=True)
            found = zgeno.dosage(zgeno.select(zgeno.open_dataset("sized.zarr"), variants=slice(500)))
            np.testing.assert_allclose(found, np.array(lines, float), atol=0.004 if bits else 1e-6)
            work = f"BIMBAM store, {name}{', 8 bits' * bool(bits)}"
            report(work, zgeno.info("sized.zarr")["bytes"], peer, size, target, "bytes")


def dosage_memory(inputs):
    """The same markers once and ten times over."""
    once, found = imputed(inputs, "bimbam"), []
    longer = repeated(once, 10)
    for path in (once, longer):
        (ours := command(*ZGENO, "import", path, "-o", "longer.zarr", "--overwrite"))()
        found.append(peaks[ours] / 1e9)
    assert zgeno.info("longer.zarr")["variants"] == 10 * VARIANTS["bimbam"]
    report("Import BIMBAM of ten times the markers, memory", found[1], "once", found[0], 0.8, "GB")
    remove_repeated()


def format_memory(inputs, variants=400_000):
    """Every format, with few samples so that ten times the variants is quick."""
    found, rng = defaultdict(list), np.random.default_rng(0)

    def measure(work, *words):
        (ours := command(*ZGENO, *words, "--overwrite"))()
        found[work].append(peaks[ours] / 1e9)

    for count in 1000, variants, 10 * variants:  # the first compiles
        values = [" ".join(row) for row in rng.choice(["0", "1", "2", "0.25"], (997, 8))]
        with open("longer.bimbam", "w") as bimbam, open("longer.geno", "w") as geno, open("longer.map", "w") as places:
            bimbam.writelines(f"rs{at} A C {values[at % 997]}\n" for at in range(count))
            geno.write("Chr Locus Mb a b c d e f g h\n")
            geno.writelines(f"1 rs{at} {at / 1e5} {values[at % 997]}\n" for at in range(count))
            places.writelines(f"rs{at} {10 * at + 1} 1\n" for at in rng.permutation(count).tolist())
        shuffled = "longer.bimbam", "--annotation", "longer.map"
        measure("Import BIMBAM with a shuffled annotation", "import", *shuffled, "-o", "longer.zarr")
        for format in "bimbam", "vcf.gz", "bed", "pgen":
            measure(f"Export `.{format}`", "export", "longer.zarr", "-o", f"longer.{format}")
        command(*PLINK2, "--pfile", "longer", "--export", "bgen-1.2", "bits=8", "--out", "longer")()
        for format in "bimbam", "vcf.gz", "bed", "pgen", "bgen", "geno":
            measure(f"Import `.{format}`", "import", f"longer.{format}", "-o", "dosages.zarr")
            assert zgeno.info("dosages.zarr")["variants"] == count
        remove_repeated()
    for work, (_, once, longer) in found.items():
        report(f"{work}, {10 * variants:,} variants, memory", longer, "a tenth of them", once, 0.8, "GB")


CASES = import_dosages, import_rates, export_bed, bgen_package, dosage_sizes, dosage_memory, format_memory
