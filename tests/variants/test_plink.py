import numpy as np
import pytest

import zgeno
from tests import twins
from tests.zoo import calls_of, write_plink
from zgeno import InputError
from zgeno.codecs.block import Block
from zgeno.variants.formats import bed_rows


@pytest.fixture
def fileset(tmp_path):
    return write_plink(tmp_path / "study", calls_of("unphased", 5, 3))


@pytest.mark.parametrize("samples", [1, 4, 51])
def test_calls_round_trip(samples, imported, tmp_path, tiny):
    calls = calls_of("missing", 120, samples)
    calls[(calls < 0).any(axis=2)] = -1
    ds = imported(write_plink(tmp_path / "study", calls))
    np.testing.assert_array_equal(ds.call_genotype, calls)
    assert ds.variant_allele.values.tolist() == [["A", "C"]] * 120
    assert not ds.call_genotype_phased.any()


def test_hapmap_equals_what_plink2_exports(imported, public, peer, tmp_path):
    peer("plink2", "--bfile", public / "hapmap/hapmap", "--export", "vcf", "id-paste=iid", "--out", tmp_path / "out")
    calls, _, records = twins.htslib_calls(tmp_path / "out.vcf")
    ds = imported(public / "hapmap/hapmap.bed")
    np.testing.assert_array_equal(ds.call_genotype, calls)
    assert list(ds.sample_id.values) == list(records[0].samples)
    assert [tuple(filter(None, row)) for row in ds.variant_allele.values] == [record.alleles for record in records]


def test_bim_and_fam_as_people_save_them(fileset, imported):
    positions = ["-9", "NA", "1e+05", "0", "7"]
    fileset.with_suffix(".bim").write_bytes(
        ("\ufeff" + "".join(f" 1  m{at} 0.5 {at} C A \r\n\r\n" for at in positions)).encode()
    )
    fileset.with_suffix(".fam").write_text("f1 007 0 0 1 2.5\n\nf2 007 0 0 2 -9\r\nf2\tb\t007\t0\t0\tNA")
    ds = imported(fileset.with_suffix(""))
    assert ds.variant_position.values.tolist() == [-1, -1, 100_000, 0, 7]
    assert ds.contig_id.values.tolist() == ["1"]
    assert ds.variant_centimorgans.values.tolist() == [0.5] * 5
    assert ds.sample_id.values.tolist() == ["f1_007", "f2_007", "f2_b"]
    np.testing.assert_array_equal(ds.sample_sex, [1, 2, np.nan])
    np.testing.assert_array_equal(ds.sample_phenotype, [2.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-1], r"holds 7 bytes, but the 5 variants .* 3 samples .* need 8"),
        (".bed", lambda data: data + b"\0", "holds 9 bytes"),
        (".bed", lambda data: b"1\t5\t9\n" + data, "not a variant-major PLINK"),
        (".bim", lambda data: data.replace(b"\trs2", b""), "line 3: 5 columns"),
        (".bim", lambda data: data.replace(b"\t30\t", b"\t3.5\t"), "line 3: the position is '3.5'"),
        (".fam", lambda data: data.replace(b"S1", b"S0"), "more than once"),
        (".fam", lambda data: data.replace(b"S1", b"S 1"), "line 2: 7 columns"),
    ],
)
def test_a_bad_fileset_is_named_and_leaves_nothing(suffix, change, message, fileset, imported, tmp_path):
    fileset.with_suffix(suffix).write_bytes(change(fileset.with_suffix(suffix).read_bytes()))
    with pytest.raises(InputError, match=message):
        imported(fileset)
    assert len(list(tmp_path.iterdir())) == 3


def test_numbers_past_22_stay_autosomes_beside_a_fileset_that_lacks_them(tmp_path, imported):
    bed = imported(write_plink(tmp_path / "x", calls_of("missing", 6, 4)))
    vcf = bed.assign_coords(contig_id=("contigs", [str(23 + at) for at in range(bed.sizes["contigs"])]))
    zgeno.concat([bed, vcf], tmp_path / "both.zarr")
    assert "plink_codes" not in zgeno.open_dataset(tmp_path / "both.zarr").contig_id.attrs
    coded = vcf.assign_coords(contig_id=vcf.contig_id.assign_attrs(plink_codes=True)).isel(variants=slice(3))
    with pytest.raises(zgeno.InputError, match="contigs 23 to 26"):
        zgeno.concat([coded, vcf], tmp_path / "refused.zarr")


@pytest.mark.parametrize("samples", [1, 3, 31, 32, 33, 100])
def test_rows_become_the_blocks_of_their_calls(samples):
    rng = np.random.default_rng(samples)
    counts = np.array([rng.choice([0, 1, 2, -9], -(-samples // 4) * 4, p=p) for p in rng.dirichlet([0.2] * 4, 200)])
    calls = np.where(counts[:, :samples, None] < 0, -1, counts[:, :samples, None] > [1, 0])
    rows = bed_rows.rows_of_counts(counts.astype(np.int8).view(np.uint32).ravel()).reshape(len(counts), -1)
    np.testing.assert_equal(bed_rows.block_of_rows(rows, samples), Block.from_dense(calls))
