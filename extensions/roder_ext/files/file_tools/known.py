"""Which version of each file the model has seen, so that a whole-file write cannot drop a change it never saw."""

from contextlib import suppress

from roder_api import Context, Failed, File


def is_known(ctx: Context, file: File) -> bool:
    return bool(ctx.state.get(f"known:{file.path}") == file.digest)


def note_read(ctx: Context, file: File) -> None:
    # A full store must not fail a read, or a write that is already made. The file just stays unknown.
    with suppress(Failed):
        ctx.state.set(f"known:{file.path}", file.digest)


def note_written(ctx: Context, path: str, data: bytes) -> None:
    """`path` is as the broker reports it, so that every spelling of one file shares an entry."""
    from hashlib import sha256

    note_read(ctx, File(path, data, sha256(data).hexdigest()))
