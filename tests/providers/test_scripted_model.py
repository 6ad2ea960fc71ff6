"""The scripted model is only worth trusting if the vendor's SDK agrees with it and it turns bad requests away."""

import json

import httpx
import pytest

from roder_api import Image
from roder_api.inference import ToolOutput, UserMessage
from support.model import KEY, Answer, call, say
from support.wire_checks import FIELDS

ANSWER = Answer("so", [call("echo", text="é"), call("echo")], "because")
USER = {"role": "user", "content": "go"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.fixture
def client(model):
    import openai  # Slow, so it is not imported while tests are collected.

    with openai.OpenAI(base_url=model.url, api_key=KEY, max_retries=0, _strict_response_validation=True) as sdk:
        yield sdk


def test_the_sdk_reads_a_chat_stream(client, model):
    model.script(ANSWER)
    with client.chat.completions.stream(
        model="test-model", messages=[USER], stream_options={"include_usage": True}
    ) as stream:
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    assert (message.content, completion.usage.total_tokens) == ("so", 120)
    assert [json.loads(each.function.arguments) for each in message.tool_calls] == [{"text": "é"}, {}]


def test_the_sdk_reads_a_responses_stream(client, model):
    model.script(ANSWER)
    with client.responses.stream(model="test-model", input=[USER]) as stream:
        response = stream.get_final_response()
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "function_call"]
    assert (response.output_text, response.usage.total_tokens) == ("so", 120)


def test_the_sdk_reads_whole_bodies_and_errors(client, model):
    import openai

    model.script(ANSWER, ANSWER)
    assert client.chat.completions.create(model="test-model", messages=[USER]).choices[0].message.content == "so"
    assert client.responses.create(model="test-model", input="go").output_text == "so"
    with pytest.raises(openai.NotFoundError) as caught:
        client.responses.create(model="other", input="go")
    assert caught.value.code == "model_not_found"


def test_every_accepted_field_is_one_that_the_sdk_declares():
    from openai.types import chat, responses, shared_params
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.responses.response_input_param import FunctionCallOutput

    declared = {
        "chat": CompletionCreateParamsStreaming,
        "chat.system": chat.ChatCompletionSystemMessageParam,
        "chat.developer": chat.ChatCompletionDeveloperMessageParam,
        "chat.user": chat.ChatCompletionUserMessageParam,
        "chat.assistant": chat.ChatCompletionAssistantMessageParam,
        "chat.tool": chat.ChatCompletionToolMessageParam,
        "chat.call": chat.ChatCompletionMessageFunctionToolCallParam,
        "chat.function": shared_params.FunctionDefinition,
        "responses": ResponseCreateParamsStreaming,
        "responses.message": responses.ResponseOutputMessageParam,
        "responses.reasoning": responses.ResponseReasoningItemParam,
        "responses.function_call": responses.ResponseFunctionToolCallParam,
        "responses.function_call_output": FunctionCallOutput,
        "responses.function": responses.FunctionToolParam,
    }
    unknown = {kind: names - declared[kind].__annotations__.keys() for kind, names in FIELDS.items()}
    assert not any(unknown.values()), unknown


def test_the_providers_requests_fit_the_sdks_types(link, model, dialect):
    from openai.types.chat import ChatCompletionFunctionToolParam, ChatCompletionMessageParam
    from openai.types.responses import FunctionToolParam, ResponseInputItemParam
    from pydantic import TypeAdapter

    image = Image("image/png", b"picture")
    model.script(ANSWER, say("done"))
    message = link.ask().message
    results = [ToolOutput(each.id, each.name, "result", images=[image]) for each in message.calls]
    link.ask(UserMessage("look", [image]), message, *results)
    body = model.requests[-1].body
    key, entry, tool = {
        "chat": ("messages", ChatCompletionMessageParam, ChatCompletionFunctionToolParam),
        "responses": ("input", ResponseInputItemParam, FunctionToolParam),
    }[dialect]
    for kind, values in (entry, body[key]), (tool, body["tools"]):
        adapter = TypeAdapter(kind)
        for value in values:
            value.pop("reasoning_content", None)
            assert unrolled(adapter.validate_python(value)) == value


def unrolled(value):
    """Pydantic checks an `Iterable` field only as it is consumed, and drops the keys that it doesn't know."""
    if isinstance(value, dict):
        return {key: unrolled(inner) for key, inner in value.items()}
    return value if isinstance(value, str) or not hasattr(value, "__iter__") else [unrolled(inner) for inner in value]


def asks(dialect, name="echo", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    if dialect == "responses":
        return {"type": "function_call", "call_id": "a", **function}
    return {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]}


def result(dialect, content="result"):
    if dialect == "responses":
        return {"type": "function_call_output", "call_id": "a", "output": content}
    return {"role": "tool", "tool_call_id": "a", "content": content}


def test_malformed_requests_are_rejected_without_using_a_step(model, dialect):
    path, key = ("/responses", "input") if dialect == "responses" else ("/chat/completions", "messages")

    def body(*entries, **fields):
        return json.dumps({"model": "test-model", key: [USER, *entries], **fields}).encode()

    pair = asks(dialect), result(dialect)
    faults = {
        "have no result": body(asks(dialect)),
        "No open tool call": body(result(dialect)),
        "repeated": body(*pair, *pair),
        "not a JSON object": body(asks(dialect, arguments='{"cut'), result(dialect)),
        "Invalid tool name": body(asks(dialect, name="two words"), result(dialect)),
        "not allowed": body(asks(dialect), result(dialect, [PICTURE])),
        "Unknown parameter": body(colour="red"),
        "surrogates": body({"role": "user", "content": "\udce9"}),
        "can't decode": body().replace(b"go", b"\xff"),
    }
    model.script(say("fine"))
    with httpx.Client(headers={"authorization": f"Bearer {KEY}"}, trust_env=False) as http:
        for words, content in faults.items():
            reply = http.post(model.url + path, content=content)
            assert (reply.status_code, words in reply.json()["error"]["message"]) == (400, True), reply.text
        assert [http.post(model.url + path, content=body(*pair)).status_code for _ in "12"] == [200, 400]
    assert model.results == ["result"]
