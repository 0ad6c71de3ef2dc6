"""Folders that a person picks on their own device, and may pick again once they have changed.

Such a document's key is its adder's id and its path, so that the members of a group never replace
each other's. Its version begins with the size, date and SHA-256 of the file that the folder last
had, which stay when the document is given another file.
"""

import asyncio
import hashlib
import io
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts import people
from freehold.accounts.people import Account
from freehold.errors import Forbidden, Invalid, TooLarge
from freehold.knowledge import collections, documents, picking
from freehold.knowledge.knowledge import DROP_WORDS, Knowledge
from freehold.knowledge.leftovers import delete_unused
from freehold.labels import DataClass, Labels, higher
from freehold.library import records
from freehold.library.records import File
from freehold.reader.parsers.kinds import HEAD_BYTES, suffix_of
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup
from freehold.store.schema import Row, new_id

_MAX_PATH_BYTES, _MAX_NAME = 1500, 255
_QUEUE_ORDER = ("documents", "pictures", "recordings")


class Gone(BaseModel):
    id: str
    path: str


class Comparison(BaseModel):
    #: The paths to send, with documents first.
    wanted: list[str]
    #: The wanted paths that would replace a document. Another folder may have had the same name.
    changed: list[str]
    unchanged: int
    #: How many files cannot be read, by their suffix or another reason. Hidden ones do not count.
    left_out: dict[str, int]
    #: The documents that came from this folder, and whose files are no longer in it.
    gone: list[Gone]


class Taken(BaseModel):
    outcome: Literal["added", "updated", "unchanged", "left_out"]
    id: str | None = None
    #: The client passes this with the next files, which saves looking the collection up.
    collection_id: str | None = None


