"""INFO and FORMAT fields in files as users really bring them."""

import numpy as np
import pytest

import zgeno
from tests.twins import records_in
from tests.zoo import declaring, random_vcf, small_vcf
from zgeno import InputError
from zgeno.variants.formats.vcf_tokens import Tokens

PROFILES = ("compact", "archive", "portable")


@pytest.fixture(params=PROFILES)
def kept(request, imported, exported):
    """Import a text, check that its records come back word for word by either route, and return the dataset."""

    def run(text):
        ds = imported(text, codecs=request.param)
        for own in (ds, ds.compute()):
            assert records_in(exported(own).read_text()) == records_in(text)
        return ds

    return run


def test_names_types_and_axes_are_vcf_zarrs(kept):
    header = declaring(
        "INFO/AC:A:Integer", "INFO/AF:A:Float", "INFO/DB:0:Flag", "INFO/AA:1:String", "INFO/NO:1:Integer"
    )
    header += declaring("FORMAT/AD:R:Integer", "FORMAT/DP:1:Integer", "FORMAT/PL:G:Integer", "FORMAT/HQ:2:Integer")
    ds = kept(header + small_vcf(
        "1 1 . A C . . AC=127;AF=0.5;DB GT:AD:DP:PL 0/1:3,4:128:9,0,70000 ./.:.:.:.",
        "1 2 . A C,G . . AA=T GT:HQ 0/2:5,. 0/0:.",
    ))  # fmt: skip
    found = {name: (ds[name].dims[-1], ds[name].dtype.name) for name in ds.data_vars if name.split("_")[1].isupper()}
    assert found == {
        "variant_AC": ("alt_alleles", "int8"),
        "variant_AF": ("alt_alleles", "float32"),
        "variant_DB": ("variants", "bool"),
        "variant_AA": ("variants", "object"),
        "variant_NO": ("variants", "int8"),
        "call_AD": ("alleles", "int8"),
        "call_DP": ("samples", "int16"),
        "call_PL": ("genotypes", "int32"),
        "call_HQ": ("FORMAT_HQ_dim", "int8"),
    }
    assert ds.variant_AC.values.tolist() == [[127, -2], [-1, -2]]
    assert ds.variant_AF.values.view(np.uint32)[1].tolist() == [0x7F800001, 0x7F800002]
    assert (ds.variant_AA.values.tolist(), ds.variant_NO.values.tolist()) == ([".", "T"], [-1, -1])
    assert ds.call_AD.values.tolist() == [[[3, 4, -2], [-1, -2, -2]], [[-1, -2, -2], [-1, -2, -2]]]


def test_what_the_header_does_not_declare(kept, tiny):
    lines = [
        f"c{at % 3} {at} . A C . f{at % 2} {'X=0.150;NEW' if at > 60 else 'Y'} GT:DP 0/1:07 1/1:{at}"
        for at in range(90)
    ]
    ds = kept(small_vcf(*lines, "c0 99 . A C . . Y=2 ZZ:GT a:0/0 b,c:0/1").split("\n", 2)[2])
    assert (ds.variant_NEW.dtype, ds.variant_NEW.values.sum(), ds.variant_X.values[70]) == (bool, 29, "0.150")
    assert (zgeno.select(ds, min_dp=50).call_genotype.values[:90, :, 0] >= 0).sum(axis=0).tolist() == [0, 40]


def test_counts_that_contradict_number(kept, tiny):
    header = declaring(
        "INFO/N:1:Integer", "INFO/A:A:Float", "FORMAT/DP:1:Float", "FORMAT/AD:R:Integer", "FORMAT/S:2:String"
    )
    usual = ["1 1 . A C . . N=1;A=1 GT:DP:AD:S 0/1:1:1,2:a,b 0/1:2:3:c"] * 80
    ds = kept(
        header
        + small_vcf(*usual, "1 2 . A C . . N=1,2,3;A=1,2 GT:DP:AD:S 0/1:1,2:1,2,3,4,5:a,b,c,d,e 0/1:.:1:a,,b,", *usual)
    )
    assert [ds[name].shape[-1] for name in ("variant_N", "variant_A", "call_DP", "call_AD", "call_S")] == [
        3,
        2,
        2,
        5,
        5,
    ]
    assert ds.variant_N.values[[0, 80]].tolist() == [[1, -2, -2], [1, 2, 3]]


