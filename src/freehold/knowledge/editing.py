"""Rename a document, or replace its file."""

from dataclasses import replace
from pathlib import PurePosixPath

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.errors import Conflict, Forbidden
from freehold.knowledge import collections, documents, picking
from freehold.knowledge.collections import Collection
from freehold.knowledge.documents import MAX_TITLE
from freehold.knowledge.knowledge import DROP_WORDS, Knowledge
from freehold.knowledge.leftovers import delete_unused
from freehold.library import records
from freehold.library.records import File
from freehold.search.index import Passage
from freehold.store import cleanups
from freehold.store.cleanups import Cleanup
from freehold.store.schema import made_at


async def rename(knowledge: Knowledge, account: Account, document_id: str, title: str) -> None:
    index, title = knowledge.index, title[:MAX_TITLE]

    def renamed(tx: sa.Connection) -> list[Passage]:
        document = documents.get(tx, account, document_id)
        collection = collections.get(tx, account, document.collection_id)
        if document.added_by != account.id and not collection.is_owned_by(account):
            raise Forbidden("Only the person who added it, or the collection's owner, can do this.")
        # After the title, a heading has a note's aliases and tags.
        return [
            replace(one, heading=(title + one.heading.removeprefix(document.title))[:MAX_TITLE])
            for one in documents.passages_of(tx, index, document_id)
        ]

    # Computing the terms here keeps that work out of the transaction that stores them.
    prepared = await knowledge.database.read(lambda tx: {p: p for p in renamed(tx) if p.terms})

    def store(tx: sa.Connection) -> None:
        row = documents.row_of(tx, document_id, to_change=True)
        passages = [prepared.get(one, one) for one in renamed(tx)]
        documents.update_if_current(tx, row, title=title, is_named=True)
        index.put(tx, row.id, row.collection_id, row.data_class, passages)

    await knowledge.database.write(store)


async def replace_file(
    knowledge: Knowledge,
    account: Account,
    document_id: str,
    file_id: str,
    modified_at: int | None,
    delete_earlier: bool,
) -> list[Cleanup]:
    """Give a document another file, and return the cleanups that erase its earlier text."""
    table, reading = documents.table, knowledge.sync.reading

    def check(tx: sa.Connection) -> tuple[Collection, File]:
        document = documents.get_own(tx, account, document_id)
        collection = collections.get_writable(tx, account, document.collection_id)
        account.require("library")
        file = records.get(tx, account.id, file_id)
        duplicate = sa.select(table.c.title).filter_by(file_id=file.id)
        duplicate = duplicate.filter_by(collection_id=document.collection_id)
        if title := tx.scalar(duplicate.where(table.c.id != document_id)):
            raise Conflict(f"That file is in this collection already, as {title}.")
        return collection, file

    def store(tx: sa.Connection) -> list[Cleanup]:
        row = documents.row_of(tx, document_id, to_change=True)
        collection, file = check(tx)
        saved_at = modified_at or made_at(file.id)
        fields = documents.pending_fields(picking.kind_from_name(file.name_with_suffix), saved_at)
        # The title stays, as citations show it. A picked folder's document keeps its place there.
        is_picked = "/" in row.key
        path = str(PurePosixPath(row.path).parent / file.name) if is_picked else file.name
        fields |= {"is_named": True, "path": path, "version": documents.next_version(row)}
        key = row.key if is_picked else file.id
        documents.update_if_current(tx, row, key=key)
        knowledge.put_file(tx, account, collection, key, file, None, fields)
        pending = [cleanups.record(tx, DROP_WORDS)]
        if delete_earlier and row.file_id and row.file_id != file.id:
            pending += delete_unused(tx, reading.library, account.id, document_id, row.file_id)
        return pending

    _, new = await knowledge.database.read(check)
    await reading.require_readable(new.name_with_suffix, await reading.bytes_of(new))
    pending = await knowledge.database.write(store)
    knowledge.sync.wake()
    return pending
