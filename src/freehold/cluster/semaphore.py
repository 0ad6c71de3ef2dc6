"""Limit how many callers in all processes use one resource, such as a model server or a GPU."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import sqlalchemy as sa

from freehold.cluster import nodes
from freehold.cluster.background import spawn
from freehold.cluster.node import Node
from freehold.cluster.tables import turns
from freehold.errors import Unavailable
from freehold.store.database import advisory_lock
from freehold.store.schema import new_id

_POLL_SECONDS = 1


class ClusterSemaphore:
    def __init__(self, node: Node) -> None:
        self.node = node
        self._in_use: set[str] = set()
        self._was_used = False
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._tasks: set[asyncio.Task[None]] = set()
        node.bus.on("turn", self._wake)
        node.on_heartbeat.append(self._release_unused)

    @asynccontextmanager
    async def at(self, name: str, limit: int | None, urgency: int = 0) -> AsyncIterator[None]:
        """Hold one of `limit` slots. The lowest `urgency` goes first, and then the earliest."""
        if not (limit and self.node.is_shared):
            yield
            return
        slot_id = new_id()
        self._in_use.add(slot_id)
        self._was_used = True
        try:
            await self._wait(slot_id, name, limit, urgency)
            yield
        finally:
            self._in_use.remove(slot_id)
            spawn(self._release_unused(), self._tasks)

    async def _wait(self, slot_id: str, name: str, limit: int, urgency: int) -> None:
        row = {"id": slot_id, "name": name, "node_id": self.node.id, "urgency": urgency}

        def take(tx: sa.Connection) -> bool:
            advisory_lock(tx, f"{turns.name} {name}")
            tx.execute(nodes.insert(tx, turns).values(row).on_conflict_do_nothing())
            order = turns.c.given.desc(), turns.c.urgency, turns.c.id
            first = sa.select(turns.c.id).filter_by(name=name).order_by(*order).limit(limit)
            mine = turns.update().where(turns.c.id == slot_id, turns.c.id.in_(first))
            return bool(tx.execute(mine.values(given=True)).rowcount)

        freed = asyncio.Event()
        self._waiting[name].add(freed)
        try:
            while True:
                freed.clear()
                with suppress(Unavailable):
                    if await self.node.database.write(take):
                        return
                with suppress(TimeoutError):
                    await asyncio.wait_for(freed.wait(), _POLL_SECONDS)
        finally:
            self._waiting[name].remove(freed)

    async def _release_unused(self) -> None:
        def release(tx: sa.Connection) -> set[str]:
            held = tx.scalars(sa.select(turns.c.id).filter_by(node_id=self.node.id)).all()
            over = [slot_id for slot_id in held if slot_id not in self._in_use]
            freeing = turns.delete().where(turns.c.id.in_(over)).returning(turns.c.name)
            return set(tx.scalars(freeing)) if over else set()

        if not self._was_used:
            return
        with suppress(Unavailable):  # The next heartbeat tries again.
            for name in await self.node.database.write(release):
                self._wake(name)
                self.node.bus.notify("turn", name)

    def _wake(self, name: str) -> None:
        for freed in self._waiting[name]:
            freed.set()
