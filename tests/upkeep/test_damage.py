"""A damaged home is refused by name, and never replaces a good backup."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from freehold.cluster import presence
from freehold.store import archive, revisions, snapshot
from freehold.store.archive import ArchiveEntry
from freehold.store.backup_history import CompletedBackup, changing_history
from freehold.store.database import Database
from tests.support import forks
from tests.support.installation import eventually

pytestmark = pytest.mark.xdist_group("damage")


@pytest.fixture(scope="module")
def good(install_for_module, model, tmp_path_factory):
    """A backup of a home that has a chat, a file, a secret, and an added model with a key."""
    freehold = install_for_module("").start()
    user = freehold.user(admin=True)
    user.ask(model.script("Hello."))
    user.upload("letter", b"A letter.")
    assert user.put("/api/secrets/mine", json={"value": "a long secret value"}).is_success
    user.act("/api/admin/models", name="added", url=model.url, api_key="a-key-of-a-model")
    freehold.stop()
    freehold.run("backup", file := tmp_path_factory.mktemp("good") / "good.tar.gz")
    return file


@pytest.fixture
def restore(good, install):
    def restore(database=None):
        (freehold := install(database=database)).run("restore", good, "--keep-settings")
        return freehold

    return restore


@pytest.fixture
def earlier(good, tmp_path):
    (file := tmp_path / "nightly.tar.gz").write_bytes(good.read_bytes())
    return file


def pack(freehold, good, file):
    """Write a backup with no checks, as the first release did."""
    home = freehold.home
    with archive.writing(file, archive.ArchiveReader(good).header) as writer:
        writer.add(ArchiveEntry("endpoints", "folder"))
        for path in (*home.glob("*.key"), *home.glob("endpoints/*"), *home.glob("freehold.db")):
            writer.add_path(str(path.relative_to(home)), path)
        if freehold.database:
            with (
                closing(Database(home, freehold.database)) as database,
                snapshot.taken(database, home / "tmp/packing") as copy,
            ):
                writer.add_path("freehold.db", copy.finished())


def overwrite_a_page(home):
    with closing(sqlite3.connect(home / "freehold.db")) as database:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, ["chats"]).fetchone()
    with (home / "freehold.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_a_damaged_or_lost_database_is_refused(restore, good, earlier, tmp_path_factory):
    freehold, bad = restore(), tmp_path_factory.mktemp("bad") / "bad.tar.gz"
    database = freehold.home / "freehold.db"
    whole = database.read_bytes()
    overwrite_a_page(freehold.home)
    assert "database is damaged" in freehold.run("backup", earlier, expect=1).stderr
    pack(freehold, good, bad)
    database.write_bytes(whole)
    for option in ("--check", "--replace"):
        assert "a damaged database" in freehold.run("restore", option, bad, expect=1).stderr
    assert database.read_bytes() == whole

    for lose in (lambda: database.write_bytes(b""), database.unlink):
        lose()
        for command in (("backup", earlier), ("serve", "--port", "0")):
            assert "is missing or empty" in freehold.run(*command, expect=1).stderr
        pack(freehold, good, bad)
        assert "no database" in freehold.run("restore", "--check", bad, expect=1).stderr
    assert (earlier.read_bytes(), [*earlier.parent.iterdir()]) == (good.read_bytes(), [earlier])


def test_a_lost_or_wrong_key_is_refused(restore, new_database, good, earlier, tmp_path_factory):
    freehold, bad = restore(new_database()), tmp_path_factory.mktemp("bad") / "bad.tar.gz"

    def assert_refused(name, content):
        right = (key := freehold.home / name).read_bytes()
        key.unlink() if content is None else key.write_bytes(content)
        pack(freehold, good, bad)
        for command in (("backup", earlier), ("serve", "--port", "0"), ("restore", "--check", bad)):
            assert name in freehold.run(*command, expect=1).stderr
        assert (key.read_bytes() if key.exists() else None) == content
        key.write_bytes(right)

    assert_refused("ledger.key", b"")
    assert_refused("secrets.key", None)
    if not freehold.database:
        assert_refused("secrets.key", b"k" * 64)
        # A model's key in a file of an earlier release is then all that shows the key to be wrong.
        freehold.sql("DELETE FROM secrets")
        freehold.write("endpoints/old.json", '{"name": "old", "sealed_key": "by another key"}')
        assert_refused("secrets.key", b"k" * 64)
    assert (earlier.read_bytes(), [*earlier.parent.iterdir()]) == (good.read_bytes(), [earlier])


def test_an_empty_ledger_key_is_refused_before_the_first_run_too(install):
    (freehold := install()).run("user", "add", "first")
    freehold.write("ledger.key", "")
    assert "ledger.key is empty" in freehold.run("serve", "--port", "0", expect=1).stderr


def test_a_broken_chain_keeps_the_good_backup_until_its_chat_is_deleted(
    restore, new_database, good, earlier
):
    freehold = restore(new_database())
    [(run_id, chat_id, name)] = freehold.sql(
        "SELECT runs.id, chat_id, name FROM runs, accounts ORDER BY runs.id LIMIT 1"
    )
    freehold.sql("UPDATE events SET hash = 'x' WHERE seq = 2 AND run_id = :run", run=run_id)
    assert "event 2 was altered" in freehold.run("backup", earlier, expect=1).stderr
    assert earlier.read_bytes() == good.read_bytes()
    checked = freehold.run("restore", "--check", f"{earlier}.incomplete", expect=1)
    assert "event 2 was altered" in checked.stderr

    owner = freehold.start().client(freehold.run("key", "create", name).stdout.strip())
    assert owner.delete(f"/api/chats/{chat_id}").is_success
    freehold.run("backup", earlier)
    assert earlier.read_bytes() != good.read_bytes()


def test_a_database_that_began_again_empty_is_not_a_good_backup(
    install, new_database, good, earlier, tmp_path
):
    freehold, dated = install(database=new_database()), tmp_path / "tuesday.tar.gz"
    assert freehold.sql("SELECT * FROM accounts") == []
    assert "no accounts" in freehold.run("backup", earlier, expect=1).stderr
    # The home remembers that it once had accounts, so a new name is refused too.
    with changing_history(freehold.home) as history:
        about = {"size": 1, "taken_at": 0, "good": True, "encrypted": False, "nightly": False}
        history.add(CompletedBackup(path="monday.tar.gz", first_account="1", **about))
    assert "no accounts" in freehold.run("backup", dated, expect=1).stderr
    assert (earlier.read_bytes(), dated.exists()) == (good.read_bytes(), False)
    pack(freehold, good, dated)
    assert "database is empty" in freehold.run("restore", "--check", dated, expect=1).stderr


def test_a_home_whose_secrets_key_is_lost_can_go_on_without_its_secrets(install, new_database):
    freehold = install(database=new_database())
    freehold.run("secret", "set", "old", typed="a long secret value")
    assert "Nothing was deleted" in freehold.run("secret", "reset").stderr
    (freehold.home / "secrets.key").unlink()
    assert "freehold secret reset" in freehold.run("secret", "list", expect=1).stderr
    assert "old" in freehold.run("secret", "reset").stderr
    freehold.run("secret", "set", "new", typed="another long value")
    assert freehold.run("secret", "list").stdout == "new\n"


def test_what_a_killed_backup_left_is_removed_at_the_next_start(
    restore, new_database, good, earlier
):
    freehold = restore(new_database())
    # Zeros that take no room on the disk, and far longer to pack than this test waits.
    freehold.write("large", "")
    os.truncate(freehold.home / "large", 1 << 40)
    with Path(os.devnull).open("r+") as nothing:
        backup = forks.fork(("backup", earlier), freehold.environment, [nothing.fileno()] * 3)
    try:
        eventually(archive.draft_of(earlier).exists)
    finally:
        backup.kill()
        backup.wait()
        (freehold.home / "large").unlink()
    assert (freehold.home / "tmp/backup/freehold.db").exists()
    freehold.write(".restoring/freehold.db", "what a killed restore left")
    freehold.start()
    assert [*freehold.home.glob("*/**/freehold.db")] == []
    assert (earlier.read_bytes(), [*earlier.parent.iterdir()]) == (good.read_bytes(), [earlier])

    freehold.write("tmp/backup/freehold.db", "what a backup left while the server ran")
    freehold.write("backups/schema-0012.tar.gz", "what a migration saved")
    (user := freehold.user()).act("/api/me/erase", confirm=user.name)
    assert not (freehold.home / "tmp/backup").exists()
    assert not (freehold.home / "backups/schema-0012.tar.gz").exists()


def test_a_database_is_not_migrated_under_a_running_server(install, new_database):
    freehold = install(database=new_database())
    with closing(Database(freehold.home, freehold.database)) as database:
        with database.writing() as tx:
            revisions.upgrade(tx, "0012")
        with presence.present(freehold.home, "older"):
            assert "still running" in freehold.run("ledger", "verify", expect=1).stderr
        with database.reading() as tx:
            assert revisions.current(tx) == "0012"
    assert "are whole" in freehold.run("ledger", "verify").stdout
