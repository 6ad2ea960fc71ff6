"""The turn loop: ask the model, run its calls, and repeat until it answers."""

import os
from collections.abc import Awaitable, Callable, Sequence

import anyio
import msgspec

from roder_api.inference import ModelRequest, Usage, UserMessage
from roder_kernel.errors import JournalError, RoderError, first_error
from roder_kernel.events import ModelSaid, TurnEnded, TurnStarted, UserSaid, Warned
from roder_kernel.model import Model, ask
from roder_kernel.thread import Thread
from roder_kernel.toolbox import Tool, Toolbox

BYPASS_WARNING = "bypass mode: approvals are answered automatically. Deny rules and the sandbox still apply."


class Turn:
    def __init__(
        self,
        thread: Thread,
        model: Model,
        tools: Sequence[Tool],
        instructions: Callable[[], Awaitable[str]],
        message: UserMessage,
        max_model_calls: int,
    ) -> None:
        self.id = f"turn-{os.urandom(8).hex()}"
        self.active = True
        """False once it can no longer be steered or interrupted."""
        self._thread = thread
        self._model = model
        self._tools = tools
        self._instructions = instructions
        self._max_model_calls = max_model_calls
        self._inbox = [message]
        self._usage = Usage()
        self._scope = anyio.CancelScope()

    def steer(self, message: UserMessage) -> None:
        """The model reads it with its next request, and the turn does not end before that."""
        self._inbox.append(message)

    def interrupt(self) -> None:
        self._scope.cancel()

    async def run(self) -> None:
        """However it ends, each call has a result and the turn has one terminal event."""
        log = self._thread.log
        log.turn = self.id
        ending = TurnEnded("interrupted", None, self._usage)
        try:
            with self._scope:
                log.record(TurnStarted(self._model.label, self._thread.gate.mode, self._thread.gate.policy.workspace))
                if self._thread.gate.mode == "bypass":
                    log.record(Warned(BYPASS_WARNING))
                await self._loop()
                ending = TurnEnded("completed", None, self._usage)
        except Exception as error:
            ending = TurnEnded("failed", log.scrub(_reason(first_error(error))), self._usage)
        finally:
            self.active = False
            with anyio.CancelScope(shield=True):
                await self._end(ending)

    async def _loop(self) -> None:
        thread, model = self._thread, self._model
        toolbox = Toolbox(self._tools, thread.gate, thread.supervisor, thread.requests)
        instructions = thread.log.scrub(await self._instructions())
        specs = msgspec.json.encode([tool.spec for tool in self._tools]).decode()
        for _ in range(self._max_model_calls):
            self._read_inbox()
            request = ModelRequest(
                model.label.partition("/")[2],
                instructions,
                thread.log.history.transcript(model.label),
                specs,
                model.parallel_tool_calls,
                model.reasoning,
                thread.id,
            )
            reply = await ask(model, request, thread.gate, thread.supervisor, thread.requests)
            said = reply.message
            for name, tokens in vars(reply.usage).items():
                setattr(self._usage, name, getattr(self._usage, name) + tokens)
            thread.log.record(
                ModelSaid(
                    model.label, said.text, said.reasoning, said.calls, said.private, reply.finish_reason, reply.usage
                )
            )
            if not said.calls and not self._inbox:
                return
            await toolbox.run(said.calls, parallel=model.parallel_tool_calls)
        raise RoderError(f"the turn reached [reliability] max_model_calls_per_turn ({self._max_model_calls})")

    def _read_inbox(self) -> None:
        log = self._thread.log
        while self._inbox:
            message = self._inbox.pop(0)
            log.record(UserSaid(log.scrub(message.text), log.store(message.images)))

    async def _end(self, ending: TurnEnded) -> None:
        log = self._thread.log
        try:
            self._thread.answer_open_calls()
            self._read_inbox()
            await log.journal.sync()
            log.record(ending)
        except JournalError as error:  # The next resume closes the turn in the journal.
            log.show(TurnEnded("failed", str(error), self._usage))
        log.turn = None


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, RoderError) else f"internal error: {type(error).__name__}: {error}"
