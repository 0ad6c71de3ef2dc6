import threading

import pytest

from tests.support.installation import error_of, free_port, on_one_database, table
from tests.support.model import Reply, chunk

CLOUD = 'location = "cloud"\nprice = { input = 1.0, output = 1.0 }\n'


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(refusal=(401, {"error": {"message": "Wrong key"}})), "answered 401: Wrong key"),
        (Reply(refusal=(200, {"hello": "world"})), "not a stream"),
        (Reply(refusal=(404, {"error": {"message": "No such model"}})), "No such model"),
        (Reply(refusal=(429, {"error": {"code": "insufficient_quota"}})), "insufficient_quota"),
        (Reply(refusal=(500, {"error": {"message": "Jinja Exception: roles"}})), "Jinja"),
        (Reply(refusal=(501, {"error": "Only embeddings"})), "Only embeddings"),
        (Reply(raw=[b"data: <html>\n\n"]), "not a chat chunk"),
        (Reply(raw=[chunk("stop")]), "replied with nothing"),
    ],
)
@on_one_database
def test_a_broken_reply_fails_the_run_with_its_cause(model, user, reply, cause):
    run = user.ask(model.script(reply))
    assert (run["state"], run["answer"]) == ("failed", None)
    assert cause in run["error"]


def test_a_dead_or_slow_server_is_named_and_the_message_is_kept(install, model):
    dead = f'[models.dead]\nurl = "http://127.0.0.1:{free_port()}/v1"\n'
    user = install(extra=f"first_token_timeout = 1\nstall_timeout = 0.3\n{dead}").start().user()
    run = user.ask("Remember this", user.chat(model="dead"))
    assert "The model dead at http://127.0.0.1" in run["deferred"]
    assert "cannot be reached" in run["deferred"]
    assert run["messages"][0]["text"] == "Remember this"
    never = threading.Event()
    assert "no first token within 1 s" in user.ask(model.script(Reply(hold=never)))["deferred"]
    assert "nothing more for 0.3 s" in user.ask(model.script(Reply("Hm", hold=never)))["deferred"]


def test_a_template_without_tools_gets_freeholds_own(install, own_model):
    own_model.pages["/props"] = {"chat_template_caps": {"supports_tools": False}}
    written = '{"name": "write_file", "arguments": {"path": "a", "content": "</tool_call> x"}}'
    script = own_model.script(f"One moment. <tool_call>{written}</tool_call>", "Written.")
    freehold = install(table(own_model)).start()
    run = freehold.user().ask(script)

    assert (freehold.workspace(run) / "a").read_text() == "</tool_call> x"
    assert [m["text"] for m in run["messages"][1:]] == ["One moment. ", "Written."]
    request = script.requests[1]
    assert "tools" not in request
    assert {message["role"] for message in request["messages"]} == {"system", "user", "assistant"}
    assert "- write_file: " in request["messages"][0]["content"]
    assert "Wrote 14 bytes" in request["messages"][-1]["content"]
    assert script.bodies[1].startswith(script.bodies[0].removesuffix(b"]}"))


def test_a_cloud_model_needs_a_grant_a_pick_and_a_data_class_that_allows_it(install, own_model):
    settings = table(own_model, "sky", CLOUD + 'groups = ["rich"]') + table(
        own_model, "closed", CLOUD
    )
    freehold = install(f'default_model = "sky"\n{settings}').start()
    member, rich = freehold.user(), freehold.user("members", "rich")
    refusals = [
        (member, {"model": "sky"}, "not granted"),
        (rich, {"model": "closed"}, "not granted"),
        (rich, {}, "only if you pick it"),
        (rich, {"model": "sky", "data_class": "local-only"}, "local-only"),
    ]
    for user, choices, cause in refusals:
        assert cause in error_of(user.post("/api/chats", json=choices), 403)
    alone = {"model": "sky", "messages": [{"role": "user", "content": "Hi"}]}
    assert "not granted" in error_of(member.post("/v1/chat/completions", json=alone), 403)
    assert not {"sky", "closed"} & {model["id"] for model in member.read("/v1/models")["data"]}
    assert own_model.requests == []

    for choices in ({"model": "sky"}, {"data_class": "public"}):
        assert rich.ask("Hi", rich.chat(**choices))["state"] == "done"
