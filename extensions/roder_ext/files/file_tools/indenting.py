"""Give added lines the file's indentation when a hunk matched only by ignoring its own."""

from .matching import indent_of
from .patch_types import PatchError


def reindent(rows: list[tuple[str, str]], matched: list[str]) -> list[tuple[str, str]]:
    """`matched` holds the file's line for each context and removed row."""
    old_rows = [row for row in rows if row[0] != "+"]
    pairs = [
        (mark, indent_of(text), indent_of(line))
        for (mark, text), line in zip(old_rows, matched, strict=True)
        if text.strip()
    ]
    # Later entries win: removed lines say most about what replaces them, and an exact line more than a drifted one.
    shifts = {want: have for _, want, have in sorted(pairs, key=lambda pair: (pair[0] == "-", pair[1] == pair[2]))}
    drifted = {want: have for want, have in shifts.items() if want != have}
    added = {indent_of(text) for mark, text in rows if mark == "+" and text.strip()}
    # Added lines that share no drifted indent, and no wrong choice of tabs or spaces, were written for the file as is.
    wrong_kinds = {want[0] for want, have in drifted.items() if want and have and want[0] != have[0]}
    if not any(indent in drifted or indent[:1] in wrong_kinds for indent in added):
        return rows
    fitted = {indent: shifts[indent] if indent in shifts else _extrapolate(indent, drifted) for indent in added}
    return [
        (mark, fitted[indent_of(text)] + text.lstrip(" \t") if mark == "+" and text.strip() else text)
        for mark, text in rows
    ]


def _extrapolate(indent: str, drifted: dict[str, str]) -> str:
    """The file's form of an indent that no matched line has, if one rule explains all the drift."""
    characters = set(indent + "".join(drifted) + "".join(drifted.values()))
    if len(characters) == 1:
        offsets = {len(have) - len(want) for want, have in drifted.items()}
        if len(offsets) == 1 and (length := len(indent) + offsets.pop()) >= 0:
            return characters.pop() * length
    else:
        for width in range(1, 9):
            if all(want.expandtabs(width) == have.expandtabs(width) for want, have in drifted.items()):
                spaces = indent.expandtabs(width)
                return spaces.replace(" " * width, "\t") if "\t" in "".join(drifted.values()) else spaces
    want, have = next(iter(drifted.items()))
    raise PatchError(
        f"its leading whitespace differs from the file's ({want!r} for {have!r}), so the added lines cannot be "
        "indented safely. Copy the file's tabs and spaces exactly."
    )
