"""Which files decide what git runs. They are read as plain data: no git is run here."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from roder_brokers.beneath import Tree
from roder_kernel.paths import within

CONTROL_FILES = ("config", "config.worktree", "commondir", "gitdir", "hooks")
_PATH_SETTING = re.compile(r'(?im)(?:^|\])\s*(?:hookspath|path)\s*=\s*"?([^"\r\n#;]*[^"\s#;])')
_EMPTY_CONFIG = b"# Held by Roder while a git command runs.\n"


class LinkedWorktree(NamedTuple):
    own: str
    common: str


def linked_worktree(tree: Tree, workspace: str) -> LinkedWorktree | None:
    """The `.git` file can be edited, so it is believed only when the repository that it names points back."""
    pointer = os.fsdecode(tree.peek(f"{workspace}/.git")).strip()
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    own = os.path.realpath(os.path.join(workspace, pointer.removeprefix("gitdir: ")))
    common, worktrees = os.path.split(os.path.dirname(own))
    back = os.fsdecode(tree.peek(f"{own}/gitdir")).strip()
    if worktrees != "worktrees" or within(own, workspace) or "\0" in back or not tree.peek(f"{common}/HEAD"):
        return None
    return LinkedWorktree(own, common) if os.path.realpath(os.path.join(own, back)) == f"{workspace}/.git" else None


def git_folders(top: str) -> Iterator[str]:
    """A git folder, and those of its submodules and worktrees."""
    yield top
    for group in ("modules", "worktrees"):
        for parent, folders, files in os.walk(f"{top}/{group}") if not os.path.islink(f"{top}/{group}") else ():
            if "HEAD" in files and parent != f"{top}/{group}":
                folders.clear()
                yield from git_folders(parent)


def referenced(tree: Tree, repository: str, home: str) -> Iterator[str]:
    """What a repository's config and hooks point at elsewhere: `core.hooksPath`, includes, and linked hooks."""
    folder = f"{repository}/.git"
    configs = [f"{folder}/config"]
    if linked := linked_worktree(tree, repository):
        configs = [f"{linked.common}/config"]
    for config in configs:
        for found in _PATH_SETTING.finditer(os.fsdecode(tree.peek(config)).replace("\0", "")):
            hooks = "hookspath" in found[0].partition("=")[0].lower()
            value = home + found[1][1:] if found[1].startswith("~/") else found[1]
            path = os.path.realpath(os.path.join(repository if hooks else os.path.dirname(config), value))
            yield path.removesuffix("/_")  # Husky's `_` folder runs the scripts beside it.
            if not hooks and path not in configs and len(configs) < 16:
                configs.append(path)
    with contextlib.suppress(OSError), os.scandir(f"{folder}/hooks") as entries:
        yield from [os.path.realpath(entry.path) for entry in entries if entry.is_symlink()]
        yield os.path.realpath(f"{folder}/hooks")


@contextlib.contextmanager
def mount_points(tree: Tree, folder: str) -> Iterator[None]:
    """Make sure that each control file git would obey exists, since a mount can guard only what does.

    A `commondir` would redirect the whole repository; one holding `.` changes nothing. Whoever needs a stand-in holds
    a shared lock on it, and the last to leave removes it.
    """
    with contextlib.ExitStack() as stack:
        parent = stack.enter_context(tree.folder(folder))
        wanted = {"commondir": b".\n"}
        if os.path.basename(os.path.dirname(folder)) != "worktrees":
            wanted["config"] = _EMPTY_CONFIG
            with contextlib.suppress(FileExistsError):
                os.mkdir("hooks", dir_fd=parent)
        if any(b"worktreeconfig" in tree.peek(f"{f}/config").lower() for f in (folder, folder.rsplit("/", 2)[0])):
            wanted["config.worktree"] = _EMPTY_CONFIG
        for name, content in wanted.items():
            with contextlib.suppress(FileExistsError):
                fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
                os.write(fd, content)
                os.close(fd)
            held = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            stack.callback(_release, parent, name, held, content)
            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if os.fstat(held).st_nlink == 0:
                raise OSError(0, "another process removed it; try again", f"{folder}/{name}")
        yield


def _release(parent: int, name: str, held: int, content: bytes) -> None:
    with contextlib.suppress(OSError):
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.pread(held, 256, 0) == content and os.fstat(held).st_nlink:
            os.unlink(name, dir_fd=parent)
    os.close(held)
