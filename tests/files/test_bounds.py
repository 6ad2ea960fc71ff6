"""Pages and result data stay within their limits and lose nothing."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roder_ext.files.file_tools.hunks import Splice, hunk_data
from roder_ext.files.file_tools.paging import numbered_page, page, window_around
from roder_ext.files.file_tools.searching import locate


@given(st.lists(st.sampled_from([0, 10, 5_000, 20_000]), max_size=30), st.integers(-1, 300))
def test_following_the_continuation_gives_every_row_once(lengths, limit):
    rows = [f"{index}:" + "x" * length for index, length in enumerate(lengths)]
    arguments, seen = {"offset": 0, "limit": limit}, []
    while arguments:
        result = page("tool", arguments, len(rows), lambda start: rows[start:], empty="none")
        assert len(result.text) < 50_000
        seen += result.text.split("\n")[: result.data["shown"]]
        arguments = result.data["continuation_args"]
    assert seen == rows


def test_following_the_column_note_gives_a_whole_long_line():
    line = ",".join(map(str, range(15_000)))
    column, pieces = 1, []
    while column:
        arguments = {"start_line": 1, "limit": 1, "start_column": column}
        row, *note = numbered_page("tool", arguments, 1, lambda start: [line], empty="").text.split("\n")
        pieces.append(row.removeprefix("    1: ").strip("."))
        column = note and int(note[0].rpartition("=")[2].rstrip("]"))
    assert "".join(pieces) == line


@given(st.integers(0, 600), st.integers(0, 600))
def test_a_window_holds_its_match(before, after):
    shown = window_around("a" * before + "MATCH" + "b" * after, 240, before, before + 5)
    assert "MATCH" in shown
    assert len(shown) <= 240


@pytest.mark.parametrize("query", ["needle", r"\d{3}", "(a+)+needle", r"absent|ne+dle\w*", r"\p{L}needle", "NEEDLE"])
def test_a_match_is_located_without_backtracking(query):
    start, _ = locate(query, "a" * 100_000 + "needle123", regex=True, case_sensitive=False)
    assert start >= 100_000


@pytest.mark.parametrize("line", ["", "😀" * 50, "x" * 1_000_000], ids=["blank", "emoji", "enormous"])
def test_hunks_are_capped(line):
    data = hunk_data(("a", Splice(index, ["old"], [line])) for index in range(10_000))
    assert data["hunks_truncated"]
    assert len(json.dumps(data)) < 500_000


def test_a_hunk_leaves_out_unchanged_lines():
    diff = [{"kind": "removed", "text": "b"}, {"kind": "added", "text": "B"}, {"kind": "added", "text": "C"}]
    assert hunk_data([("f", Splice(4, ["a", "b", "z"], ["a", "B", "C", "z"]))]) == {
        "hunks": [{"path": "f", "oldStart": 6, "oldLines": 1, "newStart": 6, "newLines": 2, "diff": diff}]
    }
