"""Erase all that one person has said, given and made. After a crash, it goes on by itself."""

import asyncio
import logging
from contextlib import suppress

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.app import App
from freehold.automation import tables as automation
from freehold.configuration import history
from freehold.errors import Conflict, FreeholdError, NotFound, Unavailable
from freehold.knowledge import collections, documents
from freehold.ledger.chain import events
from freehold.library.records import files
from freehold.machines import records as saved_workspaces
from freehold.memory import forgetting, records
from freehold.memory.tables import memories, uses
from freehold.runs import tables as run
from freehold.skills import personal
from freehold.store import cleanups
from freehold.store.cleanups import Cleanup
from freehold.store.migrate import BACKUPS, delete_migration_backups
from freehold.store.schema import Row, now
from freehold.upkeep import departures, loose_runs, ownership
from freehold.upkeep.departures import Departure
from freehold.upkeep.leftovers import remove_leftovers
from freehold.worker.stopping import DROP_PREFIXES

ERASE_ACCOUNT, DELETE_FOLDERS = "erase account", "delete folders"

_ROUNDS = 3
_BATCH = 500

log = logging.getLogger(__name__)


class Erased(BaseModel):
    chats: int = 0
    files: int = 0
    documents: int = 0
    memories: int = 0
    #: What stays on this machine, in words.
    kept: list[str] = []
    #: Where copies had been delivered, which Freehold cannot erase.
    left: list[Departure] = []


