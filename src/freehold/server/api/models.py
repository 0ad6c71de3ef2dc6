"""Routes that show a person's models, keep one loaded, and predict where a request would go."""

import time
from typing import Annotated

from pydantic import BaseModel, Field

from freehold.accounts.people import Account
from freehold.agents import SUPERVISOR
from freehold.app import App
from freehold.errors import Conflict, Forbidden, FreeholdError, NotFound
from freehold.labels import DataClass
from freehold.ledger.events import Json
from freehold.models.catalogue import Catalogue, in_words
from freehold.models.endpoint import Endpoint
from freehold.models.hosted import PriceSource
from freehold.models.local.download import DownloadProgress
from freehold.models.local.engines.runtime import ManagedEngine, State
from freehold.models.model import Model
from freehold.models.routing import Route, RouteRequest
from freehold.needs import Latency, Needs
from freehold.runs.decisions import Principal
from freehold.server.inputs import Id, Input, Name
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import Price
from freehold.settings.values import Location
from freehold.store.schema import Page
from freehold.tools.toolbox import RunTools

router = new_router("/api", "models")


class ProfileView(BaseModel):
    state: State
    artifact: str
    title: str
    #: The engine that last ran the model, or else the one in the settings.
    engine: str
    gpu: str | None
    speculation: str
    #: The memory that the model needs, or None if it takes the whole budget.
    memory_mib: int | None
    #: Whether the host mode allows this model.
    allowed: bool
    #: Whether the caller has asked to keep this model loaded.
    held: bool
    download: DownloadProgress | None
    failure: str | None


class ModelPlacement(BaseModel):
    """Where a model runs, what it costs, and whether it is the default."""

    #: The model server that lists it, if one does.
    server: str | None
    location: Location
    #: False while its server has not said where it runs. Nothing is sent to it until then.
    location_known: bool
    #: The host to which its server passes requests on, although the settings call it local.
    relayed_to: str | None
    price: Price | None
    price_from: PriceSource | None
    #: Whether new chats use this model.
    default: bool
    #: Whether an admin chose it as the default. A cloud model still gets only public chats.
    preferred: bool


class ModelView(ModelPlacement):
    name: str
    granted: bool
    #: False if the model has failed recently.
    healthy: bool
    #: Whether runs can escalate to this model.
    in_lane: bool
    capabilities: list[str]
    latency: Latency
    window: int | None
    parallel: int | None
    #: Whether the model gets the short prompt and the guidance for small models.
    is_small: bool
    #: The size, thinking and sampling that an admin has set on the page.
    tuning: Json
    calls_in_flight: int
    calls_waiting: int
    #: None for a server that Freehold does not start.
    profile: ProfileView | None


class ModelDetails(ModelView):
    #: The model's settings without its keys. Only an operator sees them.
    configuration: Json | None


class KeepLoaded(Input):
    minutes: Annotated[float, Field(gt=0, le=24 * 60)] = 60


class Preflight(Input):
    agent: Name = SUPERVISOR
    model: Name | None = None
    data_class: DataClass = "private"
    needs: Needs = Needs()


def is_operator(person: Principal) -> bool:
    """Return whether this is an admin, or a terminal's user, who could open the home anyway."""
    return person.origin == "terminal" or (person.account.admin and person.may("admin"))


def placement_of(catalogue: Catalogue, model: Model, account: Account | None) -> ModelPlacement:
    """Describe the model as this account has it, or with None as the installation does."""
    hosted = catalogue.hosted.get(model.name)
    return ModelPlacement(
        server=model.server,
        location=model.location,
        location_known=hosted is None or hosted.is_located,
        relayed_to=hosted.relay.host if hosted and hosted.relay else None,
        price=model.price,
        price_from=hosted.price_from if hosted and model.price else None,
        default=model.name == (catalogue.default_for(account) or catalogue.default_for(None)),
        preferred=model.name == catalogue.preferred,
    )


def _view(app: App, person: Principal, model: Model) -> ModelView:
    now, runtime, profile = app.catalogue.routing_conditions(), app.catalogue.runtime, None
    if managed := runtime.managed_engines.get(model.name):
        engine = managed.engine
        profile = ProfileView(
            state=runtime.state(model.name),
            artifact=engine.artifact.name,
            title=engine.artifact.title,
            engine=engine.configuration.get("engine", engine.profile.engine),
            gpu=engine.configuration.get("gpu"),
            speculation=engine.speculation,
            memory_mib=engine.memory and engine.memory >> 20,
            allowed=model.name not in now.barred,
            held=managed.holds.get(person.account.id, 0) > time.monotonic() and not managed.failure,
            download=runtime.download_for(model.name),
            failure=managed.failure,
        )
    in_flight, waiting = app.model_scheduler.load(model)
    return ModelView(
        name=model.name,
        window=model.window,
        parallel=model.parallel,
        is_small=model.is_small,
        tuning=model.tuning,
        **dict(placement_of(app.catalogue, model, person.account)),
        **model.offer.model_dump(include={"capabilities", "latency"}),
        granted=model.is_granted(person.account),
        healthy=model.is_healthy,
        in_lane=model.name in now.escalate_to,
        calls_in_flight=in_flight,
        calls_waiting=waiting,
        profile=profile,
    )


