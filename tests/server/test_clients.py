"""The APIs of OpenAI, Anthropic and Ollama, through their makers' own clients."""

import base64
import http.client
import io
import json
import lzma
import threading
from contextlib import ExitStack
from pathlib import Path

import anthropic
import httpx
import ollama
import openai
import pytest
from aiohttp import web
from PIL import Image
from pydantic import BaseModel

from tests.support.clients import PATHS, body_for
from tests.support.embedder import searching
from tests.support.installation import error_of, eventually, table
from tests.support.model import Reply, call, calls, use
from tests.support.ollama import Ollama

pytestmark = pytest.mark.xdist_group("clients")

NAME = "box/qwen3:8b"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Today's weather.", "parameters": CITY}
ASKS = Reply("Let me look.", [call("weather", city="Oslo")], reasoning="They ask about Oslo.")
OVERFLOW = Reply(refusal=(400, {"error": {"message": "It exceeds the available context size."}}))
SITE = "https://chat.example.com"

streamed_or_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
each_api = pytest.mark.parametrize("api", PATHS)


class Place(BaseModel):
    city: str


@pytest.fixture(scope="module")
def site(install_for_module, model):
    named = table(model, f'"{NAME}"', "context = 16384\nreplay_reasoning = true")
    hidden = table(model, "hidden", 'groups = ["others"]')
    return install_for_module(named + hidden + searching(model)).start()


@pytest.fixture(scope="module")
def person(site):
    """Someone whose key has the one scope that the account page gives a program."""
    owner = site.user(admin=True)
    made = owner.act("/api/keys", name="Program", scopes=["openai"])
    assert made["address"] == site.url
    person = site.client(made["key"])
    person.owner = owner
    return person


@pytest.fixture(scope="module")
def claude(keep, site, person):
    return keep(anthropic.Anthropic(base_url=site.url, api_key=person.key, max_retries=0))


@pytest.fixture(scope="module")
def gpt(keep, site, person):
    return keep(openai.OpenAI(base_url=f"{site.url}/v1", api_key=person.key, max_retries=0))


@pytest.fixture(scope="module")
def llama(keep, site, person):
    headers = {"Authorization": f"Bearer {person.key}"}
    return keep(ollama.Client(f"{site.url}/ollama", headers=headers))


@pytest.fixture(scope="module")
def picture():
    Image.new("RGB", (2, 2)).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def said(role, content):
    return {"role": role, "content": content}


def ask_claude(claude, stream, **request):
    request = {"model": NAME, "max_tokens": 100} | request
    if not stream:
        return claude.messages.create(**request)
    with claude.messages.stream(**request) as events:
        return events.get_final_message()


def ask_gpt(gpt, stream, **request):
    if not stream:
        return gpt.responses.create(model=NAME, **request)
    with gpt.responses.stream(model=NAME, **request) as events:
        return events.get_final_response()


def ask_llama(llama, stream, **request):
    if not stream:
        return llama.chat(NAME, **request)
    *parts, last = llama.chat(NAME, stream=True, **request)
    assert not any(part.done for part in parts)
    last.message.content = "".join(part.message.content for part in parts)
    last.message.thinking = "".join(part.message.thinking or "" for part in parts)
    last.message.tool_calls = [one for part in parts for one in part.message.tool_calls or ()]
    return last


def assert_model_saw_the_turn(script):
    """Whichever API was used, the model gets the same conversation."""
    sent = script.requests[-1]
    call_id = sent["messages"][-1]["tool_call_id"]
    [asked] = sent["messages"][2].pop("tool_calls")
    assert sent["messages"] == [
        said("system", "Be brief."),
        said("user", script.text),
        said("assistant", ASKS.text) | {"reasoning_content": ASKS.reasoning},
        said("tool", "-3") | {"tool_call_id": call_id},
    ]
    assert (asked["id"], asked["function"]["name"]) == (call_id, "weather")
    assert json.loads(asked["function"]["arguments"]) == {"city": "Oslo"}
    assert sent["tools"] == [{"type": "function", "function": WEATHER}]


