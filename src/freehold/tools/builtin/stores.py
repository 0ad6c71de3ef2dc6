"""Tools that search documents, recall and save memories, and load skills."""

import asyncio
import io
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_
from typing import Any

import sqlalchemy as sa
from pydantic import Field, PrivateAttr

from freehold.errors import Forbidden, Invalid, NotFound
from freehold.knowledge.knowledge import Found
from freehold.labels import Labels
from freehold.ledger.events import ContextPacked, Json, LearningAsked, Remembered, SkillLoaded
from freehold.memory import quotes, records
from freehold.memory.memories import MemoryDraft, digest_of
from freehold.memory.packs import Pack, PackRequest
from freehold.memory.records import Fact, Memory, Relation, Scope, Term
from freehold.memory.tables import memories
from freehold.models import tokens
from freehold.reader.reader import MAX_FILE_BYTES
from freehold.search.relevance import words_in_common
from freehold.skills.skills import Skill
from freehold.store import origins
from freehold.tools.content.reading import TextPager
from freehold.tools.tool import Result, Tool, ToolContext
from freehold.workspace.files import Workspace

_PASSAGES, _PASSAGES_OF_A_SMALL_MODEL = 5, 2
_SIMILAR_TOKENS, _ALIKE = 250, 0.55
_SAVED = re.compile(r"(?:Saved|Proposed) as (\w+)")


