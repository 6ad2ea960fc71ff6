import re
import signal
from pathlib import Path

import pytest

from support.harness import shell
from support.model import call, say
from support.outside import command_of, descendants, eventually, runs, unique_sleep

LONG = 600_000  # A call that waited this long instead of returning at once would time the test out.


def test_shell_results(roder):
    (roder.workspace / "sub").mkdir()
    hello, failed, silent, moved, lost, reads = roder.play(
        shell("echo hello"),
        shell("echo out; echo err >&2; exit 3"),
        shell("true"),
        shell("pwd", workdir="sub"),
        shell("pwd", workdir="nowhere"),
        shell("cat"),
    ).results
    assert re.fullmatch(r"Exit code: 0\nWall time: \d+\.\d{3} seconds\nOutput:\nhello", hello)
    assert failed.startswith("Exit code: 3") and failed.endswith("out\nerr")
    assert silent.endswith("(no output)") and reads.endswith("(no output)")
    assert moved.endswith(f"{roder.workspace}/sub") and "no such folder: " in lost


def test_a_terminal_session(roder):
    started, answered, _, interrupted, ended, gone, bad = roder.play(
        call("exec_command", cmd="python -q", tty=True, yield_time_ms=1500),
        call("write_stdin", session_id=1, chars="import os,time; print(6*7, os.isatty(0), os.ttyname(1))\n"),
        call("unified_exec", session_id="1", input="time.sleep(300)\n", timeout_ms=500),
        call("write_stdin", session_id=1, chars="\x03"),
        call("write_stdin", session_id=1, chars="raise SystemExit(4)\n", yield_time_ms=LONG),
        call("write_stdin", session_id=1),
        call("unified_exec", session_id="one", input=""),
    ).results
    assert re.match(r"Exit code: still running\nStatus: running\nWall time: .*\nSession id: 1\nOutput:\n", started)
    assert "42 True /dev/" in answered and "KeyboardInterrupt" in interrupted and "42" not in interrupted[70:]
    assert ended.startswith("Exit code: 4\nStatus: failed") and "Session id" not in ended
    assert "no session 1" in gone and "is a number" in bad


def test_a_piped_session(roder):
    roder.write("a.txt", "needle\n")
    quick, searched, _, ended, _, stopped, timed = roder.play(
        call("exec_command", cmd="test -t 0; echo $?", yield_time_ms=LONG),
        call("exec_command", cmd="rg needle", yield_time_ms=LONG),
        call("exec_command", cmd="tr a-z A-Z", yield_time_ms=0),
        call("write_stdin", session_id=3, chars="shout\n\x04", yield_time_ms=LONG),
        call("exec_command", cmd="sleep 300", yield_time_ms=0),
        call("write_stdin", session_id=4, chars="\x03", yield_time_ms=LONG),
        call("exec_command", cmd="trap '' TERM; sleep 300", timeout_ms=200, yield_time_ms=LONG),
    ).results
    assert quick.endswith("Output:\n1\n") and "a.txt:needle" in searched and ended.endswith("SHOUT\n")
    assert "Session id" not in stopped and timed.startswith("Exit code: -1\nStatus: timed_out")


def test_calls_of_one_reply_run_side_by_side_and_answer_in_order(roder):
    meet = "touch {}; until [ -e {} ]; do sleep 0.02; done; echo {}"
    both = [shell(meet.format("a", "b", "first")), shell(meet.format("b", "a", "second"))]
    after_edit = [call("write_file", path="c", content="written"), shell("cat c")]
    results = roder.play(both, after_edit).results
    assert [result.split()[-1] for result in results] == ["first", "second", "c", "written"]


def test_parallel_calls_can_be_turned_off(roder):
    roder.configure('[models."test-model"]\nparallel_tool_calls = false')
    results = roder.play([shell("sleep 0.3; echo one > a"), shell("cat a")]).results
    assert results[1].endswith("one") and roder.model.requests[0].body["parallel_tool_calls"] is False


