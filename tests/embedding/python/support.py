"""What the tests share."""

import json
import random
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Several chunks, and not a whole number of them.
LARGE = random.Random(1).randbytes((5 << 20) + 123)


def names(folder: Path) -> list[str]:
    """Staged files too."""
    return sorted(entry.name for entry in folder.iterdir())


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def step(use: str, **settings: Any) -> dict[str, Any]:
    return {"use": use, "with": {key.replace("_", "-"): value for key, value in settings.items()}}


def writer(file: Path) -> dict[str, Any]:
    return {"steps": [step("writer", file=file)]}


@dataclass(frozen=True)
class HdfsFolder:
    """A folder on the test cluster, seen through Hadoop's own HTTP interface and not Howdah."""

    hadoop: dict[str, str]
    path: str

    def url(self, name: str) -> str:
        return f"{self.hadoop['url']}{self.path}/{name}"

    def request(self, method: str, name: str, operation: str) -> bytes:
        server = self.hadoop["webhdfs"].replace("webhdfs:", "http:")
        path = urllib.parse.quote(f"{self.path}/{name}")
        url = f"{server}/webhdfs/v1{path}?user.name=hdfs&op={operation}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
            return bytes(response.read())

    def read(self, name: str) -> bytes:
        return self.request("GET", name, "OPEN")

    def entries(self, name: str) -> dict[str, dict[str, Any]]:
        listing = json.loads(self.request("GET", name, "LISTSTATUS"))
        return {entry["pathSuffix"]: entry for entry in listing["FileStatuses"]["FileStatus"]}

    def tree(self, name: str) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for child, entry in self.entries(name).items():
            if entry["type"] == "FILE":
                files[child] = self.read(f"{name}/{child}")
            else:
                inner = self.tree(f"{name}/{child}")
                files |= {f"{child}/{path}": content for path, content in inner.items()}
        return files
