"""Documents: where each came from, its text, and its place in the index."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.knowledge import collections
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.labels import DataClass, higher, up_to
from freehold.search.index import Index, Passage, shelf_of
from freehold.store import origins
from freehold.store.schema import Page, metadata, new_id

State = Literal["pending", "ready", "failed"]

table = sa.Table(
    "documents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("collection_id", sa.Text, sa.ForeignKey("collections.id"), nullable=False),
    # What its source calls it, and how that was when last seen.
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("file_id", sa.Text),
    sa.Column("added_by", sa.Text),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("data_class", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Index("documents_by_key", "collection_id", "key", unique=True),
    sa.Index("documents_by_state", "state", "collection_id"),
    sa.Index("documents_by_file", "file_id"),
)
texts = sa.Table(
    "document_texts",
    metadata,
    sa.Column("id", sa.Text, sa.ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("links", sa.JSON, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
)

_AT_ONCE = 500


class Document(BaseModel, from_attributes=True):
    id: str
    collection_id: str
    key: str
    file_id: str | None
    added_by: str | None
    title: str
    data_class: DataClass
    state: State
    #: Why it could not be read.
    problem: str | None


class Link(BaseModel):
    name: str
    document_id: str | None


class Excerpt(Document):
    #: A part of the text, from the character `start`, and the length of the whole.
    text: str
    start: int
    length: int
    links: list[Link]


class Counts(BaseModel):
    documents: int
    #: Not read yet, or not yet found by meaning.
    pending: int
    failed: int


def add(
    tx: sa.Connection, collection: Collection, key: str, data_class: DataClass, **fields: Any
) -> str:
    """To be read in the background. One with the same key is read again."""
    same = sa.select(table).filter_by(collection_id=collection.id, key=key)
    row = {
        "state": "pending",
        "version": "",
        "data_class": higher(data_class, collection.data_class),
    } | fields
    if known := tx.execute(same).first():
        row["data_class"] = higher(data_class, known.data_class)
        if row["data_class"] != known.data_class:
            origins.record_raising(tx, [f"document:{known.id}"], data_class)
        tx.execute(table.update().filter_by(id=known.id), row)
        return str(known.id)
    document_id = new_id()
    tx.execute(
        table.insert(), row | {"id": document_id, "collection_id": collection.id, "key": key}
    )
    return document_id


def fill(
    tx: sa.Connection,
    index: Index,
    document_id: str,
    version: str,
    content: Content,
    passages: Sequence[Passage],
) -> None:
    """Unless it was removed, or changed again, while it was being read."""
    current = table.update().filter_by(id=document_id, version=version)
    done = {"state": "ready", "problem": None, "title": content.title[:300]}
    if row := tx.execute(
        current.values(done).returning(table.c.collection_id, table.c.data_class)
    ).first():
        tx.execute(texts.delete().filter_by(id=document_id))
        tx.execute(texts.insert().values(id=document_id, text=content.text, links=content.links))
        index.put(tx, document_id, row.collection_id, row.data_class, passages)


def fail(tx: sa.Connection, index: Index, document_id: str, version: str, problem: str) -> None:
    failed = {"state": "failed", "problem": problem.replace("\0", "")}
    if tx.execute(table.update().filter_by(id=document_id, version=version), failed).rowcount:
        empty(tx, index, document_id)


def empty(tx: sa.Connection, index: Index, document_id: str) -> None:
    tx.execute(texts.delete().filter_by(id=document_id))
    index.remove(tx, [document_id])


def remove(tx: sa.Connection, index: Index, *conditions: sa.ColumnElement[bool]) -> int:
    ids = tx.scalars(table.delete().where(*conditions).returning(table.c.id)).all()
    for start in range(0, len(ids), _AT_ONCE):
        index.remove(tx, ids[start : start + _AT_ONCE])
    return len(ids)


def get_own(tx: sa.Connection, account: Account, document_id: str) -> Document:
    """Return a document that this account has added, or whose collection it manages."""
    document = get(tx, account, document_id)
    collection = collections.get(tx, account, document.collection_id)
    if document.added_by != account.id and not collection.is_managed_by(account):
        raise Forbidden("Someone else added this document, or it is synced from its source.")
    return document


def raise_class(tx: sa.Connection, index: Index, document_id: str, data_class: DataClass) -> None:
    changed = table.update().filter_by(id=document_id).values(data_class=data_class)
    collection_id = tx.execute(changed.returning(table.c.collection_id)).scalar_one()
    index.reshelve(tx, document_id, collection_id, data_class)


def get(tx: sa.Connection, account: Account, document_id: str) -> Document:
    mine = table.c.collection_id.in_([one.id for one in collections.visible(tx, account)])
    if row := tx.execute(sa.select(table).where(mine, table.c.id == document_id)).first():
        return Document.model_validate(row)
    raise NotFound("There is no such document.")


def excerpt(
    tx: sa.Connection, account: Account, document_id: str, start: int, length: int
) -> Excerpt:
    document = get(tx, account, document_id)
    part = sa.func.substr(texts.c.text, start + 1, length), sa.func.length(texts.c.text)
    text, whole, names = tx.execute(
        sa.select(*part, texts.c.links).filter_by(id=document_id)
    ).first() or ("", 0, [])
    beside = sa.select(table).filter_by(collection_id=document.collection_id)
    rows = tx.execute(beside).all() if names else []
    # The key of an uploaded note is its file's id, so only its title can name it.
    notes = {row.title.lower(): row.id for row in rows}
    notes |= {PurePosixPath(row.key).stem.lower(): row.id for row in rows}
    links = [
        Link(name=n, document_id=notes.get(n.rpartition("/")[2].lower().removesuffix(".md")))
        for n in names
    ]
    return Excerpt(**dict(document), text=text, start=start, length=whole, links=links)


def page(
    tx: sa.Connection,
    collection_ids: Sequence[str],
    classes: Sequence[DataClass],
    state: State | None,
    cursor: str | None,
    limit: int,
) -> Page[Document]:
    query = (
        sa.select(table)
        .where(table.c.collection_id.in_(collection_ids), table.c.data_class.in_(classes))
        .order_by(table.c.id.desc())
    )
    query = query.filter_by(state=state) if state else query
    query = query.where(table.c.id < cursor) if cursor else query
    found = [Document.model_validate(row) for row in tx.execute(query.limit(limit + 1))]
    return Page.of(found, limit, lambda document: document.id)


def count(tx: sa.Connection, index: Index, collection_id: str) -> Counts:
    by_state = sa.select(table.c.state, sa.func.count()).filter_by(collection_id=collection_id)
    counts = {state: number for state, number in tx.execute(by_state.group_by(table.c.state))}  # noqa: C416
    waiting = index.waiting(
        [shelf_of(collection_id, data_class) for data_class in up_to("local-only")]
    )
    unembedded = sa.select(sa.func.count()).where(table.c.id.in_(waiting), table.c.state == "ready")
    return Counts(
        documents=sum(counts.values()),
        pending=counts.get("pending", 0) + tx.execute(unembedded).scalar_one(),
        failed=counts.get("failed", 0),
    )
