"""Raising the class of a thing raises what was made from it, and says what had already left."""

import json
import threading
from contextlib import closing

import pytest

from tests.support.documents import add, add_file, indexed
from tests.support.embedder import searching
from tests.support.installation import Installation, error_of, eventually, table
from tests.support.model import Reply, call, shell, use

pytestmark = pytest.mark.xdist_group("raising")

CLOUD = 'location = "cloud"\ngroups = ["members"]\nprice = { input = 0.01, output = 0.01 }'
LOCAL_ONLY = {"data_class": "local-only"}


@pytest.fixture(scope="module")
def site(tmp_path_factory, model, new_database):
    settings = table(model) + table(model, "sky", CLOUD) + searching(model)
    with closing(Installation(tmp_path_factory.mktemp("home"), settings, new_database())) as site:
        yield site.start()


def risen(changed):
    return {(item["kind"], item["id"]) for item in changed["raised"]["items"]}


def remembered(user, model, chat, text):
    run = user.ask(model.script(use("remember", text=text), "Noted."), chat)
    [memory] = [
        c["memory"] for m in user.run(run["id"])["messages"] for c in m["calls"] if c["memory"]
    ]
    return user.change(f"/api/memories/{memory}", status="verified")["id"]


def refusal(user, chat):
    return error_of(user.post(f"/api/chats/{chat}/messages", json={"text": "Go on"}), 403)


def test_a_projects_file_raises_its_working_copy_and_says_where_it_had_gone(site, model):
    user = site.user()
    file = user.upload("will.txt", b"all to the cat")["id"]
    project = user.act("/api/projects", name="Estate", files=[file])["id"]
    chat, apart = user.chat(project_id=project, model="sky"), user.chat(model="sky")
    user.ask(model.script(use("library", action="fetch", id=file, path="w"), "Fetched."), chat)
    user.ask("Hello", apart)

    changed = user.change(f"/api/files/{file}", **LOCAL_ONLY)
    assert risen(changed) == {("chat", chat), ("project", project)}
    [left] = changed["raised"]["left"]
    assert (left["to"], left["chat_ids"]) == ("the cloud model sky", [chat])
    assert "local-only" in refusal(user, chat)
    assert user.post("/api/chats", json={"project_id": project, "model": "sky"}).status_code == 403
    assert user.ask("Hello", apart)["state"] == "done"
    assert "raised" not in user.change(f"/api/files/{file}", **LOCAL_ONLY)


def test_a_chat_raises_its_memories_files_and_reminders_and_the_chats_that_used_them(site, model):
    user, chat = (user := site.user(kind="terminal")), user.chat()
    memory = remembered(user, model, chat, "My cat takes thyroxine.")
    making = shell("echo dose > a"), use("remind", text="Pills", when="in 3 hours"), "Done."
    user.ask(model.script(*making), chat)
    file = user.act(f"/api/chats/{chat}/workspace/publish", path="a")["id"]
    document = user.act("/api/documents", file=file)["id"]
    [reminder] = user.read("/api/schedules")["items"]
    reader = user.ask("What does my cat take?")["chat_id"]

    assert risen(user.change(f"/api/chats/{chat}", **LOCAL_ONLY)) == {
        *(("memory", memory), ("file", file), ("document", document)),
        *(("schedule", reminder["id"]), ("chat", reader)),
    }
    script = model.script(use("recall", purpose="x", query="cat"), use("search", query="dose"), "-")
    user.ask(f"{script.text} my cat", user.chat(model="sky"))
    assert script.results == ["Nothing comes to mind.", "No document matches."]
    assert "thyroxine" not in json.dumps(script.requests)
    assert [m["id"] for m in user.read("/api/memories", q="cat thyroxine")["items"]] == [memory]