class Search(Tool, frozen=True):
    """Search the user's documents. Cite what you use by its link."""

    name = "search"
    declared_effect = "read"
    grants = frozenset({"knowledge"})

    query: str = Field(min_length=1, max_length=1000)

    _found: list[Found] = PrivateAttr()

    async def labels(self, context: ToolContext) -> Labels:
        self._found, room = [], context.room
        most = _PASSAGES_OF_A_SMALL_MODEL if context.small else _PASSAGES
        for one in await context.services.knowledge.search(
            context.reader, self.query, most, per_document=2
        ):
            if context.small and self._found and self._shared(one) < self._shared(self._found[0]):
                break  # It would cost seconds to read, and might be taken for the answer.
            if context.small:
                one = one.shortened(self.query, context.room // (2 + 3 * len(self._found)))
            room -= tokens.estimate(one.cited)
            if room > 0 or not self._found:
                self._found.append(one)
        return reduce(or_, (one.labels for one in self._found), Labels())

    def _shared(self, passage: Found) -> int:
        return words_in_common(f"{passage.title} {passage.text}", self.query)

    async def run(self, context: ToolContext) -> Result:
        return Result("\n\n".join(one.cited for one in self._found) or "No document matches.")


class Recall(Tool, frozen=True):
    """Search memory by `query`, or follow the relations of an `entity`."""

    name = "recall"
    declared_effect = "read"
    grants = frozenset({"memory"})

    purpose: Term
    query: str = Field("", max_length=1000)
    entity: str = Field("", max_length=200, pattern=r"^[^\x00]*$")

    _made: tuple[PackRequest, Pack] = PrivateAttr()

    async def labels(self, context: ToolContext) -> Labels:
        query = self.query or self.entity or self.purpose
        request = pack_request(
            context, self.purpose, context.room // 2, query, entity=self.entity, approved=True
        )
        self._made = request, await context.services.packs.make(request)
        return self._made[1].labels

    async def run(self, context: ToolContext) -> Result:
        request, pack = self._made
        await context.services.packs.record(request, pack, context.chat_id, context.run_id)
        return Result(pack.marked or "Nothing comes to mind.", facts=[packed_event(pack)])


class Remember(Tool, frozen=True):
    """Save one lasting fact. `replaces` is the id of a memory that it contradicts."""

    name = "remember"
    declared_effect = "workspace"
    grants = frozenset({"memory"})

    text: Fact
    replaces: str = Field("", max_length=64)
    relation: list[Term] = Field([], max_length=3, description="[subject, predicate, object]")
    scope: Scope = "personal"
    days: int = Field(0, ge=0, le=36_500, description="Until it expires")

    _similar: tuple[PackRequest, Pack] | None = PrivateAttr(None)

    async def labels(self, context: ToolContext) -> Labels:
        purpose, but = "checking a new fact for contradictions", [self.replaces]
        request = pack_request(
            context, purpose, _SIMILAR_TOKENS, self.text, unasked=True, but=but, alike=_ALIKE
        )
        with suppress(Forbidden):
            self._similar = request, await context.services.packs.make(request)
        return self._similar[1].labels if self._similar else Labels()

    async def run(self, context: ToolContext) -> Result:
        if len(self.relation) not in (0, 3):
            raise Invalid("A relation is a subject, a predicate and an object.")
        if self.scope == "project" and not context.reader.project_id:
            raise Invalid("This chat is in no project.")
        memory = await context.services.database.write(self._save, context)
        similar: list[Memory] = []
        if self._similar:
            request, pack = self._similar
            pack.memories = similar = [other for other in pack.memories if other.id != memory.id]
            await context.services.packs.record(request, pack, context.chat_id, context.run_id)
        lines = [f"Saved as {memory.id}."]
        if memory.status == "proposed":
            lines = [f"Proposed as {memory.id}. It counts once the user has approved it."]
        if similar:
            lines.append("If it contradicts one of these, call remember again with replaces:")
            lines += [f"- {quotes.mark(other.id)} (id {other.id})" for other in similar]
        beside = [other.id for other in similar]
        saved = Remembered(memory=memory.id, status=memory.status, beside=beside)
        return Result("\n".join(lines), facts=[saved])

    def _save(self, tx: sa.Connection, context: ToolContext) -> Memory:
        def current(*conditions: sa.ColumnElement[bool]) -> list[Memory]:
            return records.where(tx, context.owner, records.current(context.reader), *conditions)

        older = current(memories.c.id == self.replaces) if self.replaces else []
        if self.replaces and not older:
            raise NotFound("There is no such memory to replace.")
        # A correction stays where the fact was, unless it is to be shared.
        scope = older[0].scope if older and self.scope != "shared" else self.scope
        named = dict(zip(("subject", "predicate", "object"), self.relation, strict=False))
        draft = MemoryDraft(
            text=self.text,
            scope=scope,
            project_id=context.reader.project_id if scope == "project" else None,
            source=f"/chats/{context.chat_id}",
            run_id=context.run_id,
            expires_at=datetime.now(UTC) + timedelta(self.days) if self.days else None,
            replaces=self.replaces or None,
            relations=[Relation.model_validate(named)] if named else [],
        )
        # What everyone will read, and what a stranger's text may have put here, wait for the owner.
        at_once = not context.labels.untrusted and scope != "shared"
        store = context.services.memories
        same = memories.c.digest == digest_of(context.owner, self.text), memories.c.scope == scope
        for known in current(*same):
            adds = draft.expires_at != known.expires_at or any(
                relation not in known.relations for relation in draft.relations
            )
            if adds:
                draft.replaces = draft.replaces or known.id
            elif self.replaces in ("", known.id):
                origins.record_reading(tx, known.labels, f"chat:{context.chat_id}")
                return known
            elif at_once:
                origins.record_reading(tx, known.labels, f"chat:{context.chat_id}")
                return store.supersede(tx, context.owner, known, self.replaces)
        status: records.Status = "verified" if at_once else "proposed"
        return store.save(tx, context.owner, draft, context.labels, status)


class UseSkill(Tool, frozen=True):
    """Load a skill, or a `file` of it. With no name, have this chat reviewed for a new skill."""

    name = "skill"
    declared_effect = "read"
    grants = frozenset({"skills"})

    skill: str = Field("", max_length=64, alias="name")
    file: str = Field("", max_length=1024, pattern=r"^[^\x00]*$")
    offset: int = Field(0, ge=0, lt=1 << 53)

    async def labels(self, context: ToolContext) -> Labels:
        return self._skill(context).labels if self.skill else Labels()

    async def run(self, context: ToolContext) -> Result:
        if not self.skill:
            if context.started.task or context.started.purpose:
                raise Invalid("Give a skill's name. Nothing is learned from this kind of chat.")
            text = "This chat will be reviewed once you have answered."
            return Result(text, facts=[LearningAsked()])
        skill = self._skill(context)
        if not self.file:
            loaded = [SkillLoaded(name=self.skill, digest=skill.digest)]
            return Result(self._part(skill.loaded, context), facts=loaded)
        if skill.folder is None or self.file not in skill.paths:
            raise NotFound(f"Its files are: {', '.join(skill.paths) or 'none'}.")
        with Workspace(skill.folder.resolve()).reading(self.file) as file:
            content = await asyncio.to_thread(file.read, MAX_FILE_BYTES + 1)
        read = await context.services.reader.read(self.file, content, context.transcribe)
        return Result(self._part(read.text, context), omissions=read.omissions)

    def _part(self, text: str, context: ToolContext) -> str:
        return TextPager(io.BytesIO(text.encode()), context.room).show(self.offset)

    def _skill(self, context: ToolContext) -> Skill:
        if self.skill not in context.skills:
            names = ", ".join(context.skills) or "none"
            raise NotFound(f"There is no skill {self.skill}. The skills: {names}.")
        return context.skills[self.skill]


def pack_request(
    context: ToolContext, purpose: str, max_tokens: int, query: str, **more: Any
) -> PackRequest:
    return PackRequest(
        context.reader,
        purpose,
        max_tokens,
        query,
        agent=context.started.agent or "",
        origin=context.started.origin,
        untrusted=context.labels.untrusted,
        **more,
    )


def without_saved_memories(history: list[Json], memory_ids: Collection[str]) -> list[Json]:
    """Empty the calls that saved these memories. Their relations say the same in other words."""
    cleaned, savers = [], set()
    for message in reversed(history):
        if message["role"] == "tool":
            if (saved := _SAVED.match(message["content"])) and saved[1] in memory_ids:
                savers.add(message["tool_call_id"])
        elif savers and (calls := message.get("tool_calls")):
            emptied = {"name": Remember.name, "arguments": f'{{"text": "{quotes.FORGOTTEN}"}}'}
            calls = [c | {"function": emptied} if c["id"] in savers else c for c in calls]
            message, savers = message | {"tool_calls": calls}, set()
        cleaned.append(message)
    return cleaned[::-1]


def packed_event(pack: Pack, note: str = "", labels: Labels | None = None) -> ContextPacked:
    return ContextPacked(
        **pack.model_dump(include={"purpose", "rules", "policy", "tokens"}),
        pack=pack.id,
        memories=[memory.id for memory in pack.memories],
        passages=[passage.link for passage in pack.passages],
        note=note,
        labels=labels,
    )
