"""A context pack: what is recalled for one purpose, cleared, filtered, bounded and recorded."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from operator import or_

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.errors import Forbidden
from freehold.knowledge import collections
from freehold.knowledge.knowledge import Found, Knowledge
from freehold.labels import Labels
from freehold.memory import memories, quotes
from freehold.memory.memories import Memories
from freehold.memory.records import Memory
from freehold.memory.tables import memories as table
from freehold.memory.tables import uses
from freehold.models import tokens
from freehold.policy.ruling import Policy, Proposal
from freehold.search.index import Query
from freehold.search.reader import Reader
from freehold.search.relevance import has_most_words
from freehold.store.schema import new_id
from freehold.store.statement import Statement, given

TOOL = "recall"

_MAX_MEMORIES, _MAX_PASSAGES = 30, 2
_OF_A_LINE = 25
#: A passage that comes unasked must be this close to the message, or have most of its words.
_CLOSE_PASSAGE = 0.3
_UNASKED_SECONDS = 3
_QUERY_CHARACTERS = 1000
_HAS_MEMORIES = sa.exists().where(
    (table.c.owner_id == given("owner")) | (table.c.scope == "shared")
)
_HAS_CANONICAL = sa.exists().where(collections.table.c.canonical)
_STORED = Statement(sa.select(_HAS_MEMORIES.label("memories"), _HAS_CANONICAL.label("passages")))


@dataclass(frozen=True)
class Wish:
    reader: Reader
    purpose: str
    max_tokens: int
    query: str = ""
    #: Walk the graph from here too.
    entity: str = ""
    depth: int = 2
    agent: str = ""
    origin: str = "api"
    untrusted: bool = False
    #: Nobody asked for it: it comes with a message, which must not wait long for it.
    unasked: bool = False
    #: The gateway has let the call through, with a person's approval if it needed one.
    approved: bool = False
    #: The ids of memories, and the links of passages, that the asker already has.
    but: Collection[str] = ()
    #: Only trusted memories at least this close, and no passages.
    alike: float = 0


class Pack(BaseModel):
    id: str
    purpose: str
    #: From canonical collections. Where one disagrees with a memory, it is right.
    passages: list[Found]
    memories: list[Memory]
    tokens: int
    rules: list[str]
    policy: str

    @property
    def labels(self) -> Labels:
        return reduce(
            or_, [*(p.labels for p in self.passages), *(m.labels for m in self.memories)], Labels()
        )

    @property
    def marked(self) -> str:
        """For a prompt, with a mark in place of each memory's text."""
        return self.written(briefly=False)

    def written(self, *, briefly: bool) -> str:
        """Amid ids and dates, a small model overlooks the memory itself."""
        lines = ["From canonical documents, which outrank any memory:"] * bool(self.passages)
        lines += [passage.cited for passage in self.passages]
        lines += ["The user told you earlier:" if briefly else "From memory:"] * bool(self.memories)
        if briefly:  # With no dates, the order tells which of two facts is the newer.
            for memory in sorted(self.memories, key=lambda memory: memory.occurred_at):
                whose = "" if memory.mine else " (said by someone else)"
                lines.append(f"- {quotes.mark(memory.id)}{whose}")
            return "\n".join(lines)
        for memory in self.memories:
            whose = memory.scope if memory.mine else "someone else's"
            about = f"{memory.occurred_at:%Y-%m-%d}, {whose}, id {memory.id}"
            lines.append(f"- {quotes.mark(memory.id)} ({about})")
        return "\n".join(lines)