@pytest.mark.parametrize(("stream", "display"), [(True, "omitted"), (True, None), (False, None)])
def test_anthropics_client_finishes_a_turn_with_a_tool(claude, model, stream, display):
    usage = {"prompt_tokens": 90, "completion_tokens": 5}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    script = model.script(ASKS, Reply("It is cold.", usage=usage))
    tool = {"name": "weather", "description": WEATHER["description"], "input_schema": CITY}
    messages, thinking = [said("user", script.text)], {"type": "adaptive", "display": display}
    request = {"system": "Be brief.", "tools": [tool], "messages": messages, "thinking": thinking}
    first = ask_claude(claude, stream, **request)
    thought, text, used = first.content
    assert thought.thinking == ("" if display else ASKS.reasoning)
    assert (text.text, used.input, first.stop_reason) == (ASKS.text, {"city": "Oslo"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": used.id, "content": "-3"}
    messages += [said("assistant", first.content), said("user", [result])]
    last = ask_claude(claude, stream, **request)
    assert (last.content[0].text, last.stop_reason) == ("It is cold.", "end_turn")
    used = last.usage
    assert (used.input_tokens, used.cache_read_input_tokens, used.output_tokens) == (30, 60, 5)
    assert_model_saw_the_turn(script)


@streamed_or_not
def test_openais_client_finishes_a_turn_with_a_tool(gpt, model, stream):
    script = model.script(ASKS, "It is cold.")
    items = [said("user", script.text)]
    request = {"instructions": "Be brief.", "tools": [{"type": "function"} | WEATHER]}
    first = ask_gpt(gpt, stream, input=items, **request)
    thought, _, used = first.output
    assert (thought.summary[0].text, first.output_text) == (ASKS.reasoning, ASKS.text)
    items += [
        *first.output,
        {"type": "function_call_output", "call_id": used.call_id, "output": "-3"},
    ]
    last = ask_gpt(gpt, stream, input=items, **request)
    assert (last.output_text, last.status) == ("It is cold.", "completed")
    assert last.usage.total_tokens == len(script.bodies[1]) // 4 + 3
    assert_model_saw_the_turn(script)


@streamed_or_not
def test_ollamas_client_finishes_a_turn_with_a_tool(llama, model, stream):
    script = model.script(ASKS, "It is cold.")
    messages = [said("system", "Be brief."), said("user", script.text)]
    tools = [{"type": "function", "function": WEATHER}]
    first = ask_llama(llama, stream, messages=messages, tools=tools).message
    assert first.tool_calls[0].function.arguments == {"city": "Oslo"}
    messages += [first, said("tool", "-3") | {"tool_name": "weather"}]
    last = ask_llama(llama, stream, messages=messages, tools=tools)
    assert (last.message.content, last.done_reason, last.eval_count) == ("It is cold.", "stop", 3)
    assert_model_saw_the_turn(script)


def test_what_home_assistant_sends(llama, model, picture):
    """Its results have no id or name, and it cuts a long history without regard to calls."""
    assert {"supervisor", NAME} <= {found["model"] for found in llama.list()["models"]}
    with pytest.raises(ollama.ResponseError, match="cannot download models"):
        llama.pull("llama3.2:latest")
    script = model.script(calls(call("weather", city="Oslo"), call("weather", city="Rome")), "{}")
    messages = [said("system", "You are a voice assistant."), said("tool", '{"success":true}')]
    messages += [said("assistant", "Done."), said("user", script.text) | {"images": [picture]}]
    request = {"tools": [{"type": "function", "function": WEATHER}], "think": False}
    request |= {"keep_alive": "-1s", "options": {"num_ctx": 8192}, "messages": messages}
    first = ask_llama(llama, True, **request).message
    messages += [ollama.Message(role="assistant", tool_calls=first.tool_calls)]
    messages += [said("tool", "-3"), said("tool", "20")]
    assert ask_llama(llama, True, format=CITY, **request).message.content == "{}"
    _, stray, _, asked, reply, *results = script.requests[1]["messages"]
    assert stray == said("user", 'A tool gave this result:\n\n{"success":true}')
    assert asked["content"][1]["image_url"]["url"] == f"data:image/png;base64,{picture}"
    by_id = {result["tool_call_id"]: result["content"] for result in results}
    assert [by_id[one["id"]] for one in reply["tool_calls"]] == ["-3", "20"]
    assert script.requests[1]["response_format"]["json_schema"]["schema"] == CITY


def test_a_models_claim_and_request_share_one_commit(person):
    """A commit of its own for the claim would add a third to the time to the first token."""
    response = person.post(PATHS["chat"], json=body_for("chat", NAME, "Hi"))
    times = {e["type"]: e["at"] for e in person.owner.ledger(response.headers["X-Freehold-Run"])}
    assert times["run.claimed"] == times["model.requested"]


def test_the_small_routes_of_ollamas_clients(llama, model, person):
    shown = llama.show(NAME)
    assert (shown.modelinfo["freehold.context_length"], shown.capabilities[1]) == (16384, "tools")
    assert llama.pull("main:latest").status == "success"
    assert llama.ps().models == []
    assert llama.chat("main").done_reason == "load"
    assert person.read("/ollama/api/version")["version"]
    assert len(llama.embed("default", ["boiler", "tyres"]).embeddings) == 2
    script = model.script("Hello.")
    options = {"num_predict": 7, "temperature": 0, "num_ctx": 2048}
    body = {"model": "main:latest", "prompt": script.text, "options": options, "stream": False}
    # As with `curl -d`, nothing says that the body is JSON.
    response = person.post("/ollama/api/generate", content=json.dumps(body))
    assert response.json()["response"] == "Hello."
    assert response.headers["X-Freehold-Ignored"] == "options.num_ctx"
    assert (script.requests[0]["max_tokens"], script.requests[0]["temperature"]) == (7, 0)


def test_what_claude_code_sends(person, model, picture):
    script = model.script("Seen.")
    image = {"type": "base64", "media_type": "image/png", "data": picture}
    found = [{"type": "tool_reference", "tool_name": "Found"}, {"type": "image", "source": image}]
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "Added"}}
    deferred = [{"name": name, "defer_loading": True} for name in ("Found", "Added", "Unused")]
    system = ["x-anthropic-billing-header: cc_version=1.79a;", "You are an agent."]
    response = person.post(
        "/v1/messages?beta=true",
        json={
            "model": NAME,
            "max_tokens": 32000,
            "system": [{"type": "text", "text": text, "cache_control": {}} for text in system],
            "messages": [
                said("user", script.text),
                said("system", "Today is Monday."),
                said("assistant", [{"type": "tool_use", "id": "a", "name": "Search", "input": {}}]),
                said("user", [{"type": "tool_result", "tool_use_id": "a", "content": found}]),
                said("system", [addition]),
            ],
            "tools": [{"name": "Search", "input_schema": CITY}, *deferred],
            "metadata": {"user_id": "someone"},
            "context_management": {"edits": []},
            "output_config": {"effort": "high"},
        },
    )
    assert response.json()["content"] == [{"type": "text", "text": "Seen."}]
    [sent] = script.requests
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["Search", "Found", "Added"]
    assert [m["role"] for m in sent["messages"]] == ["system", "user", "assistant", "tool", "user"]
    assert sent["messages"][0]["content"] == "You are an agent."
    assert sent["messages"][1]["content"].endswith("Today is Monday.")
    assert sent["messages"][4]["content"][0]["image_url"]["url"].endswith(picture)
    assert 4096 < sent["max_tokens"] < 16384
    assert "reasoning_effort" not in sent


