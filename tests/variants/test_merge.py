"""Merging, against bcftools and against a slow twin that knows alleles only by name."""

import logging
import math
import pickle
import random
import re
from itertools import product

import dask
import numpy as np
import pytest
import xarray as xr

import zgeno
from tests.twins import records_in
from tests.zoo import COLUMNS, HEADER, KINDS, calls_of, dataset_of, random_vcf, small_vcf
from zgeno import InputError
from zgeno.variants.combining import genotypes, merger, merging, plan

FIELDS = {
    "DP": ("Integer", "1"),
    "DP4": ("Integer", "4"),
    "MQ": ("Float", "1"),
    "TAG": ("String", "1"),
    "AF": ("Float", "A"),
    "SA": ("String", "A"),
    "AD": ("Integer", "R"),
    "SR": ("String", "R"),
    "PL": ("Integer", "G"),
    "GP": ("Float", "G"),
}
DECLARED = "".join(
    f'##{category}=<ID={key},Number={number},Type={kind},Description="">\n'
    for category, fields in (
        ("INFO", FIELDS | {"AC": ("Integer", "A"), "AN": ("Integer", "1"), "DB": ("Flag", "0")}),
        ("FORMAT", FIELDS),
    )
    for key, (kind, number) in fields.items()
) + "".join(f'##FILTER=<ID={name},Description="">\n' for name in ("q10", "s50"))
SNPS = ["A C", "A C", "A G", "A T", "A G,C", "A T,C,G"]
INDELS = ["A AT", "A AT", "AC A", "ACG A", "ACG A,AG", "AC ACC,A", "A AGG"]
OTHERS = ["A .", "AC GT", "A C,AT", "A G,*", "AC TGG", "A <INS>"]


def cohort_vcf(seed, name, choices, repeats=(0, 1, 1), ploidies=(2,), contigs=("1", "2"), positions=40, samples=13):
    """Random records of the given alleles, with so many at each position."""
    rng = random.Random(f"{seed} {name}")

    def listed(key, alleles, ploidy):
        kind, number = FIELDS[key]
        count = {"A": alleles - 1, "R": alleles, "G": math.comb(alleles + ploidy - 1, ploidy)}.get(number, number)
        form = {"Integer": "{}", "Float": "{}.5", "String": "w{}"}[kind]
        return ",".join(form.format(rng.randint(0, 99)) for _ in range(int(count))) or "."

    lines = [HEADER + DECLARED + "".join(f"##contig=<ID={contig},length=9999>\n" for contig in sorted(contigs))]
    lines[0] += "\t".join([COLUMNS, *(f"{name}{number}" for number in range(samples))])
    for contig, position in product(contigs, range(10, 10 * positions + 1, 10)):
        for alleles in rng.sample(choices, rng.choice(repeats)) if choices else ():
            count = 1 + (alleles[-1] != ".") + alleles.count(",")
            usable = [key for key in FIELDS if count > 1 or FIELDS[key][1] not in "AG"]
            info = [f"{key}={listed(key, count, 2)}" for key in usable if rng.random() < 0.5]
            keys, calls = [key for key in usable if rng.random() < 0.5], []
            for _ in range(samples):
                ploidy = rng.choice(ploidies)
                call = rng.choice("/|").join(rng.choice([".", *"00", *map(str, range(count))]) for _ in range(ploidy))
                calls.append(
                    ":".join([call, *(listed(key, count, ploidy) if rng.random() < 0.9 else "." for key in keys)])
                )
            fixed = [contig, str(position), rng.choice([".", f"rs{position}", f"{name}{position}"]), *alleles.split()]
            fixed += [rng.choice([".", "30", "7.5"]), rng.choice([".", "PASS", "q10", "s50;q10"])]
            fixed += [";".join(info + ["DB"] * (rng.random() < 0.3)) or ".", ":".join(["GT", *keys])]
            lines.append("\t".join(fixed + calls))
    return "\n".join(lines) + "\n"


