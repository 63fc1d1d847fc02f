"""S3 and the file servers, as Howdah and its peers address them."""

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from .harness import Arguments
from .proxy import Network
from .stage import Stage, output


@dataclass(frozen=True)
class Store:
    """`url`, `remote` and `root` are one folder. Below it are `in` and `out`."""

    stage: Stage
    howdah: Arguments
    url: str
    remote: str
    # Where the server keeps the files, if it keeps them as they are.
    root: Path | None = None
    # Set if the clients reach the server through a proxy.
    traffic: Callable[[], tuple[int, int]] | None = None

    def empty_each_run(self) -> None:
        self.stage.empty_each_run(self.root / "out" if self.root else f"{self.remote}/out")

    def offer(self, source: Path) -> str:
        """Put a file or a folder on the server, and return its path there."""
        path = f"in/{source.name}"
        if self.root is None:
            output(["rclone", "copyto", source, f"{self.remote}/{path}"])
        elif source.is_dir():
            shutil.copytree(source, self.root / path, dirs_exist_ok=True)
        else:
            (self.root / "in").mkdir(exist_ok=True)
            shutil.copy(source, self.root / path)
        return path

    def check(self, path: str, expected: Mapping[str, str]) -> None:
        if self.root:
            self.stage.check_local_folder(self.root / path, expected)
        else:
            self.stage.check_remote_folder(f"{self.remote}/{path}", expected)


@cache
def s3(stage: Stage, *, far: bool = False) -> Store:
    minio, traffic = _reach(stage.start("minio"), "endpoint", far=far)
    name = "fars3" if far else "s3"
    url = f"s3://{minio['bucket']}"
    place = {"endpoint": minio["endpoint"], "region": minio["region"]}
    keys = {"access-key": minio["access_key"], "secret-key": minio["secret_key"]}
    remote = _remote(
        "s3",
        name,
        **place,
        provider="Minio",
        access_key_id=minio["access_key"],
        secret_access_key=minio["secret_key"],
        no_check_bucket="true",
        no_head="true",
        disable_checksum="true",
        use_unsigned_payload="true",
    )
    howdah = stage.howdah_with(name, {"url": url, **place, **keys})
    return Store(stage, howdah, url, f"{remote}{minio['bucket']}", traffic=traffic)


@cache
def sftp(stage: Stage, *, far: bool = False) -> Store:
    server, traffic = _reach(stage.start("sftp"), "url", far=far)
    name = "farsftp" if far else "sftp"
    settings = {
        "url": server["url"],
        "user": server["user"],
        "private-key": server["private_key"],
        "fingerprint": server["fingerprint"],
    }
    remote = _remote(
        "sftp",
        name,
        **_address(server),
        key_file=server["private_key"],
        shell_type="none",
        disable_hashcheck="true",
        set_modtime="false",
        chunk_size="255Ki",  # The most that OpenSSH takes.
    )
    howdah, root = stage.howdah_with(name, settings), server["root"]
    return Store(stage, howdah, f"{server['url']}{root}", f"{remote}{root}", Path(root), traffic)


@cache
def ftp(stage: Stage) -> Store:
    server = stage.start("vsftpd")
    remote = _remote("ftp", **_address(server), **_password(server), no_check_upload="true")
    howdah = stage.howdah_with("ftp", _login(server, server["url"]))
    return Store(stage, howdah, server["url"], remote, Path(server["root"]))


@cache
def smb(stage: Stage) -> Store:
    server = stage.start("samba")
    url = f"{server['url']}/{server['share']}"
    remote = _remote("smb", **_address(server), **_password(server))
    howdah = stage.howdah_with("smb", _login(server, url))
    return Store(stage, howdah, url, f"{remote}{server['share']}", Path(server["root"]))


@cache
def http(stage: Stage) -> Store:
    server = stage.start("nginx")
    url = f"{server['url']}/open"
    remote = _remote("http", url=server["url"])
    howdah = stage.howdah_with("http", {"url": url})
    return Store(stage, howdah, url, f"{remote}open", Path(server["root"]) / "open")


def _reach(
    server: Mapping[str, str], key: str, *, far: bool
) -> tuple[Mapping[str, str], Callable[[], tuple[int, int]] | None]:
    """If `far`, the server with the URL under `key` behind a proxy, and that proxy's counts."""
    if not far:
        return server, None
    network = Network()
    return {**server, key: network.url(server[key])}, network.traffic


def _login(server: Mapping[str, str], url: str) -> dict[str, str]:
    return {"url": url, "user": server["user"], "password": server["password"]}


def _address(server: Mapping[str, str]) -> dict[str, str]:
    host, _, port = urlsplit(server["url"]).netloc.partition(":")
    return {"host": host, "port": port, "user": server["user"]}


def _password(server: Mapping[str, str]) -> dict[str, str]:
    return {"pass": output(["rclone", "obscure", server["password"]]).decode().strip()}


def _remote(kind: str, name: str = "", /, **settings: str) -> str:
    """Define a remote for rclone, and return the start of its paths."""
    name = name or kind
    for key, value in {"type": kind, **settings}.items():
        os.environ[f"RCLONE_CONFIG_{name}_{key}".upper()] = value
    return f"{name}:"
