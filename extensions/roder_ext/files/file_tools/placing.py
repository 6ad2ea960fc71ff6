"""Decide where each of a file's hunks goes.

A hunk goes at the first place that fits after the hunk before it, and after its anchors. One that fits only by
ignoring that order, or an anchor that is not in the file, must fit in exactly one place.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from .diagnosis import explain_absence, line_list
from .draft import Draft
from .hunks import Splice
from .matching import ANY_INDENT, SAME_INDENT, block_end, find_anchor, find_lines
from .patch_types import Hunk, PatchError
from .text import lines_of


class Patched(NamedTuple):
    text: str
    splices: list[Splice]
    notes: list[str]
    """Choices that the model should check."""


def apply_hunks(text: str, hunks: list[Hunk]) -> Patched:
    draft = Draft(text)
    splices: list[Splice] = []
    notes: list[str] = []
    for number, hunk in enumerate(hunks, 1):
        try:
            start, note = _place(draft, hunk) if hunk.old else (_insertion_point(draft, hunk), "")
            splices.append(draft.apply(hunk, start))
        except PatchError as error:
            raise PatchError(f"hunk {number}: {error}") from None
        # A later hunk with the same lines shows that the model knew of the other places.
        if note and all(later.old != hunk.old for later in hunks[number:]):
            notes.append(f"hunk {number} {note}")
    return Patched(draft.text(), splices, notes)


def _anchors(draft: Draft, hunk: Hunk) -> list[int]:
    """Where the innermost anchor is: first looking after the previous hunk, then from the top."""
    found = (_innermost(draft.lines, hunk.anchors, start) for start in dict.fromkeys((draft.cursor, 0)))
    return [index for index in found if index is not None]


def _innermost(lines: list[str], anchors: list[str], start: int) -> int | None:
    """An outer anchor may enclose `start`, since models repeat a class's line for each hunk inside it."""
    found = None
    for depth, anchor in enumerate(anchors, 1):
        found = find_anchor(lines, anchor, start)
        if found is not None:
            start = found + 1
        elif (
            depth == len(anchors) or (outer := find_anchor(lines, anchor, 0)) is None or block_end(lines, outer) < start
        ):
            return None
    return found


def _insertion_point(draft: Draft, hunk: Hunk) -> int:
    if hunk.line is not None:
        return min(draft.from_original(hunk.line), len(draft.lines))
    if hunk.at_end or not hunk.anchors:
        return len(draft.lines)
    if anchors := _anchors(draft, hunk):
        return anchors[0] + 1
    raise PatchError(f"its `@@` line is not in the file. {explain_absence(draft.original, hunk.anchors[-1])}")


def _place(draft: Draft, hunk: Hunk) -> tuple[int, str]:
    """Where the hunk starts, and a note if that was a choice."""
    anchors = _anchors(draft, hunk)
    padded = [replace(hunk, rows=hunk.rows + [(" ", "")] * hunk.loose_blanks)] if hunk.loose_blanks else []
    end = len(draft.lines)
    if hunk.at_end and (hits := find_lines(draft.lines, hunk.old, range(end - len(hunk.old), end))):
        return hits[0], ""
    # Indentation tells twin blocks apart, so it is ignored only after every scope has been tried with it.
    for comparisons, scope, reading in product(
        (SAME_INDENT, ANY_INDENT), _scopes(draft, hunk, anchors), (*padded, hunk)
    ):
        if hits := find_lines(draft.lines, reading.old, scope, comparisons):
            return _choose(draft, hunk, hits)
    hits = find_lines(draft.lines, hunk.old, range(end))
    if not hits:
        before = lines_of(draft.original)
        if find_lines(before, hunk.old, range(len(before))):
            raise PatchError("an earlier hunk has already changed its lines. Merge the two hunks.")
        raise PatchError("its lines do not match. " + explain_absence(draft.original, "\n".join(hunk.old)))
    if anchors:
        raise PatchError(f"it fits at {_numbers(draft, hits)}, but not after `@@ {hunk.anchors[-1][:200]}`.")
    cause = "has an `@@` line that is not in the file" if hunk.anchors else "does not fit after the hunk before it"
    if len(hits) > 1:
        raise PatchError(f"it is ambiguous: it {cause}, and it fits at {_numbers(draft, hits)}. Add context lines.")
    return hits[0], f"{cause}, and was applied at {_numbers(draft, hits)}, the only fit." if hunk.anchors else ""


def _scopes(draft: Draft, hunk: Hunk, anchors: list[int]) -> list[range]:
    """Where the hunk may start, best first."""
    end, size = len(draft.lines), len(hunk.old)
    scopes = []
    if hunk.line is not None:
        hint = draft.from_original(hunk.line)
        if draft.lines[hint : hint + size] == hunk.old:
            scopes.append(range(hint, hint + 1))
    if not hunk.anchors:
        return [*scopes, range(draft.cursor, end)]
    blocks = [(anchor, block_end(draft.lines, anchor)) for anchor in anchors]
    scopes += [range(max(anchor, draft.cursor), stop) for anchor, stop in blocks]
    scopes += [range(anchor - size + 1, stop) for anchor, stop in blocks]  # The hunk's own lines may hold the anchor.
    scopes += [range(max(anchor, draft.cursor), end) for anchor in anchors]
    return scopes + [range(anchor, end) for anchor in anchors[-1:]]


def _choose(draft: Draft, hunk: Hunk, hits: list[int]) -> tuple[int, str]:
    if hunk.at_end:
        return hits[-1], ""
    if hunk.line is not None:
        hint = draft.from_original(hunk.line)
        return min(hits, key=lambda hit: abs(hit - hint)), ""
    unsure = len(hits) > 1 and not hunk.anchors
    return hits[0], f"fits at {_numbers(draft, hits)}, and was applied at the first." if unsure else ""


def _numbers(draft: Draft, hits: list[int]) -> str:
    """Lines as the file numbered them before the patch, since that is what the model has read."""
    return line_list([draft.to_original(hit) + 1 for hit in hits[:11]])
