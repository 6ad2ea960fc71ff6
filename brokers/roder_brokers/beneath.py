"""Opens exactly the path that was judged: beneath a held root, through no link. A swap in between is an error."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterator

from roder_kernel.paths import within

MAX_FILE_BYTES = 32 * 2**20
_OPENAT2 = 437
_RESOLVE_NO_SYMLINKS = 0x04
_RESOLVE_BENEATH = 0x08
libc = ctypes.CDLL(None, use_errno=True)


class Tree:
    def __init__(self, workspace: str) -> None:
        self._roots = {root: os.open(root, os.O_PATH | os.O_DIRECTORY) for root in (workspace, "/")}

    def open(self, path: str, flags: int) -> int:
        """`path` is absolute and already resolved."""
        root = next(root for root in self._roots if within(path, root))
        how = struct.pack("QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_BENEATH | _RESOLVE_NO_SYMLINKS)
        relative = os.fsencode(path[len(root) :].lstrip("/") or ".")
        fd: int = libc.syscall(
            ctypes.c_long(_OPENAT2), ctypes.c_long(self._roots[root]), relative, how, ctypes.c_size_t(len(how))
        )
        if fd < 0:
            code = ctypes.get_errno()
            reason = "a link on the way to it changed, or loops" if code == errno.ELOOP else os.strerror(code)
            raise OSError(code, reason, path)
        return fd

    @contextlib.contextmanager
    def folder(self, path: str) -> Iterator[int]:
        fd = self.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield fd
        finally:
            os.close(fd)

    def read(self, path: str, limit: int = MAX_FILE_BYTES) -> tuple[bytes, os.stat_result]:
        fd = self.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            status = os.fstat(fd)
            if not stat.S_ISREG(status.st_mode):
                what = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
                raise OSError(errno.EISDIR, f"it is {what}, not a file", path)
            if status.st_size > limit:
                raise OSError(errno.EFBIG, f"it has {status.st_size} bytes, over the limit of {limit}", path)
            with open(fd, "rb", closefd=False) as file:
                return file.read(status.st_size), status
        finally:
            os.close(fd)

    def peek(self, path: str) -> bytes:
        """A small file's content, or nothing when it cannot be had."""
        try:
            return self.read(path, 2**20)[0]
        except OSError:
            return b""

    def close(self) -> None:
        for fd in self._roots.values():
            os.close(fd)


def identity(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None
