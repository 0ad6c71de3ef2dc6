"""Save, review, forget and find memories."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import Account
from freehold.errors import Conflict, NotFound
from freehold.labels import DataClass, Labels
from freehold.memory import forgetting, neighbours, records
from freehold.memory.forgetting import Finder
from freehold.memory.records import Memory, Relation, Scope, Status
from freehold.memory.tables import memories, relations
from freehold.search.index import Hit, Index, Passage, Query
from freehold.search.reader import Searcher
from freehold.store import origins
from freehold.store.database import Database
from freehold.store.schema import new_id, now, to_datetime, to_milliseconds
from freehold.store.text import fold
from freehold.vault import Vault

MAX_EDGES = 100

_RERANK_DEPTH = 25


class MemoryDraft(BaseModel):
    text: str
    scope: Scope = "personal"
    project_id: str | None = None
    source: str = ""
    run_id: str | None = None
    occurred_at: datetime | None = None
    expires_at: datetime | None = None
    replaces: str | None = None
    relations: list[Relation] = []


@dataclass(frozen=True)
class Memories:
    database: Database
    index: Index
    vault: Vault

    def save(
        self,
        tx: sa.Connection,
        account: Account,
        draft: MemoryDraft,
        labels: Labels,
        status: Status,
    ) -> Memory:
        account.require("memory")
        memory_id, text = new_id(), self.vault.mask(draft.text, account.id)
        if draft.replaces:
            older = _to_replace(tx, account, draft.replaces)
            labels |= Labels(data_class=older.data_class) | Labels.of_origin("memory", older.id)
        labels = origins.record_making(tx, labels, f"memory:{memory_id}")
        row = draft.model_dump(include={"scope", "project_id", "source", "run_id", "replaces"}) | {
            "id": memory_id,
            "owner_id": account.id,
            "text": text,
            "digest": digest_of(account, text),
            "status": "proposed",
            "occurred_at": _milliseconds(draft.occurred_at) if draft.occurred_at else now(),
            "expires_at": draft.expires_at and _milliseconds(draft.expires_at),
        }
        tx.execute(memories.insert(), row | labels.model_dump(include={"data_class", "untrusted"}))
        for position, one in enumerate(draft.relations):
            keys = {"subject_key": _key(one.subject), "object_key": _key(one.object)}
            place = {"memory_id": memory_id, "position": position}
            tx.execute(relations.insert(), one.model_dump() | keys | place)
        return self.review(tx, account, memory_id, status)

    def review(self, tx: sa.Connection, account: Account, memory_id: str, status: Status) -> Memory:
        """Change a memory's status. Only a verified one is indexed and supersedes others."""
        tx.execute(sa.select(memories.c.id).filter_by(id=memory_id).with_for_update())
        memory = records.get(tx, account, memory_id, own=True)
        if memory.status == status:
            return memory
        if memory.status != "proposed" and (memory.status, status) != ("verified", "rejected"):
            raise Conflict(f"This memory is already {memory.status}.")
        self._set_status(tx, memory, status)
        if status == "verified":
            for older in _contradicted_by(tx, account, memory):
                self._set_status(tx, older, "superseded", by=memory.id)
        return records.get(tx, account, memory_id) if memory.mine else memory

    def supersede(
        self, tx: sa.Connection, account: Account, memory: Memory, older_id: str
    ) -> Memory:
        self._set_status(tx, _to_replace(tx, account, older_id), "superseded", by=memory.id)
        return memory

    def forget(
        self, tx: sa.Connection, account: Account, memory_id: str, find: Finder, *, undo: bool
    ) -> set[str]:
        """Delete a memory and its versions, and return the ids of the chats that had it.

        With `undo`, only this version is deleted, and the memory that it replaced is restored.
        """
        memory = records.get(tx, account, memory_id, own=True)
        if not undo:
            versions = forgetting.with_versions(tx, account, memory)
            return forgetting.forget(tx, self.index, versions, find)
        if memory.mine:
            for older in records.where(tx, account, memories.c.superseded_by == memory.id):
                self._set_status(tx, older, "verified")
        return forgetting.withdraw(tx, self.index, memory)

    def raise_class(self, tx: sa.Connection, memory_id: str, data_class: DataClass) -> None:
        changed = memories.update().filter_by(id=memory_id).values(data_class=data_class)
        row = tx.execute(changed.returning(memories)).one()
        self.index.reclassify(tx, memory_id, _search_place(row), data_class)

    async def search(
        self,
        searcher: Searcher,
        text: str,
        limit: int,
        *,
        thorough: bool = True,
        patience: float = Query.patience,
    ) -> list[tuple[Memory, Hit]]:
        """Find memories. With `thorough`, add those saved close in time, and rerank them all."""
        places = await self.database.read(_places, searcher)
        query = Query(text, searcher.data_class, places, searcher.classes, patience)
        if not places:
            return []
        if await self.database.read(self._expired):
            await self.database.write(lambda tx: self.index.remove(tx, self._expired(tx)))
        await self.index.catch_up(query)
        hits = await self.index.search(query)
        if thorough and hits:
            depth = max(limit, _RERANK_DEPTH)
            hits = await self.database.read(_with_neighbours, searcher, text, hits, depth)
            hits = await self.index.rerank(query, hits, _RERANK_DEPTH)
        wanted = memories.c.id.in_([hit.item_id for hit in hits[:limit]])
        current = records.current(searcher)
        rows = await self.database.read(records.where, searcher.account, current, wanted)
        found = {memory.id: memory for memory in rows}
        return [
            (found[hit.item_id].model_copy(update={"score": hit.score}), hit)
            for hit in hits
            if hit.item_id in found
        ]

    def _expired(self, tx: sa.Connection) -> Sequence[str]:
        indexed = sa.exists().where(self.index.chunks.c.item_id == memories.c.id)
        expired = sa.select(memories.c.id).where(memories.c.expires_at <= now(), indexed)
        return tx.scalars(expired.limit(5000)).all()

    def _set_status(
        self, tx: sa.Connection, memory: Memory, status: Status, by: str | None = None
    ) -> None:
        changed = memories.update().filter_by(id=memory.id).values(status=status, superseded_by=by)
        row = tx.execute(changed.returning(memories)).one()
        if status == "verified":
            self.index.put(tx, memory.id, _search_place(row), memory.data_class, [_passage(row)])
        else:
            self.index.remove(tx, [memory.id])


