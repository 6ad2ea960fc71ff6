"""apply_patch, through the real command and sandboxes."""

import json
import stat

from support.model import Call, call


def envelope(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def patch(*lines):
    return call("apply_patch", patch=envelope(*lines))


def tree(roder):
    files = (path for path in roder.workspace.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(roder.workspace)): path.read_bytes() for path in files}


def test_one_patch_adds_updates_moves_and_deletes(roder):
    roder.write("kept", "a\nb\n")
    roder.write("gone", b"\0binary")
    roder.write("run.sh", "echo a\n").chmod(0o755)
    [result] = roder.play(
        patch(
            *("*** Add File: docs/new", "+one", "", "+two"),
            *("*** Update File: kept", "@@", " a", "-b", "+c"),
            "*** Delete File: gone",
            *("*** Update File: run.sh", "*** Move to: bin/run", "@@", "-echo a", "+echo b"),
        )
    ).results
    assert result == "Success. Added docs/new\nUpdated kept\nDeleted gone\nMoved run.sh to bin/run"
    assert tree(roder) == {"docs/new": b"one\n\ntwo\n", "kept": b"a\nc\n", "bin/run": b"echo b\n"}
    assert stat.S_IMODE((roder.workspace / "bin/run").stat().st_mode) == 0o755


def test_a_patch_that_fails_anywhere_changes_nothing(roder):
    for name in ("a", "b", "locked"):
        roder.write(name, "old\n")
    roder.configure(deny=["fs_write:locked"])
    before = tree(roder)
    good = ("*** Update File: a", "-old", "+new", "*** Add File: folder/c", "+new")
    cases = {
        "b: hunk 1: its lines do not match": ("*** Update File: b", "-other", "+new"),
        "b: it already exists": ("*** Add File: b", "+new"),
        "missing: there is no such file": ("*** Delete File: missing",),
        "b: its update has no": ("*** Update File: b", " old"),
        "fs_write:locked": ("*** Update File: locked", "-old", "+new"),
        "failed to apply patch": ("*** Add File: b/beneath-a-file", "+new"),
        "outside": ("*** Add File: ../escaped", "+new"),
    }
    results = roder.play(*(patch(*good, *bad) for bad in cases.values())).results
    assert [result for words, result in zip(cases, results, strict=True) if words not in result] == []
    assert tree(roder) == before
    assert not (roder.workspace / "folder").exists()
    assert not (roder.root / "escaped").exists()


def test_later_sections_see_earlier_ones(roder):
    for name in ("twice", "rewritten", "left", "right"):
        roder.write(name, f"{name}\n")
    (roder.workspace / "left").chmod(0o700)
    (roder.workspace / "alias").symlink_to("twice")
    roder.play(
        patch(
            *("*** Update File: twice", "+2", "*** Update File: ./twice", "+3", "*** Update File: alias", "+4"),
            *("*** Delete File: rewritten", "*** Add File: rewritten", "+anew"),
            *("*** Add File: fresh", "+1", "*** Update File: fresh", "-1", "+2"),
            *("*** Update File: left", "*** Move to: spare"),
            *("*** Update File: right", "*** Move to: left"),
            *("*** Update File: spare", "*** Move to: right"),
        )
    )
    twice = b"twice\n2\n3\n4\n"
    expected = {"rewritten": b"anew\n", "fresh": b"2\n", "left": b"right\n", "right": b"left\n"}
    assert tree(roder) == expected | {"twice": twice, "alias": twice}
    assert stat.S_IMODE((roder.workspace / "right").stat().st_mode) == 0o700


def test_deleting_or_moving_a_link_leaves_its_target(roder):
    roder.write("target", "1\n")
    for name in ("deleted", "moved"):
        (roder.workspace / name).symlink_to("target")
    roder.play(patch("*** Delete File: deleted"), patch("*** Update File: moved", "*** Move to: copy", "-1", "+2"))
    assert tree(roder) == {"target": b"1\n", "copy": b"2\n"}


def test_a_move_says_when_it_replaces_a_file(roder):
    roder.write("a", "a\n")
    roder.write("b", "b\n")
    assert "replaced the existing b" in roder.play(patch("*** Update File: a", "*** Move to: b")).results[0]
    assert tree(roder) == {"b": b"a\n"}


def test_the_patch_may_arrive_under_any_of_its_names(roder):
    def adding(name):
        return envelope(f"*** Add File: {name}", "+1")

    results = roder.play(
        call("apply_patch", input=adding("input")),
        call("apply_patch", raw=f"apply_patch <<'EOF'\n{adding('raw')}\nEOF"),
        Call("apply_patch", json.dumps(adding("bare"))),
        call("apply_patch", diff=adding("unknown")),
        call("apply_patch", patch=""),
    ).results
    assert set(tree(roder)) == {"input", "raw", "bare"}
    assert results[3].startswith("failed to apply patch: `patch` is required")
    assert results[4].startswith("failed to apply patch: the patch is empty")


def test_a_diff_from_git_gives_the_tree_it_describes(roder):
    numbers = "".join(f"{number}\n" for number in range(60))
    old = {"long": numbers, "crlf": "a\r\nb\r\n", "gone": "x\ny\n", "void": "", "old name": "same\n" * 9, "end": "a"}
    new = {"long": numbers.replace("7\n", "seven\n"), "crlf": "a\r\nc\r\n", "new name": "same\n" * 9 + "more\n"}
    new |= {"end": "a\nb\n", "dir/café": "no newline"}
    roder.git("init")
    for files in (old, new):
        for path in tree(roder):
            (roder.workspace / path).unlink()
        for path, content in files.items():
            roder.write(path, content)
        roder.git("add", "--all")
        roder.git("commit", "--message", "A subject\n\n- a point")
    mail = roder.git("format-patch", "--stdout", "-1")
    roder.git("reset", "--hard", "HEAD~")
    [result] = roder.play(call("apply_patch", patch=mail)).results
    assert "Moved old name to new name" in result
    assert tree(roder) == {path: content.encode() for path, content in new.items()}


def test_a_diff_does_not_delete_lines_it_never_listed(roder):
    roder.write("a", "listed\nunlisted\n")
    [result] = roder.play(call("apply_patch", patch="--- a/a\n+++ /dev/null\n@@ -1 +0,0 @@\n-listed\n")).results
    assert "does not list" in result
    assert tree(roder) == {"a": b"listed\nunlisted\n"}
