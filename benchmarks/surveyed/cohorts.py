"""The survey's jobs on genotypes."""

import io
import subprocess
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from cases.main_job import same_frequencies
from measuring import THREADS
from numpy.testing import assert_allclose, assert_array_equal
from surveyed.jobs import NEW, Input, Job

import zgeno

PLINK2 = f"plink2 --threads {THREADS} --allow-extra-chr --silent"
PGEN = PLINK2 + " --pfile {i:input} --out peer "
GLM = PGEN + "--pheno {i.table} --covar {i.table} --covar-name age --glm hide-covar omit-ref "
TRAIT = "{i.store} --pheno {i.table} --covariates age --min-call-rate 0.8 -o {i.out} --overwrite --trait "
RELATED = 0.3  # high, since few markers make kinship noisy


class Genotypes(Input):
    suffix, importer = ".vcf", staticmethod(zgeno.import_variants)

    def prepare(self):
        self.table = self.kept._made(
            "traits.tsv", lambda path: self.shape.table(self.rng).to_csv(path, sep="\t", index=False)
        )
        self.kept._made(
            "covariates.txt", lambda path: np.savetxt(path, table(self.table).assign(one=1)[["one", "age"]])
        )
        self.region = f"{self.shape.contig(0)}:1-50000"
        self.genes = self.kept._made("genes.bed", lambda path: path.write_text("".join(self.shape.genes())))
        self.shell(
            f"{PLINK2} --vcf input.vcf.gz --make-pgen --out input",
            f"{PLINK2} --pfile input --max-alleles 2 --pheno traits.tsv --pheno-name height --make-bed --out input",
            "bcftools view -Ob1 input.vcf.gz -o input.bcf; bcftools index input.bcf",
            "bcftools query -l input.bcf | split -n r/2 -d - half",
            "for own in half0?; do bcftools view -I -S $own -Ob1 input.bcf -o $own.bcf; bcftools index $own.bcf; done",
        )

    @property
    def ds(self):
        return zgeno.open_dataset(self.store)

    def _saved(self, name, **chosen):
        zgeno.save(zgeno.select(self.ds, **chosen), store := f"{self.place}/{name}.zarr", renew_counts=False, **NEW)
        return store

    @cached_property
    def halves(self):
        return [self._saved(f"half{own}", samples=slice(own, None, 2)) for own in (0, 1)]

    @cached_property
    def ends(self):
        middle = self.shape.variants // 2
        return [self._saved("start", variants=slice(middle)), self._saved("end", variants=slice(middle, None))]

    @cached_property
    def pcs(self):
        zgeno.put_data(self.store, "pcs", result := zgeno.pca(self.ds, 2), **NEW)
        return result

    @property
    def panel(self):
        return self.pcs and f"{self.store} --key pcs"

    @cached_property
    def scan(self):
        return scan(self, "height", model="linear")


def scan(i, trait, function=zgeno.gwas, **options):
    return function(i.ds, trait, ["age"], pheno=i.table, min_call_rate=0.8, **options)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")


def annotating(i):
    names = zgeno.annotate(i.store, i.table, **NEW)
    zgeno.list_columns(i.store)
    zgeno.remove_columns(i.store, names)


def keeping(i):
    zgeno.put_data(i.store, "scan", i.scan, **NEW)
    zgeno.list_data(i.store)
    zgeno.get_data(i.store, "scan").load()
    zgeno.remove_data(i.store, "scan")


def pgenlib(i):
    from pgenlib import PgenReader

    calls = np.empty((i.shape.variants, 2 * i.shape.samples), np.int32)
    PgenReader(f"{i:input.pgen}".encode()).read_alleles_range(0, len(calls), calls)
    return calls


def biallelic(shape):
    """At other sites the peer answers another question, or none."""
    return shape.alleles == 2


def table(name, **options):
    return pd.read_csv(name, sep=r"\s+", **options)


def output(line):
    return subprocess.run(["bash", "-o", "pipefail", "-ec", line], check=True, capture_output=True).stdout


def same_store(words):
    """A check that the new store has the frequencies of the peer's new file."""

    def agree(i, _):
        output(f"{PLINK2} {words} --freq --out peer")
        same_frequencies(zgeno.allele_frequencies(zgeno.open_dataset(f"{i.out}.zarr")), "peer.afreq")

    return agree


def same_ends(reader, suffix):
    def agree(i, _):
        last = (
            output(f"{reader} < {own}{suffix} | tail -200 | grep -v ^# | cut -f 1-5,10-") for own in (i.out, "peer")
        )
        assert next(last) == next(last) != b""

    return agree


def same_quality(i, ours):
    assert_array_equal(ours.variant_missing, table("peer.vmiss").MISSING_CT)
    assert_array_equal(ours.sample_hom_ref, table("peer.scount").HOM_REF_CT)


def same_pairs(i, ours):
    """Rounding puts a few pairs on either side of the threshold."""
    assert_allclose(np.sum(ours.r2.values > 0.80001), np.sum(table("peer.ld", usecols=["R2"]).R2 > 0.80001), 1e-3)


