"""An installation that was in use on one home, and a second server that joins with an empty one."""

import io
import json
import re
import shlex
import sys
import zipfile

import obstore
import pytest
from obstore.store import S3Store
from websockets.sync.client import connect

from freehold.store.migrate import _back_up, open_database
from tests.support.embedder import searching
from tests.support.installation import Installation, eventually, table
from tests.support.model import shell, use
from tests.support.seaweed import ENVIRONMENT, bucket_table
from tests.support.tasks import REPORT, new_repository, rested, submit

pytestmark = pytest.mark.xdist_group("cluster")

#: These paths are inside the home, so only the first machine has them.
SETTINGS = """[repositories.sums]
path = "sums"
[collections.papers]
folder = "papers"
group = "members"
seconds = 0.3
[services.notes]
kind = "notes"
path = "notes"
groups = ["members"]
"""
COUNTER = """from pathlib import Path
from mcp.server import MCPServer
server, tally = MCPServer("counter"), Path("tally")
count = int(tally.read_text()) if tally.exists() else 0
@server.tool()
def next() -> str:
    global count
    tally.write_text(str(count := count + 1))
    return f"count {count}"
server.run()
"""
#: A part of a workspace that another database has saved in the same bucket.
FOREIGN = f"freehold/workspaces/{'0' * 25}/{'0' * 32}/part"


def bucket_of(seaweed):
    keys = {"access_key_id": "own-key", "secret_access_key": "own-key-secret"}
    return S3Store("own", endpoint=seaweed.url, client_options={"allow_http": True}, **keys)


@pytest.fixture(scope="module")
def first(keep, tmp_path_factory, model, postgres, seaweed):
    settings = table(model) + searching(model) + SETTINGS
    settings += f"[mcp.counter]\ncommand = {json.dumps([sys.executable, '-c', COUNTER])}\n"
    settings += 'groups = ["members"]\nread_only = ["next"]\n'
    settings += f"[mcp.desk]\ncommand = {json.dumps([sys.executable, 'desk/counter.py'])}\n"
    settings += 'groups = ["desk"]\nread_only = ["next"]\nmounts = ["desk"]\n'
    first = keep(Installation(tmp_path_factory.mktemp("home"), settings, postgres.new_database()))
    first.write("desk/counter.py", COUNTER)
    first.environment |= ENVIRONMENT
    new_repository(first.home / "sums")
    first.write("notes/milk.md", "Buy oat milk.")
    first.write("skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nRun it.")
    first.write("skills/greet/bin/hello", "#!/bin/sh\necho good $((6*7))")
    (first.home / "skills/greet/bin/hello").chmod(0o700)
    first.old = first.start().user(admin=True, kind="terminal")
    first.old_chat = first.old.ask(model.script(shell("echo early > early.txt"), "."))["chat_id"]
    first.old_file = first.old.upload("old.txt", b"from before the bucket")

    first.second = first.another("serve")
    assert "need a bucket" in first.run("machine", "add", expect=1).stderr
    assert "need a bucket" in first.second.run("worker", "--port", "0", expect=1).stderr
    first.stop()
    first.configure(settings + bucket_table("s3", seaweed.url, "own"))
    obstore.put(bucket_of(seaweed), FOREIGN, b"")
    first.start()
    first.second.start()
    return first


@pytest.fixture
def people(first):
    """One person at each server. Without polls, a run begins at the server that it was sent to."""
    first.sql("UPDATE dbos.queues SET polling_interval_sec = 3600")
    one = first.user("members", kind="terminal")
    return one, first.second.client(one.key, one.name)


@pytest.fixture
def objects(seaweed):
    store = bucket_of(seaweed)
    return lambda: {
        item["path"]: bytes(obstore.get(store, item["path"]).bytes())
        for item in obstore.list(store, "freehold/workspaces").collect()
    }


def did(user, model, chat, *steps):
    script = model.script(*steps, "Done.")
    run = user.ask(script, chat)
    assert (user.decide(run, "approve") if run["pending"] else run)["answer"] == "Done."
    return script.results[-1]


