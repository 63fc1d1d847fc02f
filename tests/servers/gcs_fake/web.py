"""HTTP/1.1 with keep-alive. Each connection has one of its own to MinIO."""

from collections.abc import Mapping
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import SpooledTemporaryFile
from typing import IO
from urllib.parse import parse_qsl, unquote

from ..s3_client import S3Client
from . import batch
from .bucket import Bucket
from .messages import Reply, Request, error
from .tokens import Verifier

CHUNK = 1 << 18


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self,
        address: tuple[str, int],
        verifier: Verifier,
        bucket: Bucket,
        storage: Mapping[str, str],
    ) -> None:
        self.verifier = verifier
        self.bucket = bucket
        self.storage = storage
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the look-up of the host's name that the base class makes."""
        self.socket.bind(self.server_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with closing(S3Client(self.server.storage)) as self._storage, suppress(ConnectionError):
            super().handle()

    def _serve(self) -> None:
        if self.command in ("PUT", "POST") and "Content-Length" not in self.headers:
            self.send_error(411)
            return
        # Spooled first, so that a client that stalls holds no object's lock.
        with SpooledTemporaryFile(4 * CHUNK) as body:
            self._receive(body)
            self._send(self._answer(body))

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = _serve

    def _receive(self, body: IO[bytes]) -> None:
        length = int(self.headers.get("Content-Length", "0"))
        while left := length - body.tell():
            if not body.write(self.rfile.read(min(left, CHUNK))):
                raise ConnectionAbortedError
        body.seek(0)

    def _answer(self, body: IO[bytes]) -> Reply:
        headers = {name.lower(): value.strip() for name, value in self.headers.items()}
        if not self.server.verifier.accepts(headers.get("authorization", "")):
            return error(401, "AuthenticationRequired", "The token is missing or not valid.")
        path, _, raw_query = self.path.partition("?")
        if (self.command, path) == ("POST", batch.PATH):
            return batch.answer(body.read(), self._call)
        query = dict(parse_qsl(raw_query, keep_blank_values=True))
        content = body if "content-length" in headers else b""
        return self._call(Request(self.command, unquote(path), query, headers, content))

    def _call(self, request: Request) -> Reply:
        return self.server.bucket.answer(request, self._storage)

    def _send(self, reply: Reply) -> None:
        has_body = self.command != "HEAD" and reply.status not in (204, 304)
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if has_body and "content-length" not in reply.headers:
            self.send_header("connection", "close")
        self.end_headers()
        while chunk := reply.body.read(CHUNK):
            if has_body:
                self.wfile.write(chunk)
        reply.body.close()
