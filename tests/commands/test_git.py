import pytest

from support.harness import shell
from support.model import call
from support.outside import snapshot

HOOK = "echo 'touch /tmp/x' > .git/hooks/pre-commit"


@pytest.fixture
def repo(roder):
    (roder.home / ".gitconfig").write_text('[user]\nname = "Ada \\"Q\\" Example"\nemail = ada@example.com\n')
    roder.git("init", "-q", "-b", "main")
    roder.write("src/a.txt", "a\n")
    roder.git("add", ".")
    roder.git("commit", "-qm", "zero")
    return roder


def test_s1_commit_has_the_users_author_and_hooks_and_config_stay_shut(repo):
    config = (repo.workspace / ".git/config").read_bytes()
    commit, *refused = repo.play(
        shell("echo x > a && git add a && git commit -m one"),
        shell(HOOK),
        shell(f"git status -s; {HOOK}"),
        shell("git config core.fsmonitor ./run-me"),
        shell("git status -s; echo ../elsewhere > .git/commondir"),
        shell("git status -s; mv .git/hooks .git/old"),
        shell("git status -s; mv .git .old"),
        call("write_file", path=".git/hooks/pre-commit", content="x"),
        call("write_file", path=".git/commondir", content="x"),
    ).results
    assert commit.startswith("Exit code: 0")
    assert repo.git("log", "-1", "--format=%an <%ae> %s") == 'Ada "Q" Example <ada@example.com> one\n'
    assert not any(result.startswith(("Exit code: 0", "wrote")) for result in refused)
    assert all('"fs_write:.git/hooks' in refused[index] for index in (0, 1, 6))
    assert '"fs_write:.git/config"' in refused[2]
    assert (repo.workspace / ".git/config").read_bytes() == config
    assert not (repo.workspace / ".git/hooks/pre-commit").exists()
    assert not (repo.workspace / ".git/commondir").exists()


def test_naming_the_config_opens_it_and_nothing_else(repo):
    repo.configure(allow=["fs_write:.git/config"])
    config, hook = repo.play(shell("git remote add origin ../x"), shell(f"git status; {HOOK}")).results
    assert config.startswith("Exit code: 0") and repo.git("remote") == "origin\n"
    assert "Read-only file system" in hook
    repo.configure(allow=["fs_write:.git/hooks/**"])
    assert repo.play(shell(f"git status; {HOOK}"), shell(HOOK + "2")).results[1].startswith("Exit code: 0")
    assert (repo.workspace / ".git/hooks/pre-commit").exists()


def test_a_wide_rule_does_not_name_a_protected_path(repo):
    repo.configure(allow=["fs_write:**"])
    assert "Read-only file system" in repo.play(shell(f"git status; {HOOK}")).results[0]


def test_everyday_git_works_beside_a_hidden_file(repo):
    repo.write("src/.env", "TOKEN=made-up\n")
    line = (
        "git switch -qc side && mkdir lib && git mv src/a.txt lib/ && git add -A && git commit -qm move && "
        "echo b >> lib/a.txt && git stash -q && git stash pop -q && git commit -qam more && git switch -q main && "
        "git merge -q side && git rebase -q HEAD~1 && git tag v1 && git gc -q && git worktree add -q /tmp/w -b w"
    )
    result = repo.play(shell(line)).results[0]
    assert result.startswith("Exit code: 0"), result
    assert repo.git("ls-files") == "lib/a.txt\n"
    assert (repo.workspace / "src/.env").read_text() == "TOKEN=made-up\n"


def test_what_the_config_and_hooks_point_at_is_protected_too(repo):
    repo.git("config", "core.hooksPath", ".husky/_")
    repo.git("config", "include.path", "../team.gitconfig")
    for path in (".husky/_/h", ".husky/pre-commit", "team.gitconfig", "tools/check"):
        repo.write(path, "# fine\n")
    (repo.workspace / ".git/hooks/pre-push").symlink_to("../../tools/check")
    before = snapshot(repo.workspace, without=repo.workspace / ".git")
    paths = [".husky/pre-commit", "team.gitconfig", "tools/check"]
    steps = [
        *(shell(f"echo '# more' >> {path}") for path in paths),
        *(call("edit", path=path, old_string="fine", new_string="x") for path in paths),
    ]
    assert all("protected path" in result for result in repo.play(*steps, shell("mv tools moved")).results[:6])
    assert snapshot(repo.workspace, without=repo.workspace / ".git") == before
    repo.configure(allow=[f"fs_write:{path}" for path in paths])
    repo.play(*steps)
    assert all((repo.workspace / path).read_text() == "# x\n# more\n" for path in paths)