@dataclass(frozen=True)
class Packs:
    memories: Memories
    knowledge: Knowledge
    policy: Policy

    async def make(self, wish: Wish) -> Pack:
        """It has not been used until `record` says so."""
        reader, account = wish.reader, wish.reader.account
        arguments = {
            "query": wish.query[:_QUERY_CHARACTERS],
            "entity": wish.entity,
            "purpose": wish.purpose,
        }
        ruling = await self.policy.decide(
            Proposal(
                owner=account.name,
                groups=account.groups,
                grants=account.grants,
                tool=TOOL,
                needs=["memory"],
                effect="read",
                arguments=arguments,
                agent=wish.agent,
                origin=wish.origin,
                untrusted=wish.untrusted,
                data_class=reader.data_class,
            )
        )
        cleared = ruling.outcome in ("allow", "constrain", "redact") and ruling.narrowed is None
        if not (cleared or wish.approved):
            raise Forbidden(f"Policy does not clear this recall. {ruling.reason}".strip())
        found, passages = await self._find(wish)
        room = min(wish.max_tokens, (ruling.bounds.characters or 1 << 30) // 4)
        pack = Pack(
            id=new_id(),
            purpose=wish.purpose,
            passages=[],
            memories=[],
            tokens=0,
            rules=ruling.rules,
            policy=ruling.policy,
        )

        # On the whole text, since a cut could leave part of what a pattern would have matched.
        def is_clear(item: Found | Memory) -> bool:
            return not any(re.search(pattern, item.text) for pattern in ruling.bounds.redactions)

        passages, found = [*filter(is_clear, passages)], [*filter(is_clear, found)]
        # Passages get up to two thirds, or a memory would be there without what outranks it.
        share = room * 2 // 3 // max(1, len(passages)) - _OF_A_LINE
        cut = [passage.shortened(wish.query, max(share, 10)) for passage in passages]
        offered: list[Found | Memory] = [*(p for p in cut if p.link not in wish.but), *found]
        for item in offered:
            size = tokens.estimate(item.text) + _OF_A_LINE
            # A memory is given whole or not at all.
            if pack.tokens + size <= room:
                pack.tokens += size
                pack.passages += [item] if isinstance(item, Found) else []
                pack.memories += [item] if isinstance(item, Memory) else []
        return pack

    async def record(
        self, wish: Wish, pack: Pack, chat_id: str | None = None, run_id: str | None = None
    ) -> None:
        def record(tx: sa.Connection) -> None:
            row = pack.model_dump(include={"purpose", "rules"})
            row |= {"pack_id": pack.id, "account_id": wish.reader.account.id}
            row |= {"origin": wish.origin, "chat_id": chat_id, "run_id": run_id}
            still = sa.select(table.c.id).where(table.c.id.in_([m.id for m in pack.memories]))
            for memory_id in tx.scalars(still.with_for_update(read=True)).all():
                tx.execute(uses.insert(), row | {"memory_id": memory_id})

        if pack.memories:
            await self.memories.database.write(record)

    async def _find(self, wish: Wish) -> tuple[list[Memory], list[Found]]:
        query, reader = wish.query[:_QUERY_CHARACTERS], wish.reader
        [stored] = await self.memories.database.read_inline(_STORED.run, owner=reader.account.id)
        patience = _UNASKED_SECONDS if wish.unasked else Query.patience
        found = await self._memories(wish, query, patience) if stored["memories"] else []
        if wish.alike or not stored["passages"]:
            return found, []
        passages = await self.knowledge.search(
            reader, query, _MAX_PASSAGES, canonical=True, rerank=not wish.unasked, patience=patience
        )
        return found, [p for p in passages if not wish.unasked or _bears_on(p, query)]

    async def _memories(self, wish: Wish, query: str, patience: float) -> list[Memory]:
        found = []
        if wish.entity:
            found += await self.memories.database.read(
                memories.walk, wish.reader, wish.entity, wish.depth
            )
        for memory, hit in await self.memories.search(
            wish.reader, query, _MAX_MEMORIES, thorough=not wish.unasked, patience=patience
        ):
            if not wish.alike or (hit.closeness >= wish.alike and not memory.labels.untrusted):
                found.append(memory)
        return [*{memory.id: memory for memory in found if memory.id not in wish.but}.values()]


def _bears_on(passage: Found, query: str) -> bool:
    """One sentence in a long passage hardly moves its meaning, so its words count too."""
    return passage.closeness >= _CLOSE_PASSAGE or has_most_words(passage.text, query)
