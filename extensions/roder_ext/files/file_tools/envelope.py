"""Parse the `*** Begin Patch` format."""

import re

from .patch_types import FilePatch, Hunk, PatchError
from .unified import numbered_hunk

BEGIN, END = "*** Begin Patch", "*** End Patch"
FILE_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)")


def parse_envelope(lines: list[str]) -> list[FilePatch]:
    """`lines` starts at the first marker. What follows the end marker, such as a heredoc's last line, is ignored."""
    margin = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
    if all(line.startswith(margin) for line in lines if line.lstrip().startswith("*** ")):
        lines = [line.removeprefix(margin) for line in lines]
    ends = [index for index, line in enumerate(lines) if line.strip() == END]
    if not ends or any(line.startswith("*** ") for line in lines[ends[-1] + 1 :]):
        raise PatchError(f"the `{END}` line is missing, so the patch may have been cut short")
    patches: list[FilePatch] = []
    current: FilePatch | None = None
    between = False
    for index, line in enumerate(lines[: ends[-1]]):
        if header := FILE_HEADER.fullmatch(line if index else line.lstrip()):
            current, between = _file_patch(header[1], _path(header[2], line)), False
            patches.append(current)
        elif (line.rstrip() if index else line.strip()) in (BEGIN, END):
            current, between = None, line.rstrip() == END
        elif current:
            _take(current, line)
        elif line.strip() and not between:
            raise PatchError(f"expected `*** Add File:`, `*** Update File:` or `*** Delete File:`, not {line[:200]!r}")
    for patch in patches:
        patch.hunks = [hunk for hunk in patch.hunks if hunk.rows]
    return patches


def _file_patch(verb: str, path: str) -> FilePatch:
    return FilePatch("add" if verb == "Add" else "update" if verb == "Update" else "delete", path, [Hunk()])


def _path(text: str, line: str) -> str:
    if not text.strip():
        raise PatchError(f"{line!r} names no file")
    return text.strip()


def _take(patch: FilePatch, line: str) -> None:
    hunk = patch.hunks[-1]
    if line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif patch.action == "add":
        if line.startswith(("+", "\\ ")) or not line.strip():
            hunk.take(line if line.strip() else "")
        elif hunk.rows or not line.startswith("@@"):
            raise PatchError(f"each line of the new file {patch.path} must start with `+`, and {line[:200]!r} does not")
    elif patch.action == "delete":
        if line.strip() and not line.startswith(("-", "@@")):
            raise PatchError(f"nothing may follow `*** Delete File: {patch.path}`, but {line[:200]!r} does")
    elif line.startswith("*** Move to:"):
        patch.move_to = _path(line.removeprefix("*** Move to:"), line)
    elif line.startswith("*** "):
        raise PatchError(f"{line[:200]!r} is not a marker that a patch can hold")
    elif line.startswith("@@"):
        _open_hunk(patch, line)
    elif hunk.rows or hunk.anchors or not line.startswith(("--- a/", "+++ b/")):  # A unified header adds nothing.
        hunk.take(line)


def _open_hunk(patch: FilePatch, line: str) -> None:
    """`@@` lines with no row between them stack up as the anchors of one hunk."""
    stacked = [] if patch.hunks[-1].rows else patch.hunks.pop().anchors
    anchor = line[2:].removeprefix(" ").rstrip().removesuffix("@@").rstrip()
    patch.hunks.append(numbered_hunk(line) or Hunk(anchors=[*stacked, anchor] if anchor.strip(" .") else stacked))
