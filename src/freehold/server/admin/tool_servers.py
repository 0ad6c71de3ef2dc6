"""Routes that add MCP servers from the JSON in their READMEs, and sort a server's tools."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from freehold.app import App
from freehold.errors import Conflict, FreeholdError, Invalid, NotFound
from freehold.runs.decisions import Principal
from freehold.server import sse
from freehold.server.inputs import Id
from freehold.server.requests import AppDep, Caller, new_router
from freehold.store.schema import Page
from freehold.tools.servers.paste import text
from freehold.tools.servers.paste.adding import Adding, Choices, Offer, SortedTool
from freehold.tools.servers.programs.installing import Progress
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn

router = new_router("/api/admin/tool-servers", "admin")

_HEARTBEAT_SECONDS = 15


class Paste(BaseModel, extra="allow"):
    """Another client's settings, such as `{"mcpServers": {...}}`, or `text` that holds them."""

    servers: dict[str, Any] | None = Field(None, alias="mcpServers")
    #: This may be as a README has it, with comments, fences and missing braces.
    text: str | None = None
    #: For each server, by its name in Freehold, what differs from the defaults.
    choices: dict[str, Choices] = {}

    def read(self) -> dict[str, Any]:
        if self.text is None:
            return text.servers_in(self.servers or self.model_extra)
        if self.servers or self.model_extra:
            raise Invalid("Give either text or mcpServers.")
        return text.servers_in(text.parse(self.text))


class PreviewEvent(BaseModel):
    """Each event has one of these. The last has `offers` or `error`."""

    progress: str | None = None
    offers: list[Offer] | None = None
    error: str | None = None


@router.post("")
async def add_servers(given: Paste, admin: Caller, app: AppDep) -> Page[Offer]:
    """Install, try and keep MCP servers. The caller has them at once."""
    return Page(items=await _adding(app, admin).add(given.read(), given.choices))


@router.post("/preview", response_class=sse.Documented, response_model=PreviewEvent)
async def preview_servers(given: Paste, admin: Caller, app: AppDep) -> StreamingResponse:
    """Install and try MCP servers, and show what they ask for. Nothing is added."""
    pasted, events = given.read(), asyncio.Queue[PreviewEvent]()
    adding = _adding(app, admin, lambda it: events.put_nowait(PreviewEvent(progress=it)))

    async def preview() -> None:
        last = PreviewEvent(error="The preview met an internal error. See freehold.log.")
        try:
            last = PreviewEvent(offers=await adding.preview(pasted, given.choices))
        except FreeholdError as error:
            last = PreviewEvent(error=str(error))
        finally:
            events.put_nowait(last)

    async def stream() -> AsyncIterator[bytes]:
        work = asyncio.create_task(preview())
        try:
            while not (work.done() and events.empty()):
                try:
                    event = await asyncio.wait_for(events.get(), _HEARTBEAT_SECONDS)
                except TimeoutError:
                    yield sse.HEARTBEAT
                else:
                    yield sse.frame(event.model_dump())
            work.result()
        finally:
            work.cancel()

    return sse.respond(stream())


@router.get("/{name}/tools")
async def list_tools(name: Id, admin: Caller, app: AppDep) -> Page[SortedTool]:
    """List a server's tools, with its own hints and with the rule that is in force."""
    if (server := app.toolbox.servers.get(name)) is None:
        raise NotFound("There is no such tool server.")
    if not (server.settings.is_stored or server.is_granted(admin.account)):
        raise NotFound("That tool server is set in freehold.toml, and you do not have it.")
    try:
        tools = await server.require_tools(admin.account)
    except (NeedsSignIn, NeedsSecret):
        raise Conflict(
            "First sign in to it, or store its secret, on your own Tools page."
        ) from None
    reads = {tool.name for tool in tools if server.effect_of(f"{name}__{tool.name}") == "read"}
    return Page(items=[SortedTool.of(tool, read_only=tool.name in reads) for tool in tools])


def _adding(app: App, admin: Principal, progress: Progress = lambda _: None) -> Adding:
    admin.require_unlimited()
    account = admin.account
    return Adding(app.settings_editor, account.name, account, [account.name], progress)
