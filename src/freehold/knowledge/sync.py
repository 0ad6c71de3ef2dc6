"""Keep collections in step with their sources. Progress is in the database, so work can resume."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from freehold.accounts import people
from freehold.cluster.bus import Bus
from freehold.configuration import history
from freehold.configuration.store import SettingsStore
from freehold.errors import FreeholdError, NotFound, Unavailable
from freehold.knowledge import collections, connecting, documents, picking, sources
from freehold.knowledge.collections import Collection
from freehold.knowledge.elsewhere import FolderOnAnyMachine, FoldersForPeers
from freehold.knowledge.picking import ReadQueue
from freehold.knowledge.reading import RETRY_SECONDS, DocumentReader
from freehold.library import records
from freehold.settings import Settings
from freehold.settings.stores import CollectionSettings
from freehold.store import origins
from freehold.store.database import advisory_lock
from freehold.store.schema import Row, new_id, now

#: Waits until background work may go on without slowing a chat.
WaitForIdle = Callable[[], Awaitable[None]]

_CONNECTED_SECONDS = 60
#: The names of two more loops. The loop of a synced collection is named by its id.
_LIBRARY, _SOURCES = "library", "sources"
_SLOW_QUEUES: tuple[ReadQueue, ...] = ("pictures", "recordings")
_NOT_IN_FORCE = "It is not kept up to date, as its settings are not in force. Ask an admin."

log = logging.getLogger(__name__)


class Sync:
    def __init__(
        self, store: SettingsStore, reading: DocumentReader, bus: Bus, until_idle: WaitForIdle
    ) -> None:
        self.reading, self._until_idle = reading, until_idle
        self._home, self._settings, self._vault = store.home, store.current, store.vault
        self._index, self._database, self._bus = reading.index, reading.library.database, bus
        #: The sources that this process follows, by the ids of their collections.
        self._sources: dict[str, sources.DocumentSource] = {}
        self._woken = defaultdict[str, asyncio.Event](asyncio.Event)
        #: How many loops are reading documents. A folder's pictures and recordings wait for them.
        self._busy = 0
        #: The settings with which the sources were opened.
        self._opened_with = self._settings
        self._for_peers = FoldersForPeers(bus, self._open_here)
        bus.on("sync", self._wake)
        store.follow(self._adopt, "collections", "roots", "imported_folders", "backup_roots")

    def open(self, tx: sa.Connection) -> None:
        """Make the collections match the settings. Dropping one does not touch its source."""
        table = collections.table
        advisory_lock(tx, table.name)
        configured = self._settings.collections
        stored = {
            key.name
            for key, entry in history.entries(tx).items()
            if key.section == "collections" and entry.value is not None
        }
        for row in tx.execute(sa.select(table).where(collections.CONFIGURED)).all():
            if row.name in configured:
                continue
            if row.name in stored:  # It may return, and would then have to be read again.
                tx.execute(table.update().filter_by(id=row.id).values(problem=_NOT_IN_FORCE))
            else:
                documents.remove(tx, self._index, documents.table.c.collection_id == row.id)
                tx.execute(table.delete().filter_by(id=row.id))
        for name, given in configured.items():
            self._apply_settings(tx, name, given)
        for collection in collections.synced(tx):
            if collection.folder:
                self._remove_excluded(tx, collection.id, Path(collection.folder))
        ready = sa.select(records.files.c.id).where(records.files.c.ready)
        file_id = documents.table.c.file_id
        documents.remove(tx, self._index, file_id.is_not(None), file_id.not_in(ready))

    def wake(self, collection: Collection | None = None) -> None:
        synced_id = collection.id if collection and collection.source != "library" else None
        self._wake(synced_id)
        self._bus.notify("sync", synced_id)

    async def keys_at_source(self, collection: Collection) -> set[str]:
        """List the source now. An empty or missing folder has no keys, and other errors raise."""
        known = await self._database.read(_versions, collection.id)
        try:
            return {*_keep_unreadable(await self._open(collection).listing(), known)}
        except sources.FolderMissing:
            return set()

    async def run_forever(self) -> None:
        async with asyncio.TaskGroup() as loops:
            loops.create_task(self._repeat(_SOURCES, partial(self._update_loops, loops, {})))
            loops.create_task(self._repeat(_LIBRARY, partial(self._read_documents, None)))
            for queue in _SLOW_QUEUES:
                loops.create_task(self._repeat(queue, partial(self._read_slow, queue)))

    async def _adopt(self, settings: Settings) -> None:
        self._settings = settings
        self._for_peers.forget()
        self._woken[_SOURCES].set()
        await self._database.write(self.open)
        self._woken[_SOURCES].set()

    def _remove_excluded(self, tx: sa.Connection, collection_id: str, folder: Path) -> None:
        """Remove excluded documents at once, since a sync removes none from a missing folder."""
        in_collection = documents.table.c.collection_id == collection_id
        for path in connecting.excluded(self._home, self._settings, is_connected=True):
            if folder.is_relative_to(path):
                documents.remove(tx, self._index, in_collection)
            elif path.is_relative_to(folder):
                start = f"{path.relative_to(folder).as_posix()}/"
                within = sa.func.substr(documents.table.c.key + "/", 1, len(start)) == start
                documents.remove(tx, self._index, in_collection, within)

    def _wake(self, synced_id: str | None) -> None:
        self._woken[synced_id or _LIBRARY].set()
        self._woken[_SOURCES].set()
        self._wake_slow_queues()

    def _wake_slow_queues(self) -> None:
        for queue in _SLOW_QUEUES:
            self._woken[queue].set()

    async def _repeat(self, name: str, work: Callable[[], Awaitable[float | None]]) -> None:
        """Do the work whenever it is woken, or when the seconds that it returned have passed."""
        while True:
            self._woken[name].clear()
            try:
                pause = await work()
            except FreeholdError as error:
                log.warning("Documents wait to be read. %s", error)
                pause = RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken[name].wait(), pause)

    async def _update_loops(
        self, loops: asyncio.TaskGroup, tasks: dict[str, asyncio.Task[None]]
    ) -> None:
        synced = {
            one.id: one
            for one in await self._database.read(collections.synced)
            if one.folder or one.name in self._settings.collections
        }
        # After a change every loop begins again, since what one source skips depends on the others.
        kept = synced.keys() if self._opened_with is self._settings else set()
        self._opened_with = self._settings
        for gone in tasks.keys() - kept:
            tasks.pop(gone).cancel()
            del self._sources[gone]
        for new in synced.keys() - tasks.keys():
            self._sources[new] = self._open(synced[new])
            tasks[new] = loops.create_task(self._repeat(new, partial(self._sync, synced[new])))
            self._wake_slow_queues()

    def _open(self, collection: Collection) -> sources.DocumentSource:
        return FolderOnAnyMachine(self._open_here(collection), collection, self._bus)

    def _open_here(self, collection: Collection) -> sources.DocumentSource:
        if collection.folder:
            return sources.FolderSource(
                collection.folder, self._home, self._settings, is_connected=True
            )
        if collection.name not in self._settings.collections:
            raise NotFound("There is no such collection.")
        return sources.open_source(self._home, collection.name, self._settings, self._vault)

    async def _sync(self, collection: Collection) -> float:
        seconds: float = _CONNECTED_SECONDS
        if not collection.folder:
            if not (given := self._settings.collections.get(collection.name)):
                return seconds
            seconds = given.seconds
            collection = await self._database.write(self._reapply, collection)
        if collection.id not in self._sources:  # A process with other settings had dropped it.
            self._wake(None)
            return seconds
        source = self._sources[collection.id]
        known = await self._database.read(_versions, collection.id)
        try:
            listing = await source.listing()
            entries = _keep_unreadable(listing, known)
            if known != {key: entry.version for key, entry in entries.items()}:
                await self._database.write(self._apply_listing, collection, known, entries)
                self._wake_slow_queues()
            unreadable = [ascii(key) for key in listing if key.endswith("/")]
            problem = f"Freehold may not read {', '.join(unreadable[:3])}." if unreadable else None
            await self._record_problem(collection.id, problem)
            await self._read_documents(collection.id)
        except FreeholdError as error:
            problem = None if isinstance(error, sources.FolderEmpty) and not known else str(error)
            is_missing = isinstance(error, sources.FolderMissing)
            await self._record_problem(collection.id, problem, is_missing=is_missing)
        return seconds

    async def _record_problem(
        self, synced_id: str, problem: str | None, *, is_missing: bool = False
    ) -> None:
        table = collections.table
        status = {"problem": problem, "is_missing": is_missing}
        same = sa.select(table.c.id).filter_by(id=synced_id, **status)
        if not await self._database.read(sa.Connection.scalar, same):
            change = table.update().filter_by(id=synced_id).values(status)
            await self._database.write(sa.Connection.execute, change)

    def _reapply(self, tx: sa.Connection, collection: Collection) -> Collection:
        """Apply a collection's settings again, since its owner's account may be new."""
        advisory_lock(tx, collections.table.name)
        given = self._settings.collections.get(collection.name)
        return self._apply_settings(tx, collection.name, given) if given else collection

    def _apply_settings(
        self, tx: sa.Connection, name: str, given: CollectionSettings
    ) -> Collection:
        table = collections.table
        owner = people.find(tx, given.owner) if given.owner else None
        fields = given.model_dump(include={"canonical", "data_class"}) | {
            "source": "folder" if given.folder else "paperless",
            "owner_id": owner.id if owner else None,
            "group_name": given.group,
        }
        same = sa.select(table).where(table.c.name == name, collections.CONFIGURED)
        if (row := tx.execute(same).first()) is None:
            tx.execute(table.insert(), fields | {"id": new_id(), "name": name})
        elif not fields.items() <= row._asdict().items():
            tx.execute(table.update().filter_by(id=row.id), fields)
            if (row.data_class, row.source) != (given.data_class, fields["source"]):
                in_collection = documents.table.c.collection_id == row.id
                ids = tx.scalars(sa.select(documents.table.c.id).where(in_collection))
                # The labels of the chats that have read these documents rise next.
                origins.record_raising(tx, [f"document:{one}" for one in ids], given.data_class)
                documents.remove(tx, self._index, in_collection)
        return Collection.model_validate(tx.execute(same).one())

    def _apply_listing(
        self,
        tx: sa.Connection,
        collection: Collection,
        known: dict[str, str],
        entries: dict[str, sources.SourceEntry],
    ) -> None:
        table = documents.table
        still_there = sa.select(collections.table.c.id).filter_by(id=collection.id)
        if not tx.scalar(still_there.with_for_update(key_share=True)):
            return
        in_collection = table.c.collection_id == collection.id
        for key in known.keys() - entries.keys():
            documents.remove(tx, self._index, in_collection, table.c.key == key)
        for key, entry in entries.items():
            if known.get(key) != entry.version:
                fields = documents.pending_fields(entry.kind, entry.modified_at, is_in_folder=True)
                fields |= {"version": entry.version, "path": key if entry.kind else None}
                if key not in known:
                    fields["title"] = picking.title_of(key)
                documents.add(tx, collection, key, collection.data_class, **fields)

    async def _read_documents(self, synced_id: str | None) -> float | None:
        """Read a synced collection's due documents, or with no id, those that people added."""
        table = documents.table
        which = table.c.collection_id == synced_id if synced_id else table.c.added_by.is_not(None)
        if row := await self._database.read(_next_due, "documents", which):
            self._busy += 1
            try:
                while row:
                    await self._until_idle()
                    await self.reading.read(row, self._sources.get(row.collection_id))
                    row = await self._database.read(_next_due, "documents", which)
            finally:
                self._busy -= 1
                self._wake_slow_queues()
        return await self._database.read(_retry_delay, "documents", which)

    async def _read_slow(self, queue: ReadQueue) -> float | None:
        table = documents.table

        def may_start() -> sa.ColumnElement[bool]:
            has_source = table.c.added_by.is_not(None) | table.c.collection_id.in_([*self._sources])
            return has_source & (table.c.state != "candidate") if self._busy else has_source

        while row := await self._database.read(_next_due, queue, may_start()):
            await self._until_idle()
            source = self._sources.get(row.collection_id)
            try:
                if source or row.added_by:
                    await self.reading.read(row, source)
            except Unavailable:
                await self._database.write(_postpone_all, queue, row.collection_id)
        return await self._database.read(_retry_delay, queue)