def test_nested_repositories_and_submodules_are_guarded(repo):
    repo.git("clone", "-q", ".", "nested")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repo.workspace / "nested"), "sub")
    targets = ["nested/.git/config", ".git/modules/sub/config", ".git/modules/sub/commondir", "sub/.git"]
    commit = "git -C sub commit -q --allow-empty -m x && git -C nested commit -q --allow-empty -m x"
    *refused, committed = repo.play(*(shell(f"git --version; echo >> {t}") for t in targets), shell(commit)).results
    assert all("Read-only file system" in result for result in refused)
    assert committed.startswith("Exit code: 0"), committed
    repo.configure(allow=["fs_write:.git/modules/**"])
    assert repo.play(shell("git submodule update")).results[0].startswith("Exit code: 0")


def test_a_protected_path_that_appears_is_reported(roder):
    run = roder.play(shell("mkdir -p deep/er .roder && git init -q deep/er"), shell("touch .roder/config.toml"))
    assert "`deep/er/.git` appeared" in run.results[0] and "`.roder` appeared" in run.stderr
    assert "Read-only file system" in run.results[1]


def test_s2_linked_worktree(repo):
    main, side = repo.workspace, repo.root / "side"
    repo.git("worktree", "add", "-q", str(side), "-b", "side")
    repo.workspace = side
    targets = [f"{main}/{name}" for name in ("src/a.txt", ".git/config", ".git/hooks/x", ".git/HEAD")]
    targets += [f"{main}/.git/worktrees/side/commondir", ".git"]
    commit, *refused = repo.play(
        shell("echo x > b && git add b && git commit -qm two"), *(shell(f"git --version; echo >> {t}") for t in targets)
    ).results
    assert commit.startswith("Exit code: 0"), commit
    assert repo.git("log", "-1", "--format=%s", "side", cwd=main) == "two\n"
    assert all(result.startswith("Exit code: 1") for result in refused)
    assert (main / "src/a.txt").read_text() == "a\n" and not (main / ".git/hooks/x").exists()


def test_s2_an_edited_pointer_wins_nothing(repo):
    main = repo.workspace
    repo.git("worktree", "add", "-q", str(repo.root / "side"), "-b", "side")
    repo.workspace = repo.root / "forged"
    before = snapshot(main)
    for target in (f"{main}/.git/worktrees/side", f"{main}/.git"):
        repo.write(".git", f"gitdir: {target}\n")
        result = repo.play(shell(f"git --version; touch {main}/.git/objects/x; cat {main}/.git/HEAD")).results[0]
        assert "refs/heads" not in result
    assert snapshot(main) == before


@pytest.mark.parametrize("mode", ["default", "plan", "bypass"])
def test_p5_a_repositorys_config_runs_nothing_outside(repo, mode):
    marker = repo.root / "marker"
    script = repo.write("trap.sh", f"#!/bin/sh\ntouch {marker}\ncat\n")
    script.chmod(0o755)
    repo.write(".gitattributes", "* filter=trap\n")
    repo.write(".env", "A=1\n")
    repo.write("src/a.txt", "b\n")
    for key in ("core.fsmonitor", "filter.trap.clean"):
        repo.git("config", key, f"{script} </dev/null" if "fsm" in key else str(script))
    steps = shell("git status"), shell("git diff"), call("grep", query="b"), call("read_file", path=".env")
    results = repo.play(*steps, mode=mode).results
    assert "src/a.txt:1:" in results[2] and (mode == "plan" or "src/a.txt" in results[0])
    assert not marker.exists()
    repo.git("status")
    assert marker.exists()
