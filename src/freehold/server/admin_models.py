"""Model endpoints, for admins."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from freehold.errors import Conflict, Invalid, ModelError, describe
from freehold.models.added import Added
from freehold.models.catalogue import Catalogue
from freehold.models.endpoint import Endpoint
from freehold.models.model import Model
from freehold.server.requests import Id, Input, Name, TheApp, Who, new_router
from freehold.settings.models import ModelSettings
from freehold.store.schema import Page

router = new_router("/api/admin/models", "admin")


class NewModel(Input):
    name: str = Field(max_length=64, pattern=r"^[A-Za-z0-9][\w.:-]*$")
    url: str = Field(max_length=1000)
    api: Literal["openai", "anthropic"] | None = None
    model: Name | None = None
    #: The key itself. A path or a variable would let an admin read the server's other secrets.
    api_key: Annotated[str, Field(max_length=4000, pattern=r"^[!-~]*$")] | None = None
    location: Literal["local", "cloud"] | None = None
    groups: Annotated[list[Name], Field(max_length=200)] | None = None
    context: Annotated[int, Field(le=1 << 30)] | None = None
    price: dict[str, float] | None = None
    default: bool = False


class EndpointView(BaseModel):
    name: str
    url: str | None
    model: str | None
    location: str
    groups: list[str]
    removable: bool
    default: bool


def _view(catalogue: Catalogue, model: Model) -> EndpointView:
    settings = model.source.settings if isinstance(model.source, Endpoint) else None
    return EndpointView(
        name=model.name,
        url=settings.url if settings else None,
        model=settings.model if settings else None,
        location=model.location,
        groups=list(model.groups),
        removable=model.name in catalogue.added,
        default=model.name == catalogue.default,
    )


@router.get("")
async def list_endpoints(admin: Who, app: TheApp) -> Page[EndpointView]:
    return Page(items=[_view(app.catalogue, model) for model in app.catalogue.models.values()])


@router.post("")
async def add_model(given: NewModel, admin: Who, app: TheApp) -> EndpointView:
    """The endpoint is kept only if it answers."""
    if app.agents.holds_its_name(given.name) or given.name in app.catalogue.models:
        raise Conflict(f"{given.name} already names a model or an agent.")
    try:
        fields = given.model_dump(exclude={"name", "api_key", "default"}, exclude_none=True)
        added = Added(name=given.name, settings=ModelSettings(**fields))
        model = await app.catalogue.add(added, given.api_key or None)
    except ValidationError as error:
        raise Invalid(f"{describe(error.errors())}.") from error
    except ModelError as error:
        raise Invalid(str(error)) from error
    await app.node.bus.ask_all("endpoint", added.name, added.model_dump_json())
    if given.default:
        app.catalogue.switches.set_model(model.name)
    return _view(app.catalogue, model)


@router.delete("/{name}", status_code=204)
async def remove_model(name: Id, admin: Who, app: TheApp) -> None:
    app.catalogue.remove(name)
    await app.node.bus.ask_all("endpoint", name, None)
