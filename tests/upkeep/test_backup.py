import gzip
import hashlib
import io
import os
import re
import shutil
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from freehold.automation.taps import Tap, Taps
from freehold.errors import FreeholdError
from freehold.home import signing_key
from freehold.library.stores import Stores
from freehold.settings import LibrarySettings
from freehold.store import archive, revisions
from freehold.store.archive import ArchiveEntry, ArchiveReader
from freehold.store.migrate import open_database
from freehold.tools.tool import digest_of
from freehold.upkeep import trees
from freehold.upkeep.backup import Backup
from freehold.upkeep.integrity import check_backup
from freehold.upkeep.restore import Restore
from tests.support.documents import add, indexed, titles
from tests.support.embedder import Embedder
from tests.support.installation import eventually, free_port, table
from tests.support.model import Reply, calls, shell, use
from tests.support.seaweed import ENVIRONMENT, bucket_table
from tests.support.tasks import REPORT, rested, submit
from tests.support.unattended import account, alert, ended, fire, reachable, schedule, send

pytestmark = pytest.mark.xdist_group("upkeep")

ALLOW = """@id("allowed") @waives("outward") permit (principal, action, resource)
when { context.arguments has command && context.arguments.command like "*/allowed-*" };"""
ODD = os.fsdecode(b"odd \xff\n" + b"n" * 200)


