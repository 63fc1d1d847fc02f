"""An open rolling file."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ._errors import HowdahError, InvalidError, error_from
from ._input import Input, write_all
from ._json import Header
from ._task import Task

WriteAs: TypeAlias = Literal["binary", "text", "jsonl"]
Permissions: TypeAlias = str | Mapping[str, str]


@dataclass(frozen=True)
class Reply:
    """The answer to a write, and what a callback is given."""

    status: Literal["success", "failure", "submitted"]
    message: str
    id: str | None
    """Of a submitted write. After a crash its callback may come twice, with the same id."""
    error: HowdahError | None


def _reply_from(document: Mapping[str, Any]) -> Reply:
    error = error_from(document["error"]) if document.get("error") else None
    return Reply(document["status"], document["message"], document.get("id"), error)


class Handle:
    """A running `writer.roll` step. Threads can share it, and it is a context manager."""

    def __init__(
        self,
        task: Task,
        callbacks: Mapping[str, Callable[[Reply], object]],
        on_file: Callable[[Header], object] | None,
    ) -> None:
        self._task = task
        self._listener = _Listener(task, callbacks, on_file)
        try:
            self._listener.listen_until("opened")
        except BaseException:
            task.close()
            raise
        self._listener.start()
        self._end_input = weakref.finalize(self, task.end_input)
        self._end_input.atexit = False  # type: ignore[misc]  # Its stub lacks the setter.

    def write(
        self,
        data: Input,
        *,
        write_as: WriteAs | None = None,
        encoding: str | None = None,
        permissions: Permissions | None = None,
    ) -> Reply:
        """Add one message, and return once it is synced to the store."""
        return self._write(
            data, {"writeAs": write_as, "encoding": encoding, "permissions": permissions}
        )

    def submit(
        self,
        data: Input,
        *,
        callback: str | None = None,
        key: str | None = None,
        write_as: WriteAs | None = None,
        encoding: str | None = None,
        permissions: Permissions | None = None,
    ) -> Reply:
        """Return once the message is queued on the local disk. `callback` gets the outcome.

        A message with the `key` of a recent one is answered as that was, and not written again.
        """
        request = {"writeAs": write_as, "encoding": encoding, "permissions": permissions}
        return self._write(data, {**request, "async": True, "callback": callback, "key": key})

    def close(self) -> None:
        """Finish the submitted writes and their callbacks, and give the file its name."""
        if threading.current_thread() is self._listener:
            raise InvalidError("a callback cannot close its handle", "Close it on another thread.")
        self._end_input()
        try:
            self._listener.join()
        finally:
            self._task.close()
        failure, self._listener.failure = self._listener.failure, None
        if failure:
            raise failure

    def __enter__(self) -> "Handle":
        return self

    def __exit__(self, *_: object) -> None:
        # After an exception too, since what was acknowledged belongs in the file.
        self.close()

    def _write(self, data: Input, request: dict[str, Any]) -> Reply:
        # The library opens a file itself, so that a tenant's grants apply to it.
        path = os.path.abspath(data) if isinstance(data, os.PathLike) else None  # noqa: PTH100
        task = Task("handle_write", self._task, {**request, "localFilePath": path})
        try:
            if path is None:
                write_all(task, data)
                task.end_input()
            reply = _reply_from(task.outcome())
        finally:
            task.close()
        if reply.error:
            raise reply.error
        return reply


class _Listener(threading.Thread):
    """Makes a handle's callbacks, in order."""

    def __init__(
        self,
        task: Task,
        callbacks: Mapping[str, Callable[[Reply], object]],
        on_file: Callable[[Header], object] | None,
    ) -> None:
        super().__init__(name="howdah-handle", daemon=True)
        self._task, self._callbacks, self._on_file = task, dict(callbacks), on_file
        self.failure: HowdahError | None = None

    def run(self) -> None:
        try:
            self.listen_until("end")
        except HowdahError as failure:
            self.failure = failure
        finally:
            self._task.close()

    def listen_until(self, last: str) -> None:
        while last not in (event := self._task.next_event()):
            try:
                if "callback" in event:
                    self._callbacks[event["callback"]](_reply_from(event["reply"]))
                elif "file" in event and self._on_file:
                    self._on_file(event["file"])
            except Exception:
                logging.getLogger("howdah").exception("a handle's callback failed")
