"""Azure Data Lake Storage, Gen2 and Gen1. Microsoft has no emulator of either: see `adls_fake`."""

import json
import secrets
import sys
import uuid
from pathlib import Path

from . import azure_account, process
from .azure_account import ACCOUNT, CONTAINER
from .process import LOOPBACK


def start(folder: Path) -> dict[str, str]:
    gen2, gen1, oauth = ports = process.free_ports(3)
    key, endpoint = azure_account.new_key(), f"http://{LOOPBACK}:{gen2}/{ACCOUNT}"
    settings = {
        "account": ACCOUNT,
        "key": key,
        "filesystem": CONTAINER,
        "endpoint": endpoint,
        "gen1_endpoint": f"http://{LOOPBACK}:{gen1}",
        "authority": f"http://{LOOPBACK}:{oauth}",
        "tenant_id": str(uuid.uuid4()),
        "client_id": str(uuid.uuid4()),
        # With characters that a form must encode.
        "client_secret": f"{secrets.token_hex(8)}~+/={secrets.token_hex(8)}",
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "servers.adls_fake", "settings.json"]
    env = {"PYTHONPATH": str(Path(__file__).resolve().parent.parent)}
    daemon = process.spawn("adls", folder, command, env)
    process.wait_until(lambda: all(map(process.listens, ports)), daemon)

    # The driver reads the account from a name of this form, and then uses only the endpoint.
    abfs_url = f"abfs://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net"
    abfs = {
        "fs.defaultFS": abfs_url,
        "fs.azure.abfs.endpoint": f"{LOOPBACK}:{gen2}",
        "fs.azure.always.use.https": "false",
        "fs.azure.account.key": key,
        "fs.azure.skipUserGroupMetadataDuringInitialization": "true",
        "fs.azure.io.retry.max.retries": "1",
    }
    return {
        **settings,
        **azure_account.signatures(key, "racwdlmeop"),
        "command": str(azure_account.install_sdk_command(folder, "dfs_command", endpoint, key)),
        "abfs_url": abfs_url,
        "abfs_command": str(azure_account.install_hadoop_command(folder, abfs)),
    }
