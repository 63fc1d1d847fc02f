"""What a row works with: the tools, the inputs, and an empty folder on disk and on HDFS."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from .data import Data, File
from .harness import Arguments, BenchError, Command, measure


class Stage:
    def __init__(self, folder: Path, hadoop: Mapping[str, str], scale: float) -> None:
        release = Path(os.environ["CARGO_TARGET_DIR"]) / "release"
        self.howdah = release / "howdah"
        self.handle_writes = release / "examples" / "handle_writes"
        self.hadoop = hadoop["command"]
        self.local_out = folder / "out"
        self.hdfs_out = f"{hadoop['url']}/bench/out"
        self._folder = folder
        self._url = hadoop["url"]
        self._uploaded: set[Path] = set()

        (folder / "data").mkdir(parents=True)
        self.data = Data(folder / "data", scale)
        os.environ.update(
            HADOOP_USER_NAME="hdfs",
            HADOOP_CONF_DIR=hadoop["conf_dir"],
            HADOOP_CLASSPATH=str(folder / "classes"),
            RCLONE_CONFIG=os.devnull,
            RCLONE_CONFIG_CLUSTER_TYPE="hdfs",
            RCLONE_CONFIG_CLUSTER_NAMENODE=self._url.removeprefix("hdfs://"),
            RCLONE_CONFIG_CLUSTER_USERNAME="hdfs",
        )
        self._fs("-mkdir", "-p", "/bench/in", self.hdfs_out)

    def reset(self) -> None:
        """Empty both output folders."""
        shutil.rmtree(self.local_out, ignore_errors=True)
        self.local_out.mkdir()
        _output(["rclone", "purge", self.remote(self.hdfs_out)])
        _output(["rclone", "mkdir", self.remote(self.hdfs_out)])

    def remote(self, url: str) -> str:
        """rclone's name for a URL on the cluster."""
        return f"cluster:{url.removeprefix(self._url)}"

    def on_hdfs(self, path: Path) -> str:
        """The URL of a copy of this input."""
        url = f"{self._url}/bench/in/{path.name}"
        if path not in self._uploaded:
            self._fs("-put", path, url)
            self._uploaded.add(path)
        return url

    @cached_property
    def synced_writes(self) -> Arguments:
        """The command that runs SyncedWrites.java."""
        classpath = _output([self.hadoop, "classpath"]).decode().strip()
        source, classes = Path(__file__).with_name("SyncedWrites.java"), self._folder / "classes"
        _output(["javac", "-proc:none", "-cp", classpath, "-d", classes, source])
        return [self.hadoop, "bench.SyncedWrites"]

    def check_hdfs_file(self, url: str, expected: File) -> None:
        measure(Command([self.hadoop, "fs", "-cat", url]), expected.sha256)

    def check_hdfs_folder(self, url: str, expected: Mapping[str, str]) -> None:
        listing = _output(["rclone", "hashsum", "sha256", "--download", self.remote(url)])
        pairs = (line.split("  ", 1) for line in listing.decode().splitlines())
        _compare(url, {name: digest for digest, name in pairs}, expected)

    def check_local_folder(self, folder: Path, expected: Mapping[str, str]) -> None:
        found = {
            str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in folder.rglob("*")
            if path.is_file()
        }
        _compare(str(folder), found, expected)

    def check_lines(self, url: str, count: int, length: int) -> None:
        lines = self._fs("-cat", url).splitlines(keepends=True)
        if len(lines) != count or any(len(line) != length for line in lines):
            raise BenchError(f"{url} does not hold {count} lines of {length} bytes")

    def _fs(self, *arguments: str | Path) -> bytes:
        return _output([self.hadoop, "fs", *arguments])


def _compare(where: str, found: Mapping[str, str], expected: Mapping[str, str]) -> None:
    wrong = sorted({name for name, _ in found.items() ^ expected.items()})
    if wrong:
        raise BenchError(f"{where}: {len(wrong)} files are missing, extra or wrong: {wrong[:5]}")


def _output(arguments: Arguments) -> bytes:
    done = subprocess.run(arguments, capture_output=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"{arguments[0]} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout
