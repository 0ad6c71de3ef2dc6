"""The tool servers that a person has, and signing in to them."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Literal

from fastapi import Request
from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.app import App
from freehold.errors import Invalid, NotFound
from freehold.labels import DataClass
from freehold.ledger.events import Effect
from freehold.server.inputs import Id, Input
from freehold.server.requests import AppDep, Caller, address_of, new_router
from freehold.settings.values import Location
from freehold.store.schema import Page
from freehold.tools.servers.server import NeedsSecret, NeedsSignIn, Server

if TYPE_CHECKING:
    from freehold.tools.servers.oauth import SignIns

router = new_router("/api/tool-servers", "credentials")

ServerState = Literal["ready", "needs_sign_in", "needs_secret", "unavailable"]
_STATES: dict[type, ServerState] = {
    type(None): "ready",
    NeedsSignIn: "needs_sign_in",
    NeedsSecret: "needs_secret",
}


class ToolView(BaseModel):
    name: str
    description: str
    effect: Effect


class ServerView(BaseModel):
    name: str
    kind: str
    description: str
    location: Location
    data_class: DataClass
    state: ServerState
    problem: str | None
    signed_in: bool
    tools: list[ToolView]


class SignInUrl(Input):
    url: Annotated[str, Field(max_length=16_000)]


@router.get("")
async def list_servers(person: Caller, app: AppDep) -> Page[ServerView]:
    """List the caller's tool servers, asking each for its tools."""
    servers = app.toolbox.granted(person.account)
    return Page(items=await asyncio.gather(*(_view(server, person.account) for server in servers)))


@router.post("/signed-in", status_code=204)
async def finish_sign_in(given: SignInUrl, person: Caller, app: AppDep) -> None:
    """Finish a sign-in. `url` is the whole address that the provider sent the browser back to."""
    # All servers share one store of sign-ins, so any of them can finish this one.
    sign_ins = [s.sign_ins for s in app.toolbox.granted(person.account) if s.sign_ins]
    if not sign_ins:
        raise Invalid("No sign-in is in progress.")
    await sign_ins[0].finish(person.account, given.url)


@router.post("/{name}/sign-in")
async def start_sign_in(name: Id, request: Request, person: Caller, app: AppDep) -> SignInUrl:
    """Start a sign-in, and return the provider's page for the person to open."""
    sign_ins = _sign_ins(app, person.account, name)
    return SignInUrl(url=await sign_ins.start(person.account, address_of(request)))


@router.delete("/{name}/sign-in", status_code=204)
async def sign_out(name: Id, person: Caller, app: AppDep) -> None:
    await _sign_ins(app, person.account, name).sign_out(person.account)


def _sign_ins(app: App, owner: Account, name: str) -> "SignIns":
    server = app.toolbox.servers.get(name)
    if server is None or not server.is_granted(owner) or server.sign_ins is None:
        raise NotFound("There is no such tool server to sign in to.")
    return server.sign_ins


async def _view(server: Server, owner: Account) -> ServerView:
    await server.refresh_tools(owner, patient=True)
    failure, sign_ins = server.failure(owner), server.sign_ins
    signed_in = bool(sign_ins and await sign_ins.is_signed_in(owner))
    # Some servers list their tools to anyone, and ask for a sign-in only when a tool is called.
    if sign_ins and not signed_in and await sign_ins.refusal_of(owner):
        failure = failure or NeedsSignIn("A call needed a sign-in.")
    tools = [
        ToolView(
            name=s.name,
            description=s.declaration["function"]["description"],
            effect=server.effect_of(s.name),
        )
        for s in server.known(owner)
    ]
    return ServerView(
        name=server.name,
        kind=server.kind,
        **server.settings.model_dump(include={"description", "location", "data_class"}),
        state=_STATES.get(type(failure), "unavailable"),
        problem=failure and str(failure),
        signed_in=signed_in,
        tools=tools,
    )
