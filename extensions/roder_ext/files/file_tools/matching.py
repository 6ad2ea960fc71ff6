"""Find lines in a file when the patch's copy of them has drifted."""

from collections.abc import Callable, Iterator

from .text import visible

_ASCII = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))), " ")
    | {"\u2026": "..."}
)


def fold(line: str) -> str:
    """The line with plain punctuation, and with each run of whitespace as one space."""
    return " ".join((line if line.isascii() else visible(line).translate(_ASCII)).split())


def _fold_after_indent(line: str) -> str:
    return indent_of(line) + fold(line) if line.strip() else ""


Comparisons = tuple[Callable[[str], str], ...]
SAME_INDENT: Comparisons = (str, str.rstrip, _fold_after_indent)
ANY_INDENT: Comparisons = (str.strip, fold)


def find_lines(
    lines: list[str], wanted: list[str], starts: range, comparisons: Comparisons = SAME_INDENT + ANY_INDENT
) -> list[int]:
    """Those of `starts` at which `wanted` is found, by the strictest comparison that finds it at all."""
    starts = range(max(starts.start, 0), min(starts.stop, len(lines) - len(wanted) + 1))
    for key in comparisons if starts else ():
        have = list(map(key, lines[starts.start : starts.stop + len(wanted) - 1]))
        if found := [starts.start + index for index in _occurrences(have, list(map(key, wanted)))]:
            return found
    return []


def _occurrences(have: list[str], want: list[str]) -> Iterator[int]:
    probe = want.index(max(want, key=len))  # The longest line is likely to be the rarest.
    position = probe - 1
    while True:
        try:
            position = have.index(want[probe], position + 1)
        except ValueError:
            return
        if have[position - probe : position - probe + len(want)] == want:
            yield position - probe


def find_anchor(lines: list[str], anchor: str, start: int) -> int | None:
    """The first line from `start` on that is the anchor, or failing that holds it as whole words."""
    later = range(start, len(lines))
    if hits := find_lines(lines, [anchor], later, (str.rstrip, *ANY_INDENT)):
        return hits[0]
    part = fold(anchor)
    return next((index for index in later if _holds(fold(lines[index]), part)), None)


def _holds(line: str, part: str) -> bool:
    """`def area` is in `def area(r):`, and not in `def area_of(x):`."""
    if not part or part not in line:
        return False
    before, _, after = line.partition(part)
    joints = (before[-1:] + part[0], part[-1] + after[:1])
    return not any(len(joint) == 2 and joint.replace("_", "a").isalnum() for joint in joints)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def block_end(lines: list[str], opening: int) -> int:
    """The first line after `opening` that is indented no deeper than it."""
    depth = len(indent_of(lines[opening]))
    later = range(opening + 1, len(lines))
    return next(
        (index for index in later if lines[index].strip() and len(indent_of(lines[index])) <= depth), len(lines)
    )
