"""Bytes to text and back with nothing lost.

A line ends at LF or CRLF and nowhere else, so numbers agree with ripgrep's and git's. `str.splitlines` would also break
at form feeds and U+2028. Bytes that are not UTF-8 travel as lone surrogates, and the model sees them as U+FFFD.
"""

import re
from collections import deque

from roder_api import ToolError

BOM = "\ufeff"
UNREADABLE = "\ufffd"
_BARE_LF = re.compile(r"(?<!\r)\n")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ToolError("the new text holds half of a surrogate pair", "invalid_arguments") from None


def visible(text: str) -> str:
    """File text as the model sees it."""
    return text if text.isascii() else encode(text).decode("utf-8-sig", errors="replace")


def require_text(path: str, data: bytes) -> None:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ToolError(f"{path} is UTF-16 or UTF-32, and this tool needs UTF-8. Convert it with iconv.", "not_text")
    if b"\0" in data[:8192]:
        raise ToolError(f"{path} is a binary file of {len(data)} bytes, not text", "not_text")


def require_lossless(path: str, before: bytes, after: bytes) -> None:
    """Refuse a change that writes back the stand-ins that the model was shown for bytes it could not read."""
    mark = UNREADABLE.encode()
    if after.count(mark) > before.count(mark) and before.decode(errors="ignore").encode() != before:
        raise ToolError(
            f"{path} is not UTF-8, and this change would write {UNREADABLE} over its other characters. "
            "Change only the text around them, or convert the file with iconv.",
            "not_text",
        )


def lines_of(text: str) -> list[str]:
    """The lines, without their endings."""
    lines = text.replace("\r\n", "\n").split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def endings_of(text: str) -> list[str]:
    """One ending for each line that has one."""
    return re.findall(r"\r?\n", text)


def ending_near(text: str, offset: int) -> str:
    """The ending of the line at `offset`, or of the one before it when that line has none."""
    found = text.find("\n", offset)
    if found < 0:
        found = text.rfind("\n")
    return "\r\n" if found > 0 and text[found - 1] == "\r" else "\n"


def carry_endings(old: str, new: str, default: str = "\n") -> str:
    """Give each bare LF in `new` the ending that its line had in `old`. A changed line follows its neighbour."""
    endings = endings_of(old)
    if len(set(endings)) < 2:
        return _BARE_LF.sub(endings[0] if endings else default, new)
    before = lines_of(old)[: len(endings)]
    *after, rest = new.split("\n")
    head, tail = common_ends(before, after)
    middle: dict[str, deque[str]] = {}
    for index in range(head, len(before) - tail):
        middle.setdefault(before[index], deque()).append(endings[index])
    pieces = []
    for index, line in enumerate(after):
        if line.endswith("\r"):
            ending = "\n"
        elif index >= len(after) - tail:
            ending = endings[index - len(after)]
        elif index >= head and middle.get(line):
            ending = middle[line].popleft()
        else:
            ending = endings[min(index, len(endings) - 1)]
        pieces.append(line + ending)
    return "".join(pieces) + rest


def common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many lines the two share at the start, and how many of the others at the end."""
    most = min(len(old), len(new))
    head = next((index for index in range(most) if old[index] != new[index]), most)
    tail = next((index for index in range(most - head) if old[-1 - index] != new[-1 - index]), most - head)
    return head, tail
