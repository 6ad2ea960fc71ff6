"""The tools that read and search files and artifacts, through the real command and sandboxes."""

import base64
import json
import re

from support.harness import shell
from support.model import call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)


def next_page(results):
    """Do as the last result's footer says."""
    name, arguments = re.search(r"call (\w+) with (\{.*\})\]$", results[-1]).groups()
    return call(name, **json.loads(arguments))


def on_artifact(name, **arguments):
    return lambda results: call(name, artifact_id=re.search(r"id=(\S+)\]$", results[0])[1], **arguments)


def unexplained(roder, cases):
    """The results that lack the words expected of them."""
    results = roder.play(list(cases.values())).results
    return [result for words, result in zip(cases, results, strict=True) if words not in result]


def test_read_file_pages_through_a_file(roder):
    roder.write("a", "".join(f"line\f{number}\r\n" for number in range(1, 251)) + "last")
    first, second, part = roder.play(
        call("read_file", path="a", limit=999), next_page, call("read_file", path="a", start_line=7, limit=1)
    ).results
    rows = [f"{number:5}: line\f{number}" for number in range(1, 251)] + ["  251: last"]
    assert first.split("\n")[:201] == [*rows[:200], "[showing lines 1-200 of 251; next_offset=200]"]
    assert second.split("\n") == rows[200:]
    assert part.split("\n")[0] == rows[6]


def test_read_file_bounds_long_lines_and_can_reach_all_of_them(roder):
    roder.write("a", ("😀" * 99_997 + "END\n") * 9)
    concise, detailed, end = roder.play(
        call("read_file", path="a"),
        call("read_file", path="a", response_format="detailed"),
        call("read_file", path="a", start_column=99_998, limit=1),
    ).results
    assert concise.startswith(f"    1: {'😀' * 237}...\n")
    assert 'response_format="detailed"' in concise
    assert len(detailed) < 50_000
    assert "[showing lines 1-2 of 9;" in detailed
    assert end.startswith("    1: ...END\n")


def test_read_file_says_why_it_shows_nothing(roder):
    for name, content in {"empty": "", "short": "a\n", "blob": b"a\0b", "picture": PNG}.items():
        roder.write(name, content)
    cases = {
        "(empty file)": call("read_file", path="empty"),
        "past the end": call("read_file", path="short", start_line=2),
        "binary": call("read_file", path="blob"),
        "view_image": call("read_file", path="picture"),
        "missing": call("read_file", path="missing"),
        "folder": call("read_file", path="."),
    }
    assert unexplained(roder, cases) == []


def test_list_files_shows_one_folder_whole(roder):
    for name in ("b", ".hidden", "a/inner", "ignored"):
        roder.write(name, "")
    roder.write(".gitignore", "ignored\n")
    whole, inner, first, rest = roder.play(
        call("list_files"), call("list_files", path="a"), call("list_files", limit=3), next_page
    ).results
    assert (whole, inner, rest) == (".gitignore\n.hidden\na/\nb\nignored", "inner", "b\nignored")
    assert "[showing lines 1-3 of 5; next_offset=3]" in first


def test_grep_options(roder):
    roder.write("a.txt", "\ufeffcat\r\nCat\r\nconcat\r\nc.t\r\n")
    roder.write("sub/b.txt", "cat\n")
    roder.write("blob", b"cat\0")
    results = roder.play(
        [
            call("grep", query="cat"),
            call("grep", query="c.t", regex=False, mode="indexed"),
            call("grep", query="CAT", path="a.txt", case_sensitive=False, word_boundary=True),
            call("grep", query="c[a]t", path="sub"),
        ],
        call("grep", query="cat", limit=2),
        next_page,
    ).results
    del results[4]
    assert results == [
        "a.txt:1:cat\na.txt:3:concat\nsub/b.txt:1:cat",
        "a.txt:4:c.t",
        "a.txt:1:cat\na.txt:2:Cat",
        "sub/b.txt:1:cat",
        "sub/b.txt:1:cat",
    ]


