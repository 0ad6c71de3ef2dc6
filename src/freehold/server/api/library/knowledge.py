"""Collections, their documents, and search."""

import asyncio
from datetime import datetime
from typing import Annotated, Self

import sqlalchemy as sa
from fastapi import Query, Request
from pydantic import AfterValidator, AwareDatetime, Field, model_validator

from freehold.errors import Forbidden
from freehold.knowledge import collections, connecting, documents, editing, picked
from freehold.knowledge.citations import Citation
from freehold.knowledge.collections import Collection
from freehold.knowledge.documents import Document, DocumentCounts, State, Tally
from freehold.knowledge.knowledge import Found
from freehold.labels import DataClass, higher
from freehold.library import records as library
from freehold.runs import projects
from freehold.runs.decisions import Principal
from freehold.server import uploads
from freehold.server.api.chats import Created
from freehold.server.api.library import citations
from freehold.server.inputs import Change, Cursor, Id, Input, Limit, Text, Title, invalid_as_400
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store import origins
from freehold.store.schema import Page, page_of_rows, to_milliseconds
from freehold.upkeep.raising import MayHaveRisen, Raising

router = new_router("/api", "knowledge")

Offset = Annotated[int | None, Query(ge=0, le=1 << 30)]


def _one_line(title: str) -> str | None:
    return " ".join(title.replace("\0", "").split()) or None


def _milliseconds(moment: datetime | None) -> int | None:
    return None if moment is None else to_milliseconds(moment)


#: A blank title counts as no title.
DocumentTitle = Annotated[str, Field(max_length=1000), AfterValidator(_one_line)]


class NewCollection(Input):
    name: Title
    project_id: Title | None = None
    group_name: Title | None = None
    canonical: bool = False
    #: The default is public, or private if the collection follows a folder.
    data_class: DataClass | None = None
    #: A folder on Freehold's own machine, for it to follow. Only an admin can give one.
    folder: Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]+$")] | None = None

    @model_validator(mode="after")
    def _one_audience(self) -> Self:
        if self.project_id and self.group_name:
            raise ValueError("a collection is a project's or a group's, and not both")
        return self


class CollectionChange(Change):
    name: Title = "Untitled"
    canonical: bool = False


class CollectionView(Collection, Tally):
    #: Whether the caller can rename and delete the collection.
    managed: bool
    #: Whether the caller can rename all of its documents.
    kept: bool


class KnowledgeOverview(DocumentCounts):
    #: Why passages are not being embedded.
    problem: str | None


class NewDocument(Input):
    title: DocumentTitle | None = None
    text: Text | None = None
    file: Title | None = None
    collection_id: Title | None = None
    data_class: DataClass | None = None
    #: When the file was last saved. By default, when it was uploaded.
    modified_at: AwareDatetime | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.text is None) == (self.file is None):
            raise ValueError("give either text or file")
        return self


class DocumentChange(Input):
    title: DocumentTitle | None = None
    #: A library file that replaces the document's content, and when that file was last saved.
    file: Title | None = None
    modified_at: AwareDatetime | None = None
    #: Whether to delete the replaced library file, if it is the caller's and has no other use.
    delete_earlier_file: bool = False
    #: A higher data class for the document. A lower one is ignored.
    data_class: DataClass | None = None

    @model_validator(mode="after")
    def _some_change(self) -> Self:
        if not (self.title or self.file or self.data_class):
            raise ValueError("give a title, a file or a data_class")
        return self


class FolderInput(Input):
    #: The folder's name. Without `collection_id`, the caller's collection of this name is used.
    folder: Annotated[Title, Field(pattern=r"^[^\x00-\x1f/]+$")]
    collection_id: Title | None = None
    data_class: DataClass = "private"


class ListedFile(Input):
    path: str
    size: Annotated[int, Field(ge=0)]
    modified_at: AwareDatetime


class FolderListing(FolderInput):
    files: list[ListedFile]


class FolderFile(FolderInput):
    #: The file's path within the folder, with forward slashes.
    path: str
    modified_at: AwareDatetime | None = None
    #: Delete the library's copy of the file that it replaces, if that has no other use.
    delete_earlier_file: bool = False


class ChangedDocument(Document, MayHaveRisen):
    pass


