"""write_file, edit and multi_edit, through the real command and sandboxes."""

import os
import stat

from support.harness import shell
from support.model import call, say


def read(path):
    return call("read_file", path=path)


def write(path, content):
    return call("write_file", path=path, content=content)


def edit(path, old, new):
    return call("edit", path=path, old_string=old, new_string=new)


def multi_edit(path, *pairs):
    return call("multi_edit", path=path, edits=[{"old_string": old, "new_string": new} for old, new in pairs])


def patch(path, body):
    return call("apply_patch", patch=f"*** Begin Patch\n*** Update File: {path}\n{body}\n*** End Patch")


def meanwhile(action, step):
    """The user does something just before the model takes this step."""

    def take(_):
        action()
        return step

    return take


def test_e1_line_endings_are_kept(roder):
    crlf = [roder.write(name, "red\r\ngreen\r\nblue\r\n") for name in ("edited", "patched", "written")]
    mixed = [roder.write(name, "one\r\ntwo\nthree\r\nfour\n") for name in ("mixed", "mixed-written")]
    roder.play(
        edit("edited", "red\ngreen", "red\nlime\nteal"),
        patch("patched", " red\n-green\n+lime\n+teal"),
        edit("mixed", "one\ntwo\nthree", "one\n2\nthree"),
        [read("written"), read("mixed-written")],
        write("written", "red\nlime\nteal\nblue\n"),
        write("mixed-written", "one\n2\nthree\nfour\n"),
    )
    assert {file.read_bytes() for file in crlf} == {b"red\r\nlime\r\nteal\r\nblue\r\n"}
    assert {file.read_bytes() for file in mixed} == {b"one\r\n2\nthree\r\nfour\n"}


def test_e2_exactly_one_byte_order_mark_remains(roder):
    files = [roder.write(name, b"\xef\xbb\xbfn=1\n") for name in "abcd"]
    run = roder.play(
        [read("b"), read("c")],
        edit("a", "n=1", "n=2"),
        write("b", "n=2\n"),
        write("c", "\ufeffn=2\n"),
        patch("d", "-n=1\n+n=2"),
    )
    assert run.results[0] == "    1: n=1"
    assert {file.read_bytes() for file in files} == {b"\xef\xbb\xbfn=2\n"}


def test_e3_the_end_of_the_file_is_kept(roder):
    files = [roder.write(name, "up\ndown" + end) for name, end in zip("abcd", ["", "\n\n"] * 2, strict=True)]
    roder.play(edit("a", "up", "UP"), edit("b", "up", "UP"), patch("c", "-up\n+UP\n down"), patch("d", "-up\n+UP"))
    assert [file.read_bytes() for file in files] == [b"UP\ndown", b"UP\ndown\n\n"] * 2


def test_e4_tabs_are_kept(roder):
    file = roder.write("Makefile", "all:\n\techo a\n")
    shown, edited, refused, patched = roder.play(
        read("Makefile"),
        edit("Makefile", "\techo a", "\techo b"),
        edit("Makefile", "    echo b", "    echo x"),
        patch("Makefile", "-    echo b\n+    echo c"),
    ).results
    assert (shown, edited) == ("    1: all:\n    2: \techo a", "edited Makefile")
    assert "whitespace differs" in refused
    assert patched == "Success. Updated Makefile"
    assert file.read_bytes() == b"all:\n\techo c\n"


def test_e5_modes_and_links_are_kept(roder):
    script, private, target = (roder.write(name, "1\n") for name in ("run.sh", "private", "real/target"))
    script.chmod(0o755)
    private.chmod(0o600)
    link = roder.workspace / "link"
    link.symlink_to("real/target")
    roder.play(
        *(
            step
            for name in ("run.sh", "private", "link")
            for step in (read(name), edit(name, "1", "2"), patch(name, "-2\n+3"), write(name, "4\n"))
        )
    )
    assert [stat.S_IMODE(file.stat().st_mode) for file in (script, private)] == [0o755, 0o600]
    assert link.is_symlink()
    assert {file.read_text() for file in (script, private, target)} == {"4\n"}


def test_e6_stale_or_unread_content_is_not_overwritten(roder):
    stale, unread, touched = (roder.write(name, "one\n") for name in ("stale", "unread", "touched"))
    results = roder.play(
        [read("stale"), read("touched")],
        meanwhile(lambda: stale.write_text("one\nthe user's\n"), write("stale", "model\n")),
        write("unread", "model\n"),
        meanwhile(lambda: os.utime(touched, (1, 1)), write("touched", "model\n")),
    ).results
    assert ["Read it first" in result for result in results[2:]] == [True, True, False]
    assert [file.read_text() for file in (stale, unread, touched)] == ["one\nthe user's\n", "one\n", "model\n"]


