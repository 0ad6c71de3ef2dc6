import http.client
import json
import re
import threading

import httpx
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.installation import eventually
from tests.support.model import Reply, call, calls, shell

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


@pytest.fixture
def client(freehold, user):
    with openai.OpenAI(base_url=f"{freehold.url}/v1", api_key=user.key) as client:
        yield client


@pytest.fixture(params=["whole", "streamed"])
def complete(request, client):
    """Ask through the official client, in each of its two ways."""

    def complete(name, *messages, **options):
        messages = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
        if request.param == "whole":
            return client.chat.completions.create(model=name, messages=messages, **options)
        state = ChatCompletionStreamState()
        options |= {"stream": True, "stream_options": {"include_usage": True}}
        for piece in client.chat.completions.create(model=name, messages=messages, **options):
            state.handle_chunk(piece)
        return state.current_completion_snapshot

    return complete


def run_of(user, completion):
    return user.run(completion.id.removeprefix("chatcmpl-"))


def test_the_models_are_the_agents_and_the_granted_models(client):
    names = {model.id for model in client.models.list()}
    assert names >= {"supervisor", "coder", "brief", "hasty", "main"}
    assert not names & {"triager", "summariser"}
    assert client.models.retrieve("main").id == "main"


def test_an_agents_name_is_a_governed_run(model, user, complete):
    script = model.script(shell("echo 42"), "It is 42.")
    completion = complete("supervisor", {"role": "system", "content": "Be kind."}, script.text)
    [choice] = completion.choices
    assert (choice.message.content, choice.finish_reason) == ("It is 42.", "stop")
    assert not choice.message.tool_calls
    assert completion.usage.prompt_tokens == sum(len(body) // 4 for body in script.bodies)
    system, asked = script.requests[0]["messages"]
    assert "Be kind." in asked["content"]
    assert "Be kind." not in system["content"]
    assert run_of(user, completion)["state"] == "done"


def test_a_conversations_next_turn_keeps_its_workspace(model, complete):
    first, second = (
        model.script(shell("echo kept > note"), "Saved."),
        model.script(shell("cat note"), "Ok."),
    )
    complete("supervisor", first.text)
    complete("supervisor", first.text, {"role": "assistant", "content": "Saved."}, second.text)
    assert second.results[-1] == "kept\n[exit code 0]"


def test_a_run_that_must_wait_says_so_and_links_to_the_decision(
    freehold, model, user, complete, outside
):
    completion = complete("supervisor", model.script(calls(outside.reach("a")), "Sent.").text)
    answer, run = completion.choices[0].message.content, run_of(user, completion)
    assert "waiting for your approval" in answer
    link = re.search(r"http\S+", answer)[0]
    assert link == f"{freehold.url}/decisions/{run['pending'][0]['id']}"
    assert httpx.get(link).status_code == 200
    assert not outside.hits
    assert user.decide(run, "approve")["answer"] == "Sent."


def test_a_models_name_is_that_model_alone_with_the_clients_tools(model, user, complete):
    script = model.script(calls(call("weather", city="Oslo"), call("shell", command="ls")), "Cold.")
    completion = complete("main", script.text, tools=[WEATHER], temperature=0.5, max_tokens=9)
    [choice] = completion.choices
    assert choice.finish_reason == "tool_calls"
    assert [
        (c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls
    ] == [
        ("weather", {"city": "Oslo"}),
        ("shell", {"command": "ls"}),
    ]
    sent = script.requests[0]
    assert sent["messages"] == [{"role": "user", "content": script.text}]
    assert (sent["tools"], sent["temperature"], sent["max_tokens"]) == ([WEATHER], 0.5, 9)
    kinds = [event["type"] for event in user.ledger(run_of(user, completion)["id"])]
    assert "model.replied" in kinds
    assert "call.started" not in kinds


def test_a_failed_run_is_an_error_that_the_client_does_not_repeat(model, complete):
    script = model.script(shell("true"), Reply(refusal=(400, {"error": "Out of luck"})))
    with pytest.raises(openai.APIError, match="Out of luck"):
        complete("supervisor", script.text)
    assert len(script.requests) == 2


def test_a_request_sent_again_under_its_key_gets_the_same_run(model, user, complete, outside):
    script, key = model.script(calls(outside.reach("a")), "Sent."), {"Idempotency-Key": "k"}
    user.decide(run_of(user, complete("supervisor", script.text, extra_headers=key)), "approve")
    assert (
        complete("supervisor", script.text, extra_headers=key).choices[0].message.content == "Sent."
    )
    assert outside.hits == {"a": 1}


def test_bad_requests_raise_the_clients_own_errors(complete):
    with pytest.raises(openai.NotFoundError, match="no model missing"):
        complete("missing", "Hi")
    with pytest.raises(openai.BadRequestError, match="messages"):
        complete("main")
    with pytest.raises(openai.BadRequestError, match="last message"):
        complete("supervisor", {"role": "assistant", "content": "Hi"})
    with pytest.raises(openai.BadRequestError, match="n: "):
        complete("main", "Hi", n=2)
    with pytest.raises(openai.BadRequestError, match="Send tools instead"):
        complete("main", "Hi", functions=[{"name": "weather"}])


@pytest.mark.parametrize("name", ["supervisor", "main"])
@pytest.mark.parametrize("stream", [True, False])
def test_a_client_that_hangs_up_stops_the_run(freehold, model, user, name, stream):
    script = model.script(Reply("Endless", hold=threading.Event()))
    body = {"model": name, "messages": [{"role": "user", "content": script.text}], "stream": stream}
    connection = http.client.HTTPConnection("127.0.0.1", int(freehold.port))
    headers = {"Authorization": f"Bearer {user.key}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    if stream:
        connection.getresponse().close()
    eventually(lambda: script.requests)
    connection.close()
    assert script.abandoned.wait(60)
    assert user.read("/api/runs")["items"][0]["state"] == "cancelled"


def test_a_conversation_keeps_its_chat_through_waits_and_regenerations(
    model, user, complete, outside
):
    asking = Reply("One thing.", [call("ask_user", question="Where to?")])
    script = model.script(asking, calls(outside.reach("a", " > got")), "Fetched.")
    history = [script.text]

    def turn(*said):
        history.extend(said)
        completion = complete("supervisor", *history)
        history.append({"role": "assistant", "content": completion.choices[0].message.content})
        return run_of(user, completion)

    first = turn()
    assert "Where to?" in history[-1]["content"]
    waiting = turn("There")
    assert (waiting["id"], script.results) == (first["id"], ["There"])
    assert history[-1]["content"].startswith("This run is waiting for your approval")
    user.decide(waiting, "approve")

    reading = model.script(shell("cat got"), "Read.")
    next_turn = turn(reading.text)
    history.pop()
    again = turn()
    assert reading.results[-1] == "received\n[exit code 0]"
    assert reading.bodies[2] == reading.bodies[0]
    for run in (next_turn, again):
        assert (run["parent_id"], run["labels"]["untrusted"]) == (first["id"], True)
