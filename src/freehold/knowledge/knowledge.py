"""Adding documents, and the one search that serves the chat, the page and `/mcp`."""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.errors import Forbidden
from freehold.knowledge import collections, documents
from freehold.knowledge.citations import Citation
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.knowledge.sync import Sync
from freehold.labels import DataClass, Labels, higher
from freehold.library import records
from freehold.models import tokens
from freehold.search.index import Hit, Index, Query
from freehold.search.reader import Reader
from freehold.search.terms import query_terms, terms_of
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup
from freehold.store.database import Database
from freehold.store.schema import new_id

DROP_WORDS = "drop words"
#: As a store in labels.
STORE = "the documents"

_RERANKED = 10
_SENTENCE = re.compile(r".+?(?:[.!?]\s|[。\n]|\Z)", re.DOTALL)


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
    closeness: float = Field(exclude=True)

    @property
    def labels(self) -> Labels:
        stored = Labels.of_stored(STORE, self.data_class)
        stored |= Labels.of_origin("document", self.document_id)
        return stored | Labels.having_read(f"the document {self.title}")

    def shortened(self, query: str, room: int) -> "Found":
        """The sentences around the one that best matches the query, as many as fit."""
        if tokens.estimate(self.text) <= room:
            return self
        sentences, wanted = _SENTENCE.findall(self.text), {*query_terms(query)}
        best = max(range(len(sentences)), key=lambda n: len(wanted & {*terms_of(sentences[n])}))
        first = best
        while first and tokens.estimate("".join(sentences[first - 1 : best + 1])) <= room / 2:
            first -= 1
        text = tokens.head("".join(sentences[first:]), room)
        start = self.start + len("".join(sentences[:first]))
        return self.model_copy(update=_placed(self.document_id, start, text))

    @property
    def cited(self) -> str:
        title = self.title.translate({ord(mark): " " for mark in "[]\\\n"})
        return f"[{title}]({self.link})\n{self.text}"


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
        content = Content(
            title, text.replace("\0", "").removeprefix("\ufeff").replace("\r\n", "\n")
        )
        passages = await asyncio.to_thread(content.passages)

        def add(tx: sa.Connection) -> str:
            collection = _to_add_to(tx, account, collection_id)
            added = documents.add(
                tx, collection, new_id(), data_class, title=title, added_by=account.id
            )
            documents.fill(tx, self.index, added, "", content, passages)
            return added

        return await self.database.write(add)

    async def add_file(
        self,
        account: Account,
        collection_id: str | None,
        title: str | None,
        file_id: str,
        data_class: DataClass | None,
    ) -> str:
        def add(tx: sa.Connection) -> str:
            file, collection = (
                records.get(tx, account.id, file_id),
                _to_add_to(tx, account, collection_id),
            )
            fields = {
                "title": title or PurePosixPath(file.name).stem,
                "file_id": file.id,
                "added_by": account.id,
            }
            named = higher(file.data_class, data_class or "public")
            added = documents.add(tx, collection, file.id, named, **fields, version=new_id())
            current = origins.record_reading(tx, file.labels, f"document:{added}").data_class
            if higher(current, named) != named:  # The file's class is rising at this moment.
                origins.record_raising(tx, [f"document:{added}"], current)
            documents.empty(tx, self.index, added)  # Its old passages may have a lower class.
            return added

        account.require("library")
        added = await self.database.write(add)
        self.sync.wake()
        return added

    async def drop_traces(self) -> None:
        """Remove the words of deleted documents from the keyword index's own pages."""
        await self.database.write(self.index.remove, [], without_trace=True)

    def delete_documents(self, tx: sa.Connection, which: sa.ColumnElement[bool]) -> list[Cleanup]:
        """Return the cleanup that leaves no trace of them, if there were any."""
        if not documents.remove(tx, self.index, which):
            return []
        return [cleanups.record(tx, DROP_WORDS)]

    def delete_document(
        self, tx: sa.Connection, account: Account, document_id: str
    ) -> list[Cleanup]:
        document = documents.get_own(tx, account, document_id)
        return self.delete_documents(tx, documents.table.c.id == document.id)

    def delete_collection(
        self, tx: sa.Connection, account: Account, collection_id: str
    ) -> list[Cleanup]:
        collections.get(tx, account, collection_id, to_change=True)
        left = self.delete_documents(tx, documents.table.c.collection_id == collection_id)
        tx.execute(collections.table.delete().filter_by(id=collection_id))
        return left

    async def search(
        self,
        reader: Reader,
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
            for one in await self.database.read(collections.visible, reader.account)
            if reader.sees_project(one.project_id)
            and only in (None, one.id)
            and one.canonical >= canonical
        ]
        query = Query(text, reader.data_class, places, reader.classes, patience)
        taken, hits = Counter[str](), []
        for hit in await self.index.search(query):
            taken[hit.item_id] += 1
            hits += [hit] * (taken[hit.item_id] <= per_document)
        if rerank:
            hits = await self.index.rerank(query, hits, _RERANKED)
        return await self.database.read(_found, hits[:limit]) if hits else []


def _to_add_to(tx: sa.Connection, account: Account, collection_id: str | None) -> Collection:
    account.require("knowledge")
    if collection_id is None:
        return collections.default_for(tx, account)
    collection = collections.get(tx, account, collection_id)
    if collection.source != "library":
        raise Forbidden("This collection follows its source. Add the document there.")
    if collection.canonical and not collection.is_managed_by(account):
        raise Forbidden("Only its owner or an admin can add to a canonical collection.")
    return collection


def _placed(document_id: str, start: int, text: str) -> dict[str, Any]:
    cited = Citation.of(document_id, start, text)
    return {"text": text, "start": start, "end": cited.end, "link": cited.link}


def _found(tx: sa.Connection, hits: list[Hit]) -> list[Found]:
    wanted = sa.select(documents.table).where(
        documents.table.c.id.in_({hit.item_id for hit in hits})
    )
    rows, found = {row.id: row for row in tx.execute(wanted)}, []
    for hit in (hit for hit in hits if hit.item_id in rows):
        found.append(
            Found(
                document_id=hit.item_id,
                collection_id=rows[hit.item_id].collection_id,
                title=rows[hit.item_id].title,
                score=hit.score,
                **_placed(hit.item_id, hit.passage.start, hit.passage.text),
                data_class=hit.data_class,
                closeness=hit.closeness,
            )
        )
    return found