@router.get("/collections")
async def list_collections(person: Caller, app: AppDep) -> Page[CollectionView]:
    def read(tx: sa.Connection) -> list[CollectionView]:
        return [
            CollectionView(
                **dict(one),
                **dict(documents.count(tx, app.knowledge.index, one.id)),
                managed=one.is_managed_by(person.account),
                kept=one.is_owned_by(person.account),
            )
            for one in collections.visible(tx, person.account)
        ]

    return Page(items=await app.database.read(read))


@router.get("/knowledge")
async def get_overview(person: Caller, app: AppDep) -> KnowledgeOverview:
    """Count the documents in all of the caller's collections."""
    each = (await list_collections(person, app)).items
    totals = {name: sum(getattr(one, name) for one in each) for name in DocumentCounts.model_fields}
    return KnowledgeOverview(**totals, problem=app.knowledge.index.problem)


@router.post("/collections")
async def create_collection(given: NewCollection, person: Caller, app: AppDep) -> Collection:
    if given.canonical:
        person.require_human()
    if given.project_id:
        await app.database.read(projects.get, person.account.id, given.project_id)
    fields = given.model_dump() | {"data_class": given.data_class or "public"}
    if given.folder:
        person.require_human()
        if not (person.account.admin and person.may("admin")):
            raise Forbidden("Only an admin can connect a folder of Freehold's machine.")
        known = app.home, app.settings, await app.database.read(collections.synced)
        folder = str(
            await asyncio.to_thread(connecting.connectable_path, given.folder.strip(), *known)
        )
        fields.update(source="folder", folder=folder, data_class=given.data_class or "private")
    collection = await app.database.write(collections.create, person.account, **fields)
    app.knowledge.sync.wake(collection)
    return collection


@router.patch("/collections/{id}")
async def change_collection(
    id: Id, given: CollectionChange, person: Caller, app: AppDep
) -> Collection:
    person.require_human()
    return await app.database.write(collections.change, person.account, id, **given.changes)


@router.delete("/collections/{id}", status_code=204)
async def delete_collection(id: Id, person: Caller, app: AppDep) -> None:
    """Delete a collection and its documents. Library files and a connected folder are kept."""
    person.require_human()
    cleanups = await app.database.write(app.knowledge.delete_collection, person.account, id)
    await app.cleanups.carry_out_all(cleanups)
    app.knowledge.sync.wake()


@router.delete("/collections/{id}/missing", status_code=204)
async def delete_missing(id: Id, person: Caller, app: AppDep) -> None:
    """Remove the documents that the collection's source no longer has, even if that is all."""
    person.require_human()
    cleanups = await app.knowledge.delete_missing(person.account, id, person.classes, None)
    await app.cleanups.carry_out_all(cleanups)


@router.post("/collections/{id}/sync", status_code=204)
async def sync_collection(id: Id, person: Caller, app: AppDep) -> None:
    """Read the collection's source now, and retry the documents that could not be read."""
    collection = await app.database.read(collections.get, person.account, id)
    await app.database.write(documents.try_again, id)
    app.knowledge.sync.wake(collection)


@router.post("/documents")
async def add_document(given: NewDocument, person: Caller, app: AppDep) -> Created:
    """Add a document, to be indexed in the background. The default collection is Documents."""
    knowledge, place = app.knowledge, (person.account, given.collection_id)
    if given.file:
        saved_at = _milliseconds(given.modified_at)
        added = await knowledge.add_file(
            *place, given.title, given.file, given.data_class, saved_at
        )
        await Raising(app).follow()  # The document may have existed with a lower class.
        return Created(id=added)
    title, data_class = given.title or "Untitled", given.data_class or "private"
    return Created(id=await knowledge.add_text(*place, title, given.text or "", data_class))


@router.post("/folders/compare")
async def compare_folder(given: FolderListing, person: Caller, app: AppDep) -> picked.Comparison:
    """Say which files of a folder on the caller's own device are worth sending."""
    files = [(one.path, one.size, _milliseconds(one.modified_at)) for one in given.files]
    return await app.database.read(_folder_of(person, given).compare, files)


@router.post("/folders/files", openapi_extra=uploads.documented(*FolderFile.model_fields))
async def add_folder_file(request: Request, person: Caller, app: AppDep) -> picked.Taken:
    """Add one file of a folder, or replace the document that has its path."""
    person.account.require("knowledge")
    person.account.require("library")
    async with uploads.received(request) as (upload, form):
        with invalid_as_400():
            given = FolderFile.model_validate({k: v for k, v in form.items() if k != "file"})
        taken, cleanups = await _folder_of(person, given).take(
            app.knowledge,
            given.path,
            upload.file,
            _milliseconds(given.modified_at),
            given.delete_earlier_file,
        )
    await Raising(app).follow()
    await app.cleanups.carry_out_all(cleanups)
    return taken


