"""Routes for the status page: the state of the installation, and end-to-end checks."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from freehold.app import App
from freehold.errors import NotFound
from freehold.monitoring.checks.check import Finding, trying
from freehold.monitoring.checks.listing import checks_of
from freehold.monitoring.checks.subject import CheckContext
from freehold.monitoring.survey import Survey, survey
from freehold.runs.decisions import Principal
from freehold.server import sse
from freehold.server.inputs import Input, Name
from freehold.server.requests import TheApp, Who, new_router
from freehold.store.schema import Page

router = new_router("/api/admin", "admin")

_HEARTBEAT_SECONDS = 15


class CheckRequest(Input):
    names: Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    #: Whether to include the steps that cost money or notify people.
    thorough: bool = False


@router.get("/status")
async def get_survey(person: Who, app: TheApp) -> Survey:
    return await app.database.read(survey)


@router.get("/checks")
async def list_checks(request: Request, person: Who, app: TheApp) -> Page[str]:
    """List the names of the checks, without running them."""
    async with _subject(request, person, app) as subject:
        return Page(items=[check.name for check in checks_of(subject)])


@router.post("/checks", response_class=sse.Documented, response_model=Finding)
async def try_checks(
    given: CheckRequest, request: Request, person: Who, app: TheApp
) -> StreamingResponse:
    """Run checks, and send a server-sent `finding` event as each one ends with a result."""
    known = await list_checks(request, person, app)
    if unknown := set(given.names) - set(known.items):
        raise NotFound(f"There is no check {min(unknown)}.")
    frames: asyncio.Queue[bytes] = asyncio.Queue()

    async def run_checks() -> None:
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

    # The checks go on if the caller leaves, since an interrupted one can leave a file behind.
    work = asyncio.create_task(run_checks())
    work.add_done_callback(lambda _: frames.put_nowait(b""))
    return sse.respond(stream())


async def _next(frames: asyncio.Queue[bytes]) -> bytes:
    try:
        return await asyncio.wait_for(frames.get(), _HEARTBEAT_SECONDS)
    except TimeoutError:
        return sse.HEARTBEAT


def _subject(request: Request, person: Principal, app: App) -> CheckContext:
    # A key is sent to this address, so it comes from the socket and not from the Host header.
    host, port = request.scope["server"]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return CheckContext(app.home, app.settings, app.vault, address, app, person.account)
