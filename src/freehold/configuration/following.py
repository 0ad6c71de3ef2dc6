"""How a service keeps up with settings that change while it runs.

A part that lives as long as the process is given `Current` settings, and calls them at each use.
A service that is built from its settings is a property marked `follows`, and is built anew.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from freehold.cluster.background import cancel_and_wait, spawn
from freehold.settings import Settings

T = TypeVar("T")

Current = Callable[[], T]

_IDLE_POLL_SECONDS = 2


@runtime_checkable
class HoldsResources(Protocol):
    """A service that has processes or connections. Once replaced, it is closed when it is idle."""

    @property
    def is_busy(self) -> bool: ...

    async def close(self) -> None: ...


@dataclass
class _Built:
    service: Any
    sections: tuple[str, ...]
    settings: Settings

    def fits(self, settings: Settings) -> bool:
        if settings is not self.settings:
            if any(getattr(settings, one) != getattr(self.settings, one) for one in self.sections):
                return False
            self.settings = settings
        return True


@dataclass(frozen=True)
class _Property(Generic[T]):
    build: Callable[[Any], T]
    sections: tuple[str, ...]

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        built, name, settings = _built_by(owner), self.build.__name__, owner.settings
        if not ((found := built.get(name)) and found.fits(settings)):
            found = built[name] = _Built(self.build(owner), self.sections, settings)
        service: T = found.service
        return service


def follows(*sections: str) -> Callable[[Callable[[Any], T]], _Property[T]]:
    """Make a property that is cached until one of these sections of `self.settings` changes.

    Work that is under way keeps the service that it began with.
    """
    return lambda build: _Property(build, sections)


def _built_by(owner: Any) -> dict[str, _Built]:
    built: dict[str, _Built] = vars(owner).setdefault("_built", {})
    return built


class Following:
    """Has `follows` properties, and closes their services when they are replaced, or at the end."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._replaced: set[HoldsResources] = set()
        self._closing: set[asyncio.Task[None]] = set()

    def adopt(self, settings: Settings) -> None:
        for name, built in [*_built_by(self).items()]:
            if not built.fits(settings):
                del _built_by(self)[name]
                if isinstance(built.service, HoldsResources):
                    self._replaced.add(built.service)
                    spawn(self._close_when_idle(built.service), self._closing)
        self.settings = settings

    async def close_followers(self) -> None:
        await cancel_and_wait(self._closing)
        for service in [*self._replaced, *(one.service for one in _built_by(self).values())]:
            if isinstance(service, HoldsResources):
                await service.close()

    async def _close_when_idle(self, service: HoldsResources) -> None:
        await asyncio.sleep(_IDLE_POLL_SECONDS)  # Its last user may be about to begin.
        while service.is_busy:  # noqa: ASYNC110
            await asyncio.sleep(_IDLE_POLL_SECONDS)
        await service.close()
        self._replaced.discard(service)
