import json
import threading

import openai
import pytest

from tests.support.installation import eventually
from tests.support.model import Reply, call, calls, shell, use

LIMITS = "[subagents]\ndepth = 2\ncount = 3\nsteps = 6"
RULE = """forbid (principal, action, resource == Tool::"write_file")
when { context.agent == "narrow" };"""
NARROW = """---
tools: [delegate, write_file, read_file]
rules: '@reason("No reading.") forbid (principal, action, resource == Tool::"read_file");'
---
Delegate."""


def delegate(script, **more):
    return call("delegate", task=script.text, **more)


def ended(user, run):
    return eventually(lambda: (now := user.run(run["id"]))["state"] in ("done", "failed") and now)


def asking(user, run_id):
    return eventually(
        lambda: (now := user.run(run_id))["pending"] and now["state"] == "waiting" and now
    )


def test_a_child_gets_only_what_it_is_handed_and_its_decisions_surface_on_the_parent(
    user, model, outside
):
    child = model.script(use("ask_user", question="Which?"), calls(outside.reach("a")), "Found it.")
    parent = model.script(calls(delegate(child)), "Done.")
    run = asking(user, user.say(f"A private remark. {parent.text}"))
    assert "private remark" not in json.dumps(child.requests)
    assert (run["pending"][0]["question"], run["children"]) == (
        "Which?",
        [run["pending"][0]["run_id"]],
    )
    assert user.read(f"/api/chats/{run['chat_id']}")["waiting"]
    user.say("That one.", run["chat_id"])
    user.decide(asking(user, run["id"]), "approve")
    assert ended(user, run)["labels"]["untrusted"]
    assert child.results[0] == "That one."
    assert parent.results == [f"The subagent {run['children'][0]} answered:\nFound it."]


def test_cancelling_the_parent_cancels_its_children_at_every_depth(freehold, user, model):
    deepest = model.script(Reply("Working", hold=threading.Event()))
    middle = model.script(calls(call("shell", command="sleep 60", wait=0), delegate(deepest)))
    run_id = user.say(model.script(calls(delegate(middle))))
    eventually(lambda: deepest.requests)
    children = user.act(f"/api/runs/{run_id}/cancel")["children"]
    assert [user.run(child)["state"] for child in children] == ["cancelled"] * 2
    assert deepest.abandoned.wait(30)


def test_a_background_child_is_heard_even_if_the_model_forgets_it(user, model):
    hold = threading.Event()
    child = model.script(Reply("The answer.", hold=hold))
    parent = model.script(calls(delegate(child, background=True)), "Started.", "Now I know.")
    run = user.ask(parent)
    assert (run["state"], run["activity"]) == ("waiting", "waiting for a subagent")
    assert not user.read(f"/api/chats/{run['chat_id']}")["waiting"]
    hold.set()
    assert ended(user, run)["answer"] == "Now I know."
    assert "The answer." in parent.requests[-1]["messages"][-1]["content"]


def test_a_v1_client_is_kept_waiting_for_a_child_and_told_of_its_question(freehold, user, model):
    with openai.OpenAI(base_url=f"{freehold.url}/v1", api_key=user.key) as client:
        for reply, expected in (
            ("Hello.", "Done."),
            (use("ask_user", question="Which?"), "Which?"),
        ):
            said = [
                {
                    "role": "user",
                    "content": model.script(calls(delegate(model.script(reply))), "Done.").text,
                }
            ]
            assert (
                expected
                in client.chat.completions.create(model="supervisor", messages=said)
                .choices[0]
                .message.content
            )


@pytest.fixture(scope="module")
def site(install_for_module):
    site = install_for_module(LIMITS)
    site.write("agents/narrow.md", NARROW)
    site.write("policies/a.cedar", RULE)
    return site.start()


@pytest.mark.xdist_group("subagents")
class TestBounds:
    def test_depth(self, site, model):
        endless = model.script(
            lambda _: calls(delegate(endless)), lambda r: r["messages"][-1]["content"]
        )
        user = site.user()
        run = ended(user, user.ask(endless))
        assert len(run["children"]) == 2
        assert run["answer"].endswith("Subagents go only 2 deep. Do this part yourself.")

    def test_number(self, site, model):
        user, parent = (
            site.user(),
            model.script(calls(*[delegate(model.script("Hi."))] * 4), "Done."),
        )
        assert len(ended(user, user.ask(parent))["children"]) == 3
        assert parent.results[3] == "One request may have only 3 subagents."

    def test_budget(self, site, model):
        child = model.script(shell("true"))
        user, parent = site.user(), model.script(calls(*[delegate(child)] * 2), "Done.")
        ended(user, user.ask(parent))
        assert len(child.requests) == 6
        assert [text.endswith("have used their 6 steps.") for text in parent.results] == [True] * 2

    def test_authority(self, site, model):
        tried = (
            call("shell", command="true"),
            call("write_file", path="a", content=""),
            call("read_file", path="a"),
        )
        child, user = model.script(calls(*tried), "Done."), site.user()
        parent = model.script(calls(delegate(child, agent="supervisor")), "Done.")
        ended(user, user.ask(parent, user.chat(agent="narrow")))
        assert "no tool named 'shell'" in child.results[0]
        assert [result.partition(" Tell the")[0] for result in child.results[1:]] == [
            "Denied by policy. The rule a:1 stops it.",
            "Denied by policy. No reading.",
        ]

    def test_a_family_repeats_no_effect_across_a_crash(self, site, model, outside):
        user, reach = site.user(), outside.reach("a", "; true")
        reach = call("shell", **json.loads(reach[1]), hosts=["127.0.0.1"])
        parent = model.script(calls(reach, delegate(model.script(calls(reach), "No."))), "Done.")
        run = user.ask(parent)
        user.decide(run, "approve", standing={"scope": "chat"})
        assert "repeat" in asking(user, run["id"])["pending"][0]["rules"]
        site.crash()
        user.decide(asking(user, run["id"]), "deny")
        assert (len(ended(user, run)["children"]), outside.hits) == (1, {"a": 1})