def text_of(user, chat, path):
    return user.get(f"/api/chats/{chat}/workspace/content", params={"path": path}).text


def names_in(user, chat):
    return [entry["name"] for entry in user.read(f"/api/chats/{chat}/workspace")["items"]]


def test_an_empty_home_joins_with_the_secret_and_with_nothing_less(first, install):
    printed = first.run("machine", "add")
    assert "the model server main works only on this machine" in printed.stderr
    lines = dict(line.split("=", 1) for line in shlex.split(printed.stdout))
    assert lines.items() <= first.second.environment.items()
    admin = first.second.client(first.old.key)
    assert text_of(admin, first.old_chat, "early.txt") == "early\n"
    assert admin.get(f"/api/files/{first.old_file['id']}/content").text == "from before the bucket"
    assert admin.read("/api/admin/machines")["workspaces"] == "bucket"
    assert "chains are whole" in first.second.run("ledger", "verify").stdout
    assert first.tables_with(lines["FREEHOLD_MACHINE_SECRET"]) == []

    wrong = first.another("worker")
    wrong.environment["FREEHOLD_MACHINE_SECRET"] = "0" * 64
    assert "is not the secret of this" in wrong.run("worker", "--port", "0", expect=1).stderr
    without = install("", database=first.database)
    assert "set FREEHOLD_MACHINE_SECRET" in without.run("secret", "list", expect=1).stderr
    assert [*wrong.home.glob("*.key"), *without.home.glob("*.key")] == []


def test_a_workspace_follows_its_runs_and_leaves_nothing_behind(first, people, model, objects):
    one, other = people
    chat, before = one.chat(), objects()
    attached = one.upload("given.txt", b"attached")
    script = model.script(shell("head -c 5M /dev/urandom > big; echo plainly > a; touch b"), ".")
    one.ask(script, chat, files=[attached["id"]])
    saved = objects()
    assert not any(b"plainly" in content for content in saved.values())

    result = did(other, model, chat, shell("cat a files/*/given.txt; echo again > a; rm b"))
    assert "plainly\nattached" in result
    added = [content for key, content in objects().items() if key not in saved]
    assert sum(map(len, added)) < 2000
    assert text_of(one, chat, "a") == "again\n"
    assert names_in(one, chat) == ["files", "a", "big"]
    assert one.read("/api/storage")["workspaces"] == other.read("/api/storage")["workspaces"]
    assert one.delete(f"/api/chats/{chat}/workspace", params={"path": "big"}).is_success
    assert names_in(other, chat) == ["files", "a"]
    assert other.read("/api/storage")["workspaces"] < 1 << 20

    assert other.delete(f"/api/chats/{chat}").is_success
    assert objects().keys() == before.keys()
    assert [
        path for home in (first.home, first.second.home) for path in home.rglob(f"{chat}*")
    ] == []


def test_pages_and_moves_reach_a_workspace_that_another_machine_is_using(first, people, model):
    one, other = people
    project = one.act("/api/projects", name="Garden")["id"]
    chat, mover = one.chat(project_id=project), other.chat()
    did(
        one,
        model,
        chat,
        shell("echo a > notes; touch junk; exec 9> held; flock 9; sleep 500", wait=1),
    )

    address = f"{first.second.url.replace('http', 'ws')}/api/chats/{chat}/terminal"
    with connect(address, additional_headers={"Authorization": f"Bearer {one.key}"}) as terminal:
        terminal.send(b"flock -n held true || echo same machine > typed; echo $((6*7))\n")
        while b"42" not in terminal.recv(30):
            pass
        assert text_of(other, chat, "typed") == "same machine\n"
    assert other.delete(f"/api/chats/{chat}/workspace", params={"path": "junk"}).is_success
    assert "junk" not in names_in(one, chat)

    did(other, model, mover, shell("echo b > notes"))
    other.change(f"/api/chats/{mover}", project_id=project)
    assert did(other, model, mover, shell("cat notes notes-2")).count("a\nb") == 1
    assert other.delete(f"/api/projects/{project}").is_success
    assert text_of(one, mover, "notes") == "b\n"
    assert text_of(other, chat, "notes") == "a\n"


