"""Runs a transform on one body, with the host's streams as binary files."""

import io
import traceback
from collections.abc import Buffer, Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from wit_world.imports import job
from wit_world.imports.streams import Body, Source
from wit_world.imports.types import Error, ErrorKind
from wit_world.types import Err

Json = dict[str, Any]

CHUNK_BYTES = 256 * 1024
# A validation run cuts a body off here, which is no fault of the file's.
PREVIEW_BYTES = 1 << 20


@dataclass
class Transform:
    """An operation that turns each body into another."""

    summary: str
    # The host checks a step's settings against this JSON Schema, but fills in no defaults.
    settings_schema: Json
    # Takes the settings, the input and the output. It raises ValueError for bad input.
    convert: Callable[[Json, BinaryIO, BinaryIO], None]
    # The output's file name, given the input's.
    rename: Callable[[str], str] = str


class Input(io.RawIOBase):
    def __init__(self, source: Source | None) -> None:
        self.source = source
        self.length = 0
        self.has_ended = False
        self.failure: Error | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        if not view:
            return 0
        chunk = self.next_chunk(len(view))
        view[: len(chunk)] = chunk
        return len(chunk)

    def next_chunk(self, limit: int) -> bytes:
        try:
            chunk = self.source.read(limit) if self.source else b""
        except Err as error:
            self.failure = error.value
            raise OSError(error.value.message) from None
        self.length += len(chunk)
        self.has_ended = not chunk
        return chunk

    def was_cut(self) -> bool:
        return self.has_ended and self.length >= PREVIEW_BYTES and job.validating()


class Output(io.RawIOBase):
    def __init__(self, body: Body) -> None:
        self.body = body
        self.failure: Error | None = None

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        chunk = bytes(memoryview(data)[:CHUNK_BYTES])
        try:
            self.body.write(chunk)
        except Err as error:
            self.failure = error.value
            raise OSError(error.value.message) from None
        return len(chunk)


def convert(
    transform: Transform, name: str, settings: Json, source: Source | None, body: Body
) -> Error | None:
    """Write the new body, and return the error that it must end with, if any."""
    reader, writer, fault = Input(source), Output(body), None
    try:
        with io.BufferedWriter(writer, CHUNK_BYTES) as output:
            transform.convert(settings, io.BufferedReader(reader, CHUNK_BYTES), output)
        # Only its end tells whether the input was sound.
        while reader.next_chunk(CHUNK_BYTES):
            pass
    except Err as error:
        fault = error.value
    except ValueError as error:
        if not reader.was_cut():
            resolution = "Correct the file, or keep it from this step with `when`."
            fault = Error(ErrorKind.INVALID, f"{name}: {error}", resolution)
    except Exception as error:
        # Left uncaught it would be a trap, which carries no text.
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{name}: {error!r} at {place.filename}:{place.lineno}"
        fault = Error(ErrorKind.PLUGIN_FAILED, message, "Tell the plugin's author.")
    # The host's error counts even if the transform swallowed it. It is passed on unchanged, so
    # that the host knows it and does not report it a second time.
    return reader.failure or writer.failure or fault
