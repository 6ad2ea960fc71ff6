"""apply_patch."""

import re
from typing import Annotated, Any

from roder_api import Context, Failed, ToolError, ToolResult, tool

from .envelope import BEGIN, FILE_HEADER, parse_envelope
from .hunks import Splice, hunk_data
from .patch_types import FilePatch, PatchError
from .placing import Patched, apply_hunks
from .staging import Stage, Staged
from .text import BOM, decode, encode, lines_of, require_lossless, require_text
from .unified import parse_unified, starts_file


@tool
def apply_patch(ctx: Context, patch: Annotated[str | None, "The whole patch"] = None, **rest: Any) -> ToolResult:
    """Add, change, move and delete files with one patch. Either every file changes or none does.

    *** Begin Patch
    *** Update File: src/shapes.py
    @@ class Square:
         def area(self):
    -        return self.side * 2
    +        return self.side**2
    *** Add File: docs/shapes.md
    +Every line of a new file starts with a plus.
    *** Delete File: old.txt
    *** End Patch

    Start each hunk with `@@`, optionally followed by a line that comes before it, such as its class or function. Mark
    lines with a space (keep), `-` (remove) or `+` (add), and keep about three lines on each side of a change. Give
    hunks in file order. `*** Move to: PATH` after `*** Update File:` renames the file. A unified diff works too.
    """
    try:
        text = next((value for value in (patch, rest.get("input"), rest.get("raw")) if isinstance(value, str)), None)
        if text is None:
            raise ToolError("`patch` is required, as a string", "invalid_arguments")
        return _apply(ctx, parse_patch(text))
    except ToolError as error:
        kind = error.kind if error.kind in ("invalid_arguments", "empty_patch") else "apply_patch_failed"
        raise ToolError(f"failed to apply patch: {error}\nNo file was changed.", kind) from error
    except Failed as error:
        raise PatchError(f"failed to apply patch: {error}") from error


def parse_patch(text: str) -> list[FilePatch]:
    """Parse whichever format starts first. What precedes it, such as a fence or `apply_patch <<EOF`, is ignored."""
    if not text.strip():
        raise ToolError("the patch is empty", "empty_patch")
    lines = lines_of(text.removeprefix(BOM))
    for index, line in enumerate(lines):
        if re.match(r"\s*cd\s.*(&&|;|<<)|\s*cd\s+\S+$", line):
            raise PatchError("a patch cannot `cd`: give each path from the workspace root")
        if line.strip() == BEGIN or FILE_HEADER.fullmatch(line.lstrip()):
            patches = parse_envelope(lines[index:])
        elif starts_file(lines, index):
            patches = parse_unified(lines[index:])
        else:
            continue
        if not patches:
            raise ToolError("the patch names no file", "empty_patch")
        return patches
    raise PatchError(f"expected `{BEGIN}`, or a unified diff with `---`, `+++` and `@@` lines")


def _apply(ctx: Context, patches: list[FilePatch]) -> ToolResult:
    stage = Stage(ctx)
    summaries: list[str] = []
    notes: list[str] = []
    splices: list[tuple[str, Splice]] = []
    for patch in patches:
        try:
            summary, patched = _ACTIONS[patch.action](stage, patch)
        except PatchError as error:
            raise PatchError(f"{patch.path}: {error}") from None
        summaries.append(summary)
        notes += [f"Note: {patch.path}: {note}" for note in patched.notes]
        splices += [(patch.move_to or patch.path, splice) for splice in patched.splices]
    stage.commit()
    return ToolResult("Success. " + "\n".join(summaries + notes), hunk_data(splices))


def _add(stage: Stage, patch: FilePatch) -> tuple[str, Patched]:
    entry = stage.open(patch.path)
    if entry.data is not None:
        raise PatchError("it already exists. Update it, or delete it earlier in the same patch.")
    lines = [line for hunk in patch.hunks for line in hunk.new]
    text = "".join(f"{line}\n" for line in lines)
    if patch.hunks and patch.hunks[-1].final_newline is False:
        text = text.removesuffix("\n")
    entry.data, entry.source = encode(text), None
    notes = ["a patch cannot make it executable; run chmod."] if patch.executable else []
    return f"Added {patch.path}", Patched(text, [Splice(0, [], lines)], notes)


def _delete(stage: Stage, patch: FilePatch) -> tuple[str, Patched]:
    entry = stage.open(patch.path, follow=False)
    text = decode(_content(entry))
    if patch.hunks and apply_hunks(text, patch.hunks).text.strip(BOM + "\r\n"):
        raise PatchError("the diff deletes it, but it holds lines that the diff does not list.")
    entry.data = None
    return f"Deleted {patch.path}", Patched("", [] if "\0" in text else [Splice(0, lines_of(text), [])], [])


def _update(stage: Stage, patch: FilePatch) -> tuple[str, Patched]:
    entry = stage.open(patch.path)
    data = before = _content(entry)
    patched = Patched("", [], [])
    if any(mark != " " for hunk in patch.hunks for mark, _ in hunk.rows):
        require_text(patch.path, before)
        patched = apply_hunks(decode(before), patch.hunks)
        data = encode(patched.text)
        require_lossless(patch.path, before, data)
    elif not patch.move_to:
        raise PatchError("its update has no `-` or `+` line.")
    target = stage.open(patch.move_to) if patch.move_to else entry
    if target is entry:
        entry.data = data
        return f"Updated {patch.path}", patched
    if target.data is not None:
        patched.notes.append(f"the move replaced the existing {patch.move_to}.")
    target.data, target.source = data, entry.source
    stage.open(patch.path, follow=False).data = None
    return f"Moved {patch.path} to {patch.move_to}", patched


def _content(entry: Staged) -> bytes:
    if entry.data is None:
        raise PatchError("there is no such file.")
    return entry.data


_ACTIONS = {"add": _add, "delete": _delete, "update": _update}
