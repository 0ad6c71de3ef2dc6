"""Anthropic's Messages API. Its own SDK reads the same stand-in, to show that it is a true one."""

import json
import time

import anthropic
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tests.support.model import use
from tests.support.serving import Serving

pytestmark = pytest.mark.xdist_group("anthropic")

THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2lnbmVk"}
USAGE = {"input_tokens": 100, "cache_creation_input_tokens": 1000, "cache_read_input_tokens": 2000}


def text(words):
    return {"type": "text", "text": words}


def tool_use(name, **arguments):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}


def events(*blocks, stop="end_turn"):
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "content": [],
    }
    found = [
        ("message_start", {"message": message | {"usage": USAGE | {"output_tokens": 1}}}),
        ("ping", {}),
    ]
    for index, block in enumerate(blocks):
        written = json.dumps(block["input"]) if block.get("input") else ""
        empty, deltas = {
            "text": (
                {"text": ""},
                [{"type": "text_delta", "text": c} for c in block.get("text", "")],
            ),
            "tool_use": (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": c} for c in ("", *written)],
            ),
            "thinking": (
                {"thinking": "", "signature": ""},
                [
                    {"type": f"{key}_delta", key: block.get(key)}
                    for key in ("thinking", "signature")
                ],
            ),
        }[block["type"]]
        found.append(("content_block_start", {"index": index, "content_block": block | empty}))
        found += [("content_block_delta", {"index": index, "delta": delta}) for delta in deltas]
        found.append(("content_block_stop", {"index": index}))
    ending = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 50, "input_tokens": None}}
    return [*found, ("message_delta", ending), ("message_stop", {})]


def stream(found):
    frames = (
        f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in found
    )
    return Response("".join(frames), media_type="text/event-stream")


def error(status, kind, message="No.", **headers):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return JSONResponse(body, status, {"retry-after-ms": "1"} | headers)


class Provider:
    def __init__(self):
        self.replies, self.requests, self.times = [], [], []

    def app(self):
        described = JSONResponse({"id": "claude", "max_input_tokens": 200_000, "max_tokens": 8000})
        return Starlette(
            routes=[
                Route("/v1/messages", self._reply, methods=["POST"]),
                Route("/v1/models/claude", described),
            ]
        )

    def expect(self, *replies):
        self.replies, self.requests, self.times = list(replies), [], []

    async def _reply(self, request):
        self.requests.append(body := await request.json())
        self.times.append(time.monotonic())
        key = request.headers.get("x-api-key") or request.headers["authorization"].split()[1]
        if (key, request.headers["anthropic-version"]) != ("sk-ant-test", "2026-10-21"):
            return error(401, "authentication_error")
        if fault := fault_in(body):
            return error(400, "invalid_request_error", fault)
        return self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]


def fault_in(body):
    if unknown := body.keys() - MessageCreateParamsStreaming.__annotations__.keys():
        return f"Extra inputs are not permitted: {unknown}"
    awaited, seen = [], []
    for position, message in enumerate(body["messages"]):
        blocks = message["content"] if isinstance(message["content"], list) else []
        if message["role"] != ("user", "assistant")[position % 2]:
            return "roles must alternate"
        if [block.get("tool_use_id") for block in blocks[: len(awaited)]] != awaited:
            return "tool_use ids were found without tool_result blocks immediately after"
        if any(not block.get("text", "x").strip() for block in blocks):
            return "text content blocks must be non-empty"
        seen += (awaited := [block["id"] for block in blocks if block["type"] == "tool_use"])
    return "tool_use ids must be unique" if len({*seen}) < len(seen) else None


@pytest.fixture(scope="module")
def provider(keep):
    provider = Provider()
    provider.url = keep(Serving(provider.app)).url
    return provider


@pytest.fixture(scope="module")
def user(install_for_module, provider):
    freehold = install_for_module(
        f'[models.claude]\nurl = "{provider.url}/v1"\napi = "anthropic"\nlocation = "cloud"\n'
        'groups = ["members"]\nprice = { input = 3.0, output = 15.0 }\napi_key = { env = "KEY" }'
    )
    freehold.environment["KEY"] = "sk-ant-test"
    return freehold.start().user()


def by_the_sdk(provider):
    hello = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    with (
        anthropic.Anthropic(base_url=provider.url, api_key="sk-ant-test", max_retries=1) as client,
        client.messages.stream(**hello) as reply,
    ):
        return reply.get_final_message()


