"""Schedules."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from fastapi import Query
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.automation.schedules import service, usefulness
from freehold.automation.schedules.service import Definition, Edit, Schedule
from freehold.automation.schedules.usefulness import Usefulness
from freehold.labels import Labels
from freehold.runs.decisions import Principal
from freehold.runs.idempotency import once
from freehold.server.api.chats import Started
from freehold.server.requests import Id, IdempotencyKey, Input, Starter, TheApp, Who, new_router
from freehold.store.schema import Page
from freehold.times.reading import MAX_CHARACTERS, read_when
from freehold.times.when import Moment, When, in_words
from freehold.tools.missing import ToolNames, mentions_in_schedule

router = new_router("/api/schedules", "schedules")


class Asked(When):
    after: Moment | None = None
    count: Annotated[int, Field(ge=1, le=1000)] = 5


class Preview(Page[str]):
    words: str
    in_words: list[str]


class NewReminder(Input):
    text: Annotated[str, Field(min_length=1, max_length=1000)]
    #: In plain words, such as "tomorrow at 9" or "every Monday at 7pm".
    when: Annotated[str, Field(max_length=MAX_CHARACTERS)]


class ScheduleOptions(BaseModel):
    timezone: str
    programs: list[str]


async def _list_named_tools(app: App, person: Principal, given: Definition) -> None:
    """Saving checks the names against the tool servers' lists, and cannot wait for them."""
    mentions = await asyncio.to_thread(mentions_in_schedule, given.rules, given.check)
    await ToolNames.for_owner(app.toolbox.servers, person.account).ask(mentions)


@router.get("")
async def list_schedules(person: Who, app: TheApp) -> Page[Schedule]:
    return Page(items=await app.database.read(service.listed, person))


@router.post("")
async def create_schedule(
    given: Definition, person: Who, app: TheApp, key: IdempotencyKey
) -> Schedule:
    person.require_a_person()
    person.require_sight(given.data_class)
    await _list_named_tools(app, person, given)

    def create(tx: sa.Connection) -> Schedule:
        owner = person.account
        made = once(tx, owner.id, key, lambda: app.automation.schedules.create(tx, owner, given))
        return service.get(tx, person, made)

    return await app.database.write(create)


@router.post("/reminders")
async def create_reminder(given: NewReminder, person: Who, app: TheApp) -> Schedule:
    """The time is read in the account's zone. The same reminder, set twice, is saved once."""
    person.require_a_person()
    person.require_sight("private")
    known, owner = app.automation.schedules, person.account
    now = datetime.now(ZoneInfo(known.zone_of(owner)))
    when = await asyncio.to_thread(read_when, given.when, now, owner.language)
    made, _ = await app.database.write(
        known.add_reminder, owner, given.text, when.model_dump(), Labels(data_class="private")
    )
    return await get_schedule(made, person, app)


@router.get("/preview")
async def preview(asked: Annotated[Asked, Query()], person: Who, app: TheApp) -> Preview:
    """The next times, in ISO 8601 with their offset."""
    asked.timezone = asked.timezone or app.automation.schedules.zone_of(person.account)
    times = asked.times(asked.after or datetime.now(UTC), asked.count)
    return Preview(
        items=[at.isoformat() for at in times], words=asked.words, in_words=[*map(in_words, times)]
    )


@router.get("/options")
async def get_schedule_options(person: Who, app: TheApp) -> ScheduleOptions:
    known = app.automation.schedules
    return ScheduleOptions(
        timezone=known.zone_of(person.account), programs=known.programs(person.account)
    )


@router.get("/{id}")
async def get_schedule(id: Id, person: Who, app: TheApp) -> Schedule:
    return await app.database.read(service.get, person, id)


@router.put("/{id}")
async def edit_schedule(id: Id, given: Edit, person: Who, app: TheApp) -> Schedule:
    """With `base`, 409 unless that is its present `digest`.

    A change of its text, agent, check or program ends its standing approvals.
    """
    person.require_sight(given.data_class)
    await _list_named_tools(app, person, given)
    await app.database.write(app.automation.schedules.edit, person, id, given)
    return await get_schedule(id, person, app)


@router.delete("/{id}", status_code=204)
async def delete_schedule(id: Id, person: Who, app: TheApp) -> None:
    """Its run is stopped if it has one, and its earlier runs cannot be tried again."""
    await app.database.write(app.automation.schedules.delete, person, id)


@router.post("/{id}/pause")
async def pause_schedule(id: Id, person: Who, app: TheApp) -> Schedule:
    await app.database.write(app.automation.schedules.set_paused, person, id, True)
    return await get_schedule(id, person, app)


@router.post("/{id}/resume")
async def resume_schedule(id: Id, person: Who, app: TheApp) -> Schedule:
    """Its failures and ratings so far no longer count against it."""
    await app.database.write(app.automation.schedules.set_paused, person, id, False)
    return await get_schedule(id, person, app)


@router.post("/{id}/run")
async def run_schedule(id: Id, person: Starter, app: TheApp, key: IdempotencyKey) -> Started:
    """Now, even if it is paused. 409 while a run of it is under way."""

    def run(tx: sa.Connection) -> str:
        return once(
            tx, person.account.id, key, lambda: app.automation.ticker.run_now(tx, person, id)
        )

    return Started(run_id=await app.database.write(run))


@router.get("/{id}/usefulness")
async def get_usefulness(id: Id, person: Who, app: TheApp) -> Usefulness:
    return await app.database.read(lambda tx: usefulness.of(tx, service.get(tx, person, id)))
