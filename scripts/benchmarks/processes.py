"""Finds, weighs and cleans up the processes that the benchmark has started."""

import ctypes
import os
import signal
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep a process whose parent has gone among our descendants, so that it is still counted."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    children = defaultdict(list)
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            parent = Path(f"/proc/{entry}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(entry))
    found = list(children[os.getpid()])
    for pid in found:
        found.extend(children[pid])
    return found


def descendants_pss_mib() -> float:
    kib = 0
    for pid in descendants():
        with suppress(FileNotFoundError, ProcessLookupError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kib += sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
    return kib / 1024


def end_descendants() -> None:
    """What one run leaves behind must not slow the next, or count towards its memory."""
    while left := descendants():
        for pid in left:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.wait()
