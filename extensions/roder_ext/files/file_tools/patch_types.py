"""A parsed patch, whichever format it came in."""

from dataclasses import dataclass, field
from typing import Literal

from roder_api import ToolError


class PatchError(ToolError):
    def __init__(self, reason: str) -> None:
        super().__init__(reason, "apply_patch_failed")


@dataclass
class Hunk:
    rows: list[tuple[str, str]] = field(default_factory=list)
    """Each line's mark (space, `-` or `+`) and text."""
    anchors: list[str] = field(default_factory=list)
    """Lines that come before the hunk, outermost first."""
    line: int | None = None
    """Where a unified diff says that the hunk starts in the old file, counted from 0."""
    at_end: bool = False
    final_newline: bool | None = None
    """Whether the file is to end in a newline. None leaves that as it is."""
    loose_blanks: int = 0
    """Unmarked empty lines after the last row: either context or just a gap before the next hunk."""

    @property
    def old(self) -> list[str]:
        return [text for mark, text in self.rows if mark != "+"]

    @property
    def new(self) -> list[str]:
        return [text for mark, text in self.rows if mark != "-"]

    def take(self, line: str) -> None:
        """Add a line of the patch. One that lacks its mark is context, which is safe because it still has to match."""
        if not line:
            self.loose_blanks += 1
        elif line.startswith("\\ ") and self.rows:  # "\ No newline at end of file", in any language
            self.at_end = True
            self.final_newline = {"+": False, "-": self.final_newline is None, " ": None}[self.rows[-1][0]]
        else:
            self.rows += [(" ", "")] * self.loose_blanks
            self.rows.append((line[0], line[1:]) if line[0] in " -+" else (" ", line))
            self.loose_blanks = 0


@dataclass
class FilePatch:
    action: Literal["add", "update", "delete"]
    path: str
    hunks: list[Hunk] = field(default_factory=list)
    move_to: str | None = None
    executable: bool = False
    """The diff asks for a new file to be executable."""
