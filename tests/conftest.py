import gzip
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest
import s3fs

import zgeno
from tests.servers import running_minio
from tests.twins import records_in
from tests.zoo import write_bgzip
from zgeno.store import scanning
from zgeno.variants import parts, schema, tiles
from zgeno.variants.formats import dataset, plink, vcf, vcf_fields

PUBLIC_DATA = Path(os.environ.get("ZGENO_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
DEBIAN_EXAMPLES = Path("/usr/share/doc")


def need(found, what):
    """Skip without a peer or a public file, except in CI, where a skip would hide a broken check."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def public():
    need(PUBLIC_DATA.is_dir(), "the public test files (set ZGENO_TEST_DATA)")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def peer():
    def run(program, *arguments, cwd=None):
        need(shutil.which(program), program)
        return subprocess.run(
            [program, *map(str, arguments)], check=True, capture_output=True, text=True, cwd=cwd
        ).stdout

    return run


@pytest.fixture(scope="session")
def viewed(peer):
    """The records that bcftools reads from a file."""
    return lambda path, *options: records_in(peer("bcftools", "view", *options, path))


@pytest.fixture(scope="session")
def thousand_genomes():
    path = DEBIAN_EXAMPLES / "shapeit4/examples/test/reference.vcf.gz"
    need(path.exists(), "Debian's shapeit4-example")
    return path


@pytest.fixture(scope="session")
def gatk(public, peer, tmp_path_factory):
    """A real file with AD, DP, GQ and PL, indexed, since bcftools otherwise needs its contigs declared."""
    data = gzip.decompress((public / "vcf/real/gatk_100_samples.vcf.gz").read_bytes())
    path = write_bgzip(tmp_path_factory.mktemp("gatk") / "gatk.vcf.gz", data, 60_000)
    peer("tabix", path)
    return path


@pytest.fixture(scope="session")
def mouse(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("mouse"), DEBIAN_EXAMPLES / "gemma/example"
    need((source / "mouse_hs1940.bed.gz").exists(), "Debian's gemma-doc")
    for suffix in plink.SUFFIXES:
        (folder / f"mouse{suffix}").write_bytes(gzip.decompress((source / f"mouse_hs1940{suffix}.gz").read_bytes()))
    return folder / "mouse.bed"


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The URL of a new bucket on a MinIO of this run's own. The environment holds its keys and its endpoint."""
    need(shutil.which("minio"), "minio (conda-forge's minio-server)")
    with running_minio(tmp_path_factory.mktemp("minio")):
        bucket = f"test-{uuid.uuid4().hex[:12]}"
        s3fs.S3FileSystem(skip_instance_cache=True).mkdir(bucket)
        yield f"s3://{bucket}"


@pytest.fixture
def tiny(monkeypatch):
    """Shrink every budget, so that small inputs cross chunks, pieces, batches and spills."""
    monkeypatch.setattr(schema, "chunk_shape", lambda *sizes: (37, 23))
    monkeypatch.setattr(scanning, "PIECE_BYTES", 1000)
    monkeypatch.setattr(scanning, "_RANGE_BYTES", (1500, 1500))
    monkeypatch.setattr(tiles, "SPILL_BYTES", 400)
    monkeypatch.setattr(parts, "BLOCK_CARRIERS", 300)
    monkeypatch.setattr(vcf, "BATCH_ENTRIES", 150)
    monkeypatch.setattr(vcf, "BATCH_SITE_BYTES", 400)
    monkeypatch.setattr(vcf, "BATCH_FIELD_BYTES", 3000)
    monkeypatch.setattr(vcf_fields, "_ROOM_VALUES", 200)
    monkeypatch.setattr(dataset, "BATCH_VALUES", 3000)
    monkeypatch.setattr(plink, "BATCH_CALLS", 500)


@pytest.fixture
def imported(tmp_path):
    """Import files, or the text of a VCF, and open the store."""

    def run(source, **options):
        number = len(list(tmp_path.glob("imported*.zarr")))
        if isinstance(source, str):
            text, source = source, tmp_path / f"imported{number}.vcf"
            source.write_bytes(text.encode())
        zgeno.import_variants(source, tmp_path / f"imported{number}.zarr", **options)
        return zgeno.open_dataset(tmp_path / f"imported{number}.zarr")

    return run


@pytest.fixture
def exported(tmp_path):
    """Export a dataset to a new file."""

    def run(ds, suffix=".vcf", **options):
        path = tmp_path / f"exported{len(list(tmp_path.glob('exported*')))}{suffix}"
        zgeno.export(ds, path, **options)
        return path

    return run


@pytest.fixture
def stored(tmp_path):
    """Save a dataset and open the store."""

    def run(ds, **options):
        path = tmp_path / f"stored{len(list(tmp_path.glob('stored*')))}.zarr"
        zgeno.save(ds, path, **options)
        return zgeno.open_dataset(path)

    return run


@pytest.fixture
def piped():
    """Gives a path from which some lines can be read once, as a shell's `<(...)` does."""
    reading, writing = os.pipe()

    def fill(lines):
        with open(writing, "w") as file:
            print(*lines, sep="\n", file=file)
        return f"/dev/fd/{reading}"

    yield fill
    os.close(reading)
