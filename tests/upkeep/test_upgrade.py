"""What the first release wrote opens whole. write_released_home.py makes the fixture."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import time
import zipfile
from contextlib import closing

import httpx
import pytest
import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer

from freehold.cluster.nodes import clock
from freehold.cluster.tables import nodes
from freehold.errors import FreeholdError
from freehold.search.tables import TABLES
from freehold.store import revisions, snapshot
from freehold.store.database import Database
from freehold.upkeep.postgres import _copy, set_aside
from tests.support.documents import indexed, titles
from tests.support.embedder import searching
from tests.support.installation import eventually
from tests.support.model import shell, use
from tests.support.unattended import run_once
from tests.upkeep.write_released_home import FIXTURE, FORGOTTEN, MODEL_KEY, PASSWORD

pytestmark = pytest.mark.xdist_group("upkeep")

RELEASED_SCHEMA = "0012"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(FIXTURE) as written:
        written.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def facts(released, own_model):
    facts = json.loads((released / "facts.json").read_text())
    searching(own_model)
    own_model.adopt(facts["approval"]["script"], shell("never asked for again"), "Ordered.")
    own_model.adopt(facts["question"]["script"], use("ask_user", question="Again?"), "Painted.")
    own_model.adopt(facts["schedule"]["script"], "Still quiet.")
    for script in facts["queued"].values():
        own_model.adopt(script, "Finished.")
    return facts


def point_at(model, home, facts, database=None):
    """The model server has another port than when the home was written."""
    for path in (home / "freehold.toml", *home.glob("endpoints/*.json")):
        path.write_text(path.read_text().replace(facts["address"], model.address))
    if database:
        settings = (home / "freehold.toml").read_text()
        (home / "freehold.toml").write_text(f'database = "{database}"\n{settings}')


def move_unmigrated(home, url):
    """Put the rows on PostgreSQL under the release's schema, so that its migrations meet them."""
    with (
        closing(Database(home, None)) as old,
        closing(Database(home, url)) as new,
        old.reading() as source,
        new.writing() as tx,
    ):
        revisions.upgrade(tx, RELEASED_SCHEMA)
        for table in snapshot.persistent_tables(RELEASED_SCHEMA):
            _copy(tx, source, table)
        for chunks, _ in TABLES.values():
            sequence = sa.func.pg_get_serial_sequence(chunks.name, "id")
            tx.execute(sa.select(sa.func.setval(sequence, sa.func.max(chunks.c.id))))
        unfinished = "SELECT workflow_uuid, status FROM workflow_status WHERE status != 'SUCCESS'"
        workflows = source.exec_driver_sql(unfinished).all()
    (home / "freehold.db").unlink()
    assert {status for _, status in workflows} == {"ENQUEUED", "PENDING"}
    enqueue_as_released(url, [name for name, _ in workflows])


def enqueue_as_released(url, workflow_ids):
    DBOS.migrate(url)
    client = DBOSClient(
        system_database_url=url,
        serializer=DBOSPortableJSONSerializer(),
        application_name="freehold",
    )
    for name in workflow_ids:
        run_id, ticket, _ = name.split(".")
        options = {"workflow_name": "advance", "queue_name": "runs", "app_version": "1"}
        client.enqueue(options | {"workflow_id": name}, run_id, int(ticket), False)
    client.destroy()


