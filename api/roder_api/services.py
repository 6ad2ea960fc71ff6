"""The decorators that offer a module's functions as services."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol, TypeVar

from roder_api.context import Context
from roder_api.inference import ModelReply, ModelRequest

_KIND = "__roder_service__"


class Provider(Protocol):
    def __call__(self, ctx: Context, request: ModelRequest) -> ModelReply:
        """Ask the model once, streaming through `ctx.events`. Raises `ProviderError`."""


T = TypeVar("T", bound=Callable[..., object])
P = TypeVar("P", bound=Provider)


def tool(function: T) -> T:
    """Offer a function to the model under its own name.

    The first parameter is the `Context`. The annotations of the others become the JSON Schema, and the docstring the
    description. It returns text, a `ToolResult`, or any JSON value.
    """
    setattr(function, _KIND, "tool")
    return function


def provider(function: P) -> P:
    """Offer a function as the wire dialect of that name. Internal."""
    setattr(function, _KIND, "provider")
    return function


def services(module: ModuleType, kind: str) -> dict[str, Callable[..., Any]]:
    return {value.__name__: value for value in vars(module).values() if getattr(value, _KIND, None) == kind}
