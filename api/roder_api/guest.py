"""The guest loop: load one extension, then serve the kernel's calls one at a time. Internal."""

import gc
import importlib
import json
from types import ModuleType
from typing import Any

from roder_api.channel import Channel, Link
from roder_api.context import Context
from roder_api.errors import Denied, Failed, ProviderError, ToolError
from roder_api.inference import load_request
from roder_api.services import services
from roder_api.types import ToolResult


def serve(fd: int, module_name: str) -> None:
    channel = Channel(fd)
    module: ModuleType | Exception
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        module = error
    gc.freeze()  # What was imported stays, so collections need not walk it.
    while True:
        call, operation, body = channel.receive()
        link = Link(channel, call)
        try:
            if isinstance(module, Exception):
                raise module
            ctx = Context(link, body["workspace"], body["settings"])
            link.finish("return", _OPERATIONS[operation](module, ctx, body["name"], body["input"]))
        except Exception as error:
            link.finish("raise", _fault(error))


def _describe(module: ModuleType, ctx: Context, name: str, _: None) -> object:
    from roder_api.schema import tool_spec

    return [tool_spec(function) for function in services(module, "tool").values()]


def _tool(module: ModuleType, ctx: Context, name: str, arguments: str) -> object:
    from roder_api.schema import conform, tool_spec

    function = services(module, "tool")[name]
    result = function(ctx, **conform(json.loads(arguments), tool_spec(function).parameters))
    if not isinstance(result, ToolResult):
        result = ToolResult(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))
    return vars(result) | {"data": json.dumps(result.data, ensure_ascii=False)}


def _infer(module: ModuleType, ctx: Context, name: str, request: dict[str, Any]) -> object:
    return services(module, "provider")[name](ctx, load_request(request))


def _fault(error: Exception) -> dict[str, object]:
    message = str(error)[:20_000]
    if isinstance(error, ProviderError):
        return {"message": message, "kind": "provider_error"} | vars(error)
    if isinstance(error, Denied):
        return {"message": message, "kind": "policy_denied"}
    if isinstance(error, Failed | ToolError):
        return {"message": message, "kind": error.kind}
    return {"message": f"the extension failed with {type(error).__name__}: {message}", "kind": "extension_error"}


_OPERATIONS: dict[str, Any] = {"describe": _describe, "tool": _tool, "infer": _infer}
