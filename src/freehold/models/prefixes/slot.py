"""The engine's one slot. Whoever takes it finds their own prefix there, if any tier has it."""

import asyncio
from collections.abc import AsyncIterator, Collection, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp

from freehold.models.endpoint import Thread
from freehold.models.prefixes.disk import DiskTier
from freehold.models.prefixes.snapshot import Snapshot
from freehold.models.probe import Probe
from freehold.models.profiles import usable_memory
from freehold.settings import EngineSettings

# A quick tool call comes back within this, so a busy loop is not written to disk at every step.
_IDLE_SECONDS = 1.0
_TRANSFER_SECONDS = 120
_MAX_SNAPSHOTS = 64


class CachedSlot:
    def __init__(self, home: Path, settings: EngineSettings) -> None:
        memory = settings.memory_cache_mib
        self._memory_limit = min(usable_memory() // 8, 4 << 30) if memory is None else memory << 20
        self._disk = DiskTier(home, settings.disk_cache_mib << 20)
        self.links = home / "cache" / "links"
        self._link = self.links / "snapshot"
        self._probe: Probe | None = None
        self._namespace = ""
        self._lock = asyncio.Lock()
        #: Least recently used first.
        self._memory: dict[Thread, Snapshot] = {}
        self._resident: Thread | None = None
        self._unsaved = False
        self._deleted: set[str] = set()
        self._saving: asyncio.Task[None] | None = None
        # One thread, so that a chat's deletion comes after every write that was begun for it.
        self._writer = ThreadPoolExecutor(1, "prefixes")

    def attach(self, probe: Probe, namespace: str) -> None:
        """An engine has started, with an empty slot."""
        if namespace != self._namespace:
            self._memory.clear()
        self._probe, self._namespace, self._resident, self._unsaved = probe, namespace, None, False

    @asynccontextmanager
    async def holding(self, thread: Thread | None) -> AsyncIterator[None]:
        async with self._lock:
            if self._saving:
                self._saving.cancel()  # It does not hold the lock, so it has not begun.
            if thread is None or thread != self._resident:
                await _to_the_end(self._hand_over(thread))
            try:
                yield
            finally:
                self._unsaved = True
                self._saving = asyncio.create_task(self._save_when_idle())

    async def forget(self, chat_id: str, run_ids: Sequence[str] = ()) -> None:
        """A subagent's prefix is kept under its run's id."""
        self._deleted |= {chat_id, *run_ids}
        await self.drop([chat_id])

    async def drop(self, chat_ids: Collection[str]) -> None:
        """Discard what is cached for these chats, which may go on."""
        gone = {*chat_ids, *self._deleted}
        self._memory = {t: kept for t, kept in self._memory.items() if t.id not in gone}
        if self._resident and self._resident.id in gone:
            self._unsaved = False
        for chat_id in chat_ids:
            await asyncio.wrap_future(self._writer.submit(self._disk.delete, chat_id))

    async def close(self) -> None:
        async with self._lock:
            if self._saving:
                self._saving.cancel()
            await self._save()
        self._writer.shutdown()

    async def _save_when_idle(self) -> None:
        await asyncio.sleep(_IDLE_SECONDS)
        async with self._lock:
            await self._save()

    async def _hand_over(self, thread: Thread | None) -> None:
        # Held from here, so that making room for the last prefix does not evict the next.
        snapshot = self._memory.get(thread) if thread else None
        await self._save()
        last, self._resident = self._resident, thread
        path = snapshot.path if snapshot else None
        if thread and thread.saved and path is None:
            finding = self._writer.submit(self._disk.find, thread.id, self._namespace)
            path = await asyncio.wrap_future(finding)
        if thread and path is None:
            if last and last.owner == thread.owner:
                return
            # A person's chats begin alike, so another of theirs saves reading the instructions.
            own = (kept for t, kept in reversed(self._memory.items()) if t.owner == thread.owner)
            snapshot = next(own, None)
            path = snapshot.path if snapshot else None
        # Left in place, someone else's prompt would show in how much of this one is cached.
        if not (path and await self._act("restore", path)):
            await self._act("erase")

    async def _save(self) -> None:
        thread, unsaved, self._unsaved = self._resident, self._unsaved, False
        if thread is None or not unsaved:
            return
        snapshot = Snapshot()
        if not await self._act("save", snapshot.path) or thread.id in self._deleted:
            return
        self._memory.pop(thread, None)
        self._memory[thread] = snapshot
        while (
            sum(kept.size for kept in self._memory.values()) > self._memory_limit
            or len(self._memory) > _MAX_SNAPSHOTS
        ):
            del self._memory[next(iter(self._memory))]
        if thread.saved:
            self._writer.submit(self._disk.store, thread.id, self._namespace, snapshot)

    async def _act(self, action: str, file: Path | None = None) -> bool:
        with suppress(aiohttp.ClientError, OSError):
            if file:
                # The engine opens only names in its own folder.
                self._link.parent.mkdir(parents=True, exist_ok=True)
                self._link.unlink(missing_ok=True)
                self._link.symlink_to(file)
            if self._probe:
                path, body = f"/slots/0?action={action}", {"filename": self._link.name}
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
