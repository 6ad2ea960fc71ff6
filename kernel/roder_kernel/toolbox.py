"""Runs the calls of one model reply. Each gets exactly one result."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import anyio
import msgspec

from roder_api.errors import Denied
from roder_api.inference import ToolCall, ToolSpec
from roder_kernel.effects import Effect
from roder_kernel.events import ToolFinished, ToolStarted
from roder_kernel.gate import Call, Gate
from roder_kernel.manifest import Extension
from roder_kernel.messages import ToolReturn
from roder_kernel.requests import Request
from roder_kernel.results import error_result, tool_result
from roder_kernel.supervisor import CallFailed, Supervisor
from roder_kernel.tool_arguments import read_arguments

MAX_PARALLEL_CALLS = 8


class Tool(NamedTuple):
    spec: ToolSpec
    extension: Extension
    settings: Mapping[str, object]


class Toolbox:
    def __init__(
        self, tools: Sequence[Tool], gate: Gate, supervisor: Supervisor, requests: Mapping[str, Request]
    ) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._gate = gate
        self._supervisor = supervisor
        self._requests = requests

    async def run(self, calls: Sequence[ToolCall], *, parallel: bool) -> None:
        """Calls run side by side, but an edit waits for those before it, and those after it wait for the edit."""
        batches: list[list[ToolCall]] = []
        for call in calls:
            if parallel and batches and not self._edits(call) and not self._edits(batches[-1][-1]):
                batches[-1].append(call)
            else:
                batches.append([call])
        slots = anyio.Semaphore(MAX_PARALLEL_CALLS, fast_acquire=True)
        for batch in batches:
            if len(batch) == 1:  # The usual case, and a task costs a tenth of a quick step.
                await self._run_one(batch[0], slots)
                continue
            async with anyio.create_task_group() as group:
                for call in batch:
                    group.start_soon(self._run_one, call, slots)

    def _edits(self, call: ToolCall) -> bool:
        tool = self._tools.get(call.name)
        grant = tool.extension.grant_for(call.name) if tool else None
        return bool(grant and grant.fs_write and not grant.process)

    async def _run_one(self, call: ToolCall, slots: anyio.Semaphore) -> None:
        async with slots:
            self._gate.log.record(ToolStarted(call.id, call.name))
            self._gate.log.record(await self._result(call))

    async def _result(self, call: ToolCall) -> ToolFinished:
        tool = self._tools.get(call.name)
        if tool is None:
            return error_result(call, f"there is no tool `{call.name}`; use {', '.join(self._tools)}", "unknown_tool")
        try:
            arguments = msgspec.json.encode(read_arguments(call.arguments)).decode()
        except ValueError as error:
            return error_result(call, f"invalid arguments: {error}. The call did not run.", "invalid_arguments")
        context = Call(self._gate, call.id, tool.extension, call.name, tool.extension.grant_for(call.name))
        try:
            await context.authorize(Effect("tool", call.name), detail=lambda: arguments)
            returned = await self._supervisor.call(context, self._requests, tool.settings, arguments, ToolReturn)
        except Denied as error:
            return error_result(call, str(error), "policy_denied")
        except CallFailed as error:
            return error_result(call, error.fault.message, error.fault.kind)
        return tool_result(self._gate.log, call, returned)
