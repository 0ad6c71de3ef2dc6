"""A loop that sleeps until something is due, or until it is woken."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from freehold.errors import Unavailable
from freehold.store.schema import now

#: A poll does what is due, and returns the time of the next poll if it knows one.
Poll = Callable[[], Awaitable[int | None]]

# The event loop's clock stands still while the machine sleeps, and the wall clock can be set.
_MAX_SLEEP_SECONDS = 60
_RETRY_MS = 5000

log = logging.getLogger(__name__)


class Poller:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def wake(self) -> None:
        """Have the loop poll now. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._woken.set)

    async def run_forever(self, poll: Poll, before_poll: Callable[[], None] | None = None) -> None:
        while True:
            self._woken.clear()
            if before_poll:
                before_poll()
            try:
                due = await poll()
            except Unavailable:
                due = now() + _RETRY_MS
            except Exception:
                # If this loop ended, nothing would happen any more, and nobody would be told.
                log.exception("Unattended work met an internal error; see freehold.log.")
                due = now() + _RETRY_MS
            seconds = _MAX_SLEEP_SECONDS if due is None else (due - now()) / 1000
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, _MAX_SLEEP_SECONDS)):
                    await self._woken.wait()
