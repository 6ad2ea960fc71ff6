"""JSON values on the wire. Servers differ in what they omit or set to null, so a wrong type reads as empty."""

import json
from collections.abc import Iterable
from typing import Any

from roder_api import Image

Object = dict[str, Any]


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Object]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if type(value) is int and 0 <= value < 2**53 else 0


def as_arguments(value: object) -> str:
    """Some local servers send a call's arguments as an object instead of as JSON text."""
    return json.dumps(value) if isinstance(value, dict) else as_text(value)


def join(pieces: Iterable[str]) -> str:
    """Join streamed text, mending a surrogate pair that was split between two pieces."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def data_url(image: Image) -> str:
    from binascii import b2a_base64

    return f"data:{image.mime_type};base64,{b2a_base64(image.data, newline=False).decode()}"
