"""`shell` for one command, and three tools that share the thread's sessions."""

import re
import time
from typing import Annotated, Any

from roder_api import Context, Failed, ProcessOutput, ToolResult, tool

MAX_WAIT_MS = 600_000
BYTES_PER_TOKEN = 4

Workdir = Annotated[str, "Relative to the workspace."]
Yield = Annotated[int, "How long to wait for the command to end before returning its session id."]


@tool
def shell(
    ctx: Context, command: str, workdir: Workdir = ".", timeout_seconds: Annotated[int, "At most 600."] = 120
) -> ToolResult:
    """Run a shell command to its end, with no input, and return its exit code and output.

    Each call starts a fresh shell. For servers and interactive programs use exec_command.
    """
    program, timeout = ctx.settings["shell"], min(max(timeout_seconds, 1), 600)
    began = time.monotonic()
    result = ctx.process.run([program, "-lc", command], cwd=workdir or ".", timeout=timeout)
    elapsed = time.monotonic() - began
    text = (
        f"Exit code: {result.exit_code}\nWall time: {elapsed:.3f} seconds\n"
        f"Output:\n{result.output.rstrip() or '(no output)'}"
    )
    timeouts = {"requested_timeout_seconds": timeout_seconds, "effective_timeout_seconds": timeout}
    return _result(result, text, result.output, elapsed, timeouts)


@tool
def exec_command(
    ctx: Context,
    cmd: str,
    workdir: Workdir = ".",
    shell: str | None = None,
    tty: Annotated[bool, "Give the command a terminal, as interactive programs need."] = False,
    login: bool = True,
    yield_time_ms: Yield = 1000,
    max_output_tokens: int = 6000,
    timeout_ms: Annotated[int | None, "Stop the command after this long."] = None,
) -> ToolResult:
    """Start a shell command. Returns when it ends, or with a session id for write_stdin if it is still running."""
    began = time.monotonic()
    timeout = max(timeout_ms, 1) if timeout_ms else None
    result = ctx.process.start(
        [shell or ctx.settings["shell"], "-lc" if login else "-c", cmd],
        cwd=workdir or ".",
        tty=tty,
        # Given an open pipe and no path, ripgrep waits to search the pipe and never looks at the folder.
        stdin=not re.search(r"(^|[;&(\n])\s*rg\s", cmd),
        wait=_seconds(yield_time_ms),
        timeout=timeout / 1000 if timeout else None,
    )
    return _session_result(result, began, max_output_tokens, timeout)


@tool
def write_stdin(
    ctx: Context,
    session_id: int,
    chars: Annotated[str, "Empty just waits for more output. \\u0003 is Ctrl-C and \\u0004 ends the input."] = "",
    yield_time_ms: Yield = 1000,
    max_output_tokens: int = 6000,
) -> ToolResult:
    """Type into a running session, and return its new output."""
    began = time.monotonic()
    try:
        result = ctx.process.send(session_id, chars, wait=_seconds(yield_time_ms))
    except Failed as error:
        if error.kind != "not_found":
            raise
        return ToolResult(str(error), {"status": "not_found", "session_id": session_id}, is_error=True)
    return _session_result(result, began, max_output_tokens, None, session_id)


@tool
def unified_exec(
    ctx: Context,
    input: Annotated[str, "A new command or, with session_id, text to type. End a line with \\n."],
    session_id: str | int | None = None,
    timeout_ms: Annotated[int, "How long to wait for output. The command is not stopped."] = 1000,
) -> ToolResult:
    """Start a command in a terminal, or type into one that is running."""
    if session_id in (None, ""):
        result = exec_command(ctx, input, tty=True, yield_time_ms=timeout_ms)
    elif re.fullmatch(r"[0-9]{1,9}", str(session_id)):
        result = write_stdin(ctx, int(str(session_id)), input, timeout_ms)
    else:
        return ToolResult(f"a session id is a number, not {session_id!r}", {"status": "invalid_session_id"}, True)
    if result.data["session_id"] is not None:
        result.data["session_id"] = str(result.data["session_id"])
    return result


def _seconds(milliseconds: int) -> float:
    return min(max(milliseconds, 0), MAX_WAIT_MS) / 1000


def _session_result(
    result: ProcessOutput, began: float, max_tokens: int, timeout_ms: int | None, known_id: int | None = None
) -> ToolResult:
    elapsed = time.monotonic() - began
    output = result.output.replace("\r\n", "\n") if result.tty else result.output
    encoded, room = output.encode(), max(max_tokens, 1) * BYTES_PER_TOKEN
    if len(encoded) > room:
        # A build's first error and its summary are both worth seeing.
        head, tail = (
            encoded[: room // 4].decode(errors="ignore"),
            encoded[-(room - room // 4) :].decode(errors="ignore"),
        )
        omitted = len(encoded) - len((head + tail).encode()) + result.omitted_bytes
        output, result.omitted_bytes = f"{head}\n[{omitted} bytes omitted]\n{tail}", omitted
    text = (
        f"Exit code: {'still running' if result.exit_code is None else result.exit_code}\n"
        f"Status: {_status(result)}\nWall time: {elapsed:.3f} seconds\n"
        + (f"Session id: {result.session_id}\n" if result.session_id else "")
        + f"Output:\n{output}"
    )
    data = {"session_id": result.session_id or known_id, "effective_timeout_ms": timeout_ms, "tty": result.tty}
    return _result(result, text, output, elapsed, data)


def _status(result: ProcessOutput) -> str:
    if result.timed_out:
        return "timed_out"
    return "running" if result.exit_code is None else "failed" if result.exit_code else "completed"


def _result(result: ProcessOutput, text: str, output: str, elapsed: float, extra: dict[str, Any]) -> ToolResult:
    notes = list(result.notes)
    if result.timed_out:
        notes.append("The command timed out and was stopped.")
    if result.omitted_bytes:
        notes.append(f"{result.omitted_bytes} bytes omitted from the middle of the output.")
    if result.session_id and result.exit_code is not None:
        notes.append(
            f"Background processes were kept running, as session {result.session_id}, until Roder exits. "
            "write_stdin reads their output, and stops them with \\u0003."
        )
    data = {
        "command": result.argv[-1],
        "cwd": result.cwd,
        "shell": result.argv[0],
        "aggregated_output": output[-20_000:],
        "exit_code": result.exit_code,
        "duration_ms": round(elapsed * 1000),
        "status": _status(result),
        "timed_out": result.timed_out,
    }
    if notes:
        text = text.rstrip("\n") + "".join(f"\n[sandbox] {note}" for note in notes)
    return ToolResult(text, data | extra, is_error=bool(result.exit_code))
