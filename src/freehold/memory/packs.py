"""Recall a context pack: the memories and passages for one purpose that policy and size allow."""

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
from freehold.search.reader import Searcher
from freehold.search.relevance import has_most_words
from freehold.store.schema import new_id
from freehold.store.statement import Statement, given

TOOL = "recall"

_MAX_MEMORIES, _MAX_PASSAGES = 30, 2
_LINE_OVERHEAD_TOKENS = 25
#: In automatic recall, a passage must be this close to the message, or have most of its words.
_CLOSE_PASSAGE = 0.3
_AUTOMATIC_TIMEOUT_SECONDS = 3
_QUERY_CHARACTERS = 1000
_HAS_MEMORIES = sa.exists().where(
    (table.c.owner_id == given("owner")) | (table.c.scope == "shared")
)
_HAS_CANONICAL = sa.exists().where(collections.table.c.canonical)
_STORED = Statement(sa.select(_HAS_MEMORIES.label("memories"), _HAS_CANONICAL.label("passages")))


@dataclass(frozen=True)
class PackRequest:
    searcher: Searcher
    purpose: str
    max_tokens: int
    query: str = ""
    #: If an entity is named, the memories that are related to it are recalled too.
    entity: str = ""
    depth: int = 2
    agent: str = ""
    origin: str = "api"
    untrusted: bool = False
    #: Whether the recall is automatic. It then comes with a message, which must not wait long.
    unasked: bool = False
    #: Whether the gateway has allowed the call, with a person's approval if it needed one.
    approved: bool = False
    #: The ids of memories and the links of passages to leave out, since the caller has them.
    but: Collection[str] = ()
    #: If this is set, only trusted memories at least this close are recalled, and no passages.
    alike: float = 0


class Pack(BaseModel):
    id: str
    purpose: str
    #: Passages from canonical collections. They outrank a memory that disagrees with them.
    passages: list[Found]
    memories: list[Memory]
    tokens: int
    rules: list[str]
    policy: str

    @property
    def labels(self) -> Labels:
        parts = [item.labels for item in self.passages] + [item.labels for item in self.memories]
        return reduce(or_, parts, Labels())

    @property
    def marked(self) -> str:
        """The pack as text for a prompt, with a mark in place of each memory's text."""
        return self.written(briefly=False)

    def written(self, *, briefly: bool) -> str:
        """Return the pack as text. `briefly` omits ids and dates, which distract small models."""
        lines = []
        if self.passages:
            lines.append("From canonical documents, which outrank any memory:")
            lines += [passage.cited for passage in self.passages]
        if self.memories:
            lines.append("The user told you earlier:" if briefly else "From memory:")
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

    async def make(self, request: PackRequest) -> Pack:
        """Build a pack. Its memories count as used only once `record` is called."""
        searcher, account = request.searcher, request.searcher.account
        query = request.query[:_QUERY_CHARACTERS]
        arguments = {"query": query, "entity": request.entity, "purpose": request.purpose}
        ruling = await self.policy.decide(
            Proposal(
                owner=account.name,
                groups=account.groups,
                grants=account.grants,
                tool=TOOL,
                needs=["memory"],
                effect="read",
                arguments=arguments,
                agent=request.agent,
                origin=request.origin,
                untrusted=request.untrusted,
                data_class=searcher.data_class,
            )
        )
        is_allowed = ruling.outcome in ("allow", "constrain", "redact") and ruling.narrowed is None
        if not (is_allowed or request.approved):
            raise Forbidden(f"Policy does not clear this recall. {ruling.reason}".strip())
        found, passages = await self._find(request, query)
        room = min(request.max_tokens, (ruling.bounds.characters or 1 << 30) // 4)

        # Check before shortening, since a cut could leave half of what a pattern matches.
        def has_no_redaction(item: Found | Memory) -> bool:
            return not any(re.search(pattern, item.text) for pattern in ruling.bounds.redactions)

        passages, found = [*filter(has_no_redaction, passages)], [*filter(has_no_redaction, found)]
        # Passages get up to two thirds of the room, so that memories cannot crowd them out.
        share = room * 2 // 3 // max(1, len(passages)) - _LINE_OVERHEAD_TOKENS
        cut = [passage.shortened(request.query, max(share, 10)) for passage in passages]
        offered: list[Found | Memory] = [*(p for p in cut if p.link not in request.but), *found]
        kept, used = [], 0
        for item in offered:
            size = tokens.estimate(item.text) + _LINE_OVERHEAD_TOKENS
            # A memory is given whole or not at all.
            if used + size <= room:
                used += size
                kept.append(item)
        return Pack(
            id=new_id(),
            purpose=request.purpose,
            passages=[item for item in kept if isinstance(item, Found)],
            memories=[item for item in kept if isinstance(item, Memory)],
            tokens=used,
            rules=ruling.rules,
            policy=ruling.policy,
        )

    async def record(
        self,
        request: PackRequest,
        pack: Pack,
        chat_id: str | None = None,
        run_id: str | None = None,
    ) -> None:
        def insert_uses(tx: sa.Connection) -> None:
            row = pack.model_dump(include={"purpose", "rules"})
            row |= {"pack_id": pack.id, "account_id": request.searcher.account.id}
            row |= {"origin": request.origin, "chat_id": chat_id, "run_id": run_id}
            existing = sa.select(table.c.id).where(table.c.id.in_([m.id for m in pack.memories]))
            for memory_id in tx.scalars(existing.with_for_update(read=True)).all():
                tx.execute(uses.insert(), row | {"memory_id": memory_id})

        if pack.memories:
            await self.memories.database.write(insert_uses)

    async def _find(self, request: PackRequest, query: str) -> tuple[list[Memory], list[Found]]:
        searcher = request.searcher
        [stored] = await self.memories.database.read_inline(_STORED.run, owner=searcher.account.id)
        patience = _AUTOMATIC_TIMEOUT_SECONDS if request.unasked else Query.patience
        found = await self._memories(request, query, patience) if stored["memories"] else []
        if request.alike or not stored["passages"]:
            return found, []
        rerank = not request.unasked
        passages = await self.knowledge.search(
            searcher, query, _MAX_PASSAGES, canonical=True, rerank=rerank, patience=patience
        )
        return found, [p for p in passages if not request.unasked or _is_relevant(p, query)]

    async def _memories(self, request: PackRequest, query: str, patience: float) -> list[Memory]:
        found = []
        if request.entity:
            found += await self.memories.database.read(
                memories.walk, request.searcher, request.entity, request.depth
            )
        for memory, hit in await self.memories.search(
            request.searcher, query, _MAX_MEMORIES, thorough=not request.unasked, patience=patience
        ):
            is_similar = hit.closeness >= request.alike and not memory.labels.untrusted
            if is_similar or not request.alike:
                found.append(memory)
        return [*{memory.id: memory for memory in found if memory.id not in request.but}.values()]


def _is_relevant(passage: Found, query: str) -> bool:
    """Return whether a passage is close in meaning or has most of the query's words."""
    return passage.closeness >= _CLOSE_PASSAGE or has_most_words(passage.text, query)
