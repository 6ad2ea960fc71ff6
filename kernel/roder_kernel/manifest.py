"""Extensions as data: the manifest and the digest of the code. Nothing here imports that code."""

import hashlib
import os
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from roder_kernel.errors import ConfigError
from roder_kernel.grants import Grant
from roder_kernel.hosts import HostPattern

MANIFEST = "roder-extension.toml"
MAX_TOML_BYTES = 2**20
T = TypeVar("T")
Capability = Literal["fs_read", "fs_write", "process", "network", "secrets", "artifacts"]


class Manifest(Struct, frozen=True, forbid_unknown_fields=True):
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*\Z")]
    version: str
    api_version: Literal["v1"]
    module: Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*\Z")]
    name: str = ""
    description: str = ""
    capabilities: Grant = Grant()
    tools: dict[str, tuple[Capability, ...]] = {}
    """The capabilities that each tool keeps. A tool that is not listed keeps them all."""
    providers: tuple[str, ...] = ()


class Extension(Struct, frozen=True):
    folder: str
    manifest: Manifest
    digest: str
    bundled: bool

    def grant_for(self, tool: str) -> Grant:
        keeps = self.manifest.tools.get(tool)
        return self.manifest.capabilities if keeps is None else self.manifest.capabilities.narrowed(keeps)


def read_toml(path: str | Path, shape: type[T]) -> T:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise ValueError("it is larger than 1 MiB")
        return msgspec.convert(tomllib.loads(data.decode("utf-8-sig")), shape)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise ConfigError(f"{path}: {str(error).replace('`$.', '`')}") from None


def load_extension(folder: str | Path, *, bundled: bool = False) -> Extension:
    path = Path(folder, MANIFEST)
    manifest = read_toml(path, Manifest)
    grant = manifest.capabilities
    try:
        for host in (*grant.network, *(host for secret in grant.secrets.values() for host in secret.hosts)):
            HostPattern.parse(host)
        if not all(map(shlex.split, grant.process)):
            raise ValueError("a `process` entry is empty")
    except ValueError as error:
        raise ConfigError(f"{path}: [capabilities]: {error}") from None
    return Extension(os.path.realpath(folder), manifest, digest_tree(folder), bundled)


def digest_tree(folder: str | Path) -> str:
    digest = hashlib.sha256()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        for name in sorted(names):
            with open(os.path.join(parent, name), "rb") as file:
                content = hashlib.sha256(file.read()).digest()
            digest.update(os.fsencode(f"{parent[len(str(folder)) :]}/{name}\0") + content)
    return digest.hexdigest()
