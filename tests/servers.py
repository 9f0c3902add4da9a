"""Servers on loopback for the tests and the benchmarks."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from unittest import mock

KEY, SECRET = "dummy-key-id", "dummy-secret-value"


def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@contextmanager
def running_minio(folder):
    """Start MinIO, point this process's AWS settings and its children's at it alone, and give its endpoint."""
    address = f"127.0.0.1:{closed_port()}"
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_S3"))} | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    own = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", "--quiet", "--address", address, "--certs-dir", folder / "certs", folder / "data"]
    with (
        mock.patch.dict(os.environ, settings, clear=True),
        subprocess.Popen(command, env=settings | own, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            _wait_for(server, f"http://{address}/minio/health/cluster")
            yield f"http://{address}"
        finally:
            server.kill()


def _wait_for(server, url):
    deadline = time.monotonic() + 60
    while True:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
            return
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
