"""Routes that list what is deleted along with a file, a collection or a memory."""

import sqlalchemy as sa
from pydantic import BaseModel

from freehold.accounts.people import accounts
from freehold.knowledge import collections, documents
from freehold.library import records as library
from freehold.memory import forgetting
from freehold.memory import records as memories
from freehold.memory.records import Memory
from freehold.runs import projects
from freehold.runs.decisions import Principal
from freehold.server.inputs import Id
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page

of_files = new_router("/api", "library")
of_collections = new_router("/api", "knowledge")
of_memories = new_router("/api", "memory")

_MAX_LISTED = 20


class DependentDocument(BaseModel):
    title: str
    collection: str
    #: The name of the person who added it, if that was someone else.
    added_by: str | None
    #: Whether the document was pasted, so that the library has no file of it.
    is_only_copy: bool


class Dependents(BaseModel):
    #: Up to 20 of the affected documents that the caller can see, other people's first.
    documents: list[DependentDocument]
    #: How many documents are deleted in all, and how many of those other people added.
    total: int
    of_others: int
    #: The names of the caller's projects that lose the file.
    projects: list[str] = []


@of_files.get("/files/{id}/dependents")
async def get_dependents_of_file(id: Id, person: Caller, app: AppDep) -> Dependents:
    def read(tx: sa.Connection) -> Dependents:
        file = library.get_own(tx, person.account.id, id)
        found = _documents(tx, person, documents.table.c.file_id == file.id)
        own = projects.list_projects(tx, person.account.id) if person.may("chats") else []
        found.projects = [project.name for project in own if file in project.files]
        return found

    return await app.database.read(read)


@of_collections.get("/collections/{id}/dependents")
async def get_dependents_of_collection(id: Id, person: Caller, app: AppDep) -> Dependents:
    await app.database.read(collections.get, person.account, id, to_change=True)
    return await app.database.read(_documents, person, documents.table.c.collection_id == id)


@of_memories.get("/memories/{id}/versions")
async def list_versions(id: Id, person: Caller, app: AppDep) -> Page[Memory]:
    """List a memory's other versions and their duplicates, which are all forgotten with it."""

    def read(tx: sa.Connection) -> list[Memory]:
        memory = memories.get(tx, person.account, id, own=True)
        person.require_visible(memory.data_class)
        return forgetting.with_versions(tx, person.account, memory)[1:]

    found = await app.database.read(read)
    return Page(items=[memory for memory in found if memory.data_class in person.classes])


def _documents(tx: sa.Connection, person: Principal, which: sa.ColumnElement[bool]) -> Dependents:
    table, own_id = documents.table, person.account.id
    visible = {one.id: one.name for one in collections.visible(tx, person.reader.account)}
    query = sa.select(table, accounts.c.name).outerjoin(accounts, accounts.c.id == table.c.added_by)
    rows = tx.execute(
        query.where(which, documents.LISTED).order_by(table.c.added_by == own_id, table.c.id)
    ).all()
    named = [
        DependentDocument(
            title=row.title,
            collection=visible[row.collection_id],
            added_by=None if row.added_by == own_id else row.name,
            is_only_copy=row.file_id is None,
        )
        for row in rows
        if row.collection_id in visible and row.data_class in person.classes
    ]
    of_others = sum(row.added_by != own_id for row in rows)
    return Dependents(documents=named[:_MAX_LISTED], total=len(rows), of_others=of_others)
