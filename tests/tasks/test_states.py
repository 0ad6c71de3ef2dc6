import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from freehold.accounts import groups, people, tokens
from tests.support.installation import error_of
from tests.support.model import Reply, call, calls, shell, use
from tests.support.tasks import REPORT, rested, reviewed, steer, submit


def test_twenty_submissions_start_two_and_an_answer_waits_its_turn(install, model, new_database):
    freehold = install(database=new_database()).start()
    user, hold = freehold.user(), threading.Event()
    asking = model.script(use("ask_user", question="Which?"), REPORT)
    blocked, ready = (rested(user, submit(user, s)) for s in (asking, model.script(REPORT)))
    assert (blocked["state"], ready["state"]) == ("blocked", "ready_for_review")

    slow = model.script(Reply(calls=REPORT.calls, hold=hold))
    with ThreadPoolExecutor(20) as pool:
        replies = [
            *pool.map(lambda _: user.post("/api/tasks", json={"objective": slow.text}), range(20))
        ]
    assert sorted(reply.status_code for reply in replies) == [200] * 2 + [429] * 18
    assert "busy" in error_of(max(replies, key=lambda reply: reply.status_code), 429)
    assert len(user.read("/api/chats")["items"]) == 4

    for task in (blocked, ready):
        kept = user.act(f"/api/tasks/{task['id']}/steer", text="This one.")
        assert (kept["state"], kept["waiting_for_slot"], kept["pending"]) == ("blocked", True, [])
    freehold.crash()
    first, second = (reply.json() for reply in replies if reply.is_success)
    assert user.read("/api/tasks/options")["running"] == 2
    assert len(asking.requests) == 1
    user.act(f"/api/tasks/{first['id']}/cancel")
    assert [rested(user, task)["state"] for task in (blocked, ready)] == ["ready_for_review"] * 2
    assert asking.results == ["This one."]
    assert user.delete(f"/api/chats/{second['id']}").is_success
    assert user.read("/api/tasks/options")["running"] == 0
    hold.set()


@pytest.fixture(scope="module")
def site(install_for_module):
    site = install_for_module('[tasks]\nslots = 20\naccounts = { boss = "worker", chief = "boss" }')
    site.write("agents/short.md", "---\ntools: [shell]\nmax_steps: 1\n---\nBe quick.")
    return site.start()


@pytest.fixture
def user(site):
    return site.user()


pytestmark = pytest.mark.xdist_group("task states")


def test_a_task_that_stops_without_a_report_is_not_ready_and_can_be_sent_back(user, model):
    task = rested(user, submit(user, model.script("All done, I think.")))
    assert (task["state"], task["result"]) == ("interrupted", None)
    assert "All done, I think." in task["error"]
    assert error_of(user.post(f"/api/tasks/{task['id']}/accept"), 409)
    halted = rested(user, submit(user, model.script(shell("true")), agent="short"))
    failed = rested(user, submit(user, model.script(Reply(refusal=(400, {"error": "No."})))))
    assert (halted["state"], failed["state"]) == ("interrupted", "failed")

    again = steer(
        user, task, model.script(use("write_file", path="a/b.txt", content="abc"), REPORT)
    )
    assert (again["state"], again["chat_id"]) == ("ready_for_review", task["chat_id"])
    assert [(f["path"], f["size"]) for f in again["evidence"]["files"]] == [("a/b.txt", 3)]
    assert user.act(f"/api/tasks/{task['id']}/accept")["state"] == "accepted"
    for path in (f"/api/tasks/{task['id']}/steer", f"/api/chats/{task['id']}/messages"):
        assert "accepted" in error_of(user.post(path, json={"text": "More."}), 409)


def test_a_report_is_refused_while_a_command_or_a_subagent_is_uncollected(user, model):
    def check(request):
        started = next(
            m["content"] for m in request["messages"] if "running as" in str(m["content"])
        )
        return calls(
            call("shell", command="touch go"), call("check_command", id=started.split()[3][:8])
        )

    script = model.script(
        shell("until [ -e go ]; do sleep 0.02; done; exit 3", wait=0),
        *(REPORT, check),
        use("delegate", task=model.script("Helped.").text, background=True),
        *(REPORT, use("collect")),
        calls(*REPORT.calls, call("write_file", path="late", content="")),
        REPORT,
    )
    task = rested(user, submit(user, script))
    refusals = [text for text in script.results if text.startswith("Refused")]
    assert [text.split()[1:3] for text in refusals] == [
        ["the", "command"],
        ["the", "subagent"],
        ["report", "must"],
    ]
    assert [command["exit_code"] for command in task["evidence"]["commands"]] == [3, 0]