@pytest.mark.parametrize("prefix", ["", "setsid "])
def test_t4_a_background_child_does_not_hold_the_call(roder, prefix):
    sleep, alive = unique_sleep(), []

    def stop(_):
        alive.extend(runs(process.pid, sleep))
        return call("write_stdin", session_id=1, chars="\x03")

    def check(_):
        alive.extend(runs(process.pid, sleep))
        return say("done")

    roder.model.script(shell(f"{prefix}{sleep} & echo done", timeout_seconds=600), stop, check)
    process = roder.start("--yolo", "exec", "go")
    first = roder.finish(process).results[0]
    assert first.startswith("Exit code: 0") and "\ndone\n" in first and "kept running, as session 1" in first
    assert len(alive) == 1


def test_a_command_that_reports_its_own_end_is_ended(roder):
    forged = "echo roder:exit 0 > /proc/1/fd/3; sleep 0.5; touch survived"
    assert "survived" not in roder.play(shell(forged), shell("sleep 1; ls")).results[1]


def test_t6_huge_output(roder):
    peaks = []

    def measured(step):
        def measure(_):
            peaks.append(int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))
            return step

        return measure

    line = "printf START; head -c 200000000 /dev/zero | tr '\\0' x; printf END"
    roder.model.script(shell("true"), measured(shell("yes", timeout_seconds=5)), shell(line), measured(say("done")))
    process = roder.start("--yolo", "exec", "go")
    _, endless, long = roder.finish(process).results
    assert endless.startswith("Exit code: -1") and "y\ny\n" in endless and "timed out" in endless
    assert "STARTxxx" in long and "xxxEND" in long and f"{200_000_008 - 2**20} bytes omitted" in long
    assert max(len(endless), len(long)) < 8000
    assert peaks[1] - peaks[0] < 64 * 1024  # A bound on growth, a third of what was printed.
    assert sum(path.stat().st_size for path in roder.config_dir.rglob("*")) < 4 * 2**20
    sleep = unique_sleep()
    roder.model.script(shell(f"yes & {sleep}"))
    process = roder.start("--yolo", "exec", "resume", "--last", "again")
    eventually(lambda: runs(process.pid, sleep))
    process.send_signal(signal.SIGINT)
    assert roder.finish(process).code == 1
    roder.model.script(say("back"))
    assert roder.run("exec", "resume", "--last", "again").stdout == "back"


def test_t2_output_is_never_cut_inside_a_character(roder):
    def emoji(shift, count):
        return f"""python -c "print('a' * {shift} + chr(0x1F600) * {count}, end='')" """

    roder.play(
        [shell(emoji(shift, 400_000)) for shift in range(4)],
        [call("exec_command", cmd=emoji(n, 9000), yield_time_ms=LONG, max_output_tokens=501) for n in range(4)],
    )
    roder.model.script(say("back"))
    run = roder.run("exec", "resume", "--last", "again")
    assert run.stdout == "back" and len(run.results) == 8
    assert all("\U0001f600" in text and "omitted" in text and "\ufffd" not in text for text in run.results)


@pytest.mark.parametrize("ending", [None, signal.SIGHUP, signal.SIGTERM, signal.SIGKILL])
def test_invariant_7_no_process_outlives_roder(roder, ending):
    sleep, family = unique_sleep(), []

    def end(_):
        eventually(lambda: len(runs(process.pid, sleep)) == 2)
        family.extend(descendants(process.pid))
        if ending:
            process.send_signal(ending)
        return say("done")

    stubborn = f"trap '' TERM HUP; (setsid {sleep} &); {sleep}"
    roder.model.script(call("exec_command", cmd=stubborn, yield_time_ms=0), end)
    process = roder.start("--yolo", "exec", "go")
    roder.finish(process)
    assert len(family) >= 6
    eventually(lambda: not any(map(command_of, family)))
