"""The second half of the composition root: it wires the kernel to the brokers, and owns their lives."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from roder_api.inference import UserMessage
from roder_brokers.filesystem import FilesystemBroker
from roder_brokers.network import NetworkBroker
from roder_brokers.probes import ABILITIES, Probe, first_missing
from roder_brokers.process import ProcessBroker
from roder_brokers.profiles import FOLDER, outermost
from roder_brokers.secrets import SecretsBroker
from roder_brokers.workspace import Workspace
from roder_kernel.errors import SandboxError
from roder_kernel.events import ThreadStarted, Warned
from roder_kernel.gate import Approver, Gate
from roder_kernel.journal import Journal
from roder_kernel.log import Listener, Log
from roder_kernel.model import Model
from roder_kernel.policy import Policy
from roder_kernel.ports import Brokers
from roder_kernel.supervisor import Supervisor
from roder_kernel.thread import Thread
from roder_kernel.toolbox import Tool
from roder_kernel.turn import Turn
from roder_server import catalog, providers
from roder_server.config import ModelConfig
from roder_server.instructions import instructions
from roder_server.setup import Setup

if TYPE_CHECKING:
    from roder_brokers.commands import Commands


class Runtime:
    def __init__(self, setup: Setup, tasks: TaskGroup) -> None:
        self.setup = setup
        self.tasks = tasks
        self.tools: list[Tool] = []
        self._warnings: list[str] = []
        self._secrets = SecretsBroker()
        for name, provider in providers.known_providers(setup.config).items():
            self._secrets.variables.add(provider.api_key_env or "")
            for value in filter(None, (provider.api_key, providers.key_of(provider, setup.environ))):
                self._secrets.add(f"provider:{name}", value)
        provider_variables = set(self._secrets.variables)
        for manifest in (extension.manifest for extension in setup.extensions):
            # A manifest cannot claim a provider's key, to bind it to hosts of its own.
            for name in manifest.capabilities.secrets.keys() & setup.environ.keys() - provider_variables:
                self._secrets.variables.add(name)
                self._secrets.add(f"extension:{manifest.id}:{name}", setup.environ[name].strip())
        self._policy = Policy(setup.workspace, setup.home, setup.rules, setup.sealed)
        own_code = outermost(map(os.path.realpath, [sys.prefix, str(FOLDER), *sys.path]))
        self._workspace = Workspace(self._policy, setup.launcher, own_code)
        self._supervisor = Supervisor(setup.guests, setup.config.sandbox.guest_timeout_seconds)
        self._network = NetworkBroker(self._secrets)
        self._threads: list[Thread] = []

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, setup: Setup) -> AsyncIterator["Runtime"]:
        """Raises SandboxError, before anything has run, where the sandbox does not work."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(setup.guests.close)
            await _require_sandbox(setup)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(tasks.cancel_scope.cancel)
            runtime = cls(setup, tasks)
            stack.push_async_callback(runtime._close)
            tasks.start_soon(runtime._supervisor.reap_forever)
            runtime.tools, runtime._warnings = await catalog.load_tools(setup, runtime._supervisor)
            yield runtime

    def open_thread(
        self, thread_id: str, journal: Journal, listener: Listener, approver: Approver | None, *, new: bool
    ) -> Thread:
        """The mode and the workspace come from this process, never from the journal."""
        log = Log(journal, self._secrets.scrub, listener)
        processes = ProcessBroker(self._workspace, lambda: self._commands(keep_caches=journal.stored))
        brokers = Brokers(FilesystemBroker(self._workspace), processes, self._network)
        thread = Thread(thread_id, Gate(self._policy, self.setup.mode, log, approver), brokers, self._supervisor)
        self._threads.append(thread)
        if new:
            log.record(ThreadStarted(self.setup.workspace))
        thread.recover()
        for warning in self._warnings:
            log.record(Warned(warning))
        return thread

    def make_turn(self, thread: Thread, message: UserMessage) -> Turn:
        config = self.setup.config
        configured = config.provider or config.model
        chosen = self.setup.select(self.setup.model or (None if configured else thread.log.history.last_model))
        quirks = config.models.get(chosen.label) or config.models.get(chosen.model) or ModelConfig()
        retry = config.reliability
        model = Model(
            chosen.label,
            chosen.extension,
            chosen.dialect,
            chosen.grant,
            chosen.settings,
            quirks.parallel_tool_calls,
            config.reasoning,
            retry.provider_retry_max_attempts,
            retry.provider_retry_initial_backoff_ms / 1000,
            retry.provider_retry_backoff_factor,
        )
        tools = catalog.offered(self.tools, config, quirks)
        prompt = partial(instructions, self.setup, thread)
        return Turn(thread, model, tools, prompt, message, retry.max_model_calls_per_turn)

    def _commands(self, *, keep_caches: bool) -> "Commands":
        from roder_brokers.commands import Commands, CommandSettings
        from roder_brokers.surroundings import Surroundings

        setup, sandbox = self.setup, self.setup.config.sandbox
        caches = setup.config_dir / "cache" / "commands" if keep_caches else None
        surroundings = Surroundings(self._policy, setup.launcher, setup.environ, self._secrets)
        settings = CommandSettings(caches, sandbox.limits(), sandbox.publish)
        return Commands(self._workspace, surroundings, settings, self.tasks)

    async def _close(self) -> None:
        for thread in self._threads:
            await thread.brokers.process.stop_all()
            thread.log.journal.close()
        await self._supervisor.reap()
        await self._network.aclose()
        self._workspace.close()


async def _require_sandbox(setup: Setup) -> None:
    probe, setup.probe = setup.probe or Probe(setup.launcher, setup.abilities), None
    if said := await probe.failure():
        from roder_server.advice import fix_for

        ability, said = await first_missing(setup.launcher, setup.abilities) or (setup.abilities[0], said)
        raise SandboxError(
            f"the sandbox cannot {ABILITIES[ability]} here, so nothing was run ({said}).\nTo fix it: {fix_for(ability)}"
        )
