"""Ordinary set-ups that must work, or say what would make them work."""

from support.harness import shell
from support.model import call


def test_a_granted_output_folder_is_made_and_a_lost_write_is_pointed_out(roder):
    step = shell("mkdir -p ~/out && echo x > ~/out/a")
    assert "is lost when Roder exits" in roder.play(step).results[0] and not (roder.home / "out").exists()
    roder.configure(allow=["fs_write:~/out/**"])
    roder.play(step)
    assert (roder.home / "out/a").read_text() == "x\n"


def test_opening_a_tools_own_folder_makes_the_tool_use_it(roder):
    (roder.home / ".cargo/registry").mkdir(parents=True)
    step = shell("ls -d ${CARGO_HOME:-~/.cargo}/registry")
    assert not roder.play(step).results[0].startswith("Exit code: 0")
    roder.configure(allow=["fs_read:~/.cargo/registry/**"])
    assert roder.play(step).results[0].endswith(f"{roder.home}/.cargo/registry")


def test_the_users_links_to_the_workspace_and_to_programs_work(roder):
    tool = roder.home / "opt/tool/bin/tool"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho tool ran\n")
    tool.chmod(0o755)
    (roder.home / "bin").mkdir()
    (roder.home / "bin/tool").symlink_to(tool)
    (roder.home / "link").symlink_to(roder.workspace)
    home = roder.root / "linked-home"
    home.symlink_to(roder.home)
    roder.write("a", "through the link\n")
    roder.env |= {"HOME": str(home), "PWD": f"{home}/link", "PATH": f"{home}/bin:{roder.env['PATH']}"}
    assert roder.play(shell(f"cat {home}/link/a; tool")).results[0].endswith("through the link\ntool ran")


def test_secret_looking_files_that_the_agent_made_stay_its_own(roder):
    results = roder.play(
        call("write_file", path=".env.example", content="A=1\n"),
        call("write_file", path="src/.env.ts", content="export {}\n"),
        shell("cp .env.example .env; mkdir build; echo made > build/id_rsa"),
        shell("echo B=2 >> .env && cat src/.env.ts build/id_rsa"),
        shell("cat .env && rm -r .env build"),
    ).results
    assert results[3].endswith("export {}\nmade") and results[4].endswith("A=1\nB=2")
    assert "Roder hides this file" in roder.play(shell("cat src/.env.ts")).results[0]


def test_a_refusal_names_the_path_that_was_really_in_the_way(roder):
    roder.git("init", "-q")
    roder.git("init", "-q", "sub")
    roder.write("app/.env", "A=1\n")
    roder.write("commit.sh", "git add commit.sh")
    steps = [shell("rm -rf sub"), shell(". app/.env"), shell("mv app b")]
    outside = call("write_file", path="~/new.txt", content="x")
    script, written, removed, *held = roder.play(shell("sh commit.sh"), outside, *steps).results
    assert "names `git` itself" in script and '"fs_write:~/new.txt"' in written
    assert removed.count("[sandbox]") == 1 and '"fs_write:sub/.git"' in removed
    assert all('"fs_read:app/.env"' in result for result in held)
    roder.configure(allow=["fs_write:sub/.git", "fs_read:app/.env"])
    assert all(result.startswith("Exit code: 0") for result in roder.play(*steps).results)
