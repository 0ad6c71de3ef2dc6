"""Whether Freehold is ready, and what people should know about how it is running."""

import asyncio

from pydantic import BaseModel

from freehold.errors import Unavailable
from freehold.labels import DataClass
from freehold.models.catalogue import Catalogue
from freehold.models.local.artifacts import SMOLLM3
from freehold.models.local.download import DownloadProgress
from freehold.models.local.fallback import upgrade_for
from freehold.models.routing import RouteRequest
from freehold.monitoring.checks.tool_names import current_tool_faults
from freehold.server.api.storage import warning_for
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import Mode
from freehold.settings.values import Location
from freehold.store.backup_history import read_history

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
    #: Whether the default model is being downloaded or loaded, so that runs must wait.
    starting: bool = False
    download: DownloadProgress | None = None
    notices: list[str]
    #: For an admin: a better built-in model that this home can switch to.
    upgrade: Upgrade | None = None


class AgentOption(BaseModel, from_attributes=True):
    name: str
    description: str
    data_class: DataClass


class ModelOption(BaseModel, from_attributes=True):
    name: str
    location: Location
    #: Whether a chat can turn this model's thinking on and off.
    can_think: bool
    #: The model server that lists it, if one does.
    server: str | None


class ChatOptions(BaseModel):
    agents: list[AgentOption]
    models: list[ModelOption]
    #: The model that a new chat starts with, and the one that a public chat starts with.
    default_model: str
    public_model: str


@router.get("/healthz")
async def health(app: AppDep) -> Health:
    runtime, name = app.catalogue.runtime, app.catalogue.default
    first = name in runtime.managed_engines and not runtime.managed_engines[name].has_run
    if first and runtime.state(name) == "starting":
        raise Unavailable("The default model is loading.")
    return Health()


@router.get("/api/options")
async def get_options(person: Caller, app: AppDep) -> ChatOptions:
    """List the agents and models that the caller can choose for a chat."""
    catalogue = app.catalogue
    await catalogue.refresh()
    await catalogue.locate(catalogue.granted(person.account))
    private, public = (
        catalogue.route(RouteRequest(person.account, data_class)).model
        for data_class in ("private", "public")
    )
    return ChatOptions(
        agents=[AgentOption.model_validate(agent) for agent in app.agents.values() if agent.listed],
        models=[ModelOption.model_validate(model) for model in catalogue.granted(person.account)],
        default_model=private or public or catalogue.default,
        public_model=public or catalogue.default,
    )


@router.get("/api/status")
async def get_status(person: Caller, app: AppDep) -> Status:
    catalogue, name, notices = app.catalogue, app.catalogue.default, [app.sandbox.problem]
    notices.append(await asyncio.to_thread(warning_for, app, person.account))
    if person.account.admin:
        unknown_tools = await current_tool_faults(app)
        notices += [app.policy.problem, *unknown_tools, _relayed_default_notice(catalogue)]
        notices += [*(await app.policy.current()).faults, *app.agents.problems.values()]
        notices += [*app.agents.faults_of(app.settings.named_agents), app.operator_files.problem]
        notices.append(_default_server_notice(catalogue))
        notices += app.automation.files.problems.values()
        notices.append(read_history(app.home).problem)
        unsaved = sorted({*app.holds.problems.values()})
        notices += [f"A workspace is not saved to the bucket yet. {why}" for why in unsaved]
        stuck = sorted({*app.cleanups.problems.values()})
        notices += [f"A deletion or move is unfinished. {why}" for why in stuck]
    found = Status(model=name, mode=catalogue.settings.host_mode, notices=[])
    runtime = catalogue.runtime
    if managed := runtime.managed_engines.get(name):
        found.model, found.starting = managed.engine.artifact.title, managed.is_starting
        found.download = runtime.download_for(name) if found.starting else runtime.upgrade_progress
        choice = None if managed.engine.profile.artifact else runtime.choice
        # SmolLM3 is good enough for daily use, so no lasting notice is shown for it.
        chosen = choice.notice if choice and choice.artifact is not SMOLLM3 else None
        notices = [managed.failure, chosen, *notices]
        if choice and person.account.admin and (better := upgrade_for(choice)):
            notices.append(runtime.upgrade_problem)
            if not runtime.is_upgrading:
                found.upgrade = Upgrade(
                    name=better.name, title=better.title, gigabytes=better.total_gigabytes
                )
    found.notices = list(filter(None, notices))
    return found


def _default_server_notice(catalogue: Catalogue) -> str | None:
    """Tell an admin if the server on which new chats depend does not answer."""
    listed = catalogue.listed.get(catalogue.default)
    servers = [listed.server] if listed else [] if catalogue.models else catalogue.servers.values()
    return next((f"{one.name}: {one.problem}" for one in servers if one.problem), None)


def _relayed_default_notice(catalogue: Catalogue) -> str | None:
    """Tell an admin if the default model was configured as local, and has turned out not to be."""
    hosted = catalogue.hosted.get(catalogue.preferred)
    if hosted is None or hosted.relay is None:
        return None
    advice = "Add a local model under Admin > Models."
    if other := catalogue.default_for(None):
        advice = f"New chats use {other}. Make it the default under Models."
    return (
        f"The model {hosted.name} runs in the cloud, at {hosted.relay.host}, so a private chat "
        f"gets it only when its owner picks it. {advice}"
    )
