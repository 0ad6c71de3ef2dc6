"""Stop a running program once it has used up the room of its workspace."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from freehold.cluster.background import spawn
from freehold.workspace.quotas import SpaceLimit
from freehold.workspace.space import WorkspaceMeter

#: The disk is polled often enough to catch a program that writes this many bytes a second.
_FASTEST_WRITE_RATE = 4 << 30
_LONGEST_INTERVAL = 0.25
#: The pause between two counts is several times as long as a count takes.
_PAUSE_SECONDS_PER_ENTRY = 0.00002
#: Deletions elsewhere on the disk can hide growth, so a count is also made now and then.
_RECOUNT_SECONDS = 2
#: How long a count may take while the disk is running out of space.
_COUNT_TIMEOUT_SECONDS = 0.1

#: The event loop keeps only weak references to its tasks.
_watching: set[asyncio.Task[None]] = set()


@dataclass(frozen=True)
class WatchSettings:
    #: How many bytes a workspace that has no room may still grow.
    slack: int
    shortest_interval: float


COMMAND = WatchSettings(32 << 10, 0.005)
#: The browser and tool servers are mostly idle, and should work for someone who is over a quota.
PROGRAM = WatchSettings(16 << 20, 0.05)


class SpaceWatch:
    """Stops a program at a limit, but only if its workspace grew, so that deleting always works."""

    def __init__(self, meter: WorkspaceMeter, limit: SpaceLimit, settings: WatchSettings) -> None:
        #: The tightest limit when the program started, and at the latest check.
        self.first_limit = self.limit = limit
        self.stopped_program = False
        self._meter = meter
        self._slack = min(settings.slack, max(COMMAND.slack, meter.space.disk().total // 256))
        self._shortest_interval = settings.shortest_interval
        self._first_size = meter.latest.size.bytes
        #: The bytes that the program may have written into folders that could not be counted.
        self._uncounted = 0
        #: Whether this workspace caused much of the disk's growth between the last two counts.
        self._is_growing = True
        self._task: asyncio.Task[None] | None = None

    @classmethod
    async def prepare(cls, meter: WorkspaceMeter, settings: WatchSettings) -> Self:
        return cls(meter, await asyncio.to_thread(meter.current_limit), settings)

    def follow(self, process: asyncio.subprocess.Process, stop: Callable[[], None]) -> None:
        self._task = spawn(self._follow(process, stop), _watching)

    async def finished(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    @property
    def _growth(self) -> int:
        return self._meter.latest.size.bytes + self._uncounted - self._first_size

    async def _follow(self, process: asyncio.subprocess.Process, stop: Callable[[], None]) -> None:
        ending = asyncio.ensure_future(process.wait())
        with self._meter.running(process.pid):
            try:
                while not self.stopped_program:
                    await asyncio.wait([ending], timeout=self._interval())
                    if process.returncode is not None:
                        break
                    if self._may_be_over():
                        # Counting takes a while, and a fast writer would get far meanwhile.
                        with _paused(process):
                            await self._stop_if_over(process, stop)
                    elif self._is_count_old():
                        await self._stop_if_over(process, stop)
                await asyncio.wait([ending], timeout=1)
            finally:
                ending.cancel()
            await self._finish()

    def _interval(self) -> float:
        room = self.limit.room - self._meter.possible_growth
        # A workspace that is already full has nothing to lose but the disk's spare room.
        if self.limit.is_reached:
            room = self._meter.space.disk().spare // 4
        return min(max(room / _FASTEST_WRITE_RATE, self._shortest_interval), _LONGEST_INTERVAL)

    def _may_be_over(self) -> bool:
        meter = self._meter
        meter.space.disk()
        if meter.possible_growth <= self._slack - self._growth:
            return False
        self.limit = meter.limit(self._uncounted)
        if meter.possible_growth < self.limit.room - self.limit.margin:
            return False
        # When the disk is being used by someone else, a large tree is not counted again at once.
        has_paused = meter.latest.age >= meter.latest.size.entries * _PAUSE_SECONDS_PER_ENTRY
        return has_paused or self._is_growing or self.limit.kind == "disk"

    def _is_count_old(self) -> bool:
        latest = self._meter.latest
        return self._meter.possible_growth > 0 and latest.is_old and latest.age > _RECOUNT_SECONDS

    async def _stop_if_over(
        self, process: asyncio.subprocess.Process, stop: Callable[[], None]
    ) -> None:
        if await self._is_over() and process.returncode is None:
            self.stopped_program = True
            stop()

    async def _is_over(self) -> bool:
        meter = self._meter
        possible_growth, before = meter.possible_growth, self._growth
        if not await self._count_in_time():
            self.limit = meter.limit()
            return True
        self._uncounted = 0 if meter.latest.size.complete else self._uncounted + possible_growth
        self._is_growing = self._growth - before > possible_growth // 16
        self.limit = meter.limit(self._uncounted)
        if not (self.limit.is_reached and self._growth > self._slack):
            return False
        if self.limit.kind == "person":  # They may have deleted something elsewhere.
            await asyncio.to_thread(
                meter.space.measure_usage, meter.account, _COUNT_TIMEOUT_SECONDS
            )
            self.limit = meter.limit(self._uncounted)
        return self.limit.is_reached

    async def _count_in_time(self) -> bool:
        """Recount. Return False if the disk is running out and the count is too slow to await."""
        space, began = self._meter.space, time.monotonic()
        consumed = space.consumed
        counting = asyncio.ensure_future(asyncio.to_thread(self._meter.count))
        while not (await asyncio.wait([counting], timeout=self._shortest_interval))[0]:
            is_running_out = space.disk().spare < 0 and space.consumed - consumed > self._slack
            if is_running_out and time.monotonic() - began > _COUNT_TIMEOUT_SECONDS:
                return False
        return True

    async def _finish(self) -> None:
        """Count what the program left. If it filled the disk, free the reserve so chats go on."""
        meter = self._meter
        await asyncio.to_thread(meter.count_if_stale)
        limit = meter.limit()
        if not self.stopped_program:
            self.limit = limit
        if limit.kind == "disk" and (self.stopped_program or self._growth > self._slack):
            if len(meter.space.sandboxes) > 1:
                # Another program that is still writing must be stopped first.
                await asyncio.sleep(2 * _COUNT_TIMEOUT_SECONDS)
            await asyncio.to_thread(meter.space.reserve.shrink)


@contextmanager
def _paused(process: asyncio.subprocess.Process) -> Iterator[None]:
    """Pause a process group. Processes that have left it, such as a terminal's, keep running."""

    def send(number: int) -> None:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)
