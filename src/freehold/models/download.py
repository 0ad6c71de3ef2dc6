"""Fetch a profile's weights from the hub."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from freehold.errors import ModelError
from freehold.models.child import Child
from freehold.models.profiles import Profile

# Xet would keep a cache and logs of its own outside the home.
HUB_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}


class Progress(BaseModel):
    title: str
    done: int
    total: int


class HubRefused(ModelError):
    """The hub answered, and its answer was no. Trying again would not help."""


async def download(home: Path, profile: Profile, show: Callable[[Progress], None]) -> None:
    if profile.path(home).exists():
        return
    log = home / "models" / "download.log"
    child = await Child.start(
        "freehold.models.download_process",
        {"profile": profile.name, "target": str(profile.path(home))},
        HUB_ENVIRONMENT,
        log,
    )
    try:
        async for report in child.reports():
            if "refused" in report:
                raise HubRefused(
                    f"the model hub refused {profile.title} (HTTP {report['refused']})"
                )
            if "failed" in report:
                raise ModelError(f"Cannot download {profile.title}: {report['failed']}")
            show(Progress(title=profile.title, **report))
    finally:
        await child.stop()
    if not profile.path(home).exists():
        raise ModelError(f"The download of {profile.title} stopped. The cause is in {log}.")
