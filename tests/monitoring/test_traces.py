import base64
import json
import threading

import pytest
from pydantic import ValidationError

from freehold import vault
from freehold.settings import Settings
from tests.support.collector import trace_of
from tests.support.installation import eventually
from tests.support.model import Reply, call, calls, use

PASSWORD, MINE = "sk-lf-0123456789abcdef", "a-secret-that-no-tool-has-used"
SIGNED = 'username = "pk-lf-1"\npassword = { env = "TRACE_KEY" }\nheaders = { x-version = "4" }\n'


def tree(spans, parent=b""):
    return [(s.name, *tree(spans, s.raw.span_id)) for s in spans if s.raw.parent_span_id == parent]


def traced(install, collector, more=""):
    freehold = install(extra=f'[monitoring.traces]\nurl = "{collector.url}/v1/traces"\n{more}')
    freehold.environment["TRACE_KEY"] = PASSWORD
    return freehold


def sent(collector):
    return b"".join(body for _, body in collector.posts).decode(errors="replace")


def test_a_run_is_one_trace_through_a_crash_and_an_outage_and_has_no_content(
    install, model, outside
):
    freehold = traced(install, outside, SIGNED).start()
    user = freehold.user()
    child = model.script(use("ask_user", question="Which quince?"), "A quince.")
    usage = {"prompt_tokens": 90, "completion_tokens": 2}
    usage["prompt_tokens_details"] = {"cached_tokens": 80}
    wanted = calls(call("quince"), call("delegate", task=child.text))
    run_id = user.say(model.script(wanted, Reply("One quince.", usage=usage)))
    eventually(lambda: user.run(run_id)["pending"])
    freehold.crash()
    outside.statuses += [503, 0]
    user.decide(user.run(run_id), answer="The ripe quince.")
    eventually(lambda: user.run(run_id)["state"] == "done" and len(outside.posts) >= 3)

    spans, chat = trace_of(outside, run := user.run(run_id)), ("chat main",)
    asked = ("execute_tool ask_user", ("decision question",))
    delegated = ("execute_tool delegate", ("invoke_agent supervisor", chat, asked, chat))
    unknown = ("execute_tool unknown",)
    assert tree(spans) == [("invoke_agent supervisor", chat, unknown, delegated, chat)]
    [last] = (span for span in spans if span.has.get("gen_ai.usage.input_tokens") == 90)
    named = ("operation.name", "request.model", "usage.cache_read.input_tokens")
    assert [last.has[f"gen_ai.{name}"] for name in named] == ["chat", "main", 80]
    assert {span.has["session.id"] for span in spans} == {run["chat_id"]}
    events, root = user.ledger(run_id), spans[0].raw
    times = [at // 1_000_000 for at in (root.start_time_unix_nano, root.end_time_unix_nano)]
    assert times == [events[0]["at"], events[-1]["at"]]
    assert not [word for word in ("quince", "script-", user.name) if word in sent(outside)]
    headers = outside.posts[-1][0]
    assert base64.b64decode(headers["Authorization"][6:]).decode() == f"pk-lf-1:{PASSWORD}"
    assert (headers["Content-Type"], headers["x-version"]) == ("application/x-protobuf", "4")
    assert freehold.output.count("Traces wait for their collector") == 1


def test_content_goes_when_asked_but_never_a_secret_or_what_turned_local_only(
    install, model, outside
):
    freehold = traced(install, outside, f"content = true\n{SIGNED}").start()
    user = freehold.user()
    assert user.put("/api/secrets/mine", json={"value": MINE}).is_success
    freehold.crash()
    script = model.script(use("write_file", path="a", content=f"Pears {MINE}"), "Written.")
    spans = trace_of(outside, user.ask(f"Pears {PASSWORD} {user.key} {script.text}"))
    root, first, tool, second = (span.has for span in spans)
    [said] = json.loads(first["gen_ai.input.messages"])
    text = f"Pears [secret] [secret] {script.text}"
    assert said == {"role": "user", "parts": [{"type": "text", "content": text}]}
    assert json.loads(tool["gen_ai.tool.call.arguments"])["content"] == "Pears [secret]"
    [result] = json.loads(second["gen_ai.input.messages"])
    assert result["parts"][0]["response"] == tool["gen_ai.tool.call.result"]
    assert json.loads(root["gen_ai.output.messages"])[0]["parts"][0]["content"] == "Written."

    # It begins as private, and a file that arrives late raises it.
    script = model.script(Reply("Medlars", hold=(hold := threading.Event())), "Medlars again.")
    run_id = user.say(f"Medlars {script.text}", chat := user.chat())
    eventually(lambda: script.requests)
    file = user.upload("medlars.txt", b"Medlars", data_class="local-only")["id"]
    user.act(f"/api/chats/{chat}/messages", text="More medlars", files=[file])
    hold.set()
    assert trace_of(outside, user.rest(run_id))[0].has["freehold.data_class"] == "local-only"

    outside.statuses += [503] * 100
    run = user.ask(model.script("Sorbs."))
    assert user.patch(f"/api/chats/{run['chat_id']}", json={"data_class": "local-only"}).is_success
    freehold.stop()  # It tries once more.
    assert "gen_ai.output.messages" not in trace_of(outside, run)[0].has
    assert not [word for word in ("edlars", MINE, PASSWORD, user.key) if word in sent(outside)]


def test_a_cloud_collector_reads_only_public_runs(install, model, outside):
    freehold = traced(install, outside, 'location = "cloud"\ncontent = true').start()
    user = freehold.user()
    private = user.ask(model.script("Sloes."))
    public = user.ask(model.script("Plums."), user.chat(data_class="public"))
    # This one's content cannot be screened, and it is the only one to be lost.
    other = freehold.user()
    assert other.put("/api/secrets/mine", json={"value": MINE}).is_success
    with freehold.transaction() as tx:
        tx.execute(vault.table.update().values(name="renamed"))
    other.ask(model.script("Sloes."), other.chat(data_class="public"))
    after = user.ask(model.script("Sloes."))
    freehold.stop()  # What is in hand is sent first.
    assert trace_of(outside, after)
    assert "A trace could not be made" in freehold.output
    assert "Plums." in trace_of(outside, public)[0].has["gen_ai.output.messages"]
    assert trace_of(outside, private)
    assert "Sloes" not in sent(outside)


@pytest.mark.parametrize(
    ("given", "told"),
    [
        ({"url": "https://traces.example/v1/traces"}, "location is required"),
        ({"username": "pk"}, "go together"),
        ({"content": True, "data_class": "local-only"}, "'public' or 'private'"),
        ({"headers": {"a": "b\nc: d"}}, "headers.a"),
    ],
)
def test_unsafe_settings_are_refused(given, told):
    with pytest.raises(ValidationError, match=told):
        Settings(monitoring={"traces": {"url": "http://127.0.0.1/v1/traces"} | given})