def _visible(app: App, person: Principal) -> dict[str, Model]:
    models = app.catalogue.models.items()
    return {n: m for n, m in models if m.is_granted(person.account) or is_operator(person)}


def _get(app: App, person: Principal, name: str) -> Model:
    if model := _visible(app, person).get(name):
        return model
    raise NotFound(f"There is no such model. Yours: {in_words(_visible(app, person).values())}.")


def _managed_engine(app: App, person: Principal, name: str) -> ManagedEngine:
    if managed := app.catalogue.runtime.managed_engines.get(_get(app, person, name).name):
        return managed
    raise Conflict(f"Freehold does not start or stop the server of {name}.")


@router.get("/models")
async def list_models(person: Caller, app: AppDep) -> Page[ModelView]:
    """List the models that are granted to the caller. An admin sees all models."""
    await app.catalogue.refresh()
    await app.catalogue.locate(_visible(app, person).values())
    return Page(items=[_view(app, person, model) for model in _visible(app, person).values()])


@router.get("/models/{name:path}")
async def get_model(name: Id, person: Caller, app: AppDep) -> ModelDetails:
    await app.catalogue.refresh()
    await app.catalogue.locate([_get(app, person, name)])
    model = _get(app, person, name)
    configuration = _configuration_of(model) if is_operator(person) else None
    return ModelDetails(**dict(_view(app, person, model)), configuration=configuration)


def _configuration_of(model: Model) -> Json:
    source = model.source
    if isinstance(source, Endpoint):
        settings = source.settings.model_dump(exclude={"api_key", "groups"}, exclude_none=True)
        return settings | {"server": source.traits.server}
    shown = {"title", "repository", "file", "revision"}
    artifact = source.artifact.model_dump(include=shown, exclude_none=True)
    return {"artifact": artifact} | source.configuration


@router.post("/models/{name}/acquire")
async def acquire_model(
    name: Id, person: Caller, app: AppDep, given: KeepLoaded | None = None
) -> ModelView:
    """Start loading a model. For `minutes` it does not stop when idle, and is evicted last."""
    managed, now = _managed_engine(app, person, name), app.catalogue.routing_conditions()
    if name in now.barred:
        raise Conflict(f"The host mode {now.mode} does not allow the model {name}.")
    managed.holds[person.account.id] = time.monotonic() + (given or KeepLoaded()).minutes * 60
    app.catalogue.runtime.start(name)
    return _view(app, person, _get(app, person, name))


@router.post("/models/{name}/release")
async def release_model(name: Id, person: Caller, app: AppDep) -> ModelView:
    _managed_engine(app, person, name).holds.pop(person.account.id, None)
    return _view(app, person, _get(app, person, name))


@router.post("/models/{name}/stop")
async def stop_model(name: Id, person: Caller, app: AppDep) -> ModelView:
    """Stop a model once its calls in flight have ended. It starts again when it is needed."""
    managed = _managed_engine(app, person, name)
    if not is_operator(person):
        raise Forbidden("Only an admin can do this.")
    managed.holds.clear()
    await app.catalogue.runtime.stop(name, at_once=managed.is_starting and not managed.users)
    return _view(app, person, _get(app, person, name))


@router.post("/preflight")
async def preflight(given: Preflight, person: Caller, app: AppDep) -> Route:
    """Return how such a request would be routed now, without starting anything."""
    if given.agent not in app.agents:
        raise NotFound(f"There is no agent {given.agent}.")
    needs = app.chats.needs_of(given.agent, given.needs)
    route = await app.catalogue.preflight(
        RouteRequest(person.account, given.data_class, needs, given.model)
    )
    if route.model:
        readable = app.catalogue.models[route.model].readable(picked=True)
        tools = RunTools(app.toolbox, app.agents[given.agent], person.account, readable)
        try:
            for tool in needs.tools:
                await tools.require(tool)
        except FreeholdError as error:
            return Route(outcome="refuse", reason=str(error))
    return route
