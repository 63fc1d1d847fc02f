"""MinIO, for S3."""

import json
import secrets
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from . import process, programs
from .process import LOOPBACK, ServerError
from .s3_client import S3Client

# MinIO counts what a bucket holds only now and then, but refuses at once a write of this size.
QUOTA_BYTES = 1 << 20


def start(folder: Path) -> dict[str, str]:
    [port] = process.free_ports(1)
    server = {
        "endpoint": f"http://{LOOPBACK}:{port}",
        "access_key": secrets.token_hex(10).upper(),
        "secret_key": secrets.token_hex(20),
        "region": "us-east-1",
        "bucket": "data",
        "full_bucket": "full",
    }
    env = {
        "MINIO_ROOT_USER": server["access_key"],
        "MINIO_ROOT_PASSWORD": server["secret_key"],
        "MINIO_SITE_REGION": server["region"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "HOME": str(folder),
    }
    command = [programs.conda("minio"), "server", "--quiet", f"--address={LOOPBACK}:{port}", "data"]
    daemon = process.spawn("minio", folder, command, env)
    process.wait_until(lambda: _ready(server), daemon)

    make_bucket(server, server["bucket"])
    make_bucket(server, server["full_bucket"])
    quota = json.dumps({"quota": QUOTA_BYTES, "quotatype": "hard"}).encode()
    _put(server, "/minio/admin/v3/set-bucket-quota", {"bucket": server["full_bucket"]}, quota)
    return server


def make_bucket(server: Mapping[str, str], name: str) -> None:
    _put(server, f"/{name}", {}, b"")


def _ready(server: Mapping[str, str]) -> bool:
    with closing(S3Client(server)) as client:
        return client.send("GET", "/").status == 200


def _put(server: Mapping[str, str], path: str, query: Mapping[str, str], body: bytes) -> None:
    with closing(S3Client(server)) as client:
        reply = client.send("PUT", path, query, body=body)
        if reply.status != 200:
            raise ServerError(f"minio answered {reply.status} to PUT {path}: {reply.read()!r}")
