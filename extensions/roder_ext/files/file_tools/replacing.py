"""Replace one piece of text, and leave every other character alone."""

from roder_api import ToolError

from .diagnosis import excerpt, explain_absence, line_list
from .hunks import Splice
from .text import BOM, carry_endings, ending_near, lines_of

MAX_COUNTED = 100


def replace_once(text: str, old: str, new: str) -> tuple[str, Splice]:
    """Replace the only occurrence of `old`.

    The model cannot see line endings, so its LF stands for either kind. An `old` that spells out a CR which is really
    there is taken byte for byte, and so is its `new`: that is how an ending gets changed on purpose.
    """
    if not old:
        raise ToolError("old_string is empty. To create a file, use write_file.", "invalid_arguments")
    if "\r" in old and old in text:
        start = _only_match(text, old)
        end = start + len(old)
    else:
        plain, old = text.replace("\r\n", "\n"), old.replace("\r\n", "\n")
        found = _only_match(plain, old)
        start, end = _true_offset(text, plain, found), _true_offset(text, plain, found + len(old))
        new = carry_endings(text[start:end], new, ending_near(text, start))
    if text[:start] == BOM:
        new = new.removeprefix(BOM)
    first, last = text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text)
    touched = lines_of(text[first:last]), lines_of(text[first:start] + new + text[end:last])
    return text[:start] + new + text[end:], Splice(text.count("\n", 0, start), *touched)


def _only_match(text: str, old: str) -> int:
    hits: list[int] = []
    # Stepping by one finds overlapping occurrences, which are just as ambiguous.
    while len(hits) < MAX_COUNTED and (hit := text.find(old, hits[-1] + 1 if hits else 0)) >= 0:
        hits.append(hit)
    if not hits:
        raise ToolError(f"old_string does not match file. {explain_absence(text, old)}", "old_string_not_found")
    if len(hits) > 1:
        numbers = [text.count("\n", 0, hit) + 1 for hit in hits[:11]]
        around = {number + step for number in sorted(set(numbers))[:3] for step in (-2, -1, 0)}
        places = excerpt(lines_of(text), sorted(around))
        count = f"{len(hits)}{' or more' if len(hits) == MAX_COUNTED else ''}"
        raise ToolError(
            f"old_string is ambiguous: it occurs {count} times, on {line_list(numbers)}. "
            f"Include enough of the text around it to pick one.\n{places}",
            "old_string_ambiguous",
        )
    return hits[0]


def _true_offset(text: str, plain: str, offset: int) -> int:
    """Where an offset into `plain`, which is `text` with LF for CRLF, falls in `text`."""
    if len(text) == len(plain):
        return offset
    column = offset - plain.rfind("\n", 0, offset) - 1
    from_line_on = text.split("\n", plain.count("\n", 0, offset))[-1]
    return len(text) - len(from_line_on) + column
