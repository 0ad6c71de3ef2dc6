"""Endpoints that name the same GPU take turns on it."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext

from freehold.errors import FreeholdError


class Gpus:
    def __init__(self, limits: Mapping[str, int]) -> None:
        self._turns = {name: asyncio.Semaphore(limit) for name, limit in limits.items()}

    def turn_for(self, name: str | None, key: str) -> AbstractAsyncContextManager[None]:
        """For the setting `key`, at start. It can be entered any number of times."""
        if name is not None and name not in self._turns:
            raise FreeholdError(f"{key}: {name} is not in the table [gpus].")
        return nullcontext() if name is None else self._turns[name]
