"""One replacement in a text: what changes, what is kept, and what a failure says."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from roder_api import ToolError
from roder_ext.files.file_tools.replacing import replace_once
from roder_ext.files.file_tools.text import carry_endings, decode, encode, lines_of, require_lossless

bodies = st.text(st.sampled_from("ab \t\f\v\x85\u2028é😀\udce9"), max_size=6)
endings = st.sampled_from(["\n", "\r\n"])
whole_lines = st.lists(st.builds(str.__add__, bodies, endings), max_size=6).map("".join)


def failure(text, old):
    with pytest.raises(ToolError) as caught:
        replace_once(text, old, "new")
    return caught.value


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", "a\r\nB\nc\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nnew\nb\nc\nD", "A\r\nnew\nb\nc\r\nD\n"),
        ("a\nb\r\nc\n", "b", "b\nb2", "a\nb\r\nb2\r\nc\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "", "a\r\n"),
        ("a\r\nb\r\n", "a", "x\r\ny", "x\r\ny\r\nb\r\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("a\nb\n", "a\r\nb", "c", "c\n"),
        ("\ufeffn=1\n", "n=1", "\ufeffn=2", "\ufeffn=2\n"),
        ("\ufeffn=1\n", "\ufeffn=1", "n=1", "n=1\n"),
        ("a\n", "a", r"\1\g<0>\n", "\\1\\g<0>\\n\n"),
    ],
)
def test_replacement(text, old, new, expected):
    assert replace_once(text, old, new)[0] == expected


@given(st.binary(), st.binary())
def test_bytes_around_a_replacement_are_kept_whatever_they_are(before, after):
    assume(b"OLD" not in before + b" " + after)
    text, _ = replace_once(decode(before + b"OLD" + after), "OLD", "new")
    assert encode(text) == before + b"new" + after


@given(whole_lines, whole_lines, endings, whole_lines, whole_lines, bodies)
def test_context_typed_with_lf_keeps_its_own_endings(before, above, ending, below, after, last):
    def file(word):
        return f"{before}{above}{word}{ending}{below}{after}{last}"

    old, new = (f"{above}{word}\n{below}".replace("\r\n", "\n") for word in ("OLD", "NEW"))
    assert replace_once(file("OLD"), old, new)[0] == file("NEW")


@given(whole_lines, bodies, whole_lines, whole_lines)
def test_the_splice_turns_the_old_lines_into_the_new(before, prefix, new, after):
    text = f"{before}{prefix}OLD\n{after}"
    changed, splice = replace_once(text, "OLD\n", new)
    lines = lines_of(text)
    assert lines[splice.line : splice.line + len(splice.old)] == splice.old
    lines[splice.line : splice.line + len(splice.old)] = splice.new
    assert lines == lines_of(changed)


@given(whole_lines, bodies)
def test_writing_back_what_was_read_changes_nothing(lines, last):
    assert carry_endings(lines + last, (lines + last).replace("\r\n", "\n")) == lines + last


def test_an_ambiguous_match_lists_its_lines():
    error = failure("x = 1\ny = 2\r\nx = 1\n", "x = 1")
    assert error.kind == "old_string_ambiguous"
    assert "occurs 2 times, on lines 1, 3" in str(error)
    assert "    2: y = 2" in str(error)


def test_overlapping_occurrences_are_ambiguous():
    assert failure("aaa", "aa").kind == "old_string_ambiguous"


@pytest.mark.parametrize(
    ("text", "old", "words"),
    [
        ("all:\n\techo a\n", "    echo a", ["whitespace differs", r"Line 2 is '\techo a', not '    echo a'"]),
        ("one \ntwo\n", "one\ntwo", ["whitespace differs", "Line 1 is 'one ', not 'one'"]),
        ("a\n" * 50 + "def f():\n  return 1\n", "def f():\n  return 2", ["absent", "   52:   return 1"]),
        ("a\n" * 50 + "total = price * count\n", "total = price * amount", ["absent", "   51: total = price * count"]),
        ("one\ntwo\n", "    1: one\n    2: two", ["line numbers"]),
        ("caf\udce9\n", "caf\ufffd", ["not UTF-8"]),
        ("one\n", "zzzzzz", ["Nothing in the file is like it"]),
        ("one\rtwo\r", "one\ntwo", ["CR alone"]),
        ("", "x", ["empty"]),
    ],
)
def test_an_absent_match_says_why(text, old, words):
    error = failure(text, old)
    assert error.kind == "old_string_not_found"
    assert [word for word in words if word not in str(error)] == []


@given(whole_lines, st.text(st.sampled_from("ab \t\r\n\ufeff"), min_size=1, max_size=12))
def test_any_search_text_gives_a_replacement_or_a_printable_message(text, old):
    try:
        assert "new" in replace_once(text, old, "new")[0]
    except ToolError as error:
        assert str(error).encode().startswith(b"old_string")


@pytest.mark.parametrize("old", ["x", "x" * 500 + "y"])
def test_a_failure_on_an_enormous_line_stays_short(old):
    assert len(str(failure("x" * 1_000_000, old))) < 2_000


def test_stand_ins_for_unreadable_bytes_are_not_written_back():
    with pytest.raises(ToolError, match="not UTF-8"):
        require_lossless("a", b"caf\xe9", "caf\ufffd!".encode())
