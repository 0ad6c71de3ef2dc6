"""What real servers do, met through whole runs."""

import base64
import threading

import pytest

from tests.support.images import picture
from tests.support.installation import error_of, eventually, on_one_database, table
from tests.support.model import Reply, call, calls, chunk, shell
from tests.support.strict import OVERFLOWS, count, render

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 20_000}}
PROSE = "We talked about the garden and the roof at some length. " * 60


@on_one_database
def test_a_call_without_an_id_gets_one_that_its_result_uses(model, user):
    opening = {"index": 0, "function": {"name": "shell", "arguments": '{"command": "echo hi"}'}}
    script = model.script(
        Reply(raw=[chunk(tool_calls=[opening]), chunk("tool_calls")]), "</think>Done."
    )
    assert user.ask(script)["answer"] == "Done."
    asked, result = script.requests[1]["messages"][-2:]
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"] != ""
    assert result["content"] == "hi\n[exit code 0]"


@on_one_database
def test_a_call_with_empty_arguments_runs_once(model, user):
    run = user.ask(model.script(Reply(calls=[("history", "")]), "Done."))
    assert len(user.ledger(run["id"], "call.started")) == 1


@on_one_database
def test_a_cut_call_is_never_run_or_repaired_and_its_retries_are_bounded(model, user):
    def cut(request):
        return Reply(calls=[("shell", '{"command": "rm -r x' + "x" * len(request["messages"]))])

    script = model.script(cut)
    run = user.ask(script)
    assert "cut short" in script.results[0]
    assert (run["state"], len(script.requests)) == ("failed", 3)
    assert user.ledger(run["id"], "call.started") == []


@pytest.mark.parametrize("server", ["llama", "vllm", "setting"])
def test_thinking_that_the_template_opened_and_the_limit_cut_is_no_answer(
    install, own_model, server
):
    if server == "llama":
        own_model.pages["/props"] = {"chat_template_caps": {}}
        own_model.pages["/apply-template"] = {"prompt": "assistant\n<think>\n"}
    elif server == "vllm":
        own_model.pages["/v1/models"] = {"data": [{"id": "main", "max_model_len": 8192}]}
        own_model.pages["/tokenize"] = {"token_strs": ["assistant", "Ċ", "<think>", "Ċ"]}
    user = (
        install(table(own_model, extra="opens_thinking = true" * (server == "setting")))
        .start()
        .user()
    )
    run = user.ask(own_model.script(Reply("First I should", finish="length")))
    assert (run["state"], run["answer"]) == ("failed", None)
    assert "truncated" in run["error"]
    assert (run["messages"][1]["text"], run["messages"][1]["reasoning"]) == ("", "First I should")


def test_a_long_wait_for_the_first_token_is_shown_and_has_its_own_timeout(install, model):
    user, hold = install(extra="stall_timeout = 1").start().user(), threading.Event()
    run_id = user.say(model.script(Reply(calls=[("history", "")], hold=hold), "At last."))
    status = next(data for name, data, _ in user.events(run_id) if name == "status")
    assert status["activity"] == user.run(run_id)["activity"] == "waiting for the model"
    hold.set()
    assert user.rest(run_id)["answer"] == "At last."


def test_passing_failures_are_retried_and_each_try_is_counted(model, user):
    half = Reply(raw=[chunk(content="Wrong start"), {"error": {"message": "Worker died"}}])
    replies = iter([Reply(refusal=(429, {"error": "Busy"})), half, "Right."])
    script = model.script(lambda request: next(replies))
    run_id, texts = user.say(script), {}
    for name, data, _ in user.events(run_id):
        if name in ("token", "reset"):
            texts[data["turn"]] = (
                texts.get(data["turn"], "") + data["text"] if name == "token" else ""
            )
    run = user.run(run_id)
    assert ("".join(texts.values()), run["answer"], run["usage"]["model_calls"]) == (
        "Right.",
        "Right.",
        3,
    )
    assert len(set(script.bodies)) == 1


@on_one_database
def test_a_reply_that_an_openai_client_has_begun_to_read_is_not_retried(model, user):
    script = model.script(Reply(raw=[chunk(content="Half"), {"error": "Worker died"}]))
    body = {
        "model": "supervisor",
        "messages": [{"role": "user", "content": script.text}],
        "stream": True,
    }
    assert "Worker died" in user.post("/v1/chat/completions", json=body).text
    assert len(script.requests) == 1


