"""Stores, inputs and results on S3, on web servers and in zip files."""

import gzip
import json
import logging
import shutil
import time
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import dask
import numpy as np
import pandas as pd
import pytest

import zgeno
from tests.servers import KEY, SECRET, Proxy, Server, closed_port, round_trips
from tests.store.roots import reseal
from tests.zoo import random_vcf, write_bgzip, write_plink
from zgeno import CorruptChunkError, StoreError
from zgeno.cli.main import run
from zgeno.store import manifest, streams, zipped
from zgeno.store.locations import Location
from zgeno.store.outputs import Outputs
from zgeno.variants import schema
from zgeno.variants.simulation import simulate_cohort


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Inputs, and stores of 12 stripes and 3 tiles."""
    home = tmp_path_factory.mktemp("home")
    cohort = simulate_cohort(samples=60, chromosomes=3, variants_each=200, seed=0)
    with open(home / "cohort.vcf", "wb") as file:
        cohort.write_vcf(file)
    write_bgzip(home / "cohort.vcf.gz", (home / "cohort.vcf").read_bytes(), 20_000)
    (home / "plain.vcf.gz").write_bytes(gzip.compress((home / "cohort.vcf").read_bytes()))
    write_plink(home / "plink", cohort.calls.astype(np.int8))
    pd.DataFrame(cohort.samples).to_csv(home / "traits.tsv", sep="\t", index=False)
    (home / "some.txt").write_text("\n".join(cohort.samples["sample"][:20]))
    (home / "others.txt").write_text("\n".join(cohort.samples["sample"][20:]))
    (home / "fields.vcf").write_text(random_vcf(2, 60, 8))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "chunk_shape", lambda *sizes: (50, 20))
        zgeno.import_variants(home / "cohort.vcf", home / "cohort.zarr")
        zgeno.import_variants(home / "fields.vcf", home / "fields.zarr", fields="FORMAT/DP,FORMAT/AD,FORMAT/PL")
        patch.setattr(manifest, "PAGE_ENTRIES", 12)
        zgeno.import_variants(home / "cohort.vcf", home / "paged.zarr")
    for store in home.glob("*.zarr"):
        reseal(store)
    with zipfile.ZipFile(home / "cohort.zip", "w") as archive:
        for path in (home / "cohort.zarr").rglob("*"):
            archive.write(path, path.relative_to(home / "cohort.zarr"))
    shutil.make_archive(home / "deflated", "zip", home, "cohort.zarr")
    return home


@pytest.fixture(scope="module")
def public(s3, home):
    """A copy of `home` on S3 that anyone may read, but not list."""
    place = Location.of(f"{s3}/public")
    place.fs.put(f"{home}/", place.path, recursive=True)
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{place.path}/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    place.fs.call_s3("put_bucket_policy", Bucket=s3.removeprefix("s3://"), Policy=policy)
    return place.name


def text_of(store, folder, storage_options=None, **selection):
    ds = zgeno.select(zgeno.open_dataset(store, storage_options=storage_options), **selection)
    zgeno.export(ds, folder / "text.vcf", overwrite=True)
    return (folder / "text.vcf").read_text()


def main_job(inputs, out):
    return [
        f"import {inputs}/cohort.vcf.gz -o {out}/a.zarr",
        f"verify {out}/a.zarr",
        f"freq {out}/a.zarr -o {out}/results/freq.tsv",
        f"kinship {out}/a.zarr -o {out}/results/kinship.tsv",
        f"pca {out}/a.zarr -k 2 --no-plots -o {out}/results/pca",
        f"gwas {out}/a.zarr --pheno {inputs}/traits.tsv --trait height --no-plots -o {out}/results/gwas",
        f"export {out}/a.zarr -o {out}/results/a.vcf.gz",
    ]


def other_jobs(inputs, out):
    return [
        f"info {out}/a.zarr",
        f"copy {out}/a.zarr -S {inputs}/some.txt --codecs portable -o {out}/some.zarr",
        f"copy {out}/a.zarr -S {inputs}/others.txt -o {out}/others.zip",
        f"merge {out}/some.zarr {out}/others.zip -o {out}/merged.zarr",
        f"import {inputs}/plain.vcf.gz -o {out}/spooled.zarr",
        f"concat {out}/merged.zarr {out}/spooled.zarr -o {out}/twice.zarr",
        f"export {out}/twice.zarr -o {out}/results/twice.bcf",
        f"import {inputs}/plink.bed -o {out}/plink.zarr",
        f"export {out}/plink.zarr -o {out}/results/plink.bed",
    ]


def run_all(lines, *options):
    for line in lines:
        assert run([*line.split(), *options]) == 0, line


def assert_same_results(out, expected, folder):
    place = Location.of(f"{out}/results")
    place.fs.get(f"{place.path}/", str(folder), recursive=True)
    assert sorted(path.name for path in folder.iterdir()) == sorted(path.name for path in expected.iterdir())
    for path in expected.iterdir():
        if path.suffix == ".tsv":
            tables = (pd.read_csv(own, sep="\t") for own in (folder / path.name, path))
            pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-5)
        else:
            assert (folder / path.name).read_bytes() == path.read_bytes(), path.name


def test_every_command_gives_the_local_results_while_a_tenth_of_requests_fail(s3, home, public, tmp_path):
    run_all(main_job(home, tmp_path) + other_jobs(home, tmp_path))
    with Proxy(failing=0.1) as proxy:
        out = f"{s3}/failing"
        run_all(main_job(public, out) + other_jobs(public, out), "--storage-option", f"endpoint_url={proxy.url}")
    assert {request.fault for request in proxy.requests} == {None, *Proxy.FAULTS}
    assert_same_results(out, tmp_path / "results", tmp_path / "fetched")
    stored = b"".join(Location.of(out).fs.cat(f"{out}/**/zarr.json").values())
    assert b"generation" in stored and SECRET.encode() not in stored and KEY.encode() not in stored


def test_the_main_job_on_two_worker_processes_gives_the_local_results(s3, home, public, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    from tests.stats.clusters import fetched_sizes

    monkeypatch.setattr(schema, "chunk_shape", lambda *sizes: (200, 30))
    run_all(main_job(home, tmp_path))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster:
        run_all(main_job(public, f"{s3}/cluster"), "--scheduler", cluster.scheduler_address)
        bulky = ["export {} -o {}.vcf", "export {} -o {}.bed", "freq {} -o {}.tsv", "copy {} -o {}.zip"]
        with Client(cluster) as client, fetched_sizes(client) as sizes, monkeypatch.context() as patch:
            patch.delattr(Outputs, "open")  # so the client can write nothing
            run_all(line.format(f"{s3}/cluster/a.zarr", f"{s3}/bulk") for line in bulky)
        with monkeypatch.context() as patch:
            patch.delattr(streams, "blocks_of")  # nor can it read a stream
            run_all([f"import {public}/plain.vcf.gz -o {s3}/spooled.zarr"], "--scheduler", cluster.scheduler_address)
    assert text_of(f"{s3}/spooled.zarr", tmp_path) == text_of(home / "cohort.zarr", tmp_path)
    assert sum(sizes) < 0.1 * Location.of(f"{s3}/bulk.vcf").size()
    assert Location.of(f"{s3}/bulk.vcf").read().decode() == text_of(f"{s3}/bulk.zip", tmp_path)
    assert_same_results(f"{s3}/cluster", tmp_path / "results", tmp_path / "fetched")


@pytest.mark.parametrize("name", ["cohort.zarr", "cohort.zip", "deflated.zip"])
def test_a_store_reads_alike_from_anywhere(name, home, public, tmp_path, monkeypatch):
    monkeypatch.setattr(zipped, "_TAIL_BYTES", 1000)
    expected = text_of(home / "cohort.zarr", tmp_path)
    assert text_of(home / name, tmp_path) == expected
    with Proxy(failing=0.1) as proxy:
        anonymous = {"anon": True, **proxy.options}
        assert text_of(f"{public}/{name}", tmp_path, anonymous) == expected
        web = f"{proxy.url}/{public.removeprefix('s3://')}/{name}?token=a%2Fb"
        proxy.taken()
        assert text_of(web, tmp_path, anonymous) == expected
        assert zgeno.verify(web) == zgeno.verify(home / "cohort.zarr")
    assert {request.path.partition("?")[2] for request in proxy.requests} == {"token=a%2Fb"}


def test_a_web_server_without_ranges_serves_inputs_and_stores_but_takes_none(home, tmp_path):
    expected = text_of(home / "cohort.zarr", tmp_path)
    with Server(partial(SimpleHTTPRequestHandler, directory=home)) as server:
        for name in ("cohort.vcf.gz", "plain.vcf.gz"):
            zgeno.import_variants(f"{server.url}/{name}", tmp_path / "s.zarr", overwrite=True)
            assert text_of(tmp_path / "s.zarr", tmp_path) == expected
        assert text_of(f"{server.url}/cohort.zip", tmp_path) == expected
        with pytest.raises(StoreError, match="does not exist"):
            zgeno.info(f"{server.url}/none.zarr")
        for write in (zgeno.save, partial(zgeno.export, format="vcf")):
            with pytest.raises(StoreError, match="read-only"):
                write(zgeno.open_dataset(home / "cohort.zarr"), f"{server.url}/new")


def test_a_failed_import_removes_only_its_own_objects(s3, home, tmp_path):
    (tmp_path / "bad.vcf").write_text("not a VCF\n")
    zgeno.import_variants(home / "fields.vcf", f"{s3}/names/run[1].zarr")
    Location.of(s3).fs.mkdir(bucket := f"{s3}-empty")
    for url in f"{s3}/names/run*", bucket:
        with pytest.raises(zgeno.InputError):
            zgeno.import_variants(tmp_path / "bad.vcf", url)
    assert Location.of(bucket).fs.ls(bucket) == []
    assert zgeno.verify(f"{s3}/names/run[1].zarr")["objects"] == len(Location.of(s3).fs.find(f"{s3}/names"))


@pytest.mark.parametrize("old", [b"", b"old"])
def test_a_failed_upload_leaves_the_old_set_of_files_or_none(old, s3, tmp_path, monkeypatch):
    folder = Location.of(f"{s3}/{tmp_path.name}")
    urls, put = [f"{folder.name}/a.{own}" for own in ("bed", "bim", "fam")], folder.fs.put_file

    def write(data):
        with Outputs(urls, True, None) as outputs:
            for url in urls:
                with outputs.open(url) as file:
                    file.write(data)

    def failing(local, path):
        if "a.bim" in path:
            raise ConnectionResetError
        put(local, path)

    def held():
        return {f"s3://{path}": folder.fs.cat_file(path) for path in folder.fs.find(folder.path)}

    if old:
        write(old)
    with monkeypatch.context() as patch, pytest.raises(ConnectionResetError):
        patch.setattr(folder.fs, "put_file", failing)
        write(b"new")
    assert held() == dict.fromkeys(urls if old else [], old)
    write(b"new")
    assert held() == dict.fromkeys(urls, b"new")


def test_a_zip_that_is_absent_or_cut_short_says_so(home, tmp_path):
    with pytest.raises(StoreError, match="does not exist"):
        zgeno.info(tmp_path / "s.zip")
    (tmp_path / "s.zip").write_bytes((home / "cohort.zip").read_bytes()[:-100])
    with pytest.raises(StoreError, match="not a zip file, or is damaged"):
        zgeno.info(tmp_path / "s.zip")


@pytest.mark.parametrize("data", [None, b"", b"other bytes"])
def test_a_damaged_chunk_on_s3_is_named(data, s3, home):
    place = Location.of(f"{s3}/damaged.zarr")
    place.fs.put(f"{home}/fields.zarr/", place.path, recursive=True)
    chunk = place / "call_genotype/c.1.0.0"
    chunk.remove() if data is None else chunk.write(data)
    for read in (zgeno.open_dataset(place.name).call_genotype.load, partial(zgeno.verify, place.name)):
        with pytest.raises(CorruptChunkError, match=r"call_genotype/c\.1\.0\.0"):
            read()


@pytest.mark.parametrize("command", ["info {url}", "import {vcf} -o {url}", "freq {store} -o {url}.tsv"])
@pytest.mark.parametrize(
    ("url", "option", "expected"),
    [
        ("{s3}/x.zarr", "key=wrong-hush", "credentials"),
        ("{s3}/x.zarr", "secret=wrong-hush", "credentials"),
        ("{s3}/x.zarr", "anon=true", "denied"),
        ("{s3}/x.zarr", "endpoint_url=http://127.0.0.1:{port}", "Cannot reach http://127.0.0.1"),
        ("{s3}/x.zarr", "endpoint_url=http://me:hush@127.0.0.1:{port}", "cannot hold credentials"),
        ("{s3}/x.zarr", "sceret=hush", "sceret"),
        ("{s3}-absent/x.zarr", "anon=false", "-absent does not exist"),
        ("s3://me:hu/sh-hush@bucket/x.zarr", "anon=false", "cannot hold credentials"),
        ("http://me:hush/hush@127.0.0.1:{port}/x.zarr", "anon=false", "percent-encoded"),
        ("http://127.0.0.1:{port}/x.zarr", "headers=Authorization: hush", "JSON object"),
        ("{s3}/x.zarr", "key=hush\r", "control code"),
        ("http://me:hush@127.0.0.1:{port}/x.zarr?token=hush", "anon=false", "Cannot reach|read-only"),
    ],
)
def test_a_mistake_gives_one_short_line_soon_with_no_secret(command, url, option, expected, s3, home, capsys, caplog):
    caplog.set_level(logging.INFO)
    words = command.format(url=url, vcf=home / "cohort.vcf", store=home / "cohort.zarr").split()
    options = [f"--storage-option={own}" for own in (f"key={KEY}", f"secret={SECRET}", option)]
    began = time.monotonic()
    assert run([word.format(s3=s3, port=closed_port()) for word in words + options]) == 1
    assert time.monotonic() - began < 10
    (line,) = capsys.readouterr().err.splitlines()
    assert any(own in line for own in expected.split("|")) and len(line) < 250
    assert not any(secret in line + caplog.text for secret in ("hush", KEY, SECRET))


def test_absent_credentials_suggest_anonymous_access(public, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(StoreError, match=r"no credentials.*anon=true"):
        zgeno.info(f"{public}/cohort.zarr", storage_options={"skip_instance_cache": True})
    assert zgeno.info(f"{public}/cohort.zarr", storage_options={"s3": {"anon": True}})["samples"] == 60


@pytest.mark.parametrize(("name", "region"), [("cohort", "2:1-20000"), ("paged", "2:1-20000"), ("fields", "2")])
def test_opening_takes_three_requests_and_a_region_three_round_trips(name, region, home, public, tmp_path):
    expected = text_of(home / f"{name}.zarr", tmp_path, regions=region)
    assert expected.splitlines()[-1].startswith("2\t")
    with Proxy() as proxy:
        ds = zgeno.open_dataset(f"{public}/{name}.zarr", storage_options=proxy.options)
        time.sleep(0.2)
        assert len(proxy.taken()) <= 3
        proxy.delay = 0.5
        zgeno.export(zgeno.select(ds, regions=region), tmp_path / "region.vcf")
    assert (tmp_path / "region.vcf").read_text() == expected
    paths = [request.path for request in proxy.requests]
    assert round_trips(proxy.requests) <= 3, paths
    assert len(set(paths)) == len(paths)
    assert name == "fields" or sum("/call_genotype/" in path for path in paths) == 3


@pytest.mark.parametrize(
    "scan",
    [
        lambda ds, folder: zgeno.export(ds, folder / "all.vcf"),
        lambda ds, folder: zgeno.kinship(ds),
        lambda ds, folder: zgeno.allele_frequencies(ds).variant_allele_count.values,
        lambda ds, folder: ds.variant_position.values,
    ],
    ids=["export", "kinship", "frequencies", "dask"],
)
def test_scans_read_ahead_and_fetch_each_chunk_once(scan, public, tmp_path):
    with Proxy() as proxy, dask.config.set(num_workers=1):
        ds = zgeno.open_dataset(f"{public}/cohort.zarr", storage_options=proxy.options)
        proxy.delay = 0.4  # longer than a busy machine takes to send a round of requests
        scan(ds, tmp_path)
    paths = [request.path for request in proxy.requests if "/c." in request.path]
    assert len(set(paths)) == len(paths) >= 12
    scanned = "/call_genotype/" if any("/call_genotype/" in path for path in paths) else "/variant_position/"
    assert round_trips([request for request in proxy.requests if scanned in request.path]) <= 8
