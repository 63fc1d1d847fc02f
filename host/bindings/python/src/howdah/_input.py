"""Feeding the caller's data to a task."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol, TypeAlias, runtime_checkable

from ._task import CHUNK_BYTES, Task

Chunk: TypeAlias = bytes | bytearray | memoryview | str


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes | str: ...


Input: TypeAlias = Chunk | os.PathLike[str] | Readable | Iterable[Chunk]
"""Bytes, text (sent as UTF-8), the `Path` of a file, a file object, or an iterable of chunks."""


def write_all(task: Task, source: Input) -> None:
    """Write `source` until it ends or the task wants no more. The caller ends the input."""
    for chunk in _chunks(source):
        data = chunk.encode() if isinstance(chunk, str) else chunk
        if not task.write(memoryview(data).cast("B")):
            return


def _chunks(source: Input) -> Iterator[Chunk]:
    if isinstance(source, bytes | bytearray | memoryview | str):
        yield source
    elif isinstance(source, os.PathLike):
        with Path(source).open("rb", buffering=0) as file:
            yield from _chunks(file)
    elif isinstance(source, Readable):
        # `len`, so that the None of a non-blocking file is an error and not an early end.
        while len(chunk := source.read(CHUNK_BYTES)):
            yield chunk
    else:
        yield from source
