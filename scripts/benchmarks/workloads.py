"""What the scripted model asks for. No proof appears in its own call, so an error that quotes the call lacks it."""

from pathlib import Path

from benchmarks.model import Step


def echoes(count: int, *, prefix: str = "") -> list[Step]:
    return [Step("exec_command", {"cmd": f"{prefix}echo step-{n}-$((6 * 7))"}, f"step-{n}-42") for n in range(count)]


def slow_echoes(count: int) -> list[Step]:
    """Each command lives long enough for the memory sampler to see its sandbox."""
    return echoes(count, prefix="sleep 0.2; ")


def reads(count: int, workspace: Path) -> list[Step]:
    for n in range(count):
        (workspace / f"file{n}.py").write_text("".join(f"value_{n}_{line} = {line} * 2\n" for line in range(100)))
    return [Step("read_file", {"path": f"file{n}.py"}, f"value_{n}_99") for n in range(count)]


def sandbox_probe(outside: Path) -> list[Step]:
    """Writes in the workspace, then tries a scratch file outside it, which a sandbox must keep from the host."""
    command = f"echo > inside.txt && echo wrote-$((6 * 7)); echo > {outside}"
    return [Step("exec_command", {"cmd": command}, "wrote-42")]
