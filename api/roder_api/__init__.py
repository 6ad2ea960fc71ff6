"""The Roder extension SDK. `docs/extensions.md` lists the names that are public."""

from roder_api.context import Context
from roder_api.errors import Denied, Failed, ToolError
from roder_api.filesystem import ScopedFilesystem
from roder_api.network import Reply, ScopedNetwork, ScopedSecrets, SecretRef
from roder_api.process import ScopedProcessRunner
from roder_api.services import tool
from roder_api.types import ABSENT, Change, File, Image, ProcessOutput, ToolResult

__all__ = [
    "ABSENT",
    "Change",
    "Context",
    "Denied",
    "Failed",
    "File",
    "Image",
    "ProcessOutput",
    "Reply",
    "ScopedFilesystem",
    "ScopedNetwork",
    "ScopedProcessRunner",
    "ScopedSecrets",
    "SecretRef",
    "ToolError",
    "ToolResult",
    "tool",
]
