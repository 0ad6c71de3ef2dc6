"""Add, delete and search documents. One search serves the chat, the page and `/mcp`."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.errors import Forbidden, Invalid
from freehold.knowledge import collections, documents, pages, picking
from freehold.knowledge.citations import Citation
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.knowledge.sync import Sync
from freehold.labels import DataClass, Labels, higher
from freehold.library import records
from freehold.library.records import File
from freehold.models import tokens
from freehold.search.index import Hit, Index, Query
from freehold.search.reader import Searcher
from freehold.search.terms import query_terms, terms_of
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup
from freehold.store.database import Database
from freehold.store.schema import made_at, new_id, to_datetime

DROP_WORDS = "drop words"
#: The name of this store in `Labels.stores`.
STORE = "the documents"

_RERANK_DEPTH = 10
_SENTENCE = re.compile(r".+?(?:[.!?]\s|[。\n]|\Z)", re.DOTALL)
_NEWEST = {True: "the newest with this title", False: "a newer document has this title"}
_OMISSION_CHARACTERS = 120


class Found(BaseModel):
    document_id: str
    collection_id: str
    title: str
    text: str
    score: float
    #: Where the passage is in the document's text, and the page that opens it there.
    start: int
    end: int
    link: str
    data_class: DataClass
    #: The page or slide that the passage is on.
    page: int | None = None
    page_unit: str = "page"
    #: These fields are copied from the passage's document.
    path: str | None = None
    kind: str | None = None
    modified_at: datetime
    is_newest: bool | None = None
    omissions: list[str] = []
    closeness: float = Field(exclude=True)

    @property
    def labels(self) -> Labels:
        stored = Labels.of_stored(STORE, self.data_class)
        stored |= Labels.of_origin("document", self.document_id)
        return stored | Labels.of_untrusted(f"the document {self.title}")

    def shortened(self, query: str, room: int) -> "Found":
        """Return the passage cut to `room` tokens, around the sentence that best matches."""
        if tokens.estimate(self.text) <= room:
            return self
        sentences, wanted = _SENTENCE.findall(self.text), {*query_terms(query)}
        best = max(range(len(sentences)), key=lambda n: len(wanted & {*terms_of(sentences[n])}))
        first = best
        while first and tokens.estimate("".join(sentences[first - 1 : best + 1])) <= room / 2:
            first -= 1
        text = tokens.head("".join(sentences[first:]), room)
        start = self.start + len("".join(sentences[:first]))
        return self.model_copy(update=_position_fields(self.document_id, start, text))

    @property
    def cited(self) -> str:
        """The passage as a model gets it. `chats.sources` parses the first line."""
        facts = f" ({_without_link_syntax('; '.join(self._facts))})" if self._facts else ""
        return f"[{_without_link_syntax(self.title)}]({self.link}){facts}\n{self.text}"

    @property
    def _facts(self) -> list[str]:
        facts = [f"{self.page_unit} {self.page}"] if self.page else []
        if self.kind:
            facts.append(self.kind.upper())
        if self.path and "/" in self.path:
            facts.append(f"in {self.path.rpartition('/')[0]}")
        # The date of a file must not pass for a date that the document states.
        if self.kind or self.is_newest is not None:
            facts.append(f"saved {self.modified_at:%Y-%m-%d}")
        if self.is_newest is not None:
            facts.append(_NEWEST[self.is_newest])
        if self.omissions:
            more = f", and {len(self.omissions) - 1} more" if self.omissions[1:] else ""
            facts.append(f"not read: {self.omissions[0][:_OMISSION_CHARACTERS]}{more}")
        return facts


@dataclass(frozen=True)
class Knowledge:
    database: Database
    index: Index
    sync: Sync

    async def add_text(
        self,
        account: Account,
        collection_id: str | None,
        title: str,
        text: str,
        data_class: DataClass,
    ) -> str:
        text = text.replace("\0", "").removeprefix("\ufeff").replace("\r\n", "\n")
        content = Content(title, text)
        passages = await asyncio.to_thread(content.passages)

        def add(tx: sa.Connection) -> str:
            collection = collections.get_writable(tx, account, collection_id)
            fields = documents.pending_fields(None, None)
            fields |= {"title": title, "is_named": True, "added_by": account.id, "version": ""}
            added = documents.add(tx, collection, new_id(), data_class, **fields)
            documents.store_text(tx, self.index, documents.row_of(tx, added), content, passages)
            return added

        return await self.database.write(add)

    async def add_file(
        self,
        account: Account,
        collection_id: str | None,
        title: str | None,
        file_id: str,
        data_class: DataClass | None,
        modified_at: int | None = None,
    ) -> str:
        def add(tx: sa.Connection) -> str:
            file = records.get(tx, account.id, file_id)
            collection = collections.get_writable(tx, account, collection_id)
            same = sa.select(documents.table).filter_by(collection_id=collection.id)
            known = tx.execute(same.filter_by(file_id=file.id)).first()
            saved_at = modified_at or (known.modified_at if known else made_at(file.id))
            kind = picking.kind_from_name(file.name_with_suffix)
            fields = documents.pending_fields(kind, saved_at)
            if title or not known:
                fields["title"] = title or picking.title_of(file.name_with_suffix)
                fields["is_named"] = bool(title)
            if known:
                fields["version"] = documents.next_version(known)
            else:
                fields["path"] = file.name
            key = known.key if known else file.id
            return self.put_file(tx, account, collection, key, file, data_class, fields)

        account.require("library")
        added = await self.database.write(add)
        self.sync.wake()
        return added

    def put_file(
        self,
        tx: sa.Connection,
        account: Account,
        collection: Collection,
        key: str,
        file: File,
        data_class: DataClass | None,
        fields: dict[str, Any],
    ) -> str:
        """Make a library file the content of the document with this key, which may be new."""
        stated = higher(file.data_class, data_class or "public")
        fields = {"file_id": file.id, "added_by": account.id, "version": new_id()} | fields
        added = documents.add(tx, collection, key, stated, **fields)
        current = origins.record_reading(tx, file.labels, f"document:{added}").data_class
        if higher(current, stated) != stated:  # The file's class is rising at this moment.
            origins.record_raising(tx, [f"document:{added}"], current)
        documents.clear_text(tx, self.index, added)  # Its old passages may have a lower class.
        return added

    async def erase_deleted_words(self) -> None:
        """Erase the words of deleted documents from the files of the keyword index."""
        await self.database.write(self.index.remove, [], without_trace=True)

    def delete_documents(self, tx: sa.Connection, which: sa.ColumnElement[bool]) -> list[Cleanup]:
        """Delete documents, and return the cleanup that erases their words from the index."""
        if not documents.remove(tx, self.index, which):
            return []
        return [cleanups.record(tx, DROP_WORDS)]

    def delete_document(
        self, tx: sa.Connection, account: Account, document_id: str
    ) -> list[Cleanup]:
        document = documents.get_own(tx, account, document_id)
        return self.delete_documents(tx, documents.table.c.id == document.id)

    async def delete_missing(
        self, account: Account, collection_id: str, classes: Sequence[DataClass], only: str | None
    ) -> list[Cleanup]:
        """Delete the synced documents that the source no longer has, or `only` one of them."""
        table = documents.table
        collection = await self.database.read(collections.get, account, collection_id)
        if collection.source == "library":
            raise Invalid("This collection follows no source.")
        present = await self.sync.keys_at_source(collection)

        def delete(tx: sa.Connection) -> list[Cleanup]:
            stored = sa.select(table.c.id, table.c.key).filter_by(collection_id=collection_id)
            rows = tx.execute(stored.where(table.c.data_class.in_(classes))).all()
            gone = [row.id for row in rows if row.key not in present and only in (None, row.id)]
            if only and not gone:
                raise Forbidden("This document is synced from its source. Delete it there.")
            for document_id in gone:
                documents.remove(tx, self.index, table.c.id == document_id)
            return [cleanups.record(tx, DROP_WORDS)] if gone else []

        pending = await self.database.write(delete)
        self.sync.wake(collection)
        return pending

    def delete_collection(
        self, tx: sa.Connection, account: Account, collection_id: str
    ) -> list[Cleanup]:
        collections.get(tx, account, collection_id, to_change=True)
        pending = self.delete_documents(tx, documents.table.c.collection_id == collection_id)
        tx.execute(collections.table.delete().filter_by(id=collection_id))
        return pending

    async def search(
        self,
        searcher: Searcher,
        text: str,
        limit: int,
        *,
        only: str | None = None,
        canonical: bool = False,
        per_document: int = 1,
        rerank: bool = True,
        patience: float = Query.patience,
    ) -> list[Found]:
        places = [
            one.id
            for one in await self.database.read(collections.visible, searcher.account)
            if searcher.sees_project(one.project_id)
            and only in (None, one.id)
            and (one.canonical or not canonical)
        ]
        query = Query(text, searcher.data_class, places, searcher.classes, patience)
        counts, hits = Counter[str](), []
        for hit in await self.index.search(query):
            counts[hit.item_id] += 1
            if counts[hit.item_id] <= per_document:
                hits.append(hit)
        if rerank:
            hits = await self.index.rerank(query, hits, _RERANK_DEPTH)
        return await self.database.read(_describe_hits, searcher, hits[:limit]) if hits else []


def _without_link_syntax(text: str) -> str:
    return text.translate({ord(mark): " " for mark in "[]\\\n\r"})


def _position_fields(document_id: str, start: int, text: str) -> dict[str, Any]:
    cited = Citation.of(document_id, start, text)
    return {"text": text, "start": start, "end": cited.end, "link": cited.link}


def _describe_hits(tx: sa.Connection, searcher: Searcher, hits: list[Hit]) -> list[Found]:
    ids = {hit.item_id for hit in hits}
    wanted = sa.select(documents.table).where(documents.table.c.id.in_(ids))
    rows, found = {row.id: row for row in tx.execute(wanted)}, []
    visible = collections.visible(tx, searcher.account)
    places = [one.id for one in visible if searcher.sees_project(one.project_id)]
    newest = documents.newest_among(tx, [r.title for r in rows.values()], places, searcher.classes)
    zone = ZoneInfo(searcher.account.timezone) if searcher.account.timezone else None
    for hit in hits:
        if (row := rows.get(hit.item_id)) is None:
            continue
        fields = row._asdict() | _position_fields(row.id, hit.passage.start, hit.passage.text)
        fields |= {
            "document_id": row.id,
            "page": pages.page_at(row.page_starts, hit.passage.start),
            "modified_at": to_datetime(row.modified_at).astimezone(zone),
            "is_newest": newest.get(row.id),
            "data_class": hit.data_class,
        }
        found.append(Found(**fields, score=hit.score, closeness=hit.closeness))
    return found