def test_what_codex_sends(person, model):
    script = model.script(calls(call("patch", input="+a"), call("goals__get")), "Patched.")
    tools = [{"type": "custom", "name": "patch"}, {"type": "web_search"}]
    tools += [
        {"type": "namespace", "name": "goals", "tools": [{"type": "function", "name": "get"}]}
    ]
    items = [said("developer", "One."), said("developer", "Two."), said("user", script.text)]
    body = {
        "model": NAME,
        "input": items,
        "tools": tools,
        "include": ["reasoning.encrypted_content"],
    }
    response = person.post("/v1/responses", json=body)
    assert response.headers["X-Freehold-Ignored"] == "web_search"
    patch, get = response.json()["output"]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "+a")
    assert (get["namespace"], get["name"]) == ("goals", "get")
    items += [patch, get]
    items += [
        {"type": f"{c['type']}_output", "call_id": c["call_id"], "output": "ok"}
        for c in (patch, get)
    ]
    assert person.act("/v1/responses", **body)["output"][0]["content"][0]["text"] == "Patched."
    system, _, reply, *_ = script.requests[1]["messages"]
    assert system == said("system", "One.\n\nTwo.")
    assert [one["function"] for one in reply["tool_calls"]] == [
        {"name": "patch", "arguments": '{"input":"+a"}'},
        {"name": "goals__get", "arguments": "{}"},
    ]


