"""Parsing patches and placing their hunks, with no files involved."""

import difflib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from roder_api import ToolError
from roder_ext.files.file_tools.patching import parse_patch
from roder_ext.files.file_tools.placing import apply_hunks

TWINS = "class A:\n  def f():\n    return 0\n  def g():\n    return 0\nclass B:\n  def f():\n    return 0\n"


def update(body):
    return f"*** Begin Patch\n*** Update File: a\n{body}\n*** End Patch\n"


def patched(text, patch):
    [file_patch] = parse_patch(patch)
    return apply_hunks(text, file_patch.hunks)


def twins(*values):
    return TWINS.replace("0", "{}").format(*values)


CASES = {
    "no @@ on the first hunk": ("a\nb\n", " a\n-b\n+c", "a\nc\n"),
    "anchor": (TWINS, "@@   def g():\n-    return 0\n+    return 1", twins(0, 1, 0)),
    "stacked anchors": (TWINS, "@@ class B:\n@@ def f():\n-    return 0\n+    return 1", twins(0, 0, 1)),
    "part of a line as anchor": (TWINS, "@@ class B\n-    return 0\n+    return 1", twins(0, 0, 1)),
    "anchor is not part of a word": ("def ab():\n x\ndef a():\n x\n", "@@ def a\n- x", "def ab():\n x\ndef a():\n"),
    "an anchor's indentation counts": (" f\n  x\n  f\n   x\n", "@@   f\n-   x", " f\n  x\n  f\n"),
    "anchor between @@s": (TWINS, "@@ class B: @@\n-    return 0\n+    return 1", twins(0, 0, 1)),
    "anchor repeated as context": (TWINS, "@@ def g():\n   def g():\n-    return 0\n+    return 1", twins(0, 1, 0)),
    "anchor inside the context": ("a\nb\nc\n", "@@ b\n a\n b\n-c\n+C", "a\nb\nC\n"),
    "one anchor for two hunks": (TWINS, "@@ class A:\n-    return 0\n+    return 1\n" * 2, twins(1, 1, 0)),
    "outer anchor repeated": (
        TWINS,
        "".join(f"@@ class A:\n@@ def {name}():\n-    return 0\n+    return 1\n" for name in "fg"),
        twins(1, 1, 0),
    ),
    "anchors out of order": (
        TWINS,
        "".join(f"@@ class {name}:\n@@ def f():\n-    return 0\n+    return 1\n" for name in "BA"),
        twins(1, 0, 1),
    ),
    "drift in the anchor's block beats an exact line later": (
        "def a():\n  x \ndef b():\n  x\n",
        "@@ def a():\n-  x\n+  y",
        "def a():\n  y\ndef b():\n  x\n",
    ),
    "anchor in the previous hunk's context": (
        " f\na\n f\n  x\n  f\n   x\n",
        "@@\n-a\n  f\n@@  f\n-  x",
        " f\n f\n  f\n   x\n",
    ),
    "hunks go in order": ("x\nmid\nx\n", "@@\n-mid\n+MID\n@@\n-x\n+y", "x\nMID\ny\n"),
    "twin hunks": ("x\nx\n", "@@\n+new\n x\n@@\n+new\n x", "new\nx\nnew\nx\n"),
    "a hunk of context steers the next": ("x\nmid\nx\n", "@@\n mid\n@@\n-x\n+y", "x\nmid\ny\n"),
    "hunks out of order": ("a\nb\n", "@@\n-b\n+B\n@@\n-a\n+A", "A\nB\n"),
    "shared context": ("a\nb\nc\n", "@@\n-a\n+A\n b\n@@\n b\n-c\n+C", "A\nb\nC\n"),
    "blank context without its space": ("a\n\nb\n", "@@\n a\n\n-b\n+c", "a\n\nc\n"),
    "blank lines between hunks": ("a\nb\n", "\n@@\n-a\n+A\n\n@@\n-b\n+B\n", "A\nB\n"),
    "trailing blank context picks the place": ("x\ny\nx\n\n", "@@\n-x\n+z\n", "x\ny\nz\n\n"),
    "context without its space": ("a\nb\n", "@@\na\n-b\n+c", "a\nc\n"),
    "end of file": ("x\ny\nx\n", "@@\n-x\n+z\n*** End of File", "x\ny\nz\n"),
    "end of file before blank lines": ("x\nx\n\n", "@@\n-x\n+z\n*** End of File", "x\nz\n\n"),
    "pure addition goes last": ("a\n\nb\n", "@@\n+c\n", "a\n\nb\nc\n"),
    "pure addition after its anchor": ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
    "pure addition, then an earlier change": ("a\nb\n", "@@\n+c\n@@\n-a\n+A", "A\nb\nc\n"),
    "addition to an empty file": ("", "@@\n+a", "a\n"),
    "every line removed": ("a\nb", "-a\n-b", ""),
    "whole lines only": ("max = 1\nx = 1\n", "-x = 1\n+x = 2", "max = 1\nx = 2\n"),
    "exact beats drifted": ("x \nx\n", "-x\n+y", "x \ny\n"),
    "drifted context keeps its bytes": ("a \t\nb\n", " a\n-b\n+c", "a \t\nc\n"),
    "punctuation": ("\u201ca\u201d\u00a0\u2014 b\nc\n", ' "a" - b\n-c\n+d', "\u201ca\u201d\u00a0\u2014 b\nd\n"),
    "context that is not UTF-8": ("caf\udce9\nb\n", " caf\ufffd\n-b\n+c", "caf\udce9\nc\n"),
    "spaces for a tab": ("all:\n\techo a\n", " all:\n-    echo a\n+    echo b", "all:\n\techo b\n"),
    "spaces for tabs, deeper": ("\tx\n", "-    x\n+    if y:\n+        x", "\tif y:\n\t\tx\n"),
    "tabs for spaces": ("    x\n", "-\tx\n+\tif y:\n+\t\tx", "    if y:\n        x\n"),
    "a dedented hunk": ("  if a:\n    b\n", " if a:\n-  b\n+  if c:\n+    b", "  if a:\n    if c:\n      b\n"),
    "added lines that are already right": ("    a\n", "    a\n+    b\n+      c", "    a\n    b\n      c\n"),
    "CRLF": ("a\r\nb\r\n", " a\n-b\n+c\n+d", "a\r\nc\r\nd\r\n"),
    "mixed endings": ("a\r\nb\nc\r\n", "-a\n-b\n+A\n+B\n c\n+d", "A\r\nB\nc\r\nd\r\n"),
    "byte order mark": ("\ufeffa\n", "+first\n a", "\ufefffirst\na\n"),
    "byte order mark in the patch": ("\ufeffa\n", "-\ufeffa\n+\ufeffb", "\ufeffb\n"),
    "no final newline": ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
    "form feed and line separator": ("a\fb\u2028c\nd\n", " a\fb\u2028c\n-d\n+e\u2028f", "a\fb\u2028c\ne\u2028f\n"),
    "markers as content": ("*** End Patch\na\n", " *** End Patch\n-a\n+@@", "*** End Patch\n@@\n"),
    "numbered header": ("x\nx\nx\n", "--- a/a\n+++ b/a\n@@ -2,1 +2,1 @@\n-x\n+y", "x\ny\nx\n"),
}