@contextmanager
def load(user, model):
    """Chats, uploads and deletions, from before the block until after it."""
    over, begun, script = threading.Event(), threading.Semaphore(0), model.script("Busy.")

    def repeat(work):
        work()
        begun.release()
        while not over.wait(0.2):
            work()

    def churn():
        held.append(user.upload("busy", os.urandom(100_000))["id"])
        assert user.delete(f"/api/files/{held.pop(0)}").is_success

    user.upload("stays", b"stays")
    held = [user.upload("busy", b"first")["id"] for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        working = [threads.submit(repeat, work) for work in (churn, lambda: user.ask(script))]
        try:
            assert all(begun.acquire(timeout=200) for _ in working)
            yield
        finally:
            over.set()
        for work in working:
            work.result()


def everything_of(user):
    chats, files = (user.read(f"/api/{kind}", limit=1000)["items"] for kind in ("chats", "files"))
    contents = [user.get(f"/api/files/{file['id']}/content").content for file in files]
    assert [hashlib.sha256(c).hexdigest() for c in contents] == [file["sha256"] for file in files]
    exported = [user.get(f"/api/chats/{c['id']}/export?format=markdown").text for c in chats]
    return exported, [file for file in files if file["mine"]]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_backup_under_load_restores_whole_and_repeats_nothing(
    kind, request, install, bare, model, own_model, outside, tmp_path
):
    embedder, database, stores = Embedder(own_model), None, ""
    settings = table(model) + embedder.settings + "[rerank]\nenabled = false\n"
    if kind == "postgres":
        postgres, url = request.getfixturevalue("postgres"), request.getfixturevalue("seaweed").url
        database = postgres.new_database()
        stores = bucket_table("s3", url, "household") + bucket_table("users.apart", url, "own")
    old, new = install(settings + stores, database=database), bare()
    old.environment |= ENVIRONMENT
    new.environment |= ENVIRONMENT
    for path in ("agents/mine.md", "skills/one/notes.txt", "models/big", "cache/prefixes/a"):
        old.write(path, "---\ntools: []\n---\nMine.")
    old.write("policies/allow.cedar", ALLOW)
    user, busy = account(old.start(), "apart"), old.user()
    user.upload("empty", b"")
    user.upload("Grüße.bin", os.urandom(6 << 20))
    user.upload("for all", b"shared", space="shared")
    add(user, "Manual", "The boiler is in the cellar.")
    assert user.put("/api/secrets/mine", json={"value": "a long secret value"}).is_success
    made = user.ask(model.script(shell("echo 'echo hi' > run; chmod +x run"), "Made."))
    folder, beyond = old.workspace(made), tmp_path / "beyond"
    beyond.mkdir()
    (beyond / "file").write_text("not the agent's")
    (folder / "out").symlink_to(beyond)
    (folder / ODD).write_text("odd")
    (folder / "/".join("d" * 210)).mkdir(parents=True)
    os.mkfifo(folder / "pipe")
    with chdir(folder), socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    old.write(f"workspaces/{user.read('/api/me')['id']}.+browser/Cookies", "signed in")

    task = rested(user, submit(user, model.script(calls(outside.reach("task")), REPORT)))
    two = user.ask(model.script(calls(outside.reach("pending"), outside.reach("approved")), "Two."))
    user.act(f"/api/decisions/{two['pending'][1]['id']}", verdict="approve")
    hold = threading.Event()
    later = Reply(calls=[outside.reach("allowed-2")], hold=hold)
    script = model.script(calls(outside.reach("allowed-1")), later, "Both.")
    running = user.run(user.say(script))
    eventually(lambda: len(script.requests) == 2)
    indexed(user)
    before, pending = everything_of(user), user.read("/api/decisions")["items"]

    with load(busy, model):
        told = old.run("backup", file := tmp_path / "all.tar.gz")
    assert "its path is too long" in told.stderr
    assert (file.stat().st_mode & 0o777, sorted(tmp_path.iterdir())) == (0o600, [file, beyond])
    hold.set()
    assert user.decide(two, "approve")["answer"] == "Two."
    assert user.rest(running["id"])["answer"] == "Both."
    assert outside.hits == (
        once := dict.fromkeys(["allowed-1", "allowed-2", "pending", "approved"], 1)
    )
    assert "Stop it first" in old.run("restore", file, "--replace", expect=1).stderr
    if kind == "postgres":
        assert "still at work on" in new.run("restore", file, "--replace", expect=1).stderr
        assert {path.name for path in new.home.iterdir()} == {"worker.lock"}
        new.database = postgres.new_database()
        new.configure(settings + bucket_table("s3", url, "own"))
        stores = ["--keep-settings"]
    old.kill()

    told = new.run("restore", file, *stores).stdout
    assert "Pending decisions that now carry a warning: 2" in told
    embedder.texts.clear()
    user, busy = new.start().client(user.key), new.client(busy.key)
    asking = user.rest(running["id"])
    assert asking["pending"][0]["rules"] == ["restored"]
    assert not asking["pending"][0]["can_stand"]
    chats, files = everything_of(user)
    assert (chats[1:], files) == (before[0][1:], before[1])
    assert all(everything_of(busy))
    for was in pending:
        now = user.read(f"/api/decisions/{was['id']}")
        assert now | {"reason": was["reason"]} == was
        assert now["reason"].endswith("UTC. This may have been done since. Check first.")
    again = user.decide(user.run(two["id"]), "deny")["pending"]
    assert [(d["arguments"], d["rules"]) for d in again] == [
        (two["pending"][1]["arguments"], ["outward", "restored"])
    ]
    assert outside.hits == once
    user.act(f"/api/decisions/{task['pending'][0]['id']}", verdict="approve")
    assert rested(user, task)["state"] == "ready_for_review"
    assert outside.hits == once | {"task": 1}
    assert "Restored" in str(user.read(f"/api/runs/{two['id']}/timeline"))

    assert (titles(user, "furnace"), embedder.texts) == (["Manual"], ["furnace"])
    assert titles(user, "cellar") == ["Manual"]
    assert "mine" in str(user.read("/api/secrets"))
    folder = new.workspace(made)
    assert {path.name for path in folder.iterdir()} == {"run", "out", ODD, "d"}
    assert (folder / "out").readlink() == beyond
    assert os.access(folder / "run", os.X_OK)
    with tarfile.open(file) as plain:
        names = {Path(name).name for name in plain.getnames()}
    assert names >= {"mine.md", "notes.txt", "secrets.key", "manifest.jsonl"}
    assert not names & {"file", "Cookies", "models", "cache", "worker.lock"}
    assert (new.home / "secrets.key").read_bytes() == (old.home / "secrets.key").read_bytes()
    new.run("ledger", "verify")


def test_what_was_still_to_be_sent_or_started_is_not(install, bare, model, outside, tmp_path):
    more = f"""[returns.hook]
        url = "{outside.url}"
        secret = {{ env = "TO" }}
        [outputs.mail]
        service = "apprise"
        address = {{ env = "TO" }}
        owner = "a"
        [alerts]
        gather_seconds = 600
        """
    old, new = reachable(install(), table(model) + more), bare()
    old.environment["TO"] = f"json://127.0.0.1:{free_port()}"
    new.environment["TO"] = outside.url.replace("http", "json")
    old.write("policies/allow.cedar", ALLOW)
    user, outside.statuses = account(old.start(), "a"), [503] * 6
    item = ended(user, send(user, model.script("A digest."), agent="supervisor"))
    task = rested(user, submit(user, model.script(REPORT), notify="hook"))
    fire(user, alert("Disk"))
    job = model.script("Ticked.")
    often, once = schedule(user, job), schedule(user, job, cron=None, at="2200-01-01T09:00")
    waiting = user.ask(model.script(calls(outside.reach("tapped")), "Done."))
    child = model.script(calls(outside.reach("allowed-child")), "Done.")
    parent = user.ask(
        model.script(use("ask_user", question="Now?"), use("delegate", task=child.text))
    )
    old.run("user", "link", "a")
    eventually(lambda: outside.posts)
    old.kill()
    old.sql("UPDATE schedules SET next_at = 1")
    old.sql("UPDATE schedules SET definition = replace(definition, '2200-', '2000-')")
    old.run("backup", file := tmp_path / "backup")
    outside.posts.clear()

    new.run("restore", file)
    new.run("ledger", "rebuild")
    user = new.start().client(user.key)
    assert [d["status"] for d in user.read(f"/api/inbox/{item['id']}")["deliveries"]] == [
        "uncertain"
    ]
    assert new.sql("SELECT task_id, status FROM deliveries") == [(task["id"], "uncertain")]
    often, once = (user.read(f"/api/schedules/{one['id']}") for one in (often, once))
    assert (often["skipped"], often["paused"]) == (1, None)
    assert "may have run already" in once["paused"]
    assert user.read("/api/investigations")["items"][0]["state"] == "closed"
    assert new.sql("SELECT * FROM tokens WHERE kind = 'link' AND account_id IS NOT NULL") == []
    user.decide(parent, answer="Yes.")
    assert eventually(lambda: user.run(parent["id"])["pending"])[0]["rules"] == ["restored"]
    assert "may have been done since" in user.run(waiting["id"])["pending"][0]["reason"]
    # A button in a notification from before the backup has no warning beside it.
    asked, owner = waiting["pending"][0], user.read("/api/me")["id"]
    about = {"id": asked["id"], "digest": digest_of([asked["tool"], asked["arguments"]])}
    tap = Tap(kind="decision", owner=owner, verdict="approve", expires_at=1 << 50, **about)
    assert user.post("/hooks/tap", content=Taps(signing_key(old.home), None).sign(tap)).is_success
    assert user.rest(waiting["id"])["pending"][0]["rules"] == ["outward", "restored"]
    assert (outside.posts, outside.hits, job.requests) == ([], {}, [])


def test_a_used_home_is_kept_and_a_failure_changes_nothing(install, tmp_path, monkeypatch):
    freehold = install()
    home, file = freehold.home, tmp_path / "backup"
    assert "no installation" in freehold.run("backup", file, expect=1).stderr
    freehold.start()
    user = freehold.user()
    kept, deleted, lost = (user.upload(name, name.encode())["id"] for name in ("a", "b", "c"))
    (home / "library" / lost).unlink()
    freehold.write("brought.tar.gz", "the backup from which it was once restored")

    class Racing(Stores):
        def read(self, store, key):
            user.delete(f"/api/files/{deleted}")
            return super().read(store, key)

    with open_database(home, None) as database:
        job = Backup(home, database, Racing(home, LibrarySettings(), None), print)
        for place, refusal in [
            (home / "inside", "outside the home"),
            (tmp_path / "no/such", "no folder"),
            (tmp_path, "is not a backup"),
            (Path(__file__), "is not a backup"),
        ]:
            with pytest.raises(FreeholdError, match=refusal):
                job.write(place)
        assert job.write(file) == file
        assert job.faults == [f"folder: the file {lost} has no object"]
        assert check_backup(ArchiveReader(file), home)[1] == job.faults
        earlier = file.read_bytes()
        assert (job.write(file).name, file.read_bytes()) == ("backup.incomplete", earlier)
    user.upload("later", b"later")
    freehold.write("policies/later.cedar", "")
    freehold.stop()

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}

    before, rename, renamed = contents(), Path.rename, []
    assert (
        "is in use: it has brought.tar.gz, freehold.db"
        in freehold.run("restore", file, expect=1).stderr
    )

    def failing(path, target):
        renamed.append(path)
        if path == home / ".restoring/library":
            assert "has not finished" in freehold.run("ledger", "verify", expect=1).stderr
            raise OSError("a fault of the disk")
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="a fault"):  # noqa: PT012
        patch.setattr(Path, "rename", failing)
        Restore(home, archive.ArchiveReader(file), replace=True, keep_settings=False).carry_out()
    assert home / "freehold.db" in renamed
    assert contents() == before

    (home / "freehold.db").write_bytes(damaged := b"not a database, " * 100)
    freehold.write("freehold.toml", "not [ TOML")
    file = file.replace(home / "brought.tar.gz")
    aside = Path(freehold.run("restore", file, "--replace").stdout.split("kept in ")[1][:-2])
    assert (aside / "freehold.db").read_bytes() == damaged
    assert (aside / file.name).read_bytes() == earlier
    assert (aside / "policies/later.cedar").exists()
    assert not (home / "policies").exists()
    assert freehold.sql("SELECT id FROM files") == [(kept,)]
    assert [path.read_text() for path in (home / "library").iterdir()] == ["a"]