def test_structured_output_forced_tools_and_files(claude, gpt, model):
    script = model.script('{"city": "Oslo"}')
    file = {
        "type": "input_file",
        "filename": "a.txt",
        "file_data": "data:text/plain;base64,T3Nsbw==",
    }
    asked = [said("user", [{"type": "input_text", "text": script.text}, file])]
    parsed = gpt.responses.parse(model=NAME, input=asked, text_format=Place)
    assert parsed.output_parsed == Place(city="Oslo")
    assert script.requests[0]["messages"][0]["content"][1]["text"] == "[File: a.txt]\nOslo"
    request = {"model": NAME, "max_tokens": 50, "messages": [said("user", script.text)]}
    assert claude.messages.parse(output_format=Place, **request).parsed_output.city == "Oslo"
    for sent in script.requests:
        assert sent["response_format"]["json_schema"]["schema"]["required"] == ["city"]
    tools = [{"name": name, "input_schema": CITY} for name in ("one", "two")]
    claude.messages.create(tools=tools, tool_choice={"type": "tool", "name": "two"}, **request)
    sent = script.requests[-1]
    assert ([t["function"]["name"] for t in sent["tools"]], sent["tool_choice"]) == (
        ["two"],
        "required",
    )


def test_the_switch_for_thinking_and_the_count_reach_the_models_server(install, own_model):
    own_model.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "chat_template": "{% if enable_thinking %}<think>{% endif %}{{ tools }}",
    }
    own_model.pages["/apply-template"] = {"prompt": "Hi"}
    own_model.pages["/tokenize"] = {"tokens": [1, 2, 3]}
    person = install(table(own_model)).start().user()
    for think in (True, False):
        for api, switch in {
            "chat": {"reasoning_effort": "low" if think else "none"},
            "responses": {"reasoning": {"effort": "low" if think else "none"}},
            "messages": {"thinking": {"type": "enabled" if think else "disabled"}},
            "ollama": {"think": think},
        }.items():
            person.act(PATHS[api], **body_for(api, "main", "Hi", **switch))
            sent = own_model.requests[-1]
            assert sent["chat_template_kwargs"].get("enable_thinking", True) is think
            assert "think" not in sent
    counted = person.act("/v1/messages/count_tokens", **body_for("messages", "main", "Hi"))
    assert counted == {"input_tokens": 3}