def test_real_minus_one_and_two_nan_and_inf(kept, stored, tiny):
    header = declaring("INFO/SVLEN:.:Integer", "INFO/F:.:Float", "FORMAT/CN:1:Integer")
    usual = ["1 1 . A C . . SVLEN=5;F=1 GT:CN 0/1:. 0/1:3"] * 50
    ds = kept(header + small_vcf(*usual, "1 2 . A C nan . SVLEN=-1,.,-2;F=nan,.,-inf GT:CN 0/1:-1 0/1:-2"))
    for own in (ds, ds.compute(), ds.drop_vars("variant_SVLEN_real"), stored(ds.compute())):
        np.testing.assert_array_equal(zgeno.masked(own, "SVLEN")[49:], [[5, np.nan, np.nan], [-1, np.nan, -2]])
        np.testing.assert_array_equal(zgeno.masked(own, "CN")[49:], [[np.nan, 3], [-1, -2]])
    assert ds.variant_SVLEN_real.values[49:].tolist() == [[False, False, False], [True, False, True]]
    np.testing.assert_array_equal(zgeno.masked(ds, "F")[50] + 1, [np.nan, np.nan, -np.inf])


def test_entries_that_an_array_cannot_hold(kept, caplog):
    header = declaring("INFO/DB:0:Flag", "INFO/MQ:1:Integer", "INFO/S:1:String", "FORMAT/DP:1:Integer")
    entries = ["DB=0;MQ=59.5", "MQ=.;S=.", "MQ;S=", "MQ=1;MQ=2;DB;DB", "MQ=7;S=a=b,c", "MQ=-2147483648"]
    ds = kept(
        header
        + small_vcf(*(f"1 1 . A C . q2;q1 {own} GT:DP 0/1:. 0/1:." for own in entries), "1 1 . A C . q1;q2 . . . .")
    )
    assert ds.variant_MQ.values.tolist() == [-1, -1, -1, 1, 7, -1, -1]
    assert "INFO/MQ, such as 'MQ=59.5', are not of its Type" in caplog.text


def test_keys_that_collide(kept, tmp_path):
    keys = ["position", "id", "a/b", "..", "AF", "af", "AF_real", "position_", "é*", "k" * 300]
    header = declaring(*(f"INFO/{key}:1:Integer" for key in keys[:-3]), "FORMAT/genotype:1:Integer")
    info = ";".join(f"{key}={number}" for number, key in enumerate(keys))
    ds = kept(header + small_vcf(f"1 77 . A C . . {info};Af=x GT:genotype:genotype_phased 0/1:5:u 0/1:6:v"))
    assert [int(zgeno.masked(ds, f"INFO/{key}").values[0]) for key in keys] == list(range(len(keys)))
    assert (ds.variant_position.values[0], ds.variant_position_.values[0], ds["variant_a/b"].values[0]) == (77, 0, 2)
    paths = [str(path).lower() for path in tmp_path.rglob("*")]
    assert len(set(paths)) == len(paths)


