"""HTTP/1.1 with keep-alive, for services that turn a whole request into a whole response."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass(frozen=True)
class Request:
    method: str
    raw_path: str
    raw_query: str
    # The names of both are in lower case.
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"


@dataclass(frozen=True)
class Response:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""


class Refusal(Exception):
    """Ends a request early with this response."""

    def __init__(self, response: Response) -> None:
        self.response = response


type Service = Callable[[Request], Response]


def json_response(status: int, value: object, headers: dict[str, str] | None = None) -> Response:
    body = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()
    kind = {"Content-Type": "application/json;charset=utf-8"}
    return Response(status, kind | (headers or {}), body)


def parse_query(query: str) -> dict[str, str]:
    """As in Azure, a `+` that is not encoded is a space."""
    return {name.lower(): value for name, value in parse_qsl(query, keep_blank_values=True)}


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        super().__init__(address, _Handler)

    def server_bind(self) -> None:
        """Without the look-up of the host's name that the base class makes."""
        self.socket.bind(self.server_address)

    def answer(self, request: Request) -> Response:
        """One at a time, which makes every operation atomic. Bodies travel outside the lock."""
        with self._lock:
            try:
                return self._service(request)
            except Refusal as refusal:
                return refusal.response


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Nothing: addresses hold signatures."""

    def _serve(self) -> None:
        headers = {name.lower(): value.strip() for name, value in self.headers.items()}
        if self.command in ("PUT", "POST") and not (
            headers.keys() & {"content-length", "transfer-encoding"}
        ):
            # Azure's web server refuses these before the service sees them.
            self.send_error(411)
            return
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, query, parse_query(query), headers, self._body())
        response = self.server.answer(request)
        self.send_response(response.status)
        for name, value in ({"Content-Length": str(len(response.body))} | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = _serve

    def _body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self._exactly(int(self.headers.get("Content-Length", "0")))
        chunks = []
        while line := self.rfile.readline():
            size = int(line.partition(b";")[0], 16)
            chunks.append(self._exactly(size + 2)[:-2])
            if size == 0:
                return b"".join(chunks)
        raise ConnectionAbortedError

    def _exactly(self, count: int) -> bytes:
        data = self.rfile.read(count)
        if len(data) < count:
            raise ConnectionAbortedError
        return data
