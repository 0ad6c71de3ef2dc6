"""Work outside the database that must follow a commit, such as deleting a chat's workspace.

The intent is recorded in that commit, and is removed once the work is done. So a crash or an outage
only delays it. Each kind of work must be safe to do twice.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from freehold.errors import FreeholdError
from freehold.store.database import Database, advisory_lock
from freehold.store.reserve import Reserve
from freehold.store.schema import metadata, new_id

table = sa.Table(
    "cleanups",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    # The arguments of the work. They are ids, and never a person's text.
    sa.Column("about", sa.JSON, nullable=False),
)

VACUUM = "vacuum"

Work = Callable[..., Awaitable[object]]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cleanup:
    id: str
    kind: str
    about: dict[str, Any]


def record(tx: sa.Connection, /, kind: str, **about: Any) -> Cleanup:
    cleanup = Cleanup(new_id(), kind, about)
    tx.execute(table.insert(), vars(cleanup))
    return cleanup


def ask_for_vacuum(tx: sa.Connection) -> None:
    """Ask for deleted rows to be cleared from PostgreSQL's files. It replaces earlier requests."""
    if tx.dialect.name == "postgresql":
        advisory_lock(tx, VACUUM)
        tx.execute(table.delete().filter_by(kind=VACUUM))
        record(tx, VACUUM)


def _finish(tx: sa.Connection, cleanup: Cleanup) -> None:
    if cleanup.kind != VACUUM:
        ask_for_vacuum(tx)
    tx.execute(table.delete().filter_by(id=cleanup.id))


def unfinished(tx: sa.Connection) -> list[Cleanup]:
    return [Cleanup(**row) for row in tx.execute(sa.select(table).order_by(table.c.id)).mappings()]


class Cleanups:
    def __init__(self, database: Database, reserve: Reserve) -> None:
        self._database, self._reserve = database, reserve
        #: The function that does each kind of work.
        self.work: dict[str, Work] = {VACUUM: self._vacuum}
        #: Why work that this process has tried is still unfinished, by the id of its cleanup.
        self.problems: dict[str, str] = {}
        self._seen: list[Cleanup] = []
        self._running: dict[str, asyncio.Task[str | None]] = {}

    async def carry_out(self, cleanup: Cleanup, work: Work | None = None) -> str | None:
        """Do the work, even if the caller leaves. If it must be tried again, return the reason.

        A caller that wants to see the work's results gives its own function for this first try.
        """
        if cleanup.id not in self._running:
            work = work or partial(self.work[cleanup.kind], **cleanup.about)
            self._running[cleanup.id] = asyncio.create_task(self._try(cleanup, work))
        return await asyncio.shield(self._running[cleanup.id])

    async def carry_out_all(self, cleanups: Iterable[Cleanup]) -> None:
        for cleanup in cleanups:
            await self.carry_out(cleanup)

    async def resume(self) -> None:
        """Do the work that was left unfinished when Freehold last stopped."""
        self._seen = await self._database.read(unfinished)
        await self.carry_out_all(self._seen)

    async def retry(self) -> None:
        """Retry the cleanups that were seen before. Another process may be doing a newer one."""
        earlier, self._seen = self._seen, await self._database.read(unfinished)
        for cleanup in earlier:
            if cleanup not in self._seen:  # Another process did it, or a newer one replaced it.
                self.problems.pop(cleanup.id, None)
        for cleanup in self._seen:
            if cleanup in earlier or cleanup.id in self.problems:
                await self.carry_out(cleanup)

    async def close(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _vacuum(self) -> None:
        if not self._database.is_sqlite:
            # PostgreSQL's driver is slow to import, and most homes never need it.
            from freehold.store.vacuum import vacuum

            await vacuum(self._database.engine)

    async def _try(self, cleanup: Cleanup, work: Work) -> str | None:
        try:
            async with self._reserve.borrowed():
                await work()
                await self._database.scrub()
                await self._database.write(_finish, cleanup)
            self.problems.pop(cleanup.id, None)
        except (FreeholdError, OSError) as error:
            if cleanup.id not in self.problems:
                log.warning("A deletion or move is unfinished, and will be tried again. %s", error)
            self.problems[cleanup.id] = str(error)
        except Exception:
            # One that always fails must not keep the others from being tried.
            log.exception("A deletion or move met an internal error; see freehold.log.")
            self.problems[cleanup.id] = "Freehold met an internal error. See freehold.log."
        finally:
            del self._running[cleanup.id]
        return self.problems.get(cleanup.id)
