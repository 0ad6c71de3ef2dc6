"""Fetch an artifact from the hub."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from freehold.errors import ModelError
from freehold.models.artifacts import Artifact
from freehold.models.child import Child

# Xet would keep a cache and logs of its own outside the home.
HUB_ENVIRONMENT = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}


class Progress(BaseModel):
    title: str
    done: int
    total: int
    #: The download is over, and the weights are being converted for the engine.
    converting: bool = False


class HubRefused(ModelError):
    """The hub answered, and its answer was no. Trying again would not help."""


async def download(home: Path, artifact: Artifact, show: Callable[[Progress], None]) -> None:
    if (path := artifact.path(home)).exists():
        return
    if artifact.repository is None:
        raise ModelError(f"The artifact {artifact.name} is not at {path}.")
    log, title = home / "models" / "download.log", artifact.title
    orders = {"artifact": artifact.model_dump(), "target": str(path)}
    child = await Child.start("freehold.models.download_process", orders, HUB_ENVIRONMENT, log)
    try:
        async for report in child.reports():
            if "unobtainable" in report:
                raise HubRefused(report["unobtainable"])
            if "failed" in report:
                raise ModelError(f"Cannot download {title}: {report['failed']}")
            show(Progress(title=title, **report))
    finally:
        await child.stop()
    if not path.exists():
        raise ModelError(f"The download of {title} stopped. The cause is in {log}.")
