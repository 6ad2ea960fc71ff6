"""The paths in a tree that match some patterns: found by one walk, then kept current through inotify.

An event is only a reason to look again. When events are lost or watches run out, the tree is walked anew.
"""

import contextlib
import ctypes
import errno
import os
import re
import struct
from collections.abc import Sequence

import anyio
import anyio.to_thread

from roder_brokers.beneath import libc
from roder_brokers.profiles import outermost
from roder_kernel.paths import PathPattern

_MOVED_TO, _CREATE, _OVERFLOW, _IGNORED, _IS_FOLDER = 0x80, 0x100, 0x4000, 0x8000, 0x40000000
_ONLY_FOLDERS_NO_LINKS = 0x03000000
_EVENT = struct.Struct("iIII")


class TreeIndex:
    def __init__(self, patterns: Sequence[PathPattern], skip: str = "/.git") -> None:
        """Folders whose path ends in `skip` are matched, but not entered."""
        self._skip = skip
        wild = [pattern for pattern in patterns if pattern.rest]
        self._literal = {prefix for pattern in patterns if not pattern.rest for prefix in pattern.prefixes}
        self._roots = outermost(prefix for pattern in wild for prefix in pattern.prefixes)
        self._name = re.compile("|".join(pattern.name_source for pattern in wild))
        self._path = re.compile("|".join(pattern.source for pattern in wild))
        self._found: set[str] = set()
        self._watches: dict[int, str] = {}
        self._fd = -1
        self._following = False
        self._lock = anyio.Lock(fast_acquire=True)
        self.unreadable: set[str] = set()
        """Folders that could hold anything."""

    async def paths(self) -> set[str]:
        async with self._lock:
            events = self._drain()
            if events or not self._following or self.unreadable:
                with anyio.CancelScope(shield=True):  # Drained events must not be lost.
                    await anyio.to_thread.run_sync(self._update, events)
            self._found = set(filter(_present, self._found))
            return self._found | set(filter(_present, self._literal))

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def _drain(self) -> bytes:
        events = b""
        with contextlib.suppress(BlockingIOError):
            while self._following and len(events) < 2**24:
                events += os.read(self._fd, 2**20)
            self._following = False
        return events

    def _update(self, events: bytes) -> None:
        pending, self.unreadable = self.unreadable, set()
        offset = 0
        while offset < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            if mask & _OVERFLOW:
                self._following = False
            elif mask & _IGNORED:
                self._following &= self._watches.pop(watch, None) not in self._roots
            elif watch in self._watches:
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                if self._note(self._watches[watch], name) and mask & _IS_FOLDER:
                    pending.add(f"{self._watches[watch]}/{name}")
        if not self._following:
            self.close()
            self._fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            self._following = self._fd >= 0
            self._watches = {}
            pending = set(self._roots)
        self._walk(outermost(pending))

    def _walk(self, folders: list[str]) -> None:
        while folders:
            folder = folders.pop()
            if self._following:
                mask = _CREATE | _MOVED_TO | _ONLY_FOLDERS_NO_LINKS
                if (watch := libc.inotify_add_watch(self._fd, os.fsencode(folder), mask)) >= 0:
                    self._watches[watch] = folder
                elif ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
                    self._following = False
            try:
                with os.scandir(folder) as entries:
                    folders += (
                        e.path for e in entries if self._note(folder, e.name) and e.is_dir(follow_symlinks=False)
                    )
            except PermissionError:
                self.unreadable.add(folder)
            except OSError:  # It went away, or is a file.
                continue

    def _note(self, folder: str, name: str) -> bool:
        """Record a match. Returns whether a folder of that name is worth entering."""
        if self._name.fullmatch(name) and self._path.fullmatch(path := f"{folder}/{name}"):
            self._found.add(path)
        return not (self._skip.endswith(name) and f"{folder}/{name}".endswith(self._skip))


def _present(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return error.errno == errno.EACCES
    return True
