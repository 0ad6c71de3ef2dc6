"""Tools that search documents, recall and save memories, and load skills."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import reduce
from operator import or_

import sqlalchemy as sa
from pydantic import Field, PrivateAttr

from freehold.errors import Invalid, NotFound
from freehold.knowledge.knowledge import Found
from freehold.labels import Labels
from freehold.ledger.events import ContextPacked, LearningAsked, Remembered, SkillLoaded
from freehold.memory import quotes, records
from freehold.memory.memories import Draft, digest_of
from freehold.memory.packs import Pack, Wish
from freehold.memory.records import Fact, Memory, Relation, Scope, Term
from freehold.memory.tables import memories
from freehold.models import tokens
from freehold.skills.skills import Skill
from freehold.tools.tool import Place, Result, Tool
from freehold.workspace.files import Workspace

_PASSAGES = 5
_SIMILAR, _ALIKE = 3, 0.55


class Search(Tool, frozen=True):
    """Search the user's documents. Cite what you use by its link."""

    name = "search"
    declared_effect = "read"
    grants = frozenset({"knowledge"})

    query: str = Field(min_length=1, max_length=1000)

    _found: list[Found] = PrivateAttr()

    async def labels(self, place: Place) -> Labels:
        self._found, room = [], place.room
        for one in await place.stores.knowledge.search(
            place.reader, self.query, _PASSAGES, per_document=2
        ):
            if (room := room - tokens.estimate(one.cited)) > 0 or not self._found:
                self._found.append(one)
        return reduce(or_, (one.labels for one in self._found), Labels())

    async def run(self, place: Place) -> Result:
        return Result("\n\n".join(one.cited for one in self._found) or "No document matches.")


class Recall(Tool, frozen=True):
    """Search memory by `query`, or follow the relations of an `entity`."""

    name = "recall"
    declared_effect = "read"
    grants = frozenset({"memory"})

    purpose: Term
    query: str = Field("", max_length=1000)
    entity: str = Field("", max_length=200, pattern=r"^[^\x00]*$")

    _made: tuple[Wish, Pack] = PrivateAttr()

    async def labels(self, place: Place) -> Labels:
        wish = Wish(
            place.reader,
            self.purpose,
            place.room // 2,
            self.query or self.entity or self.purpose,
            self.entity,
            agent=place.started.agent or "",
            origin=place.started.origin,
            untrusted=place.labels.untrusted,
            approved=True,
        )
        self._made = wish, await place.stores.packs.make(wish)
        return self._made[1].labels

    async def run(self, place: Place) -> Result:
        wish, pack = self._made
        await place.stores.packs.record(wish, pack, place.chat_id, place.run_id)
        return Result(pack.marked or "Nothing comes to mind.", facts=[packed(pack)])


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

    _similar: list[Memory] = PrivateAttr()

    async def labels(self, place: Place) -> Labels:
        found = await place.stores.memories.search(
            place.reader, self.text, _SIMILAR, thorough=False, patience=3
        )
        alike = [
            memory
            for memory, hit in found
            if hit.closeness >= _ALIKE and memory.id != self.replaces
        ]
        self._similar = [memory for memory in alike if not memory.labels.untrusted]
        return reduce(or_, (memory.labels for memory in self._similar), Labels())

    async def run(self, place: Place) -> Result:
        if len(self.relation) not in (0, 3):
            raise Invalid("A relation is a subject, a predicate and an object.")
        if self.scope == "project" and not place.reader.project_id:
            raise Invalid("This chat is in no project.")
        memory = await place.library.database.write(self._save, place)
        similar = [other for other in self._similar if other.id != memory.id]
        lines = [f"Saved as {memory.id}."]
        if memory.status == "proposed":
            lines = [f"Proposed as {memory.id}. It counts once the user has approved it."]
        if similar:
            lines.append("If it contradicts one of these, call remember again with replaces:")
            lines += [f"- {quotes.mark(other.id)} (id {other.id})" for other in similar]
        saved = Remembered(
            memory=memory.id, status=memory.status, beside=[other.id for other in similar]
        )
        return Result("\n".join(lines), facts=[saved])

    def _save(self, tx: sa.Connection, place: Place) -> Memory:
        store, project_id = (
            place.stores.memories,
            place.reader.project_id if self.scope == "project" else None,
        )
        if self.replaces and not records.where(
            tx, place.owner, records.current(place.reader), memories.c.id == self.replaces
        ):
            raise NotFound("There is no such memory to replace.")
        # What everyone will read, and what a stranger's text may have put here, wait for the owner.
        at_once = not place.labels.untrusted and self.scope != "shared"
        same = (
            memories.c.digest == digest_of(place.owner, self.text),
            memories.c.scope == self.scope,
        )
        for known in records.where(tx, place.owner, records.current(place.reader), *same):
            if not self.replaces or known.id == self.replaces:
                return known
            if at_once:
                return store.supersede(tx, place.owner, known, self.replaces)
        names = ("subject", "predicate", "object")
        draft = Draft(
            text=self.text,
            scope=self.scope,
            project_id=project_id,
            source=f"/chats/{place.chat_id}",
            run_id=place.run_id,
            expires_at=datetime.now(UTC) + timedelta(self.days) if self.days else None,
            replaces=self.replaces or None,
            relations=[Relation.model_validate(dict(zip(names, self.relation, strict=True)))]
            if self.relation
            else [],
        )
        return store.save(
            tx, place.owner, draft, place.labels, "verified" if at_once else "proposed"
        )


class UseSkill(Tool, frozen=True):
    """Load a skill, or a `file` of it. With no name, have this chat reviewed for a new skill."""

    name = "skill"
    declared_effect = "read"
    grants = frozenset({"skills"})

    skill: str = Field("", max_length=64, alias="name")
    file: str = Field("", max_length=1024, pattern=r"^[^\x00]*$")

    async def labels(self, place: Place) -> Labels:
        return self._skill(place).labels if self.skill else Labels()

    async def run(self, place: Place) -> Result:
        if not self.skill:
            if place.started.task or place.started.purpose:
                raise Invalid("Give a skill's name. Nothing is learned from this kind of chat.")
            return Result(
                "This chat will be reviewed once you have answered.", facts=[LearningAsked()]
            )
        skill = self._skill(place)
        if not self.file:
            return Result(skill.loaded, facts=[SkillLoaded(name=self.skill)])
        if skill.folder is None or self.file not in skill.paths:
            raise NotFound(f"Its files are: {', '.join(skill.paths) or 'none'}.")
        with Workspace(skill.folder.resolve()).reading(self.file) as file:
            content = await asyncio.to_thread(file.read, 1 << 20)
        return Result(await place.stores.knowledge.converter.text_of(self.file, content))

    def _skill(self, place: Place) -> Skill:
        if self.skill not in place.skills:
            raise NotFound(
                f"There is no skill {self.skill}. The skills: {', '.join(place.skills) or 'none'}."
            )
        return place.skills[self.skill]


def packed(pack: Pack, note: str = "", labels: Labels | None = None) -> ContextPacked:
    return ContextPacked(
        **pack.model_dump(include={"purpose", "rules", "policy", "tokens"}),
        pack=pack.id,
        memories=[memory.id for memory in pack.memories],
        passages=[passage.link for passage in pack.passages],
        note=note,
        labels=labels,
    )
