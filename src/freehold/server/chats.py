"""Chats and their messages."""

import sqlalchemy as sa
from pydantic import BaseModel, Field

from freehold.agents import SUPERVISOR
from freehold.errors import NotFound
from freehold.labels import DataClass
from freehold.runs import chats, transcript
from freehold.runs.idempotency import once
from freehold.server.requests import (
    Cursor,
    Id,
    IdempotencyKey,
    Input,
    Limit,
    Name,
    Text,
    TheApp,
    Who,
    new_router,
)
from freehold.store.schema import Page

router = new_router("/api/chats", "chats")


class NewChat(Input):
    agent: Name | None = None
    model: Name | None = None
    data_class: DataClass | None = None


class NewMessage(Input):
    text: Text
    files: list[Name] = Field([], max_length=100)


class Created(BaseModel):
    id: str


class Started(BaseModel):
    run_id: str


@router.post("")
async def create_chat(
    person: Who, app: TheApp, key: IdempotencyKey, given: NewChat | None = None
) -> Created:
    given = given or NewChat()
    choices = given.agent or SUPERVISOR, given.model, given.data_class or "private"

    def create(tx: sa.Connection) -> str:
        return once(tx, person.account.id, key, lambda: app.chats.create(tx, person, *choices).id)

    return Created(id=await app.database.write(create))


@router.get("")
async def list_chats(
    person: Who, app: TheApp, cursor: Cursor = None, limit: Limit = 50
) -> Page[chats.Chat]:
    return await app.database.read(chats.list_chats, person.account.id, cursor, limit)


@router.get("/{id}")
async def get_chat(
    id: Id, person: Who, app: TheApp, cursor: Cursor = None
) -> transcript.ChatWithMessages:
    """The chat with its newest page of messages. `messages.next` is the cursor for older ones."""
    return await app.database.read(transcript.chat_with_messages, person.account.id, id, cursor)


@router.delete("/{id}", status_code=204)
async def delete_chat(id: Id, person: Who, app: TheApp) -> None:
    """Erase the chat's contents from the ledger, and delete its workspace."""
    await app.stopping.delete_chat(person.account.id, id)


@router.post("/{id}/messages")
async def send_message(
    id: Id, given: NewMessage, person: Who, app: TheApp, key: IdempotencyKey
) -> Started:
    """Start a run. If one is in progress, the message steers it, or answers its question."""
    if given.files:
        raise NotFound(f"There is no file {given.files[0]}.")

    def send(tx: sa.Connection) -> str:
        return once(tx, person.account.id, key, lambda: app.chats.send(tx, person, id, given.text))

    return Started(run_id=await app.database.write(send))
