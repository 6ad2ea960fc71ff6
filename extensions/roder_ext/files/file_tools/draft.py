"""A file's lines while hunks are applied to them.

Only added lines are ever written, so context keeps the file's own bytes however loosely it matched.
"""

from collections import deque

from .hunks import Splice
from .indenting import reindent
from .patch_types import Hunk
from .text import BOM, ending_near, endings_of, lines_of


class Draft:
    def __init__(self, text: str) -> None:
        self._mark = BOM if text.startswith(BOM) else ""
        self.original = text = text.removeprefix(BOM)
        self.lines = lines_of(text)
        self.cursor = 0
        """The line after the last hunk applied."""
        self._endings = endings_of(text)
        self._final_newline = len(self._endings) == len(self.lines)
        if not self._final_newline:
            self._endings.append(ending_near(text, len(text)))
        self._growth: list[tuple[int, int]] = []
        """For each hunk applied, where it started and how many lines it gained."""

    def text(self) -> str:
        endings = self._endings if self._final_newline else [*self._endings[:-1], ""]
        # git writes the mark as a part of the first line, so an added line may bring a second one.
        return self._mark + "".join(map(str.__add__, self.lines, endings)).removeprefix(self._mark)

    def apply(self, hunk: Hunk, start: int) -> Splice:
        """An added line takes the ending of the line that it replaces, or else of the one before it."""
        end = start + len(hunk.old)
        old, lines, endings = self.lines[start:end], list[str](), list[str]()
        position = start
        ending = self._endings[max(start - 1, 0)] if self._endings else "\n"
        freed: deque[str] = deque()
        for mark, text in reindent(hunk.rows, old):
            if mark == "+":
                ending = freed.popleft() if freed else ending
            else:
                text, ending = self.lines[position], self._endings[position]
                position += 1
            if mark == "-":
                freed.append(ending)
                continue
            if mark == " ":
                freed.clear()
            lines.append(text)
            endings.append(ending)
        if hunk.final_newline is not None and end == len(self.lines):
            self._final_newline = hunk.final_newline
        self.lines[start:end], self._endings[start:end] = lines, endings
        self.cursor = start + len(lines)
        self._growth.append((start, len(lines) - len(old)))
        return Splice(start, old, lines)

    def from_original(self, index: int) -> int:
        """Where a line of the original text is now."""
        for start, gained in self._growth:
            if index >= start:
                index = max(index + gained, start)
        return index

    def to_original(self, index: int) -> int:
        for start, gained in reversed(self._growth):
            if index > start:
                index = max(index - gained, start)
        return index
