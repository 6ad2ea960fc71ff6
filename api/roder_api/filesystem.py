"""`ctx.fs`: files, through the filesystem broker."""

from collections.abc import Sequence
from typing import NamedTuple

from roder_api.channel import Link
from roder_api.types import Change, File


class Match(NamedTuple):
    path: str
    line: int
    text: str


class Found(NamedTuple):
    matches: list[Match]
    truncated: bool
    """More matched than one search returns."""


Paths = list[str]


class ScopedFilesystem:
    """Paths are relative to the workspace, absolute, or start with `~/`, `user://` or `workspace://`."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def read(self, path: str) -> File:
        return File(**self._link.request("fs.read", path=path))

    def read_bytes(self, path: str) -> bytes:
        return self.read(path).data

    def read_text(self, path: str) -> str:
        """The file as UTF-8, without its byte order mark."""
        return self.read_bytes(path).decode("utf-8-sig")

    def list(self, path: str = ".") -> Paths:
        """The names in a folder, sorted. Folders end in `/`."""
        names: Paths = self._link.request("fs.list", path=path)
        return names

    def files(self, path: str = ".") -> Paths:
        """Every readable file beneath a folder that no ignore file excludes, sorted."""
        paths: Paths = self._link.request("fs.files", path=path)
        return paths

    def glob(self, pattern: str, path: str = ".") -> Paths:
        """Those of `files(path)` that match. `*` also crosses `/`; `?`, `[..]`, `{a,b}` and `**/` work."""
        from roder_api.globs import glob_regex

        return list(filter(glob_regex(pattern).fullmatch, self.files(path)))

    def search(
        self, query: str, path: str = ".", *, regex: bool = True, case_sensitive: bool = True, word: bool = False
    ) -> Found:
        """The lines that match, in path order. The regular expression dialect is ripgrep's."""
        reply = self._link.request(
            "fs.search", query=query, path=path, regex=regex, case_sensitive=case_sensitive, word=word
        )
        return Found([Match(*match) for match in reply["matches"]], reply["truncated"])

    def apply(self, changes: Sequence[Change]) -> Paths:
        """Make every change or none, and return the paths really changed.

        Missing folders are created and modes are kept. A write goes through a link; a deletion removes the link.
        """
        paths: Paths = self._link.request("fs.apply", changes=list(changes))
        return paths

    def write_bytes(self, path: str, data: bytes) -> None:
        self.apply([Change(path, data)])

    def write_text(self, path: str, text: str) -> None:
        self.write_bytes(path, text.encode())
