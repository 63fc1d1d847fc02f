"""One large stream through each binding, beside the command line."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from .data import MIB
from .harness import HOWDAH, Arguments, Command, Contender, Row
from .stage import Stage, output

CHECKOUT = Path(__file__).parents[2]


@cache
def _built(stage: Stage) -> Path:
    folder = stage.local_out.with_name("bindings")
    folder.mkdir()
    output([CHECKOUT / "dev", "bench-bindings", folder])
    return folder


def _class_path(stage: Stage) -> str:
    return (_built(stage) / "classpath").read_text().strip()


def _bindings(stage: Stage, arguments: Arguments) -> list[Contender]:
    """Each time includes the start of the interpreter or the JVM."""
    python = [_built(stage) / "venv/bin/python3", CHECKOUT / "tests/embedding/transfer.py"]
    return [
        Contender("Python", [*python, *arguments]),
        Contender("Java", ["java", "-cp", _class_path(stage), "Transfer", *arguments]),
    ]


def write(stage: Stage) -> Row:
    file, url = stage.data.large_file, f"{stage.hdfs_out}/file"
    return Row(
        [
            Contender(HOWDAH, Command([stage.howdah, "write", url], stdin=file.path)),
            *_bindings(stage, ["write", file.path, url]),
        ],
        work=(file.size / MIB, "MiB"),
        check=lambda: stage.check_hdfs_file(url, file),
    )


def read(stage: Stage) -> Row:
    file = stage.data.large_file
    url = stage.on_hdfs(file.path)
    return Row(
        [Contender(HOWDAH, [stage.howdah, "cat", url]), *_bindings(stage, ["read", url])],
        work=(file.size / MIB, "MiB"),
        stdout=file.sha256,
    )


def in_a_warm_jvm(stage: Stage, rounds: int) -> dict[str, str]:
    """Median seconds to write and to read 1 GiB, by the binding and by Hadoop's `FileSystem`."""
    hadoop = output([stage.hadoop, "classpath"]).decode().strip()
    arguments: Arguments = ["compare", stage.data.large_file.path, stage.hdfs_out, str(rounds)]
    printed = output(["java", "-cp", f"{_class_path(stage)}:{hadoop}", "Transfer", *arguments])
    return dict(line.split(" ", 1) for line in printed.decode().splitlines())


ROWS: dict[str, Callable[[Stage], Row]] = {
    "bindings: write 1 GiB to HDFS": write,
    "bindings: read 1 GiB from HDFS": read,
}
