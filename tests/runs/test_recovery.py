import threading
import time

from tests.support.installation import eventually
from tests.support.model import Reply, call, calls, shell


def test_an_interrupted_outward_effect_waits_for_a_person(install, model, outside, new_database):
    freehold = install(database=new_database()).start()
    user, runs = freehold.user(), {}
    for verdict in ("happened", "retry", "skip"):
        effect = outside.reach(verdict, then="; test -e again || { touch again; sleep 500; }")
        run = runs[verdict] = user.ask(model.script(calls(effect), "Done."))
        user.act(f"/api/decisions/{run['pending'][0]['id']}", verdict="approve")
        eventually((freehold.workspace(run) / "again").exists)

    for _ in range(2):
        freehold.crash()
        waiting = {verdict: user.rest(run["id"]) for verdict, run in runs.items()}
        assert {run["pending"][0]["kind"] for run in waiting.values()} == {"unknown_outcome"}
        assert outside.hits == {"happened": 1, "retry": 1, "skip": 1}
        assert all(run["labels"]["untrusted"] for run in waiting.values())

    ended = [user.decide(run, verdict) for verdict, run in waiting.items()]
    assert [run["messages"][1]["calls"][0]["status"] for run in ended] == ["ok", "ok", "skipped"]
    assert outside.hits == {"happened": 1, "retry": 2, "skip": 1}


def test_an_interrupted_command_is_reported_and_a_read_is_made_again(install, model):
    freehold = install().start()
    user = freehold.user()
    working = model.script(shell("echo once >> log; sleep 500", wait=500), "Noted.")
    reading = model.script(
        shell("sleep 500", wait=0),
        lambda request: calls(
            call("check_command", id=reading.results[0].split()[3].rstrip(":"), wait=500)
        ),
        "Noted.",
    )
    worked, read = user.run(user.say(working)), user.say(reading)
    eventually((freehold.workspace(worked) / "log").exists)
    eventually(lambda: "'check_command', 'arguments'" in str(user.run(read)["messages"]))
    eventually(lambda: user.run(read)["messages"][-1]["calls"][0]["status"] == "running")
    freehold.crash()

    assert user.rest(worked["id"])["answer"] == user.rest(read)["answer"] == "Noted."
    assert working.results[0].startswith("Interrupted")
    assert (freehold.workspace(worked) / "log").read_text() == "once\n"
    assert len(user.ledger(read, "call.started")) == 3
    assert "Freehold restarted" in reading.results[1]


def test_a_model_call_cut_by_a_crash_is_made_again(install, model):
    freehold = install().start()
    replies = iter([Reply("Lost words", hold=threading.Event()), "Whole answer."])
    user, script = freehold.user(), model.script(lambda request: next(replies))
    run_id = user.say(script)
    eventually(lambda: script.requests)
    freehold.crash()
    events = [(name, data.get("text")) for name, data, _ in user.events(run_id) if name != "ledger"]
    assert events[0] == ("reset", None)
    assert "".join(text for _, text in events[1:]) == "Whole answer."
    assert script.bodies[0] == script.bodies[1]


def test_three_fruitless_crashes_fail_a_run_and_restarts_do_not(install, model):
    freehold, hold = install().start(), threading.Event()
    user, script = freehold.user(), model.script(Reply("At last.", hold=hold))
    run_id = user.say(script)
    for count, end in enumerate([freehold.stop] * 3 + [freehold.kill] * 3, 1):
        eventually(lambda count=count: len(script.requests) == count)
        end()
        freehold.start()
    assert "crashed 3 times" in user.rest(run_id)["error"]
    hold.set()
    assert user.rest(user.act(f"/api/runs/{run_id}/retry")["run_id"])["answer"] == "At last."


def test_time_spent_down_is_not_working_time(install, model):
    freehold, hold = install(), threading.Event()
    freehold.write("agents/supervisor.md", "---\nmax_minutes: 0.1\n---\nHurry.")
    user, script = freehold.start().user(), model.script(Reply("In time.", hold=hold))
    run = user.run(user.say(script))
    eventually(lambda: script.requests)
    freehold.kill()
    time.sleep(6)
    hold.set()
    freehold.start()
    assert user.ask("Still there?", run["chat_id"])["state"] == "done"
