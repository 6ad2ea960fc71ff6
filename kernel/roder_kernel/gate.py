"""The gate: every effect is decided here, and the decision is recorded before the effect happens."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any, Literal, NamedTuple

import anyio.to_thread

from roder_api.errors import Denied
from roder_kernel.effects import Decision, Effect, Mode
from roder_kernel.events import Decided
from roder_kernel.grants import Grant
from roder_kernel.log import Log
from roder_kernel.manifest import Extension
from roder_kernel.policy import Policy

_ACTS = {
    "fs_read": "reading",
    "fs_write": "writing",
    "process": "running",
    "network": "connecting to",
    "env": "passing the variable",
    "socket": "using the socket",
    "tool": "calling",
}


class Question(NamedTuple):
    call_id: str
    service: str
    extension: str
    summary: str
    detail: str
    """The exact content that a yes approves: the diff, the command or the host."""
    rule: str


Approver = Callable[[Question], Awaitable[bool]]


class Gate:
    def __init__(self, policy: Policy, mode: Mode, log: Log, approver: Approver | None) -> None:
        self.policy = policy
        self.mode = mode
        self.log = log
        self.approver = approver


class Call:
    """One call into one service: who is acting, and under which grant. Brokers get their authority from it alone."""

    def __init__(
        self, gate: Gate, call_id: str, extension: Extension, service: str, grant: Grant, *, provider: str = ""
    ) -> None:
        self.gate = gate
        self.id = call_id
        self.extension = extension
        self.service = service
        self.grant = grant
        self.provider = provider
        """The provider's id, when this is a request to the model."""
        self.resources = AsyncExitStack()
        """Closed when the call ends."""
        self.streams: dict[int, Any] = {}
        self.progress_lines = 0

    def decide(self, effect: Effect) -> Decision:
        """What policy would say. It permits nothing: it is for filtering listings and planning mounts."""
        return self.gate.policy.decide(effect, self.grant, self.gate.mode, provider=bool(self.provider))

    async def authorize(self, *effects: Effect, detail: Callable[[], str] | None = None) -> Decision:
        """Permit all of these effects, asking at most once, or raise Denied. Returns the first one's decision."""
        mode = self.gate.mode
        decided = [(effect, self.decide(effect)) for effect in effects]
        for effect, decision in decided:
            if decision.verdict == "deny":
                raise self.refuse(effect, decision)
        if asked := [pair for pair in decided if pair[1].verdict == "ask"]:
            await self._ask(asked, detail)
        for effect, decision in decided:
            self._record(effect, decision, True, "user" if decision.verdict == "ask" else "policy")
        if any(effect.kind in ("fs_write", "process") for effect in effects):
            await self.gate.log.journal.sync()
        if self.gate.mode != mode:  # The user changed it while this call waited.
            for effect in effects:
                if (decision := self.decide(effect)).verdict == "deny":
                    raise self.refuse(effect, decision)
        return decided[0][1]

    def refuse(self, effect: Effect, decision: Decision, by: Literal["policy", "user", "nobody"] = "policy") -> Denied:
        self._record(effect, decision, False, by)
        return Denied(self.explain(effect, decision, by), decision.rule)

    def explain(self, effect: Effect, decision: Decision, by: str = "policy") -> str:
        act = self._describe(effect)
        if by == "user":
            return f"denied: the user declined {act}."
        if decision.verdict == "ask":
            reason = f"{act} needs approval under {decision.rule}" + ", and there is nobody to ask" * (by == "nobody")
        else:
            reason = f"{act} is refused by {decision.rule}"
        return f"denied: {reason}." + (f" To permit it: {decision.fix}." if decision.fix else "")

    async def confirm(self, question: str) -> bool:
        effect, decision = Effect("tool", self.service), Decision("ask", f"the extension's own question: {question}")
        try:
            await self._ask([(effect, decision)], lambda: question)
        except Denied:
            return False
        self._record(effect, decision, True, "user")
        return True

    async def _ask(self, asked: Sequence[tuple[Effect, Decision]], detail: Callable[[], str] | None) -> None:
        effect, decision = asked[0]
        if self.gate.approver is None:
            raise self.refuse(effect, decision, "nobody")
        summary = "; ".join(self._describe(effect) for effect, _ in asked)
        content = self.gate.log.scrub(await anyio.to_thread.run_sync(detail) if detail else effect.target)
        question = Question(self.id, self.service, self.extension.manifest.id, summary, content, decision.rule)
        if not await self.gate.approver(question):
            raise self.refuse(effect, decision, "user")

    def _describe(self, effect: Effect) -> str:
        policy = self.gate.policy
        target = policy.show(effect)
        act = _ACTS[effect.kind] if effect.typed is None else "typing"
        text = f"{act} `{target if len(target) <= 300 else target[:297] + '...'}`"
        return self.gate.log.scrub(text + (f" (where `{policy.relative(effect.alias)}` leads)" if effect.alias else ""))

    def _record(
        self, effect: Effect, decision: Decision, allowed: bool, by: Literal["policy", "user", "nobody"]
    ) -> None:
        log, extension = self.gate.log, self.extension
        target, rule, fix = map(
            log.scrub, (self.gate.policy.show(effect), decision.rule, "" if allowed else decision.fix)
        )
        log.record(
            Decided(self.id, extension.manifest.id, extension.digest, effect.kind, target, allowed, rule, by, fix)
        )
