"""Model endpoints, for admins."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from freehold.app import App
from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Conflict, NotFound
from freehold.ledger.events import Json
from freehold.models.catalogue import Catalogue
from freehold.models.default import choosing
from freehold.models.endpoint import Endpoint
from freehold.models.local.artifacts import Artifact, delete_unused
from freehold.runs.decisions import Principal
from freehold.server.api.models import ModelPlacement, placement_of
from freehold.server.inputs import Change, Id, Input, Name
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import ApiName, Price, Tuning, Window
from freehold.store.schema import Page

router = new_router("/api/admin/models", "admin")


class NewModel(Input):
    name: str = Field(max_length=64, pattern=r"^[A-Za-z0-9][\w.:-]*$")
    url: str = Field(max_length=1000)
    api: ApiName | None = None
    model: Name | None = None
    #: The key itself, because a path or variable would let an admin read the server's secrets.
    api_key: Annotated[str, Field(max_length=4000, pattern=r"^[!-~]*$")] | None = None
    location: Literal["local", "cloud"] | None = None
    groups: Annotated[list[Name], Field(max_length=200)] | None = None
    context: Annotated[int, Field(le=1 << 30)] | None = None
    price: dict[str, float] | None = None
    default: bool = False
    tuning: Tuning = Tuning()


class OfferChange(Change):
    """Null goes back to what the model's server says."""

    hidden: bool | None = None
    groups: Annotated[list[Name], Field(max_length=200)] | None = None
    context: Annotated[Window, Field(le=1 << 30)] | None = None


class EndpointView(ModelPlacement):
    name: str
    url: str | None
    model: str | None
    groups: list[str]
    removable: bool
    #: What was set on the page, in place of the model's settings.
    tuning: Json


def _require_model(catalogue: Catalogue, name: str) -> None:
    if name not in catalogue.models:
        raise NotFound("There is no such model.")


def _entry_of(app: App, name: str) -> Key | None:
    """Return the stored entry that gives a model, unless it comes from the file or a server."""
    store, keys = app.settings_store, (Key("models", name), Key("profiles", name))
    stored = (key for key in keys if key in store.entries and key not in store.locked)
    return next((key for key in stored if store.entries[key].value is not None), None)


def _view(app: App, name: str) -> EndpointView:
    _require_model(catalogue := app.catalogue, name)
    model = catalogue.models[name]
    settings = model.source.settings if isinstance(model.source, Endpoint) else None
    return EndpointView(
        name=model.name,
        url=settings.url if settings else None,
        model=settings.model if settings else None,
        **dict(placement_of(catalogue, model, None)),
        groups=model.offer.groups,
        removable=_entry_of(app, name) is not None,
        tuning=model.tuning,
    )


@router.get("")
async def list_endpoints(admin: Caller, app: AppDep) -> Page[EndpointView]:
    await app.catalogue.refresh()
    await app.catalogue.locate(app.catalogue.models.values())
    return Page(items=[_view(app, name) for name in app.catalogue.models])


@router.post("")
async def add_model(given: NewModel, admin: Caller, app: AppDep) -> EndpointView:
    """Add a model endpoint, if it answers. A cloud model cannot be made the default."""
    if app.agents.reserves_name(given.name) or given.name in app.catalogue.models:
        raise Conflict(f"{given.name} already names a model or an agent.")
    fields = given.model_dump(exclude={"name", "api_key", "default", "tuning"}, exclude_none=True)
    if given.api_key:
        fields["api_key"] = {"new_secret": given.api_key}
    edits = {Key("models", given.name): Edit(fields, 0)}
    edits |= app.model_changes.adjusting(given.name, _tuned(given.tuning))
    if given.default:
        edits |= choosing(app.settings, given.name)
    await app.settings_editor.save(edits, admin.account.name)
    await app.catalogue.locate([app.catalogue.named(given.name, admin.account)])
    return _view(app, given.name)


@router.patch("/{name:path}", status_code=204)
async def change_offer(name: Id, given: OfferChange, admin: Caller, app: AppDep) -> None:
    """Hide or show one of a server's models, or set who may use it, or its window."""
    if name not in app.catalogue.listed:
        raise NotFound("No model server has a model of that name.")
    changes = dict(given.changes)
    if "groups" in changes and app.catalogue.is_relayed(name):
        changes["relayed_groups"] = changes.pop("groups")
    await _adjust(app, admin, name, changes)


@router.put("/{name:path}/tuning")
async def tune_model(name: Id, given: Tuning, admin: Caller, app: AppDep) -> EndpointView:
    """Replace the size, thinking and sampling set here. What is left out follows the settings."""
    _require_model(app.catalogue, name)
    await _adjust(app, admin, name, _tuned(given))
    return _view(app, name)


@router.put("/{name:path}/price")
async def set_price(name: Id, given: Price, admin: Caller, app: AppDep) -> EndpointView:
    """Set what the caps count for a cloud model, in place of the price in its settings."""
    _require_model(app.catalogue, name)
    await app.catalogue.locate([app.catalogue.models[name]])
    if app.catalogue.models[name].location != "cloud":
        raise Conflict(f"{name} runs on your own machines, so it has no price.")
    await _adjust(app, admin, name, {"price": given.model_dump()})
    return _view(app, name)


@router.delete("/{name:path}/price", status_code=204)
async def reset_price(name: Id, admin: Caller, app: AppDep) -> None:
    """Go back to the price in the model's settings, or to the assumed one."""
    _require_model(app.catalogue, name)
    await _adjust(app, admin, name, {"price": None})


@router.delete("/{name}", status_code=204)
async def remove_model(name: Id, admin: Caller, app: AppDep) -> None:
    """Remove a model or a profile that was added here, and the weights that only it was for."""
    if not (entry := _entry_of(app, name)):
        raise NotFound("No model of that name was added here. Others are in freehold.toml.")
    weights = _own_weights(app, name)
    also = [Key("artifacts", name)] if weights else []
    await app.model_changes.remove(entry, [name], admin.account.name, *also)
    if weights:
        await asyncio.to_thread(delete_unused, app.home, weights, app.catalogue.runtime.artifacts)


def _own_weights(app: App, name: str) -> Artifact | None:
    """Return the artifact that was pulled for a profile, if no other profile uses it."""
    users = [n for n, one in app.settings.profiles.items() if name in (one.artifact, one.draft)]
    is_stored = name in app.settings.artifacts and name not in app.settings_store.file.artifacts
    return app.catalogue.runtime.artifacts[name] if is_stored and users == [name] else None


def _tuned(tuning: Tuning) -> Json:
    return dict.fromkeys(Tuning.model_fields) | tuning.model_dump(exclude_unset=True)


async def _adjust(app: App, admin: Principal, name: str, changes: Json) -> None:
    await app.settings_editor.save(app.model_changes.adjusting(name, changes), admin.account.name)
