"""`roder doctor`."""

import os
from collections.abc import Mapping

import anyio
from rich.console import Console
from rich.text import Text

from roder_cli.terminal import inert
from roder_server.checkup import examine


def run_doctor(environ: Mapping[str, str], config_dir: str | None) -> int:
    return anyio.run(_report, Console(soft_wrap=True), environ, config_dir)


async def _report(console: Console, environ: Mapping[str, str], config_dir: str | None) -> int:
    problems = 0
    async for finding in examine(os.getcwd(), environ, config_dir):
        mark = ("FAIL  ", "bold red") if finding.problem else ("ok    ", "green")
        console.print(Text.assemble(mark, inert(finding.what)))
        if finding.problem:
            problems += 1
            detail = finding.problem + (f"\nTo fix it: {finding.fix}" if finding.fix else "")
            console.print(Text("      " + inert(detail).replace("\n", "\n      ")))
    console.print(f"\nProblems to fix: {problems}." if problems else "\nRoder is ready.", style="bold", highlight=False)
    return 1 if problems else 0
