"""A thread's events, retold as the protocol's notifications."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count
from typing import Any

from roder_api.inference import ToolCall, Usage
from roder_kernel import events as ev
from roder_kernel.tool_arguments import read_arguments
from roder_protocol.client import Notification

_DISPLAY_KEYS = ("path", "query", "pattern", "command", "cmd", "url", "shown", "total_lines", "truncated", "exit_code")


class Narrator:
    def __init__(self, thread_id: str, send: Callable[[Notification], None]) -> None:
        self._thread_id = thread_id
        self._send = send
        self._turn: str | None = None
        self._numbers = count(1)
        self._calls: dict[str, ToolCall] = {}
        self._streaming: set[str] = set()
        self._thoughts = 1

    def __call__(self, turn: str | None, event: ev.Event | ev.Streamed) -> None:
        self._turn = turn
        match event:
            case ev.TurnStarted():
                self._thoughts = 1
                self._about_turn("turn/started", status="inProgress", startedAt=int(time.time()))
            case ev.UserSaid():
                self._item("Completed", id=f"{turn}-user", type="userMessage", text=event.text, status="completed")
            case ev.Streamed():
                self._streamed(event)
            case ev.ModelSaid():
                self._model_said(event)
            case ev.ToolStarted():
                arguments = self._arguments(event.call_id)
                self._tool("Started", event.call_id, event.name, status="inProgress", input=arguments)
            case ev.ToolFinished() if event.call_id in self._calls:
                details = self._arguments(event.call_id) | event.data
                shown = {key: details[key] for key in _DISPLAY_KEYS if key in details}
                outcome = {"status": "failed", "error": event.text} if event.is_error else {"output": event.text}
                self._tool("Completed", event.call_id, event.name, **{"status": "completed", "input": shown} | outcome)
                del self._calls[event.call_id]
            case ev.Decided(allowed=False):
                facts = {name: getattr(event, name) for name in ("kind", "target", "rule", "fix", "by")}
                self._notify("thread/effectDenied", toolId=event.call_id, **facts)
            case ev.Warned():
                self._notify("thread/warning", message=event.message)
            case ev.Gap():
                lines = ", ".join(map(str, event.lines[:10]))
                self._notify("thread/warning", message=f"the journal is damaged at line {lines}; the rest was loaded")
            case ev.TurnEnded():
                self._streaming.clear()
                error = {"error": {"message": event.error}} if event.error else {}
                ended = {"completedAt": int(time.time()), "usage": _usage(event.usage), **error}
                self._about_turn("turn/completed", status=event.status, **ended)

    def _streamed(self, event: ev.Streamed) -> None:
        if event.kind == "retry":
            self._streaming.clear()
            self._notify("thread/warning", message=event.text)
        elif event.kind == "progress":
            self._notify("thread/progress", message=event.text)
        elif event.kind == "text":
            item_id = self._begin("agentMessage", text="")
            self._delta("item/agentMessage/delta", item_id, type="agentMessageText", delta=event.text)
        else:
            item_id = self._begin("reasoning", content=[])
            self._delta("item/reasoning/textDelta", item_id, type="reasoningText", delta=event.text, contentIndex=0)

    def _model_said(self, event: ev.ModelSaid) -> None:
        self._calls |= {call.id: call for call in event.calls}
        if event.reasoning:
            item_id = self._begin("reasoning", content=[])
            self._item("Completed", id=item_id, type="reasoning", content=[event.reasoning], status="completed")
            self._thoughts += 1
        if event.text:
            phase = {"phase": "commentary"} if event.calls else {}
            item_id = self._begin("agentMessage", text="")
            self._item("Completed", id=item_id, type="agentMessage", text=event.text, status="completed", **phase)
        self._streaming.clear()

    def _begin(self, kind: str, **empty: object) -> str:
        suffix = "final_answer" if kind == "agentMessage" else "reasoning" + f"-{self._thoughts}" * (self._thoughts > 1)
        item_id = f"{self._turn}-agent-{suffix}"
        if item_id not in self._streaming:
            self._streaming.add(item_id)
            self._item("Started", id=item_id, type=kind, status="inProgress", **empty)
        return item_id

    def _arguments(self, call_id: str) -> dict[str, Any]:
        try:
            return read_arguments(self._calls[call_id].arguments)
        except (KeyError, ValueError):
            return {}

    def _tool(self, stage: str, call_id: str, name: str, **fields: object) -> None:
        self._item(stage, id=call_id, type="toolExecution", toolCallId=call_id, toolName=name, **fields)

    def _item(self, stage: str, **item: object) -> None:
        self._enveloped(f"item/{stage.lower()}", {"type": f"item{stage}", "item": item})

    def _delta(self, method: str, item_id: str, /, **delta: object) -> None:
        self._enveloped(method, {"type": "itemDelta", "itemId": item_id, "delta": delta})

    def _enveloped(self, method: str, event: dict[str, object]) -> None:
        seq = next(self._numbers)
        self._notify(method, seq=seq, eventId=f"e{seq}", timestamp=datetime.now(UTC).isoformat(), event=event)

    def _about_turn(self, method: str, **fields: object) -> None:
        turn = {"id": self._turn, "items": [], "itemsView": "default", **fields}
        self._send(Notification(method, {"threadId": self._thread_id, "turn": turn}))

    def _notify(self, method: str, **params: object) -> None:
        self._send(Notification(method, {"threadId": self._thread_id, "turnId": self._turn, **params}))


def _usage(usage: Usage) -> dict[str, int]:
    total = usage.prompt_tokens + usage.completion_tokens
    return vars(usage) | {"total_tokens": total, "cache_creation_prompt_tokens": 0}
