import asyncio
import threading

import sqlalchemy as sa

from freehold.accounts.groups import groups
from freehold.errors import Conflict
from freehold.store.database import after_commit, before_commit
from freehold.store.migrate import open_database
from freehold.store.statement import Statement, given

ADD = Statement(groups.insert())
NAMED = Statement(sa.select(groups).where(groups.c.name.in_(given("names"))).order_by("name"))


def test_changes_that_commit_together_succeed_and_fail_apart(tmp_path, new_database):
    told, entered, hold = [], threading.Event(), threading.Event()

    def refuse():
        raise Conflict("No.")

    def add(tx, name):
        ADD.run(tx, name=name, grants=[name])
        after_commit(tx, lambda: told.append(name))
        if name == "refused":
            refuse()
        elif name == "refused last":
            before_commit(tx, refuse)
        return name

    async def try_all(database, names):
        ahead = asyncio.create_task(database.write(lambda tx: (entered.set(), hold.wait())))
        await asyncio.to_thread(entered.wait)
        tries = [asyncio.create_task(database.write(add, name)) for name in names]
        await asyncio.sleep(0)  # Each is now behind the one that holds the writer.
        hold.set()
        _, *outcomes = await asyncio.gather(ahead, *tries, return_exceptions=True)
        return outcomes, await database.read_inline(NAMED.run, names=names)

    with open_database(tmp_path, new_database()) as database:
        names = ["a", "refused", "members", "refused last", "b'\"é"]
        outcomes, stored = asyncio.run(try_all(database, names))
    assert [*map(type, outcomes)] == [str, Conflict, sa.exc.IntegrityError, Conflict, str]
    assert sorted(told) == ["a", "b'\"é"]
    assert stored[:-1] == [{"name": name, "grants": [name]} for name in sorted(told)]
    assert stored[-1]["name"] == "members"
