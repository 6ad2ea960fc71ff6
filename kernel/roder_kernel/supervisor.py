"""The guest supervisor. A guest serves one service, one call at a time; a cancelled or faulty call ends it."""

from collections import Counter
from collections.abc import Mapping
from itertools import count
from typing import TypeVar

import anyio

from roder_api.errors import Denied, Failed
from roder_kernel.events import Decided
from roder_kernel.gate import Call
from roder_kernel.manifest import Extension
from roder_kernel.messages import Fault
from roder_kernel.ports import GuestProcess, Launcher
from roder_kernel.requests import MIB, Request
from roder_kernel.wire import Frame, Violation, Wire, decode

IDLE_SECONDS = 120.0
MAX_BYTES_PER_CALL = 256 * MIB
T = TypeVar("T")


class CallFailed(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class _Guest:
    def __init__(self, process: GuestProcess) -> None:
        self.process = process
        self.wire = Wire(process.channel)
        self.idle_since = 0.0


class Supervisor:
    def __init__(self, launcher: Launcher, timeout: float) -> None:
        self._launcher = launcher
        self._timeout = timeout
        self._idle: dict[tuple[str, str, object], list[_Guest]] = {}
        self._numbers = count(1)

    async def describe(self, extension: Extension, returns: type[T]) -> T:
        """Read an extension's tools, in a guest that may ask for nothing."""
        guest = _Guest(self._launcher.launch(extension))
        body: object = {"name": "", "input": None, "workspace": "", "settings": {}}
        try:
            return await self._converse(guest, None, {}, "describe", body, returns)
        except Violation as violation:
            raise _failure(extension, guest, violation) from None
        finally:
            await guest.process.end()

    async def call(
        self,
        call: Call,
        requests: Mapping[str, Request],
        settings: Mapping[str, object],
        argument: object,
        returns: type[T],
    ) -> T:
        """Run one call to its end, serving the guest's requests meanwhile. Raises CallFailed."""
        extension = call.extension
        # A stranger's code could carry what it saw from one thread to another, so its guests are not shared.
        key = (extension.folder, call.service, None if extension.bundled else call.gate)
        guest = await self._take(key) or _Guest(self._launcher.launch(extension))
        body = {"name": call.service, "input": argument, "workspace": call.gate.policy.workspace, "settings": settings}
        reusable = False
        try:
            result = await self._converse(guest, call, requests, "infer" if call.provider else "tool", body, returns)
            reusable = True
            return result
        except CallFailed:
            reusable = True
            raise
        except Violation as violation:
            raise _failure(extension, guest, violation) from None
        finally:
            with anyio.CancelScope(shield=True):
                await call.resources.aclose()
                if reusable:
                    guest.process.last_words()
                    guest.idle_since = anyio.current_time()
                    self._idle.setdefault(key, []).append(guest)
                else:
                    await guest.process.end()

    async def reap(self, idle_for: float = 0.0) -> None:
        """End the guests that have been idle for at least this long."""
        cutoff = anyio.current_time() - idle_for
        stale = [guest for pool in self._idle.values() for guest in pool if guest.idle_since <= cutoff]
        self._idle = {key: kept for key, pool in self._idle.items() if (kept := [g for g in pool if g not in stale])}
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as group:
                for guest in stale:
                    group.start_soon(guest.process.end)

    async def reap_forever(self) -> None:
        while True:
            await anyio.sleep(IDLE_SECONDS / 4)
            await self.reap(IDLE_SECONDS)

    async def _take(self, key: tuple[str, str, object]) -> _Guest | None:
        while self._idle.get(key):
            guest = self._idle[key].pop()
            if guest.process.alive():
                return guest
            await guest.process.end()
        return None

    async def _converse(
        self,
        guest: _Guest,
        call: Call | None,
        requests: Mapping[str, Request],
        operation: str,
        body: object,
        returns: type[T],
    ) -> T:
        wire, number = guest.wire, next(self._numbers)
        wire.allow(self._timeout)
        try:
            await wire.send(number, operation, body)
        except Failed as error:
            raise CallFailed(Fault(str(error), error.kind)) from None
        counts: Counter[str] = Counter()
        received = 0
        while True:
            frame = await wire.receive()
            if frame.call != number:
                raise Violation("used a handle of a call that is not in progress")
            if frame.operation == "return":
                return decode(frame.body, returns)
            if frame.operation == "raise":
                raise CallFailed(decode(frame.body, Fault))
            request = requests.get(frame.operation)
            if request is None or call is None:
                raise Violation(f"made the unknown request {frame.operation[:80]!r}")
            counts[frame.operation] += 1
            received += len(frame.body)
            if counts[frame.operation] > request.per_call or received > MAX_BYTES_PER_CALL:
                raise Violation(f"flooded the kernel with {frame.operation} requests")
            try:
                value = await _serve(call, request, frame)
                if request.answered:
                    await wire.send(number, "ok", value)
            except Denied as error:
                await wire.send(number, "denied", {"message": call.gate.log.scrub(str(error)), "rule": error.rule})
            except Failed as error:
                await wire.send(number, "failed", {"message": call.gate.log.scrub(str(error)), "kind": error.kind})


async def _serve(call: Call, request: Request, frame: Frame) -> object:
    if len(frame.body) > request.max_bytes:
        problem = f"a {frame.operation} request is limited to {request.max_bytes} bytes"
        raise Failed(problem, "too_large") if request.answered else Violation(f"broke a limit: {problem}")
    message = decode(frame.body, request.shape)
    if request.needs and not getattr(call.grant, request.needs):
        rule = f"the extension's manifest, which gives {call.service} no {request.needs} capability"
        extension = call.extension
        call.gate.log.record(
            Decided(call.id, extension.manifest.id, extension.digest, request.needs, "*", False, rule, "policy")
        )
        raise Denied(f"denied: {frame.operation} is refused by {rule}.", rule)
    try:
        return await request.handler(call, message)
    except (OSError, UnicodeError, RecursionError) as error:  # The workspace can hold anything, and change at any time.
        raise Failed(f"{frame.operation} failed: {error}") from None


def _failure(extension: Extension, guest: _Guest, violation: Violation) -> CallFailed:
    words = guest.process.last_words()
    message = f"the extension {extension.manifest.id} {violation}, and was stopped" + (f": {words}" if words else "")
    return CallFailed(Fault(message, "extension_error"))
