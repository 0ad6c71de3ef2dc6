"""The machine, for admins: its mode, the default model, and the weights that it holds."""

from pydantic import BaseModel

from freehold.configuration.editor import Edit
from freehold.configuration.sections import Key
from freehold.errors import Conflict, NotFound
from freehold.models.default import choosing
from freehold.models.local.artifacts import BUILT_IN, Artifact, Choice
from freehold.models.local.download import DownloadProgress
from freehold.models.local.fallback import upgrade_for
from freehold.server.inputs import Id, Input, Name
from freehold.server.requests import AppDep, Caller, new_router
from freehold.settings.models import MODES, Mode, ModeRules

router = new_router("/api/admin", "admin")


class ArtifactView(BaseModel):
    name: str
    title: str
    repository: str | None
    gigabytes: float | None
    downloaded: bool
    #: Whether its vision projector is still to be downloaded.
    lacks_projector: bool
    #: Whether a profile that names no artifact can be switched to this one, and whether it was.
    choosable: bool
    chosen: bool
    download: DownloadProgress | None
    problem: str | None


class Host(BaseModel):
    mode: Mode
    modes: dict[Mode, ModeRules]
    default_model: str
    memory_budget_mib: int
    #: GPUs that no profile would use.
    idle_gpus: list[str]
    artifacts: list[ArtifactView]


class HostChange(Input):
    mode: Mode | None = None
    default_model: Name | None = None
    #: The name of a built-in artifact that has been downloaded.
    artifact: Name | None = None


def _artifact(app: AppDep, name: str) -> Artifact:
    if artifact := app.catalogue.runtime.artifacts.get(name):
        return artifact
    raise NotFound("There is no such artifact.")


@router.get("/host")
async def get_host(admin: Caller, app: AppDep) -> Host:
    runtime, chosen = app.catalogue.runtime, Choice.of(app.home, app.settings.built_in_model).name
    follows = any(profile.artifact is None for profile in app.settings.profiles.values())
    return Host(
        mode=app.settings.host_mode,
        modes={name: app.settings.mode(name) for name in MODES},
        default_model=app.catalogue.default,
        memory_budget_mib=runtime.budget >> 20,
        idle_gpus=await runtime.idle_gpus(),
        artifacts=[
            ArtifactView(
                **artifact.model_dump(include={"name", "title", "repository", "gigabytes"}),
                downloaded=artifact.path(app.home).exists(),
                lacks_projector=bool(
                    artifact.projector and not artifact.projector.path(app.home).exists()
                ),
                choosable=follows and name in BUILT_IN,
                chosen=follows and name == chosen,
                download=runtime.progress.get(name),
                problem=runtime.problems.get(name),
            )
            for name, artifact in runtime.artifacts.items()
        ],
    )


@router.patch("/host")
async def change_host(given: HostChange, admin: Caller, app: AppDep) -> Host:
    """Change the host mode, default model or artifact. The change applies before the reply."""
    admin.require_human()
    edits: dict[Key, Edit] = {}
    if given.default_model:
        app.catalogue.named(given.default_model, admin.account)
        edits |= choosing(app.settings, given.default_model)
    if given.artifact:
        is_downloaded = _artifact(app, given.artifact).path(app.home).exists()
        if not is_downloaded or given.artifact not in BUILT_IN:
            raise Conflict("Only a built-in artifact that has been downloaded can be chosen.")
        edits[Key("built_in_model")] = Edit(given.artifact)
    if given.mode:
        edits[Key("host_mode")] = Edit(given.mode)
    await app.settings_editor.save(edits, admin.account.name)
    await app.host_mode.poll()
    return await get_host(admin, app)


@router.post("/host/upgrade", status_code=204)
async def upgrade_model(admin: Caller, app: AppDep) -> None:
    """Download a better built-in model in the background, and then switch to it."""
    admin.require_human()
    if not upgrade_for(Choice.of(app.home, app.settings.built_in_model)):
        raise Conflict("There is no better built-in model to switch to.")
    app.catalogue.runtime.upgrade()


@router.post("/artifacts/{name}/pull", status_code=204)
async def pull_artifact(name: Id, admin: Caller, app: AppDep) -> None:
    """Start downloading an artifact. `GET /api/admin/host` shows the progress."""
    app.catalogue.runtime.pull(_artifact(app, name))
