"""Text for a terminal. What models, files and tools wrote is shown, never obeyed."""

import re

import typer

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = inert(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 3] + "..."


def note(text: str, colour: str | None = None) -> None:
    typer.secho(inert(text), err=True, fg=colour, dim=colour is None)


def complain(text: str) -> None:
    note(f"roder: {text}", "red")
