"""A loop that sleeps until something is due."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from freehold.errors import Unavailable
from freehold.store.schema import now

#: Does what is due, and returns when to look again, if it knows.
Look = Callable[[], Awaitable[int | None]]

# The event loop's clock stands still while the machine sleeps, and the wall's can be set.
_LONGEST_SECONDS = 60
_PAUSE_MS = 5000

log = logging.getLogger(__name__)


class Alarm:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._rung = asyncio.Event()

    def ring(self) -> None:
        """Say, from any thread, that something may be due."""
        self._loop.call_soon_threadsafe(self._rung.set)

    async def keep(self, look: Look) -> None:
        while True:
            self._rung.clear()
            try:
                due = await look()
            except Unavailable:
                due = now() + _PAUSE_MS
            except Exception:
                # If this loop ended, nothing would happen any more, and nobody would be told.
                log.exception("Unattended work met an internal error; see freehold.log.")
                due = now() + _PAUSE_MS
            seconds = _LONGEST_SECONDS if due is None else (due - now()) / 1000
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, _LONGEST_SECONDS)):
                    await self._rung.wait()
