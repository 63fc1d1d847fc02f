"""The built wheel and jar."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import howdah
import pytest
from support import LARGE, HdfsFolder

TESTS = Path(__file__).parents[1]
BINDINGS = TESTS.parents[1] / "host/bindings"


def output_of(*command: str | Path) -> bytes:
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout


def test_the_wheel_is_installed_typed_and_for_this_platform() -> None:
    package = Path(howdah.__file__).parent
    assert package.is_relative_to(sys.prefix)
    assert (package / "py.typed").exists()
    assert "Tag: py3-none-linux_" in (metadata.distribution("howdah").read_text("WHEEL") or "")
    assert metadata.version("howdah") == howdah.__version__


@pytest.mark.parametrize("language", ["java", "python"])
def test_transfer_agrees_with_the_command(language: str, hdfs: HdfsFolder, tmp_path: Path) -> None:
    transfer = {
        "java": ["java", "-cp", os.environ["HOWDAH_TRANSFER_CLASSPATH"], "Transfer"],
        "python": [sys.executable, str(TESTS / "transfer.py")],
    }[language]
    (tmp_path / "large").write_bytes(LARGE)
    output_of(*transfer, "write", tmp_path / "large", hdfs.url("large"))
    assert hdfs.read("large") == LARGE
    assert output_of(os.environ["HOWDAH_BIN"], "cat", hdfs.url("large")) == LARGE
    assert output_of(*transfer, "read", hdfs.url("large")) == LARGE


@pytest.fixture
def stand_in_cargo(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> bytes:
    """A real release build takes minutes. This one's "library" is its own command line."""
    cargo = tmp_path / "cargo"
    cargo.write_text(
        '#!/bin/sh\nset -e\ntest -f Cargo.lock\nmkdir -p "$7/release"\n'
        'echo "$@" >"$7/release/libhowdah.so"\n'
    )
    cargo.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path / "target"))
    monkeypatch.delenv("HOWDAH_LIBRARY")
    assert shutil.which("cargo") == str(cargo)
    return f"build --locked --release -p howdah-c --target-dir {tmp_path}/target\n".encode()


def test_the_wheel_builds_its_library(stand_in_cargo: bytes, out: Path) -> None:
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", str(out)]
    subprocess.run(build, cwd=BINDINGS / "python", check=True, timeout=120)
    with zipfile.ZipFile(next(out.iterdir())) as wheel:
        assert wheel.read("howdah/libhowdah.so") == stand_in_cargo


def test_the_jar_builds_its_library(stand_in_cargo: bytes, out: Path) -> None:
    output_of("sh", BINDINGS / "java/add-library.sh", out)
    assert (out / "libhowdah.so").read_bytes() == stand_in_cargo
