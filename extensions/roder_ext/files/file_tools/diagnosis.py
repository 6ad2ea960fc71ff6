"""Words for a failed match: the likely cause, and the lines that the model probably meant."""

import re
from collections import Counter
from collections.abc import Iterable

from .paging import numbered, window
from .text import UNREADABLE, lines_of, visible

MAX_SHOWN_LINES = 12
MAX_COMPARED_LINES = 2_000
WIDTH = 240


def line_list(numbers: list[int]) -> str:
    distinct = list(dict.fromkeys(numbers))
    listed = ", ".join(map(str, distinct[:10])) + (" and others" if len(distinct) > 10 else "")
    return f"line {listed}" if len(distinct) == 1 else f"lines {listed}"


def excerpt(lines: list[str], indexes: Iterable[int]) -> str:
    shown = [index for index in indexes if 0 <= index < len(lines)][:MAX_SHOWN_LINES]
    return "\n".join(numbered(index + 1, window(visible(lines[index]), WIDTH)) for index in shown)


def explain_absence(text: str, wanted: str) -> str:
    """Why `wanted` is not in `text`, as a sentence followed by the nearest lines."""
    text = visible(text)
    lines, needle = lines_of(text), lines_of(visible(wanted))
    if not lines:
        return "The file is empty."
    if len(needle) > 1 and "\r" in text and "\n" not in text:
        return "The file's lines end in CR alone, which does not count as a line ending. Use edit, with \\r for each."
    if UNREADABLE in wanted and wanted in text.replace("\r\n", "\n"):
        return f"The file is not UTF-8, and {UNREADABLE} stands for bytes that cannot be matched. Edit around them."
    if needle and all(re.match(r" *\d+:( |$)", line) for line in needle):
        bare = "\n".join(re.sub(r"^ *\d+: ?", "", line) for line in needle)
        if bare in text.replace("\r\n", "\n"):
            return "Leave out the line numbers that read_file adds: they are not in the file."
    start = _ignoring_whitespace(lines, wanted)
    if start is not None:
        skipped = next(index for index, line in enumerate(needle) if line.strip())
        cause, start = "Only whitespace differs (tabs, spaces or line breaks).", start - skipped
    else:
        cause, start = "The text is absent.", _most_alike(lines, needle)
    if start is None:
        return f"{cause} Nothing in the file is like it; read the file again."
    pairs = [(index, line) for index, line in enumerate(needle, start) if 0 <= index < len(lines)]
    differing = next((pair for pair in pairs if not _agrees(lines[pair[0]], pair[1], pair[0] - start, needle)), None)
    if differing:
        index, line = differing
        cause += f" Line {index + 1} is {window(lines[index], WIDTH)!r}, not {window(line, WIDTH)!r}."
    first = max(start - 1, differing[0] - MAX_SHOWN_LINES // 2 if differing else 0)
    return f"{cause} The nearest lines are:\n{excerpt(lines, range(first, start + len(needle) + 1))}"


def _agrees(have: str, want: str, position: int, needle: list[str]) -> bool:
    """The first and last lines of a search text may be parts of lines."""
    first, last = position == 0, position == len(needle) - 1
    if first and last:
        return want in have
    return have.endswith(want) if first else have.startswith(want) if last else have == want


def _ignoring_whitespace(lines: list[str], wanted: str) -> int | None:
    """The line on which `wanted` starts once all whitespace is taken out of both."""
    squeezed, needle = ["".join(line.split()) for line in lines], "".join(wanted.split())
    offset = "".join(squeezed).find(needle)
    if needle and offset >= 0:
        for index, line in enumerate(squeezed):
            offset -= len(line)
            if offset < 0:
                return index
    return None


def _most_alike(lines: list[str], needle: list[str]) -> int | None:
    """The start of the window that shares most lines with the needle, or else has the likest single line."""
    positions = {line.strip(): index for index, line in enumerate(needle) if re.search(r"\w", line)}
    if not positions:
        return None
    votes = Counter(index - positions[key] for index, key in enumerate(map(str.strip, lines)) if key in positions)
    if votes:
        return votes.most_common(1)[0][0]

    from difflib import get_close_matches

    probe = max(positions, key=len)
    words = sorted(re.findall(r"\w+", probe), key=len)[-5:]
    # Shared words rank the lines first, because the true comparison is too slow for a whole large file.
    ranked = sorted(range(len(lines)), key=lambda index: -sum(word in lines[index] for word in words))
    candidates = {lines[index].strip()[:WIDTH]: index for index in reversed(ranked[:MAX_COMPARED_LINES])}
    close = get_close_matches(probe[:WIDTH], candidates, n=1, cutoff=0.5)
    return candidates[close[0]] - positions[probe] if close else None
