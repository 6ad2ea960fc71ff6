"""read_artifact, grep_artifact and tail_artifact."""

from collections.abc import Iterator
from typing import Annotated

from roder_api import Context, ToolError, ToolResult, tool

from .paging import (
    WIDTHS,
    Limit,
    Offset,
    StartColumn,
    StartLine,
    clamp,
    fitting,
    numbered,
    numbered_page,
    page,
    window,
    window_around,
)
from .text import lines_of

ArtifactId = Annotated[str, "The id in the `[artifact: ... id=ID]` line of an oversized result"]
MATCH_WIDTH = 1_000
EMPTY = "(empty artifact)"


@tool
def read_artifact(
    ctx: Context, artifact_id: ArtifactId, start_line: StartLine = 1, limit: Limit = 200, start_column: StartColumn = 1
) -> ToolResult:
    """Read an oversized tool result, a page of numbered lines at a time."""
    lines = lines_of(ctx.artifacts.read_text(artifact_id))
    arguments = {"artifact_id": artifact_id, "start_line": start_line, "limit": limit, "start_column": start_column}
    return numbered_page("read_artifact", arguments, len(lines), lambda start: lines[start:], empty=EMPTY)


@tool
def grep_artifact(
    ctx: Context,
    artifact_id: ArtifactId,
    query: Annotated[str, "Plain, case-sensitive text, not a regular expression"],
    offset: Offset = 0,
    limit: Limit = 200,
) -> ToolResult:
    """Find the lines of an oversized tool result that contain some text."""
    if not query:
        raise ToolError("the query is empty", "invalid_arguments")
    lines = lines_of(ctx.artifacts.read_text(artifact_id))
    hits = [index for index, line in enumerate(lines) if query in line]

    def rows_from(start: int) -> Iterator[str]:
        for index in hits[start:]:
            line = lines[index]
            column = line.index(query)
            where = f" [match at column {column + 1} of {len(line)}]" if len(line) > MATCH_WIDTH else ""
            yield numbered(index + 1, window_around(line, MATCH_WIDTH, column, column + len(query)) + where)

    arguments = {"artifact_id": artifact_id, "query": query, "offset": offset, "limit": limit}
    empty = f"No match for `{query[:200]}` in the artifact's {len(lines)} lines."
    return page("grep_artifact", arguments, len(hits), rows_from, empty=empty)


@tool
def tail_artifact(ctx: Context, artifact_id: ArtifactId, lines: Limit = 200) -> ToolResult:
    """Read the last lines of an oversized tool result."""
    whole = lines_of(ctx.artifacts.read_text(artifact_id))
    numbers = range(len(whole), 0, -1)[: clamp(lines)]
    rows = fitting(numbered(number, _line_end(whole[number - 1])) for number in numbers)
    first = len(whole) - len(rows) + 1
    data = {"artifact_id": artifact_id, "start_line": first, "shown": len(rows), "total_lines": len(whole)}
    return ToolResult("\n".join(reversed(rows)) or EMPTY, data, paged=True)


def _line_end(line: str) -> str:
    width = WIDTHS["detailed"]
    return line if len(line) <= width else window(line, width, len(line) - width + 3)
