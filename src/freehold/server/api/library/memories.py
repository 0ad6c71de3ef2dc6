"""Memories, their graph, and context packs."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal, Self

import sqlalchemy as sa
from fastapi import Query
from pydantic import AfterValidator, Field, model_validator

from freehold.chats.queries import chats_with
from freehold.errors import Conflict, Forbidden, Invalid
from freehold.labels import DataClass, Labels, higher
from freehold.memory import forgetting, memories, records
from freehold.memory.memories import MemoryDraft
from freehold.memory.packs import Pack, PackRequest
from freehold.runs import family, projects, status
from freehold.server.api.chats import labels_of_chat
from freehold.server.inputs import Cursor, Id, Input, Limit, Title
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store import cleanups, origins
from freehold.store.cleanups import Cleanup
from freehold.store.schema import Page
from freehold.upkeep.raising import MayHaveRisen, Raising
from freehold.worker.stopping import DROP_PREFIXES

router = new_router("/api", "memory")


def _in_range(time: datetime) -> datetime:
    if not 1000 < time.year < 9000:
        raise ValueError("must be between the years 1000 and 9000")
    return time


Time = Annotated[datetime, AfterValidator(_in_range)]


class NewMemory(Input):
    text: records.Fact
    scope: records.Scope = "personal"
    project_id: Title | None = None
    data_class: DataClass = "private"
    source: Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")] | None = None
    occurred_at: Time | None = None
    expires_at: Time | None = None
    #: The id of the memory that this one supersedes.
    replaces: Title | None = None
    relations: Annotated[list[records.Relation], Field(max_length=20)] = Field([])

    @model_validator(mode="after")
    def _in_its_scope(self) -> Self:
        if (self.scope == "project") != bool(self.project_id):
            raise ValueError('project_id goes with the scope "project"')
        return self


class RunMemory(Input):
    #: The text to remember. The default is the run's answer.
    text: records.Fact | None = None


class MemoryChange(Input):
    status: Literal["verified", "rejected"] | None = None
    #: A higher data class for the memory. A lower one is ignored.
    data_class: DataClass | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.status and not self.data_class:
            raise ValueError("give a status or a data_class")
        return self


class ChangedMemory(records.Memory, MayHaveRisen):
    pass


class PackInput(Input):
    purpose: records.Term
    query: Annotated[str, Field(max_length=1000)] = ""
    #: Also include the memories related to this entity, up to `depth` relations away.
    entity: records.Term | None = None
    depth: Annotated[int, Field(ge=1, le=4)] = 2
    max_tokens: Annotated[int, Field(ge=50, le=32_000)] = 2000


@router.post("/memories")
async def add_memory(given: NewMemory, person: Caller, app: AppDep) -> records.Memory:
    """Add a memory. One that its owner enters is verified, and can be found at once."""
    if given.project_id:
        await app.database.read(projects.get, person.account.id, given.project_id)
    draft = MemoryDraft(**given.model_dump(exclude={"data_class"}, exclude_none=True))
    # One from a model is only proposed, since its labels cannot be known.
    labels = Labels(data_class=given.data_class, untrusted=person.is_a_model)
    state: records.Status = "proposed" if person.is_a_model else "verified"
    return await app.database.write(app.memories.save, person.account, draft, labels, state)


@router.get("/memories")
async def list_memories(
    person: Caller,
    app: AppDep,
    q: Annotated[str, Query(max_length=4000)] = "",
    status: records.Status | Literal["expired"] = "verified",
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[records.Memory]:
    """With `q`, search the memories in force. Otherwise list those of a status, newest first."""
    if q.strip():
        matches = await app.memories.search(person.reader, q, limit)
        return Page(items=[memory for memory, _ in matches])
    return await app.database.read(records.page, person.reader, status, cursor, limit)


@router.post("/memories/pack")
async def get_pack(given: PackInput, person: Caller, app: AppDep) -> Pack:
    fields = given.model_dump(include={"purpose", "max_tokens", "query", "depth"})
    request = PackRequest(person.reader, **fields, entity=given.entity or "", origin=person.origin)
    pack = await app.packs.make(request)
    await app.packs.record(request, pack)
    return pack


@router.get("/memories/graph")
async def walk_graph(
    entity: Annotated[records.Term, Query()],
    person: Caller,
    app: AppDep,
    depth: Annotated[int, Query(ge=1, le=4)] = 2,
) -> Page[records.Memory]:
    return Page(items=await app.database.read(memories.walk, person.reader, entity, depth))


@router.get("/memories/entities")
async def list_entities(person: Caller, app: AppDep) -> Page[str]:
    return Page(items=await app.database.read(memories.entities, person.reader))


@router.get("/memories/{id}")
async def get_memory(id: Id, person: Caller, app: AppDep) -> records.Memory:
    found = await app.database.read(records.get, person.account, id)
    person.require_visible(found.data_class)
    return found


@router.get("/memories/{id}/uses")
async def list_uses(id: Id, person: Caller, app: AppDep) -> Page[records.MemoryUse]:
    """List when a memory was put in a context pack, and why."""
    await get_memory(id, person, app)
    return Page(items=await app.database.read(records.uses_of, person.account, id))


@router.patch("/memories/{id}")
async def change_memory(id: Id, given: MemoryChange, person: Caller, app: AppDep) -> ChangedMemory:
    """Verify or reject a memory, or raise the class of all its versions and what came of them."""
    person.require_human()
    await get_memory(id, person, app)

    def change(tx: sa.Connection) -> tuple[records.Memory, list[str]]:
        account = person.account
        memory = records.get(tx, account, id, own=True)
        if given.status:
            memory = app.memories.review(tx, account, id, given.status)
        data_class = higher(given.data_class or "public", memory.data_class)
        if data_class == memory.data_class:
            return memory, []
        raised_ids = [f"memory:{one.id}" for one in forgetting.with_versions(tx, account, memory)]
        origins.record_raising(tx, raised_ids, data_class)
        return memory.model_copy(update={"data_class": data_class}), raised_ids

    memory, raised_ids = await app.database.write(change)
    raised = await Raising(app).report(person, raised_ids) if raised_ids else None
    return ChangedMemory(**dict(memory), raised=raised)


@router.delete("/memories/{id}", status_code=204)
async def forget_memory(id: Id, person: Caller, app: AppDep, undo: bool = False) -> None:
    """Forget a memory with its versions and duplicates. `undo` restores what it superseded."""
    person.require_human()
    await get_memory(id, person, app)

    def forget(tx: sa.Connection) -> Cleanup:
        find = partial(chats_with, tx, person.account.id)
        chat_ids = app.memories.forget(tx, person.account, id, find, undo=undo)
        return cleanups.record(tx, DROP_PREFIXES, chat_ids=sorted(chat_ids))

    await app.cleanups.carry_out(await app.database.write(forget))


@router.post("/runs/{id}/remember")
async def promote_outcome(
    id: Id, person: Caller, app: AppDep, given: RunMemory | None = None
) -> records.Memory:
    """Save a run's answer as a memory with its labels. After untrusted content it is a proposal."""

    def promote(tx: sa.Connection) -> records.Memory:
        run = status.get_run(tx, person.account.id, id)
        text = (given and given.text) or (run.answer or "").replace("\0", "").strip()
        if not text:
            raise Conflict("This run has no answer to remember.")
        if len(text) > records.MAX_CHARACTERS:
            raise Invalid(
                f"A memory has at most {records.MAX_CHARACTERS} characters. Give a shorter text."
            )
        labels = family.read(tx, id).labels
        if run.chat_id:
            labels |= labels_of_chat(tx, app, person, run.chat_id)
        draft = MemoryDraft(
            text=text, source=f"/chats/{run.chat_id}" if run.chat_id else "", run_id=id
        )
        return app.memories.save(
            tx, person.account, draft, labels, "proposed" if labels.untrusted else "verified"
        )

    person.require_human()
    if not person.may("chats"):
        raise Forbidden("This key cannot be used for chats.")
    return await app.database.write(promote)
