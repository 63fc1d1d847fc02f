"""The entry point."""

import io
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, overload

from ._errors import HowdahError
from ._handle import Handle, Reply
from ._input import Input
from ._job import Download, Job, Result
from ._json import Document, Header, encode_request, one_step, settings_from
from ._library import Resource
from ._task import Task
from ._upload import Upload

# A read that is larger than the buffer saves a copy.
_READ_BUFFER_BYTES = 64 << 10


class Host:
    """A configuration, its loaded plugins and its connections. Threads can share it.

    Keyword settings are those of the operation, with `_` for `-`. A `Path` among settings or
    parameters means that local file.
    """

    def __init__(self, config: Document | None = None) -> None:
        if isinstance(config, Mapping):
            config = json.dumps(dict(config), default=os.fspath)
        self._resource = Resource("open", encode_request(_naming("config", config)))

    def start(
        self,
        pipeline: Document,
        *,
        input: Input | None = None,
        params: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        validate: bool = False,
        on_error: Callable[[HowdahError], object] | None = None,
    ) -> Job:
        """Start a job. `input` is read on another thread, and `on_error` takes routed errors."""
        options = {"params": params, "validate": validate, "input": input is not None}
        return Job(self._job_task(pipeline, tenant, options), input, on_error)

    def run(
        self,
        pipeline: Document,
        *,
        input: Input | None = None,
        params: Mapping[str, Any] | None = None,
        tenant: str | None = None,
        validate: bool = False,
    ) -> Result:
        """Run a job to its end."""
        job = self.start(pipeline, input=input, params=params, tenant=tenant, validate=validate)
        with job:
            return job.wait()

    @overload
    def open(
        self,
        url: str | os.PathLike[str],
        mode: Literal["rb"] = "rb",
        *,
        tenant: str | None = None,
        **settings: Any,
    ) -> io.BufferedReader: ...

    @overload
    def open(
        self,
        url: str | os.PathLike[str],
        mode: Literal["wb"],
        *,
        tenant: str | None = None,
        **settings: Any,
    ) -> Upload: ...

    def open(
        self,
        url: str | os.PathLike[str],
        mode: str = "rb",
        *,
        tenant: str | None = None,
        **settings: Any,
    ) -> io.BufferedReader | Upload:
        """Open one file as a stream, with the settings of `file-ops.read` or of `writer`."""
        given = settings_from(settings)
        if mode == "rb":
            pipeline = one_step("file-ops.read", {**given, "path": url, "glob": False})
            download = Download(self.start(pipeline, tenant=tenant))
            return io.BufferedReader(download, _READ_BUFFER_BYTES)
        if mode == "wb":
            pipeline = one_step("writer", {"write-empty-file": True, **given, "file": url})
            return Upload(self._job_task(pipeline, tenant, {"input": True}))
        raise ValueError(f"the mode must be 'rb' or 'wb', not {mode!r}")

    def handle(
        self,
        *,
        callbacks: Mapping[str, Callable[[Reply], object]] | None = None,
        on_file: Callable[[Header], object] | None = None,
        tenant: str | None = None,
        **settings: Any,
    ) -> Handle:
        """Open a rolling file, with the settings of `writer.roll`.

        `callbacks` are those that `Handle.submit` can name, and `on_file` is told of each file
        that is closed. Both are called on a thread of the handle's own.
        """
        names = list(callbacks or {})
        request = {"settings": settings_from(settings), "tenant": tenant, "callbacks": names}
        return Handle(Task("handle", self._resource, request), callbacks or {}, on_file)

    def plugins(self, *, tenant: str | None = None) -> dict[str, Any]:
        """Each plugin's description, with a JSON Schema for each operation's settings."""
        return dict(Task("plugins", self._resource, {"tenant": tenant}).outcome())

    def suggest(
        self, use: str, setting: str, /, *, tenant: str | None = None, **settings: Any
    ) -> list[str]:
        """Values for one setting of an operation, given those chosen so far."""
        request = {"use": use, "setting": setting, "with": settings_from(settings)}
        return list(Task("suggest", self._resource, {**request, "tenant": tenant}).outcome())

    def close(self) -> None:
        """Cancel all that still runs, and return when it has cleaned up."""
        self._resource.close()

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job_task(self, pipeline: Document, tenant: str | None, options: Mapping[str, Any]) -> Task:
        request = {**_naming("pipeline", pipeline), "tenant": tenant, **options}
        return Task("job", self._resource, request)


def _naming(key: str, document: Document | None) -> dict[str, Any]:
    if isinstance(document, os.PathLike):
        return {f"{key}-file": os.fspath(document)}
    return {key: document}
