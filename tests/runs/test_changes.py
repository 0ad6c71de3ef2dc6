"""What the page is told that a run changed."""

from tests.support.installation import eventually, on_one_database
from tests.support.model import call, calls, shell, use

pytestmark = on_one_database


def changes(run):
    return [(c["kind"], c["action"], c["name"]) for c in run["messages"][-1]["changes"]]


def test_files_are_listed_by_what_is_left_of_them(model, user):
    first = user.ask(model.script(shell("echo 1 | tee same edited gone; git init -q ."), "Done."))
    script = model.script(
        calls(
            call("write_file", path="same", content="1\n"),
            call("edit_file", path="edited", old="1", new="2"),
            call("shell", command="echo x > 'a & b'; touch scrap same; rm gone; exit 1"),
            call("shell", command="rm scrap; mkdir .cache; touch .cache/c .git/g; ln -s /usr link"),
        ),
        "I changed nothing.",
    )
    run = user.ask(script, first["chat_id"])
    assert changes(run) == [
        ("file", "changed", "edited"),
        ("file", "created", "a & b"),
        ("file", "removed", "gone"),
        ("file", "created", "link"),
    ]
    assert user.get(run["messages"][-1]["changes"][1]["link"]).text == "x\n"
    assert len(user.ledger(run["id"], "files.changed")) == 3
    assert "- Created a & b" in user.get(f"/api/chats/{run['chat_id']}/export?format=markdown").text


def test_a_run_that_only_read_changed_nothing(model, user):
    assert changes(user.ask(model.script(shell("ls"), "Here."))) == []


def test_what_is_stored_and_what_a_subagent_did_are_listed(model, user):
    child = model.script(use("write_file", path="notes.txt", content="x"), "Done.")
    script = model.script(
        use("remember", text="The gate is green."),
        use("delegate", task=child.text),
        use("library", action="publish", path="notes.txt"),
        "Done.",
    )
    run_id = user.say(script)
    eventually(lambda: user.run(run_id)["state"] == "done")
    run = user.run(run_id)
    assert changes(run) == [
        ("file", "created", "notes.txt"),
        ("memory", "created", "The gate is green."),
        ("library", "created", "notes.txt"),
    ]
    again = model.script(use("remember", text="The gate is green."), "I knew that.")
    assert changes(user.ask(again)) == []
    assert user.delete(f"/api/memories/{run['messages'][-1]['changes'][1]['id']}").is_success
    assert "green" not in str(changes(user.run(run["id"])))


def test_a_stopped_command_is_not_taken_for_no_change(freehold, model, user):
    run_id = user.say(model.script(shell("touch begun; sleep 60")))
    eventually((freehold.workspace(user.run(run_id)) / "begun").exists)
    user.post(f"/api/runs/{run_id}/cancel")
    assert changes(user.rest(run_id)) == [("files", "unknown", "")]


def test_many_files_are_counted(model, user):
    run = user.ask(model.script(shell("touch $(seq 60)"), "Done."))
    *files, rest = run["messages"][-1]["changes"]
    assert (len(files), rest["label"]) == (50, "10 more changes to files")


def test_the_terminal_says_what_was_changed(freehold, model, user):
    script = model.script(use("write_file", path="a.txt", content="x"), "Done.")
    asked = freehold.run("ask", "--user", user.name, script.text)
    assert (asked.stdout, asked.stderr.splitlines()[-1]) == ("Done.\n", "Created a.txt")


def test_a_withdrawn_reply_is_not_the_answer_anywhere(model, user):
    script = model.script("I have saved the zucchini list to a file.", "I cannot do that.")
    run = user.ask(script)
    assert [(m["text"], bool(m["withdrawn"])) for m in run["messages"][1:]] == [
        ("I have saved the zucchini list to a file.", True),
        ("I cannot do that.", False),
    ]
    assert "zucchini" not in user.get(f"/api/chats/{run['chat_id']}/export?format=markdown").text
    assert user.read("/api/chats/search", q="zucchini")["items"] == []
    assert user.read("/api/chats/search", q="cannot do")["items"]
    request = {"model": "supervisor", "messages": [{"role": "user", "content": script.text}]}
    streamed = user.post("/v1/chat/completions", json=request | {"stream": True}).text
    assert "That reply was withdrawn." in streamed
