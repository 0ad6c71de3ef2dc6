"""An engine's slots. Whoever takes one finds their own prefix there, if any tier has it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp

from freehold.models.endpoint import Thread
from freehold.models.prefixes.snapshot import Snapshot
from freehold.models.prefixes.tiers import Slot, Tiers
from freehold.models.probe import Probe

# A quick tool call comes back within this, so a busy loop is not written to disk at every step.
_IDLE_SECONDS = 1.0
_TRANSFER_SECONDS = 120


class Slots:
    def __init__(
        self, tiers: Tiers, probe: Probe, namespace: str, links: Path, count: int, *, saves: bool
    ) -> None:
        """Without `saves`, it only keeps people apart."""
        self._saves = saves
        self._tiers, self._probe, self._namespace, self._links = tiers, probe, namespace, links
        #: Least recently used first. A slot's lock is held for a request, and for a transfer.
        self._locks = {Slot(number): asyncio.Lock() for number in range(count)}
        self._taken: set[Slot] = set()
        self._free = asyncio.Semaphore(count)
        self._saving: dict[Slot, asyncio.Task[None]] = {}
        tiers.slots |= {*self._locks}

    @asynccontextmanager
    async def holding(self, thread: Thread | None) -> AsyncIterator[int | None]:
        """Yield the slot's number, where the request must name it."""
        async with self._free:
            free = [slot for slot in self._locks if slot not in self._taken]
            slot = next((slot for slot in free if thread and slot.resident == thread), free[0])
            self._locks[slot] = self._locks.pop(slot)
            self._taken.add(slot)
            try:
                async with self._locks[slot]:
                    if saving := self._saving.pop(slot, None):
                        saving.cancel()  # It does not hold the lock, so it has not begun.
                    if thread is None or thread != slot.resident:
                        await _to_the_end(self._hand_over(slot, thread))
                    try:
                        yield slot.number if len(self._locks) > 1 else None
                    finally:
                        slot.unsaved = self._saves
                        self._saving[slot] = asyncio.create_task(self._save_when_idle(slot))
            finally:
                self._taken.remove(slot)

    async def close(self, *, saving: bool) -> None:
        for slot, lock in list(self._locks.items()):
            if saving and slot not in self._taken:
                async with lock:
                    await self._save(slot)
        for task in self._saving.values():
            task.cancel()
        self._tiers.slots -= {*self._locks}

    async def _save_when_idle(self, slot: Slot) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        async with self._locks[slot]:
            await self._save(slot)

    async def _hand_over(self, slot: Slot, thread: Thread | None) -> None:
        tiers, namespace = self._tiers, self._namespace
        # Held from here, so that making room for the last prefix does not evict the next.
        snapshot = tiers.in_memory(namespace, thread) if thread else None
        await self._save(slot)
        last, slot.resident = slot.resident, thread
        path = snapshot.path if snapshot else None
        if thread and thread.saved and path is None:
            path = await tiers.on_disk(namespace, thread)
        if thread and path is None:
            if last and last.owner == thread.owner:
                return
            # A person's chats begin alike, so another of theirs saves reading the instructions.
            snapshot = tiers.latest_of(namespace, thread.owner)
            path = snapshot.path if snapshot else None
        # Left in place, someone else's prompt would show in how much of this one is cached.
        if not (path and await self._act(slot, "restore", path)):
            await self._act(slot, "erase")

    async def _save(self, slot: Slot) -> None:
        thread, unsaved, slot.unsaved = slot.resident, slot.unsaved, False
        if thread and unsaved and slot in self._tiers.slots:
            snapshot = Snapshot()
            if await self._act(slot, "save", snapshot.path):
                self._tiers.keep(self._namespace, thread, snapshot)

    async def _act(self, slot: Slot, action: str, file: Path | None = None) -> bool:
        link = self._links / str(slot.number)
        with suppress(aiohttp.ClientError, OSError):
            if file:
                # The engine opens only names in its own folder.
                self._links.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(file)
            path, body = f"/slots/{slot.number}?action={action}", {"filename": link.name}
            return await self._probe.ask(path, body, seconds=_TRANSFER_SECONDS) is not None
        return False


async def _to_the_end(work: Coroutine[None, None, None]) -> None:
    """Put off a cancellation. The engine would go on with a transfer whose file was closed."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
