"""A command's unread output, in bounded memory: its start and its end."""

import codecs

KEPT_BYTES = 2**19
"""Of each of the start and the end."""


class OutputBuffer:
    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self._kept = kept
        self._data = bytearray()
        self._omitted = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > 4 * self._kept:
            self._trim()

    def take(self, *, final: bool) -> tuple[str, int]:
        """The text since the last time, never cut inside a character, and how many bytes are missing from it."""
        self._trim()
        data, omitted = bytes(self._data), self._omitted
        self._data.clear()
        self._omitted = 0
        if not omitted:
            return self._decoder.decode(data, final), 0
        head, tail = self._decoder.decode(data[: self._kept]), data[self._kept :]
        partial = next((index for index, byte in enumerate(tail[:3]) if byte & 0xC0 != 0x80), min(3, len(tail)))
        omitted += len(self._decoder.getstate()[0]) + partial
        self._decoder.reset()
        return f"{head}\n[{omitted} bytes omitted]\n{self._decoder.decode(tail[partial:], final)}", omitted

    def _trim(self) -> None:
        if (excess := len(self._data) - 2 * self._kept) > 0:
            del self._data[self._kept : self._kept + excess]
            self._omitted += excess
