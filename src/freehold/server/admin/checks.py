"""Routes for the status page: the state of the installation, and end-to-end checks."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Request
from fastapi.responses import StreamingResponse
from pydantic import Field

from freehold.app import App
from freehold.errors import NotFound
from freehold.monitoring.checks.check import Finding, running_checks
from freehold.monitoring.checks.context import CheckContext
from freehold.monitoring.checks.listing import checks_of
from freehold.monitoring.survey import Survey, survey
from freehold.runs.decisions import Principal
from freehold.server import sse
from freehold.server.inputs import Input, Name
from freehold.server.requests import AppDep, Caller, http_url, new_router
from freehold.store.schema import Page

router = new_router("/api/admin", "admin")

_HEARTBEAT_SECONDS = 15


class CheckRequest(Input):
    names: Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    #: Whether to include the steps that cost money or notify people.
    thorough: bool = False


@router.get("/status")
async def get_survey(person: Caller, app: AppDep) -> Survey:
    return await app.database.read(survey)


@router.get("/checks")
async def list_checks(request: Request, person: Caller, app: AppDep) -> Page[str]:
    """List the names of the checks, without running them."""
    async with _context(request, person, app) as context:
        return Page(items=[check.name for check in checks_of(context)])


@router.post("/checks", response_class=sse.Documented, response_model=Finding)
async def try_checks(
    given: CheckRequest, request: Request, person: Caller, app: AppDep
) -> StreamingResponse:
    """Run checks, and send a server-sent `finding` event as each one ends with a result."""
    known = await list_checks(request, person, app)
    if unknown := set(given.names) - set(known.items):
        raise NotFound(f"There is no check {min(unknown)}.")
    frames: asyncio.Queue[bytes] = asyncio.Queue()

    async def run_checks() -> None:
        async with _context(request, person, app) as context:
            checks = [check for check in checks_of(context) if check.name in given.names]
            async with running_checks(context, checks, thorough=given.thorough) as tasks:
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


def _context(request: Request, person: Principal, app: App) -> CheckContext:
    # A key is sent to this address, so it comes from the socket and not from the Host header.
    address = http_url(*request.scope["server"])
    return CheckContext(app.home, app.settings, app.vault, address, app, person.account)