def test_e6_an_edit_does_not_stand_in_for_a_read(roder):
    file = roder.write("a", "one\nunseen\n")
    results = roder.play(edit("a", "one", "two"), patch("a", "-two\n+three"), write("a", "model\n")).results
    assert "Read it first" in results[2]
    assert file.read_text() == "three\nunseen\n"


def test_e6_what_the_model_wrote_stays_known_across_spellings_moves_and_resume(roder):
    first = roder.play(
        write("deep/er/a", "1\n"),
        edit("./deep/er/a", "1", "2"),
        write(str(roder.workspace / "deep/er/a"), "3\n"),
        patch("deep/er/a", "*** Move to: b\n-3\n+4"),
    )
    assert first.results[:3] == ["wrote deep/er/a", "edited deep/er/a", "wrote deep/er/a"]
    roder.model.script(write("workspace://b", "5\n"), say("done"))
    assert roder.run("--mode", "bypass", "exec", "resume", "--last", "again").results[-1] == "wrote b"
    assert "Read it first" in roder.play(write("b", "another thread\n")).results[0]
    assert (roder.workspace / "b").read_text() == "5\n"


def test_multi_edit_makes_every_replacement_in_order_or_none(roder):
    file = roder.write("a", "one two\n")
    made, failed, empty = roder.play(
        multi_edit("a", ("one", "three"), ("three two", "four")),
        multi_edit("a", ("four", "five"), ("six", "seven")),
        multi_edit("a"),
    ).results
    assert made == "edited a (2 replacements)"
    assert failed.startswith("edit 1 old_string does not match file")
    assert "at least one" in empty
    assert file.read_text() == "four\n"


def test_parallel_edits_of_one_file_all_land(roder):
    file = roder.write("a", "a b c d\n")
    assert roder.play([edit("a", letter, letter.upper()) for letter in "abcd"]).results == ["edited a"] * 4
    assert file.read_text() == "A B C D\n"


def test_a_file_that_is_not_utf8_keeps_its_other_bytes(roder):
    file = roder.write("a", b"caf\xe9\nn=1\n")
    shown, _, rewritten, patched = roder.play(
        read("a"), edit("a", "n=1", "n=2"), write("a", "caf\ufffd\nn=3\n"), patch("a", "-caf\ufffd\n+caf\ufffd!")
    ).results
    assert "caf\ufffd" in shown
    assert "not UTF-8" in rewritten
    assert "not UTF-8" in patched
    assert file.read_bytes() == b"caf\xe9\nn=2\n"


def test_failed_edits_say_why_and_change_nothing(roder):
    file = roder.write("a", "x\ny\nx\n")
    roder.write("wide", "x".encode("utf-16"))
    cases = {
        "on lines 1, 3": edit("a", "x", "z"),
        "is empty": edit("a", "", "z"),
        "did not change": edit("a", "y", "y"),
        "UTF-16": edit("wide", "x", "z"),
        "missing": edit("missing", "x", "z"),
    }
    results = roder.play(*cases.values()).results
    assert [result for words, result in zip(cases, results, strict=True) if words not in result] == []
    assert file.read_text() == "x\ny\nx\n"


def test_an_edit_too_large_to_describe_still_succeeds(roder):
    file = roder.write("a", "x" * 1_000_000 + "needle\n")
    assert roder.play(edit("a", "needle", "pin")).results == ["edited a"]
    assert file.read_text() == "x" * 1_000_000 + "pin\n"


def test_a_file_that_a_command_emptied_can_be_written(roder):
    assert roder.play(shell("touch a"), write("a", "1\n")).results[1] == "wrote a"


def test_plan_mode_refuses_every_editing_tool(roder):
    file = roder.write("a", "1\n")
    steps = write("a", "2\n"), write("b", ""), edit("a", "1", "2"), multi_edit("a", ("1", "2")), patch("a", "-1\n+2")
    results = roder.play(read("a"), *steps, mode="plan").results
    assert [result for result in results[1:] if "plan" not in result] == []
    assert (list(roder.workspace.iterdir()), file.read_text()) == ([file], "1\n")
