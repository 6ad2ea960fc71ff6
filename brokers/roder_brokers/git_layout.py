"""Which files decide what git runs. They are read as plain data: no git is run here."""

import contextlib
import errno
import fcntl
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from roder_brokers.beneath import Tree
from roder_kernel.links import follow, real_path
from roder_kernel.paths import normalise, within

CONTROL_FILES = ("config", "config.worktree", "commondir", "gitdir", "hooks")
_PATH_SETTING = re.compile(r'(?i)(?<![\w.-])(hookspath|path)[ \t]*+=[ \t]*+"?([^"\r\n#;\0]{1,4096})')
_MAX_FOLDERS = 5000
_MAX_SETTINGS = 32
_DATA = {"objects", "refs", "logs", "lfs", "rr-cache", "annex"}
_EMPTY_CONFIG = b"# Held by Roder while a git command runs.\n"


class LinkedWorktree(NamedTuple):
    own: str
    common: str


def linked_worktree(tree: Tree, workspace: str) -> LinkedWorktree | None:
    """The `.git` file can be edited, so it is believed only when the repository that it names points back."""
    own = _pointed(tree, workspace, ".git", "gitdir: ")
    if own is None or within(own, workspace) or _pointed(tree, own, "gitdir") != f"{workspace}/.git":
        return None
    common, worktrees = os.path.split(os.path.dirname(own))
    return LinkedWorktree(own, common) if worktrees == "worktrees" and tree.peek(f"{common}/HEAD") else None


def git_folders(top: str) -> list[str]:
    """A git folder, and those of its submodules and worktrees, known by files that a command cannot remove."""
    found: list[str] = []
    pending = [top]
    for _ in range(_MAX_FOLDERS):
        if not pending:
            return found
        folder = pending.pop()
        with contextlib.suppress(OSError), os.scandir(folder) as listing:
            entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
            if folder == top or False in (entries.get("config"), entries.get("commondir")):
                found.append(folder)
                skipped = entries.keys() - {"modules", "worktrees"} if folder == top else _DATA
                entries = {name: entries[name] for name in entries.keys() - skipped}
            pending += (f"{folder}/{name}" for name, is_folder in entries.items() if is_folder)
    raise OSError(errno.E2BIG, f"{top} has too many folders under modules and worktrees to guard")


def referenced(tree: Tree, repository: str, home: str) -> Iterator[str]:
    """What else decides what git runs here: `core.hooksPath`, includes, linked hooks, and a git folder kept elsewhere.

    Paths are given both as written and as they resolve.
    """
    own = _pointed(tree, repository, ".git", "gitdir: ") or f"{repository}/.git"
    common = _pointed(tree, own, "commondir") or own
    yield from (f"{folder}/{name}" for folder in {own, common} for name in CONTROL_FILES)
    configs = [f"{common}/config", f"{own}/config.worktree", f"{home}/.gitconfig", f"{home}/.config/git/config"]
    hook_folders = [f"{common}/hooks"]
    for config in configs:
        text = re.sub(r"(?m)^[ \t]*+[#;].*", "", os.fsdecode(tree.peek(real_path(config) or config)))
        for key, value in _PATH_SETTING.findall(text)[:_MAX_SETTINGS]:
            hooks = key.lower() == "hookspath"
            value = re.sub("^~/", lambda _: f"{home}/", value.strip())
            path = normalise(os.path.join(repository if hooks else os.path.dirname(config), value))
            path = path.removesuffix("/_")  # Husky's `_` folder runs the scripts beside it.
            yield from {path, real_path(path) or path}
            if hooks:
                hook_folders.append(path)
            elif path not in configs and len(configs) < _MAX_SETTINGS:
                configs.append(path)
    for folder in hook_folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            yield follow(folder).real
            for hook in [entry.path for entry in entries if entry.is_symlink() and real_path(entry.path)]:
                real, links = follow(hook)
                yield from (real, *(link for link in links if within(link, repository)))


def _pointed(tree: Tree, folder: str, name: str, prefix: str = "") -> str | None:
    text = os.fsdecode(tree.peek(f"{folder}/{name}")).strip()
    usable = text.startswith(prefix) and 0 < len(text) < 4096 and "\0" not in text
    return real_path(os.path.join(folder, text.removeprefix(prefix))) if usable else None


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
