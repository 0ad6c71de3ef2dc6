"""Runs and their live events."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from typing import Annotated, Literal

from fastapi import Header, Response
from fastapi.responses import StreamingResponse

from freehold.audit import explain
from freehold.audit.timeline import Step, timeline
from freehold.chats import transcript
from freehold.errors import NotFound, Unavailable
from freehold.ledger.events import Event
from freehold.runs import status
from freehold.runs.follow import Heartbeat, Reset, Tokens, Update, follow
from freehold.runs.live import Progress
from freehold.runs.state import State
from freehold.server import sse
from freehold.server.api.chats import Started
from freehold.server.inputs import Cursor, Id, Input, Limit, Text
from freehold.server.requests import AppDep, Caller, KeyHeader, RunStarter, new_router, write_once
from freehold.store.schema import Page

router = new_router("/api/runs", "chats")


class Regeneration(Input):
    text: Text | None = None


class RunRating(Input):
    rating: Literal[1, -1] | None


@router.get("")
async def list_runs(
    person: Caller,
    app: AppDep,
    state: State | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[status.Run]:
    return await app.database.read(status.list_runs, person.account.id, state, cursor, limit)


@router.get("/{id}")
async def get_run(id: Id, person: Caller, app: AppDep) -> transcript.RunWithMessages:
    run = await app.database.read(transcript.run_with_messages, person.account.id, id)
    if (draft := app.live.draft_of(id)) and draft.parts:
        run.activity = None
    run.progress = app.live.progress_of(id)
    return run


@router.get("/{id}/events", response_class=StreamingResponse)
async def follow_run(
    id: Id, person: Caller, app: AppDep, last_event_id: Annotated[int, Header(ge=0)] = 0
) -> StreamingResponse:
    """Server-sent events: `ledger`, `token`, `reasoning`, `reset`, `progress` and `status`."""
    await app.database.read_inline(status.require_run, person.account.id, id)

    async def frames() -> AsyncIterator[bytes]:
        # The HTTP status is already sent. A client learns of the error when it reconnects.
        with suppress(NotFound, Unavailable):
            async with aclosing(follow(app.database, app.live, person.account.id, id)) as updates:
                async for update in updates:
                    if framed := b"".join(_frames(update, last_event_id)):
                        yield framed

    return sse.respond(frames())


def _frames(update: Update, after: int) -> Iterator[bytes]:
    match update:
        case Event() if update.seq > after:
            yield sse.frame(update.as_json(), "ledger", update.seq)
        case Tokens():
            for name, text in (("reasoning", update.reasoning), ("token", update.text)):
                if text:
                    yield sse.frame({"text": text, "turn": update.turn}, name)
        case Reset():
            yield sse.frame({"turn": update.turn}, "reset")
        case Heartbeat(progress=Progress(text, share)):
            yield sse.frame({"text": text, "share": share}, "progress")
        case Heartbeat(waiting_seconds=int(seconds)):
            yield sse.frame({"activity": "waiting for the model", "seconds": seconds}, "status")
        case Heartbeat():
            yield sse.HEARTBEAT


@router.get("/{id}/requests/{seq}")
async def get_request(id: Id, seq: int, person: Caller, app: AppDep) -> Response:
    """Return the exact request that the model was sent at a `model.requested` event."""
    await app.database.read(status.get_run, person.account.id, id)
    body = await app.database.read(explain.request_at, id, seq)
    return Response(body, media_type="application/json")


@router.post("/{id}/cancel")
async def cancel_run(id: Id, person: Caller, app: AppDep) -> status.Run:
    await app.stopping.cancel(person.account.id, id)
    return await app.database.read(status.get_run, person.account.id, id)


@router.post("/{id}/retry")
async def retry_run(id: Id, person: RunStarter, app: AppDep, key: KeyHeader) -> Started:
    """Start a new run that continues a failed one."""
    return Started(run_id=await write_once(app, person, key, app.chats.retry, person, id))


@router.post("/{id}/regenerate")
async def regenerate_run(
    id: Id, person: RunStarter, app: AppDep, key: KeyHeader, given: Regeneration | None = None
) -> Started:
    """Make the request again on a new branch, with `text` in place of its message if given."""
    text = given.text if given else None
    run_id = await write_once(app, person, key, app.chats.regenerate, person, id, text)
    return Started(run_id=run_id)


@router.put("/{id}/rating", status_code=204)
async def rate_run(id: Id, given: RunRating, person: Caller, app: AppDep) -> None:
    await app.database.write(status.rate, person.account.id, id, given.rating)


@router.get("/{id}/timeline")
async def get_timeline(id: Id, person: Caller, app: AppDep) -> Page[Step]:
    await app.database.read(status.get_run, person.account.id, id)
    return Page(items=timeline(await app.database.read(explain.events_of, id)))
