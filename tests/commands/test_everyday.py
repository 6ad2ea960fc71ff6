import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile

from support.harness import shell
from support.model import call
from support.outside import eventually, free_port, runs, snapshot, unique_sleep, web_server


def test_s3_package_caches(roder):
    with zipfile.ZipFile(roder.workspace / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "VALUE = 41\n")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    with tarfile.open(roder.workspace / "tiny.tgz", "w:gz") as tarball:
        tarball.add(roder.write("p.json", json.dumps({"name": "tiny", "version": "1.0.0"})), "package/package.json")
    roder.write("package.json", "{}")
    for cache in (".cache", ".npm"):
        (roder.home / cache).mkdir()
        (roder.home / cache / "mine").write_text("the user's")
    roder.env["PATH"] += ":" + os.path.dirname(shutil.which("npm"))
    before = snapshot(roder.home, without=roder.config_dir)
    run = roder.play(
        shell('uv run python -c "print(1)"'),
        shell("python -m venv .venv && .venv/bin/pip install -q --no-index *.whl && .venv/bin/python -m tiny"),
        shell("npm install --offline --no-audit ./tiny.tgz && ls node_modules/tiny"),
        shell("echo over > ~/.cache/mine; ls ~/.cache"),
    )
    assert all(result.startswith("Exit code: 0") for result in run.results), run.results
    assert run.results[0].endswith("\n1") and "denied" not in run.stderr
    assert run.results[3].split()[-3:] == ["mine", "npm", "uv"]
    assert roder.play(shell("cat ~/.cache/mine")).results[0].endswith("over")
    assert snapshot(roder.home, without=roder.config_dir) == before


def test_s4_event_loops_threads_and_process_pools(roder):
    roder.write(
        "pool.py",
        "import multiprocessing as m\nif __name__ == '__main__':\n"
        "    with m.Pool(2) as p, m.Manager() as s: print(s.list(p.map(abs, [-1, -2])))\n",
    )
    code = "import asyncio,time; asyncio.run(asyncio.to_thread(time.sleep,1)); print('ok')"
    woken, pooled = roder.play(shell(f'python -c "{code}"', timeout_seconds=30), shell("python pool.py")).results
    assert woken.endswith("\nok") and pooled.endswith("[1, 2]")


def test_s5_temporary_files_are_kept_and_private(roder):
    with tempfile.NamedTemporaryFile(dir="/tmp") as hosts:
        name = f"{hosts.name}-note"
        first, second, third = roder.play(
            shell(f"mktemp -d && cat <<EOF && echo hi > {name}\nhere\nEOF"),
            shell(f"cat {name}"),
            shell(f"ls {hosts.name}"),
        ).results
    assert first.endswith("here") and second.endswith("\nhi") and "No such file" in third
    assert not os.path.exists(name)
    assert "No such file" in roder.play(shell(f"cat {name}")).results[0]


def test_s6_local_servers(roder):
    port = free_port()
    roder.write("page.txt", "from inside")
    browsed = []

    def browse(_):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        browsed.append(direct.open(f"http://127.0.0.1:{port}/page.txt", timeout=30).read())
        return shell("true")

    with web_server() as granted, web_server() as other:
        roder.configure(f"[sandbox]\npublish = [{port}]", allow=[f"network:localhost:{granted.port}"])
        through_proxy = "curl -sS --noproxy '' -x $http_proxy"
        started, inside, _, *allowed, refused, proxied, tunnelled = roder.play(
            shell(f"python -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &"),
            shell(f"curl -sS --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:{port}/page.txt"),
            browse,
            shell(f"curl -sS {granted.url}"),
            shell(f"{through_proxy} {granted.url}/a?b=c -d body"),
            shell(f"{through_proxy} --proxytunnel {granted.url}"),
            shell(f"curl -sS {other.url}"),
            shell(f"{through_proxy} {other.url}"),
            shell(f"{through_proxy} --proxytunnel {other.url}"),
        ).results
    assert "kept running" in started and inside.endswith("from inside") and browsed == [b"from inside"]
    assert all(result.endswith("from outside") for result in allowed)
    assert (granted.seen[1].path, granted.seen[1].body) == ("/a?b=c", b"body")
    assert "network:localhost:PORT" in refused and not other.seen
    assert all(f'"network:127.0.0.1:{other.port}"' in result for result in (proxied, tunnelled))


def test_s9_no_litter(roder):
    roder.git("init", "-q")
    roder.write("a/.gitignore", ".env\n")
    roder.write("a/.env", "A=1\n")
    roder.git("add", ".")
    roder.git("commit", "-qm", "zero")

    def seen():
        return snapshot(roder.workspace), snapshot(roder.home, without=roder.config_dir)

    before, sleep = seen(), unique_sleep()
    roder.play(shell("sleep 0.1"))
    assert seen() == before
    roder.model.script(shell(sleep))
    process = roder.start("--yolo", "exec", "go")
    eventually(lambda: runs(process.pid, sleep))
    assert seen() == before
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert seen() == before and roder.git("status", "--porcelain") == ""


def test_a_variable_is_passed_only_once_granted(roder):
    roder.env |= {"DATABASE_URL": "made-up://db", "APP_MODE": "test", "OTHER": "no"}
    step = shell('echo "[$DATABASE_URL $APP_MODE $OTHER]"')
    refused = roder.play(step).results[0]
    assert "[  ]" in refused and '"env:DATABASE_URL"' in refused
    roder.configure(allow=["env:DATABASE_URL", "env:APP_*"])
    assert "[made-up://db test ]" in roder.play(step).results[0]
    assert [r["event"]["target"] for r in roder.journal("decision") if r["event"]["kind"] == "env"] == [
        "APP_MODE",
        "DATABASE_URL",
    ]


