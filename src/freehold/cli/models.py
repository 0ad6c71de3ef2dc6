"""`freehold model`."""

import asyncio
from typing import Annotated

import typer

from freehold.cli.installation import Installation
from freehold.cli.terminal import download_bar, tell
from freehold.errors import FreeholdError
from freehold.models.download import HubRefused, download
from freehold.models.profiles import PROFILES, Choice, profile_named

model = typer.Typer(help="Manage the embedded model.", no_args_is_help=True)


@model.command("list")
def list_profiles() -> None:
    """List the profiles that the embedded engine can run."""
    installation = Installation()
    choice = None if installation.settings.models else Choice.load(installation.home)
    for profile in PROFILES.values():
        state = "downloaded" if profile.path(installation.home).exists() else ""
        if choice and choice.profile == profile.name:
            state = "in use"
        print(f"{profile.name:<8} {profile.title:<13} {profile.gigabytes} GB  {state}".rstrip())


@model.command()
def pull(name: Annotated[str, typer.Argument(help="A profile's name.")] = "default") -> None:
    """Download a profile, and make it the embedded model."""
    installation, profile = Installation(), profile_named(name)
    home = installation.home
    if not profile.path(home).exists():
        tell(profile.announcement)
    try:
        with download_bar() as show:
            asyncio.run(download(home, profile, lambda at: show(at.title, at.done, at.total)))
    except HubRefused as refusal:
        raise FreeholdError(
            f"Nothing was changed, because {refusal}. If you can get {profile.file} from "
            f"{profile.repository} another way, put it in {home / 'models'} and run this again."
        ) from refusal
    Choice(profile=name).save(home)
    print(f"The embedded model is {profile.title}, from the next start of Freehold.")
    if installation.settings.models:
        tell("It is used only when freehold.toml has no [models.*] table.")
