"""S3 and a web server over TLS, with a certificate that only these tests trust."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import zgeno
from tests.conftest import need
from tests.servers import running_minio
from tests.zoo import random_vcf
from zgeno.store.locations import Location


def test_stores_are_written_and_read_over_tls_only_if_the_certificate_is_trusted(peer, imported, tmp_path):
    need(shutil.which("minio"), "minio (conda-forge's minio-server)")
    (tmp_path / "certs").mkdir()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    peer("openssl", *request.split(), "-keyout", "private.key", "-out", "public.crt", cwd=tmp_path / "certs")
    ds, certificate = imported(random_vcf(0, 20, 4), fields="GT"), str(tmp_path / "certs/public.crt")
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::safe/*"}
    with running_minio(tmp_path) as endpoint:
        trusting = {"endpoint_url": endpoint, "client_kwargs": {"verify": certificate}}
        fs = Location.of("s3://safe", trusting).fs
        fs.mkdir("safe")
        fs.call_s3(
            "put_bucket_policy", Bucket="safe", Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        )
        zgeno.save(ds, "s3://safe/a.zip", storage_options=trusting)
        assert zgeno.open_dataset("s3://safe/a.zip", storage_options=trusting).equals(ds)
        for url, variable in ("s3://safe/a.zip", "AWS_CA_BUNDLE"), (f"{endpoint}/safe/a.zip", "SSL_CERT_FILE"):
            with pytest.raises(zgeno.StoreError, match=f"No secure connection.*{variable}"):
                zgeno.verify(url, storage_options={"endpoint_url": endpoint})
            command = [sys.executable, "-m", "zgeno", "verify", url]
            subprocess.run(command, env=os.environ | {variable: certificate}, check=True)
