"""This process as a member of the cluster. It renews its lease and removes dead members."""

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
from freehold.cluster.background import in_background
from freehold.cluster.bus import Bus
from freehold.cluster.nodes import Member, Role
from freehold.errors import FreeholdError, Outage, Service, Unavailable
from freehold.home import signing_key
from freehold.settings import ClusterSettings
from freehold.store.database import Database, advisory_lock, after_commit
from freehold.store.schema import made_at, new_id

Callback = Callable[[], Awaitable[object]]

#: The pin of the one process that keeps the clock and sends notifications.
LEAD = "automation"

_BEATS_BETWEEN_SWEEPS = 10
_EXIT_SECONDS = 2
_RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self, home: Path, database: Database, settings: ClusterSettings, role: Role
    ) -> None:
        self.id, self.role, self.database = new_id(), role, database
        #: Other processes may use the database too.
        self.is_shared = not database.is_sqlite
        self.home_id = presence.home_id(home) if self.is_shared else ""
        self.bus = Bus(self.id)
        #: The processes that the latest heartbeat found, the oldest first.
        self.members: list[Member] = []
        self.draining = False
        #: How many HTTP requests this process is answering. A drain waits for them.
        self.requests = 0
        #: Set when the others have removed this process for its silence. It must then exit.
        self.evicted = asyncio.Event()
        #: On PostgreSQL, these are called at each heartbeat, and after a process has ended.
        self.on_heartbeat: list[Callback] = []
        self.on_node_lost: list[Callback] = []
        #: These are called when this process or another may have missed messages.
        self.on_missed_messages: list[Callable[[], object]] = []
        self._home, self._lease = home, settings.lease_seconds
        self._beat_seconds = min(1, self._lease / 5)
        self._valid_until, self._connected_since = 0.0, 0.0
        self._duties: set[str] = set()
        self._beat_now, self._beat_done = asyncio.Event(), asyncio.Event()

    def has_duty(self, duty: str) -> bool:
        return duty in self._duties

    @property
    def has_lease(self) -> bool:
        """Return whether the lease still holds. If not, the others may have taken over the runs."""
        return not self.is_shared or _clock() <= self._valid_until

    @property
    def oldest_start(self) -> int:
        """Return when the oldest live process started. Unfinished work from before is abandoned."""
        return min(made_at(member.id) for member in self.members)

    @property
    def available_members(self) -> list[Member]:
        """Return the processes that can take a run: those that are not silent or draining."""
        recent = [one for one in self.members if one.silent_ms < self._lease * 1000 / 2]
        return [one for one in recent if not (self.draining if one.id == self.id else one.draining)]

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.enter_context(presence.present(self._home, self.id))
            self._connected_since = _clock()
            self._valid_until = self._connected_since + self._lease
            try:
                self._set_members(await self.database.write(self._join))
            except FreeholdError:
                presence.forget(self._home, self.id)
                raise
            self.database.set_writer(self.id)
            if self.is_shared:
                await self._start_heartbeat(stack)
            try:
                yield
            finally:
                await self._write_on_exit(self._leave)

    def begin_draining(self) -> None:
        self.draining = True
        self._beat_now.set()

    async def pin(self, name: str) -> str:
        """Pin a name to this process, unless a live one has it. Return the id of its holder."""
        return await self.database.write(nodes.pin, name, self.id) if self.is_shared else self.id

    @asynccontextmanager
    async def run_as_leader(
        self, name: str, duty: Callable[[], Coroutine[Any, Any, object]]
    ) -> AsyncIterator[None]:
        """Run `duty` in one process at a time. When that process stops, another takes over."""

        async def lead() -> None:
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
            async with in_background(lead()):
                yield
        finally:
            self._duties.discard(name)
            if self.is_shared:
                await self._write_on_exit(nodes.unpin, name, self.id)

    def _join(self, tx: sa.Connection) -> list[Member]:
        self._remove_dead_nodes(tx)
        for other in nodes.alive(tx):
            is_rival = other.home == self.home_id and not presence.is_known(self._home, other.id)
            if is_rival and other.silent_ms < self._lease * 1000:
                raise FreeholdError(
                    f"A process on {other.machine} uses this database with another home, of which "
                    "this one is a copy. Give each machine an empty home. If that process has just "
                    f"been stopped, try again in {self._lease:g} seconds."
                )
        about = {"role": self.role, "machine": presence.machine(), "version": version("freehold")}
        times = dict.fromkeys(("started_at", "seen_at"), nodes.clock(tx))
        tx.execute(tables.nodes.insert().values(id=self.id, home=self.home_id, **about, **times))
        return nodes.alive(tx)

    def _remove_dead_nodes(self, tx: sa.Connection) -> None:
        advisory_lock(tx, tables.nodes.name)
        ended = [member.id for member in nodes.alive(tx) if self._has_ended(member)]
        nodes.remove(tx, ended)
        # After an outage everyone has been silent, so a process judges only what it has watched.
        if _clock() > self._connected_since + self._lease:
            ended += nodes.remove_silent(tx, int(self._lease * 1000))
        for node_id in ended:
            after_commit(tx, partial(presence.forget, self._home, node_id))

    def _has_ended(self, member: Member) -> bool:
        if member.id == self.id:
            return False
        here = member.machine == presence.machine() and presence.is_known(self._home, member.id)
        return not self.is_shared or (here and not presence.is_locked(self._home, member.id))

    async def _start_heartbeat(self, stack: AsyncExitStack) -> None:
        from freehold.cluster.wire import Wire  # SQLite has no use for PostgreSQL's driver.

        # A process that stalls in a transaction loses its locks before it loses its runs.
        self.database.guard(self._require_lease, idle_seconds=self._lease / 2)
        # The heartbeat has a connection of its own, so that it never waits behind other writers.
        heartbeat_database = stack.enter_context(closing(self.database.another()))
        heartbeat_database.guard(lambda: None, idle_seconds=self._lease / 2)
        url, key = self.database.engine.url, signing_key(self._home)
        wire = Wire(url, key, self.id, self._receive, self._reconnected)
        self.bus.send = wire.send
        self.bus.on("hello", self._resynchronise)
        stack.push_async_callback(self.bus.close)
        for work in (wire.keep_open(), self._keep_lease(heartbeat_database), self._run_callbacks()):
            await stack.enter_async_context(in_background(work))

    async def _keep_lease(self, heartbeat_database: Database) -> None:
        while not self.evicted.is_set():
            self._beat_now.clear()
            await _attempt(partial(self._beat, heartbeat_database))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._beat_now.wait(), self._beat_seconds)

    async def _beat(self, heartbeat_database: Database) -> None:
        began = _clock()
        members = await heartbeat_database.write(nodes.renew, self.id, draining=self.draining)
        if self.id not in {member.id for member in members}:
            self._valid_until = -math.inf
            self.evicted.set()
            return
        if _clock() > self._valid_until - self._lease / 2:
            self._connected_since = _clock()
        self._valid_until = began + self._lease
        self._set_members(members)
        self._beat_done.set()

    async def _run_callbacks(self) -> None:
        known, beats = {member.id for member in self.members}, 0
        while await self._beat_done.wait():
            self._beat_done.clear()
            late = (m for m in self.members if m.silent_ms > self._lease * 1000)
            if any(late) or any(map(self._has_ended, self.members)):
                await _attempt(self._drop_dead_members)
            present, beats = {member.id for member in self.members}, beats + 1
            if known - present:
                self._resynchronise()
            # Calling them now and then also finds what a process began just as it was removed.
            due = self.on_node_lost if known - present or beats % _BEATS_BETWEEN_SWEEPS == 0 else []
            known = present
            for callback in (*due, *self.on_heartbeat):
                await _attempt(callback)

    async def _drop_dead_members(self) -> None:
        await self.database.write(self._remove_dead_nodes)
        self._set_members(await self.database.read(nodes.alive))

    def _set_members(self, members: list[Member]) -> None:
        self.members = members
        self.bus.peers = {member.id for member in members} - {self.id}

    def _receive(self, sender: str, message: Any) -> None:
        if sender not in self.bus.peers:
            self.bus.peers = self.bus.peers | {sender}
            self._beat_now.set()
        self.bus.receive(sender, message)

    def _reconnected(self) -> None:
        self.bus.notify("hello")
        self._resynchronise()

    def _resynchronise(self) -> None:
        self._beat_now.set()
        for callback in self.on_missed_messages:
            callback()

    def _require_lease(self) -> None:
        if not self.has_lease:
            raise Outage(
                "Cannot use the database: this process has been out of touch with it.",
                Service("database"),
            )

    def _leave(self, tx: sa.Connection) -> None:
        advisory_lock(tx, tables.nodes.name)
        nodes.remove(tx, [self.id])
        after_commit(tx, partial(presence.forget, self._home, self.id))

    async def _write_on_exit(self, change: Callable[..., object], *details: Any) -> None:
        """Try a last write. If it fails, the others clear up when the lease lapses."""
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(self.database.write(change, *details), _EXIT_SECONDS)


def _clock() -> float:
    """Return monotonic seconds that, unlike the event loop's, count while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


async def _attempt(callback: Callback) -> None:
    try:
        with suppress(Unavailable):  # The next heartbeat tries again.
            await callback()
    except Exception:
        log.exception("Looking after the other processes met an internal error; see freehold.log.")
