"""Rejects the requests that the Chat Completions and Responses services reject."""

import base64
import json
import re

from support.steps import http_error
from support.wire_replies import seal

_SHARED = "model stream stream_options store tools tool_choice parallel_tool_calls prompt_cache_key temperature top_p"
_FIELDS = {
    "chat": f"{_SHARED} messages reasoning_effort max_tokens max_completion_tokens response_format metadata user",
    "chat.system": "role content name",
    "chat.developer": "role content name",
    "chat.user": "role content name",
    "chat.assistant": "role content name refusal tool_calls",
    "chat.tool": "role content tool_call_id",
    "chat.call": "id type function",
    "chat.function": "name description parameters strict",
    "responses": f"{_SHARED} input instructions reasoning include max_output_tokens text metadata user",
    "responses.message": "type role content id status phase",
    "responses.reasoning": "type id summary content encrypted_content status",
    "responses.function_call": "type id call_id name arguments status",
    "responses.function_call_output": "type id call_id output status",
    "responses.function": "type name description parameters strict",
}
FIELDS = {kind: set(names.split()) for kind, names in _FIELDS.items()}
"""The fields accepted in each kind of object: a subset of what the `openai` package declares."""


class Rejected(Exception):
    def __init__(self, message, status=400, code=None):
        self.step = http_error(status, message, code=code)


def parse(raw):
    try:
        body = json.loads(raw.decode())
        json.dumps(body, ensure_ascii=False).encode()  # An escaped lone surrogate parses, but cannot be encoded.
    except ValueError as error:
        raise Rejected(f"The body is not valid JSON in UTF-8: {error}") from None
    _require(isinstance(body, dict), "The body must be a JSON object.")
    return body


def results(body):
    """The text of each tool result in a request of either dialect."""
    entries = [entry for entry in body.get("messages") or body.get("input") or [] if isinstance(entry, dict)]
    outputs = [entry["content"] for entry in entries if entry.get("role") == "tool"]
    outputs += [entry["output"] for entry in entries if entry.get("type") == "function_call_output"]
    return [out if isinstance(out, str) else "".join(part.get("text", "") for part in out) for out in outputs]


def chat(body):
    _known(body, "chat")
    for tool in body.get("tools", []):
        _known(tool["function"], "chat.function")
    _tools([tool["function"] for tool in body.get("tools", [])])
    _require(body.get("tools") != [], "'tools' may not be an empty array.")
    for name in "tool_choice", "parallel_tool_calls":
        _require(name not in body or "tools" in body, f"'{name}' is only allowed when 'tools' are specified.")
    _require(body["messages"], "'messages' may not be empty.")
    calls = _Calls()
    for message in body["messages"]:
        role = message["role"]
        # Services that stream `reasoning_content` want it back, though OpenAI's own types lack it.
        _known(message.keys() - {"reasoning_content"} if role == "assistant" else message, f"chat.{role}")
        if role == "tool":
            calls.answer(message["tool_call_id"])
        else:
            calls.settle()
        _require(message.get("tool_calls") != [], "'tool_calls' may not be an empty array.")
        for call in message.get("tool_calls", []):
            _known(call, "chat.call")
            calls.open(call["id"], call["function"])
        if message.get("content") is not None or "tool_calls" not in message:
            _content(message["content"], {"text", "image_url"} if role == "user" else {"text"})
    calls.settle()


def responses(body):
    _known(body, "responses")
    for tool in body.get("tools", []):
        _known(tool, "responses.function")
    _tools(body.get("tools", []))
    items = [] if isinstance(body["input"], str) else body["input"]
    kinds = [item.get("type", "message") for item in items]
    calls = _Calls()
    for number, (kind, item) in enumerate(zip(kinds, items, strict=True)):
        _known(item, f"responses.{kind}")
        if kind == "function_call":
            calls.open(item["call_id"], item)
        elif kind == "function_call_output":
            calls.answer(item["call_id"])
            _content(item["output"], {"input_text", "input_image"})
        elif kind == "message":
            spoken = item["role"] == "assistant"
            _content(item["content"], {"output_text", "refusal"} if spoken else {"input_text", "input_image"})
        else:
            _reasoning(item, items[number + 1 : number + 2], body["model"])
    calls.settle()


def _reasoning(item, following, model):
    if "encrypted_content" not in item:
        raise Rejected(f"Item '{item['id']}' not found: nothing is kept when `store` is false.", 404)
    if item["encrypted_content"] != seal(model, item["id"]):
        raise Rejected(f"The encrypted content of '{item['id']}' is not valid.", code="invalid_encrypted_content")
    _require(following and "id" in following[0], f"Reasoning item '{item['id']}' lacks the item that followed it.")


class _Calls:
    def __init__(self):
        self._seen = set()
        self._waiting = set()

    def open(self, call_id, function):
        _require(call_id and call_id not in self._seen, f"The call id '{call_id}' is empty or repeated.")
        _name(function["name"])
        try:
            arguments = json.loads(function["arguments"])
        except ValueError:
            arguments = None
        _require(isinstance(arguments, dict), f"The arguments of call '{call_id}' are not a JSON object.")
        self._seen.add(call_id)
        self._waiting.add(call_id)

    def answer(self, call_id):
        _require(call_id in self._waiting, f"No open tool call has the id '{call_id}'.")
        self._waiting.remove(call_id)

    def settle(self):
        _require(not self._waiting, f"These tool calls have no result: {sorted(self._waiting)}.")


def _require(condition, message):
    if not condition:
        raise Rejected(message)


def _known(fields, kind):
    _require(kind in FIELDS, f"Unknown kind of entry: '{kind}'.")
    if unknown := set(fields) - FIELDS[kind]:
        raise Rejected(f"Unknown parameter: '{min(unknown)}'.", code="unknown_parameter")


def _name(name):
    _require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"Invalid tool name: {name!r}.")


def _tools(functions):
    for function in functions:
        _name(function["name"])
        _require(function["parameters"].get("type") == "object", f"Invalid schema for '{function['name']}'.")
    _require(len({function["name"] for function in functions}) == len(functions), "Tool names must be unique.")


def _content(content, allowed):
    _require(isinstance(content, str | list), "Content must be a string or an array.")
    for part in content if isinstance(content, list) else []:
        _require(part["type"] in allowed, f"Content of type '{part['type']}' is not allowed in this message.")
        if "image" in part["type"]:
            url = part["image_url"]["url"] if part["type"] == "image_url" else part["image_url"]
            match = re.fullmatch(r"data:image/(?:png|jpeg|gif|webp);base64,(.+)", url)
            _require(match and base64.b64decode(match[1], validate=True), "Invalid image URL.")
