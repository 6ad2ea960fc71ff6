"""Pages of output that always fit in one result, however long the lines are."""

import json
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any, Literal

from roder_api import ToolError, ToolResult

MAX_ROWS = 200
PAGE_CHARACTERS = 45_000
WIDTHS = {"concise": 240, "detailed": 20_000}
_ECHOED = ("path", "artifact_id", "response_format")

Limit = Annotated[int, "The most lines to return, up to 200"]
Offset = Annotated[int, "How many results to skip"]
StartLine = Annotated[int, "The first line to show, counted from 1"]
StartColumn = Annotated[int, "Show each line from this character on, to read along a very long line"]
Format = Annotated[Literal["concise", "detailed"], "concise cuts each line to 240 characters, detailed to 20,000"]


def clamp(limit: int) -> int:
    return min(max(limit, 1), MAX_ROWS)


def window(line: str, width: int, start: int = 0) -> str:
    """At most `width` characters from `start` on, with `...` wherever some are left out."""
    shown = ("..." if start and line else "") + line[start : start + width + 1]
    return shown if len(shown) <= width else shown[: width - 3] + "..."


def window_around(line: str, width: int, start: int, end: int) -> str:
    """A window that shows `line[start:end]`, from the start of the line if that will do."""
    if len(line) <= width or end <= width - 3:
        return window(line, width)
    return window(line, width, max(start - width // 3, 0))


def fitting(rows: Iterable[str], room: int = PAGE_CHARACTERS) -> list[str]:
    """The leading rows that fit, and always at least one, so that paging advances."""
    taken: list[str] = []
    for row in rows:
        room -= len(row) + 1
        if taken and room < 0:
            break
        taken.append(row)
    return taken


def page(
    tool: str,
    arguments: dict[str, Any],
    total: int,
    rows_from: Callable[[int], Iterable[str]],
    *,
    empty: str,
    notes: Callable[[int, int], list[str]] = lambda start, end: [],
    data: dict[str, Any] | None = None,
) -> ToolResult:
    """The page that `arguments` asks for by `limit` and either `offset` or `start_line`.

    `rows_from` and `notes` take indexes from 0. Rows are made lazily, since a page is a small part of the whole.
    """
    key, base = ("start_line", 1) if "start_line" in arguments else ("offset", 0)
    start, limit = max(arguments[key] - base, 0), clamp(arguments["limit"])
    if total and start >= total:
        raise ToolError(f"{key} {arguments[key]} is past the end: there are {total} lines", "invalid_arguments")
    rows = fitting(islice(rows_from(start), limit), PAGE_CHARACTERS - len(_json(arguments)))
    end = start + len(rows)
    omitted = max(total - end, 0)
    following = arguments | {key: end + base, "limit": limit} if omitted else None
    lines = (rows or [empty]) + notes(start, end)
    if following:
        lines.append(f"[showing lines {start + 1}-{end} of {total}; next_offset={end}]")
        lines.append(f"[truncated: {omitted} more lines. For the next page call {tool} with {_json(following)}]")
    details = {name: value for name, value in arguments.items() if name in _ECHOED} | {
        key: start + base,
        f"next_{key}": end + base if following else None,
        "limit": limit,
        "shown": len(rows),
        "total_lines": total,
        "omitted_lines": omitted,
        "truncated": bool(following),
        "continuation_tool": tool if following else None,
        "continuation_args": following,
    }
    return ToolResult("\n".join(lines), details | (data or {}), paged=True)


def numbered(number: int, line: str) -> str:
    return f"{number:5}: {line}"


def numbered_page(
    tool: str, arguments: dict[str, Any], total: int, lines_from: Callable[[int], Iterable[str]], *, empty: str
) -> ToolResult:
    """A page of numbered lines, each from `start_column` on, with a note on how to see what was cut."""
    style = arguments.get("response_format", "detailed")
    width, column = WIDTHS[style], max(arguments["start_column"] - 1, 0)
    kept = width - 3 if column else width
    cut: list[tuple[int, int]] = []

    def rows_from(start: int) -> Iterable[str]:
        for number, line in enumerate(lines_from(start), start + 1):
            if len(line) - column > kept:
                cut.append((number, len(line)))
            yield numbered(number, window(line, width, column) if column or len(line) > width else line)

    def notes(start: int, end: int) -> list[str]:
        if not cut or cut[0][0] > end:
            return []
        number, length = cut[0]
        remedy = 'response_format="detailed"' if style == "concise" else f"start_column={column + kept - 2}"
        return [f"[long lines were cut; line {number} has {length} characters. To see more, pass {remedy}]"]

    asked = {name: value for name, value in arguments.items() if column or name != "start_column"}
    return page(tool, asked, total, rows_from, empty=empty, notes=notes)


def _json(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments, ensure_ascii=False)
