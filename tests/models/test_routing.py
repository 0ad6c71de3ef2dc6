"""Which model a run gets, whose turn it is, and what the host mode allows."""

import json
import threading

import pytest

from tests.support.installation import error_of, eventually, table
from tests.support.model import Reply, ScriptedModel, shell
from tests.support.tasks import REPORT, rested, submit

pytestmark = pytest.mark.xdist_group("routing")

DOWN = Reply(refusal=(401, {"error": {"message": "Not today"}}))


@pytest.fixture(scope="module")
def house(install_for_module, keep):
    other = keep(ScriptedModel())
    other.pages["/v1/models"] = {"data": [{"id": "any", "max_model_len": 100_000}]}
    freehold = install_for_module(
        "parallel = 1\ncontext = 20000\n"
        + table(other, "coder", 'capabilities = ["code"]\ncontext = 20000')
        + table(other, "slow", 'latency = "background"')
        + table(other, "theirs", 'capabilities = ["vision"]\ngroups = ["others"]')
    )
    freehold.write("agents/coding.md", "---\nneeds: {capability: code}\n---\nWrite code.")
    return freehold.start()


@pytest.mark.parametrize(
    ("asked", "chosen", "reason"),
    [
        ({}, "main", "It is the default"),
        ({"agent": "coding"}, "coder", "first that fits"),
        ({"needs": {"context": 50_000, "latency": "background"}}, "slow", "first that fits"),
        ({"needs": {"context": 50_000}}, None, "main has a window of 20000"),
        ({"needs": {"capability": "vision"}}, None, "lacks the capability vision"),
        ({"needs": {"location": "cloud"}}, None, "No model of yours"),
        ({"model": "slow"}, "slow", "You picked it"),
        ({"agent": "coding", "model": "main"}, None, "lacks the capability code"),
        ({"agent": "coding", "needs": {"tools": ["shell"]}}, None, "needs the tool shell"),
    ],
)
def test_preflight_says_what_then_happens(house, asked, chosen, reason):
    route = (user := house.user()).act("/api/preflight", **asked)
    assert (route["outcome"], route["model"]) == ("use" if chosen else "refuse", chosen)
    assert reason in route["reason"]
    assert "theirs" not in json.dumps(route)
    if (chat := user.post("/api/chats", json=asked)).is_success:
        run = user.ask("Hello", chat.json()["id"])
        assert run["model"] == chosen if chosen else reason in run["error"]
    else:
        assert reason in error_of(chat, 403)


def test_a_request_recalls_only_from_the_scopes_that_it_states(user, model):
    project = user.act("/api/projects", name="Garden")["id"]
    user.act("/api/memories", text="Cat of the garden", scope="project", project_id=project)
    user.act("/api/memories", text="Cat of my own")
    script = model.script("Done.")
    user.ask(f"{script.text} cat", user.chat(project_id=project, needs={"memory": ["project"]}))
    assert [word for word in ("garden", "my own") if word in json.dumps(script.requests)] == [
        "garden"
    ]


def test_an_unpicked_chat_fails_over_and_stays_where_its_prefix_is(install, own_model, keep):
    spare = keep(ScriptedModel())
    freehold = install(table(own_model) + table(spare, "spare")).start()
    user, own_model.otherwise = freehold.user(), DOWN
    assert "Not today" in user.ask("Hello", user.chat(model="main"))["error"]
    assert spare.requests == []

    freehold.crash()
    moved = user.ask("Hello")
    assert (moved["state"], moved["model"]) == ("done", "spare")
    assert "Not today" in user.ledger(moved["id"], "model.routed")[0]["reason"]
    asked = len(own_model.requests)
    assert (user.ask("Hello")["model"], len(own_model.requests)) == ("spare", asked)

    own_model.otherwise = "Back."
    freehold.crash()
    assert [user.ask("Hi", chat)["model"] for chat in (moved["chat_id"], None)] == ["spare", "main"]
    freehold.run("model", "use", "spare")
    assert user.ask("Hi")["model"] == "spare"