def test_only_what_came_after_the_reading_rises_and_a_deleted_chat_breaks_no_link(site, model):
    user, chat = (user := site.user()), user.chat()
    earlier = remembered(user, model, chat, "Bins go out on Friday.")
    file = user.upload("scan.txt", b"a shadow on the lung")["id"]
    user.ask("Read this", chat, files=[file])
    later = remembered(user, model, chat, "The scan shows a shadow.")
    user.delete(f"/api/chats/{chat}")
    assert risen(user.change(f"/api/files/{file}", **LOCAL_ONLY)) == {("memory", later)}
    assert user.read(f"/api/memories/{earlier}")["data_class"] == "private"


def test_a_document_and_a_memory_can_be_raised_with_their_files_and_versions(site, model):
    user = site.user()
    document = add_file(user, "rent.txt", b"The rent is overdue.")
    file = user.read(f"/api/documents/{document}")["file_id"]
    older = user.act("/api/memories", text="I owe 400.")["id"]
    newer = user.act("/api/memories", text="I owe 500.", replaces=older)["id"]
    indexed(user)
    chat = user.ask(model.script(use("search", query="rent"), "Read."))["chat_id"]

    changed = user.change(f"/api/documents/{document}", **LOCAL_ONLY)
    assert risen(changed) == {("file", file), ("chat", chat)}
    assert user.read("/api/search", q="rent")["items"][0]["data_class"] == "local-only"
    assert risen(user.change(f"/api/memories/{newer}", **LOCAL_ONLY)) >= {("memory", older)}
    assert (
        user.act("/api/memories", text="I owe 600.", replaces=newer)["data_class"] == "local-only"
    )


def test_a_published_file_raises_the_project_that_holds_its_working_copy(site, model):
    user = site.user()
    chat = user.chat(project_id=(project := user.act("/api/projects", name="Tax")["id"]))
    user.ask(model.script(use("write_file", path="return.txt", content="owed"), "Done."), chat)
    file = user.act(f"/api/chats/{chat}/workspace/publish", path="return.txt")["id"]
    changed = user.change(f"/api/files/{file}", **LOCAL_ONLY)
    assert risen(changed) == {("chat", chat), ("project", project)}


def test_other_peoples_copies_rise_unnamed_and_cannot_raise_the_original(site, model):
    user, other = site.user(), site.user()
    file = user.upload("plan.txt", b"a surprise party", space="shared")["id"]
    theirs = other.ask("Read this", other.chat(model="sky"), files=[file])["chat_id"]
    other.change(f"/api/documents/{other.act('/api/documents', file=file)['id']}", **LOCAL_ONLY)
    assert user.read(f"/api/files/{file}")["data_class"] == "private"

    raised = user.change(f"/api/files/{file}", **LOCAL_ONLY)["raised"]
    assert (raised["items"], raised["others"], raised["left"][0]["chat_ids"]) == ([], 1, [])
    assert "sky" not in json.dumps(raised)
    assert "local-only" in refusal(other, theirs)
    user.delete(f"/api/files/{file}")


def test_a_run_under_way_sends_nothing_more_to_the_cloud(site, model):
    user, hold = site.user(), threading.Event()
    file = user.upload("pin.txt", b"pin 90417")["id"]
    script = model.script(Reply(calls=[call("shell", command="cat files/*/*")], hold=hold), "Read.")
    run = user.say(script, user.chat(model="sky"), files=[file])
    eventually(lambda: script.requests)
    user.change(f"/api/files/{file}", **LOCAL_ONLY)
    hold.set()
    assert "local-only" in user.rest(run)["error"]
    assert len(script.requests) == 1


def test_a_raise_that_a_crash_interrupted_is_finished_at_the_next_start(site, model):
    user = site.user()
    document = add(user, "Diary", "The heron came back.")
    chat = user.ask(model.script(use("search", query="heron"), "Read."))["chat_id"]
    site.kill()
    site.sql("INSERT INTO raised VALUES (:thing, 'local-only', true)", thing=f"document:{document}")
    site.start()
    assert user.read(f"/api/chats/{chat}")["data_class"] == "local-only"