class Erasure:
    def __init__(self, app: App, account: Account) -> None:
        self._app, self._account = app, account
        self._owned = ownership.rows_of(account.id)
        self._erased = Erased()
        #: Why some things are still there. One that fails does not keep the rest from going.
        self._problems: list[str | None] = []
        #: Why the erasure was given up, if it was.
        self.failure = ""

    async def carry_out(self) -> Erased:
        app = self._app
        app.cleanups.problems.pop(self._account.id, None)
        self._erased.left = await app.database.read(self._departures)
        intent = await app.database.write(self._begin)
        if problem := await app.cleanups.carry_out(intent, self.finish):
            raise Unavailable(f"The erasure was interrupted, and will go on by itself. {problem}")
        if self.failure:
            raise Conflict(f"Not all is erased. Mend this, and erase again: {self.failure}")
        if problems := dict.fromkeys(filter(None, self._problems)):
            raise Unavailable(
                f"All is erased but some files. Freehold keeps trying. {' '.join(problems)}"
            )
        return self._erased

    async def finish(self) -> None:
        """Erase what is left. Only an outage is retried, since a retry erases newer data too."""
        try:
            await self._erase_in_rounds()
        except Unavailable:
            raise
        except (FreeholdError, OSError) as error:
            log.warning("The erasure of %s could not be finished. %s", self._account.name, error)
            self.failure = str(error)

    async def _erase_in_rounds(self) -> None:
        """Erase everything. Work that begins meanwhile is caught by the next round."""
        app = self._app
        for _ in range(_ROUNDS):
            # A run whose chain is broken cannot be cancelled. It is erased like the others.
            with suppress(FreeholdError):
                await app.stopping.cancel_all(self._account.id)
            await self._erase_chats()
            await self._carry_out(await app.database.write(self._hide_files))
            await self._erase_folders()
            await asyncio.to_thread(delete_migration_backups, app.home, now())
            if cleanup := await app.database.write(self._erase_the_rest):
                await self._carry_out(cleanup)
                if app.holds.is_needed.is_set():
                    await app.node.bus.ask_all("tidy home")
                return await asyncio.to_thread(remove_leftovers, app.home)
        raise Conflict("Something keeps starting work for this account.")

    def _begin(self, tx: sa.Connection) -> Cleanup:
        """Record the intent to erase, and delete the keys, schedules and alerts that start work."""
        self._delete(tx, *ownership.STARTING_WORK)
        people.change(tx, self._account.id, erased_at=now())
        return cleanups.record(tx, ERASE_ACCOUNT, account_id=self._account.id)

    async def _erase_chats(self) -> None:
        app, owner_id = self._app, self._account.id
        for chat_id in await app.database.read(self._ids, run.chats):
            with suppress(NotFound):
                self._problems.append(await app.stopping.delete_chat(owner_id, chat_id))
                self._erased.chats += 1
        await loose_runs.erase(app, run.runs.c.owner_id == owner_id, even_unfinished=True)
        for project_id in await app.database.read(self._ids, run.projects):
            with suppress(NotFound, Conflict):
                self._problems.append(await app.moving.delete_project(owner_id, project_id))

    def _hide_files(self, tx: sa.Connection) -> Cleanup:
        app, owned = self._app, self._owned[files]
        self._erased.documents += len(self._ids(tx, documents.table, documents.LISTED))
        self._erased.files += len(self._ids(tx, files, files.c.ready))
        made_from = documents.table.c.file_id.in_(sa.select(files.c.id).where(owned))
        documents.remove(tx, app.knowledge.index, self._owned[documents.table] | made_from)
        return app.library.hide(tx, owned)

    async def _erase_folders(self) -> None:
        app, account = self._app, self._account
        with suppress(FreeholdError):  # Its profile is among the folders that go next.
            await app.browser.run_as_owner(account, "erase")
        for server in app.toolbox.servers.values():
            if disconnect := getattr(server, "disconnect", None):
                disconnect(account)
        # These hold the browser's profile and the tool servers' data.
        names = [path.name for path in (app.home / "workspaces").glob(f"{account.id}.*")]
        names += await app.database.read(saved_workspaces.names, f"{account.id}.")
        cleanup = await app.database.write(cleanups.record, DELETE_FOLDERS, names=names)
        await self._carry_out(cleanup)
        for name in await app.database.read(personal.current, account):
            # Their folders go first, since only the rows say where those are.
            gone = await app.database.read(personal.history, account, name)
            await asyncio.to_thread(app.skills.drop, gone)
            await app.database.write(personal.delete, account, name)

    def _erase_the_rest(self, tx: sa.Connection) -> Cleanup | None:
        """Delete the remaining rows. Return None if new work has come in since the other steps."""
        app, account, whole = self._app, self._account, ownership.ERASED_BY_STEPS
        if any(self._ids(tx, table) for table in whole) or self._ids(tx, files, files.c.ready):
            return None
        memory_ids = self._ids(tx, memories)
        self._erased.memories = len(memory_ids)
        shared = records.where(tx, account, self._owned[memories], memories.c.scope == "shared")
        reminded = forgetting.forget(tx, app.memories.index, shared, lambda text: ())
        for start in range(0, len(memory_ids), _BATCH):
            app.memories.index.remove(tx, memory_ids[start : start + _BATCH])
        self._delete(tx, *(table for table in self._owned if table not in (events, files, *whole)))
        for index in (app.memories.index, app.knowledge.index):
            index.remove(tx, [], without_trace=True)
        people.change(tx, account.id, guidance="", preferences={}, timezone=None, language=None)
        self._erased.kept = [*self._kept(tx), *_old_copies(app)]
        return cleanups.record(tx, DROP_PREFIXES, chat_ids=sorted(reminded))

    def _departures(self, tx: sa.Connection) -> list[Departure]:
        app, owner_id = self._app, self._account.id
        transfers = [
            *departures.from_runs(tx, app, run.runs.c.owner_id == owner_id),
            *departures.from_memories(tx, uses.c.account_id == owner_id),
        ]
        for table in (documents.table, memories):
            owned = sa.select(table.c.data_class, table.c.id).where(self._owned[table])
            for row in tx.execute(owned):
                transfers += departures.from_index(app, *row)
        return departures.summarize(transfers)

    def _kept(self, tx: sa.Connection) -> list[str]:
        """Describe what stays, because others use it or the settings would make it again."""
        schedules = automation.schedules.c
        named = sa.select(collections.table).filter_by(owner_id=self._account.id)
        filed = sa.select(schedules.file).filter_by(owner_id=self._account.id)
        changed = history.has_author(tx, self._account.name)
        return [
            *(["The account's name, in the history of the settings."] if changed else []),
            *(f"The collection {row.name}, {_why_kept(row)}." for row in tx.execute(named).all()),
            *(f"The schedule in the file schedules/{name}." for name in tx.scalars(filed)),
        ]

    async def _carry_out(self, cleanup: Cleanup) -> None:
        self._problems.append(await self._app.cleanups.carry_out(cleanup))

    def _ids(self, tx: sa.Connection, table: sa.Table, *only: sa.ColumnElement[bool]) -> list[str]:
        return list(tx.scalars(sa.select(table.c.id).where(self._owned[table], *only)))

    def _delete(self, tx: sa.Connection, *tables: sa.Table) -> None:
        for table in tables:
            tx.execute(table.delete().where(self._owned[table]))


async def resume(app: App, account_id: str) -> None:
    """Finish an interrupted erasure. Nobody waits for it, so a failure is shown to admins."""
    account = await app.database.read(people.get, account_id)
    erasure = Erasure(app, account)
    await erasure.finish()
    if erasure.failure:
        problem = f"The data of {account.name} must be erased again. {erasure.failure}"
        app.cleanups.problems[account_id] = problem


async def delete_folders(app: App, names: list[str]) -> None:
    for name in names:
        await app.holds.delete(name)


def _why_kept(collection: Row) -> str:
    if collection.source == "library":
        return "to which others have added"
    return "which follows a folder for its group" if collection.folder else "from the settings"


def _old_copies(app: App) -> list[str]:
    """Name the backups that an admin made and what a move left. Only an admin deletes those."""
    home = app.home
    folders = [home / BACKUPS, *sorted(home.glob("replaced-*"))]
    copies = [
        f"The backups in the home's folder {folder.name}, until an admin deletes them."
        for folder in folders
        if folder.is_dir() and any(folder.iterdir())
    ]
    if not app.database.is_sqlite and (home / "freehold.db").exists():
        copies.append("The data from before the move to PostgreSQL, until an admin deletes it.")
    return copies