def test_a_turn_with_thinking_and_tools_goes_back_unchanged_and_is_billed_by_its_cache(
    provider, user
):
    blocks = [
        THINKING,
        text("On it."),
        tool_use("write_file", path="a", content="é"),
        tool_use("history"),
    ]
    provider.expect(stream(events(*blocks, stop="tool_use")))
    assert [block.model_dump(exclude_none=True) for block in by_the_sdk(provider).content] == blocks

    provider.expect(provider.replies[0], stream(events(text("Written."))))
    run = user.ask("Write it", user.chat(model="claude"))
    assert (run["answer"], run["messages"][1]["reasoning"]) == ("Written.", "Let me see.")
    first, second = provider.requests
    assert second["messages"][:2] == [*first["messages"], {"role": "assistant", "content": blocks}]
    assert "Wrote 2 bytes" in second["messages"][2]["content"][0]["content"][0]["text"]
    assert (first["max_tokens"], run["context"]["window"]) == (8000, 200_000)
    assert "You are Freehold" in first["system"]

    step = next(
        s for s in user.read(f"/api/runs/{run['id']}/timeline")["items"] if s["kind"] == "model"
    )
    assert (step["prompt_tokens"], step["cached_tokens"], step["output_tokens"]) == (3100, 2000, 50)
    assert step["dollars"] == (100 * 3 + 1000 * 3.75 + 2000 * 0.3 + 50 * 15) / 1e6
    assert user.read(f"/api/runs/{run['id']}/requests/{step['seq']}") == first


def test_a_chat_moves_between_a_local_model_and_it(provider, user, model):
    script, chat = model.script(use("history"), "Looked."), user.chat(model="main")
    for _ in range(2):
        user.ask(script, chat)
    provider.expect(stream(events(THINKING, text("Hello."))))
    user.patch(f"/api/chats/{chat}", json={"model": "claude"})
    assert user.ask("And you?", chat)["error"] is None
    user.patch(f"/api/chats/{chat}", json={"model": "main"})
    user.ask(script, chat)
    assert THINKING["signature"] not in json.dumps(script.requests)


def test_a_client_of_openais_api_reaches_it_with_images_and_a_schema(provider, user):
    provider.expect(stream(events(text("{"), stop="max_tokens")))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [image]}]
    schema = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 1}}}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    options = {"temperature": 0, "stop": "END", "response_format": form}
    reply = user.act("/v1/chat/completions", model="claude", messages=messages, **options)
    assert reply["choices"][0]["finish_reason"] == "length"
    [sent] = provider.requests
    source = {"type": "base64", "media_type": "image/png", "data": "QUJD"}
    assert sent["messages"] == [{"role": "user", "content": [{"type": "image", "source": source}]}]
    assert (sent["system"], sent["stop_sequences"]) == ("Be brief.", ["END"])
    plain = {"properties": {"minimum": {"type": "integer"}}, "additionalProperties": False}
    assert sent["output_config"]["format"] == {"type": "json_schema", "schema": schema | plain}


@pytest.mark.parametrize(
    "refusal",
    [
        *(
            error(status, "api_error")
            for status in (400, 401, 403, 404, 408, 409, 413, 429, 500, 529)
        ),
        error(500, "api_error", **{"x-should-retry": "false"}),
        error(400, "api_error", **{"x-should-retry": "true"}),
    ],
    ids=lambda reply: f"{reply.status_code} {reply.headers.get('x-should-retry', '')}",
)
def test_it_is_retried_exactly_where_the_sdk_retries(provider, user, refusal):
    provider.expect(refusal, stream(events(text("Hello."))))
    try:
        expected = by_the_sdk(provider).content[0].text
    except anthropic.APIStatusError:
        expected = None
    provider.expect(refusal, stream(events(text("Hello."))))
    run = user.ask("Hi", user.chat(model="claude"))
    assert run["answer"] == expected
    assert expected or f"answered {refusal.status_code}: No." in run["error"]


def test_an_error_or_a_cut_in_mid_stream_is_retried_and_retry_after_is_obeyed(provider, user):
    whole = events(text("Hello."))
    overloaded = ("error", {"error": {"type": "overloaded_error", "message": "Overloaded"}})
    limited = error(429, "rate_limit_error", **{"retry-after": "1", "retry-after-ms": "0"})
    provider.expect(limited, stream([*whole[:5], overloaded]), stream(whole[:-1]), stream(whole))
    assert user.ask("Hi", user.chat(model="claude"))["answer"] == "Hello."
    assert provider.times[1] - provider.times[0] >= 1


def test_a_prompt_that_is_too_long_and_a_refusal_are_named(provider, user):
    provider.expect(error(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"))
    hello = {"model": "claude", "messages": [{"role": "user", "content": "Hi"}]}
    assert (
        user.post("/v1/chat/completions", json=hello).json()["error"]["code"]
        == "context_length_exceeded"
    )
    provider.expect(stream(events(text("I"), stop="refusal")))
    assert "declined" in (run := user.ask("Hi", user.chat(model="claude")))["error"]
    assert user.ledger(run["id"], "model.failed")[0]["dollars"] == 0.0054