def by_name(record):
    """A record with each value under its alleles' names, so that neither their order nor missing values matter."""
    *fixed, ref, alts, quality, filters, info, calls = record
    names = [ref, *(alts.split(",") if alts != "." else [])]

    def values(key, text, ploidy):
        number = "A" if key == "AC" else FIELDS.get(key, ("", "1"))[1]
        orders = sorted({tuple(sorted(own, reverse=True)) for own in product(range(len(names)), repeat=ploidy)})
        labels = {"A": names[1:], "R": names, "G": [tuple(sorted(names[at] for at in own)) for own in orders]}
        words = text.split(",")
        if set(words) == {"."}:
            return []
        return [
            (key, *pair) for pair in zip(labels.get(number, range(len(words))), words, strict=True) if pair[1] != "."
        ]

    named = []
    for call in calls:
        marks = re.split(r"([/|])", call["GT"].replace("|.", "/."))  # bcftools drops that phase
        fields = [own for key in call.keys() - {"GT"} for own in values(key, call[key], len(marks) // 2 + 1)]
        named.append(([names[int(own)] if own.isdigit() else own for own in marks], sorted(fields)))
    entries = [own for entry in info if entry != "." for own in values(*entry.partition("=")[::2], 2)]
    return [*fixed, ref, sorted(names[1:]), quality, filters, sorted(entries), named]


@pytest.fixture
def tinier(tiny, monkeypatch):
    monkeypatch.setattr(merger, "BATCH_VALUES", 900)
    monkeypatch.setattr(genotypes, "DENSE_SLOTS", 100)
    monkeypatch.setattr(plan, "TASK_RECORDS", 50)


@pytest.fixture
def merged(tmp_path, imported):
    """Merge datasets or the texts of VCFs, and open the store. The overlap is in its attributes."""

    def run(*sources, **options):
        path = tmp_path / f"merged{len(list(tmp_path.glob('merged*')))}.zarr"
        overlap = zgeno.merge([imported(own) if isinstance(own, str) else own for own in sources], path, **options)
        return zgeno.open_dataset(path).assign_attrs(overlap)

    return run


@pytest.fixture
def lines(exported):
    """A dataset's records, with spaces between their columns."""
    return lambda ds: [own.replace("\t", " ") for own in exported(ds).read_text().splitlines() if own[0] != "#"]


@pytest.fixture
def oracle(tmp_path, peer):
    def run(*texts):
        paths = [tmp_path / f"oracle{number}.bcf" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.with_suffix(".vcf").write_text(text)
            peer("bcftools", "view", "-Ob", "-o", path, path.with_suffix(".vcf"))
            peer("bcftools", "index", "-f", path)
        return records_in(peer("bcftools", "merge", *paths))

    return run


@pytest.fixture
def plink(tmp_path, imported):
    """Import markers such as `1 rs1 100 ALT REF 012`, which end in each sample's count of ALT."""

    def run(name, *markers):
        rows = [marker.split() for marker in markers]
        codes = [sum({"0": 3, "1": 2, "2": 0, ".": 1}[own] << 2 * at for at, own in enumerate(row[5])) for row in rows]
        (tmp_path / f"{name}.bed").write_bytes(b"\x6c\x1b\x01" + bytes(codes))
        (tmp_path / f"{name}.bim").write_text("".join(" ".join([*row[:2], "0", *row[2:5]]) + "\n" for row in rows))
        (tmp_path / f"{name}.fam").write_text("".join(f"F {name}{at} 0 0 1 -9\n" for at in range(len(rows[0][5]))))
        return imported(tmp_path / f"{name}.bed")

    return run


@pytest.mark.parametrize(("seed", "ploidies"), [(0, (2,)), (1, (1, 2, 2)), (2, (2,))])
def test_as_bcftools(seed, ploidies, merged, exported, viewed, oracle, tinier):
    texts = [cohort_vcf(seed, name, SNPS + INDELS, ploidies=ploidies) for name in "abc"[: 2 + seed % 2]]
    found, expected = viewed(exported(merged(*texts, codecs=["compact", "archive", "portable"][seed]))), oracle(*texts)
    assert [record[:7] for record in found] == [record[:7] for record in expected]
    assert list(map(by_name, found)) == list(map(by_name, expected))


@pytest.mark.parametrize("seed", range(3))
def test_a_snp_and_an_indel_at_each_position(seed, merged, exported, viewed, oracle):
    texts = []
    for name in "abcd"[: 2 + seed]:
        head, *kinds = (
            cohort_vcf(seed + shift, name, own, contigs="1", samples=2) for shift, own in enumerate([[], SNPS, INDELS])
        )
        body = [row for text in kinds for row in text.splitlines(keepends=True) if row[0] != "#"]
        random.Random(name).shuffle(body)
        texts.append(head + "".join(sorted(body, key=lambda row: int(row.split()[1]))))
    found, expected = (list(map(by_name, own)) for own in (viewed(exported(merged(*texts))), oracle(*texts)))
    assert sorted(found, key=repr) == sorted(expected, key=repr)


@pytest.mark.parametrize("seed", range(3))
def test_repeated_records_pair_as_in_bcftools(seed, merged, exported, viewed, oracle):
    """For a position's later sites bcftools 1.16 counts the alleles of earlier ones too, so the first are compared."""
    choices = SNPS + INDELS + OTHERS * (seed > 0)
    texts = [cohort_vcf(seed, name, choices, (0, 1, 2, 3), positions=100, samples=1) for name in "abcd"[: 2 + seed]]
    found, expected = viewed(exported(merged(*texts))), oracle(*texts)
    sites = list(map(unextended, found))
    firsts = {record[:2]: unextended(record) for record in reversed(expected)}
    assert [site for site in firsts.values() if site not in sites] == []
    for number, text in enumerate(texts):  # and no call is lost or repeated
        calls = [
            [own for own in called(records, at) if own[1]] for records, at in ((found, number), (records_in(text), 0))
        ]
        assert sorted(calls[0]) == sorted(calls[1])


def change(ref, allele):
    """An allele without the bases that extending REF adds."""
    while allele.isalpha() and min(len(ref), len(allele)) > 1 and ref[-1] == allele[-1]:
        ref, allele = ref[:-1], allele[:-1]
    return f"{ref}>{allele}" if allele.isalpha() else allele


def called(records, sample):
    return [
        (record[:2], [change(record[3], own) for own in by_name(record)[-1][sample][0][::2] if own != "."])
        for record in records
    ]


def unextended(record):
    calls = [called([record], sample) for sample in range(len(record[-1]))]
    return record[2], sorted(change(record[3], alt) for alt in record[4].split(",")), record[5:7], calls


def merged_slowly(texts):
    """For inputs of one SNP at most at each position: the calls by place, with their values by allele."""
    calls = {}
    for number, text in enumerate(texts):
        for record in records_in(text):
            calls.setdefault(record[:2], {})[number] = by_name(record)[-1]
    return calls


@pytest.mark.parametrize("ploidies", [(1,), (1, 2, 3, 4)])
def test_any_ploidy_and_order(ploidies, merged, exported, tinier):
    texts = []
    for name, contigs in (("a", "12"), ("b", "21"), ("c", "32")):
        text = cohort_vcf(3, name, SNPS, ploidies=ploidies if name != "c" else (2,), contigs=contigs, positions=25)
        rows = text.splitlines(keepends=True)
        body = [row for row in rows if row[0] != "#"]
        texts.append("".join(rows[: -len(body)] + (random.Random(0).sample(body, len(body)) if name == "b" else body)))
    ds, expected = merged(*texts), merged_slowly(texts)
    found = records_in(exported(ds).read_text())
    assert [record[:2] for record in found] == sorted(expected, key=lambda place: (place[0], int(place[1])))
    for record in found:
        own = expected[record[:2]]
        ploidy = max(len(call[0]) for calls in own.values() for call in calls) // 2 + 1
        absent = [(list("/".join("." * ploidy)), [])] * 13
        assert by_name(record)[-1] == [call for number in range(3) for call in own.get(number, absent)]
    holders = [sorted(own) for own in expected.values()]
    assert ds.attrs["only_in"] == [holders.count([number]) for number in range(3)]
    assert [ds.attrs[key] for key in ("in_some", "in_all")] == [list(map(len, holders)).count(own) for own in (2, 3)]


@pytest.mark.parametrize("kind", KINDS)
def test_parts_by_sample_give_back_the_whole(kind, merged, tinier, monkeypatch):
    monkeypatch.setattr(plan, "pair_up", None)  # equal sites need no pairing
    calls = calls_of(kind, 100, 50)
    ds = dataset_of(calls).isel(variants=np.random.default_rng(0).permutation(100))
    width = 1 if kind == "phased" else 20
    whole = merged(*(ds.isel(samples=slice(start, start + width)) for start in range(0, 50, width)))
    np.testing.assert_array_equal(whole.call_genotype, ds.call_genotype)
    assert list(whole.variant_id.values) == list(ds.variant_id.values)


def test_every_field_survives(merged, imported, exported, viewed, tinier):
    ds = imported(random_vcf(0).replace("ID=DP,", "ID=D,").replace("DP", "D"))
    halves = [zgeno.select(ds, samples=list(ds.sample_id.values[own])) for own in (slice(12), slice(12, None))]
    assert viewed(exported(merged(halves[0], halves[1].compute()))) == viewed(exported(ds))


def test_site_columns(merged, lines, caplog):
    first = ["1 5 a;b A C 3 PASS DP=.;MQ=.;DB=0 GT 0/1", "1 6 . A C . . DP=2147483000;AC=1;AN=2 DP 4"]
    second = ["1 5 b;c;a A C 9 q10 DP=4;MQ=7 GT 1/1", "1 6 x A C . PASS DP=2147483000;AC=2;AN=4 DP 5"]
    with caplog.at_level(logging.INFO, merging.__name__):
        ds = merged(DECLARED + small_vcf(*first, samples="A"), DECLARED + small_vcf(*second, samples="B"))
    assert lines(ds) == [
        "1 5 a;b;c A C 9 q10 DP=4;MQ=7;AC=3;AN=4;DB=0 GT 0/1 1/1",
        "1 6 x A C . PASS DP=4294966000;AC=3;AN=6 DP 4 5",
    ]
    assert "2 sites: 2 in all inputs" in caplog.text


def test_records_of_different_extent_stay_apart(merged, lines):
    header = '##INFO=<ID=END,Number=1,Type=Integer,Description="">\n'
    first = small_vcf("1 5 . N <DEL> . . END=50 GT 0/1", "1 5 . AT GT . . . GT 0/1", samples="A")
    second = small_vcf(
        "1 5 . N <DEL> . . END=90 GT 1/1", "1 5 . N <DEL> . . END=50 GT 0/0", "1 5 . a g . . . GT 1", samples="B"
    )
    ds = merged(header + first, header + second)
    assert sorted(lines(ds)) == [
        "1 5 . AT GT . . . GT 0/1 1",
        "1 5 . N <DEL> . . END=50 GT 0/1 0/0",
        "1 5 . N <DEL> . . END=90 GT ./. 1/1",
    ]
    assert sorted(ds.variant_length.values) == [2, 46, 86]


def test_lists_of_doubtful_length(merged, lines):
    header = "".join(
        f'##FORMAT=<ID={key},Number={number},Type=Integer,Description="">\n'
        for key, number in (("AD", "."), ("LAA", "."), ("PL", "G"), ("X", "R"))
    )
    first = header + small_vcf("1 5 . A C . . . GT:X 0/1:1,2,3,4", samples="A")
    second = header + small_vcf("1 5 . A G . . . GT:AD:LAA:PL .:3,4:1:7,8,9", samples="B")
    assert lines(merged(first, second)) == [
        "1 5 . A C,G . . . GT:AD:LAA:PL:X 0/1:.:.:.:1,2,3,4 .:3,.,4:2:7,.,.,8,.,9:."
    ]
    with pytest.raises(InputError, match=r"dataset 2, 1:5: FORMAT/X .* --fields \^FORMAT/X"):
        merged(second, first)
    assert "call_X" not in merged(second, first, fields="^X")


def test_plink_alleles(merged, plink, lines):
    first = plink(
        "a", "1 s 1 G A 012", "1 m 2 0 A 000", "1 n 3 0 0 ...", "1 t 4 G A 012", "1 i 5 I D 012", "1 f 6 0 A 00."
    )
    second = plink(
        "b", "1 s 1 A G 01.", "1 m 2 A C 012", "1 n 3 T C 012", "1 t 4 A C 012", "1 i 5 D I 012", "1 f 6 G 0 222"
    )
    ds = merged(first, second)
    assert [line.replace(" . . . GT", "") for line in lines(ds)] == [
        "1 1 s A G 0/0 0/1 1/1 1/1 0/1 ./.",
        "1 2 m A C 0/0 0/0 0/0 1/1 0/1 0/0",
        "1 3 n C T ./. ./. ./. 0/0 0/1 1/1",
        "1 4 t A G,C 0/0 0/1 1/1 2/2 0/2 0/0",
        "1 5 i D I 0/0 0/1 1/1 1/1 0/1 0/0",
        "1 6 f A G 0/0 0/0 ./. 1/1 1/1 1/1",
    ]
    assert (ds.attrs["in_all"], ds.attrs["joined"], ds.attrs["swapped"]) == (6, 6, 4)
    assert list(ds.sample_sex.values) == [1] * 6


def test_a_vcf_decides_ref_for_plink(merged, plink, lines):
    array = plink("a", "1 s 1 A G 01", "1 i 2 A AT 01", "1 x 3 G A 01")
    calls = small_vcf("1 1 . A G . . . GT 0/1", "1 2 . A AT . . . GT 0/1", "1 3 . AC A . . . GT 0/1", samples="V")
    more = small_vcf("1 2 . AT A . . . GT 1/1", samples="W")
    assert [line.replace(" . . . GT", "") for line in lines(merged(array, calls, more))] == [
        "1 1 s A G 1/1 0/1 0/1 ./.",
        "1 2 i AT A,ATT 0/0 0/1 0/2 1/1",
        "1 3 . AC A ./. ./. 0/1 ./.",
        "1 3 x A G 0/0 0/1 ./. ./.",
    ]


@pytest.mark.parametrize(("alleles", "cause"), [("T C", "opposite strands"), ("0 T", "strands"), ("1 2", "share no")])
def test_strands_are_never_flipped(alleles, cause, merged, plink):
    other = plink("b", f"1 rs1 7 {alleles} 00", f"1 rs2 8 {alleles} 00")
    for first in (
        plink("a", "1 rs1 7 G A 01", "1 rs2 8 G A 01"),
        small_vcf(*(f"1 {at} . A G . . . GT 0 1" for at in (7, 8))),
    ):
        with pytest.raises(InputError, match=rf"At 1:7 \(rs1\), dataset 1 has A/G .*{cause}.* 2 such positions"):
            merged(first, other)


def test_markers_of_no_known_position_pair_only_by_a_unique_id(merged, plink, lines):
    shared = ["1 . 0 G A 0", "1 twice 0 G A 0", "1 twice 0 G A 0"]
    first = plink("a", "1 x 0 G A 1", "1 y -9 G A 2", "0 u 5 G A 0", *shared)
    second = plink("b", "1 z 0 G A 1", "1 y -9 A G 2", "0 v 5 G A 0", *shared)
    ds = merged(first, second)
    assert (ds.attrs["in_all"], ds.attrs["only_in"]) == (1, [5, 5])
    assert "1 0 y A G . . . GT 1/1 0/0" in lines(ds)
    assert merged(plink("c", *shared), plink("d", *shared)).attrs["in_all"] == 0


@pytest.mark.parametrize(
    ("one", "other"), [("chr1", "1"), ("23", "X"), ("MT", "chrM"), ("chrY", "24"), ("PAR1", "X"), ("Chr01", "1")]
)
def test_two_names_for_a_chromosome(one, other, merged):
    first, second = small_vcf(f"{one} 1 . A C . . . GT 0 1"), small_vcf(f"{other} 1 . A C . . . GT 0 1", samples="C D")
    with pytest.raises(InputError, match=f"'{one}' and dataset 2 on '{other}'.*rename the contigs"):
        merged(first, second)
    if one == "23":
        assert merged("##contig=<ID=X>\n" + first, second).sizes["variants"] == 2


def test_refusals_write_nothing(merged, tmp_path):
    first = "##contig=<ID=1,length=99>\n" + small_vcf("1 1 . AC A . . . GT 0 1")
    for second, message in (
        (small_vcf("1 1 . AT A . . . GT 0 1", samples="C D"), "At 1:1, .*REF alleles contradict.*bcftools norm"),
        (small_vcf("1 1 . A AC . . . GT 0 1", samples="B A"), "same samples.*zgeno concat"),
        (small_vcf("1 1 . A AC . . . GT 0 1", samples="B C"), "repeats 1 of the samples.*'B'"),
        ("##contig=<ID=1,length=98>\n" + small_vcf(samples="C D"), "length 98.*different reference genomes"),
    ):
        with pytest.raises(InputError, match=message):
            merged(first, second)
    assert not list(tmp_path.glob("*merged*"))


def test_inputs_without_records_or_samples(merged, lines):
    first, empty = small_vcf("1 1 . A C . . . GT 0/1 1"), small_vcf(samples="C")
    sites = HEADER + COLUMNS.removesuffix("\tFORMAT") + "\n1\t1\tx\tA\tG\t.\t.\t.\n"
    assert lines(merged(empty, first, sites)) == ["1 1 x A C,G . . . GT ./. 0/1 1"]
    assert merged(empty, small_vcf(samples="D")).call_genotype.shape[:2] == (0, 2)
    assert lines(merged(first)) == ["1 1 . A C . . . GT 0/1 1"]


def test_other_variables(merged, imported, stored, tinier):
    first = imported(small_vcf("1 1 . A C . . . GT 0 1", "1 2 . A C . . . GT 0 1")).assign(
        sample_age=("samples", [30, 40]),
        sample_site=("samples", ["x", "y"]),
        variant_score=("variants", [1, 2]),
        call_weight=(("variants", "samples"), [[1, 2], [3, 4]]),
        variant_cost=(("variants", "alleles"), [[1, 2], [3, 4]]),
    )
    second = imported(small_vcf("1 3 . A C . . . GT 0", "1 2 . A G . . . GT 1", samples="C")).assign(
        sample_age=("samples", [50]),
        variant_score=("variants", [3, 2]),
        call_weight=(("samples", "variants"), [[5, 6]]),
        variant_cost=(("variants", "alleles"), [[5, 6], [3, 7]]),
    )
    ds = merged(stored(first), second)
    assert (ds.sample_age.values.tolist(), ds.sample_site.values.tolist()) == ([30, 40, 50], ["x", "y", "."])
    assert (ds.variant_score.values.tolist(), ds.variant_score.dtype.kind) == ([1, 2, 3], "i")
    np.testing.assert_array_equal(ds.call_weight, [[1, 2, np.nan], [3, 4, 6], [np.nan, np.nan, 5]])
    np.testing.assert_array_equal(ds.variant_cost, [[1, 2, np.nan], [3, 4, 7], [5, 6, np.nan]])
    with pytest.raises(InputError, match="disagree on variant_score at 1:2: dataset 1 has 2 where dataset 2 has 9"):
        merged(first, second.assign(variant_score=("variants", [3, 9])))


def test_a_huge_site_costs_only_itself(merged, imported, monkeypatch):
    sizes = []
    batches = merger.Merger.batches

    def measured(*arguments):
        for batch in batches(*arguments):
            sizes.append(batch.fields["FORMAT/PL"].nbytes + batch.columns["variant_allele"].nbytes)
            yield batch

    monkeypatch.setattr(merger.Merger, "batches", measured)
    rest = [f"1 {at} . A C . . . GT:PL 0/1:1,0,2" for at in range(2, 300)]
    many = f"1 1 . A {','.join('A' + 'T' * size for size in range(1, 30))} . . . GT:PL 0/29:{','.join('7' * 465)}"
    long = f"1 1 . A A{'G' * 1_000_000} . . . GT:PL 1/1:3,2,1"
    ds = merged(DECLARED + small_vcf(long, *rest, samples="A"), DECLARED + small_vcf(many, *rest, samples="B"))
    assert ds.call_genotype[0].values.tolist() == [[1, 1], [0, 30]]
    assert sum(sizes) < 2_100_000  # the long allele as read and as merged, and 496 values of PL at only one site


def test_tasks_can_be_sent_to_other_processes(merged, imported, exported):
    def by_pickle(graph, keys, **options):
        return dask.get(pickle.loads(pickle.dumps(graph)), keys)

    sources = [imported(cohort_vcf(4, name, SNPS, positions=8)) for name in "ab"]
    sources = [own.assign(call_one=xr.ones_like(own.call_genotype_phased, float)) for own in sources]
    with dask.config.set(scheduler=by_pickle):
        ds = merged(*sources)
    assert exported(ds).read_text() == exported(merged(*sources)).read_text()


@pytest.mark.parametrize("part", ["PAR1", "XY", "25"])
def test_sites_that_only_one_input_sets_apart_from_x(part, merged, plink):
    split = plink("a", f"{part} p 100 G A 1", "X x 5000 G A 2")
    with pytest.raises(InputError, match=f"'{part}' and dataset 2 on 'X'.*merge-par"):
        merged(split, small_vcf("X 100 . A G . . . GT 0 1", "X 5000 . A G . . . GT 0 1"))
    assert merged(split, small_vcf("X 5000 . A G . . . GT 0 1")).attrs["in_all"] == 1
    assert merged(split, plink("b", f"{part} p 100 G A 0", "X x 5000 G A 1")).attrs["in_all"] == 2
