"""`ctx.process`: commands, through the process broker."""

from collections.abc import Sequence

from roder_api.channel import Link
from roder_api.types import ProcessOutput


class ScopedProcessRunner:
    """A command runs in a sandbox of its own, and sees no more files or hosts than the extension's grant."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def run(self, argv: Sequence[str], *, cwd: str = ".", timeout: float = 120.0) -> ProcessOutput:
        """Run a command with no input until it ends, or is stopped after `timeout` seconds."""
        return ProcessOutput(**self._link.request("process.start", argv=_words(argv), cwd=cwd, timeout=timeout))

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: str = ".",
        tty: bool = False,
        stdin: bool = True,
        wait: float = 1.0,
        timeout: float | None = None,
    ) -> ProcessOutput:
        """Start a session. Returns as soon as the command ends, or after `wait` seconds with a `session_id`."""
        reply = self._link.request(
            "process.start", argv=_words(argv), cwd=cwd, tty=tty, stdin=stdin, wait=wait, timeout=timeout
        )
        return ProcessOutput(**reply)

    def send(self, session_id: int, text: str = "", *, wait: float = 1.0) -> ProcessOutput:
        """Type into a session, then wait as `start` does. With no terminal, Ctrl-C stops it and Ctrl-D ends input."""
        return ProcessOutput(**self._link.request("process.send", session_id=session_id, text=text, wait=wait))

    def stop(self, session_id: int) -> ProcessOutput:
        return ProcessOutput(**self._link.request("process.stop", session_id=session_id))


def _words(argv: Sequence[str]) -> list[str]:
    if isinstance(argv, str):
        raise TypeError("argv is a list of words, such as ['git', 'status'], not one string")
    return list(argv)
