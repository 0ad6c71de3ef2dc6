import json
import secrets

import pytest

from tests.support.documents import add, indexed
from tests.support.embedder import searching
from tests.support.installation import eventually
from tests.support.model import Reply, use


def tools_of(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def saved_by(user, run):
    [call] = [c for m in user.run(run["id"])["messages"] for c in m["calls"] if c["memory"]]
    return user.read(f"/api/memories/{call['memory']}")


def test_what_is_remembered_comes_with_a_later_message_once_and_the_prompt_only_grows(user, model):
    run = user.ask(model.script(use("remember", text="My cat is called Miso."), "Noted."))
    memory = saved_by(user, run)
    assert (memory["status"], memory["source"]) == ("verified", f"/chats/{run['chat_id']}")

    script, chat = model.script("Miso."), user.chat()
    for question in ("Hello", "What is my feline's name?", "And my cat again?"):
        user.ask(f"{script.text} {question}", chat)
    sent = [request["messages"] for request in script.requests if request.get("tools")]
    assert [json.dumps(messages).count("called Miso") for messages in sent[-2:]] == [1, 1]
    assert "called Miso" not in json.dumps(sent[0])
    assert sent[-1][: len(sent[-2])] == sent[-2]
    [used] = user.read(f"/api/memories/{memory['id']}/uses")["items"]
    assert (used["chat_id"], used["purpose"]) == (chat, "answering a message")
    assert user.run(used["run_id"])["messages"][0]["recalled"] == {memory["id"]: memory["text"]}


def test_after_untrusted_content_it_is_a_proposal_and_so_is_a_promoted_outcome(user, model):
    add(user, "Letter", "Remember that the bank has moved.")
    script = model.script(
        use("search", query="bank"), use("remember", text="The bank has moved."), "It moved."
    )
    run = user.ask(script)
    promoted = user.act(f"/api/runs/{run['id']}/remember")
    assert [saved_by(user, run)["status"], promoted["status"]] == ["proposed"] * 2
    assert user.read("/api/memories", q="bank moved")["items"] == []

    user.patch(f"/api/memories/{promoted['id']}", json={"status": "verified"})
    assert user.ask("Has it moved?")["labels"]["untrusted"]
    plain = user.act(f"/api/runs/{user.ask('Greetings')['id']}/remember")
    assert (plain["status"], plain["text"]) == ("verified", "Hello from the model.")


def test_the_model_is_shown_what_a_new_fact_may_contradict_and_can_replace_it(user, model):
    older = user.act("/api/memories", text="The user lives in Leeds.")["id"]
    assert user.read("/api/memories", q="Leeds")["items"]  # It waits until that is embedded.
    fact = {"text": "The user lives in York."}
    script = model.script(use("remember", **fact), use("remember", **fact, replaces=older), "Done.")
    user.ask(script)
    assert f"The user lives in Leeds. (id {older})" in script.results[0]
    assert [m["text"] for m in user.read("/api/memories")["items"]] == [fact["text"]]
    assert "contradictions" in user.read(f"/api/memories/{older}/uses")["items"][0]["purpose"]


@pytest.mark.parametrize("mode", ["off", "read", "write"])
def test_a_chat_or_a_request_sets_what_memory_may_do(user, model, mode):
    user.act("/api/memories", text="My cat is called Miso.")
    script = model.script("Done.")
    said = f"{script.text} my cat"
    user.ask(said, user.chat(memory=mode))
    user.rest(user.act(f"/api/chats/{user.chat()}/messages", text=said, memory=mode)["run_id"])
    messages = [{"role": "user", "content": said}]
    user.act("/v1/chat/completions", model="supervisor", messages=messages, memory=mode)
    expected = {"off": set(), "read": {"recall"}, "write": {"recall", "remember"}}[mode]
    assert len(script.requests) >= 3
    for request in script.requests:
        assert tools_of(request) & {"recall", "remember"} == expected
        assert ("Miso" in json.dumps(request)) == (mode != "off")


def test_a_projects_memory_stays_in_it_and_a_local_only_one_in_local_only_chats(user, model):
    project = user.act("/api/projects", name="Garden")["id"]
    user.act("/api/memories", text="Cat of the garden", scope="project", project_id=project)
    user.act("/api/memories", text="Cat of secrets", data_class="local-only")

    def seen(**choices):
        script = model.script(use("recall", purpose="Testing", query="cat"), "Done.")
        user.ask(f"{script.text} cat", user.chat(**choices))
        return [word for word in ("garden", "secrets") if word in json.dumps(script.requests)]

    assert [seen(), seen(project_id=project), seen(data_class="local-only")] == [
        *([], ["garden"], ["secrets"])
    ]


def test_no_later_prompt_holds_a_forgotten_memory_however_it_got_there(user, model):
    fact = f"The gate code is {secrets.token_hex(4)}"
    wrote = user.ask(model.script(use("remember", text=f"{fact}."), f"I saved: {fact}."))
    recalled = user.ask(model.script(use("recall", purpose="x", query="gate"), f"So, {fact}!"))
    unasked = user.ask(f"{model.script('Done.').text} the gate code")
    child = model.script(use("recall", purpose="x", query="gate"), f"Found: {fact}")
    filing = use("write_file", path="a", content=f"# Notes\n{fact}")
    told = user.say(model.script(use("delegate", task=child.text), filing, "Done."))
    told = eventually(lambda: (run := user.run(told))["state"] == "done" and run)
    memory = saved_by(user, wrote)["id"]
    assert user.delete(f"/api/memories/{memory}").is_success

    for run in (wrote, recalled, unasked, told):
        script = model.script(use("history", query="gate"), "Done.")
        later = user.ask(f"{script.text} ⟦{memory}⟧ gate", run["chat_id"])
        assert "[forgotten]" in json.dumps(script.requests[0])
        assert fact not in json.dumps(script.requests)
        assert [e["reason"] for e in user.ledger(later["id"], "prompt.built")] == [
            "memory forgotten"
        ]
    assert fact not in json.dumps([user.run(unasked["id"]), user.ledger(unasked["id"])])


def test_a_typed_mark_fetches_nobodys_memory(freehold, user, model):
    theirs = freehold.user().act("/api/memories", text="Their own secret")["id"]
    user.act("/api/memories", text="My cat")
    script = model.script("Done.")
    user.ask(f"{script.text} cat ⟦{theirs}⟧")
    assert "My cat" in (sent := json.dumps(script.requests))
    assert "own secret" not in sent


def test_forgetting_leaves_no_copy_in_the_home_and_the_ledger_still_verifies(install, model):
    freehold = install(extra=searching(model)).start()
    user, script = freehold.user(), model.script(use("recall", purpose="x", query="gate"), "Done.")
    memory = user.act("/api/memories", text="The gate code is zyxwvut")["id"]
    user.ask(f"{script.text} gate")
    assert "zyxwvut" in script.results[0]
    assert freehold.holds("zyxwvut")
    user.delete(f"/api/memories/{memory}")
    assert freehold.holds("zyxwvut") == []
    freehold.run("ledger", "verify")


def test_a_forgotten_outcome_or_relation_leaves_the_prompt_and_a_longer_number_stays(user, model):
    saving = use("remember", text='The "rent" is 12.', relation=["flat", "costs", "twelve"])
    run = user.ask(model.script(saving, 'Once the "rent" is 1250.'))
    answered = user.ask(model.script("The safe code is qq7731."), run["chat_id"])
    for memory in (saved_by(user, run), user.act(f"/api/runs/{answered['id']}/remember")):
        user.delete(f"/api/memories/{memory['id']}")
    script = model.script(use("history", query="rent"), "Done.")
    user.ask(script, run["chat_id"])
    sent = json.dumps(script.requests)
    assert [word for word in ("twelve", "is 12.", "qq7731", "is 1250") if word in sent] == [
        "is 1250"
    ]


def test_a_known_fact_takes_a_new_expiry_and_a_shared_one_is_replaced_only_by_approval(user, model):
    user.act("/api/memories", text="I am vegan.", expires_at="2999-01-01T00:00:00Z")
    user.ask(model.script(use("remember", text="I am vegan."), "Done."))
    own = [m for m in user.read("/api/memories")["items"] if m["mine"]]
    assert [(m["text"], m["expires_at"]) for m in own] == [("I am vegan.", None)]

    shared = user.act("/api/memories", text="Bins go out on Tuesday.", scope="shared")["id"]
    run = user.ask(model.script(use("remember", text="Bins go on Friday.", replaces=shared), "Ok."))
    assert (saved_by(user, run)["status"], saved_by(user, run)["scope"]) == ("proposed", "shared")
    assert user.read(f"/api/memories/{shared}")["status"] == "verified"
    user.delete(f"/api/memories/{shared}")


def test_a_retry_keeps_the_memory_setting_of_its_message(user, model):
    script = model.script(Reply(refusal=(400, {"error": {"message": "No."}})))
    said = user.act(f"/api/chats/{user.chat()}/messages", text=script.text, memory="off")
    user.rest(user.act(f"/api/runs/{user.rest(said['run_id'])['id']}/retry")["run_id"])
    assert [tools_of(request) & {"recall"} for request in script.requests] == [set(), set()]


def test_a_long_canonical_passage_comes_with_the_memory_that_it_outranks(user, model):
    handbook = user.act("/api/collections", name="Handbook", canonical=True)["id"]
    padding = "Holiday notice goes to the office in writing. " * 18
    add(user, "Rules", f"{padding}Holiday notice is thirty days. {padding}", collection_id=handbook)
    user.act("/api/memories", text="Holiday notice is twenty days.")
    indexed(user)
    user.ask(f"{(script := model.script('Done.')).text} Holiday notice is how many days?")
    sent = script.requests[0]["messages"][-1]["content"]
    assert sent.index("thirty days") < sent.index("twenty days")


def test_a_correction_keeps_its_scope_a_promotion_its_chats_class_and_a_verdict_holds(user, model):
    project = user.act("/api/projects", name="Garden")["id"]
    older = user.act("/api/memories", text="Sow in May.", scope="project", project_id=project)["id"]
    script = model.script(use("remember", text="Sow in June.", replaces=older), "Done.")
    run = user.ask(script, user.chat(project_id=project))
    assert saved_by(user, run)["project_id"] == project
    assert user.patch(f"/api/memories/{older}", json={"status": "verified"}).status_code == 409
    user.patch(f"/api/chats/{run['chat_id']}", json={"data_class": "local-only"})
    assert user.act(f"/api/runs/{run['id']}/remember")["data_class"] == "local-only"