@pytest.mark.parametrize(("text", "body", "expected"), CASES.values(), ids=CASES)
def test_update(text, body, expected):
    assert patched(text, update(body)).text == expected


@pytest.mark.parametrize(
    "wrap",
    [
        lambda patch: f"apply_patch <<'EOF'\n{patch}EOF\n",
        lambda patch: f"<<EOF\n{patch}EOF",
        lambda patch: f"Here it is:\n```diff\n{patch}```",
        lambda patch: patch.replace("\n", "\r\n"),
        lambda patch: patch.replace("Patch\n", "Patch  \n"),
        lambda patch: f"\n  {patch}\n\n",
        lambda patch: "".join(f"    {line}\n" for line in patch.splitlines()),
        lambda patch: patch.removeprefix("*** Begin Patch\n"),
    ],
)
def test_wrappers_change_nothing(wrap):
    patch = update("@@ f\n a\n-b\n+c")
    assert parse_patch(wrap(patch)) == parse_patch(patch)


def test_two_envelopes_make_one_patch():
    assert len(parse_patch(f"{update('-a')}EOF\napply_patch <<EOF\n{update('-b')}EOF")) == 2


@pytest.mark.parametrize(
    ("text", "body", "words"),
    [
        ("a\nvalue = 1\nb\n", " a\n-value = 2\n+c", "Line 2 is 'value = 1', not 'value = 2'"),
        ("x\nx\nz\n", "@@\n-z\n@@\n-x", "hunk 2: it is ambiguous"),
        ("a\nx\nx\n", "@@\n+1\n+2\n a\n@@ nowhere\n-x", "fits at lines 2, 3"),
        ("def a():\n  x\ndef b():\n  y\n", "@@ def b():\n-  x", "fits at line 2, but not after `@@ def b"),
        ("a\n", "@@ nowhere\n+b", "`@@` line is not in the file"),
        ("a\n", "@@\n-a\n+b\n@@\n-a\n+c", "already changed"),
        ("\ta\n\t\t\tb\n", "-  a\n-   b\n+  c\n+     d", "whitespace differs"),
    ],
)
def test_a_hunk_that_cannot_be_placed_says_why(text, body, words):
    with pytest.raises(ToolError, match=words):
        patched(text, update(body))


