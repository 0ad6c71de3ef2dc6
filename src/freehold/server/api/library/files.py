"""Routes that upload, list, read and delete the library's files."""

from functools import partial
from typing import Annotated

import sqlalchemy as sa
from fastapi import Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from freehold.accounts import people
from freehold.app import App
from freehold.errors import Forbidden
from freehold.knowledge import documents
from freehold.labels import DataClass, Labels, higher
from freehold.library import records
from freehold.library.records import File, Space
from freehold.library.signed import Signer, require_signable
from freehold.media.fees import Payer
from freehold.reader.extraction import Transcribe
from freehold.reader.preview import Part, Preview
from freehold.runs.decisions import Principal
from freehold.server import uploads
from freehold.server.downloads import send_file
from freehold.server.inputs import Cursor, Id, Input, Limit, invalid_as_400
from freehold.server.requests import AppDep, Caller, address_of, new_router
from freehold.store import origins
from freehold.store.cleanups import Cleanup
from freehold.store.schema import Page
from freehold.tools.builtin.library import working_path
from freehold.upkeep.raising import MayHaveRisen, Raising

router = new_router("/api", "library")

Offset = Annotated[int, Query(ge=0, lt=1 << 53, description="A reply's `next_offset`")]


class UploadOptions(Input):
    space: Space = "private"
    data_class: DataClass = "private"


class FileChange(Input):
    name: str | None = None
    #: A higher data class for the file. A lower one is ignored.
    data_class: DataClass | None = None


class ChangedLibraryFile(File, MayHaveRisen):
    pass


class SignedUrl(BaseModel):
    url: str
    expires_in: float


@router.post("/files", openapi_extra=uploads.documented(*UploadOptions.model_fields))
async def upload_file(request: Request, person: Caller, app: AppDep) -> File:
    person.account.require("library")
    async with uploads.received(request) as (upload, form):
        with invalid_as_400():
            options = UploadOptions.model_validate(
                {**request.query_params, **{k: v for k, v in form.items() if k != "file"}}
            )
        labels = Labels(data_class=options.data_class, untrusted=True)
        # Browsers write a quotation mark in a form's file name this way.
        name = (upload.filename or "").replace("%22", '"')
        return await app.library.add(person.account, name, upload.file, options.space, labels)


@router.get("/files")
async def list_files(
    person: Caller,
    app: AppDep,
    q: Annotated[str, Query(max_length=500)] = "",
    space: Space | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[File]:
    person.account.require("library")
    return await app.database.read(records.search, person.account.id, q, cursor, limit, space=space)


@router.get("/files/{id}")
async def get_file(id: Id, person: Caller, app: AppDep) -> File:
    file = await app.database.read(records.get, person.account.id, id)
    person.account.require("library")
    return file


@router.patch("/files/{id}")
async def change_file(id: Id, given: FileChange, person: Caller, app: AppDep) -> ChangedLibraryFile:
    """Rename a file or raise its class. A higher class also raises everything made from it."""
    await get_file(id, person, app)

    def change(tx: sa.Connection) -> bool:
        file = records.get_own(tx, person.account.id, id)
        name = file.name if given.name is None else given.name
        records.change(tx, person.account.id, id, records.named(name))
        data_class = higher(given.data_class or "public", file.data_class)
        if data_class == file.data_class:
            return False
        origins.record_raising(tx, [f"file:{id}"], data_class)
        return True

    raised = None
    if await app.database.write(change):
        raised = await Raising(app).report(person, [f"file:{id}"])
    return ChangedLibraryFile(**dict(await get_file(id, person, app)), raised=raised)


@router.delete("/files/{id}", status_code=204)
async def delete_file(id: Id, person: Caller, app: AppDep) -> None:
    """Delete a file, and the documents that were made from it."""

    def delete(tx: sa.Connection) -> list[Cleanup]:
        file = records.get_own(tx, person.account.id, id)
        made = app.knowledge.delete_documents(tx, documents.table.c.file_id == file.id)
        return [*made, app.library.hide(tx, records.files.c.id == file.id)]

    await app.cleanups.carry_out_all(await app.database.write(delete))


@router.get("/files/{id}/content", response_class=StreamingResponse)
async def download_file(
    id: Id, request: Request, person: Caller, app: AppDep, download: bool = False
) -> StreamingResponse:
    return await _send(request, app, await get_file(id, person, app), download)


@router.get("/files/{id}/text")
async def read_file(
    id: Id, person: Caller, app: AppDep, offset: Offset = 0, transcribe: bool = False
) -> Part:
    """Return a part of the file's text, as a model would read it."""
    file = await get_file(id, person, app)
    transcribe_audio = transcriber(app, person, file.data_class) if transcribe else None
    read = partial(app.library.content, file)
    preview = Preview(app.reader, working_path(file), file.size, read, transcribe_audio)
    return await preview.part(offset)


@router.post("/files/{id}/signed-url")
async def sign_url(id: Id, request: Request, person: Caller, app: AppDep) -> SignedUrl:
    """Return a short-lived download URL for a program that cannot hold an API key."""
    file = await get_file(id, person, app)
    url = Signer(app.signing_key).address(address_of(request), person.account.id, file)
    return SignedUrl(url=url, expires_in=app.settings.library.signed_url_seconds)


@router.get("/signed/{token}", response_class=StreamingResponse)
async def download_signed(token: str, request: Request, app: AppDep) -> StreamingResponse:
    seconds = app.settings.library.signed_url_seconds
    account_id, file_id = Signer(app.signing_key).read(token, seconds)
    (await app.database.read(people.get, account_id)).require("library")
    file = await app.database.read(records.get, account_id, file_id)
    require_signable(file)  # The file's class may have risen since the URL was signed.
    return await _send(request, app, file, True)


def transcriber(app: App, person: Principal, data_class: DataClass) -> Transcribe:
    """Return a function that transcribes a recording of this class at the caller's cost."""
    if person.scopes is not None and person.scopes.isdisjoint(("chats", "openai")):
        raise Forbidden("This key needs the scope chats to have a recording transcribed.")
    payer = Payer(person.account, app.settings.cloud)
    return partial(app.speech.text_of, payer, data_class)


async def _send(request: Request, app: App, file: File, download: bool) -> StreamingResponse:
    read = partial(app.library.read, file)
    name = file.name_with_suffix
    return await send_file(request, name, file.media_type, file.size, read, download=download)
