"""Waiting on the library's background tasks."""

import ctypes
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ._errors import CancelledError, HowdahError, InvalidError
from ._json import encode_request
from ._library import Resource, call, take_json

CHUNK_BYTES = 1 << 20
# Python handles signals only between calls.
_SLICE_MS = 50


class Task(Resource):
    def __init__(self, starter: str, owner: Resource, request: Mapping[str, Any]) -> None:
        super().__init__(starter, owner.id, encode_request(request))
        # Collecting the owner would close this task.
        self._owner = owner

    def next_event(self) -> dict[str, Any]:
        event = ctypes.c_void_p()
        self._wait("next", (), event, lambda: bool(event))
        return dict(take_json(event))

    def outcome(self) -> Any:
        """Wait for the end of a task that has no other events, and close it."""
        try:
            return self.next_event()["end"]
        finally:
            self.close()

    def read_into(self, buffer: memoryview) -> int:
        length = ctypes.c_ssize_t()
        self._wait("read", (_pointer(buffer), len(buffer)), length, lambda: length.value >= 0)
        return length.value

    def write(self, data: memoryview) -> bool:
        """False if the task wants no more input, or is closed. Its outcome then tells why."""
        taken = ctypes.c_bool()
        try:
            for start in range(0, len(data), CHUNK_BYTES):
                chunk = data[start : start + CHUNK_BYTES]
                self._wait("write", (_pointer(chunk), len(chunk)), taken, lambda: taken.value)
        except (CancelledError, InvalidError):
            return False
        return True

    def end_input(self, failure: BaseException | None = None) -> None:
        reason = None if failure is None else repr(failure).encode(errors="replace")
        # If the task has ended or is closed, its outcome says so.
        with suppress(CancelledError, InvalidError):
            call("end_input", self.id, reason)

    def progress(self) -> dict[str, int]:
        report = ctypes.c_void_p()
        call("progress", self.id, report)
        return dict(take_json(report))

    def cancel(self) -> None:
        with suppress(InvalidError):
            call("cancel", self.id)

    def _wait(
        self, name: str, arguments: tuple[object, ...], answer: object, is_done: Callable[[], bool]
    ) -> None:
        try:
            while True:
                call(name, self.id, *arguments, _SLICE_MS, answer)
                if is_done():
                    return
        except HowdahError:
            raise
        except BaseException:
            # After Ctrl-C nobody knows whether the last call took effect, so the task cannot go on.
            self.close()
            raise


def _pointer(view: memoryview) -> object:
    if not view.readonly:
        return ctypes.byref(ctypes.c_char.from_buffer(view))
    # Of read-only memory, ctypes can point only to a whole `bytes`.
    is_whole = isinstance(view.obj, bytes) and len(view.obj) == len(view)
    return view.obj if is_whole else bytes(view)
