"""`freehold model` and `freehold mode`."""

import asyncio
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import download_bar, inert, tell
from freehold.errors import FreeholdError, NotFound
from freehold.models.local.artifacts import BUILT_IN, Artifact, Choice, artifacts_of
from freehold.models.local.download import DownloadRefused, download
from freehold.models.local.fallback import best_obtainable
from freehold.settings.models import Mode, ProfileSettings

if TYPE_CHECKING:
    from freehold.models.catalogue import Catalogue

model = typer.Typer(help="Manage models and their weights.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="A model's name, or an artifact's.")]


@model.command("list")
def list_models() -> None:
    """List the models, and the artifacts that profiles can run."""
    from rich.console import Console
    from rich.table import Table

    installation = Installation()
    home, artifacts = installation.home, artifacts_of(installation.home, installation.settings)
    models, used = Table("Model", "Kind", "Runs", "State", box=None), set()
    for found in asyncio.run(_models(installation)):
        models.add_row(*map(inert, found))
    for profile in installation.settings.profiles.values():
        used |= {*_needed(installation, profile)}
    weights = Table("Artifact", "Title", "Size", "State", box=None)
    for name, artifact in artifacts.items():
        here = artifact.path(home).exists()
        state = "in use" if here and name in used else "downloaded" if here else "not downloaded"
        size = f"{artifact.gigabytes} GB" if artifact.gigabytes else ""
        weights.add_row(name, artifact.title, size, state)
    Console(markup=False, width=200).print(models, "", weights)


async def _models(installation: Installation) -> list[list[str]]:
    from freehold.cli.client import connect

    states = {}
    if installation.host():
        async with connect(installation, None) as client:
            served = (await client.call("GET", "/api/models"))["items"]
        states = {one["name"]: one["profile"]["state"] for one in served if one["profile"]}
    async with installation.model_changes() as changes:
        await changes.catalogue.locate(changes.catalogue.models.values())
        return _rows(changes.catalogue, states)


def _rows(catalogue: "Catalogue", states: dict[str, str]) -> list[list[str]]:
    from freehold.models.local.engines.engine import Engine

    rows = []
    for name, found in catalogue.models.items():
        if isinstance(source := found.source, Engine):
            row, state = [name, "profile", source.artifact.title], [states.get(name, "stopped")]
        elif not (hosted := catalogue.hosted[name]).is_located:
            row, state = [name, "server", source.settings.url], ["not reached"]
        else:
            row = [name, f"{found.location} server", source.settings.url]
            state = [f"relayed to {hosted.relay.host}"] if hosted.relay else []
        if name == catalogue.default_for(None):
            state.append("default")
        elif name == catalogue.preferred and found.location == "cloud":
            state.append("default for public chats")
        rows.append([*row, ", ".join(state)])
    for server in catalogue.servers.values():
        if server.problem:
            tell(f"{server.name}: {server.problem}")
    return rows


@model.command()
def pull(
    name: Annotated[
        str | None, typer.Argument(help="REPOSITORY[:QUANT] on the hub, an artifact or a profile.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(help="An Ollama that pulls the name from its own library.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only say how large it is, and whether it fits.")
    ] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Every model that the settings use, for going offline.")
    ] = False,
) -> None:
    """Download a GGUF from the hub, a model into Ollama, an artifact, or what a profile needs."""
    installation = Installation()
    if name and (server or "/" in name):
        asyncio.run(_pull_new(installation, name, server, only_check=check))
    elif server or check:
        raise FreeholdError("Name a model on the hub, such as OWNER/REPOSITORY, or in Ollama.")
    elif name or not everything:
        _pull_named(installation, name or "default")
    if everything and not check:
        from freehold.cli.small_models import pull_small_models

        _pull_profiles(installation)
        asyncio.run(pull_small_models(installation.home, installation.settings))


async def _pull_new(
    installation: Installation, name: str, server: str | None, *, only_check: bool
) -> None:
    from freehold.configuration.editor import OPERATOR
    from freehold.models.pulling.pulls import plan_pull, require_room

    async with installation.model_changes() as changes:
        if server:
            await changes.adopt_running_servers()
            server = next(
                (n for n in changes.catalogue.servers if n.lower() == server.lower()), server
            )
        plan = await plan_pull(installation.home, changes, name, server)
        if only_check:
            print(inert(f"{plan.title}: {plan.fit.words}"))
            return
        require_room(plan)
        tell(f"{plan.title}: {plan.fit.words}")
        with download_bar() as show:
            pulled = await plan.carry_out(lambda at: show(at.label, at.done, at.total), OPERATOR)
        print(inert(f"The model {pulled} is ready."))
        if pulled != changes.catalogue.default:
            tell(f"To make it the default, run: freehold model use {pulled}")


def _pull_named(installation: Installation, name: str) -> None:
    home, profiles = installation.home, installation.settings.profiles
    artifacts = artifacts_of(home, installation.settings)
    if name not in artifacts and name not in profiles:
        known = ", ".join([*artifacts, *profiles])
        raise NotFound(
            f"There is no artifact or profile {name}. There are {known}. For a model on the hub, "
            "give OWNER/REPOSITORY. For one of Ollama's, add --server Ollama."
        )
    for one in [name] if name in artifacts else _needed(installation, profiles[name]):
        _fetch(home, artifacts[one])
        print(f"{artifacts[one].title} is in {artifacts[one].path(home)}")
    choice = Choice.load(home, installation.settings.built_in_model)
    if name in BUILT_IN and not choice:
        Choice(name=name).save(home)
    elif name in BUILT_IN and choice and choice.name != name:
        tell(f"To switch to it, run: freehold model use {name}")


def _pull_profiles(installation: Installation) -> None:
    home, profiles = installation.home, installation.settings.profiles.values()
    artifacts = artifacts_of(home, installation.settings)
    for name in sorted({name for profile in profiles for name in _needed(installation, profile)}):
        _fetch(home, artifacts[name])
        print(f"Ready: {artifacts[name].title}")
    # Pin the choice, or a machine with more or less memory would choose weights that are missing.
    if any(profile.artifact is None for profile in profiles):
        Choice.of(home, installation.settings.built_in_model).save(home)


@model.command()
def use(name: Name) -> None:
    """Make a model the default, or switch to a built-in artifact. It takes effect at once."""
    installation = Installation()
    home, settings = installation.home, installation.settings
    following = [n for n, profile in settings.profiles.items() if profile.artifact is None]
    if name in BUILT_IN and following and name not in (*settings.profiles, *settings.models):
        _fetch(home, BUILT_IN[name])
        # The saved one goes with the weights, if they are copied to another machine.
        Choice(name=name).save(home)
        _set(installation, "built_in_model", name)
        print(f"The model {following[0]} now runs {BUILT_IN[name].title}.")
        name = following[0]
    asyncio.run(_make_default(installation, name, [*BUILT_IN] if following else []))
    print(inert(f"New chats use {name}."))


async def _make_default(installation: Installation, name: str, built_in: list[str]) -> None:
    from freehold.configuration.editor import OPERATOR

    async with installation.model_changes() as changes:
        await changes.adopt_running_servers()
        known = dict.fromkeys([*changes.catalogue.settings.profiles, *changes.catalogue.models])
        if name not in known:
            usable = ", ".join([*known, *built_in])
            raise NotFound(f"There is no model {name}. You can use {usable}.")
        await changes.make_default(name, OPERATOR)


@model.command()
def upgrade() -> None:
    """Switch to the best built-in model that this machine can run and the hub will give."""
    installation = Installation()
    home = installation.home
    if all(profile.artifact for profile in installation.settings.profiles.values()):
        raise FreeholdError("No model of this home follows the choice of built-in model.")
    try:
        choice = asyncio.run(best_obtainable(partial(_download, home), last_resort=False))
    except DownloadRefused as error:
        raise FreeholdError(f"Nothing was changed, because {error}.") from error
    choice.save(home)
    _set(installation, "built_in_model", None)
    because = f", because {choice.reason}" if choice.reason else ""
    print(f"The built-in model is now {choice.artifact.title}{because}.")


@model.command()
def qualify(
    names: Annotated[
        list[str] | None, typer.Argument(help="Models to compare. Default: the default.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="An account that has them.")] = None,
    depth: Annotated[int, typer.Option(min=512, help="The longest prompt, in tokens.")] = 8192,
    measures: Annotated[bool, typer.Option(help="Measure the model alone.")] = True,
    jobs: Annotated[bool, typer.Option(help="Run the household jobs.")] = True,
    job_set: Annotated[
        Literal["tuning", "set-aside"], typer.Option("--set", help="Which jobs to run.")
    ] = "tuning",
    only: Annotated[str, typer.Option(help="Ids or kinds of jobs, with commas between.")] = "",
    output: Annotated[Path | None, typer.Option(help="Default: in the home's reports/.")] = None,
) -> None:
    """Measure what a model can do on this machine, and write a report."""
    from freehold.cli.qualify.command import qualify
    from freehold.cli.qualify.jobs import chosen, load_jobs

    if not measures and not jobs:
        raise FreeholdError("With --no-measures and --no-jobs there is nothing left to do.")
    wanted = chosen(load_jobs(job_set), only.replace(",", " ").split()) if jobs else []
    longest_prompt = depth if measures else None
    asyncio.run(qualify(Installation(), names or [], user, longest_prompt, wanted, output))


def mode(
    name: Annotated[Mode | None, typer.Argument(help="The mode to switch to.")] = None,
) -> None:
    """Show the host mode, or switch to another at once."""
    installation = Installation()
    if name:
        _set(installation, "host_mode", name)
    rules = installation.settings.mode(installation.settings.host_mode)
    print(installation.settings.host_mode)
    tell(
        f"Profiles: {'all' if rules.profiles == ['*'] else ', '.join(rules.profiles) or 'none'}. "
        f"Calls at once on this machine: {rules.concurrency or 'no limit'}. "
        f"Background work: {'runs' if rules.background else 'is deferred'}."
    )


def _set(installation: Installation, section: str, value: str | None) -> None:
    from freehold.configuration.editor import OPERATOR, Edit, SettingsEditor
    from freehold.configuration.sections import Key

    with installation.settings_store() as store:
        asyncio.run(SettingsEditor(store).save({Key(section): Edit(value)}, OPERATOR))


def _needed(installation: Installation, profile: ProfileSettings) -> list[str]:
    built_in = Choice.of(installation.home, installation.settings.built_in_model).name
    return [name for name in (profile.artifact or built_in, profile.draft) if name]


async def _download(home: Path, artifact: Artifact) -> None:
    parts = filter(None, (artifact, artifact.projector))
    if missing := [part for part in parts if part.repository and not part.path(home).exists()]:
        tell(missing[0].announcement)
    with download_bar() as show:
        await download(home, artifact, lambda at: show(at.label, at.done, at.total))


def _fetch(home: Path, artifact: Artifact) -> None:
    try:
        asyncio.run(_download(home, artifact))
    except DownloadRefused as refusal:
        raise FreeholdError(
            f"Nothing was changed, because {refusal}. If you can get it from "
            f"{artifact.repository} another way, save it as {artifact.path(home)} "
            "and run this again."
        ) from refusal
