"""Whether Freehold is ready, and what people should know about how it is running."""

import asyncio

from pydantic import BaseModel

from freehold.errors import Unavailable
from freehold.models.artifacts import SMOLLM3, Choice
from freehold.models.download import Progress
from freehold.models.fallback import upgrade_for
from freehold.models.routing import Wanted
from freehold.server.requests import TheApp, Who, new_router
from freehold.server.storage import warning_for
from freehold.settings.models import Mode
from freehold.tools.missing import in_words

router = new_router("", "status")


class Health(BaseModel):
    status: str = "ready"


class Upgrade(BaseModel):
    name: str
    title: str
    gigabytes: float


class Status(BaseModel):
    model: str
    mode: Mode
    #: The default model is being downloaded or loaded. Runs wait for it.
    starting: bool = False
    download: Progress | None = None
    notices: list[str]
    #: For an admin: a better built-in model that this home can switch to.
    upgrade: Upgrade | None = None


class ModelOption(BaseModel):
    name: str
    location: str
    #: A chat can turn its thinking on and off.
    can_think: bool


class Options(BaseModel):
    agents: list[dict[str, str]]
    models: list[ModelOption]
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
            ModelOption(name=m.name, location=m.location, can_think=m.can_think)
            for m in app.catalogue.granted(person.account)
        ],
        default_model=app.catalogue.route(Wanted(person.account, "public")).model
        or app.catalogue.default,
    )


@router.get("/api/status")
async def get_status(person: Who, app: TheApp) -> Status:
    catalogue, name, notices = app.catalogue, app.catalogue.default, [app.sandbox.problem]
    notices.append(await asyncio.to_thread(warning_for, app, person.account))
    if person.account.admin:
        await app.policy.current()
        notices += [app.policy.problem, *in_words(app.missing_tools)]
        notices += app.automation.files.problems.values()
    found = Status(model=name, mode=catalogue.switches.mode, notices=[])
    if tenant := (runtime := catalogue.runtime).tenants.get(name):
        found.model, found.starting = tenant.engine.artifact.title, tenant.is_starting
        found.download = runtime.download_for(name) if found.starting else runtime.upgrade_progress
        choice = None if tenant.engine.profile.artifact else Choice.load(app.home)
        # SmolLM3 is good enough for daily use, so no lasting notice is shown for it.
        chosen = choice.notice if choice and choice.artifact is not SMOLLM3 else None
        notices = [tenant.failure, chosen, *notices]
        if choice and person.account.admin and (better := upgrade_for(choice)):
            notices.append(runtime.upgrade_problem)
            if not runtime.is_upgrading:
                found.upgrade = Upgrade(
                    name=better.name, title=better.title, gigabytes=better.gigabytes_in_all
                )
    found.notices = list(filter(None, notices))
    return found
