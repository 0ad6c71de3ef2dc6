"""Model endpoints, for admins."""

from typing import Annotated, Literal

from pydantic import Field

from freehold.errors import Conflict, Invalid, ModelError, NotFound
from freehold.ledger.events import Json
from freehold.models.added import Added
from freehold.models.catalogue import Catalogue
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model
from freehold.server.api.models import ModelPlacement, placement_of
from freehold.server.inputs import Id, Input, Name, invalid_as_400
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import ApiName, ModelSettings, Price, Tuning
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


def _view(catalogue: Catalogue, model: Model) -> EndpointView:
    settings = model.source.settings if isinstance(model.source, Endpoint) else None
    return EndpointView(
        name=model.name,
        url=settings.url if settings else None,
        model=settings.model if settings else None,
        **dict(placement_of(catalogue, model, None)),
        groups=model.offer.groups,
        removable=model.name in catalogue.added,
        tuning=model.tuning,
    )


@router.get("")
async def list_endpoints(admin: Caller, app: AppDep) -> Page[EndpointView]:
    await app.catalogue.locate(app.catalogue.models.values())
    return Page(items=[_view(app.catalogue, model) for model in app.catalogue.models.values()])


@router.post("")
async def add_model(given: NewModel, admin: Caller, app: AppDep) -> EndpointView:
    """Add a model endpoint, if it answers. A cloud model cannot be made the default."""
    if app.agents.reserves_name(given.name) or given.name in app.catalogue.models:
        raise Conflict(f"{given.name} already names a model or an agent.")
    fields = given.model_dump(exclude={"name", "api_key", "default", "tuning"}, exclude_none=True)
    try:
        with invalid_as_400():
            added = Added(name=given.name, settings=ModelSettings(**fields))
            await app.catalogue.add(added, given.api_key or None, default=given.default)
    except ModelError as error:
        raise Invalid(str(error)) from error
    app.catalogue.tune(added.name, given.tuning)
    await app.node.bus.ask_all("endpoint", added.name, added.model_dump_json())
    return _view(app.catalogue, app.catalogue.models[added.name])


@router.put("/{name:path}/tuning")
async def tune_model(name: Id, given: Tuning, admin: Caller, app: AppDep) -> EndpointView:
    """Replace the size, thinking and sampling set here. What is left out follows the settings."""
    _require_model(app.catalogue, name)
    app.catalogue.tune(name, given)
    return _view(app.catalogue, app.catalogue.models[name])


@router.put("/{name:path}/price")
async def set_price(name: Id, given: Price, admin: Caller, app: AppDep) -> EndpointView:
    """Set what the caps count for a cloud model, in place of the price in its settings."""
    _require_model(app.catalogue, name)
    await app.catalogue.locate([app.catalogue.models[name]])
    if app.catalogue.models[name].location != "cloud":
        raise Conflict(f"{name} runs on your own machines, so it has no price.")
    app.catalogue.set_price(name, given)
    return _view(app.catalogue, app.catalogue.models[name])


@router.delete("/{name:path}/price", status_code=204)
async def reset_price(name: Id, admin: Caller, app: AppDep) -> None:
    """Go back to the price in the model's settings, or to the assumed one."""
    _require_model(app.catalogue, name)
    app.catalogue.set_price(name, None)


@router.delete("/{name}", status_code=204)
async def remove_model(name: Id, admin: Caller, app: AppDep) -> None:
    app.catalogue.remove(name)
    await app.node.bus.ask_all("endpoint", name, None)
