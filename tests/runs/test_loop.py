import threading

import psutil

from tests.support.installation import error_of, eventually, on_one_database
from tests.support.model import Reply, call, calls, shell


def test_an_answer_is_saved_in_its_chat(model, user):
    script = model.script(Reply("Paris, of course.", reasoning="A capital."))
    run = user.ask(script)
    assert (run["state"], run["answer"], run["error"]) == ("done", "Paris, of course.", None)
    messages = user.read(f"/api/chats/{run['chat_id']}")["messages"]["items"]
    assert [(m["role"], m["text"], m["reasoning"]) for m in messages] == [
        ("user", script.text, ""),
        ("assistant", "Paris, of course.", "A capital."),
    ]


def test_the_calls_of_one_turn_run_in_order(model, user):
    script = model.script(
        calls(
            call("write_file", path="notes/a.txt", content="one two"),
            call("edit_file", path="notes/a.txt", old="two", new="three"),
            call("shell", command="tr a-z A-Z < notes/a.txt"),
        ),
        calls(call("read_file", path="notes/a.txt")),
        "Done.",
    )
    assert user.ask(script)["answer"] == "Done."
    assert script.results[2:] == ["ONE THREE\n[exit code 0]", "one three"]
    ids = [m["tool_call_id"] for m in script.requests[-1]["messages"] if m["role"] == "tool"]
    assert len(set(ids)) == 4


def test_each_request_starts_with_the_one_before_and_can_be_made_again(model, user, outside):
    first = model.script(calls(outside.reach("a")), shell("echo ü"), "First.")
    run = user.decide(user.ask(first), "approve")
    second = model.script(Reply(refusal=(400, {"error": "no"})))
    third = model.script("Third.")
    runs = [run, user.ask(second, run["chat_id"]), user.ask(third, run["chat_id"])]

    bodies = first.bodies + second.bodies + third.bodies
    assert len(bodies) == 5
    for earlier, later in zip(bodies, bodies[1:], strict=False):  # noqa: RUF007
        assert later.startswith(earlier.removesuffix(b"]}"))
    roles = [message["role"] for message in third.requests[0]["messages"]]
    assert roles == ["system", "user", *["assistant", "tool"] * 2, *["assistant", "user"] * 2]
    assert bodies == [
        user.get(f"/api/runs/{run['id']}/requests/{event['seq']}").content
        for run in runs
        for event in user.ledger(run["id"])
        if event["type"] == "model.requested"
    ]


def test_a_message_in_mid_run_steers_that_run(model, user):
    hold, chat = threading.Event(), user.chat()
    script = model.script(Reply("In English.", hold=hold), "Auf Deutsch.")
    run_id = user.say(script, chat)
    eventually(lambda: script.requests)
    assert user.say("In German, please.", chat) == run_id
    hold.set()
    run = user.rest(run_id)
    assert run["answer"] == "Auf Deutsch."
    assert "In German, please." in script.requests[1]["messages"][-1]["content"]
    assert [m["role"] for m in run["messages"]] == ["user", "assistant"] * 2


def test_steering_never_comes_between_a_call_and_its_result(model, user, outside):
    script = model.script(calls(outside.reach("a")), "Done.")
    run = user.ask(script)
    user.say("Be quick.", run["chat_id"])
    assert user.decide(run, "approve")["state"] == "done"
    roles = [message["role"] for message in script.requests[1]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_stop_closes_the_models_connection_and_starts_no_tool(freehold, model, user):
    writing = [call("write_file", path="late", content="")]
    script = model.script(Reply("So far", calls=writing, hold=threading.Event()))
    run_id, seen = user.say(script), ""
    for name, data, _ in user.events(run_id):
        seen += data["text"] if name == "token" else ""
        if name == "token" and seen == "So far":
            user.act(f"/api/runs/{run_id}/cancel")
    assert script.abandoned.wait(60)
    run = user.run(run_id)
    assert (run["state"], run["messages"][-1]["text"]) == ("cancelled", "So far")
    assert not (freehold.workspace(run) / "late").exists()
    assert user.ask(model.script("Next."), run["chat_id"])["answer"] == "Next."


def test_stop_kills_the_command_and_skips_the_calls_after_it(freehold, model, user):
    script = model.script(
        calls(call("shell", command="touch began; sleep 500"), call("shell", command="touch late"))
    )
    run = user.run(user.say(script))
    eventually((freehold.workspace(run) / "began").exists)
    sandbox = psutil.Process(freehold.process.pid).children(recursive=True)
    user.act(f"/api/runs/{run['id']}/cancel")
    eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in sandbox))
    finished = user.ledger(run["id"], "call.finished")
    assert [event["status"] for event in finished] == ["interrupted", "skipped"]
    assert not (freehold.workspace(run) / "late").exists()


