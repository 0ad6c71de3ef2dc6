import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from freehold.cluster.nodes import clock
from freehold.cluster.tables import nodes
from freehold.errors import FreeholdError
from freehold.store import revisions
from freehold.store.database import Database
from freehold.upkeep.postgres import set_aside
from tests.support.model import shell


def test_a_home_of_the_first_version_opens_whole(bare, model):
    freehold = bare()
    home = freehold.home
    with tarfile.open(Path(__file__).with_name("first_home.tar.gz")) as written:
        written.extractall(home, filter="data")
    first = json.loads((home / "facts.json").read_text())
    settings = (home / "freehold.toml").read_text()
    freehold.write("freehold.toml", settings.replace(first["model"], model.url))
    model.adopt(first["script"], shell("never asked for again"), "Ordered.")

    freehold.write("backups", "in the way")
    assert "the backup that comes first failed" in freehold.run("serve", expect=1).stderr
    (home / "backups").unlink()
    for older in "abc":
        freehold.write(f"backups/schema-{older}.tar.gz", "")
    user = freehold.start().client(first["key"])
    kept = sorted(path.name for path in (home / "backups").iterdir())
    assert (len(kept), kept[0]) == (3, "schema-0001.tar.gz")
    assert freehold.sql("SELECT * FROM alembic_version") == [(revisions.known()[-1],)]

    def contents():
        chats = user.read("/api/chats")["items"]
        return [user.get(f"/api/chats/{c['id']}/export?format=markdown").text for c in chats]

    order, shopping = opened = contents()
    for text in ("Write a shopping list.", "write_file", "leeks and onions.", "You are welcome."):
        assert text in shopping
    assert "Place the order." in order
    listed = user.get(f"/api/chats/{first['chat']}/workspace/content?path=list.txt")
    assert listed.text == "leeks\nonions\n"
    assert [hit["chat_id"] for hit in user.read("/api/chats/search", q="onions")["items"]] == [
        first["chat"]
    ]
    assert user.ask(model.script("And milk."), first["chat"])["answer"] == "And milk."
    waiting = user.run(first["waiting"]["id"])
    assert first["waiting"]["pending"][0].items() <= waiting["pending"][0].items()
    assert user.decide(waiting, "approve")["answer"] == "Ordered."
    assert (freehold.workspace(waiting) / "order.txt").read_text() == "ordered\n"
    assert "chains are whole" in freehold.run("ledger", "verify").stdout

    freehold.stop()
    restored = freehold.run("restore", home / "backups" / kept[0], "--replace")
    assert "Restored the database and keys" in restored.stdout
    freehold.start()
    assert contents() == opened
    assert "may have been done since" in user.run(waiting["id"])["pending"][0]["reason"]
    assert (freehold.workspace(waiting) / "order.txt").exists()


@pytest.mark.xdist_group("upkeep")
def test_postgres_is_backed_up_before_a_migration_unless_it_is_new(install, postgres):
    new, old, served = (install(database=postgres.new_database()) for _ in range(3))
    assert new.sql("SELECT * FROM accounts") == []
    assert not (new.home / "backups").exists()
    with closing(Database(old.home, old.database)) as database, database.writing() as tx:
        revisions.upgrade(tx, "0002")
        tx.exec_driver_sql("INSERT INTO accounts VALUES ('1', 'early', true, '[]')")
    old.sql("INSERT INTO accounts VALUES ('2', 'later', false, '[]')")
    file = old.home / "backups/schema-0002.tar.gz"
    assert "is in use" in old.run("restore", file, expect=1).stderr
    schema = old.run("restore", file, "--replace").stdout.split("the schema ")[1].split()[0]
    assert old.sql("SELECT name FROM accounts") == [("early",)]
    assert old.sql(f"SELECT count(*) FROM {schema}.accounts") == [(2,)]

    with closing(Database(served.home, served.database)) as database:
        with database.writing() as tx:
            revisions.upgrade(tx, "0010")
            tx.exec_driver_sql(
                f"INSERT INTO nodes VALUES ('1', 'worker', 'attic', '1.0', 0, {1 << 50})"
            )
        with pytest.raises(FreeholdError, match=r"still running on attic \(version 1.0\)"):
            served.sql("SELECT 1")
        assert not (served.home / "backups").exists()
        with database.writing() as tx:
            assert revisions.current(tx) == "0010"
            tx.execute(nodes.update().values(seen_at=clock(tx) - 61_000))
    served.sql("CREATE TABLE recipes_of_another (name text)")
    with (
        pytest.raises(FreeholdError, match="such as recipes_of_another"),
        served.transaction() as tx,
    ):
        set_aside(tx, "unused")
