"""Endpoints that name the same GPU take turns on it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from freehold.cluster.semaphore import ClusterSemaphore
from freehold.errors import FreeholdError


class Gpus:
    def __init__(self, limits: Mapping[str, int], turns: ClusterSemaphore | None = None) -> None:
        self._limits, self._turns = limits, turns
        self._own = {name: asyncio.Semaphore(limit) for name, limit in limits.items()}

    def turn_for(
        self, name: str | None, key: str
    ) -> Callable[[], AbstractAsyncContextManager[None]]:
        """For the setting `key`, at start."""
        if name is not None and name not in self._limits:
            raise FreeholdError(f"{key}: {name} is not in the table [gpus].")
        return nullcontext if name is None else partial(self._turn, name)

    @asynccontextmanager
    async def _turn(self, name: str) -> AsyncIterator[None]:
        shared = self._turns.at(f"gpu {name}", self._limits[name]) if self._turns else nullcontext()
        async with self._own[name], shared:
            yield