def test_symbolic_alleles_breakends_and_blocks_keep_their_lengths(kept):
    header = "##fileformat=VCFv4.5\n" + declaring(
        "INFO/END:1:Integer", "INFO/SVLEN:A:Integer", "FORMAT/LEN:1:Integer", "FORMAT/LAA:.:Integer"
    )
    ds = kept(header + small_vcf(
        "1 100 . A <DEL> . . END=199 GT 0/1 |0/1",
        "1 300 . A <INS>,<DUP:TANDEM> . . SVLEN=900,-50 GT 0/1 /1",
        "1 400 . A A]2:5] . . . GT:LAA:LEN 0/1:1:. 0/0::.",
        "1 500 . A <*> . . . GT:LEN 0/0:20 0/0:30",
        "1 5000000000 . A <NON_REF> . . END=5000000009 GT 0/0 0/0",
    ))  # fmt: skip
    assert ds.variant_length.values.tolist() == [100, 51, 1, 30, 10]
    assert zgeno.select(ds, regions="1:199,1:350,1:530-5000000000").variant_position.values.tolist() == [
        100,
        300,
        5_000_000_000,
    ]


def test_no_samples_and_no_records(kept):
    header = declaring("INFO/AF:A:Float", "FORMAT/PL:G:Integer")
    assert kept(header + small_vcf()).call_PL.shape == (0, 2, 3)
    assert kept(
        header + "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n1\t1\t.\tA\tC\t.\t.\tAF=0.5\n"
    ).call_PL.values.shape == (1, 0, 3)


def test_a_hundred_thousand_contigs(imported, exported):
    header = "".join(f"##contig=<ID=s{number},length={number + 9}>\n" for number in range(100_000))
    text = header + small_vcf(*(f"s{number} 1 . A C . . . GT 0/1 1/1" for number in range(0, 100_000, 3)))
    ds = imported(text)
    assert set(exported(ds).read_text().splitlines()) >= set(text.splitlines())
    assert zgeno.select(ds, regions="s99999,s1").variant_contig.values.tolist() == [99_999]


def test_regions_of_unsorted_records(imported, tiny):
    rng = np.random.default_rng(0)
    contigs, starts, lengths = rng.integers(1, 4, 300), rng.integers(1, 5000, 300), rng.integers(1, 90, 300)
    ds = imported(
        small_vcf(*(f"{c} {at} . {'A' * n} C . . . GT 0 1" for c, at, n in zip(contigs, starts, lengths, strict=True)))
    )
    inside = (contigs == 2) & (starts <= 1500) & (starts + lengths > 1000)
    np.testing.assert_array_equal(zgeno.select(ds, regions="2:1000-1500").variant_position, starts[inside])


def test_files_with_different_headers(imported, exported, tmp_path):
    first = declaring("INFO/A:1:Integer", "INFO/B:1:Float", "FORMAT/DP:1:Integer") + small_vcf(
        "1 1 . A C . . A=3;B=0.5;C=4 GT:DP 0:1 1:2"
    )
    second = declaring("INFO/A:A:Float", "INFO/B:1:String", "INFO/C:1:Integer") + small_vcf(
        "2 1 . A C . . A=1.5;B=x DP:GT 3:0 4:1", samples="B A"
    )
    paths = [tmp_path / "1.vcf", tmp_path / "2.vcf"]
    for path, text in zip(paths, (first, second), strict=True):
        path.write_text(text)
    ds = imported(paths)
    assert [ds[name].values.tolist() for name in ("variant_A", "variant_B", "variant_C", "call_DP")] == [
        [[3], [1.5]],
        ["0.5", "x"],
        [4, -1],
        [[1, 2], [4, 3]],
    ]
    assert [record[7] for record in records_in(exported(ds).read_text())] == [["A=3", "B=0.5", "C=4"], ["A=1.5", "B=x"]]
    paths[1].write_text(small_vcf(samples="A C"))
    with pytest.raises(InputError, match="zgeno merge"):
        imported(paths)