def test_repositories_folders_and_programs_data_serve_every_machine(first, people, model):
    one, other = people
    script = model.script(shell("echo mended > sums.sh"), REPORT)
    task = rested(other, submit(other, script, repository="sums", review=False))
    assert task["state"] == "ready_for_review"
    assert "+mended" in one.get(f"/api/tasks/{task['id']}/diff").text

    assert "good 42" in did(other, model, None, shell("/skills/greet/bin/hello"))
    assert "oat milk" in did(other, model, None, use("notes__read", path="milk.md"))
    counts = [did(user, model, None, use("counter__next")) for user in (one, other, one)]
    assert [re.search(r"count (\d)", text)[1] for text in counts] == ["1", "2", "3"]

    # This program cannot even start on the second machine, which lacks its folder.
    at_desk = first.second.client(first.user("members", "desk").key)
    states = {it["name"]: it["state"] for it in at_desk.read("/api/tool-servers")["items"]}
    assert states["desk"] == "ready"
    assert "count 1" in did(at_desk, model, None, use("desk__next"))

    # The first machine leads, so it indexes a folder that only the second has.
    first.second.write("papers/lease.txt", "The rent is due on Friday.")
    eventually(lambda: first.sql("SELECT 1 FROM documents WHERE state = 'ready'"))


def test_export_backup_and_erasure_cover_what_other_machines_made(
    first, people, model, objects, install, postgres, tmp_path
):
    one, other = people
    chat, before = other.chat(), objects()
    did(other, model, chat, shell("mkdir in; echo unmistakable > in/made.txt; ln in/made.txt twin"))
    export = zipfile.ZipFile(io.BytesIO(one.get("/api/me/export").content))
    [made] = [name for name in export.namelist() if name.endswith("workspace/in/made.txt")]
    assert export.read(made) == b"unmistakable\n"

    first.run("backup", backup := str(tmp_path / "backup.tar.gz"))
    restored = install(database=postgres.new_database())
    restored.run("restore", backup, "--keep-settings")
    assert (restored.home / "workspaces" / chat / "twin").read_text() == "unmistakable\n"
    [(only_home,)] = restored.sql("SELECT only_home FROM sharing")
    assert only_home == (restored.home / "machine" / "id").read_text()

    folder = "SELECT bucket_folder FROM sharing"
    assert restored.sql(folder) != first.sql(folder)

    one.act("/api/me/erase", confirm=one.name)
    assert objects().keys() == before.keys()
    assert first.holds("unmistakable") + first.second.holds("unmistakable") == []


def test_what_a_crash_or_a_machine_that_was_off_has_left_goes_and_nothing_else(
    first, people, model, objects, seaweed
):
    one, other = people
    kept, gone = other.chat(), other.chat()
    did(other, model, gone, shell("echo forgettable > note"))
    before = objects()
    did(other, model, kept, shell("echo needed > note"))
    folder = min(objects().keys() - before.keys()).rpartition("/")[0]
    first.second.stop()
    assert one.delete(f"/api/chats/{gone}").is_success
    first.stop()

    # A restore of the database alone, as after a migration, leaves the workspaces where they are.
    with open_database(first.home, first.database) as database:
        _back_up(first.home, database, "test")
    first.run("restore", str(first.home / "backups/schema-test.tar.gz"), "--replace")
    wanted = objects().keys()
    for stray in (f"{folder}/unsaved", f"{folder.rpartition('/')[0]}/unknown/part"):
        obstore.put(bucket_of(seaweed), stray, b"")
    first.start()
    first.second.start()
    eventually(lambda: objects().keys() == wanted)
    eventually(lambda: not (first.second.home / "workspaces" / gone).exists())
    assert FOREIGN in wanted
    assert text_of(one, kept, "note") == "needed\n"
