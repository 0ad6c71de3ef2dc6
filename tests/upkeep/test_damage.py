"""A damaged home is refused by name, and never replaces a good backup."""

import sqlite3
from contextlib import closing

import pytest

from freehold.cluster import presence
from freehold.store import archive, revisions
from freehold.store.archive import Entry
from freehold.store.database import Database

pytestmark = pytest.mark.xdist_group("upkeep")


@pytest.fixture(scope="module")
def good(install_for_module, model, tmp_path_factory):
    """A backup of a home that has a chat and a secret."""
    freehold = install_for_module("").start()
    user = freehold.user()
    user.ask(model.script("Hello."))
    assert user.put("/api/secrets/mine", json={"value": "a long secret value"}).is_success
    freehold.stop()
    freehold.run("backup", file := tmp_path_factory.mktemp("good") / "good.tar.gz")
    return file


@pytest.fixture
def restored(good, bare):
    (freehold := bare()).run("restore", good)
    return freehold


def overwrite_a_page(home):
    with closing(sqlite3.connect(home / "freehold.db")) as database:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, ["chats"]).fetchone()
    with (home / "freehold.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def fill(name, content):
    return lambda home: (home / name).write_bytes(content)


def remove(name):
    return lambda home: (home / name).unlink()


DAMAGE = {
    "a page": (overwrite_a_page, "database"),
    "an empty database": (fill("freehold.db", b""), "database"),
    "an empty ledger key": (fill("ledger.key", b""), "ledger.key"),
    "another ledger key": (fill("ledger.key", b"k" * 32), "ledger.key"),
    "no secrets key": (remove("secrets.key"), "secrets.key"),
    "an empty secrets key": (fill("secrets.key", b""), "secrets.key"),
    "another secrets key": (fill("secrets.key", b"k" * 64), "secrets.key"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_refused_by_backup_check_and_start(kind, restored, good, tmp_path):
    damage, named = DAMAGE[kind]
    damage(restored.home)
    (file := tmp_path / "nightly.tar.gz").write_bytes(good.read_bytes())
    assert named in restored.run("backup", file, expect=1).stderr
    assert (file.read_bytes(), [*tmp_path.iterdir()]) == (good.read_bytes(), [file])
    if kind != "a page":
        assert named in restored.run("serve", "--port", "0", expect=1).stderr

    with archive.writing(file, archive.Reader(good).header) as writer:
        writer.add(Entry("library", "folder"))
        for path in (*restored.home.glob("*.key"), restored.home / "freehold.db"):
            writer.add_path(path.name, path)
    assert named in restored.run("restore", "--check", file, expect=1).stderr


def test_a_broken_chain_is_named_and_its_backup_goes_beside_the_good_one(restored, good, tmp_path):
    assert "are whole" in restored.run("restore", "--check", good).stdout
    restored.sql("UPDATE events SET body = '{}' WHERE seq = 2")
    (file := tmp_path / "nightly.tar.gz").write_bytes(good.read_bytes())
    assert "event 2 was altered" in restored.run("backup", file, expect=1).stderr
    assert file.read_bytes() == good.read_bytes()
    checked = restored.run("restore", "--check", f"{file}.incomplete", expect=1)
    assert "event 2 was altered" in checked.stderr


def test_a_home_that_began_again_empty_does_not_replace_its_backup(restored, good, tmp_path):
    (restored.home / "freehold.db").unlink()
    assert restored.sql("SELECT * FROM accounts") == []
    (file := tmp_path / "nightly.tar.gz").write_bytes(good.read_bytes())
    assert "no accounts" in restored.run("backup", file, expect=1).stderr
    assert file.read_bytes() == good.read_bytes()


def test_a_home_whose_secrets_key_is_lost_can_go_on_without_its_secrets(install, new_database):
    freehold = install(database=new_database())
    freehold.run("secret", "set", "old", typed="a long secret value")
    assert "Nothing was deleted" in freehold.run("secret", "reset").stderr
    (freehold.home / "secrets.key").unlink()
    assert "freehold secret reset" in freehold.run("secret", "list", expect=1).stderr
    assert "old" in freehold.run("secret", "reset").stderr
    freehold.run("secret", "set", "new", typed="another long value")
    assert freehold.run("secret", "list").stdout == "new\n"


def test_what_a_killed_backup_left_is_removed_at_the_next_start(restored):
    for path in ("tmp/backup/freehold.db", ".restoring/freehold.db", "backups/.b.unfinished"):
        restored.write(path, "left behind")
    assert restored.start().holds("left behind") == []


def test_a_database_is_not_migrated_under_a_running_server(install):
    freehold = install()
    with closing(Database(freehold.home, None)) as database, database.writing() as tx:
        revisions.upgrade(tx, "0012")
    with presence.present(freehold.home, "older"):
        assert "still running" in freehold.run("ledger", "verify", expect=1).stderr
    assert "are whole" in freehold.run("ledger", "verify").stdout
