"""Every operation on local disk, on a small input and a large one, through every interface."""

import grp
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import runners
from .data import Archive
from .harness import HOWDAH, BenchError, Contender, Listing, Output, Row
from .stage import Stage


@dataclass(frozen=True)
class Case:
    """In `steps`, @in is the input's folder, @zip its archive and @out an empty folder."""

    steps: list[dict[str, object]]
    # Whether there is an output for each file, rather than one in all.
    each: bool = False
    check: Callable[[Stage, Archive], None] = lambda _stage, _archive: None
    # Whether each run starts with a copy of the input as @out/old.
    changes: bool = False
    # Whether the input's size matters.
    sized: bool = True


def step(use: str, **settings: object) -> dict[str, object]:
    return {"use": use, "with": {key.replace("_", "-"): value for key, value in settings.items()}}


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise BenchError(f"not so: {what}")


def _copied(stage: Stage, archive: Archive) -> None:
    stage.check_local_folder(stage.local_out / "new", archive.digests)


def _deleted(stage: Stage, _: Archive) -> None:
    _require(not (stage.local_out / "old").exists(), "the source is gone")


def _moved(stage: Stage, archive: Archive) -> None:
    _copied(stage, archive)
    _deleted(stage, archive)


def _made(stage: Stage, archive: Archive) -> None:
    stage.check_local_count(stage.local_out, len(archive.entries))


def _private(stage: Stage, archive: Archive) -> None:
    modes = {(stage.local_out / "old" / name).stat().st_mode & 0o777 for name in archive.entries}
    _require(modes == {0o700}, "every mode is 700")


def _zipped(stage: Stage, archive: Archive) -> None:
    stage.check_zip(stage.local_out / "new.zip", archive.digests)


def _rolled(stage: Stage, archive: Archive) -> None:
    size = (stage.local_out / "new").stat().st_size
    _require(size == archive.unpacked_size, "the file is as long as its messages")


# The one group that any user may give.
GROUP = grp.getgrgid(os.getgid()).gr_name
READ, LIST = step("file-ops.read", path="@in/*"), step("file-ops.list", path="@in")
WRITE = step("writer", directory="@out/new")
COPY = {"sources": "@in", "destination": "@out/new"}

CASES = {
    "read, write": Case([READ, WRITE], check=_copied),
    "read, roll": Case([READ, step("writer.roll", file="@out/new")], check=_rolled),
    "copy": Case([step("file-ops.copy", **COPY)], check=_copied),
    "distcp": Case([step("file-ops.distcp", **COPY)], check=_copied),
    "distcp-plan, -batch, -commit": Case(
        [
            step("file-ops.distcp-plan", **COPY),
            step("file-ops.distcp-batch"),
            step("file-ops.distcp-commit"),
        ],
        check=_copied,
    ),
    "move": Case(
        [step("file-ops.move", source="@out/old", destination="@out/new")],
        check=_moved,
        changes=True,
    ),
    "delete": Case(
        [step("file-ops.delete", path="@out/old", force=True)], check=_deleted, changes=True
    ),
    "list, mkdir by an expression": Case(
        [LIST, step("file-ops.mkdir", path={"expr": "'@out/' + $path.split('/').pop()"})],
        each=True,
        check=_made,
    ),
    "set-permissions": Case(
        [step("file-ops.set-permissions", path="@out/old/*", permissions="700")],
        each=True,
        check=_private,
        changes=True,
    ),
    "chown": Case(
        [step("file-ops.chown", path="@out/old/*", group=GROUP)], each=True, changes=True
    ),
    "status": Case([step("file-ops.status", path="@in/*")], each=True),
    "list": Case([LIST], each=True),
    "summary": Case([step("file-ops.summary", path="@in")]),
    "checksum": Case([step("file-ops.checksum", path="@in/*")], each=True),
    "home": Case([step("file-ops.home", path="@in")], sized=False),
    "login": Case([step("file-ops.login", path="@in")], sized=False),
    "zip-reader.read, write": Case([step("zip-reader.read", file="@zip"), WRITE], check=_copied),
    "zip-reader.list": Case([step("zip-reader.list", file="@zip")], each=True),
    "zip-reader.test": Case([step("zip-reader.test", file="@zip")]),
    "read, zip-writer": Case([READ, step("zip-writer", file="@out/new.zip")], check=_zipped),
}


def pipeline(stage: Stage, steps: list[dict[str, object]], archive: Archive) -> Path:
    """Write the steps to a file, which lasts until the next call."""
    text, file = json.dumps({"steps": steps}), stage.folder / "pipeline.json"
    for name, path in {
        "@in": archive.folder,
        "@zip": archive.path,
        "@out": stage.local_out,
    }.items():
        text = text.replace(name, path.as_uri())
    file.write_text(text)
    return file


def through_each(stage: Stage, case: Case, *, large: bool) -> Row:
    archive = stage.data.assorted_zip if large else stage.data.one_file_zip
    file, outputs = pipeline(stage, case.steps, archive), len(archive.entries) if case.each else 1

    def run(runner: runners.Runner | runners.Server, _: Output | None) -> float:
        seconds, count = runner.run(file.read_text())
        _require(count == outputs, f"{outputs} outputs, but {count}")
        return seconds

    warm: dict[str, runners.Runner | runners.Server] = {
        "Server": runners.server(stage),
        "Rust": runners.rust(stage),
        "Java": runners.java(stage),
        "Python": runners.python(stage),
    }
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "--json", "run", file]),
            *(Contender(name, call=partial(run, runner)) for name, runner in warm.items()),
        ],
        prepare=lambda: case.changes and shutil.copytree(archive.folder, stage.local_out / "old"),
        check=lambda: case.check(stage, archive),
        stdout=Listing(outputs),
        max_rounds=3,
        repeats=1 if large else 3,
    )


ROWS: dict[str, Callable[[Stage], Row]] = {
    f"operation: {name}: {size}": partial(through_each, case=case, large=size == "large")
    for name, case in CASES.items()
    for size in (["small", "large"] if case.sized else ["small"])
}
