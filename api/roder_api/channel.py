"""The guest's end of the RPC socket. Internal.

A frame is a four-byte big-endian length, then the msgpack array `[call number, operation, body]`.
"""

import os
from _thread import allocate_lock
from typing import Any

import msgpack

from roder_api.errors import Denied, Failed

MAX_FRAME_BYTES = 64 * 2**20


class Channel:
    def __init__(self, fd: int) -> None:
        self._reader = os.fdopen(fd, "rb")
        self._writer = os.fdopen(os.dup(fd), "wb")

    def send(self, call: int, operation: str, body: object) -> None:
        frame = msgpack.packb([call, operation, body], default=vars, unicode_errors="replace")
        if len(frame) > MAX_FRAME_BYTES:
            raise Failed(f"a message of {len(frame)} bytes is over the limit of 64 MiB", "too_large")
        self._writer.write(len(frame).to_bytes(4, "big"))
        self._writer.write(frame)
        self._writer.flush()

    def receive(self) -> tuple[int, str, Any]:
        header = self._reader.read(4)
        if not header:
            os._exit(0)  # The kernel is gone.
        call, operation, body = msgpack.unpackb(self._reader.read(int.from_bytes(header, "big")))
        return call, operation, body


class Link:
    """The channel, for the length of one call. Every handle of that call speaks through it."""

    def __init__(self, channel: Channel, call: int) -> None:
        self._channel = channel
        self._call = call
        self._lock = allocate_lock()
        self._open = True

    def request(self, operation: str, /, **body: object) -> Any:
        with self._lock:
            self._send(operation, body)
            _, outcome, value = self._channel.receive()
        if outcome == "denied":
            raise Denied(value["message"], value["rule"])
        if outcome == "failed":
            raise Failed(value["message"], value["kind"])
        return value

    def notify(self, operation: str, /, **body: object) -> None:
        with self._lock:
            self._send(operation, body)

    def finish(self, operation: str, body: object) -> None:
        with self._lock:
            self._send(operation, body)
            self._open = False

    def _send(self, operation: str, body: object) -> None:
        if not self._open:
            raise Denied("this handle belongs to a call that has ended", "handle lifetime")
        self._channel.send(self._call, operation, body)