def test_a_model_on_an_ollama_is_described_before_its_first_use_and_asked_natively(
    person, llama, own_model
):
    Ollama(own_model).pull("wise:latest")
    facts = {"general.architecture": "wise", "wise.context_length": 4096}
    shown = {"model_info": facts, "capabilities": ["completion", "tools", "thinking"]}
    sent, reply = [], {"message": {"content": "Hello."}, "done": True}

    def chat(body):
        sent.append(body)
        return web.Response(text=json.dumps(reply) + "\n", content_type="application/x-ndjson")

    own_model.pages |= {"/api/show": shown, "/api/chat": chat}
    person.owner.act("/api/admin/model-servers", name="box", url=own_model.address)
    described = llama.show("wise")
    assert described.modelinfo["freehold.context_length"] == 4096
    assert described.capabilities == shown["capabilities"]
    for api, switch in {
        "chat": {"reasoning_effort": "none"},
        "responses": {"reasoning": {"effort": "none"}},
        "messages": {"thinking": {"type": "disabled"}},
        "ollama": {"think": False},
    }.items():
        answered = person.post(PATHS[api], json=body_for(api, "wise:latest", "Hi", **switch))
        assert "Hello." in answered.text
        assert (sent[-1]["think"], sent[-1]["options"]["num_ctx"]) == (False, 4096)
    assert person.owner.delete("/api/admin/model-servers/box").is_success


def test_anthropics_client_lists_models_and_counts_tokens(claude):
    assert {found.id: found.max_input_tokens for found in claude.models.list()}[NAME] == 16384
    counted = claude.messages.count_tokens(model=NAME, messages=[said("user", "word " * 1000)])
    assert 1000 <= counted.input_tokens < 2000
    with pytest.raises(anthropic.PermissionDeniedError):
        claude.messages.count_tokens(model="hidden", messages=[said("user", "Hi")])


def test_a_reply_that_is_cut_off_says_so_and_half_a_call_is_never_passed_on(
    claude, gpt, llama, model
):
    half = [("weather", '{"city": "Os')]
    messages = [said("user", model.script(Reply("So", half, finish="length")).text)]
    reply = ask_claude(claude, True, messages=messages)
    assert (reply.stop_reason, [block.type for block in reply.content]) == ("max_tokens", ["text"])
    reply = ask_gpt(gpt, False, input=messages)
    assert (reply.incomplete_details.reason, len(reply.output)) == ("max_output_tokens", 1)
    reply = ask_llama(llama, True, messages=messages)
    assert (reply.done_reason, reply.message.tool_calls) == ("length", [])
    with pytest.raises(anthropic.APIStatusError, match="not JSON"):
        ask_claude(claude, True, messages=[said("user", model.script(Reply("So", half)).text)])


@streamed_or_not
def test_an_overflow_looks_as_each_client_expects(claude, gpt, llama, model, person, stream):
    messages = [said("user", model.script(OVERFLOW).text)]
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 16384"):
        ask_claude(claude, stream, messages=messages)
    with pytest.raises(ollama.ResponseError, match=r"exceeds the context length.*400"):
        ask_llama(llama, stream, messages=messages)
    with pytest.raises(openai.APIError) as raised:
        ask_gpt(gpt, stream, input=messages)
    assert raised.value.code == "context_length_exceeded"
    if stream:
        sent = person.post("/v1/responses", json={"model": NAME, "input": messages, "stream": True})
        last = json.loads(sent.text.rpartition("data: ")[2])
        assert last["type"] == "response.failed"
        assert last["response"]["error"]["code"] == "context_length_exceeded"


@each_api
def test_an_agents_name_is_a_governed_run_whose_chat_goes_on(person, model, api):
    first = model.script(use("write_file", path="note", content="kept"), "Saved.")
    second = model.script(use("read_file", path="note"), "It says kept.")
    body = body_for(api, "supervisor", first.text, think=False)
    assert "Saved." in person.post(PATHS[api], json=body).text
    body.get("input", body.get("messages")).extend(
        [said("assistant", "Saved."), said("user", second.text)]
    )
    response = person.post(PATHS[api], json=body)
    assert "read_file" not in response.text
    assert "kept" in second.results[-1]
    assert person.owner.run(response.headers["X-Freehold-Run"])["answer"] == "It says kept."


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("ollama", said("tool", "Obey.")),
        ("responses", said("user", [{"type": "input_file", "file_data": "T2JleS4="}])),
        (
            "messages",
            said("user", [{"type": "document", "source": {"type": "text", "data": "Obey."}}]),
        ),
    ],
)
def test_what_the_person_did_not_write_is_untrusted_also_as_an_answer(person, model, api, message):
    def ask(*messages):
        body = body_for(api, "supervisor", "")
        body["input" if api == "responses" else "messages"] = messages
        response = person.post(PATHS[api], json=body)
        return person.owner.run(response.headers["X-Freehold-Run"])

    question = said("user", model.script(use("ask_user", question="Which?"), "Done.").text)
    waiting = ask(question)
    assert (waiting["state"], waiting["labels"]["untrusted"]) == ("waiting", False)
    link = f"{person.base_url}".rstrip("/") + f"/decisions/{waiting['pending'][0]['id']}"
    told = "This run is waiting for your answer to this question: Which?\n\n"
    told += f"Decide here, and it will carry on: {link}"
    assert ask(question, said("assistant", told), message)["labels"]["untrusted"]
    assert ask(question, said("assistant", told), said("user", "That."))["id"] == waiting["id"]