def differences(was, now, path):
    """An answer may gain fields, and must keep those that it had."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was:
            yield from differences(was[key], now.get(key, "(missing)"), f"{path} {key}")
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for position, pair in enumerate(zip(was, now, strict=True)):
            yield from differences(*pair, f"{path} {position}")
    elif was != now:
        yield f"{path}: {was!r} became {now!r}"


def changed_answers(freehold, facts, leaving_out=()):
    found = []
    for name, answers in facts["answers"].items():
        user = freehold.client(facts["keys"][name])
        indexed(user)
        for path, was in answers.items():
            found += differences(was, user.get(path).json(), path)
    return [line for line in found if not any(part in line for part in leaving_out)]


def assert_usable(freehold, facts, model):
    """The files are there, the secrets open, and work goes on where it stood."""
    owner = freehold.client(facts["keys"]["owner"])
    for file in owner.read("/api/files")["items"]:
        content = owner.get(f"/api/files/{file['id']}/content").content
        assert hashlib.sha256(content).hexdigest() == file["sha256"]
    for chat, path, content in facts["files"]:
        owner.ask(reading := model.script(use("read_file", path=path), "Read."), chat)
        assert content in reading.results[-1]
    with zipfile.ZipFile(io.BytesIO(owner.get("/api/skills/watering/export").content)) as skill:
        assert b"At dawn." in skill.read("watering/SKILL.md")
    assert titles(owner, "furnace")[0] == "Manual"
    assert (
        "Thursday" in eventually(lambda: owner.read("/api/memories", q="bins")["items"])[0]["text"]
    )
    assert owner.read("/api/chats/search", q="onions")["items"][0]["chat_id"] == facts["shopping"]
    assert owner.get(f"/api/chats/{facts['task']}/workspace/content?path=notes.txt").is_success

    credentials = {"name": "member", "password": PASSWORD}
    assert httpx.post(f"{freehold.url}/api/sign-in", json=credentials).is_success
    scoped = freehold.client(facts["scoped_key"])
    assert [scoped.get(f"/api/{kind}").status_code for kind in ("tasks", "chats")] == [200, 403]
    assert owner.ask(model.script("Hello."), owner.chat(model="added"))["answer"] == "Hello."
    assert f"Bearer {MODEL_KEY}" in [sent.get("Authorization") for sent in model.headers]

    more = model.script("And milk.")
    assert owner.ask(more, facts["shopping"])["answer"] == "And milk."
    assert "Gern geschehen." in str(more.requests)
    assert "You are welcome." not in str(more.requests)
    assert owner.ask(again := model.script("No."), facts["reminded"])["answer"] == "No."
    assert FORGOTTEN[-10:] not in str(again.requests)
    assert run_once(owner, facts["schedule"])["report"] == "Still quiet."
    assert owner.decide(owner.run(facts["question"]["id"]), answer="Red.")["answer"] == "Painted."
    ordered = owner.decide(owner.run(facts["approval"]["id"]), "approve")
    assert ordered["answer"] == "Ordered."
    assert (freehold.workspace(ordered) / "order.txt").read_text() == "ordered\n"
    assert owner.act(f"/api/tasks/{facts['task']}/accept")["state"] == "accepted"
    assert "chains are whole" in freehold.run("ledger", "verify").stdout


def test_a_released_home_opens_whole(bare, released, facts, own_model, new_database):
    freehold = bare()
    shutil.copytree(released / "home", home := freehold.home, dirs_exist_ok=True)
    freehold.database = new_database()
    point_at(own_model, home, facts, freehold.database)
    if freehold.database:
        move_unmigrated(home, freehold.database)

    freehold.write("backups", "in the way")
    assert "the backup that comes first failed" in freehold.run("serve", expect=1).stderr
    (home / "backups").unlink()
    for older in "abc":
        freehold.write(f"backups/schema-{older}.tar.gz", "")
    for older, days in (("a", 9), ("b", 8)):
        os.utime(home / f"backups/schema-{older}.tar.gz", (time.time() - days * 86400,) * 2)
    freehold.start()
    kept = [f"schema-{RELEASED_SCHEMA}.tar.gz", "schema-c.tar.gz"]
    eventually(lambda: sorted(path.name for path in (home / "backups").iterdir()) == kept)
    latecomer = freehold.client(facts["keys"]["latecomer"])
    # The leader would find a run that has no job after 30 seconds. None may wait for that.
    eventually(
        lambda: {latecomer.run(one)["answer"] for one in facts["queued"]} == {"Finished."}, 25
    )
    if not freehold.database:
        with freehold.transaction() as tx:
            ours = {table.name for table in revisions.tables_at("head")}
            assert all(map(revisions.is_auxiliary, {*sa.inspect(tx).get_table_names()} - ours))
    assert changed_answers(freehold, facts) == []
    assert_usable(freehold, facts, own_model)

    freehold.stop()
    restored = freehold.run("restore", home / "backups" / kept[0], "--replace")
    assert "Restored the database and keys" in restored.stdout
    assert freehold.sql("SELECT count(*) FROM runs WHERE state = 'waiting'") == [(2,)]
    assert len([*home.glob("workspaces/*/order.txt")]) == 1
    assert len([*home.glob("endpoints/*.json")]) == 1


def test_a_released_backup_restores_whole(bare, released, facts, own_model):
    freehold, file = bare(), released / "backup.tar.gz"
    assert "are whole" in freehold.run("restore", "--check", file).stdout
    freehold.run("restore", file)
    point_at(own_model, freehold.home, facts)
    # A restore adds a warning to the reason of a pending approval.
    assert changed_answers(freehold.start(), facts, leaving_out=[" reason: "]) == []
    assert_usable(freehold, facts, own_model)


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