@dataclass(frozen=True)
class PickedFolder:
    account: Account
    #: The classes that the caller may see.
    classes: Sequence[DataClass]
    name: str
    collection_id: str | None
    data_class: DataClass

    def compare(
        self, tx: sa.Connection, files: Sequence[tuple[str, int, int | None]]
    ) -> Comparison:
        """Work out which files to upload. Each is given as its path, its size and its date."""
        known = {row.key: row for row in self._rows(tx, self._in_this_folder)}
        wanted, changed, unchanged, left_out = [], [], 0, Counter[str]()
        for path, size, modified_at in files:
            row = known.pop(self._key(path), None)
            if _is_hidden(path):
                continue
            is_same = row and row.version.startswith(_stamp(size, modified_at))
            if reason := _why_left_out(path, size):
                left_out[reason] += 1
            elif row and is_same and self._has_class(row):
                unchanged += 1
            else:
                wanted.append(path)
                if row and row.file_id and not is_same:
                    changed.append(path)
        queues = {path: picking.queue_of(picking.kind_from_name(path)) for path in wanted}
        wanted.sort(key=lambda path: _QUEUE_ORDER.index(queues[path]))
        gone = [
            Gone(id=row.id, path=row.path)
            for row in known.values()
            if row.state not in documents.UNLISTED and row.data_class in self.classes
        ]
        return Comparison(
            wanted=wanted, changed=changed, unchanged=unchanged, left_out=left_out, gone=gone
        )

    async def take(
        self,
        knowledge: Knowledge,
        path: str,
        content: BinaryIO,
        modified_at: int | None,
        delete_earlier: bool,
    ) -> tuple[Taken, list[Cleanup]]:
        """Store a file, unless it cannot be read or is there already."""
        if not _is_usable(path):
            raise Invalid("A path has names with slashes between them, and no control characters.")
        size, head, digest = await asyncio.to_thread(_size_head_and_digest, content)
        kind = picking.kind_from_name(path) or picking.kind_from_content(path, head)
        if _is_hidden(path) or size > MAX_FILE_BYTES or not picking.is_wanted(kind):
            return Taken(outcome="left_out"), []
        database, reading = knowledge.database, knowledge.sync.reading
        version = f"{_stamp(size, modified_at)}{digest} {new_id()}"
        name = path.rpartition("/")[2]
        known, earlier = await database.read(self._find_document, path)
        if known and (digest in known.version or (earlier and earlier.sha256 == digest)):
            await database.write(self._update_unchanged, known, earlier, version)
            return Taken(outcome="unchanged", id=known.id, collection_id=known.collection_id), []
        if known and known.state in ("ready", "pending"):
            content.seek(0)
            try:
                await reading.require_readable(name, await asyncio.to_thread(content.read))
            except (Invalid, TooLarge) as error:
                raise Invalid(f"{error} The earlier version is kept.") from error

        collection = await database.write(self._collection)
        least = higher(collection.data_class, known.data_class if known else "public")
        labels = Labels(data_class=higher(self.data_class, least), untrusted=True)
        file = await reading.library.add(self.account, name, content, "private", labels)

        def store(tx: sa.Connection) -> tuple[Taken, list[Cleanup]]:
            # The same folder may be uploading from two windows.
            people.lock(tx, self.account.id)
            known, earlier = self._find_document(tx, path)
            fields = documents.pending_fields(kind, modified_at, is_in_folder=True)
            fields |= {"version": version, "path": f"{self.name}/{path}"}
            if not known:
                fields["title"] = picking.title_of(name)
            target = collections.get(tx, self.account, collection.id)
            key = self._key(path)
            added = knowledge.put_file(tx, self.account, target, key, file, None, fields)
            if not known:
                return Taken(outcome="added", id=added, collection_id=collection.id), []
            # Dropping words rewrites the whole index, so it runs once, after the last file.
            tx.execute(cleanups.table.delete().filter_by(kind=DROP_WORDS))
            cleanups.record(tx, DROP_WORDS)
            pending = []
            # A file that the person gave the document themselves is no copy from this folder.
            if delete_earlier and earlier and earlier.sha256 in known.version:
                pending = delete_unused(tx, reading.library, self.account.id, added, earlier.id)
            return Taken(outcome="updated", id=added, collection_id=collection.id), pending

        taken = await database.write(store)
        knowledge.sync.wake()
        return taken

    def _update_unchanged(
        self, tx: sa.Connection, row: Row, file: File | None, version: str
    ) -> None:
        """Record an unchanged file's new version, and raise its class to the folder's."""
        documents.update_if_current(tx, row, version=version)
        if not self._has_class(row):
            own = [f"file:{file.id}"] if file and file.mine else []
            origins.record_raising(tx, [f"document:{row.id}", *own], self.data_class)

    def _key(self, path: str) -> str:
        """Return a document's key. It is normalised, since browsers differ on accents."""
        return unicodedata.normalize("NFC", f"{self.account.id}/{self.name}/{path}")

    @property
    def _in_this_folder(self) -> sa.ColumnElement[bool]:
        """Matches this folder's documents. SQLite's LIKE would confuse "Tax" and "tax"."""
        start = self._key("")
        return sa.func.substr(documents.table.c.key, 1, len(start)) == start

    def _has_class(self, row: Row) -> bool:
        return bool(higher(self.data_class, row.data_class) == row.data_class)

    def _collection_id(self, tx: sa.Connection) -> str | None:
        """Return the given collection, or else the personal one that got this folder before."""
        self.account.require("knowledge")
        if self.collection_id:
            return collections.get_writable(tx, self.account, self.collection_id).id
        table = documents.table
        own = [one.id for one in collections.visible(tx, self.account) if not one.group_name]
        earlier = sa.select(table.c.collection_id).where(self._in_this_folder)
        earlier = earlier.where(table.c.collection_id.in_(own))
        found: str | None = tx.scalar(earlier.order_by(table.c.collection_id).limit(1))
        return found

    def _collection(self, tx: sa.Connection) -> collections.Collection:
        return collections.get_writable(tx, self.account, self._collection_id(tx), self.name)

    def _rows(self, tx: sa.Connection, which: sa.ColumnElement[bool]) -> Sequence[Row]:
        stored = sa.select(documents.table).filter_by(collection_id=self._collection_id(tx))
        return tx.execute(stored.where(which)).all()

    def _find_document(self, tx: sa.Connection, path: str) -> tuple[Row | None, File | None]:
        rows = self._rows(tx, documents.table.c.key == self._key(path))
        if not rows:
            return None, None
        if rows[0].data_class not in self.classes:
            raise Forbidden("This key cannot replace the document that has that path.")
        files = records.get_many(tx, self.account.id, [rows[0].file_id or ""])
        return rows[0], files[0] if files else None


def _stamp(size: int, modified_at: int | None) -> str:
    return f"{size} {modified_at} "


def _is_hidden(path: str) -> bool:
    return any(map(picking.is_hidden, path.split("/")))


def _is_usable(path: str) -> bool:
    names = path.split("/")
    return (
        len(path.encode(errors="replace")) <= _MAX_PATH_BYTES
        and not any(char < " " for char in path)
        and all(name.strip() and name != ".." and len(name) <= _MAX_NAME for name in names)
    )


def _why_left_out(path: str, size: int) -> str | None:
    """Return why a file is skipped. One with no suffix is sent, as only its content can tell."""
    kind = picking.kind_from_name(path)
    if (kind or picking.has_suffix(path)) and not picking.is_wanted(kind):
        return suffix_of(path)
    if size > MAX_FILE_BYTES:
        return f"over {MAX_FILE_BYTES >> 20} MiB"
    return None if _is_usable(path) else "with an unusable name"


def _size_head_and_digest(content: BinaryIO) -> tuple[int, bytes, str]:
    content.seek(0)
    head = content.read(HEAD_BYTES)
    digest = hashlib.sha256(head)
    while chunk := content.read(1 << 20):
        digest.update(chunk)
    return content.seek(0, io.SEEK_END), head, digest.hexdigest()
