"""Loopback proxies that make a server seem far away, and count what its clients wait for."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from threading import Lock, Thread
from urllib.parse import urlsplit

from servers.process import LOOPBACK

ROUND_TRIP_SECONDS = 0.020
CHUNK_BYTES = 1 << 20
# Chunks on their way in one direction: far more than a round trip holds, so this caps no rate.
WINDOW_CHUNKS = 1024

type Read = Callable[[asyncio.StreamReader], Awaitable[bytes]]


async def _any_bytes(reader: asyncio.StreamReader) -> bytes:
    return await reader.read(CHUNK_BYTES)


class Network:
    """Proxies that share their counts, on a thread that lasts as long as the process.

    A round trip is a client's first bytes on a connection, or its first since a reply reached it.
    """

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = Lock()
        self._round_trips = self._connections = 0
        # The loop holds its tasks only weakly.
        self._relays: set[asyncio.Task[None]] = set()
        Thread(target=self._loop.run_forever, daemon=True).start()

    def traffic(self) -> tuple[int, int]:
        """The round trips and the connections since the last call."""
        with self._lock:
            counts = self._round_trips, self._connections
            self._round_trips = self._connections = 0
        return counts

    def url(self, url: str, read_reply: Read = _any_bytes) -> str:
        """This URL on loopback, by way of a new proxy."""
        port = urlsplit(url).port
        assert port
        return url.replace(f":{port}", f":{self._listen(port, read_reply)}", 1)

    def hdfs(self, namenode: str, datanode_port: int) -> str:
        """The NameNode's URL by way of a proxy, which sends clients to another for the DataNode."""
        real, proxied = _xfer_port(datanode_port), _xfer_port(self._listen(datanode_port))
        assert len(real) == len(proxied), "the lengths around the field would have to change"

        async def read_reply(reader: asyncio.StreamReader) -> bytes:
            try:
                length = await reader.readexactly(4)
                reply = await reader.readexactly(int.from_bytes(length))
            except asyncio.IncompleteReadError:
                return b""
            return length + reply.replace(real, proxied)

        return self.url(namenode, read_reply)

    def _listen(self, port: int, read_reply: Read = _any_bytes) -> int:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            relay = self._loop.create_task(self._relay(reader, writer, port, read_reply))
            self._relays.add(relay)
            relay.add_done_callback(self._relays.discard)

        start = asyncio.start_server(accept, LOOPBACK, 0, limit=CHUNK_BYTES, backlog=1024)
        server = asyncio.run_coroutine_threadsafe(start, self._loop).result()
        return int(server.sockets[0].getsockname()[1])

    async def _relay(
        self,
        from_client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
        port: int,
        read_reply: Read,
    ) -> None:
        answered = True

        async def read_request(reader: asyncio.StreamReader) -> bytes:
            nonlocal answered
            chunk = await _any_bytes(reader)
            if chunk and answered:
                answered = False
                with self._lock:
                    self._round_trips += 1
            return chunk

        def replied() -> None:
            nonlocal answered
            answered = True

        with self._lock:
            self._connections += 1
        await asyncio.sleep(ROUND_TRIP_SECONDS)  # TCP's handshake.
        with closing(to_client), suppress(OSError):
            from_server, to_server = await asyncio.open_connection(
                LOOPBACK, port, limit=CHUNK_BYTES
            )
            with closing(to_server):
                async with asyncio.TaskGroup() as tasks:
                    _delay(tasks, read_request, from_client, to_server, lambda: None)
                    _delay(tasks, read_reply, from_server, to_client, replied)


def _delay(
    tasks: asyncio.TaskGroup,
    read: Read,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    delivered: Callable[[], None],
) -> None:
    """One direction: each chunk, and the end, arrives half a round trip after it was sent."""
    clock = asyncio.get_running_loop().time
    wire = asyncio.Queue[tuple[float, bytes]](WINDOW_CHUNKS)

    async def send() -> None:
        while True:
            chunk = await read(reader)
            await wire.put((clock() + ROUND_TRIP_SECONDS / 2, chunk))
            if not chunk:
                return

    async def deliver() -> None:
        while True:
            due, chunk = await wire.get()
            await asyncio.sleep(due - clock())
            if not chunk:
                writer.write_eof()
                return
            writer.write(chunk)
            delivered()
            await writer.drain()

    tasks.create_task(send())
    tasks.create_task(deliver())


def _xfer_port(port: int) -> bytes:
    """Field 4 of a DatanodeIDProto, as a varint, and the tag of the field that follows it."""
    field = bytearray(b"\x20")
    while port > 0x7F:
        field.append(port & 0x7F | 0x80)
        port >>= 7
    return bytes(field + bytes([port]) + b"\x28")
