"""A patch's view of the files: changes gather here, and reach the broker as one all-or-nothing request."""

import posixpath
from dataclasses import dataclass

from roder_api import ABSENT, Change, Context, Failed, File

from .known import is_known, note_written


def read_if_present(ctx: Context, path: str) -> File | None:
    try:
        return ctx.fs.read(path)
    except Failed as error:
        if error.kind == "not_found":
            return None
        raise


@dataclass
class Staged:
    path: str
    before: File | None
    data: bytes | None
    """None while the file does not exist."""
    source: File | None
    """The file on disk that `data` derives from. None when the patch supplied all of it."""


class Stage:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._files: dict[str, Staged] = {}

    def open(self, path: str, *, follow: bool = True) -> Staged:
        """The one entry for this file, however it is spelt. Without `follow`, a link is an entry of its own."""
        name = posixpath.normpath(posixpath.join(self._ctx.workspace, path.removeprefix("workspace://")))
        if name not in self._files:
            file = read_if_present(self._ctx, path)
            if file and follow:
                name = path = posixpath.join(self._ctx.workspace, file.path)
            self._files.setdefault(name, Staged(path, file, file.data if file else None, file))
        return self._files[name]

    def commit(self) -> None:
        changed = [entry for entry in self._files.values() if entry.data != (entry.before and entry.before.data)]
        if not changed:
            return
        paths = self._ctx.fs.apply([_change(entry) for entry in changed])
        # Judged before any is recorded, since one file's source may be another's destination.
        known = [entry.source is None or is_known(self._ctx, entry.source) for entry in changed]
        for entry, path, was_known in zip(changed, paths, known, strict=True):
            if was_known and entry.data is not None:
                note_written(self._ctx, path, entry.data)


def _change(entry: Staged) -> Change:
    mode_from = entry.source.path if entry.source and entry.source is not entry.before else None
    return Change(entry.path, entry.data, entry.before.digest if entry.before else ABSENT, mode_from)