@on_one_database
def test_a_run_halts_at_its_step_limit(model, user):
    script = model.script(shell("true"))
    run = user.ask(script, user.chat(agent="brief"))
    assert (run["state"], len(script.requests)) == ("failed", 3)
    assert "limit of 3 steps" in run["error"]


def test_a_run_halts_at_its_time_limit(model, user):
    run = user.ask(model.script(shell("sleep 500", wait=500)), user.chat(agent="hasty"))
    assert run["state"] == "failed"
    assert "time limit" in run["error"]


@on_one_database
def test_a_run_halts_when_the_model_repeats_a_failing_call(model, user):
    script = model.script(calls(call("read_file", path="missing")))
    run = user.ask(script)
    assert (run["state"], len(script.requests)) == ("failed", 3)
    assert "repeated a failing call to read_file" in run["error"]


@on_one_database
def test_a_failing_check_may_be_repeated_between_fixes(model, user):
    script = model.script(*[shell("false"), shell("true")] * 4, "Gave it my best.")
    assert user.ask(script)["state"] == "done"


@on_one_database
def test_an_answer_cut_by_the_output_limit_says_so(model, user):
    run = user.ask(model.script(Reply("Once upon a", finish="length")))
    assert (run["state"], run["answer"], run["truncated"]) == ("done", "Once upon a", True)


def test_only_a_failed_run_at_the_end_of_a_chat_can_be_retried(model, user):
    replies = iter([Reply(refusal=(400, {"error": {"message": "Bad day"}})), "Better."])
    failed = user.ask(model.script(lambda request: next(replies)))
    assert "Bad day" in failed["error"]
    retried = user.rest(user.act(f"/api/runs/{failed['id']}/retry")["run_id"])
    assert retried["answer"] == "Better."
    for run in (failed, retried):
        assert "Only a failed run" in error_of(user.post(f"/api/runs/{run['id']}/retry"), 409)


def test_runs_past_the_concurrency_limit_queue_and_waiting_runs_hold_no_slot(
    install, model, outside
):
    user = install(extra="[runs]\nconcurrency = 1").start().user()
    waiting = [user.ask(model.script(calls(outside.reach("a")), "Done.")) for _ in range(3)]
    assert {run["state"] for run in waiting} == {"waiting"}
    hold = threading.Event()
    busy = model.script(Reply("Slow.", hold=hold))
    user.say(busy)
    eventually(lambda: busy.requests)
    queued = user.say("Hello")
    assert user.run(queued)["state"] == "queued"
    hold.set()
    assert user.rest(queued)["state"] == "done"


def test_a_command_that_is_stopped_as_it_starts_has_no_later_effect(freehold, model, user):
    script, workspaces = model.script(shell("sleep 1; touch ran")), []
    for _ in range(25):
        run = user.run(user.say(script))
        for _, event, _ in user.events(run["id"]):
            if event.get("type") == "call.started":
                user.act(f"/api/runs/{run['id']}/cancel")
        workspaces.append((freehold.workspace(run), (freehold.workspace(run) / "ran").exists()))
    user.ask(model.script(shell("sleep 1.5"), "Long enough."))
    assert all((workspace / "ran").exists() == had for workspace, had in workspaces)
    assert not all(had for _, had in workspaces)
