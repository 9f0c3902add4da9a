"""The benchmark inputs, each made or found on first use."""

import gzip
import os
import shlex
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import numpy as np

import zgeno

EXAMPLES = Path("/usr/share/doc")
PUBLIC_DATA = Path(os.environ.get("ZGENO_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


class Inputs:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    def _made(self, name, make):
        path = self.folder / name
        if not path.exists():
            print(f"Making {path}", file=sys.stderr)
            make(path.with_name(name + ".part"))
            path.with_name(name + ".part").rename(path)
        return path

    def _simulated(self, name, arguments):
        script = shlex.join([sys.executable, str(Path(__file__).with_name("simulate_cohort.py"))])

        def make(path):
            subprocess.run(
                ["bash", "-o", "pipefail", "-c", f"{script} {arguments} | bgzip > {shlex.quote(str(path))}"], check=True
            )

        return self._made(f"{name}.vcf.gz", make)

    @cached_property
    def wgs(self):
        return self._simulated("wgs", "--samples 2504 --megabases 5 --chromosomes 4 --seed 7")

    @cached_property
    def reads(self):
        return self._simulated("reads", "--samples 1000 --megabases 1.5 --reads --seed 3")

    @cached_property
    def thousand_genomes(self):
        return EXAMPLES / "shapeit4/examples/test/reference.vcf.gz"

    @cached_property
    def mouse(self):
        for suffix in ("fam", "bim", "bed"):
            data = gzip.decompress((EXAMPLES / f"gemma/example/mouse_hs1940.{suffix}.gz").read_bytes())
            (self.folder / f"mouse.{suffix}").write_bytes(data)
        rows = [line.split() for line in (self.folder / "mouse.fam").read_text().splitlines()]
        (self.folder / "mouse.tsv").write_text("sample\ttrait1\n" + "".join(f"{row[1]}\t{row[5]}\n" for row in rows))
        return self.folder / "mouse.bed"

    @cached_property
    def million(self):
        """A million samples at 2,000 unlinked variants, a quarter of them common."""

        def make(path):
            rng, samples = np.random.default_rng(1), 1_000_000
            with (
                open(path, "wb") as file,
                subprocess.Popen(["bgzip", "-l1", "-@2"], stdin=subprocess.PIPE, stdout=file) as bgzip,
            ):
                names = "\t".join(f"S{number}" for number in range(samples))
                bgzip.stdin.write(
                    f"##fileformat=VCFv4.3\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n".encode()
                )
                reference = np.frombuffer(b"\t0|0" * samples, np.uint8)
                for variant in range(2000):
                    frequency = rng.uniform(0.05, 0.5) if variant % 4 == 0 else 10 ** rng.uniform(-6, -2)
                    text = reference.copy()
                    text[1::2] += rng.random(2 * samples, np.float32) < frequency
                    bgzip.stdin.write(f"1\t{variant + 1}\t.\tA\tC\t.\t.\t.\tGT".encode() + text.tobytes() + b"\n")

        return self._made("million.vcf.gz", make)

    @cached_property
    def wgs_store(self):
        return self.store(self.wgs)

    @cached_property
    def wgs_pgen(self):
        if not (self.folder / "wgs.pgen").exists():
            subprocess.run(
                ["plink2", "--vcf", self.wgs, "--make-pgen", "--out", self.folder / "wgs", "--silent"], check=True
            )
        return self.folder / "wgs"

    @cached_property
    def long_reads(self):
        """The records of `reads` ten times over, each time on a contig of their own."""

        def make(path):
            with (
                open(path, "wb") as file,
                subprocess.Popen(["bgzip", "-l1", "-@2"], stdin=subprocess.PIPE, stdout=file) as bgzip,
            ):
                for contig in range(10):
                    with gzip.open(self.reads) as lines:
                        for line in lines:
                            bgzip.stdin.write(
                                line * (not contig) if line.startswith(b"#") else b"c%d%s" % (contig, line[1:])
                            )

        return self._made("long_reads.vcf.gz", make)

    def public(self, name):
        """A real file, bgzipped and indexed so that every peer reads it."""

        def make(path):
            data = gzip.decompress((PUBLIC_DATA / f"vcf/real/{name}.vcf.gz").read_bytes())
            path.write_bytes(subprocess.run(["bgzip"], input=data, check=True, capture_output=True).stdout)

        path = self._made(f"{name}.vcf.gz", make)
        subprocess.run(["tabix", "-f", path], check=True)
        return path

    def bcf(self, source):
        convert = ["bcftools", "view", "--no-version", "-Ob", source, "-o"]
        path = self._made(
            f"{source.name.partition('.')[0]}.bcf", lambda path: subprocess.run([*convert, path], check=True)
        )
        subprocess.run(["bcftools", "index", "-f", path], check=True)
        return path

    def store(self, source, codecs="compact"):
        """Import afresh, so that the store is this code's."""
        path = self.folder / f"{source.name.partition('.')[0]}{'' if codecs == 'compact' else '.' + codecs}.zarr"
        zgeno.import_variants(source, path, codecs=codecs, overwrite=True)
        return path
