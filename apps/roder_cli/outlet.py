"""Standard output and error, written without ever blocking the event loop that enforces timeouts."""

import os
import select


class Outlet:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.closed = False
        """The reader has gone."""
        self.backlog = bytearray()
        self._room = select.poll()
        self._room.register(fd, select.POLLOUT)

    def write(self, text: str) -> None:
        self.backlog += text.encode(errors="replace")
        self.drain(0)

    def drain(self, patience: float | None) -> None:
        """Write the backlog, giving up when the reader takes nothing for this many seconds."""
        while self.backlog and not self.closed and self._room.poll(patience and patience * 1000):
            try:
                del self.backlog[: os.write(self.fd, self.backlog[: select.PIPE_BUF])]
            except BlockingIOError:
                continue
            except OSError:
                self.closed = True
        if self.closed:
            self.backlog.clear()


STDOUT, STDERR = Outlet(1), Outlet(2)
