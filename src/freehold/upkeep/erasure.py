"""Erase all that one person has said, given and made. After an interruption, it is asked again."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.accounts.tokens import tokens
from freehold.app import App
from freehold.automation import tables as automation
from freehold.errors import Conflict, NotFound, Unavailable
from freehold.knowledge import collections, documents
from freehold.ledger.chain import events
from freehold.library.records import files
from freehold.memory.tables import forgotten, memories
from freehold.runs import tables as run
from freehold.skills import personal
from freehold.upkeep import loose_runs, ownership
from freehold.upkeep.leftovers import remove_leftovers

_ROUNDS = 3
_AT_ONCE = 500


class Erased(BaseModel):
    chats: int = 0
    files: int = 0
    documents: int = 0
    memories: int = 0
    #: What the operator's settings make for them, and would only make again.
    kept: list[str] = []


class Erasure:
    def __init__(self, app: App, account: Account) -> None:
        self._app, self._account = app, account
        self._theirs = ownership.rows_of(account.id)
        self._erased = Erased()
        #: A store that is down must not keep the rest from being erased.
        self._outages: dict[str, Unavailable] = {}

    async def carry_out(self) -> Erased:
        app = self._app
        # What can start work goes first. Work that began meanwhile is caught by the next round.
        await app.database.write(
            self._delete, tokens, automation.schedules, automation.alerts, automation.investigations
        )
        for _ in range(_ROUNDS):
            await app.stopping.cancel_all(self._account.id)
            await self._erase_chats()
            await self._erase_files()
            await self._erase_folders()
            if (reminded := await app.database.write(self._erase_the_rest)) is not None:
                await app.stopping.drop_prefixes([*reminded])
                await app.database.scrub()
                await asyncio.to_thread(remove_leftovers, app.home)
                for error in self._outages.values():
                    raise Unavailable(f"All is erased but some files. Erase again later. {error}")
                return self._erased
        raise Conflict("Something keeps starting work for this account. Stop it, and erase again.")

    async def _erase_chats(self) -> None:
        app, owner_id = self._app, self._account.id
        await app.database.write(self._delete, forgotten)
        for chat_id in await app.database.read(self._ids, run.chats):
            with suppress(NotFound):
                await app.stopping.delete_chat(owner_id, chat_id)
                self._erased.chats += 1
        await loose_runs.erase(app, run.runs.c.owner_id == owner_id)
        for project_id in await app.database.read(self._ids, run.projects):
            with suppress(NotFound, Conflict):
                await app.stopping.delete_project(owner_id, project_id)

    async def _erase_files(self) -> None:
        app = self._app

        def hide(tx: sa.Connection) -> list[sa.Row[str, str]]:
            self._erased.documents += len(self._ids(tx, documents.table))
            index, theirs = app.stores.knowledge.index, self._theirs[files]
            made_from = documents.table.c.file_id.in_(sa.select(files.c.id).where(theirs))
            documents.remove(tx, index, self._theirs[documents.table] | made_from)
            hiding = files.update().where(theirs).values(ready=False)
            return list(tx.execute(hiding.returning(files.c.store, files.c.id)))

        for store, file_id in await app.database.write(hide):
            try:
                if store not in self._outages:
                    await app.library.remove(store, file_id)
                    self._erased.files += 1
            except Unavailable as error:
                self._outages[store] = error

    async def _erase_folders(self) -> None:
        app, account = self._app, self._account
        await app.abilities.browser.by_hand(account, "erase")
        for server in app.toolbox.servers.values():
            if disconnect := getattr(server, "disconnect", None):
                disconnect(account)
        for name in ownership.private_folders(app.home, account.id):
            await asyncio.to_thread(app.workspaces.of(name).delete)
        for name in await app.database.read(personal.current, account):
            gone = await app.database.write(personal.delete, account, name)
            await asyncio.to_thread(app.stores.skills.drop, gone)

    def _erase_the_rest(self, tx: sa.Connection) -> set[str] | None:
        """Return other people's chats that had a memory of theirs, or None if work has come in."""
        stores, account = self._app.stores, self._account
        # These have more to them than rows.
        whole = (run.chats, run.runs, run.projects, files, documents.table, personal.versions)
        stuck = [files] if self._outages else []
        if any(self._ids(tx, table) for table in whole if table not in stuck):
            return None
        self._erased.memories = len(memory_ids := self._ids(tx, memories))
        reminded: set[str] = set()
        shared = sa.select(memories.c.id).where(
            self._theirs[memories], memories.c.scope == "shared"
        )
        for memory_id in tx.scalars(shared).all():
            reminded |= stores.memories.forget(tx, account, memory_id)
        for start in range(0, len(memory_ids), _AT_ONCE):
            stores.memories.index.remove(tx, memory_ids[start : start + _AT_ONCE])
        self._delete(tx, *(table for table in self._theirs if table not in (events, *whole)))
        for index in (stores.memories.index, stores.knowledge.index):
            index.remove(tx, [], without_trace=True)
        people.change(tx, account.id, guidance="", preferences={}, timezone=None, language=None)
        self._erased.kept = self._kept(tx)
        return reminded

    def _kept(self, tx: sa.Connection) -> list[str]:
        shelves, schedules = collections.table.c, automation.schedules.c
        named = sa.select(shelves.name, shelves.source).filter_by(owner_id=self._account.id)
        filed = sa.select(schedules.file).filter_by(owner_id=self._account.id)
        return [
            *(
                f"The collection {name}, "
                + ("to which others have added." if source == "library" else "from freehold.toml.")
                for name, source in tx.execute(named).all()
            ),
            *(f"The schedule in the file schedules/{name}." for name in tx.scalars(filed)),
        ]

    def _ids(self, tx: sa.Connection, table: sa.Table) -> list[str]:
        return list(tx.scalars(sa.select(table.c.id).where(self._theirs[table])))

    def _delete(self, tx: sa.Connection, *tables: sa.Table) -> None:
        for table in tables:
            tx.execute(table.delete().where(self._theirs[table]))
