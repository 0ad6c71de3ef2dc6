"""Model servers, and pulling models, for admins."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, JsonValue, ValidationError

from freehold.app import App
from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Invalid, NotFound
from freehold.models.pulling.plan import Fit
from freehold.models.pulling.pulls import Pull, plan_pull
from freehold.models.servers.server import ModelServer
from freehold.server.inputs import Id, Input, Name
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.model_servers import (
    PROVIDERS,
    ModelServerSettings,
    ServerKind,
    is_private_host,
    provider_at,
    whole_address,
)
from freehold.settings.models import ApiName
from freehold.settings.values import Location
from freehold.store.schema import Page

router = new_router("/api/admin", "admin")


class ProviderView(BaseModel, from_attributes=True):
    name: str
    url: str
    #: The page on which a customer makes a key.
    keys_at: str


class NewServer(Input):
    #: By default it is the provider's name, or the host.
    name: Annotated[str, Field(max_length=60)] = ""
    url: str = Field(max_length=1000)
    api_key: Annotated[str, Field(max_length=4000)] | None = None
    #: It is needed unless the address is a provider's, or one of your own network.
    location: Location | None = None
    #: By default a local server is for `members`, and one in the cloud for nobody.
    groups: Annotated[list[Name], Field(max_length=200)] | None = None
    offer_all: bool | None = None
    api: ApiName | None = None


class ListedModel(BaseModel):
    name: str
    location: Location
    hidden: bool
    groups: list[str]
    #: The window that an admin has set.
    context: int | None
    #: The bytes of its weights, where the server says.
    size: int | None


class ModelServerView(BaseModel):
    name: str
    url: str
    #: None until the server has answered.
    kind: ServerKind | None
    location: Location
    groups: list[str]
    has_key: bool
    #: Whether `freehold.toml` sets it.
    locked: bool
    #: Why the latest try gave no list. The models of the last good one are still offered.
    problem: str | None
    models: list[ListedModel]


class PullOrder(Input):
    #: `REPOSITORY[:QUANT]` on the hub, or with `server` a name in Ollama's library.
    name: Annotated[str, Field(max_length=300)]
    server: Name | None = None


class PullPreview(BaseModel, from_attributes=True):
    title: str
    size: int | None
    fit: Fit


def _view(app: App, server: ModelServer) -> ModelServerView:
    catalogue, models = app.catalogue, []
    for name, (holder, listed) in sorted(catalogue.listed.items()):
        if holder is server:
            adjustment, offered = catalogue.adjustment_of(name), catalogue.models.get(name)
            location = "cloud" if listed.relay else server.table.location
            models.append(
                ListedModel(
                    name=name,
                    location=offered.location if offered else location,
                    hidden=offered is None,
                    groups=server.groups_of(adjustment, is_relayed=catalogue.is_relayed(name)),
                    context=adjustment.context,
                    size=None if listed.relay else listed.size,
                )
            )
    return ModelServerView(
        name=server.name,
        **server.table.model_dump(include={"url", "location", "groups"}),
        kind=server.listing.kind if server.listing else None,
        has_key=bool(server.table.api_key),
        locked=Key("model_servers", server.name) in app.settings_store.locked,
        problem=server.problem,
        models=models,
    )


@router.get("/model-providers")
async def list_providers(admin: Caller) -> Page[ProviderView]:
    """List the hosted providers that Freehold knows. Add one by its `url`, with a key."""
    return Page(items=[ProviderView.model_validate(provider) for provider in PROVIDERS])


@router.get("/model-servers")
async def list_servers(admin: Caller, app: AppDep) -> Page[ModelServerView]:
    await app.catalogue.refresh()
    return Page(items=[_view(app, server) for server in app.catalogue.servers.values()])


@router.post("/model-servers")
async def add_server(given: NewServer, admin: Caller, app: AppDep) -> ModelServerView:
    """Add a server, if it lists its models. No model is asked anything, so this costs nothing."""
    name = given.name.strip() or _usual_name(given.url)
    if name in app.catalogue.servers:
        problem = f"There is a server called {name} already. Give this one another name."
        raise Invalid.at("name", problem)
    given = given.model_copy(update={"location": given.location or _usual_location(given.url)})
    entry: dict[str, JsonValue] = given.model_dump(exclude={"name", "api_key"})
    if given.groups is None:
        # Its form would show no group as ticked. A fault is reported when the entry is saved.
        with suppress(ValidationError):
            place = given.model_dump(include={"url", "location"})
            entry["groups"] = [*ModelServerSettings.model_validate(place).groups]
    if given.api_key:
        entry["api_key"] = {"new_secret": given.api_key}
    await app.settings_editor.save({Key("model_servers", name): Edit(entry, 0)}, admin.account.name)
    await app.model_changes.settle_default(admin.account.name)
    return _view(app, _server(app, name))


@router.delete("/model-servers/{name:path}", status_code=204)
async def remove_server(name: Id, admin: Caller, app: AppDep) -> None:
    """Remove a server, and what was set for its models. Nothing on the server is deleted."""
    models = [model.name for model in _view(app, _server(app, name)).models]
    await app.model_changes.remove(Key("model_servers", name), models, admin.account.name)


@router.post("/pulls/preview")
async def preview_pull(given: PullOrder, admin: Caller, app: AppDep) -> PullPreview:
    """Say what a name stands for, and whether that fits this machine. Nothing is downloaded."""
    plan = await plan_pull(app.home, app.model_changes, given.name, given.server)
    return PullPreview.model_validate(plan)


@router.post("/pulls")
async def start_pull(given: PullOrder, admin: Caller, app: AppDep) -> Pull:
    """Begin to fetch a model. It is offered as soon as it is whole."""
    plan = await plan_pull(app.home, app.model_changes, given.name, given.server)
    return app.pulls.start(plan, given.server, admin.account.name)


@router.get("/pulls")
async def list_pulls(admin: Caller, app: AppDep) -> Page[Pull]:
    return Page(items=await app.pulls.everywhere())


@router.delete("/pulls/{id}", status_code=204)
async def cancel_pull(id: Id, admin: Caller, app: AppDep) -> None:
    """Stop a pull, or take one that has ended off the list."""
    if all(pull.id != id for pull in await app.pulls.everywhere()):
        raise NotFound("There is no such pull.")
    await app.pulls.cancel(id)


def _server(app: App, name: str) -> ModelServer:
    if server := app.catalogue.servers.get(name):
        return server
    raise NotFound("There is no such server.")


def _usual_location(typed: str) -> Location | None:
    """A local server gets private chats unasked, so a public host is never presumed to be one."""
    try:
        url = whole_address(typed)
    except ValueError:
        return None  # The address is refused, at its own field, when it is saved.
    if provider_at(url):
        return "cloud"
    if is_private_host(urlsplit(url).hostname or ""):
        return "local"
    problem = "This address is outside your network. Say whether the server is your own."
    raise Invalid.at("location", problem)


def _usual_name(typed: str) -> str:
    try:
        url = whole_address(typed)
    except ValueError:
        return "Server"  # The address is refused, at its own field, when it is saved.
    provider = provider_at(url)
    return provider.name if provider else urlsplit(url).netloc.rpartition("@")[2] or "Server"
