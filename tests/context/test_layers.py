import re
from datetime import UTC, datetime

from tests.support.installation import error_of
from tests.support.model import calls


def test_the_first_request_has_at_most_9_kb_of_instructions_and_tools(model, user):
    script = model.script("Hello.")
    user.ask(script)
    assert len(script.bodies[0]) <= 9000


def test_the_prefix_holds_through_a_new_time_instructions_and_a_restart(install, model, outside):
    freehold = install()
    freehold.environment["TZ"] = "UTC"
    freehold.write("instructions.md", "House rule one.")
    user = freehold.start().user()
    assert user.patch("/api/me", json={"guidance": "Call me Captain."}).json()["guidance"]
    first, second, third = (model.script(calls(outside.reach(n)), "Done.") for n in range(3))
    waiting = user.ask(first)
    system = first.requests[0]["messages"][0]["content"]
    assert re.fullmatch(
        r"House rule one\.\n\nYou are Freehold.*Call me Captain\.", system, re.DOTALL
    )
    assert str(datetime.now(UTC).year) in first.requests[0]["messages"][1]["content"]

    freehold.write("instructions.md", "House rule two.")
    freehold.environment["TZ"] = "LATE-5"
    freehold.crash()
    user.decide(waiting, "approve")
    for script in (second, third):
        user.decide(user.ask(script, waiting["chat_id"]), "approve")

    bodies = first.bodies + second.bodies + third.bodies
    assert all(bodies[n + 1].startswith(bodies[n].removesuffix(b"]}")) for n in range(5))
    told = second.requests[0]["messages"][-1]["content"]
    assert "House rule two." in told
    assert "LATE, " in told
    assert bodies[-1].count(b"House rule two.") == 1


def test_a_withdrawn_tool_leaves_the_prompt_by_a_recorded_rebuild(install, model):
    freehold = install().start()
    user, script = freehold.user(), model.script("Hello.")
    chat = user.ask("Before")["chat_id"]
    freehold.write("agents/supervisor.md", "---\ntools: [read_file]\n---\nOnly read.")
    freehold.crash()
    run = user.ask(script, chat)
    assert [tool["function"]["name"] for tool in script.requests[0]["tools"]] == ["read_file"]
    assert [built["reason"] for built in user.ledger(run["id"], "prompt.built")] == [
        "tool withdrawn"
    ]
    assert b"Before" in script.bodies[0]


def test_guidance_is_each_accounts_own_and_bounded(freehold, model, user):
    user.patch("/api/me", json={"guidance": "I am allergic to nuts."})
    script = model.script("Hello.")
    freehold.user().ask(script)
    assert b"nuts" not in script.bodies[0]
    assert "at most 4000" in error_of(user.patch("/api/me", json={"guidance": "x" * 4001}), 422)
