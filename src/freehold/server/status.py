"""Whether Freehold is ready, and what people should know about how it is running."""

from pydantic import BaseModel

from freehold.errors import Unavailable
from freehold.models.download import Progress
from freehold.runs import status
from freehold.server.requests import TheApp, Who, new_router
from freehold.settings import EMBEDDED

router = new_router("", "status")


class Health(BaseModel):
    status: str = "ready"


class Status(BaseModel):
    model: str
    #: The embedded model is being downloaded or loaded. Runs wait for it.
    starting: bool = False
    download: Progress | None = None
    notices: list[str]


class Options(BaseModel):
    agents: list[dict[str, str]]
    models: list[dict[str, str]]
    default_model: str


@router.get("/healthz")
async def health(app: TheApp) -> Health:
    if app.catalogue.engine and app.catalogue.engine.is_loading:
        raise Unavailable("The embedded model is loading.")
    return Health()


@router.get("/api/options")
async def get_options(person: Who, app: TheApp) -> Options:
    """What the caller can choose for a chat."""
    return Options(
        agents=[
            {"name": a.name, "description": a.description} for a in app.agents.values() if a.listed
        ],
        models=[
            {"name": m.name, "location": m.location} for m in app.catalogue.granted(person.account)
        ],
        default_model=app.catalogue.default_for(person.account),
    )


@router.get("/api/usage")
async def get_usage(person: Who, app: TheApp) -> status.Usage:
    """All the model requests of the caller's runs."""
    return await app.database.read(status.total_usage, person.account.id)


@router.get("/api/status")
async def get_status(person: Who, app: TheApp) -> Status:
    notices, engine = [app.sandbox.problem], app.catalogue.engine
    if person.account.admin:
        await app.policy.current()
        notices.append(app.policy.problem)
    if engine is None or app.catalogue.default != EMBEDDED:
        return Status(model=app.catalogue.default, notices=list(filter(None, notices)))
    return Status(
        model=engine.profile.title,
        starting=engine.is_starting,
        download=engine.progress,
        notices=list(filter(None, [engine.failure, engine.choice.notice, *notices])),
    )