@pytest.mark.parametrize("profile", PROFILES[:2])
def test_one_huge_site_costs_only_itself(profile, imported, exported, tmp_path, monkeypatch):
    monkeypatch.setattr(zgeno.variants.schema, "chunk_shape", lambda *sizes: (100, 2))
    header, rng = declaring("FORMAT/PL:G:Integer", "FORMAT/GL:G:Float", "INFO/AF:A:Float"), np.random.default_rng(0)
    usual = [f"1 {at} . A C . . AF=0.5 GT:PL:GL 0/1:{at},0,9:1,2,3 0/0:0,1,2:." for at in range(1000)]
    alts, values = ",".join("C" * n for n in range(1, 30)), ",".join(map(str, range(465)))
    huge = f"1 1000 . {''.join(rng.choice(list('ACGT'), 10**6))} {alts} . . . GT:PL:GL 0/29:{values}:{values} 0/0:.:."
    imported(header + small_vcf(*usual), codecs=profile)
    ds = imported(text := header + small_vcf(*usual, huge), codecs=profile)
    assert records_in(exported(ds).read_text()) == records_in(text)
    plain, wide = (len(list((tmp_path / f"imported{number}.zarr").rglob("c.*"))) for number in range(2))
    assert wide - plain < 155 + 15 + 15
    assert zgeno.info(tmp_path / "imported1.zarr")["bytes"] < zgeno.info(tmp_path / "imported0.zarr")["bytes"] + 400_000


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("GT", set()),
        ("DP,INFO/DB", {"variant_DP", "call_DP", "variant_DB"}),
        (["FMT/PL", "GQ", "^INFO/GQ"], {"call_PL", "call_GQ"}),
        ("^INFO,AD,DP", {"call_PL", "call_GQ"}),
    ],
)
def test_fields_chooses_alike_everywhere(fields, expected, imported, exported, stored):
    text = random_vcf(1, 30, 4)
    whole = imported(text)
    for ds in (imported(text, fields=fields), stored(whole, fields=fields), imported(exported(whole, fields=fields))):
        assert {name for name in ds if name.endswith(("_AD", "_DP", "_GQ", "_PL", "_DB"))} == expected
        assert all(name.rpartition("_")[0] in ds for name in ds if name.endswith(("_real", "_verbatim")))
        np.testing.assert_array_equal(ds.call_genotype, whole.call_genotype)
    with pytest.raises(InputError, match="Did you mean 'DP'"):
        imported(text, fields="dp")


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("GT:DP 0/0:1 0/0:1.5", r"sample 'B' has DP='1.5', which is not a 32-bit Integer.*--fields \^FORMAT/DP"),
        ("GT:DP 0/0:3000000000 0/0:1", "sample 'A' has DP='3000000000'"),
        ("GT:GL 0/0:1,x 0/0:1", "not a 32-bit Float"),
        ("GT:DP 0/0:1:2 0/0:1", "more values than FORMAT 'GT:DP' has keys"),
        ("GT 0/0:1 0/0", "not a genotype"),
        ("GT:DP:DP 0/0:1:1 0/0:1:1", "'DP' twice"),
        (". 0/0 0/0", "more values than FORMAT"),
    ],
)
def test_a_bad_value_is_named(record, message, imported):
    header = declaring("FORMAT/DP:1:Integer", "FORMAT/GL:G:Float")
    with pytest.raises(InputError, match="line 7.*" + message):
        imported(header + small_vcf("1 5 . A C . . . GT:DP 0/0:1 0/1:2", f"1 7 . A C . . . {record}"))


def test_a_number_at_the_end_of_a_line_ends_there(imported, monkeypatch):
    empty = Tokens.empty

    def full_of_digits(*sizes):
        tokens = empty(*sizes)
        tokens.sites[:] = ord("7")
        return tokens

    monkeypatch.setattr(Tokens, "empty", full_of_digits)
    text = (
        declaring("INFO/DP:1:Integer")
        + "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        + "1\t1\t.\tA\tC\t.\t.\tDP=2\n" * 2
    )
    assert imported(text).variant_DP.values.tolist() == [2, 2]


def test_info_integers_beyond_32_bits_are_no_marks(kept):
    values = [-(2**31) - 1, -(10**15), 2**31, 5]
    ds = kept(declaring("INFO/N:1:Integer") + small_vcf(*(f"1 1 . A C . . N={value} GT 0/1 0/0" for value in values)))
    assert ds.variant_N.values.tolist() == values