def test_a_choice_of_place_is_reported():
    assert patched("x\nx\n", update("-x")).notes == ["hunk 1 fits at lines 1, 2, and was applied at the first."]
    assert "applied at line 2" in patched("a\nx\n", update("@@ nowhere\n-x")).notes[0]
    assert patched("x\nx\n", update("@@\n-x\n+a\n@@\n-x\n+b")).notes == []


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (" \n", "empty"),
        ("*** Begin Patch\n*** End Patch", "names no file"),
        ("please fix it", "expected `\\*\\*\\* Begin Patch`"),
        ("*** Begin Patch\n*** Add File: a\n+cut sho", "cut short"),
        (update("-a") + "*** Begin Patch\n*** Add File: b\n+cut sho", "cut short"),
        ("*** Begin Patch\n*** Add File: a\nno plus\n*** End Patch", "must start with `\\+`"),
        ("*** Begin Patch\n*** Add File: \n+a\n*** End Patch", "names no file"),
        ("*** Begin Patch\n*** Rename File: a\n*** End Patch", "expected"),
        ("*** Begin Patch\n*** Delete File: a\n+b\n*** End Patch", "nothing may follow"),
        (update("*** Copy to: b"), "not a marker"),
        ("cd src && apply_patch <<EOF\n" + update("-a"), "cannot `cd`"),
        ("diff --git a/a b/a\nold mode 100644\nnew mode 100755\n", "mode"),
        ("diff --git a/a b/a\nBinary files a/a and b/a differ\n", "binary"),
    ],
)
def test_a_malformed_patch_says_why(patch, words):
    with pytest.raises(ToolError, match=words):
        parse_patch(patch)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("--- a/src/x\n+++ b/src/x", ("update", "src/x", None)),
        ("--- a/x\n+++ a/x", ("update", "a/x", None)),
        ("--- old/x\t2020-01-01 10:00\n+++ new/x\t2020-01-01 10:01", ("update", "x", None)),
        ("--- x.orig\n+++ x", ("update", "x", None)),
        ("--- a/x\n+++ b/y", ("update", "x", "y")),
        ('--- "a/caf\\303\\251"\n+++ "b/caf\\303\\251"', ("update", "café", None)),
        ("--- /dev/null\n+++ b/x", ("add", "x", None)),
        ("--- src/x\n+++ /dev/null", ("delete", "src/x", None)),
    ],
)
def test_unified_paths(header, expected):
    [patch] = parse_patch(f"{header}\n@@ -1 +1 @@\n-a\n+b\n")
    assert (patch.action, patch.path, patch.move_to) == expected


