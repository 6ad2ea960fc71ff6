"""The arguments of a tool call, as the model wrote them."""

import re
from typing import Any

import msgspec

MAX_DEPTH = 64


def read_arguments(text: str) -> dict[str, Any]:
    """Nothing is `{}`, and a bare string is `{"input": ...}`. Raises ValueError for all else that is not an object."""
    if "\n" in text.strip() and text.lstrip()[0] not in '{["':  # A patch, sent with no JSON around it.
        return {"input": text}
    try:
        value = msgspec.json.decode(text.strip() or "{}")
    except (msgspec.DecodeError, RecursionError) as error:
        half = re.search(r"(?i)\\ud[89a-f]", text) and "; a \\uD800-\\uDFFF escape needs its other half"
        raise ValueError(f"they are not valid JSON ({error}){half or ''}") from None
    if value is None or isinstance(value, str):
        return {"input": value} if value else {}
    if not isinstance(value, dict):
        raise ValueError("they must be a JSON object")
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        containers = (item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [child for items in containers for child in items if isinstance(child, dict | list)]):
            return value
    raise ValueError(f"they are nested more than {MAX_DEPTH} deep")
