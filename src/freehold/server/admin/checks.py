"""For the status page: how the installation stands, and whether each whole path works."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from freehold.app import App
from freehold.errors import NotFound
from freehold.monitoring.checks.check import trying
from freehold.monitoring.checks.listing import checks_of
from freehold.monitoring.checks.subject import Subject
from freehold.monitoring.survey import Survey, survey
from freehold.runs.decisions import Principal
from freehold.server import sse
from freehold.server.requests import Input, Name, TheApp, Who, new_router
from freehold.store.schema import Page

router = new_router("/api/admin", "admin")

_HEARTBEAT_SECONDS = 15


class Wanted(Input):
    names: Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    #: Also do what costs money or bothers people.
    thorough: bool = False


@router.get("/status")
async def get_survey(person: Who, app: TheApp) -> Survey:
    return await app.database.read(survey)


@router.get("/checks")
async def list_checks(request: Request, person: Who, app: TheApp) -> Page[str]:
    """Their names. Nothing is tried."""
    async with _subject(request, person, app) as subject:
        return Page(items=[check.name for check in checks_of(subject)])


@router.post("/checks", response_class=StreamingResponse)
async def try_checks(
    given: Wanted, request: Request, person: Who, app: TheApp
) -> StreamingResponse:
    """Server-sent events: a `finding` as each check ends. One with nothing to try gives none."""
    for name in sorted({*given.names} - {*(await list_checks(request, person, app)).items}):
        raise NotFound(f"There is no check {name}.")
    frames: asyncio.Queue[bytes] = asyncio.Queue()

    async def examine() -> None:
        async with _subject(request, person, app) as subject:
            checks = [check for check in checks_of(subject) if check.name in given.names]
            async with trying(subject, checks, thorough=given.thorough) as tasks:
                for task in asyncio.as_completed(tasks):
                    if finding := await task:
                        frames.put_nowait(sse.frame(finding.model_dump(), "finding"))

    async def stream() -> AsyncIterator[bytes]:
        while frame := await _next(frames):
            yield frame
        work.result()

    # It goes on if the caller leaves, since a check that is cut short can leave its file behind.
    work = asyncio.create_task(examine())
    work.add_done_callback(lambda _: frames.put_nowait(b""))
    return sse.respond(stream())


async def _next(frames: asyncio.Queue[bytes]) -> bytes:
    try:
        return await asyncio.wait_for(frames.get(), _HEARTBEAT_SECONDS)
    except TimeoutError:
        return sse.HEARTBEAT


def _subject(request: Request, person: Principal, app: App) -> Subject:
    # The socket's own address, and not the Host header, since a key is sent there.
    host, port = request.scope["server"]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return Subject(app.home, app.settings, app.vault, address, app, person.account)
