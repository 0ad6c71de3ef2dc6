import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import freehold.app  # noqa: F401  (defines every table)
from freehold.store.schema import metadata
from tests.support.installation import error_of, eventually, free_port
from tests.support.model import Reply, call
from tests.support.postgres import Postgres


def test_the_migrations_make_the_tables_that_the_code_uses(install, new_database):
    with install(database=new_database()).transaction() as tx:
        # Each database has a keyword index of its own kind.
        options = {"include_name": lambda name, *_: "_chunks_words" not in (name or "")}
        assert compare_metadata(MigrationContext.configure(tx, opts=options), metadata) == []


def test_a_database_from_a_newer_version_is_refused(install, new_database):
    installation = install(database=new_database())
    installation.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer version" in installation.run("serve", "--port", "0", expect=1).stderr


def test_the_home_is_its_owners_alone(install):
    installation = install()
    installation.home.chmod(0o755)
    installation.run("ask", "Hello")
    for path in (".", "freehold.db", "ledger.key"):
        assert (installation.home / path).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://me:hunter2@127.0.0.1:{}/x", "Connection refused"),
        ("mysql://x", "must look like"),
    ],
)
def test_an_unusable_database_is_named_without_its_password(install, url, cause):
    message = install(database=url.format(free_port())).run("serve", "--port", "0", expect=1).stderr
    assert cause in message
    assert "hunter2" not in message


def test_a_damaged_file_is_named(install):
    installation = install()
    installation.write("freehold.db", "not a database, " * 100)
    assert "not a database" in installation.run("ledger", "verify", expect=1).stderr


def test_a_full_disk_pauses_runs_and_loses_nothing(install, model):
    installation, hold = install(), threading.Event()
    home, settings = installation.home, (installation.home / "freehold.toml").read_text()
    # The server gets a small disk of its own, which the test reaches through /proc.
    small = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", str(8 << 20)]
    prepare = 'printf %s "$0" > $FREEHOLD_HOME/freehold.toml; exec "$@"'
    installation.program = [
        *small,
        "--tmpfs",
        str(home),
        "sh",
        "-c",
        prepare,
        settings,
        *installation.program,
    ]
    installation.start()
    inner = Path(f"/proc/{installation.process.pid}/task/{installation.process.pid}/children")
    disk = Path(f"/proc/{inner.read_text().split()[0]}/root{home}")
    user = installation.client("")
    del user.headers["Authorization"]
    token = eventually(lambda: installation.output.partition("/welcome#")[2].strip())
    user.post(
        "/api/links/redeem", json={"token": token, "name": "admin", "password": "long enough"}
    )

    long = "word " * 2000
    script = model.script(
        Reply(long, [call("shell", command="echo once >> log")], hold=hold), "Done."
    )
    run = user.run(user.say(script))
    eventually(lambda: script.requests)
    with (disk / "filler").open("wb") as filler:
        filler.write(bytes(shutil.disk_usage(disk).free))
    hold.set()
    eventually(lambda: "Runs are paused" in installation.output)
    refused = user.post(f"/api/chats/{run['chat_id']}/messages", json={"text": long})
    assert "disk that holds the database is full" in error_of(refused, 507)
    assert user.run(run["id"])["state"] == "running"

    (disk / "filler").unlink()
    assert user.rest(run["id"])["answer"] == "Done."
    assert len(script.requests) == 2
    assert (disk / "workspaces" / run["chat_id"] / "log").read_text() == "once\n"


def test_runs_outwait_a_database_that_is_down(install, model):
    with closing(Postgres()) as server:
        installation, hold = install(database=server.new_database()).start(), threading.Event()
        user, script = installation.user(), model.script(Reply("Kept.", hold=hold))
        run_id = user.say(script)
        eventually(lambda: script.requests)
        server.stop()
        hold.set()
        eventually(lambda: "Runs are paused" in installation.output)
        assert "Cannot use the database" in error_of(user.get("/api/chats"), 503)
        server.start()
        assert (user.rest(run_id)["answer"], len(script.requests)) == ("Kept.", 1)
