"""Chats and their messages, and importing them from other products."""

from typing import Annotated, Literal, Self

import sqlalchemy as sa
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, model_validator

from freehold.agents import SUPERVISOR
from freehold.app import App
from freehold.chats import export, queries, transcript
from freehold.chats.open_webui import importer
from freehold.chats.renames import Moves
from freehold.errors import Unavailable
from freehold.labels import DataClass, Labels
from freehold.ledger.events import MemoryMode
from freehold.needs import Needs
from freehold.runs.decisions import Principal
from freehold.server import inputs, uploads
from freehold.server.downloads import disposition
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router, write_once
from freehold.store import origins
from freehold.store.cleanups import Cleanup
from freehold.store.schema import Page
from freehold.upkeep.raising import MayHaveRisen, Raising

router = new_router("/api/chats", "chats")
imports = new_router("/api/imports", "chats")


class NewChat(inputs.Input):
    agent: inputs.Name | None = None
    model: inputs.Name | None = None
    data_class: DataClass | None = None
    project_id: inputs.Name | None = None
    memory: MemoryMode = "write"
    needs: Needs = Needs()
    #: Whether the model thinks before it answers. None leaves that to the model's settings.
    thinking: bool | None = None


class ChatChange(inputs.Change):
    title: inputs.Title = "Untitled"
    pinned: bool = False
    archived: bool = False
    unread: bool = False
    model: inputs.Name | None = None
    data_class: DataClass = "private"
    project_id: inputs.Name | None = None
    memory: MemoryMode = "write"
    thinking: bool | None = None
    #: A run of the chat. The newest branch that contains it becomes the visible one.
    head_id: inputs.Title = "none"


class NewMessage(inputs.Input):
    text: str = Field("", max_length=inputs.MAX_TEXT_CHARACTERS)
    files: list[inputs.Name] = Field([], max_length=100)
    #: The memory mode for this message's run, in place of the chat's.
    memory: MemoryMode | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.text.strip() and not self.files:
            raise ValueError("text: must not be blank")
        return self


class ChangedChat(queries.Chat, MayHaveRisen):
    #: The new path of each file that was renamed when the chat moved to another project.
    renamed: dict[str, str] = Field({}, exclude_if=lambda renamed: not renamed)


class Created(BaseModel):
    id: str


class Started(BaseModel):
    run_id: str


def labels_of_chat(tx: sa.Connection, app: App, person: Principal, chat_id: str) -> Labels:
    return app.chats.labels(tx, person, queries.get_chat(tx, person.account.id, chat_id))


@router.post("")
async def create_chat(
    person: Caller, app: AppDep, key: KeyHeader, given: NewChat | None = None
) -> Created:
    given = given or NewChat()
    agent, data_class = given.agent or SUPERVISOR, given.data_class or "private"
    more = given.model_dump(include={"memory", "needs", "thinking"})

    def create(tx: sa.Connection) -> str:
        chat = app.chats.create(
            tx, person, agent, given.model, data_class, given.project_id, **more
        )
        return chat.id

    return Created(id=await write_once(app, person, key, create))


@router.get("")
async def list_chats(
    person: Caller,
    app: AppDep,
    archived: bool = False,
    pinned: bool | None = None,
    project: inputs.Cursor = None,
    cursor: inputs.Cursor = None,
    limit: inputs.Limit = 50,
) -> Page[queries.Chat]:
    only = {"archived": archived, "pinned": pinned, "project_id": project}
    return await app.database.read(queries.list_chats, person.account.id, cursor, limit, **only)


@router.get("/search")
async def search_chats(
    q: Annotated[str, Query(max_length=500)], person: Caller, app: AppDep, limit: inputs.Limit = 20
) -> Page[queries.ChatHit]:
    return Page(items=await app.database.read(queries.search, person.account.id, q, limit))


@router.get("/{id}")
async def get_chat(
    id: inputs.Id, person: Caller, app: AppDep, cursor: inputs.Cursor = None
) -> transcript.LabelledChat:
    """Return the chat with its newest messages. `messages.next` is the cursor for older ones."""
    return await app.database.read(transcript.chat_with_messages, person.account.id, id, cursor)


@router.patch("/{id}")
async def change_chat(id: inputs.Id, given: ChatChange, person: Caller, app: AppDep) -> ChangedChat:
    """Change a chat. Its files move with it, and a higher class also raises what was made in it."""
    owner_id, changes = person.account.id, given.changes

    def change(tx: sa.Connection) -> tuple[queries.Chat, Cleanup | None]:
        before = queries.get_chat(tx, owner_id, id, lock=True)
        app.chats.change(tx, person, id, **changes)
        if "data_class" in changes:
            origins.record_raising(tx, [f"chat:{id}"], given.data_class)
        return before, app.moving.begin(tx, owner_id, before)

    before, move = await app.database.write(change)
    raised = None
    if "data_class" in changes:
        raised = await Raising(app).report(person, [f"chat:{id}"])
    if move and (problem := await app.cleanups.carry_out(move)):
        raise Unavailable(f"The chat has moved, and its files will follow by themselves. {problem}")
    chat = await app.database.read(queries.get_chat, owner_id, id)
    latest = Moves(renames=chat.moves.renames[len(before.moves.renames) :])
    return ChangedChat(**dict(chat), raised=raised, renamed=latest.renamed_since(""))


@router.get("/{id}/export")
async def export_chat(
    id: inputs.Id, person: Caller, app: AppDep, format: Literal["json", "markdown"] = "json"
) -> Response:
    """Export a chat. JSON holds every branch, and Markdown only the visible one."""
    chat = await app.database.read(queries.get_chat, person.account.id, id)
    write, suffix = (export.as_json, "json") if format == "json" else (export.as_markdown, "md")
    content = await app.database.read(write, person.account.id, chat)
    media_type = "application/json" if format == "json" else "text/markdown"
    return Response(
        content, headers=disposition(f"{chat.title or 'Chat'}.{suffix}"), media_type=media_type
    )


@router.delete("/{id}", status_code=204)
async def delete_chat(id: inputs.Id, person: Caller, app: AppDep) -> None:
    """Erase the chat's contents from the ledger, and delete its workspace."""
    await app.stopping.delete_chat(person.account.id, id)


@router.post("/{id}/messages")
async def send_message(
    id: inputs.Id, given: NewMessage, person: RunStarter, app: AppDep, key: KeyHeader
) -> Started:
    """Start a run. If one is in progress, the message steers it, or answers its question."""

    def send(tx: sa.Connection) -> str:
        if run_id := app.reviews.proposals.reply(tx, person, id, given.text):
            return run_id
        return app.chats.send(tx, person, id, given.text, given.files, given.memory)

    return Started(run_id=await write_once(app, person, key, send))


@imports.post("/open-webui", openapi_extra=uploads.documented())
async def import_open_webui(request: Request, person: Caller, app: AppDep) -> importer.ImportReport:
    """Import Open WebUI's export. A chat that was imported before gains only its new messages."""
    async with uploads.received(request) as (upload, _):
        ledger = app.journal.ledger
        return await importer.import_chats(app.library, ledger, person.account, upload.file)
