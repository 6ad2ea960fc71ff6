"""Parse unified diffs, as git and diff write them and as models imitate them.

Models miscount, so a hunk runs to the next header whatever its counts say, and its line number is only a hint.
"""

import re
from itertools import pairwise

from .patch_types import FilePatch, Hunk, PatchError
from .text import decode, encode

NO_FILE = "/dev/null"
_UNSUPPORTED = {
    "old mode ": "changes a file's mode",
    "copy from ": "copies a file",
    "new file mode 120000": "creates a link",
    "new file mode 160000": "creates a submodule",
    "GIT binary patch": "changes a binary file",
    "Binary files ": "changes a binary file",
}


def starts_file(lines: list[str], index: int) -> bool:
    # All three lines are needed: removing `-- a` and adding `++ b` looks like the first two.
    starts = [line[:4] for line in lines[index : index + 2]] + [line[:2] for line in lines[index + 2 : index + 3]]
    return lines[index].startswith("diff --git ") or starts == ["--- ", "+++ ", "@@"]


def numbered_hunk(header: str) -> Hunk | None:
    match = re.match(r"@@ -(\d{1,12})(?:,(\d+))? \+\d+(?:,\d+)? @@", header)
    # With no old lines, the number is that of the line before the insertion.
    return Hunk(line=max(int(match[1]) - (match[2] != "0"), 0)) if match else None


def parse_unified(lines: list[str]) -> list[FilePatch]:
    starts: list[int] = []
    in_git_header = False
    for index, line in enumerate(lines):
        if starts_file(lines, index):
            is_git = line.startswith("diff ")
            if is_git or not in_git_header:
                starts.append(index)
            in_git_header = is_git
    return [_file_patch(lines[start:end]) for start, end in pairwise([*starts, len(lines)])]


def _file_patch(lines: list[str]) -> FilePatch:
    heads = [index for index, line in enumerate(lines) if line.startswith("@@")] + [len(lines)]
    header = lines[: heads[0]]
    for start, what in _UNSUPPORTED.items():
        if any(line.startswith(start) for line in lines):
            raise PatchError(f"the diff {what}, which a patch cannot do here; use a command for that")

    def field(name: str) -> str | None:
        return next((_unquote(line.removeprefix(name)) for line in header if line.startswith(name)), None)

    hunks = [hunk for start, end in pairwise(heads) if (hunk := _hunk(lines[start], lines[start + 1 : end])).rows]
    if (source := field("rename from ")) and (target := field("rename to ")):
        return FilePatch("update", source, hunks, target)
    old, new = field("--- "), field("+++ ")
    if not old or not new:  # git gives an empty file no such lines, but names it twice on the first.
        both = lines[0].removeprefix("diff --git ")
        old, new = _unquote(both[: len(both) // 2]), _unquote(both[len(both) // 2 + 1 :])
    if old == NO_FILE or field("new file mode "):
        return FilePatch("add", _bare(new, old), hunks, executable=field("new file mode ") == "100755")
    if new == NO_FILE or field("deleted file mode "):
        return FilePatch("delete", _bare(old, new), hunks)
    if old.startswith("a/") and new.startswith("b/") and old[2:] != new[2:]:
        return FilePatch("update", old[2:], hunks, new[2:])
    # Of `x.orig` and `x`, or `x` and `x.new`, the shorter is the real file.
    return FilePatch("update", min(_bare(old, new), _bare(new, old), key=len), hunks)


def _bare(path: str, other: str) -> str:
    """The path without the folder that only tells the two sides apart, such as `a/` and `b/`."""
    (side, _, rest), (other_side, _, other_rest) = path.partition("/"), other.partition("/")
    if other == NO_FILE:
        return rest if rest and side in ("a", "b") else path
    return rest if rest and rest == other_rest and side != other_side else path


def _unquote(name: str) -> str:
    name = name.partition("\t")[0].strip()  # diff puts a date after a tab.
    if len(name) < 2 or not name.startswith('"') or not name.endswith('"'):
        return name
    try:
        return decode(encode(name[1:-1]).decode("unicode_escape").encode("latin-1"))
    except UnicodeError:
        raise PatchError(f"the quoted path {name[:200]} is malformed") from None


def _hunk(header: str, body: list[str]) -> Hunk:
    hunk = numbered_hunk(header) or Hunk()
    # A mailed patch ends with `-- ` and git's version.
    signature = next((i for i, pair in enumerate(pairwise(body)) if re.match(r"-- \n\d+\.\d", "\n".join(pair))), None)
    body = body[:signature]
    while body and not body[-1].startswith((" ", "-", "+", "\\ ")):  # A closing fence, or the next file's preamble.
        body.pop()
    for line in body:
        hunk.take(line)
    return hunk
