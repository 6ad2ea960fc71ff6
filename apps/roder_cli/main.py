"""The entry point. Start-up time is mostly imports, so each command imports what it needs."""

import gc
import sys


def main() -> None:
    if not sys.platform.startswith("linux"):
        sys.exit("roder: its sandbox needs Linux. Use a Linux virtual machine or, on Windows, WSL2.")
    gc.disable()  # Imports make many objects and no garbage. A command that runs for long turns it back on.
    try:
        from roder_cli.app import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("roder: interrupted")
