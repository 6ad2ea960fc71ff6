"""Changes several files at once, or none.

New content is staged beside each file. Then each old file is linked aside and the staged one renamed over it, so no
path is ever missing or half-written. The journal holds the intent first: after a crash, `settle` runs again.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from roder_brokers.beneath import Tree
from roder_kernel.events import ChangeIntended


class Version(NamedTuple):
    data: bytes
    status: os.stat_result


class Staged(NamedTuple):
    data: bytes | None
    like: os.stat_result | None
    """Whose mode and owner the new file takes."""


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def current(tree: Tree, path: str) -> Version | None:
    """A link stands for its own text: links are reached here only to be deleted."""
    try:
        if os.path.islink(path):
            return Version(os.fsencode(os.readlink(path)), os.lstat(path))
        return Version(*tree.read(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def current_digest(tree: Tree, path: str) -> str | None:
    version = current(tree, path)
    return digest(version.data if version else None)


def commit(tree: Tree, intent: ChangeIntended, contents: Sequence[Staged]) -> None:
    """Whether this returns or raises, `settle` must follow."""
    for folder in intent.folders:
        with tree.folder(os.path.dirname(folder)) as parent, contextlib.suppress(FileExistsError):
            os.mkdir(os.path.basename(folder), dir_fd=parent)
    for index, (file, content) in enumerate(zip(intent.files, contents, strict=True)):
        if content.data is not None:
            with tree.folder(os.path.dirname(file.path)) as parent:
                _stage(parent, _spare(intent, index, "new"), content.data, content.like)
    for index, file in enumerate(intent.files):
        folder, name = os.path.split(file.path)
        with tree.folder(folder) as parent:
            if file.before is not None:
                _set_aside(parent, name, _spare(intent, index, "old"), keep=file.after is not None)
            if file.after is not None:
                os.rename(_spare(intent, index, "new"), name, src_dir_fd=parent, dst_dir_fd=parent)


def settle(tree: Tree, intent: ChangeIntended) -> bool:
    """Keep the change if all of it is there, else undo it, leaving later edits alone. Returns whether it stands."""
    states: list[str | None] = []
    for file in intent.files:
        try:
            states.append(current_digest(tree, file.path))
        except OSError:
            states.append("unreadable")
    whole = states == [file.after for file in intent.files]
    for index, (file, state) in enumerate(zip(intent.files, states, strict=True)):
        folder, name = os.path.split(file.path)
        with contextlib.suppress(OSError), tree.folder(folder) as parent:
            with contextlib.suppress(FileNotFoundError):
                if not whole and file.before is None and state == file.after:
                    os.unlink(name, dir_fd=parent)
                elif not whole and state in (file.after, None):
                    os.rename(_spare(intent, index, "old"), name, src_dir_fd=parent, dst_dir_fd=parent)
            for role in ("old", "new"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(_spare(intent, index, role), dir_fd=parent)
    for folder in [] if whole else reversed(intent.folders):
        with contextlib.suppress(OSError), tree.folder(os.path.dirname(folder)) as parent:
            os.rmdir(os.path.basename(folder), dir_fd=parent)
    return whole


def _spare(intent: ChangeIntended, index: int, role: str) -> str:
    return f".roder-{intent.change_id}-{index}.{role}"


def _stage(parent: int, name: str, data: bytes, like: os.stat_result | None) -> None:
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666, dir_fd=parent)
    with open(fd, "wb") as file:
        file.write(data)
        if like:
            with contextlib.suppress(PermissionError):
                os.fchown(fd, like.st_uid, like.st_gid)
            os.fchmod(fd, stat.S_IMODE(like.st_mode) & 0o777)


def _set_aside(parent: int, name: str, spare: str, *, keep: bool) -> None:
    if keep:
        with contextlib.suppress(OSError):  # Some file systems have no hard links.
            return os.link(name, spare, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False)
    os.rename(name, spare, src_dir_fd=parent, dst_dir_fd=parent)
