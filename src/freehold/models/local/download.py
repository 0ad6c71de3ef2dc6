"""Fetch an artifact from the hub."""

import logging
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from freehold.errors import ModelError
from freehold.models.apis.refusals import NotReady
from freehold.models.local.artifacts import Artifact
from freehold.processes.child import Child

log = logging.getLogger(__name__)


class DownloadProgress(BaseModel):
    title: str
    done: int
    total: int
    #: The download is over, and the weights are being converted for the engine.
    converting: bool = False

    @property
    def label(self) -> str:
        return f"Converting {self.title}" if self.converting else self.title


class DownloadRefused(ModelError):
    """The hub refused it, or the disk has no room for it. Trying again would not help."""


async def download(
    home: Path, artifact: Artifact, show: Callable[[DownloadProgress], None]
) -> None:
    if artifact.projector:
        # It comes first, because an engine starts as soon as the weights are there.
        try:
            await download(home, artifact.projector, show)
        except ModelError as error:
            if artifact.path(home).exists():
                log.warning("%s cannot see images yet: %s", artifact.title, error)
            elif not isinstance(error, DownloadRefused):
                raise
    if (path := artifact.path(home)).exists():
        return
    if artifact.repository is None:
        raise ModelError(f"The artifact {artifact.name} is not at {path}.")
    output, title = home / "models" / "download.log", artifact.title
    orders = {"artifact": artifact.model_dump(), "target": str(path)}
    child = await Child.start("freehold.models.local.download_process", orders, {}, output)
    try:
        async for report in child.reports():
            if "unobtainable" in report:
                raise DownloadRefused(report["unobtainable"])
            if "failed" in report:
                kind = NotReady if report["is_transient"] else ModelError
                raise kind(f"Cannot download {title}: {report['failed']}")
            show(DownloadProgress(title=title, **report))
        was_killed = await child.was_killed()
    finally:
        await child.stop()
    if not path.exists():
        if was_killed:
            raise NotReady(f"The download of {title} was killed, perhaps for lack of memory.")
        raise ModelError(f"The download of {title} stopped. The cause is in {output}.")
