import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path

import howdah
import pytest
from support import LARGE, HdfsFolder


@pytest.fixture
def host() -> Iterator[howdah.Host]:
    with howdah.Host() as host:
        yield host


@pytest.fixture
def out(tmp_path: Path) -> Path:
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def archive(tmp_path: Path) -> Path:
    with zipfile.ZipFile(tmp_path / "orders.zip", "w") as archive:
        for name, content in (("large.bin", LARGE), ("a.csv", b"a"), ("b.csv", b"b")):
            archive.writestr(name, content)
    return tmp_path / "orders.zip"


@pytest.fixture
def hdfs() -> Iterator[HdfsFolder]:
    hadoop = json.loads(Path(os.environ["HOWDAH_TEST_SERVERS"]).read_text())["hadoop"]
    folder = HdfsFolder(hadoop, f"/tmp/embedding-{uuid.uuid4().hex}")
    folder.request("PUT", "", "MKDIRS")
    yield folder
    folder.request("DELETE", "", "DELETE&recursive=true")
