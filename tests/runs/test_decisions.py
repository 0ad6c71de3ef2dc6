from concurrent.futures import ThreadPoolExecutor

from tests.support.installation import error_of
from tests.support.model import Reply, call, calls, shell


def test_an_outward_call_waits_for_approval_and_marks_the_branch(model, user, outside):
    script = model.script(calls(outside.reach("mail")), "Sent.")
    run = user.ask(script)
    [asked] = run["pending"]
    assert (run["state"], asked["kind"], asked["rules"]) == ("waiting", "approval", ["outward"])
    assert asked["arguments"]["command"] == f"curl -sS {outside.url}/mail"
    assert not outside.hits
    assert run["labels"] == {
        "data_class": "private",
        "untrusted": False,
        "sources": [],
        "stores": [],
    }

    run = user.decide(run, "approve")
    assert (run["answer"], run["pending"], outside.hits) == ("Sent.", [], {"mail": 1})
    assert script.results == ["received\n[exit code 0]"]
    assert user.ask("And now?", run["chat_id"])["labels"]["untrusted"]


def test_a_denied_call_never_runs(model, user, outside):
    script = model.script(calls(outside.reach("mail")), "As you wish.")
    assert user.decide(user.ask(script), "deny")["answer"] == "As you wish."
    assert "refused" in script.results[0]
    assert not outside.hits


def test_of_concurrent_verdicts_exactly_one_wins(model, user, outside):
    run = user.ask(model.script(calls(outside.reach("mail")), "Done."))
    path, verdicts = f"/api/decisions/{run['pending'][0]['id']}", ["approve", "deny"] * 6
    with ThreadPoolExecutor(len(verdicts)) as pool:
        codes = list(pool.map(lambda v: user.post(path, json={"verdict": v}).status_code, verdicts))
    assert sorted(codes) == [200] + [409] * 11
    assert user.rest(run["id"])["state"] == "done"
    assert outside.hits["mail"] == (verdicts[codes.index(200)] == "approve")


def test_each_effect_happens_once_across_many_pauses(freehold, model, user, outside):
    turns = [calls(call("shell", command=f"echo {n} >> log"), outside.reach(n)) for n in range(4)]
    run = user.ask(model.script(*turns, "Done."))
    for _ in turns:
        run = user.decide(run, "approve")
    assert run["state"] == "done"
    assert (freehold.workspace(run) / "log").read_text() == "0\n1\n2\n3\n"
    assert outside.hits == dict.fromkeys("0123", 1)


def test_each_gated_call_of_a_turn_gets_its_own_decision_and_result(model, user, outside):
    script = model.script(calls(*map(outside.reach, "abca")), "Done.")
    run = user.ask(script)
    assert [asked["rules"] for asked in run["pending"]] == [["outward"]] * 3 + [
        ["outward", "repeat"]
    ]
    verdicts = zip(run["pending"], ["approve", "deny", "approve", "approve"], strict=True)
    for asked, verdict in reversed(list(verdicts)):
        assert not outside.hits
        user.act(f"/api/decisions/{asked['id']}", verdict=verdict)
    assert user.rest(run["id"])["state"] == "done"
    assert outside.hits == {"a": 2, "c": 1}
    assert ["received" in result for result in script.results] == [True, False, True, True]


def test_a_repeat_is_held_back_even_where_policy_allows_the_effect(install, model, outside):
    freehold = install()
    freehold.write("policies/open.cedar", '@id("outward") permit (principal, action, resource);')
    user, mail = freehold.start().user(), calls(outside.reach("digest"))
    replies = iter([Reply(refusal=(400, {"error": "Broken"})), mail])
    script = model.script(mail, shell("exit 7"), lambda request: next(replies), "Done.")

    failed = user.ask(script)
    assert (failed["state"], outside.hits) == ("failed", {"digest": 1})
    assert failed["messages"][-1]["calls"][0]["status"] == "error"
    retried = user.rest(user.act(f"/api/runs/{failed['id']}/retry")["run_id"])
    assert (retried["pending"][0]["rules"], outside.hits) == (["repeat"], {"digest": 1})


def test_policy_is_asked_again_after_an_approval(freehold, model, user, outside):
    script = model.script(calls(outside.reach("mail")), "Done.")
    run = user.ask(script)
    freehold.user(admin=True).put("/api/admin/groups/guests", json={"grants": ["model:main"]})
    freehold.sql("UPDATE accounts SET groups = '[\"guests\"]' WHERE name = :name", name=user.name)
    run = user.decide(run, "approve")
    assert user.ledger(run["id"], "call.finished")[0]["status"] == "denied"
    assert not outside.hits


def test_an_expired_approval_runs_nothing(install, model, outside):
    user = install(extra="[runs]\napproval_hours = 0.00001").start().user()
    script = model.script(calls(outside.reach("mail")), "Too late.")
    run = {"id": user.say(script)}
    (asked,) = user.ledger(run["id"], "decision.opened")
    late = user.post(f"/api/decisions/{asked['id']}", json={"verdict": "approve"})
    assert "expired" in error_of(late, 409)
    assert user.rest(run["id"])["answer"] == "Too late."
    assert not outside.hits


def test_a_question_waits_for_its_answer(model, user):
    asking = calls(call("ask_user", question="Which colour?"))
    script = model.script(asking, asking, "Done.")
    run = user.ask(script)
    [asked] = run["pending"]
    assert (asked["kind"], asked["question"]) == ("question", "Which colour?")
    path = f"/api/decisions/{asked['id']}"
    assert "takes an answer" in error_of(user.post(path, json={"verdict": "approve"}), 400)
    user.act(path, answer="Green")
    assert user.rest(run["id"])["state"] == "waiting"
    assert user.ask("Blue", run["chat_id"])["id"] == run["id"]
    assert script.results == ["Green", "Blue"]


def test_stopping_a_run_withdraws_its_decisions(model, user, outside):
    run = user.ask(model.script(calls(outside.reach("mail"))))
    assert user.act(f"/api/runs/{run['id']}/cancel")["pending"] == []
    late = user.post(f"/api/decisions/{run['pending'][0]['id']}", json={"verdict": "approve"})
    assert "already settled" in error_of(late, 409)
    assert not outside.hits
