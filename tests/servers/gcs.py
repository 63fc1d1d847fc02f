"""Google Cloud Storage. No emulator has its XML API: see `gcs_fake`, a front for MinIO."""

import json
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa

from . import minio, process, tls
from .process import LOOPBACK


def start(folder: Path, storage: Mapping[str, str]) -> dict[str, str]:
    [port] = process.free_ports(1)
    server = {
        "endpoint": f"http://{LOOPBACK}:{port}",
        # A new one each time, since MinIO may outlive its front.
        "bucket": f"gcs-{secrets.token_hex(4)}",
        "service_account": _new_service_account(folder / "service_account.json"),
        "wrong_service_account": _new_service_account(folder / "wrong_service_account.json"),
    }
    minio.make_bucket(storage, server["bucket"])
    (folder / "settings.json").write_text(json.dumps({**server, "port": port, "storage": storage}))
    command = [sys.executable, "-m", "servers.gcs_fake", "settings.json"]
    env = {"PYTHONPATH": str(Path(__file__).resolve().parent.parent), "TMPDIR": str(folder)}
    process.wait_until(lambda: process.listens(port), process.spawn("gcs", folder, command, env))
    return server


def _new_service_account(path: Path) -> str:
    account = {
        "type": "service_account",
        "project_id": "howdah-test",
        "client_email": "tests@howdah-test.invalid",
        "private_key_id": secrets.token_hex(20),
        "private_key": tls.private_pem(rsa.generate_private_key(65537, 2048)),
    }
    path.touch(mode=0o600)
    path.write_text(json.dumps(account, indent=2) + "\n")
    return str(path)
