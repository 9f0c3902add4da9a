"""Other programs read zgeno's stores."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import zarr

import zgeno
from tests.conftest import need
from tests.twins import records_in
from tests.zoo import declaring, random_vcf, small_vcf
from zgeno import InputError, StoreError

# Zarr finds zgeno's codecs through its entry points, so this fails on any array that needs one.
WITHOUT_ZGENO = """
import sys
sys.modules["zgeno"] = None
import numpy, xarray
ds = xarray.open_zarr(sys.argv[1], mask_and_scale=False).compute()
arrays = {own.attrs.get("zgeno_name", name): own.values for name, own in ds.items()}
numpy.savez(sys.argv[2], **{name: own.tolist() if own.dtype.kind in "OT" else own for name, own in arrays.items()})
"""


def assert_same_bits(found, expected, name):
    if expected.dtype == object:
        assert found.tolist() == expected.tolist(), name
    else:
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes()), name


def test_zarr_reads_every_array_of_a_compact_store(imported, tmp_path, tiny):
    ds = imported(random_vcf(5).replace("\tDB\t", "\tDB;NEW=1\t")).compute()
    root = zarr.open_group(tmp_path / "imported0.zarr", mode="r")
    arrays = {own.attrs.get("zgeno_name", name): own for name, own in [*root.arrays(), *root["zgeno"].arrays()]}
    assert len(arrays) > 50
    for name in ds.variables.keys() - {"samples"}:
        assert_same_bits(arrays[name][:], ds[name].values, name)


@pytest.mark.parametrize("options", [{"codecs": "portable"}, {"zarr_format": 2}, {"compressor": "gzip:1"}])
def test_a_portable_store_opens_without_zgeno(options, imported, tmp_path, tiny):
    ds = imported(random_vcf(6))
    zgeno.save(ds, tmp_path / "copy", **options)
    subprocess.run([sys.executable, "-c", WITHOUT_ZGENO, tmp_path / "copy", tmp_path / "read.npz"], check=True)
    found = dict(np.load(tmp_path / "read.npz"))
    if "zarr_format" in options:
        np.testing.assert_array_equal(found.pop("call_genotype_mask"), ds.call_genotype < 0)
        with pytest.raises(StoreError, match="Zarr v2 copy"):
            zgeno.open_dataset(tmp_path / "copy")
        zgeno.save(ds, tmp_path / "copy", overwrite=True)
    assert {"call_genotype", "call_PL", "variant_allele", "variant_DB"} <= set(found)
    for name in found.keys() - {"region_index"}:
        assert_same_bits(found[name], ds[name].values, name)


@pytest.mark.parametrize("compressor", ["blosc:9", "zstd", "gzip", "zlib", "bz2", "lzma:1", "lz4"])
@pytest.mark.filterwarnings("ignore:Numcodecs codecs are not in the Zarr version 3")
def test_each_compressor_and_each_change_of_profile(compressor, imported, stored, exported, tmp_path):
    ds = imported(random_vcf(7, 20, 5))
    portable = stored(stored(ds, codecs="archive"), compressor=compressor)
    assert exported(stored(portable)).read_text() == exported(ds).read_text()
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "stored1.zarr").call_PL, ds.call_PL)
    assert zgeno.info(tmp_path / "stored1.zarr")["codecs"] == "portable"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"codecs": "archiv"}, "Did you mean 'archive'"),
        ({"compressor": "pickle"}, "Unknown compressor"),
        ({"compressor": "gzip:12"}, "from 1 to 9"),
        ({"codecs": "archive", "zarr_format": 2}, "for portable stores"),
    ],
)
def test_a_wrong_choice_of_codecs(options, message, imported, stored):
    with pytest.raises(InputError, match=message):
        stored(imported(random_vcf(7, 2, 2)), **options)


def test_zarr_opens_an_archive_but_never_reads_a_residual_as_values(gatk, imported, tmp_path):
    ds = imported(gatk, codecs="archive")
    root = zarr.open_group(tmp_path / "imported0.zarr", mode="r")
    np.testing.assert_array_equal(root["call_genotype"][:], ds.call_genotype)
    assert "call_PL" not in root
    with pytest.raises(StoreError, match="Only zgeno"):
        root["zgeno/call_PL"][:]


def without_missing(records):
    """vcztools cannot tell a missing value from an absent one, and prints three decimals."""

    def rounded(text):
        return [
            round(float(word), 2) if word.strip(".") and not word.strip("-+.0123456789e") else word
            for word in text.split(",")
        ]

    def known(pairs):
        return {key: rounded(value) for key, value in pairs if value.strip(".,/|")}

    return [
        (
            *record[:5],
            record[6],
            known(entry.partition("=")[::2] if "=" in entry else (entry, "1") for entry in record[7] if entry != "."),
            [known(call.items()) for call in record[8]],
        )
        for record in records
    ]


def vcztools_view(*arguments):
    if sys.version_info >= (3, 12):
        pytest.skip("vcztools installs only on Python 3.11")
    need(shutil.which("vcztools"), "vcztools")
    return records_in(
        subprocess.run(["vcztools", "view", *arguments], check=True, capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize("profile", ["compact", "portable"])
def test_vcztools_gives_the_sources_records(profile, gatk, imported, viewed, tmp_path, monkeypatch):
    monkeypatch.setattr(zgeno.variants.schema, "chunk_shape", lambda *sizes: (100, 40))
    names = ",".join(imported(gatk, codecs=profile).sample_id.values[[90, 3, 41]])
    for options in ([], ["-r", "20:13000000-16400000", "-s", names]):
        theirs = without_missing(vcztools_view(*options, tmp_path / "imported0.zarr"))
        expected = without_missing(viewed(gatk, *options))
        assert len(theirs) == len(expected) > 50
        for found, wanted in zip(theirs, expected, strict=True):
            assert (*found[:6], found[7]) == (*wanted[:6], wanted[7])
            assert found[6].pop("culprit") == wanted[6].pop("culprit")
            assert found[6] == {key: pytest.approx(value, abs=0.011, rel=1e-5) for key, value in wanted[6].items()}


def test_vcztools_reads_a_store_that_has_a_real_minus_one(imported, tmp_path):
    imported(
        declaring("INFO/CIPOS:2:Integer")
        + small_vcf("1 1 . A C . . CIPOS=-1,2 GT 0/1 0/0", "1 2 . A C . . . GT 0/1 0/0")
    )
    assert [record[7] for record in vcztools_view(tmp_path / "imported0.zarr")] == [["CIPOS=.,2"], ["."]]


SGKIT = """
import sys, numpy, sgkit
ds = sgkit.load_dataset(sys.argv[1])
counts = sgkit.variant_stats(ds).variant_allele_count.values
numpy.savez(sys.argv[2], counts=counts, depths=ds.call_AD.values, names=ds.sample_id.values.astype(str))
"""


def test_sgkit_opens_a_version_2_copy(gatk, imported, tmp_path):
    need(python := os.environ.get("SGKIT_PYTHON"), "the Python of an environment with sgkit (set SGKIT_PYTHON)")
    ds = imported(gatk)
    zgeno.save(ds, tmp_path / "copy", zarr_format=2)
    subprocess.run([python, "-c", SGKIT, tmp_path / "copy", tmp_path / "read.npz"], check=True)
    found = np.load(tmp_path / "read.npz")
    np.testing.assert_array_equal(found["counts"], zgeno.allele_frequencies(ds).variant_allele_count)
    np.testing.assert_array_equal(found["depths"], ds.call_AD)
    assert found["names"].tolist() == ds.sample_id.values.tolist()