def _versions(tx: sa.Connection, collection_id: str) -> dict[str, str]:
    table = documents.table
    query = sa.select(table.c.key, table.c.version).filter_by(collection_id=collection_id)
    return {row.key: row.version for row in tx.execute(query)}


def _keep_unreadable(
    listing: dict[str, sources.SourceEntry], known: dict[str, str]
) -> dict[str, sources.SourceEntry]:
    """Add the known documents of unreadable subfolders to a listing, so that they are kept."""
    unreadable = tuple(key for key in listing if key.endswith("/"))
    kept = {
        key: sources.SourceEntry(version)
        for key, version in known.items()
        if key.startswith(unreadable)
    }
    return {key: entry for key, entry in listing.items() if not key.endswith("/")} | kept


def _next_due(tx: sa.Connection, queue: ReadQueue, which: sa.ColumnElement[bool]) -> Row | None:
    """Return the latest due document, so that one new file does not wait for a whole folder."""
    table = documents.table
    due = sa.select(table).where(table.c.lane == queue, table.c.due_at <= now(), which)
    return tx.execute(due.order_by(table.c.due_at.desc()).limit(1)).first()


def _retry_delay(
    tx: sa.Connection, queue: ReadQueue, *which: sa.ColumnElement[bool]
) -> float | None:
    table = documents.table
    waiting = sa.exists().where(table.c.lane == queue, table.c.due_at.is_not(None), *which)
    return RETRY_SECONDS if tx.scalar(sa.select(waiting)) else None


def _postpone_all(tx: sa.Connection, queue: ReadQueue, collection_id: str) -> None:
    due = documents.table.update().filter_by(lane=queue, collection_id=collection_id)
    due = due.where(documents.table.c.due_at.is_not(None))
    tx.execute(due.values(due_at=now() + RETRY_SECONDS * 1000))
