"""Azurite, Microsoft's emulator of Azure Blob Storage."""

from pathlib import Path

from azure.storage.blob import ContainerClient

from . import azure_account, npm, process
from .azure_account import ACCOUNT, CONTAINER
from .process import LOOPBACK

PROJECT = Path(__file__).with_name("azurite-npm")


def start(folder: Path) -> dict[str, str]:
    [port] = process.free_ports(1)
    key, endpoint = azure_account.new_key(), f"http://{LOOPBACK}:{port}/{ACCOUNT}"
    (folder / "data").mkdir()
    command = [
        str(npm.node()),
        str(npm.resolve(PROJECT) / ".bin" / "azurite-blob"),
        *("--blobHost", LOOPBACK, "--blobPort", str(port), "--location", str(folder / "data")),
        "--disableTelemetry",
        "--silent",
        "--skipApiVersionCheck",  # Microsoft's SDK is ahead of its emulator.
    ]
    daemon = process.spawn("azurite", folder, command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{key}"})
    process.wait_until(lambda: process.listens(port), daemon)
    credential = {"account_name": ACCOUNT, "account_key": key}
    with ContainerClient(endpoint, CONTAINER, credential, use_env_settings=False) as container:
        container.create_container()

    # WASB's own emulator mode has a fixed port and key. Azurite also reads the account from a host.
    host = f"{ACCOUNT}.blob.localhost"
    wasb_url = f"wasb://{CONTAINER}@{host}:{port}"
    wasb = {
        "fs.defaultFS": wasb_url,
        f"fs.azure.account.key.{host}:{port}": key,
        "fs.azure.io.retry.max.retries": "1",
    }
    return {
        "account": ACCOUNT,
        "key": key,
        "container": CONTAINER,
        "endpoint": endpoint,
        **azure_account.signatures(key, "racwdl"),
        "command": str(azure_account.install_sdk_command(folder, "blob_command", endpoint, key)),
        "wasb_url": wasb_url,
        "wasb_command": str(azure_account.install_hadoop_command(folder, wasb, host)),
    }
