"""What a row works with: the tools, the inputs, the servers, and empty folders to write to."""

import hashlib
import json
import os
import shutil
import subprocess
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from servers import fleet, process

from .data import FOLDER_ENTRIES, MIB, Data, File
from .harness import Arguments, BenchError, Command, measure


@dataclass(frozen=True)
class BlobStore:
    """A container on Azurite, as each tool names it."""

    howdah: Arguments
    url: str
    remote: str
    sdk: str

    def put(self, name: str, file: File) -> None:
        output([self.sdk, "put-blocks", name, file.path])

    def check(self, name: str, expected: File) -> None:
        measure(Command([self.sdk, "get", name]), expected.sha256)


class Stage:
    """A server is started when a row first asks for something of it."""

    def __init__(self, run_folder: Path, scale: float) -> None:
        release = Path(os.environ["CARGO_TARGET_DIR"]) / "release"
        self.howdah = release / "howdah"
        self.handle_writes = release / "examples" / "handle_writes"
        self.figures = release / "examples" / "figures"
        # Ends the processes that rows keep running.
        self.cleanup = ExitStack()
        self._run_folder = run_folder
        self.folder = run_folder / "bench"
        self.local_out = self.folder / "out"
        self._uploaded: set[str] = set()
        self._compiled: set[str] = set()
        self._outs: list[Path | str] = [self.local_out]

        (self.folder / "data").mkdir(parents=True)
        self.data = Data(self.folder / "data", scale)
        os.environ.update(RCLONE_CONFIG=os.devnull, no_proxy="127.0.0.1")

    @cached_property
    def _cluster(self) -> Mapping[str, str]:
        hadoop = self.start("hadoop")
        os.environ.update(
            HADOOP_USER_NAME="hdfs",
            HADOOP_CONF_DIR=hadoop["conf_dir"],
            HADOOP_CLASSPATH=str(self.folder / "classes"),
            RCLONE_CONFIG_CLUSTER_TYPE="hdfs",
            RCLONE_CONFIG_CLUSTER_NAMENODE=hadoop["url"].removeprefix("hdfs://"),
            RCLONE_CONFIG_CLUSTER_USERNAME="hdfs",
        )
        output([hadoop["command"], "fs", "-mkdir", "-p", "/bench/in", "/bench/out"])
        return hadoop

    @property
    def hadoop(self) -> str:
        return self._cluster["command"]

    @property
    def hdfs(self) -> str:
        return self._cluster["url"]

    @property
    def hdfs_out(self) -> str:
        url = f"{self.hdfs}/bench/out"
        self.empty_each_run(self.remote(url))
        return url

    @property
    def datanode_port(self) -> int:
        base = self._cluster["webhdfs"].replace("webhdfs://", "http://")
        query = f"{base}/jmx?get=Hadoop:service=NameNode,name=NameNodeInfo::LiveNodes"
        [bean] = json.loads(output(["curl", "-sSf", query]))["beans"]
        [node] = json.loads(bean["LiveNodes"]).values()
        return int(node["xferaddr"].rpartition(":")[2])

    @cached_property
    def blob(self) -> BlobStore:
        azurite = self.start("azurite")
        os.environ.update(
            RCLONE_CONFIG_BLOB_TYPE="azureblob",
            RCLONE_CONFIG_BLOB_ACCOUNT=azurite["account"],
            RCLONE_CONFIG_BLOB_KEY=azurite["key"],
            RCLONE_CONFIG_BLOB_ENDPOINT=azurite["endpoint"],
            RCLONE_CONFIG_BLOB_NO_CHECK_CONTAINER="true",
        )
        url = f"wasb://{azurite['container']}@{azurite['account']}.blob.core.windows.net"
        store = {"url": url, "key": azurite["key"], "endpoint": azurite["endpoint"]}
        remote = f"blob:{azurite['container']}"
        return BlobStore(self.howdah_with("blob", store), url, remote, azurite["command"])

    def start(self, server: str) -> Mapping[str, str]:
        process.abandoned.clear()  # Or a server that failed to start would stop all later ones.
        fleet.start(self._run_folder, [server])
        return fleet.describe(self._run_folder)[server]

    def howdah_with(self, name: str, store: Mapping[str, str]) -> Arguments:
        """Howdah, with a configuration of this one store."""
        config = self.folder / f"{name}.toml"
        config.touch(mode=0o600)
        settings = "".join(f'{key} = "{value}"\n' for key, value in store.items())
        config.write_text(f"[stores.{name}]\n{settings}")
        return [self.howdah, "--config", config]

    def empty_each_run(self, out: Path | str) -> None:
        """Until the row ends. `out` is a local folder, or rclone's name for a remote one."""
        if out not in self._outs:
            self._outs.append(out)

    def end_row(self) -> None:
        try:
            self.reset()
        finally:
            self._outs = [self.local_out]

    def warm_pages(self, size: int) -> None:
        """Touch and free room for `size` bytes of page cache.

        A virtual machine may hand free memory back to its host. Whoever touches it next pays for
        that, which would depend on the tool that ran before.
        """
        scratch, chunk = self.local_out / "scratch", bytes(MIB)
        with scratch.open("wb", buffering=0) as file:
            for _ in range(3 * size // 2 // MIB):
                file.write(chunk)
        scratch.unlink()

    def reset(self) -> None:
        """Empty the output folders."""
        for out in self._outs:
            if isinstance(out, Path):
                shutil.rmtree(out, ignore_errors=True)
                out.mkdir()
            elif out.startswith(("s3:", "fars3:")):
                # The keys that stand for folders go too, or a tree is put inside its last copy.
                for command in ("mkdir", "purge"):
                    output(["rclone", command, "--s3-directory-markers", out])
            else:
                # An object store has no folder to purge when it is empty.
                output(["rclone", "purge" if out.startswith("cluster:") else "delete", out])
                output(["rclone", "mkdir", out])

    def bulk_fs(self, *arguments: str | Path) -> Arguments:
        """`hadoop fs` for large files, where its default buffer of 4 KiB costs it CPU."""
        return [self.hadoop, "fs", f"-Dio.file.buffer.size={MIB}", *arguments]

    def remote(self, url: str) -> str:
        """rclone's name for a URL on the cluster."""
        return f"cluster:{url.removeprefix(self._cluster['url'])}"

    def webhdfs(self, url: str) -> str:
        """The same file by way of WebHDFS."""
        return url.replace(self._cluster["url"], self._cluster["webhdfs"])

    def rest(self, url: str, operation: str) -> str:
        """The address of a WebHDFS operation on a URL on the cluster."""
        base = self._cluster["webhdfs"].replace("webhdfs://", "http://")
        path = url.removeprefix(self._cluster["url"])
        return f"{base}/webhdfs/v1{path}?op={operation}&user.name=hdfs"

    def on_hdfs(self, path: Path, suffix: str = "") -> str:
        """The URL of a copy of this input, with its times. Each `suffix` is another copy."""
        url = f"{self._cluster['url']}/bench/in/{path.name}{suffix}"
        if url not in self._uploaded:
            self._fs("-put", "-p", "-t", "64", path, url)
            self._uploaded.add(url)
        return url

    def wide_tree_on_hdfs(self, entries: int) -> str:
        """The URL of a folder with this many folders and empty files below it."""
        url = f"{self._cluster['url']}/bench/in/wide-{entries}"
        output([self.hadoop, self.java("WideTree"), url, str(entries), str(FOLDER_ENTRIES)])
        return url

    def java(self, name: str) -> str:
        """Compile NAME.java for the `hadoop` command, and return the name of its class."""
        if name not in self._compiled:
            source, classes = Path(__file__).with_name(f"{name}.java"), self.folder / "classes"
            output(["javac", "-proc:none", "-cp", self.hadoop_class_path, "-d", classes, source])
            self._compiled.add(name)
        return f"bench.{name}"

    @cached_property
    def hadoop_class_path(self) -> str:
        return output([self.hadoop, "classpath"]).decode().strip()

    def file_ids(self, url: str) -> dict[str, str]:
        """The id of each file below a URL on the cluster. A file written again has a new one."""
        listing = json.loads(output(["curl", "-sSf", self.rest(url, "LISTSTATUS")]))
        ids: dict[str, str] = {}
        for entry in listing["FileStatuses"]["FileStatus"]:
            child = f"{url}/{entry['pathSuffix']}"
            ids |= (
                {child: str(entry["fileId"])} if entry["type"] == "FILE" else self.file_ids(child)
            )
        return ids

    def check_untouched(self, url: str, file_ids: Mapping[str, str]) -> None:
        _compare(url, self.file_ids(url), file_ids)

    def check_local_count(self, folder: Path, entries: int) -> None:
        found = sum(len(folders) + len(files) for _, folders, files in folder.walk())
        if found != entries:
            raise BenchError(f"{folder} holds {found} entries, not {entries}")

    def check_hdfs_file(self, url: str, expected: File) -> None:
        measure(Command(["rclone", "cat", self.remote(url)]), expected.sha256)

    def check_hdfs_folder(self, url: str, expected: Mapping[str, str]) -> None:
        self.check_remote_folder(self.remote(url), expected)

    def check_remote_folder(self, remote: str, expected: Mapping[str, str]) -> None:
        listing = output(["rclone", "hashsum", "sha256", "--download", "--checkers=16", remote])
        pairs = (line.split("  ", 1) for line in listing.decode().splitlines())
        _compare(remote, {name: digest for digest, name in pairs}, expected)

    def check_local_folder(self, folder: Path, expected: Mapping[str, str]) -> None:
        found = {
            str((parent / name).relative_to(folder)): sha256_of(parent / name)
            for parent, _, names in folder.walk()
            for name in names
        }
        _compare(str(folder), found, expected)

    def check_zip(self, path: Path, expected: Mapping[str, str]) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                found = {
                    entry.filename: hashlib.sha256(archive.read(entry)).hexdigest()
                    for entry in archive.infolist()
                    if not entry.is_dir()
                }
        except zipfile.BadZipFile as error:
            raise BenchError(f"{path}: {error}") from error
        _compare(str(path), found, expected)

    def check_lines(self, url: str, count: int, length: int) -> None:
        source = url.removeprefix("file://") if url.startswith("file:") else self.remote(url)
        lines = output(["rclone", "cat", unquote(source)]).splitlines(keepends=True)
        if len(lines) != count or any(len(line) != length for line in lines):
            raise BenchError(f"{url} does not hold {count} lines of {length} bytes")

    def _fs(self, *arguments: str | Path) -> bytes:
        return output([self.hadoop, "fs", *arguments])


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(MIB // 16):
            digest.update(chunk)
    return digest.hexdigest()


def _compare(where: str, found: Mapping[str, str], expected: Mapping[str, str]) -> None:
    wrong = sorted({name for name, _ in found.items() ^ expected.items()})
    if wrong:
        raise BenchError(f"{where}: {len(wrong)} files are missing, extra or wrong: {wrong[:5]}")


def output(arguments: Arguments) -> bytes:
    done = subprocess.run(arguments, capture_output=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{arguments[0]} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout
