"""The cloud lane: when a run may take it, and what it may spend there."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.embedder import searching
from tests.support.installation import OVER, error_of, eventually, table
from tests.support.model import Reply, ScriptedModel, call, shell, use

pytestmark = pytest.mark.xdist_group("cloud")

DOWN = Reply(refusal=(401, {"error": {"message": "Out of order"}}))
HELLO = [{"role": "user", "content": "Hi"}]


def paid(cloud, price="input = 1.0, output = 1000.0", caps=""):
    """By default, a reply of the greatest length costs ten cents."""
    terms = f'location = "cloud"\ngroups = ["members"]\nmax_output = 100\nprice = {{ {price} }}'
    return table(cloud, "sky", terms) + f'[cloud]\nescalate_to = ["sky"]\n{caps}\n'


def costing(tokens, **more):
    return Reply(
        usage={"prompt_tokens": 0, "completion_tokens": tokens}, **{"text": "Paid."} | more
    )


@pytest.fixture(scope="module")
def cloud(keep):
    return keep(ScriptedModel())


@pytest.fixture(scope="module")
def house(install_for_module, model, cloud):
    freehold = install_for_module(paid(cloud, caps="task_dollars = 0.25") + searching(model))
    freehold.write("agents/remote.md", "---\nneeds: {location: cloud}\ntools: [delegate]\n---\nHi.")
    return freehold.start()


@pytest.fixture
def user(house, cloud):
    cloud.requests.clear()
    cloud.otherwise = costing(10)
    return house.user()


def on_both(model, cloud, *replies):
    """A script for the local model. The cloud answers as it otherwise would."""
    script = model.script(*replies)
    cloud.adopt(script.text, lambda request: cloud.otherwise)
    return script


def test_a_failure_escalates_as_far_as_the_data_class_allows(user, model, cloud):
    script = on_both(model, cloud, DOWN)
    for choices in (
        {"data_class": "local-only"},
        {"model": "main"},
        {"needs": {"location": "local"}},
    ):
        assert "Out of order" in user.ask(script, user.chat(**choices))["error"]
    refused, approved = user.ask(script), user.ask(script)
    [asked] = refused["pending"]
    assert (asked["tool"], asked["arguments"]) == ("cloud", {"model": "sky"})
    assert "Out of order" in asked["reason"]
    assert "Out of order" in user.decide(refused, "deny")["error"]
    assert cloud.requests == []

    approved = user.decide(approved, "approve")
    public = user.ask(script, user.chat(data_class="public"))
    assert [(run["model"], run["answer"]) for run in (approved, public)] == [("sky", "Paid.")] * 2
    assert user.ask(model.script("Local."), approved["chat_id"])["model"] == "main"
    assert len(cloud.requests) == 2


def test_a_model_that_is_unsure_asks_and_a_refusal_leaves_the_work_to_it(user, model, cloud):
    script = on_both(model, cloud, use("escalate", reason="Too hard"), "My best.")
    kept = user.ask(script, user.chat(data_class="local-only"))
    assert "must stay on local models" in script.results[0]
    refused = user.decide(user.ask(script), "deny")
    assert [(run["model"], run["answer"]) for run in (kept, refused)] == [("main", "My best.")] * 2
    assert cloud.requests == []
    assert user.decide(user.ask(script), "approve")["answer"] == "Paid."
    steps = user.read(f"/api/runs/{refused['id']}/timeline")["items"]
    assert "Too hard" in next(step["detail"] for step in steps if step["kind"] == "route")


def test_data_that_turns_local_only_while_it_asks_does_not_follow_the_approval(user, model, cloud):
    run = user.ask(on_both(model, cloud, use("escalate", reason="Too hard"), "My best."))
    file = user.upload("a.txt", b"a", data_class="local-only")["id"]
    user.act(f"/api/chats/{run['chat_id']}/messages", files=[file])
    assert (user.decide(run, "approve")["model"], cloud.requests) == ("main", [])


def test_a_public_run_in_the_cloud_asks_once_a_subagent_has_read_something_private(
    user, model, cloud
):
    user.act("/api/memories", text="The gate code is 1234.")
    child = model.script(use("recall", purpose="x", query="gate code"), "It is 1234.")
    cloud.otherwise = costing(1, calls=[call("delegate", task=child.text), call("history")])
    run = user.say(
        on_both(model, cloud, use("escalate", reason="Too hard")), user.chat(data_class="public")
    )
    [asked] = eventually(lambda: user.run(run)["pending"])
    assert (asked["tool"], "1234" in json.dumps(cloud.requests)) == ("cloud", False)


def test_a_specialist_that_meets_a_cap_pays_for_no_part_twice(install, own_model):
    own_model.otherwise = costing(100, text=json.dumps({"summary": "Lines.", "points": []}))
    small = paid(own_model, caps="task_dollars = 0.35").replace(
        "max_output", "context = 12000\nmax_output"
    )
    user, document = install(small).start().user(), "".join(f"Line {n}.\n" for n in range(8000))
    consulting = use("consult", specialist="summariser", job="Sum up.", files=["a"])
    writing = shell("seq -f 'Line %g.' 0 7999 > a")
    script = own_model.script(
        *(costing(0, calls=step.calls) for step in (writing, consulting)), costing(0)
    )
    run, approved = user.say(script, user.chat(model="sky")), []

    def approve_until_done():
        for asked in (found := user.run(run))["pending"]:
            approved.append(user.act(f"/api/decisions/{asked['id']}", verdict="approve"))
        return found["state"] in OVER

    eventually(approve_until_done)
    read = (r["messages"][1]["content"] for r in own_model.requests if "response_format" in r)
    assert approved
    assert (
        "".join(part.partition("The material:\n")[2] for part in read)
        == f"[The file a]\n{document}"
    )


def test_an_agent_can_require_the_cloud(user):
    assert user.act("/api/preflight", agent="remote")["outcome"] == "ask"
    assert user.decide(user.ask("Hi", user.chat(agent="remote")), "approve")["model"] == "sky"
    kept = user.post("/api/chats", json={"agent": "remote", "data_class": "local-only"})
    assert "local-only" in error_of(kept, 403)


def test_no_run_escalates_until_a_lane_is_set(install, own_model, cloud):
    cloud.requests.clear()
    user = install(table(own_model) + paid(cloud).partition("[cloud]")[0]).start().user()
    own_model.otherwise = DOWN
    assert user.ask("Hi", user.chat(data_class="public"))["state"] == "failed"
    assert (cloud.requests, "escalate" in json.dumps(own_model.requests)) == ([], False)


def test_a_task_with_its_subagents_stops_at_its_cap_until_that_is_raised(user, cloud):
    child = cloud.script(costing(100))
    script = cloud.script(costing(100, calls=use("delegate", task=child.text).calls), costing(100))
    run = user.ask(script, user.chat(model="sky"))
    [asked] = run["pending"] or eventually(lambda: user.run(run["id"])["pending"])
    assert "cap on cloud models is $0.25. $0.20 is used" in asked["reason"]
    assert (asked["arguments"]["dollars"], len(cloud.requests)) == (0.5, 2)
    assert user.decide(user.run(run["id"]), "approve")["state"] == "done"

    user.delete(f"/api/chats/{run['chat_id']}")
    report = user.read("/api/usage/report", by="agent")
    assert [(g["name"], g["calls"], g["dollars"]) for g in report["groups"]] == [
        ("supervisor", 3, 0.3)
    ]
    assert report["projected_dollars"] >= report["month_dollars"] == report["today_dollars"] == 0.3


@pytest.mark.parametrize("quota", [{"dollars_per_day": 0.15}, {"tokens_per_day": 25_000}])
def test_a_persons_quota_holds_a_run_until_it_has_room(house, user, cloud, quota):
    admin, path = house.user(admin=True), f"/api/admin/accounts/{user.read('/api/me')['id']}"
    cloud.otherwise = Reply("Paid.", usage={"prompt_tokens": 24_000, "completion_tokens": 76})
    user.act("/v1/chat/completions", model="sky", messages=HELLO)
    admin.patch(path, json=quota)
    alone = user.post("/v1/chat/completions", json={"model": "sky", "messages": HELLO})
    assert "Your daily quota" in error_of(alone, 429)
    stopped, waiting = (user.ask("Hi", user.chat(model="sky")) for _ in range(2))
    assert user.decide(stopped, "deny")["state"] == "failed"
    assert "Your daily quota" in user.decide(waiting, "approve")["deferred"]
    assert len(cloud.requests) == 1

    admin.patch(path, json=dict.fromkeys(quota))
    assert user.rest(waiting["id"])["answer"] == "Paid."
    admin.patch(path, json=dict.fromkeys(quota, 0))
    assert "An admin can raise that" in user.ask("Hi", user.chat(model="sky"))["error"]
    everyone = {g["name"]: g["dollars"] for g in admin.read("/api/admin/usage")["groups"]}
    assert everyone[user.name] == 0.2
    assert [g["name"] for g in user.read("/api/usage/report", by="person")["groups"]] == [user.name]


def test_a_refusal_is_free_and_a_stopped_or_uncounted_call_costs_the_most_it_could(user, cloud):
    def spent():
        return user.read("/api/usage/report")["today_dollars"]

    user.ask(cloud.script(DOWN), user.chat(model="sky"))
    assert spent() == 0
    user.ask(cloud.script(Reply("Hm", usage={})), user.chat(model="sky"))
    assert 0.1 < spent() < 0.12
    run = user.say(
        script := cloud.script(Reply("Hm", hold=threading.Event())), user.chat(model="sky")
    )
    eventually(lambda: script.requests)
    user.post(f"/api/runs/{run}/cancel")
    assert 0.2 < eventually(lambda: spent() > 0.2 and spent()) < 0.24


def zone_in_which(seconds_to_midnight):
    """A value of TZ that puts the next midnight so far off, and keeps the date that UTC has."""
    offset = int(time.time()) % 86400 + seconds_to_midnight - 86400
    hours, rest = divmod(abs(offset), 3600)
    return f"XXX{'-' * (offset < 0)}{hours}:{rest // 60:02}:{rest % 60:02}"


def test_fifty_runs_never_pass_a_cap_across_a_crash_and_midnight(
    install, model, own_model, new_database
):
    cloud, hold, billed = own_model, threading.Event(), []

    def reply(request):  # The provider charges for each request, whether or not it is read.
        billed.append(time.time())
        return costing(100, hold=hold if len(billed) > 4 else None)

    cloud.otherwise = reply
    caps = "day_dollars = 2.0\nagent_dollars = 1.2"
    freehold = install(
        extra=paid(cloud, "input = 0.0, output = 1000.0", caps), database=new_database()
    )
    freehold.write("agents/other.md", "Be brief.")
    freehold.environment["TZ"] = zone_in_which(3600)
    user = freehold.start().user()
    chats = [user.chat(model="sky", agent=agent) for agent in ["supervisor", "other"] * 25]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda chat: user.say("Hello", chat), chats))
    eventually(lambda: len(billed) >= 12)
    freehold.kill()
    hold.set()
    freehold.start()

    def runs_at_rest():
        runs = user.read("/api/runs", limit=100)["items"]
        return all(run["state"] in (*OVER, "waiting") for run in runs) and runs

    for run in eventually(runs_at_rest):
        for asked in run["pending"]:
            user.act(f"/api/decisions/{asked['id']}", verdict="approve")
    done = sum(run["state"] == "done" for run in eventually(runs_at_rest))
    first_day, today = len(billed), user.read("/api/usage/report", by="agent")
    assert done < first_day <= 20
    assert today["today_dollars"] == 2.0
    assert max(group["dollars"] for group in today["groups"]) <= 1.2

    freehold.stop()
    freehold.environment["TZ"], midnight = zone_in_which(8), int(time.time()) + 8
    freehold.start()
    eventually(lambda: len(billed) >= first_day + 20)
    runs = eventually(runs_at_rest)
    assert len(billed) == first_day + 20
    assert min(billed[first_day:]) >= midnight - 1
    assert sum(bool(run["deferred"]) for run in runs) == 50 - done - 20
