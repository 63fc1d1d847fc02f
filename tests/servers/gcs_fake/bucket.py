"""The XML API of one bucket, in terms of S3."""

import itertools
import threading
import time
from urllib.parse import quote, unquote

from ..s3_client import S3Client
from .messages import Reply, Request, error

GENERATION = "x-goog-generation"
IF_GENERATION = "x-goog-if-generation-match"
COPY_SOURCE = "x-goog-copy-source"
# The headers that mean the same to both services start with one of these.
SHARED = ("accept-ranges", "cache-control", "content-", "etag", "if-", "last-modified", "range")


class Bucket:
    def __init__(self, name: str) -> None:
        self._name = name
        self._clock = itertools.count(time.time_ns() // 1000)
        # Both by path. An object's lock makes a check and the change that follows it one step.
        self._generations: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}

    def answer(self, request: Request, storage: S3Client) -> Reply:
        bucket, _, key = request.path.removeprefix("/").partition("/")
        if bucket != self._name:
            return error(404, "NoSuchBucket", "There is no such bucket.")
        if not key:
            if request.method not in ("GET", "HEAD"):
                return error(403, "AccessDenied", "This account may not change the bucket.")
            return _forward(request, storage)
        if request.query.keys() & {"uploads", "uploadId"}:
            if IF_GENERATION in request.headers:
                return error(400, "NotImplemented", "Multipart uploads take no preconditions.")
            completes = request.method == "POST" and "uploadId" in request.query
            if not completes:
                return _forward(request, storage)
        with self._locks.setdefault(request.path, threading.Lock()):
            return self._refusal(request, storage) or self._on_object(request, storage)

    def _refusal(self, request: Request, storage: S3Client) -> Reply | None:
        named, required = request.query.get("generation"), request.headers.get(IF_GENERATION)
        if named is None and required is None and request.method != "DELETE":
            return None
        probe = storage.send("HEAD", request.path)
        probe.read()
        current = self._generation(request.path) if probe.status == 200 else "0"
        # Unlike S3, GCS will not delete what is not there. Older generations are not kept.
        writes = request.method in ("PUT", "POST")
        if (current == "0" and not writes) or named not in (None, current):
            return error(404, "NoSuchKey", "There is no such object.")
        if required not in (None, current):
            return error(412, "PreconditionFailed", "The object has another generation.")
        return None

    def _on_object(self, request: Request, storage: S3Client) -> Reply:
        reply = _forward(request, storage)
        if reply.status < 300:
            if request.method not in ("GET", "HEAD"):
                self._generations.pop(request.path, None)
            if request.method != "DELETE":
                reply.headers[GENERATION] = self._generation(request.path)
        return reply

    def _generation(self, path: str) -> str:
        return self._generations.setdefault(path, str(next(self._clock)))


def _forward(request: Request, storage: S3Client) -> Reply:
    headers = _translate(request.headers, "x-goog-meta-", "x-amz-meta-")
    if source := request.headers.get(COPY_SOURCE):
        headers["x-amz-copy-source"] = quote(unquote(source))
    query = {name: value for name, value in request.query.items() if name != "generation"}
    reply = storage.send(request.method, request.path, query, headers, request.body)
    received = {name.lower(): value for name, value in reply.getheaders()}
    received.pop("content-security-policy", None)
    return Reply(reply.status, _translate(received, "x-amz-meta-", "x-goog-meta-"), reply)


def _translate(headers: dict[str, str], theirs: str, ours: str) -> dict[str, str]:
    """Keep the shared headers, and give user metadata the other service's prefix."""
    return {
        name.replace(theirs, ours, 1): value
        for name, value in headers.items()
        if name.startswith((*SHARED, theirs))
    }
