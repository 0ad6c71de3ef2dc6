"""Forget a memory with its other versions and duplicates, and mark the chats that repeat it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict

import sqlalchemy as sa

from freehold.accounts.people import Account
from freehold.labels import kind_of
from freehold.memory import records
from freehold.memory.quotes import Trace, Values
from freehold.memory.records import Memory
from freehold.memory.tables import forgotten, memories, uses
from freehold.memory.values import codes_in, unique_codes_in, values_in
from freehold.search.index import Index
from freehold.store import origins
from freehold.store.schema import now

#: Returns the ids of the chats in which a message has this text.
Finder = Callable[[str], Iterable[str]]

#: A shorter memory, such as "Yes", is in many chats by chance.
_DISTINCTIVE_CHARACTERS = 12


def with_versions(tx: sa.Connection, account: Account, memory: Memory) -> list[Memory]:
    """Return a memory, its corrections, what it corrected, and the duplicates of each of those."""
    owner_id = tx.scalar(sa.select(memories.c.owner_id).filter_by(id=memory.id))
    # An admin who removes a shared memory does not reach its owner's personal ones.
    is_shared = memories.c.scope == "shared"
    allowed = (memories.c.owner_id == owner_id) & (sa.literal(memory.mine) | is_shared)
    found, newest = {memory.id: memory}, [memory]
    while newest:
        related = sa.or_(*(_related_to(tx, one) for one in newest))
        newest = records.where(tx, account, allowed, related, memories.c.id.not_in(found))
        found |= {one.id: one for one in newest}
    return list(found.values())


def forget(tx: sa.Connection, index: Index, targets: Collection[Memory], find: Finder) -> set[str]:
    """Delete these memories. Return the chats whose prompts must be rebuilt without them."""
    chat_ids: set[str] = set()
    for memory in targets:
        # A chat that had the memory loses all its values. Any other loses only its codes.
        codes = codes_in(memory.text)
        whole = [memory.text.rstrip(".!")] if len(memory.text) > _DISTINCTIVE_CHARACTERS else []
        repeating = {chat_id for text in [*codes, *whole] for chat_id in find(text)}
        values = dict.fromkeys(repeating, Values(alone=codes))
        values |= dict.fromkeys(_chats_that_had(tx, memory), values_in(memory))
        _delete(tx, memory, values)
        chat_ids |= values.keys()
    index.remove(tx, [memory.id for memory in targets], without_trace=True)
    return chat_ids


def withdraw(tx: sa.Connection, index: Index, memory: Memory) -> set[str]:
    """Undo the saving of a memory. Its values are not hidden, as the older one may share them."""
    chat_ids = _chats_that_had(tx, memory)
    _delete(tx, memory, dict.fromkeys(chat_ids, Values()))
    index.remove(tx, [memory.id], without_trace=True)
    return chat_ids


def _delete(tx: sa.Connection, memory: Memory, values_by_chat: dict[str, Values]) -> None:
    if tx.execute(memories.delete().filter_by(id=memory.id)).rowcount:
        # A run may have recalled it without having recorded that yet, and finds this row by its id.
        rows = [
            asdict(Trace.of(memory.id, memory.text, values)) | {"chat_id": chat_id, "at": now()}
            for chat_id, values in (values_by_chat or {"": Values()}).items()
        ]
        tx.execute(forgotten.insert(), rows)
    origins.forget_unless_copied(tx, f"memory:{memory.id}")


def _chats_that_had(tx: sa.Connection, memory: Memory) -> set[str]:
    recalled = sa.select(uses.c.chat_id).where(uses.c.memory_id == memory.id)
    holders = sa.select(origins.copies.c.target).filter_by(source=f"memory:{memory.id}")
    saved = {name.removeprefix("chat:") for name in tx.scalars(holders) if kind_of(name) == "chat"}
    return {*tx.scalars(recalled.where(uses.c.chat_id.is_not(None)))} | saved


def _related_to(tx: sa.Connection, memory: Memory) -> sa.ColumnElement[bool]:
    columns = memories.c
    # A proposal that was never accepted is no version of the memory that it meant to replace.
    replaced = memory.replaces if memory.status in ("verified", "superseded") else None
    digest = tx.scalar(sa.select(columns.digest).filter_by(id=memory.id))
    related = [
        columns.id.in_({replaced, memory.superseded_by} - {None}),
        columns.replaces == memory.id,
        columns.superseded_by == memory.id,
        columns.digest == digest,
    ]
    # A chat that recalled it may have saved its code again, in other words.
    if codes := unique_codes_in(memory.text):
        recalled_in = sa.select("/chats/" + uses.c.chat_id).where(uses.c.memory_id == memory.id)
        repeats = (sa.func.lower(columns.text).contains(code, autoescape=True) for code in codes)
        is_later = columns.id > memory.id
        related.append(columns.source.in_(recalled_in) & is_later & sa.and_(*repeats))
    return sa.or_(*related)
