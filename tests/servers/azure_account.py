"""What the Azure servers share: an account's secrets, and commands for other people's clients."""

import base64
import secrets
import shlex
import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from azure.storage.blob import generate_container_sas

from . import hadoop_command, hadoop_daemon, maven
from .process import LOOPBACK

ACCOUNT = "howdah"
CONTAINER = "data"


def new_key() -> str:
    return base64.b64encode(secrets.token_bytes(64)).decode()


def signatures(key: str, permissions: str) -> dict[str, str]:
    """Shared access signatures for the container, made by Microsoft's SDK."""

    def sas(permission: str, days: int) -> str:
        expiry = datetime.now(UTC) + timedelta(days=days)
        return generate_container_sas(ACCOUNT, CONTAINER, key, permission=permission, expiry=expiry)

    return {
        "sas": sas(permissions, 365),
        "expired_sas": sas(permissions, -1),
        "read_only_sas": sas("rl", 365),
    }


def install_sdk_command(folder: Path, module: str, endpoint: str, key: str) -> Path:
    """Write a command that runs `module` of this package with the container's address and key."""
    tests = Path(__file__).resolve().parent.parent
    command = [
        *("env", f"PYTHONPATH={tests}", f"PYTHONPYCACHEPREFIX={sys.pycache_prefix or ''}"),
        *("PYTHONUTF8=1", f"no_proxy={LOOPBACK}", sys.executable, "-m", f"servers.{module}"),
        *(endpoint, ACCOUNT, key, CONTAINER),
    ]
    script = folder / "sdk"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return script


def install_hadoop_command(folder: Path, core: Mapping[str, str], *hosts: str) -> Path:
    """Write a `hadoop` command with the Azure drivers, for which `hosts` are on loopback."""
    conf = folder / "client-conf"
    hadoop_daemon.write_conf(conf, core={"hadoop.tmp.dir": str(folder / "tmp"), **core})
    jars = maven.resolve(hadoop_daemon.EXTRAS_POM)
    return hadoop_command.install(folder, jars, conf, [hadoop_daemon.without_dns(folder, *hosts)])
