"""Routes for schedules and reminders."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Query
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.automation.schedules import service, usefulness
from freehold.automation.schedules.service import Definition, Edit, Schedule
from freehold.automation.schedules.usefulness import Usefulness
from freehold.labels import Labels
from freehold.runs.decisions import Principal
from freehold.server.api.chats import Started
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router, write_once
from freehold.store.schema import Page
from freehold.times.reading import MAX_CHARACTERS, read_when
from freehold.times.when import Moment, When, in_words
from freehold.tools.missing import ToolNames, mentions_in_schedule

router = new_router("/api/schedules", "schedules")


class PreviewQuery(When):
    after: Moment | None = None
    count: Annotated[int, Field(ge=1, le=1000)] = 5


class SchedulePreview(Page[str]):
    words: str
    in_words: list[str]


class NewReminder(Input):
    text: Annotated[str, Field(min_length=1, max_length=1000)]
    #: The time in plain words, such as "tomorrow at 9" or "every Monday at 7pm".
    when: Annotated[str, Field(max_length=MAX_CHARACTERS)]


class ScheduleOptions(BaseModel):
    timezone: str
    programs: list[str]


async def _fetch_tool_lists(app: App, person: Principal, given: Definition) -> None:
    """Fetch the lists of the tool servers named. Saving checks them, and cannot wait for them."""
    mentions = await asyncio.to_thread(mentions_in_schedule, given.rules, given.check)
    await ToolNames.for_owner(app.toolbox.servers, person.account).ask(mentions)


@router.get("")
async def list_schedules(person: Caller, app: AppDep) -> Page[Schedule]:
    return Page(items=await app.database.read(service.listed, person))


@router.post("")
async def create_schedule(
    given: Definition, person: Caller, app: AppDep, key: KeyHeader
) -> Schedule:
    person.require_human()
    person.require_visible(given.data_class)
    await _fetch_tool_lists(app, person, given)
    create = app.automation.schedules.create
    schedule_id = await write_once(app, person, key, create, person.account, given)
    return await get_schedule(schedule_id, person, app)


@router.post("/reminders")
async def create_reminder(given: NewReminder, person: Caller, app: AppDep) -> Schedule:
    """Set a reminder, in the account's time zone. The same reminder set twice is saved once."""
    person.require_human()
    person.require_visible("private")
    schedules, owner = app.automation.schedules, person.account
    now = datetime.now(ZoneInfo(schedules.zone_of(owner)))
    when = await asyncio.to_thread(read_when, given.when, now, owner.language)
    made, _ = await app.database.write(
        schedules.add_reminder, owner, given.text, when.model_dump(), Labels(data_class="private")
    )
    return await get_schedule(made, person, app)


@router.get("/preview")
async def preview(
    asked: Annotated[PreviewQuery, Query()], person: Caller, app: AppDep
) -> SchedulePreview:
    """Return the next times that a schedule would run, in ISO 8601 with their offset."""
    asked.timezone = asked.timezone or app.automation.schedules.zone_of(person.account)
    times = asked.times(asked.after or datetime.now(UTC), asked.count)
    return SchedulePreview(
        items=[at.isoformat() for at in times], words=asked.words, in_words=[*map(in_words, times)]
    )


@router.get("/options")
async def get_schedule_options(person: Caller, app: AppDep) -> ScheduleOptions:
    schedules = app.automation.schedules
    return ScheduleOptions(
        timezone=schedules.zone_of(person.account), programs=schedules.programs(person.account)
    )


@router.get("/{id}")
async def get_schedule(id: Id, person: Caller, app: AppDep) -> Schedule:
    return await app.database.read(service.get, person, id)


@router.put("/{id}")
async def edit_schedule(id: Id, given: Edit, person: Caller, app: AppDep) -> Schedule:
    """Replace a schedule. With `base`, the status is 409 unless that is its current `digest`.

    A change of its text, agent, check or program ends its standing approvals.
    """
    person.require_visible(given.data_class)
    await _fetch_tool_lists(app, person, given)
    await app.database.write(app.automation.schedules.edit, person, id, given)
    return await get_schedule(id, person, app)


@router.delete("/{id}", status_code=204)
async def delete_schedule(id: Id, person: Caller, app: AppDep) -> None:
    """Delete a schedule and stop its current run. Its earlier runs can no longer be retried."""
    await app.database.write(app.automation.schedules.delete, person, id)


@router.post("/{id}/pause")
async def pause_schedule(id: Id, person: Caller, app: AppDep) -> Schedule:
    await app.database.write(app.automation.schedules.set_paused, person, id, True)
    return await get_schedule(id, person, app)


@router.post("/{id}/resume")
async def resume_schedule(id: Id, person: Caller, app: AppDep) -> Schedule:
    """Resume a schedule. Its earlier failures and ratings no longer count against it."""
    await app.database.write(app.automation.schedules.set_paused, person, id, False)
    return await get_schedule(id, person, app)


@router.post("/{id}/run")
async def run_schedule(id: Id, person: RunStarter, app: AppDep, key: KeyHeader) -> Started:
    """Run a schedule now, even if it is paused. The status is 409 if it is already running."""
    run_id = await write_once(app, person, key, app.automation.ticker.run_now, person, id)
    return Started(run_id=run_id)


@router.get("/{id}/usefulness")
async def get_usefulness(id: Id, person: Caller, app: AppDep) -> Usefulness:
    return await app.database.read(lambda tx: usefulness.of(tx, service.get(tx, person, id)))
