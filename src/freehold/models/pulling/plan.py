"""What a pull would fetch, and whether that fits this machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from freehold.models.local.artifacts import usable_memory
from freehold.models.local.download import DownloadProgress
from freehold.models.local.engines.engine import memory_for
from freehold.store.disk import Disk

#: The window of a model that was pulled from the hub, and the one for which memory is estimated.
WINDOW = 16384


class Fit(BaseModel):
    #: With `too_large` it lacks memory, and with `no_room` disk. Only the latter stops a pull.
    verdict: Literal["fits", "tight", "too_large", "no_room", "unknown"]
    words: str


class Plan(ABC):
    #: What is fetched, in full. It tells one pull from another.
    title: str
    #: The bytes of the download, if they are known.
    size: int | None
    fit: Fit

    @abstractmethod
    async def carry_out(self, show: Callable[[DownloadProgress], None], author: str) -> str:
        """Fetch the model, have it offered, and return the name that it has."""

    async def discard(self) -> None:  # noqa: B027
        """Delete what a pull that was cancelled has left."""


def fit_of(size: int, folder: Path | None, *, to_fetch: int | None = None) -> Fit:
    """Judge weights of this size. `folder` is where they will be, if that is known."""
    needed, memory = memory_for(size, WINDOW), usable_memory()
    said = f"It is a download of {_gigabytes(size)}"
    if folder and (free := max(Disk.of(folder).spare, 0)) < (
        size if to_fetch is None else to_fetch
    ):
        words = f"{said}, and the disk has only {_gigabytes(free)} free."
        return Fit(verdict="no_room", words=words)
    said += (
        f", and needs about {_gigabytes(needed)} of this machine's {_gigabytes(memory)} of memory."
    )
    if needed > memory:
        advice = "Unless a GPU can hold it, it will not run here. Choose a smaller one."
        return Fit(verdict="too_large", words=f"{said} {advice}")
    if needed > memory * 0.7:
        return Fit(verdict="tight", words=f"{said} It fits, but leaves little for anything else.")
    return Fit(verdict="fits", words=f"{said} It fits.")


def _gigabytes(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
