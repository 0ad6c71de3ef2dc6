"""This process among the others: it keeps its lease, and notices who has lost theirs."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from freehold.cluster import nodes, presence, tables
from freehold.cluster.bus import Bus
from freehold.cluster.nodes import Member, Role
from freehold.errors import FreeholdError, Outage, Service, Unavailable
from freehold.home import signing_key
from freehold.settings.cluster import ClusterSettings
from freehold.store.database import Database, advisory_lock, after_commit
from freehold.store.schema import made_at, new_id

Chore = Callable[[], Awaitable[object]]

#: The pin of the one process that keeps the clock and sends notifications.
LEAD = "automation"

_BEATS_BETWEEN_LOOKS = 10
_PARTING_SECONDS = 2
_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self, home: Path, database: Database, settings: ClusterSettings, role: Role
    ) -> None:
        self.id, self.role, self.database = new_id(), role, database
        #: Other processes may use the database too.
        self.is_shared = not database.is_sqlite
        self.bus = Bus(self.id)
        #: As of the latest beat, the oldest first.
        self.members: list[Member] = []
        self.draining = False
        #: Requests that it is answering, which a drain waits for.
        self.requests = 0
        #: The others have given it up, and it can only end.
        self.ousted = asyncio.Event()
        #: Where the database is shared, these are done at each beat, and when a process has ended.
        self.on_beat: list[Chore] = []
        self.on_loss: list[Chore] = []
        #: Called when messages may have been missed, here or elsewhere.
        self.on_doubt: list[Callable[[], object]] = []
        self._home, self._lease = home, settings.lease_seconds
        self._beat_seconds = min(1, self._lease / 5)
        self._valid_until, self._steady_since = 0.0, 0.0
        self._duties: set[str] = set()
        self._nudged, self._beaten = asyncio.Event(), asyncio.Event()

    @property
    def leads(self) -> bool:
        return self.does(LEAD)

    def does(self, duty: str) -> bool:
        return duty in self._duties

    @property
    def is_in_touch(self) -> bool:
        """If not, the others may have given it up, and no longer tell it anything."""
        return not self.is_shared or _clock() <= self._valid_until

    @property
    def oldest_start(self) -> int:
        """Whatever was begun before this and is not finished, nobody is still doing."""
        return min(made_at(member.id) for member in self.members)

    @property
    def takers(self) -> list[Member]:
        """Those to whom a run can be given."""
        prompt = (one for one in self.members if one.silent_ms < self._lease * 1000 / 2)
        willing = (one for one in prompt if not (self.draining and one.id == self.id))
        return [one for one in willing if not one.draining]

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.enter_context(presence.present(self._home, self.id))
            self._valid_until = (began := _clock()) + self._lease
            self._steady_since = began
            try:
                self._see(await self.database.write(self._join))
            except FreeholdError:
                presence.forget(self._home, self.id)
                raise
            self.database.writes_as(self.id)
            if self.is_shared:
                await self._keep_in_touch(stack)
            try:
                yield
            finally:
                await self._parting(self._leave)

    def begin_draining(self) -> None:
        self.draining = True
        self._nudged.set()

    async def pin(self, name: str) -> str:
        """Who has it, which is this process if nobody had. It stays there until that one ends."""
        return await self.database.write(nodes.pin, name, self.id) if self.is_shared else self.id

    @asynccontextmanager
    async def run_as_leader(
        self, name: str, duty: Callable[[], Coroutine[Any, Any, object]]
    ) -> AsyncIterator[None]:
        """One process at a time does the duty. When it stops, another takes it up."""

        async def take_up() -> None:
            while True:
                with suppress(Unavailable):
                    if await self.pin(name) == self.id:
                        break
                await asyncio.sleep(self._beat_seconds)
            self._duties.add(name)
            while True:
                try:
                    await duty()
                    return
                except Unavailable:
                    pass
                except Exception:
                    # No other process can take it up while this one has it.
                    log.exception("The duty %s met an internal error; see freehold.log.", name)
                await asyncio.sleep(_RETRY_SECONDS)

        try:
            async with _beside(take_up()):
                yield
        finally:
            self._duties.discard(name)
            if self.is_shared:
                await self._parting(nodes.unpin, name, self.id)

    def _join(self, tx: sa.Connection) -> list[Member]:
        self._remove_dead_nodes(tx)
        for other in nodes.alive(tx):
            if other.silent_ms < self._lease * 1000 and not presence.is_known(self._home, other.id):
                raise FreeholdError(
                    f"A process on {other.machine} uses this database with another home. All must "
                    "share one, which holds their keys and workspaces. If that process has just "
                    f"been stopped, try again in {self._lease:g} seconds."
                )
        about = {"role": self.role, "machine": presence.machine(), "version": version("freehold")}
        times = dict.fromkeys(("started_at", "seen_at"), nodes.clock(tx))
        tx.execute(tables.nodes.insert().values(id=self.id, **about, **times))
        return nodes.alive(tx)

    def _remove_dead_nodes(self, tx: sa.Connection) -> None:
        advisory_lock(tx, tables.nodes.name)
        ended = [member.id for member in nodes.alive(tx) if self._has_ended(member)]
        nodes.remove(tx, ended)
        # After an outage everyone has been silent, so a process judges only what it has watched.
        if _clock() > self._steady_since + self._lease:
            ended += nodes.give_up(tx, int(self._lease * 1000))
        for node_id in ended:
            after_commit(tx, partial(presence.forget, self._home, node_id))

    def _has_ended(self, member: Member) -> bool:
        if member.id == self.id:
            return False
        here = member.machine == presence.machine() and presence.is_known(self._home, member.id)
        return not self.is_shared or (here and not presence.is_locked(self._home, member.id))

    async def _keep_in_touch(self, stack: AsyncExitStack) -> None:
        from freehold.cluster.wire import Wire  # SQLite has no use for PostgreSQL's driver.

        # A process that stalls in a transaction loses its locks before it loses its runs.
        self.database.guard(self._require_lease, idle_seconds=self._lease / 2)
        # A connection of its own, so that no crowd of writers can hold a beat up.
        pulse = stack.enter_context(closing(self.database.another()))
        pulse.guard(lambda: None, idle_seconds=self._lease / 2)
        url, key = self.database.engine.url, signing_key(self._home)
        wire = Wire(url, key, self.id, self._receive, self._reconnected)
        self.bus.send = wire.send
        self.bus.on("hello", self._doubt)
        stack.push_async_callback(self.bus.close)
        for work in (wire.keep_open(), self._keep_lease(pulse), self._do_chores()):
            await stack.enter_async_context(_beside(work))

    async def _keep_lease(self, pulse: Database) -> None:
        while not self.ousted.is_set():
            self._nudged.clear()
            await _attempt(partial(self._beat, pulse))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), self._beat_seconds)

    async def _beat(self, pulse: Database) -> None:
        began = _clock()
        members = await pulse.write(nodes.renew, self.id, draining=self.draining)
        if self.id not in {member.id for member in members}:
            self._valid_until = -math.inf
            self.ousted.set()
            return
        if _clock() > self._valid_until - self._lease / 2:
            self._steady_since = _clock()
        self._valid_until = began + self._lease
        self._see(members)
        self._beaten.set()

    async def _do_chores(self) -> None:
        known, beats = {member.id for member in self.members}, 0
        while await self._beaten.wait():
            self._beaten.clear()
            late = (m for m in self.members if m.silent_ms > self._lease * 1000)
            if any(late) or any(map(self._has_ended, self.members)):
                await _attempt(self._give_up_others)
            present, beats = {member.id for member in self.members}, beats + 1
            if known - present:
                self._doubt()
            # Looking now and then also finds what a process took just as it was given up.
            due = self.on_loss if known - present or beats % _BEATS_BETWEEN_LOOKS == 0 else []
            known = present
            for chore in (*due, *self.on_beat):
                await _attempt(chore)

    async def _give_up_others(self) -> None:
        await self.database.write(self._remove_dead_nodes)
        self._see(await self.database.read(nodes.alive))

    def _see(self, members: list[Member]) -> None:
        self.members = members
        self.bus.peers = {member.id for member in members} - {self.id}

    def _receive(self, sender: str, message: Any) -> None:
        if sender not in self.bus.peers:
            self.bus.peers = self.bus.peers | {sender}
            self._nudged.set()
        self.bus.receive(sender, message)

    def _reconnected(self) -> None:
        self.bus.tell("hello")
        self._doubt()

    def _doubt(self) -> None:
        self._nudged.set()
        for mend in self.on_doubt:
            mend()

    def _require_lease(self) -> None:
        if not self.is_in_touch:
            raise Outage(
                "Cannot use the database: this process has been out of touch with it.",
                Service("database"),
            )

    def _leave(self, tx: sa.Connection) -> None:
        advisory_lock(tx, tables.nodes.name)
        nodes.remove(tx, [self.id])
        after_commit(tx, partial(presence.forget, self._home, self.id))

    async def _parting(self, change: Callable[..., object], *details: Any) -> None:
        """If this fails, the others find out for themselves."""
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self.database.write(change, *details), _PARTING_SECONDS)


def _clock() -> float:
    """Unlike the event loop's, it goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


async def _attempt(chore: Chore) -> None:
    try:
        await chore()
    except Unavailable:
        pass  # It comes round again.
    except Exception:
        log.exception("Looking after the other processes met an internal error; see freehold.log.")


@asynccontextmanager
async def _beside(work: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
