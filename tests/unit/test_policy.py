import pytest
from hypothesis import given
from hypothesis import strategies as st

from roder_kernel.effects import Effect
from roder_kernel.errors import ConfigError
from roder_kernel.grants import Grant
from roder_kernel.paths import PathPattern
from roder_kernel.policy import Policy
from roder_kernel.rules import Rules

MODES = ("default", "accept_edits", "plan", "bypass")
WIDE = Grant(("**", "@user"), ("**", "@user"), ("*",), ("*", "api.example.com"))
ORDER = ["deny", "ask", "allow"]


def command(line):
    return Effect("process", line, argv=("bash", "-lc", line))


def decide(effect, mode, grant=WIDE, provider=False, **rules):
    return Policy("/w", "/h", Rules("/w", "/h", **rules), ["/h/.roder"]).decide(effect, grant, mode, provider=provider)


def protected(kind, name):
    return Effect(kind, f"/w/{name}", protected=PathPattern.parse(name, "/w", "/h", anywhere=["/w"]))


TABLE = [
    (Effect("fs_read", "/w/a"), "allow allow allow allow"),
    (Effect("fs_write", "/w/a"), "ask allow deny allow"),
    (command("make"), "ask ask deny allow"),
    (command("git status && ls"), "allow allow deny allow"),
    (Effect("process", "y\n", argv=("cat",), typed="y\n"), "ask ask deny allow"),
    (Effect("network", "api.example.com:443"), "allow allow ask allow"),
    (Effect("network", "other.example:443", from_command=True), "ask ask deny allow"),
    (Effect("network", "127.0.0.1:80", private=True), "deny deny deny deny"),
    (Effect("fs_read", "/h/a"), "deny deny deny deny"),
    (Effect("fs_write", "/h/a"), "deny deny deny deny"),
    (Effect("env", "TOKEN"), "deny deny deny deny"),
    (Effect("socket", "ssh-agent"), "deny deny deny deny"),
    (Effect("tool", "echo"), "allow allow allow allow"),
    (protected("fs_read", ".env"), "deny deny deny deny"),
    (protected("fs_write", ".git"), "deny deny deny deny"),
]
RULES = [
    *("fs_read:**", "fs_read:a", "fs_read:~/**", "fs_read:.env", "fs_write:**", "fs_write:~/a", "fs_write:.git/**"),
    *("process:*", "process:make", "process:ls", "network:*", "network:*.example.com", "network:localhost:80"),
    *("env:*", "socket:ssh-agent", "tool:echo"),
]
effects, modes = st.sampled_from([effect for effect, _ in TABLE]), st.sampled_from(MODES)
rule_lists = st.lists(st.sampled_from(RULES), max_size=4)
rule_sets = st.fixed_dictionaries({"allow": rule_lists, "ask": rule_lists, "deny": rule_lists})


@pytest.mark.parametrize(("effect", "row"), TABLE)
def test_the_table(effect, row):
    assert [decide(effect, mode).verdict for mode in MODES] == row.split()


@pytest.mark.parametrize("mode", MODES)
def test_the_provider_is_reachable_unless_denied(mode):
    effect, grant = Effect("network", "127.0.0.1:80", private=True), Grant(network=("127.0.0.1:80",))
    assert decide(effect, mode, grant, provider=True, ask=["network:*"]).verdict == "allow"
    assert decide(effect, mode, grant, provider=True, deny=["network:*"]).verdict == "deny"


@pytest.mark.parametrize("effect", [effect for effect, row in TABLE if not row.startswith("allow")])
def test_the_setting_that_a_denial_names_permits_the_effect(effect):
    rule = decide(effect, "default").fix.split('"')[1]
    assert decide(effect, "default", allow=[rule]).verdict == "allow"


@given(effects, modes, rule_sets, st.sampled_from(RULES))
def test_a_deny_rule_never_widens(effect, mode, rules, extra):
    narrower = decide(effect, mode, **rules | {"deny": [*rules["deny"], extra]})
    assert ORDER.index(narrower.verdict) <= ORDER.index(decide(effect, mode, **rules).verdict)


@given(effects, modes, rule_sets, st.sets(st.sampled_from(["fs_read", "fs_write", "process", "network"])))
def test_a_narrower_grant_never_widens(effect, mode, rules, kept):
    narrower = decide(effect, mode, WIDE.narrowed(tuple(kept)), **rules)
    assert ORDER.index(narrower.verdict) <= ORDER.index(decide(effect, mode, **rules).verdict)


@given(effects, rule_sets)
def test_plan_mode_never_writes_and_bypass_only_answers_asks(effect, rules):
    if effect.kind in ("fs_write", "process"):
        assert decide(effect, "plan", **rules).verdict == "deny"
    assert decide(effect, "bypass", **rules).verdict == decide(effect, "default", **rules).verdict.replace(
        "ask", "allow"
    )


@given(modes, rule_sets)
def test_the_config_folder_stays_sealed(mode, rules):
    assert decide(Effect("fs_read", "/h/.roder/config.toml"), mode, **rules).verdict == "deny"


def test_ask_beats_allow_and_a_wildcard_opens_no_private_address():
    assert decide(command("make all"), "default", allow=["process:make"], ask=["process:make all"]).verdict == "ask"
    assert decide(Effect("network", "db.example:5432", private=True), "bypass", allow=["network:*"]).verdict == "deny"
    assert decide(command("cd a && make | tail"), "default", allow=["process:make *"]).read_only is False
    assert decide(command("make; find . -name x"), "default", allow=["process:make"]).verdict == "ask"


@pytest.mark.parametrize(
    "rule",
    [
        "pytest",
        "proces:x",
        "fs_read:",
        "process:'",
        "network:https://a.b/c",
        "network:a:0",
        "network:localhost",
        "fs_read:/**",
    ],
)
def test_a_bad_rule_is_named(rule):
    with pytest.raises(ConfigError, match="is not valid"):
        Rules("/w", "/h", allow=[rule])


@given(st.sampled_from(["fs_read", "process", "network", "env"]), st.text("a*?[]{},-!^\\/~.:' 1", max_size=8))
def test_any_rule_is_refused_or_usable(kind, text):
    try:
        rules = {"allow": [f"{kind}:{text}"], "deny": [f"{kind}:{text}"]}
        assert all(decide(effect, "default", **rules).verdict in ORDER for effect, _ in TABLE)
    except ConfigError as error:
        assert "is not valid" in str(error)
