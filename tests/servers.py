"""Servers on loopback for the tests and the benchmarks."""

import http.client
import os
import random
import socket
import ssl
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

KEY, SECRET = "dummy-key-id", "dummy-secret-value"


def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@contextmanager
def running_minio(folder):
    """Start MinIO, point this process's AWS settings and its children's at it alone, and give its endpoint.

    It speaks TLS if the folder has `certs/public.crt` and `certs/private.key`.
    """
    address, certificate = f"127.0.0.1:{closed_port()}", folder / "certs/public.crt"
    endpoint = f"{'https' if certificate.exists() else 'http'}://{address}"
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_S3"))} | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": endpoint,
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
            _wait_for(server, f"{endpoint}/minio/health/cluster", certificate if certificate.exists() else None)
            yield endpoint
        finally:
            server.kill()


def _wait_for(server, url, certificate):
    deadline = time.monotonic() + 60
    trusting = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
    while True:
        try:
            urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting).open(url, timeout=5).close()
            return
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Server(ThreadingHTTPServer):
    """Serves on loopback for the length of a `with`."""

    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up once it has the bytes that it wanted."""


@dataclass
class Request:
    method: str
    path: str
    began: float
    fault: str | None
    answered: float = float("inf")
    bytes: int = 0


class Proxy(Server):
    """Stands before the running MinIO. It notes each request, delays it, and fails a share of them."""

    FAULTS = ("500", "503", "dropped", "answer lost", "answer cut")

    def __init__(self, delay=0.0, failing=0.0):
        super().__init__(_Forwarder)
        self.delay, self.failing, self.requests, self.random = delay, failing, [], random.Random(0)
        self.upstream = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
        self.options = {"endpoint_url": self.url}

    def taken(self):
        """The requests since the last call."""
        requests, self.requests = self.requests, []
        return requests


def round_trips(requests):
    """The longest chain of requests in which each began after the one before was answered."""
    trips, free = 0, 0.0
    for request in sorted(requests, key=lambda request: request.answered):
        if request.began >= free:
            trips, free = trips + 1, request.answered
    return trips


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        proxy = self.server
        fault = proxy.random.choice(proxy.FAULTS) if proxy.random.random() < proxy.failing else None
        proxy.requests.append(request := Request(self.command, self.path, time.monotonic(), fault))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(proxy.delay)
        self.close_connection = bool(fault)
        if fault in ("500", "503"):
            self.send_error(int(fault))
        elif fault != "dropped":
            self._relay(request, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def _relay(self, request, body):
        upstream = http.client.HTTPConnection(self.server.upstream)
        upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
        response = upstream.getresponse()
        data = response.read()
        upstream.close()
        request.answered, request.bytes = time.monotonic(), len(data)
        if request.fault == "answer lost":
            return
        headers = {key: value for key, value in response.getheaders() if key not in ("Transfer-Encoding", "Connection")}
        self.send_response_only(response.status)
        for key, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(key, value)
        if request.fault:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if request.fault else data)

    def log_message(self, *_):
        """The proxy keeps its own list."""
