"""The survey's jobs on sequences."""

import filecmp
from functools import cached_property

import pysam as library
from measuring import THREADS
from numpy.testing import assert_equal
from surveyed.jobs import NEW, Input, Job

import zgeno


class Texts(Input):
    importer = staticmethod(zgeno.import_sequences)

    @property
    def suffix(self):
        return ".fq" if self.shape.fastq else ".fa"

    def prepare(self):
        self.ids = [f"r{own}" for own in self.rng.integers(self.shape.count, size=1000)]
        self.kept._made("regions", lambda path: path.write_text("".join(f"{id}:11-110\n" for id in self.ids)))
        self.shell(f"samtools faidx {self.file.name}", f"bgzip -dc {self.file.name} > input.txt")

    @cached_property
    def bases(self):
        return "".join(record.sequence for record in zgeno.open_sequences(self.store))


def fetching(i, opened):
    return [opened.fetch(id, 10, 110) for id in i.ids]


def pysam(i):
    return fetching(i, library.FastaFile(i.file))


def same_text(i, _):
    assert filecmp.cmp(f"{i.out}.txt", "peer.txt", shallow=False)


JOBS = {
    "import": Job(
        lambda i: zgeno.import_sequences(i.source, f"{i.out}.zarr", **NEW),
        "import {i.source} -o {i.out}.zarr --overwrite",
        f"bgzip -@{THREADS} " + "< {i:input.txt} > peer.gz; samtools faidx peer.gz",
        lambda i, _: assert_equal(
            *(fetching(i, own) for own in (zgeno.open_sequences(f"{i.out}.zarr"), library.FastaFile("peer.gz")))
        ),
    ),
    "export": Job(
        lambda i: zgeno.export_sequences(i.store, f"{i.out}.txt", **NEW),
        "export {i.store} -o {i.out}.txt --overwrite",
        f"bgzip -@{THREADS} " + "-dc {i.file} > peer.txt",
        same_text,
    ),
    "copy": Job(
        lambda i: zgeno.copy_sequences(i.store, f"{i.out}.zarr", **NEW), "copy {i.store} -o {i.out}.zarr --overwrite"
    ),
    "faidx": Job(
        lambda i: zgeno.faidx(i.store, output=f"{i.out}.txt", region_file=f"{i:regions}", format="fasta", **NEW),
        "faidx {i.store} -r {i:regions} -o {i.out}.txt --overwrite",
        "samtools faidx {i.file} -r {i:regions} -o peer.txt",
        same_text,
    ),
    "open, 1,000 fetches": Job(
        lambda i: fetching(i, zgeno.open_sequences(i.store)), peer=pysam, agree=lambda i, *both: assert_equal(*both)
    ),
    "reverse_complement": Job(lambda i: zgeno.reverse_complement(i.bases)),
}