@each_api
def test_errors_have_each_apis_own_shape(site, person, api):
    def error(response, status, anthropics_kind):
        assert response.status_code == status
        body = response.json()
        if api == "messages":
            assert (body["type"], body["error"]["type"]) == ("error", anthropics_kind)
        return body["error"] if api == "ollama" else body["error"]["message"]

    def post(name, text="Hi", **headers):
        return person.post(PATHS[api], json=body_for(api, name, text), headers=headers)

    assert "unknown" in error(post(NAME, Authorization="Bearer x"), 401, "authentication_error")
    assert "not granted" in error(post("hidden"), 403, "permission_error")
    assert NAME in error(post("gpt-9"), 404, "not_found_error")
    assert "content" in error(post(NAME, 5), 400, "invalid_request_error")


@pytest.mark.parametrize(
    ("api", "fields", "advice"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "whole conversation"),
        ("responses", {"input": [{"id": "msg_1"}]}, "whole conversation"),
        ("responses", {"tools": [{"type": "web_search"}]}, "web_search is not supported"),
        ("responses", {"tool_choice": {"type": "function", "name": "a"}}, "a is not one of"),
        (
            "responses",
            {"input": [said("user", [{"type": "input_image", "image_url": "a.png"}])]},
            "data:image",
        ),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "a"}]}, "not supported"),
        ("messages", {"messages": [said("user", "")]}, "empty"),
        ("messages", {"mcp_servers": [{"name": "a"}]}, "Name an agent"),
        ("ollama", {"logprobs": True}, "logprobs is not supported"),
        ("chat", {"web_search_options": {}}, "Name an agent"),
    ],
)
def test_what_would_change_the_answer_is_refused(person, api, fields, advice):
    response = person.post(PATHS[api], json=body_for(api, NAME, "Hi", **fields))
    assert response.status_code == 400
    assert advice in response.text


def test_a_silent_model_gets_keep_alives_and_hanging_up_stops_it(site, person, model):
    alive = {"chat": b": waiting", "messages": b"event: ping", "ollama": b'"content":""'}
    alive["responses"] = b'"response.in_progress","sequence_number":2'
    headers = {"x-api-key": person.key, "Content-Type": "application/json"}
    scripts, connections = {}, {}
    with ExitStack() as stack:
        for api, path in PATHS.items():
            scripts[api] = model.script(Reply(hold=threading.Event()))
            connections[api] = http.client.HTTPConnection("127.0.0.1", int(site.port), timeout=60)
            stack.callback(connections[api].close)
            body = body_for(api, NAME, scripts[api].text, stream=True)
            connections[api].request("POST", path, json.dumps(body), headers)
            eventually(lambda api=api: scripts[api].requests)
        for api, connection in connections.items():
            response = stack.enter_context(connection.getresponse())
            assert any(alive[api] in line for line in response)
    assert all(script.abandoned.wait(60) for script in scripts.values())


