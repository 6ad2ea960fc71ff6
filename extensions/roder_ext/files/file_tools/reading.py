"""read_file, list_files and view_image."""

from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from typing import Annotated

from roder_api import Context, Image, ToolError, ToolResult, tool
from roder_api.types import MAX_IMAGE_BYTES, image_type

from .known import note_read
from .paging import Format, Limit, Offset, StartColumn, StartLine, numbered_page, page
from .text import BOM, require_text

FilePath = Annotated[str, "Relative to the workspace, or absolute"]


@tool
def read_file(
    ctx: Context,
    path: FilePath,
    start_line: StartLine = 1,
    limit: Limit = 200,
    response_format: Format = "concise",
    start_column: StartColumn = 1,
) -> ToolResult:
    """Read a text file, a page at a time. Each line is shown after its number and `: `, which are not in the file."""
    file = ctx.fs.read(path)
    if image_type(file.data):
        raise ToolError(f"{file.path} is an image: use view_image", "not_text")
    require_text(file.path, file.data)
    data = file.data.removeprefix(BOM.encode())
    total = data.count(b"\n") + (data[-1:] not in (b"", b"\n"))

    def lines_from(start: int) -> Iterator[str]:
        for line in islice(BytesIO(data), min(start, total), None):
            yield line.removesuffix(b"\r\n").removesuffix(b"\n").decode(errors="replace")

    arguments = {
        "path": path,
        "start_line": start_line,
        "limit": limit,
        "response_format": response_format,
        "start_column": start_column,
    }
    result = numbered_page("read_file", arguments, total, lines_from, empty="(empty file)")
    result.data["path"] = file.path
    note_read(ctx, file)
    return result


@tool
def list_files(
    ctx: Context,
    path: Annotated[str, "A folder"] = ".",
    offset: Offset = 0,
    limit: Limit = 200,
    response_format: Format = "concise",
) -> ToolResult:
    """List one folder, hidden and ignored entries included. Folders end in `/`. To look deeper, use glob."""
    names = ctx.fs.list(path)
    arguments = {"path": path, "offset": offset, "limit": limit, "response_format": response_format}
    return page("list_files", arguments, len(names), lambda start: names[start:], empty="(empty folder)")


@tool
def view_image(ctx: Context, path: FilePath) -> ToolResult:
    """Look at a PNG, JPEG, GIF or WebP file of up to 10 MiB."""
    file = ctx.fs.read(path)
    mime_type, size = image_type(file.data), len(file.data)
    if mime_type is None:
        raise ToolError(f"{file.path} is not a PNG, JPEG, GIF or WebP image", "invalid")
    if size > MAX_IMAGE_BYTES:
        raise ToolError(f"{file.path} is {size} bytes, over the limit of 10 MiB for an image", "too_large")
    return ToolResult(
        f"{file.path} ({mime_type}, {size} bytes)",
        {"path": file.path, "mime_type": mime_type, "byte_size": size},
        images=[Image(mime_type, file.data)],
    )
