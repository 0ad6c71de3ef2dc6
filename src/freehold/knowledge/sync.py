"""Keep collections in step with their sources. All progress is rows, so it resumes anywhere."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import sqlalchemy as sa

from freehold.accounts import people
from freehold.cluster.bus import Bus
from freehold.errors import FreeholdError, Invalid, TooLarge, Unavailable
from freehold.knowledge import collections, documents
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.knowledge.sources import content_of, open_source
from freehold.labels import DataClass
from freehold.library import records
from freehold.library.library import Library
from freehold.reader.reader import MAX_FILE_BYTES, FileReader
from freehold.search.index import Index
from freehold.settings.stores import CollectionSettings
from freehold.store import origins
from freehold.store.schema import new_id
from freehold.vault import Vault

#: Transcribes a recording of some class, at the cost of its owner.
TranscribeFor = Callable[[people.Account | None, DataClass, bytes], Awaitable[str]]

_RETRY_SECONDS = 30

log = logging.getLogger(__name__)


class Sync:
    def __init__(
        self,
        home: Path,
        configured: Mapping[str, CollectionSettings],
        index: Index,
        library: Library,
        reader: FileReader,
        transcribe: TranscribeFor,
        vault: Vault,
        bus: Bus,
    ) -> None:
        self._configured, self._index, self._reader = configured, index, reader
        self._library, self._database = library, library.database
        self._transcribe = transcribe
        self._sources = {
            name: open_source(home, name, table, reader, partial(self._hear, table), vault)
            for name, table in configured.items()
        }
        self._woken = {name: asyncio.Event() for name in (*configured, None)}
        self._bus = bus
        bus.on("sync", lambda name: self._woken[name].set())

    def open(self, tx: sa.Connection) -> None:
        """A collection that the settings no longer name is dropped. Its source is not touched."""
        table = collections.table
        for row in tx.execute(sa.select(table).where(table.c.source != "library")).all():
            if row.name not in self._configured:
                documents.remove(tx, self._index, documents.table.c.collection_id == row.id)
                tx.execute(table.delete().filter_by(id=row.id))
        for name in self._configured:
            self._declare(tx, name)
        ready = sa.select(records.files.c.id).where(records.files.c.ready)
        file_id = documents.table.c.file_id
        documents.remove(tx, self._index, file_id.is_not(None), file_id.not_in(ready))

    def wake(self, collection: Collection | None = None) -> None:
        name = collection.name if collection and collection.source != "library" else None
        self._woken[name].set()
        self._bus.tell("sync", name)

    async def keep_up(self, lull: Callable[[], Awaitable[None]]) -> None:
        async with asyncio.TaskGroup() as loops:
            for name in self._woken:
                loops.create_task(self._keep_up(name, lull))

    async def _keep_up(self, name: str | None, lull: Callable[[], Awaitable[None]]) -> None:
        """Without a name, it is the library's files."""
        while True:
            self._woken[name].clear()
            pause = None if name is None else self._configured[name].seconds
            try:
                await (self._read_waiting(None, lull) if name is None else self._sync(name, lull))
            except FreeholdError as error:
                log.warning("Documents wait to be read. %s", error)
                pause = pause or _RETRY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._woken[name].wait(), pause)

    async def _sync(self, name: str, lull: Callable[[], Awaitable[None]]) -> None:
        collection, problem = await self._database.write(self._declare, name), None
        try:
            listing = await self._sources[name].listing()
            known = await self._database.read(_versions, collection.id)
            if closed := tuple(key for key in listing if key.endswith("/")):
                problem = f"Freehold may not read {', '.join(map(ascii, closed[:3]))}."
                listing = {key: one for key, one in listing.items() if key not in closed}
                listing |= {key: one for key, one in known.items() if key.startswith(closed)}
            if known != listing:
                await self._database.write(self._plan, collection, known, listing)
            await self._read_waiting(collection, lull)
        except FreeholdError as error:
            problem = str(error)
        if problem != collection.problem:
            noted = collections.table.update().filter_by(id=collection.id).values(problem=problem)
            await self._database.write(lambda tx: tx.execute(noted))

    def _declare(self, tx: sa.Connection, name: str) -> Collection:
        given, table = self._configured[name], collections.table
        owner = people.find(tx, given.owner) if given.owner else None
        fields = given.model_dump(include={"canonical", "data_class"}) | {
            "source": "folder" if given.folder else "paperless",
            "owner_id": owner.id if owner else None,
            "group_name": given.group,
        }
        same = sa.select(table).where(table.c.name == name, table.c.source != "library")
        if (row := tx.execute(same).first()) is None:
            tx.execute(table.insert(), fields | {"id": new_id(), "name": name})
        elif not fields.items() <= row._asdict().items():
            tx.execute(table.update().filter_by(id=row.id), fields)
            if (row.data_class, row.source) != (given.data_class, fields["source"]):
                held = documents.table.c.collection_id == row.id
                ids = tx.scalars(sa.select(documents.table.c.id).where(held))
                # The chats that have read them rise at this start.
                origins.record_raising(tx, [f"document:{one}" for one in ids], given.data_class)
                documents.remove(tx, self._index, held)
        return Collection.model_validate(tx.execute(same).one())

    def _plan(
        self,
        tx: sa.Connection,
        collection: Collection,
        known: dict[str, str],
        listing: dict[str, str],
    ) -> None:
        table = documents.table
        for key in known.keys() - listing.keys():
            documents.remove(
                tx, self._index, table.c.collection_id == collection.id, table.c.key == key
            )
        for key, version in listing.items():
            if known.get(key) != version:
                title = {} if key in known else {"title": PurePosixPath(key).stem}
                documents.add(tx, collection, key, collection.data_class, version=version, **title)

    async def _read_waiting(
        self, collection: Collection | None, lull: Callable[[], Awaitable[None]]
    ) -> None:
        table = documents.table
        ours = (
            table.c.collection_id == collection.id if collection else table.c.file_id.is_not(None)
        )
        due = sa.select(table).where(ours, table.c.state == "pending").limit(1)
        while row := await self._database.read(lambda tx: tx.execute(due).first()):
            await lull()
            try:
                content = await (
                    self._sources[collection.name].read(row.key) if collection else self._file(row)
                )
                if not (passages := await asyncio.to_thread(content.passages)):
                    raise Invalid("It has no text.")
                await self._database.write(
                    documents.fill, self._index, row.id, row.version, content, passages
                )
            except Unavailable:
                raise
            except Exception as error:
                if not (expected := isinstance(error, FreeholdError | OSError)):
                    log.exception("A document could not be read; see freehold.log.")
                problem = str(error) if expected else "It could not be read. See freehold.log."
                await self._database.write(
                    documents.fail, self._index, row.id, row.version, problem
                )

    async def _hear(self, table: CollectionSettings, recording: bytes) -> str:
        owner = await self._database.read(people.find, table.owner) if table.owner else None
        return await self._transcribe(owner, table.data_class, recording)

    async def _file(self, row: sa.Row[Any]) -> Content:
        file = await self._database.read(records.get, row.added_by, row.file_id)
        if file.size > MAX_FILE_BYTES:
            raise TooLarge(f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB.")
        content = b"".join([chunk async for chunk in await self._library.read(file)])
        owner = await self._database.read(people.get, row.added_by)
        transcribe = partial(self._transcribe, owner, row.data_class)
        found = await content_of(self._reader, file.name, content, transcribe)
        return (
            found if row.title == PurePosixPath(file.name).stem else replace(found, title=row.title)
        )


def _versions(tx: sa.Connection, collection_id: str) -> dict[str, str]:
    query = sa.select(documents.table.c.key, documents.table.c.version).filter_by(
        collection_id=collection_id
    )
    return {row.key: row.version for row in tx.execute(query)}
