"""The order in which runs get a worker, and what carries them on each database."""

import threading

import pytest

from tests.support.installation import eventually, table
from tests.support.model import Reply

ONE_AT_A_TIME = "[runs]\nconcurrency = 1"


def test_on_postgres_every_run_is_a_workflow(install, postgres):
    freehold = install(database=postgres.new_database()).start()
    user = freehold.user()
    run_ids = {user.say("Hello") for _ in range(10)}
    assert {user.rest(run_id)["state"] for run_id in run_ids} == {"done"}
    finished = "SELECT workflow_uuid FROM dbos.workflow_status WHERE status = 'SUCCESS'"
    eventually(lambda: run_ids <= {name.partition(".")[0] for (name,) in freehold.sql(finished)})


def test_on_sqlite_dbos_is_never_imported(install):
    freehold = install()
    freehold.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    assert freehold.start(fresh=True).user().ask("Hello")["state"] == "done"
    freehold.stop()
    imported = {line.rpartition("|")[2].strip() for line in freehold.output.splitlines()}
    assert "freehold.worker.executors.local" in imported
    assert "dbos" not in imported


@pytest.mark.parametrize("interruption", [None, "kill", "stop"])
def test_owners_take_turns_in_the_queue(install, model, new_database, interruption):
    freehold = install(table(model) + ONE_AT_A_TIME, database=new_database()).start()
    ann, bob = freehold.user(), freehold.user()
    first = model.script(Reply("Slow.", hold=(hold := threading.Event())))
    runs = {"ann 1": ann.say(first)}
    eventually(lambda: first.requests)
    runs |= {f"ann {number}": ann.say("Hello") for number in (2, 3, 4)}
    runs |= {f"bob {number}": bob.say("Hello") for number in (1, 2)}
    if interruption:
        getattr(freehold, interruption)()
        freehold.start()
    hold.set()

    def ended_at(name):
        user = ann if name.startswith("ann") else bob
        assert user.rest(runs[name])["state"] == "done"
        ending = "SELECT at FROM events WHERE run_id = :run AND type = 'run.ended'"
        return freehold.sql(ending, run=runs[name])[0].at

    order = sorted(runs, key=ended_at)
    assert sorted(order[:2]) == ["ann 1", "bob 1"]
    assert order[2:] == ["ann 2", "bob 2", "ann 3", "ann 4"]
    assert order[0] == "ann 1" or interruption == "stop"


def test_a_damaged_unfinished_run_does_not_keep_the_server_from_starting(install, model):
    freehold = install().start()
    slow = model.script(Reply("Late.", hold=(hold := threading.Event())))
    damaged = freehold.user().say(slow)
    eventually(lambda: slow.requests)
    freehold.stop()
    hold.set()
    freehold.sql("DELETE FROM events WHERE run_id = :run AND seq = 1", run=damaged)
    assert freehold.start().user().ask("Hello")["state"] == "done"
