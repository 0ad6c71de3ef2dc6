"""What each kind of model server needs of Freehold. Ollama and llama-server are the real ones."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest
from aiohttp import web
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from freehold.context.prompt import Prompt
from freehold.ledger.events import Dialect
from freehold.models.apis import grammar
from freehold.models.apis.refusals import BrokeOff, Failed, Overflow, TransientError
from freehold.models.apis.request import Request
from freehold.models.endpoint import Endpoint
from freehold.settings.models import ModelSettings
from tests.support.installation import eventually, free_port
from tests.support.model import Reply, chunk
from tests.support.model_client import ModelClient, user
from tests.support.real_ollama import RealOllama

pytestmark = pytest.mark.xdist_group("engine")

LLAMA_SERVER = Path(__file__).parents[2] / ".tools/llama/bin/llama-server"
CLOUD = {"location": "cloud", "price": {"input": 1.0, "output": 1.0}}
LOOK = {"type": "function", "function": {"name": "look", "description": "Look outside."}}
CALL = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": "sky"}'}}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Rain"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
#: It shows tools, calls and thinking, and begins a think block unless thinking is off.
ABLE = """{{ .Tools }}{{ range $i, $m := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 -}}
<|im_start|>{{ .Role }}{{ .ToolName }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}
{{- range .ToolCalls }}<tool_call>{{ .Function.Name }}{{ .Function.Arguments }}{{ end }}
{{- if not (and $last (eq .Role "assistant")) }}<|im_end|>
{{ if $last }}<|im_start|>assistant
{{ if $.Think }}<think>{{ end }}{{ end }}{{ end }}{{ end }}"""


@pytest.fixture(scope="module")
def ollama(keep, tmp_path_factory, weights):
    ollama = keep(RealOllama(tmp_path_factory.mktemp("ollama")))
    # Two threads that wait for each other waste much time on a busy machine.
    ollama.create("tiny", weights, parameters={"num_thread": 1})
    ollama.derive("able", "tiny", template=ABLE, parameters={"temperature": 0})
    return ollama


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(closing(ModelClient(*given, **more)))


def in_history(reply):
    prompt = Prompt()
    prompt.apply(reply)
    return prompt.history[0]


def sent_to(url, *messages, model="main"):
    """Return the path and the body that a hosted provider would get. Nothing is sent."""
    endpoint = Endpoint(None, model, ModelSettings(url=url, **CLOUD), None)
    request = endpoint.request([*messages], [LOOK], {}, "owner")
    return request.dialect.api, json.loads(request.body)


def streamed(events):
    text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text=text, content_type="text/event-stream")


def test_ollama_is_asked_for_a_usable_window_and_loads_the_model_once(ollama, connect):
    client = connect(f"{ollama.url}/v1", "tiny")
    assert client.ask(user("Hello"), max_tokens=2).text
    client.ask(user("Hello again"), max_tokens=1, temperature=0.5, stop="x")
    assert (
        ollama.loaded() == {"tiny:latest": client.endpoint.budget.window} == {"tiny:latest": 8192}
    )
    assert ollama.log.read_text().count("Operation:commit") == 1
    assert connect(ollama.url, "tiny", context=2048).endpoint.budget.window == 2048
    assert connect(ollama.url, "tiny", context=99_999).endpoint.budget.window == 8192


@pytest.mark.parametrize(
    ("parameters", "layers", "heads", "more", "window"),
    [
        (1.7e9, 28, 2, {}, 32_768),
        (8e9, 36, 8, {}, 16_384),
        (7e9, 32, 32, {}, 8192),
        (32e9, 64, 8, {}, 32_768),
        (8e9, 36, 8, {"parameters": "num_ctx    65536"}, 65_536),
    ],
)
def test_ollamas_window_suits_the_models_memory(
    own_model, connect, parameters, layers, heads, more, window
):
    facts = {"block_count": layers, "attention.head_count_kv": heads, "attention.key_length": 128}
    facts |= {"context_length": 131_072, "parameter_count": int(parameters)}
    own_model.pages["/api/show"] = {"model_info": {f"x.{k}": v for k, v in facts.items()}} | more
    assert connect(own_model.address, api="ollama").endpoint.budget.window == window


@pytest.mark.parametrize("model", ["tiny", "able"])
def test_ollama_refuses_a_long_prompt_and_does_not_cut_it(ollama, connect, model):
    earlier = [user("word " * 9000), {"role": "assistant", "content": "Yes."}]
    with pytest.raises(Overflow):
        connect(ollama.url, model).ask(*earlier, user("Hello"))


def test_ollamas_model_keeps_its_own_temperature_unless_one_is_set(ollama, connect):
    def stories(**settings):
        client = connect(ollama.url, "able", **settings)
        return {client.ask(user("Name a thing."), max_tokens=5, seed=n).text for n in (1, 2, 3)}

    assert len(stories()) == 1 < len(stories(temperature=2.0))


def test_ollamas_model_thinks_only_when_asked_to(ollama, connect):
    client = connect(ollama.url, "able")
    plain = client.ask(user("Hello"), max_tokens=3, think=False)
    thought = client.ask(user("Hello"), max_tokens=3, think=True)
    assert [(bool(r.text), bool(r.reasoning)) for r in (plain, thought)] == [(1, 0), (0, 1)]
    assert connect(ollama.url, "tiny").ask(user("Hello"), max_tokens=1, think=True).text


def test_ollama_is_sent_the_reasoning_between_calls(ollama, connect):
    client = connect(ollama.url, "able")
    called = {"role": "assistant", "tool_calls": [CALL], "freehold_reasoning": "I must look."}
    client.ask(user("Rain?"), called, RESULT, tools=[LOOK], max_tokens=1)
    body = json.loads(client.request.body) | {"_debug_render_only": True}
    prompt = ollama.http.post("/api/chat", json=body).json()["_debug_info"]["rendered_template"]
    assert "Look outside." in prompt
    assert '<think>I must look.</think><tool_call>look{"at":"sky"}' in prompt
    assert "toollook\nRain" in prompt


def test_ollama_heeds_a_schema_and_names_a_missing_model(ollama, connect):
    wanted = {"json_schema": {"schema": {"enum": ["wet"]}}}
    reply = connect(ollama.url, "tiny").ask(user("Hi"), response_format=wanted, max_tokens=5)
    assert json.loads(reply.text) == "wet"
    with pytest.raises(Failed, match="model 'absent' not found"):
        connect(ollama.url, "absent").ask(user("Hi"))


def test_ollamas_images_calls_and_errors_in_mid_reply(own_model, connect):
    call = {"function": {"name": "look", "arguments": {"at": "sky"}}}
    lines = [{"message": {"tool_calls": [call, call]}}, {"done": True, "prompt_eval_count": 9}]
    own_model.pages["/api/show"] = {"capabilities": ["tools", "vision"]}
    own_model.pages["/api/chat"] = lambda body: web.Response(
        text="\n".join(map(json.dumps, lines)), content_type="application/x-ndjson"
    )
    client = connect(own_model.address, api="ollama")
    reply = client.ask(user([{"type": "text", "text": "See"}, PICTURE]), tools=[LOOK])
    assert json.loads(client.request.body)["messages"] == [user("See") | {"images": ["QUJD"]}]
    assert [(c.name, c.arguments) for c in reply.calls] == [("look", '{"at":"sky"}')] * 2
    lines[1] = {"error": "model runner has unexpectedly stopped"}
    with pytest.raises(BrokeOff, match="unexpectedly stopped"):
        client.ask(user("Hi"))


@pytest.mark.parametrize("model", ["tiny", "able"])
def test_ollama_is_held_to_a_grammar(ollama, connect, model):
    def answer(rules, **options):
        asked = {"prefill": "The capital of France is", "temperature": 0, "max_tokens": 12}
        return client.ask(user("Name a city."), grammar=rules, **asked | options)

    client, cities = connect(ollama.url, model), grammar.choice_of(["Paris", "the"], 1)
    assert answer(cities).text == " Paris"
    assert answer(cities, logit_bias=[[" the", 30]]).text == " the"
    assert answer(grammar.choice_of(["Qzxw"], 1)).text == " Qzxw"
    # The model would choose neither of these, and Freehold does not choose for it.
    assert answer(grammar.choice_of(["Qzxw", "Xwqz"], 1)).truncated


def test_ollama_with_openais_api_named_is_spoken_to_in_that(ollama, connect):
    client = connect(f"{ollama.url}/v1", "tiny", api="openai")
    assert client.ask(user("Hello"), max_tokens=1).text
    assert client.request.dialect.api == "openai"
    assert client.endpoint.budget.window == 8192


def test_the_responses_api_of_a_real_server(ollama, connect):
    client = connect(f"{ollama.url}/v1", "able", api="responses")
    reply = client.ask(
        user("Rain?"), {"role": "assistant", "tool_calls": [CALL]}, RESULT, max_tokens=1
    )
    assert reply.text or reply.reasoning
    assert reply.prompt_tokens > reply.output_tokens > 0


def test_llama_server_in_router_mode_is_asked_about_the_model(tmp_path, weights, connect):
    (tmp_path / "models").mkdir()
    for name in ("one", "two"):
        (tmp_path / f"models/{name}.gguf").symlink_to(weights)
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = ["--models-dir", tmp_path / "models", "--port", str(port), "-c", "2048", "-t", "1"]
    environment = {"LLAMA_CACHE": str(tmp_path), "HOME": str(tmp_path)}

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success

    with subprocess.Popen(
        [LLAMA_SERVER, *flags, "--offline", "--no-warmup"], env=environment, start_new_session=True
    ) as router:
        try:
            eventually(is_up)
            client = connect(f"{url}/v1", "two")
            traits = client.endpoint.traits
            assert (traits.window, traits.template_has_tools, traits.sees_images) == (2048, 0, 0)
            assert client.endpoint.is_small
            reply = client.ask(user("Hello"), max_tokens=1)
            assert client.run(client.endpoint.count(client.request)) == reply.prompt_tokens
        finally:
            os.killpg(router.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("error", "window"),
    [
        ({"error": "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)"}, 7424),
        ({"error": "The model is loaded with context length of only 7866 tokens"}, 7866),
        (
            [
                {
                    "error": {
                        "message": "The input token count (15028) exceeds the maximum number of "
                        "tokens allowed (8192)."
                    }
                }
            ],
            8192,
        ),
    ],
    ids=["n_keep", "context length of only", "input token count"],
)
def test_an_overflow_message_teaches_the_window(own_model, connect, error, window):
    own_model.fault, client = Reply(refusal=(400, error)), connect(own_model.url)
    with pytest.raises(Overflow):
        client.ask(user("word " * 4000))
    assert client.endpoint.budget.window == window


@pytest.mark.parametrize("owner", ["vllm", "sglang"])
def test_vllm_and_sglang_are_sent_the_reasoning_between_calls(own_model, connect, owner):
    own_model.pages["/v1/models"] = {"data": [{"owned_by": owner, "max_model_len": 8192}]}
    script = own_model.script(Reply(calls=[("look", "{}")], reasoning="I must look."))
    earlier = [user("Hi"), {"role": "assistant", "content": "Hi.", "freehold_reasoning": "Greet."}]
    client, asked = connect(own_model.url), user(script.text)
    called = in_history(client.ask(*earlier, asked, tools=[LOOK]))
    client.ask(*earlier, asked, called, RESULT, tools=[LOOK])
    sent = [message.get("reasoning_content") for message in script.requests[1]["messages"]]
    assert sent == [None, None, None, "I must look.", None]


def test_deepseek_is_sent_reasoning_with_every_call():
    own = {"role": "assistant", "tool_calls": [CALL]}
    messages = [user("Rain?"), own, RESULT, own | {"freehold_reasoning": "Again."}, RESULT]
    sent = sent_to("https://api.deepseek.com/v1", *messages)[1]["messages"]
    assert [message.get("reasoning_content") for message in sent] == [
        None,
        "",
        None,
        "Again.",
        None,
    ]


def test_gemini_gets_its_thought_signatures_back_in_extra_content(own_model, connect):
    extra = {"google": {"thought_signature": "c2lnbmVk"}}
    calls = [CALL | {"extra_content": extra}, CALL | {"id": "c2"}]
    own_model.fault = Reply(raw=[chunk(tool_calls=calls), chunk("stop")])
    signed = in_history(connect(own_model.url).ask(user("Rain?"), tools=[LOOK]))

    def extras(model):
        url = "https://generativelanguage.googleapis.com/v1beta/openai"
        message = sent_to(url, user("Rain?"), signed, model=model)[1]["messages"][1]
        return [call.get("extra_content") for call in message["tool_calls"]]

    assert extras("main") == [extra, None]
    stand_in = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert extras("another") == [stand_in, None]


def test_gemini_gets_its_thought_signatures_back_in_reasoning_details(own_model, connect):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "id": "c1", "data": "c2lnbmVk"}
    pieces = [text | {"text": "I must "}, text | {"text": "look."}, sealed]
    deltas = [chunk(reasoning_details=[piece]) for piece in pieces]
    own_model.fault = Reply(raw=[*deltas, chunk("tool_calls", tool_calls=[CALL])])
    client = connect(own_model.url)
    client.ask(user("Rain?"), in_history(client.ask(user("Rain?"), tools=[LOOK])), RESULT)
    sent = own_model.requests[1]["messages"][1]
    assert sent["reasoning_details"] == [text | {"text": "I must look."}, sealed]


def test_gpt_5_6_gets_its_tools_and_its_reasoning_through_the_responses_api(own_model, connect):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2VhbGVk"}
    call = {"type": "function_call", "call_id": "c1"} | CALL["function"]
    place = {"output_index": 0, "sequence_number": 0}
    words = {"item_id": "m", "content_index": 0, "delta": "One moment.", "logprobs": []}
    events = [
        {"type": "response.output_item.done", "item": thought} | place,
        {"type": "response.output_text.delta"} | words | place,
        {"type": "response.output_item.done", "item": call} | place,
    ]
    TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    usage = {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 20}, "output_tokens": 9}
    events.append({"type": "response.completed", "response": {"usage": usage}})
    own_model.pages["/v1/responses"] = lambda body: streamed(events)
    asked = user([{"type": "text", "text": "Rain?"}, PICTURE])
    reply = connect(own_model.url, "gpt-5.6", api="responses").ask(asked, tools=[LOOK])
    assert (reply.prompt_tokens, reply.cached_tokens, reply.output_tokens) == (30, 20, 9)

    messages = [asked, in_history(reply), RESULT]
    api, body = sent_to("https://api.openai.com/v1", *messages, model="gpt-5.6")
    checker = TypeAdapter(ResponseCreateParamsStreaming)
    checked = checker.validate_python(body)
    assert checked.keys() == body.keys()
    assert [len([*checked[name]]) for name in ("input", "tools")] == [5, 1]
    assert (api, body["store"], body["tools"][0]["strict"]) == ("responses", False, False)
    assert body["input"][0]["content"][1]["image_url"] == PICTURE["image_url"]["url"]
    assert body["input"][1:] == [
        thought,
        {"type": "message", "role": "assistant", "content": "One moment."},
        call,
        {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
    ]


@pytest.mark.parametrize(
    ("code", "kind"),
    [("context_length_exceeded", Overflow), ("rate_limit_exceeded", TransientError)],
)
def test_the_responses_api_fails_in_mid_reply(own_model, connect, code, kind):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}
    own_model.pages["/v1/responses"] = lambda body: streamed([failed])
    with pytest.raises(kind, match="mid-reply: No"):
        connect(own_model.url, api="responses").ask(user("Hi"))


def test_an_option_that_the_responses_api_lacks_goes_through_chat_completions():
    endpoint = Endpoint(None, "m", ModelSettings(url="https://api.openai.com/v1", **CLOUD), None)
    request = endpoint.request([user("Hi")], [], {"stop": ["."]}, "owner")
    assert (request.dialect.api, json.loads(request.body)["stop"]) == ("openai-platform", ["."])


@pytest.mark.parametrize(("name", "sent"), [("gpt-4.1", None), ("gpt-5.6", {"effort": "low"})])
def test_only_a_model_that_reasons_is_sent_an_effort(name, sent):
    endpoint = Endpoint(None, name, ModelSettings(url="https://api.openai.com/v1", **CLOUD), None)
    request = endpoint.request([user("Hi")], [], {"reasoning_effort": "low"}, "owner")
    assert (request.dialect.api, json.loads(request.body).get("reasoning")) == ("responses", sent)


def test_openrouter_is_greeted_with_16_tokens_and_its_cause_is_shown(own_model, connect):
    error = {"message": "Provider returned error", "metadata": {"raw": "This model is retired."}}
    own_model.fault, client = Reply(refusal=(404, {"error": error})), connect(own_model.url)
    with pytest.raises(Failed, match="Provider returned error: This model is retired"):
        client.run(client.endpoint.ping())
    assert own_model.requests[0]["max_tokens"] == 16


def test_a_request_that_an_older_ledger_describes_has_the_same_bytes():
    said = {"role": "assistant", "content": "Hi.", "freehold_reasoning": "Greet."}
    dialect = Dialect.model_validate({"api": "openai", "reasoning_field": "reasoning"})
    assert Request([said], [], {"model": "m"}, dialect).body == (
        b'{"model":"m","stream":true,"stream_options":{"include_usage":true},'
        b'"messages":[{"role":"assistant","content":"Hi.","reasoning":"Greet."}]}'
    )
