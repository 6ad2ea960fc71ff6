"""grep and glob."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Literal

from roder_api import Context, Failed, ToolError, ToolResult, tool
from roder_api.globs import glob_regex

from .paging import WIDTHS, Format, Limit, Offset, page, window_around
from .text import BOM, lines_of

SEARCH_LINE_CHARACTERS = 2_000
"""Where `ctx.fs.search` cuts a line."""


@tool
def grep(
    ctx: Context,
    query: Annotated[str, "A ripgrep regular expression (no lookaround or backreferences), matched within one line"],
    path: Annotated[str, "A folder or one file"] = ".",
    regex: Annotated[bool, "false takes the query as plain text"] = True,
    case_sensitive: bool = True,
    word_boundary: Annotated[bool, "Match whole words only"] = False,
    mode: Annotated[Literal["auto", "indexed", "scan"], "Makes no difference: every search scans"] = "auto",
    offset: Offset = 0,
    limit: Limit = 200,
    response_format: Format = "concise",
) -> ToolResult:
    """Search inside files. Gives `path:line:text` for each match. Skips ignored, binary and over-2-MiB files."""
    if not query:
        raise ToolError("the query is empty", "invalid_arguments")
    if "\n" in query:
        raise ToolError("the query holds a line break, and a match cannot span lines", "invalid_arguments")
    try:
        found = ctx.fs.search(query, path, regex=regex, case_sensitive=case_sensitive, word=word_boundary)
    except Failed as error:
        if regex and error.kind == "invalid":
            raise ToolError(f"{error}\nTo search for plain text, set regex:false.", error.kind) from error
        raise
    width = WIDTHS[response_format]

    @lru_cache(maxsize=1)
    def whole_lines(file: str) -> list[str]:
        try:
            return lines_of(ctx.fs.read_bytes(file).decode(errors="replace"))
        except Failed:  # The file went away after the search; the cut line still stands.
            return []

    def rows_from(start: int) -> Iterator[str]:
        for file, number, line in found.matches[start:]:
            if len(line) >= SEARCH_LINE_CHARACTERS and (whole := whole_lines(file)[number - 1 : number]):
                line = whole[0]
            line = line.removeprefix(BOM).removesuffix("\r")
            if len(line) > width:
                line = window_around(line, width, *locate(query, line, regex=regex, case_sensitive=case_sensitive))
            yield f"{file}:{number}:{line}"

    arguments = {
        "query": query,
        "path": path,
        "regex": regex,
        "case_sensitive": case_sensitive,
        "word_boundary": word_boundary,
        "offset": offset,
        "limit": limit,
        "response_format": response_format,
    }
    capped = f"[the search stopped at {len(found.matches)} matches; narrow the query or the path to see others]"
    return page(
        "grep",
        arguments,
        len(found.matches),
        rows_from,
        empty=f"No match for `{query[:200]}` in `{path}`. Ignored, binary and over-2-MiB files were not searched.",
        notes=lambda start, end: [capped] if found.truncated else [],
        data={"engine": "ripgrep", "retrieval_mode": "exact_text"},
    )


def locate(query: str, line: str, *, regex: bool, case_sensitive: bool) -> tuple[int, int]:
    """Roughly where ripgrep's match is in a line, to centre the window on it.

    Python's engine backtracks and can take hours on a long line. So it gets the query itself only when nothing in it
    repeats without bound, and otherwise the query's plain words, longest first.
    """
    if not regex:
        patterns = [re.escape(query)]
    else:
        words = re.findall(r"\w+", re.sub(r"\\.|\[[^\]]*\]|\{[^}]*\}|\(\?\w*|\w[?*]", " ", query))
        patterns = sorted(words, key=len, reverse=True)
        if not re.search(r"[*+]|,\}|\[:", re.sub(r"\\.", "", query)):
            patterns.insert(0, query)
    for pattern in patterns:
        try:
            if match := re.search(pattern, line, 0 if case_sensitive else re.IGNORECASE):
                return match.span()
        except re.error:  # The two dialects differ.
            continue
    return 0, 0


@tool
def glob(
    ctx: Context,
    pattern: Annotated[str, "Such as `*.py` or `src/**/test_*.{js,ts}`. `*` also crosses `/`"],
    offset: Offset = 0,
    limit: Limit = 200,
    response_format: Format = "concise",
) -> ToolResult:
    """Find files by path, in path order. Skips ignored files and `.git`, `.roder` and `target` folders."""
    if not pattern:
        raise ToolError("the pattern is empty", "invalid_arguments")
    folder, wanted = _rooted(pattern, ctx.workspace)
    considered = ctx.fs.files(folder)
    paths = list(filter(glob_regex(wanted).fullmatch, considered))
    return page(
        "glob",
        {"pattern": pattern, "offset": offset, "limit": limit, "response_format": response_format},
        len(paths),
        lambda start: paths[start:],
        empty=f"No match for `{pattern[:200]}` among {len(considered)} files. Ignored files were not considered.",
        data={"path": folder, "retrieval_mode": "file_name", "files_considered": len(considered)},
    )


def _rooted(pattern: str, workspace: str) -> tuple[str, str]:
    """The folder to walk, and the pattern for the paths that the broker gives for it."""
    pattern = pattern.removeprefix("workspace://").removeprefix(workspace + "/")
    if not pattern.startswith(("/", "~/", "user://", "../")):
        return ".", pattern
    folder = re.split(r"[*?\[{]", pattern)[0].rpartition("/")[0] + "/"
    # Only the broker knows the folder's real path, so any prefix may stand for it.
    return folder, "**/" + pattern.removeprefix(folder)
