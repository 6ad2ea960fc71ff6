"""Commands and flags."""

import os
from typing import Annotated, NamedTuple

import typer

from roder_protocol import __version__

app = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)

ConfigDir = Annotated[str | None, typer.Option("--config-dir", metavar="DIR", help="Use this in place of ~/.roder.")]
Mode = Annotated[str | None, typer.Option("--mode", metavar="MODE", help="default, accept-edits, plan or bypass.")]
Yolo = Annotated[bool, typer.Option("--yolo", help="Approve everything that would be asked. The sandbox stays on.")]


class Common(NamedTuple):
    """The options that may stand before or after the subcommand."""

    config_dir: str | None
    modes: list[str]


def _common(ctx: typer.Context, config_dir: str | None, mode: str | None, yolo: bool) -> Common:
    earlier = ctx.obj or Common(None, [])
    return Common(
        config_dir or earlier.config_dir, [*earlier.modes, *([] if mode is None else [mode]), *["bypass"] * yolo]
    )


@app.callback(invoke_without_command=True)
def root(
    ctx: typer.Context,
    config_dir: ConfigDir = None,
    mode: Mode = None,
    yolo: Yolo = False,
    version: Annotated[bool, typer.Option("--version", "-V", help="Print the version.")] = False,
) -> None:
    """A coding agent whose every tool and provider runs in its own sandbox."""
    ctx.obj = _common(ctx, config_dir, mode, yolo)
    if version or ctx.invoked_subcommand is None:
        typer.echo(f"roder {__version__}" if version else ctx.get_help())
        raise typer.Exit


@app.command("exec")
def exec_(
    ctx: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="The task, or - for stdin.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print events as JSON lines.")] = False,
    output_last_message: Annotated[
        str | None, typer.Option("--output-last-message", "-o", metavar="FILE", help="Also write the answer here.")
    ] = None,
    image: Annotated[list[str] | None, typer.Option("--image", metavar="FILE", help="Attach an image.")] = None,
    ephemeral: Annotated[bool, typer.Option("--ephemeral", help="Keep the journal in memory only.")] = False,
    model: Annotated[str | None, typer.Option("--model", "-m", metavar="PROVIDER/MODEL", help="The model.")] = None,
    last: Annotated[bool, typer.Option("--last", help="With resume: this folder's latest thread.")] = False,
    skip_git_repo_check: Annotated[bool, typer.Option("--skip-git-repo-check", hidden=True)] = False,
    config_dir: ConfigDir = None,
    mode: Mode = None,
    yolo: Yolo = False,
) -> int:
    """Run one turn in the current folder, and print the answer.

    To go on with a thread: roder exec resume --last PROMPT, or roder exec resume ID PROMPT.
    """
    from roder_cli.exec_command import ExecOptions, run_exec

    common = _common(ctx, config_dir, mode, yolo)
    return run_exec(ExecOptions(words or [], json, output_last_message, image or [], ephemeral, model, last, *common))


@app.command()
def doctor(ctx: typer.Context, config_dir: ConfigDir = None, mode: Mode = None, yolo: Yolo = False) -> int:
    """Try each ability of the sandbox, and say how to fix what is missing."""
    from roder_cli.doctor import run_doctor

    return run_doctor(os.environ, _common(ctx, config_dir, mode, yolo).config_dir)


@app.command()
def demo(config_dir: ConfigDir = None, mode: Mode = None, yolo: Yolo = False) -> int:
    """Watch a scripted model fix a test, and be refused, in a scratch project with settings of its own."""
    from roder_cli.demo import run_demo

    return run_demo()


def run(arguments: list[str]) -> int:
    """Every failure exits with 1, bad usage included."""
    try:
        return 1 if app(arguments, prog_name="roder", standalone_mode=False) else 0
    except (typer.TyperException, typer.Abort) as error:
        from roder_cli.terminal import complain

        message = getattr(error, "format_message", lambda: "interrupted")()
        complain(f"{message.rstrip('.')}. See `roder --help`.")
        return 1