@pytest.mark.parametrize(
    ("text", "hunks", "expected"),
    [
        ("a\nb\n", "@@ -40,9 +40,2 @@\n a\n-b\n+c\n```", "a\nc\n"),
        ("a\nb\n", "@@ ... @@\n a\n-b\n+c", "a\nc\n"),
        ("x\n1\n2\n3\nx\n", "@@ -4 +4 @@\n-x\n+y", "x\n1\n2\n3\ny\n"),
        ("a", "@@ -1 +1 @@\n-a\n\\ No newline at end of file\n+a", "a\n"),
        ("a\n", "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file", "a"),
        ("-- a\nz\n", "@@ -1,2 +1,2 @@\n--- a\n+++ b\n z", "++ b\nz\n"),
        ("a\n", "@@ -1 +1 @@\n-a\n+b\n-- \n2.43.0\n", "b\n"),
    ],
)
def test_unified_hunks(text, hunks, expected):
    assert patched(text, f"--- a/a\n+++ b/a\n{hunks}\n").text == expected


# Few distinct lines, so that hunks often fit in several places.
files = st.lists(st.sampled_from(["a", "b", " a", "a ", "\tb", "", "-", "+", "@@", "\f", "é\u2028"]), max_size=14)


@given(files, files, st.integers(0, 3), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_any_unified_diff_gives_its_new_side(old, new, context, ending, mark):
    assume(old and old != new)
    diff = "\n".join(difflib.unified_diff(old, new, "a/a", "b/a", n=context, lineterm=""))
    before, after = (mark + "".join(line + ending for line in side) for side in (old, new))
    result = patched(before, diff + "\n")
    assert result.text == after
    for splice in result.splices:
        old[splice.line : splice.line + len(splice.old)] = splice.new
    assert old == new


@given(
    st.lists(st.tuples(st.sampled_from(["", " ", "\t"]), st.sampled_from(["\n", "\r\n"]), st.booleans()), min_size=1)
)
def test_only_the_changed_lines_change_however_the_context_drifts(lines):
    before = "".join(f"line {n}{tail}{ending}" for n, (tail, ending, _) in enumerate(lines))
    after = "".join(
        f"new {n}{ending}" if changed else f"line {n}{tail}{ending}" for n, (tail, ending, changed) in enumerate(lines)
    )
    body = "\n".join(f"-line {n}\n+new {n}" if line[2] else f" line {n}" for n, line in enumerate(lines))
    assert patched(before, update(body)).text == after


fragments = st.sampled_from(
    [
        *("*** Update File: a", "*** Add File: a", "*** Delete File: a", "*** Move to: b", "*** End of File"),
        *("@@", "@@ a", "@@ \ufeff", "@@ -0,0 +1 @@", "@@ -9 +1 @@", "--- a/a", "+++ b/a", "diff --git ", '--- "\\"'),
        *("", " ", " a", "-a", "-  b", "+\tc", "+", "-", "\\ No newline", "a"),
    ]
)


@given(files, st.lists(fragments, max_size=8), st.sampled_from([update("{}"), "--- a/a\n+++ b/a\n@@\n{}"]))
def test_garbled_patches_fail_cleanly_or_invent_no_line(old, body, frame):
    try:
        results = [apply_hunks("\n".join(old), patch.hunks) for patch in parse_patch(frame.format("\n".join(body)))]
    except ToolError as error:
        assert error.kind in ("apply_patch_failed", "empty_patch")
    else:
        allowed = {"", *map(str.strip, old), *(line[1:].strip() for line in body if line.startswith("+"))}
        assert {line.strip() for result in results for line in result.text.split("\n")} <= allowed