def test_someone_who_waits_goes_first_for_a_whole_turn_and_people_take_turns(house, model):
    greedy, modest, order, hold = house.user(), house.user(), [], threading.Event()

    def begin(user, name, *replies, **needs):
        noted = [lambda _, reply=reply: order.append(name) or reply for reply in replies]
        return user, user.say(model.script(*noted), user.chat(needs=needs))

    runs = [begin(greedy, "first", Reply("Hm", hold=hold), latency="background")]
    eventually(lambda: order)
    for user, name in [(greedy, "greedy")] * 3 + [(modest, "modest")]:
        runs.append(begin(user, name, "Done.", latency="background"))
    runs.append(begin(greedy, "waiting", shell("sleep 0.3"), "Done."))
    eventually(lambda: greedy.read("/api/models/main")["calls_waiting"] == 5)
    hold.set()
    assert {user.rest(run)["state"] for user, run in runs} == {"done"}
    assert order == ["first", "waiting", "waiting", "modest", "greedy", "greedy", "greedy"]


def test_a_background_step_gives_way_between_its_calls(house, model):
    user, order, arrived = house.user(), [], threading.Event()

    def busy_until_someone_comes(request):
        order.append("background")
        return "Done." if arrived.is_set() else Reply(refusal=(503, {"error": {"message": "Busy"}}))

    run = user.say(
        model.script(busy_until_someone_comes), user.chat(needs={"latency": "background"})
    )
    eventually(lambda: order)
    user.ask(model.script(lambda _: arrived.set() or order.append("waiting") or "Done."))
    assert (user.rest(run)["state"], order[-2:]) == ("done", ["waiting", "background"])


def test_background_runs_never_take_the_last_worker(install, model):
    user, hold = install(extra="[runs]\nconcurrency = 1").start().user(), threading.Event()
    script = model.script(Reply("Hm", hold=hold))
    user.say(script, user.chat(needs={"latency": "background"}))
    eventually(lambda: script.requests)
    assert user.ask("Hello")["state"] == "done"
    hold.set()


def test_a_mode_defers_background_work_at_once_and_it_goes_on_later(install, model, new_database):
    freehold = install(database=new_database()).start()
    user, admin, hold = freehold.user(), freehold.user(admin=True), threading.Event()
    script = model.script(shell("echo once >> count"), Reply(calls=REPORT.calls, hold=hold))
    task = submit(user, script)
    eventually(lambda: len(script.requests) == 2)
    assert freehold.run("mode", "desktop").stdout == "desktop\n"

    def deferred():
        return user.read(f"/api/tasks/{task['id']}")["deferred"]

    assert "desktop does not allow background work" in eventually(deferred)
    assert script.abandoned.wait(60)
    assert user.ask("Hello")["state"] == "done"
    assert user.act("/api/preflight", needs={"latency": "background"})["outcome"] == "defer"
    hold.set()
    freehold.crash()
    eventually(deferred)
    assert (user.read(f"/api/tasks/{task['id']}")["state"], len(script.requests)) == ("running", 2)

    agent = freehold.client(user.act("/api/keys", name="k", scopes=["tasks"])["key"])
    urgent = submit(agent, model.script(REPORT), needs={"latency": "interactive"})
    eventually(lambda: agent.read(f"/api/tasks/{urgent['id']}")["deferred"])
    supervisor = admin.act("/api/keys", name="k", scopes=["admin", "tasks"])["key"]
    for caller in (user, freehold.client(supervisor)):
        assert caller.patch("/api/admin/host", json={"mode": "compute"}).status_code == 403
    assert admin.patch("/api/admin/host", json={"mode": "compute"}).json()["mode"] == "compute"
    assert rested(user, task)["state"] == "ready_for_review"
    assert (freehold.workspace(task) / "count").read_text() == "once\n"


def test_a_mode_bounds_the_calls_on_this_machine(install, own_model):
    freehold, hold = install(table(own_model) + table(own_model, "second")), threading.Event()
    freehold.run("mode", "desktop")
    user, own_model.otherwise = freehold.start().user(), Reply("Hm", hold=hold)
    runs = [user.say("Hello", user.chat(model=name)) for name in ("main", "second")]
    eventually(lambda: sum(m["calls_waiting"] for m in user.read("/api/models")["items"]))
    freehold.run("mode", "compute")
    eventually(lambda: len(own_model.requests) == 2)
    hold.set()
    assert [user.rest(run)["state"] for run in runs] == ["done"] * 2
