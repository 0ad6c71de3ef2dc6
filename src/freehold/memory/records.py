"""Memories, and who can read each. A memory's text never changes: a new one supersedes it."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, StringConstraints

from freehold.accounts.people import Account
from freehold.errors import NotFound
from freehold.labels import DataClass, Labels
from freehold.memory.tables import forgotten, memories, relations, uses
from freehold.search.reader import Searcher
from freehold.store.schema import Page, now, time_of, to_datetime

#: The name of this store in `Labels.stores`.
STORE = "the memory"
MAX_CHARACTERS = 4000

Scope = Literal["personal", "project", "shared"]
Status = Literal["proposed", "verified", "rejected", "superseded"]
Fact = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_CHARACTERS, pattern=r"^[^\x00]*$"
    ),
]
Term = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]{1,200}$")]


class Relation(BaseModel, extra="forbid"):
    subject: Term
    predicate: Term
    object: Term
    #: The subject can have only one such object, so this contradicts any other.
    sole: bool = False


class Memory(BaseModel):
    id: str
    text: str
    scope: Scope
    project_id: str | None
    status: Status
    data_class: DataClass
    #: Whether it was drawn from untrusted content.
    untrusted: bool
    mine: bool
    source: str
    run_id: str | None
    occurred_at: datetime
    created_at: datetime
    expires_at: datetime | None
    expired: bool
    replaces: str | None
    superseded_by: str | None
    relations: list[Relation]
    score: float | None = None

    @property
    def labels(self) -> Labels:
        # Someone else's memory is always untrusted, even if its owner trusts it.
        source = "a memory drawn from untrusted content" if self.mine else "a shared memory"
        read = Labels.of_untrusted(source if self.untrusted or not self.mine else None)
        return Labels.of_stored(STORE, self.data_class) | read | Labels.of_origin("memory", self.id)


class MemoryUse(BaseModel):
    at: datetime
    purpose: str
    origin: str
    #: The policy rules that allowed the recall.
    rules: list[str]
    chat_id: str | None
    run_id: str | None


def current(searcher: Searcher) -> sa.ColumnElement[bool]:
    """Return the condition for the memories that may be recalled for this searcher."""
    columns = memories.c
    own = columns.owner_id == searcher.account.id
    if searcher.in_chat:
        own &= columns.project_id.is_(None) | (columns.project_id == searcher.project_id)
    return sa.and_(
        sa.literal("memory" in searcher.account.grants),
        own | (columns.scope == "shared"),
        sa.true() if searcher.scopes is None else columns.scope.in_(searcher.scopes),
        columns.status == "verified",
        columns.expires_at.is_(None) | (columns.expires_at > now()),
        columns.data_class.in_(searcher.classes),
    )


def where(
    tx: sa.Connection,
    account: Account,
    *conditions: sa.ColumnElement[bool],
    limit: int | None = None,
) -> list[Memory]:
    """Return the memories that meet the conditions, newest first."""
    query = sa.select(memories).where(*conditions).order_by(memories.c.id.desc()).limit(limit)
    rows = tx.execute(query).mappings().all()
    related = defaultdict(list)
    if rows:
        of_rows = relations.c.memory_id.in_([row["id"] for row in rows])
        query = sa.select(relations).where(of_rows).order_by(relations.c.position)
        for one in tx.execute(query):
            related[one.memory_id].append(Relation.model_validate(one, from_attributes=True))
    return [_memory(row, account, related[row["id"]]) for row in rows]


def get(tx: sa.Connection, account: Account, memory_id: str, *, own: bool = False) -> Memory:
    """Return a memory that the account may view. With `own`, it must also be allowed to edit it."""
    if memory_id.isprintable():
        # A person may view all their own memories, and the current shared ones.
        visible = (memories.c.owner_id == account.id) | current(Searcher(account))
        found = where(tx, account, visible, memories.c.id == memory_id)
        if found and (found[0].mine or not own or account.admin):
            return found[0]
    raise NotFound("There is no such memory.")


def page(
    tx: sa.Connection,
    searcher: Searcher,
    status: Status | Literal["expired"],
    cursor: str | None,
    limit: int,
) -> Page[Memory]:
    account = searcher.account
    conditions = [memories.c.id < cursor] if cursor else []
    if status == "verified":
        conditions.append(current(searcher))
    else:
        conditions += [
            memories.c.owner_id == account.id,
            memories.c.data_class.in_(searcher.classes),
            memories.c.expires_at <= now() if status == "expired" else memories.c.status == status,
        ]
    found = where(tx, account, *conditions, limit=limit + 1)
    return Page.of(found, limit, lambda memory: memory.id)


def texts_of(tx: sa.Connection, ids: Collection[str]) -> dict[str, str]:
    rows = tx.execute(sa.select(memories).where(memories.c.id.in_(ids)))
    return {row.id: row.text for row in rows}


def uses_of(tx: sa.Connection, account: Account, memory_id: str) -> list[MemoryUse]:
    """Return the latest 200 recalls of a memory by this account."""
    query = sa.select(uses).filter_by(memory_id=memory_id, account_id=account.id)
    rows = tx.execute(query.order_by(uses.c.pack_id.desc()).limit(200)).mappings()
    return [MemoryUse(**row, at=time_of(row["pack_id"])) for row in rows]


def forget_chat(tx: sa.Connection, chat_id: str) -> None:
    for table in (uses, forgotten):
        tx.execute(table.delete().filter_by(chat_id=chat_id))


def _memory(row: Any, account: Account, related: list[Relation]) -> Memory:
    mine = row["owner_id"] == account.id
    fields = {**row, "run_id": row["run_id"] if mine else None}
    # Pydantic would take a small number for seconds.
    for name in ("occurred_at", "expires_at"):
        if row[name] is not None:
            fields[name] = to_datetime(row[name])
    return Memory(
        **fields,
        mine=mine,
        created_at=time_of(row["id"]),
        expired=row["expires_at"] is not None and row["expires_at"] <= now(),
        relations=related,
    )