@pytest.mark.parametrize("place", ["{home}/keys/vault", "../{name}.vault"])
def test_a_secret_is_read_from_where_it_will_be(bare, tmp_path, place):
    home = bare().home
    place, secret = place.format(home=home, name=home.name), "a long secret " * 3
    (home / "keys").mkdir()
    (home / place).write_text(secret)
    bucket = bucket_table("s3", f"http://127.0.0.1:{free_port()}", "unused")
    (home / "freehold.toml").write_text(re.sub("{ env = .* }", f'{{ file = "{place}" }}', bucket))
    with open_database(home, None) as database:
        Backup(home, database, None, print).write(file := tmp_path / "backup")
    shutil.rmtree(home)
    home.mkdir()
    for again in (False, True):
        Restore(home, archive.ArchiveReader(file), replace=again, keep_settings=again).carry_out()
        assert (home / place).read_text() == secret


def test_a_bad_file_is_named_for_what_it_is(bare, tmp_path):
    header = archive.Header(version="9", revision=revisions.known()[-1], taken_at=0, whole=True)
    file, content = tmp_path / "backup", os.urandom(50_000).hex().encode()

    def written(*entries, **changes):
        with archive.writing(file, header.model_copy(update=changes)) as writer:
            writer.add(ArchiveEntry("notes", size=len(content)), [content])
            for entry in entries:
                writer.add(entry)
        return file.read_bytes()

    good, folder = written(), ArchiveEntry("a", "folder")
    assert [entry.path for entry, _ in archive.ArchiveReader(file)] == ["notes"]
    with tarfile.open(fileobj=(other := io.BytesIO()), mode="w:gz") as tar:
        tar.add(__file__)
    plain, link = gzip.decompress(good), ArchiveEntry("a/b", "link", target=str(tmp_path))
    cases = [
        *((bad, "not a backup") for bad in (b"", b"text" * 200, other.getvalue())),
        *((good[:size], "cut short") for size in (20, len(good) // 2, -4)),
        (good[:9000] + bytes(9) + good[9009:], "is damaged"),
        (gzip.compress(plain.replace(content[:20], b"x" * 20)), '"notes" fails its checksum'),
        (gzip.compress(plain[: plain.index(b"manifest.jsonl")]), "ends before its manifest"),
        *((written(**later), "newer version") for later in ({"format": 2}, {"revision": "9999"})),
        (written(folder, folder), "twice"),
        (written(), "no database"),
        *(
            (written(*entries), "may lead out")
            for entries in (
                [ArchiveEntry("../escaped")],
                [ArchiveEntry(f"{tmp_path}/escaped")],
                [folder, ArchiveEntry("a/..", "folder")],
                [folder, link, ArchiveEntry("a/b/escaped")],
                [replace(link, path="library")],
            )
        ),
    ]
    freehold = bare()
    for bad, told in cases:
        file.write_bytes(bad)
        with pytest.raises(FreeholdError, match=told):
            Restore(freehold.home, archive.ArchiveReader(file), False, False).carry_out()
        assert ([*freehold.home.iterdir()], [*tmp_path.iterdir()]) == ([], [file])
    assert "may lead out" in freehold.run("restore", "--check", file, expect=1).stderr


def test_a_workspace_may_change_while_it_is_read(tmp_path):
    (root := tmp_path / "w").mkdir()
    for name in ("a-shrinks", "b-vanishes", "c-becomes-a-link", "d-grows"):
        (root / name).write_bytes(b"1234")
    reports, found = [], {}
    for entry, content in trees.walk(root, "w", lambda path, why: reports.append(path)):
        if entry.path == "w/a-shrinks":
            os.truncate(root / "a-shrinks", 1)
            (root / "b-vanishes").unlink()
            (root / "c-becomes-a-link").unlink()
            (root / "c-becomes-a-link").symlink_to(__file__)
        (root / "d-grows").write_bytes(b"123456" if entry.path == "w/d-grows" else b"1234")
        found[entry.path] = b"".join(content)
    assert found == {
        "w": b"",
        "w/a-shrinks": b"1\0\0\0",
        "w/c-becomes-a-link": b"",
        "w/d-grows": b"1234",
    }
    assert reports == ["w/a-shrinks"]
