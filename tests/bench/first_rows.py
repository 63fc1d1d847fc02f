"""The very first run, which finds no compiled plugins, beside any later one."""

from collections.abc import Callable
from dataclasses import replace

from .harness import HOWDAH, Arguments, Contender, Listing, Row
from .stage import Stage
from .sweep_rows import check_renamed, renaming


def _first(stage: Stage, command: Arguments) -> Row:
    # The output folder is emptied before each run.
    cold = ["env", f"XDG_CACHE_HOME={stage.local_out / 'cache'}", *command]
    return Row([Contender(HOWDAH, cold, slow_rounds=3), Contender("a later run", command)])


def stat(stage: Stage) -> Row:
    row = _first(stage, [stage.howdah, "--json", "stat", stage.data.small_file.path])
    return replace(row, stdout=Listing(1))


def unzip(stage: Stage) -> Row:
    archive, target = stage.data.one_file_zip, stage.local_out / "new"
    row = _first(stage, [stage.howdah, "unzip", archive.path, "--to", target])
    return replace(row, check=lambda: stage.check_local_folder(target, archive.digests))


def expression(stage: Stage) -> Row:
    archive = stage.data.one_file_zip
    row = _first(stage, renaming(stage, archive))
    return replace(row, check=lambda: check_renamed(stage, archive))


ROWS: dict[str, Callable[[Stage], Row]] = {
    "first run: stat": stat,
    "first run: unzip --to": unzip,
    "first run: a pipeline with an expression": expression,
}
