"""Where a path leads. Unlike `os.path.realpath`, it says which links it took, and gives up where Linux would."""

import errno
import os
from typing import NamedTuple

MAX_LINKS = 40


class Trail(NamedTuple):
    real: str
    links: list[str]


def follow(path: str) -> Trail:
    """`path` is absolute and need not exist. Raises OSError for a loop."""
    real, links = "", []
    pending = path.split("/")[::-1]
    while pending:
        name = pending.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name not in ("", "."):
            try:
                target = os.readlink(f"{real}/{name}")
            except OSError:
                real = f"{real}/{name}"
                continue
            links.append(f"{real}/{name}")
            if len(links) > MAX_LINKS:
                raise OSError(errno.ELOOP, "its links form a loop, or too long a chain", path)
            pending += target.split("/")[::-1]
            real = "" if target.startswith("/") else real
    return Trail(real or "/", links)


def real_path(path: str) -> str | None:
    try:
        return follow(path).real
    except OSError:
        return None
