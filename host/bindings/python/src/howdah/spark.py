"""distcp on Apache Spark: planned on the driver, copied on the executors, committed once."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ._errors import HowdahError, InvalidError, UnavailableError, UnsupportedError
from ._host import Host
from ._input import Input
from ._job import Job, Message
from ._json import Header, one_step, settings_from

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

__all__ = ["Totals", "distcp"]

# How much of the plan the driver holds, and hands to one Spark job.
_ROUND_BYTES = 64 << 20
# More tasks than cores, so that the quick ones even out the slow.
_TASKS_PER_CORE = 4
_COMMIT_SETTINGS = ("log-dir", "verbose", "output-messages", "store", "impersonate")


@dataclass(frozen=True)
class Totals:
    """Numbers of files, and the bytes of those that were copied."""

    copied: int
    skipped: int
    deleted: int
    failed: int
    bytes: int


def distcp(
    spark: "SparkSession",
    sources: str | Sequence[str],
    destination: str,
    *,
    host: Host | None = None,
    executor_config: str | os.PathLike[str] | None = None,
    tenant: str | None = None,
    tasks: int | None = None,
    maps: int = -1,
    on_file: Callable[[Header], object] | None = None,
    **settings: Any,
) -> Totals:
    """Copy or synchronise trees, with the settings of `file-ops.distcp`.

    `host` plans and commits on the driver. None of its credentials travel: an executor uses its
    own environment, and the configuration file that it finds at `executor_config`. The files are
    dealt out to `tasks` Spark tasks, each of which copies `maps` at once. `on_file` is told on
    the driver what became of each file.
    """
    given = settings_from(settings)
    if given.get("atomic"):
        raise UnsupportedError(
            "`atomic` cannot be used on Spark, since its hidden folder lasts for only one job",
            "Copy to a new folder and then move that, or run `howdah distcp -atomic`.",
        )
    context = spark.sparkContext
    tasks = _TASKS_PER_CORE * context.defaultParallelism if tasks is None else tasks
    if tasks < 1:
        raise InvalidError("`tasks` must be at least 1", "Raise it, or leave it out.")
    given |= {"sources": sources, "destination": destination, "output-messages": bool(on_file)}
    attempts = int(context.getConf().get("spark.task.maxFailures", "4"))
    copier = _Copier(Path(executor_config) if executor_config else None, tenant, maps, attempts)

    with ExitStack() as stack:
        driver = host or stack.enter_context(Host())
        for_commit = stack.enter_context(tempfile.TemporaryFile())
        planning = one_step("file-ops.distcp-plan", {**given, "maps": tasks * max(maps, 1)})
        with driver.start(planning, tenant=tenant) as plan:
            for batches in _rounds(plan, for_commit):
                for_commit.writelines(_copy_round(context, copier, batches, tasks))
        for_commit.seek(0)
        reporting = {name: given[name] for name in _COMMIT_SETTINGS if name in given}
        with _start(driver, "file-ops.distcp-commit", reporting, tenant, for_commit) as commit:
            return _totals(commit, on_file)


def _rounds(plan: Job, for_commit: IO[bytes]) -> Iterator[list[bytes]]:
    """Group the plan's batches. Its end is not for the executors."""
    batches: list[bytes] = []
    size = 0
    for message in plan:
        if message.header["piece"] != "batch":
            for_commit.write(_frame(message))
            continue
        batches.append(_frame(message))
        size += len(batches[-1])
        if size >= _ROUND_BYTES:
            yield batches
            batches, size = [], 0
    if batches:
        yield batches


@dataclass(frozen=True)
class _Copier:
    """All that is sent to an executor beside its batches."""

    config: Path | None
    tenant: str | None
    maps: int
    attempts: int

    def __call__(self, batches: Iterable[bytes]) -> bytes | HowdahError:
        from pyspark import TaskContext

        try:
            with (
                Host(self.config) as host,
                _start(
                    host, "file-ops.distcp-batch", {"maps": self.maps}, self.tenant, batches
                ) as job,
            ):
                return b"".join(_frame(tally) for tally in job)
        except HowdahError as error:
            task = TaskContext.get()
            has_attempts_left = task is not None and task.attemptNumber() + 1 < self.attempts
            if isinstance(error, UnavailableError) and has_attempts_left:
                raise
            # Raised, it would reach the driver as the text of a Java exception.
            return error


def _copy_round(
    context: "SparkContext", copier: _Copier, batches: list[bytes], tasks: int
) -> Iterator[bytes]:
    """Spark keeps one result of each task, however often it ran, so no batch is counted twice."""
    # Dealt in turn, since neighbouring files tend to be alike in size.
    shares = [batches[first::tasks] for first in range(min(tasks, len(batches)))]
    for outcome in context.parallelize(shares, len(shares)).map(copier).collect():
        if isinstance(outcome, HowdahError):
            raise outcome
        yield outcome


def _totals(commit: Job, on_file: Callable[[Header], object] | None) -> Totals:
    last: Header = {}
    for message in commit:
        if last and on_file:
            on_file(last)
        last = message.header
    return Totals(**last)


def _start(
    host: Host, use: str, settings: Mapping[str, Any], tenant: str | None, frames: Input
) -> Job:
    task = host._job_task(one_step(use, settings), tenant, {"input": "messages"})
    return Job(task, frames, None)


def _frame(message: Message) -> bytes:
    """A message in the form in which the library takes a series of them."""
    body = message.body.read() if message.body else None
    start = {"header": message.header, "length": None if body is None else len(body)}
    return json.dumps(start).encode() + b"\n" + (body or b"")
