"""Cuts this process, and all that it starts afterwards, off from every network but a loopback of its own."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

from benchmarks.errors import BenchmarkError

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def enter_loopback_only_network() -> None:
    """Call this before starting any thread: a threaded process cannot enter a user namespace."""
    uid, gid = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)):
        reason = os.strerror(ctypes.get_errno())
        raise BenchmarkError(f"cannot make a network namespace ({reason}), and no agent is run outside one")
    try:
        if uid:
            # Keeping our own ids means that the agents run as the ordinary user, with no capabilities.
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
            Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    except OSError as error:
        raise BenchmarkError(f"cannot set up the network namespace ({error}); try again as root") from error