@on_one_database
def test_an_overflow_of_a_model_alone_is_the_clients_to_handle(model, user):
    script = model.script(Reply(refusal=(400, OVERFLOWS["ollama"](1, 1))))
    body = {"model": "main", "messages": [{"role": "user", "content": script.text}]}
    reply = user.post("/v1/chat/completions", json=body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "context_length_exceeded")


def test_ollama_is_asked_for_its_window_after_loading_the_model(install, own_model):
    loaded = []
    own_model.pages["/api/ps"] = lambda body: {"models": loaded}
    own_model.pages["/api/generate"] = lambda body: (
        loaded.append({"name": f"{body['model']}:latest", "context_length": 4096}) or {}
    )
    user = (
        install(table(own_model, extra="context = 32768\nreplay_reasoning = true")).start().user()
    )
    script = own_model.script(Reply(calls=shell("true").calls, reasoning="Hm."), "Done.")
    assert user.ask(script)["context"]["window"] == 4096
    assert script.requests[1]["messages"][2]["reasoning"] == "Hm."


def test_silent_truncation_is_noticed_from_usage_and_named(install, own_model):
    truncated = []

    def like_ollama(request):
        messages = list(request["messages"])
        while (size := count(render(request | {"messages": messages}))) > 4096:
            truncated.append(messages.pop(1))
        return Reply("Noted.", usage={"prompt_tokens": size})

    own_model.otherwise = like_ollama
    user = install(table(own_model, extra="context = 32768")).start().user()
    chat = user.chat()
    run = eventually(lambda: (run := user.ask(PROSE[:1500], chat)) and truncated and run)
    assert (run["state"], run["usage"]["model_calls"]) == ("failed", 1)
    assert "OLLAMA_CONTEXT_LENGTH" in run["error"]

    truncated.clear()
    assert user.rest(user.act(f"/api/runs/{run['id']}/retry")["run_id"])["answer"] == "Noted."
    assert truncated == []


def test_images_reach_a_model_that_can_see_and_cost_a_fixed_share(install, own_model):
    user = install(table(own_model, extra="context = 8192")).start().user()
    script = own_model.script(Reply(calls=shell("true").calls, usage={}), "A cat.")
    messages = [{"role": "user", "content": [{"type": "text", "text": script.text}, PICTURE]}]
    user.act("/v1/chat/completions", model="supervisor", messages=messages)
    assert [request["messages"][1]["content"][1] for request in script.requests] == [PICTURE] * 2


def test_a_model_that_cannot_see_says_so_and_the_chat_goes_on(install, own_model):
    blind = Reply(
        refusal=(500, {"error": {"message": "image input is not supported - hint: mmproj"}})
    )
    own_model.otherwise = lambda request: blind if "image_url" in str(request) else "Fine."
    user = install(table(own_model)).start().user()
    body = {"model": "supervisor", "messages": [{"role": "user", "content": [PICTURE]}]}
    assert "image input is not supported" in error_of(
        user.post("/v1/chat/completions", json=body), 400
    )
    assert (
        user.ask("Never mind.", user.read("/api/runs")["items"][0]["chat_id"])["answer"] == "Fine."
    )
    assert "cannot see" in str(own_model.requests[-1])


def test_vllm_gets_a_cache_salt_for_each_person(install, own_model):
    own_model.pages["/v1/models"] = {"data": [{"id": "main", "max_model_len": 8192}]}
    freehold = install(table(own_model)).start()
    one, other = freehold.user(), freehold.user()
    for user in (one, one, other):
        user.ask("Hello")
    salts = [request["cache_salt"] for request in own_model.requests]
    assert salts[0] == salts[1] != salts[2]


def test_read_file_shows_an_image_and_one_that_the_server_refuses_is_dropped(model, user):
    def look(request):
        broken = Reply(refusal=(400, {"error": {"message": "Failed to load image or audio file"}}))
        return broken if "image_url" in str(request) else "It is damaged."

    png = base64.b64encode(picture()).decode()
    script = model.script(
        shell(f"echo {png} | base64 -d > a.png"), calls(call("read_file", path="a.png")), look
    )
    assert user.ask(script)["answer"] == "It is damaged."
    shown = script.requests[2]["messages"][-1]
    assert shown["content"][1]["image_url"]["url"] == f"data:image/png;base64,{png}"