def walk(tx: sa.Connection, searcher: Searcher, entity: str, depth: int) -> list[Memory]:
    """Return the memories that relations connect to an entity, either way, nearest first."""
    seen, frontier, found = set[str](), {_key(entity)}, dict[str, Memory]()
    for _ in range(depth):
        seen |= frontier
        related_ids = sa.select(relations.c.memory_id).where(
            relations.c.subject_key.in_(frontier) | relations.c.object_key.in_(frontier)
        )
        is_next = memories.c.id.in_(related_ids) & memories.c.id.not_in(found)
        current, limit = records.current(searcher), MAX_EDGES - len(found)
        step = records.where(tx, searcher.account, current, is_next, limit=limit)
        found |= {memory.id: memory for memory in step}
        ends = [
            {_key(one.subject), _key(one.object)} for memory in step for one in memory.relations
        ]
        frontier = {key for pair in ends if pair & frontier for key in pair} - seen
    return list(found.values())


def entities(tx: sa.Connection, searcher: Searcher) -> list[str]:
    """Return the 500 entities that the most relations name."""
    rows = tx.execute(sa.select(relations).join(memories).where(records.current(searcher)))
    named = defaultdict(list)
    for name in (name for row in rows for name in (row.subject, row.object)):
        named[_key(name)].append(name)
    return [names[0] for names in sorted(named.values(), key=len, reverse=True)[:500]]


def digest_of(account: Account, text: str) -> str:
    return hashlib.sha256(f"{account.id} {_key(text).rstrip('.')}".encode()).hexdigest()


def _to_replace(tx: sa.Connection, account: Account, memory_id: str) -> Memory:
    memory = records.get(tx, account, memory_id)
    if not memory.mine:
        raise NotFound("You have no such memory to replace.")
    return memory


def _contradicted_by(tx: sa.Connection, account: Account, memory: Memory) -> list[Memory]:
    ids = {memory.replaces}
    for one in memory.relations:
        for other in tx.execute(sa.select(relations).filter_by(subject_key=_key(one.subject))):
            if _key(other.predicate) != _key(one.predicate):
                continue
            if other.object_key != _key(one.object) and (one.sole or other.sole):
                ids.add(other.memory_id)
    own = memories.c.owner_id == account.id, memories.c.status == "verified"
    return [
        older
        for older in records.where(tx, account, *own, memories.c.id.in_(ids - {None, memory.id}))
        if older.id == memory.replaces
        or (
            (older.scope, older.project_id) == (memory.scope, memory.project_id)
            and older.occurred_at <= memory.occurred_at
        )
    ]


def _places(tx: sa.Connection, searcher: Searcher) -> list[str]:
    query = sa.select(memories.c.scope, memories.c.owner_id, memories.c.project_id)
    rows = tx.execute(query.where(records.current(searcher)).distinct())
    return sorted({_search_place(row) for row in rows})


def _with_neighbours(
    tx: sa.Connection, searcher: Searcher, query: str, hits: list[Hit], limit: int
) -> list[Hit]:
    current = sa.select(memories.c.id, memories.c.occurred_at).where(records.current(searcher))
    rows = tx.execute(current.order_by(memories.c.occurred_at, memories.c.id))
    scores = neighbours.scores_in_context(rows, hits, query)
    direct, top = {hit.item_id: hit for hit in hits}, [*scores][:limit]
    for row in tx.execute(sa.select(memories).where(memories.c.id.in_({*top} - direct.keys()))):
        direct[row.id] = Hit(row.id, _passage(row), row.data_class, 0)
    return [replace(direct[one], score=scores[one]) for one in top]


def _search_place(row: Any) -> str:
    """Return the name under which the index groups the memories that the same people see."""
    return "shared" if row.scope == "shared" else f"{row.owner_id} {row.project_id or ''}"


def _passage(row: Any) -> Passage:
    day = to_datetime(row.occurred_at)
    return Passage(row.text, tags=f"{day.day} {day:%B %Y}")


def _key(name: str) -> str:
    """Normalise a name, so that case, accents and spacing do not affect matching."""
    return " ".join(fold(name).replace("_", " ").split())


def _milliseconds(time: datetime) -> int:
    return to_milliseconds(time if time.tzinfo else time.replace(tzinfo=UTC))
