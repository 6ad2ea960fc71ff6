"""The first, quick half of the composition root: settings, manifests and the launcher.

It imports no event loop and no HTTP client, so that the provider's guest can boot while those load.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from roder_brokers.guests import GuestLauncher, package_folder
from roder_brokers.launcher import Launcher
from roder_brokers.probes import ABILITIES, Probe
from roder_kernel.errors import ConfigError, RoderError, first_error
from roder_kernel.links import follow
from roder_kernel.manifest import MANIFEST, Extension, load_extension
from roder_kernel.paths import within
from roder_kernel.rules import Rules, planted
from roder_server import providers
from roder_server.config import load_config, parse_mode

__all__ = ["RoderError", "Setup", "first_error"]


class Setup:
    def __init__(
        self,
        workspace: str,
        environ: Mapping[str, str],
        *,
        config_dir: str | None = None,
        mode: str | None = None,
        model: str | None = None,
        extensions: Sequence[str] = (),
    ) -> None:
        """`extensions` are folders to load besides the bundled ones. The caller vouches for their manifests."""
        self.environ = environ
        self.workspace = os.path.realpath(workspace)
        self.home = os.path.realpath(environ.get("HOME") or os.path.expanduser("~"))
        folder = config_dir or environ.get("RODER_CONFIG_DIR") or f"{self.home}/.roder"
        folder = os.path.abspath(self.home + folder[1:] if folder.startswith("~/") else folder)
        self.config_dir = Path(follow(folder).real)
        self._check_places()
        path = self.config_dir / "config.toml"
        self.config = load_config(path, environ)
        self.mode = parse_mode(mode or self.config.policy_modes.default)
        self.model = model
        rules = self.config.policy
        try:
            self.rules = Rules(self.workspace, self.home, rules.allow, rules.ask, rules.deny)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
        file, links = follow(f"{folder}/config.toml")
        for link in planted(links, self.rules.writable):
            if not within(link, str(self.config_dir)):
                raise ConfigError(
                    f"the config is reached through the link {link}, which a command could replace. "
                    f"Run Roder in a folder that does not hold it, or pass --config-dir {self.config_dir}"
                )
        self.sealed = [str(self.config_dir), *[file] * (file != str(path))]
        bundled = sorted(Path(package_folder("roder_ext")).glob(f"*/{MANIFEST}"))
        self.extensions: list[Extension] = [load_extension(manifest.parent, bundled=True) for manifest in bundled]
        self.extensions += map(load_extension, extensions)
        untrusted = [self.workspace, str(self.config_dir)]
        self.launcher = Launcher(environ.get("PATH", ""), self.config_dir / "cache", untrusted)
        self.guests = GuestLauncher(self.launcher)
        # No command starts in plan mode, so an audit needs less of the machine.
        self.abilities = [name for name in ABILITIES if name != "proc" or self.mode != "plan"]
        self.probe: Probe | None = None

    def select(self, label: str | None) -> providers.Selection:
        return providers.select(self.config, label, self.extensions, self.environ)

    def warm_up(self) -> None:
        """Check the choice of model, then start its guest and a trial of the sandbox."""
        self.guests.start_early(self.select(self.model).extension)
        self.probe = Probe(self.launcher, self.abilities)

    def _check_places(self) -> None:
        if self.workspace in ("/", "/usr", "/etc") or any(within(self.workspace, p) for p in ("/proc", "/sys", "/dev")):
            raise ConfigError(f"{self.workspace} cannot be a workspace; run Roder in a project's folder")
        if within(self.workspace, str(self.config_dir)):
            raise ConfigError(
                f"the workspace is inside Roder's config folder, {self.config_dir}, which no tool may see"
            )
        if self.config_dir.exists() and not self.config_dir.is_dir():
            raise ConfigError(f"the config folder {self.config_dir} is a file; name the folder that holds config.toml")
        try:
            self.workspace.encode()
        except UnicodeEncodeError:
            raise ConfigError("the workspace's path is not valid UTF-8") from None
