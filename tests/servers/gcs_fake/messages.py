"""Requests and replies, whose bodies are streams. Header names are in lower case."""

from dataclasses import dataclass, field
from io import BufferedIOBase, BytesIO
from typing import IO


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # Decoded.
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    body: IO[bytes] | bytes = b""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: BufferedIOBase


def whole(status: int, content_type: str, body: str) -> Reply:
    data = body.encode()
    headers = {"content-type": content_type, "content-length": str(len(data))}
    return Reply(status, headers, BytesIO(data))


def error(status: int, code: str, message: str) -> Reply:
    document = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return whole(status, "application/xml", f'<?xml version="1.0" encoding="UTF-8"?>{document}')
