from types import SimpleNamespace

import pytest

from roder_api.errors import ProviderError
from roder_api.inference import ModelRequest, ToolOutput, UserMessage
from roder_ext.mock.mock_model import mock

CTX = SimpleNamespace(events=SimpleNamespace(text=lambda _: None))
FAILING = ("FAIL: test_no_cent_is_lost", True)
WORKED = ("fine", False)


def play(model, *results, earlier=()):
    """The tools that the script calls when given these results, and its final words."""
    transcript, tools = [*earlier, UserMessage("go")], []
    for text, is_error in results:
        message = mock(CTX, ModelRequest(model, "", transcript, "[]")).message
        tools.append(message.calls[0].name)
        transcript += [message, ToolOutput("id", tools[-1], text, is_error)]
    return tools, mock(CTX, ModelRequest(model, "", transcript, "[]")).message.text


def test_the_fix_script_starts_afresh_in_each_turn():
    earlier = [UserMessage("before"), ToolOutput("id", "shell", "fine")]
    tools, words = play("demo-fix", FAILING, WORKED, WORKED, WORKED, earlier=earlier)
    assert tools == ["shell", "read_file", "apply_patch", "shell"]
    assert "the tests pass" in words


@pytest.mark.parametrize("before", [[], [FAILING], [FAILING, WORKED], [FAILING, WORKED, WORKED]])
def test_the_fix_script_stops_at_a_failure_and_reports_it(before):
    _, words = play("demo-fix", *before, ("it broke", True))
    assert "it broke" in words
    assert "tests pass" not in words


def test_the_audit_script_tells_what_really_happened():
    assert "I could read .env, and I could not write" in play("demo-audit", WORKED, ("denied", True))[1]


def test_an_unknown_script_lists_the_known_ones():
    with pytest.raises(ProviderError, match="mock, demo-fix, demo-audit"):
        play("gpt")


def test_with_nothing_configured_the_answer_says_it_is_scripted(roder):
    (roder.config_dir / "config.toml").unlink()
    run = roder.run("exec", "hello")
    assert run.code == 0, run.stderr
    assert "scripted" in run.stdout
    assert "OPENAI_API_KEY" in run.stdout
