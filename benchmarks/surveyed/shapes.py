"""The survey's inputs. Each shape grows tenfold along one axis, from small to usual and again to large."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from simulate_contacts import contacts, write_pairs

SIZES = {"small": 1, "usual": 10, "large": 100}
CHROMOSOMES, FOUNDERS, POPULATIONS, STRETCH = 6, 48, 3, 40
RESOLUTION = 10_000


@dataclass(frozen=True)
class Cohort:
    """Each haplotype copies one of its population's founders, and may change to another after each stretch."""

    samples: int
    variants: int
    rare: float = 0.7  # the share of variants that only a few haplotypes carry
    spacing: int = 300
    phased: bool = True
    missing: float = 0.0
    alleles: int = 2  # at most
    contigs: int = CHROMOSOMES

    def stretches(self, rng):
        """Yield the number of alleles at some sites, and their calls[variants, samples, 2]."""
        slots = 2 * self.samples
        shares = rng.dirichlet(np.full(FOUNDERS, 0.7), POPULATIONS)
        pools = np.array([rng.choice(FOUNDERS, 4096, p=own) for own in shares])
        homes, copied = np.arange(slots) // 2 % POPULATIONS, None
        for start in range(0, self.variants, STRETCH):
            count, drawn = min(STRETCH, self.variants - start), pools[homes, rng.integers(4096, size=slots)]
            copied = drawn if copied is None else np.where(rng.random(slots) < 0.3, drawn, copied)
            alleles, rare = rng.integers(2, self.alleles + 1, (count, 1)), rng.random(count) < self.rare
            carried = (rng.random((count, FOUNDERS)) < rng.uniform(0.1, 0.7, (count, 1))) & ~rare[:, None]
            calls = (carried * rng.integers(1, alleles, carried.shape)).astype(np.int8)[:, copied]
            rows = np.repeat(np.arange(count), ((2 + slots / 200) ** rng.random(count)).astype(int))
            calls[rows, rng.integers(slots, size=len(rows))] = rng.integers(1, alleles[rows, 0])
            calls = calls.reshape(count, -1, 2)
            if not self.phased:
                calls = np.stack([np.minimum(*calls.T).T, np.maximum(*calls.T).T], axis=2)
            if self.missing:
                calls[rng.random(calls.shape[:2], np.float32) < self.missing] = -1
            yield alleles[:, 0], calls

    def write(self, file, rng):
        names, each = [self.contig(number) for number in range(self.contigs)], self.per_contig
        head = ["##fileformat=VCFv4.2", *(f"##contig=<ID={name},length={each * self.spacing}>" for name in names)]
        head.append('##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth">')
        head.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">')
        head.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(self.names) + "\n")
        file.write("\n".join(head).encode())
        words, number = [*map(str, range(self.alleles)), "."], 0
        texts = np.array([[f"\t{one}{'/|'[self.phased]}{other}" for other in words] for one in words], "S")
        for counts, calls in self.stretches(rng):
            draws = rng.integers([1, 0, 100], [self.spacing, 4, 9000], (len(calls), 3)).tolist()
            for count, row, (offset, base, depth) in zip(
                counts, texts[calls[..., 0], calls[..., 1]], draws, strict=True
            ):
                ref, (contig, place) = "ACGT"[base], divmod(number, each)
                alts = ",".join(["GTAC"[base], *(ref + "CA" * repeats for repeats in range(1, count - 1))])
                site = f"{names[contig]}\t{place * self.spacing + offset}\trs{number}\t{ref}\t{alts}\t.\tPASS"
                file.write(f"{site}\tDP={depth}\tGT".encode() + row.tobytes().replace(b"\0", b"") + b"\n")
                number += 1

    @property
    def names(self):
        return [f"N{number}" for number in range(self.samples)]

    @property
    def per_contig(self):
        return -(-self.variants // self.contigs)

    def contig(self, number):
        return f"{'scaffold_' * (self.contigs > CHROMOSOMES)}{number + 1}"

    def genes(self):
        """Lines of BED, for up to 100 of every 1,000 variants."""
        for contig, place in (divmod(own, self.per_contig) for own in range(0, self.variants, 1000)):
            yield f"{self.contig(contig)}\t{place * self.spacing}\t{(place + 100) * self.spacing}\n"

    def table(self, rng):
        normal, groups = rng.normal(size=(3, self.samples)), np.arange(self.samples) % POPULATIONS
        columns = {"height": normal[0] + 0.3 * groups, "ill": 1 + (normal[1] > 0.4), "age": normal[2]}
        return pd.DataFrame({"#IID": self.names, "population": [f"P{own}" for own in groups], **columns})


@dataclass(frozen=True)
class Map:
    """Hi-C pairs."""

    contigs: int
    bins: int  # of each contig
    pairs: int

    @property
    def sizes(self):
        return {f"c{number}": self.bins * RESOLUTION for number in range(self.contigs)}

    def write(self, file, rng):
        write_pairs(file, self.sizes, RESOLUTION, contacts(self.bins, self.bins * self.contigs, self.pairs, rng), rng)


@dataclass(frozen=True)
class Records:
    """Random bases: contigs of FASTA whose lengths vary widely, or reads of FASTQ."""

    count: int
    length: int
    fastq: bool = False

    def write(self, file, rng):
        for start in range(0, self.count, 1000):
            count = min(1000, self.count - start)
            lengths = np.full(count, self.length) if self.fastq else 200 + rng.geometric(1 / self.length, count)
            bases, scores = (self._letters(own, lengths.sum(), rng) for own in (b"ACGT", b"FFFFFFFFFFFFF:,#"))
            for number, (end, length) in enumerate(
                zip(lengths.cumsum().tolist(), lengths.tolist(), strict=True), start
            ):
                if self.fastq:
                    file.write(b"@r%d\n%s\n+\n%s\n" % (number, bases[end - length : end], scores[end - length : end]))
                else:
                    lines = (bases[at : min(at + 70, end)] for at in range(end - length, end, 70))
                    file.write(b">r%d\n%s\n" % (number, b"\n".join(lines)))

    @staticmethod
    def _letters(letters, count, rng):
        return np.frombuffer(letters, np.uint8)[rng.integers(len(letters), size=count, dtype=np.uint8)].tobytes()


# Each takes a size's factor.
SHAPES = {
    "50 samples": lambda times: Cohort(50, 6000 * times),
    "20,000 samples": lambda times: Cohort(200 * times, 2400),
    "10% missing": lambda times: Cohort(700, 600 * times, phased=False, missing=0.1),
    "array": lambda times: Cohort(900, 480 * times, rare=0, spacing=5000, phased=False, missing=0.002),
    "many alleles": lambda times: Cohort(400, 240 * times, rare=0.2, spacing=3000, alleles=24),
    "5,000 contigs": lambda times: Cohort(150, 1000 * times, rare=0.3, phased=False, missing=0.02, contigs=50 * times),
    "Hi-C": lambda times: Map(5, 60 * times, 40_000 * times),
    "Hi-C, 3,000 contigs": lambda times: Map(30 * times, 8, 30_000 * times),
    "20,000 sequences": lambda times: Records(200 * times, 4000),
    "reads": lambda times: Records(4000 * times, 125, fastq=True),
}


def seeded(name):
    return np.random.default_rng(zlib.crc32(name.encode()))
