"""A coding agent's whole round with a task, through the official MCP client."""

import json

import pytest
from standardwebhooks import Webhook

from tests.support.installation import eventually
from tests.support.model import calls, shell, use
from tests.support.tasks import contents_of, git, new_repository, reviewed, supervising

SECRET = "whsec_c2lnbmVkIGJ5IGZyZWVob2xkIGl0c2VsZg=="


def test_from_submission_to_acceptance_across_a_crash(
    install, model, outside, new_database, tmp_path
):
    source = new_repository(tmp_path / "source")
    (source / "unsaved.txt").write_text("Not for the task.")
    untouched = contents_of(source)
    settings = f"""[repositories.sums]\npath = "{source}"
        [returns.hook]\nurl = "{outside.url}/hook"\nsecret = {{ env = "HOOK" }}"""
    freehold = install(extra=settings, database=new_database())
    freehold.environment["HOOK"] = SECRET
    owner = freehold.start().user()
    key = freehold.run("key", "create", owner.name, "--scope", "tasks", "--scope", "accept").stdout
    call = supervising(freehold, key.strip())

    script, reviews = reviewed(
        model,
        [
            use("edit_file", path="sums.sh", old="-", new="*"),
            shell(f"echo once >> notes.txt; ls; touch {source}/broken"),
            use("ask_user", question="Shall I run the tests?"),
            calls(*shell("bash test.sh").calls, *use("checkpoint", text="The tests pass.").calls),
            use("report", summary="Multiplied.", evidence=["Ran test.sh"]),
            use("edit_file", path="sums.sh", old="*", new="+"),
            shell("bash test.sh && git commit -qam Add && git branch --show-current"),
            use("report", summary="Added."),
        ],
        [["2 * 2 passes by luck."], []],
    )
    terms = {
        "repository": "sums",
        "boundaries": ["Keep test.sh."],
        "notify": "hook",
        "thread": "t-1",
    }
    task = call("submit_task", objective=script.text, review=True, **terms)["id"]

    def events():
        return [Webhook(SECRET).verify(body, dict(headers)) for headers, body in outside.posts]

    eventually(
        lambda: [d for d in call("show_task", id=task)["deliveries"] if d["status"] == "sent"]
    )
    assert events() == [{"task_id": task, "state": "blocked"}]
    freehold.crash()
    assert call("show_task", id=task)["question"] == "Shall I run the tests?"
    call("steer_task", id=task, text="Yes, run them.")
    ready = call("wait_task", id=task)

    assert (ready["state"], ready["result"]) == ("ready_for_review", "Added.")
    assert [review["findings"] for review in ready["reviews"]] == [["2 * 2 passes by luck."], []]
    assert [note["text"] for note in ready["checkpoints"]] == ["The tests pass."]
    assert [command["exit_code"] for command in ready["evidence"]["commands"]] == [1, 0, 0]
    assert [(f["path"], f["added"]) for f in ready["evidence"]["files"]] == [
        ("notes.txt", 1),
        ("sums.sh", 1),
    ]
    results = [m["content"] for m in script.requests[-2]["messages"] if m["role"] == "tool"]
    assert "unsaved.txt" not in results[1]
    assert results[-1].startswith(ready["assignment"]["branch"])
    for review in map(json.dumps, reviews):
        assert all(part in review for part in ("Keep test.sh.", "+add()"))
        assert not any(part in review for part in ("Shall I", "by luck", "Multiplied"))

    diff = call("task_diff", id=task)["content"]
    assert call("accept_task", id=task)["state"] == "accepted"
    assert contents_of(source) == untouched
    git(source, "apply", input=diff.encode())
    assert (source / "sums.sh").read_text() == "add() { echo $(($1 + $2)); }\n"
    assert (source / "notes.txt").read_text() == "once\n"
    assert eventually(lambda: events()[1:]) == [{"task_id": task, "state": "ready_for_review"}]
    freehold.run("ledger", "verify")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_at_mcp_a_key_gets_only_what_it_names(freehold, user, model, outside, mode):
    call = supervising(freehold, user.key, mode)
    script = model.script(calls(outside.reach("a")), use("report", summary="The marker."))
    task = call("submit_task", objective=script.text)["id"]
    verdict = {
        "id": task,
        "decision": call("wait_task", id=task)["pending"][0]["id"],
        "verdict": "approve",
    }
    assert call("decide_task", **verdict) == "This key lacks the scope decisions."
    wider = user.act("/api/keys", name="Wider", scopes=["tasks", "decisions", "local"])["key"]
    supervising(freehold, wider, mode)("decide_task", **verdict)
    assert (call("wait_task", id=task)["state"], outside.hits) == ("ready_for_review", {"a": 1})
    assert call("accept_task", id=task) == "This key lacks the scope accept."

    user.patch(f"/api/chats/{task}", json={"data_class": "local-only"})
    shown = json.dumps([call("show_task", id=task), call("list_tasks"), call("task_diff", id=task)])
    assert "ready_for_review" in shown
    assert not any(part in shown for part in ("marker", script.text))
    assert supervising(freehold, wider, mode)("show_task", id=task)["result"] == "The marker."
    user.act(
        f"/api/tasks/{task}/steer", text=model.script(use("ask_user", question="Marker?")).text
    )
    assert call("wait_task", id=task)["state"] == "blocked"
    deciding = freehold.client(
        user.act("/api/keys", name="B", scopes=["tasks", "decisions"])["key"]
    )
    assert [len(asker.read("/api/decisions")["items"]) for asker in (user, deciding)] == [1, 0]
    assert user.post("/mcp", headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert freehold.client("wrong").post("/mcp").status_code == 401
