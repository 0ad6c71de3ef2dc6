"""Whether Freehold is ready, and what people should know about how it is running."""

from pydantic import BaseModel

from freehold.errors import Unavailable
from freehold.models.artifacts import Choice
from freehold.models.download import Progress
from freehold.models.routing import Wanted
from freehold.server.requests import TheApp, Who, new_router
from freehold.settings.models import Mode
from freehold.tools.missing import in_words

router = new_router("", "status")


class Health(BaseModel):
    status: str = "ready"


class Status(BaseModel):
    model: str
    mode: Mode
    #: The default model is being downloaded or loaded. Runs wait for it.
    starting: bool = False
    download: Progress | None = None
    notices: list[str]


class Options(BaseModel):
    agents: list[dict[str, str]]
    models: list[dict[str, str]]
    default_model: str


@router.get("/healthz")
async def health(app: TheApp) -> Health:
    runtime, name = app.catalogue.runtime, app.catalogue.default
    first = name in runtime.tenants and not runtime.tenants[name].has_run
    if first and runtime.state(name) == "starting":
        raise Unavailable("The default model is loading.")
    return Health()


@router.get("/api/options")
async def get_options(person: Who, app: TheApp) -> Options:
    """What the caller can choose for a chat."""
    return Options(
        agents=[
            a.model_dump(include={"name", "description", "data_class"})
            for a in app.agents.values()
            if a.listed
        ],
        models=[
            {"name": m.name, "location": m.location} for m in app.catalogue.granted(person.account)
        ],
        default_model=app.catalogue.route(Wanted(person.account, "public")).model
        or app.catalogue.default,
    )


@router.get("/api/status")
async def get_status(person: Who, app: TheApp) -> Status:
    catalogue, name, notices = app.catalogue, app.catalogue.default, [app.sandbox.problem]
    if person.account.admin:
        await app.policy.current()
        notices += [app.policy.problem, *in_words(app.missing_tools)]
        notices += app.automation.files.problems.values()
    found = Status(model=name, mode=catalogue.switches.mode, notices=[])
    if tenant := catalogue.runtime.tenants.get(name):
        found.model, found.starting = tenant.engine.artifact.title, tenant.is_starting
        found.download = catalogue.runtime.download_for(name) if found.starting else None
        chosen = None if tenant.engine.profile.artifact else Choice.of(app.home).notice
        notices = [tenant.failure, chosen, *notices]
    found.notices = list(filter(None, notices))
    return found
