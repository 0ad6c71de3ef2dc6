"""Measure how long a run has worked, and hold it to its agent's time limit."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Stopwatch:
    """Counts seconds on the monotonic clock. It can be paused, as during an outage."""

    def __init__(self, seconds: float) -> None:
        #: The reading when it was last started or stopped, and when that was.
        self._mark = seconds, time.monotonic()
        self._pauses = 0
        self._limit: tuple[asyncio.Timeout, float] | None = None

    @property
    def seconds(self) -> float:
        seconds, since = self._mark
        return seconds if self._pauses else seconds + time.monotonic() - since

    def reset(self) -> None:
        self._set(0, self._pauses)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._set(self.seconds, self._pauses + 1)
        try:
            yield
        finally:
            self._set(self.seconds, self._pauses - 1)

    @asynccontextmanager
    async def limited_to(self, seconds: float) -> AsyncIterator[None]:
        """Raise `TimeoutError` once the reading passes so many seconds."""
        async with asyncio.timeout(seconds - self.seconds) as timeout:
            self._limit = timeout, seconds
            try:
                yield
            finally:
                self._limit = None

    def _set(self, seconds: float, pauses: int) -> None:
        self._mark, self._pauses = (seconds, time.monotonic()), pauses
        if self._limit and not self._limit[0].expired():
            timeout, most = self._limit
            now = asyncio.get_running_loop().time()
            timeout.reschedule(None if pauses else now + most - seconds)
