"""Unattended work: sending it, and its reports, ratings and dead letters."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Query
from pydantic import Field

from freehold.app import App
from freehold.automation import outbox
from freehold.automation.inbox import items
from freehold.automation.inbox.items import InboxSummary, Item, ItemEvidence, Rating, State
from freehold.automation.inbox.service import Work
from freehold.automation.outbox import Delivery
from freehold.automation.schedules import service, usefulness
from freehold.labels import DataClass, Labels
from freehold.media.speech.plain import plain_speech
from freehold.runs import status
from freehold.runs.decisions import Principal
from freehold.runs.idempotency import Key
from freehold.runs.tables import UNFINISHED
from freehold.server.api.chats import Started
from freehold.server.inputs import Cursor, Id, Input, Limit, Name, Text, Title
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router, write_once
from freehold.store.schema import Page, now

router = new_router("/api/inbox", "inbox")

_SPOKEN_CHARACTERS = 1000


class NewItem(Input):
    text: Text
    #: If no agent is named, the inbox's rules choose one, and failing that the triage agent does.
    agent: Name | None = None
    outputs: Annotated[list[Name], Field(max_length=20)] | None = None
    data_class: DataClass = "private"

    def as_work(self, **more: Any) -> Work:
        labels = Labels(data_class=self.data_class)
        return Work(text=self.text, agent=self.agent, outputs=self.outputs, labels=labels, **more)


class VoiceRequest(NewItem):
    #: Requests with the same conversation name within half an hour share a chat.
    conversation: Title | None = None
    #: The seconds to wait for the answer. By default, Home Assistant gives up after ten.
    wait: Annotated[float, Field(ge=0, le=120)] = 8


class VoiceReply(Started):
    speech: str
    #: If the run is not finished, its report is sent later through the owner's outputs.
    finished: bool


class ItemDetails(Item):
    evidence: list[ItemEvidence]
    deliveries: list[Delivery]


class NewRating(Input):
    rating: Rating | None


async def take(app: App, person: Principal, key: Key | None, work: Work) -> str:
    return await write_once(app, person, key, app.automation.inbox.take, person.account, work)


@router.post("")
async def send_work(given: NewItem, person: RunStarter, app: AppDep, key: KeyHeader) -> Started:
    """Send work to the inbox. The run's answer is the report, whichever agents work on it."""
    return Started(run_id=await take(app, person, key, given.as_work(way="api")))


@router.post("/voice")
async def speak(given: VoiceRequest, person: RunStarter, app: AppDep, key: KeyHeader) -> VoiceReply:
    """Send a voice assistant's request, and return plain text to read aloud."""
    held_until = now() + int(given.wait * 1000) + 2000
    work = given.as_work(way="voice", source=given.conversation or "", held_until=held_until)
    run_id = await take(app, person, key, work)
    with app.live.watch(run_id) as viewer, suppress(TimeoutError):
        async with asyncio.timeout(given.wait):
            while not app.live.closed:
                viewer.woken.clear()
                run = await app.database.read(status.get_run, person.account.id, run_id)
                if run.pending or run.deferred or run.state not in UNFINISHED:
                    break
                await viewer.woken.wait()
    run = await app.database.read(status.get_run, person.account.id, run_id)
    finished = run.state not in UNFINISHED
    may_see = run.labels.data_class in person.classes
    await app.database.write(app.automation.outbox.release, run_id, answered=finished and may_see)
    return VoiceReply(run_id=run_id, finished=finished, speech=_speech(run, may_see))


def _speech(run: status.Run, may_see: bool) -> str:
    said = {
        "done": plain_speech(run.answer or "") if may_see else "The answer is in Freehold.",
        "failed": "Sorry, that failed. The reason is in Freehold.",
        "cancelled": "That was stopped.",
    }.get(run.state, "I am working on it, and will send you the answer.")
    if run.deferred:
        said = "I cannot do that just now. I will go on as soon as I can, and send you the answer."
    if run.pending:
        question = plain_speech(run.pending[0].question or "") if may_see else ""
        said = question or "That needs your decision. I have asked you in Freehold."
    if len(said) > _SPOKEN_CHARACTERS:
        return f"{said[:_SPOKEN_CHARACTERS].rpartition(' ')[0]}. The rest is in Freehold."
    return said or "Done."


@router.get("")
async def list_items(
    person: Caller,
    app: AppDep,
    state: State | None = None,
    source: Annotated[str | None, Query(max_length=64, pattern=r"^[\w.-]+$")] = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[Item]:
    """List inbox items. `source` is a schedule's id or a webhook's name."""
    return await app.database.read(items.listed, person, state, source, cursor, limit)


@router.get("/summary")
async def get_summary(person: Caller, app: AppDep) -> InboxSummary:
    """Count unread reports, failed items, and schedules that paused themselves."""
    paused = await app.database.read(service.count_self_paused, person.account.id)
    return await app.database.read(items.summary, person, paused)


@router.get("/reminders")
async def list_due_reminders(person: Caller, app: AppDep) -> Page[Item]:
    """List the unread reminders that are due. Reading an item's chat dismisses it."""
    return Page(items=await app.database.read(items.due_reminders, person))


@router.post("/read", status_code=204)
async def mark_all_read(person: Caller, app: AppDep) -> None:
    await app.database.write(items.mark_read, person.account.id)


@router.get("/{id}")
async def get_item(id: Id, person: Caller, app: AppDep) -> ItemDetails:
    def read(tx: sa.Connection) -> ItemDetails:
        item = items.get(tx, person, id)
        sent = outbox.deliveries(tx, person.account.id, None, 100, item_id=id).items
        return ItemDetails(**dict(item), evidence=items.evidence(tx, item), deliveries=sent)

    return await app.database.read(read)


@router.put("/{id}/rating", status_code=204)
async def rate_report(id: Id, given: NewRating, person: Caller, app: AppDep) -> None:
    await app.database.write(usefulness.rate, app.automation.schedules, person, id, given.rating)


@router.post("/{id}/retry")
async def retry_item(id: Id, person: RunStarter, app: AppDep, key: KeyHeader) -> Started:
    """Continue a failed item from where it failed. No effect is repeated without asking."""
    run_id = await write_once(app, person, key, app.automation.inbox.retry, person, id)
    return Started(run_id=run_id)


@router.post("/{id}/dismiss", status_code=204)
async def dismiss_item(id: Id, person: Caller, app: AppDep) -> None:
    await app.database.write(app.automation.inbox.dismiss, person, id)
