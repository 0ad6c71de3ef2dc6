"""Documents: where each came from, its text, and its place in the index."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator

from freehold.accounts.people import Account
from freehold.errors import Forbidden, NotFound
from freehold.knowledge import collections, pages, picking
from freehold.knowledge.collections import Collection
from freehold.knowledge.passages import Content
from freehold.labels import DataClass, higher, up_to
from freehold.reader.parsers.ocr.languages import PARTLY_READ, WHERE_TO_ADD
from freehold.search.index import Index, Passage, partition_of
from freehold.store import origins
from freehold.store.schema import Row, flag, metadata, new_id, now, to_datetime

#: A folder's picture or recording is a candidate until it is read, and is skipped if it has no
#: text. Neither is listed as a document.
State = Literal["pending", "ready", "failed", "candidate", "skipped"]
UNLISTED = ("candidate", "skipped")

NO_TEXT, MUSIC = "It has no text.", "It is music."
SKIP_REASONS = (NO_TEXT, MUSIC)
MAX_TITLE = 300

table = sa.Table(
    "documents",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("collection_id", sa.Text, sa.ForeignKey("collections.id"), nullable=False),
    # The source's name for the document, and the version that the source last reported.
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("file_id", sa.Text),
    sa.Column("added_by", sa.Text),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("data_class", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Column("path", sa.Text),
    sa.Column("kind", sa.Text),
    sa.Column("modified_at", sa.BigInteger, nullable=False, server_default="0"),
    # Whether a person chose the title, which reading the file then leaves alone.
    flag("is_named"),
    # Whether its text has ever been replaced, so that old positions may mean other passages.
    flag("has_changed"),
    sa.Column("omissions", sa.JSON, nullable=False, server_default="[]"),
    # `pages.Starts` describes the format.
    sa.Column("page_starts", sa.JSON, nullable=False, server_default="[]"),
    sa.Column("page_unit", sa.Text, nullable=False, server_default="page"),
    # The queue in which it is read. See `picking.ReadQueue`.
    sa.Column("lane", sa.Text, nullable=False, server_default="documents"),
    # When it is next due to be read, whatever its state. 0 asks for it to be read again.
    sa.Column("due_at", sa.BigInteger),
    sa.Index("documents_by_key", "collection_id", "key", unique=True),
    sa.Index("documents_by_state", "state", "collection_id"),
    sa.Index("documents_by_file", "file_id"),
    sa.Index("documents_by_title", "title"),
    sa.Index("documents_due", "lane", "due_at"),
)
texts = sa.Table(
    "document_texts",
    metadata,
    sa.Column("id", sa.Text, sa.ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("links", sa.JSON, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
)

LISTED = table.c.state.not_in(UNLISTED)

_DELETE_BATCH = 500
_HAS_UNREAD_WRITING = (table.c.state == "ready") & sa.or_(
    *(sa.cast(table.c.omissions, sa.Text).contains(one) for one in (WHERE_TO_ADD, PARTLY_READ))
)


def _to_datetime(stored: int | datetime) -> datetime:
    return to_datetime(stored) if isinstance(stored, int) else stored


class Document(BaseModel, from_attributes=True):
    id: str
    collection_id: str
    key: str
    file_id: str | None
    added_by: str | None
    title: str
    data_class: DataClass
    state: State
    #: Why it could not be read, or what it waits for.
    problem: str | None
    #: Its file's path within the source, and the file's kind, such as "pdf".
    path: str | None
    kind: str | None
    #: The date of its file where that is known, and otherwise when it was added.
    modified_at: Annotated[datetime, BeforeValidator(_to_datetime)]
    #: What could not be read, in words that follow "Not read:".
    omissions: list[str]
    #: Whether it is the newest of the documents with its title. None if there is no other.
    is_newest: bool | None = None


class Link(BaseModel):
    name: str
    document_id: str | None


class Excerpt(Document):
    #: A part of the text, from the character `start`, and the length of the whole.
    text: str
    start: int
    length: int
    links: list[Link]
    #: The page on which the part starts, how many there are, and whether they are slides.
    page: int | None
    pages: int
    page_unit: str


class DocumentCounts(BaseModel):
    documents: int
    #: The documents that are not read yet, or not embedded yet.
    pending: int
    failed: int


class Tally(DocumentCounts):
    #: Pictures and recordings of a folder: those still to be read, which count as pending too,
    #: and those that were left out. Neither count as documents.
    candidates: int
    skipped: int
    #: Scans and photos with some writing that another language may make readable.
    partly_read: int


def pending_fields(
    kind: str | None, modified_at: int | None, *, is_in_folder: bool = False
) -> dict[str, Any]:
    """Return the fields of a document whose file is new or has changed."""
    queue, at = picking.queue_of(kind), now()
    is_candidate = is_in_folder and queue != "documents"
    return {
        "state": "candidate" if is_candidate else "pending",
        "problem": None,
        "kind": kind,
        "modified_at": _clamp_date(modified_at),
        "lane": queue,
        "due_at": at,
    }


def add(
    tx: sa.Connection, collection: Collection, key: str, data_class: DataClass, **fields: Any
) -> str:
    """Add a document, or change the one that has the same key."""
    same = sa.select(table).filter_by(collection_id=collection.id, key=key)
    row = {"data_class": higher(data_class, collection.data_class)} | fields
    if "title" in row:
        row["title"] = row["title"][:MAX_TITLE]
    if known := tx.execute(same).first():
        row["data_class"] = higher(data_class, known.data_class)
        if row["data_class"] != known.data_class:
            origins.record_raising(tx, [f"document:{known.id}"], data_class)
        if row.get("state") == "candidate" and known.state in ("ready", "pending"):
            row["state"] = "pending"  # It is a document already, and stays in the list.
        tx.execute(table.update().filter_by(id=known.id), row)
        return str(known.id)
    document_id = new_id()
    row |= {"id": document_id, "collection_id": collection.id, "key": key}
    tx.execute(table.insert(), row)
    return document_id


def next_version(row: Row) -> str:
    """Return a new version that keeps the stamp of the file that a picked folder last had."""
    stamp, space, _ = str(row.version).rpartition(" ")
    return stamp + space + new_id()


def update_if_current(tx: sa.Connection, /, row: Row, **fields: Any) -> Row | None:
    """Return the row as it then is, or None if it was removed, replaced or renamed meanwhile."""
    same = table.update().filter_by(
        id=row.id, version=row.version, title=row.title, is_named=row.is_named
    )
    return tx.execute(same.values(fields).returning(table)).first()


def store_text(
    tx: sa.Connection,
    index: Index,
    row: Row,
    content: Content,
    passages: Sequence[Passage],
    again_at: int | None = None,
) -> None:
    """Store the text that was read. If its passages are unchanged, they keep their vectors."""
    earlier = text_of(tx, row.id)
    done = update_if_current(
        tx,
        row,
        state="ready",
        problem=None,
        due_at=again_at,
        title=content.title[:MAX_TITLE],
        kind=content.kind,
        modified_at=_clamp_date(content.modified_at or row.modified_at),
        omissions=content.omissions,
        page_starts=content.page_starts,
        page_unit=content.page_unit or "page",
        has_changed=row.has_changed or earlier not in ("", content.text),
    )
    if done:
        tx.execute(texts.delete().filter_by(id=row.id))
        tx.execute(texts.insert().values(id=row.id, text=content.text, links=content.links))
        stored = passages_of(tx, index, row.id)
        if stored != [Passage(p.text, p.start, p.heading) for p in passages]:
            index.put(tx, row.id, done.collection_id, done.data_class, passages)


def postpone(tx: sa.Connection, row: Row, problem: str, until: int) -> None:
    """Retry later. A waiting candidate is not counted as pending, as it may have no text."""
    fields: dict[str, Any] = {"due_at": until}
    if row.state != "ready":
        state = "skipped" if row.state in UNLISTED else "pending"
        fields |= {"state": state, "problem": problem.replace("\0", "")}
    update_if_current(tx, row, **fields)


def try_again(tx: sa.Connection, collection_id: str) -> None:
    """Schedule every document that failed, is postponed or was only partly read to be read now."""
    reschedule = table.update().filter_by(collection_id=collection_id).values(due_at=now())
    tx.execute(reschedule.where(table.c.due_at > now()))
    tx.execute(reschedule.filter_by(state="failed").values(state="pending", problem=None))
    skipped = reschedule.filter_by(state="skipped").where(table.c.problem.not_in(SKIP_REASONS))
    tx.execute(skipped.values(state="candidate", problem=None))
    tx.execute(reschedule.where(_HAS_UNREAD_WRITING).values(due_at=0))


def retry_unread_scans(tx: sa.Connection) -> None:
    """Schedule the scans and photos that a newly added OCR language may help to read."""
    tx.execute(table.update().where(_HAS_UNREAD_WRITING).values(due_at=0))
    unread = table.update().where(table.c.problem.contains(WHERE_TO_ADD))
    unread = unread.values(problem=None, due_at=now())
    tx.execute(unread.filter_by(state="failed").values(state="pending"))
    tx.execute(unread.filter_by(state="skipped").values(state="candidate"))


def text_of(tx: sa.Connection, document_id: str) -> str:
    return tx.scalar(sa.select(texts.c.text).filter_by(id=document_id)) or ""


def passages_of(tx: sa.Connection, index: Index, document_id: str) -> list[Passage]:
    chunks = index.chunks.c
    query = sa.select(chunks.text, chunks.start, chunks.heading).filter_by(item_id=document_id)
    return [Passage(*row) for row in tx.execute(query.order_by(chunks.start))]


def row_of(tx: sa.Connection, document_id: str, *, to_change: bool = False) -> Row:
    query = sa.select(table).filter_by(id=document_id)
    if row := tx.execute(query.with_for_update() if to_change else query).first():
        return row
    raise NotFound("There is no such document.")


def clear_text(tx: sa.Connection, index: Index, document_id: str) -> None:
    had_text = tx.execute(texts.delete().filter_by(id=document_id)).rowcount
    changes: dict[str, Any] = {"omissions": [], "page_starts": []}
    if had_text:
        changes["has_changed"] = True
    tx.execute(table.update().filter_by(id=document_id), changes)
    index.remove(tx, [document_id])


def remove(tx: sa.Connection, index: Index, *conditions: sa.ColumnElement[bool]) -> int:
    ids = tx.scalars(table.delete().where(*conditions).returning(table.c.id)).all()
    for start in range(0, len(ids), _DELETE_BATCH):
        index.remove(tx, ids[start : start + _DELETE_BATCH])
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
    index.reclassify(tx, document_id, collection_id, data_class)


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
    query = sa.select(*part, texts.c.links).filter_by(id=document_id)
    text, whole, names = tx.execute(query).first() or ("", 0, [])
    siblings = sa.select(table).filter_by(collection_id=document.collection_id)
    rows = tx.execute(siblings.where(LISTED)).all() if names else []
    notes = {row.title.lower(): row.id for row in rows}
    notes |= {PurePosixPath(row.path or row.key).stem.lower(): row.id for row in rows}
    links = [
        Link(name=n, document_id=notes.get(n.rpartition("/")[2].lower().removesuffix(".md")))
        for n in names
    ]
    row = row_of(tx, document_id)
    return Excerpt(
        **dict(document),
        text=text,
        start=start,
        length=whole,
        links=links,
        page=pages.page_at(row.page_starts, start),
        pages=pages.count(row.page_starts),
        page_unit=row.page_unit,
    )


def newest_among(
    tx: sa.Connection,
    titles: Sequence[str],
    collection_ids: Sequence[str],
    classes: Sequence[DataClass],
) -> dict[str, bool]:
    """Return, for each document that shares one of these titles, whether it is the newest."""
    query = sa.select(table.c.id, table.c.title).where(
        LISTED,
        table.c.title.in_({*titles}),
        table.c.collection_id.in_(collection_ids),
        table.c.data_class.in_(classes),
    )
    ids_by_title = defaultdict(list)
    for row in tx.execute(query.order_by(table.c.modified_at, table.c.id)):
        ids_by_title[row.title].append(row.id)
    return {one: one == ids[-1] for ids in ids_by_title.values() if len(ids) > 1 for one in ids}


def mark_newest(
    tx: sa.Connection, account: Account, classes: Sequence[DataClass], compared: Sequence[Document]
) -> None:
    """Set `is_newest`, by comparing with all documents of the same title that the account sees."""
    collection_ids = [one.id for one in collections.visible(tx, account)]
    newest = newest_among(tx, [one.title for one in compared], collection_ids, classes)
    for document in compared:
        document.is_newest = newest.get(document.id)


def count(tx: sa.Connection, index: Index, collection_id: str) -> Tally:
    by_state = sa.select(table.c.state, sa.func.count()).filter_by(collection_id=collection_id)
    counts = Counter(dict(tx.execute(by_state.group_by(table.c.state)).all()))
    waiting = index.waiting([partition_of(collection_id, one) for one in up_to("local-only")])
    in_collection = table.c.collection_id == collection_id
    unfinished = sa.select(sa.func.count()).where(
        in_collection,
        table.c.state.in_(("ready", "failed")),
        table.c.id.in_(waiting) | (table.c.due_at == 0),
    )
    partly_read = sa.select(sa.func.count()).where(in_collection, _HAS_UNREAD_WRITING)
    return Tally(
        documents=counts["pending"] + counts["ready"] + counts["failed"],
        pending=counts["pending"] + counts["candidate"] + tx.execute(unfinished).scalar_one(),
        failed=counts["failed"],
        candidates=counts["candidate"],
        skipped=counts["skipped"],
        partly_read=tx.execute(partly_read).scalar_one(),
    )


def _clamp_date(modified_at: int | None) -> int:
    """Clamp a file's date, so that a device with a wrong clock cannot make it newest for ever."""
    return now() if modified_at is None else min(max(modified_at, 0), now())