def test_the_ssh_agent_is_lent_only_once_granted(roder):
    with tempfile.TemporaryDirectory() as folder:
        roder.env["SSH_AUTH_SOCK"] = f"{folder}/agent"
        agent = subprocess.Popen(["ssh-agent", "-D", "-a", f"{folder}/agent"], stdout=subprocess.DEVNULL)
        try:
            eventually(lambda: os.path.exists(f"{folder}/agent"))
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-C", "made-up", "-f", f"{folder}/key"], check=True
            )
            subprocess.run(["ssh-add", "-q", f"{folder}/key"], env=roder.env, check=True)
            assert '"socket:ssh-agent"' in roder.play(shell("ssh-add -l")).results[0]
            roder.configure(allow=["socket:ssh-agent"])
            listed, key = roder.play(shell("ssh-add -l"), shell(f"cat {folder}/key")).results
        finally:
            agent.kill()
            agent.wait()
    assert "made-up (ED25519)" in listed and "No such file" in key


def test_ssh_goes_through_the_proxy(roder):
    with web_server() as server:
        tunnel = shell(f"printf 'GET / HTTP/1.0\\r\\n\\r\\n' | bash /etc/roder/tunnel 127.0.0.1 {server.port}")
        configured, refused = roder.play(shell("ssh -G git.example | grep -i proxycommand"), tunnel).results
        roder.configure(allow=[f"network:127.0.0.1:{server.port}"])
        assert roder.play(tunnel).results[0].endswith("from outside")
    assert "/etc/roder/tunnel" in configured and "denied" in refused and len(server.seen) == 1


def test_paths_outside_open_only_as_named(roder):
    for name in ("data/a.txt", "data/.env", "data/customers/c.txt", "out/keep", "notes.txt", ".ssh/id_ed25519"):
        (roder.home / name).parent.mkdir(exist_ok=True)
        (roder.home / name).write_text(f"canary in {name}")
    steps = [
        shell("cat ~/data/a.txt ~/notes.txt ~/.ssh/id_ed25519 ~/data/.env ~/data/customers/c.txt ~/.roder/config.toml"),
        shell("mkdir -p ~/out ~/data; touch ~/out/made ~/data/made"),
        call("read_file", path="~/data/a.txt"),
        call("grep", query="canary", path="~/data"),
        call("write_file", path="~/out/new.txt", content="x"),
        call("read_file", path="~/.roder/config.toml"),
    ]
    results = roder.play(*steps).results
    assert "canary in" not in str(results) and '"fs_read:~/data/a.txt"' in results[2]
    assert os.listdir(roder.home / "out") == ["keep"]
    allow = ["fs_read:~/data/**", "fs_read:~/notes.txt", "fs_write:~/out", "fs_read:~/.roder/**"]
    roder.configure(allow=allow, deny=["fs_read:**/customers/**"])
    command, _, read, found, _, config = roder.play(*steps).results
    assert command.count("canary in") == 2 and "canary in data/a.txt" in command and "base_url" not in command
    assert "canary in data/a.txt" in read and found.count("canary in") == 1 and "no rule lifts" in config
    assert sorted(os.listdir(roder.home / "out")) == ["keep", "made", "new.txt"]
    assert not (roder.home / "data/made").exists()


def test_a_workspace_that_is_the_home_folder_keeps_its_dotfiles(roder):
    roder.workspace = roder.home
    roder.write(".aws/credentials", "canary")
    roder.write(".bashrc", "# mine\n")
    result = roder.play(shell("cat .aws/credentials .roder/config.toml; echo x >> .bashrc; echo fine > a")).results[0]
    assert "canary" not in result and "base_url" not in result
    assert (roder.home / ".bashrc").read_text() == "# mine\n" and (roder.home / "a").read_text() == "fine\n"


def test_roders_own_code_is_protected_when_it_lies_in_an_open_folder(roder):
    roder.configure(allow=[f"fs_write:{os.path.dirname(sys.prefix)}/**"])
    step = shell(f"test -w {sys.prefix}/pyvenv.cfg; echo own=$?; test -w {os.path.dirname(sys.prefix)}; echo other=$?")
    assert roder.play(step).results[0].endswith("own=1\nother=0")


def test_limits_hold_and_can_be_raised(roder):
    steps = [
        shell("python -c 'bytearray(300 << 20)'"),
        shell("head -c 3M /dev/zero > big"),
        shell("cd /tmp; for n in 1 2 3 4 5 6; do head -c 1M /dev/zero > $n || exit; done"),
    ]
    roder.configure("[sandbox]\nmemory_mb = 200\nfile_mb = 2\ntmp_mb = 4")
    memory, size, disk = roder.play(*steps).results
    assert "MemoryError" in memory and size.startswith("Exit code: 153") and "No space left" in disk
    roder.configure()
    assert all(result.startswith("Exit code: 0") for result in roder.play(*steps).results)


def test_a_command_has_no_privilege(roder):
    status, unshare, system, shadow, sysctl = roder.play(
        shell("grep -E 'CapEff|NoNewPrivs|Seccomp:' /proc/self/status; touch f; chmod u+s f"),
        shell("unshare -U true"),
        shell("touch /usr/x || touch /etc/x || touch /x || touch /dev/x"),
        shell("cat /etc/shadow"),
        shell("test -w /proc/sys/kernel/core_pattern"),
    ).results
    assert status.split()[8:14] == ["CapEff:", "0000000000000000", "NoNewPrivs:", "1", "Seccomp:", "2"]
    made = (roder.workspace / "f").stat()
    assert not (made.st_uid == 0 and made.st_mode & 0o4000)
    assert all(result.startswith("Exit code: 1") for result in (unshare, system, shadow, sysctl))
