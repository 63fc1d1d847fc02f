"""Requests to an S3 server over one connection, signed with Signature Version 4."""

import hashlib
import hmac
import select
from collections.abc import Mapping
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPResponse
from typing import IO
from urllib.parse import quote, urlsplit


class S3Client:
    """`server` is the description of a server, as `minio.start` returns it."""

    def __init__(self, server: Mapping[str, str]) -> None:
        self._server = server
        self._host = urlsplit(server["endpoint"]).netloc
        self._connection = HTTPConnection(self._host, blocksize=1 << 18)

    def close(self) -> None:
        self._connection.close()

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | IO[bytes] = b"",
    ) -> HTTPResponse:
        """`path` is not encoded, and header names are in lower case. Read the reply to its end."""
        pairs = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in (query or {}).items())
        raw_path, raw_query = quote(path), "&".join(map("=".join, pairs))
        payload = hashlib.sha256(body).hexdigest() if isinstance(body, bytes) else None
        signed = {
            **(headers or {}),
            "host": self._host,
            "x-amz-date": datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"),
            "x-amz-content-sha256": payload or "UNSIGNED-PAYLOAD",
        }
        signed["authorization"] = self._authorization([method, raw_path, raw_query], signed)
        if self._closed_by_server():
            self.close()
        target = f"{raw_path}?{raw_query}" if raw_query else raw_path
        self._connection.request(method, target, body, signed)
        return self._connection.getresponse()

    def _closed_by_server(self) -> bool:
        """Between requests, the only thing to read is the end."""
        if self._connection.sock is None:
            return False
        poll = select.poll()
        poll.register(self._connection.sock, select.POLLIN)
        return bool(poll.poll(0))

    def _authorization(self, request: list[str], headers: Mapping[str, str]) -> str:
        names, time = sorted(headers), headers["x-amz-date"]
        lines = [f"{name}:{' '.join(headers[name].split())}" for name in names]
        canonical = [*request, *lines, "", ";".join(names), headers["x-amz-content-sha256"]]
        digest = hashlib.sha256("\n".join(canonical).encode("latin-1")).hexdigest()
        scope = [time[:8], self._server["region"], "s3", "aws4_request"]
        signature = f"AWS4{self._server['secret_key']}".encode()
        for part in (*scope, "\n".join(["AWS4-HMAC-SHA256", time, "/".join(scope), digest])):
            signature = hmac.digest(signature, part.encode(), "sha256")
        return (
            f"AWS4-HMAC-SHA256 Credential={self._server['access_key']}/{'/'.join(scope)},"
            f"SignedHeaders={';'.join(names)},Signature={signature.hex()}"
        )