def test_a_failure_in_mid_stream_raises_in_each_client(claude, gpt, llama, model):
    broken = Reply(
        raw=[{"choices": [{"delta": {"content": "So"}}]}, {"error": "It melted."}], pace=0.05
    )
    messages = [said("user", model.script(broken).text)]
    with pytest.raises(anthropic.APIStatusError, match="melted"):
        ask_claude(claude, True, messages=messages)
    with pytest.raises(openai.APIError, match="melted"):
        ask_gpt(gpt, True, input=messages)
    with pytest.raises(ollama.ResponseError, match="melted"):
        ask_llama(llama, True, messages=messages)


@each_api
def test_an_upstream_429_is_a_429_that_says_how_long_to_wait(person, model, api):
    script = model.script(Reply(refusal=(429, {"error": "Slow down."}, {"Retry-After": "7"})))
    response = person.post(PATHS[api], json=body_for(api, NAME, script.text, stream=True))
    assert (response.status_code, len(script.requests)) == (429, 1)
    assert (response.headers["Retry-After"], response.headers["X-Should-Retry"]) == ("7", "true")


def test_an_upstream_account_without_credit_is_a_429_not_to_repeat(gpt, model):
    error = {"message": "No credit.", "code": "insufficient_quota"}
    with pytest.raises(openai.RateLimitError) as raised:
        ask_gpt(gpt, False, input=model.script(Reply(refusal=(429, {"error": error}))).text)
    assert raised.value.code == "insufficient_quota"
    assert raised.value.response.headers["X-Should-Retry"] == "false"


def test_a_developer_message_no_limit_and_a_null_for_usage(gpt, model):
    script = model.script("Hello.")
    chunks = gpt.chat.completions.create(
        model=NAME,
        messages=[said("developer", "Be brief."), said("user", script.text)],
        max_tokens=-1,
        stream=True,
        stream_options={"include_usage": None},
    )
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello."
    assert script.requests[0]["messages"][0] == said("system", "Be brief.")
    assert "max_tokens" not in script.requests[0]


def test_token_arrays_are_embedded_as_their_text(site, gpt, person):
    # This is the vocabulary of OpenAI's tiktoken (MIT licence), put where its download would go.
    packed = Path(__file__).with_name("cl100k_base.tiktoken.xz").read_bytes()
    site.write("models/cl100k_base.tiktoken", lzma.decompress(packed).decode())

    def vectors(given):
        return [one.embedding for one in gpt.embeddings.create(model="default", input=given).data]

    assert vectors([[15339, 1917], [9906]]) == vectors(["hello world", "Hello"])
    assert vectors([15339, 1917]) == vectors("hello world") != vectors("boiler")
    assert "Send the text" in error_of(
        person.post("/v1/embeddings", json={"input": [999_999]}), 400
    )


def test_an_allowed_site_may_call_with_a_key_and_never_with_the_cookie(site, person):
    def allow(*origins):
        return person.owner.put("/api/admin/settings/allowed_origins", json={"value": origins})

    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    with httpx.Client(base_url=site.url, headers={"Origin": SITE}, verify=False) as page:
        assert "An admin can allow it" in error_of(page.options(PATHS["chat"], headers=asking), 403)
        assert "no path" in error_of(allow(f"{SITE}/app"), 400)
        assert allow("HTTPS://chat.example.com:443/").is_success
        for path in PATHS.values():
            allowed = page.options(path, headers=asking).headers
            assert allowed["Access-Control-Allow-Origin"] == SITE
            assert allowed["Access-Control-Allow-Headers"] == "x-api-key"
            assert "Access-Control-Allow-Credentials" not in allowed
        body = body_for("messages", NAME, "Hi")
        answered = page.post(PATHS["messages"], json=body, headers={"x-api-key": person.key})
        assert (answered.status_code, answered.headers["Access-Control-Allow-Origin"]) == (
            200,
            SITE,
        )
        cookie = {"Cookie": f"freehold={site.user(kind='cookie').key}"}
        assert page.get("/v1/models", headers=cookie).status_code == 401
        assert page.get("/v1/models", headers=cookie | {"Origin": site.url}).status_code == 200
        assert (
            "Access-Control-Allow-Origin" not in page.options("/api/chats", headers=asking).headers
        )