def test_findings_in_the_third_review_stop_the_task_and_ask_the_owner(user, model):
    script, reviews = reviewed(model, [REPORT], [["One."], ["Two."], ["Three."], ["Four."], "Hmm."])
    task = rested(user, submit(user, script, review=True))
    assert (task["state"], len(reviews)) == ("blocked", 3)
    assert all(part in task["question"] for part in ("Three.", "design"))

    task = steer(user, task, "Use a table.")
    assert "You are told: Use a table." in json.dumps(script.requests[-2])
    assert (task["state"], task["question"][:34]) == (
        "blocked",
        "The reviewer gave no verdict. Hmm.",
    )
    task = steer(user, task, "Ready.")
    assert task["state"] == "ready_for_review"
    assert [review["cycle"] for review in task["reviews"]] == [1, 2, 3, 1, 2]


def test_a_supervisors_key_answers_and_neither_approves_nor_accepts(site, user, model, outside):
    supervisor = site.client(user.act("/api/keys", name="Coder", scopes=["tasks"])["key"])
    elsewhere = user.ask(model.script(calls(outside.reach("own")), "Done."))
    user.decide(elsewhere, "approve", standing={"scope": "always", "pin": []})
    outside.hits.clear()
    wanted = calls(call("library", action="list"), outside.reach("a"))
    script = model.script(use("ask_user", question="May I?"), wanted, REPORT)
    task = steer(supervisor, rested(supervisor, submit(supervisor, script)), "Yes.")
    approval = f"/api/decisions/{task['pending'][0]['id']}"
    assert error_of(supervisor.post(approval, json={"verdict": "approve"}), 403)
    assert (steer(supervisor, task, "approve")["state"], outside.hits) == ("blocked", {})
    user.act(approval, verdict="approve", standing={"scope": "chat"})
    assert rested(supervisor, task)["state"] == "ready_for_review"
    assert script.results[1].startswith("Denied")
    assert "accept" in error_of(supervisor.post(f"/api/tasks/{task['id']}/accept"), 403)

    # Sent back, it is still one request, so even a standing approval does not repeat the effect.
    again = steer(supervisor, task, model.script(calls(outside.reach("a")), REPORT))
    assert "repeat" in again["pending"][0]["rules"]


def test_a_task_can_have_only_the_authority_of_a_dedicated_account(site, model):
    with site.transaction() as tx:
        boss, chief = (
            tokens.issue(tx, "key", people.add(tx, n, admin=True).id) for n in ("boss", "chief")
        )
        people.add(tx, "worker", groups=["workers"])
        groups.put(tx, "workers", ["workspace", "model:main"])
    boss, script = site.client(boss), model.script(use("library", action="list"), REPORT)
    task = rested(boss, submit(boss, script))
    assert (task["state"], task["assignment"]["account"]) == ("ready_for_review", "worker")
    assert script.results[0].startswith("Denied")
    assert boss.ledger(task["run_id"], "call.judged")[0]["facts"]["owner"] == "worker"
    assert "no admin" in error_of(
        site.client(chief).post("/api/tasks", json={"objective": "x"}), 403
    )
    assert "tasks" in error_of(
        site.user("workers").post("/api/tasks", json={"objective": "x"}), 403
    )


def test_the_command_line_does_the_same(site, user, model):
    def task(*words, expect=0):
        return site.run("task", *words, "--user", user.name, expect=expect).stdout

    script = model.script(use("ask_user", question="Which?"), shell("exit 2"), REPORT)
    task_id = task("submit", script.text).strip()
    assert "Question: Which?" in task("wait", task_id)
    task("steer", task_id, "That.")
    assert "[exit 2] exit 2" in task("wait", task_id)
    assert json.loads(task("accept", task_id, "--json"))["state"] == "accepted"
    site.environment |= {"FREEHOLD_KEY": user.key, "FREEHOLD_URL": site.url}
    try:
        assert site.run("task", "list").stdout == f"{task_id}  accepted  {script.text}\n"
    finally:
        del site.environment["FREEHOLD_KEY"]
