"""The tools that read, search and change files, and that read artifacts."""

from .artifacts import grep_artifact, read_artifact, tail_artifact
from .editing import edit, multi_edit, write_file
from .patching import apply_patch
from .reading import list_files, read_file, view_image
from .searching import glob, grep

__all__ = [
    "apply_patch",
    "edit",
    "glob",
    "grep",
    "grep_artifact",
    "list_files",
    "multi_edit",
    "read_artifact",
    "read_file",
    "tail_artifact",
    "view_image",
    "write_file",
]
