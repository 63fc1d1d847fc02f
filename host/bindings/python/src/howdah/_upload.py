"""A file object for writing."""

import io
from typing import TYPE_CHECKING

from ._errors import CancelledError
from ._job import Job
from ._json import Header
from ._task import CHUNK_BYTES, Task

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_SMALL_WRITE_BYTES = CHUNK_BYTES // 8


class Upload(io.BufferedIOBase):
    """A file that `close` publishes whole.

    Nothing is published after `abort`, an exception in its `with` block, a failed write, or
    garbage collection.
    """

    result: Header | None = None
    """The writer's output, once the file is closed."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._job = Job(task, None, None)
        self._unsent = bytearray()
        self._is_closed = False
        self._has_failed = False

    @property
    def closed(self) -> bool:
        return self._is_closed

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        self._ensure_open()
        view = memoryview(data).cast("B")
        if len(view) >= _SMALL_WRITE_BYTES:
            self.flush()
            self._send(view)
        else:
            self._unsent += view
            if len(self._unsent) >= CHUNK_BYTES:
                self.flush()
        return len(view)

    def flush(self) -> None:
        """Pass what is buffered to the writer. Readers still see nothing."""
        self._ensure_open()
        unsent, self._unsent = self._unsent, bytearray()
        self._send(memoryview(unsent))

    def close(self) -> None:
        """Publish the file."""
        if self._is_closed:
            return
        try:
            self.flush()
            self._task.end_input()
            self.result = self.result or self._job.wait().outputs[-1]
        finally:
            self.abort()

    def abort(self) -> None:
        """Close without publishing, and return when the staged file is removed."""
        self._is_closed = True
        self._job.close()

    def __exit__(self, exception_type: object, *_: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self.abort()

    def __del__(self) -> None:
        # The inherited one would close, and so publish.
        self.abort()

    def _send(self, data: memoryview) -> None:
        try:
            # A writer that wants no more has failed, or ignores a file that exists.
            if self.result is None and not self._task.write(data):
                self.result = self._job.wait().outputs[-1]
        except BaseException:
            self._has_failed = True
            self._job.close()
            raise

    def _ensure_open(self) -> None:
        if self._is_closed:
            raise ValueError("the file is closed")
        if self._has_failed:
            raise CancelledError("an earlier write failed, so the file is not published")
