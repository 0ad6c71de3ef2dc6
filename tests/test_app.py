"""The app, built inside the test's own process."""

import asyncio
import threading
from contextlib import closing

import pytest

from freehold.errors import FreeholdError
from freehold.runs import status
from freehold.worker.worker import Worker
from tests.support.in_process import InProcess
from tests.support.installation import eventually, table
from tests.support.model import Reply, calls


@pytest.fixture
def own(tmp_path, model):
    with closing(InProcess(tmp_path, table(model))) as installation:
        yield installation


def test_a_second_app_finishes_the_waiting_and_the_interrupted_runs(own, model, outside):
    user, hold = own.start().user(), threading.Event()
    waiting = user.ask(model.script(calls(outside.reach("once")), "Sent."))
    slow = model.script(Reply("Late.", hold=hold))
    interrupted = user.say(slow)
    eventually(lambda: slow.requests)
    assert own.call(own.app.database.read(status.any_active))
    own.stop()

    hold.set()
    own.start()
    assert user.rest(interrupted)["answer"] == "Late."
    assert user.decide(waiting, "approve")["answer"] == "Sent."
    assert outside.hits == {"once": 1}
    assert own.run("ledger", "verify").stdout == "All 2 chains are whole.\n"


def test_an_app_that_cannot_start_says_why(own):
    own.write("agents/main.md", "Be brief.")
    with pytest.raises(FreeholdError, match="main names both an agent and a model"):
        own.start()


def test_a_run_that_is_interrupted_just_after_its_ending_ends_once(own, monkeypatch):
    is_following_up = threading.Event()

    async def follow_up(*_):
        is_following_up.set()
        await asyncio.Future()

    monkeypatch.setattr(Worker, "_follow_up", follow_up)
    run_id = own.start().user().say("Hello")
    assert is_following_up.wait(10)
    own.stop()
    types = own.sql("SELECT type FROM events WHERE run_id = :run ORDER BY seq", run=run_id)
    assert types[-1].type == "run.ended"
