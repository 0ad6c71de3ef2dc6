"""Limit how many requests use each GPU at once, across all the services that name it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from freehold.cluster.semaphore import ClusterSemaphore


class Gpus:
    def __init__(
        self, limits: Mapping[str, int], semaphore: ClusterSemaphore | None = None
    ) -> None:
        self._limits, self._semaphore = limits, semaphore
        self._local = {name: asyncio.Semaphore(limit) for name, limit in limits.items()}

    def lock_for(self, name: str | None) -> Callable[[], AbstractAsyncContextManager[None]]:
        """Return a function that waits for this GPU."""
        return nullcontext if name is None else partial(self._acquire, name)

    @asynccontextmanager
    async def _acquire(self, name: str) -> AsyncIterator[None]:
        semaphore, limit = self._semaphore, self._limits[name]
        shared = semaphore.at(f"gpu {name}", limit) if semaphore else nullcontext()
        async with self._local[name], shared:
            yield
