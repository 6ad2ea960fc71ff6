"""The ways in and out of a command's private network: an HTTP proxy, granted local ports and published ports."""

import contextlib
import math
import re
import socket
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import anyio
from anyio.abc import ByteReceiveStream, SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from roder_api.errors import Denied, Failed
from roder_brokers.resolver import connect, permitted
from roder_kernel.errors import RoderError
from roder_kernel.gate import Call

PORT = 3128
MAX_CONNECTIONS = 128
HALF_OPEN_SECONDS = 30
"""How long one side may stay silent after the other has finished."""
MAX_REFUSALS = 200
_MAX_HEAD_BYTES = 2**16
_DROPPED = (
    *(OSError, ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream),
    *(anyio.IncompleteRead, anyio.DelimiterNotFound, Denied, Failed, RoderError),
)


async def serve(listening: socket.socket, handler: Callable[[SocketStream], Awaitable[None]]) -> None:
    slots = anyio.Semaphore(MAX_CONNECTIONS)

    async def handle(client: SocketStream) -> None:
        with contextlib.suppress(*_DROPPED):
            async with client:
                await handler(client)
        slots.release()

    async with await SocketListener.from_socket(listening) as listener, anyio.create_task_group() as group:
        while True:
            await slots.acquire()
            try:
                group.start_soon(handle, await listener.accept())
            except OSError:  # Out of descriptors, or the client left.
                slots.release()
                await anyio.sleep(0.1)


async def relay(client: SocketStream, server: SocketStream, received: ByteReceiveStream | None = None) -> None:
    def linger() -> None:
        group.cancel_scope.deadline = anyio.current_time() + HALF_OPEN_SECONDS

    async def copy(source: ByteReceiveStream, sink: SocketStream) -> None:
        try:
            async for chunk in source:
                await sink.send(chunk)
                if group.cancel_scope.deadline < math.inf:
                    linger()
            linger()
            await sink.send_eof()
        except _DROPPED:
            group.cancel_scope.cancel()

    async with server, anyio.create_task_group() as group:
        group.start_soon(copy, received or client, server)
        group.start_soon(copy, server, client)


class Proxy:
    def __init__(self, call: Call) -> None:
        self.call = call
        """The latest call to start a command here. Connections are decided and recorded under it."""
        self.denials: dict[str, None] = {}
        self._refused_for = call
        self._refused: dict[tuple[str, int], str] = {}

    async def forward(self, port: int, client: SocketStream) -> None:
        await relay(client, await self._connect("localhost", port))

    async def http(self, client: SocketStream) -> None:
        """One connection reaches one checked host, whatever else is later sent over it."""
        received = BufferedByteReceiveStream(client)
        with anyio.fail_after(30):
            first, *fields = (await received.receive_until(b"\r\n\r\n", _MAX_HEAD_BYTES)).split(b"\r\n")
        try:
            method, target, version = first.decode("ascii").split(" ")
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            if method != "CONNECT" and url.scheme != "http":
                raise ValueError("this is a proxy: send CONNECT, or a full http:// URL")
            server = await self._connect(url.hostname or "", url.port or 80)
        except (ValueError, Denied, Failed) as error:
            status = {Denied: "403 Forbidden", Failed: "502 Bad Gateway"}.get(type(error), "400 Bad Request")
            body = f"roder: {error}\n".encode()
            head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            return await client.send(head.encode() + body)
        async with server:
            if method == "CONNECT":
                await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                kept = [field for field in fields if not re.match(rb"(?i)proxy-|connection:|host:", field)]
                path = (url.path or "/") + "?" * bool(url.query) + url.query
                line = f"{method} {path} {version}\r\nHost: {url.netloc.rpartition('@')[2]}\r\nConnection: close"
                await server.send(b"\r\n".join([line.encode(), *kept, b"", b""]))
            await relay(client, server, received)

    async def _connect(self, host: str, port: int) -> SocketStream:
        call = self.call
        if self._refused_for is not call:
            self._refused_for, self._refused = call, {}
        # A program that retries in a loop must not fill the journal, or ask the user again and again.
        if (host, port) in self._refused or len(self._refused) >= MAX_REFUSALS:
            raise Denied(self._refused.get((host, port), "denied: this command was refused too many hosts."))
        try:
            destination = await permitted(call, host, port, from_command=True)
        except Denied as denial:
            self._refused[host, port] = str(denial)
            if len(self.denials) < 5:
                self.denials[str(denial)] = None
            raise
        return await connect(destination)
