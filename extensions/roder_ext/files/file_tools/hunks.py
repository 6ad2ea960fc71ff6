"""The record of a change that clients get in a result's `data`."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from .text import common_ends, visible

MAX_DATA_BYTES = 400_000


class Splice(NamedTuple):
    """Whole lines replaced. `line` counts from 0, in the text as the splices before this one left it."""

    line: int
    old: list[str]
    new: list[str]


def hunk_data(splices: Iterable[tuple[str, Splice]]) -> dict[str, Any]:
    """Describe each path's splices, in order, for as long as they fit in a result."""
    hunks: list[dict[str, Any]] = []
    room = MAX_DATA_BYTES
    for path, splice in splices:
        head, tail = common_ends(splice.old, splice.new)
        old, new = (lines[head : len(lines) - tail] for lines in (splice.old, splice.new))
        if not old and not new:
            continue
        # A cheap lower bound on the size, so that a huge change is never serialised just to be dropped.
        if sum(len(line) + 20 for line in old + new) > room:
            return {"hunks": hunks, "hunks_truncated": True}
        start = splice.line + head + 1
        sides = (("removed", old), ("added", new))
        hunk = {
            "path": path,
            "oldStart": start,
            "oldLines": len(old),
            "newStart": start,
            "newLines": len(new),
            "diff": [{"kind": kind, "text": visible(line)} for kind, lines in sides for line in lines],
        }
        room -= len(json.dumps(hunk)) + 2
        if room < 0:
            return {"hunks": hunks, "hunks_truncated": True}
        hunks.append(hunk)
    return {"hunks": hunks}