def _folder_of(person: Principal, given: FolderInput) -> picked.PickedFolder:
    return picked.PickedFolder(
        person.account, person.classes, given.folder, given.collection_id, given.data_class
    )


@router.get("/documents")
async def list_documents(
    person: Caller,
    app: AppDep,
    collection: Cursor = None,
    state: State | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Document]:
    def read(tx: sa.Connection) -> Page[Document]:
        mine = collections.visible(tx, person.account)
        ids = [one.id for one in mine if collection in (None, one.id)]
        columns = documents.table.c
        query = sa.select(documents.table).where(
            columns.collection_id.in_(ids),
            columns.data_class.in_(person.classes),
            columns.state == state if state else documents.LISTED,
        )
        found = page_of_rows(tx, query, cursor, limit, Document.model_validate)
        documents.mark_newest(tx, person.account, person.classes, found.items)
        return found

    return await app.database.read(read)


@router.get("/documents/{id}")
async def get_document(
    id: Id,
    person: Caller,
    app: AppDep,
    start: Offset = None,
    length: Annotated[int, Query(ge=0, le=1 << 20)] = 100_000,
    at: Annotated[str | None, Query(pattern=citations.RANGE)] = None,
    passage: Annotated[str | None, Query(pattern=citations.FINGERPRINT)] = None,
) -> citations.OpenedDocument:
    """Return part of a document. With `at` and `passage`, find where that passage is now."""
    first, last = map(int, (at or "0-0").split("-"))
    cited = Citation(id, first, last, passage)
    found = await app.database.read(citations.open_at, person, cited, start, length)
    person.require_visible(found.data_class)
    return found


@router.patch("/documents/{id}")
async def change_document(
    id: Id, given: DocumentChange, person: Caller, app: AppDep
) -> ChangedDocument:
    """Rename a document, replace its file, or raise its class.

    A higher class also raises the caller's own file of it, and all that was made from either.
    """
    knowledge, account = app.knowledge, person.account
    person.require_visible((await app.database.read(documents.get, account, id)).data_class)

    def record(tx: sa.Connection, data_class: DataClass) -> list[str]:
        document = documents.get_own(tx, account, id)
        if higher(data_class, document.data_class) == document.data_class:
            return []
        files = library.get_many(tx, account.id, [document.file_id or ""])
        raised_ids = [f"document:{id}", *(f"file:{file.id}" for file in files if file.mine)]
        origins.record_raising(tx, raised_ids, data_class)
        return raised_ids

    raised = None
    if given.file:
        saved_at, delete = _milliseconds(given.modified_at), given.delete_earlier_file
        cleanups = await editing.replace_file(knowledge, account, id, given.file, saved_at, delete)
        await Raising(app).follow()  # The new file may have a higher class.
        await app.cleanups.carry_out_all(cleanups)
    if given.data_class and (raised_ids := await app.database.write(record, given.data_class)):
        raised = await Raising(app).report(person, raised_ids)
    if given.title:
        await editing.rename(knowledge, account, id, given.title)
    document = await app.database.read(documents.get, account, id)
    return ChangedDocument(**dict(document), raised=raised)


@router.delete("/documents/{id}", status_code=204)
async def delete_document(id: Id, person: Caller, app: AppDep) -> None:
    """Delete a document. A synced one can be deleted only if its source no longer has it."""
    knowledge, account = app.knowledge, person.account
    document = await app.database.read(documents.get, account, id)
    person.require_visible(document.data_class)
    if document.added_by:
        cleanups = await app.database.write(knowledge.delete_document, account, id)
    else:
        cleanups = await knowledge.delete_missing(
            account, document.collection_id, person.classes, id
        )
    await app.cleanups.carry_out_all(cleanups)


@router.get("/search")
async def search(
    q: Annotated[str, Query(max_length=4000)],
    person: Caller,
    app: AppDep,
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
    collection: Cursor = None,
    rerank: bool = True,
) -> Page[Found]:
    """Return the best passage of each matching document, best first."""
    found = await app.knowledge.search(person.reader, q, limit, only=collection, rerank=rerank)
    return Page(items=found)
