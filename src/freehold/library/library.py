"""Add, read and delete files, so that records and objects agree after any crash."""

import asyncio
import hashlib
import io
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import Conflict, Outage, TooLarge, Unavailable
from freehold.labels import Labels
from freehold.library import filetypes, records
from freehold.library.records import File, Recipe, Space, files
from freehold.library.stores import FOLDER, Stores
from freehold.reader import reader
from freehold.reader.parsers.kinds import HEAD_BYTES, is_container
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup
from freehold.store.database import Database
from freehold.store.schema import new_id, now

DELETE_FILES = "delete files"

_RETRY_SECONDS = 60
MAX_FILE_BYTES = 512 << 20
TOO_LARGE = f"The file is over the limit of {MAX_FILE_BYTES >> 20} MiB."


class Library:
    def __init__(self, database: Database, stores: Stores) -> None:
        self.database = database
        self.stores = stores
        #: Raises if an account is over its quota. It takes the account's name and `on_disk`.
        self.require_room: Callable[[str, bool], None] = lambda name, on_disk: None

    async def add(
        self,
        owner: Account,
        name: str,
        source: BinaryIO,
        space: Space,
        labels: Labels,
        recipe: Recipe | None = None,
        *,
        source_name: str = "",
    ) -> File:
        """Store a file under a new id, and return once its bytes are safe.

        `source_name` is the file's earlier name, whose suffix helps to detect the type of a text.
        """
        owner.require("library")
        if (size := source.seek(0, io.SEEK_END)) > MAX_FILE_BYTES:
            raise TooLarge(TOO_LARGE)
        file_id, store = new_id(), self.stores.choose(owner.name if space == "private" else None)
        row: dict[str, object] = {**records.named(name)}
        has_known_suffix = filetypes.media_type_of(name) != filetypes.UNKNOWN
        found = await filetypes.identify(name if has_known_suffix else source_name or name, source)
        row |= {"id": file_id, "owner_id": owner.id, "space": space, "store": store, "size": size}
        row |= {"media_type": found.media_type, "suffix": found.suffix, "created_at": now()}
        row |= {"ready": False, "sha256": "", "recipe": recipe and recipe.model_dump()}

        def begin(tx: sa.Connection) -> None:
            own = origins.record_making(tx, labels, f"file:{file_id}")
            tx.execute(files.insert(), row | own.model_dump(include={"data_class", "untrusted"}))

        await self.database.write(begin)
        try:
            await asyncio.to_thread(self.require_room, owner.name, store == FOLDER)
            sha256 = hashlib.sha256()
            await self.stores.put(store, file_id, _hashed_chunks(source, size, sha256))
            if source.tell() < size:
                raise Conflict("The file changed while it was being stored. Try again.")
            done = files.update().filter_by(id=file_id)
            done = done.values(ready=True, sha256=sha256.hexdigest())
            if not await self.database.write(lambda tx: tx.execute(done).rowcount):
                raise Conflict("The upload was removed before it had finished. Try again.")
        except (Conflict, TooLarge, Unavailable):
            with suppress(Unavailable):
                await self.remove(store, file_id)
            raise
        return await self.database.read(records.get, owner.id, file_id)

    async def read(
        self, file: File, start: int = 0, end: int | None = None
    ) -> AsyncIterator[bytes]:
        return await self.stores.get(file.store, file.id, start, file.size if end is None else end)

    async def content(self, file: File, start: int = 0, end: int | None = None) -> bytes:
        return b"".join([chunk async for chunk in await self.read(file, start, end)])

    def hide(self, tx: sa.Connection, which: sa.ColumnElement[bool]) -> Cleanup:
        """Begin to delete these files. Nobody can see them now, and the cleanup does the rest."""
        hidden = files.update().where(which).values(ready=False, **records.named("deleted"))
        file_ids = tx.scalars(hidden.returning(files.c.id)).all()
        for file_id in file_ids:
            origins.forget_unless_copied(tx, f"file:{file_id}")
        return cleanups.record(tx, DELETE_FILES, file_ids=file_ids)

    async def identify_old_files(self) -> None:
        """Detect the type of each file that the first release stored, which went by names alone."""
        waiting = sa.select(files).where(files.c.ready, files.c.suffix.is_(None))
        while True:
            rows = await self.database.read(lambda tx: tx.execute(waiting).all())
            stores_down = set[str]()
            for row in sorted(rows, key=lambda row: row.id, reverse=True):
                if row.store in stores_down:
                    continue
                try:
                    await self._identify(records.file_of(row, row.owner_id))
                except Outage:
                    stores_down.add(row.store)
                except Unavailable:
                    continue  # Its object is lost, which `mismatches` reports.
            if not stores_down:
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def _identify(self, file: File) -> None:
        content = await self.content(file, 0, min(file.size, HEAD_BYTES)) if file.size else b""
        if is_container(content) and file.size <= reader.MAX_FILE_BYTES:
            content = await self.content(file)  # An Office file or an archive is needed whole.
        # Its media type still tells the suffix that it had before any rename.
        found = await filetypes.identify(file.name_with_suffix, io.BytesIO(content))
        change = files.update().filter_by(id=file.id)
        change = change.values(media_type=found.media_type, suffix=found.suffix)
        await self.database.write(sa.Connection.execute, change)

    async def remove_hidden(self, file_ids: list[str]) -> None:
        """Delete hidden files for good. A store that is down does not hold up the others."""
        outages: dict[str, Unavailable] = {}
        for file_id in file_ids:
            query = sa.select(files.c.store).filter_by(id=file_id)
            store = await self.database.read(sa.Connection.scalar, query)
            if store is None or store in outages:
                continue
            try:
                await self.remove(store, file_id)
            except Unavailable as error:
                outages[store] = error
        if outages:
            raise Unavailable(" ".join(map(str, outages.values())))

    async def sweep(self, before: int) -> int:
        """Remove what a crash left half written or half deleted.

        `before` must be earlier than the start of every upload that is under way, in any process.
        """
        unfinished = sa.select(files.c.store, files.c.id).where(~files.c.ready)
        query = unfinished.where(files.c.created_at < before)
        left = await self.database.read(lambda tx: tx.execute(query).all())
        removed = 0
        for store, file_id in left:
            with suppress(Unavailable):  # One store that is down must not hold up the others.
                await self.remove(store, file_id)
                removed += 1
        return removed

    async def mismatches(self) -> list[str]:
        """Report objects with no record and records with no object. No crash causes either."""
        query, found = sa.select(files.c.id, files.c.store, files.c.ready), []
        for store in self.stores.names:
            before = await self.database.read(lambda tx: tx.execute(query).all())
            try:
                keys = set(await self.stores.keys(store))
            except Unavailable as error:
                found.append(str(error))
                continue
            after = await self.database.read(lambda tx: tx.execute(query).all())
            known = {row.id for row in [*before, *after]}
            found += [f"{store}: the object {key} has no record" for key in sorted(keys - known)]
            stored = (row.id for row in before if row.ready and row.store == store)
            found += [f"{store}: the file {one} has no object" for one in stored if one not in keys]
        return found

    async def remove(self, store: str, file_id: str) -> None:
        """Delete a file that is not ready. Its record goes last, so that a sweep can finish."""
        await self.stores.delete(store, file_id)
        await self.database.write(sa.Connection.execute, files.delete().filter_by(id=file_id))


def _hashed_chunks(source: BinaryIO, size: int, sha256: "hashlib._Hash") -> Iterator[bytes]:
    """Hash the bytes as they are stored, since a command may be changing the source meanwhile."""
    source.seek(0)
    while chunk := source.read(min(size - source.tell(), 1 << 20)):
        sha256.update(chunk)
        yield chunk
