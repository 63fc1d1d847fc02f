"""A running job and its output."""

import io
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ._errors import HowdahError, error_from
from ._input import Input, write_all
from ._json import Header
from ._task import CHUNK_BYTES, Task

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


@dataclass(frozen=True)
class Message:
    """One output of a job. Its body can be read until the next message is taken."""

    header: Header
    body: io.BufferedReader | None


@dataclass(frozen=True)
class Progress:
    """The totals grow while a job is still finding its work."""

    files_total: int
    bytes_total: int
    files_done: int
    bytes_done: int


@dataclass(frozen=True)
class Result:
    """How a job ended."""

    outputs: list[Header]
    """The headers of the messages that were not taken by iterating."""
    errors: list[HowdahError]
    """The error view, unless `on_error` took it."""
    routed: int
    discarded: int
    counts: dict[str, int]


class Job:
    """A running pipeline: an iterator of its messages, and a context manager.

    It runs only a bounded way ahead of whoever takes its messages. `cancel`, `close` and
    `progress` may be called from any thread.
    """

    def __init__(
        self, task: Task, source: Input | None, on_error: Callable[[HowdahError], object] | None
    ) -> None:
        self._task = task
        self._errors: list[HowdahError] = []
        self._on_error = on_error or self._errors.append
        self._body: weakref.ref[_Body] | None = None
        self._summary: Header | None = None
        self._last_progress: Progress | None = None
        self._input_failures: list[BaseException] = []
        # The feeder keeps the task alive, but not this object.
        weakref.finalize(self, task.close)
        if source is not None:
            arguments = (task, source, self._input_failures)
            threading.Thread(target=_feed, args=arguments, name="howdah-input", daemon=True).start()

    def __iter__(self) -> Iterator[Message]:
        return self

    def __next__(self) -> Message:
        if (message := self._next_header()) is None:
            raise StopIteration
        header, has_body = message
        if not has_body:
            return Message(header, None)
        body = _Body(self)
        self._body = weakref.ref(body)
        return Message(header, io.BufferedReader(body))

    def wait(self) -> Result:
        """Run to the end. Bodies that are left are read and dropped."""
        outputs = [header for header, _ in iter(self._next_header, None)]
        assert self._summary is not None
        routed, discarded, counts = (
            self._summary[key] for key in ("routed", "discarded", "counts")
        )
        return Result(outputs, self._errors, routed, discarded, counts)

    def progress(self) -> Progress:
        try:
            return Progress(**self._task.progress())
        except HowdahError:
            if self._last_progress is None:
                raise
            return self._last_progress

    def cancel(self) -> None:
        """Ask the job to stop. Whoever waits for it gets `CancelledError`."""
        self._task.cancel()

    def close(self) -> None:
        """Cancel the job if it still runs, and return when it has cleaned up."""
        self._task.close()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _next_header(self) -> tuple[Header, bool] | None:
        if self._body and (body := self._body()):
            body.close()
        try:
            while self._summary is None:
                event = self._task.next_event()
                if "message" in event:
                    return event["message"], event["body"]
                if "routed" in event:
                    self._on_error(error_from(event["routed"]))
                else:
                    self._summary, self._last_progress = event["end"], self.progress()
        except BaseException as error:
            self.close()
            if self._input_failures and isinstance(error, HowdahError):
                raise self._input_failures[0] from None
            raise
        self.close()
        if self._input_failures:
            raise self._input_failures[0]
        return None


def _feed(task: Task, source: Input, failures: list[BaseException]) -> None:
    try:
        write_all(task, source)
    except BaseException as failure:
        failures.append(failure)
        task.end_input(failure)
    else:
        task.end_input()


class _Body(io.RawIOBase):
    def __init__(self, job: Job) -> None:
        self._job = job

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        if self.closed:
            raise ValueError("the body is closed")
        view = memoryview(buffer).cast("B")
        return self._job._task.read_into(view) if view else 0

    def readall(self) -> bytes:
        # The inherited one reads 8 KiB at a time.
        return b"".join(iter(lambda: self.read(CHUNK_BYTES // 8), b""))


class Download(_Body):
    """The body of a job's only message. It owns the job, and ends well only if that does."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._has_ended = job._next_header() is None

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        if self._has_ended:
            return 0
        length = super().readinto(buffer)
        if length == 0 and memoryview(buffer):
            self._job.wait()
            self._has_ended = True
        return length

    def close(self) -> None:
        self._job.close()
        super().close()
