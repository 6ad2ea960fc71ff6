"""The tools on offer. Schemas are read in a guest with no capabilities, and cached by the digest of the code."""

import contextlib
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import anyio
import msgspec

from roder_api.inference import ToolSpec
from roder_brokers.guests import package_folder
from roder_kernel.manifest import Extension
from roder_kernel.supervisor import CallFailed, Supervisor
from roder_kernel.toolbox import Tool
from roder_server.config import Config, ModelConfig
from roder_server.setup import Setup

_EDIT_ONLY = ("write_file", "edit", "multi_edit")


async def load_tools(setup: Setup, supervisor: Supervisor) -> tuple[list[Tool], list[str]]:
    """Every tool, and a warning for each extension that could not offer its own."""
    extensions = [e for e in setup.extensions if e.manifest.tools or not e.manifest.providers]
    sdk = Path(package_folder("roder_api"), "schema.py").read_bytes()
    specs: dict[str, list[ToolSpec]] = {}
    warnings: list[str] = []

    async def read(extension: Extension) -> None:
        path = setup.config_dir / "cache" / f"tools-{hashlib.sha256(sdk + extension.digest.encode()).hexdigest()[:32]}"
        with contextlib.suppress(OSError, msgspec.DecodeError):
            specs[extension.folder] = msgspec.json.decode(path.read_bytes(), type=list[ToolSpec])
            return
        try:
            specs[extension.folder] = await supervisor.describe(extension, list[ToolSpec])
        except CallFailed as error:
            return warnings.append(f"the tools of {extension.manifest.id} are unavailable: {error}")
        with contextlib.suppress(OSError, TypeError):
            path.write_bytes(msgspec.json.encode(specs[extension.folder]))

    async with anyio.create_task_group() as group:
        for extension in extensions:
            group.start_soon(read, extension)
    tools: dict[str, Tool] = {}
    for extension in extensions:
        for spec in specs.get(extension.folder, []):
            if spec.name in tools or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", spec.name):
                warnings.append(
                    f"{extension.manifest.id} cannot offer {spec.name[:80]!r}: the name is taken or invalid"
                )
            else:
                tools[spec.name] = Tool(spec, extension, {"shell": setup.config.tools.shell})
    unknown = [name for name in setup.config.tools.allowlist if name not in tools]
    warnings += (f"[tools] allowlist names {name!r}, and there is no such tool" for name in unknown)
    return list(tools.values()), warnings


def offered(tools: Sequence[Tool], config: Config, model: ModelConfig) -> list[Tool]:
    allowlist = config.tools.allowlist
    kept = [tool for tool in tools if not allowlist or tool.spec.name in allowlist]
    return [tool for tool in kept if model.edit_tool == "edit" or tool.spec.name not in _EDIT_ONLY]