def test_grep_explains_empty_and_capped_searches(roder):
    roder.write("many", "x\n" * 10_050)
    cases = {
        "No match for `dog`": call("grep", query="dog"),
        "regex:false": call("grep", query="f("),
        "is empty": call("grep", query=""),
        "cannot span lines": call("grep", query="x\nx"),
        "stopped at 10000 matches": call("grep", query="x"),
    }
    assert unexplained(roder, cases) == []


def test_grep_shows_a_match_far_along_a_line(roder):
    roder.write("bundle.js", "a" * 500_000 + "needle(42)" + "b" * 500_000)
    [result] = roder.play(call("grep", query=r"needle\(\d+\)")).results
    assert re.fullmatch(r"bundle\.js:1:\.\.\.a+needle\(42\)b+\.\.\.", result)
    assert len(result) == len("bundle.js:1:") + 240


def test_glob_patterns(roder):
    for name in ("a.py", ".b.py", "src/c.py", "src/deep/d.ts", "ignored.py", "target/e.py"):
        roder.write(name, "")
    roder.write(".gitignore", "ignored.py\n")
    patterns = ["*.py", "src/**/*.{py,ts}", f"{roder.workspace}/src/?.py", "*.rs"]
    *found, nothing = roder.play([call("glob", pattern=pattern) for pattern in patterns]).results
    assert found == [".b.py\na.py\nsrc/c.py", "src/c.py\nsrc/deep/d.ts", "src/c.py"]
    assert nothing.startswith("No match for `*.rs` among 5 files")


def test_an_outside_folder_is_open_only_once_the_user_names_it(roder):
    file = roder.home / "data" / "a.csv"
    file.parent.mkdir()
    file.write_text("made,up\n")
    steps = [
        call("read_file", path="~/data/a.csv"),
        call("grep", query="made", path="~/data"),
        call("glob", pattern="~/data/*.csv"),
    ]
    assert [result for result in roder.play(steps).results if "fs_read:" not in result] == []
    roder.configure(allow=["fs_read:~/data/**"])
    assert roder.play(steps).results == ["    1: made,up", f"{file}:1:made,up", str(file)]


def test_view_image_goes_by_content_and_size(roder):
    roder.write("picture.dat", PNG)
    roder.write("text.png", "words")
    roder.write("huge.png", PNG + bytes(10 * 2**20))
    cases = {
        "picture.dat (image/png, 32 bytes)": call("view_image", path="picture.dat"),
        "not a PNG": call("view_image", path="text.png"),
        "10 MiB": call("view_image", path="huge.png"),
    }
    assert unexplained(roder, cases) == []
    assert b"data:image/png;base64," + base64.b64encode(PNG) in roder.model.requests[-1].raw


def test_an_oversized_result_can_be_read_searched_and_tailed(roder):
    _, first, second, found, tail, nothing, unknown = roder.play(
        shell("seq 1 900"),
        on_artifact("read_artifact"),
        next_page,
        on_artifact("grep_artifact", query="899"),
        on_artifact("tail_artifact", lines=2),
        on_artifact("grep_artifact", query="8.9"),
        call("read_artifact", artifact_id="no-such-artifact"),
    ).results
    assert "[showing lines 1-200 of 903;" in first
    assert second.startswith("  201: 198\n")
    assert (found, tail) == ("  902: 899", "  902: 899\n  903: 900")
    assert nothing.startswith("No match")
    assert "no-such-artifact" in unknown


def test_t2_one_enormous_line_of_emoji_in_an_artifact_stays_useful(roder):
    roder.write("a", "x" + "😀" * 50_000 + "MIDDLE" + "😀" * 50_000 + "END")
    _, start, found, tail, middle = roder.play(
        shell("cat a"),
        on_artifact("read_artifact", start_line=4),
        on_artifact("grep_artifact", query="MIDDLE"),
        on_artifact("tail_artifact", lines=1),
        on_artifact("read_artifact", start_line=4, start_column=50_002),
    ).results
    assert start.startswith(f"    4: x{'😀' * 19_996}...\n")
    assert re.fullmatch(r"    4: \.\.\.😀+MIDDLE😀+\.\.\. \[match at column 50002 of 100010\]", found)
    assert tail == f"    4: ...{'😀' * 19_994}END"
    assert middle.startswith("    4: ...MIDDLE😀")