def same_pruning(i, ours):
    """The two keep different members of a correlated group."""
    assert_allclose(int(ours.sum()), len(Path("peer.prune.in").read_text().split()), 0.25)


def same_kinship(i, ours):
    """For a pair with missing calls, the two divide by different counts."""
    first = np.fromfile("peer.rel.bin", np.float32, 50 * 51 // 2)
    assert np.corrcoef(ours.values[np.tril_indices(50)], first)[0, 1] > 0.999


def same_relatives(i, ours):
    assert_allclose(np.sort(ours.kinship), np.sort(table("peer.kin0").KINSHIP.astype(float)), atol=1e-5)


def same_components(i, ours):
    assert np.linalg.svd(ours.scores.values[:, :2].T @ table("peer.eigenvec")[["PC1", "PC2"]])[1][0] > 0.99


def same_fst(i, ours):
    for one, other, value in table("peer.fst.summary").to_numpy():
        assert_allclose(ours.pair_fst.to_pandas().loc[one, other], value, 1e-4)


def same_tests(pattern, id, p):
    """Nearly all agree: the two choose Firth's method for slightly different markers."""

    def agree(i, ours):
        theirs = pd.read_csv(next(Path().glob(pattern)), sep="\t").set_index(id)[p]
        both = np.log10(pd.DataFrame({"ours": ours.p_value[:, 0], "theirs": theirs.reindex(ours.variant_id).values}))
        assert np.mean(abs(both.ours - both.theirs) < 0.01) > 0.97

    return agree


JOBS = {
    "import": Job(
        lambda i: zgeno.import_variants(i.source, f"{i.out}.zarr", **NEW),
        "import {i.source} -o {i.out}.zarr --overwrite",
        PLINK2 + " --vcf {i.file} --make-pgen --out peer",
        same_store("--pfile peer"),
    ),
    "export": Job(
        lambda i: zgeno.export(i.ds, f"{i.out}.vcf.gz", **NEW),
        "export {i.store} -o {i.out}.vcf.gz --overwrite",
        PGEN + "--export vcf bgz",
        same_ends("bgzip -d", ".vcf.gz"),
    ),
    "export a region": Job(
        lambda i: zgeno.export(zgeno.select(i.ds, regions=i.region), f"{i.out}.vcf", **NEW),
        peer="bcftools view {i:input.bcf} -r {i.region} -o peer.vcf",
        agree=same_ends("cat", ".vcf"),
    ),
    "copy": Job(
        lambda i: zgeno.save(zgeno.select(i.ds, samples=i.shape.names[::2]), f"{i.out}.zarr", **NEW),
        "copy {i.store} -S {i:half00} -o {i.out}.zarr --overwrite",
        PGEN + "--keep {i:half00} --make-pgen",
        same_store("--pfile peer"),
    ),
    "concat": Job(
        lambda i: zgeno.concat(i.ends, f"{i.out}.zarr", **NEW),
        "concat {i.ends[0]} {i.ends[1]} -o {i.out}.zarr --overwrite",
    ),
    "merge": Job(
        lambda i: zgeno.merge(i.halves, f"{i.out}.zarr", **NEW),
        "merge {i.halves[0]} {i.halves[1]} -o {i.out}.zarr --overwrite",
        f"bcftools merge --threads {THREADS} " + "{i:half00.bcf} {i:half01.bcf} -Ob1 -o peer.bcf",
        same_store("--bcf peer.bcf"),
    ),
    "info": Job(lambda i: zgeno.info(i.store), "info {i.store}"),
    "verify": Job(lambda i: zgeno.verify(i.store), "verify {i.store}"),
    "annotate": Job(
        annotating, "annotate {i.store} {i.table}; annotate {i.store} --list --remove population,height,ill,age"
    ),
    "data": Job(
        keeping,
        "data put {i.store} own {i.table}; data list {i.store}; data get {i.store} own -o {i.out}.tsv --overwrite; "
        "data remove {i.store} own",
    ),
    "open_dataset": Job(lambda i: i.ds),
    "select": Job(
        lambda i: zgeno.select(i.ds, where="INFO/DP>1000", min_maf=0.05, min_call_rate=0.85),
        peer=PGEN + "--extract-if-info 'DP>1000' --maf 0.05 --geno 0.15 --write-snplist",
        agree=lambda i, ours: assert_allclose(ours.sizes["variants"], len(table("peer.snplist", header=None)), 0.01),
    ),
    "read_genotypes": Job(
        lambda i: zgeno.read_genotypes(i.ds),
        peer=pgenlib,
        agree=lambda i, ours, theirs: assert_array_equal(ours[::9].reshape(theirs[::9].shape), theirs[::9].clip(-1)),
        peer_suits=biallelic,
    ),
    "dosage": Job(lambda i: zgeno.dosage(i.ds).mean("variants").values),
    "masked": Job(lambda i: zgeno.masked(i.ds, "variant_DP").mean().values),
    "map_blocks": Job(
        lambda i: zgeno.map_blocks(lambda own: own.call_genotype.values.max((1, 2)), i.ds, "call_genotype")
    ),
    "windows": Job(lambda i: [own.dosages().shape for own in zgeno.windows(i.ds, 200)]),
    "freq": Job(
        lambda i: zgeno.allele_frequencies(i.ds).compute(),
        "freq {i.store} -o {i.out}.tsv --overwrite",
        PGEN + "--freq",
        lambda i, ours: same_frequencies(ours, "peer.afreq"),
    ),
    "qc": Job(
        lambda i: zgeno.qc(i.ds),
        "qc {i.store} -o {i.out} --overwrite",
        PGEN + "--freq --missing --hardy --sample-counts",
        same_quality,
    ),
    "ld": Job(
        lambda i: zgeno.ld(i.ds, 0.8, window_variants=100),
        "ld {i.store} --min-r2 0.8 --window-variants 100 -o {i.out}.tsv --overwrite",
        f"plink1.9 --threads {THREADS} --allow-extra-chr --silent --out peer "
        "--bfile {i:input} --maf 0.01 --r2 --ld-window 100 --ld-window-r2 0.8",
        same_pairs,
        peer_suits=biallelic,
    ),
    "prune": Job(
        lambda i: zgeno.prune(i.ds),
        "prune {i.store} -o {i.out}.tsv --overwrite",
        PGEN + "--maf 0.01 --indep-pairwise 500kb 0.2",
        same_pruning,
        peer_suits=biallelic,
    ),
    "kinship": Job(
        lambda i: zgeno.kinship(i.ds),
        "kinship {i.store} -o {i.out}.npy --overwrite",
        PGEN + "--mac 1 --make-rel triangle bin4",
        same_kinship,
        peer_suits=biallelic,
    ),
    "related_pairs": Job(
        lambda i: zgeno.related_pairs(i.ds, threshold=RELATED),
        peer=PGEN + f"--make-king-table --king-table-filter {RELATED + 1e-9}",
        agree=same_relatives,
        peer_suits=biallelic,
    ),
    "pca": Job(
        lambda i: zgeno.pca(i.ds, loadings=False),
        "pca {i.store} -o {i.out} --overwrite",
        PGEN + "--maf 0.01 --pca 10 $([ {i.shape.samples} -gt 5000 ] && echo approx)",
        same_components,
        peer_suits=biallelic,
    ),
    "pcair": Job(
        lambda i: zgeno.pc_air(i.ds, 2, threshold=RELATED),
        f"pcair {{i.store}} -k 2 --threshold {RELATED} -o {{i.out}} --overwrite",
    ),
    "project": Job(lambda i: zgeno.project(i.ds, i.pcs), "project {i.store} --pca {i.panel} -o {i.out} --overwrite"),
    "plot_pca": Job(lambda i: drawn(zgeno.plot_pca(i.pcs, "population", groups=i.table))),
    "fst": Job(
        lambda i: zgeno.fst(i.ds, "population", groups=i.table),
        "fst {i.store} --groups {i.table} --by population -o {i.out} --overwrite",
        PGEN + "--pheno {i.table} --fst population method=wc",
        same_fst,
        peer_suits=biallelic,
    ),
    "gwas, linear": Job(
        lambda i: scan(i, "height", model="linear"),
        peer=GLM + "--pheno-name height --maf 0.01",
        agree=same_tests("peer.height.glm.*", "ID", "P"),
        peer_suits=biallelic,
    ),
    "gwas, logistic": Job(
        lambda i: scan(i, "ill", model="logistic"),
        peer=GLM + "--pheno-name ill --mac 10",
        agree=same_tests("peer.ill.glm.*", "ID", "P"),
        peer_suits=biallelic,
    ),
    "gwas, LOCO": Job(
        lambda i: scan(i, "height"),
        "gwas " + TRAIT + "height",
        "jamma --no-telemetry -bfile {i:input} -c {i:covariates.txt} -miss 0.2 -lmm 1 -loco -o peer",
        same_tests("output/peer.assoc.txt", "rs", "p_wald"),
        suits=lambda shape: shape.samples <= 5000,  # twenty thousand would take longer than the whole survey
        peer_suits=lambda shape: biallelic(shape) and shape.contigs < 50,  # JAMMA does not pool small contigs
    ),
    "clump": Job(lambda i: zgeno.clump(i.ds, i.scan, p=0.001)),
    "plot_manhattan": Job(lambda i: drawn(zgeno.plot_manhattan(i.scan))),
    "plot_qq": Job(lambda i: drawn(zgeno.plot_qq(i.scan))),
    "settest": Job(
        lambda i: scan(i, "height", zgeno.settest, genes=i.genes, max_maf=0.05, kinship=False),
        "settest " + TRAIT + "height --genes {i.genes} --max-maf 0.05 --no-kinship",
    ),
}
