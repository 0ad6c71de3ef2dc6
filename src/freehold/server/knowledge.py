"""Collections, their documents, and search."""

from typing import Annotated, Self

import sqlalchemy as sa
from fastapi import Query
from pydantic import Field, model_validator

from freehold.knowledge import collections, documents
from freehold.knowledge.citations import Citation
from freehold.knowledge.collections import Collection
from freehold.knowledge.documents import Counts, Document, State
from freehold.knowledge.knowledge import Found
from freehold.labels import DataClass, higher
from freehold.library import records as library
from freehold.runs import projects
from freehold.server import citations
from freehold.server.chats import Created
from freehold.server.requests import (
    Change,
    Cursor,
    Id,
    Input,
    Limit,
    Text,
    TheApp,
    Title,
    Who,
    new_router,
)
from freehold.store import origins
from freehold.store.schema import Page
from freehold.upkeep.raising import MayHaveRisen, Raising

router = new_router("/api", "knowledge")

Offset = Annotated[int | None, Query(ge=0, le=1 << 30)]


class NewCollection(Input):
    name: Title
    project_id: Title | None = None
    group_name: Title | None = None
    canonical: bool = False
    data_class: DataClass = "public"

    @model_validator(mode="after")
    def _one_audience(self) -> Self:
        if self.project_id and self.group_name:
            raise ValueError("a collection is a project's or a group's, and not both")
        return self


class CollectionChange(Change):
    name: Title = "Untitled"
    canonical: bool = False


class CollectionView(Collection, Counts):
    #: The caller can rename and delete it.
    managed: bool


class Overview(Counts):
    #: Why passages are not being embedded.
    problem: str | None


class NewDocument(Input):
    title: Annotated[str, Field(max_length=1000)] | None = None
    text: Text | None = None
    file: Title | None = None
    collection_id: Title | None = None
    data_class: DataClass | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.text is None) == (self.file is None):
            raise ValueError("give either text or file")
        self.title = " ".join((self.title or "").replace("\0", "").split()) or None
        return self


class DocumentChange(Input):
    #: The least that it is to be. A class never falls.
    data_class: DataClass


class ChangedDocument(Document, MayHaveRisen):
    pass


@router.get("/collections")
async def list_collections(person: Who, app: TheApp) -> Page[CollectionView]:
    def read(tx: sa.Connection) -> list[CollectionView]:
        return [
            CollectionView(
                **dict(one),
                **dict(documents.count(tx, app.stores.knowledge.index, one.id)),
                managed=one.is_managed_by(person.account),
            )
            for one in collections.visible(tx, person.account)
        ]

    return Page(items=await app.database.read(read))


@router.get("/knowledge")
async def get_overview(person: Who, app: TheApp) -> Overview:
    """Counts over all the caller's collections."""
    each = (await list_collections(person, app)).items
    totals = {name: sum(getattr(one, name) for one in each) for name in Counts.model_fields}
    return Overview(**totals, problem=app.stores.knowledge.index.problem)


@router.post("/collections")
async def create_collection(given: NewCollection, person: Who, app: TheApp) -> Collection:
    if given.canonical:
        person.require_a_person()
    if given.project_id:
        await app.database.read(projects.get, person.account.id, given.project_id)
    return await app.database.write(collections.create, person.account, **given.model_dump())


@router.patch("/collections/{id}")
async def change_collection(
    id: Id, given: CollectionChange, person: Who, app: TheApp
) -> Collection:
    person.require_a_person()
    return await app.database.write(collections.change, person.account, id, **given.changes)


@router.delete("/collections/{id}", status_code=204)
async def delete_collection(id: Id, person: Who, app: TheApp) -> None:
    """Library files stay in the library."""
    person.require_a_person()
    delete = app.stores.knowledge.delete_collection
    for cleanup in await app.database.write(delete, person.account, id):
        await app.cleanups.carry_out(cleanup)


@router.post("/collections/{id}/sync", status_code=204)
async def sync_collection(id: Id, person: Who, app: TheApp) -> None:
    """Look at its source now, and try again the documents that could not be read."""
    collection = await app.database.read(collections.get, person.account, id)
    again = (
        documents.table.update().filter_by(collection_id=id, state="failed").values(state="pending")
    )
    await app.database.write(lambda tx: tx.execute(again))
    app.stores.knowledge.sync.wake(collection)


@router.post("/documents")
async def add_document(given: NewDocument, person: Who, app: TheApp) -> Created:
    """It is indexed in the background. With no collection, it joins the caller's Documents."""
    knowledge, place = app.stores.knowledge, (person.account, given.collection_id)
    if given.file:
        added = await knowledge.add_file(*place, given.title, given.file, given.data_class)
        await Raising(app).follow()  # It may have been there already, with a lower class.
        return Created(id=added)
    title, data_class = given.title or "Untitled", given.data_class or "private"
    return Created(id=await knowledge.add_text(*place, title, given.text or "", data_class))


@router.get("/documents")
async def list_documents(
    person: Who,
    app: TheApp,
    collection: Cursor = None,
    state: State | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Document]:
    mine = await app.database.read(collections.visible, person.account)
    ids = [one.id for one in mine if collection in (None, one.id)]
    return await app.database.read(documents.page, ids, person.classes, state, cursor, limit)


@router.get("/documents/{id}")
async def get_document(
    id: Id,
    person: Who,
    app: TheApp,
    start: Offset = None,
    length: Annotated[int, Query(ge=0, le=1 << 20)] = 100_000,
    at: Annotated[str | None, Query(pattern=citations.PLACE)] = None,
    passage: Annotated[str | None, Query(pattern=citations.FINGERPRINT)] = None,
) -> citations.OpenedDocument:
    """With a link's `at` and `passage`, it is the document that has that passage now."""
    first, last = map(int, (at or "0-0").split("-"))
    cited = Citation(id, first, last, passage)
    found = await app.database.read(citations.open_at, person, cited, start, length)
    person.require_sight(found.data_class)
    return found


@router.patch("/documents/{id}")
async def change_document(
    id: Id, given: DocumentChange, person: Who, app: TheApp
) -> ChangedDocument:
    """A higher class also raises the caller's own file of it, and all that was made from either."""

    def record(tx: sa.Connection) -> list[str]:
        person.require_sight(documents.get(tx, person.account, id).data_class)
        document = documents.get_own(tx, person.account, id)
        if higher(given.data_class, document.data_class) == document.data_class:
            return []
        files = library.get_many(tx, person.account.id, [document.file_id or ""])
        things = [f"document:{id}", *(f"file:{file.id}" for file in files if file.mine)]
        origins.record_raising(tx, things, given.data_class)
        return things

    things = await app.database.write(record)
    raised = await Raising(app).report(person, things) if things else None
    document = await app.database.read(documents.get, person.account, id)
    return ChangedDocument(**dict(document), raised=raised)


@router.delete("/documents/{id}", status_code=204)
async def delete_document(id: Id, person: Who, app: TheApp) -> None:
    person.require_sight((await app.database.read(documents.get, person.account, id)).data_class)
    delete = app.stores.knowledge.delete_document
    for cleanup in await app.database.write(delete, person.account, id):
        await app.cleanups.carry_out(cleanup)


@router.get("/search")
async def search(
    q: Annotated[str, Query(max_length=4000)],
    person: Who,
    app: TheApp,
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
    collection: Cursor = None,
    rerank: bool = True,
) -> Page[Found]:
    """The best passage of each document, best first."""
    return Page(
        items=await app.stores.knowledge.search(
            person.reader, q, limit, only=collection, rerank=rerank
        )
    )
