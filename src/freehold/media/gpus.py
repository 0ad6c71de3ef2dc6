"""Limit how many requests use each GPU at once, across all the services that name it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from freehold.cluster.semaphore import ClusterSemaphore
from freehold.errors import FreeholdError


class Gpus:
    def __init__(
        self, limits: Mapping[str, int], semaphore: ClusterSemaphore | None = None
    ) -> None:
        self._limits, self._semaphore = limits, semaphore
        self._local = {name: asyncio.Semaphore(limit) for name, limit in limits.items()}

    def lock_for(
        self, name: str | None, key: str
    ) -> Callable[[], AbstractAsyncContextManager[None]]:
        """Return a function that waits for this GPU. `key` names the setting in an error."""
        if name is not None and name not in self._limits:
            raise FreeholdError(f"{key}: {name} is not in the table [gpus].")
        return nullcontext if name is None else partial(self._acquire, name)

    @asynccontextmanager
    async def _acquire(self, name: str) -> AsyncIterator[None]:
        semaphore, limit = self._semaphore, self._limits[name]
        shared = semaphore.at(f"gpu {name}", limit) if semaphore else nullcontext()
        async with self._local[name], shared:
            yield
