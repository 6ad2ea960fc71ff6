"""Values that tools and brokers exchange."""

from dataclasses import dataclass, field
from typing import Any

ABSENT = "absent"
"""As `Change.expect`: the file must not exist yet."""


class Value:
    """Equality and repr, written once. Having `dataclass` generate them would slow the start of every process."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


@dataclass(eq=False, repr=False)
class Image(Value):
    mime_type: str
    data: bytes


@dataclass(eq=False, repr=False)
class ToolResult(Value):
    text: str
    """What the model sees."""
    data: dict[str, Any] = field(default_factory=dict)
    """JSON details for clients."""
    is_error: bool = False
    images: list[Image] = field(default_factory=list)
    paged: bool = False
    """The tool pages its own output, so up to 64,000 characters reach the model whole."""


@dataclass(eq=False, repr=False)
class File(Value):
    path: str
    """The file really opened: relative to the workspace when inside it, else absolute."""
    data: bytes
    digest: str
    """SHA-256 of `data`, in hex."""


@dataclass(eq=False, repr=False)
class Change(Value):
    path: str
    data: bytes | None
    """The new content, or None to delete the file."""
    expect: str | None = None
    """The digest that the file must still have, or ABSENT. None accepts whatever is there."""
    mode_from: str | None = None
    """A file whose permission bits this one takes, as in a move."""


@dataclass(eq=False, repr=False)
class ProcessOutput(Value):
    output: str
    """Standard output and error, interleaved, since the last read."""
    exit_code: int | None
    """None while the command runs; -1 after a timeout."""
    session_id: int | None
    """Set while the command, or something it left in the background, is alive."""
    argv: list[str]
    cwd: str
    tty: bool
    timed_out: bool
    omitted_bytes: int
    """How much was dropped from the middle of `output`."""
    notes: list[str]
    """What the sandbox refused, kept or noticed, in words for the model."""


def image_type(data: bytes) -> str | None:
    """The MIME type of a PNG, JPEG, GIF or WebP image, from its first bytes."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return None


MAX_IMAGE_BYTES = 10 * 2**20
